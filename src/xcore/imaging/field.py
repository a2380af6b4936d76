"""A user's description of one image and its maps."""

import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from astropy.units import Quantity

from xcore.arrays import TableLike
from xcore.errors import InputError
from xcore.imaging import maps
from xcore.imaging.exposure import typical_exposure
from xcore.imaging.psf import (
    DEFAULT_EEF,
    LAWS,
    PSF,
    Profile,
    cube_psf,
    mapped_size,
    off_axis_psf,
    scaled_psf,
)
from xcore.io.files import PathLike
from xcore.io.xray.images import Image, ImageLike, split_extension
from xcore.io.xray.pixels import PixelGrid

if TYPE_CHECKING:
    from xcore.plots.field import Picture

#: The parameters that may name a file.
MAPS = ("image", "exposure", "background", "mask", "psf_map")
#: The ways to give the apertures' size.
SIZES = ("radius", "psf_map", "psf_law", "radius_column")
_UNITS = {"radius": "arcsec", "exposure": "s", "min_exposure": "s", "effective_area": "cm2"}


@dataclass(frozen=True, eq=False)
class Field:
    """One counts image, with its maps, its apertures and its count conversion.

    No file is opened until the field is used. A map is a path, ``"file.fits[EXTENSION]"``, an
    HDU, an open file, or an array (rows, columns) that may be masked or carry a unit. Give one of
    ``radius``, ``psf_map``, ``psf_law`` and ``radius_column``.

    Parameters
    ----------
    image
        Whole counts per pixel, with a celestial WCS. NaN pixels are masked.
    exposure
        Vignetted exposure on the same grid, in s or cm² s; or one number of seconds.
    background
        Expected background counts per pixel, on the same grid.
    mask
        On the same grid: 0 where pixels must not be used.
    radius
        The aperture's radius, arcsec.
    psf_map, psf_unit
        A map of that radius, on any grid; and its unit, if BUNIT does not give it: an angle,
        ``"pixel"`` for the map's own pixels, or ``"physical"`` for CIAO's unbinned ones. Or a
        cube from eSASS's apetool, whose radii are in the counts image's pixels.
    psf_law, aim, psf_energy
        ``"chandra"`` or ``"xmm"``, for a single pointing; its (ra, dec), if the header's RA_PNT
        and DEC_PNT do not give it; and the band's typical energy, keV.
    radius_column
        The catalogue's column of radii, arcsec.
    eef
        The fraction of a source's counts inside that radius. A law or a cube defaults to 0.7,
        a PSF map to its ECF keyword.
    psf_slope
        The King index of the PSF's wings: 2, or 1.5 with the XMM law.
    ecf
        Unabsorbed flux per count rate, erg cm⁻² per count. With a map in cm² s and no
        ``effective_area``, erg per photon.
    exposure_unit
        Overrides the exposure map's BUNIT.
    effective_area
        For a map in cm² s: the cm², at the map's energy, of the ARF that ``ecf`` came from.
    min_exposure
        Seconds below which a place is not used; by default a tenth of the map's median.
    name
        For the ``field`` column; by default the image's file name.
    band, arf, observation
        The band of the image and of ``ecf``, keV; the instrument's area, as for `extract`; and a
        name for the occasion. `extract_bands` makes a table for each band and observation.

    Examples
    --------
    >>> field = xcore.Field("soft.fits", "exposure.fits", radius=3.0, eef=0.7, ecf=6.5e-12)
    >>> [path.name for path in field.files()]
    ['soft.fits', 'exposure.fits']
    """

    image: ImageLike
    exposure: ImageLike | float
    _: KW_ONLY
    background: ImageLike | None = None
    mask: ImageLike | None = None
    radius: float | None = None
    psf_map: ImageLike | None = None
    psf_unit: str | None = None
    psf_law: str | None = None
    aim: tuple[float, float] | None = None
    psf_energy: float = 1.5
    radius_column: str | None = None
    eef: float | None = None
    psf_slope: float | None = None
    ecf: float | None = None
    exposure_unit: str | None = None
    effective_area: float | None = None
    min_exposure: float | None = None
    name: str | None = None
    band: tuple[float, float] | str | None = None
    arf: PathLike | None = None
    observation: str | None = None

    def __post_init__(self) -> None:
        for name, unit in _UNITS.items():
            if isinstance(value := getattr(self, name), Quantity) and value.isscalar:
                object.__setattr__(self, name, float(value.to_value(unit)))
        given = [name for name in SIZES if getattr(self, name) is not None]
        if len(given) != 1:
            raise InputError(
                "Give the apertures' size in one way: --radius, --psf-map, --psf-law or "
                f"--radius-column. Given: {', '.join(given) or 'none'}."
            )
        if self.radius is not None and not 0 < self.radius < float("inf"):
            raise InputError(f"radius is {self.radius}: give a positive number of arcsec.")
        if self.psf_law is not None and self.psf_law not in LAWS:
            raise InputError(f"psf_law is {self.psf_law!r}: give {' or '.join(LAWS)}.")
        if self.min_exposure is not None and not self.min_exposure >= 0:
            raise InputError(f"min_exposure is {self.min_exposure}: give seconds, 0 or more.")
        if self.psf_map is None:
            self.profile()

    def profile(self, map_eef: float | None = None, *, cube: bool = False) -> Profile:
        """The PSF's shape. ``map_eef`` is the fraction that the PSF map says it encloses."""
        if map_eef is not None and self.eef is not None and abs(map_eef - self.eef) > 0.005:
            raise InputError(
                f"eef is {self.eef}, but the PSF map's ECF keyword is {map_eef}. Leave out --eef."
            )
        default_eef = DEFAULT_EEF if self.psf_law or cube else map_eef
        default_slope = LAWS[self.psf_law][1] if self.psf_law else 2
        eef = default_eef if self.eef is None else self.eef
        if eef is None:
            raise InputError("Give --eef, the fraction of a source's counts inside the radius.")
        return Profile(eef, default_slope if self.psf_slope is None else self.psf_slope)

    def load(self, counts: tuple[Image, PixelGrid] | None = None) -> maps.Maps:
        """Open and check the maps. ``counts`` is from `read_counts`, if that has been called."""
        image, grid = counts or maps.read_counts(self.image)
        status = np.zeros(grid.shape, np.uint8)
        whole, minimum, background = maps.whole_counts(image, status), self.min_exposure, None
        exposure, scale = maps.read_exposure(
            self.exposure, self.exposure_unit, self.effective_area, image, status
        )
        if self.mask is not None:
            mask = maps.on_grid(self.mask, "mask", image).data
            status[(mask == 0) | (mask != mask)] = maps.MASKED
        if self.background is not None:
            background = maps.read_background(self.background, image, status)
        return maps.Maps(
            counts=whole,
            exposure=exposure,
            background=background,
            status=status,
            grid=grid,
            psf=self.psf(image, grid),
            scale=scale,
            min_exposure=0.1 * typical_exposure(exposure) if minimum is None else minimum,
            origin=image.origin,
        )

    def psf(self, image: Image, grid: PixelGrid) -> PSF:
        """The PSF on the counts image, as `read_counts` gives that."""
        if self.psf_law is not None:
            ra, dec = self.aim or (image.number("RA_PNT"), image.number("DEC_PNT"))
            if ra is None or dec is None:
                raise InputError(f"{image.origin}: has no RA_PNT and DEC_PNT; give --aim RA,DEC.")
            return off_axis_psf(self.psf_law, self.profile(), grid, (ra, dec), self.psf_energy)
        if self.psf_map is not None:
            sizes = maps.read_map(self.psf_map, "PSF map")
            if sizes.data.ndim == 3:
                return cube_psf(sizes, self.psf_unit, self.profile(cube=True), grid)
            profile = self.profile(sizes.number("ECF"))
            return scaled_psf(profile, mapped_size(sizes, self.psf_unit, grid))
        radius = np.nan if self.radius is None else self.radius
        return scaled_psf(self.profile(), lambda x, y: np.full(np.shape(x), radius, float))

    def picture(self, table: TableLike) -> Picture:
        """The arrays that `plot_field` draws, for a table that `extract` made."""
        from xcore.imaging.picture import picture

        return picture(self.load(), table, self.label(1))

    def label(self, number: int) -> str:
        """The field's name, or else its image's, or else its ``number``."""
        if self.name or not isinstance(self.image, str | os.PathLike):
            return self.name or str(number)
        path, extension = split_extension(self.image)
        stem = Path(path.name.removesuffix(".gz").removesuffix(".fz")).stem
        return f"{stem}_{extension}" if extension else stem

    def files(self) -> list[Path]:
        """The files that the field reads."""
        sources = (getattr(self, name) for name in MAPS)
        return [split_extension(s)[0] for s in sources if isinstance(s, str | os.PathLike)]


def field_labels(fields: list[Field]) -> list[str]:
    """A distinct name for each field; clashes get the field's number."""
    labels = [field.label(number) for number, field in enumerate(fields, 1)]
    if len(set(labels)) == len(labels):
        return labels
    return [f"{label}_{number}" for number, label in enumerate(labels, 1)]
