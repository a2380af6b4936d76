"""The numbers of sources that a survey should detect (G17 eqs. 5 and 9)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from xcore.arrays import Floats, Integers
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.survey import Survey
from xcore.physics.cells import CellGrid
from xcore.physics.gas.columns import TILTS
from xcore.physics.published.luminosity_functions import galaxy_knee, galaxy_log_density
from xcore.response.sources.absorber import Absorber

STERADIANS_PER_DEG2 = np.deg2rad(1.0) ** 2
NEAREST = 1e-4  # redshift, about 0.4 Mpc
_STEP = 0.01  # dex, of every quadrature here
_PIECE = 0.04  # of ln(1 + z), within which absorption is taken as constant
LOG_LX = 34.0 + _STEP * (np.arange(1920) + 0.5)


@dataclass(frozen=True, eq=False)
class Population:
    """A grid under some assumptions: how the density in each cell spreads over luminosity.

    ``tilts`` move the prior on N_H, as `physics.gas.columns` defines them.
    ``reflection`` is the standard deviations by which that is stronger than assumed.
    """

    grid: CellGrid
    assumptions: Assumptions
    tilts: Floats = field(default_factory=lambda: np.zeros(len(TILTS)))
    reflection: float = 0.0

    @cached_property
    def absorber(self) -> Absorber | None:
        absorption = self.assumptions.absorption
        return Absorber(absorption, self.tilts, self.reflection) if absorption else None

    @cached_property
    def slab_edges(self) -> Floats:
        """Redshifts between which neither the cell nor the mass function changes."""
        edges = self.grid.z_edges
        steps = self.assumptions.psi.z_edges[1:-1] if self.grid.with_mass else np.empty(0)
        apart = np.abs(steps[:, None] - edges).min(axis=1) > 1e-6
        return np.union1d(edges, steps[apart].clip(edges[0], edges[-1]))

    @cached_property
    def slab_bins(self) -> Integers:
        """The grid's redshift bin that each slab lies in."""
        return np.searchsorted(self.grid.z_edges, self.slab_edges[:-1], side="right") - 1

    @cached_property
    def shells(self) -> tuple[Floats, Floats, Integers]:
        """Thin shells of redshift: their centres, volumes (Mpc³ per deg²) and slabs."""
        edges = np.union1d(np.geomspace(NEAREST, self.slab_edges[-1], 2500), self.slab_edges)
        edges = edges[edges >= max(NEAREST, self.slab_edges[0])]
        z = (edges[1:] + edges[:-1]) / 2
        volumes = np.diff(self.assumptions.cosmology.comoving_volume(edges))
        return z, volumes * STERADIANS_PER_DEG2, np.searchsorted(self.slab_edges, z) - 1

    @cached_property
    def slab_shares(self) -> Floats:
        """As [redshift bin, slab]: the share of the bin's volume that is in the slab."""
        _, volumes, slabs = self.shells
        within = self.slab_bins == np.arange(self.grid.shape[0])[:, None]
        shares = within * np.bincount(slabs, volumes, len(self.slab_bins))
        return shares / shares.sum(axis=1, keepdims=True)

    @cached_property
    def mean_z(self) -> Floats:
        """Of each redshift bin, by volume."""
        z, volumes, slabs = self.shells
        bins = self.slab_bins[slabs]
        return np.bincount(bins, volumes * z) / np.bincount(bins, volumes)

    def mass_function(self, log_mass: Floats) -> Floats:
        """ψ as [slab, mass]."""
        centres = (self.slab_edges[1:] + self.slab_edges[:-1]) / 2
        return self.assumptions.psi(log_mass, centres[:, None])

    @cached_property
    def _galaxies_below(self) -> tuple[Floats, Floats]:
        """Nodes of log M_BH / 0.002, and galaxies per Mpc³ below as [slab, mass bin, node]."""
        scatter, bins = self.assumptions.accretion_rate.scatter, self.grid.mass_edges
        nodes = np.arange(bins[0] - 6 * scatter, bins[-1] + 6 * scatter + 2 * _STEP, _STEP)
        clipped = nodes.clip(bins[:-1, None], bins[1:, None])
        middles = (clipped[:, 1:] + clipped[:, :-1]) / 2
        density = self.mass_function(middles.ravel()).reshape(-1, *middles.shape) * np.diff(clipped)
        if scatter:
            blur = np.exp(-0.5 * ((nodes[1:, None] - nodes[1:]) / scatter).clip(-30, 30) ** 2)
            density = density @ (blur / blur.sum(axis=1, keepdims=True))
        return nodes, np.pad(density.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))

    def galaxies_below(self, log_mass: Floats) -> Floats:
        """As [slab, mass bin, ...]: galaxies per Mpc³ whose M_BH / 0.002 is under ``log_mass``."""
        nodes, cumulative = self._galaxies_below
        position = np.interp(log_mass, nodes, np.arange(len(nodes)))
        node = np.minimum(position.astype(int), len(nodes) - 2)
        return cumulative[..., node] + np.diff(cumulative)[..., node] * (position - node)

    def by_bin(self, by_slab: Floats) -> Floats:
        """The mean by volume over each redshift bin's slabs, which are the first axis."""
        return np.tensordot(self.slab_shares, by_slab, axes=1)

    def mean_mass_function(self, log_mass: Floats) -> Floats:
        """ψ as [redshift bin, mass]."""
        return self.by_bin(self.mass_function(log_mass))

    @cached_property
    def galaxies(self) -> Floats:
        """All galaxies per Mpc³, as [redshift bin, mass bin, 1]."""
        return self.by_bin(self._galaxies_below[1][..., -1:])

    def mean_response(self, low: float, high: float) -> Floats:
        """The mean φ between two log L_X per unit density (eq. 6), as [slab, mass bin, cell]."""
        if not self.grid.with_mass:
            shares = np.diff(self.grid.edges.clip(low, high)) / (high - low)
            return np.broadcast_to(shares, (len(self.slab_bins), 1, len(shares)))
        steps = int(np.ceil((high - low) / _STEP))
        log_lx = low + (high - low) * (np.arange(steps) + 0.5) / steps
        # In eq. 10, log M and log λ can trade places.
        heaviest = self.assumptions.accretion_rate.log_lambda(log_lx, self.grid.edges[:, None])
        hosts = -np.diff(self.galaxies_below(heaviest), axis=2)
        return hosts @ bolometric_slope(self.assumptions, log_lx) / steps

    def expected(self, surveys: list[Survey]) -> tuple[Floats, Floats]:
        """Detections per unit density as [survey, cell], and normal galaxies by survey."""
        slope = bolometric_slope(self.assumptions, LOG_LX) if self.grid.with_mass else 1.0
        below = np.stack([self._volumes(survey) for survey in surveys], axis=2)
        below *= np.reshape(slope * _STEP, (-1, 1))
        by_slab = np.diff(self._below_edges(below.cumsum(axis=1)), axis=2).clip(min=0)
        cells = np.add.reduceat(by_slab, np.unique(self.slab_bins, return_index=True)[1])
        return cells.reshape(-1, len(surveys)).T, np.array(
            [self._normal_galaxies(s) for s in surveys]
        )

    def reach(self, survey: Survey, log_lx: Floats) -> Floats:
        """∫ A dV at some observed luminosities, as [redshift bin, luminosity]."""
        _, volumes, slabs = self.shells
        nodes = np.arange(log_lx[0], log_lx[-1] + _STEP, _STEP)
        shifts, bins = self._log_flux_per_luminosity(survey), self.slab_bins[slabs]
        return _fold(survey, shifts, volumes, bins, nodes)[:, np.searchsorted(nodes, log_lx - 1e-6)]

    def _below_edges(self, below: Floats) -> Floats:
        """From ∫ A dV d log L as [slab, luminosity, survey] to [slab, mass bin, edge, survey]."""
        log_lx, galaxies = self.grid.edges[:, None], np.ones((len(below), 1, 1))
        if self.grid.with_mass:
            nodes, cumulative = self._galaxies_below
            log_lx = self.assumptions.accretion_rate.log_lx(log_lx, (nodes[1:] + nodes[:-1]) / 2)
            galaxies = np.diff(cumulative)
        position = ((log_lx - LOG_LX[0]) / _STEP - 0.5).clip(0, len(LOG_LX) - 1.001)
        node, share = position.astype(int), position % 1
        # One row for each edge and mass, which interpolates to their luminosity.
        values = np.stack([1 - share, share], axis=2).ravel()
        columns = np.stack([node, node + 1], axis=2).ravel()
        at_edges = csr_array(
            (values, columns, 2 * np.arange(node.size + 1)), (node.size, len(LOG_LX))
        )
        rows = [
            hosts @ (at_edges @ slab).reshape(*node.shape, -1)
            for hosts, slab in zip(galaxies, below, strict=True)
        ]
        return np.array(rows).swapaxes(1, 2)

    def _volumes(self, survey: Survey) -> Floats:
        """∫ A dV within each slab, as [slab, intrinsic luminosity], averaged over N_H."""
        shifts, (z, volumes, slabs) = self._log_flux_per_luminosity(survey), self.shells
        if self.absorber is None:
            return _fold(survey, shifts, volumes, slabs, LOG_LX)
        marks = slabs + (np.log1p(z) / _PIECE).astype(int)
        _, firsts, pieces = np.unique(marks, return_index=True, return_inverse=True)
        ln_z = np.log(np.bincount(pieces, volumes * z) / np.bincount(pieces, volumes))
        bare = _fold(survey, shifts, volumes, pieces, LOG_LX)
        absorber = self.absorber.compiled(survey.spectrum)
        averaged = absorber.averaged(bare, ln_z, LOG_LX, survey.least_log_lx)
        return np.add.reduceat(averaged, np.unique(slabs[firsts], return_index=True)[1])

    def _normal_galaxies(self, survey: Survey) -> float:
        if self.assumptions.normal_galaxies == "none":
            return 0.0
        z, volumes, slabs = self.shells
        above_knee = np.arange(-7.0, 2.0, _STEP)
        shifts = self._log_flux_per_luminosity(survey) + galaxy_knee(z)
        reach = _fold(survey, shifts, volumes, np.zeros_like(slabs), above_knee)[0]
        return float(reach @ 10 ** galaxy_log_density(above_knee) * _STEP)

    def _log_flux_per_luminosity(self, survey: Survey) -> Floats:
        cosmology = self.assumptions.cosmology
        return np.log10(survey.spectrum.flux_per_luminosity(self.shells[0], cosmology))


def bolometric_slope(assumptions: Assumptions, log_lx: Floats) -> Floats:
    """d log λ / d log L_X."""
    log_bolometric = assumptions.accretion_rate.log_bolometric
    return (log_bolometric(log_lx + _STEP) - log_bolometric(log_lx - _STEP)) / (2 * _STEP)


def _fold(survey: Survey, shifts: Floats, volumes: Floats, slabs: Integers, x: Floats) -> Floats:
    """Σ volume × A(x + shift) over each slab's shells. It is a correlation along log flux."""
    out = np.zeros((slabs.max() + 1, len(x)))
    position = (shifts - shifts.min()) / _STEP
    log_flux = x[0] + shifts.min() + _STEP * np.arange(len(x) + int(position.max()) + 1)
    area = survey.selection.step_means(log_flux)
    nodes, above = position.astype(int), volumes * (position % 1)
    bounds = np.searchsorted(slabs, np.arange(len(out) + 1))
    for slab, shells in enumerate(map(slice, bounds[:-1], bounds[1:], strict=False)):
        first = nodes[shells].min()
        spread = np.append(np.bincount(nodes[shells] - first, volumes[shells] - above[shells]), 0)
        spread[1:] += np.bincount(nodes[shells] - first, above[shells])
        out[slab] = np.correlate(area[first : first + len(spread) + len(x) - 1], spread)
    return out
