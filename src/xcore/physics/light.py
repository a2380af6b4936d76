"""Constants and conversions for ultraviolet to infrared photometry."""

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.physics.cosmology import CM_PER_MPC, Cosmology

LIGHT_SPEED = 2.99792458e18  # Å/s
SOLAR_LUMINOSITY = 3.828e33  # erg/s
MICROJANSKY = 1e-29  # erg/s/cm²/Hz
AB_MICROJANSKY = 23.9  # the AB magnitude of 1 µJy
AREA_AT_10_PC = 4 * np.pi * (1e-5 * CM_PER_MPC) ** 2  # cm²


def luminosity_per_flux(z: ArrayLike, cosmology: Cosmology) -> Floats:
    """L_ν in L☉/Hz at λ / (1 + z) for each µJy observed at λ: 4π d_L² / (1 + z)."""
    area = 4 * np.pi * (cosmology.luminosity_distance(z) * CM_PER_MPC) ** 2
    return area / np.add(1.0, z) * (MICROJANSKY / SOLAR_LUMINOSITY)


def absolute_magnitude(luminosity: ArrayLike) -> Floats:
    """The absolute AB magnitude of L_ν in L☉/Hz."""
    flux = np.multiply(luminosity, SOLAR_LUMINOSITY / AREA_AT_10_PC / MICROJANSKY)
    return AB_MICROJANSKY - 2.5 * np.log10(flux)
