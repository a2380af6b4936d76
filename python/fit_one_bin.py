"""p(log L_X) of one sample by UltraNest. Give it a galaxy table, or it simulates one."""

import sys

import numpy as np

import xcore

if sys.argv[1:]:
    galaxies = xcore.read_galaxies(sys.argv[1])
else:
    galaxies = xcore.simulate_galaxies(7000, z_range=(1, 1.5), mass_range=(10, 10.5))

fit = xcore.fit_distribution(galaxies, sampler="ultranest", seed=1)
print(fit)
print("peak:", fit.peak())
print(
    "fraction above 1e42 erg/s (5, 50, 95 %):", np.percentile(fit.fraction_above(42), [5, 50, 95])
)
fit.write("fit.fits")
fit.plot().figure.savefig("fit.pdf")
