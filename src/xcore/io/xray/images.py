"""Reading and writing FITS images."""

import math
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from xcore.errors import InputError
from xcore.io.files import CREATOR, PathLike, origin_of, quietly, reading, replacing
from xcore.io.xray.pixels import PixelGrid

#: A path, which may end in ``[EXTENSION]``, an image HDU, an open file, or an array.
type ImageLike = (
    PathLike | fits.PrimaryHDU | fits.ImageHDU | fits.CompImageHDU | fits.HDUList | np.ndarray
)

MAX_PIXELS = 2**30
_STORED_INTEGERS = {"uint8", "int16", "int32", "int64"}


@dataclass(frozen=True)
class Image:
    """A native-endian image or cube, its header, and its name in messages.

    ``primary`` is the file's first header, which may describe the observation for all its images.
    """

    data: np.ndarray
    header: fits.Header
    origin: str
    primary: fits.Header | None = None

    def number(self, keyword: str) -> float | None:
        """The keyword's value, if either header has it as a number."""
        values = (header.get(keyword) for header in (self.header, self.primary or {}))
        return next((float(value) for value in values if isinstance(value, Real)), None)

    def text(self, keyword: str) -> str:
        """The keyword's value in either header, or an empty string."""
        return str(self.header.get(keyword) or (self.primary or {}).get(keyword) or "").strip()

    @property
    def unit(self) -> str:
        """BUNIT, or an empty string."""
        return str(self.header.get("BUNIT") or "").strip()

    @cached_property
    def grid(self) -> PixelGrid | None:
        """The sky grid; None if the header has no celestial WCS."""
        try:
            with quietly():
                wcs = WCS(self.header)
                if not wcs.has_celestial:
                    return None
                grid = PixelGrid(wcs if wcs.naxis == 2 else wcs.celestial, self.data.shape[-2:])
                grid.to_sky(0, 0)
        except (ValueError, KeyError, MemoryError) as error:  # wcslib raises all three
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"{self.origin}: its WCS cannot be used: {cause}") from error
        return grid


def read_image(
    source: ImageLike, role: str, extensions: Collection[str] = (), *, cube: bool = False
) -> Image:
    """Open the image that plays ``role``, such as "exposure map".

    From a file with several images, take the one whose name is among ``extensions``. It has
    two dimensions, or with ``cube`` it may have three.
    """
    origin = origin_of(source, f"the {role}")
    with reading(origin, f"the {role}"), quietly():
        if isinstance(source, fits.HDUList):
            image = _from_memory(_choose(source, None, extensions), origin, source[0].header)
        elif isinstance(source, str | os.PathLike):
            image = _from_file(source, origin, extensions)
        else:
            image = _from_memory(source, origin)
        return replace(image, data=_squeezed(image.data, cube))


def read_grid(source: PathLike, extensions: Collection[str] | None = None) -> PixelGrid | None:
    """From a header alone: that which `read_image` takes, or with no ``extensions`` the first."""
    path, extension = split_extension(source)
    with quietly(), path.open("rb") as stream, fits.open(stream) as hdus:
        if extensions is None:
            named = extension and [hdus[int(extension) if extension.isdigit() else extension]]
            hdu = next(hdu for hdu in named or hdus if hdu.is_image and len(hdu.shape) >= 2)
        else:
            hdu = _choose(hdus, extension, extensions)
        return Image(np.broadcast_to(0, hdu.shape), hdu.header, os.fspath(source)).grid


def split_extension(source: PathLike) -> tuple[Path, str | None]:
    """The file and the extension of ``file.fits[EXTENSION]``."""
    match = re.fullmatch(r"(.+)\[([^\[\]]+)\]", os.fspath(source))
    return (Path(match[1]), match[2]) if match else (Path(source), None)


def image_hdu(data: np.ndarray, grid: PixelGrid, unit: str) -> fits.PrimaryHDU:
    """An HDU that holds a map with its WCS and unit."""
    hdu = fits.PrimaryHDU(data, grid.wcs.to_header(relax=True))
    hdu.header["BUNIT"] = unit
    hdu.header["CREATOR"] = CREATOR
    return hdu


def write_image(hdu: fits.PrimaryHDU, path: PathLike) -> None:
    """Save an HDU as a FITS file."""
    with replacing(path) as scratch:
        hdu.writeto(scratch)


def _choose(hdus: fits.HDUList, wanted: str | None, names: Collection[str]) -> Any:
    images = {i: hdu for i, hdu in enumerate(hdus) if hdu.is_image and len(hdu.shape) >= 2}
    if not images:
        raise ValueError("it holds no image; if it is an event list, bin it into one")
    if wanted is None:
        chosen = [hdu for hdu in images.values() if len(images) == 1 or hdu.name.upper() in names]
    else:
        chosen = [hdu for i, hdu in images.items() if wanted.upper() in {str(i), hdu.name.upper()}]
    if len(chosen) != 1:
        listed = ", ".join(f"{i} {hdu.name}".strip() for i, hdu in images.items())
        raise ValueError(f"its images are {listed}; name one, as FILE[NAME] or FILE[NUMBER]")
    return chosen[0]


def _from_file(source: PathLike, origin: str, names: Collection[str]) -> Image:
    path, extension = split_extension(source)
    with fits.open(path, memmap=False) as hdus:
        hdu = _choose(hdus, extension, names)
        if math.prod(hdu.shape) > MAX_PIXELS:
            raise ValueError(f"it has over {MAX_PIXELS:,} pixels; cut it into tiles")
        data = hdu.data
        if data.dtype.kind == "u" and "BLANK" in hdu.header:  # which astropy 7 does not apply
            return _from_memory(hdu, origin, hdus[0].header)
        if not data.dtype.isnative:
            # In place, so that a large map is never held twice.
            data = data.byteswap(inplace=data.flags.writeable).view(data.dtype.newbyteorder("="))
        return Image(data, hdu.header, origin, hdus[0].header)


def _from_memory(source: Any, origin: str, primary: fits.Header | None = None) -> Image:
    """An HDU, an array, a masked array or a Quantity. None of them is changed."""
    header = fits.Header(getattr(source, "header", ()), copy=True)
    if getattr(source, "unit", None):
        header["BUNIT"] = str(source.unit)
    values = source.data if hasattr(source, "header") else source
    data, blank = np.asarray(values), np.ma.getmask(values)
    # Astropy drops BLANK, BSCALE and BZERO when it applies them, which is only on reading a file.
    # In other types of integer than FITS's own, BZERO is already added.
    stored, zero = data.dtype.name in _STORED_INTEGERS, header.get("BZERO", 0)
    if data.dtype.kind in "iu" and "BLANK" in header:
        blank = blank | (data == header["BLANK"] + (0 if stored else zero))
    if stored and (zero or "BSCALE" in header):
        data = data * float(header.get("BSCALE", 1)) + zero
    data = np.where(blank, np.nan, data) if blank.any() else data
    return Image(np.asarray(data, data.dtype.newbyteorder("=")), header, origin, primary)


def _squeezed(data: np.ndarray, cube: bool) -> np.ndarray:
    planes = [size for size in data.shape[:-2] if size != 1]
    if data.ndim < 2 or len(planes) > int(cube) or data.size == 0:
        raise ValueError(f"it has shape {data.shape}; give one two-dimensional image")
    return np.ascontiguousarray(data.reshape(*planes, *data.shape[-2:]))
