"""Fitting the tilts of N_H, and the reflection, to the sources' second band, given their first.

A source's chance of each column is the prior's share times φ at the luminosity that it would then
have, which allows for the selection. φ is a smooth surface that is fitted in turn with the tilts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from xcore.agn.obscured.tilts import Tilts, tilting
from xcore.agn.within.regression import fit_surface
from xcore.arrays import Booleans, Floats, Integers
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.survey import Survey
from xcore.inference.mode import climb
from xcore.physics.cells import LX_RANGE, Z_EDGES, CellGrid
from xcore.physics.gas import columns
from xcore.physics.gas.columns import THICK, TILTS
from xcore.physics.gas.obscuration import Absorption
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population
from xcore.response.sources.hardness import Hardness

_LEAST_LOG_LX = 42.0  # observed; a fainter source may be a normal galaxy
_WIDEST_Z = 0.1  # error of a redshift over 1 + z, which then moves N_H by 0.1 dex
_MOST_SOURCES = 12_000  # evenly chosen; with more the spectrum's errors dominate
# Prior widths of the AGN's mean photon index, and of the logit of the wider scatter's share.
_INDEX_WIDTH, _LOGIT_WIDTH = 0.1, 1.5
# Of the prior's widths, for each tilt. On skies with other spectra and other trends than the tilts
# can make, they are off by about this much however many sources there are. The first row is for
# surveys that were all selected in the softer band, and so hold few obscured AGN.
_UNMODELLED = np.array([[0.55, 0.3, 0.3, 0.3, 0.3, 0, 0], [0.3, 0.3, 0.3, 0.3, 0.3, 0.6, 0]])
# Likewise for reflection, which 0.02 dex of error in the bands' ratio at high redshift can mimic.
_MIMICKED = (1.7, 0.7)
_ROUNDS, _POINTS = 2, 128
_NUDGES = (-0.01, 0.0, 0.01)  # standard deviations of reflection
_SURFACES = 32  # draws, whose spread widens the tilts


def fitted_tilts(
    surveys: list[Survey], assumptions: Assumptions, rng: np.random.Generator, jobs: int | None
) -> Tilts:
    """Their posterior, which is the prior unless some sources have a second band."""
    tilts = Tilts.prior(assumptions.absorption)
    measured = _measured(surveys, assumptions)
    if not (measured and assumptions.absorption.uncertainty):
        return tilts
    top = max(Z_EDGES[-1], *(each.z.max() for each in measured))
    grid = CellGrid(
        quantity="log_lx", edges=np.array(LX_RANGE), z_edges=np.array([0, *Z_EDGES[1:-1], top])
    )
    population = Population(grid.refined(), assumptions)
    widths = np.append(tilts.root.diagonal(), [_INDEX_WIDTH, _LOGIT_WIDTH])
    point: Floats = np.zeros(len(widths))
    hard = any(each.lever > 0 for each in measured)
    # Compton-thick AGN can be counted only by their reflected light, in a hard band.
    free = np.arange(len(widths)) != TILTS.index("thick")
    free |= hard and assumptions.absorption.reflection > 0
    for _ in range(_ROUNDS):
        population = tilting(population, (widths * point)[:-2])
        sources = Detections.of(surveys, population, rng, _POINTS, jobs)
        basis, surface = fit_surface(sources)
        ln_phi = basis @ np.column_stack([surface.mean, surface.draws(rng)[:, :_SURFACES]])
        samples = [_Sample.of(each, population, ln_phi) for each in measured]
        point, root = _posterior(samples, widths, point, free)
    root = (widths[:, None] * root)[:-2]
    # The prior makes up for reflection that may be mimicked, and the free tilts follow.
    along = root[:, : free.sum()] @ root[-1, : free.sum()]
    mean, along = (widths * point)[:-2], along / along[-1]
    doubt = 1 / (1 + _MIMICKED[hard] ** -2)
    mean -= doubt * mean[-1] * along
    covariance = root @ root.T + doubt * np.outer(along, along)
    covariance += (_UNMODELLED[int(hard)] * tilts.root) ** 2
    places = np.hstack([[each.z, each.log_lx[:, 0]] for each in measured]).astype(np.float32)
    # This root is upper triangular, so that only its last axis changes the reflection.
    root = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
    return Tilts(mean, root, places)


def _measured(surveys: list[Survey], assumptions: Assumptions) -> list[Hardness]:
    chosen = [(each, each.second, _usable(each, assumptions)) for each in surveys if each.second]
    stride = 1 + sum(len(rows) for *_, rows in chosen) // _MOST_SOURCES
    return [
        Hardness.of(survey, second, rows[::stride], assumptions)
        for survey, second, rows in chosen
        if len(rows)
    ]


def _usable(survey: Survey, assumptions: Assumptions) -> Integers:
    """The sources whose second band may be used. It has no say in the choice."""
    z = survey.hosts.z
    sharp = (z.above + z.below) / 2 <= _WIDEST_Z * (1 + z.value)
    return np.flatnonzero(sharp & (survey.log_lx(assumptions.cosmology) > _LEAST_LOG_LX))


@dataclass(frozen=True, eq=False)
class _Sample:
    """The ``chances`` of each source's nodes before its second band is seen.

    ``prior`` and ``design`` are at the mean luminosity of each class, as [source, class, ...].
    ``errors`` is ln φ there in other plausible surfaces, less that of the best.
    ``steepness`` is d ln φ / d log L_X at each node, and ``gained`` the dex that the first band
    has from the population's reflection.
    """

    hardness: Hardness
    chances: Floats
    prior: Floats
    design: Floats
    errors: Floats
    absorption: Absorption
    steepness: Floats
    gained: Floats

    @classmethod
    def of(cls, hardness: Hardness, population: Population, ln_phi: Floats) -> Self:
        grid, absorption = population.grid, population.assumptions.absorption
        z = hardness.z[:, None]
        slices = np.searchsorted(grid.z_edges[1:-1], z) * grid.shape[2]

        def between(log_lx: Floats) -> tuple[Integers, Floats]:
            places = np.interp(log_lx, grid.centres, np.arange(grid.shape[2]))
            below = np.minimum(places.astype(int), grid.shape[2] - 2)
            return slices + below, places - below

        more = absorption.reflection_at(population.reflection) - absorption.reflection
        gained = hardness.brightening(more)[0][0]
        intrinsic = hardness.log_lx - gained
        cells, part = between(intrinsic + hardness.offsets)
        best = np.ascontiguousarray(ln_phi[:, 0])
        phi = np.exp(((1 - part) * best[cells] + part * best[cells + 1]).clip(min=-90))
        log_lx = columns.by_class(phi[1] * intrinsic) / columns.by_class(phi[1])
        shares = absorption.shares(log_lx + hardness.offsets, z) + 1e-12
        own = shares[..., columns.CLASSES, np.arange(len(columns.CLASSES))]
        hardness, chances = hardness.given(phi * own)
        errors = (ln_phi[:, 1:] - ln_phi[:, :1])[between(log_lx)[0]]
        design = columns.tilt_design(log_lx, z).swapaxes(2, 3)
        prior, design = columns.by_class(shares[1]), np.ascontiguousarray(design)
        steepness = np.diff(best)[cells[1]] / np.diff(grid.centres)[cells[1] - slices]
        return cls(hardness, chances, prior, design, errors, absorption, steepness, gained)

    def terms(self, values: Floats) -> tuple[float, Floats, Floats]:
        """ln L, each source's score, and what the second band adds to each class's chance."""
        tilts, softer, wide = values[: len(TILTS)], values[-2], expit(values[-1])
        own = np.arange(THICK + 1)
        gains = np.exp(self.design.reshape(-1, len(tilts)) @ tilts).reshape(self.prior.shape)
        thin = self.prior * gains * (own < THICK)
        totals = np.einsum("ick->ic", thin)
        slopes = self.design[:, own, own]
        slopes -= np.einsum("ick,ickt->ict", thin, self.design) / totals[..., None]
        chances = self.chances * (gains[:, own, own] / totals)[:, columns.CLASSES]
        less, strength, more = (self.absorption.reflection_at(values[-3] + d) for d in _NUDGES)
        logs, by_strength = self.hardness.brightening(strength - self.absorption.reflection)
        by_strength *= (more - less) / np.ptp(_NUDGES)
        chances *= np.exp(self.steepness * (self.gained - logs[0]))
        chances /= chances.sum(axis=1, keepdims=True)
        shifts = softer * self.hardness.lever + logs[1] - logs[0]
        (narrow, broad), rises = self.hardness.likelihoods(shifts)
        joint = chances * (narrow + wide * (broad - narrow))
        sums = joint.sum(axis=1)
        by_node = joint / sums[:, None] - chances
        news = columns.by_class(by_node)
        rise = rises[0] + wide * (rises[1] - rises[0])
        others = [rise * (by_strength[1] - by_strength[0]), rise * self.hardness.lever]
        others += [wide * (1 - wide) * (broad - narrow)]
        by_others = np.einsum("in,oin->io", chances, np.array(others)) / sums[:, None]
        by_others[:, 0] -= np.vecdot(by_node, self.steepness * by_strength[0])
        scores = np.hstack([np.einsum("ic,ict->it", news, slopes), by_others])
        return float(np.log(sums).sum()), scores, news


def _posterior(
    samples: list[_Sample], widths: Floats, start: Floats, free: Booleans
) -> tuple[Floats, Floats]:
    """The mode and a root of the covariance, in units of the prior's ``widths``.

    The one that is not ``free``, if any, keeps its prior, and the rest follow it.
    """
    latest: dict[bytes, list[tuple[float, Floats, Floats]]] = {}

    def terms(point: Floats) -> list[tuple[float, Floats, Floats]]:
        if (key := point.tobytes()) not in latest:
            latest.clear()
            latest[key] = [sample.terms(widths * point) for sample in samples]
        return latest[key]

    def ln_posterior(points: Floats) -> Floats:
        return sum(each[0] for each in terms(points[0])) - (points**2).sum(axis=1) / 2

    def derivatives(point: Floats) -> tuple[Floats, Floats]:
        scores = widths * free * np.vstack([each[1] for each in terms(point)])
        return scores.sum(axis=0) - point, scores.T @ scores + np.eye(len(point))

    point = climb(ln_posterior, derivatives, start, close=0.05).point
    covariance = np.linalg.inv(derivatives(point)[1])
    _, by_sample, news = zip(*terms(point), strict=True)
    errors = [np.einsum("ic,icd->id", n, s.errors) for n, s in zip(news, samples, strict=True)]
    scores = widths * np.vstack(by_sample)
    others = np.column_stack([np.vstack(errors) / np.sqrt(_SURFACES), scores[:, ~free]])
    pulls = -covariance @ (scores * free).T @ others
    pulls[~free, -1] = 1.0
    return point, np.hstack([np.linalg.cholesky(covariance)[:, free], pulls])
