"""Splitting a sample into bins of any columns."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from zlib import crc32

import numpy as np

from xcore.data.galaxies import Galaxies
from xcore.errors import InputError
from xcore.io.identifiers import find_ids

A17_REDSHIFTS = (0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)
A17_MASSES = tuple(8.5 + 0.25 * step for step in range(13))
MAX_BINS = 20_000
_MOST_LABELS = 500

#: By column: the edges of its bins, or the labels that are bins, or None for all of them.
Edges = Mapping[str, Sequence[float] | Sequence[str] | None]


@dataclass(frozen=True)
class Bin:
    """The lower and upper edge in each numeric column, and the label in each other one.

    Only a column's last bin includes its upper edge.
    """

    edges: dict[str, tuple[float, float]]
    labels: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return ", ".join(map(" ".join, zip(self.names, self.cells, strict=True)))

    @property
    def names(self) -> list[str]:
        """Of the columns."""
        return [*self.edges, *self.labels]

    @property
    def cells(self) -> list[str]:
        """Its range or label in each of them."""
        return [
            *(f"{low:g} to {high:g}" for low, high in self.edges.values()),
            *self.labels.values(),
        ]

    @property
    def short(self) -> str:
        """For a small panel."""
        return str(self).replace(" to ", "–").replace("log_mass", "log M")

    @property
    def columns(self) -> dict[str, Any]:
        """As a table has them: ``z_min``, ``z_max`` and so on."""
        return {
            f"{name}_{end}": edge
            for name, pair in self.edges.items()
            for end, edge in zip(("min", "max"), pair, strict=True)
        } | self.labels

    @property
    def file_name(self) -> str:
        parts = (f"{name}_{low:.9g}_{high:.9g}" for name, (low, high) in self.edges.items())
        # A label may be long, or differ from another in its letter case alone.
        labels = (f"{name}_{crc32(label.encode()):08x}" for name, label in self.labels.items())
        return quote("_".join([*parts, *labels]), safe="") + ".fits"


def with_defaults(edges: Edges | None, quantity: str = "lx") -> dict[str, Any]:
    """With A17's edges for ``z`` and ``log_mass`` if it has none: every second mass edge for λ."""
    masses = A17_MASSES if quantity == "lx" else A17_MASSES[::2]
    for name in [name for name in ("z", "log_mass") if _are_labels((edges or {}).get(name, ()))]:
        raise InputError(f"The {name} bins need edges: give two or more rising numbers.")
    return {"z": A17_REDSHIFTS, "log_mass": masses, **(edges or {})}


def split(galaxies: Galaxies, edges: Edges) -> tuple[Galaxies, list[tuple[Bin, Galaxies]]]:
    """The galaxies that lie in some bin, and every bin with its own, the last column fastest."""
    edges = {name: _classes(galaxies, name, v) or v for name, v in edges.items()}
    axes = {name: _checked(name, v) for name, v in edges.items() if not _are_labels(v)}
    for name in {"field", "id"} & axes.keys():
        raise InputError(f"{name!r} holds labels, so it has no edges; give the column alone.")
    galaxies = galaxies.having(*axes)
    labels = {name: _labels(galaxies, name, v) for name, v in edges.items() if name not in axes}
    ranges: list[list[Any]] = [list(itertools.pairwise(axis.tolist())) for axis in axes.values()]
    ranges += labels.values()
    if (total := math.prod(map(len, ranges))) > MAX_BINS:
        raise InputError(f"These edges make {total:,} bins; the limit is {MAX_BINS:,}.")
    if not edges:
        return galaxies, [(Bin({}), galaxies)]
    index = np.zeros(len(galaxies), np.int16)
    for name, own in zip([*axes, *labels], ranges, strict=True):
        if name in axes:
            values = galaxies[name].round(6)  # so that single precision moves no row off an edge
            outside = (values < axes[name][0]) | (values > axes[name][-1])
            place = np.digitize(values, axes[name][1:-1])
        else:
            place = find_ids(galaxies.text(name), np.array(own))
            outside = place < 0
        index = (index * len(own) + place.astype(np.int16))[~outside]
        galaxies = galaxies.without(outside, f"outside the {name} bins")
    members = np.split(
        np.argsort(index, kind="stable"), np.bincount(index, minlength=total).cumsum()
    )
    bins = [
        Bin(dict(zip(axes, each, strict=False)), dict(zip(labels, each[len(axes) :], strict=True)))
        for each in itertools.product(*ranges)
    ]
    return galaxies, [(bin, galaxies[rows]) for bin, rows in zip(bins, members, strict=False)]


def _are_labels(values: Any) -> bool:
    return values is None or (np.ndim(values) == 1 and any(isinstance(v, str) for v in values))


def _classes(galaxies: Galaxies, name: str, given: Any) -> list[str]:
    """The labels that some numbers stand for, if they are all that the column holds in their range.

    As edges, they would put the last two classes in one bin.
    """
    if _are_labels(given) or name in ("z", "log_mass", "field", "id") or name not in galaxies.table:
        return []
    values, given = galaxies[name], np.ravel(given).astype(float)
    if not len(given) or not np.isin(given[-1], values):
        return []
    rows = np.flatnonzero((given.min() <= values) & (values <= given.max()))
    found, firsts = np.unique(values[rows], return_index=True)
    return galaxies.text(name)[rows[firsts]].tolist() if np.array_equal(found, given) else []


def _labels(galaxies: Galaxies, name: str, given: Any) -> list[str]:
    found = [label for label in np.unique(galaxies.text(name)).tolist() if label]
    for label in [label for label in map(str, given or ()) if label not in found]:
        raise InputError(
            f"{galaxies.table.origin}: no usable row has {name} = {label!r}. It has "
            f"{', '.join(found[:12])}. Give some of those, or numbers as edges."
        )
    if not found:
        raise InputError(f"{galaxies.table.origin}: column {name!r} is blank in every usable row.")
    if not given and len(found) > _MOST_LABELS:
        raise InputError(
            f"{galaxies.table.origin}: column {name!r} has {len(found):,} distinct values, and "
            f"{_MOST_LABELS} is the most that may each have a bin. Give edges, as {name}=0,1,2."
        )
    return list(dict.fromkeys(map(str, given))) if given else found


def _checked(name: str, values: Any) -> np.ndarray:
    axis = np.asarray(values, dtype=float).round(6)
    if axis.ndim != 1 or len(axis) < 2 or not np.all(axis[1:] > axis[:-1]):
        raise InputError(f"The {name} bins are {values}: give two or more rising edges.")
    return axis
