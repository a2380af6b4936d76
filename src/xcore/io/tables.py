"""The one reader of users' tables: any format in, checked native columns out."""

import csv
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.table import Table
from astropy.utils.data import get_readable_fileobj
from astropy.utils.exceptions import AstropyWarning

from xcore.arrays import Booleans, Floats
from xcore.errors import InputError
from xcore.io.text import BLANKS, parse_text

#: What catalogues write for "no value".
SENTINELS = (-99.0, -99.9, -99.99, -999.0, -999.9, -9999.0, -99999.0)

_FITS = {".fits", ".fit", ".fts"}
_FORMATS = {
    ".vot": "votable",
    ".votable": "votable",
    ".xml": "votable",
    ".parquet": "parquet",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
}
_UNIT_SPELLINGS = {
    **dict.fromkeys(["sec", "secs", "second", "seconds"], units.s),
    **dict.fromkeys(["ksec"], units.ks),
    **dict.fromkeys(["degree", "degrees", "DEG", "Degrees"], units.deg),
    **dict.fromkeys(["counts", "cts"], units.count),
    **dict.fromkeys(["ergs"], units.erg),
}


@dataclass(frozen=True)
class Columns:
    """A user's table, whose columns are found in any letter case and read with checks.

    ``origin`` names it in messages. ``aliases`` maps our column names to the table's.
    """

    table: Table
    origin: str
    aliases: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def find(self, name: str) -> str | None:
        """The table's own name for a column, or None."""
        wanted = self.aliases.get(name, name)
        if name in self.aliases and wanted in self.table.colnames:
            return wanted
        found = [c for c in self.table.colnames if c.strip().lower() == wanted.strip().lower()]
        if len(found) > 1:
            raise InputError(
                f"{self.origin}: columns {found} differ only in case or spaces; rename one."
            )
        return found[0] if found else None

    def column(self, name: str) -> Any:
        """The column as it was read; an error that lists the columns if it is missing."""
        found = self.find(name)
        if found is None:
            raise InputError(
                f"{self.origin}: has no column {self.aliases.get(name, name)!r}. Its columns are "
                f"{', '.join(self.table.colnames[:40])}. Add it, or say which column holds it "
                f"with --column {name}=NAME (in Python, columns={{{name!r}: 'NAME'}})."
            )
        return self.table[found]

    def meta(self, name: str) -> Any:
        """A metadata value or FITS keyword in any letter case, or None."""
        return next((v for k, v in self.table.meta.items() if str(k).lower() == name), None)

    def numbers(
        self, name: str, unit: str | None = None, *, sentinels: Collection[float] = SENTINELS
    ) -> Floats:
        """A new native float64 array, NaN where a cell is blank or one of ``sentinels``.

        A column that carries a unit is converted to ``unit`` (``"dex(Msun)"`` takes the
        logarithm of linear masses). One that carries none is taken to be in it.
        """
        column = self.column(name)
        raw = np.asarray(np.ma.getdata(column))
        blank = np.asarray(getattr(column, "mask", False))
        if raw.dtype.kind in "iufb":
            values = raw.astype(float, order="C")
        else:
            values = self._parse(name, np.where(blank, "", raw.astype(str)))
        if blank.any():
            values[blank] = np.nan
        if sentinels:
            suspect = values <= max(sentinels) + 1e-3
            # Compared in single precision, where a catalogue's −99.9 is not the double −99.9.
            suspect[suspect] = np.isin(
                np.maximum(values[suspect], -1e30).astype("f4"), np.array(list(sentinels), "f4")
            )
            values[suspect] = np.nan
        return self._convert(name, values, unit) if unit and column.unit else values

    def text(self, name: str) -> np.ndarray:
        """A column as stripped strings, empty where blank."""
        column = self.column(name)
        raw = np.asarray(np.ma.getdata(column))
        strings = np.char.decode(raw, "utf-8") if raw.dtype.kind == "S" else raw.astype(str)
        return np.where(getattr(column, "mask", False), "", np.char.strip(strings))

    def refuse(self, name: str, bad: Booleans, problem: str, remedy: str) -> None:
        """Raise an InputError naming the column and its first ``bad`` rows, if there are any."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        column = self.column(name)
        shown = ", ".join(f"row {row + 1} ({column[row]})" for row in rows[:3])
        more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
        raise InputError(
            f"{self.origin}: column {self.find(name)!r} {problem} in {shown}{more}. {remedy}"
        )

    def _parse(self, name: str, cells: np.ndarray) -> Floats:
        cells = np.char.replace(np.char.strip(cells), "−", "-")
        cells = np.where(np.isin(cells, [*BLANKS, "<NA>"]), "nan", cells)
        try:
            return cells.astype(float)
        except ValueError:
            bad = np.array([not _is_number(cell) for cell in cells])
            remedy = "Correct the cell, or leave it blank."
            if "," in cells[bad][0]:
                remedy = "Write decimal points, not decimal commas, and no thousands separators."
            self.refuse(name, bad, "is not a number", remedy)
            raise

    def _convert(self, name: str, values: Floats, unit: str) -> Floats:
        given, wanted = self.column(name).unit, units.Unit(unit)
        if given == units.dex and isinstance(wanted, units.DexUnit):
            return values
        try:
            with units.set_enabled_aliases(_UNIT_SPELLINGS), np.errstate(all="ignore"):
                if isinstance(given, units.UnrecognizedUnit):
                    given = units.Unit(given.name)
                return (values * given).to_value(wanted)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{self.origin}: column {self.find(name)!r} is in {given}, which does not convert "
                f"to {unit}. Convert the values, or correct the unit."
            ) from error


def read_table(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    expect: Collection[str] = (),
    names: Sequence[str] = (),
) -> Columns:
    """Open a file, ``Table``, DataFrame, structured array or dict of columns.

    ``columns`` maps our names to the table's. ``expect`` lists lower-case names that the caller
    will ask for; they pick out the header among title lines, and the table among FITS extensions.
    ``names`` are given to a text table that has that many columns and no header.
    """
    if isinstance(source, Columns):
        return Columns(source.table, source.origin, {**source.aliases, **(columns or {})})
    aliases = dict(columns or {})
    is_file = isinstance(source, str | os.PathLike)
    origin = os.fspath(source) if is_file else "the table"
    try:
        if is_file:
            wanted = {*expect, *(name.lower() for name in aliases.values())}
            table = _read_file(Path(source), wanted, names)
        elif hasattr(source, "to_records"):
            table = Table.from_pandas(source)
        else:
            table = source if isinstance(source, Table) else Table(source, copy=False)
    except UnicodeError as error:
        raise InputError(f"{origin}: is not UTF-8 text; save it as UTF-8, or as FITS.") from error
    except (OSError, EOFError, ValueError, TypeError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{origin}: cannot be read as a table: {cause}") from error
    if len(table) == 0:
        raise InputError(f"{origin}: has no rows.")
    return Columns(table, origin, aliases)


def _read_file(path: Path, expect: Collection[str], names: Sequence[str]) -> Table:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    with warnings.catch_warnings():
        # Odd units and keywords in columns that we never read are no concern of the user's.
        warnings.simplefilter("ignore", AstropyWarning)
        if ending in _FITS:
            return _read_fits(path, expect)
        if ending in _FORMATS:
            return Table.read(path, format=_FORMATS[ending])
        with get_readable_fileobj(path, encoding="binary") as stream:
            return parse_text(stream.read().decode("utf-8-sig"), expect, names)


def _read_fits(path: Path, expect: Collection[str]) -> Table:
    with fits.open(path) as hdus:
        matches = {
            index: sum(name.strip().lower() in expect for name in hdu.columns.names)
            for index, hdu in enumerate(hdus)
            if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
        }
    if not matches:
        raise ValueError("it has no table extension")
    best = [index for index, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise ValueError(f"extensions {best} all fit; save the one you mean as its own file")
    return Table.read(path, format="fits", hdu=best[0], memmap=True)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
