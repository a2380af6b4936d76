"""Fit a broken power law in λ that evolves with redshift, with UltraNest.

    python fit_accretion_distribution.py [SURVEYS.toml]

Without a file it fits a small simulated sample, and shows the values that were injected.
"""

import sys

import xcore
from xcore.agn import fit_parametric
from xcore.simulate.agn import Truth, simulate_surveys

truth = None if sys.argv[1:] else Truth()
if truth:
    surveys = simulate_surveys(seed=1, truth=truth, scale=0.3, absorption="ueda14").surveys()
else:
    surveys = xcore.read_surveys(sys.argv[1])

fit = fit_parametric(surveys, "broken", seed=1, live_points=100)
table = fit.to_table()
if truth:
    table["injected"] = truth.relation.values
print(fit, table, *fit.warnings, sep="\n")
fit.write("broken.fits")
