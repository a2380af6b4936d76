"""A field's maps in memory: checked, on one grid, and in the types that the kernels read."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real

import numpy as np
from astropy.io import fits

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.imaging.exposure import ExposureScale, exposure_scale
from xcore.imaging.psf import PSF
from xcore.io.xray.images import Image, ImageLike, read_grid, read_image
from xcore.io.xray.pixels import PixelGrid

#: Bits of ``Maps.status``: a pixel that is never used, and one that no background is taken from.
MASKED, SOURCE = 1, 2

_EXTENSIONS = {
    "counts image": {"COUNTS", "CTS", "IMAGE", "SCI", "EVENTS_IMAGE"},
    "exposure map": {"EXPOSURE", "EXPMAP", "EXP"},
    "background map": {"BACKGROUND", "BKGMAP", "BKG", "BACK"},
    "mask": {"MASK"},
    "PSF map": {"PSF", "PSFMAP"},
}
_DURATIONS = ("EXPOSURE", "LIVETIME", "ONTIME")
_ROWS = 256  # checked at a time, so that no temporary array is as large as a map


@dataclass(frozen=True, kw_only=True)
class Maps:
    """int32 ``counts``, float32 ``exposure`` (s, 0 where there is none) and ``background``."""

    counts: Integers
    exposure: Floats
    background: Floats | None
    status: Integers
    grid: PixelGrid
    psf: PSF
    scale: ExposureScale
    min_exposure: float
    origin: str

    def usable(self) -> Booleans:
        """Where pixels are exposed and not masked."""
        return (self.exposure > 0) & (self.status & MASKED == 0)


def read_counts(source: ImageLike) -> tuple[Image, PixelGrid]:
    """The counts image, and its grid once that is known to suit circular apertures."""
    image = read_map(source, "counts image")
    grid = image.grid
    if grid is None:
        raise InputError(
            f"{image.origin}: has no celestial WCS, so positions cannot be placed on it. "
            "Give an image in sky coordinates, with CTYPE, CRVAL, CRPIX and CDELT in its header."
        )
    if not {"CDELT1", "CD1_1", "CD1_2", "PC1_1", "PC1_2"} & set(image.header):
        raise InputError(f"{image.origin}: its WCS has no pixel size; add CDELT1 and CDELT2.")
    width, height = np.hypot(*grid.wcs.pixel_scale_matrix)
    steps = np.array(grid.steps(*grid.landmarks())) / np.c_[[1, 1, np.sqrt(2)]] / grid.scale
    # At 10 % in one axis the enclosed fraction is off by about 3 %.
    if abs(width / height - 1) > 0.01 or not np.all(np.abs(steps - 1) < 0.1):
        raise InputError(
            f"{image.origin}: its pixels are not squares of one size on the sky. Bin the events "
            "into square pixels, in tiles near the projection's centre."
        )
    return image, grid


def counts_grid(source: ImageLike) -> PixelGrid:
    """The grid of `read_counts`, for which a sound header is enough."""
    if isinstance(source, str | os.PathLike):
        with suppress(Exception):  # a damaged header raises all kinds, which `read_counts` explains
            grid = read_grid(source, _EXTENSIONS["counts image"])
            if grid and np.isfinite(grid.to_sky(*grid.landmarks())).all():
                return grid
    return read_counts(source)[1]


def read_map(source: ImageLike, role: str) -> Image:
    """Open the map that plays ``role``, by its usual extension if the file has several."""
    return read_image(source, role, _EXTENSIONS[role], cube=role == "PSF map")


def on_grid(source: ImageLike, role: str, counts: Image) -> Image:
    """`read_map`, and an error unless it has the counts image's pixels."""
    image = read_map(source, role)
    remedy = f"Make the {role} on the counts image's grid; never resample the counts."
    if image.data.shape != counts.data.shape:
        (rows, columns), (wanted_rows, wanted_columns) = image.data.shape, counts.data.shape
        raise InputError(
            f"{image.origin}: is {columns} × {rows} pixels, but {counts.origin} is "
            f"{wanted_columns} × {wanted_rows}. {remedy}"
        )
    if image.grid and counts.grid and (offset := image.grid.offset_from(counts.grid)) > 0.1:
        raise InputError(
            f"{image.origin}: its WCS is up to {offset:.3g} pixels from that of {counts.origin}. "
            f"{remedy}"
        )
    return image


def _finite(data: np.ndarray, status: Integers) -> np.ndarray:
    """``data`` with 0 for NaN and infinity, whose pixels are marked as masked."""
    if data.dtype.kind != "f" or (np.isfinite(data.min()) and np.isfinite(data.max())):
        return data
    blank = ~np.isfinite(data)
    status[blank] = MASKED
    return np.where(blank, data.dtype.type(0), data)


def whole_counts(image: Image, status: Integers) -> Integers:
    """The counts as int32. Here and below, blank pixels are marked in ``status``."""
    data = _finite(image.data, status)
    if data.min() < 0 or data.max() >= 2**31:
        _refuse_pixel(image, (data < 0) | (data >= 2**31), 0, "which no count of photons can be")
    if data.dtype.kind != "f":
        return data.astype(np.int32, copy=False)
    whole = np.empty(data.shape, np.int32)
    for start in range(0, len(data), _ROWS):
        block = data[start : start + _ROWS]
        whole[start : start + _ROWS] = nearest = np.rint(block)
        # Room for rounding in single precision, and none for a rate or a flux.
        fractional = np.abs(block - nearest) > 1e-6 * nearest
        if fractional.any():
            _refuse_pixel(image, fractional, start, "and fractional counts are not Poisson")
    return whole


def _refuse_pixel(image: Image, bad: Booleans, first_row: int, problem: str) -> None:
    row, column = np.argwhere(bad)[0] + (first_row, 0)
    raise InputError(
        f"{image.origin}: pixel x={column + 1}, y={row + 1} holds {image.data[row, column]:.7g}, "
        f"{problem}. Give the raw counts: not resampled, smoothed, lossily compressed, "
        "background-subtracted or divided by exposure."
    )


def read_exposure(
    source: ImageLike | float, unit: str | None, area: float | None, counts: Image, status: Integers
) -> tuple[Floats, ExposureScale]:
    """The exposure in seconds, from a map or a number, and how it was scaled."""
    if isinstance(source, Real):
        if not 0 < float(source) < np.inf:
            raise InputError(f"exposure is {source}: give a map, or positive seconds.")
        flat = np.full(counts.data.shape, source, np.float32)
        image, unit = Image(flat, fits.Header(), "the exposure"), unit or "s"
    else:
        image = on_grid(source, "exposure map", counts)
    data = _finite(image.data, status).astype(np.float32, copy=False)
    peak = float(data.max())
    if peak <= 0:
        raise InputError(f"{image.origin}: has no pixel with any exposure.")
    stated = (one.number(keyword) for one in (image, counts) for keyword in _DURATIONS)
    duration = next((seconds for seconds in stated if seconds and seconds > 0), None)
    scale = exposure_scale(image, peak, duration, unit, area)
    if scale.seconds_per_unit != 1 or data.min() < 0:
        data = np.maximum(data, 0)
        data *= scale.seconds_per_unit
    return data, scale


def read_background(source: ImageLike, counts: Image, status: Integers) -> Floats:
    """Expected counts per pixel."""
    image = on_grid(source, "background map", counts)
    data = _finite(image.data, status).astype(np.float32, copy=False)
    if data.min() < 0:
        status[data < 0] = MASKED
    # Sources light few pixels, so the background must account for a fair share of the lit ones.
    stride = max(1, len(data) // 1000)
    lit, expected = np.count_nonzero(counts.data[::stride] > 0), np.maximum(data[::stride], 0).sum()
    per_unit = re.search(r"\b(k?s|secs?|seconds?|arcsec|arcmin|deg|sr)\d?\b", image.unit.lower())
    if per_unit or (lit > 1000 and 0 < expected < 0.005 * lit):
        evidence = f"is in {image.unit}" if per_unit else "is far too faint for the counts image"
        raise InputError(
            f"{image.origin}: {evidence}. A background map holds expected counts per pixel, not "
            "a rate or a surface brightness."
        )
    return data
