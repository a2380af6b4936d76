"""The sum of the images about some positions, and its radial profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from astropy.io import fits
from astropy.table import Table

from xcore.arrays import Floats, Integers, TableLike
from xcore.errors import InputError
from xcore.imaging.apertures import edge_distance
from xcore.imaging.field import Field
from xcore.imaging.maps import Maps, read_counts
from xcore.imaging.psf import Profile
from xcore.io.files import CREATOR, PathLike, replacing
from xcore.io.result import Result
from xcore.io.sky import POSITION_NAMES, read_positions
from xcore.io.tables import read_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REACH = 5.0  # radii to the image's edge; the outer 40 % of that is taken as background
_RINGS = np.array([0, 0.35, 0.7, 1, 1.4, 1.9, 2.4, 3, 4, _REACH])
_CHUNK = 1 << 20  # pixels at a time


@dataclass(frozen=True, eq=False, repr=False)
class StackedImage(Result):
    """What `stack_images` found.

    Attributes
    ----------
    counts, exposure
        The sums, centred on the objects, in pixels of ``scale`` arcsec that lie as the images' do.
    radius
        The apertures' median radius, arcsec.
    profile
        For each ring: its ``r_min`` and ``r_max``, its ``counts``, its ``brightness`` and
        ``error`` in counts/s/arcsec², and the ``model``: a level, and the PSF scaled to the core.
    """

    counts: Floats
    exposure: Floats
    scale: float
    radius: float
    n_objects: int
    profile: Table

    def __repr__(self) -> str:
        return f"<{self.n_objects:,} stacked positions, with {self.counts.sum():,.0f} counts>"

    def to_table(self) -> Table:
        """The `profile`."""
        return self.profile.copy()

    def write_image(self, path: PathLike) -> None:
        """Save the counts as FITS, with the exposure as an extension."""
        header = fits.Header({"CREATOR": CREATOR, "NOBJECTS": self.n_objects})
        for axis in "12":
            header.update({f"CRPIX{axis}": (len(self.counts) + 1) / 2, f"CRVAL{axis}": 0.0})
            header.update({f"CDELT{axis}": self.scale, f"CUNIT{axis}": "arcsec"})
        exposure = fits.ImageHDU(self.exposure, header, name="EXPOSURE")
        with replacing(path) as scratch:
            fits.HDUList([fits.PrimaryHDU(self.counts, header), exposure]).writeto(scratch)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the image, with the aperture."""
        from xcore.plots.stacks import draw_image

        return draw_image(self.counts, self.exposure, self.scale, self.radius, ax)

    def plot_profile(self, ax: Axes | None = None) -> Axes:
        """Draw the radial profile against the PSF."""
        from xcore.plots.stacks import draw_profile

        return draw_profile(self.profile, ax)


def stack_images(catalog: TableLike, fields: Field | Sequence[Field]) -> StackedImage:
    """Add up the images about a catalogue's positions.

    Each is taken from the image whose edge it is furthest from. The PSF is that of each field, at
    each position.

    Returns
    -------
    StackedImage
        The image and its radial profile.

    Examples
    --------
    >>> from xcore.simulate.images import Pointing
    >>> ra, dec = Pointing().random_positions(50)
    >>> field = Pointing().observe(ra, dec, np.full(50, 1e-15)).field()
    >>> xcore.stack_images({"ra": ra, "dec": dec}, field).n_objects
    50
    """
    table = read_table(catalog, expect=POSITION_NAMES)
    ra, dec = read_positions(table)
    fields = [fields] if isinstance(fields, Field) else list(fields)
    best, margin = np.full(len(ra), -1), np.zeros(len(ra))
    for index, field in enumerate(fields):
        grid = read_counts(field.image)[1]
        inside = edge_distance(grid.shape, *grid.to_pixel(ra, dec))
        best, margin = np.where(inside > margin, index, best), np.fmax(inside, margin)
    if not (used := np.unique(best[best >= 0])).size:
        raise InputError(f"{table.origin}: none of its positions lies on the images.")
    sums: _Sums | None = None
    for index in used:
        maps, rows = fields[index].load(), np.flatnonzero(best == index)
        x, y = maps.grid.to_pixel(ra[rows], dec[rows])
        column = fields[index].radius_column
        radius = table.numbers(column, "arcsec")[rows] if column else maps.psf.radius(x, y)
        typical = float(np.nanmedian(table.numbers(column, "arcsec") if column else radius))
        sums = sums or _Sums(maps.grid.scale, typical)
        sums.add(maps, x, y, np.nan_to_num(radius, nan=typical))
    assert sums is not None
    counts, exposure = sums.images
    return StackedImage(
        counts, exposure, sums.scale, sums.radius, int((best >= 0).sum()), sums.table()
    )


class _Sums:
    def __init__(self, scale: float, radius: float) -> None:
        self.scale, self.radius = scale, radius
        self.half = int(np.ceil(_REACH * max(radius / scale, 1.5)))
        self.edges = _RINGS * max(radius, 1.5 * scale)
        self.images = np.zeros((2, 2 * self.half + 1, 2 * self.half + 1))
        self.rings = np.zeros((3, len(_RINGS)))  # counts, exposure × area, exposure × PSF

    def add(self, maps: Maps, x: Floats, y: Floats, radius: Floats) -> None:
        if not np.isclose(maps.grid.scale, self.scale, rtol=0.02):
            raise InputError(
                f"{maps.origin}: its pixels are not {self.scale:.3g}″, as the others'."
            )
        steps, usable = np.arange(-self.half, self.half + 1), maps.usable()
        for start in range(0, len(x), size := 1 + _CHUNK // len(steps) ** 2):
            own = slice(start, start + size)
            across, up = (np.rint(v[own]).astype(int)[:, None] + steps for v in (x, y))
            counts, exposure = _cut(maps, usable, up[:, :, None], across[:, None])
            self.images += counts.sum(axis=0), exposure.sum(axis=0)
            squared = (up - y[own, None])[:, :, None] ** 2 + (across - x[own, None])[:, None] ** 2
            ring = np.searchsorted(self.edges[1:], self.scale * np.sqrt(squared)).ravel()
            light = _light(maps.psf.profile, squared, radius[own] / self.scale)
            for total, values in zip(
                self.rings, (counts, exposure * self.scale**2, exposure * light), strict=True
            ):
                total += np.bincount(ring, values.ravel(), len(total))

    def table(self) -> Table:
        counts, depth, light = self.rings[:, :-1]
        # The level and the source that give the counts within the aperture and in the outer rings.
        parts = np.array([_RINGS[1:] <= 1, _RINGS[:-1] >= 3], float)
        level, source = np.linalg.lstsq(
            parts @ np.c_[depth / depth.sum(), light / light.sum()], parts @ counts, rcond=None
        )[0]
        source, level = (source, level) if source > 0 else (0.0, counts.sum())
        model = level * depth / depth.sum() + source * light / light.sum()
        depth = np.where(depth > 0, depth, np.nan)
        return Table(
            {
                "r_min": self.edges[:-1],
                "r_max": self.edges[1:],
                "counts": counts,
                "brightness": counts / depth,
                "error": np.sqrt(counts.clip(min=1)) / depth,
                "model": model / depth,
                "level": np.full(len(counts), level / np.nansum(depth)),
            }
        )


def _cut(maps: Maps, usable: np.ndarray, up: Integers, across: Integers) -> tuple[Floats, Floats]:
    height, width = maps.grid.shape
    pixels = up.clip(0, height - 1), across.clip(0, width - 1)
    kept = usable[pixels] & (pixels[0] == up) & (pixels[1] == across)
    return 1.0 * maps.counts[pixels] * kept, 1.0 * maps.exposure[pixels] * kept


def _light(profile: Profile, squared: Floats, radius: Floats) -> Floats:
    """The PSF in each pixel. A pixel's own width adds a sixth to the squared core."""
    core = np.sqrt(profile.core(radius) ** 2 + 1 / 6)
    return profile.brightness(squared, core[:, None, None])
