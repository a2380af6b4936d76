"""Apertures for a fit of λ under Marconi's correction, in which L_X is not proportional to λ."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, digamma, polygamma

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.physics.accretion import AccretionRate
from xcore.response.counts.apertures import GAIN_STEP, Apertures, averaged, drawn_offsets

_RATE = AccretionRate(bolometric="marconi")
_LN10 = np.log(10.0)
_NARROW = 50.0  # the Gamma shape of the components that resolve L_X, 0.06 dex wide
_ALPHAS = (1.0, 10.0)  # of the components that those can build
_REACH = (-4.0, 1.8)  # dex about its scale that hold all but 10⁻⁴ of such a component


@dataclass(frozen=True, kw_only=True, eq=False)
class MarconiApertures(Apertures):
    """Here ``gain`` is the counts per unit of L_X.

    Attributes
    ----------
    log_mass
        The stellar mass at which λ gives L_X.
    mass_shares, lowest_mass
        The probability that the black hole is that of the mass ``lowest_mass`` + 0.1 m. The
        lowest is the same for every galaxy.
    """

    log_mass: Floats
    mass_shares: Floats
    lowest_mass: Floats

    def signal(self, values: Floats | float) -> Floats:
        return self.gain * _luminosities(values, self.log_mass)

    def value_of(self, signal: Floats) -> Floats:
        log_lx = np.log10(signal.clip(min=1e-300) / self.gain)
        return (signal > 0) * 10 ** _RATE.log_lambda(log_lx, self.log_mass)

    def ln_weights(
        self, log_scales: ArrayLike, alpha: float = 3.0, depth: float = np.inf
    ) -> Floats:
        if not _ALPHAS[0] <= round(alpha, 1) <= _ALPHAS[1]:
            raise InputError(f"alpha is {alpha}: with Marconi's correction, give 1 to 10.")
        lightest = partial(self._at_lowest_mass, alpha=alpha, depth=depth)
        return averaged(lightest, np.asarray(log_scales, dtype=float), self.mass_shares)

    def _at_lowest_mass(self, log_scales: Floats, alpha: float, depth: float) -> Floats:
        """ln w at ``lowest_mass``, as sums of the weights of narrow components in L_X.

        A Gamma of shape α is exactly one of shape A whose scale is multiplied by a Beta(α, A − α).
        """
        log_mass = self.lowest_mass[0]
        ends = _RATE.log_lx(np.add([log_scales.min(), log_scales.max()], _REACH), log_mass)
        log_lx = GAIN_STEP * np.arange(np.floor(ends[0] / GAIN_STEP), ends[1] / GAIN_STEP)
        narrow = super().ln_weights(log_lx - digamma(_NARROW) / _LN10, _NARROW, depth)
        # In λ, each is wider by the stretch of the correction, and so of a lower shape.
        log_lambda = _RATE.log_lambda(log_lx, log_mass)[:, None]
        stretch = np.gradient(log_lambda, GAIN_STEP, axis=0)
        shape = 0.5 + 1 / (polygamma(1, _NARROW) * stretch**2)
        ln_u = np.minimum(_LN10 * (log_lambda - log_scales) - digamma(shape), -1e-12)
        ln_beta = alpha * ln_u + (shape - alpha - 1) * np.log(-np.expm1(ln_u))
        # The floors keep every product a normal float.
        shares = stretch * np.exp((ln_beta - betaln(alpha, shape - alpha)).clip(min=-300))
        largest = narrow.max(axis=1, keepdims=True)
        scaled = np.exp((narrow - largest).clip(min=-300))
        return largest + np.log(scaled @ (shares / shares.sum(axis=0)))

    def _drawn_signal(self, values: Floats | float, rng: np.random.Generator) -> Floats:
        log_mass = self.lowest_mass + drawn_offsets(self.mass_shares, rng)
        return super()._drawn_signal(_luminosities(values, log_mass), rng)


def _luminosities(rates: Floats | float, log_mass: Floats) -> Floats:
    return 10 ** _RATE.log_lx(np.log10(np.maximum(rates, 1e-300)), log_mass)
