"""Searching in turns for the sources and for the background that they leave."""

from typing import NamedTuple

import numpy as np

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.imaging.background import smooth_background, smoothing_scale
from xcore.imaging.maps import SOURCE, Maps
from xcore.imaging.sources.peaks import ImagePeak, find_peaks, peak_columns
from xcore.imaging.sources.search import NEVER, Search
from xcore.kernels import _apertures

# Sources are cut from the background at this looser threshold, or a marginal one would raise its
# own background and be missed.
_CANDIDATE = 1e-4
_PASSES = 2  # the first search is over a background that still holds the sources


class Located(NamedTuple):
    """The ``peaks``; per aperture, the background ``expected`` and the counts ``needed``; and the
    ``background`` per pixel that those are for."""

    peaks: list[ImagePeak]
    expected: Floats
    needed: Integers
    background: Floats


def locate_sources(search: Search, threshold: float, scale: float | None = None) -> Located:
    """Search over the field's background map, or one smoothed by ``scale`` arcsec."""
    if search.maps.background is not None:
        return _find(search, search.maps.background, threshold)
    candidates: list[ImagePeak] = []
    for _ in range(_PASSES):
        background = background_without(candidates, search, scale)
        candidates = _find(search, background, max(threshold, _CANDIDATE)).peaks
    return _find(search, background_without(candidates, search, scale), threshold)


def background_without(sources: list[ImagePeak], search: Search, scale: float | None) -> Floats:
    """Expected counts per pixel, from the pixels outside these sources' masks."""
    maps, radius = search.maps, float(np.median(search.radius[search.searched][::7]))
    sigma = scale / maps.grid.scale if scale else smoothing_scale(maps, search.usable, radius)
    return smooth_background(maps, search.usable & _away_from(sources, maps), sigma)


def _find(search: Search, background: Floats, threshold: float) -> Located:
    expected = search.sums(background)
    needed = search.needed(expected, threshold)
    if needed.min() == NEVER:
        raise InputError(f"{search.maps.origin}: the background is 0 wherever there is exposure.")
    peaks = find_peaks(search, background, expected, needed, threshold)
    return Located(peaks, expected, needed, background)


def _away_from(peaks: list[ImagePeak], maps: Maps) -> Booleans:
    status, found = np.zeros(maps.grid.shape, np.uint8), peak_columns(peaks)
    _apertures.paint(status, found["x"], found["y"], found["mask_radius"], SOURCE)
    return status == 0
