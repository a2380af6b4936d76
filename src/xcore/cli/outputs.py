"""Checking, before any work, that a command's outputs will cost the user no file."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from xcore.errors import InputError

TABLES = (".fits", ".fit", ".fits.gz", ".ecsv", ".csv")
PICTURES = (".png", ".pdf", ".svg")
_SCRATCH = re.compile(r"\.partial-[0-9a-f]{8}-")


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


@contextmanager
def together(*paths: Path | None) -> Iterator[dict[Path, Path]]:
    """A scratch path for each output. None takes its place until all are written."""
    from xcore.io.files import replacing

    for path in filter(None, paths):
        for left_by_a_kill in path.parent.glob(".partial-*"):
            if _SCRATCH.sub("", left_by_a_kill.name) == path.name:
                left_by_a_kill.unlink()
    with ExitStack() as stack:
        yield {path: stack.enter_context(replacing(path)) for path in paths if path}
