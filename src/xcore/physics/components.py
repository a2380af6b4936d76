"""The Gamma components that a distribution is built from (A17 eq. 17)."""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincc, gammaincinv

from xcore.arrays import Floats
from xcore.errors import InputError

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
