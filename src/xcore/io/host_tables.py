"""Writing tables of host galaxies, with their settings, in the format that the ending names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, Table

from xcore.errors import InputError
from xcore.io.files import FITS_ENDINGS, PathLike, write_table


def check_ending(path: PathLike) -> None:
    """Refuse a name that `write_host_table` could not write."""
    if not os.fspath(path).endswith((*FITS_ENDINGS, ".ecsv", ".csv")) or Path(path).is_dir():
        raise InputError(f"{os.fspath(path)}: give a file that ends in .fits, .ecsv or .csv.")


def write_host_table(table: Table, path: PathLike) -> None:
    """Write FITS, ECSV or CSV. In FITS, a redshift grid goes in a column ``z_grid``."""
    check_ending(path)
    table = table.copy(copy_data=False)
    vectors = [name for name in table.colnames if table[name].ndim > 1]
    if os.fspath(path).endswith(".csv") and vectors:
        raise InputError(f"{os.fspath(path)}: CSV cannot hold {vectors[0]!r}; use .fits or .ecsv.")
    if os.fspath(path).endswith(FITS_ENDINGS):
        grids = {key: nodes for key, nodes in table.meta.items() if key.startswith("z_grid")}
        for key, nodes in grids.items():
            table[key] = np.tile(nodes, (len(table), 1))
        for name, column in list(table.items()):
            if column.dtype.kind in "biu" and np.ma.is_masked(column):
                table.replace_column(name, _with_free_null(column))
        table.meta = fits_keywords({k: v for k, v in table.meta.items() if k not in grids})
    write_table(table, path)


def fits_keywords(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as a table's metadata that astropy can put in a FITS header."""
    return {
        key if len(key) <= 8 or key == "comments" else f"HIERARCH {key}": _ascii(value)
        for key, value in settings.items()
    }


def _with_free_null(column: MaskedColumn) -> MaskedColumn:
    """astropy writes a blank as the fill value: True, or an integer that another row may hold."""
    used = column.compressed()
    if column.dtype.kind != "b" and column.fill_value not in used:
        return column
    null = int(used.min(initial=0)) - 1
    return MaskedColumn(column, dtype=np.int64, fill_value=null)


def _ascii(value: object) -> object:
    if isinstance(value, list):
        return [_ascii(item) for item in value]
    return value.encode("ascii", "backslashreplace").decode() if isinstance(value, str) else value
