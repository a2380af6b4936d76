"""Matching the rows of two tables by their ids."""

import numpy as np
from astropy.table import Table

from xcore.arrays import Booleans, Integers
from xcore.errors import InputError
from xcore.io.tables import Columns


def read_ids(table: Columns, name: str = "id") -> np.ndarray:
    """A column of ids as integers if it holds whole numbers, or else as strings."""
    column = table.column(name)
    table.refuse(name, np.ma.getmaskarray(column), "is blank", "Give every row an id.")
    values = np.asarray(column)
    if values.dtype.kind == "f":
        # From 2⁵³ (2²⁴ in single precision) neighbouring integers share one float.
        exact = (values == np.rint(values)) & (
            abs(values) <= 2 ** (np.finfo(values.dtype).nmant + 1)
        )
        table.refuse(name, ~exact, "is not an exact integer", "Save the ids as integers or text.")
    is_integer = values.dtype.kind in "if" or (values.dtype.kind == "u" and values.max() < 2**63)
    return values.astype(np.int64) if is_integer else table.text(name)


def optional_ids(table: Columns) -> tuple[np.ndarray, np.ndarray]:
    """`read_ids`, and which rows have one: a source without a counterpart may not."""
    column = table.column("id")
    known = ~np.ma.getmaskarray(column)
    if column.dtype.kind == "f":
        known &= np.isfinite(np.asarray(column))
    if not known.any():
        raise InputError(f"{table.origin}: column {table.find('id')!r} is blank.")
    ids = read_ids(Columns(Table([column[known]], copy=False), table.origin, table.aliases))
    return ids[np.maximum(np.cumsum(known) - 1, 0)], known


def unique_ids(table: Columns, name: str = "id") -> np.ndarray:
    """`read_ids`, and an error if two rows share one."""
    ids = read_ids(table, name)
    table.refuse(name, repeats(ids), "repeats an earlier id", "Give each galaxy its own.")
    return ids


def repeats(values: np.ndarray) -> Booleans:
    """Which values an earlier one equals."""
    repeated = np.ones(len(values), bool)
    repeated[np.unique(values, return_index=True)[1]] = False
    return repeated


def find_ids(wanted: np.ndarray, among: np.ndarray) -> Integers:
    """The position of each of ``wanted`` in the unique ids ``among``, or −1."""
    if wanted.dtype.kind != among.dtype.kind:
        return _positions(_as_text(wanted), _as_text(among))
    found = _positions(wanted, among)
    if wanted.dtype.kind == "U" and (missing := (found < 0) & np.char.isdecimal(wanted)).any():
        found[missing] = _positions(_as_text(wanted[missing]), _as_text(among))
    return found


def _positions(wanted: np.ndarray, among: np.ndarray) -> Integers:
    order = np.argsort(among)
    found = order[np.minimum(np.searchsorted(among, wanted, sorter=order), among.size - 1)]
    return np.where(among[found] == wanted, found, -1)


def row_of(galaxy: int | str, ids: np.ndarray, origin: str) -> int:
    """The position of one id, and an error that names ``origin`` if it has none."""
    row = int(find_ids(np.array([galaxy]), ids)[0])
    if row < 0:
        raise InputError(f"{origin}: no galaxy has the id {galaxy}.")
    return row


def take(values: np.ndarray, positions: Integers) -> np.ndarray:
    """Rows of ``values``, and NaN where the position is −1."""
    taken = values[positions].astype(np.result_type(values, np.float32))
    taken[positions < 0] = np.nan
    return taken


def _as_text(ids: np.ndarray) -> np.ndarray:
    """So that "0042" in one table is 42 in another."""
    text = ids.astype(str)
    return np.where(np.char.isdecimal(text), np.char.lstrip(text, "0"), text)
