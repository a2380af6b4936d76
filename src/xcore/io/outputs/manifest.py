"""The record of an analysis: its options, its inputs, and every file that xcore wrote for it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from xcore import __version__
from xcore.errors import InputError
from xcore.io.files import replacing


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """``inputs`` are digests, and ``files`` gives the digest of each name within the folder.

    ``version`` is None in a record from before 0.3, which lists no files.
    """

    options: dict[str, Any] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    version: str | None = __version__
    complete: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            options = json.loads(path.read_bytes())
            inputs, written = options.pop("inputs"), options.pop("written", None)
            if written is None and "seed" in options:
                return cls(options=options, inputs=inputs, version=None)
            files = {name: mark for name, mark in written["files"].items() if _is_inside(name)}
            state = {name: written[name] for name in ("version", "complete")}
        except (ValueError, LookupError, TypeError, AttributeError, IsADirectoryError) as error:
            raise InputError(
                f"{path}: is damaged, or is not xcore's record of this folder. Move it, or choose "
                "another --out."
            ) from error
        return cls(options=options, inputs=inputs, files=files, **state)

    def write(self, path: Path) -> None:
        written = {"version": self.version, "complete": self.complete, "files": self.files}
        record = {**self.options, "inputs": self.inputs, "written": written}
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(record, indent=1, sort_keys=True), encoding="utf-8")

    def same_analysis(self, other: Manifest, defaults: Mapping[str, Any]) -> bool:
        """Whether both give the same numbers. An option that one lacks has its default."""

        def chosen(manifest: Manifest) -> list[Any]:
            values = ((manifest.options.get(name), usual) for name, usual in defaults.items())
            return [usual if value is None else value for value, usual in values]

        return self.inputs == other.inputs and chosen(self) == chosen(other)

    def unchanged(self, folder: Path) -> dict[str, str]:
        """Those of the files that are still as xcore wrote them."""
        return {
            name: mark
            for name, mark in self.files.items()
            if (path := folder / name).is_file() and not path.is_symlink() and digest(path) == mark
        }


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
