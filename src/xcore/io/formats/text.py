"""Text tables: astropy's readers for those that name their format, and delimited ones."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from astropy.io import ascii
from astropy.table import Table

from xcore.io.formats.cells import is_comment, quote_first, split
from xcore.io.formats.headers import PREAMBLE, Header, find_header
from xcore.io.formats.rows import RowError, find_rows, join_quoted
from xcore.io.formats.settings import settings_in
from xcore.io.formats.unit_rows import units_row
from xcore.io.formats.values import parse_rows

_RULE = re.compile(r"[-=+|,;:\s]*|```\w*")  # an empty row, or a line drawn under the header
_RULE_STARTS = "-=+|,;: \t\xa0`"
_RULER = re.compile(r" *[-=]+( +[-=]+)+ *")  # one that marks out columns of fixed width
_RDB_TYPES = re.compile(r"\d*[NS](\t\d*[NS])*\s*")
_DESCRIPTION = re.compile(r"Byte-by-byte Description of file:?(.*)", re.IGNORECASE)
_OPENINGS = {
    "<HEADER>": "tdat",
    "\\begin{deluxetable": "aastex",
    "\\begin{tabular": "latex",
    "Byte-by-byte Description": "cds",
}


def parse_text(text: str, expect: Collection[str], names: Sequence[str] = ()) -> Table:
    """Parse a text table of any format. Raises ValueError with the cause.

    ``names`` are given to a table that has that many columns and no header.
    """
    lines = _lines(text)
    if "\0" in text:  # astropy would move the rest of that column down by a row
        line = next(number for number, line in enumerate(lines, 1) if "\0" in line)
        raise ValueError(f"line {line} has a NUL character; save it again as UTF-8 text")
    if text.startswith("# %ECSV"):
        return _parse_ecsv(lines)
    for opening, name in _OPENINGS.items():
        if any(line.startswith(opening) for line in lines[:PREAMBLE]):
            return ascii.read(lines, format=name, guess=False)
    content = [line for line in lines[:PREAMBLE] if line.strip() and line[0] not in "\\#"]
    if content and content[0].startswith("|") and not all(line[0] in "|+" for line in content):
        return ascii.read([line for line in lines if line[:1] != "#"], format="ipac", guess=False)
    ruled = _ruled_as_tabs(lines)
    kept = [line for line in ruled if line[:1] not in _RULE_STARTS or not _RULE.fullmatch(line)]
    try:
        return _parse_delimited(_without_frame(kept), expect, names)
    except RowError as error:
        if error.row not in lines:
            raise
        raise ValueError(f"on line {lines.index(error.row) + 1}, {error}") from None


def parse_described(text: str, name: str, readme: Path) -> Table | None:
    """The CDS table called ``name``, or None unless ``readme`` gives its columns."""
    if not readme.is_file():
        return None
    described = _DESCRIPTION.findall(readme.read_text("utf-8", "replace"))
    if not any(fnmatch(name, pattern) for pattern in re.split(r"[,\s]+", " ".join(described))):
        return None
    reader = ascii.get_reader(ascii.Cds, readme=str(readme))
    reader.data.table_name = name
    return reader.read([line for line in _lines(text) if line.strip()])


def _lines(text: str) -> list[str]:
    """`str.splitlines` would also break a cell at a form feed or Unicode's line separator."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    lines = text.split("\n")
    while len(lines) > 1 and not lines[-1]:
        lines.pop()
    return lines


def _parse_ecsv(lines: list[str]) -> Table:
    """astropy writes a first cell that starts with # bare, and would read it as a comment."""
    header = next((i for i, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
    delimiter = "," if "# delimiter: ','" in lines[:header] else " "
    width = len(split(lines[header], delimiter))
    for i in range(header + 1, len(lines)):
        line = lines[i]
        if line[:1] == "#" and line[1:2] != " " and len(split(line, delimiter)) == width:
            lines[i] = quote_first(line, delimiter)
    join_quoted(lines[header + 1 :], width, delimiter)
    return ascii.read(lines, format="ecsv")


def _ruled_as_tabs(lines: list[str]) -> list[str]:
    """Columns that a ruler marks out may have empty cells, or spaces in a cell."""
    under = (i for i, line in enumerate(lines[:PREAMBLE]) if i and _RULER.fullmatch(line))
    ruler = next((i for i in under if lines[i - 1].strip() and lines[i - 1][0] != "#"), None)
    if ruler is None:
        return lines
    spans = [match.span() for match in re.finditer(r"\S+", lines[ruler])]
    body = [line for line in lines[ruler - 1 :] if line.strip() and not line.startswith("# ")]
    if all(len(line.split()) == len(spans) for line in body):
        return lines
    rows = ["\t".join(line[a:b].strip() for a, b in spans) for line in body]
    if any("".join(a.split()) != "".join(b.split()) for a, b in zip(rows, body, strict=True)):
        return lines
    return [*lines[: ruler - 1], *rows]


def _without_frame(lines: list[str]) -> list[str]:
    """Without the bars at both ends of each line, as fixed-width and Markdown tables have."""
    if not any(line.startswith("|") for line in lines[:PREAMBLE][-3:]):
        return lines
    return [line.strip()[1:].removesuffix("|") if line[0] == "|" else line for line in lines]


def _parse_delimited(lines: list[str], expect: Collection[str], unnamed: Sequence[str]) -> Table:
    header = find_header(lines, expect, unnamed)
    if header.delimiter == " ":
        lines = [line.expandtabs() if "\t" in line else line for line in lines]
    repeated = [name for name, times in Counter(header.names).items() if name and times > 1]
    if repeated:
        raise ValueError(f"two columns are named {repeated[0]!r}; rename one")
    names = [name or f"unnamed_{i}" for i, name in enumerate(header.names)]
    above, below = lines[: max(header.index, 0)], lines[header.index + 1 :]
    units = header.units
    if header.index >= 0:
        heading = lines[header.index]
        below = [line for line in below if line != heading] if heading in below else below
        if below and header.delimiter == "\t" and _RDB_TYPES.fullmatch(below[0]):
            del below[0]
        units = _take_units(above, below, heading, header)
    rows, comments = find_rows(below, names, header.delimiter)
    table = parse_rows(rows, names, header.delimiter, expect) if rows else Table(names=names)
    for column, unit in zip(table.itercols(), units, strict=False):
        column.unit = unit
    table.meta.update(settings_in([*above, *comments]))
    return table


def _take_units(above: list[str], below: list[str], heading: str, header: Header) -> list[Any]:
    """The units between the header and the rows, taken out of ``below``, or just above it."""
    width, delimiter = len(header.names), header.delimiter
    rows = (line for line in below[:20][::-1] if not line.lstrip().startswith("# "))
    data = next((line for line in rows if len(split(line, delimiter)) == width), None)
    if data is None:
        return []
    for index, line in enumerate(below[:PREAMBLE]):
        if units := units_row(line, heading, data, delimiter):
            del below[index]
            return units
        if not is_comment(line):
            break
    if above and "[" in above[-1]:
        return units_row(above[-1], heading, data, delimiter) or []
    return []
