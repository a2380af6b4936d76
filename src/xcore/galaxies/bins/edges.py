"""Splitting a sample into bins of any columns."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

from xcore.data.galaxies import Galaxies
from xcore.errors import InputError

A17_REDSHIFTS = (0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)
A17_MASSES = tuple(8.5 + 0.25 * step for step in range(13))
MAX_BINS = 20_000

Edges = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Bin:
    """The lower and upper edge in each column. Only a column's last bin includes its upper edge."""

    edges: dict[str, tuple[float, float]]

    def __str__(self) -> str:
        return ", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in self.edges.items())

    @property
    def short(self) -> str:
        """For a small panel."""
        return str(self).replace(" to ", "–").replace("log_mass", "log M")

    @property
    def columns(self) -> dict[str, float]:
        """As a table has them: ``z_min``, ``z_max`` and so on."""
        return {
            f"{name}_{end}": edge
            for name, pair in self.edges.items()
            for end, edge in zip(("min", "max"), pair, strict=True)
        }

    @property
    def file_name(self) -> str:
        parts = (f"{name}_{low:.9g}_{high:.9g}" for name, (low, high) in self.edges.items())
        return quote("_".join(parts), safe="") + ".fits"


def with_defaults(edges: Edges | None, quantity: str = "lx") -> Edges:
    """With A17's edges for ``z`` and ``log_mass`` if it has none: every second mass edge for λ."""
    masses = A17_MASSES if quantity == "lx" else A17_MASSES[::2]
    return {"z": A17_REDSHIFTS, "log_mass": masses, **(edges or {})}


def split(galaxies: Galaxies, edges: Edges) -> tuple[Galaxies, list[tuple[Bin, Galaxies]]]:
    """The galaxies that lie in some bin, and every bin with its own, the last column fastest."""
    axes = {name: _checked(name, values) for name, values in edges.items()}
    total = math.prod(len(axis) - 1 for axis in axes.values())
    if total > MAX_BINS:
        raise InputError(f"These edges make {total:,} bins; the limit is {MAX_BINS:,}.")
    for name in {"field", "id"} & axes.keys():
        raise InputError(f"{name!r} holds labels, so it cannot be binned; give a numeric column.")
    galaxies = galaxies.having(*axes)
    index = np.zeros(len(galaxies), np.int16)
    for name, axis in axes.items():
        values = galaxies[name].round(6)  # so that single precision does not move a row off an edge
        outside = (values < axis[0]) | (values > axis[-1])
        place = np.digitize(values, axis[1:-1]).astype(np.int16)
        index = (index * (len(axis) - 1) + place)[~outside]
        galaxies = galaxies.without(outside, f"outside the {name} bins")
    members = np.split(
        np.argsort(index, kind="stable"), np.bincount(index, minlength=total).cumsum()
    )
    ranges = itertools.product(*(itertools.pairwise(axis.tolist()) for axis in axes.values()))
    bins = [Bin(dict(zip(axes, each, strict=True))) for each in ranges]
    return galaxies, [(bin, galaxies[rows]) for bin, rows in zip(bins, members, strict=False)]


def _checked(name: str, values: Sequence[float]) -> np.ndarray:
    axis = np.asarray(values, dtype=float).round(6)
    if axis.ndim != 1 or len(axis) < 2 or not np.all(axis[1:] > axis[:-1]):
        raise InputError(f"The {name} bins are {values}: give two or more rising edges.")
    return axis
