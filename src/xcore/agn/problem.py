"""The likelihood of a grid's cells, from the surveys' integrals."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from xcore.agn.normal_galaxies import AmplitudeGroups
from xcore.agn.priors import STRETCH, CellPrior, cell_prior, starting_point
from xcore.agn.shapes import Shapes
from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.errors import InputError
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.posterior import Posterior
from xcore.inference.sampling import sample_posterior
from xcore.physics.cells import CellGrid
from xcore.response.sources.expected import Population
from xcore.response.sources.integrals import integrate

WithinCells = Literal["constant", "smooth"]

#: The Monte Carlo error of the integrals, in posterior widths, above which they are redone.
#: Added in quadrature, it would widen an interval by 3 %.
TOLERATED_ERROR = 0.25
_AUDITED = 2048  # sources, evenly chosen, on which that error is measured


@dataclass(frozen=True, eq=False)
class Problem:
    """The likelihood of a grid's densities.

    ``values`` and ``noise`` are the `Integrals`' sparse means and noise. ``reach`` is the
    detections per unit density as [survey, cell], and ``galaxies`` the normal galaxies by survey.
    ``factors`` are draws of what the slopes within cells leave uncertain; ``fine_edges`` and
    ``profile`` are those of `CellFit`.
    """

    population: Population
    values: Any
    noise: Any
    reach: Floats
    galaxies: Floats
    factors: Floats
    fine_edges: Floats
    profile: Floats

    @property
    def grid(self) -> CellGrid:
        return self.population.grid

    @property
    def widths(self) -> Floats:
        return np.resize(self.grid.widths, self.grid.size)

    def likelihood(self, groups: AmplitudeGroups) -> LinearLikelihood:
        """Of θ: the density times the cell's width, and the amplitudes that are in ``groups``."""
        cells, free = self.grid.size, groups.surveys
        factors = np.append(1 / self.widths, np.full(free, 1 / groups.unit)).astype(np.float32)
        columns = np.append(np.arange(groups.prior.size)[-cells:], groups.columns)
        shape = self.values.shape[1], groups.prior.size
        placing = csr_array((factors, (np.arange(len(columns)), columns)), shape)
        fixed = self.values[:, cells + free :].sum(axis=1)
        expected = groups.expected(self.reach.sum(axis=0) / self.widths, self.galaxies[:free])
        return LinearLikelihood.from_weights((self.values @ placing).toarray(), fixed, expected)

    def groups(self, prior: CellPrior) -> AmplitudeGroups:
        """The sampler's components, under this prior on the cells."""
        free = len(self.galaxies) * self.population.assumptions.fits_galaxies
        return AmplitudeGroups(cell_prior(self.grid, prior), free)

    def sample(
        self, prior: CellPrior, rng: np.random.Generator, ess: float, threads: int = 1
    ) -> Posterior:
        """Draws of the cells' densities, followed by each survey's amplitude."""
        groups = self.groups(prior)
        posterior = sample_posterior(
            self.likelihood(groups),
            groups.prior,
            rng,
            ess=ess,
            start=groups.start(starting_point(self.grid)),
            threads=threads,
            stretch=STRETCH[prior],
        )
        amplitudes = np.ones((len(posterior.draws), len(self.galaxies)))
        amplitudes[:, : groups.surveys] = posterior.draws[:, groups.columns] / groups.unit
        densities = posterior.draws[:, -self.grid.size :] / self.widths
        return Posterior(np.hstack([densities, amplitudes]), posterior.diagnostics)

    def error_in_widths(self, draws: Floats) -> Floats:
        """How far the Monte Carlo error moves each ln density, in posterior standard deviations.

        ``draws`` are those of `sample`. An error δ in the score moves the mean by Cov δ, and
        the sources' errors are independent.
        """
        centre = draws.mean(axis=0)
        rows = slice(None, None, 1 + self.values.shape[0] // _AUDITED)
        terms, noise = (matrix[rows].toarray() * centre for matrix in (self.values, self.noise))
        totals = terms.sum(axis=1, keepdims=True)
        scores = (noise - terms * (noise.sum(axis=1, keepdims=True) / totals)) / totals
        variance = scores.T @ scores * (self.values.shape[0] / len(scores))
        logs = np.log(draws[:, : self.grid.size])
        logs = (logs - logs.mean(axis=0)) / logs.std(axis=0)
        response = logs.T @ (draws / centre - 1) / len(draws)
        return np.sqrt(((response @ variance) * response).sum(axis=1).clip(min=0))


def pose(
    surveys: list[Survey],
    population: Population,
    rng: np.random.Generator,
    *,
    within_cells: WithinCells = "smooth",
    points: int = 256,
    jobs: int | None = None,
) -> Problem:
    """Do all the integrals."""
    grid = population.grid
    if within_cells == "constant":
        integrals = integrate(surveys, population, rng, points=points, jobs=jobs)
        matrices = integrals.means(), integrals.noise()
        flat = np.ones((1, grid.size)), grid.edges, np.ones(grid.shape)
        return Problem(population, *matrices, *population.expected(surveys), *flat)
    if within_cells != "smooth":
        raise InputError(f"within_cells is {within_cells!r}: choose 'constant' or 'smooth'.")
    fine = Population(grid.refined(), population.assumptions)
    reach, galaxies = fine.expected(surveys)
    integrals = integrate(surveys, fine, rng, points=points, jobs=jobs)
    means = integrals.means()
    shapes = Shapes.fit(grid, fine, means, reach.sum(axis=0), galaxies)
    merger, factors = shapes.merger(len(surveys)), shapes.uncertainty(reach.sum(axis=0), rng)
    matrices = means @ merger, integrals.noise() @ merger
    within = factors, fine.grid.edges, shapes.profile(grid, fine.grid)
    return Problem(
        population, *matrices, reach @ merger[: fine.grid.size, : grid.size], galaxies, *within
    )
