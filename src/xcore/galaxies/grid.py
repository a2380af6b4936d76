"""The Gamma components that a distribution is built from (A17 eq. 17)."""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincc, gammaincinv

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.response.counts.apertures import Apertures

STEP = 0.2
MAX_COMPONENTS = 120


@dataclass(frozen=True, eq=False)
class Grid:
    """Components of shape ``alpha`` and scales 10^``log_scales``. Each peaks at α L_j."""

    log_scales: Floats
    alpha: float

    @classmethod
    def spanning(cls, low: float, high: float, alpha: float) -> Self:
        """From ``low`` in steps of 0.2 dex, up to at least ``high``."""
        if not 0.01 <= alpha <= 100:
            raise InputError(f"alpha is {alpha}: give a Gamma shape from 0.01 to 100; A17 use 3.")
        size = np.ceil((high - low) / STEP - 1e-9) + 1
        if not 3 <= size <= MAX_COMPONENTS:
            raise InputError(
                f"A grid from {low:g} to {high:g} would not have 3 to {MAX_COMPONENTS} components "
                f"{STEP} dex apart. Give its ends as log10 values; if xcore chose it, check the "
                "units of ecf, exposure and z."
            )
        return cls((low + STEP * np.arange(size)).round(9), float(alpha))

    @classmethod
    def suiting(cls, apertures: Apertures, default: tuple[float, float], alpha: float) -> Self:
        """``default``, extended up to the brightest source and down to what the data can see."""
        low, high = default
        brightest = _least_brightness(apertures).max()
        if brightest > alpha * 10**high:
            high = np.log10(brightest)
        sigmas = significance(apertures, alpha * 10**low)
        # The lowest component stands for "too faint to see". Where it would be seen, at 3σ in the
        # whole sample, it goes down until it is under 1σ.
        if sigmas > 3:
            while sigmas > 1 and high - low < MAX_COMPONENTS * STEP:
                low -= STEP
                sigmas = significance(apertures, alpha * 10**low)
        return cls.spanning(low, high, alpha)

    def check_holds(self, apertures: Apertures) -> None:
        """Refuse a source above the highest component, and a sample far under the lowest."""
        least = _least_brightness(apertures)
        above = gammaincc(self.alpha, least.clip(min=0) / 10 ** self.log_scales[-1]) < 1e-6
        if above.any():
            raise InputError(
                f"{np.count_nonzero(above):,} of the galaxies lie above the grid, the brightest at "
                f"over 10^{np.log10(least.max()):.1f}. Raise its top, or leave `grid` out."
            )
        fewest = apertures.background + apertures.signal(10 ** self.log_peaks[0])
        variance = fewest + (fewest - apertures.background) ** 2 / self.alpha
        missing = fewest.sum() - apertures.counts.clip(max=fewest + 5 * variance**0.5 + 5).sum()
        if missing > max(6 * np.sqrt(variance.sum()), 0.3 * fewest.sum()):
            raise InputError(
                "The galaxies are fainter than the grid's lowest component. Lower its bottom, or "
                "leave `grid` out."
            )

    @property
    def log_peaks(self) -> Floats:
        return self.log_scales + np.log10(self.alpha)

    @property
    def sink_edge(self) -> float:
        """Two widths above the lowest component, which holds every galaxy too faint to see."""
        return float(self.log_peaks[0] + 0.5)

    @property
    def skew(self) -> float:
        """Dex by which a component's peak lies above its median: 0.05 for α = 3."""
        return float(np.log10(self.alpha / gammaincinv(self.alpha, 0.5)))

    def densities(self, log_values: ArrayLike) -> Floats:
        """Each component's density per dex, as [component, ...]."""
        ln_x = np.log(10) * np.subtract.outer(self.log_scales, log_values).clip(-30, None)
        return np.log(10) * np.exp(-self.alpha * ln_x - np.exp(-ln_x) - lgamma(self.alpha))

    def shares_above(self, log_values: ArrayLike) -> Floats:
        """The fraction of each component above the values, as [component, ...]."""
        below = np.subtract.outer(self.log_scales, log_values).clip(-30, None)
        return gammaincc(self.alpha, 10.0**-below)


def _least_brightness(apertures: Apertures) -> Floats:
    """The luminosity that each source has at least, at about 3σ; not positive for most."""
    noise = np.sqrt(apertures.counts + apertures.background_variance)
    net = apertures.counts - apertures.background - 2 * noise - 3
    return apertures.value_of(net)


def significance(apertures: Apertures, luminosity: float) -> float:
    """Signal to noise of the whole sample, were each galaxy this luminous."""
    signal = apertures.signal(luminosity)
    noise = apertures.background_variance + signal
    if apertures.host is not None:
        noise += apertures.host + apertures.host**2
    return float(np.sqrt((signal**2 / noise).sum()))
