"""FITS tables, with every cell that the standard calls undefined masked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from astropy.utils.data import get_readable_fileobj

from xcore.arrays import Booleans

FITS_START = b"SIMPLE  ="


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

    astropy compares TNULL with a column's scaled values, where the standard means the stored ones,
    and reads an ASCII table's blank integers as 0. Those cells are masked here.
    """
    with fits.open(path) as hdus:
        hdu = hdus[index]
        blanks = _undefined_cells(hdu)
        if isinstance(hdu, fits.TableHDU):
            values = {name: hdu.data[name] for name in hdu.columns.names}
            units = [column.unit for column in hdu.columns]
            table = Table(values, units=units, meta=dict(hdu.header))
        else:
            table = Table.read(path, format="fits", hdu=index, memmap=True)
    for name, blank in blanks.items():
        table[name] = MaskedColumn(table[name], mask=blank, copy=False)
    return table


def _undefined_cells(hdu: Any) -> dict[str, Booleans]:
    found = {}
    for column in hdu.columns:
        if isinstance(hdu, fits.TableHDU):
            cells = np.char.strip(np.asarray(hdu.data)[column.name].astype(str))
            found[column.name] = np.isin(cells, ["", str(column.null or "").strip()])
        elif column.null is not None and (column.bzero or column.bscale not in (None, 1)):
            found[column.name] = np.asarray(hdu.data)[column.name] == column.null
    return {name: blank for name, blank in found.items() if blank.any()}


def is_cut_short(path: Path, error: Exception) -> bool:
    """Whether a FITS file that failed to open ends before its headers say that it should."""
    with get_readable_fileobj(path, encoding="binary") as stream:
        if stream.read(len(FITS_START)) != FITS_START:
            return False
        # FITS is written in blocks of 2,880 bytes. NumPy finds a buffer that lacks whole ones.
        return stream.seek(0, 2) % 2880 > 0 or "buffer is too small" in str(error)
