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
from xcore.agn.within.regression import (
    DRAWS,
    Gaussian,
    Regression,
    amplitudes,
    rough_start,
    smooth_basis,
)
from xcore.arrays import Floats, Integers
from xcore.data.surveys.survey import Survey
from xcore.inference.posterior import resample
from xcore.physics.published.clustering import cosmic_variance
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population

# No case is true. The error of the ln odds of lacking a redshift, where they are high.
_UNMODELLED = 0.35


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

    @property
    def columns(self) -> Floats:
        """The best surface and amplitudes, as factors on the columns of ``sources``."""
        sources, best = self.sources, self.whole.mean
        cells = np.exp((self.basis @ best[sources.free :]).clip(-60, 20)) * sources.widths
        return sources.by_column(np.append(amplitudes(best[: sources.free]), cells)[None])[0]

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
        """On the population's grid. ``clustered`` puts cosmic variance among the draws."""
        grid = population.grid
        sources = Detections.of(surveys, replace(population, grid=sliced(grid)), rng, points, jobs)
        design = _Design.of(population, trend and grid.with_mass)
        sources, whole, chances, offsets = design.fitted(surveys, sources, rng)
        detections = sources.reach * design.exp(whole.mean)
        totals = detections.sum(axis=0)
        cases, picks = np.unique(offsets, axis=0, return_inverse=True)
        gains = 1 / design.mean(design.exp(cases), totals)[picks]
        if chances is not None:
            lost = sources.redshift_factors(chances)[1::2, : len(totals)]
            lost -= np.average(lost, 1, detections, keepdims=True)
            lost = design.mean(np.average(lost, 0, detections + 1e-200), totals)
            gains *= np.exp(_UNMODELLED * rng.standard_normal((DRAWS, 1)) * lost)
        shares = design.by_cell(detections) / design.by_cell(detections).sum(axis=0)
        for survey, share in zip(surveys, shares, strict=True):
            gains *= 1 + share * _area_excess(survey, population, rng)
        if clustered:
            excess = _excess(surveys, population, rng)
            shares = shares.reshape(len(surveys), grid.shape[0], -1).swapaxes(0, 1)
            gains *= 1 + (excess.transpose(2, 0, 1) @ shares).swapaxes(0, 1).reshape(DRAWS, -1)
            if design.terms.size:
                # The fields see different masses, so their excess passes for a trend.
                pulls = _by_redshift(detections, grid.shape[0], design.joint)
                pulls = pulls @ np.linalg.inv(whole.precision)[sources.free :]
                offsets = offsets - excess.reshape(DRAWS, -1) @ pulls
        by_mass, trends = np.ones(len(totals)), None
        if count := design.terms.shape[1]:
            last, best = slice(len(whole.mean) - count, None), whole.mean[-count:]
            trends = whole.marginal(last).draws(rng).T + offsets[:, last]
            ln_means, slopes = design.slices.reference(best)
            by_mass = np.exp(design.terms @ best - ln_means.ravel()[design.parents])
            levers = design.mean(design.terms.T, totals) - slopes.reshape(-1, count).T
            gains *= np.exp((trends - best) @ levers)
            whole = _without_trend(whole, last, design.basis, ln_means.ravel())
        return cls(
            sources.merged(grid, design.parents, by_mass),
            design.basis,
            whole,
            design.slices,
            by_mass.reshape(sources.grid.shape),
            sources.reach.sum(axis=0).reshape(sources.grid.shape),
            chances,
            trends,
            gains,
        )


@dataclass(frozen=True, eq=False)
class _Design:
    """ln density in the slices of some cells: a surface's ``basis``, then a trend's ``terms``."""

    slices: Slices
    parents: Integers
    basis: Any
    terms: Floats
    joint: Any
    penalty: Floats

    @classmethod
    def of(cls, population: Population, trend: bool) -> Self:
        grid, slices = population.grid, Slices.of(population.grid, population.assumptions)
        parents = np.arange(grid.size).reshape(grid.shape)[:, slices.bins].ravel()
        basis, penalty = smooth_basis(grid)
        terms: Floats = np.zeros((len(parents), 0))
        if trend:
            terms = slices.terms(slices.masses).reshape(len(parents), -1)
            penalty = block_diag(penalty, np.diag(TREND_WIDTHS**-2.0))
        joint = sparse.hstack([basis[parents], sparse.csr_array(terms)], "csr")
        return cls(slices, parents, basis, terms, joint, penalty)

    def fitted(
        self, surveys: list[Survey], sources: Detections, rng: np.random.Generator
    ) -> tuple[Detections, Gaussian, Floats | None, Floats]:
        """The sources, posterior and chances of the central case of missing redshifts.

        Last come draws of how far the other cases move the coefficients.
        """
        flat = np.zeros(len(self.parents))
        fit = Regression.of(sources, flat, self.joint, self.penalty)
        start = rough_start(sources, self.basis[self.parents])
        whole = fit.fit(np.pad(start, (0, self.terms.shape[1])))
        if not (sources.kinds % 2).any():
            return sources, whole, None, np.zeros((DRAWS, len(whole.mean)))
        cases = weigh_cases(surveys, sources, self.slices, fit, whole)
        chances, start = cases.chances[cases.central], cases.points[cases.central]
        if np.ptp(chances, axis=(1, 2, 3)).any():
            sources = sources.with_redshifts(chances)
            whole = Regression.of(sources, flat, self.joint, self.penalty).fit(start, near=True)
        picks = rng.permutation(resample(np.log(cases.weights + 1e-300), DRAWS, rng))
        return sources, whole, chances, cases.points[picks] - start

    def exp(self, coefficients: Floats) -> Floats:
        """The density of each row of them, whose amplitudes are passed over."""
        own = coefficients[..., -self.joint.shape[1] :]
        return np.exp((self.joint @ own.T).T.clip(-60, 20))

    def by_cell(self, values: Floats) -> Floats:
        """Summed over the slices of each cell, from the last axis."""
        count, _, cells = self.slices.grid.shape
        cube = (values + 1e-200).reshape(*values.shape[:-1], count, -1, cells)
        firsts = np.unique(self.slices.bins, return_index=True)[1]
        return np.add.reduceat(cube, firsts, axis=-2).reshape(*values.shape[:-1], -1)

    def mean(self, values: Floats, weights: Floats) -> Floats:
        """Over the slices of each cell."""
        return self.by_cell(values * (weights + 1e-100)) / self.by_cell(weights + 1e-100)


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
    return cosmic_variance(
        np.array(areas), population.grid.z_edges, population.assumptions.cosmology
    )


def _area_excess(survey: Survey, population: Population, rng: np.random.Generator) -> Floats:
    """Draws of the fractional error of each cell's reach, from that of an inferred area curve."""
    if (curve := survey.area_curve).errors is None:
        return np.zeros(1)
    raised = replace(survey, area_curve=replace(curve, area=curve.area * np.exp(curve.errors)))
    usual, higher = population.expected([survey, raised])[0] + 1e-200
    units = rng.standard_normal((DRAWS // 2, 1))
    return np.expm1(np.vstack([units, -units]) * np.log(higher / usual).clip(0, 1))


def _excess(surveys: list[Survey], population: Population, rng: np.random.Generator) -> Floats:
    """Log-normal draws of each field's fractional excess of AGN, as [draw, survey, redshift]."""
    variances = np.log1p(field_variances(surveys, population))
    units = rng.standard_normal((DRAWS // 2, *variances.shape))
    return np.expm1(np.concatenate([units, -units]) * np.sqrt(variances) - variances / 2)
