"""Recognising work that is already done."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from xcore import __version__
from xcore.errors import InputError
from xcore.io.files import PathLike, replacing
from xcore.io.store import Stored

Arrays = dict[str, np.ndarray]
_FITS_BLOCK = 2880


def fingerprint(*parts: Any) -> str:
    """A digest of xcore's version and of arrays, dataclasses, containers and plain values."""
    digest = hashlib.sha256(__version__.encode())

    def add(part: Any) -> None:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        elif is_dataclass(part):
            add(vars(part))
        elif isinstance(part, dict):
            add(sorted(part.items()))
        elif isinstance(part, list | tuple):
            digest.update(f"[{len(part)}]".encode())
            for item in part:
                add(item)
        else:
            digest.update(f"{part!r};".encode())

    add(parts)
    return digest.hexdigest()


def is_whole(path: Path) -> bool:
    """Whether a file is a result with the right FITS checksums, which cover its headers too."""
    data = path.read_bytes() if path.is_file() else b""
    if len(data) % _FITS_BLOCK or b"XCOREFMT=" not in data[:_FITS_BLOCK]:
        return False
    return int(np.frombuffer(data, ">u4").sum(dtype=np.uint64)) % 0xFFFFFFFF == 0


def kept_result(path: Path, mark: str) -> Stored | None:
    """The result at ``path``, if it is whole and its ``fingerprint`` setting is ``mark``."""
    with suppress(InputError):
        if is_whole(path) and (stored := Stored.read(path)).settings.get("fingerprint") == mark:
            return stored
    return None


def keep_result(path: Path, mark: str, stored: Stored) -> None:
    """Save a result for `kept_result`."""
    if not is_whole(path):
        set_aside(path)
    replace(stored, settings={**stored.settings, "fingerprint": mark}).write(path)


def set_aside(path: Path) -> None:
    """Rename any file at ``path``, since a damaged piece cannot be told from a user's file."""
    if path.exists() or path.is_symlink():
        names = (path.with_name(f"{path.name}.set-aside-{number}") for number in count(1))
        path.rename(next(name for name in names if not name.exists()))


@dataclass(frozen=True)
class Pieces:
    """Named arrays from the parts of a long job, kept in ``folder`` unless that is None.

    ``mark`` is the fingerprint of what all the parts depend on.
    """

    folder: PathLike | None
    mark: str

    @classmethod
    def of(cls, folder: PathLike | None, *shared: Any) -> Pieces:
        return cls(folder, "" if folder is None else fingerprint(*shared))

    def path(self, key: Any) -> Path | None:
        """Where the part that ``key`` identifies is kept, if parts are."""
        if self.folder is None:
            return None
        return Path(self.folder, f"{fingerprint(self.mark, key)[:32]}.npz")

    @staticmethod
    def read(path: Path) -> Arrays | None:
        """None if the piece is missing or damaged."""
        with suppress(Exception), ZipFile(path) as archive:  # damage raises all kinds
            if archive.testzip() is None:
                with np.load(path) as kept:
                    return {name: kept[name] for name in kept["names"].tolist()}
        return None

    @staticmethod
    def write(path: Path, arrays: dict[str, Any]) -> None:
        with replacing(path) as scratch:
            np.savez(scratch, names=np.array(list(arrays), str), **arrays)
