"""How the true shares of N_H may differ from the prior's, and what that does to a fitted density.

One band measures the density of absorbed luminosities, and says nothing of N_H. So a density is
sampled at the tilts' mean. Each draw then takes tilts of its own, and moves so that what the
surveys see stays as it is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.inference.model import Model
from xcore.physics import columns
from xcore.physics.obscuration import Absorption
from xcore.physics.spectrum import Spectrum
from xcore.response.sources.expected import Population

_STEP = 0.2  # dex
_EDGES = np.arange(38.0, 48.1, _STEP)
_LOG_LX = _EDGES[:-1] + _STEP / 2
_PROBE = 1.5  # standard deviations, either way along each of the tilts' axes
_ROUNDS = 8
_ANCHORS = 16  # draws at which a model is made linear
_RIDGE = 0.03  # of a parameter's own precision; it keeps a move off directions that data leave free


@dataclass(frozen=True, eq=False)
class Tilts:
    """A normal distribution of `columns.TILTS`: ``mean`` + ``root`` @ unit normals."""

    mean: Floats
    root: Floats
    fitted: bool = False

    @classmethod
    def prior(cls, absorption: Absorption) -> Self:
        widths = absorption.uncertainty * columns.TILT_WIDTHS
        return cls(0 * widths, np.diag(widths))

    def at(self, units: Floats) -> Floats:
        return self.mean + units @ self.root.T


@dataclass(frozen=True, eq=False)
class Moves:
    """The ``tilts`` of each draw, and the changes of ln density that go with them.

    A draw's change is its row of ``terms`` @ ``ln_factors``: a parabola along each axis.
    """

    tilts: Floats
    terms: Floats
    ln_factors: Floats

    @classmethod
    def of(
        cls,
        tilts: Tilts,
        surveys: list[Survey],
        population: Population,
        density: Floats,
        count: int,
        rng: np.random.Generator,
    ) -> Self:
        """For ``count`` draws, whose mean ``density`` is on the population's grid."""
        size = len(tilts.mean)
        probes = tilts.at(_PROBE * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)]))
        by_cell = density.reshape(*population.grid.shape, 1) * population.responses(_EDGES)
        by_cell = by_cell.reshape(len(by_cell), -1, len(_LOG_LX))
        factors, reach = _keeping_what_is_seen(surveys, population, by_cell.sum(axis=1), probes)
        totals = (by_cell * reach[:, None]) @ factors.transpose(1, 2, 0) + 1e-200
        up, down = np.split(np.log(totals[..., 1:] / totals[..., :1]).reshape(-1, 2 * size).T, 2)
        units = rng.standard_normal((count, size))
        terms = np.hstack([units / _PROBE, (units / _PROBE) ** 2])
        return cls(tilts.at(units), terms, np.vstack([up - down, up + down]) / 2)

    def of_parameters(self, model: Model, draws: Floats, reach: Floats) -> Floats:
        """A model's draws, moved so that its θ changes most nearly by the ``ln_factors``.

        Each component counts by its detections, which are ``reach`` times θ.
        """
        scales, moved = draws.std(axis=0).clip(min=1e-12), draws.copy()
        anchors = draws[:: -(-len(draws) // _ANCHORS)]
        nearest = (((draws[:, None] - anchors) / scales) ** 2).sum(axis=2).argmin(axis=1)
        for index, (anchor, theta) in enumerate(zip(anchors, model.theta(anchors), strict=True)):
            slopes = model.jacobian(anchor)
            information = slopes * (reach / theta.clip(min=1e-100)) @ slopes.T
            information += np.diag(_RIDGE / scales**2)
            steps = np.linalg.solve(information, slopes * reach @ self.ln_factors.T)
            moved[nearest == index] += self.terms[nearest == index] @ steps.T
        low, high = model.prior.hard_bounds.T
        reflected = 2 * moved.clip(low, high) - moved
        return reflected.clip(low, high)


def _keeping_what_is_seen(
    surveys: list[Survey], population: Population, phi: Floats, tilts: Floats
) -> tuple[Floats, Floats]:
    """Factors on φ [redshift, luminosity] under which each row of ``tilts`` looks like the first.

    They come from Richardson–Lucy steps. Also returns the detections per unit φ.
    """
    absorption, z = population.assumptions.absorption, population.mean_z[:, None]
    shares = absorption.shares(_LOG_LX, z) + 1e-12
    prior = columns.by_class(shares)
    moved = columns.tilted(prior, columns.tilt_design(_LOG_LX, z), tilts) / prior
    moved = moved.swapaxes(0, 1)  # [redshift, tilts, luminosity, class]
    volumes: dict[Spectrum, Floats] = {}
    for survey in surveys:
        volumes[survey.spectrum] = volumes.get(survey.spectrum, 0) + population.reach(
            survey, _LOG_LX
        )
    dimming = np.dstack(
        [_dimming(shares, absorption.log_transmissions(each, z)) for each in volumes]
    )
    # Where nothing is detected, the density still moves as it would if a little were.
    weights = np.hstack([each + 1e-9 * each.max() for each in volumes.values()])[:, None]

    def seen(density: Floats) -> Floats:
        return (density[..., None] * moved).reshape(*density.shape[:2], -1) @ dimming + 1e-200

    def back(values: Floats) -> Floats:
        return np.einsum("ztlc,ztlc->ztl", (values @ dimming.mT).reshape(moved.shape), moved)

    factors, reach = np.ones(moved.shape[:3]), back(weights.repeat(len(tilts), axis=1))
    for _ in range(_ROUNDS):
        images = seen(phi[:, None] * factors)
        factors *= back(weights * images[:, :1] / images) / reach
    return factors.swapaxes(0, 1), reach[:, 0]


def _dimming(shares: Floats, log_transmissions: Floats) -> Floats:
    """The AGN of each luminosity and class that look like each luminosity, by redshift."""
    size, classes = len(_LOG_LX), columns.THICK + 1
    places = (np.arange(size)[:, None] + log_transmissions / _STEP).clip(0, size - 1.001)
    rows = classes * np.arange(len(shares) * size).reshape(-1, size, 1) + columns.CLASSES
    cells, count = (rows * size + places.astype(int)).ravel(), len(shares) * size * classes * size
    chances = np.bincount(cells, (shares * (1 - places % 1)).ravel(), count)
    chances += np.bincount(cells + 1, (shares * (places % 1)).ravel(), count)
    return np.asarray(chances, float).reshape(len(shares), -1, size)
