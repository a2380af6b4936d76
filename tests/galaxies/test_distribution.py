import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from distribution import (
    blank_sky,
    injected_peak,
    one_bin,
    prior_ranks,
    rank_uniformity,
    wide_sample,
)
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import xcore
from xcore.galaxies.peaks.median import MedianProfile
from xcore.galaxies.peaks.peak import find_modes
from xcore.inference.executors import run_jobs
from xcore.inference.samplers import hmc
from xcore.simulate.galaxies import observe

LEVELS = np.array([0.05, 0.16, 0.5, 0.84, 0.95])


def exact(table):
    """The reference posteriors take the background as known."""
    return xcore.read_galaxies(table, background_err=0)


@pytest.fixture(scope="module")
def bright(reference):
    return xcore.fit_distribution(exact(reference / "bright_bin.csv"), seed=1)


def assert_matches(fit, expected):
    """Within 4.5 Monte Carlo errors of the two runs, and the rounding of the stored values."""
    error = 4.5 * np.hypot(fit.ess**-0.5, expected["smallest_ess"] ** -0.5)
    spread = np.array(expected["log10_weight_sd"])
    logs = np.log10(fit.weights)
    assert np.all(np.abs(logs.mean(axis=0) - expected["log10_weight_mean"]) < error * spread + 5e-4)
    assert_allclose(logs.std(axis=0)[1:], spread[1:], rtol=error)
    pairs = [(fit.fraction_above(float(x)), q) for x, q in expected["fraction_above"].items()]
    for draws, quantiles in [*pairs, (fit.weights[:, 0], expected["first_weight"])]:
        below = (draws[:, None] < quantiles).mean(axis=0)
        assert np.all(np.abs(below - LEVELS) < error * np.sqrt(LEVELS * (1 - LEVELS)) + 0.002)


@pytest.mark.parametrize("name", ["bright_bin", "faint_bin", "efeds_dwarfs"])
def test_posteriors_match_long_numpyro_runs(name, reference, request):
    path = reference / f"{name}.csv"
    if name == "efeds_dwarfs":
        path = request.getfixturevalue("public_data") / "efeds-gama/dwarfs.csv"
    fit = xcore.fit_distribution(exact(path), seed=0, ess=10_000)
    assert_matches(fit, json.loads((reference / "posteriors.json").read_text())[name])
    assert fit.peak().status == ("measured" if name == "bright_bin" else "upper_limit")


@pytest.mark.parametrize(
    ("z_range", "shuffled", "status"),
    [((0.1, 4), False, "mixed"), ((0.1, 4), True, "measured"), ((0.1, 0.5), False, "measured")],
)
def test_a_sample_whose_counts_come_from_its_faint_end_has_no_peak(
    z_range, shuffled, status, tmp_path
):
    fit, deficit = wide_sample(z_range, (10, 10.5), 5000, 0, shuffled)
    assert fit.mode().status == status
    assert (deficit > 0.25) == (status == "mixed") == np.isnan(fit.peak().level)
    above, table = fit.fraction_above(42), fit.to_table()
    for numbers in (above, above.band, fit.band(42), table["p_50"], table["above_50"]):
        assert np.isnan(numbers).all() == (status == "mixed")
    assert above.status == fit.unchecked().fraction_above(42).status == status
    assert fit.to_table()["constrained"].any() == (status == "measured")
    fit.write(tmp_path / "fit.fits")
    assert str(xcore.read_result(tmp_path / "fit.fits")) == str(fit)


def test_limits_hold_under_the_trend_within_a_bin():
    """The informative galaxies are 0.15 dex fainter: 72 % of limits that ignore it hold."""
    held = []
    for seed in range(60):
        table = xcore.simulate_galaxies(600, seed=seed, z_range=(0.1, 0.5), mass_range=(8.5, 8.75))
        held.append(xcore.fit_distribution(table).peak().allows(np.median(table["true_log_lx"])))
    assert np.mean(held) > 0.865  # 95 % less three binomial errors


@pytest.mark.slow
def test_ultranest_matches_them_and_their_evidence(reference):
    fit = xcore.fit_distribution(exact(reference / "bright_bin.csv"), seed=0, sampler="ultranest")
    expected = json.loads((reference / "posteriors.json").read_text())["bright_bin"]
    assert fit.ln_evidence == pytest.approx(expected["ln_evidence"], abs=0.5)
    assert_matches(fit, expected)


def test_the_bright_peak_and_the_faint_limit(bright, reference):
    peak = bright.mode()
    assert (peak.log_lx - peak.err_lo, peak.log_lx, peak.log_lx + peak.err_hi) == pytest.approx(
        (40.99, 41.03, 41.06), abs=0.012
    )
    assert bright.ess >= 400
    assert bright.r_hat < 1.01
    faint = xcore.fit_distribution(reference / "faint_bin.csv").peak()
    assert np.isnan(faint.log_lx)
    assert 39.3 < faint.limit < 39.8


@pytest.mark.slow
def test_ranks_of_truths_from_the_prior_are_uniform():
    ranks, diagnostics = zip(*run_jobs(prior_ranks, range(200)), strict=True)
    assert all(d.converged and d.exact_rows < 3000 for d in diagnostics)
    assert rank_uniformity(np.array(ranks)).min() > 0.001 / 40


@pytest.mark.slow
def test_peaks_and_limits_are_right_from_far_below_to_far_above_the_sensitivity():
    cases = [
        (truth, count) for truth in np.arange(38.75, 43, 0.25) for count in (100, 500, 2000, 10_000)
    ]
    found = run_jobs(injected_peak, [(*case, 0.3, 0.1, seed) for seed, case in enumerate(cases)])
    for status in ("measured", "upper_limit"):
        right = [
            p.allows(case[0])
            for (p, _), case in zip(found, cases, strict=True)
            if p.status == status
        ]
        assert len(right) > 20
        assert np.mean(right) >= 0.9


def test_blank_sky_with_a_measured_background_has_no_population():
    fit = blank_sky(0)
    assert fit.peak().status == "upper_limit"
    assert np.median(fit.fraction_above(40)) < 0.0005
    assert np.median(fit.fraction_above(39)) < 0.02  # Jeffreys' prior alone would give 0.2


def test_the_limit_is_where_a_general_optimiser_loses_enough_likelihood():
    fit = xcore.fit_distribution(one_bin(150, 0), grid=(37, 44), ess=50)
    limit = MedianProfile(fit.apertures, fit.grid, fit.weights.mean(axis=0)).upper_limit()
    weights = np.exp(fit.apertures.ln_weights(fit.log_scales))

    def best(margins):
        return -optimize.minimize(
            lambda x: -np.log((weights @ x).clip(min=1e-300)).sum(),
            np.full(36, 1 / 36),
            jac=lambda x: -(1 / (weights @ x)) @ weights,
            bounds=[(1e-12, 1)] * 36,
            constraints=optimize.LinearConstraint([np.ones(36), margins], [1, 0], [1, np.inf]),
            method="trust-constr",
            hess=lambda x: (weights / (weights @ x)[:, None] ** 2).T @ weights,
        ).fun

    loss = best(np.linspace(1, 2, 36)) - best(fit.grid.shares_above(limit) - 0.5)
    assert 2 * loss == pytest.approx(stats.norm.ppf(0.95) ** 2, abs=0.3)


def test_density_fraction_and_mode_agree(bright):
    x = np.linspace(34, 48, 7001)
    density = bright.density(x)[:50]
    assert_allclose(np.trapezoid(density, x), 1, atol=1e-6)
    assert_allclose(
        np.trapezoid(density[:, 4000:], x[4000:]), bright.fraction_above(42)[:50], atol=1e-5
    )
    assert_allclose(
        find_modes(bright.weights[:50], bright.grid), x[density.argmax(axis=1)], atol=0.003
    )


def test_the_grid_follows_bright_sources_and_nearby_galaxies():
    table, rng = one_bin(500, 0), np.random.default_rng(0)
    table["counts"][0] = observe(table, np.full(500, 46.8), rng)[0]
    assert xcore.fit_distribution(table).fraction_above(46.2).mean() == pytest.approx(
        0.002, rel=0.5
    )
    with pytest.raises(xcore.InputError, match="above the grid"):
        xcore.fit_distribution(table, grid=(38, 45))
    table["z"] = rng.uniform(0.002, 0.01, 500)
    table["counts"] = observe(table, rng.normal(37.5, 0.3, 500), rng)
    assert xcore.fit_distribution(table).peak().log_lx == pytest.approx(37.5, abs=0.15)


def test_a_fit_that_does_not_converge_gives_no_peak(monkeypatch, reference):
    monkeypatch.setattr(hmc, "_MOST_GRADIENTS", 0)
    monkeypatch.setattr(hmc, "R_HAT", 0.0)
    fit = xcore.fit_distribution(reference / "bright_bin.csv")
    assert "NOT CONVERGED" in repr(fit)
    assert np.isnan(fit.peak().log_lx)
    assert "converge" in fit.peak().reason


def test_a_handful_of_galaxies_is_too_few():
    assert xcore.fit_distribution(one_bin(5, 0)).peak().status == "too_few"


def test_a_peak_that_the_shifted_positions_share_is_not_measured(reference):
    table = Table.read(reference / "bright_bin.csv")
    assert xcore.fit_distribution(table, shifted=table).peak().status == "upper_limit"


def test_the_seed_alone_decides_the_draws(bright, reference):
    again, other = (
        xcore.fit_distribution(exact(reference / "bright_bin.csv"), seed=s) for s in (1, 2)
    )
    assert_array_equal(again.weights, bright.weights)
    assert not np.array_equal(other.weights[:100], bright.weights[:100])


def test_a_result_reads_back_whole(bright, tmp_path):
    fit = bright.jackknifed(np.arange(7000) % 4)
    host = xcore.HostEmission(relation="λ <ü>")
    fit = replace(
        fit, assumptions=xcore.Assumptions(host=host).used_with((xcore.Spectrum(),), "lambda")
    )
    fit.write(tmp_path / "fit.fits")
    for copy in (xcore.read_result(tmp_path / "fit.fits"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(copy.weights, fit.weights)
        assert_array_equal(copy.background().weights, fit.background().weights)
        assert_array_equal(copy.jackknife_modes, fit.jackknife_modes)
        assert repr((copy.peak(), copy.diagnostics, copy.stack())) == repr(
            (fit.peak(), fit.diagnostics, fit.stack())
        )
        assert (copy.seed, copy.method, copy.assumptions) == (1, fit.method, fit.assumptions)
        assert len(copy.plot(Figure().subplots()).lines) >= 4


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_a_damaged_result_is_refused(bright, tmp_path):
    path = tmp_path / "fit.fits"
    bright.write(path)
    whole = path.read_bytes()
    for damaged in (whole[:2880], whole[:100_000], whole[:20_000] + b"x" + whole[20_001:], b""):
        path.write_bytes(damaged)
        with pytest.raises(xcore.InputError, match=r"fit\.fits"):
            xcore.read_result(path)


def test_stack_and_detections_against_the_truth():
    table = one_bin(20_000, 1)
    fit = xcore.fit_distribution(exact(table))
    true_mean = np.average(10 ** table["true_log_lx"], weights=fit.apertures.gain)
    assert fit.stack().mean == pytest.approx(true_mean, rel=0.02)
    spread = np.std(fit.apertures.counts - true_mean * fit.apertures.gain - table["background"])
    assert fit.stack().error == pytest.approx(
        spread * 20_000**0.5 / fit.apertures.gain.sum(), rel=0.2
    )
    assert len(fit.detections()) == np.sum(
        stats.poisson.sf(table["counts"] - 1, table["background"]) < 4e-6
    )


def test_each_galaxy_has_the_posterior_of_direct_integration(bright):
    fit = replace(bright, draws=bright.weights[:3], apertures=bright.apertures[:300])
    x, data = np.linspace(36, 46, 20_001), fit.apertures
    chance = stats.poisson.pmf(
        data.counts[:, None], data.background[:, None] + np.outer(data.gain, 10**x)
    )
    posterior = sum(chance * d / (chance @ d)[:, None] for d in fit.density(x)) / 3
    mean = posterior @ x
    table = fit.per_galaxy(agn_above=42)
    assert_allclose(table["log_lx"], mean, atol=1e-3)
    assert_allclose(table["log_lx_err"], np.sqrt(posterior @ x**2 - mean**2), atol=1e-3)
    tails = (fit.weights * (fit.grid.log_peaks > 42)) @ fit.grid.densities(x)
    assert_allclose(
        table["p_agn"], (chance @ tails.T / (chance @ fit.density(x).T)).mean(axis=1), atol=1e-4
    )


def test_a_large_sample_gives_the_same_draws_on_any_number_of_threads():
    table = one_bin(300_000, 0)
    one, two = (xcore.fit_distribution(table, jobs=jobs) for jobs in (1, 2))
    assert_array_equal(one.weights, two.weights)
    assert one.converged
    above = one.fraction_above(42.5)
    assert above.mean() == pytest.approx(np.mean(table["true_log_lx"] > 42.5), rel=0.05)


def measured_sample(level, ratio, spread, count=10_000):
    """Two depths, with a background that was measured from few counts."""
    rng = np.random.default_rng(0)
    table = one_bin(count, 0)["z", "log_mass", "ecf", "eef"]
    table["exposure"] = rng.choice([2e5, 8e5], count)
    table["background"] = level * table["exposure"] / 5e5 * rng.lognormal(0, spread, count)
    table["counts"] = observe(table, rng.normal(41.0, 0.25, count), rng)
    measured = table.copy()
    measured["background_counts"] = rng.poisson(table["background"] * ratio)
    measured["background_ratio"] = ratio
    return table, measured


@pytest.mark.parametrize(
    ("level", "ratio", "spread"),
    [(0.05, 5, 0), (2, 0.3, 0), (0.5, 2, 0.5), (0.1, 10, 1), (1, 6, 0.3)],
)
def test_a_background_measured_from_few_counts_gives_the_same_peak(level, ratio, spread):
    known, measured = (
        xcore.fit_distribution(t).mode() for t in measured_sample(level, ratio, spread)
    )
    assert measured.log_lx == pytest.approx(known.log_lx, abs=0.07)


def test_a_grid_above_the_sample_is_refused(reference):
    with pytest.raises(xcore.InputError, match="fainter than the grid"):
        xcore.fit_distribution(reference / "faint_bin.csv", grid=(41, 45))


@pytest.mark.filterwarnings("ignore:(?s).*ArviZ:FutureWarning")
def test_arviz_agrees_that_it_converged(bright):
    arviz = pytest.importorskip("arviz")
    draws = bright.to_arviz()
    assert draws["weights"].shape == (4, len(bright.weights) // 4, 36)
    assert float(arviz.ess(np.log(draws), method="mean")["weights"].min()) == pytest.approx(
        bright.ess, rel=0.25
    )
    assert float(arviz.rhat(draws)["weights"].max()) == pytest.approx(bright.r_hat, abs=0.005)
