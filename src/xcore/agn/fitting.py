"""From surveys and a grid to the posterior of its cells."""

from dataclasses import replace
from typing import Literal

import numpy as np

from xcore.agn.cells import TOLERATED_ERROR, CellFit
from xcore.agn.census import take_census
from xcore.agn.cuts import with_luminosity_cut
from xcore.agn.obscured.tilts import Moves, Tilts
from xcore.agn.obscured.two_bands import fitted_tilts
from xcore.agn.shapes import Shapes
from xcore.answers.fit import named_parameters
from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.errors import InputError
from xcore.inference.executors import serial_blas, usable_cores
from xcore.inference.model import Model, build, joined
from xcore.inference.sampling import sample_posterior
from xcore.inference.seeds import stream
from xcore.models.amplitudes import galaxy_amplitudes
from xcore.models.cells import STRETCH, CellPrior, free_cells
from xcore.physics.cells import Z_EDGES, CellGrid, extended
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population

WithinCells = Literal["constant", "smooth"]

MAX_CELLS = 1000
# For each source. Those of φ are cheaper, and at 256 their error would show in most fits.
_POINTS = {"log_lambda": (256, 1024, 4096), "log_lx": (1024, 4096)}
_ABSORBED_POINTS = _POINTS | {"log_lambda": (384, 1024, 4096)}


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
    return surveys, replace(population, tilts=tilts.mean), tilts


def cell_response(
    surveys: list[Survey],
    population: Population,
    rng: np.random.Generator,
    within_cells: WithinCells = "smooth",
    points: int = 256,
    jobs: int | None = None,
) -> tuple[Detections, Floats, Floats, Floats]:
    """The cells' response, and what their slopes give: `Shapes.uncertainty`, edges and profile."""
    grid = population.grid
    if within_cells == "constant":
        flat = np.ones((1, grid.size)), grid.edges, np.ones(grid.shape)
        return Detections.of(surveys, population, rng, points, jobs), *flat
    if within_cells != "smooth":
        raise InputError(f"within_cells is {within_cells!r}: choose 'constant' or 'smooth'.")
    fine = replace(population, grid=grid.refined())
    sources = Detections.of(surveys, fine, rng, points, jobs)
    shapes = Shapes.fit(grid, fine, sources)
    return (
        sources.merged(grid, shapes.nesting.parents, shapes.relative),
        shapes.uncertainty(sources.reach.sum(axis=0), rng),
        fine.grid.edges,
        shapes.profile(grid, fine.grid),
    )


def fit_cells[Kind: CellFit](
    kind: type[Kind],
    surveys: list[Survey],
    bins: CellGrid,
    population: Population,
    within_cells: WithinCells,
    prior: CellPrior | type[Model],
    seed: int,
    ess: float,
    jobs: int | None,
) -> Kind:
    """Fit the population's grid, with more points if the integrals' error shows in the result."""
    grid, assumptions = population.grid, population.assumptions
    if grid.size > MAX_CELLS:
        raise InputError(
            f"These bins make {grid.size:,} cells, with those that are fitted around them, and "
            f"the limit is {MAX_CELLS:,}. Use fewer bins."
        )
    cells = free_cells(grid, prior) if isinstance(prior, str) else build(prior, grid)
    cells.check(grid.size)
    rng, name = stream(seed, grid.quantity), prior if isinstance(prior, str) else prior.__name__
    threads, stretch = jobs or usable_cores(), STRETCH.get(name, STRETCH["walk"])
    with serial_blas():
        surveys, population, tilts = allowing_for_absorption(surveys, population, seed, jobs)
        for points in (_ABSORBED_POINTS if tilts else _POINTS)[grid.quantity]:
            sources, factors, fine_edges, profile = cell_response(
                surveys, population, rng, within_cells, points, jobs
            )
            model = joined(galaxy_amplitudes(sources.free), cells)
            posterior = sample_posterior(
                sources.likelihood(jobs), model, rng, ess=ess, threads=threads, stretch=stretch
            )
            theta = model.theta(posterior.draws)
            error = float(sources.error_in_widths(theta[:: 1 + len(theta) // 2000]).max())
            if error <= TOLERATED_ERROR or not posterior.diagnostics.converged:
                break
    draws, amplitudes = sources.split(theta)
    detections = sources.reach * draws.mean(axis=0)
    # Where nothing is seen the slopes are not measured, and the prior alone sets the level.
    seen = detections.sum(axis=0) >= 1
    draws = draws * np.where(seen, factors, 1.0)[rng.integers(len(factors), size=len(draws))]
    parameters, moves = posterior.draws[:, sources.free :], None
    if tilts:
        moves = Moves.of(tilts, surveys, population, draws.mean(axis=0), len(draws), rng)
        draws *= np.exp(moves.terms @ (moves.ln_factors * seen))
        if not cells.compiled:
            parameters = moves.of_parameters(cells, parameters, detections.sum(axis=0))
    settings = {"within_cells": within_cells, "prior": name, "seed": seed, "ess": ess}
    own = {} if cells.compiled else named_parameters(cells, parameters)
    return kind(
        **own,
        tilts=moves.tilts if moves else None,
        two_band_sources=tilts.sources if tilts else None,
        bins=bins,
        grid=grid,
        assumptions=assumptions,
        draws=draws.reshape(-1, *grid.shape),
        fine_edges=fine_edges,
        profile=profile,
        detections=detections.sum(axis=0).reshape(grid.shape),
        diagnostics=posterior.diagnostics,
        census=take_census(
            surveys, population, detections.sum(axis=1), sources.galaxies, amplitudes
        ),
        integral_error=error,
        settings={**settings, "points": points},
    )
