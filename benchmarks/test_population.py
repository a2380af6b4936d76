"""Absorption, blank positions, stacks and the smooth population."""

import numpy as np
import pytest
from absorbed_sky import absorbed_galaxies, aird
from peers import numpyro_on, numpyro_on_population, smallest_ess
from populations import humped, sky
from sky import with_interlopers

import xcore


@pytest.mark.parametrize("count", [7000, 40_000])
@pytest.mark.parametrize("bands", [1, 2])
def test_absorption(benchmark, report, stopwatch, numpyro_seconds, count, bands):
    tables = absorbed_galaxies(count, (0.5, 1), aird, 0)
    benchmark.pedantic(xcore.fit_rates, (tables[:bands],), rounds=5, warmup_rounds=1)
    plain = stopwatch(lambda: xcore.fit_rates(tables[0], absorption="none"), 5)
    report("times the fit with no absorption", benchmark.stats.stats.min / plain, "x")
    report("NumPyro's bin over this", numpyro_seconds / benchmark.stats.stats.median, "x")


def test_blanks(benchmark, versus):
    """NumPyro is given the finished weights, and has no backgrounds or interlopers to fit."""
    table = xcore.simulate_galaxies(7000, seed=11, z_range=(1, 1.5), mass_range=(10, 10.5))
    crowded = with_interlopers([table], 0)
    fit = benchmark.pedantic(xcore.fit_distribution, (crowded,), rounds=7, warmup_rounds=1)
    versus("NumPyro", numpyro_on(fit)[0])


@pytest.mark.parametrize("count", [100, 1_000_000])
def test_stack(benchmark, count):
    benchmark.pedantic(xcore.stack, (xcore.simulate_galaxies(count),), rounds=5, warmup_rounds=1)


@pytest.mark.parametrize("count", [5000, 100_000])
def test_population_against_numpyro(benchmark, report, count):
    table = sky(humped, count, 0, crowded=False)[1]
    del table["z_err", "log_mass_err"]
    assumptions = xcore.Assumptions(absorption="none")
    galaxies = xcore.read_galaxies(table, background_err=0, assumptions=assumptions)
    fit = benchmark.pedantic(xcore.fit_population, (galaxies,), {"by": "kind", "check": False})
    seconds, draws = numpyro_on_population(fit, galaxies)
    ours = smallest_ess(fit.draws.reshape(4, -1, draws.shape[2])) / benchmark.stats.stats.median
    report("NumPyro", seconds, "s")
    report("ESS per second over NumPyro's", ours * seconds / smallest_ess(draws), "x")
    draws = draws.reshape(-1, draws.shape[2])
    gaps = np.abs(fit.draws.mean(axis=0) - draws.mean(axis=0)) / draws.std(axis=0)
    report("largest difference of the means", gaps.max(), "σ")
    report("largest ln ratio of the widths", np.abs(np.log(fit.draws.std(0) / draws.std(0))).max())
    assert gaps.max() < 4.5 * np.hypot(fit.ess**-0.5, smallest_ess(draws[None]) ** -0.5)


@pytest.mark.parametrize("count", [100_000, 1_300_000])
def test_population_command(command, report, numpyro_seconds, tmp_path, count):
    for name, table in zip(("soft", "hard"), sky(humped, count, 0, crowded=False), strict=True):
        table.write(tmp_path / f"{name}.fits")
    seconds = command(
        "population", "soft.fits", "hard.fits", "--by", "kind", "--no-report", "--out", "o"
    )
    report("in NumPyro's bins", seconds / numpyro_seconds)
