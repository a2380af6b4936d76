"""How the density varies within each cell, from the same sources.

A survey sees mostly the bright, near corner of a cell. A density that is taken as constant there
therefore falls short of the cell's mean: by 0.1 dex on average in the paper's P, and by up
to 0.5 dex in its luminosity function. A smooth surface through all the cells gives each its
slopes, which are then scaled to what the sources within the cells bear out. Levels stay free.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from xcore.agn.within.regression import Gaussian, Regression
from xcore.arrays import Floats, Integers
from xcore.physics.cells import CellGrid
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population

_LEVELS, _SCALES = 0.5 * np.log(10), 0.5  # prior widths of a cell's ln level, and of the scales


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

    def profile(self, relative: Floats, grid: CellGrid, fine: CellGrid) -> Floats:
        """A `relative` density, averaged by volume over each redshift bin of ``grid``."""
        shares = (self.over_cell.sum(axis=0) * relative).reshape(fine.shape)
        shares = np.add.reduceat(shares, np.searchsorted(fine.z_edges, grid.z_edges[:-1]))
        return shares * grid.widths[grid.cells_of(fine.edges)] / fine.widths


@dataclass(frozen=True, eq=False)
class Shapes:
    """The ln density on a fine grid, ``basis`` @ ``surface``, and its slopes' two ``scales``."""

    nesting: Nesting
    basis: Any
    surface: Gaussian
    scales: Gaussian

    @classmethod
    def fit(cls, nesting: Nesting, sources: Detections, basis: Any, whole: Gaussian) -> Self:
        """From the ``sources`` in fine cells, and a ``whole`` fit of amplitudes and a surface."""
        free, size = sources.free, nesting.over_cell.shape[0]
        surface = whole.marginal(slice(free, None))
        values = basis @ surface.mean
        levels = sparse.eye_array(size, format="csr")[nesting.parents]
        changes = sparse.hstack([np.column_stack(nesting.slopes(values)), levels], "csr")
        penalty = np.diag(np.append([_SCALES] * 2, [_LEVELS] * size) ** -2.0)
        start = np.append(whole.mean[:free], np.zeros(len(penalty)))
        change = Regression.of(sources, values, changes, penalty).fit(start)
        scales = change.marginal(slice(free, free + 2))
        return cls(nesting, basis, surface, Gaussian(1 + scales.mean, scales.precision))

    @cached_property
    def relative(self) -> Floats:
        """The density in each fine cell, per unit mean of its own cell."""
        return self.nesting.relative(self.basis @ self.surface.mean, self.scales.mean)

    def uncertainty(self, reach: Floats, rng: np.random.Generator) -> Floats:
        """As [draw, cell]: the factor by which other plausible slopes change each cell's mean.

        The sources fix a cell's detections, which are its mean times its reach under the slopes.
        """
        surfaces = self.basis @ np.column_stack([self.surface.mean, self.surface.draws(rng)])
        scales = np.column_stack([self.scales.mean, self.scales.draws(rng)])
        reaches = ((self.nesting.over_cell > 0) * reach) @ self.nesting.relative(surfaces, scales)
        return ((reaches[:, :1] + 1e-200) / (reaches[:, 1:] + 1e-200)).T
