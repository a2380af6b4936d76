"""Photoelectric absorption by cold gas, and the spectrum of an AGN behind it."""

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats

_THOMSON, _ELECTRONS = 6.6525e-25, 1.21  # cm², and electrons per hydrogen atom
# Morrison & McCammon (1983): each range's lowest energy in keV, then c0, c1 and c2.
_RANGES = np.array(
    [
        [0.030, 17.3, 608.1, -2150.0],
        [0.100, 34.6, 267.9, -476.1],
        [0.284, 78.1, 18.8, 4.3],
        [0.400, 71.4, 66.8, -51.4],
        [0.532, 95.5, 145.8, -61.1],
        [0.707, 308.9, -380.6, 294.0],
        [0.867, 120.6, 169.3, -47.7],
        [1.303, 141.3, 146.8, -31.5],
        [1.840, 202.7, 104.7, -17.0],
        [2.471, 342.7, 18.7, 0.0],
        [3.210, 352.2, 18.7, 0.0],
        [4.038, 433.9, -2.4, 0.75],
        [7.111, 629.0, 30.9, 0.0],
        [8.331, 701.2, 25.2, 0.0],
    ]
)


def cross_section(energy: ArrayLike) -> Floats:
    """Cross-section per hydrogen atom, cm², at ``energy`` in keV (Morrison & McCammon 1983).

    σ = (c0 + c1 E + c2 E²) E⁻³ × 10⁻²⁴. The fit covers 0.03 to 10 keV; it is continued
    below that, and falls as E⁻³ above.
    """
    e = np.asarray(energy, float)
    index = np.maximum(np.searchsorted(_RANGES[:, 0], e, side="right") - 1, 0)
    c0, c1, c2 = (_RANGES[index, k] for k in (1, 2, 3))
    return (c0 + c1 * np.minimum(e, 10.0) + c2 * e**2) / e**3 * 1e-24


def transmission(energy: ArrayLike, n_h: float) -> Floats:
    """The fraction of photons of ``energy`` (keV) that cross a column ``n_h`` (cm⁻²)."""
    return np.exp(-n_h * cross_section(energy))


def agn_photons(
    energy: ArrayLike, log_nh: ArrayLike, photon_index: float, scattered: float
) -> Floats:
    """Photons per keV at a rest-frame ``energy``, from a power law E^−Γ that is cut off at 300 keV.

    The gas absorbs and Compton-scatters all but a ``scattered`` share.
    """
    e = np.asarray(energy, float)
    removing = cross_section(e) + _ELECTRONS * _klein_nishina(e)
    direct = np.exp(-(10 ** np.asarray(log_nh, float)) * removing)
    return _power_law(e, photon_index) * ((1 - scattered) * direct + scattered)


def reflected_photons(energy: ArrayLike, photon_index: float) -> Floats:
    """Those that a cold slab adds at a strength R of 1, in a form fitted to XSPEC's pexrav."""
    e = np.asarray(energy, float)
    absorbing = cross_section(e)
    escape = np.sqrt(absorbing / (absorbing + 0.87 * _ELECTRONS * _klein_nishina(e)))
    return _power_law(e, photon_index) * 1.55 * (1 - escape) / (1 + escape) / (1 + (e / 70) ** 3.0)


def _power_law(energy: Floats, photon_index: float) -> Floats:
    return energy**-photon_index * np.exp(-energy / 300)


def _klein_nishina(energy: Floats) -> Floats:
    x = np.maximum(energy / 511.0, 1e-3)  # below that the terms cancel, and it is Thomson's
    ln = np.log1p(2 * x)
    first = (1 + x) / x**3 * (2 * x * (1 + x) / (1 + 2 * x) - ln)
    return 0.75 * _THOMSON * (first + ln / (2 * x) - (1 + 3 * x) / (1 + 2 * x) ** 2)
