"""Penalised fits of ln density to the sources, on a fine grid."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from xcore.arrays import Floats, Integers
from xcore.inference.mode import climb
from xcore.kernels import _accretion
from xcore.models.cells import rough_weights
from xcore.physics.cells import CellGrid
from xcore.response.sources.detections import Detections

#: Of whatever is fitted here, which the posterior's draws share out among themselves.
DRAWS = 128
_LN10 = np.log(10.0)
_KNOTS = (0.2, 0.5)  # apart in ln(1 + z), and in dex
_BENDS = (0.15, 0.25, 0.1)  # dex: typical second differences along z, along the cells, and mixed
_STEEPEST = 2.0  # dex between knots; it only matters where there are no sources
_AMPLITUDES = (-1.0, 2.0)  # prior mean and width of the ln amplitude of galaxies or outliers
_MOST_SOURCES = 50_000  # evenly chosen, from which the curvature of ln L is estimated
_CLOSE = 3.0  # in χ², over all the coefficients, of the last step


class Gaussian(NamedTuple):
    mean: Floats
    precision: Floats

    def marginal(self, kept: slice) -> Gaussian:
        rest = np.delete(np.arange(len(self.mean)), kept)
        across = self.precision[rest, kept]
        lost = across.T @ np.linalg.solve(self.precision[np.ix_(rest, rest)], across)
        return Gaussian(self.mean[kept], self.precision[kept, kept] - lost)

    def draws(self, rng: np.random.Generator) -> Floats:
        """As [parameter, draw], in pairs about the mean."""
        root = np.linalg.cholesky(self.precision)
        offsets = np.linalg.solve(root.T, rng.standard_normal((len(root), DRAWS // 2)))
        return self.mean[:, None] + np.hstack([offsets, -offsets])


@dataclass(frozen=True, eq=False)
class Regression:
    """ln θ = ``base`` + ``basis`` @ c in the ``used`` columns of some `Detections`.

    The first coefficients are those of the free amplitudes.
    """

    used: Integers
    integrals: Any
    reach: Floats
    base: Floats
    basis: Any
    penalty: Floats

    @classmethod
    def of(cls, sources: Detections, base: Floats, basis: Any, penalty: Floats) -> Self:
        """From those of the cells alone. The cells that no survey can see are left out."""
        values, further, free = sources.values, sources.further, sources.free
        reach = np.append(sources.reach.sum(axis=0), further)
        seen = reach > 1e-9 * np.median(reach[values.indices[:: 1 + values.nnz // 999]])
        seen[values.indices] = seen[-len(further) :] = True
        used, places = np.flatnonzero(seen), (seen.cumsum() - 1).astype(np.intc)
        integrals = values.data.astype(float), places[values.indices], values.indptr
        amplitudes = sparse.eye_array(len(further), free)
        cells = sparse.csr_array(basis)[used[: -len(further)]]
        return cls(
            used,
            sparse.csr_array(integrals, (values.shape[0], len(used))),
            reach[used],
            np.append(base, _AMPLITUDES[0] * amplitudes.sum(axis=1))[used],
            sparse.block_array([[None, cells], [amplitudes, None]], format="csr"),
            block_diag(np.eye(free) / _AMPLITUDES[1] ** 2, penalty),
        )

    def densities(self, c: Floats) -> Floats:
        return np.exp((self.base + self.basis @ c).clip(-60, 20))

    def ln_posterior(self, trials: Floats) -> Floats:
        density, c = self.densities(trials[0]), trials[0]
        penalty = c @ self.penalty @ c / 2
        return np.log(self.integrals @ density).sum()[None] - self.reach @ density - penalty

    def slopes(self, c: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The gradient, the densities, each row's sum, and each column's excess of sources."""
        density = self.densities(c)
        sums = self.integrals @ density
        excess = density * ((1 / sums) @ self.integrals - self.reach)
        return excess @ self.basis - self.penalty @ c, density, sums, excess

    def fit(self, start: Floats, *, near: bool = False) -> Gaussian:
        """The posterior of c, by Fisher scoring from a ``start`` that may be ``near`` it."""
        stride = 1 + self.integrals.shape[0] // _MOST_SOURCES
        chosen = self.integrals[::stride] if stride > 1 else self.integrals
        each, squares = sparse.eye_array(len(self.used), format="csr"), self.basis.power(2)

        def derivatives(c: Floats, observed: bool) -> tuple[Floats, Floats]:
            gradient, density, sums, excess = self.slopes(c)
            if observed:
                scaled = _scaled(self.basis, density)
                information = stride * _accretion.score_products(chosen, 1 / sums[::stride], scaled)
                # Where sources are expected and none are seen, the scores hold no curvature.
                information += np.diag((-excess @ squares).clip(min=0))
            else:  # as if each source's cell were known: too large, but less work
                roots = np.sqrt(density * self.reach + excess.clip(min=0))
                information = _accretion.score_products(each, roots, self.basis)
            return gradient, information + self.penalty

        for observed in (True,) if near else (False, True):
            slopes = partial(derivatives, observed=observed)
            start = (mode := climb(self.ln_posterior, slopes, start, close=_CLOSE)).point
        return Gaussian(start, mode.curvature)


def amplitudes(coefficients: Floats) -> Floats:
    """Those that the first coefficients of a `Regression` stand for."""
    return np.exp(_AMPLITUDES[0] + coefficients)


def rough_start(sources: Detections, basis: Any) -> Floats:
    """Coefficients of a `smooth_basis` that give about as many sources as there are."""
    guess = np.log(rough_weights(sources.grid) / sources.widths)
    guess += np.log(sources.values.shape[0] / (sources.reach.sum(axis=0) @ np.exp(guess)))
    return np.append(np.ones(sources.free), guess @ basis / basis.sum(axis=0).clip(min=1e-9))


def fit_surface(sources: Detections) -> tuple[Any, Gaussian]:
    """The smooth surface alone: its basis, and the posterior of its coefficients."""
    basis, penalty = smooth_basis(sources.grid)
    regression = Regression.of(sources, np.zeros(sources.grid.size), basis, penalty)
    return basis, regression.fit(rough_start(sources, basis)).marginal(slice(sources.free, None))


def _scaled(matrix: Any, by_row: Floats) -> Any:
    values = matrix.data * np.repeat(by_row, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def smooth_basis(fine: CellGrid) -> tuple[Any, Floats]:
    """A bilinear surface for each mass bin, and the inverse covariance of its prior."""
    ln_expansion = np.log1p(fine.z_edges)
    # The widest cell of λ, which is never seen, needs no knots of its own.
    positions = np.maximum(fine.centres, fine.edges[1:] - 0.25)
    by_z = _hats((ln_expansion[1:] + ln_expansion[:-1]) / 2, _KNOTS[0])
    by_cell, masses = _hats(positions, _KNOTS[1]), np.eye(fine.shape[1])
    basis = sparse.kron(sparse.csr_array(np.kron(by_z, masses)), sparse.csr_array(by_cell), "csr")

    def differences(z_order: int, order: int, dex: float) -> Floats:
        along_z = np.diff(np.eye(by_z.shape[1]), z_order, axis=0)
        along = np.diff(np.eye(by_cell.shape[1]), order, axis=0)
        return np.kron(np.kron(along_z.T @ along_z, masses), along.T @ along) / (_LN10 * dex) ** 2

    orders = [(2, 0), (0, 2), (1, 1), (1, 0), (0, 1), (0, 0)]
    sizes = (*_BENDS, _STEEPEST, _STEEPEST, 100.0)
    return basis, sum(differences(*o, dex) for o, dex in zip(orders, sizes, strict=True))


def _hats(x: Floats, spacing: float) -> Floats:
    """Linear interpolation from evenly spaced knots, as [x, knot]."""
    knots = np.linspace(x[0], x[-1], max(3, 1 + round((x[-1] - x[0]) / spacing)))
    return np.maximum(1 - np.abs(x[:, None] - knots) / (knots[1] - knots[0]), 0)
