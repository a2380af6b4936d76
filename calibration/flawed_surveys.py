"""Coverage on catalogues with the flaws of real ones.

    python calibration/flawed_surveys.py [MOCKS [CASE ...]]

Each case has one flaw and no absorption, except for ``all``. That has every flaw, XSPEC's spectra,
and N_H that is not the fits' prior.
"""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import xcore
from xcore.simulate import flaws
from xcore.simulate.agn import FIELDS, MockField, Truth, simulate_surveys

SKY = runpy.run_path(str(Path(__file__).parents[1] / "tests/agn/xspec_sky.py"))
NONE = xcore.Assumptions(absorption="none")
MASSES = np.arange(8.5, 12.3, 0.5)
ALL_SKY = MockField("all sky", 34_000, 3, 1, (2, 8), ecf=7.9e-12, photometric=0)
PENCILS = [replace(FIELDS[0], name=name, area=0.12, tabulated=False) for name in "ab"]
OTHER_PSI = {"absorption": "none", "mass_function": "weaver23"}


def everything(seed):
    truth = SKY["XspecTruth"](mass_slope=0.3, assumptions=xcore.Assumptions(**OTHER_PSI))
    band = ("hard", "soft")[seed % 2]
    mock = SKY["simulated"](seed, SKY["SKIES"]["aird"], band, truth=truth, clustered=True)
    mock = flaws.with_outliers(flaws.as_fluxes(mock), seed=seed)
    mock = flaws.without_faint_redshifts(mock, magnitudes=seed % 4 < 2, seed=seed)
    return flaws.with_overlap(mock, seed=seed)


def faint_hosts(seed, **options):
    return flaws.without_faint_redshifts(simulate_surveys(seed), seed=seed, **options)


CASES = {
    "none": simulate_surveys,
    "trend": lambda seed: simulate_surveys(seed, truth=Truth(mass_slope=0.3)),
    "fluxes": lambda seed: flaws.as_fluxes(simulate_surveys(seed)),
    "magnitudes": faint_hosts,
    "no_magnitudes": lambda seed: faint_hosts(seed, magnitudes=False),
    "random_gaps": lambda seed: simulate_surveys(seed, no_redshift=0.2),
    "outliers": lambda seed: flaws.with_outliers(simulate_surveys(seed), seed=seed),
    "all_sky": lambda seed: simulate_surveys(seed, fields=[ALL_SKY]),
    "overlap": lambda seed: flaws.with_overlap(
        simulate_surveys(seed, fields=FIELDS[1:2]), 0, seed=seed
    ),
    "small_fields": lambda seed: simulate_surveys(seed, fields=PENCILS, clustered=True),
    "mass_function": lambda seed: simulate_surveys(
        seed, truth=Truth(assumptions=xcore.Assumptions(**OTHER_PSI))
    ),
    "all": everything,
}


def duty_cycles(truth, bins, log_lx_min):
    """As [redshift, mass]."""
    edges = np.linspace(truth.assumptions.accretion_rate.log_lambda(log_lx_min, MASSES), 2, 12).T
    grids = [replace(bins, edges=np.append(-10, each)) for each in edges]
    above = np.transpose([truth.cell_means(g)[:, 1:] @ g.widths[1:] for g in grids])
    return above * 10 ** (truth.mass_slope * (MASSES - 10.5))


def scores(estimate, truth):
    """Of each constrained number: whether it is covered, and its offset in dex and in σ."""
    low, median, high = np.log10(estimate.band[:, estimate.constrained])
    truth = np.log10(truth[estimate.constrained])
    sigma = np.where(truth > median, high - median, median - low) / 1.645
    return np.array([(low <= truth) & (truth <= high), median - truth, (median - truth) / sigma])


def run(name, count):
    found = {"P": [], "duty": [], "phi": []}
    for seed in range(count):
        mock = CASES[name](seed)
        surveys, truth = mock.surveys(), mock.truth
        options = {"assumptions": None if name == "all" else NONE, "ess": 150, "jobs": 1}
        rates, xlf = (fit(surveys, **options) for fit in (xcore.fit_accretion, xcore.fit_xlf))
        found["P"].append(scores(rates.density, truth.cell_means(rates.bins)))
        for cut in (42, 43, 44):
            duty = rates.duty_cycle(cut, log_mass=MASSES)
            found["duty"].append(scores(duty, duty_cycles(truth, rates.bins, cut)))
        found["phi"].append(scores(xlf.density, truth.luminosity_function(xlf.bins)))
    print(f"{name:<14}", end="")
    for quantity, parts in found.items():
        covered, offsets, pulls = np.hstack(parts)
        print(
            f" | {quantity} {len(pulls) / count:4.1f}: {covered.mean():4.0%} "
            f"{offsets.mean():+.3f} dex, worst {pulls[np.abs(pulls).argmax()]:+.1f}σ",
            end="",
        )
    print(flush=True)


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        run(case, int(sys.argv[1]) if sys.argv[1:] else 8)
