"""How many sources the X-ray sky holds within an area curve, to check a catalogue against."""

from dataclasses import replace

import numpy as np

from xcore.arrays import Floats
from xcore.data.surveys.area import AreaCurve
from xcore.physics.cosmology import Cosmology
from xcore.physics.published.luminosity_functions import LADE
from xcore.physics.spectrum import Spectrum

_STEP = 0.02  # dex
_LOG_FLUX = np.arange(-18.0, -6.0, _STEP)
_INDICES = (1.4, 1.9)  # of the X-ray background and of unabsorbed AGN; any band lies between


def sources_per_dex(log_flux: Floats) -> Floats:
    """The 0.5–2 keV number counts of Georgakakis et al. (2008), per deg²."""
    above_break = log_flux + 14.04
    return 367 * 10 ** np.minimum(-0.58 * above_break, -1.5 * above_break)


def sky_sources(curve: AreaCurve, spectrum: Spectrum) -> float:
    """What the number counts put within a curve."""
    per_dex = sources_per_dex(_LOG_FLUX)
    return float(_STEP * per_dex @ curve(_LOG_FLUX + band_shift(spectrum, (0.5, 2.0))))


def band_shift(spectrum: Spectrum, band: tuple[float, float]) -> float:
    """The log flux in the spectrum's own band, less that in ``band``."""
    return float(np.log10(spectrum.energy_flux(spectrum.band) / spectrum.energy_flux(band)))


def plausible_numbers(
    curve: AreaCurve, spectrum: Spectrum, z: Floats, log_lx: Floats
) -> tuple[float, float]:
    """The least and the most that a complete catalogue should hold, on average.

    The least counts only the redshifts and luminosities that the sources span, so it holds for a
    sample of distant or luminous AGN too.
    """
    least, most = sorted(sky_sources(curve, replace(spectrum, photon_index=i)) for i in _INDICES)
    known = np.isfinite(z)
    if not known.any():
        return least, most
    nodes, cosmology, log_flux = np.geomspace(0.003, 7, 100)[:, None], Cosmology(), _LOG_FLUX[::5]
    luminosities = log_flux - np.log10(spectrum.flux_per_luminosity(nodes, cosmology))
    numbers = 10 ** LADE(log_lx=luminosities, z=nodes) * curve(log_flux)
    numbers *= nodes * cosmology.volume_element(nodes)
    spanned = (z[known].min() <= nodes) & (nodes <= z[known].max())
    spanned = (
        spanned & (log_lx[known].min() <= luminosities) & (luminosities <= log_lx[known].max())
    )
    return least * float(numbers[spanned].sum() / (numbers.sum() + 1e-300)), most
