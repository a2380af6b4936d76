"""Star-formation histories, as weights on the ages of an SSP library."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(4)


@dataclass(frozen=True)
class History:
    """The rate of star formation at x = t / τ, and its integral from x to infinity."""

    rate: Callable[[Floats], Floats]
    remaining: Callable[[Floats], Floats]

    def current_rate(self, age: ArrayLike, tau: ArrayLike) -> Floats:
        """SFR in M☉/yr per solar mass formed, ``age`` years after the onset."""
        x = np.divide(age, tau)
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
