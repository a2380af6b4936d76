"""Compare LADE and LDDE luminosity functions by their evidence.

    python fit_luminosity_function.py [SURVEYS.toml]

Without a file it fits a small simulated sample. Importance sampling gives the evidence, and hands
over to UltraNest if it does not converge. `sampler="ultranest"` takes ten times as long.
"""

import sys

import xcore

if sys.argv[1:]:
    surveys = xcore.read_surveys(sys.argv[1])
else:
    surveys = xcore.simulate_surveys(seed=1, scale=0.2, absorption="ueda14").surveys()

for model in ("lade", "ldde"):
    fit = xcore.fit_parametric(surveys, model, seed=1)
    print(fit, fit.to_table(), *fit.warnings, "", sep="\n")
    fit.write(f"{model}.fits")
