"""Are mergers more often active at the same mass and redshift, and how fast do black holes grow?"""

import numpy as np

import xcore
from xcore.simulate.galaxies import PowerLawAgn

merger = np.empty(0, bool)


def agn(log_mass, z, rng):
    """Mergers are commoner among massive galaxies, and twice as often active."""
    global merger
    merger = rng.random(len(z)) < 0.3 * (log_mass - 9.3)
    return PowerLawAgn(fraction=0.3)(log_mass, z, rng) * (merger | (rng.random(len(z)) < 0.5))


table = xcore.simulate_galaxies(
    20_000, z_range=(0.3, 2), mass_range=(9.5, 11.5), agn=agn, absorption="ueda14", band=(2, 7)
)
table["kind"] = np.where(merger, "merger", "isolated")

fit = xcore.fit_population(table, by="kind")
print(fit)
print(fit.effects())
print(fit.growth_rate(log_mass=[10, 10.5, 11], z=1).to_table())
print(fit.accretion_history([0.5, 1, 1.5]).to_table())
