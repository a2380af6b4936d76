"""The one reader of users' tables: any format in, checked native columns out."""

import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.table import Table

from xcore.arrays import Booleans, Floats
from xcore.errors import InputError
from xcore.io.files import origin_of, reading
from xcore.io.formats.cells import BLANKS
from xcore.io.formats.opening import Unread, read_file
from xcore.io.formats.settings import settings_in
from xcore.io.formats.units import is_known, parse_unit, plain_name, split_name, understood

#: What catalogues write for "no value".
SENTINELS = (-99.0, -99.9, -99.99, -999.0, -999.9, -9999.0, -99999.0)
_TRUTH = {("true", "True", "TRUE", "T"): "1", ("false", "False", "FALSE", "F"): "0"}
_NUMERALS = {"−": "-", "D": "e", "d": "e"}  # a typeset minus, and Fortran's exponent
_MAX_LOG = 20  # no galaxy has so few solar masses, and no logarithm of its properties is larger


@dataclass(frozen=True)
class Columns:
    """A user's table, whose columns are found in any letter case and read with checks.

    ``origin`` names it in messages. ``aliases`` maps our column names to the table's.
    ``unread`` holds the columns that join ``table`` only when they are first asked for.
    """

    table: Table
    origin: str
    aliases: Mapping[str, str] = field(default_factory=dict)
    unread: Unread = field(default_factory=dict, repr=False)
    chosen: np.ndarray | None = field(default=None, repr=False)

    @property
    def row_numbers(self) -> np.ndarray:
        """Of each row in its file, from 1."""
        return np.arange(1, len(self) + 1) if self.chosen is None else self.chosen

    def among(self, rows: Booleans) -> Columns:
        """Some rows of a table that has been read whole. They keep their numbers in messages."""
        return replace(self, table=self.table[rows], chosen=self.row_numbers[rows])

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    @property
    def names(self) -> list[str]:
        """The table's own names for its columns."""
        return list(self.unread or self.table.colnames)

    def find(self, name: str) -> str | None:
        """The table's own name for a column, or None."""
        wanted, names = self.aliases.get(name, name), self.names
        if name in self.aliases and wanted in names:
            return wanted
        wanted = wanted.strip().lower()
        found = [c for c in names if c.strip().lower() == wanted]
        found = found or [c for c in names if not c.isidentifier() and plain_name(c) == wanted]
        if len(found) > 1:
            raise InputError(
                f"{self.origin}: columns {found} differ only in case, spaces or unit; rename one."
            )
        return found[0] if found else None

    def column(self, name: str) -> Any:
        """The column as it was read; an error that lists the columns if it is missing."""
        found = self.find(name)
        if found is None:
            raise InputError(
                f"{self.origin}: has no column {self.aliases.get(name, name)!r}. Its columns are "
                f"{', '.join(self.names[:40])}. Add it, or say which column holds it "
                f"with --column {name}=NAME (in Python, columns={{{name!r}: 'NAME'}})."
            )
        if found not in self.table.columns:
            with reading(self.origin, "a table"):
                self.table.add_column(self.unread[found](), name=found, copy=False)
        column = self.table[found]
        bracket = split_name(found)[1]
        if bracket and not column.unit and is_known(unit := parse_unit(bracket)):
            column = column.copy(copy_data=False)
            column.unit = unit
        return column

    def unit(self, name: str) -> Any:
        """A column's unit, from its metadata or a name such as ``exposure (ks)``; or None."""
        if unit := self.column(name).unit:
            return understood(unit)
        # Square brackets hold a unit, known or not, unless they hold a band.
        bracket = re.search(r"\[(?![\d.]+\s*[-–])(.*[^\W\d].*)\]$", self.find(name) or "")
        return parse_unit(bracket[1]) if bracket else None

    def meta(self, name: str) -> Any:
        """A metadata value, keyword or setting in a comment, in any letter case; or None."""
        entries, keywords = dict(self.table.meta), self.table.meta.get("keywords")
        if isinstance(keywords, Mapping):
            entries |= {k: v.get("value") for k, v in keywords.items() if isinstance(v, Mapping)}
        found = (v for k, v in entries.items() if re.sub("[- ]", "_", str(k).lower()) == name)
        comments = np.ravel(entries.get("comments") or []).astype(str)
        return next(found, settings_in(comments).get(name))

    def numbers(
        self, name: str, unit: str | None = None, *, sentinels: Collection[float] = SENTINELS
    ) -> Floats:
        """A new native float64 array, NaN where a cell is blank or one of ``sentinels``.

        A column that carries a unit is converted to ``unit`` (``"dex(Msun)"`` takes the
        logarithm of linear masses). One that carries none is taken to be in it.
        """
        values = self.vectors(name, unit, sentinels=sentinels)
        if values.shape[1] != 1:
            raise InputError(
                f"{self.origin}: column {self.find(name)!r} has several values per row; keep one."
            )
        return values[:, 0]

    def vectors(
        self, name: str, unit: str | None = None, *, sentinels: Collection[float] = SENTINELS
    ) -> Floats:
        """`numbers` of a column that may have several in each row, as [row, value]."""
        column = self.column(name)
        raw = np.asarray(np.ma.getdata(column))
        blank = np.asarray(getattr(column, "mask", False))
        if raw.dtype == object and any(isinstance(cell, np.ndarray | list) for cell in raw):
            raw, blank = self._stacked(name, raw), np.asarray(False)
        if raw.dtype.kind in "iufb":
            values = raw.astype(float, order="C")
        else:
            values = self._parse(name, self.text(name))
        if blank.any():
            values[blank] = np.nan
        if sentinels:
            suspect = values <= max(sentinels) + 1e-3
            # Compared in single precision, where a catalogue's −99.9 is not the double −99.9.
            suspect[suspect] = np.isin(
                np.maximum(values[suspect], -1e30).astype("f4"), np.array(list(sentinels), "f4")
            )
            values[suspect] = np.nan
        values = values.reshape(len(values), math.prod(values.shape[1:]))
        return self._convert(name, values, unit) if unit and self.unit(name) else values

    def labels(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A column's distinct `text`, sorted, and which each row has. It suits few of them."""
        column = self.column(name)
        raw = np.ascontiguousarray(np.ma.getdata(column))
        if raw.dtype.kind not in "SUiu" or np.ma.getmask(column).any():
            return np.unique(self.text(name), return_inverse=True)
        # Numbers sort far faster than strings.
        words: Any = raw.view(np.uint32 if raw.itemsize % 4 == 0 else np.uint8).reshape(
            len(raw), -1
        )
        mixing = np.random.default_rng(0).integers(1 << 63, size=words.shape[1], dtype=np.uint64)
        keys = np.einsum("ij,j->i", words, mixing)
        place = np.searchsorted(distinct := np.unique(keys), keys)
        first = np.empty(len(distinct), np.intp)
        first[place] = np.arange(len(raw))
        few = replace(self, table=Table({name: column[first]}), aliases={}, unread={})
        names, merged = np.unique(few.text(name), return_inverse=True)
        return names, merged[place]

    def text(self, name: str) -> np.ndarray:
        """A column as stripped strings, empty where blank."""
        column = self.column(name)
        raw = np.asarray(np.ma.getdata(column))
        strings = (
            np.char.decode(raw, "utf-8", "replace") if raw.dtype.kind == "S" else raw.astype(str)
        )
        blank = np.equal(raw, np.array(None)) | (raw != raw) if raw.dtype == object else False
        return np.where(getattr(column, "mask", False) | blank, "", np.char.strip(strings))

    def refuse(self, name: str, bad: Booleans, problem: str, remedy: str) -> None:
        """Raise an InputError naming the column and its first ``bad`` rows, if there are any."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        column = self.column(name)
        shown = ", ".join(f"row {self.row_numbers[row]} ({column[row]})" for row in rows[:3])
        more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
        raise InputError(
            f"{self.origin}: column {self.find(name)!r} {problem} in {shown}{more}. {remedy}"
        )

    def _stacked(self, name: str, cells: np.ndarray) -> Floats:
        """A column of arrays, as FITS, Parquet and pandas can hold. An empty one is blank."""
        lengths = np.array([len(cell) if np.ndim(cell) else 0 for cell in cells])
        if len(set(lengths[lengths > 0])) > 1:
            raise InputError(
                f"{self.origin}: the rows of column {self.find(name)!r} hold from "
                f"{lengths[lengths > 0].min()} to {lengths.max()} values. Give each as many, with "
                "NaN for those that it lacks."
            )
        values = np.full((len(cells), max(lengths.max(), 1)), np.nan)
        for row in np.flatnonzero(lengths):
            values[row] = np.ma.filled(np.ma.asarray(cells[row], dtype=float), np.nan)
        return values

    def _parse(self, name: str, cells: np.ndarray) -> Floats:
        plain = np.where(np.isin(cells, [*BLANKS, "<NA>"]), "nan", cells)
        for words, digit in _TRUTH.items():
            plain[np.isin(cells, words)] = digit
        for theirs, ours in _NUMERALS.items():
            plain = np.char.replace(plain, theirs, ours)
        try:
            return plain.astype(float)
        except ValueError:
            bad = np.array([not _is_number(cell) for cell in plain])
            remedy = "Correct the cell, or leave it blank."
            if re.fullmatch(r"[-+]?\d+[:hd ]\s*\d+[:m ]\s*[\d.]+s?", cells[bad][0]):
                remedy = "Give decimal degrees, not sexagesimal."
            elif re.search(r"\d[,\s]\d", cells[bad][0]):
                remedy = "Write decimal points, not decimal commas, and no thousands separators."
            self.refuse(name, bad, "is not a number", remedy)
            raise

    def _convert(self, name: str, values: Floats, unit: str) -> Floats:
        given, wanted = self.unit(name), units.Unit(unit)
        if isinstance(wanted, units.DexUnit) and self._holds_logs(name, values, wanted):
            return values
        try:
            with np.errstate(all="ignore"):
                return (values * given).to_value(wanted)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{self.origin}: column {self.find(name)!r} is in {given}, which does not convert "
                f"to {unit}. Convert the values, or correct the unit."
            ) from error

    def _holds_logs(self, name: str, values: Floats, wanted: units.DexUnit) -> bool:
        """Catalogues often label a logarithm with the unit of the quantity itself."""
        given = self.unit(name)
        if given != wanted.physical_unit or np.any(values > _MAX_LOG):
            return bool(given == units.dex)
        if given == units.Msun:
            return True
        says_log = "log" in (self.find(name) or "").lower()
        if says_log and not np.any(values < 0):
            raise InputError(
                f"{self.origin}: column {self.find(name)!r} is named as a logarithm but is in "
                f"{given}. Set its unit to {wanted} if it is one, or else take log10 of it."
            )
        return says_log


def read_table(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    expect: Collection[str] = (),
    names: Sequence[str] = (),
    allow_empty: bool = False,
    lazy: bool = False,
) -> Columns:
    """Open a file, ``Table``, DataFrame, structured array or dict of columns.

    ``columns`` maps our names to the table's. ``expect`` lists lower-case names that the caller
    will ask for; they pick out the header among title lines, and the table among FITS extensions.
    ``names`` are given to a text table that has that many columns and no header. With ``lazy``,
    a file that is stored by column gives up only those columns that are asked for by name.
    """
    if isinstance(source, Columns):
        opened = replace(source, aliases={**source.aliases, **(columns or {})})
    else:
        opened = _open(source, dict(columns or {}), expect, names)
    if len(opened) == 0 and not allow_empty:
        raise InputError(f"{opened.origin}: has no rows.")
    if lazy or not opened.unread:
        return opened
    whole = {name: replace(opened, aliases={name: name}).column(name) for name in opened.names}
    return Columns(Table(whole, meta=opened.table.meta, copy=False), opened.origin, opened.aliases)


def _open(
    source: Any, aliases: dict[str, str], expect: Collection[str], names: Sequence[str]
) -> Columns:
    origin = origin_of(source, "the table")
    unread: Unread = {}
    with reading(origin, "a table"):
        if isinstance(source, str | os.PathLike):
            wanted = {*expect, *(name.lower() for name in aliases.values())}
            table, unread = read_file(Path(source), wanted, names)
        elif hasattr(source, "to_records"):
            table = Table.from_pandas(source)
        else:
            # A QTable's columns become plain ones, which keep their units.
            table = source if type(source) is Table else Table(source, copy=False)
    return Columns(table, origin, aliases, unread)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
