"""The Poisson test of an aperture centred on every pixel."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaincinv

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.imaging.apertures import disc_sums, pixel_radii
from xcore.imaging.maps import Maps

#: The deficit of a pixel that is not searched: more counts than any aperture holds.
NEVER = 2**30
_MAX_BACKGROUND = 1e6  # counts per aperture; single precision holds whole numbers to 1.6e7


def counts_needed(background: Floats, threshold: float) -> Integers:
    """The fewest counts whose false probability is under ``threshold``."""
    top = float(background.max())
    if top > _MAX_BACKGROUND:
        raise InputError(
            f"The background is {top:.3g} counts per aperture, and the limit is "
            f"{_MAX_BACKGROUND:g}. Check the radius and the background map; `xcore extract` "
            "can do without a search, with --no-detect."
        )
    # The background at which each number of counts stops being enough.
    limits = gammaincinv(np.arange(1, top + 12 * np.sqrt(top) + 60), threshold)
    needed = np.empty(background.shape, np.int32)
    for row, values in zip(np.atleast_2d(needed), np.atleast_2d(background), strict=True):
        row[:] = np.searchsorted(limits, values, side="right") + 1
    return needed


@dataclass(frozen=True, kw_only=True)
class Search:
    """Per pixel: the aperture's ``radius`` and ``reach`` (its largest squared offset), both in
    pixels, the ``counts`` in it, and whether it is ``searched``."""

    maps: Maps
    usable: Booleans
    searched: Booleans
    radius: Floats
    reach: Integers
    counts: Floats
    jobs: int | None

    @classmethod
    def over(cls, maps: Maps, jobs: int | None) -> Self:
        """Lay an aperture on every pixel of a field."""
        radius = np.empty(maps.grid.shape, np.float32)
        x = np.arange(maps.grid.shape[1], dtype=float)
        for y, row in enumerate(radius):
            row[:] = pixel_radii(maps, maps.psf.radius(x, np.full(len(x), float(y))))
        usable = maps.usable()
        searched = usable & (maps.exposure >= maps.min_exposure) & (radius > 0)
        if not searched.any():
            raise InputError(
                f"{maps.origin}: has no pixel that is exposed, unmasked and has a radius. Check "
                "the mask (0 where pixels are bad), --min-exposure and --aim."
            )
        if np.median(radius[searched][::7]) < 1:
            raise InputError(
                f"{maps.origin}: the apertures are under one pixel in radius, too small to search "
                "with. Use finer pixels, or the radius of a larger enclosed fraction."
            )
        if np.array_equal(searched, usable):
            searched = usable  # one map less in memory
        reach = np.maximum(np.ceil(radius**2) - 1, 0).astype(np.int32)
        counts = disc_sums(maps.counts * usable, reach, jobs)
        parts = {"usable": usable, "searched": searched, "radius": radius, "reach": reach}
        return cls(maps=maps, counts=counts, jobs=jobs, **parts)

    def sums(self, values: np.ndarray) -> Floats:
        """A map's usable pixels, summed in every aperture."""
        return disc_sums(values * self.usable, self.reach, self.jobs)

    def needed(self, expected: Floats, threshold: float) -> Integers:
        """The counts for a detection over ``expected``; `NEVER` where none can be made."""
        needed = counts_needed(expected, threshold)
        needed[~(self.searched & (expected > 0))] = NEVER
        return needed
