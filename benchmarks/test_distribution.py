"""One luminosity distribution, from a table in memory to an ESS of 400."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from peers import (
    LOW_RANK,
    numpyro_on,
    nutpie_on,
    run_numpy_ultranest,
    scaled_weights,
    smallest_ess,
    stick_breaking_model,
)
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


# The fastest that a search over each peer's coordinates, metric, depth and warm-up found.
NUTPIE = {400: {"tune": 120, "draws": 400}, 12_000: {"tune": 400, "draws": 6000}}
NUMPYRO = {400: {}, 12_000: {"model": stick_breaking_model, "draws": 8000}}


@pytest.fixture(scope="module", params=[400, 12_000])
def peer_rates(request):
    """The ESS that is wanted, and each peer's best ESS per second on the way to it."""
    fit, ess = xcore.fit_distribution(sample("bright_bin")), request.param
    nutpie_on(fit, tune=30, draws=10)  # its imports
    runs = [
        nutpie_on(fit, seed, **NUTPIE[ess], **LOW_RANK) for seed in range(3 if ess < 999 else 1)
    ]
    for _, draws in runs:  # it samples our posterior, but for the background's error
        shifts = draws.mean(axis=(0, 1)) - np.log(fit.weights).mean(axis=0)
        assert np.abs(shifts / draws.std(axis=(0, 1))).max() < 0.3
    seconds, found = numpyro_on(fit, **NUMPYRO[ess])
    rates = [smallest_ess(draws) / seconds for seconds, draws in runs]
    return ess, {"nutpie": max(rates), "NumPyro": found / seconds}


@pytest.mark.parametrize("peak", [False, True], ids=["draws", "peak"])
@pytest.mark.parametrize("jobs", [1, 2])
def test_effective_draws_per_second(benchmark, report, peer_rates, jobs, peak):
    """All are scored by NumPyro's estimator."""
    (ess, rates), table, fits = peer_rates, sample("bright_bin"), []

    def run():
        fits.append(xcore.fit_distribution(table, seed=len(fits), ess=ess, jobs=jobs))
        return peak and fits[-1].peak()

    benchmark.pedantic(run, rounds=15 if ess < 999 else 5, warmup_rounds=1)
    chains = [np.log(fit.weights).reshape(4, -1, len(fit.log_scales)) for fit in fits[1:]]
    report("xcore", seconds := benchmark.stats.stats.mean, "s")
    report("xcore's ESS per second", rate := np.mean([*map(smallest_ess, chains)]) / seconds)
    for name, theirs in rates.items():
        report(f"speed-up over {name}'s {theirs:.0f} a second", rate / theirs, "x")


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
