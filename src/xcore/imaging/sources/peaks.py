"""From significant pixels to point sources, brightest first."""

from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from xcore.arrays import Floats, Integers
from xcore.imaging.apertures import strips
from xcore.imaging.psf import EXCLUSION, Profile
from xcore.imaging.sources.centres import FIT_RADIUS, FURTHEST, centres
from xcore.imaging.sources.search import Search
from xcore.physics.detection import false_probability

# A real PSF departs from the King profile, so a brighter source's light is counted twice over
# before a neighbour is believed.
WING_MARGIN = 2.0
# A source is masked out to where its light is this fraction of the background.
_FAINT_WING = 0.1
_MAX_MASK = 30  # aperture radii
_AHEAD = 256  # apertures, among which those that can be fitted together are sought


class ImagePeak(NamedTuple):
    """A source, in pixels. ``photons`` is its total; ``error`` is 1σ along each axis, and
    ``radius`` is its aperture's."""

    x: float
    y: float
    error: float
    radius: float
    mask_radius: float
    photons: float
    false_probability: float


def peak_columns(peaks: list[ImagePeak]) -> dict[str, Floats]:
    """Each of `ImagePeak`'s fields as an array."""
    values = np.reshape(peaks, (len(peaks), len(ImagePeak._fields))).T.copy()
    return dict(zip(ImagePeak._fields, values, strict=True))


def find_peaks(search: Search, scene: Floats, threshold: float) -> list[ImagePeak]:
    """The sources that explain every aperture that passes the ``threshold``.

    ``scene`` is the background per pixel. The sources' light is added to it, in place. Sources
    too far apart to affect each other are fitted together, as they would be one by one.
    """
    apertures, peaks = _Apertures(search, scene, threshold), {}
    while len(chosen := apertures.next_apart()):
        found = apertures.fitted(chosen, scene)
        for index, values in zip(chosen.tolist(), np.transpose(found).tolist(), strict=True):
            peaks[index] = ImagePeak(*values)
            _add_light(scene, peaks[index], search.maps.psf.profile)
        apertures.explain(chosen, found)
    return [peaks[index] for index in sorted(peaks)]


class _Apertures:
    """Those that pass, most significant first. One is ``alive`` until the ``wings`` of the sources
    that have been found explain it."""

    def __init__(self, search: Search, scene: Floats, threshold: float) -> None:
        rows, columns, counts, blank = search.significant(scene, threshold)
        counts = counts.astype(float)
        order = np.argsort(counts - blank - counts * np.log(counts / blank), kind="stable")
        self.search, self.threshold, self.profile = search, threshold, search.maps.psf.profile
        self.row, self.column = rows[order], columns[order]
        self.counts, self.blank = counts[order], blank[order].astype(float)
        self.background = scene[self.row, self.column]
        self.radius = np.maximum(search.radius(self.row, self.column), 1.0)
        self.tree = KDTree(np.c_[self.column, self.row], balanced_tree=False)
        self.alive, self.wings = np.ones(len(order), bool), np.zeros(len(order))
        self._first = 0

    def _photons(self, some: Integers) -> Floats:
        return (self.counts[some] - self.blank[some] - self.wings[some]) / self.profile.eef

    def next_apart(self) -> Integers:
        """The first that is alive, and those soon after it that meet no earlier one's light."""
        if not self.alive[self._first :].any():
            return np.empty(0, int)
        self._first += int(self.alive[self._first :].argmax())
        some = self._first + np.flatnonzero(self.alive[self._first :][: 50 * _AHEAD])[:_AHEAD]
        x, y, radius = self.column[some] + 0.0, self.row[some] + 0.0, self.radius[some]
        mask = _mask_radii(self.search, x, y, radius, self._photons(some), self.background[some])
        x, y, fit = np.array([x, y, FIT_RADIUS * radius + 2], np.float32)
        light = (mask + (FURTHEST + 1) * radius + 2).astype(np.float32)
        meets = np.maximum(np.abs(x[:, None] - x), np.abs(y[:, None] - y)) < light[:, None] + fit
        return some[(meets | meets.T).argmax(axis=1) == np.arange(len(some))]

    def fitted(self, some: Integers, scene: Floats) -> Any:
        """An `ImagePeak` of arrays, for sources in these apertures."""
        radius, photons, counts = self.radius[some], self._photons(some), self.counts[some]
        pixel = self.column[some], self.row[some]
        x, y, error = centres(self.search, scene, *pixel, radius, photons, counts)
        mask = _mask_radii(self.search, x, y, radius, photons, self.background[some])
        chance = false_probability(counts, self.blank[some] + self.wings[some])
        return ImagePeak(*np.array([x, y, error, radius, mask, photons, chance]))

    def explain(self, some: Integers, peaks: Any) -> None:
        """Allow for the light of the ``peaks`` that were `fitted` there."""
        self.alive[some] = False
        places, reach = np.c_[peaks.x, peaks.y], peaks.mask_radius + peaks.radius
        lists = self.tree.query_ball_point(places, reach, return_sorted=False)
        own = np.repeat(np.arange(len(some)), [len(each) for each in lists])
        near = np.fromiter(chain.from_iterable(lists), int, len(own))
        near, own = near[self.alive[near]], own[self.alive[near]]
        offset = np.hypot(*(self.tree.data[near] - places[own]).T) / peaks.radius[own]
        np.add.at(self.wings, near, peaks.photons[own] * np.interp(offset, *_spill(self.profile)))
        blank = self.blank[near] + WING_MARGIN * self.wings[near]
        passes = false_probability(self.counts[near], blank) < self.threshold
        self.alive[near[~(passes & (offset > 1))]] = False


def _add_light(scene: Floats, peak: ImagePeak, profile: Profile) -> None:
    window, dx, dy = _window(scene.shape, peak.x, peak.y, peak.mask_radius)
    core = profile.core(peak.radius)
    for rows in strips(len(dy)):
        scene[window][rows] += peak.photons * profile.brightness(dx**2 + dy[rows] ** 2, core)


@cache
def _spill(profile: Profile) -> tuple[Floats, Floats]:
    """Offsets in aperture radii, and the fraction of a source in an aperture at each."""
    offset = np.geomspace(0.9, 2 * _MAX_MASK, 80)
    ring = np.sqrt((np.arange(64) + 0.5) / 64)[:, None, None]
    angle = np.pi * (np.arange(32)[:, None] + 0.5) / 32
    squared = offset**2 + ring**2 - 2 * offset * ring * np.cos(angle)
    return offset, np.pi * profile.brightness(squared, profile.core(1.0)).mean(axis=(0, 1))


def _window(
    shape: tuple[int, ...], x: float, y: float, radius: float
) -> tuple[tuple[slice, slice], Floats, Floats]:
    """The square around a position, and its pixels' offsets along x and y."""
    rows, columns = (
        slice(max(int(centre - radius), 0), min(int(centre + radius) + 2, size))
        for centre, size in zip((y, x), shape, strict=True)
    )
    dx, dy = np.arange(columns.start, columns.stop) - x, np.arange(rows.start, rows.stop) - y
    return (rows, columns), dx[None, :], dy[:, None]


def _mask_radii(
    search: Search, x: Floats, y: Floats, radius: Floats, photons: Floats, background: Floats
) -> Floats:
    """1.5 times the 90 % radius, or further where the wings still show above the background."""
    psf = search.maps.psf
    core = psf.profile.core(radius)
    faint = np.maximum(_FAINT_WING * background, 1e-30)
    contrast = photons * psf.profile.brightness(0.0, core) / faint
    wing = core * np.sqrt(np.maximum(contrast ** (1 / psf.profile.slope) - 1, 0))
    least = EXCLUSION * psf.radius_90(x, y) / search.maps.grid.scale
    return np.fmax(least, np.clip(wing, radius, _MAX_MASK * radius))
