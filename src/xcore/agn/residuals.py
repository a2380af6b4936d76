"""Each survey's sources against those that a fit predicts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from astropy.table import Table, vstack

from xcore.agn.cells import CellFit
from xcore.agn.cuts import with_luminosity_cut
from xcore.agn.within.masses import Slices, sliced
from xcore.agn.within.smooth import field_variances
from xcore.arrays import Floats
from xcore.data.surveys.config import SurveysLike, as_surveys
from xcore.data.surveys.survey import Survey
from xcore.errors import InputError
from xcore.inference.seeds import stream
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population
from xcore.response.sources.integrals import within_grid

_FLUX_STEP, _PARTS = 0.25, 5  # dex of a bin, and the trial fluxes within it
_LOG_LX = np.arange(38.0, 48.1, 0.5)
_MOST_SOURCES = 20_000  # of one survey, evenly chosen, for its number counts


def survey_residuals(fit: CellFit, surveys: SurveysLike) -> Table:
    """The ``observed`` and ``predicted`` sources of each survey, in bins of several quantities.

    They are those that have redshifts. The number counts are against true flux. The bins of
    redshift, intrinsic luminosity and mass hold only AGN. Each source is spread over its errors as
    the fit would have it. ``residual`` is in units of ``error``, the Poisson and cosmic scatter.
    """
    listed = as_surveys(surveys, fit.assumptions)
    if fit.fine_density is None or list(map(len, listed)) != [r["sources"] for r in fit.census]:
        raise InputError("Residuals need a fit by this version of xcore, and its own surveys.")
    population = Population(sliced(fit.grid.refined()), fit.assumptions)
    if fit.tilts is not None:
        population = replace(population, tilts=fit.tilts.mean(axis=0))
    if fit.reflections is not None:
        population = replace(population, reflection=float(fit.reflections.mean()))
        listed = [with_luminosity_cut(survey, fit.grid, fit.assumptions) for survey in listed]
    grid, density = population.grid, fit.fine_density.ravel().astype(float)
    whole = Detections.of(listed, population, stream(0, "residuals"))
    chances = fit.without_redshift
    chances = np.zeros((len(listed), 1, 1, 1)) if chances is None else chances
    expected = np.array([row["expected_galaxies"] for row in fit.census])
    theta = np.r_[density, 1.0, expected / whole.galaxies.clip(min=1e-30)]
    variances, tables = field_variances(listed, population), []
    for index, survey in enumerate(listed):
        known = theta * whole.redshift_factors(chances)[2 * index]
        if not (rows := whole.values[whole.kinds == 2 * index]).shape[0]:
            continue
        observed = ((1 / (rows @ known) @ rows) * known)[: grid.size]
        predicted = whole.reach[index] * known[: grid.size]
        slots = np.indices(grid.shape)[0].ravel()
        for name, edges, values in _quantities(fit, population):
            places = np.broadcast_to(values, grid.shape).ravel()
            bins = edges, np.arange(grid.shape[0] + 1)
            by_z = np.histogram2d(places, slots, bins, weights=predicted)[0]
            counts = np.histogram(places, edges, weights=observed)[0]
            tables.append(_table(index, survey, name, edges, counts, by_z, variances[index]))
        counted = _number_counts(
            survey, population, known[: grid.size], known[grid.size + 1 + index]
        )
        tables.append(_table(index, survey, "log_flux", *counted, variances[index]))
    return vstack(tables)


def _quantities(fit: CellFit, population: Population) -> Iterator[tuple[str, Floats, Floats]]:
    """Each one's edges, and its value in every fine cell."""
    grid, log_lx = population.grid, population.grid.centres
    z_edges = np.union1d(grid.z_edges[::3], grid.z_edges[[1, -1]])
    yield "z", z_edges, (grid.z_edges[1:] + grid.z_edges[:-1])[:, None, None] / 2
    if grid.with_mass:
        masses = Slices.of(fit.grid, fit.assumptions).masses[:, None]
        log_lx = fit.assumptions.accretion_rate.log_lx(grid.centres, masses)
        yield "log_mass", grid.mass_edges, masses
    yield "log_lx", _LOG_LX, log_lx


def _number_counts(
    survey: Survey, population: Population, density: Floats, amplitude: float
) -> tuple[Floats, Floats, Floats]:
    """Edges of log flux, the sources between them, and those predicted as [bin, redshift]."""
    faintest, brightest = survey.selection.log_flux[0], np.log10(survey.fluxes.flux.max()) + 0.3
    edges = np.arange(faintest, brightest + _FLUX_STEP, _FLUX_STEP)
    reach, galaxies = population.expected([survey.brighter_than(edge) for edge in edges])
    by_z = (reach * density).reshape(len(edges), population.grid.shape[0], -1).sum(axis=2)
    by_z[:, 0] += amplitude * galaxies
    by_z = -np.diff(by_z, axis=0).clip(max=0)
    trials = faintest + (np.arange(_PARTS * len(by_z)) + 0.5) * _FLUX_STEP / _PARTS
    areas = survey.selection.step_means(trials)
    per_area = by_z.sum(axis=1) / areas.reshape(-1, _PARTS).mean(axis=1).clip(min=1e-30)
    ln_prior = np.interp(trials, edges[:-1] + _FLUX_STEP / 2, np.log(per_area + 1e-30))
    if survey.agreement:
        ln_prior += np.interp(trials, *survey.agreement)
    inside = np.flatnonzero(within_grid(survey, population) & (survey.hosts.z.value > 0))
    rows = inside[:: 1 + len(inside) // _MOST_SOURCES]
    logs = survey.fluxes.as_counts().ln_likelihood(rows, 10**trials) + ln_prior
    chances = np.exp(logs - logs.max(axis=1, keepdims=True)) * (areas > 0) + 1e-300
    observed = (chances / chances.sum(axis=1, keepdims=True)).sum(axis=0) * len(inside) / len(rows)
    return edges, observed.reshape(-1, _PARTS).sum(axis=1), by_z


def _table(
    index: int,
    survey: Survey,
    quantity: str,
    edges: Floats,
    observed: Floats,
    by_z: Floats,
    variances: Floats,
) -> Table:
    predicted = by_z.sum(axis=1)
    error = np.sqrt(predicted + by_z**2 @ variances)
    # The square root of a count is nearly normal, even where few are expected.
    residual = 2 * (np.sqrt(observed + 0.375) - np.sqrt(predicted + 0.375))
    residual *= np.sqrt(predicted + 1e-9) / np.hypot(error, np.sqrt(1e-9))
    numbers = {"min": edges[:-1], "max": edges[1:], "observed": observed, "predicted": predicted}
    numbers |= {"error": error, "residual": residual}
    table = Table({name: values.round(3) for name, values in numbers.items()})
    table.add_columns([index + 1, survey.name, quantity], [0] * 3, ["number", "survey", "quantity"])
    shown = np.flatnonzero(np.maximum(observed, predicted) >= 0.3)
    return table[shown[0] : shown[-1] + 1] if len(shown) else table[:0]
