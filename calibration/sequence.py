"""Long checks of the unbinned main sequence: `python calibration/sequence.py [ROW…]`."""

import sys

import numpy as np
from skies import ROWS, SEEDS, summarise, survey

import xcore
from xcore.physics.relations import BROKEN_SEQUENCE, LX_SFR_A17, MAIN_SEQUENCE_A17
from xcore.simulate.galaxies import PowerLawAgn


def log_normal_agn(log_mass, z, rng):
    """A separate hump at a fixed luminosity, in a share of galaxies that grows with mass."""
    active = rng.random(len(z)) < 0.06 * 10 ** (0.4 * (log_mass - 10))
    return active * 10 ** rng.normal(42.8, 0.6, len(z))


TAILS = {
    "power law in L/M": PowerLawAgn(),
    "log-normal hump": log_normal_agn,
    "none": PowerLawAgn(fraction=0),
}
TRUTHS = [(40.76, 0.63, 3.79, 0.25), (40.55, 0.85, 3.0, 0.35), (41.0, 0.45, 4.3, 0.18)]


def recovery(truth, tail, seed, count=100_000, **options):
    """The fitted a, b, c and scatter less the true ones, and the fit."""
    relation = MAIN_SEQUENCE_A17.with_values(**dict(zip("abc", truth[:3], strict=True)))
    table = xcore.simulate_galaxies(count, seed=seed, relation=relation, scatter=truth[3], agn=tail)
    fit = xcore.fit_sequence(table, seed=seed, **options)
    return np.array(fit.to_table()["value"]) - truth, fit


def ln_bayes_factor(truth, seed, count=100_000, sampler="importance"):
    """ln Z of the broken sequence less that of the straight one."""
    galaxies = xcore.read_galaxies(xcore.simulate_galaxies(count, seed=seed, relation=truth))
    straight, broken = (
        xcore.fit_sequence(galaxies, form, seed=seed, sampler=sampler, check=False)
        for form in (MAIN_SEQUENCE_A17, BROKEN_SEQUENCE)
    )
    return broken.ln_evidence - straight.ln_evidence


def pulls_of(row, seed, count):
    """Of the relation's parameters and the scatter, with their errors. NaN where not quoted."""
    table, truth, scatter = survey(row, seed, count)
    form = LX_SFR_A17[4] if "log_sfr" in truth.inputs else MAIN_SEQUENCE_A17
    fit = xcore.fit_sequence(table, form, seed=seed, check=False, jobs=1)
    found = fit.unchecked().to_table()
    pulls = (found["value"].data - [*truth.values, scatter]) / found["error"].data
    print(f"  {seed} {pulls.round(1)} ± {found['error'].data.round(3)}", *fit.problems, flush=True)
    return np.where(found["reliable"], pulls, np.nan), found["error"].data


def report_row(row, count=40_000):
    print(f"{row}, {count:,} galaxies")
    pulls, errors = np.array([pulls_of(row, seed, count) for seed in SEEDS]).swapaxes(0, 1)
    summarise(pulls, np.nanmedian(errors + 0 * pulls, axis=0))


def report_samplers():
    table = xcore.simulate_galaxies(1500, seed=1)
    for sampler in ("importance", "ultranest"):
        fit = xcore.fit_sequence(table, sampler=sampler, check=False)
        print(f"{sampler}: ln Z = {fit.ln_evidence:.2f}, {fit}")


def report_evidence():
    bent = BROKEN_SEQUENCE.with_values(b_low=0.8, b_high=0.45)
    for name, truth in [("straight", MAIN_SEQUENCE_A17), ("broken", bent)]:
        factors = [ln_bayes_factor(truth, seed) for seed in range(3)]
        small = [ln_bayes_factor(truth, 0, 10_000, each) for each in ("importance", "ultranest")]
        print(f"{name} truth: ln Z(broken) − ln Z(straight) =", np.round(factors, 1), end=" ")
        print("and on 10,000 galaxies, by both samplers,", np.round(small, 1))


if __name__ == "__main__":
    for row in sys.argv[1:] or ROWS:
        report_row(row)
    if not sys.argv[1:]:
        report_row("plain", 3000)
        report_samplers()
        report_evidence()
