"""From rows of text to columns, in which labels stay as they were typed."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice

import numpy as np
from astropy.io import ascii
from astropy.table import Column, Table

from xcore.io.formats.cells import BLANKS, NUMBER, is_label, split, unguarded
from xcore.io.formats.rows import refuse_ragged

_SAMPLED_CELLS = 10_000  # decide which columns are text, in a few milliseconds
_CODE = re.compile(r"0\d+|\d+E\d+")  # as 007 and 1E1, which no program prints for a quantity
_INTEGER = re.compile(r"0|-?[1-9]\d*")
_WHOLE_FLOAT = re.compile(r"\d+\.0*|\d\.\d+[eE]\+\d+")
#: Compiled catalogues give these to mixed precision, so that 1.1 and 1.10 are one value.
_QUANTITY = re.compile(
    r"^(z|log|(ra|dec?)(\b|_|j2|deg)|[ef]_|e[ce]f)|redshift|mass|sfr|mag|flux|err|background|exposure",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"-?\d+\.(\d+)")


def parse_rows(rows: list[str], names: list[str], delimiter: str, expect: Collection[str]) -> Table:
    """Raises ValueError unless every row is in the table."""
    sample = _sample(rows, names, delimiter)
    body = "\n".join(rows)
    whole = [n for n in names if n not in expect or is_label(n)]
    whole = [n for n in whole if all(map(_INTEGER.fullmatch, sample[n]))]
    if padded := _padded_rows(body, {"\n" if n == names[0] else delimiter for n in whole}):
        sample = {n: sample[n] + cells for n, cells in _sample(padded, names, delimiter).items()}
    text = {name for name, cells in sample.items() if _stays_text(name, cells)}
    # "None" or "-" among words that are only carried is one of the words.
    words = [
        name
        for name, cells in sample.items()
        if not (is_label(name) or name.lower() in expect) and not all(map(NUMBER.fullmatch, cells))
    ]
    spread = rows[:: 1 + len(rows) // 200]
    worded = any(cell in BLANKS[1:] for row in spread for cell in split(row, delimiter))
    # astropy strips tabs as it does spaces, and would lose the empty cells between them.
    stand_in = delimiter.replace("\t", "\x01")
    # Its fast reader takes no types, so a first row with a letter makes a column text.
    types = stand_in.join("x" if name in text else "0" for name in names)
    read = partial(
        ascii.read,
        "\n".join(
            [types, body if stand_in == delimiter else body.replace(delimiter, stand_in), ""]
        ),
        format="no_header",
        names=names,
        delimiter=stand_in,
        comment=None,
        guess=False,
        fill_exclude_names=words,
    )
    try:
        # Looking up every cell among the words for a blank is slow, and most tables have none.
        table = None if worded else read()[1:]
        if table is None or any(_has_blank_word(table[n]) for n in names if n not in words):
            table = read(fill_values=[(blank, "0") for blank in BLANKS])[1:]
        if len(table) != len(rows):
            raise ValueError(f"only {len(table)} of its {len(rows)} rows were read; check quotes")
    except ValueError:
        refuse_ragged(rows, len(names), delimiter)
        raise
    for name, column in table.items():
        if column.dtype.kind == "f":
            column.format = _fixed_decimals(sample[name])
        elif column.dtype.kind == "U":
            cells = np.asarray(column)
            for row in np.flatnonzero(np.char.startswith(cells, "'")):
                cells[row] = unguarded(cells[row])
    return table


def _has_blank_word(column: Column) -> bool:
    if column.dtype.kind != "U":
        return False
    return not set(np.asarray(column).tolist()).isdisjoint(BLANKS[1:])


def _sample(rows: list[str], names: list[str], delimiter: str) -> dict[str, list[str]]:
    """Each column's filled cells, in rows spread over the table."""
    chosen = rows[:: 1 + len(rows) // max(_SAMPLED_CELLS // len(names), 100)]
    cells = [row for row in (split(line, delimiter) for line in chosen) if len(row) == len(names)]
    return {n: [row[i] for row in cells if row[i] not in BLANKS] for i, n in enumerate(names)}


def _padded_rows(body: str, after: Collection[str]) -> list[str]:
    """Some rows with a leading zero after one of these characters, which a sample could miss."""
    hits = (hit for c in after for hit in islice(re.finditer(re.escape(c) + "0[0-9]", body), 50))
    starts = (body.rfind("\n", 0, hit.end()) + 1 for hit in hits)
    return [body[start : max(body.find("\n", start), 0) or None] for start in starts]


def _stays_text(name: str, cells: Sequence[str]) -> bool:
    """Whether a column would lose something by becoming numbers."""
    if is_label(name):
        # Some programs print every column as a float, whole-number ids too.
        floats = all(_WHOLE_FLOAT.fullmatch(cell) and float(cell).is_integer() for cell in cells)
        return not (floats or all(_INTEGER.fullmatch(cell) or cell == "nan" for cell in cells))
    if any(map(_CODE.fullmatch, cells)):
        return True
    fractions = {cell for cell in cells if _DECIMAL.fullmatch(cell) and float(cell) % 1}
    return len(set(map(float, fractions))) < len(fractions) and not _QUANTITY.search(name)


def _fixed_decimals(cells: Sequence[str]) -> str | None:
    """The format that prints 1.10 again, if every cell has as many decimals."""
    places = {len(match[1]) if (match := _DECIMAL.fullmatch(cell)) else 0 for cell in cells}
    if len(places) != 1 or max(places) < 2 or not any(cell.endswith("0") for cell in cells):
        return None
    return f"{max(map(len, cells))}.{max(places)}f"
