"""Priors on the cells of P(λ, z) and of the luminosity function. G17 do not state theirs."""

from typing import Literal

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.inference.priors import LN10, Prior
from xcore.physics.cells import CellGrid

CellPrior = Literal["walk", "independent"]

#: Times HMC's usual trajectory. Empty cells have long tails, or flat tops if they are independent.
STRETCH = {"walk": 1.4, "independent": 2.4}
_STEP = {"log_lambda": 0.7, "log_lx": 1.0}  # dex of density, over 0.5 dex of the quantity
_RANGE = {"log_lambda": (-8.0, 1.0), "log_lx": (-14.0, 0.0)}  # of an independent log density
_WALL = 1.0  # e-folds over which that range ends
_LEVEL, _LEVEL_WIDTH = -5.5, 3.0  # log φ near 10⁴⁴ erg/s; it only matters in a bin with no sources


def cell_prior(grid: CellGrid, name: CellPrior) -> Prior:
    """A prior on θ, the density times the cell's width. For P, each bin's θ sums to 1.

    ``"walk"`` is a random walk in log density, whose variance grows with the distance between
    cells. ``"independent"`` is uniform in the log density of each cell, except that the first
    cell of P takes what the others leave.
    """
    ln_widths, centres = np.log(grid.widths), grid.centres
    terms: dict[str, Floats | float]
    if name == "independent":
        low, high = LN10 * np.array(_RANGE[grid.quantity])
        terms = {"low": low + ln_widths, "high": high + ln_widths, "wall": _WALL**-2}
        if grid.with_mass:
            first = np.arange(len(centres)) == 0
            terms |= {"power": 1.0 * first, "wall": ~first / _WALL**2}
    elif name == "walk":
        variance = (LN10 * _STEP[grid.quantity]) ** 2 * np.diff(centres) / 0.5
        terms = {"link": 1 / variance, "drift": np.diff(ln_widths)}
        if not grid.with_mass:
            anchor = np.arange(len(centres)) == np.abs(centres - 43.9).argmin()
            level = LN10 * _LEVEL + ln_widths
            terms |= {"low": level, "high": level, "wall": anchor / (LN10 * _LEVEL_WIDTH) ** 2}
    else:
        raise InputError(f"prior is {name!r}: choose 'walk' or 'independent'.")
    groups = grid.shape[0] * grid.shape[1]
    return Prior(group_size=len(centres), groups=groups, simplex=grid.with_mass, **terms)  # type: ignore[arg-type]


def starting_point(grid: CellGrid) -> Floats:
    """A θ of about the right shape, from which the mode is sought."""
    centres = grid.centres
    if grid.with_mass:
        theta = grid.widths * 10 ** np.minimum(-0.5 * (centres + 3).clip(min=0), -3 - 1.5 * centres)
        theta /= theta.sum()
    else:
        theta = grid.widths * 10 ** (-5 - np.maximum(0.4 * (centres - 44), 2 * (centres - 44)))
    return np.tile(theta, grid.shape[0] * grid.shape[1])
