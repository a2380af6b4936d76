"""The specific accretion rate λ: X-ray luminosity over stellar mass, in Eddington units."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.errors import InputError

#: The λ above which a galaxy counts towards the duty cycle.
DUTY_THRESHOLD = 0.01
#: M_BH / M (Marconi & Hunt 2003).
MASS_RATIO = 0.002
#: log of the Eddington luminosity per solar mass of stars, erg/s.
LOG_EDDINGTON = float(np.log10(1.26e38 * MASS_RATIO))
_LOG_CORRECTION = float(np.log10(25.0))
_LOG_SOLAR_LUMINOSITY = float(np.log10(3.828e33))
_LOG_REST_ENERGY_RATE = float(np.log10(1.98841e33 * 2.99792458e10**2 / 3.15576e7))  # M☉c² per year
#: M☉/yr per solar mass of stars at λ = 1, were all the mass radiated.
EDDINGTON_GROWTH = 10 ** (LOG_EDDINGTON - _LOG_REST_ENERGY_RATE)
_LOG_BOLOMETRIC = np.linspace(20.0, 70.0, 2501)


@dataclass(frozen=True, kw_only=True)
class AccretionRate:
    """λ = L_bol / (1.26e38 × 0.002 M): eq. 10 of Georgakakis et al. (2017).

    Parameters
    ----------
    bolometric
        ``"constant"`` for L_bol = 25 L_X, or ``"marconi"`` for the correction of Marconi et al.
        (2004), which is held at its end values outside 10^8.5 to 10^14.5 L☉.
    scatter
        Of log M_BH at fixed stellar mass, dex; the paper tries 0.38. The conversions here are
        for the median black hole.

    Examples
    --------
    >>> print(xcore.AccretionRate().log_lambda(log_lx=43.0, log_mass=11.0).round(2))
    -2.0
    """

    bolometric: Literal["constant", "marconi"] = "constant"
    scatter: float = 0.0

    def __post_init__(self) -> None:
        if self.bolometric not in ("constant", "marconi"):
            raise InputError(f"bolometric is {self.bolometric!r}: choose 'constant' or 'marconi'.")
        if not 0 <= self.scatter <= 1:
            raise InputError(f"scatter is {self.scatter}: give 0 to 1 dex, such as 0.38.")

    def log_bolometric(self, log_lx: ArrayLike) -> Floats:
        """log L_bol of a rest-frame 2–10 keV luminosity."""
        if self.bolometric == "constant":
            return np.add(log_lx, _LOG_CORRECTION)
        return np.interp(np.asarray(log_lx), _marconi(_LOG_BOLOMETRIC), _LOG_BOLOMETRIC)

    def log_lambda(self, log_lx: ArrayLike, log_mass: ArrayLike) -> Floats:
        """log λ of a luminosity in a galaxy of this stellar mass."""
        return self.log_bolometric(log_lx) - LOG_EDDINGTON - np.asarray(log_mass)

    def log_lx(self, log_lambda: ArrayLike, log_mass: ArrayLike) -> Floats:
        """The inverse of `log_lambda`."""
        log_bolometric = np.add(log_lambda, log_mass) + LOG_EDDINGTON
        if self.bolometric == "constant":
            return log_bolometric - _LOG_CORRECTION
        return _marconi(log_bolometric)

    def growth_rate(self, log_lx: ArrayLike, efficiency: float = 0.1) -> Floats:
        """The accretion rate L_bol / (efficiency c²), M☉/yr."""
        return 10 ** (self.log_bolometric(log_lx) - _LOG_REST_ENERGY_RATE) / efficiency


def _marconi(log_bolometric: Floats) -> Floats:
    """log L_X. The cubic turns over outside the range that it was fitted in."""
    x = np.clip(log_bolometric - _LOG_SOLAR_LUMINOSITY - 12, -3.5, 2.5)
    return log_bolometric - (1.54 + x * (0.24 + x * (0.012 - 0.0015 * x)))
