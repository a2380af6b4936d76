"""Reading and writing FITS images, and the grid that ties their pixels to the sky."""

import math
import os
import re
import warnings
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import FK5, ICRS, SkyCoord, angular_separation
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales, wcs_to_celestial_frame

from xcore import __version__
from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.files import PathLike, replacing

#: A path, which may end in ``[EXTENSION]``, an image HDU, or a bare array.
ImageLike = Any

MAX_PIXELS = 2**30


@dataclass(frozen=True)
class Grid:
    """An image's ``shape`` (rows, columns) and WCS. The first pixel's centre is x = y = 0."""

    wcs: WCS
    shape: tuple[int, int]

    @cached_property
    def scale(self) -> float:
        """The header's pixel size, arcsec."""
        return float(np.sqrt(np.prod(proj_plane_pixel_scales(self.wcs))) * 3600)

    @cached_property
    def _frame(self) -> Any:
        """The image's frame; None for ICRS and for J2000, which is within 0.03″ of it."""
        frame = wcs_to_celestial_frame(self.wcs)
        if self.wcs.wcs.lngtyp not in {"RA", "GLON"}:
            raise ValueError(f"its axes are {self.wcs.wcs.lngtyp}, not equatorial or Galactic")
        return None if any(map(frame.is_equivalent_frame, (ICRS(), FK5()))) else frame

    def to_pixel(self, ra: Floats, dec: Floats) -> tuple[Floats, Floats]:
        """Pixel x and y of ICRS positions in degrees."""
        if self._frame is not None:
            sky = SkyCoord(ra, dec, unit="deg").transform_to(self._frame).spherical
            ra, dec = sky.lon.deg, sky.lat.deg
        world = (ra, dec) if self.wcs.wcs.lng == 0 else (dec, ra)
        x, y = self.wcs.all_world2pix(*world, 0, quiet=True)
        return np.ascontiguousarray(x), np.ascontiguousarray(y)

    def to_sky(self, x: Any, y: Any) -> tuple[Floats, Floats]:
        """ICRS right ascension and declination of pixel positions, degrees."""
        world = self.wcs.all_pix2world(x, y, 0)
        lon, lat = world[self.wcs.wcs.lng], world[self.wcs.wcs.lat]
        if self._frame is None:
            return lon, lat
        sky = SkyCoord(lon, lat, unit="deg", frame=self._frame).icrs
        return sky.ra.deg, sky.dec.deg

    def landmarks(self) -> tuple[Floats, Floats]:
        """x and y of the corners, the middles of the sides and, at index 4, the centre."""
        x, y = np.meshgrid(*(np.linspace(0, size - 1, 3) for size in self.shape[::-1]))
        return x.ravel(), y.ravel()

    def steps(self, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """True lengths in arcsec of one pixel's step along x, along y, and along the diagonal."""
        lon, lat = np.radians(self.to_sky(x + np.c_[[0, 1, 0, 1]], y + np.c_[[0, 0, 1, 1]]))
        return tuple(np.degrees(angular_separation(lon[0], lat[0], lon[1:], lat[1:])) * 3600)

    def pixel_area(self, x: Floats, y: Floats) -> Floats:
        """The true solid angle of the pixels at x, y, deg²."""
        a, b, diagonal = self.steps(x, y)
        return np.sqrt((a * b) ** 2 - (diagonal**2 - a**2 - b**2) ** 2 / 4) / 3600**2

    def offset_from(self, other: "Grid") -> float:
        """The largest distance, in pixels, between the two grids' pixels of the same index."""
        x, y = self.landmarks()
        other_x, other_y = other.to_pixel(*self.to_sky(x, y))
        return float(np.nan_to_num(np.hypot(other_x - x, other_y - y), nan=np.inf).max())


@dataclass(frozen=True)
class Image:
    """A two-dimensional native-endian array, its header, and its name in messages."""

    data: np.ndarray
    header: fits.Header
    origin: str

    @property
    def unit(self) -> str:
        """BUNIT, or an empty string."""
        return str(self.header.get("BUNIT") or "").strip()

    @cached_property
    def grid(self) -> Grid | None:
        """The sky grid; None if the header has no celestial WCS."""
        try:
            with _quiet():
                wcs = WCS(self.header)
                if not wcs.has_celestial:
                    return None
                grid = Grid(wcs if wcs.naxis == 2 else wcs.celestial, self.data.shape)
                grid.to_sky(0, 0)
        except (ValueError, KeyError, MemoryError) as error:  # wcslib raises all three
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"{self.origin}: its WCS cannot be used: {cause}") from error
        return grid


def read_image(source: ImageLike, role: str, extensions: Collection[str] = ()) -> Image:
    """Open the image that plays ``role``, such as "exposure map".

    From a file with several images, take the one whose name is among ``extensions``.
    """
    if not isinstance(source, str | os.PathLike):
        header = getattr(source, "header", None)
        data = np.ma.asanyarray(source if header is None else source.data)
        data = np.where(data.mask, np.nan, data.data) if np.ma.is_masked(data) else data.data
        data = np.asarray(data, data.dtype.newbyteorder("="))
        return _checked(data, header or fits.Header(), f"the {role}")
    origin = os.fspath(source)
    path, extension = split_extension(source)
    try:
        with _quiet(), fits.open(path, memmap=False) as hdus:
            hdu = _choose(hdus, extension, extensions)
            if math.prod(hdu.shape) > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS:,} pixels; cut it into tiles")
            data, header = hdu.data, hdu.header
    except (OSError, EOFError, ValueError, TypeError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or str(error).split(". ")[0]
        if "cannot reshape" in cause or "buffer is too small" in cause:
            cause = "the file is cut short"
        raise InputError(f"{origin}: cannot be read as the {role}: {cause}.") from error
    if not data.dtype.isnative:
        # In place, so that a large map is never held twice.
        data = data.byteswap(inplace=data.flags.writeable).view(data.dtype.newbyteorder("="))
    return _checked(data, header, origin)


def split_extension(source: PathLike) -> tuple[Path, str | None]:
    """The file and the extension of ``file.fits[EXTENSION]``."""
    match = re.fullmatch(r"(.+)\[([^\[\]]+)\]", os.fspath(source))
    return (Path(match[1]), match[2]) if match else (Path(source), None)


def image_hdu(data: np.ndarray, grid: Grid, unit: str) -> fits.PrimaryHDU:
    """An HDU that holds a map with its WCS and unit."""
    hdu = fits.PrimaryHDU(data, grid.wcs.to_header(relax=True))
    hdu.header["BUNIT"] = unit
    hdu.header["CREATOR"] = f"xcore {__version__}"
    return hdu


def write_image(hdu: fits.PrimaryHDU, path: PathLike) -> None:
    """Save an HDU as a FITS file."""
    with replacing(path) as scratch:
        hdu.writeto(scratch)


@contextmanager
def _quiet() -> Iterator[None]:
    """Astropy repairs mission headers, and says so at length."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        yield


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


def _checked(data: np.ndarray, header: fits.Header, origin: str) -> Image:
    if data.ndim < 2 or data.size != np.prod(data.shape[-2:]) or data.size == 0:
        raise InputError(f"{origin}: has shape {data.shape}; give one two-dimensional image.")
    return Image(np.ascontiguousarray(data.reshape(data.shape[-2:])), header, origin)
