"""Finding the header and the delimiter of a text table, for astropy to parse."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence

from astropy.io import ascii
from astropy.table import Table

BLANKS = ("", "-", "--", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "none")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eEdD][-+]?\d+)?|nan", re.IGNORECASE)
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
    lines = [line for line in lines if line.strip(" \t,;")]
    content = [line for line in lines[:_PREAMBLE] if not _is_comment(line)]
    if not content:
        raise ValueError("it has no rows")
    if next((line for line in content if line[0] != "\\"), "").startswith("|"):
        return ascii.read(lines, format="ipac")
    if all(len(line.split()) == len(names) for line in content):
        # Such tables are often typed by hand, with tabs in some rows and spaces in others.
        lines, content = ([line.replace("\t", " ") for line in part] for part in (lines, content))
    return _parse_delimited(lines, content[-20:], expect, names)


def _parse_delimited(
    lines: list[str], sample: list[str], expect: Collection[str], unnamed: Sequence[str]
) -> Table:
    delimiter = next((d for d in "\t;,|" if 2 * sum(d in s for s in sample) > len(sample)), " ")
    header, names = _find_header(lines[:_PREAMBLE], delimiter, sample, expect, unnamed)
    heading = lines[header] if header >= 0 else None
    repeated = [name for name, times in Counter(names).items() if name and times > 1]
    if repeated:
        raise ValueError(f"two columns are named {repeated[0]!r}; rename one")
    rows = [
        line
        for line in lines[header + 1 :]
        if line != heading and not (line[0] in "# " and _is_comment(line))
    ]
    if not rows:
        raise ValueError("it has a header but no rows")
    try:
        return ascii.read(
            rows,
            format="no_header",
            names=[name or f"unnamed_{i}" for i, name in enumerate(names)],
            delimiter=delimiter,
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
        known = sum(name.lower() in expect for name in names)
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
    return line.lstrip().startswith("#") and not line.startswith("#N/A")
