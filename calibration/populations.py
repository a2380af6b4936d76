"""`fit_population` on skies that it does not contain: `python calibration/populations.py [CHECK]`.

Every sky is absorbed as XSPEC has it, with N_H that is not the prior's. It has interlopers, a
background map that is 3 % high, and errors in its masses and redshifts.
"""

import sys
import time
from pathlib import Path

import numpy as np
from absorbed_sky import EDDINGTON, aird, observed
from astropy.table import Table
from scipy.interpolate import RegularGridInterpolator
from sky import with_interlopers

import xcore

LOG_LAMBDA = np.arange(-4.5, 1.3, 0.05)
PUBLISHED = Path(__file__).parents[2] / "shared/data/published/pledd_all.dat"
GROWTH = 25 * EDDINGTON / (0.1 * 5.663e46)  # M☉/yr for each M☉ of stars, at λ = 1


def breaking(log_mass, z):
    """A broken power law whose level rises with mass and turns over at z = 2, as [galaxy, λ]."""
    level = 0.012 * 10 ** (0.4 * np.minimum(log_mass - 10.5, 0.3))
    level = level * 2 / (((1 + z) / 3) ** -2.5 + ((1 + z) / 3) ** 1.5)
    knee = -0.9 + 1.2 * np.log10(1 + z)
    return (
        level[:, None]
        * 10 ** (-0.35 * (LOG_LAMBDA + 2))
        / (1 + 10 ** (1.9 * (LOG_LAMBDA - knee[:, None])))
    )


def humped(log_mass, z):
    """A log-normal that moves with mass and redshift, on a faint power law."""
    centre = (-1.9 - 0.3 * (log_mass - 10.5) + 1.5 * np.log10((1 + z) / 2))[:, None]
    level = 0.07 / (1 + 10 ** (-0.9 * (log_mass - 10.3))) * np.minimum((1 + z) / 2, 1.4) ** 2
    hump = level[:, None] * np.exp(-0.5 * ((LOG_LAMBDA - centre) / 0.65) ** 2)
    return hump + 0.001 * 10 ** (-0.8 * (LOG_LAMBDA + 2))


def published(log_mass, z):
    """The medians of Aird, Coil & Georgakakis (2018), interpolated between their bins."""
    rows = Table.read(PUBLISHED, format="ascii.commented_header", header_start=-1)
    groups = rows.group_by(["mass_lo", "z_lo"]).groups
    places = np.array(
        [
            [(g["mass_lo"][0] + g["mass_hi"][0]) / 2, (g["z_lo"][0] + g["z_hi"][0]) / 2]
            for g in groups
        ]
    )
    curves = np.array([np.interp(LOG_LAMBDA, g["logl"], np.log(g["p(median)"])) for g in groups])
    axes = [np.unique(each) for each in places.T]
    wanted = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    nearest = np.abs(wanted[:, :, None] - places).sum(axis=-1).argmin(axis=-1)
    inside = [np.clip(x, a[0], a[-1]) for x, a in zip((log_mass, z), axes, strict=True)]
    return np.exp(RegularGridInterpolator(axes, curves[nearest])(np.transpose(inside))).clip(
        max=0.08
    )


def sky(truth, count, seed, ratio=1.8, *, crowded=True):
    """Soft and hard tables. A ``kind`` is ``ratio`` times as active; a ``group`` is not."""
    rng = np.random.default_rng([seed, count, 18])
    table = xcore.simulate_galaxies(count, seed=seed, mass_range=(9, 11.5), z_range=(0.2, 3.5))
    table = table["field", "z", "log_mass", "exposure", "background", "eef"]
    # The catalogue's values are the middles of their posteriors.
    table["log_mass_err"], table["z_err"] = 0.2, 0.02 * (1 + table["z"])
    log_mass, z = (rng.normal(table[name], table[f"{name}_err"]) for name in ("log_mass", "z"))
    heavier, further = table["log_mass"].data - 10, table["z"].data - 1
    merger = rng.random(count) < 1 / (1 + np.exp(1.5 - 1.2 * heavier - 0.6 * further))
    table["kind"] = np.where(merger, "merger", "isolated")
    table["group"] = np.where(rng.random(count) < 0.25 + 0.1 * heavier, "in", "out")
    chances = (
        0.05 * truth(table["log_mass"].data, table["z"].data) * np.where(merger, ratio, 1)[:, None]
    )
    thick = (
        aird(0, 0)[3] * aird(LOG_LAMBDA + np.log10(EDDINGTON) + log_mass[:, None], z[:, None])[0]
    )
    node = ((chances * (1 + thick)).cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)
    log_lambda = np.append(LOG_LAMBDA, -12)[node] + rng.uniform(-0.025, 0.025, count)
    tables = observed(table, log_lambda, log_mass, z, aird, rng, index_scatter=0.15)
    tables = with_interlopers(tables, seed, 0.1) if crowded else tables
    for each in tables:
        for name in [name for name in each.colnames if name.endswith("background")]:
            each[name] = each[name] * 1.03
    return tables


def scores(fit, truth):
    """On the fit's grid, where constrained: the bands over the truth of the duty cycle and BHAR."""
    grid = fit.to_table()
    grid = grid[grid["constrained"] & (grid["kind"] == "isolated")]
    grid = grid[grid["group"] == "out"] if "group" in grid.colnames else grid
    chances = 0.05 * truth(grid["log_mass"].data, grid["z"].data)
    duty = chances @ ((LOG_LAMBDA + 2) / 0.05 + 0.5).clip(0, 1)
    bhar = chances @ 10**LOG_LAMBDA * GROWTH * 10 ** grid["log_mass"].data
    bands = [
        np.array([grid[f"{name}_{level}"].data for level in ("05", "50", "95")])
        for name in ("duty", "bhar")
    ]
    return np.log10(bands[0] / duty), np.log10(bands[1] / bhar)[
        :, grid["bhar_status"] == "measured"
    ]


def summary(bands):
    low, middle, high = np.hstack(bands)
    return (
        f"{np.mean((low < 0) & (high > 0)):.0%} of {len(low)} cover, "
        f"bias {np.mean(middle):+.3f} dex, {np.median(high - low):.2f} dex wide"
    )


def report_coverage(count=100_000, repeats=2):
    for truth in breaking, humped, *[published] * PUBLISHED.exists():
        found = []
        for seed in range(repeats):
            tables, start = sky(truth, count, seed), time.process_time()
            fit = xcore.fit_population(tables, by=["kind", "group"], seed=seed)
            ratios = fit.effects()[1::2]["ratio_05", "ratio_50", "ratio_95"].as_array().tolist()
            print(
                f"  {time.process_time() - start:.0f} s, {fit.diagnostics}, "
                f"p = {fit.check.p_value:.2f}; 1.8 and 1 give {np.round(ratios, 2).tolist()}",
                flush=True,
            )
            found.append(scores(fit, truth))
        duty, bhar = zip(*found, strict=True)
        print(f"{truth.__name__}: duty cycles {summary(duty)}; BHAR {summary(bhar)}", flush=True)


def report_widths(count=100_000):
    """Against the binned fits of the same galaxies, at each measured bin's median place."""
    for truth in breaking, humped:
        tables = sky(truth, count, 0, crowded=False)
        binned = xcore.fit_bins(tables, quantity="lambda").to_table()
        binned = binned[binned["status"] == "measured"]
        fit = xcore.fit_population(tables, check=False)
        places = binned["log_mass"].data, binned["z"].data
        for estimate in fit.duty_cycle(*places), fit.growth_rate(*places):
            theirs = np.log(binned[f"{estimate.name}_95"] / binned[f"{estimate.name}_05"])
            ratio = np.median(np.log(estimate.band[2] / estimate.band[0]) / theirs)
            print(
                f"{truth.__name__}, {estimate.name}: {ratio:.2f} as wide, in {len(binned)} bins",
                flush=True,
            )


def report_effects(count=20_000, repeats=20):
    """How often the 90 % intervals hold a true ratio of 1.8, and one of 1."""
    found = []
    for seed in range(100, 100 + repeats):
        hard = sky(humped, count, seed, crowded=False)[1]
        fit = xcore.fit_population(hard, by=["kind", "group"], ess=100, check=False)
        found.append(fit.effects()[1::2]["ratio_05", "ratio_50", "ratio_95"].as_array().tolist())
    low, middle, high = np.transpose(found, (2, 0, 1))
    held = np.sum((low < [1.8, 1]) & (high > [1.8, 1]), axis=0)
    print(f"Ratios of {np.exp(np.log(middle).mean(axis=0)).round(2)}; {held} of {repeats} cover")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["coverage", "widths", "effects"]:
        globals()[f"report_{name}"]()
