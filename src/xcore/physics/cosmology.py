"""Distances and volumes in a flat ΛCDM universe, tabulated for speed.

They are not astropy's because importing its cosmology takes longer than most fits.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.errors import InputError

MAX_REDSHIFT = 20.0
CM_PER_MPC = 3.0856775814913674e24
_LIGHT_SPEED = 299792.458  # km/s
_HUBBLE_TIME = CM_PER_MPC / 1e5 / 3.15576e16  # Gyr, for 1 km/s/Mpc
_NODES = 2048  # linear interpolation in ln(1 + z) is then good to 2e-7
_STEP = np.log1p(MAX_REDSHIFT) / (_NODES - 1)


@dataclass(frozen=True, kw_only=True)
class Cosmology:
    """Flat ΛCDM without radiation, for 0 ≤ z ≤ 20. ``h0`` is in km/s/Mpc."""

    h0: float = 70.0
    omega_m: float = 0.3

    def __post_init__(self) -> None:
        if not 20 <= self.h0 <= 200:
            raise InputError(f"h0 is {self.h0}: give H0 in km/s/Mpc, such as 70.")
        if not 0 < self.omega_m <= 1:
            raise InputError(f"omega_m is {self.omega_m}: give a fraction, such as 0.3.")

    def to_astropy(self) -> Any:
        """The same universe as an ``astropy.cosmology.FlatLambdaCDM``."""
        from astropy.cosmology import FlatLambdaCDM

        return FlatLambdaCDM(H0=self.h0, Om0=self.omega_m)

    def comoving_distance(self, z: ArrayLike) -> Floats:
        """Line-of-sight comoving distance, Mpc."""
        ln_expansion = np.log1p(np.asarray(z, dtype=float))
        position = ln_expansion / _STEP
        if not np.all((position >= 0) & (position <= _NODES - 1)):
            raise InputError(f"Redshifts must lie between 0 and {MAX_REDSHIFT:g}.")
        values, slopes = _distance_table(self)
        node = position.astype(np.intp)
        return (values[node] + slopes[node] * (position - node)) * ln_expansion

    def luminosity_distance(self, z: ArrayLike) -> Floats:
        """Luminosity distance, Mpc."""
        return self.comoving_distance(z) * np.add(1.0, z)

    def volume_element(self, z: ArrayLike) -> Floats:
        """Comoving dV/dz, Mpc³ per steradian."""
        return _LIGHT_SPEED / _expansion_rate(self, np.add(1.0, z)) * self.comoving_distance(z) ** 2

    def age(self, z: ArrayLike) -> Floats:
        """Age of the universe, Gyr."""
        matter = self.omega_m * np.add(1.0, z) ** 3
        ratio = np.sqrt(max(1 - self.omega_m, 1e-300) / matter)
        return 2 / 3 * _HUBBLE_TIME / self.h0 * np.arcsinh(ratio) / ratio / np.sqrt(matter)


def _expansion_rate(cosmology: Cosmology, expansion: Floats) -> Floats:
    """H in km/s/Mpc, at 1 + z = ``expansion``."""
    return cosmology.h0 * np.sqrt(cosmology.omega_m * expansion**3 + 1 - cosmology.omega_m)


@lru_cache(maxsize=16)
def _distance_table(cosmology: Cosmology) -> tuple[Floats, Floats]:
    """D / ln(1 + z), which is smooth down to z = 0, and its change from node to node."""
    ln_expansion = _STEP * np.arange(1, _NODES + 1)
    points, weights = np.polynomial.legendre.leggauss(3)
    expansion = np.exp(ln_expansion[:, None] + _STEP * (points - 1) / 2)
    rate = _expansion_rate(cosmology, expansion)
    distance = _LIGHT_SPEED * _STEP / 2 * np.cumsum(expansion / rate @ weights)
    values = np.concatenate([[_LIGHT_SPEED / cosmology.h0], distance / ln_expansion])
    return values, np.diff(values)
