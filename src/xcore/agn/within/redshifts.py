"""Which sources lack a redshift: some at random, and the rest because their hosts are faint.

The chance is floor + (1 − floor) Φ(faintness − limit). Faintness is the host's mean magnitude at a
redshift and a mass, or a luminosity, in units of its scatter. Each survey's limit gives the number
that it lacks. A few cases span the other unknowns, and the sources weigh them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from xcore.agn.within.masses import PIVOT, Slices
from xcore.agn.within.regression import Gaussian, Regression
from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.inference.mode import climb
from xcore.physics.cells import CellGrid
from xcore.physics.cosmology import Cosmology
from xcore.response.sources.detections import Detections

# The share of the missing that are faint, the factor on faintness without magnitudes and with
# them, and the case's prior weight.
_CASES = np.array(
    [
        [0, 1, 0.9, 0.25],
        [0.6, 1, 1, 0.15],
        [1, 0.7, 0.8, 0.15],
        [1, 1.1, 1.1, 0.25],
        [1, 1.7, 1.25, 0.2],
    ]
)
# Magnitudes per unit of distance modulus and per dex, and their scatter: as in the i band.
_TYPICAL = {"log_lambda": (1.1, -2.0, 0.8), "log_lx": (1.1, -0.8, 1.2)}
_TYPICAL_WIDTHS = np.array([0.3, 0.7, 0.4])  # the last in ln
_MOST_TELLING = 100  # missing sources; the cases are too rough for more to tell them apart
_ROUNDS = 3


class Cases(NamedTuple):
    """For each case: its weight, its chances as [survey, *fine grid], and its coefficients."""

    weights: Floats
    chances: list[Floats]
    points: Floats

    @property
    def central(self) -> int:
        return int(np.searchsorted(self.weights.cumsum(), 0.5))


@dataclass(frozen=True, eq=False)
class _Hosts:
    """One survey's. ``faint`` is the share of the missing that magnitudes show to be so."""

    missing: float
    faintness: Floats
    faint: float | None = None

    def chances(self, case: Floats, detections: Floats) -> Floats:
        """Those under which the right share of the ``detections`` lack a redshift."""
        faint, factor = case[:2] if self.faint is None else (self.faint, case[2])
        floor, x = (1 - faint) * self.missing, factor * self.faintness
        if not (faint > 0 and 0 < self.missing < 1):
            return np.full(x.shape, self.missing)
        axis = 1 if x.shape[1] == 1 else 2
        steps, counts = np.rint(10 * (x - x.min())), detections.sum(axis=axis)
        counts = np.bincount(steps.astype(int).ravel(), counts.ravel()) / counts.sum()
        tail = ndtr(np.arange(-len(counts) - 40, len(counts) + 40) / 10)
        shares = np.convolve(counts, tail[::-1], "valid")  # against the limit, from −4.1 up
        wanted = (self.missing - floor) / (1 - floor)
        limit = x.min() + np.interp(-wanted, -shares, np.arange(len(shares))) / 10 - 4.0
        return floor + (1 - floor) * ndtr(x - limit)


def weigh_cases(
    surveys: list[Survey], sources: Detections, slices: Slices, fit: Regression, first: Gaussian
) -> Cases:
    """From the ``first`` result of a ``fit`` that took the redshifts as missing at random."""
    hosts = [_hosts(survey, slices) for survey in surveys]
    missing, grid = int((sources.kinds % 2).sum()), sources.grid
    rows = fit.integrals
    places = np.repeat(sources.kinds * len(fit.used), np.diff(rows.indptr)) + rows.indices
    values, points = np.zeros(len(_CASES)), np.zeros((len(_CASES), len(first.mean)))
    chances = []
    for index, case in enumerate(_CASES):
        point, density = first.mean, np.zeros(sources.values.shape[1])
        for _ in range(_ROUNDS):
            density[fit.used] = fit.densities(point)
            detections = (sources.reach * density[: grid.size]).reshape(-1, *grid.shape)
            found = np.array([h.chances(case, d) for h, d in zip(hosts, detections, strict=True)])
            weighted = rows.copy()
            weighted.data *= sources.redshift_factors(found)[:, fit.used].ravel()[places]
            tried, before = replace(fit, integrals=weighted), point
            point, value, _ = climb(
                tried.ln_posterior,
                lambda c, tried=tried: (tried.slopes(c)[0], first.precision),  # type: ignore[misc]
                point,
                close=0.3,
                steps=5,
            )
            if (point - before) @ first.precision @ (point - before) < 3:
                break
        values[index], points[index] = value, point
        chances.append(found)
    weights = _CASES[:, 3] * np.exp((values - values.max()) / max(1, missing / _MOST_TELLING))
    return Cases(weights / weights.sum(), chances, points)


def _hosts(survey: Survey, slices: Slices) -> _Hosts:
    grid, cosmology = slices.grid, slices.assumptions.cosmology
    lacking, typical = np.isnan(survey.hosts.z.value), np.array(_TYPICAL[grid.quantity])
    faint = None
    if lacking.any() and (np.isfinite(survey.magnitudes) & ~lacking).sum() >= 20:
        faint, typical = _from_magnitudes(survey, grid, cosmology)
    size = (slices.masses - PIVOT)[:, None] if grid.with_mass else (grid.centres - 44).clip(-4, 3)
    magnitudes = typical[0] * _modulus(slices.z, cosmology)[:, None, None] + typical[1] * size
    return _Hosts(lacking.mean(), magnitudes / typical[2], faint)


def _modulus(z: Floats, cosmology: Cosmology) -> Floats:
    """The distance modulus, less that of z = 1."""
    return 5 * np.log10(cosmology.luminosity_distance(z) / cosmology.luminosity_distance(1.0))


def _from_magnitudes(survey: Survey, grid: CellGrid, cosmology: Cosmology) -> tuple[float, Floats]:
    """The share of the missing that are faint, and what takes the place of `_TYPICAL`.

    The hosts that have redshifts are the brighter ones, so their regression is a truncated one.
    """
    from scipy.optimize import minimize

    z, magnitudes = survey.hosts.z.value, survey.magnitudes
    floor, limit, softness = _limit(magnitudes, lacking := np.isnan(z))
    size = survey.hosts.log_mass.value - PIVOT if grid.with_mass else survey.log_lx(cosmology) - 44
    rows = np.flatnonzero(np.isfinite(magnitudes + z + size))
    rows = rows[:: 1 + len(rows) // 3000]
    terms = np.column_stack([_modulus(z[rows], cosmology), size[rows], np.ones(len(rows))])
    typical = np.array(_TYPICAL[grid.quantity])
    typical[2] = np.log(typical[2])

    def misfit(p: Floats) -> float:
        mean, scatter = terms @ p[[0, 1, 3]], np.exp(p[2])
        kept = log_ndtr((limit - mean) / np.hypot(scatter, softness))
        total = (0.5 * ((magnitudes[rows] - mean) / scatter) ** 2 + p[2] + kept).sum()
        return float(total + 0.5 * (((p[:3] - typical) / _TYPICAL_WIDTHS) ** 2).sum())

    start = np.append(typical, np.nanmedian(magnitudes))
    bounds = [(0, 3), (-4, 1), (-2, 1.5), (None, None)]
    best = minimize(misfit, start, method="L-BFGS-B", bounds=bounds).x
    return 1 - floor / lacking.mean(), np.append(best[:2], np.hypot(np.exp(best[2]), softness))


def _limit(magnitudes: Floats, lacking: np.ndarray) -> tuple[float, float, float]:
    """The likeliest floor, limiting magnitude and softness. A blank may be a very faint host."""
    low, high = np.nanpercentile(magnitudes, [2, 100])
    edges = np.linspace(low, high + 2, 81)
    values = np.where(np.isnan(magnitudes) & lacking, edges[-1], magnitudes).clip(low, None)
    lost, kept = (np.histogram(values[rows], edges)[0] for rows in (lacking, ~lacking))
    trials = np.meshgrid(lacking.mean() * np.linspace(0, 1, 11), edges[::2], [0.1, 0.25, 0.5, 1, 2])
    floor, limit, softness = (trial.reshape(-1, 1) for trial in trials)
    chance = floor + (1 - floor) * ndtr(((edges[1:] + edges[:-1]) / 2 - limit) / softness)
    chance = chance.clip(1e-6, 1 - 1e-6)
    best = np.argmax(np.log(chance) @ lost + np.log1p(-chance) @ kept)
    return floor[best, 0], limit[best, 0], softness[best, 0]
