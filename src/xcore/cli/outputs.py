"""Checking, before any work, that a command's outputs will cost the user no file."""

import re
from collections.abc import Iterable
from pathlib import Path

from xcore.errors import InputError

TABLES = (".fits", ".fit", ".fits.gz", ".ecsv", ".csv")
PICTURES = (".png", ".pdf", ".svg")
_HEADER_BYTES = 2**16


def check_ending(path: Path | None, endings: tuple[str, ...]) -> None:
    """Refuse a name whose ending is none of the formats'."""
    if path and not path.name.endswith(endings):
        raise InputError(f"{path}: end the name in {', '.join(endings)}.")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Refuse to write over an input, another output or a folder."""
    sources, taken = [Path(path) for path in inputs if path and Path(path).exists()], set()
    for path in filter(None, outputs):
        if path.exists() and any(path.samefile(source) for source in sources):
            raise InputError(f"{path}: is also an input; give the output another name.")
        # Without case, as the usual disks of macOS compare names.
        if (name := str(path.resolve()).casefold()) in taken:
            raise InputError(f"{path}: is also another output; give each its own name.")
        taken.add(name)
        if blocked := [parent for parent in path.parents if parent.is_file()]:
            raise InputError(f"{blocked[0]}: is a file, where a folder is needed.")
        if path.is_dir():
            raise InputError(f"{path}: is a folder; give a file's name.")


def check_ours(paths: Iterable[Path | None]) -> None:
    """Refuse to replace a file that the user did not name, unless xcore wrote it."""
    for path in filter(Path.exists, filter(None, paths)):
        with path.open("rb") as stream:
            if not re.search(rb"CREATOR\W+xcore \d", stream.read(_HEADER_BYTES)):
                raise InputError(
                    f"{path}: exists, and is no earlier output of xcore's. Move it, or write "
                    "elsewhere."
                )
