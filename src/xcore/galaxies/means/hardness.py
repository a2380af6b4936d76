"""What the stacked counts of a soft and a hard band say of N_H."""

import numpy as np

from xcore.arrays import Floats
from xcore.galaxies.means.signal import Signal
from xcore.physics.gas.columns import CLASSES, EDGES, THICK

_THIN = CLASSES < THICK


def column_quantiles(signals: tuple[Signal, Signal], gains: Floats, levels: Floats) -> Floats:
    """Of one log N_H for all the objects, from 20 to 24.

    ``gains`` is each band's summed counts per unit luminosity, as [case, band, node of
    `columns.LOG_NH`], for some equally likely cases of the spectrum.

    A thicker column needs a more luminous AGN for the same counts, and those are rarer: the prior
    has N(> L) ∝ 1 / L. That disfavours the thickest, which scattered light makes look soft again.
    """
    densities = [signal.density for signal in signals]
    reach = densities[0][0] + densities[1][0]
    totals = np.linspace(reach[0], reach[-1], 200)
    edges = EDGES[: np.count_nonzero(_THIN) + 1]
    fine, nodes = np.linspace(edges[0], edges[-1], 401), (edges[1:] + edges[:-1]) / 2
    chances = np.zeros(len(fine))
    for case in gains[..., _THIN]:
        likelihood = np.ones((len(fine), len(totals)))
        for (values, density), share in zip(densities, case / case.sum(axis=0), strict=True):
            counts = np.outer(np.interp(fine, nodes, share), totals)
            likelihood *= np.interp(counts, values, density, left=0, right=0)
        chances += likelihood.sum(axis=1) * np.interp(fine, nodes, case.sum(axis=0))
    below = np.cumsum(chances)
    return np.interp(levels * below[-1], below, fine) if below[-1] > 0 else np.nan * levels
