"""From a rest-frame 2–10 keV luminosity to the flux in an observed band."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.physics.cosmology import CM_PER_MPC, Cosmology, CosmologyLike
from xcore.physics.gas.instruments import GENERIC, band_weights

LUMINOSITY_BAND = (2.0, 10.0)


@dataclass(frozen=True, kw_only=True)
class Spectrum:
    """A power law of ``photon_index`` Γ, observed in ``band`` (keV).

    ``arf`` is the shape of the instrument's area, which matters only for absorbed AGN:
    ``"chandra"``, ``"xmm"``, ``"erosita"``, ``"generic"``, or the curve that `xcore ecf` prints.

    Examples
    --------
    >>> spectrum = xcore.Spectrum(band=(2, 7), photon_index=1.4)
    >>> print(f"{1e43 * spectrum.flux_per_luminosity(1.0, xcore.Cosmology()):.1e}")
    2.0e-15
    """

    band: tuple[float, float] = (0.5, 2.0)
    photon_index: float = 1.9
    arf: str = field(default=GENERIC, repr=False)

    def __post_init__(self) -> None:
        if len(self.band) != 2 or not 0 < self.band[0] < self.band[1] <= 200:
            raise InputError(f"band is {self.band}: give two rising energies in keV, as 0.5, 2.")
        if not -1 < self.photon_index <= 5:
            raise InputError(
                f"photon_index is {self.photon_index}: give Γ of N(E) ∝ E^−Γ, such as 1.9."
            )
        object.__setattr__(self, "band", (float(self.band[0]), float(self.band[1])))
        if self.arf != GENERIC:
            band_weights(self.arf, self.band)

    def energy_flux(self, band: tuple[float, float]) -> float:
        """∫ E^(1 − Γ) dE over ``band``; the ratio of two converts a flux between bands."""
        slope = 2.0 - self.photon_index
        width = np.log(band[1] / band[0])
        return float(band[0] ** slope * (np.expm1(slope * width) / slope if slope else width))

    def flux_per_luminosity(self, z: ArrayLike, cosmology: CosmologyLike) -> Floats:
        """Observed-band flux (erg/cm²/s) per unit rest-frame 2–10 keV luminosity (erg/s)."""
        band_ratio = self.energy_flux(self.band) / self.energy_flux(LUMINOSITY_BAND)
        k_correction = np.add(1.0, z) ** (2.0 - self.photon_index)
        sphere = 4 * np.pi * (Cosmology.of(cosmology).luminosity_distance(z) * CM_PER_MPC) ** 2
        return band_ratio * k_correction / sphere
