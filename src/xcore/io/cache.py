"""Recognising work that is already done."""

import hashlib
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from xcore import __version__
from xcore.errors import InputError
from xcore.io.store import Stored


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


def kept_result(path: Path, mark: str) -> Stored | None:
    """The result at ``path``, if it is whole and its ``fingerprint`` setting is ``mark``."""
    try:
        stored = Stored.read(path)
    except InputError:
        return None
    return stored if stored.settings.get("fingerprint") == mark else None
