"""The row of units that may go with a text table's header."""

import re
from operator import and_, or_
from typing import Any

from xcore.io.formats.cells import BLANKS, NUMBER, count_numbers, is_comment, split
from xcore.io.formats.units import is_known, parse_unit

_WORD = re.compile(r"\[[^\]]*\]+|\([^)]*\)+(?!\S)|\"[^\"]*\"|\S+")
_BRACKETED = re.compile(r"\[.*[^\W\d].*\]")


def units_row(line: str, heading: str, data: str, delimiter: str) -> list[Any] | None:
    """Each column's unit or None, if ``line`` is a row of units. ``data`` is any row of values.

    A unit that is not understood is kept, so that a column that needs converting is refused.
    """
    text = re.sub(r"^[#\s]*units?\s*[:=]", lambda key: " " * len(key[0]), line, flags=re.I)
    if delimiter == " ":
        cells = [word[0].strip('"') for word in _words(text)]
    else:
        cells = split(text.lstrip("# "), delimiter)
    given = [cell for cell in cells if cell not in BLANKS]
    known = [is_known(parse_unit(cell)) for cell in given]
    bracketed = [bool(_BRACKETED.fullmatch(cell)) for cell in given]
    sure = is_comment(line) and any(map(and_, known, bracketed, strict=False))
    if not given or (count_numbers(cells) and not sure):
        return None
    plain = all(map(or_, known, bracketed, strict=False))
    numeric = [bool(NUMBER.fullmatch(cell)) for cell in split(data, delimiter)]
    if len(cells) != len(numeric):
        spread = "  " in text.strip() and (plain or 2 * sum(known) >= len(known))
        if not (spread or (plain and any(known))):
            return None
        cells = _aligned(text, heading, data, delimiter)
    units = [None if cell in (*BLANKS, "1") else parse_unit(cell) for cell in cells]
    over_numbers = [unit for unit, number in zip(units, numeric, strict=True) if unit and number]
    if not (over_numbers and plain) and not any(map(is_known, over_numbers)):
        return None
    if is_comment(line) and 2 * sum(known) < len(known) and delimiter == " " and not plain:
        # Mostly words, which describe their columns.
        return [
            unit if unit and (is_known(unit) or _BRACKETED.fullmatch(cell)) else None
            for cell, unit in zip(cells, units, strict=True)
        ]
    return units


def _words(line: str) -> list[re.Match[str]]:
    return list(_WORD.finditer(re.sub(r"^\s*#+", lambda marks: " " * len(marks[0]), line)))


def _aligned(line: str, heading: str, data: str, delimiter: str) -> list[str]:
    """The cells of a row with gaps, each from under the one name or value that it lines up with."""
    names, values = _words(heading), list(_WORD.finditer(data))
    spans = [
        (min(name.start(), value.start()), max(name.end(), value.end()))
        for name, value in zip(names, values, strict=False)
    ]
    in_columns = delimiter == " " and len(names) == len(values) and "  " in line.strip()
    cells = [""] * len(values)
    for word in _words(line):
        under = [i for i, (a, b) in enumerate(spans) if word.start() < b and a < word.end()]
        if not in_columns or len(under) != 1 or cells[under[0]]:
            raise ValueError(
                f"it is not clear which column has the unit {word[0]!r} in the line "
                f"{line.strip()[:80]!r}; give every column a unit there, with - for none"
            )
        cells[under[0]] = word[0]
    return cells
