"""A background map from the counts that lie away from sources."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.ndimage import gaussian_filter

from xcore.arrays import Booleans, Floats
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
    clean = clean if clean.any() else maps.usable()  # sources may cover a small image
    counts, time = (binned(layer, clean, block) for layer in (maps.counts, maps.exposure))
    if not counts.any():
        counts = time / time.sum()  # one count in all, which is the most that no counts suggest

    def smoothed(values: Floats) -> Floats:
        near, far = (gaussian_filter(values, k * sigma / block, mode="constant") for k in (1, 4))
        return near + _WIDE * far + _WIDE**3 * values.mean()

    rate = (smoothed(counts) / smoothed(time)).astype(np.float32)
    for axis in (1, 0):
        rate = _stretched(rate, block, maps.grid.shape[axis], axis)
    rate *= maps.exposure
    return rate


def binned(values: np.ndarray, keep: Booleans, block: int, dtype: DTypeLike = float) -> np.ndarray:
    """Sums of the kept values over squares of side ``block``."""
    sums = np.zeros([-(-size // block) for size in values.shape], dtype)
    for row, start in zip(sums, range(0, len(values), block), strict=True):
        rows = slice(start, start + block)
        line = (values[rows] * keep[rows]).sum(axis=0, dtype=dtype)
        for first in range(block):  # several times faster than np.add.reduceat for small blocks
            row[: len(line[first::block])] += line[first::block]
    return sums


def _stretched(coarse: Floats, block: int, size: int, axis: int) -> Floats:
    """Linear interpolation along one axis, from the centres of blocks to every pixel."""
    last = coarse.shape[axis] - 1
    place = np.clip((np.arange(size) + 0.5) / block - 0.5, 0, last)
    below = place.astype(int)
    fine = np.diff(coarse, axis=axis, append=0 * coarse.take([0], axis)).take(below, axis)
    fine *= np.expand_dims((place - below).astype(np.float32), 1 - axis)
    fine += coarse.take(below, axis)
    return fine
