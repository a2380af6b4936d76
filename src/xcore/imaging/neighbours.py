"""Which detection belongs to which galaxy, and which galaxies lie in another's light."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from xcore.arrays import Booleans, Floats, Integers
from xcore.imaging.sky import POSITION_NAMES, directions, read_positions
from xcore.io.tables import read_table

_SAME_OBJECT = 0.2  # arcsec: room for a position that was rounded, or kept in single precision


@dataclass(frozen=True)
class SourceList:
    """Detections. ``counterpart`` holds their hosts' directions, NaN for none, if matched."""

    ra: Floats
    dec: Floats
    direction: Floats
    mask_radius: Floats
    counterpart: Floats | None

    @classmethod
    def read(cls, source: Any) -> Self:
        """Read ``ra`` and ``dec``, and any ``mask_radius``, ``counterpart_ra`` and ``_dec``."""
        table = read_table(source, expect=POSITION_NAMES)
        ra, dec = read_positions(table)
        table.refuse("ra", np.isnan(ra), "or dec is blank", "Every detection needs a position.")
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
            distance, nearest = galaxies.query(self.direction[rows])
            return np.where(distance < radius, nearest, -1)
        hosts = np.nan_to_num(self.counterpart[rows])
        distance, nearest = galaxies.query(hosts, distance_upper_bound=_SAME_OBJECT)
        return np.where(distance < _SAME_OBJECT, nearest, -1)


def near_others(galaxies: KDTree, sources: Floats, radius: Floats, owners: Integers) -> Booleans:
    """Whether each galaxy is within ``radius`` of one of the sources that it does not own."""
    near = np.zeros(galaxies.n, bool)
    for close, owner in zip(galaxies.query_ball_point(sources, radius), owners, strict=True):
        near[[index for index in close if index != owner]] = True
    return near
