"""The tables of CSTACK (Miyaji et al. 2008), as galaxy tables."""

import re
from collections.abc import Iterator, Sequence
from os import PathLike as OsPath
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.errors import InputError
from xcore.io.files import PathLike, reading
from xcore.io.tables import read_table

_PATTERN = "stat_cts_*.out"
_TITLE = b"! Summary of image counts"
_NUMBERS = (
    "rad",
    "cts_src",
    "exp_src",
    "px_src",
    "cts_bkg",
    "exp_bkg",
    "px_bkg",
    "rate",
    "wgt",
    "ecf",
)
_OBJECTS = {"z": "z", "ra": "ra_deg", "dec": "dec_deg"}


def cstack_files(source: Any) -> list[Path]:
    """The tables of CSTACK that a file or folder is or holds, if any."""
    if not isinstance(source, str | OsPath):
        return []
    if (path := Path(source)).is_dir():
        return sorted(path.rglob(_PATTERN))
    if not path.is_file():
        return []
    with reading(path, "a table"), path.open("rb") as stream:
        return [path] * (_TITLE in stream.read(200))


def read_cstack(paths: Sequence[PathLike]) -> list[Table]:
    """A table for each band, with a row for each object. It sums the fields that CSTACK accepted.

    An object that several files list counts once. Positions and redshifts come from the source
    list that a file names, if that lies beside it, and ``stamp`` names its own stacked image.
    """
    bands: dict[str, dict[str, dict[str, Any]]] = {}
    known: dict[str, dict[str, Any]] = {}
    for path in map(Path, paths):
        with reading(path, "a table of CSTACK's"):
            text = path.read_text(encoding="utf-8")
        if not (band := re.search(r"X-ray Band:\s*(\d+)_(\d+)", text)):
            raise InputError(f"{path}: names no X-ray Band, so it is not as CSTACK wrote it.")
        objects = bands.setdefault(f"{int(band[1]) / 1000:g},{int(band[2]) / 1000:g}", {})
        rows = list(_rows(path, text))
        for name, field, values in rows:
            fields = objects.setdefault(name, {})
            if not np.array_equal(fields.setdefault(field, values)[:7], values[:7]):
                raise InputError(
                    f"{path}: lists {name} in {field.partition('/')[0]} with other counts than an "
                    "earlier file. Give one run of CSTACK for each object, or distinct names."
                )
        for name, listed in _listed(path, text):
            known[name] = listed | known.get(name, {})
    return [_table(band, bands[band], known) for band in sorted(bands, key=_lowest_energy)]


def stamps(paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    """The counts and exposure images beside the softest band's tables that are of one object."""
    found = []
    for path in paths:
        band = path.stem.removeprefix("stat_cts_")
        images = tuple(path.with_name(f"stack_{band}.{ending}") for ending in ("img", "exp"))
        single = re.search(r"Total:\s*1\s", path.read_text(encoding="utf-8"))
        if single and all(map(Path.is_file, images)):
            found.append((_lowest_energy(band.replace("_", ",")), images[0], images[1]))
    return [(image, exposure) for low, image, exposure in found if low == min(found)[0]]


def _lowest_energy(band: str) -> float:
    return float(band.partition(",")[0])


def _rows(path: Path, text: str) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each object in each field. The rows ``sum`` and ``All`` only repeat those."""
    for number, line in enumerate(text.splitlines(), 1):
        cells = line.split()
        if not cells or line.lstrip().startswith("!") or cells[1:2] in (["sum"], ["All"], ["..."]):
            continue
        try:
            values = np.array(cells[2:-3], float).reshape(len(_NUMBERS))
        except ValueError:
            raise InputError(f"{path}, line {number}: is not a row as CSTACK writes one.") from None
        yield cells[0], cells[-1], values


def _listed(path: Path, text: str) -> Iterator[tuple[str, dict[str, float]]]:
    named = re.search(r"Source File:\s*(\S+)", text)
    if named and (beside := path.with_name(Path(named[1]).name)).is_file():
        table = read_table(beside)
        columns = {ours: table.numbers(own) for ours, own in _OBJECTS.items() if own in table}
        for row, name in enumerate(table.text("name") if "name" in table else ()):
            yield str(name), {ours: float(values[row]) for ours, values in columns.items()}


def _table(
    band: str, objects: dict[str, dict[str, Any]], known: dict[str, dict[str, Any]]
) -> Table:
    rows = []
    for name, fields in objects.items():
        accepted = [values for field, values in fields.items() if field.endswith("/OK")]
        each = dict(zip(_NUMBERS, np.transpose(accepted or list(fields.values())), strict=True))
        exposure = each["exp_src"]
        share = exposure * each["px_src"] / (each["exp_bkg"] * each["px_bkg"]).clip(min=1e-30)
        # One region that gives the summed background the same mean and variance.
        level, variance = (each["cts_bkg"] @ share**power for power in (1, 2))
        counts = np.rint(level**2 / variance) if level else 0.0
        weights = exposure / max(exposure.sum(), 1e-30)
        rows.append(
            {
                "id": name,
                "counts": each["cts_src"].sum(),
                "background_counts": counts,
                "background_ratio": counts / level if level else 1 / max(share.mean(), 1e-30),
                "exposure": exposure.sum(),
                "eef": weights @ each["ecf"],  # CSTACK's name for the enclosed fraction
                "cstack_radius": weights @ each["rad"],
                "weight": each["wgt"][0],
                "flag": int(not accepted),
            }
            | {column: known.get(name, {}).get(column, np.nan) for column in _OBJECTS}
        )
    if not rows:
        raise InputError(f"CSTACK found no object in a field, in its {band} keV tables.")
    return Table(rows=rows, meta={"band": band, "arfcurve": "chandra"})
