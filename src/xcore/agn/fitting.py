"""From surveys and a grid to the posterior of its cells."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal, Self, get_args

import numpy as np

from xcore.agn.cells import TOLERATED_ERROR, CellFit
from xcore.agn.census import take_census
from xcore.agn.cuts import with_luminosity_cut
from xcore.agn.obscured.tilts import Moves, Tilts, tilting
from xcore.agn.obscured.two_bands import fitted_tilts
from xcore.agn.within.masses import Slices, mass_function_errors
from xcore.agn.within.regression import DRAWS
from xcore.agn.within.shapes import Nesting, Shapes
from xcore.agn.within.smooth import Smooth
from xcore.answers.fit import named_parameters
from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.errors import InputError
from xcore.inference.executors import serial_blas
from xcore.inference.model import LogWeights, Model, build, joined
from xcore.inference.moves import moved_parameters
from xcore.inference.sampling import sample_posterior
from xcore.inference.seeds import stream
from xcore.models.amplitudes import galaxy_amplitudes
from xcore.models.cells import STRETCH, CellPrior, free_cells
from xcore.physics.cells import Z_EDGES, CellGrid, extended
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population

WithinCells = Literal["constant", "smooth"]

MAX_CELLS = 1000
_NEAR_EDGES = (0.02, 0.05, 0.1, 0.2)
# For each source. Those of φ are cheaper, and at 256 their error would show in most fits.
_POINTS = {"log_lambda": (256, 1024, 4096), "log_lx": (1024, 4096)}
_ABSORBED_POINTS = _POINTS | {"log_lambda": (384, 1024, 4096)}


def default_redshifts(surveys: list[Survey]) -> list[float]:
    """The paper's edges. The first bin is divided while a third of all sources lie nearer."""
    z = np.concatenate([survey.hosts.z.value for survey in surveys])
    near = [edge for edge in _NEAR_EDGES if 3 * (z < edge).sum() > (z > 0).sum()]
    return sorted([*Z_EDGES, *near])


def fitted_redshifts(z_bins: Floats, surveys: list[Survey]) -> Floats:
    """The paper's edges around ``z_bins``, but none on a side where the catalogues end.

    The void beyond a cut would be read as a steep fall, and bend the slopes of the next bin.
    """
    edges, z = extended(z_bins, Z_EDGES), np.concatenate([s.hosts.z.value for s in surveys])
    if (z >= z_bins[0]).all():
        edges = edges[edges >= z_bins[0]]
    return edges[edges <= z_bins[-1]] if (z <= z_bins[-1]).all() else edges


def allowing_for_absorption(
    surveys: list[Survey], population: Population, seed: int, jobs: int | None
) -> tuple[list[Survey], Population, Tilts | None]:
    """The surveys and the population at the tilts' mean, and the tilts if AGN are absorbed."""
    grid, assumptions = population.grid, population.assumptions
    if not assumptions.absorption:
        return surveys, population, None
    surveys = [with_luminosity_cut(survey, grid, assumptions) for survey in surveys]
    tilts = fitted_tilts(surveys, assumptions, stream(seed, "tilts"), jobs)
    return surveys, tilting(population, tilts.mean), tilts


@dataclass(frozen=True)
class Options:
    """Those that `fit_accretion` and `fit_xlf` share. A fit records them as its ``settings``."""

    within_cells: WithinCells = "smooth"
    mass_trend: bool = True
    cosmic_variance: bool = True
    seed: int = 0
    ess: float = 400


@dataclass(frozen=True, eq=False)
class CellResponse:
    """The ``sources`` in a grid's cells, and the ``smooth`` fit on finer ones that shaped them.

    ``relative`` is each fine cell's density over its cell's mean. ``factors`` are [draw, cell]:
    how each cell's mean changes with that draw of all that was fitted within it.
    """

    sources: Detections
    smooth: Smooth
    nesting: Nesting
    relative: Floats
    factors: Floats

    @classmethod
    def of(
        cls,
        surveys: list[Survey],
        population: Population,
        rng: np.random.Generator,
        options: Options,
        points: int = 256,
        jobs: int | None = None,
    ) -> Self:
        grid, fine = population.grid, replace(population, grid=population.grid.refined())
        how = {"trend": options.mass_trend, "clustered": options.cosmic_variance}
        smooth, nesting = (
            Smooth.fit(surveys, fine, rng, points, jobs, **how),
            Nesting.of(grid, fine),
        )
        reach = smooth.sources.reach.sum(axis=0)
        relative: Floats = np.ones(fine.grid.size)
        factors: Floats = np.ones(1)
        if options.within_cells == "smooth":
            shapes = Shapes.fit(nesting, smooth.sources, smooth.basis, smooth.whole)
            relative, factors = shapes.relative, shapes.uncertainty(reach, rng)
        within = (nesting.over_cell > 0) * (reach * relative + 1e-200)
        factors = factors * within.sum(axis=1) / (within @ smooth.gains.T).T
        merged = smooth.sources.without_remote_outliers(smooth.columns)
        merged = merged.merged(grid, nesting.parents, relative)
        return cls(merged, smooth, nesting, relative, factors)

    def within(self, density: Floats) -> dict[str, Any]:
        """The fields of a `CellFit` that say how a mean ``density`` lies within its cells."""
        grid, smooth, fine = self.sources.grid, self.smooth, self.smooth.sources.grid
        means = (density[self.nesting.parents] * self.relative).reshape(fine.shape)
        means = means[:, smooth.slices.bins] * smooth.by_mass
        firsts = np.unique(grid.cells_of(fine.edges), return_index=True)[1]
        seen = np.add.reduceat(means * smooth.reach, firsts, axis=2)
        return {
            "fine_edges": fine.edges,
            "profile": self.nesting.profile(self.relative, grid, fine),
            "fine_density": means.astype(np.float32),
            "fine_detections": seen.astype(np.float32),
            "without_redshift": smooth.without_redshift,
        }


def _summing_to_one(draws: Floats, grid: CellGrid, model: Model) -> Floats:
    """Eq. 7: the first cell of λ gives up what the others have gained, as far as it can."""
    if grid.with_mass and model.compiled:
        left = (1 - draws[..., 1:] @ grid.widths[1:]) / grid.widths[0]
        draws[..., 0] = np.maximum(left, 0.01 * draws[..., 0])
    return draws


def _integral_error(sources: Detections, model: Model, draws: Floats) -> float:
    return float(sources.error_in_widths(model.theta(draws[:: 1 + len(draws) // 2000])).max())


def _too_coarse(sources: Detections, model: Model, draws: Floats) -> bool:
    return _integral_error(sources, model, draws) > TOLERATED_ERROR


def fit_cells[Kind: CellFit](
    kind: type[Kind],
    surveys: list[Survey],
    bins: CellGrid,
    population: Population,
    prior: CellPrior | type[Model],
    options: Options,
    jobs: int | None,
) -> Kind:
    """Fit the population's grid, with more points if the integrals' error shows in the result."""
    grid, assumptions, seed = population.grid, population.assumptions, options.seed
    if grid.size > MAX_CELLS:
        raise InputError(
            f"These bins make {grid.size:,} cells, with those that are fitted around them, and "
            f"the limit is {MAX_CELLS:,}. Use fewer bins."
        )
    if options.within_cells not in get_args(WithinCells):
        raise InputError(
            f"within_cells is {options.within_cells!r}: choose 'constant' or 'smooth'."
        )
    cells = free_cells(grid, prior) if isinstance(prior, str) else build(prior, grid)
    cells.check(grid.size)
    rng, name = stream(seed, grid.quantity), prior if isinstance(prior, str) else prior.__name__
    how: dict[str, Any] = {"ess": options.ess, "threads": jobs}
    how["stretch"] = STRETCH.get(name, STRETCH["walk"])
    with serial_blas():
        surveys, population, tilts = allowing_for_absorption(surveys, population, seed, jobs)
        ladder = (_ABSORBED_POINTS if tilts else _POINTS)[grid.quantity]
        for points in ladder:
            response = CellResponse.of(surveys, population, rng, options, points, jobs)
            model = joined(galaxy_amplitudes((sources := response.sources).free), cells)
            if isinstance(model, LogWeights):
                # Galaxies trade with the nearest bins' faint AGN, so HMC learns them as one.
                model = replace(model, blocks=(sum(model.blocks[:3]), *model.blocks[3:]))
            how["futile"] = partial(_too_coarse, sources, model) if points < ladder[-1] else None
            posterior = sample_posterior(sources.likelihood(jobs), model, rng, **how)
            if (error := _integral_error(sources, model, posterior.draws)) <= TOLERATED_ERROR:
                break
    theta = model.theta(posterior.draws)
    draws = sources.split(theta)[0]
    mean, picks = draws.mean(axis=0), rng.integers(DRAWS, size=len(draws))
    detections = sources.reach.sum(axis=0) * mean
    # Where nothing is seen the slopes are not measured, and the prior alone sets the level.
    seen, trends = detections >= 1, response.smooth.trends
    ln_factors, errors = np.log(response.factors) * seen, None
    if grid.with_mass and assumptions.psi.uncertainty:
        errors = mass_function_errors(grid.shape[0], rng)
        ln_factors -= Slices.of(grid, assumptions).cell_errors(errors).repeat(grid.shape[2], 1)
    changes, moves = ln_factors[picks], None
    if tilts:
        moves = Moves.of(tilts, surveys, population, mean, len(draws), rng)
        changes += moves.terms @ (moves.ln_factors * seen)
    own = {}
    if not cells.compiled:
        parameters = moved_parameters(
            cells, posterior.draws[:, sources.free :], changes, detections
        )
        own = named_parameters(cells, parameters)
    settings = {"prior": name, **asdict(options), "points": points}
    if not grid.with_mass:
        del settings["mass_trend"]
    return kind(
        **own,
        **response.within(mean),
        **(moves.drawn if moves else {}),
        two_band_sources=tilts.sources if tilts else None,
        bins=bins,
        grid=grid,
        assumptions=assumptions,
        draws=_summing_to_one((draws * np.exp(changes)).reshape(-1, *grid.shape), grid, cells),
        trends=None if trends is None else trends[picks],
        mass_function_errors=None if errors is None else errors[picks].astype(np.float32),
        detections=detections.reshape(grid.shape),
        diagnostics=posterior.diagnostics,
        census=take_census(surveys, population, sources, theta),
        integral_error=error,
        settings=settings,
    )
