"""How likely background alone is to give as many counts as were seen."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, gammainc

from xcore.arrays import Floats

#: The false probability under which A17 and G17 call a source detected.
DETECTION_THRESHOLD = 4e-6


def false_probability(
    counts: ArrayLike, background: ArrayLike, background_ratio: ArrayLike = np.inf
) -> Floats:
    """P(N or more counts), for a mean ``background`` known or measured in a larger region."""
    counts, mean, ratio = np.broadcast_arrays(counts, background, background_ratio)
    chance = np.ones(counts.shape)
    known, measured = (counts > 0) & np.isinf(ratio), (counts > 0) & np.isfinite(ratio)
    chance[known] = gammainc(counts[known], mean[known])
    ratio = ratio[measured]
    chance[measured] = betainc(counts[measured], mean[measured] * ratio, 1 / (1 + ratio))
    return chance
