"""Writing CSV and ECSV that read back as they were, here and in a spreadsheet."""

from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from xcore.io.formats.cells import FORMULA, quote_first
from xcore.io.formats.settings import SETTINGS


def write_ecsv(table: Table, path: Path) -> None:
    _write(table, path, " ", format="ascii.ecsv")


def write_csv(table: Table, path: Path) -> None:
    """A galaxy table's settings go in comments, as CSV has no metadata, and the rest is dropped."""
    for name, column in list(table.items()):
        if len(column.shape) > 1 or any(np.ndim(cell) for cell in column[:1]):
            raise ValueError(f"CSV cannot hold the vectors in {name!r}; use .fits or .ecsv.")
        if not _format_is_exact(column):
            column.info.format = None
        if isinstance(column, Column) and column.dtype.kind in "SUO":
            table.replace_column(name, _guarded(column))
        if FORMULA.match(name):
            table.rename_column(name, f"'{name}")
    has_counts = "ecf" in map(str.lower, [*table.colnames, *table.meta])
    comments = [
        f"{key} = {str(value).strip('[]()')}"
        for key, value in table.meta.items()
        if has_counts and key.lower() in SETTINGS
    ]
    table.meta = {"comments": comments}
    _write(table, path, ",", format="ascii.csv", comment="# ")


def _format_is_exact(column: Any) -> bool:
    """A FITS file's TDISP may round the values."""
    form = column.info.format
    if not (isinstance(column, Column) and column.dtype.kind == "f" and isinstance(form, str)):
        return False
    places = form.partition(".")[2].removesuffix("f")
    values = np.ma.compressed(np.ma.asarray(column.data))
    with np.errstate(all="ignore"):
        return places.isdecimal() and np.array_equal(values.round(int(places)), values, True)


def _strings(column: Column) -> np.ndarray:
    cells = np.asarray(column)
    return (
        np.char.decode(cells, "utf-8", "replace") if cells.dtype.kind == "S" else cells.astype(str)
    )


def _guarded(column: Column) -> Column:
    """An apostrophe makes a spreadsheet show a formula as text."""
    cells = np.char.strip(_strings(column))
    suspect = np.flatnonzero(np.isin(cells.astype("U1"), list("'=+-@")))
    rows = [row for row in suspect if FORMULA.match(cells[row])]
    if not rows:
        return column
    cells = cells.astype(object)
    cells[rows] = "'" + cells[rows]
    return MaskedColumn(cells.astype(str), mask=getattr(column, "mask", False))


def _write(table: Table, path: Path, delimiter: str, **options: Any) -> None:
    """A first cell that starts with # is quoted, or its row would be read as a comment."""
    first = next(table.itercols(), None)
    is_text = isinstance(first, Column) and first.dtype.kind in "SUO" and first.ndim == 1
    if not (is_text and np.char.startswith(np.char.lstrip(_strings(first)), "#").any()):
        table.write(path, **options)
        return
    table.write(stream := StringIO(), **options)
    lines, started, quoted = stream.getvalue().split("\n"), False, False
    for index, line in enumerate(lines):
        if started and not quoted and line.startswith("#"):
            lines[index] = quote_first(line, delimiter)
        started |= not line.startswith("#")
        quoted ^= started and line.count('"') % 2 == 1
    path.write_text("\n".join(lines), "utf-8", newline="")
