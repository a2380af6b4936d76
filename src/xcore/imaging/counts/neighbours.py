"""Which detection belongs to which galaxy, and which galaxies lie in another's light."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from xcore.arrays import Booleans, Floats, Integers, TableLike
from xcore.imaging.sources.chance import ChanceMatch
from xcore.io.sky import POSITION_NAMES, directions, read_source_positions
from xcore.io.tables import Columns, read_table

_SAME_OBJECT = 0.2  # arcsec: room for a position that was rounded, or kept in single precision
# A faint source can be placed outside its galaxy's aperture: by so many σ, up to so many radii.
_OWN_ERRORS, _OWN_RADII = 4.0, 1.5
_ACCEPTED = 0.95  # the quantile of a list's separations that stands for the furthest it accepts


@dataclass(frozen=True)
class SourceList:
    """Detections. ``counterpart`` holds their hosts' directions, NaN for none, if matched.

    ``photons`` and ``position_err`` are known for the sources that extraction finds by itself,
    and ``chance`` for those that `match_sources` matched. ``usual`` is the distance in arcsec
    within which the whole list accepts a counterpart.
    """

    ra: Floats
    dec: Floats
    direction: Floats
    mask_radius: Floats
    counterpart: Floats | None = None
    photons: Floats | None = None
    position_err: Floats | None = None
    chance: ChanceMatch | None = None
    usual: float = 0.0

    @classmethod
    def read(cls, source: TableLike, catalog: Columns) -> Self:
        """Read ``ra`` and ``dec``, and any ``mask_radius``, ``counterpart_ra`` and ``_dec``."""
        table = read_table(source, expect=POSITION_NAMES, allow_empty=True)
        ra, dec = read_source_positions(table)
        radius = np.zeros(len(ra))
        if "mask_radius" in table:
            radius = np.nan_to_num(table.numbers("mask_radius", "arcsec"))
        sources = cls(ra, dec, directions(ra, dec), radius)
        if "counterpart_ra" not in table:
            return sources
        hosts = directions(*(table.numbers(f"counterpart_{axis}", "deg") for axis in ("ra", "dec")))
        separation = np.linalg.norm(hosts - sources.direction, axis=1)
        matched = separation[np.isfinite(separation)]
        usual = float(np.quantile(matched, _ACCEPTED)) if len(matched) else 0.0
        chance = ChanceMatch.read(table, catalog)
        return replace(sources, counterpart=hosts, chance=chance, usual=usual)

    def among(self, sources: Integers, galaxies: Integers) -> Self:
        """Some of them, for these rows of the catalogue."""
        own: dict[str, Any] = {
            name: values[sources]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray)
        }
        if (chance := self.chance) is not None:
            chance = ChanceMatch(
                chance.sigma[sources], chance.beat[sources], chance.weight[galaxies]
            )
        return replace(self, **own, chance=chance)

    def owners(self, rows: Integers, galaxies: KDTree, radius: Floats) -> tuple[Integers, Floats]:
        """For these detections, the index of the galaxy that each belongs to, or −1; and the
        distance within which one more galaxy might have taken it.

        The owner is its counterpart if the list was matched, else the nearest within ``radius``.
        """
        distance, nearest = galaxies.query(self.direction[rows])
        if self.counterpart is None:
            if self.position_err is not None:
                radius = np.clip(_OWN_ERRORS * self.position_err[rows], radius, _OWN_RADII * radius)
            return np.where(distance < radius, nearest, -1), np.minimum(distance, radius)
        hosts = np.nan_to_num(self.counterpart[rows])
        offset, host = galaxies.query(hosts, distance_upper_bound=_SAME_OBJECT)
        owners = np.where(offset < _SAME_OBJECT, host, -1)
        if self.chance is not None:
            return owners, self.chance.reach(rows, self.chance.weight.max())
        # The list's rule is not known, so take it to accept the nearest within its usual distance.
        separation = np.linalg.norm(self.counterpart[rows] - self.direction[rows], axis=1)
        return owners, np.where(np.isfinite(separation), separation, np.fmin(distance, self.usual))


class Pairs(NamedTuple):
    """Indices of a ``place`` and of a ``source``, for each pair of them."""

    place: Integers
    source: Integers

    @classmethod
    def within(cls, places: KDTree, sources: Floats, radius: Floats) -> Self:
        """The places that are within each source's ``radius`` of it."""
        found = places.query_ball_point(sources, radius, return_sorted=False)
        source = np.repeat(np.arange(len(found)), [len(close) for close in found])
        return cls(np.fromiter(chain.from_iterable(found), int, len(source)), source)

    def where(self, chosen: Booleans) -> Self:
        return type(self)(self.place[chosen], self.source[chosen])


def crowding(
    size: int, owned: Pairs, others: Pairs, zone: Floats, photons: Floats | None
) -> tuple[Booleans, Floats]:
    """Which places are in the zone of one of the ``others``, and the zone of their own, or 0.

    Given their ``photons``, a galaxy's own source spares it from fainter ones, which may be parts
    of it: one that is extended, or wider than the PSF's model, is found as several.
    """
    near, own_zone = np.zeros(size, bool), np.zeros(size)
    np.maximum.at(own_zone, owned.place, zone[owned.source])
    if photons is not None:
        own_light = np.zeros(size)
        np.maximum.at(own_light, owned.place, photons[owned.source])
        others = others.where(own_light[others.place] < photons[others.source])
    near[others.place] = True
    return near, own_zone
