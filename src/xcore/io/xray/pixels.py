"""The grid that ties an image's pixels to the sky."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from astropy.coordinates import FK5, ICRS, SkyCoord, angular_separation, position_angle
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales, wcs_to_celestial_frame

from xcore.arrays import Floats


@dataclass(frozen=True)
class PixelGrid:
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

    def compass(self, x: Floats, y: Floats) -> tuple[Floats, int]:
        """At these pixels, the angle of north from the x axis towards y, in radians; and 1 if
        east lies at a larger angle, else −1."""
        ra, dec = np.radians(self.to_sky(x + np.c_[[0, 1, 0]], y + np.c_[[0, 0, 1]]))
        along_x, along_y = position_angle(ra[0], dec[0], ra[1:], dec[1:]).rad
        sense = 1 if np.sin(along_y - along_x).sum() > 0 else -1
        return -sense * along_x, sense

    def pixel_area(self, x: Floats, y: Floats) -> Floats:
        """The true solid angle of the pixels at x, y, deg²."""
        a, b, diagonal = self.steps(x, y)
        return np.sqrt((a * b) ** 2 - (diagonal**2 - a**2 - b**2) ** 2 / 4) / 3600**2

    def offset_from(self, other: PixelGrid) -> float:
        """The largest distance, in pixels, between the two grids' pixels of the same index."""
        x, y = self.landmarks()
        other_x, other_y = other.to_pixel(*self.to_sky(x, y))
        return float(np.nan_to_num(np.hypot(other_x - x, other_y - y), nan=np.inf).max())
