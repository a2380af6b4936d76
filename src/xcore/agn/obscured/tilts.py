"""How the true shares of N_H may differ from the prior's, and what that does to a fitted density.

One band measures the density of absorbed luminosities, and says nothing of N_H. So a density is
sampled at the tilts' mean. Each draw then takes tilts of its own, and moves so that what the
surveys see stays as it is. The strength of reflection is drawn, and allowed for, in the same way.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.physics.gas import columns
from xcore.physics.gas.obscuration import PROBE, Absorption
from xcore.physics.spectrum import Spectrum
from xcore.response.sources.expected import Population

_STEP = 0.2  # dex
_EDGES = np.arange(38.0, 48.1, _STEP)
_LOG_LX = _EDGES[:-1] + _STEP / 2
_HOST_SLOPE = 1.0  # detections rise about as this power of the mass of a galaxy
_SMOOTHING = 0.3  # dex
_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Tilts:
    """A normal distribution: ``mean`` + ``root`` @ unit normals.

    It is of the `columns.TILTS`, and lastly of the standard deviations of reflection. If it was
    fitted, ``sources`` are the z and log L_X of those whose second band did that.
    """

    mean: Floats
    root: Floats
    sources: Floats | None = None

    @classmethod
    def prior(cls, absorption: Absorption) -> Self:
        widths = np.append(absorption.uncertainty * columns.TILT_WIDTHS, 1.0)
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

    @property
    def drawn(self) -> dict[str, Any]:
        """The fields of a `SurveyFit` that hold the tilts."""
        return {"tilts": self.tilts[:, :-1], "reflections": self.tilts[:, -1]}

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
        probes = tilts.at(PROBE * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)]))
        by_cell = _by_luminosity(population) * density.reshape(-1, population.grid.shape[2], 1)
        phi = _smoothed(by_cell.sum(axis=1))
        factors, reach = _keeping_what_is_seen(surveys, population, phi, probes)
        totals = (by_cell * reach[:, None]) @ factors.transpose(1, 2, 0) + 1e-200
        up, down = np.split(np.log(totals[..., 1:] / totals[..., :1]).reshape(-1, 2 * size).T, 2)
        units = rng.standard_normal((count, size))
        terms = np.hstack([units / PROBE, (units / PROBE) ** 2])
        return cls(tilts.at(units), terms, np.vstack([up - down, up + down]) / 2)


def tilting(population: Population, tilts: Floats) -> Population:
    """At one value of what `Tilts` is a distribution of."""
    return replace(population, tilts=tilts[:-1], reflection=float(tilts[-1]))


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


def _smoothed(phi: Floats) -> Floats:
    """φ without the steps at the cells' edges, which would exaggerate a shift in luminosity."""
    filled = phi > 1e-100
    sums, weights = (
        gaussian_filter1d(each * filled, _SMOOTHING / _STEP, mode="constant")
        for each in (np.log(phi.clip(min=1e-100)), 1.0)
    )
    return filled * np.exp(sums / weights.clip(min=1e-9))


def _keeping_what_is_seen(
    surveys: list[Survey], population: Population, phi: Floats, tilts: Floats
) -> tuple[Floats, Floats]:
    """Factors on φ [bin, luminosity] under which each row of ``tilts`` looks like the first.

    They come from Richardson–Lucy steps. Also returns the detections per unit φ.
    """
    absorption, masses = population.assumptions.absorption, population.grid.shape[1]
    z = population.mean_z.repeat(masses)[:, None]
    shares, sigmas = absorption.shares(_LOG_LX, z) + 1e-12, tilts[:, -1]
    prior = columns.by_class(shares)
    moved = columns.tilted(prior, columns.tilt_design(_LOG_LX, z), tilts[:, :-1]) / prior
    moved = moved.swapaxes(0, 1)  # [bin, tilts, luminosity, class]
    volumes: dict[Spectrum, Floats] = {}
    for survey in surveys:
        volumes[survey.spectrum] = volumes.get(survey.spectrum, 0) + population.reach(
            survey, _LOG_LX
        )
    dimmings = {
        sigma: np.dstack(
            [_dimming(shares, absorption.log_transmissions(each, z, sigma)) for each in volumes]
        )
        for sigma in np.unique(sigmas)
    }
    # Where nothing is detected, the density still moves as it would if a little were.
    weights = np.hstack([each + 1e-9 * each.max() for each in volumes.values()])
    weights = weights.repeat(masses, axis=0)[:, None]

    def dimmed(values: Floats, backwards: bool = False) -> Floats:
        parts = [
            values[:, sigmas == sigma] @ (dimming.mT if backwards else dimming)
            for sigma, dimming in dimmings.items()
        ]
        return np.hstack(parts)[:, np.argsort(np.argsort(sigmas, stable=True))]

    def seen(density: Floats) -> Floats:
        return dimmed((density[..., None] * moved).reshape(*density.shape[:2], -1)) + 1e-200

    def back(values: Floats) -> Floats:
        return np.einsum("ztlc,ztlc->ztl", dimmed(values, True).reshape(moved.shape), moved)

    factors, reach = np.ones(moved.shape[:3]), back(weights.repeat(len(tilts), axis=1))
    for _ in range(_ROUNDS):
        images = seen(phi[:, None] * factors)
        # Just beyond the brightest AGN, no factor can make up what a dimmer sky lacks.
        factors *= back(weights * (images[:, :1] / images).clip(max=10)) / reach
    return factors.swapaxes(0, 1), reach[:, 0]


def _dimming(shares: Floats, log_transmissions: Floats) -> Floats:
    """The AGN of each luminosity and class that look like each luminosity, in each bin.

    Each is spread over three, so that the blur is the same however far it is moved.
    """
    size, classes = len(_LOG_LX), columns.THICK + 1
    places = (np.arange(size)[:, None] + log_transmissions / _STEP).clip(1, size - 2)
    nearest = np.rint(places).astype(int)
    rows = classes * np.arange(len(shares) * size).reshape(-1, size, 1) + columns.CLASSES
    cells, count = (rows * size + nearest).ravel(), len(shares) * size * classes * size
    past = places - nearest
    parts = {-1: (0.5 - past) ** 2 / 2, 0: 0.75 - past**2, 1: (0.5 + past) ** 2 / 2}
    chances = sum(np.bincount(cells + k, (shares * x).ravel(), count) for k, x in parts.items())
    return np.reshape(chances, (len(shares), -1, size))
