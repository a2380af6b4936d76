"""FITS tables, whose blank cells and metadata astropy alone does not carry in and out."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.data import get_readable_fileobj

from xcore.arrays import Booleans

FITS_START = b"SIMPLE  ="
_SLAB = 2**24  # bytes of rows that are written at a time


def table_extensions(path: Path) -> dict[int, Sequence[str]]:
    """The column names of each extension that is a table."""
    with fits.open(path) as hdus:
        return {
            index: hdu.columns.names
            for index, hdu in enumerate(hdus)
            if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
        }


def read_extension(path: Path, index: int) -> Table:
    """One table, mapped into memory if it is binary.

    astropy compares TNULL with a column's scaled values, where the standard means the stored ones.
    It reads an ASCII table's blank integer as 0, and an undefined logical as false. Those cells are
    masked here.
    """
    with fits.open(path, character_as_bytes=True) as hdus:
        hdu, blanks = hdus[index], {}
        for column in hdu.columns:
            if (blank := _undefined_cells(hdu, column)) is not None:
                blanks[column.name] = blank
                hdu.data.field(column.name)  # converted while its TNULL is still known
                column.null = None
        table = Table.read(hdu, format="fits", mask_invalid=False)
    for name, blank in blanks.items():
        if blank.any():
            table[name] = MaskedColumn(table[name], mask=blank, copy=False)
    table.meta = {k: v for k, v in table.meta.items() if not isinstance(v, fits.Undefined)}
    return table


def _undefined_cells(hdu: Any, column: fits.Column) -> Booleans | None:
    """None for a column whose blanks astropy finds by itself."""
    stored = np.asarray(hdu.data)[column.name]
    if isinstance(hdu, fits.TableHDU):
        return np.isin(np.char.strip(stored.astype(str)), ["", str(column.null or "").strip()])
    if column.format.format == "L":
        return stored == 0
    if column.null is not None and (column.bzero or column.bscale not in (None, 1)):
        values = hdu.data[column.name]
        # astropy itself writes an unsigned column's TNULL as the unsigned value.
        return (stored == column.null) | ((values == column.null) & (values.dtype.kind == "u"))
    return None


def is_cut_short(path: Path, error: Exception) -> bool:
    """Whether a FITS file that failed to open ends before its headers say that it should."""
    with get_readable_fileobj(path, encoding="binary") as stream:
        if stream.read(len(FITS_START)) != FITS_START:
            return False
        # FITS is written in blocks of 2,880 bytes. NumPy finds a buffer that lacks whole ones.
        return stream.seek(0, 2) % 2880 > 0 or "buffer is too small" in str(error)


def write_fits(table: Table, path: Path) -> None:
    """A large table goes in slabs, since astropy holds two more copies of all that it writes."""
    prepare_for_fits(table)
    plain = all(isinstance(c, Column) and c.dtype != object for c in table.itercols())
    step = max(_SLAB // max(table.dtype.itemsize, 1), 1) if plain else len(table)
    if len(table) <= step or path.suffix == ".gz":
        table.write(path)
        return
    with path.open("wb") as stream:
        for start in range(0, len(table), step):
            table[start : start + step].write(slab := BytesIO(), format="fits")
            slab.seek(0)
            primary, header = fits.Header.fromfile(slab), fits.Header.fromfile(slab)
            size = header["NAXIS1"] * header["NAXIS2"]
            if start == 0:
                header["NAXIS2"] = len(table)
                stream.write((primary.tostring() + header.tostring()).encode())
            stream.write(slab.getbuffer()[slab.tell() :][:size])
        stream.write(bytes(-stream.tell() % 2880))


def prepare_for_fits(table: Table) -> None:
    """Change a table so that FITS holds all of it. A redshift grid becomes a column ``z_grid``."""
    if odd := [name for name in table.colnames if not name.isascii()]:
        raise ValueError(f"FITS cannot name a column {odd[0]!r}; use .ecsv.")
    for key in [key for key in table.meta if key.startswith("z_grid")]:
        table[key] = np.tile(table.meta.pop(key), (len(table), 1))
    for name, column in list(table.items()):
        if isinstance(column, Column) and column.dtype == np.int8:  # astropy would write logicals
            table.replace_column(name, column.astype(np.int16))
        if isinstance(column := table[name], MaskedColumn) and column.dtype.kind in "biu":
            table.replace_column(name, _with_free_null(column))
        elif isinstance(column, Column) and column.dtype.kind == "U":
            text = Table([column], copy=False)
            text.convert_unicode_to_bytestring()  # as UTF-8, which astropy reads back
            table.replace_column(name, text[name])
    table.meta = {
        key if len(key) <= 8 or key.startswith("HIERARCH") else f"HIERARCH {key}": _card(value)
        for key, value in table.meta.items()
    }


def _with_free_null(column: MaskedColumn) -> Column:
    """astropy writes a blank as the fill value: True, or an integer that another row may hold."""
    if not column.mask.any():
        return column.filled()
    used = np.asarray(column)[~column.mask]
    if column.dtype.kind == "b":
        return MaskedColumn(column, dtype=np.int64, fill_value=-1)
    if column.dtype.kind == "u" and used.max(initial=0) < 2**63:
        # Readers disagree on whether an unsigned column's TNULL is offset.
        wider = np.promote_types(column.dtype, np.int8) if column.itemsize < 8 else np.int64
        return MaskedColumn(column, dtype=wider, fill_value=-1)
    lowest = np.iinfo(column.dtype).min
    candidates = np.arange(lowest, lowest + min(used.size + 1, 2**16), dtype=column.dtype)
    if not (free := np.setdiff1d(candidates, used)).size:
        return MaskedColumn(column, dtype=np.int64, fill_value=np.iinfo(np.int64).min)
    return MaskedColumn(column, fill_value=free[0])


def _card(value: Any) -> Any:
    """A header holds ASCII text and finite numbers, and a list as one card for each item."""
    if isinstance(value, list | tuple):
        return [_card(item if np.isscalar(item) else str(item)) for item in value]
    if isinstance(value, Mapping) or (isinstance(value, float) and not np.isfinite(value)):
        value = str(value)
    return value.encode("ascii", "backslashreplace").decode() if isinstance(value, str) else value
