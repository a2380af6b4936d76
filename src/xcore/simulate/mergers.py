"""A mock population with two kinds of galaxy, of which one is more often active."""

from typing import Any

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.inference.seeds import stream
from xcore.simulate.galaxies import PowerLawAgn, simulate_galaxies


def simulate_mergers(count: int, *, ratio: float = 2.0, seed: int = 0) -> Table:
    """Hard-band counts of absorbed AGN, with a column ``kind`` that is "merger" or "isolated".

    Mergers are commoner among massive galaxies. At the same mass and redshift they are ``ratio``
    times as often active, which is at least 1.

    Returns
    -------
    Table
        As from `simulate_galaxies`.

    Examples
    --------
    >>> sorted(set(xcore.simulate_mergers(100)["kind"].tolist()))
    ['isolated', 'merger']
    """
    luck = stream(seed, "mergers").random((2, count))

    def merging(log_mass: Floats) -> Any:
        return luck[0] < 0.3 * (log_mass - 9.3)

    def agn(log_mass: Floats, z: Floats, rng: np.random.Generator) -> Floats:
        spared = merging(log_mass) | (luck[1] * ratio < 1)
        return PowerLawAgn(fraction=0.4)(log_mass, z, rng) * spared

    ranges: dict[str, Any] = {"z_range": (0.3, 2), "mass_range": (9.5, 11.5)}
    table = simulate_galaxies(count, seed=seed, agn=agn, absorption="ueda14", band=(2, 7), **ranges)
    table["kind"] = np.where(merging(table["log_mass"].data), "merger", "isolated")
    return table
