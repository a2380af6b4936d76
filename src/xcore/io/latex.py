"""Tables as LaTeX, and a folder of tables in both formats."""

import math
from collections.abc import Iterable, Mapping
from itertools import batched
from pathlib import Path

from astropy.table import Table

from xcore.io.files import PathLike, replacing, write_table
from xcore.io.paper.layouts import for_paper
from xcore.io.paper.markup import Cell, Markup, as_latex
from xcore.io.paper.table import PaperTable

_MOST_ROWS = 36  # of one tabular, which with its note then fits the shortest common page
_STYLE = r"\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.3}"


def write_tables(tables: Mapping[str, Table], folder: PathLike) -> None:
    """Write each table whole as ``NAME.ecsv``, and as a paper prints it as ``latex/NAME.tex``."""
    for name, table in tables.items():
        write_table(table, Path(folder, f"{name}.ecsv"))
        write_latex(table, Path(folder, "latex", f"{name}.tex"))


def write_latex(table: Table, path: PathLike) -> None:
    """Write a ``tabular`` and its note, which need no package.

    A long table is cut into even parts. They stand side by side where there is room.
    """
    paper = for_paper(table)
    rows = paper.rows
    size = math.ceil(len(rows) / math.ceil(len(rows) / _MOST_ROWS)) if rows else 1
    parts = [_tabular(paper, part) for part in batched(rows, size, strict=False)]
    lines = [
        *["% This table is longer than a page: \\input it outside a float."] * (len(parts) > 2),
        rf"\begingroup{_STYLE}",
        r"{\centering\lineskip=1em",
        "\\quad\n".join(parts or [_tabular(paper, [])]) + r"\par}",
        rf"\nopagebreak\smallskip\noindent {as_latex(paper.note)}\par",
        r"\endgroup",
    ]
    with replacing(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _tabular(paper: PaperTable, rows: Iterable[Iterable[Cell]]) -> str:
    columns = paper.columns
    units = [Markup(column.unit and f"({column.unit})") for column in columns]
    lines = [
        rf"\begin{{tabular}}[t]{{{''.join(column.align for column in columns) or 'c'}}}",
        r"\hline",
        _row(column.heading for column in columns),
        *[_row(units)] * any(units),
        r"\hline",
        *map(_row, rows),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _row(cells: Iterable[Cell]) -> str:
    return " & ".join(map(as_latex, cells)) + r" \\"
