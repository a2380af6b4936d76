"""How the density varies within each cell, from the same sources.

A survey sees mostly the bright, near corner of a cell. A density that is taken as constant there
therefore falls short of the cell's mean: by 0.1 dex on average in the paper's P, and by up
to 0.5 dex in its luminosity function. A smooth surface through all the cells gives each its
slopes, which are then scaled to what the sources within the cells bear out. Levels stay free.
"""

from dataclasses import dataclass
from functools import cached_property, partial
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
from xcore.response.sources.expected import Population

_LN10 = np.log(10.0)
_KNOTS = (0.2, 0.5)  # apart in ln(1 + z), and in dex
_BENDS = (0.15, 0.25, 0.1)  # dex: typical second differences along z, along the cells, and mixed
_STEEPEST = 2.0  # dex between knots; it only matters where there are no sources
_LEVELS, _SCALES = 0.5 * _LN10, 0.5  # prior widths of a cell's ln level, and of the slopes' scales
_AMPLITUDES = (-1.0, 2.0)  # prior mean and width of the ln amplitude of a survey's galaxies
_MOST_SOURCES = 50_000  # evenly chosen, from which the curvature of ln L is estimated
_CLOSE = 3.0  # in χ², over all the coefficients, of the last step
_DRAWS = 128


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
        offsets = np.linalg.solve(root.T, rng.standard_normal((len(root), _DRAWS // 2)))
        return self.mean[:, None] + np.hstack([offsets, -offsets])


@dataclass(frozen=True, eq=False)
class Nesting:
    """Which cell each fine cell lies in, and sparse matrices that average over fine cells."""

    parents: Integers
    over_cell: Any  # [cell, fine cell], by volume and width
    strips: Integers  # the fine cells of one cell at one redshift are a strip
    over_strip: Any

    @classmethod
    def of(cls, grid: CellGrid, fine: Population) -> Self:
        z_edges, (slices, masses, _) = fine.grid.z_edges, fine.grid.shape
        z_bins = np.searchsorted(grid.z_edges, z_edges[:-1], side="right") - 1
        cells = grid.cells_of(fine.grid.edges)
        volumes = np.diff(fine.assumptions.cosmology.comoving_volume(z_edges))
        sizes = np.broadcast_to(volumes[:, None, None] * fine.grid.widths, fine.grid.shape).ravel()

        def averaging(bins: Any) -> tuple[Integers, Any]:
            owners = (
                (bins[:, None] * masses + np.arange(masses))[..., None] * grid.shape[2] + cells
            ).ravel()
            shares = sizes / np.bincount(owners, sizes)[owners]
            return owners, sparse.csr_array((shares, (owners, np.arange(len(owners)))))

        return cls(*averaging(z_bins), *averaging(np.arange(slices)))

    def slopes(self, surface: Floats) -> tuple[Floats, Floats]:
        """What is left of a surface without its cells' means: along z, and across the strips."""
        by_strip = (self.over_strip @ surface)[self.strips]
        return by_strip - (self.over_cell @ surface)[self.parents], surface - by_strip

    def relative(self, surface: Floats, scales: Floats) -> Floats:
        """The density in each fine cell, per unit mean of its own cell."""
        density, across = self.slopes(surface)
        # In place: with many draws, fresh arrays would take most of the time.
        density *= scales[0]
        density += np.multiply(across, scales[1], out=across)
        np.exp(density.clip(-30, 30, out=density), out=density)
        density /= (self.over_cell @ density)[self.parents]
        return density


@dataclass(frozen=True, eq=False)
class Shapes:
    """The ln density on a fine grid, ``basis`` @ ``surface``, and its slopes' two ``scales``."""

    nesting: Nesting
    basis: Any
    surface: Gaussian
    scales: Gaussian

    @classmethod
    def fit(cls, grid: CellGrid, fine: Population, sources: Detections) -> Self:
        """From the ``sources`` in the ``fine`` cells of ``grid``, with the galaxies' amplitudes."""
        regression, nesting, free = _Regression.of(sources), Nesting.of(grid, fine), sources.free
        basis, whole = regression.surface()
        surface = whole.marginal(slice(free, None))
        values = basis @ surface.mean
        levels = sparse.eye_array(grid.size, format="csr")[nesting.parents]
        changes = sparse.hstack([np.column_stack(nesting.slopes(values)), levels], "csr")
        penalty = np.diag(np.append([_SCALES] * 2, [_LEVELS] * grid.size) ** -2.0)
        change = regression.fit(values, whole.mean[:free], changes, penalty, np.zeros(len(penalty)))
        scales = change.marginal(slice(free, free + 2))
        return cls(nesting, basis, surface, Gaussian(1 + scales.mean, scales.precision))

    @cached_property
    def relative(self) -> Floats:
        """The density in each fine cell, per unit mean of its own cell."""
        return self.nesting.relative(self.basis @ self.surface.mean, self.scales.mean)

    def profile(self, grid: CellGrid, fine: CellGrid) -> Floats:
        """`relative`, averaged by volume over each redshift bin of ``grid``."""
        shares = (self.nesting.over_cell.sum(axis=0) * self.relative).reshape(fine.shape)
        shares = np.add.reduceat(shares, np.searchsorted(fine.z_edges, grid.z_edges[:-1]))
        return shares * grid.widths[grid.cells_of(fine.edges)] / fine.widths

    def uncertainty(self, reach: Floats, rng: np.random.Generator) -> Floats:
        """As [draw, cell]: the factor by which other plausible slopes change each cell's mean.

        The sources fix a cell's detections, which are its mean times its reach under the slopes.
        """
        surfaces = self.basis @ np.column_stack([self.surface.mean, self.surface.draws(rng)])
        scales = np.column_stack([self.scales.mean, self.scales.draws(rng)])
        reaches = ((self.nesting.over_cell > 0) * reach) @ self.nesting.relative(surfaces, scales)
        return ((reaches[:, :1] + 1e-200) / (reaches[:, 1:] + 1e-200)).T


def fit_surface(sources: Detections) -> tuple[Any, Gaussian]:
    """The smooth surface alone: its basis, and the posterior of its coefficients."""
    basis, whole = _Regression.of(sources).surface()
    return basis, whole.marginal(slice(sources.free, None))


@dataclass(frozen=True, eq=False)
class _Regression:
    """Fits of ln density whose first coefficients are those of the galaxies' free amplitudes."""

    sources: Detections
    integrals: Any

    @classmethod
    def of(cls, sources: Detections) -> Self:
        return cls(sources, sources.values.astype(float))  # once, and not in every product

    def surface(self) -> tuple[Any, Gaussian]:
        sources = self.sources
        basis, penalty = _surface(sources.grid)
        guess = np.log(rough_weights(sources.grid) / sources.widths)
        guess += np.log(self.integrals.shape[0] / (sources.reach.sum(axis=0) @ np.exp(guess)))
        start = basis.T @ guess / basis.sum(axis=0).clip(min=1e-9)
        return basis, self.fit(0 * guess, np.zeros(sources.free), basis, penalty, start)

    def fit(
        self, base: Floats, gains: Floats, basis: Any, penalty: Floats, start: Floats
    ) -> Gaussian:
        """About a ``base`` ln density, and ln amplitudes that have gained on their prior's mean."""
        galaxies, free = self.sources.galaxies, self.sources.free
        amplitudes = sparse.eye_array(len(galaxies), free)
        return _regress(
            self.integrals,
            np.append(self.sources.reach.sum(axis=0), galaxies),
            np.append(base, amplitudes @ (_AMPLITUDES[0] + gains)),
            sparse.block_array([[None, basis], [amplitudes, None]], format="csr"),
            block_diag(np.eye(free) / _AMPLITUDES[1] ** 2, penalty),
            np.append(np.ones(free), start),
        )


def _regress(
    integrals: Any, reach: Floats, base: Floats, basis: Any, penalty: Floats, start: Floats
) -> Gaussian:
    """The posterior of c in ln density = ``base`` + ``basis`` @ c, by Fisher scoring."""
    stride = 1 + integrals.shape[0] // _MOST_SOURCES
    chosen = integrals[::stride] if stride > 1 else integrals
    turned, by_cell = basis.T.tocsr(), integrals.T
    squares = basis.power(2)

    def densities(c: Floats) -> Floats:
        return np.exp((base + basis @ c).clip(-60, 20))

    def ln_posterior(trials: Floats) -> Floats:
        density, c = densities(trials[0]), trials[0]
        return np.log(integrals @ density).sum()[None] - reach @ density - c @ penalty @ c / 2

    def derivatives(c: Floats, observed: bool) -> tuple[Floats, Floats]:
        density = densities(c)
        sums = integrals @ density
        excess = density * (by_cell @ (1 / sums) - reach)
        if observed:
            scores = _accretion.score_products(chosen, 1 / sums[::stride], _scaled(basis, density))
            # Where sources are expected and none are seen, the scores hold no curvature.
            information = stride * scores + np.diag((-excess @ squares).clip(min=0))
        else:  # as if each source's cell were known: too large, but a tenth of the work
            information = (turned @ _scaled(basis, density * reach + excess.clip(min=0))).toarray()
        return turned @ excess - penalty @ c, information + penalty

    for observed in (False, True):
        mode = climb(ln_posterior, partial(derivatives, observed=observed), start, close=_CLOSE)
        start = mode.point
    return Gaussian(start, mode.curvature)


def _scaled(matrix: Any, by_row: Floats) -> Any:
    values = matrix.data * np.repeat(by_row, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _surface(fine: CellGrid) -> tuple[Any, Floats]:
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
    return basis, sum(differences(*o, dex) for o, dex in zip(orders, sizes, strict=True))  # type: ignore[return-value]


def _hats(x: Floats, spacing: float) -> Floats:
    """Linear interpolation from evenly spaced knots, as [x, knot]."""
    knots = np.linspace(x[0], x[-1], max(3, 1 + round((x[-1] - x[0]) / spacing)))
    return np.maximum(1 - np.abs(x[:, None] - knots) / (knots[1] - knots[0]), 0)
