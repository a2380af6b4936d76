"""Weigh A17's L_X–SFR models by their evidences. Give it a peaks.ecsv, or it simulates one."""

import sys

import xcore
from xcore.physics.relations import LX_SFR_A17

if sys.argv[1:]:
    peaks = sys.argv[1]
else:
    peaks = xcore.fit_bins(xcore.simulate_galaxies(40_000), jackknife=False).to_table()

fits = [xcore.fit_relation(peaks, LX_SFR_A17[model], method="ultranest") for model in (1, 2, 3, 4)]
best = max(fit.ln_evidence for fit in fits)
for fit in fits:
    print(f"ln Z {fit.ln_evidence - best:+7.1f}  {fit}")
