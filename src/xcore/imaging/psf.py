"""The point-spread function: a King profile, whose size may vary across the field."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.formats.units import parse_unit
from xcore.io.xray.images import Image
from xcore.io.xray.pixels import PixelGrid

#: The largest aperture radius, in pixels.
MAX_RADIUS = 500
#: Neighbours within this many 90 % radii of a detection are flagged (Aird et al. 2017, §2.2).
EXCLUSION = 1.5
#: The enclosed fraction where a law or a cube offers any.
DEFAULT_EEF = 0.7
#: The enclosed fractions of the planes of a PSF map from eSASS's apetool.
APETOOL_FRACTIONS = np.linspace(0.4, 0.95, 12)

#: An aperture's radius in arcsec at pixel positions x, y.
Size = Callable[[Floats, Floats], Floats]
# From the counts image's pixel positions to those of a map of radii.
_Placement = Callable[[Floats, Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Profile:
    """Brightness ∝ (1 + r²/core²)^−slope, scaled so that the aperture encloses ``eef``."""

    eef: float
    slope: float = 2.0

    def __post_init__(self) -> None:
        if not 0.05 <= self.eef <= 1:
            raise InputError(f"eef is {self.eef}: give a fraction from 0.05 to 1, such as 0.7.")
        if not 1.2 <= self.slope <= 100:
            raise InputError(f"psf_slope is {self.slope}: give a King index from 1.2 to 100.")

    @property
    def modelled_eef(self) -> float:
        """``eef``, held short of 1, which a King profile reaches only at infinity."""
        return min(self.eef, 0.99)

    def cores_enclosing(self, fraction: Any) -> Any:
        """The radius that encloses ``fraction``, in core radii."""
        return np.sqrt((1 - fraction) ** (1 / (1 - self.slope)) - 1)

    def core(self, radius: Any) -> Any:
        """The core radius in pixels, for an aperture's radius in pixels."""
        # A narrower PSF falls within one pixel all the same, and is slow to integrate.
        return np.maximum(radius / self.cores_enclosing(self.modelled_eef), 1 / 16)

    def brightness(self, squared_distance: Any, core: Any) -> Any:
        """The fraction of a source's counts per unit area."""
        peak = (self.slope - 1) / (np.pi * core**2)
        return peak * (1 + squared_distance / core**2) ** -self.slope

    def radius_90(self, radius: Any) -> Any:
        """The radius that encloses 90 %, for an aperture's radius."""
        return radius * self.cores_enclosing(0.9) / self.cores_enclosing(self.modelled_eef)


@dataclass(frozen=True)
class PSF:
    """A ``profile``, and the radii that enclose its ``eef`` and 90 % at each place."""

    profile: Profile
    radius: Size
    radius_90: Size


def scaled_psf(profile: Profile, radius: Size) -> PSF:
    """A PSF whose 90 % radius follows from its profile."""
    return PSF(profile, radius, lambda x, y: profile.radius_90(radius(x, y)))


def chandra_radius(off_axis: Floats, fraction: float, energy: float = 1.5) -> Floats:
    """The radius in arcsec that encloses ``fraction`` on ACIS, ``off_axis`` arcmin out.

    At 1.5 keV the 50 % radius is that of Feigelson et al. (2002). The 90 % radius, and the growth
    of the 50 % one with ``energy`` (keV), are c0 + c1 (θ/10′)² with coefficients linear in energy.
    Other fractions take ln r as linear in ln(−ln(1 − fraction)), which is exact for a Gaussian.
    """

    def parabola(at: float, energies: list[float], c0: list[float], c1: list[float]) -> Floats:
        return np.interp(at, energies, c0) + np.interp(at, energies, c1) * (off_axis / 10) ** 2

    core = [0.277, 9.18], [0.34, 0.55], [5.8, 9.0]
    growth = parabola(energy, *core) / parabola(1.5, *core)
    r50 = (0.43 - 0.10 * off_axis + 0.05 * off_axis**2) * growth
    r90 = parabola(energy, [1.49, 6.4], [1.1, 1.8], [9.0, 12.0])
    share = np.log(np.log(1 - fraction) / np.log(0.5)) / np.log(np.log(0.1) / np.log(0.5))
    return r50 * (r90 / r50) ** share


def xmm_radius(off_axis: Floats, fraction: float, energy: float = 1.5) -> Floats:
    """The same for EPIC, at any energy: r90 = 50.3 + 1.135 θ + 0.0149 θ², with King index 1.5."""
    king = Profile(fraction, 1.5)
    return (50.3 + 1.135 * off_axis + 0.0149 * off_axis**2) / king.radius_90(1.0)


#: Each off-axis law, its King index, and the edge of the field of view in arcmin.
LAWS = {"chandra": (chandra_radius, 2.0, 20.0), "xmm": (xmm_radius, 1.5, 17.0)}


def off_axis_psf(
    name: str, profile: Profile, grid: PixelGrid, aim: tuple[float, float], energy: float
) -> PSF:
    """The PSF of one pointing at ``aim`` (ra, dec). It is NaN outside the field of view."""
    law, _, edge = LAWS[name]
    if not 0.3 <= profile.eef <= 0.95:
        raise InputError(f"eef is {profile.eef}: the {name} law holds from 0.3 to 0.95.")
    if not 0.1 <= energy <= 12:
        raise InputError(f"psf_energy is {energy}: give the band's typical energy in keV.")
    aim_x, aim_y = grid.to_pixel(np.array(aim[:1]), np.array(aim[1:]))

    def enclosing(fraction: float) -> Size:
        def size(x: Floats, y: Floats) -> Floats:
            off_axis = np.hypot(x - aim_x, y - aim_y) * grid.scale / 60
            return law(np.where(off_axis <= edge, off_axis, np.nan), fraction, energy)

        return size

    return PSF(profile, enclosing(profile.eef), enclosing(0.9))


def mapped_size(image: Image, unit: str | None, grid: PixelGrid) -> Size:
    """Radii from the nearest pixel of a PSF-size map, which may have a grid of its own."""
    own = image.grid or grid
    if own.shape != image.data.shape:
        raise InputError(f"{image.origin}: has no WCS, and not the counts image's shape.")
    factor = _arcsec_per_unit(image, unit or image.unit, own)
    same = own is grid or (own.shape == grid.shape and own.offset_from(grid) < 0.1)
    return _nearest(image.data, factor, (lambda x, y: (x, y)) if same else _through_sky(grid, own))


def cube_psf(cube: Image, unit: str | None, profile: Profile, grid: PixelGrid) -> PSF:
    """From apetool's radii, which are in pixels of the counts image, on a coarse grid over it."""
    radii = np.where(cube.data > 0, cube.data, np.nan)
    if len(radii) != len(APETOOL_FRACTIONS) or not (radii[-1] > radii[0]).any():
        raise InputError(
            f"{cube.origin}: has {len(radii)} planes, which are not apetool's 12 of rising radii. "
            "Give its PSF map, or one two-dimensional image of radii."
        )
    if not 0.4 <= profile.eef <= 0.95:
        raise InputError(f"eef is {profile.eef}, but {cube.origin} holds radii for 0.4 to 0.95.")
    factor = _arcsec_per_unit(cube, unit or cube.unit or "pixel", grid)
    own = cube.grid
    # A WCS with pixels as fine as the image's is the image's own, and does not place the cells.
    coarse = own is not None and own.scale > 1.5 * grid.scale
    place = _through_sky(grid, own) if own and coarse else _stretched(grid.shape, radii.shape[1:])

    def enclosing(fraction: float) -> Size:
        index = float(np.interp(fraction, APETOOL_FRACTIONS, np.arange(len(radii))))
        below, above = radii[math.floor(index)], radii[math.ceil(index)]
        return _nearest(below + index % 1 * (above - below), factor, place)

    return PSF(profile, enclosing(profile.eef), enclosing(0.9))


def _through_sky(grid: PixelGrid, own: PixelGrid) -> _Placement:
    return lambda x, y: own.to_pixel(*grid.to_sky(x, y))


def _stretched(shape: tuple[int, ...], own: tuple[int, ...]) -> _Placement:
    return lambda x, y: ((x + 0.5) * own[1] / shape[1] - 0.5, (y + 0.5) * own[0] / shape[0] - 0.5)


def _nearest(radii: np.ndarray, factor: float, place: _Placement) -> Size:
    def size(x: Floats, y: Floats) -> Floats:
        column, row = (np.floor(position + 0.5) for position in place(x, y))
        on = (column >= 0) & (column < radii.shape[1]) & (row >= 0) & (row < radii.shape[0])
        radius = np.full(on.shape, np.nan)
        radius[on] = radii[row[on].astype(int), column[on].astype(int)]
        return np.where(np.isfinite(radius) & (radius > 0), radius * factor, np.nan)

    return size


def _arcsec_per_unit(image: Image, unit: str, grid: PixelGrid) -> float:
    name = unit.lower().removesuffix("s")
    if name in {"pixel", "pix", "logical"}:
        return grid.scale
    # CIAO's physical pixels are the events', of which CDELT1P make one of the image's.
    if name == "physical" and (binning := image.number("CDELT1P")):
        return grid.scale / abs(binning)
    if (angle := parse_unit(name)).is_equivalent("arcsec"):
        return float(angle.to("arcsec"))
    raise InputError(
        f"{image.origin}: the unit of its radii is {unit or 'not stated'}. Say it with "
        "--psf-unit (in Python, psf_unit=): arcsec, pixel for the map's own pixels, or physical "
        "for unbinned ones if the header has CDELT1P."
    )
