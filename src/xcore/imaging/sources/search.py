"""The Poisson test of an aperture centred on every pixel."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaincinv

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.imaging.apertures import disc_sums, pixel_radii, strip_sums, strips
from xcore.imaging.maps import Maps
from xcore.inference.executors import local_threads, run_jobs

#: The deficit of a pixel that is not searched: more counts than any aperture holds.
NEVER = 2**30
_MAX_BACKGROUND = 1e6  # counts per aperture; single precision holds whole numbers to 1.6e7
# A smaller excess, in σ, has a false probability above 6e-3, which passes no threshold.
_LEAST_EXCESS = 2.5


def counts_needed(background: Floats, threshold: float) -> Integers:
    """The fewest counts whose false probability is under ``threshold``."""
    top = _checked_peak(background)
    first = max(int(background.min(initial=top)), 1)  # fewer than the background are never enough
    # The background at which each number of counts stops being enough.
    limits = gammaincinv(np.arange(first, top + 12 * np.sqrt(top) + 60), threshold)
    needed = np.empty(background.shape, np.int32)
    for row, values in zip(np.atleast_2d(needed), np.atleast_2d(background), strict=True):
        row[:] = np.searchsorted(limits, values, side="right") + first
    return needed


def _checked_peak(background: Floats) -> float:
    top = float(background.max(initial=0))
    if top > _MAX_BACKGROUND:
        raise InputError(
            f"The background is {top:.3g} counts per aperture, and the limit is "
            f"{_MAX_BACKGROUND:g}. Check the radius and the background map; `xcore extract` "
            "can do without a search, with --no-detect."
        )
    return top


class Significant(NamedTuple):
    """Apertures that pass: the ``row`` and ``column`` of each, its ``counts`` and the ``blank``
    sky's."""

    row: Integers
    column: Integers
    counts: Floats
    blank: Floats


@dataclass(frozen=True, kw_only=True)
class Search:
    """Per pixel: whether it is ``searched``, and its aperture's ``reach``, the largest squared
    offset in pixels, in the smallest type that holds it. ``typical_radius`` is in pixels too."""

    maps: Maps
    usable: Booleans
    searched: Booleans
    reach: Integers
    typical_radius: float
    jobs: int | None

    @classmethod
    def over(cls, maps: Maps, jobs: int | None) -> Self:
        """Lay an aperture on every pixel of a field."""
        usable, width = maps.usable(), maps.grid.shape[1]
        searched, reaches, sample = usable & (maps.exposure >= maps.min_exposure), [], []
        for y, row in enumerate(searched):
            radius = _radii(maps, np.full(width, y), np.arange(width))
            row &= radius > 0
            reach = np.maximum(np.ceil(radius**2) - 1, 0)
            reaches.append(reach.astype(np.min_scalar_type(int(reach.max()))))
            sample.append(radius[row][::7].copy())
        if not searched.any():
            raise InputError(
                f"{maps.origin}: has no pixel that is exposed, unmasked and has a radius. Check "
                "the mask (0 where pixels are bad), --min-exposure and --aim."
            )
        if (typical := float(np.median(np.concatenate(sample)))) < 1:
            raise InputError(
                f"{maps.origin}: the apertures are under one pixel in radius, too small to search "
                "with. Use finer pixels, or the radius of a larger enclosed fraction."
            )
        if np.array_equal(searched, usable):
            searched = usable  # one map less in memory
        parts = {"usable": usable, "searched": searched, "reach": np.stack(reaches)}
        return cls(maps=maps, typical_radius=typical, jobs=jobs, **parts)

    def radius(self, row: Integers, column: Integers) -> Floats:
        """The radii, in pixels, of the apertures on these pixels."""
        return _radii(self.maps, row, column).astype(float)

    @property
    def counts(self) -> Floats:
        """The counts in every aperture."""
        return self.sums(self.maps.counts)

    def sums(self, values: np.ndarray) -> Floats:
        """A map's usable pixels, summed in every aperture."""
        return disc_sums(values, self.reach, self.jobs, self.usable)

    def drawn_sums(self, mean: Floats, rng: np.random.Generator) -> Floats:
        """`sums` of Poisson counts with this ``mean`` in each pixel."""
        counts = np.empty(mean.shape, np.float32)
        for rows in strips(len(mean)):
            counts[rows] = rng.poisson(mean[rows] * self.usable[rows])
        return self.sums(counts)

    def significant(self, background: Floats, threshold: float) -> Significant:
        """The apertures that hold the counts `needed` over a ``background`` per pixel."""

        def test(rows: slice) -> tuple[Significant, bool]:
            counts, blank = (
                strip_sums(layer, self.reach, rows, self.usable)
                for layer in (self.maps.counts, background)
            )
            _checked_peak(blank)
            tested = self.searched[rows] & (blank > 0)
            high = np.flatnonzero(tested & (counts > blank + _LEAST_EXCESS * np.sqrt(blank)))
            counts, blank = counts.ravel()[high], blank.ravel()[high]
            passes = counts >= counts_needed(blank, threshold)
            row, column = np.divmod(high[passes], tested.shape[1])
            return Significant(row + rows.start, column, counts[passes], blank[passes]), bool(
                tested.any()
            )

        results = run_jobs(test, strips(len(background)), jobs=local_threads(self.jobs))
        parts, tested = zip(*results, strict=True)
        if not any(tested):
            raise InputError(f"{self.maps.origin}: the background is 0 wherever there is exposure.")
        return Significant(*map(np.concatenate, zip(*parts, strict=True)))

    def needed(self, expected: Floats, threshold: float) -> Integers:
        """The counts for a detection over ``expected``; `NEVER` where none can be made."""
        needed = counts_needed(expected, threshold)
        needed[~(self.searched & (expected > 0))] = NEVER
        return needed


def _radii(maps: Maps, row: Integers, column: Integers) -> Floats:
    return pixel_radii(maps, maps.psf.radius(column + 0.0, row + 0.0)).astype(np.float32)
