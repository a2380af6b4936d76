"""The one likelihood: ln L(θ) = Σ_i ln(o_i + Σ_j W_ij θ_j) − Σ_j m_j θ_j, for θ ≥ 0."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from xcore import _kernels
from xcore.arrays import Floats, Integers
from xcore.inference.executors import run_jobs
from xcore.kernels.layouts import Piece

if TYPE_CHECKING:
    from scipy.sparse import csr_array


LANES = _kernels.BLOCK_ROWS
#: Weights this far below their row's largest, in ln, are stored as zero.
LN_WEIGHT_DEPTH = _kernels.LN_WEIGHT_DEPTH
_CHUNK = 32 * LANES  # rows made and packed at a time: they stay in cache
_SLAB = 64 * _CHUNK  # rows that one thread takes at a time, and that Ctrl-C waits for
_STEPS = 256  # whose remainders are summed at a time: their running sums stay in cache
_NARROW = 128  # components; a panel of no more is not worth dividing


class Panel(NamedTuple):
    """Consecutive rows over the components that they use, each scaled to a largest entry of 1."""

    weights: Floats  # [block, component, lane]
    offsets: Floats  # [block, lane]
    spans: Integers  # [block, 2]: the components that are not all zero
    components: Integers
    first: int  # of the likelihood's blocks

    @property
    def blocks(self) -> slice:
        return slice(self.first, self.first + len(self.offsets))


@dataclass(frozen=True, eq=False)
class LinearLikelihood:
    """W, o and m of a response, ready for the kernels. W is block-sparse, in `Panel`s.

    Rows are kept in single precision and sums in double. θ is resolved between 1e-20 and 1e30,
    and a row's entries down to 1e-15 of its largest, so scale the columns to suit. ``threads``
    share the passes over a large sample, and change no result.
    """

    panels: list[Panel]
    rows: int
    expected: Floats
    ln_scale: float
    threads: int | None = 1

    @classmethod
    def from_ln_weights(
        cls,
        ln_weights: Callable[[slice], Floats],
        rows: int,
        size: int,
        threads: int | None = 1,
        slopes: Floats | None = None,
    ) -> Self:
        """A mixture, with no o or m, whose ln W is made one slice of rows at a time.

        Each column D of ``slopes``, of either sign, is a further component that adds D (θ − 1).
        """
        slabs = [slice(start, min(start + _SLAB, rows)) for start in range(0, rows, _SLAB)]
        if slopes is None:
            none, parts = np.full(_CHUNK, -np.inf), [(slab, np.arange(size)) for slab in slabs]
            return cls._pack(
                lambda part, _: (ln_weights(part), none), parts, np.zeros(size), threads
            )
        count = slopes.shape[1]
        signed = np.zeros((-(-rows // LANES) * LANES, count + 1), np.float32)
        signed[:rows, :-1], signed[:rows, -1] = slopes, -slopes.sum(axis=1)

        def sizes(part: slice, _: Integers) -> tuple[Floats, Floats]:
            with np.errstate(divide="ignore"):
                logs = np.log(np.abs(signed[part]), dtype=float)
            return np.hstack([logs[:, :-1], ln_weights(part)]), logs[:, -1].copy()

        # They are stored beside the faintest components, which few rows are without.
        parts = [(slab, np.roll(np.arange(size + count), count)) for slab in slabs]
        whole = cls._pack(sizes, parts, np.zeros(size + count), threads)
        signs = np.where(signed < 0, np.float32(-1), 1).reshape(-1, LANES, count + 1).swapaxes(1, 2)
        for panel in whole.panels:
            panel.weights[:, :count] *= signs[panel.blocks, :-1]
            panel.offsets[:] *= signs[panel.blocks, -1]
        return whole

    @classmethod
    def stacked(
        cls, parts: Sequence[Self], places: Sequence[Integers], size: int, threads: int | None = 1
    ) -> Self:
        """The rows of each part in turn, with its components at its ``places`` among ``size``."""
        panels: list[Panel] = []
        expected = np.zeros(size)
        for part, place in zip(parts, places, strict=True):
            first = panels[-1].blocks.stop if panels else 0
            expected[place] += part.expected
            panels += [
                panel._replace(components=place[panel.components], first=first + panel.first)
                for panel in part.panels
            ]
        rows = LANES * first + part.rows  # a part's last block is filled with rows that add nothing
        return cls(panels, rows, expected, sum(part.ln_scale for part in parts), threads)

    @classmethod
    def from_weights(
        cls,
        weights: ArrayLike | csr_array,
        offsets: ArrayLike = 0.0,
        expected: ArrayLike = 0.0,
        threads: int | None = 1,
    ) -> Self:
        """From a dense or sparse W, o and m. Rows are reordered to bring their zeros together."""
        from scipy.sparse import csr_array

        matrix = csr_array(weights).sorted_indices()
        constants = np.broadcast_to(np.asarray(offsets, dtype=float), matrix.shape[0])
        if not (np.all(matrix.data >= 0) and np.all(constants >= 0)):
            raise ValueError("weights and offsets must not be negative or NaN")
        order = _alike_together(matrix)
        matrix, constants = matrix[order], constants[order]

        def logarithms(part: slice, components: Integers) -> tuple[Floats, Floats]:
            with np.errstate(divide="ignore"):
                dense = matrix[part][:, components].toarray()
                return np.log(dense).astype(float), np.log(constants[part])

        expected = np.full(matrix.shape[1], expected, dtype=float)
        return cls._pack(logarithms, list(_divide(matrix)), expected, threads)

    @classmethod
    def _pack(
        cls,
        make: Callable[[slice, Integers], tuple[Floats, Floats]],
        parts: Sequence[tuple[slice, Integers]],
        expected: Floats,
        threads: int | None,
    ) -> Self:
        def fill(part: tuple[slice, Integers]) -> tuple[Panel, float]:
            (rows, components), total = part, 0.0
            count = -(-(rows.stop - rows.start) // LANES)
            arrays = (
                np.empty((count, len(components), LANES), np.float32),
                np.empty((count, LANES), np.float32),
                np.empty((count, 2), np.intc),
            )
            for start in range(rows.start, rows.stop, _CHUNK):
                ln_weights, ln_offsets = make(slice(start, min(start + _CHUNK, rows.stop)), part[1])
                own = (a[(start - rows.start) // LANES :][: _CHUNK // LANES] for a in arrays)
                total += _kernels.pack(np.ascontiguousarray(ln_weights), ln_offsets, *own)
            return Panel(*arrays, components, rows.start // LANES), total

        count = parts[-1][0].stop
        panels, totals = zip(*_mapped(fill, parts, count, threads), strict=True)
        if not np.isfinite(sum(totals)):
            raise ValueError("every row needs a finite weight or offset above zero")
        return cls(list(panels), count, expected, sum(totals), threads)

    @property
    def size(self) -> int:
        """The number of components."""
        return len(self.expected)

    @cached_property
    def wide_rows(self) -> Integers:
        """Those of the panels whose square matrix of moments would cost more than they do."""
        wide = [
            len(p.components) > _NARROW and len(p.components) ** 2 > np.count_nonzero(p.weights) / 4
            for p in self.panels
        ]
        return np.flatnonzero(
            np.repeat(np.array(wide), [p.offsets.size for p in self.panels])[: self.rows]
        )

    def __call__(self, theta: ArrayLike) -> Floats:
        """ln L at one θ, or at each row of an array of them."""
        return self._evaluate(theta, with_gradient=False)[0]

    def value_and_gradient(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        """ln L and its gradient in θ, from one pass."""
        return self._evaluate(theta, with_gradient=True)

    def _evaluate(self, theta: ArrayLike, with_gradient: bool) -> tuple[Floats, Floats]:
        points = np.asarray(theta, dtype=float)
        if points.shape[-1] != self.size:
            raise ValueError(f"θ has {points.shape[-1]} components, not {self.size}")
        flat = points.reshape(-1, self.size)

        def part(panel: Panel) -> tuple[Floats, Floats]:
            own = flat.take(panel.components, axis=1)
            sums = np.empty(len(own)), np.zeros(own.shape)
            _kernels.mixture(panel, own, sums[0], sums[1] if with_gradient else None)
            return sums

        values, gradients = self.ln_scale - flat @ self.expected, 0 * flat - self.expected
        for panel, (value, gradient) in zip(self.panels, self._each(part), strict=True):
            values += value
            if with_gradient:
                gradients[:, panel.components] += gradient
        return values.reshape(points.shape[:-1]), gradients.reshape(points.shape)

    def inverse_sums(self, theta: Floats) -> Floats:
        """1 / (o_i + W_i·θ) of the scaled rows, as [block, lane]."""
        sums = np.empty((self.panels[-1].blocks.stop, LANES), np.float32)
        for panel in self.panels:
            _kernels.row_sums(panel, theta[panel.components], sums[panel.blocks])
        return np.reciprocal(sums, out=sums)

    def moments(self, factors: Floats) -> tuple[Floats, list[Piece]]:
        """Σ R − m, and each panel's Σ R Rᵀ, for R_i = factor_i W_i.

        With ``inverse_sums`` as the factors, these are the gradient and minus the Hessian of ln L.
        """

        def part(panel: Panel) -> Floats:
            sums = np.zeros((len(panel.components) + 1, len(panel.components)))
            _kernels.moments(panel, factors[panel.blocks], sums)
            return sums

        slope, panels = -self.expected, self._with_any(factors)
        squares: list[Piece] = []
        for panel, sums in zip(panels, self._each(part, panels), strict=True):
            slope[panel.components] += sums[-1]
            upper = sums[:-1]
            squares.append((panel.components, upper + upper.T - np.diag(upper.diagonal())))
        return slope, squares

    def remainders(self, factors: Floats, steps: Floats, by_row: Floats | None = None) -> Floats:
        """The sum over rows of ln(1 + u) − u + u²/2, for u = R_i·step.

        Each row's size of it, summed over the steps, is added to ``by_row`` [block, lane].
        """
        group = _kernels.GROUP_STEPS
        whole = np.zeros((len(steps) + -len(steps) % group, self.size), np.float32)
        whole[: len(steps)] = steps
        reach, grouped = np.abs(whole).max(axis=0), whole.reshape(-1, group, self.size).mT
        batches = np.array_split(grouped, 1 if by_row is not None else -(-len(whole) // _STEPS))
        panels = self._with_any(factors)

        def part(job: tuple[Panel, Floats]) -> Floats:
            panel, batch = job
            sums, own = np.zeros(group * len(batch)), panel.components
            sizes = None if by_row is None else by_row[panel.blocks]
            _kernels.remainders(
                panel, factors[panel.blocks], batch.take(own, axis=1), reach[own], sums, sizes
            )
            return sums

        work = self.rows * (1 + len(steps) // 32)
        sums = _mapped(part, list(product(panels, batches)), work, self.threads)
        return np.hstack([np.zeros(0), *sums]).reshape(-1, len(whole)).sum(axis=0)[: len(steps)]

    def take(self, rows: Integers) -> Iterator[tuple[Integers, Floats, Floats]]:
        """The components, W and o of some rising ``rows``, panel by panel."""
        ends = np.searchsorted(rows, [LANES * panel.first for panel in self.panels[1:]])
        for panel, own in zip(self.panels, np.split(rows, ends), strict=True):
            block, lane = np.divmod(own - LANES * panel.first, LANES)
            yield panel.components, panel.weights[block, :, lane], panel.offsets[block, lane]

    def thinned(self, stride: int) -> Self:
        """Every ``stride``-th block of rows: a cheap stand-in with about the same maximum."""
        panels = []
        for panel in self.panels:
            kept = (np.ascontiguousarray(a[-panel.first % stride :: stride]) for a in panel[:3])
            panels.append(Panel._make([*kept, panel.components, -(-panel.first // stride)]))
        rows = LANES * panels[-1].blocks.stop
        return replace(self, panels=panels, rows=rows, expected=self.expected * rows / self.rows)

    def _with_any(self, factors: Floats) -> list[Panel]:
        return [panel for panel in self.panels if factors[panel.blocks].any()]

    def _each[Outcome](
        self, function: Callable[[Panel], Outcome], panels: list[Panel] | None = None
    ) -> list[Outcome]:
        return _mapped(function, self.panels if panels is None else panels, self.rows, self.threads)


def _mapped[Outcome](
    function: Callable[..., Outcome], parts: Sequence, rows: int, threads: int | None
) -> list:
    return run_jobs(function, parts, jobs=threads) if rows > _SLAB else list(map(function, parts))


def _alike_together(matrix: csr_array) -> Integers:
    """An order of the rows: by their number of entries roughly, then by where those lie."""
    columns, starts = np.pad(matrix.indices, (0, 1)), matrix.indptr
    width = np.log2(np.diff(starts).clip(min=1)) // 2
    first, last = columns[starts[:-1]], columns[starts[1:] - 1]
    return np.lexsort((first + last, first // 4, last // 4, width))


def _divide(matrix: csr_array) -> Iterator[tuple[slice, Integers]]:
    """Runs of whole blocks of rows, each using not many more components than its widest block."""
    rows, size = matrix.shape
    first, widest, used = 0, 0, np.zeros(size, bool)
    for start in range(0, rows, LANES):
        own = np.zeros(size, bool)
        own[matrix.indices[matrix.indptr[start] : matrix.indptr[min(start + LANES, rows)]]] = True
        widest = max(widest, count := int(np.count_nonzero(own)))
        if np.count_nonzero(used | own) > max(_NARROW, 2 * widest) or start - first >= _SLAB:
            yield slice(first, start), np.flatnonzero(used)
            first, widest, used = start, count, own
        used |= own
    yield slice(first, rows), np.flatnonzero(used)
