"""Which lines below a header are rows. Each becomes one, or an error names it."""

import csv
import re

from xcore.io.formats.cells import (
    BLANKS,
    NUMBER,
    count_numbers,
    is_comment,
    is_label,
    quote_first,
    split,
)

_SUMMARY = re.compile(r"(grand |sub)?totals?:?|(sum|mean|median|average):?", re.IGNORECASE)


class RowError(ValueError):
    """A fault in one row, whose text lets the caller find its line in the file."""

    def __init__(self, number: int, row: str, problem: str) -> None:
        super().__init__(f"row {number} {problem}")
        self.row = row


def find_rows(lines: list[str], names: list[str], delimiter: str) -> tuple[list[str], list[str]]:
    """The rows, each as one string, and the comments among them."""
    marked = [i for i, line in enumerate(lines) if "#" in line or '"' in line]
    if any(lines[i].count('"') % 2 for i in marked):
        lines = join_quoted(lines, len(names), delimiter)
        marked = list(range(len(lines)))
    marked = [i for i in marked if "#" in lines[i] and is_comment(lines[i])]
    comments: dict[int, str] = {}
    if marked:
        others = (line for line in lines[:1000] if not is_comment(line))
        firsts = {_shape(split(line, delimiter)[0]) for line in others}
        labelled = is_label(names[0]) or any(not NUMBER.fullmatch(s) for s in firsts - {*BLANKS})
        for i in marked:
            cells = split(lines[i], delimiter)
            if not (labelled and _is_row(cells, len(names), delimiter)):
                comments[i] = lines[i]
            elif _shape(cells[0][1:]) in firsts:
                raise RowError(
                    i + 1 - len(comments),
                    lines[i],
                    f"may be commented out, or have the {names[0]} {cells[0]!r}; put a space after "
                    "the # to leave the row out, or that cell in double quotes to keep it",
                )
            else:
                lines[i] = quote_first(lines[i], delimiter)
        lines = [line for i, line in enumerate(lines) if i not in comments]
    _refuse_summary(lines, delimiter)
    return lines, list(comments.values())


def refuse_ragged(rows: list[str], width: int, delimiter: str) -> None:
    """Raise for the first row that has an open quote, or another number of cells."""
    join_quoted(rows, width, delimiter)
    for number, row in enumerate(rows, 1):
        if (cells := len(split(row, delimiter))) != width:
            problem = f"has {cells} values but the header has {width}: {row[:80]!r}"
            raise RowError(number, row, problem)


def _is_row(cells: list[str], width: int, delimiter: str) -> bool:
    """Whether a line that starts with # has a label there, and values in its other cells."""
    label = re.match(r"#+[^#\s]", cells[0]) or (cells[0] == "#" and delimiter != " ")
    filled = count_numbers(cells) or (delimiter != " " and all(cells))
    return bool(label and filled and len(cells) == width)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def join_quoted(lines: list[str], width: int, delimiter: str) -> list[str]:
    """A quoted cell may run over several lines, unless they are rows in their own right."""
    opening = _left_open(lines, delimiter)
    joined: list[str] = []
    done = 0
    for start in opening:
        line = lines[start]
        if start < done or (is_comment(line) and len(split(line, delimiter)) != width):
            continue
        rest = (lines[i] if i < len(lines) else "" for i in range(start, len(lines) + 1))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
        try:
            next(reader)
            end = start + reader.line_num
        except csv.Error:  # the cell outgrew the module's limit
            end = len(lines) + 1
        joined += lines[done:start]
        parts = lines[start:end]
        whole = [len(part.split(delimiter.strip(" ") or None)) >= width for part in parts]
        if end > len(lines) or (whole[0] and any(whole[1:])):
            raise RowError(
                sum(not is_comment(line) for line in joined) + 1,
                lines[start],
                f"opens a double quote that it does not close: {lines[start][-80:]!r}; "
                "close it or delete it",
            )
        joined.append("\n".join(parts))
        done = end
    return joined + lines[done:]


def _left_open(lines: list[str], delimiter: str) -> list[int]:
    """The lines that end inside a quoted cell."""
    cell = rf'(?: *"[^"]*+(?:""[^"]*+)*+"[^{delimiter}]*+|(?! *")[^{delimiter}]*+)'
    closed = re.compile(rf"{cell}(?:[{delimiter}]{cell})*+").fullmatch
    return [i for i, line in enumerate(lines) if '"' in line and not closed(line)]


def _refuse_summary(rows: list[str], delimiter: str) -> None:
    """A spreadsheet's last rows may hold a label and then the sum or mean of each column."""
    for number in range(max(len(rows) - 3, 1), len(rows)):
        cells = [cell for cell in split(rows[number], delimiter) if cell not in BLANKS]
        words = [cell for cell in cells if not NUMBER.fullmatch(cell)]
        label = words[0] if len(words) == 1 and _SUMMARY.fullmatch(words[0]) else None
        if label and not any(label in row for row in rows[:number]):
            problem = f"({label!r}) looks like a summary of the rows above; delete it"
            raise RowError(number + 1, rows[number], problem)
