"""From surveys and a grid to the posterior of its cells."""

from typing import TypeVar

import numpy as np

from xcore.agn.cells import CellFit
from xcore.agn.census import take_census
from xcore.agn.priors import CellPrior
from xcore.agn.problem import TOLERATED_ERROR, WithinCells, pose
from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.errors import InputError
from xcore.inference.executors import serial_blas, usable_cores
from xcore.inference.seeds import stream
from xcore.physics.cells import Z_EDGES, CellGrid, extended
from xcore.response.sources.expected import Population

Fit = TypeVar("Fit", bound=CellFit)

MAX_CELLS = 1000
_POINTS = (256, 1024, 4096)


def fitted_redshifts(z_bins: Floats, surveys: list[Survey]) -> Floats:
    """The paper's edges around ``z_bins``, but none on a side where the catalogues end.

    The void beyond a cut would be read as a steep fall, and bend the slopes of the next bin.
    """
    edges, z = extended(z_bins, Z_EDGES), np.concatenate([s.hosts.z.value for s in surveys])
    if (z >= z_bins[0]).all():
        edges = edges[edges >= z_bins[0]]
    return edges[edges <= z_bins[-1]] if (z <= z_bins[-1]).all() else edges


def fit_cells(
    kind: type[Fit],
    surveys: list[Survey],
    bins: CellGrid,
    population: Population,
    within_cells: WithinCells,
    prior: CellPrior,
    seed: int,
    ess: float,
    jobs: int | None,
) -> Fit:
    """Fit the population's grid, with more points if the integrals' error shows in the result."""
    grid, assumptions = population.grid, population.assumptions
    if grid.size > MAX_CELLS:
        raise InputError(
            f"These bins make {grid.size:,} cells, with those that are fitted around them, and "
            f"the limit is {MAX_CELLS:,}. Use fewer bins."
        )
    rng = stream(seed, grid.quantity)
    with serial_blas():
        for points in _POINTS:
            problem = pose(
                surveys, population, rng, within_cells=within_cells, points=points, jobs=jobs
            )
            posterior = problem.sample(prior, rng, ess, jobs or usable_cores())
            some = posterior.draws[:: 1 + len(posterior.draws) // 2000]
            error = float(problem.error_in_widths(some).max())
            if error <= TOLERATED_ERROR or not posterior.diagnostics.converged:
                break
    draws, amplitudes = np.hsplit(posterior.draws, [grid.size])
    detections = problem.reach * draws.mean(axis=0)
    # Where nothing is seen the slopes are not measured, and the prior alone sets the level.
    factors = np.where(detections.sum(axis=0) >= 1, problem.factors, 1.0)
    draws = draws * factors[rng.integers(len(factors), size=len(draws))]
    settings = {"within_cells": within_cells, "prior": prior, "seed": seed, "ess": ess}
    return kind(
        bins=bins,
        grid=grid,
        assumptions=assumptions,
        draws=draws.reshape(-1, *grid.shape),
        fine_edges=problem.fine_edges,
        profile=problem.profile,
        detections=detections.sum(axis=0).reshape(grid.shape),
        diagnostics=posterior.diagnostics,
        census=take_census(
            surveys, population, detections.sum(axis=1), problem.galaxies, amplitudes
        ),
        integral_error=error,
        settings={**settings, "points": points},
    )
