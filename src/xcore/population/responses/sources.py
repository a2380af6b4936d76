"""Surveys of detected sources, as further rows of a population's likelihood."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import block_diag, csr_array
from scipy.spatial import KDTree

from xcore.agn.accretion import with_masses
from xcore.agn.fitting import allowing_for_absorption, fitted_redshifts
from xcore.arrays import Booleans, Floats
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies
from xcore.data.surveys.config import SurveysLike, as_surveys
from xcore.data.surveys.survey import Survey
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.priors import Prior
from xcore.io.sky import directions
from xcore.models.amplitudes import galaxy_amplitudes
from xcore.models.surface import Surface
from xcore.physics.cells import CellGrid, divided
from xcore.physics.gas.columns import THICK
from xcore.physics.spectrum import Spectrum
from xcore.population.classes import prior_shares
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population

_MASS_EDGES = (9.0, 9.5, 10.0, 10.3, 10.6, 10.9, 11.2, 11.5, 12.0)
_Z_STEP = 0.16  # of ln(1 + z)
_POINTS = 512
_STRAY = 1e-3  # of the galaxies with no AGN, which may give a source that is fainter than any


class Response(NamedTuple):
    """Over the surface's θ at cells of this ``log_mass`` and ``z``, and then ``further`` terms."""

    likelihood: LinearLikelihood
    log_mass: Floats
    z: Floats
    further: Prior


@dataclass(frozen=True, eq=False)
class Sources:
    surveys: list[Survey]
    assumptions: Assumptions

    @classmethod
    def of(cls, surveys: SurveysLike, assumptions: Assumptions) -> Self:
        return cls(with_masses(as_surveys(surveys, assumptions)), assumptions)

    @property
    def places(self) -> Floats:
        """Their log masses and redshifts, as two rows. NaN is unknown."""
        return np.hstack([[s.hosts.log_mass.value, s.hosts.z.value] for s in self.surveys])

    @property
    def spectra(self) -> tuple[Spectrum, ...]:
        return tuple(survey.spectrum for survey in self.surveys)

    @property
    def brightest(self) -> float:
        """The log λ that all but the most extreme of them lie under."""
        log_lx = np.concatenate([s.log_lx(self.assumptions.cosmology) for s in self.surveys])
        rates = self.assumptions.accretion_rate.log_lambda(log_lx, self.places[0])
        return float(np.nanquantile(rates, 0.999))

    def covering(self, galaxies: Galaxies) -> Booleans:
        """Which galaxies lie among a survey's sources: within two usual spacings of three."""
        covered = np.zeros(len(galaxies), bool)
        if "ra" not in galaxies or "dec" not in galaxies:
            return covered
        own = np.nan_to_num(directions(galaxies["ra"], galaxies["dec"]))
        for survey in self.surveys:
            found = directions(*survey.positions[np.isfinite(survey.positions).all(axis=1)].T)
            if len(found) > 3:
                tree = KDTree(found)
                usual = np.median(tree.query(found, k=[4])[0])
                covered |= np.isfinite(
                    tree.query(own, k=[3], distance_upper_bound=2 * usual)[0][:, 0]
                )
        return covered

    def response(self, surface: Surface, rng: np.random.Generator, jobs: int | None) -> Response:
        """The surveys' own N_H are the prior's, or those of any second band that they have."""
        population = Population(self._grid(surface), self.assumptions)
        seed, grid = int(rng.integers(2**31)), population.grid
        surveys, population, _ = allowing_for_absorption(self.surveys, population, seed, jobs)
        found = Detections.of(surveys, population, rng, _POINTS, jobs)
        steps = grid.mass_edges[:-1, None] + np.diff(grid.mass_edges)[:, None] * np.linspace(
            0.05, 0.95, 10
        )
        numbers = population.mean_mass_function(steps.ravel()).reshape(-1, *steps.shape)
        log_mass = ((numbers * steps).sum(axis=2) / numbers.sum(axis=2)).ravel()
        z = np.repeat(population.mean_z, len(steps))
        shares = -np.diff(surface.grid.shares_above(grid.edges), axis=1).T
        shares[shares < 1e-5], shares[0], shares[:, 0] = 0.0, 0.0, 0.0
        shares[0, 0] = _STRAY
        thin = np.ones((len(z), *surface.shape))
        thin[..., -1] -= prior_shares(surface, self.assumptions, log_mass, z)[1][..., THICK]
        blocks = [(shares[..., None] * each).reshape(len(shares), -1) for each in thin]
        mapping = csr_array(block_diag([csr_array(each) for each in blocks]))
        return Response(
            found.likelihood(jobs, mapping), log_mass, z, galaxy_amplitudes(found.free).prior
        )

    def _grid(self, surface: Surface) -> CellGrid:
        low, high = self.assumptions.mass_range
        z = self.places[1]
        # A catalogue that is cut in redshift says nothing of what lies beyond the cut.
        ends = np.array([np.nanmin(z) * (np.nanmin(z) > 0.3), min(np.nanmax(z) + 0.02, 8.0)])
        ends = fitted_redshifts(ends, self.surveys)[[0, -1]]
        z_edges = np.expm1(divided(np.log1p(ends), np.diff(np.log1p(ends)) / _Z_STEP))
        return CellGrid(
            quantity="log_lambda",
            edges=np.append(-10.0, np.arange(-5.4, surface.grid.log_peaks[-1] + 0.9, 0.2)),
            z_edges=z_edges,
            mass_edges=np.unique(np.clip([low, *_MASS_EDGES, high], low, high)),
        )
