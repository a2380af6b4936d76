"""Checking, before any work, that an imaging command's outputs will cost the user no file."""

import re
from collections.abc import Sequence
from pathlib import Path

from xcore.errors import InputError

TABLES = (".fits", ".fits.gz", ".ecsv", ".csv")
PICTURES = (".png", ".pdf", ".svg")
# Our keyword in FITS and ECSV; and in CSV, which has none, the columns of `extract` or `match`.
_OURS = re.compile(rb"CREATOR\W+xcore \d|,eef,radius,flag,|,likelihood_ratio,reliability,")
_HEADER_BYTES = 2**20  # holds the cards of 999 columns


def check_ending(path: Path | None, endings: tuple[str, ...]) -> None:
    """Refuse a name whose ending is none of the formats'."""
    if path and not path.name.endswith(endings):
        raise InputError(f"{path}: end the name in {', '.join(endings)}.")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse to write over an input, another output, a folder, or data that xcore did not write."""
    from xcore.io.files import check_output

    taken = set()
    for path in filter(None, outputs):
        check_output(path, *inputs)
        if path.resolve() in taken:
            raise InputError(f"{path}: is also another output; give each its own name.")
        taken.add(path.resolve())
        if blocked := [parent for parent in path.parents if parent.is_file()]:
            raise InputError(f"{blocked[0]}: is a file, where a folder is needed.")
        if path.is_dir():
            raise InputError(f"{path}: is a folder; give a file's name.")
        if path.exists() and not path.name.endswith(PICTURES) and not _replaceable(path):
            raise InputError(
                f"{path}: exists, and is no earlier output of xcore's. Move it, or write elsewhere."
            )


def _replaceable(path: Path) -> bool:
    from astropy.utils.data import get_readable_fileobj

    with get_readable_fileobj(path, encoding="binary") as stream:
        start = stream.read(_HEADER_BYTES)
    return not start or _OURS.search(start) is not None
