"""Draws concepts.png, beside this file."""

from pathlib import Path

import numpy as np

import xcore
from xcore.plots import style

table = xcore.simulate_galaxies(5000, seed=2, z_range=(1, 1.5), mass_range=(10, 10.5))
fit = xcore.fit_distribution(table)
figure, (counts, weights, population) = style.panels(3, size=(3.2, 2.6), share=False)

excess = table["counts"] - table["background"]
counts.hist(excess.clip(max=40), np.arange(-8, 41.1), color=style.GREY, log=True)
counts.set(xlabel="counts above the background", ylabel="galaxies", title="1. Counts")

scales = np.arange(38, 44.1, 0.1)
for value, colour in zip((-1, 4, 30), style.PALETTE, strict=False):
    row = int(np.abs(excess - value).argmin())
    likelihood = np.exp(fit.apertures[[row]].ln_weights(scales)[0])
    label = f"{table['counts'][row]} on {table['background'][row]:.1f}"
    weights.plot(scales + np.log10(3), likelihood / likelihood.max(), color=colour, label=label)
    counts.axvline(excess[row], color=colour)
weights.set(xlabel=style.LOG_LX, ylabel="likelihood", title="2. Weights of three galaxies")
weights.legend(frameon=False, fontsize=8, loc="center left")

x = np.arange(40, 44.1, 0.05)
low, middle, high = fit.band(x)
population.fill_between(x, low, high, color=style.BLUE, alpha=0.35, lw=0, label="fit, 90 %")
population.hist(
    table["true_log_lx"], x[::4], density=True, histtype="step", color="k", label="truth"
)
population.set(xlabel=style.LOG_LX, ylabel="galaxies per dex", yscale="log", title="3. Population")
population.legend(frameon=False, fontsize=8)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
