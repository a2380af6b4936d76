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
from xcore.physics.gas import columns
from xcore.physics.gas.obscuration import Absorption
from xcore.physics.spectrum import Spectrum
from xcore.response.sources.expected import Population

_STEP = 0.2  # dex
_EDGES = np.arange(38.0, 48.1, _STEP)
_LOG_LX = _EDGES[:-1] + _STEP / 2
_HOST_SLOPE = 1.0  # detections rise about as this power of the mass of a galaxy
_PROBE = 1.5  # standard deviations, either way along each of the tilts' axes
_ROUNDS = 10
_ANCHORS = 16  # draws at which a model is made linear
# Of each parameter's own precision, in each step. The later ones only undo the model's curvature.
_RIDGES = (0.03, 1.0, 1.0)
_FEWEST = 1e-3  # of the fullest component's detections; those with fewer have no say


@dataclass(frozen=True, eq=False)
class Tilts:
    """A normal distribution of `columns.TILTS`: ``mean`` + ``root`` @ unit normals.

    If it was fitted, ``sources`` are the z and log L_X of those whose second band did that.
    """

    mean: Floats
    root: Floats
    sources: Floats | None = None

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
        by_cell = _by_luminosity(population) * density.reshape(-1, population.grid.shape[2], 1)
        factors, reach = _keeping_what_is_seen(surveys, population, by_cell.sum(axis=1), probes)
        totals = (by_cell * reach[:, None]) @ factors.transpose(1, 2, 0) + 1e-200
        up, down = np.split(np.log(totals[..., 1:] / totals[..., :1]).reshape(-1, 2 * size).T, 2)
        units = rng.standard_normal((count, size))
        terms = np.hstack([units / _PROBE, (units / _PROBE) ** 2])
        return cls(tilts.at(units), terms, np.vstack([up - down, up + down]) / 2)


def moved_parameters(model: Model, draws: Floats, changes: Floats, detections: Floats) -> Floats:
    """A model's draws, moved so that its ln θ makes most nearly these ``changes``.

    Each component counts by its ``detections``. These are damped Gauss–Newton steps.
    """
    used, (low, high) = detections > _FEWEST * detections.max(), model.prior.hard_bounds.T
    scales, moved = draws.std(axis=0).clip(min=1e-12), draws.copy()

    def ln_theta(points: Floats) -> Floats:
        parts = np.array_split(points, 1 + len(points) // 64)  # each stays in cache
        return np.vstack([np.log(model.theta(part)[:, used] + 1e-100) for part in parts])

    changes = changes[:, used]
    wanted = ln_theta(draws) + changes
    for step, ridge in enumerate(_RIDGES):
        gaps = wanted - ln_theta(moved) if step else changes
        anchors = moved[:: -(-len(draws) // _ANCHORS)].copy()
        nearest = (((moved[:, None] - anchors) / scales) ** 2).sum(axis=2).argmin(axis=1)
        for index, theta in enumerate(model.theta(anchors)):
            slopes = model.jacobian(anchors[index])[:, used] / (theta[used] + 1e-100)
            weighted = slopes * detections[used]
            steps = np.linalg.solve(weighted @ slopes.T + np.diag(ridge / scales**2), weighted)
            moved[nearest == index] += gaps[nearest == index] @ steps.T
        moved = (2 * moved.clip(low, high) - moved).clip(low, high)
    return moved


def _by_luminosity(population: Population) -> Floats:
    """The dex of each cell at each luminosity, as [bin of redshift and mass, cell, luminosity].

    A cell of λ is taken in its bin's typical host.
    """
    grid = population.grid
    edges = np.tile(grid.edges, (grid.shape[0], 1))
    if grid.with_mass:
        masses = np.linspace(grid.mass_edges[:-1], grid.mass_edges[1:], 21, axis=1)
        weights = population.mean_mass_function(masses.ravel()).reshape(-1, *masses.shape)
        weights *= 10 ** (_HOST_SLOPE * (masses - 10))
        typical = (weights * masses).sum(axis=2) / weights.sum(axis=2)
        edges = population.assumptions.accretion_rate.log_lx(grid.edges, typical.reshape(-1, 1))
    overlaps = np.diff(edges[..., None].clip(_EDGES[:-1], _EDGES[1:]), axis=1)
    return overlaps * (grid.widths / np.diff(edges))[..., None]


def _keeping_what_is_seen(
    surveys: list[Survey], population: Population, phi: Floats, tilts: Floats
) -> tuple[Floats, Floats]:
    """Factors on φ [bin, luminosity] under which each row of ``tilts`` looks like the first.

    They come from Richardson–Lucy steps. Also returns the detections per unit φ.
    """
    absorption, masses = population.assumptions.absorption, population.grid.shape[1]
    z = population.mean_z.repeat(masses)[:, None]
    shares = absorption.shares(_LOG_LX, z) + 1e-12
    prior = columns.by_class(shares)
    moved = columns.tilted(prior, columns.tilt_design(_LOG_LX, z), tilts) / prior
    moved = moved.swapaxes(0, 1)  # [bin, tilts, luminosity, class]
    volumes: dict[Spectrum, Floats] = {}
    for survey in surveys:
        volumes[survey.spectrum] = volumes.get(survey.spectrum, 0) + population.reach(
            survey, _LOG_LX
        )
    dimming = np.dstack(
        [_dimming(shares, absorption.log_transmissions(each, z)) for each in volumes]
    )
    # Where nothing is detected, the density still moves as it would if a little were.
    weights = np.hstack([each + 1e-9 * each.max() for each in volumes.values()])
    weights = weights.repeat(masses, axis=0)[:, None]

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
    """The AGN of each luminosity and class that look like each luminosity, in each bin."""
    size, classes = len(_LOG_LX), columns.THICK + 1
    places = (np.arange(size)[:, None] + log_transmissions / _STEP).clip(0, size - 1.001)
    rows = classes * np.arange(len(shares) * size).reshape(-1, size, 1) + columns.CLASSES
    cells, count = (rows * size + places.astype(int)).ravel(), len(shares) * size * classes * size
    chances = np.bincount(cells, (shares * (1 - places % 1)).ravel(), count)
    chances += np.bincount(cells + 1, (shares * (places % 1)).ravel(), count)
    return np.asarray(chances, float).reshape(len(shares), -1, size)
