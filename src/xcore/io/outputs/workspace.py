"""The hidden folder in which one run at a time keeps its unfinished work."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from xcore.errors import InputError


@contextmanager
def workspace(path: Path, out: Path) -> Iterator[Path]:
    """Lock ``path`` for the run that writes ``out``. The system frees a killed run's lock."""
    if blocked := [parent for parent in path.parents if parent.is_file()]:
        raise InputError(f"{blocked[0]}: is a file, where a folder is needed.")
    made = [parent for parent in path.parents if not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f"{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run of xcore is writing {out}. Wait for it, or choose another --out."
        ) from None
    try:
        yield path
    finally:
        for folder in [*sorted(path.rglob("*"), reverse=True), path]:
            remove_if_empty(folder)
        with suppress(OSError):  # while it is held, so that filelock turns a latecomer away
            Path(lock.lock_file).unlink()
        lock.release()
        for folder in made:
            remove_if_empty(folder)


@contextmanager
def pieces_beside(out: Path) -> Iterator[Path]:
    """A folder for the pieces of the file ``out``. It goes when the run succeeds."""
    with workspace(out.with_name(f".xcore-{out.name}"), out) as path:
        yield path
        shutil.rmtree(path, ignore_errors=True)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
