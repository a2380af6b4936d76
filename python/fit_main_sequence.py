"""The main sequence from binned peaks by UltraNest. Give it a galaxy table, or it simulates one."""

import sys

import xcore
from xcore.galaxies.sfr import sfr_sequence
from xcore.physics.relations import MAIN_SEQUENCE_A17

galaxies = xcore.read_galaxies(sys.argv[1] if sys.argv[1:] else xcore.simulate_galaxies(40_000))

peaks = xcore.fit_bins(
    galaxies, {"log_mass": [9, 9.5, 10, 10.5, 11, 11.5]}, jackknife=False
).to_table()
fit = xcore.fit_relation(peaks, MAIN_SEQUENCE_A17, method="ultranest", seed=1)
print(fit, f"ln Z = {fit.ln_evidence:.1f}")
print(sfr_sequence(fit.relation))
