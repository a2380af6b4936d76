"""A job on one field's files, in whichever process runs it, and what is left if they are bad."""

import errno
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from xcore.errors import InputError
from xcore.imaging.field import MAPS, Field
from xcore.inference.executors import Jobs
from xcore.io.cache import Arrays
from xcore.io.xray.images import read_grid, split_extension
from xcore.io.xray.pixels import PixelGrid
from xcore.waves import Part, is_local


class Failure(NamedTuple):
    """What is wrong with one of a field's files, and the grid of any header that survives."""

    cause: str
    grid: PixelGrid | None


def field_part(
    task: Callable[..., Arrays], field: Field, jobs: Jobs, *more: Any, key: Any = None
) -> Part:
    """For `on_field`. It can be kept while ``key`` and the files last, if no map is in memory."""
    sources = (getattr(field, name) for name in MAPS)
    on_disk = all(isinstance(source, str | os.PathLike | Real | None) for source in sources)
    known = None
    if on_disk and all(map(os.path.isfile, field.files())):
        states = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, field.files())]
        known = task.__name__, field, states, key
    # A worker has a working folder of its own.
    paths = {} if is_local(jobs) else _paths(field)
    whole = {name: str(Path(path).absolute()) for name, path in paths.items() if _exists(path)}
    return Part((task, field, whole, *more), key=known)


def on_field(
    task: Callable[..., Arrays], field: Field, whole: dict[str, Any], *more: Any
) -> Arrays | Failure:
    """The ``task`` of a field, some of whose maps are at these ``whole`` paths."""
    if unseen := [path for path in whole.values() if not _exists(path)]:
        raise InputError(
            f"{unseen[0]}: the worker on {socket.gethostname()} cannot find it. Put the images on "
            "a disk that every worker has under the same name."
        )
    given, field = _paths(field), replace(field, **whole)
    try:
        return task(field, *more)
    except InputError as error:
        cause, files = str(error), tuple(f"{path}:" for path in _paths(field).values())
        if not cause.startswith(files) or getattr(error.__cause__, "errno", 0) == errno.ENOMEM:
            raise
    for name, path in whole.items():
        cause = cause.replace(path, given[name])
    return Failure(" ".join(cause.split()), _surviving_grid(field))


def _paths(field: Field) -> dict[str, str]:
    sources = {name: getattr(field, name) for name in MAPS}
    return {name: os.fspath(s) for name, s in sources.items() if isinstance(s, str | os.PathLike)}


def _exists(source: str) -> bool:
    return os.path.isfile(split_extension(source)[0])  # noqa: PTH113


def _surviving_grid(field: Field) -> PixelGrid | None:
    for name, path in _paths(field).items():
        with suppress(Exception):  # a damaged header raises all kinds
            if name != "psf_map" and (grid := read_grid(path)):
                return grid
    return None
