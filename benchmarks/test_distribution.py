"""One luminosity distribution, from a table in memory to an ESS of 400."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from peers import numpyro_on, run_numpy_ultranest, scaled_weights
from rates import photometric_sample

import xcore

REFERENCE = Path(__file__).parents[1] / "tests/reference"


def sample(name):
    if isinstance(name, str):
        return Table.read(REFERENCE / f"{name}.csv")
    return xcore.simulate_galaxies(name, seed=11, z_range=(1, 1.5), mass_range=(10, 10.5))


def timed_fits(benchmark, table, rounds=15, **options):
    """Each round has its own seed, so the median is not one lucky chain's."""
    seeds = itertools.count()
    fit = benchmark.pedantic(
        lambda: xcore.fit_distribution(table, seed=next(seeds), **options),
        rounds=rounds,
        warmup_rounds=1,
    )
    assert fit.converged
    return fit


@pytest.mark.parametrize("name", [500, "bright_bin", "faint_bin", 100_000])
def test_against_numpyro(benchmark, versus, report, name):
    fit = timed_fits(benchmark, sample(name))
    seconds, ess = numpyro_on(fit)
    versus("NumPyro", seconds)
    report("NumPyro's smallest ESS", ess)


def test_ultranest_against_a_numpy_likelihood(benchmark, versus, report):
    fit = timed_fits(benchmark, sample("bright_bin"), rounds=3, sampler="ultranest")
    ln_weights = fit.apertures.ln_weights(fit.log_scales)
    seconds, result = run_numpy_ultranest(scaled_weights(ln_weights))
    versus("UltraNest on NumPy", seconds)
    report("our ln Z less the reference", fit.ln_evidence + 11562.87)
    report("its ln Z less the reference", result["logz"] + ln_weights.max(axis=1).sum() + 11562.87)


@pytest.mark.parametrize("column", ["z_pdf", "z_err"])
def test_uncertain_redshifts(benchmark, report, stopwatch, column):
    table = photometric_sample(0)
    plain = table[[name for name in table.colnames if name != "z_pdf"]]
    if column == "z_err":
        table = plain.copy()
        table["z_err"] = 0.05 * (1 + table["z"])
    timed_fits(benchmark, table)
    plain_seconds = [
        stopwatch(lambda s=s: xcore.fit_distribution(plain, seed=s)) for s in range(15)
    ]
    report("times the plain fit", benchmark.stats.stats.median / np.median(plain_seconds), "x")
