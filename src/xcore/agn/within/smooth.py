"""A smooth fit to the sources, which settles what a grid's cells or a law leave out.

Those are the trend with mass, and where the sources without redshifts lie. Each is put into the
response at its best value. Their errors, and cosmic variance, come back as draws.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from xcore.agn.within.masses import TREND_WIDTHS, Slices, sliced
from xcore.agn.within.redshifts import weigh_cases
from xcore.agn.within.regression import DRAWS, Gaussian, Regression, rough_start, smooth_basis
from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.inference.posterior import resample
from xcore.physics.published.clustering import cosmic_variance
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population


@dataclass(frozen=True, eq=False)
class Smooth:
    """On a fine grid.

    Attributes
    ----------
    sources
        The response, with the trend and the missing redshifts in it.
    basis, whole
        The surface's basis, and the posterior of the free amplitudes and its coefficients.
    by_mass, reach : ndarray, shape (redshift, slice of mass, cell)
        The density in each slice over that of its cell, and its detections per unit density.
    without_redshift
        The chance of lacking one, as [survey, redshift, slice, cell]; None if no source does.
    trends
        Draws of the coefficients of `trend_terms`, as [draw, term]; None if there is no trend.
    gains
        As [draw, fine cell]: the detections per unit density, over those of ``sources``.
    """

    sources: Detections
    basis: Any
    whole: Gaussian
    slices: Slices
    by_mass: Floats
    reach: Floats
    without_redshift: Floats | None
    trends: Floats | None
    gains: Floats

    @classmethod
    def fit(
        cls,
        surveys: list[Survey],
        population: Population,
        rng: np.random.Generator,
        points: int,
        jobs: int | None,
        *,
        trend: bool,
        clustered: bool,
    ) -> Self:
        grid, slices = population.grid, Slices.of(population.grid, population.assumptions)
        sources = Detections.of(surveys, replace(population, grid=sliced(grid)), rng, points, jobs)
        parents = np.arange(grid.size).reshape(grid.shape)[:, slices.bins].ravel()
        basis, penalty = smooth_basis(grid)
        count = len(TREND_WIDTHS) * (trend and grid.with_mass)
        terms = slices.terms(slices.masses).reshape(len(parents), -1)[:, :count]
        joint = sparse.hstack([basis[parents], sparse.csr_array(terms)], "csr")
        penalty = block_diag(penalty, np.diag(TREND_WIDTHS[:count] ** -2.0))
        fit = Regression.of(sources, np.zeros(len(parents)), joint, penalty)
        whole = fit.fit(np.append(rough_start(sources, basis[parents]), np.zeros(count)))
        others, chances = np.zeros((1, len(whole.mean))), None
        picks = np.zeros(DRAWS, int)
        if (sources.kinds % 2).any():
            cases = weigh_cases(surveys, sources, slices, fit, whole)
            chances, start = cases.chances[cases.central], cases.points[cases.central]
            if np.ptp(chances, axis=(1, 2, 3)).any():
                sources = sources.lacking_redshifts(chances)
                fit = Regression.of(sources, np.zeros(len(parents)), joint, penalty)
                whole = fit.fit(start, near=True)
            others = np.array(cases.points) - start
            picks = rng.permutation(resample(np.log(cases.weights + 1e-300), DRAWS, rng))

        def by_cell(values: Floats) -> Floats:
            """Summed over the slices, from the last axis."""
            cube = values.reshape(*values.shape[:-1], *sources.grid.shape)
            firsts = np.unique(slices.bins, return_index=True)[1]
            return np.add.reduceat(cube, firsts, axis=-2).reshape(*values.shape[:-1], -1) + 1e-200

        own, last = slice(sources.free, None), slice(len(whole.mean) - count, None)
        detections = sources.reach * np.exp((joint @ whole.mean[own]).clip(-60, 20))
        totals = detections.sum(axis=0)
        moved = by_cell(totals * np.exp((joint @ others[:, own].T).T.clip(-5, 5)))
        gains, offsets = (by_cell(totals) / moved)[picks], others[picks]
        if clustered:
            excess = _excess(surveys, population, rng)
            by_z = by_cell(detections).reshape(len(surveys), grid.shape[0], -1)
            shares = (by_z / by_z.sum(axis=0)).swapaxes(0, 1)
            gains *= 1 + (excess.transpose(2, 0, 1) @ shares).swapaxes(0, 1).reshape(DRAWS, -1)
            if count:
                # The fields see different masses, so their excess passes for a trend.
                pulls = excess.reshape(DRAWS, -1) @ _by_redshift(detections, grid.shape[0], joint)
                offsets = offsets - pulls @ np.linalg.inv(whole.precision)[own]
        by_mass, trends = np.ones(len(parents)), None
        if count:
            trends = whole.marginal(last).draws(rng).T + offsets[:, last]
            ln_means, slopes = slices.reference(whole.mean[last])
            by_mass = np.exp(terms @ whole.mean[last] - ln_means.ravel()[parents])
            levers = by_cell(terms.T * totals) / by_cell(totals) - slopes.reshape(-1, count).T
            gains *= np.exp((trends - whole.mean[last]) @ levers)
        return cls(
            sources.merged(grid, parents, by_mass),
            basis,
            _without_trend(whole, last, basis, ln_means.ravel()) if count else whole,
            slices,
            by_mass.reshape(sources.grid.shape),
            sources.reach.sum(axis=0).reshape(sources.grid.shape),
            chances,
            trends,
            gains,
        )


def _without_trend(whole: Gaussian, last: slice, basis: Any, ln_means: Floats) -> Gaussian:
    """Of a surface that is each cell's mean, where it was the density at the pivot."""
    mean, precision = whole.marginal(slice(last.start))
    shifts = ln_means @ basis / basis.sum(axis=0).clip(min=1e-9)
    return Gaussian(mean + np.pad(shifts, (len(mean) - len(shifts), 0)), precision)


def _by_redshift(detections: Floats, count: int, basis: Any) -> Floats:
    """Σ detections × basis within each survey and redshift."""
    surveys, size = detections.shape
    starts = np.arange(surveys * count + 1) * (size // count)
    rows = sparse.csr_array((detections.ravel(), np.tile(np.arange(size), surveys), starts))
    return (rows @ basis).toarray()


def field_variances(surveys: list[Survey], population: Population) -> Floats:
    """As [survey, redshift], over the area in which a typical source could be seen."""
    areas = [np.mean(survey.area_curve(np.log10(1.001 * survey.fluxes.flux))) for survey in surveys]
    return cosmic_variance(areas, population.grid.z_edges, population.assumptions.cosmology)


def _excess(surveys: list[Survey], population: Population, rng: np.random.Generator) -> Floats:
    """Log-normal draws of each field's fractional excess of AGN, as [draw, survey, redshift]."""
    variances = np.log1p(field_variances(surveys, population))
    units = rng.standard_normal((DRAWS // 2, *variances.shape))
    return np.expm1(np.concatenate([units, -units]) * np.sqrt(variances) - variances / 2)
