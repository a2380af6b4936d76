"""A background map from the counts that lie away from sources."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.ndimage import gaussian_filter

from xcore.arrays import Booleans, Floats, Integers
from xcore.imaging.apertures import strips
from xcore.imaging.maps import Maps

# The default kernel holds at least this many apertures and counts, so that the map's noise is
# small beside an aperture's.
_APERTURES, _COUNTS = 100, 1000
# The share of a four times wider kernel, which takes over inside holes.
_WIDE = 0.01


def smoothing_scale(maps: Maps, usable: Booleans, radius: float) -> float:
    """The default Gaussian σ in pixels, for apertures of a typical ``radius`` in pixels."""
    lit = np.count_nonzero(np.logical_and(maps.counts, usable)) or 1
    area = max(_APERTURES * np.pi * radius**2, _COUNTS * np.count_nonzero(usable) / lit)
    return float(np.sqrt(area / (4 * np.pi)))


def smooth_background(maps: Maps, clean: Booleans, sigma: float) -> Floats:
    """Expected counts per pixel: the ``clean`` pixels' smoothed count rate, times exposure."""
    block = max(1, int(min(sigma / 3, min(maps.grid.shape) / 4)))
    clean = clean if clean.any() else maps.usable()  # sources may cover a small image
    counts, time = (binned(layer, clean, block) for layer in (maps.counts, maps.exposure))
    if not counts.any():
        counts = time / time.sum()  # one count in all, which is the most that no counts suggest

    for values in (counts, time):  # in place, since with small blocks these are large
        floor = _WIDE**3 * values.mean()
        far = gaussian_filter(values, 4 * sigma / block, mode="constant")
        far *= _WIDE
        gaussian_filter(values, sigma / block, mode="constant", output=values)
        values += far
        values += floor
        del far
    rate = np.divide(counts, time, out=counts).astype(np.float32)
    del counts, time, values, clean
    height, width = maps.grid.shape
    background = np.empty((height, width), np.float32)
    for rows in strips(height):
        strip = _stretched(rate, block, np.arange(height)[rows], 0)
        background[rows] = _stretched(strip, block, np.arange(width), 1) * maps.exposure[rows]
    return background


def binned(values: np.ndarray, keep: Booleans, block: int, dtype: DTypeLike = float) -> np.ndarray:
    """Sums of the kept values over squares of side ``block``."""
    sums = np.zeros([-(-size // block) for size in values.shape], dtype)
    for row, start in zip(sums, range(0, len(values), block), strict=True):
        rows = slice(start, start + block)
        line = (values[rows] * keep[rows]).sum(axis=0, dtype=dtype)
        for first in range(block):  # several times faster than np.add.reduceat for small blocks
            row[: len(line[first::block])] += line[first::block]
    return sums


def _stretched(coarse: Floats, block: int, pixels: Integers, axis: int) -> Floats:
    """Linear interpolation along one axis, from the centres of blocks to these pixels."""
    last = coarse.shape[axis] - 1
    place = np.clip((pixels + 0.5) / block - 0.5, 0, last)
    below = place.astype(int)
    start = coarse.take(below, axis)
    fine = coarse.take(np.minimum(below + 1, last), axis) - start
    fine *= np.expand_dims((place - below).astype(np.float32), 1 - axis)
    fine += start
    return fine
