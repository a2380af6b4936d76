"""G17's cells of P(λ, z) and of the luminosity function. The paper does not state its prior."""

from typing import Literal

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.inference.model import LogWeights
from xcore.inference.priors import Prior
from xcore.physics.cells import CellGrid

CellPrior = Literal["walk", "independent"]

#: Times HMC's usual trajectory. Empty cells have long tails, or flat tops if they are independent.
STRETCH = {"walk": 1.4, "independent": 2.4}
_LN10 = np.log(10.0)
_STEP = {"log_lambda": 0.7, "log_lx": 1.0}  # dex of density, over 0.5 dex of the quantity
_RANGE = {"log_lambda": (-8.0, 1.0), "log_lx": (-14.0, 0.0)}  # of an independent log density
_LEVEL, _LEVEL_WIDTH = -5.5, 3.0  # log φ near 10⁴⁴ erg/s; it only matters in a bin with no sources


def free_cells(grid: CellGrid, name: CellPrior) -> LogWeights:
    """θ is each cell's density times its width. For P, each bin's θ sums to 1.

    ``"walk"`` is a random walk in log density, whose variance grows with the distance between
    cells. ``"independent"`` is uniform in the log density of each cell, except that the first
    cell of P takes what the others leave.
    """
    ln_widths, centres, size = np.log(grid.widths), grid.centres, grid.shape[2]
    first = (np.arange(size) == 0) & grid.with_mass
    if name == "independent":
        low, high = _LN10 * np.array(_RANGE[grid.quantity])[:, None] + ln_widths
        prior = Prior.soft_bounds(low, high, np.where(first, np.inf, 1.0))
        prior += Prior.flat(size, linear=first)
    elif name == "walk":
        steps = _LN10 * _STEP[grid.quantity] * np.sqrt(np.diff(centres) / 0.5)
        prior = Prior.walk(size, steps, drift=np.diff(ln_widths))
        if not grid.with_mass:
            anchor = np.arange(size) == np.abs(centres - 43.9).argmin()
            width = np.where(anchor, _LN10 * _LEVEL_WIDTH, np.inf)
            prior += Prior.normal(_LN10 * _LEVEL + ln_widths, width)
    else:
        raise InputError(f"prior is {name!r}: choose 'walk' or 'independent'.")
    if grid.with_mass:
        prior += Prior.shares(size)
    bins = grid.size // size
    whole = Prior.joining(*[prior] * bins)
    return LogWeights(whole, np.log(rough_weights(grid)), (prior.dimension,) * bins)


def rough_weights(grid: CellGrid) -> Floats:
    """A θ of about the right shape, from which a mode is sought."""
    centres = grid.centres
    if grid.with_mass:
        theta = grid.widths * 10 ** np.minimum(-0.5 * (centres + 3).clip(min=0), -3 - 1.5 * centres)
        theta /= theta.sum()
    else:
        theta = grid.widths * 10 ** (-5 - np.maximum(0.4 * (centres - 44), 2 * (centres - 44)))
    return np.tile(theta, grid.shape[0] * grid.shape[1])
