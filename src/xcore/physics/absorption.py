"""Photoelectric absorption by the Galaxy's gas."""

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats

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

    σ = (c0 + c1 E + c2 E²) E⁻³ × 10⁻²⁴. The fit covers 0.03 to 10 keV; its end ranges are
    continued beyond, where Galactic gas is opaque or transparent.
    """
    e = np.asarray(energy, float)
    index = np.maximum(np.searchsorted(_RANGES[:, 0], e, side="right") - 1, 0)
    c0, c1, c2 = (_RANGES[index, k] for k in (1, 2, 3))
    return (c0 + c1 * e + c2 * e**2) / e**3 * 1e-24


def transmission(energy: ArrayLike, n_h: float) -> Floats:
    """The fraction of photons of ``energy`` (keV) that cross a column ``n_h`` (cm⁻²)."""
    return np.exp(-n_h * cross_section(energy))
