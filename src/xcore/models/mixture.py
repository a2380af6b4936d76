"""A17's smooth mixture of Gamma components."""

from functools import lru_cache

import numpy as np

from xcore.arrays import Floats
from xcore.inference.model import LogWeights
from xcore.inference.priors import Prior


def smooth_mixture(size: int, sigma: float = 0.3, start: Floats | None = None) -> LogWeights:
    """A17 eqs. 22 and 23: A₁ is uniform, and the others walk in steps of ``sigma`` dex.

    ``start`` is a mixture from which the mode is sought; by default the weights fall gently.
    """
    falling = -0.2 * np.arange(size)
    ln_start = falling - np.logaddexp.reduce(falling) if start is None else np.log(start)
    return LogWeights(_smoothness(size, sigma * np.log(10)), ln_start)


@lru_cache(maxsize=64)
def _smoothness(size: int, step: float) -> Prior:
    first = np.arange(size) == 0
    walk = Prior.walk(size, np.where(first[:-1], np.inf, step))
    # Over log ratios, a uniform A₁ has the density A₁ (1 − A₁).
    rest = Prior.flat(size, totals=1.0 * ~first[None], total_powers=np.ones(1))
    prior = Prior.shares(size, concentration=first) + rest + walk
    ln_density = np.log((size - 1) / size**2) + (2 - size) * np.log(np.sqrt(2 * np.pi) * step)
    return prior.normalised(np.full(size, -np.log(size)), ln_density)
