"""Searching in turns for the sources and for the background that they leave."""

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.imaging.background import smooth_background, smoothing_scale
from xcore.imaging.maps import SOURCE, Maps
from xcore.imaging.sources.peaks import ImagePeak, find_peaks, peak_columns
from xcore.imaging.sources.search import Search
from xcore.kernels import _apertures

# Sources are cut from the background at this looser threshold, or a marginal one would raise its
# own background and be missed.
_CANDIDATE = 1e-4
_PASSES = 2  # the first search is over a background that still holds the sources


def locate_sources(search: Search, threshold: float) -> list[ImagePeak]:
    """The sources over the `blank_sky`."""
    return find_peaks(search, blank_sky(search, threshold), threshold)


def blank_sky(search: Search, threshold: float, scale: float | None = None) -> Floats:
    """A copy of the field's background map, or a new one that is smoothed by ``scale`` arcsec."""
    if search.maps.background is not None:
        return search.maps.background.copy()
    candidates: list[ImagePeak] = []
    loose = max(threshold, _CANDIDATE)
    for _ in range(_PASSES):
        candidates = find_peaks(search, background_without(candidates, search, scale), loose)
    return background_without(candidates, search, scale)


def background_without(sources: list[ImagePeak], search: Search, scale: float | None) -> Floats:
    """Expected counts per pixel, from the pixels outside these sources' masks."""
    maps, radius = search.maps, search.typical_radius
    sigma = scale / maps.grid.scale if scale else smoothing_scale(maps, search.usable, radius)
    return smooth_background(maps, search.usable & _away_from(sources, maps), sigma)


def _away_from(peaks: list[ImagePeak], maps: Maps) -> Booleans:
    status, found = np.zeros(maps.grid.shape, np.uint8), peak_columns(peaks)
    _apertures.paint(status, found["x"], found["y"], found["mask_radius"], SOURCE)
    return status == 0
