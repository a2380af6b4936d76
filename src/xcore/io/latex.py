"""Tables as LaTeX, and a folder of tables in both formats."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.io.files import PathLike, replacing, write_table

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "λ": r"$\lambda$",
    }
)


def write_tables(tables: Mapping[str, Table], folder: PathLike) -> None:
    """Write each table as ``NAME.ecsv`` and ``latex/NAME.tex``."""
    for name, table in tables.items():
        write_table(table, Path(folder, f"{name}.ecsv"))
        write_latex(table, Path(folder, "latex", f"{name}.tex"))


def write_latex(table: Table, path: PathLike) -> None:
    """Write a ``tabular``. Text is escaped, numbers are rounded for print, and NaN is a dash."""
    cells = Table(
        {name.translate(_ESCAPES): list(map(_cell, table[name])) for name in table.colnames}
    )
    with replacing(path) as scratch:
        cells.write(
            scratch, format="ascii.latex", latexdict={"tabletype": None, "header_end": r"\hline"}
        )


def _cell(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return str(value).translate(_ESCAPES)
    value = float(value)
    if not np.isfinite(value):
        return "--" if np.isnan(value) else rf"${'-' * int(value < 0)}\infty$"
    if value == 0 or 0.01 <= abs(value) < 1e5:
        return f"${value:.3f}$"
    digits, power = f"{value:.2e}".split("e")
    return rf"${digits}\times10^{{{int(power)}}}$"
