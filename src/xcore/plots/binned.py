"""Sorting a table's bins, of whichever columns, into series that can be told apart."""

from collections.abc import Iterator, Sequence
from itertools import cycle, takewhile
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from xcore.plots import marks, style

_MOST_KEYS = 12  # for one column's bins


class Series(NamedTuple):
    """Some bins, their look, and their ``place`` among the series, from −½ to ½."""

    rows: Table
    label: str
    colour: Any
    marker: str
    place: float


def binned_on(table: Table) -> list[str]:
    """The columns that define the bins. A table gives their edges or labels first."""
    first = list(takewhile(lambda name: name != "n_galaxies", table.colnames))
    edged = [name[:-4] for name in first if name.endswith("_min") and f"{name[:-4]}_max" in first]
    return edged + [name for name in first if table[name].dtype.kind in "SU"]


def varying(table: Table) -> list[str]:
    """Those of them that have more than one bin."""
    return [name for name in binned_on(table) if len(set(cells(table, name))) > 1]


def cells(table: Table, name: str) -> list[str]:
    """Each row's bin of one column, in words."""
    if f"{name}_min" not in table.colnames:
        return [str(label) for label in table[name]]
    return [
        style.span(*ends) for ends in zip(table[f"{name}_min"], table[f"{name}_max"], strict=True)
    ]


def levels(table: Table, names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The labels of the bins of some columns together, in order, and each row's index in them."""
    words = [[style.named(name, cell) for cell in cells(table, name)] for name in names]
    labels = [", ".join(each) for each in zip(*words, strict=True)] or [""] * len(table)
    keys = [table[f"{name}_min" if f"{name}_min" in table.colnames else name] for name in names]
    order = np.lexsort(keys[::-1]) if names else range(len(table))
    indices = {label: i for i, label in enumerate(dict.fromkeys(labels[row] for row in order))}
    return list(indices), np.array([indices[label] for label in labels], int)


def groups(table: Table, *names: str) -> dict[str, Table]:
    """The rows in each bin of some columns, by its label."""
    labels, index = levels(table, names)
    return {label: table[index == each] for each, label in enumerate(labels)}


def series(
    ax: Any, table: Table, names: Sequence[str], shown: Any = True, colour: Any = style.BLUE
) -> Iterator[Series]:
    """The ``shown`` rows, coloured by the first column, with shapes for the others, and keyed.

    With one column the shapes follow the colours, so that they can be told apart in grey.
    """
    (hues, hue), (shapes, shape) = levels(table, names[:1]), levels(table, names[1:])
    colours = style.ramp(len(hues)) if len(hues) > 1 else [colour]
    keyed = zip(hues, colours, cycle(marks.MARKERS), strict=False)
    for label, own, marker in keyed if len(hues) <= _MOST_KEYS else ():
        if names[1:]:
            marks.swatch(ax, label, own)
        else:
            marks.key(ax, label, c=own, ls="", marker=marker)
    for first, second in np.ndindex(len(hues), len(shapes)):
        if (rows := (hue == first) & (shape == second) & shown).any():
            marker = marks.MARKERS[(second if names[1:] else first) % len(marks.MARKERS)]
            label = ", ".join(filter(None, (hues[first], shapes[second]))) or "all"
            place = (first * len(shapes) + second + 0.5) / (len(hues) * len(shapes)) - 0.5
            yield Series(table[rows], f"_{label}", colours[first], marker, place)
    if len(shapes) <= len(marks.MARKERS):
        for label, marker in zip(shapes, marks.MARKERS, strict=False):
            marks.key(ax, label, c=style.ink(), ls="", marker=marker)
