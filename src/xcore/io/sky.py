"""Positions on the sphere: reading them, turning them into vectors and shifting them."""

from functools import cached_property
from typing import Any

import numpy as np
from astropy.coordinates import angular_separation, offset_by, position_angle

from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.io.tables import Columns

ARCSEC_PER_RADIAN = 180 * 3600 / np.pi
_SPELLINGS = [
    ("ra", "dec"),
    ("raj2000", "dej2000"),
    ("raj2000", "decj2000"),
    ("alpha_j2000", "delta_j2000"),
    ("ra_icrs", "de_icrs"),
    ("radeg", "dedeg"),
]
#: Lower-case names by which a catalogue's header is recognised.
POSITION_NAMES = {name for pair in _SPELLINGS for name in pair}


def position_columns(table: Columns) -> tuple[str, str]:
    """The names under which the table holds right ascension and declination."""
    if {"ra", "dec"} & set(table.aliases):
        return _SPELLINGS[0]
    return next((pair for pair in _SPELLINGS if all(n in table for n in pair)), _SPELLINGS[0])


def read_positions(table: Columns) -> tuple[Floats, Floats]:
    """Right ascension and declination in degrees; both NaN where either is blank."""
    ra_name, dec_name = position_columns(table)
    ra, dec = table.numbers(ra_name, "deg"), table.numbers(dec_name, "deg")
    table.refuse(ra_name, np.abs(ra) > 360, "is beyond 360°", "Give decimal degrees.")
    table.refuse(dec_name, np.abs(dec) > 90, "is beyond ±90°", "Are ra and dec swapped?")
    blank = np.isnan(ra + dec)
    ra[blank] = dec[blank] = np.nan
    return ra, dec


def read_source_positions(table: Columns) -> tuple[Floats, Floats]:
    """`read_positions`, for a list of X-ray sources, in which none may be blank."""
    ra, dec = read_positions(table)
    name = position_columns(table)[0]
    table.refuse(name, np.isnan(ra), "or dec is blank", "Every source needs a position.")
    return ra, dec


def directions(ra: Floats, dec: Floats) -> Floats:
    """Vectors (n, 3) on a sphere so large that the distance between neighbours is in arcsec."""
    lon, lat = np.radians(ra), np.radians(dec)
    across = np.cos(lat)
    return ARCSEC_PER_RADIAN * np.stack(
        [across * np.cos(lon), across * np.sin(lon), np.sin(lat)], axis=-1
    )


class SkyIndex:
    """Positions in degrees, which may be blank. They are sorted when they are first looked up."""

    def __init__(self, ra: Floats, dec: Floats) -> None:
        self._ra, self._dec = ra, dec

    @cached_property
    def _tree(self) -> tuple[Integers, Any]:
        from scipy.spatial import KDTree

        rows = np.flatnonzero(np.isfinite(self._ra))
        places = directions(self._ra[rows], self._dec[rows])
        return rows, KDTree(places, leafsize=128, balanced_tree=False, compact_nodes=False)

    def within(self, centre: Floats, radius: float) -> Integers:
        """The rising rows whose `directions` lie within ``radius`` of ``centre``."""
        rows, tree = self._tree
        return np.sort(rows[tree.query_ball_point(centre, radius, return_sorted=False)])


def offsets_between(ra: Floats, dec: Floats, to_ra: Floats, to_dec: Floats) -> Floats:
    """Arcsec (n, 2) east and north, from each position to another that is close by."""
    lon, lat, to_lon, to_lat = np.radians([ra, dec, to_ra, to_dec])
    angle = position_angle(lon, lat, to_lon, to_lat).rad
    length = angular_separation(lon, lat, to_lon, to_lat) * ARCSEC_PER_RADIAN
    return np.c_[length * np.sin(angle), length * np.cos(angle)]


def shift_positions(
    ra: Floats, dec: Floats, distance: tuple[float, float], seed: int
) -> tuple[Floats, Floats]:
    """Move each position in a random direction, by between the two distances in arcsec."""
    if not 0 < distance[0] <= distance[1] <= 3600:
        raise InputError(f"shift is {distance}: give two rising distances in arcsec, as 30, 60.")
    angle, share = np.random.default_rng(seed).random((2, len(ra)))
    length = (distance[0] + share * (distance[1] - distance[0])) / ARCSEC_PER_RADIAN
    lon, lat = offset_by(np.radians(ra), np.radians(dec), 2 * np.pi * angle, length)
    return lon.deg, lat.deg
