"""Writing tables of host galaxies, with their settings, in the format that the ending names."""

import os
from pathlib import Path

import numpy as np
from astropy.table import Table

from xcore.errors import InputError
from xcore.io.files import FITS_ENDINGS, PathLike, write_table


def check_output(path: PathLike, *inputs: object) -> None:
    """Refuse, before any work is done, an ending that cannot be written or the name of an input."""
    if not os.fspath(path).endswith((*FITS_ENDINGS, ".ecsv", ".csv")) or Path(path).is_dir():
        raise InputError(f"{os.fspath(path)}: give a file that ends in .fits, .ecsv or .csv.")
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == Path(path).resolve():
            raise InputError(f"{os.fspath(path)}: is an input, and would be lost. Give a new name.")


def write_host_table(table: Table, path: PathLike) -> None:
    """Write FITS, ECSV or CSV. In FITS, a redshift grid goes in a column ``z_grid``."""
    check_output(path)
    table = table.copy(copy_data=False)
    vectors = [name for name in table.colnames if table[name].ndim > 1]
    if os.fspath(path).endswith(".csv") and vectors:
        raise InputError(f"{os.fspath(path)}: CSV cannot hold {vectors[0]!r}; use .fits or .ecsv.")
    if os.fspath(path).endswith(FITS_ENDINGS):
        if "z_grid" in table.meta:
            table["z_grid"] = np.tile(table.meta.pop("z_grid"), (len(table), 1))
        table.meta = {_keyword(key): _ascii(value) for key, value in table.meta.items()}
    write_table(table, path)


def _keyword(key: str) -> str:
    return key if len(key) <= 8 or key == "comments" else f"HIERARCH {key}"


def _ascii(value: object) -> object:
    if isinstance(value, list):
        return [_ascii(item) for item in value]
    return value.encode("ascii", "backslashreplace").decode() if isinstance(value, str) else value
