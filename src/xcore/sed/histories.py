"""Star-formation histories, as weights on the ages of an SSP library, and their bursts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.io.optical.ssp import SSP
from xcore.sed.bands import TEMPLATE_ERROR

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(4)
#: Dex by which the SFR scatters about a smooth history: the width of the star-forming sequence.
BURSTS = 0.3
_MEMORY = 1e8  # years, over which the walk forgets
# Rest-frame bands in Å, which stand for a catalogue's.
_EDGES = np.geomspace(1400, 2.2e4, 9)


@dataclass(frozen=True)
class History:
    """The rate of star formation at x = t / τ, and its integral from x to infinity."""

    rate: Callable[[Floats], Floats]
    remaining: Callable[[Floats], Floats]

    def current_rate(self, age: ArrayLike, tau: ArrayLike) -> Floats:
        """SFR in M☉/yr per solar mass formed, ``age`` years after the onset."""
        x = np.asarray(age) / np.asarray(tau)
        return self.rate(x) / (np.asarray(tau) * (1 - self.remaining(x)))

    def weights(self, ssp_age: Floats, age: ArrayLike, tau: ArrayLike) -> Floats:
        """The share of the mass formed that each SSP stands for, along a new last axis.

        Spectra are linear in age between the library's nodes. By parts, a node's weight is
        then the change, from the interval below it to that above, in the mean fraction of the
        mass that is younger than a given age.
        """
        age, tau = (np.asarray(a, dtype=float)[..., None] for a in np.broadcast_arrays(age, tau))
        start, width = ssp_age[:-1], np.diff(ssp_age)
        active = np.clip(age - start, 0, width)
        now = self.remaining(age / tau)
        younger = sum(
            weight / 2 * self.remaining(np.maximum(age - start - active * (1 + point) / 2, 0) / tau)
            for point, weight in zip(_POINTS, _WEIGHTS, strict=True)
        )
        mean = (younger - now) / (1 - now) * (active / width) + (1 - active / width)
        return np.maximum(np.diff(mean, prepend=0, append=1), 0)


HISTORIES = {
    "delayed": History(lambda x: x * np.exp(-x), lambda x: (1 + x) * np.exp(-x)),
    "exponential": History(lambda x: np.exp(-x), lambda x: np.exp(-x)),
}


def burst_errors(
    ssp: SSP,
    weights: Floats,
    ssfr: Floats,
    axes: Sequence[Sequence[float]],
    dust_law: Callable[[Floats], Floats],
) -> Floats:
    """The errors per dex of bursts, as [age, τ, (log mass, log SFR)].

    A real log SFR wanders about the smooth one, as a damped random walk. To first order, a fit
    follows that light by moving along the grid's ``axes``: log age, log τ and A_V. ``weights`` are
    the smooth histories' as [age, τ, SSP], and ``ssfr`` is theirs as [age, τ].
    """
    centres = np.sqrt(_EDGES[1:] * _EDGES[:-1])
    bands = np.diff(ssp.wavelength[:, None] < _EDGES) * np.gradient(ssp.wavelength)[:, None]
    seen = bands.any(axis=0)
    light = weights[..., None] * (ssp.luminosity @ bands[:, seen])
    mass = weights * ssp.surviving
    # What is fitted, and then log mass and log SFR, for one solar mass formed.
    logs = np.dstack([light.sum(axis=2), mass.sum(axis=2), ssfr * mass.sum(axis=2)])
    logs = np.log10(logs.clip(min=1e-300))
    dust = np.pad(-0.4 * dust_law(centres[seen]), (0, 2))
    # Their changes with the scale, and across the width of the grid's prior on each axis.
    slopes = [10 + 0 * logs, dust * np.std(axes[2]) + 0 * logs]
    for axis, nodes in enumerate(axes[:2]):
        if len(nodes) > 1:
            slopes.append(np.gradient(logs, nodes, axis=axis) * np.std(nodes))
    by_band, by_answer = np.split(np.stack(slopes, axis=-1), [-2], axis=2)
    noise = np.interp(centres[seen], TEMPLATE_ERROR.x, TEMPLATE_ERROR.y) / np.log(10)
    weighted = by_band.mT / noise**2
    gains = by_answer @ np.linalg.solve(weighted @ by_band + np.eye(len(slopes)), weighted)
    # What a rise in the SFR at each age does to the fit, less what it does to the truth.
    errors = gains @ (light / light.sum(axis=2, keepdims=True).clip(min=1e-300)).mT
    errors[:, :, 0] -= mass / mass.sum(axis=2, keepdims=True)
    errors[:, :, 1, 0] -= 1
    return np.sqrt((errors @ _correlations(ssp.age) * errors).sum(axis=-1))


def _correlations(ages: Floats) -> Floats:
    """Of the walk's means over the ages that each SSP stands for."""
    spans = np.gradient(ages) / _MEMORY
    ends = -np.expm1(-spans) / spans
    gaps = np.abs(np.subtract.outer(ages, ages)) / _MEMORY - np.add.outer(spans, spans) / 2
    correlations = np.outer(ends, ends) * np.exp(-gaps.clip(min=0))
    np.fill_diagonal(correlations, 2 * (1 - ends) / spans)
    return correlations
