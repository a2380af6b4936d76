import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sequence import TAILS, TRUTHS, ln_bayes_factor, recovery

import xcore
from xcore.models.sequence import GRID, TAIL_MEAN, SequenceModel
from xcore.physics.relations import BROKEN_SEQUENCE, LX_SFR_A17, MAIN_SEQUENCE_A17
from xcore.response.counts.conversion import luminosity_apertures
from xcore.simulate.galaxies import observe


def test_the_kernel_matches_direct_integration():
    galaxies = xcore.read_galaxies(xcore.simulate_galaxies(400, seed=0))
    data = luminosity_apertures(galaxies)
    weights, ln_scales = data.scaled_weights(GRID)
    ln_scale = ln_scales.sum()
    model = SequenceModel(
        weights, {n: galaxies[n] for n in ("z", "log_mass")}, MAIN_SEQUENCE_A17, 1
    )
    rng, x = np.random.default_rng(0), np.linspace(35, 47.5, 6251)
    chance = stats.poisson.pmf(
        data.counts[:, None], data.background[:, None] + np.outer(data.gain, 10**x)
    )
    point = np.concatenate([[40.7, 0.6, 3.5, 0.3], TAIL_MEAN + rng.normal(0, 0.2, len(TAIL_MEAN))])
    # The model as docs/method-a17.md describes it.
    sequence = MAIN_SEQUENCE_A17.function(*point[:3], **model.columns)
    level, tilt, shift = point[-6:].reshape(3, 2) @ model.covariates[:, :2].T
    bumps = 39.5 + 0.3 * np.arange(21)
    odds = np.exp(point[4:-6] + level[:, None] + np.outer(tilt, bumps - 42.5))
    above = bumps + shift[:, None] - sequence
    step = (above + 0.3).clip(0, 1)
    hidden = odds * (1 - step**2 * (3 - 2 * step))
    bulk, total = (1 + each.sum(axis=1, keepdims=True) for each in (hidden, odds))
    lift = (hidden * (above + 1.3).clip(0) ** 2 / 5.2).sum(axis=1, keepdims=True) / bulk
    shares, centres = np.hstack([bulk, odds - hidden]) / total, sequence + np.hstack([lift, above])
    assert_allclose(model.parts(point), [shares, centres], atol=1e-5)
    widths = np.append(0.3, np.full(shares.shape[1] - 1, 0.18))
    density = sum(
        s[:, None] * stats.norm.pdf(x, c[:, None], w)
        for s, c, w in zip(shares.T, centres.T, widths, strict=True)
    )
    exact = np.log(np.trapezoid(chance * density, x)).sum()
    penalty = np.mean((bulk - 1) / total) / 0.03
    ours = model.ln_likelihood(point[None]) + ln_scale
    assert ours[0] + penalty == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize(("truth", "tail"), [(0, "log-normal hump"), (2, "power law in L/M")])
def test_recovery_under_a_tail_of_another_form(truth, tail):
    offsets, fit = recovery(TRUTHS[truth], TAILS[tail], seed=0, check=False)
    assert not fit.problems
    assert np.all(np.abs(offsets) < [0.03, 0.03, 0.08, 0.04])


def test_the_evidence_prefers_the_true_law():
    assert ln_bayes_factor(MAIN_SEQUENCE_A17, 0, 20_000) < 0
    assert ln_bayes_factor(BROKEN_SEQUENCE.with_values(b_low=0.9, b_high=0.3), 0, 20_000) > 5


def test_ultranest_agrees_with_importance_sampling():
    table = xcore.simulate_galaxies(1500, seed=1)
    quick, nested = (
        xcore.fit_sequence(table, sampler=s, check=False) for s in ("importance", "ultranest")
    )
    assert (quick.diagnostics.sampler, nested.diagnostics.sampler) == ("importance", "ultranest")
    assert nested.ln_evidence == pytest.approx(quick.ln_evidence, abs=0.45)  # 3 errors
    ours, theirs = quick.to_table(), nested.to_table()
    assert np.all(np.abs(ours["value"] - theirs["value"]) < 0.3 * ours["error_statistical"])
    assert_allclose(ours["error_statistical"], theirs["error_statistical"], rtol=0.2)


def test_model_5_and_a_users_function_plug_in(tmp_path):
    def plane(level, by_sfr, by_mass, *, log_sfr, log_mass):
        return level + by_sfr * log_sfr + by_mass * (log_mass - 10)

    bounds = {"level": (38, 42), "by_sfr": (0, 2), "by_mass": (-1, 1)}
    own = xcore.Relation("plane", plane, (39.8, 0.9, 0.2), bounds)
    for truth, start in [
        (own, own.with_values(level=40.5, by_mass=0)),
        (LX_SFR_A17[5], LX_SFR_A17[5]),
    ]:
        table = xcore.simulate_galaxies(
            20_000, seed=2, relation=truth, quiescent=0.4, agn=TAILS["log-normal hump"]
        )
        fit = xcore.fit_sequence(table, start)
        assert np.all(
            np.abs(np.subtract(fit.relation.values, truth.values)) < 3.5 * fit.relation.errors
        )
        fit.write(tmp_path / "fit.fits")
        copy = xcore.read_result(tmp_path / "fit.fits")
        assert repr(copy) == repr(fit)
        assert_array_equal(copy.check.replicated, fit.check.replicated)
    assert copy.relation.values == fit.relation.values


def test_the_predictive_check_sees_two_sequences():
    table, rng = (
        xcore.simulate_galaxies(15_000, seed=0, z_range=(0.1, 0.6)),
        np.random.default_rng(0),
    )
    assert xcore.fit_sequence(table).check.p_value > 0.02
    dark = rng.random(15_000) < 0.4
    table["counts"] = observe(table, table["true_log_lx"] + np.where(dark, -3, 1.5), rng)
    fit = xcore.fit_sequence(table)
    assert fit.check.p_value == 0.02 or fit.problems


def test_blank_sky_is_no_measurement():
    table = xcore.simulate_galaxies(2000, seed=0)
    table["counts"] = np.random.default_rng(0).poisson(table["background"])
    fit = xcore.fit_sequence(table, check=False)
    assert "NOT A MEASUREMENT" in repr(fit)
    assert not fit.to_table()["reliable"].any()


def test_threads_change_nothing():
    table = xcore.simulate_galaxies(9000, seed=0)
    one, two = (xcore.fit_sequence(table, jobs=jobs) for jobs in (1, 2))
    assert_array_equal(one.draws, two.draws)
    assert_array_equal(one.check.replicated, two.check.replicated)


def test_galaxies_that_are_all_alike_have_no_slope_to_fit():
    table = xcore.simulate_galaxies(300)
    table["z"], table["log_mass"] = 1.0, 10.0
    with pytest.raises(xcore.InputError, match="nothing varies"):
        xcore.fit_sequence(table)
