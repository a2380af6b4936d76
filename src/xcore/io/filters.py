"""Filter curves, by number from an EAZY filter file or by name from sedpy."""

import difflib
import os
from collections.abc import Sequence

import numpy as np

from xcore.errors import InputError
from xcore.io.curves import Curve
from xcore.io.files import PathLike, reading, replacing, text_lines

#: What to give in place of a file to get sedpy's filters.
SEDPY = "sedpy"


class FilterLibrary:
    """Photon-counting response against wavelength in Å: ``library[153]``, ``library["sdss_r0"]``.

    Numbers count from 1 in the EAZY file ``path``. Names are sedpy's, and need no file.
    """

    def __init__(self, path: PathLike | None = None) -> None:
        self.path = None if path in (None, SEDPY) else os.fspath(path or "")
        self._blocks: list[list[str]] = []
        if self.path is not None:
            with reading(self.path, "an EAZY filter file"):
                self._blocks = _split_blocks(text_lines(self.path))

    def __getitem__(self, key: int | str | Curve) -> Curve:
        if isinstance(key, Curve):
            return key
        return self._numbered(int(key)) if str(key).isdecimal() else _from_sedpy(str(key))

    def _numbered(self, number: int) -> Curve:
        if self.path is None:
            raise InputError(f"Filter {number} is a number: give its EAZY file with --filters.")
        if not 1 <= number <= len(self._blocks):
            raise InputError(
                f"{self.path}: has no filter {number}, only 1 to {len(self._blocks)}. Numbers "
                "differ between filter files: give the one that the catalogue was made for."
            )
        heading, *rows = self._blocks[number - 1]
        with reading(self.path, f"an EAZY filter file, at filter {number}"):
            wavelength, response = np.loadtxt(rows, usecols=(1, 2), ndmin=2, unpack=True)
        return Curve(" ".join([f"{number}:", *heading.split()[1:2]]), wavelength, response)


def write_filters(filters: Sequence[Curve], path: PathLike) -> None:
    """Save curves as an EAZY filter file, numbered from 1."""
    lines = []
    for curve in filters:
        lines.append(f"{curve.x.size} {curve.name}")
        lines += [f"{i + 1} {curve.x[i]:.7g} {curve.y[i]:.7g}" for i in range(curve.x.size)]
    with replacing(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", "utf-8")


def _split_blocks(lines: list[str]) -> list[list[str]]:
    blocks: list[list[str]] = []
    start = 0
    while start < len(lines):
        count = lines[start].split()[0]
        if not count.isdecimal() or not 2 <= int(count) < len(lines) - start:
            raise ValueError(
                f"filter {len(blocks) + 1} should start with the number of rows that follow, "
                f"not {lines[start][:60]!r}"
            )
        blocks.append(lines[start : start + int(count) + 1])
        start += int(count) + 1
    if not blocks:
        raise ValueError("it is empty")
    return blocks


def _from_sedpy(name: str) -> Curve:
    try:
        from sedpy import observate
    except ImportError:
        raise InputError(
            f"Filter {name!r} is a name, which needs sedpy: pip install 'xcore-astro[filters]'."
        ) from None
    known = observate.list_available_filters()
    spelling = {n.lower(): n for n in known}.get(name.lower())
    if spelling is None:
        near = ", ".join(difflib.get_close_matches(name, known, 3, 0.3)) or "none"
        raise InputError(
            f"sedpy has no filter {name!r}; the nearest names are {near}. If that column is not "
            "a flux, list the bands with --band FLUX,ERROR,FILTER."
        )
    found = observate.Filter(spelling)
    return Curve(spelling, found.wavelength, found.transmission)
