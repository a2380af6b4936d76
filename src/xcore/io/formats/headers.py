"""Finding a text table's delimiter, and the line that names its columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from astropy.io import ascii

from xcore.io.formats.cells import count_numbers, is_comment, split, unguarded
from xcore.io.formats.units import plain_name, split_name

PREAMBLE = 500  # lines searched for the header
_NAME_AND_UNIT = re.compile(r"[^\s\[(][^\s\[]*(?:\s*\[[^\]]*\]|\s+\([^)]*\))?")
_FIRST_OF_SEXTRACTOR = re.compile(r"#\s*1\s+[A-Za-z]")


@dataclass(frozen=True)
class Header:
    """``index`` is the header's line, or −1 if no one line names the columns.

    ``known`` counts the expected names, and ``fits`` says that the rows have as many cells.
    """

    delimiter: str
    index: int
    names: list[str]
    known: int = 0
    fits: bool = True
    units: Sequence[str | None] = ()


def find_header(lines: list[str], expect: Collection[str], unnamed: Sequence[str]) -> Header:
    """The reading that names most of the expected columns. ``unnamed`` stand in for no header."""
    lines = lines[:PREAMBLE]
    content = [line for line in lines if not is_comment(line)]
    if not content:
        raise ValueError("it has no rows")
    if not re.search(r"\d", content[-1]):  # every row's id may start with #
        content += [line for line in lines[lines.index(content[-1]) :] if re.match(r"#\S", line)]
    sample = content[-20:]
    found = [_best_line(lines, d, sample, expect, unnamed) for d in _delimiters(sample)]
    headers = [header for header in found if header]
    if not any(header.known > 1 for header in headers):
        headers += _sextractor(lines, content[0], expect)
    if not headers:
        raise ValueError("no line above the data names its columns; add a header line")
    return max(headers, key=lambda header: (header.known, header.fits, bool(header.units)))


def _delimiters(sample: list[str]) -> list[str]:
    """Those that most lines have, the likeliest first."""
    found = [d for d in "\t;,|" if 2 * sum(d in line for line in sample) > len(sample)]
    if "\t" in found and len({len(line.split()) for line in sample}) == 1:
        # Tables that were aligned by hand have tabs between some columns and spaces between others.
        ragged = len({line.count("\t") for line in sample}) > 1
        if ragged or any(re.search(r"\d  +[-+.\d]", line) for line in sample):
            return [" "]
    spaced = all(len(line.split()) > 1 for line in sample[-2:])
    return [*found, " "] if spaced or not found else found


def _best_line(
    lines: list[str],
    delimiter: str,
    sample: list[str],
    expect: Collection[str],
    unnamed: Sequence[str],
) -> Header | None:
    if delimiter == " ":
        lines, sample = ([line.expandtabs() for line in part] for part in (lines, sample))
    width = Counter(len(split(line, delimiter)) for line in sample[::-1]).most_common(1)[0][0]
    candidates = []
    for index, line in enumerate(lines):
        names = _names(line.lstrip("# "), delimiter, width)
        numbers, known, fits = count_numbers(names), _known(names, expect), len(names) == width
        if numbers and not known and fits and not is_comment(line):
            break
        if known > 1 or (fits and not numbers):
            # A title with brackets can pass for names and units, so it yields to plain names.
            plain = len(names) == len(split(line.lstrip("# "), delimiter))
            rank = (known, fits, sum(map(bool, names)), not is_comment(line), plain)
            candidates.append((rank, Header(delimiter, index, names, known, fits)))
    if candidates:
        return max(candidates, key=lambda candidate: candidate[0])[1]
    return Header(delimiter, -1, list(unnamed)) if len(unnamed) == width else None


def _names(line: str, delimiter: str, width: int) -> list[str]:
    """Between spaces, a unit in brackets belongs to the name before it."""
    names = split(line, delimiter)
    if delimiter == " " and len(names) > width:
        joined = _NAME_AND_UNIT.findall(line)
        units = (plain_name(name) == split_name(name)[0].lower() or "[" in name for name in joined)
        if len(joined) == width and all(units):
            return joined
    return [unguarded(name) for name in names]


def _known(names: list[str], expect: Collection[str]) -> int:
    return sum(name.lower() in expect or plain_name(name) in expect for name in names)


def _sextractor(lines: list[str], row: str, expect: Collection[str]) -> list[Header]:
    """SExtractor gives each column a numbered comment."""
    above = lines[: lines.index(row)]
    if not any(map(_FIRST_OF_SEXTRACTOR.match, above)) or not count_numbers(row.split()):
        return []
    try:
        table = ascii.read([*above, row], format="sextractor", guess=False)
    except ValueError, LookupError:
        return []
    units = [str(column.unit) if column.unit else None for column in table.itercols()]
    return [Header(" ", -1, table.colnames, _known(table.colnames, expect), units=units)]
