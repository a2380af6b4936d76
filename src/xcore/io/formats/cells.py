"""What a line or a cell of a text table is: a number, a blank, a comment or a label."""

import csv
import re

BLANKS = ("", "-", "--", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "none")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eEdD][-+]?\d+)?|nan|[-+]?inf", re.IGNORECASE)
#: Text that a spreadsheet would run, after any apostrophes that keep it from doing so.
FORMULA = re.compile(r"'*(?:[=@]|[-+](?![-\d.: ]*$|[\d.]+[eE][-+]?\d+$|inf$))")
_FAILED_CELL = re.compile(r"#(N/A|(DIV/0|VALUE|REF|NUM|NULL)!|NAME\?)")  # of a spreadsheet
_LABEL = re.compile(
    r"(.*[_ ])?((obs|obj|src|source|target|gal|det|u)?_?id|name|field|tile|label|version)"
    r"|id[_ ].*|unnamed_0",
    re.IGNORECASE,
)


def split(line: str, delimiter: str) -> list[str]:
    """A line's cells, without their quotes and the spaces around them."""
    line = line.strip() if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not _FAILED_CELL.match(line)


def is_label(name: str) -> bool:
    """Whether a column's name says that it names things, and does not measure them."""
    return bool(_LABEL.fullmatch(name))


def quote_first(line: str, delimiter: str) -> str:
    """The line with its first cell in quotes, where a # does not start a comment."""
    first, found, rest = line.lstrip().partition(delimiter)
    return '"' + first.replace('"', '""') + '"' + found + rest


def unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
