"""Measuring apertures on one field's maps, and the flags that say which can be used."""

import math
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from xcore.arrays import Booleans, Floats, Integers
from xcore.data.samples import blanks
from xcore.errors import InputError
from xcore.imaging.maps import Maps
from xcore.imaging.psf import EXCLUSION, MAX_RADIUS
from xcore.inference.executors import local_threads, run_jobs
from xcore.kernels import _apertures

#: The default annulus has this many times the aperture's area.
ANNULUS_AREA = 30
_CHUNK = 8192  # apertures per job
_STRIP = 64  # image rows per job


class Flag(IntFlag):
    """The bits of the ``flag`` column. A row is usable where it is 0."""

    #: The aperture is partly or wholly off the image.
    OFF_IMAGE = 1
    #: It holds an unexposed pixel, or its exposure is below the minimum.
    LOW_EXPOSURE = 2
    #: It holds a masked or NaN pixel.
    MASKED = 4
    #: It is close to a detection that is not its own.
    NEAR_SOURCE = blanks.NEAR_SOURCE
    #: The map has no background there, or less of the annulus is left than the aperture's area.
    NO_BACKGROUND = 16
    #: It has no radius, or holds no pixel's centre.
    NO_APERTURE = 32
    #: The row's ra or dec is blank.
    NO_POSITION = 64
    #: It lies on a field that could not be read.
    UNREADABLE = 128

    @property
    def words(self) -> str:
        """The name, as plain words."""
        return str(self.name).lower().replace("_", " ")


class CircleSums(NamedTuple):
    """Sums over each aperture's usable pixels, then the numbers of its pixels of each kind."""

    counts: Floats
    background: Floats
    summed_exposure: Floats
    enclosed: Floats
    enclosed_exposure: Floats
    pixels: Floats
    outside: Floats
    masked: Floats
    unexposed: Floats


def pixel_radii(maps: Maps, radius: Floats) -> Floats:
    """Radii in arcsec as pixels, 0 where there is none."""
    pixels = np.where(radius > 0, radius / maps.grid.scale, 0.0)
    if pixels.max(initial=0) > MAX_RADIUS:
        raise InputError(
            f"{maps.origin}: a radius of {np.nanmax(radius):g}″ is {pixels.max():.0f} pixels, and "
            f"the limit is {MAX_RADIUS}. Check its unit, or bin the image."
        )
    return pixels


def default_annulus(radius: Floats, radius_90: Floats) -> tuple[Floats, Floats]:
    """Inner and outer radii that keep a source's own light out of its background."""
    inner = np.maximum(EXCLUSION * radius_90, EXCLUSION * radius)
    return inner, np.sqrt(inner**2 + ANNULUS_AREA * radius**2)


def measure(
    maps: Maps,
    x: Floats,
    y: Floats,
    radius: Floats,
    annulus: tuple[Floats, Floats] | None = None,
    *,
    jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """A galaxy table's X-ray columns at pixel positions, for radii in arcsec.

    The background is from the ``annulus`` (inner and outer radii) if given, else from the map.
    """
    unmoved = np.zeros((len(x), 1, 2), np.int32)
    copies = measure_copies(maps, x, y, radius, annulus, unmoved, jobs)
    return {name: values[:, 0] for name, values in copies.items()}


def measure_copies(
    maps: Maps,
    x: Floats,
    y: Floats,
    radius: Floats,
    annulus: tuple[Floats, Floats] | None,
    shifts: Integers,
    jobs: int | None,
) -> dict[str, np.ndarray]:
    """`measure` as [aperture, copy], for copies that are moved by whole pixels along x and y.

    ``eef`` and ``radius`` are the first copy's alone.
    """
    pixels = pixel_radii(maps, radius)
    ring = [np.nan_to_num(edge / maps.grid.scale) for edge in annulus or ()]

    def part(rows: Integers) -> dict[str, np.ndarray]:
        return _columns(maps, x[rows], y[rows], pixels[rows], [r[rows] for r in ring], shifts[rows])

    def fill(start: int) -> None:
        rows = order[start : start + _CHUNK]
        for name, values in part(rows).items():
            columns[name][rows] = values

    order = cache_order(maps.grid.shape, x, y)
    columns = {n: np.empty((len(x), v.shape[1]), v.dtype) for n, v in part(order[:0]).items()}
    run_jobs(fill, range(0, len(x), _CHUNK), jobs=local_threads(jobs))
    flag = columns.pop("flag")
    return columns | {"radius": radius[:, None], "flag": flag}


def cache_order(shape: tuple[int, int], x: Floats, y: Floats) -> Integers:
    """Taken in bands of rows, neighbouring apertures find their pixels in the cache."""
    return np.argsort((y // 128 * (shape[1] // 32 + 1) + x // 32).astype(np.int32))


def _columns(
    maps: Maps, x: Floats, y: Floats, radius: Floats, ring: list[Floats], shifts: Integers
) -> dict[str, np.ndarray]:
    profile, layers = maps.psf.profile, (maps.counts, maps.exposure, maps.background, maps.status)
    found = _apertures.circles(*layers, x, y, radius, profile.core(radius), profile.slope, shifts)
    sums = CircleSums(*np.moveaxis(found, 2, 0))
    x, y = x[:, None] + shifts[..., 0], y[:, None] + shifts[..., 1]
    columns: dict[str, np.ndarray] = {"counts": sums.counts.astype(np.int64)}
    if not ring:
        columns["background"], blind = sums.background, ~(sums.background > 0)
    else:
        place = x.ravel(), y.ravel(), *(edge.repeat(x.shape[1]) for edge in ring)
        found = _apertures.annuli(maps.counts, maps.exposure, maps.status, *place)
        photons, time = found.T.reshape(2, *x.shape)
        ratio = time / np.where(sums.summed_exposure > 0, sums.summed_exposure, np.nan)
        columns |= {"background_counts": photons.astype(np.int64), "background_ratio": ratio}
        blind = ~(ratio >= 1)
    used = sums.enclosed > 0
    exposure = sums.enclosed_exposure / np.where(used, sums.enclosed, 1.0)
    reasons = {
        Flag.OFF_IMAGE: (sums.outside > 0) | (edge_distance(maps.grid.shape, x, y) < 0),
        Flag.LOW_EXPOSURE: (sums.unexposed > 0) | (used & (exposure < maps.min_exposure)),
        Flag.MASKED: sums.masked > 0,
        Flag.NO_BACKGROUND: used & blind,
        Flag.NO_APERTURE: sums.pixels == 0,
    }
    flag = np.zeros(x.shape, np.int16)
    for bit, raised in reasons.items():
        flag |= raised * np.int16(bit)
    eef = np.minimum(sums.enclosed[:, :1] * (profile.eef / profile.modelled_eef), 1.0)
    return columns | {"exposure": exposure, "eef": eef, "flag": flag}


def edge_distance(shape: tuple[int, int], x: Floats, y: Floats) -> Floats:
    """Pixels from each position to the image's nearest edge; negative outside."""
    return np.minimum(np.minimum(x, shape[1] - 1 - x), np.minimum(y, shape[0] - 1 - y)) + 0.5


def strips(height: int) -> list[slice]:
    """An image's rows in pieces, so that no temporary array is as large as a map."""
    return [slice(start, min(start + _STRIP, height)) for start in range(0, height, _STRIP)]


def disc_sums(
    values: np.ndarray, reach: Integers, jobs: int | None = None, keep: Booleans | None = None
) -> Floats:
    """Around every pixel, the float32 sum over pixels within a squared distance of ``reach``."""
    out = np.empty(values.shape, np.float32)

    def fill(rows: slice) -> None:
        out[rows] = strip_sums(values, reach, rows, keep)

    run_jobs(fill, strips(len(values)), jobs=local_threads(jobs))
    return out


def strip_sums(values: np.ndarray, reach: Integers, rows: slice, keep: Booleans | None) -> Floats:
    """Some ``rows`` of `disc_sums`, which leaves out the pixels that it is not to ``keep``."""
    margin = math.isqrt(int(reach[rows].max())) + 1
    near = slice(max(rows.start - margin, 0), min(rows.stop + margin, len(values)))
    running = np.zeros((rows.stop - rows.start + 2 * margin, values.shape[1] + 2 * margin))
    inside = running[near.start - rows.start + margin :][: near.stop - near.start, margin:-margin]
    inside[:] = values[near] if keep is None else values[near] * keep[near]
    np.cumsum(running, axis=1, out=running)
    return _apertures.discs(running, reach[rows].astype(np.int32), margin).astype(np.float32)
