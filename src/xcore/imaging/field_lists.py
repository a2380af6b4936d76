"""Reading a table that describes several fields."""

from pathlib import Path
from typing import Any

from xcore.errors import InputError
from xcore.imaging.field import MAPS, SIZES, Field
from xcore.io.files import PathLike
from xcore.io.tables import read_table
from xcore.physics.gas.instruments import is_curve

_WORDS = ("name", "psf_law", "psf_unit", "radius_column", "exposure_unit")
_OCCASION = ("band", "arf", "observation")
_NUMBERS = ("radius", "eef", "ecf", "psf_slope", "psf_energy", "effective_area", "min_exposure")


def number_or_path(text: str, folder: Path = Path()) -> float | Path:
    """An exposure as the user typed it: a number of seconds, or a map in ``folder``."""
    try:
        return float(text)
    except ValueError:
        return folder / text


def read_fields(path: PathLike, **shared: Any) -> list[Field]:
    """Read a table with one row per field, tile or cutout.

    Its columns are named after `Field`'s parameters, with ``aim_ra`` and ``aim_dec`` for
    ``aim``. Paths are relative to the table. ``shared`` fills in blank and missing columns.
    """
    known = [*MAPS, *_WORDS, *_OCCASION, *_NUMBERS, "aim_ra", "aim_dec"]
    table, folder = read_table(path, expect=known), Path(path).parent
    unknown = set(table.table.colnames) - {table.find(name) for name in known}
    if unknown:
        raise InputError(f"{path}: has a column {min(unknown)!r}; it may have {', '.join(known)}.")
    table.refuse("image", table.text("image") == "", "is blank", "Name a counts image.")
    text = {name: table.text(name) for name in (*MAPS, *_WORDS, *_OCCASION) if name in table}
    numbers = {name: table.numbers(name) for name in known if name in table and name not in text}
    fields = []
    for row in range(len(table)):
        cells: dict[str, Any] = {n: str(v[row]) for n, v in text.items() if v[row]}
        cells |= {n: float(v[row]) for n, v in numbers.items() if v[row] == v[row]}
        try:
            fields.append(_field_from(cells, folder, shared))
        except InputError as error:
            raise InputError(f"{path}, row {row + 1}: {error}") from error
    return fields


def _field_from(cells: dict[str, Any], folder: Path, shared: dict[str, Any]) -> Field:
    for name in set(MAPS) & set(cells):
        cell = cells[name]
        cells[name] = number_or_path(cell, folder) if name == "exposure" else folder / cell
    if "arf" in cells and not is_curve(cells["arf"].lower()):
        cells["arf"] = folder / cells["arf"]
    aim = [cells.pop(name) for name in ("aim_ra", "aim_dec") if name in cells]
    if len(aim) == 1:
        raise InputError("give both aim_ra and aim_dec.")
    if set(SIZES) & set(cells):
        shared = {name: value for name, value in shared.items() if name not in SIZES}
    settings: dict[str, Any] = shared | cells | ({"aim": tuple(aim)} if aim else {})
    if settings.get("exposure") is None:
        raise InputError("give an exposure, as a column or with --exposure.")
    return Field(**settings)
