"""From a galaxy table to apertures, whose gain turns the fitted quantity into counts."""

import numpy as np

from xcore.arrays import Floats
from xcore.galaxies.apertures import Apertures
from xcore.galaxies.sample import Galaxies


def luminosity_apertures(galaxies: Galaxies) -> Apertures:
    """For fits in L_X."""
    background, ratio = galaxies["background"], galaxies["background_ratio"]
    gain = galaxies.counts_per_luminosity()
    prior = None
    if np.isfinite(ratio).any():
        prior = np.full(len(galaxies), _background_prior(background, ratio, gain))
        background = np.maximum(background - 0.5 / ratio, 0.0)  # the reader's is (C + ½) / r
    return Apertures(
        counts=galaxies["counts"],
        background=background,
        background_ratio=ratio,
        background_prior=prior,
        gain=gain,
    )


def _background_prior(background: Floats, ratio: Floats, gain: Floats) -> float:
    """The shape a of the prior b^(a − 1) on measured backgrounds: Jeffreys' ½, rising to a flat 1.

    On blank sky, Jeffreys' prior gives each aperture a mean score of 1 / 2T for having a source,
    where T is the counts in both regions. That adds up over a sample, to a false population.
    The flat prior gives none. So where the false signal would pass 1σ, a moves towards 1.
    """
    gain = gain / gain.max()
    usable = background > 0
    gain, background, ratio = gain[usable], background[usable], ratio[usable]
    false_score = (gain / (2 * np.maximum(background * (1 + ratio), 1.0))).sum()
    sigmas_squared = false_score**2 / (gain**2 / (background * (1 + 1 / ratio))).sum()
    return 1 - 0.5 / max(sigmas_squared, 1.0)
