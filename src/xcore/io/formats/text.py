"""Text tables: finding the header and the delimiter for astropy, and settings in comments."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from astropy.io import ascii
from astropy.table import Column, Table

from xcore.io.formats.units import is_known, parse_unit, plain_name

BLANKS = ("", "-", "--", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "none")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eEdD][-+]?\d+)?|nan", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|(sum|mean|median|average):?", re.IGNORECASE)
_SETTING = re.compile(r"#\s*(\w+)\s*[=:]\s*([-+.,\deE ]+?)\s*(keV)?[,;\s]*")
_FAILED_CELL = re.compile(r"#(N/A|(DIV/0|VALUE|REF|NUM|NULL)!|NAME\?)")  # of a spreadsheet
_RULE = re.compile(r"[-=+|,;\s]*|```\w*")  # an empty row, or a line drawn under the header
_SETTINGS = ("band", "photon_index", "phoindex", "ecf", "eef")  # that a comment can give
_PREAMBLE = 500  # lines searched for the header


def parse_text(text: str, expect: Collection[str], names: Sequence[str] = ()) -> Table:
    """Parse ECSV, CDS/MRT, IPAC or a delimited table. Raises ValueError with the cause.

    ``names`` are given to a table that has that many columns and no header.
    """
    lines = text.splitlines()
    if text.startswith("# %ECSV"):
        return ascii.read(lines, format="ecsv")
    if any(line.startswith("Byte-by-byte Description") for line in lines[:_PREAMBLE]):
        return ascii.read(lines, format="cds")
    lines = [line for line in lines if not _RULE.fullmatch(line)]
    content = [line for line in lines[:_PREAMBLE] if not _is_comment(line)]
    if not content:
        raise ValueError("it has no rows")
    if next((line for line in content if line[0] != "\\"), "").startswith("|"):
        return ascii.read(lines, format="ipac")
    delimiter = _delimiter(content[-20:])
    if delimiter == " ":
        lines, content = ([line.replace("\t", " ") for line in part] for part in (lines, content))
    return _parse_delimited(lines, delimiter, content[-20:], expect, names)


def check_first_column(table: Table) -> None:
    """Refuse to write a row that would be read back as a comment."""
    first = next(table.itercols(), None)
    if not isinstance(first, Column) or first.dtype.kind not in "SU":
        return
    if np.char.startswith(np.char.lstrip(np.asarray(first)), np.array("#", first.dtype)).any():
        raise ValueError(
            f"a row whose {first.name!r} starts with # would be read as a comment; use .fits."
        )


def prepare_for_csv(table: Table) -> None:
    """Put a galaxy table's settings in comments, as CSV has no metadata, and drop the rest."""
    for name, column in table.items():
        if len(column.shape) > 1 or any(np.ndim(cell) for cell in column[:1]):
            raise ValueError(f"CSV cannot hold the vectors in {name!r}; use .fits or .ecsv.")
        column.info.format = None  # a FITS file's TDISP would round the values
    has_counts = "ecf" in map(str.lower, [*table.colnames, *table.meta])
    comments = [
        f"{key} = {str(value).strip('[]()')}"
        for key, value in table.meta.items()
        if has_counts and key.lower() in _SETTINGS
    ]
    table.meta = {"comments": comments}


def _delimiter(sample: list[str]) -> str:
    found = next((d for d in "\t;,|" if 2 * sum(d in s for s in sample) > len(sample)), " ")
    if found != "\t" or len({len(line.split()) for line in sample}) > 1:
        return found
    # Tables that were aligned by hand have tabs between some columns and spaces between others.
    ragged = len({line.count("\t") for line in sample}) > 1
    return " " if ragged or any(re.search(r"\d  +[-+.\d]", line) for line in sample) else found


def _parse_delimited(
    lines: list[str],
    delimiter: str,
    sample: list[str],
    expect: Collection[str],
    unnamed: Sequence[str],
) -> Table:
    header, names = _find_header(lines[:_PREAMBLE], delimiter, sample, expect, unnamed)
    heading = lines[header] if header >= 0 else None
    repeated = [name for name, times in Counter(names).items() if name and times > 1]
    if repeated:
        raise ValueError(f"two columns are named {repeated[0]!r}; rename one")
    names = [name or f"unnamed_{i}" for i, name in enumerate(names)]
    below = lines[header + 1 :]
    units = _units_row(below[0], delimiter, sample[-1]) if below and heading else None
    rows = [
        line
        for line in below[units is not None :]
        if line != heading and not (line[0] in "# " and _is_comment(line))
    ]
    _refuse_summary(rows, delimiter)
    table = _parse_rows(rows, names, delimiter) if rows else Table(names=names)
    for column, unit in zip(table.itercols(), units or (), strict=False):
        column.unit = unit
    for line in lines[: max(header, 0)]:
        if (setting := _SETTING.fullmatch(line)) and setting[1].lower() in _SETTINGS:
            table.meta[setting[1].lower()] = setting[2]
    return table


def _units_row(line: str, delimiter: str, data: str) -> list[Any] | None:
    """The columns' units, if ``line`` has no numbers, and a unit where ``data`` has a number."""
    cells = _fields(line.lstrip("# "), delimiter)
    numeric = [bool(_NUMBER.fullmatch(cell)) for cell in _fields(data, delimiter)]
    if len(cells) != len(numeric) or any(_NUMBER.fullmatch(cell) for cell in cells):
        return None
    units = [None if cell in BLANKS else parse_unit(cell) for cell in cells]
    known = [unit if unit and is_known(unit) else None for unit in units]
    if not any(unit and number for unit, number in zip(known, numeric, strict=True)):
        return None
    return known if _is_comment(line) else units


def _refuse_summary(rows: list[str], delimiter: str) -> None:
    """A spreadsheet's last rows may hold a label and then the sum or mean of each column."""
    for number in range(max(len(rows) - 3, 1), len(rows)):
        cells = [cell for cell in _fields(rows[number], delimiter) if cell not in BLANKS]
        words = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        label = words[0] if len(words) == 1 and _SUMMARY.fullmatch(words[0]) else None
        if label and not any(label in row for row in rows[:number]):
            raise ValueError(
                f"row {number + 1} ({label!r}) looks like a summary of the rows above; delete it"
            )


def _parse_rows(rows: list[str], names: list[str], delimiter: str) -> Table:
    # astropy strips tabs as it does spaces, and would lose the empty cells between them.
    stand_in = delimiter.replace("\t", "\x01")
    try:
        return ascii.read(
            rows if stand_in == delimiter else [row.replace("\t", stand_in) for row in rows],
            format="no_header",
            names=names,
            delimiter=stand_in,
            comment=None,
            guess=False,
            fill_values=[(blank, "0") for blank in BLANKS],
        )
    except ValueError as error:
        for number, row in enumerate(rows, 1):
            if (width := len(_fields(row, delimiter))) != len(names):
                raise ValueError(
                    f"row {number} has {width} values but the header has {len(names)}: {row[:80]!r}"
                ) from error
        raise


def _find_header(
    lines: list[str],
    delimiter: str,
    sample: list[str],
    expect: Collection[str],
    unnamed: Sequence[str],
) -> tuple[int, list[str]]:
    """Among the lines above the data, the one that best names its columns; −1 for ``unnamed``."""
    width = Counter(len(_fields(line, delimiter)) for line in sample).most_common(1)[0][0]
    candidates = []
    for index, line in enumerate(lines):
        names = _fields(line.lstrip("# "), delimiter)
        numbers = sum(bool(_NUMBER.fullmatch(name)) for name in names)
        known = sum(name.lower() in expect or plain_name(name) in expect for name in names)
        if numbers and not known and len(names) == width and not _is_comment(line):
            break
        if known > 1 or (len(names) == width and not numbers):
            rank = (known, len(names) == width, sum(map(bool, names)), not _is_comment(line))
            candidates.append((rank, index, names))
    if not candidates and len(unnamed) == width:
        return -1, list(unnamed)
    if not candidates:
        raise ValueError("no line above the data names its columns; add a header line")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _fields(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not _FAILED_CELL.match(line)
