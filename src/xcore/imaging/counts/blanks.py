"""Blank positions: copies of a galaxy's aperture, on a ring that its own light does not reach.

They are placed without regard to other galaxies or to the photons, so each is a fair sample of
what the aperture would hold if its galaxy emitted nothing.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.imaging.apertures import Flag, default_annulus
from xcore.imaging.counts.neighbours import Pairs
from xcore.imaging.psf import Profile
from xcore.inference.seeds import stream
from xcore.io.sky import directions
from xcore.io.xray.pixels import PixelGrid
from xcore.kernels import _apertures

#: The default number for each galaxy.
BLANKS = 4
_MOST = 16  # more would lie in each other's light
_LEAST_DISTANCE = 4.0  # pixels, for apertures that are smaller than one
_FURTHEST = 1e6  # arcsec or pixels: off any image
_OWN_LIGHT = 0.02  # of the background: a galaxy that sends its blanks more has none
_LATTICE = 9  # places along a side at which north is found
_CELL = 4  # pixels along a side of the cells in which sources are looked up
_COLUMNS = {
    "counts": np.int64,
    "background": np.float32,
    "background_counts": np.int64,
    "background_ratio": np.float32,
    "exposure": np.float32,
    "near": np.bool_,
}


@dataclass(frozen=True)
class Blanks:
    """``count`` places evenly around each galaxy, the first at a position ``angle`` in radians,
    and at ``least`` so many arcsec from it."""

    count: int
    angle: Floats
    least: Floats

    @classmethod
    def around(
        cls, ra: Floats, dec: Floats, count: int, seed: int, least: float | Floats = 0.0
    ) -> Self:
        """An angle follows from the seed and the position, whatever else the catalogue holds."""
        if not isinstance(count, int | np.integer) or not 0 <= count <= _MOST:
            raise InputError(f"blanks is {count!r}: give a whole number from 0 to {_MOST}.")
        if np.shape(least) not in {(), ra.shape} or not np.all(np.abs(least) <= _FURTHEST):
            raise InputError("blank_distance must be arcsec: one number, or one for each row.")
        state = np.full(len(ra) if count else 0, stream(seed, "blanks").integers(2**63), np.uint64)
        for degrees in (ra, dec) if count else ():
            state += np.ascontiguousarray(degrees, float).view(np.uint64)
            for odd in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's mixing
                state ^= state >> np.uint64(31)
                state *= np.uint64(odd)
        angle = (state >> np.uint64(40)).astype(np.float32) * (2 * np.pi / 2**24)
        return cls(count, angle, np.broadcast_to(least, ra.shape))

    def among(self, rows: Integers) -> Self:
        """Those of some of the galaxies."""
        angle = self.angle[rows] if self.count else self.angle
        return type(self)(self.count, angle, self.least[rows])

    def shifts(
        self, grid: PixelGrid, rows: Integers, x: Floats, y: Floats, distance: Floats
    ) -> Integers:
        """Whole pixels as [row, copy, axis], to blanks ``distance`` arcsec away. Copy 0 is the
        galaxy itself. All the copies therefore have the same pixels about their centres."""
        shifts = np.zeros((len(rows), 1 + self.count, 2), np.int32)
        if self.count:
            north, sense = _north(grid, x, y)
            angle = north + sense * self.angle[rows]
            length = np.minimum(distance / grid.scale, _FURTHEST).astype(np.float32)
            first = length * (np.cos(angle) + np.complex64(1j) * np.sin(angle))
            turns = np.exp(2j * np.pi * sense * np.arange(self.count) / self.count)
            steps = np.multiply.outer(first, turns.astype(np.complex64)).view(np.float32)
            shifts[:, 1:] = np.rint(steps, out=steps).reshape(len(rows), -1, 2)
        return shifts


def _north(grid: PixelGrid, x: Floats, y: Floats) -> tuple[Floats, int]:
    """`PixelGrid.compass` at the nearest point of a lattice."""
    height, width = grid.shape
    up, across = (np.indices((_LATTICE, _LATTICE)).reshape(2, -1) + 0.5) / _LATTICE
    north, sense = grid.compass(across * width - 0.5, up * height - 0.5)
    row, column = _cell(y, height / _LATTICE, _LATTICE), _cell(x, width / _LATTICE, _LATTICE)
    return north.astype(np.float32)[row * _LATTICE + column], sense


def _cell(position: Floats, side: float, cells: int) -> Integers:
    return ((position + 0.5) * (1 / side)).astype(np.int32).clip(0, cells - 1)


def ring_radius(
    radius: Floats, radius_90: Floats, annulus: tuple[float, float] | None, pixel: float
) -> Floats:
    """Arcsec from a galaxy to its blanks, which keeps 90 % of its light out of their annuli."""
    outer = np.maximum(default_annulus(radius, radius_90)[1], annulus[1] if annulus else 0)
    return np.fmax(outer + radius_90, _LEAST_DISTANCE * pixel)


class Places(NamedTuple):
    """Galaxies at pixels ``x`` and ``y``, and the ``shifts`` to their apertures' copies."""

    x: Floats
    y: Floats
    shifts: Integers

    def at(self, rows: Integers, copies: Integers) -> tuple[Floats, Floats]:
        """x and y of these copies."""
        across, up = self.shifts[rows, copies].T
        return self.x[rows] + across, self.y[rows] + up

    def blanks_within(
        self, grid: PixelGrid, x: Floats, y: Floats, sources: Floats, radius: Floats
    ) -> tuple[Pairs, Floats]:
        """The blanks, numbered along [row, copy], that are within ``radius`` arcsec of sources at
        these pixels and in these directions; and their separations."""
        close = np.zeros([-(-size // _CELL) for size in grid.shape], np.uint8)
        # Room for a cell's diagonal, and for the 10 % by which a pixel's size may vary.
        cells = np.minimum(np.nan_to_num(radius) / (0.9 * grid.scale * _CELL) + 1, 1e5)
        _apertures.paint(close, (x + 0.5) / _CELL - 0.5, (y + 0.5) / _CELL - 0.5, cells, 1)
        found = [np.empty(0, int)]
        for copy in range(1, self.shifts.shape[1]):
            row = _cell(self.y + self.shifts[:, copy, 1], _CELL, close.shape[0])
            column = _cell(self.x + self.shifts[:, copy, 0], _CELL, close.shape[1])
            found.append(np.flatnonzero(close[row, column]) * self.shifts.shape[1] + copy)
        places = np.concatenate(found)
        at = directions(*grid.to_sky(*self.at(*np.divmod(places, self.shifts.shape[1]))))
        tree = KDTree(np.nan_to_num(at), balanced_tree=False, compact_nodes=False)
        pairs = Pairs.within(tree, sources, radius)
        separation = np.linalg.norm(at[pairs.place] - sources[pairs.source], axis=1)
        return Pairs(places[pairs.place], pairs.source), separation


def blank_columns(
    found: dict[str, np.ndarray], distance: Floats, profile: Profile
) -> dict[str, np.ndarray]:
    """The table's columns, from what `measure_copies` found.

    A flagged blank is empty, unless it is only ``near`` another source.
    """
    if found["flag"].shape[1] == 1:
        return {}
    lit, columns = _lit(found, distance, profile), {}
    found = found | {"near": found["flag"] == Flag.NEAR_SOURCE}
    for copy in range(1, found["flag"].shape[1]):
        unusable = np.flatnonzero((found["flag"][:, copy] > 0) & ~found["near"][:, copy] | lit)
        for name in filter(found.__contains__, _COLUMNS):
            values = columns[f"blank{copy}_{name}"] = found[name][:, copy].astype(_COLUMNS[name])
            values[unusable] = np.nan if name == "background_ratio" else 0
    return columns


def _lit(found: dict[str, np.ndarray], distance: Floats, profile: Profile) -> np.ndarray:
    """Whether a galaxy is so bright that its wings show on its ring."""
    own = {name: values[:, 0] for name, values in found.items()}
    with np.errstate(divide="ignore", invalid="ignore"):
        if (background := own.get("background")) is None:
            background = (own["background_counts"] + 0.5) / own["background_ratio"]
        core = 1 / profile.cores_enclosing(profile.modelled_eef)
        share = np.pi * profile.brightness((distance / own["radius"]) ** 2, core) / profile.eef
        return (own["counts"] - background) * share > _OWN_LIGHT * background


def is_blank_column(name: str) -> bool:
    """Whether a lower-case name is one of those that `blank_columns` gives."""
    return bool(re.fullmatch(rf"blank\d+_({'|'.join(_COLUMNS)})", name))
