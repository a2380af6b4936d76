"""Writing files so that a reader never meets half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from astropy.table import Table

from xcore.errors import InputError

PathLike = str | os.PathLike[str]
#: In the metadata of each figure and ECSV table, to tell a stale one from a user's.
MARK = "written-by-xcore"
FITS_ENDINGS = (".fits", ".fit", ".fits.gz")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same ending, which takes ``path``'s place on success."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def check_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse to write over one of the files that are being read."""
    target = Path(path)
    for source in filter(None, inputs):
        if target.exists() and Path(source).exists() and target.samefile(source):
            raise InputError(f"{target}: is also an input; give the output another name.")


def write_table(table: Table, path: PathLike) -> None:
    """Write a table in the format that the file's ending names."""
    if Path(path).suffix == ".ecsv":
        table = Table(table, copy=False, meta={**table.meta, "mark": MARK})
    if os.fspath(path).endswith(FITS_ENDINGS):
        if odd := [name for name in table.colnames if not name.isascii()]:
            raise InputError(f"{os.fspath(path)}: FITS cannot name a column {odd[0]!r}; use .ecsv.")
        table = table.copy(copy_data=False)
        table.convert_unicode_to_bytestring()  # as UTF-8, which astropy reads back
    with replacing(path) as scratch:
        table.write(scratch)
