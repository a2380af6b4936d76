"""A background map from the counts that lie away from sources."""

import numpy as np
from scipy.ndimage import gaussian_filter

from xcore.arrays import Booleans, Floats
from xcore.errors import InputError
from xcore.imaging.maps import Maps

# The default kernel holds at least this many apertures and counts, so that the map's noise is
# small beside an aperture's.
_APERTURES, _COUNTS = 100, 1000
# The share of a four times wider kernel, which takes over inside holes.
_WIDE = 0.01


def smoothing_scale(maps: Maps, usable: Booleans, radius: float) -> float:
    """The default Gaussian σ in pixels, for apertures of a typical ``radius`` in pixels."""
    lit = np.count_nonzero(maps.counts[usable]) or 1
    area = max(_APERTURES * np.pi * radius**2, _COUNTS * np.count_nonzero(usable) / lit)
    return float(np.sqrt(area / (4 * np.pi)))


def smooth_background(maps: Maps, clean: Booleans, sigma: float) -> Floats:
    """Expected counts per pixel: the ``clean`` pixels' smoothed count rate, times exposure."""
    block = max(1, int(min(sigma / 3, min(maps.grid.shape) / 4)))
    counts, time = (binned(layer, clean, block) for layer in (maps.counts, maps.exposure))
    if not counts.any():
        raise InputError(
            f"{maps.origin}: has no counts away from its sources and masked pixels, so the "
            "background cannot be measured. Give a background map."
        )

    def smoothed(values: Floats) -> Floats:
        near, far = (gaussian_filter(values, k * sigma / block, mode="constant") for k in (1, 4))
        return near + _WIDE * far + _WIDE**3 * values.mean()

    rate = (smoothed(counts) / smoothed(time)).astype(np.float32)
    for axis in (1, 0):
        rate = _stretched(rate, block, maps.grid.shape[axis], axis)
    rate *= maps.exposure
    return rate


def binned(values: np.ndarray, keep: Booleans, block: int) -> Floats:
    """Sums of the kept values over squares of side ``block``."""
    rows = [
        (values[start : start + block] * keep[start : start + block]).sum(axis=0, dtype=float)
        for start in range(0, len(values), block)
    ]
    return np.add.reduceat(rows, np.arange(0, values.shape[1], block), axis=1)


def _stretched(coarse: Floats, block: int, size: int, axis: int) -> Floats:
    """Linear interpolation along one axis, from the centres of blocks to every pixel."""
    last = coarse.shape[axis] - 1
    place = np.clip((np.arange(size) + 0.5) / block - 0.5, 0, last)
    below = place.astype(int)
    fine = np.diff(coarse, axis=axis, append=0 * coarse.take([0], axis)).take(below, axis)
    fine *= np.expand_dims((place - below).astype(np.float32), 1 - axis)
    fine += coarse.take(below, axis)
    return fine
