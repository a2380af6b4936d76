"""The few columns that a paper prints, and how they are made from a result's table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import compress, takewhile
from typing import Any, Literal, Self

import numpy as np
from astropy.table import Table

from xcore.io.paper import numbers
from xcore.io.paper.markup import Cell, Markup

#: The heading and unit of each column that says where a result holds.
_PLACES = {
    "z": ("$z$", ""),
    "log_mass": ("$log M$", "$M_☉$"),
    "log_sfr": ("$log SFR$", "$M_☉$ yr$^−1$"),
    "sfr_offset": ("SFR offset", "dex"),
    "log_lx": ("$log L_X$", "erg s$^−1$"),
    "log_lambda": ("$log λ$", ""),
    "band": ("Band", "keV"),
    "r": ("Radius", "arcsec"),
    "excess": ("Excess", "$σ$"),
}


@dataclass(frozen=True)
class Column:
    """A cell is None where there is nothing that may be quoted."""

    heading: str
    unit: str
    cells: list[Cell]
    align: Literal["l", "c", "r"] = "c"

    @classmethod
    def of(cls, heading: str, unit: str, cells: Iterable[Cell], align: Any = "c") -> Self:
        """With a heading and unit of our own, which may hold mathematics."""
        return cls(Markup(heading), Markup(unit), list(cells), align)


@dataclass(frozen=True)
class PaperTable:
    """``places`` say what each row is of, and the first of the ``results`` is the chief one."""

    places: list[Column]
    results: list[Column]
    note: Markup

    @classmethod
    def of(
        cls, places: list[Column], results: list[Column], *note: str, whole: bool = False
    ) -> Self:
        """Without the further columns that have no result nor, unless ``whole``, such rows."""
        results = results[:1] + [column for column in results[1:] if any(column.cells)]
        kept = [
            whole or any(row) for row in zip(*(column.cells for column in results), strict=True)
        ]
        places, results = (
            [replace(column, cells=list(compress(column.cells, kept))) for column in columns]
            for columns in (places, results)
        )
        if any(None in column.cells for column in results):
            note += ("Dots stand where there is no value to quote.",)
        if missing := kept.count(False):
            note += (f"Rows with no value to quote are left out ({missing:,} of {len(kept):,}).",)
        return cls(places, results, Markup(" ".join(filter(None, note))))

    @property
    def columns(self) -> list[Column]:
        return self.places + self.results

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def places(table: Table, before: str) -> list[Column]:
    """Of the columns ``before`` this one: the bins and labels or, with no bins, the points."""
    names = list(takewhile(before.__ne__, table.colnames))
    binned = [n[:-4] for n in names if n.endswith("_min") and f"{n[:-4]}_max" in names]
    labels = [name for name in names if table[name].dtype.kind in "US"]
    points = [] if binned else [name for name in names if name not in labels]
    return [
        *(ranges(table, name) for name in binned),
        *(_place(name, _alike(table[name])) for name in points),
        *(Column(name, "", list(map(str, table[name])), "l") for name in labels),
    ]


def ranges(table: Table, name: str) -> Column:
    """From NAME_min and NAME_max."""
    edges = _alike([*table[f"{name}_min"], *table[f"{name}_max"]])
    dash = " to " if any(edge.startswith("−") and edge != "−inf" for edge in edges) else "–"
    cells = [
        f"< {high}" if low == "−inf" else f"≥ {low}" if high == "inf" else low + dash + high
        for low, high in zip(edges[: len(table)], edges[len(table) :], strict=True)
    ]
    return _place(name, cells)


def _place(name: str, cells: list[str]) -> Column:
    return Column.of(*_PLACES[name], cells) if name in _PLACES else Column(name, "", [*cells])


def _alike(values: Iterable[float]) -> list[str]:
    """With the fewest decimals that show them all."""
    given = np.array(list(values), float)
    enough = (n for n in range(5) if np.allclose(given.round(n), given, rtol=1e-6, atol=0))
    decimals = next(enough, None)
    if decimals is None:
        return [f"{value:.4g}".replace("-", "−") for value in given]
    return [numbers.digits(value, decimals) for value in given]


def counted(heading: str, values: Iterable[float], decimals: int = 0) -> Column:
    cells = (f"{value:,.{decimals}f}" if np.isfinite(value) else None for value in values)
    return Column.of(heading, "", cells, "r")


def logarithm(value: float) -> float:
    return float(np.log10(value)) if value > 0 else np.nan


def per_cent(value: float) -> float:
    return 100 * value


def quoted(
    table: Table,
    stem: str,
    scale: Callable[[float], float] = logarithm,
    status: str = "status",
    limit: str = "",
) -> list[Cell]:
    """STEM_05 to STEM_95 where they are measured, a limit where that is the status, else None."""

    def cell(row: Any) -> Cell:
        if row[status] == "measured":
            return numbers.between(*(scale(row[f"{stem}_{end}"]) for end in ("05", "50", "95")))
        if row[status] == "upper_limit":
            decimals = 2 if scale is logarithm else None
            return numbers.upper_limit(scale(row[limit or f"{stem}_95"]), decimals)
        return None

    return list(map(cell, table))
