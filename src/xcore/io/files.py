"""Reading files with errors that name them, and writing so that no reader meets half of one."""

import csv
import os
import uuid
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from lzma import LZMAError
from pathlib import Path
from zipfile import BadZipFile

from astropy.io.fits import VerifyError
from astropy.io.registry import IORegistryError
from astropy.table import Table
from astropy.utils.data import get_readable_fileobj
from astropy.utils.exceptions import AstropyWarning

from xcore import __version__
from xcore.errors import InputError
from xcore.io.formats.fits_tables import write_fits
from xcore.io.formats.text_output import write_csv, write_ecsv

PathLike = str | os.PathLike[str]
#: In the metadata of each figure and ECSV table, to tell a stale one from a user's.
MARK = "written-by-xcore"
#: The keyword CREATOR of FITS files, and of the imaging commands' tables.
CREATOR = f"xcore {__version__}"
_DAMAGED = (EOFError, zlib.error, LZMAError)
_MALFORMED = (OSError, ValueError, TypeError, LookupError, csv.Error, VerifyError, BadZipFile)


@contextmanager
def reading(origin: PathLike, what: str) -> Iterator[None]:
    """Turn a failure to open or parse a file into an InputError that names it."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGED + _MALFORMED as error:
        cause = str(error)
        if isinstance(error, UnicodeError):
            cause = "it is not UTF-8 text; save it as UTF-8"
        elif isinstance(error, _DAMAGED) or "cannot reshape" in cause or "buffer is too" in cause:
            cause = "it is cut short or damaged; copy or download it again"
        elif isinstance(error, OSError):  # astropy goes on to suggest its own arguments
            cause = error.strerror or cause.split(". ")[0]
        raise InputError(f"{os.fspath(origin)}: cannot be read as {what}: {cause}") from error


def quietly() -> warnings.catch_warnings:
    """Astropy repairs mission headers and odd units, even in unread columns, and says so."""
    return warnings.catch_warnings(action="ignore", category=AstropyWarning)


def origin_of(source: object, otherwise: str) -> str:
    """What messages call an input: its path, if it is a file."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else otherwise


def text_lines(path: PathLike) -> list[str]:
    """The lines of a text file, without the empty ones."""
    return [line for line in Path(path).read_text("utf-8-sig").splitlines() if line.strip()]


def leading_comments(path: PathLike) -> list[str]:
    """The lines that start with # above the first row. The file may be compressed."""
    with get_readable_fileobj(Path(path), encoding="utf-8-sig") as stream:
        lines = filter(None, map(str.strip, stream))
        return list(takewhile(lambda line: line.startswith("#"), lines))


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


def write_table(table: Table, path: PathLike) -> None:
    """Write a table in the format that the file's ending names."""
    name = os.fspath(path)
    table = table.copy(copy_data=False)
    try:
        with replacing(path) as scratch:
            if name.endswith(".ecsv"):
                table.meta["mark"] = MARK
                write_ecsv(table, scratch)
            elif name.endswith(".csv"):
                write_csv(table, scratch)
            elif name.endswith((".fits", ".fit", ".fits.gz")):
                write_fits(table, scratch)
            else:
                table.write(scratch)
    except IORegistryError:
        raise InputError(f"{name}: end the name in .fits, .ecsv or .csv.") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
