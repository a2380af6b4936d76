"""The one likelihood: ln L(θ) = Σ_i ln(o_i + Σ_j W_ij θ_j) − Σ_j m_j θ_j, for θ ≥ 0."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from xcore import _kernels
from xcore.arrays import Floats, Integers
from xcore.inference.executors import run_jobs

LANES = _kernels.BLOCK_ROWS
#: Weights this far below their row's largest, in ln, are stored as zero.
LN_WEIGHT_DEPTH = _kernels.LN_WEIGHT_DEPTH
_CHUNK = 32 * LANES  # rows made and packed at a time: they stay in cache
_SLAB = 64 * _CHUNK  # rows that one thread takes at a time, and that Ctrl-C waits for


class Blocks(NamedTuple):
    """Rows scaled to a largest entry of 1, in the kernels' layout."""

    weights: Floats  # [block, component, lane]
    offsets: Floats  # [block, lane]
    spans: Integers  # [block, 2]: the components that are not all zero

    @classmethod
    def empty(cls, rows: int, size: int) -> Self:
        count = -(-rows // LANES)
        return cls(
            np.empty((count, size, LANES), np.float32),
            np.empty((count, LANES), np.float32),
            np.empty((count, 2), np.intc),
        )

    def part(self, blocks: slice) -> "Blocks":
        return Blocks._make(np.ascontiguousarray(array[blocks]) for array in self)

    def take(self, rows: Integers) -> "Blocks":
        """Some rows, in new blocks."""
        block, lane = np.divmod(rows, LANES)
        size = self.weights.shape[1]
        count = -(-len(rows) // LANES)
        weights = np.zeros((count * LANES, size), np.float32)
        weights[: len(rows)] = self.weights[block, :, lane]
        offsets = np.ones(count * LANES, np.float32)
        offsets[: len(rows)] = self.offsets[block, lane]
        turned = np.ascontiguousarray(weights.reshape(count, LANES, size).swapaxes(1, 2))
        used = turned.max(axis=2) > 0
        spans = np.stack([used.argmax(axis=1), size - used[:, ::-1].argmax(axis=1)], axis=1)
        return Blocks(turned, offsets.reshape(count, LANES), spans.astype(np.intc))


@dataclass(frozen=True, eq=False)
class LinearLikelihood:
    """W, o and m of a model, ready for the kernels.

    Rows are kept in single precision and sums in double. θ is resolved between 1e-20 and 1e30,
    and a row's entries down to 1e-15 of its largest, so scale the columns to suit. ``threads``
    share the passes over a large sample, and change no result.
    """

    blocks: Blocks
    rows: int
    expected: Floats
    ln_scale: float
    threads: int | None = 1

    @classmethod
    def from_ln_weights(
        cls, ln_weights: Callable[[slice], Floats], rows: int, size: int, threads: int | None = 1
    ) -> Self:
        """A mixture, with no o or m, whose ln W is made one slice of rows at a time."""
        none = np.full(_CHUNK, -np.inf)
        return cls._pack(lambda part: (ln_weights(part), none), rows, np.zeros(size), threads)

    @classmethod
    def from_weights(
        cls, weights: ArrayLike, offsets: ArrayLike = 0.0, expected: ArrayLike = 0.0
    ) -> Self:
        """From W (rows × components), o and m. Rows are reordered to bring their zeros together."""
        matrix = np.asarray(weights)
        rows, size = matrix.shape
        constants = np.broadcast_to(np.asarray(offsets, dtype=float), rows)
        used = matrix > 0
        order = np.lexsort((-used[:, ::-1].argmax(axis=1), used.argmax(axis=1)))

        def logarithms(part: slice) -> tuple[Floats, Floats]:
            with np.errstate(divide="ignore"):
                return np.log(matrix[order[part]], dtype=float), np.log(constants[order[part]])

        if not (np.all(matrix >= 0) and np.all(constants >= 0)):
            raise ValueError("weights and offsets must not be negative or NaN")
        return cls._pack(logarithms, rows, np.full(size, expected, dtype=float))

    @classmethod
    def _pack(
        cls,
        make: Callable[[slice], tuple[Floats, Floats]],
        rows: int,
        expected: Floats,
        threads: int | None = 1,
    ) -> Self:
        blocks = Blocks.empty(rows, len(expected))

        def fill(slab: slice) -> float:
            total = 0.0
            for start in range(slab.start * LANES, min(slab.stop * LANES, rows), _CHUNK):
                ln_weights, ln_offsets = make(slice(start, min(start + _CHUNK, rows)))
                part = blocks.part(slice(start // LANES, (start + _CHUNK) // LANES))
                total += _kernels.pack(np.ascontiguousarray(ln_weights), ln_offsets, *part)
            return total

        ln_scale = _summed_over_slabs(fill, rows, threads)
        if not np.isfinite(ln_scale):
            raise ValueError("every row needs a finite weight or offset above zero")
        return cls(blocks, rows, expected, ln_scale, threads)

    @property
    def size(self) -> int:
        """The number of components."""
        return len(self.expected)

    def __call__(self, theta: ArrayLike) -> Floats:
        """ln L at one θ, or at each row of an array of them."""
        return self._evaluate(theta, with_gradient=False)[0]

    def value_and_gradient(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        """ln L and its gradient in θ, from one pass."""
        return self._evaluate(theta, with_gradient=True)

    def _evaluate(self, theta: ArrayLike, with_gradient: bool) -> tuple[Floats, Floats]:
        points = np.ascontiguousarray(theta, dtype=float)
        if points.shape[-1] != self.size:
            raise ValueError(f"θ has {points.shape[-1]} components, not {self.size}")
        flat = points.reshape(-1, self.size)
        values, gradients = np.empty(len(flat)), np.zeros(flat.shape)
        _kernels.mixture(self.blocks, flat, values, gradients if with_gradient else None)
        values += self.ln_scale - flat @ self.expected
        return values.reshape(points.shape[:-1]), (gradients - self.expected).reshape(points.shape)

    def inverse_sums(self, theta: Floats) -> Floats:
        """1 / (o_i + W_i·θ) of the scaled rows, as [block, lane]."""
        sums = np.empty_like(self.blocks.offsets)
        _kernels.row_sums(self.blocks, theta, sums)
        return np.reciprocal(sums, out=sums)

    def moments(self, factors: Floats) -> tuple[Floats, Floats]:
        """Σ R − m and Σ R Rᵀ, for R_i = factor_i W_i.

        With ``inverse_sums`` as the factors, these are the gradient and minus the Hessian of ln L.
        """

        def part(slab: slice) -> Floats:
            sums = np.zeros((self.size + 1, self.size))
            _kernels.moments(self.blocks.part(slab), factors[slab], sums)
            return sums

        out = _summed_over_slabs(part, self.rows, self.threads)
        upper = out[:-1]
        return out[-1] - self.expected, upper + upper.T - np.diag(upper.diagonal())

    def remainders(self, factors: Floats, steps: Floats) -> tuple[Floats, Floats]:
        """ln(1 + u) − u + u²/2 for u = R_i·step: summed over rows, and its size over steps."""
        even = np.zeros((len(steps) + len(steps) % 2, self.size), np.float32)
        even[: len(steps)] = steps
        by_row = np.zeros_like(factors)

        def part(slab: slice) -> Floats:
            sums = np.zeros(len(even))
            _kernels.remainders(self.blocks.part(slab), factors[slab], even, sums, by_row[slab])
            return sums

        by_step = _summed_over_slabs(part, self.rows, self.threads)
        return by_step[: len(steps)], by_row.ravel()[: self.rows]

    def thinned(self, stride: int) -> "LinearLikelihood":
        """Every ``stride``-th block of rows: a cheap stand-in with about the same maximum."""
        blocks = self.blocks.part(slice(0, self.rows // LANES, stride))
        rows = blocks.offsets.size
        return LinearLikelihood(blocks, rows, self.expected * rows / self.rows, 0.0, self.threads)


def _summed_over_slabs(part: Callable[[slice], Any], rows: int, threads: int | None) -> Any:
    """The sum of ``part`` of each slice of blocks, in a fixed order."""
    slabs = [slice(i // LANES, (i + _SLAB) // LANES) for i in range(0, max(rows, 1), _SLAB)]
    return sum(run_jobs(part, slabs, jobs=threads) if slabs[1:] else map(part, slabs))
