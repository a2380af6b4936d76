"""Quantities with posterior bands that know whether the data constrain them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.arrays import Booleans, Floats
from xcore.io.result import Result

#: A number is called constrained if unconstrained cells supply no more than this share of it.
TOLERATED_SHARE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """Posterior draws of an array of numbers.

    Attributes
    ----------
    name, unit
        The stem of its columns, and their unit as astropy writes it.
    axes
        For each axis of the array, the columns that say what it runs over.
    draws : ndarray, shape (draws, ...)
    unconstrained_share : ndarray
        How much of each number comes from cells that the data do not constrain.
    """

    name: str
    unit: str
    axes: tuple[Mapping[str, Floats], ...]
    draws: Floats
    unconstrained_share: Floats

    @cached_property
    def band(self) -> Floats:
        """The 5th, 50th and 95th percentiles, along a first axis."""
        ordered = np.sort(np.moveaxis(self.draws, 0, -1))
        ranks = np.rint(np.array([0.05, 0.5, 0.95]) * (len(self.draws) - 1)).astype(int)
        return np.moveaxis(ordered[..., ranks], -1, 0)

    @property
    def median(self) -> Floats:
        """Of each number."""
        return self.band[1]

    @property
    def constrained(self) -> Booleans:
        """Numbers of which unconstrained cells supply at most a tenth."""
        return self.unconstrained_share <= TOLERATED_SHARE

    def to_table(self) -> Table:
        """One row per number: the axes' columns, the percentiles and ``constrained``."""
        index = np.indices(self.median.shape).reshape(len(self.axes), -1)
        table = Table()
        for rows, axis in zip(index, self.axes, strict=True):
            table.update({name: np.asarray(values)[rows] for name, values in axis.items()})
        for level, values in zip(("05", "50", "95"), self.band, strict=True):
            table[f"{self.name}_{level}"] = values.ravel()
            table[f"{self.name}_{level}"].unit = self.unit or None
        table["constrained"] = self.constrained.ravel()
        table["unconstrained_share"] = self.unconstrained_share.ravel().round(3)
        return table

    def plot(self, ax: Any = None) -> Any:
        """Draw the medians and 90 % bands along the last axis, faint where unconstrained."""
        from xcore.plots.agn_bands import draw_estimate

        return draw_estimate(self, ax)

    def __repr__(self) -> str:
        shape = " × ".join(map(str, self.median.shape))
        return f"<Estimate of {self.name}: {shape} values, {self.constrained.sum()} constrained>"


def bins_axis(name: str, edges: Floats) -> dict[str, Floats]:
    """The columns NAME_min and NAME_max."""
    return {f"{name}_min": edges[:-1], f"{name}_max": edges[1:]}
