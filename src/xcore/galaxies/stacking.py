"""The classical estimates that A17 §3 compares with: detections, and the stacked mean."""

from typing import NamedTuple

import numpy as np

from xcore.arrays import Floats
from xcore.physics.detection import DETECTION_THRESHOLD, false_probability
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.departures import scale_errors

_RESAMPLES = 300
_UNITS = 1000  # a larger sample is resampled in this many interleaved groups


class Stack(NamedTuple):
    """A mean luminosity in erg/s, which noise can make negative, and its standard error."""

    mean: float
    error: float


def detected(apertures: Apertures) -> np.ndarray:
    """Which galaxies are significant detections on their own."""
    found = apertures.counts > apertures.background + 4 * np.sqrt(apertures.background_variance)
    bright = apertures[found]
    chance = false_probability(bright.counts, *bright.background_posterior())
    found[found] = chance < DETECTION_THRESHOLD
    return found


def detected_luminosities(apertures: Apertures) -> Floats:
    sources = apertures[detected(apertures)]
    return np.log10((sources.counts - sources.background) / sources.gain)


def stack(apertures: Apertures, rng: np.random.Generator) -> Stack:
    """Σ (N − b) / Σ k, with an error from resampling the galaxies."""
    unit = np.arange(len(apertures)) % _UNITS
    excess = apertures.counts - apertures.background - apertures.interloper_mean()
    net, gain = (np.bincount(unit, column) for column in (excess, apertures.gain))
    picks = rng.integers(len(net), size=(_RESAMPLES, len(net)))
    resampled = net[picks].sum(axis=1) / gain[picks].sum(axis=1)
    # Resampling misses the noise of few counts, and the error of the background's scale.
    noise = np.sqrt(max(apertures.counts.sum() + 1, apertures.background_variance.sum()))
    scale = scale_errors(apertures)[1] * apertures.background.sum()
    error = np.hypot(max(resampled.std(ddof=1), noise / gain.sum()), scale / gain.sum())
    return Stack(float(net.sum() / gain.sum()), float(error))
