"""From surveys and a grid to the posterior of its cells."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from xcore.agn.census import take_census
from xcore.agn.expected import Population
from xcore.agn.integrals import integrate
from xcore.agn.model import Z_EDGES, Assumptions, Grid, extended
from xcore.agn.normal_galaxies import AmplitudeGroups
from xcore.agn.priors import cell_prior, starting_point
from xcore.agn.shapes import Shapes
from xcore.agn.survey import Survey
from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.inference.executors import serial_blas, usable_cores
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.posterior import Posterior
from xcore.inference.sampling import sample_posterior
from xcore.inference.seeds import stream

WithinCells = Literal["constant", "smooth"]

MAX_CELLS = 1000
#: The Monte Carlo error of the integrals, in posterior widths, above which they are redone.
#: Added in quadrature, it would widen an interval by 3 %.
TOLERATED_ERROR = 0.25
_AUDITED = 2048  # sources, evenly chosen, on which that error is measured
_POINTS = (256, 1024, 4096)


@dataclass(frozen=True, eq=False)
class Problem:
    """The likelihood of a grid's densities.

    ``values`` and ``noise`` are the `Integrals`' sparse means and noise. ``reach`` is the
    detections per unit density as [survey, cell], and ``galaxies`` the normal galaxies by survey.
    ``factors`` are draws of what the slopes within cells leave uncertain; ``fine_edges`` and
    ``profile`` are those of `CellFit`.
    """

    grid: Grid
    values: Any
    noise: Any
    reach: Floats
    galaxies: Floats
    factors: Floats
    fine_edges: Floats
    profile: Floats

    @property
    def widths(self) -> Floats:
        return np.resize(self.grid.widths, self.grid.size)

    def likelihood(self, groups: AmplitudeGroups) -> LinearLikelihood:
        """Of θ: the density times the cell's width, and the amplitudes that are in ``groups``."""
        cells, free = self.grid.size, groups.surveys
        factors = np.append(1 / self.widths, np.full(free, 1 / groups.unit)).astype(np.float32)
        columns = np.append(np.arange(cells), groups.columns)
        shape = self.values.shape[1], groups.prior.size
        placing = csr_array((factors, (np.arange(len(columns)), columns)), shape)
        fixed = self.values[:, cells + free :].sum(axis=1)
        expected = groups.expected(self.reach.sum(axis=0) / self.widths, self.galaxies[:free])
        return LinearLikelihood.from_weights((self.values @ placing).toarray(), fixed, expected)

    def sample(
        self, groups: AmplitudeGroups, rng: np.random.Generator, ess: float, threads: int = 1
    ) -> Posterior:
        """Draws of the cells' densities, followed by each survey's amplitude."""
        start = groups.start(starting_point(self.grid))
        posterior = sample_posterior(
            self.likelihood(groups), groups.prior, rng, ess=ess, start=start, threads=threads
        )
        amplitudes = np.ones((len(posterior.draws), len(self.galaxies)))
        amplitudes[:, : groups.surveys] = posterior.draws[:, groups.columns] / groups.unit
        densities = posterior.draws[:, : self.grid.size] / self.widths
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
    points: int = _POINTS[0],
    jobs: int | None = None,
) -> Problem:
    """Do all the integrals."""
    grid = population.grid
    if within_cells == "constant":
        integrals = integrate(surveys, population, rng, points=points, jobs=jobs)
        matrices = integrals.means(), integrals.noise()
        flat = np.ones((1, grid.size)), grid.edges, np.ones(grid.shape)
        return Problem(grid, *matrices, *population.expected(surveys), *flat)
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
        grid, *matrices, reach @ merger[: fine.grid.size, : grid.size], galaxies, *within
    )


def fitted_redshifts(z_bins: Floats, surveys: list[Survey]) -> Floats:
    """The paper's edges around ``z_bins``, but none on a side where the catalogues end.

    The void beyond a cut would be read as a steep fall, and bend the slopes of the next bin.
    """
    edges, z = extended(z_bins, Z_EDGES), np.concatenate([s.hosts.z.value for s in surveys])
    if (z >= z_bins[0]).all():
        edges = edges[edges >= z_bins[0]]
    return edges[edges <= z_bins[-1]] if (z <= z_bins[-1]).all() else edges


def fit_cells(
    surveys: list[Survey],
    grid: Grid,
    assumptions: Assumptions,
    settings: dict[str, Any],
    jobs: int | None,
) -> dict[str, Any]:
    """The fields of a `CellFit`, with more points if the integrals' error shows in the result."""
    if grid.size > MAX_CELLS:
        raise InputError(
            f"These bins make {grid.size:,} cells, with those that are fitted around them, and "
            f"the limit is {MAX_CELLS:,}. Use fewer bins."
        )
    population, rng = Population(grid, assumptions), stream(settings["seed"], grid.quantity)
    free = len(surveys) * assumptions.fits_galaxies
    groups = AmplitudeGroups(cell_prior(grid, settings["prior"]), free)
    with serial_blas():
        for points in _POINTS:
            within = settings["within_cells"]
            problem = pose(surveys, population, rng, within_cells=within, points=points, jobs=jobs)
            posterior = problem.sample(groups, rng, settings["ess"], jobs or usable_cores())
            draws = posterior.draws
            error = float(problem.error_in_widths(draws[:: 1 + len(draws) // 2000]).max())
            if error <= TOLERATED_ERROR or not posterior.diagnostics.converged:
                break
    draws, amplitudes = np.hsplit(draws, [grid.size])
    detections = problem.reach * draws.mean(axis=0)
    # Where nothing is seen the slopes are not measured, and the prior alone sets the level.
    factors = np.where(detections.sum(axis=0) >= 1, problem.factors, 1.0)
    return {
        "grid": grid,
        "assumptions": assumptions,
        "draws": (draws * factors[rng.integers(len(factors), size=len(draws))]).reshape(
            -1, *grid.shape
        ),
        "fine_edges": problem.fine_edges,
        "profile": problem.profile,
        "detections": detections.sum(axis=0).reshape(grid.shape),
        "diagnostics": posterior.diagnostics,
        "census": take_census(
            surveys, population, detections.sum(axis=1), problem.galaxies, amplitudes
        ),
        "integral_error": error,
        "settings": {**settings, "points": points},
    }
