"""Several tables that are bands or observations of the same galaxies, and how they join."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, Table, TableMergeError, vstack
from scipy.special import gammainc

from xcore.arrays import Booleans, Floats, Integers
from xcore.data.counts import COUNT_COLUMNS, SPECTRUM_KEYWORDS
from xcore.errors import InputError
from xcore.io.identifiers import find_ids, read_ids
from xcore.io.tables import Columns
from xcore.physics.spectrum import Spectrum

MAX_TABLES = 24
_OF_THE_PHOTONS = {*COUNT_COLUMNS, *SPECTRUM_KEYWORDS, *SPECTRUM_KEYWORDS.values(), "flag"}
_OCCASIONS = ("observation", "obs_id", "telescop")
_SAME_HOST = {"z": 2e-3, "log_mass": 0.02}  # room for rounding
_UNLUCKY = 15.0  # rows expected to break a rule, of which chance leaves none once in 3 million


@dataclass(frozen=True, eq=False)
class Observation:
    """One table's photons.

    Attributes
    ----------
    columns
        The fields of `Counts` and any `sky_columns`, with one entry for each row.
    background_err
        The fractional error of its background's scale. None if the background was measured.
    unusable
        The rows that have no usable counts, by reason.
    unwanted
        Those that the user has selected away.
    """

    table: Columns
    spectrum: Spectrum
    columns: dict[str, Any]
    unusable: dict[str, Booleans]
    background_err: float | None
    unwanted: Booleans | None = None

    @property
    def usable(self) -> Booleans:
        return ~np.any(list(self.unusable.values()), axis=0)

    def placed(self, rows: Integers, size: int) -> Observation:
        """At these ``rows`` of a longer table."""

        def spread(values: np.ndarray, blank: Any) -> np.ndarray:
            out = np.full((size, *values.shape[1:]), blank, values.dtype)
            out[rows] = values
            return out

        unusable = {reason: spread(bad, False) for reason, bad in self.unusable.items()}
        return replace(
            self,
            columns={name: spread(values, np.nan) for name, values in self.columns.items()},
            unusable=unusable | {"not listed": spread(np.zeros(len(rows), bool), True)},
            unwanted=None if self.unwanted is None else spread(self.unwanted, False),
        )


def is_table_list(source: Any) -> bool:
    """Whether it is a list of tables, and not one table as a list of its rows."""

    def is_table(item: Any) -> bool:
        if isinstance(item, Mapping):
            return any(np.ndim(item.get(name, 0)) for name in ("counts", "id", "z"))
        whole = (hasattr(item, "columns") and hasattr(item, "copy")) or hasattr(item, "left_out")
        structured = isinstance(item, np.ndarray) and bool(item.dtype.names)
        return isinstance(item, str | os.PathLike | Columns) or whole or structured

    return isinstance(source, list | tuple) and bool(source) and all(map(is_table, source))


def one_each(name: str, given: Any, count: int) -> list[Any]:
    """An option that was given once for all the tables, or once for each."""
    each = isinstance(given, list | tuple)
    if each and name == "band":
        each = any(item is None or isinstance(item, str) or np.ndim(item) for item in given)
    if each and len(given) != count:
        raise InputError(
            f"{name} is given {len(given)} times for {count} tables. Give it once for each table, "
            "in their order."
        )
    return list(given) if each else [given] * count


def joined(observations: Sequence[Observation]) -> tuple[Columns, list[Observation]]:
    """One table of all the galaxies, and each observation with a row for every one of them.

    A galaxy's other columns are those of the first table that has them.
    """
    table = observations[0].table
    places: list[Integers] = [np.arange(len(table))]
    by_field = ["field" in each.table for each in observations]
    for other in (each.table for each in observations[1:]):
        found = _find(other, table, all(by_field))
        _refuse_other_hosts(other, table, found)
        new = np.flatnonzero(found < 0)
        found[new] = len(table) + np.arange(len(new))
        places.append(found)
        table = replace(_extended(table, other, new), origin=f"{table.origin} + {other.origin}")
    table = _widened(table, [each.table for each in observations[1:]], places[1:])
    placed = [
        each.placed(rows, len(table)) for each, rows in zip(observations, places, strict=True)
    ]
    for one, other_one in combinations(placed, 2):
        _refuse_shared_photons(one, other_one)
    return table, placed


def _find(table: Columns, among: Columns, by_field: bool) -> Integers:
    """Where each row's galaxy is ``among`` others, or −1."""
    if "id" not in table or "id" not in among:
        if len(table) != len(among) or not all("z" in each for each in (table, among)):
            raise InputError(
                f"{table.origin} and {among.origin}: need a column 'id' to be joined by, unless "
                "they list the same galaxies, with their 'z', in the same order."
            )
        return np.arange(len(table))
    ids = [read_ids(table), read_ids(among)]
    known, known_place = np.unique(ids[1], return_inverse=True)
    place = find_ids(ids[0], known)
    if by_field:
        fields = [table.text("field"), among.text("field")]
        names, field = np.unique(np.concatenate(fields), return_inverse=True)
        place = np.where(place < 0, -1, place * len(names) + field[: len(table)])
        known_place = known_place * len(names) + field[len(table) :]
    elif len(known) < len(among) or len(np.unique(ids[0])) < len(table):
        raise InputError(
            f"{table.origin} and {among.origin}: their ids repeat, so both need a column 'field'."
        )
    found = find_ids(place, known_place)
    if (found < 0).all():
        raise InputError(
            f"{table.origin}: shares no galaxy with {among.origin}, by "
            f"{'field and id' if by_field else 'id'}. Give a galaxy the same in every table, or "
            "stack tables of different galaxies into one."
        )
    return found


def _refuse_other_hosts(table: Columns, among: Columns, found: Integers) -> None:
    for name, tolerance in _SAME_HOST.items():
        if name in table and name in among:
            unit = "dex(Msun)" if name == "log_mass" else None
            ours, theirs = table.numbers(name, unit), among.numbers(name, unit)[found]
            table.refuse(
                name,
                (found >= 0) & (np.abs(ours - theirs) > tolerance * (1 + ours * (name == "z"))),
                f"differs from that of the same galaxy in {among.origin}",
                "Check that the tables' ids, or else their rows, are of the same galaxies.",
            )


def _extended(table: Columns, other: Columns, new: Integers) -> Columns:
    """With the ``new`` rows of another, in the columns that do not describe the photons."""
    if not len(new):
        return table
    unwanted = {table.find(name) for name in _OF_THE_PHOTONS}
    kept = {name: table.table[name] for name in table.names if name not in unwanted}
    ours = {table.find(name): name for name in table.aliases}
    added = {}
    for name, column in kept.items():
        if (key := ours.get(name, name)) in other:
            added[name] = other.column(key)[new]
            if other.unit(key) != table.unit(key):
                raise InputError(
                    f"{other.origin}: column {name!r} is not in the unit that {table.origin} has. "
                    "Give both the same."
                )
            if (column.dtype.kind in "SU") != (added[name].dtype.kind in "SU"):
                kept[name], added[name] = column.astype(str), added[name].astype(str)
    try:
        whole = vstack([Table(kept), Table(added)], metadata_conflicts="silent")
    except TableMergeError as error:
        raise InputError(f"{other.origin}: does not fit under {table.origin}: {error}") from error
    whole.meta = table.table.meta
    aliases = {name: own for name, own in table.aliases.items() if name not in _OF_THE_PHOTONS}
    return Columns(whole, table.origin, aliases)


def _widened(table: Columns, others: list[Columns], places: list[Integers]) -> Columns:
    """With the columns that only ``others`` have, whose rows lie at these ``places``."""
    added: dict[str, MaskedColumn] = {}
    for other, rows in zip(others, places, strict=True):
        unwanted = {other.find(name) for name in _OF_THE_PHOTONS}
        for name in (n for n in other.names if n not in unwanted and n not in table):
            own = MaskedColumn(other.table[name])
            blank = np.ma.masked_all((len(table), *own.shape[1:]), own.dtype)
            whole = added.get(name.lower(), MaskedColumn(blank, name, unit=own.unit))
            if whole.unit != own.unit or whole.shape[1:] != own.shape[1:]:
                raise InputError(
                    f"{other.origin}: column {name!r} is not in the unit or shape that an earlier "
                    "table has. Give both the same."
                )
            added[name.lower()] = whole = whole.astype(np.result_type(whole.dtype, own.dtype))
            unset = whole.mask[rows].reshape(len(rows), -1).all(axis=1)
            whole[rows[unset]] = own[unset]
    if not added:
        return table
    wider = table.table.copy(copy_data=False)
    wider.add_columns(list(added.values()), copy=False)
    return replace(table, table=wider)


def _refuse_shared_photons(one: Observation, other: Observation) -> None:
    (low, high), (other_low, other_high) = one.spectrum.band, other.spectrum.band
    both = one.usable & other.usable
    if min(high, other_high) <= max(low, other_low) or not both.any():
        return
    pair = f"{one.table.origin} and {other.table.origin}"
    recorded = [[each.table.meta(name) for name in _OCCASIONS] for each in (one, other)]
    apart = any(a and b and str(a) != str(b) for a, b in zip(*recorded, strict=True))
    if (low, high) != (other_low, other_high) and not apart:
        raise InputError(
            f"{pair}: their bands overlap, {low:g}–{high:g} and {other_low:g}–{other_high:g} keV, "
            "so the same photons would count twice. Use bands that do not. If they are from "
            "different observations, name each in its table's metadata, as 'observation'."
        )
    first, second = ({n: c[both] for n, c in each.columns.items()} for each in (one, other))
    same = all(
        np.allclose(first[n], second[n], rtol=1e-4, atol=0) for n in ("counts", "background")
    )
    if (same and first["counts"].any()) or _holds(first, second) or _holds(second, first):
        raise InputError(
            f"{pair}: one's counts include the other's in every row, so they are the same photons. "
            "Give each observation once, and not its sum with others as well."
        )


def _holds(whole: dict[str, Floats], part: dict[str, Floats]) -> bool:
    """Whether no row has fewer counts than the other's, though its background alone often would."""
    expected = gammainc(whole["counts"] + 1, part["background"]).sum()
    return bool((whole["counts"] >= part["counts"]).all() and expected > _UNLUCKY)
