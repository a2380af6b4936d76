"""From significant pixels to point sources, brightest first."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from xcore.arrays import Floats
from xcore.imaging.apertures import strips
from xcore.imaging.psf import EXCLUSION, Profile
from xcore.imaging.sources.search import Search
from xcore.physics.detection import false_probability

# A real PSF departs from the King profile, so a brighter source's light is counted twice over
# before a neighbour is believed.
WING_MARGIN = 2.0
# A source is masked out to where its light is this fraction of the background.
_FAINT_WING = 0.1
_MAX_MASK = 30  # aperture radii
_FIT_RADIUS = 1.5  # aperture radii
_FIT_STEPS = 30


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

    ``scene`` is the background per pixel. The sources' light is added to it, in place.
    """
    rows, columns, counts, blank = search.significant(scene, threshold)
    counts = counts.astype(float)
    order = np.argsort(counts - blank - counts * np.log(counts / blank), kind="stable")
    place, counts, blank = np.c_[columns, rows][order], counts[order], blank[order].astype(float)
    background, radii = scene[rows, columns][order], search.radius(rows, columns)[order]
    tree, alive, wings = KDTree(place), np.ones(len(place), bool), np.zeros(len(place))
    peaks, index = [], 0
    profile = search.maps.psf.profile
    while index < len(alive) and alive[index := index + int(alive[index:].argmax())]:
        column, row = place[index]
        radius = max(float(radii[index]), 1.0)
        photons = (counts[index] - blank[index] - wings[index]) / profile.eef
        x, y, error = _centre(search, scene, column, row, radius, photons, counts[index])
        mask_radius = _mask_radius(search, x, y, radius, photons, background[index])
        chance = float(false_probability(counts[index], blank[index] + wings[index]))
        peaks.append(ImagePeak(x, y, error, radius, mask_radius, photons, chance))
        _add_light(scene, peaks[-1], profile)
        near = np.array(tree.query_ball_point((x, y), mask_radius + radius), int)
        near = near[alive[near]]
        offset = np.hypot(*(place[near] - (x, y)).T) / radius
        wings[near] += photons * np.interp(offset, *_spill(profile))
        explained = false_probability(counts[near], blank[near] + WING_MARGIN * wings[near])
        alive[near] = (explained < threshold) & (offset > 1)
        alive[index] = False
    return peaks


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


def _centre(
    search: Search,
    scene: Floats,
    column: int,
    row: int,
    radius: float,
    photons: float,
    total: float,
) -> tuple[float, float, float]:
    """The maximum-likelihood position over the ``scene`` of everything else, and its error.

    ``total`` is the counts in the aperture on that pixel.
    """
    maps, profile = search.maps, search.maps.psf.profile
    window, dx, dy = _window(scene.shape, column, row, _FIT_RADIUS * radius + 1)
    usable = search.usable[window]
    place, counts = (dx + 1j * dy)[usable], maps.counts[window][usable]
    others = scene[window][usable] + 1e-30
    time = maps.exposure[window][usable] / maps.exposure[row, column]
    # A pixel's own width blurs the profile.
    core = float(np.sqrt(profile.core(radius) ** 2 + profile.slope / 6))
    centre, amplitude = 0j, photons
    for _ in range(_FIT_STEPS):
        squared = np.abs(place - centre) ** 2
        shape = time * profile.brightness(squared, core)
        own = counts * shape / (shape + others / amplitude)
        amplitude, pull = own.sum() / shape.sum(), 1 / (core**2 + squared)
        # Subtracting the model keeps an edge or a hole from pushing the source away.
        step = ((own - amplitude * shape) * pull) @ (place - centre) / (own @ pull)
        centre += step
        if abs(step) < 0.02 * core / np.sqrt(photons):
            break
    if abs(centre) > 1.5 * radius:  # drawn away by a neighbour
        centre = 0j
    # The background helps to make a faint peak, so 1.5σ of it does not count towards precision.
    noise = 1.5 * np.sqrt(max(total - photons * profile.eef, 0)) / profile.eef
    light = max(photons - noise, photons / 2) * shape
    information = 2 * profile.slope**2 * np.sum((light * pull) ** 2 * squared / (light + others))
    error = min(max(information, 1e-30) ** -0.5, radius)
    return column + centre.real, row + centre.imag, float(error)


def _mask_radius(
    search: Search, x: float, y: float, radius: float, photons: float, background: float
) -> float:
    """1.5 times the 90 % radius, or further where the wings still show above the background."""
    psf = search.maps.psf
    core = psf.profile.core(radius)
    contrast = photons * psf.profile.brightness(0.0, core) / max(_FAINT_WING * background, 1e-30)
    wing = core * np.sqrt(max(contrast ** (1 / psf.profile.slope) - 1, 0))
    least = EXCLUSION * psf.radius_90(np.array([x]), np.array([y]))[0] / search.maps.grid.scale
    return float(np.fmax(least, np.clip(wing, radius, _MAX_MASK * radius)))
