"""Which detection belongs to which galaxy, and which galaxies lie in another's light."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from xcore.arrays import Booleans, Floats, Integers, TableLike
from xcore.io.sky import POSITION_NAMES, directions, read_source_positions
from xcore.io.tables import read_table

_SAME_OBJECT = 0.2  # arcsec: room for a position that was rounded, or kept in single precision
# A faint source can be placed outside its galaxy's aperture: by so many σ, up to so many radii.
_OWN_ERRORS, _OWN_RADII = 4.0, 1.5


@dataclass(frozen=True)
class SourceList:
    """Detections. ``counterpart`` holds their hosts' directions, NaN for none, if matched.

    ``photons`` and ``position_err`` are known for the sources that extraction finds by itself.
    """

    ra: Floats
    dec: Floats
    direction: Floats
    mask_radius: Floats
    counterpart: Floats | None = None
    photons: Floats | None = None
    position_err: Floats | None = None

    @classmethod
    def read(cls, source: TableLike) -> Self:
        """Read ``ra`` and ``dec``, and any ``mask_radius``, ``counterpart_ra`` and ``_dec``."""
        table = read_table(source, expect=POSITION_NAMES, allow_empty=True)
        ra, dec = read_source_positions(table)
        radius = np.zeros(len(ra))
        if "mask_radius" in table:
            radius = np.nan_to_num(table.numbers("mask_radius", "arcsec"))
        counterpart = None
        if "counterpart_ra" in table:
            hosts = (table.numbers(f"counterpart_{axis}", "deg") for axis in ("ra", "dec"))
            counterpart = directions(*hosts)
        return cls(ra, dec, directions(ra, dec), radius, counterpart)

    def owners(self, rows: Integers, galaxies: KDTree, radius: Floats) -> Integers:
        """For these detections, the index of the galaxy that each belongs to, or −1.

        That is its counterpart if the list was matched, else the nearest within ``radius``.
        """
        if self.counterpart is None:
            if self.position_err is not None:
                radius = np.clip(_OWN_ERRORS * self.position_err[rows], radius, _OWN_RADII * radius)
            distance, nearest = galaxies.query(self.direction[rows])
            return np.where(distance < radius, nearest, -1)
        hosts = np.nan_to_num(self.counterpart[rows])
        distance, nearest = galaxies.query(hosts, distance_upper_bound=_SAME_OBJECT)
        return np.where(distance < _SAME_OBJECT, nearest, -1)


def near_others(
    galaxies: KDTree, sources: Floats, radius: Floats, owners: Integers, photons: Floats | None
) -> Booleans:
    """Whether each galaxy is within ``radius`` of one of the sources that it does not own.

    Given their ``photons``, a galaxy's own source spares it from fainter ones, which may be parts
    of it: one that is extended, or wider than the PSF's model, is found as several.
    """
    near, own = np.zeros(galaxies.n, bool), np.zeros(galaxies.n)
    if photons is None:
        photons = np.ones(len(owners))
    else:
        np.maximum.at(own, owners[owners >= 0], photons[owners >= 0])
    neighbours = galaxies.query_ball_point(sources, radius)
    for close, owner, light in zip(neighbours, owners, photons, strict=True):
        near[[index for index in close if index != owner and own[index] < light]] = True
    return near
