"""What dust in a galaxy and hydrogen along the line of sight take out of its light."""

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats

R_V = 4.05

# Madau (1995): wavelength in Å, and optical depth at z = 0, of Lyman α to δ.
_LYMAN_LINES = ((1216.0, 3.6e-3), (1026.0, 1.7e-3), (972.5, 1.2e-3), (950.0, 9.3e-4))
LYMAN_LIMIT = 912.0


def calzetti(wavelength: ArrayLike) -> Floats:
    """A(λ) / A_V of Calzetti et al. (2000), for λ in Å.

    The two fits are continued beyond 0.12 to 2.2 µm, down to zero in the infrared.
    """
    x = 1e4 / np.asarray(wavelength, dtype=float)
    blue = -2.156 + x * (1.509 + x * (-0.198 + x * 0.011))
    red = -1.857 + 1.040 * x
    return np.maximum(2.659 * np.where(x > 1 / 0.63, blue, red) / R_V + 1, 0)


def kriek_conroy(wavelength: ArrayLike, *, bump: float = 1.0, slope: float = -0.1) -> Floats:
    """A(λ) / A_V of Kriek & Conroy (2013): Calzetti's law, tilted, with a bump at 2175 Å.

    The defaults for the bump's strength E_b and the tilt δ are those of FAST's "kc" law.
    """
    wavelength = np.asarray(wavelength, dtype=float)
    width = (wavelength * 350) ** 2
    drude = bump * width / ((wavelength**2 - 2175**2) ** 2 + width)
    return (calzetti(wavelength) + drude / R_V) * (wavelength / 5500) ** slope


DUST_LAWS = {"kriek-conroy": kriek_conroy, "calzetti": calzetti}


def madau(wavelength: ArrayLike, z: float | Floats) -> Floats:
    """Mean transmission of the intergalactic medium at rest-frame λ in Å (Madau 1995).

    The forests of Lyman α to δ absorb, and nothing passes below the Lyman limit.
    """
    wavelength = np.asarray(wavelength, dtype=float)
    depth = sum(_depth(line, wavelength, z) * (wavelength < line[0]) for line in _LYMAN_LINES)
    return np.exp(-depth) * (wavelength > LYMAN_LIMIT)


def madau_steps(wavelength: ArrayLike, z: float) -> Floats:
    """FAST's form of `madau`: one step from Lyman α to β, and one, without α, to the limit."""
    alpha, *others = _LYMAN_LINES
    upper = np.exp(-_depth(alpha, np.linspace(1050, 1170, 100), z)).mean()
    lower = np.exp(-sum(_depth(line, np.linspace(920, 1015, 100), z) for line in others)).mean()
    edges = [LYMAN_LIMIT, others[0][0], alpha[0]]
    return np.take([0, lower, upper, 1], np.searchsorted(edges, wavelength))


def _depth(line: tuple[float, float], wavelength: Floats, z: float | Floats) -> Floats:
    return line[1] * (wavelength * (1 + z) / line[0]) ** 3.46
