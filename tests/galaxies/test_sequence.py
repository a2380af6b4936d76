from functools import partial

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sequence import TAILS, TRUTHS, ln_bayes_factor, recovery
from skies import hump, survey

import xcore
from xcore.galaxies.unbinned.variables import true_values
from xcore.models.locus import RelationLocus, Variables
from xcore.models.sequence import GRID, SequenceModel
from xcore.models.tail import BUMPS, FADE, FEW_NEAR, TAIL_MEAN, hidden_agn
from xcore.physics.relations import BROKEN_SEQUENCE, LX_SFR_A17, MAIN_SEQUENCE_A17
from xcore.response.counts.conversion import luminosity_apertures
from xcore.simulate.galaxies import observe


def test_the_kernel_matches_direct_integration():
    galaxies = xcore.read_galaxies(xcore.simulate_galaxies(400, seed=0))
    data, rng = luminosity_apertures(galaxies), np.random.default_rng(0)
    weights, ln_scales = data.scaled_weights(GRID)
    columns, errors = {n: galaxies[n] for n in ("z", "log_mass")}, rng.uniform(0, 0.7, 400)
    locus = RelationLocus(MAIN_SEQUENCE_A17, Variables(columns, ({"log_mass": errors},)))
    model, x = SequenceModel(weights, locus, 1), np.linspace(35, 47.5, 1251)
    chance = stats.poisson.pmf(
        data.counts[:, None], data.background[:, None] + np.outer(data.gain, 10**x)
    )
    point = np.concatenate([[40.7, 0.6, 3.5, 0.3], TAIL_MEAN + rng.normal(0, 0.2, len(TAIL_MEAN))])
    # The model as docs/method-a17.md describes it.
    sequence = MAIN_SEQUENCE_A17.function(*point[:3], **columns)[:, None]
    level, tilt, shift = point[-6:].reshape(3, 2) @ model.covariates[:, :2].T
    odds = np.exp(point[4:-6] + level[:, None] + np.outer(tilt, BUMPS - 42.5))
    above = BUMPS + shift[:, None] - sequence
    step = ((above - FADE[0]) / np.ptp(FADE)).clip(0, 1)
    odds *= step**2 * (3 - 2 * step)
    moved = odds * (1 - above / 2).clip(0, 1) ** 3
    odds = np.hstack([np.ones((400, 1)), odds - np.diff(moved, prepend=0)])
    shares = odds / odds.sum(axis=1, keepdims=True)
    centres = sequence + np.pad(above, [(0, 0), (1, 0)])
    assert_allclose(model.parts(point), [shares, centres], atol=1e-5)
    widths = [np.hypot(0.3, 0.6 * errors)[:, None]] + [0.18] * len(BUMPS)
    density = sum(
        s[:, None] * stats.norm.pdf(x, c[:, None], w)
        for s, c, w in zip(shares.T, centres.T, widths, strict=True)
    )
    exact = np.log(np.trapezoid(chance * density, x)).sum()
    ours = model.ln_likelihood(point[None])[0] + ln_scales.sum()
    assert ours + moved.sum(axis=1).mean() / FEW_NEAR == pytest.approx(exact, abs=0.1)
    nudged = model.ln_likelihood(point + 1e-3 * np.vstack([np.eye(33)[:4], -np.eye(33)[:4]]))
    assert_allclose(model.expansion(point).gradient[:4], (nudged[:4] - nudged[4:]) / 2e-3, atol=0.1)


@pytest.mark.parametrize(("truth", "tail"), [(0, "log-normal hump"), (2, "power law in L/M")])
def test_recovery_under_a_tail_of_another_form(truth, tail):
    offsets, fit = recovery(TRUTHS[truth], TAILS[tail], seed=0, check=False)
    assert not fit.problems
    assert np.all(np.abs(offsets) < [0.03, 0.03, 0.08, 0.04])


@pytest.mark.slow
def test_the_evidence_prefers_the_true_law():
    assert ln_bayes_factor(MAIN_SEQUENCE_A17, 0, 20_000) < 0
    assert ln_bayes_factor(BROKEN_SEQUENCE.with_values(b_low=0.9, b_high=0.3), 0, 20_000) > 5


def test_errors_in_the_variables_do_not_dilute_the_slopes():
    table, truth, scatter = survey("all errors", 100, 20_000)
    fit = xcore.fit_sequence(table, LX_SFR_A17[4], check=False).to_table()
    assert np.all(np.abs(fit["value"] - [*truth.values, scatter]) < 3 * fit["error"])
    assert fit["error"][1] < 0.04  # taken as exact, these SFRs put that slope 0.15 low


@pytest.mark.parametrize("cut", [False, True])
def test_true_values_are_those_of_a_known_population(cut):
    """A normal population has a normal posterior, whether or not the sample is cut afterwards."""
    table, rng = xcore.simulate_galaxies(20_000), np.random.default_rng(0)
    errors = rng.uniform(0.15, 0.25, 20_000)
    table["log_mass"], table["log_mass_err"] = rng.normal(10, np.hypot(0.5, errors)), errors
    galaxies = xcore.read_galaxies(table[table["log_mass"] > 10 * cut])
    variables, kept = true_values(galaxies, ())[0], 1 / (1 + (galaxies["log_mass_err"] / 0.5) ** 2)
    exact = 10 + kept * (galaxies["log_mass"] - 10)
    assert_allclose(np.polyfit(exact - 10, variables.means["log_mass"], 1), [1, 10], atol=0.02)
    widths = np.abs(variables.spreads[0]["log_mass"]) / (0.5 * np.sqrt(1 - kept))
    assert widths.mean() == pytest.approx(1, abs=0.1)


def test_hidden_agn_are_taken_out_as_a_simulation_puts_them_in():
    rng, tails = np.random.default_rng(0), np.full((1, len(TAIL_MEAN)), -30.0)
    tails[0, [3, 5]], tails[0, -6:] = np.log([0.3, 0.2]), 0
    centres = rng.choice([BUMPS[3], BUMPS[5], 0], 400_000, p=[0.3, 0.2, 0.5])
    both = np.log10(10 ** rng.normal(40.5, 0.25, 400_000) + 10 ** rng.normal(centres, 0.18))
    tails, scatter = np.repeat(tails, 200, axis=0), np.full(200, both.std())
    hidden = hidden_agn(tails, scatter, np.zeros((1, 2)), np.full((1, 200), both.mean()), rng)
    assert hidden.most[0] == pytest.approx(both.mean() - 40.5, abs=0.005)
    assert hidden.scatter[0, hidden.lift.argmax()] == pytest.approx(0.25, abs=0.01)
    assert hidden.lift.min() == 0  # the tail may end where it is lost from sight


def test_an_agn_in_every_galaxy_leaves_no_numbers(tmp_path):
    table = xcore.simulate_galaxies(12_000, agn=partial(hump, 1.0, 40.5, 0.4, 1.0))
    xcore.fit_sequence(table, check=False).write(tmp_path / "fit.fits")
    fit = xcore.read_result(tmp_path / "fit.fits")
    assert fit["b"].status == "contaminated"
    assert "=" not in repr(fit)
    assert np.isnan(fit.to_table()["value"]).all()
    with pytest.raises(xcore.InputError, match="unchecked"):
        fit.relation  # noqa: B018
    assert np.isfinite(fit.unchecked().to_table()["value"]).all()


def test_any_column_is_a_variable_and_a_prior_may_be_normal():
    def metals(a, b, c, by_metals, *, log_mass, z, oh):
        return MAIN_SEQUENCE_A17.function(a, b, c, log_mass=log_mass, z=z) + by_metals * (oh - 8.7)

    rng, table = np.random.default_rng(0), xcore.simulate_galaxies(6000, z_range=(0.1, 0.5))
    oh = rng.normal(8.7 + 0.2 * (table["log_mass"] - 10), 0.2)
    table["counts"] = observe(table, table["true_log_lx"] + 1 - (oh - 8.7), rng)
    table["oh"], table["oh_err"] = rng.normal(oh, 0.2), 0.2
    priors = {"c": (3.79, 0.01), "by_metals": (0, 2)}
    relation = xcore.Relation("Z", metals, (41, 1, 3, 0), MAIN_SEQUENCE_A17.bounds, priors=priors)
    fit = xcore.fit_sequence(table, relation, check=False)
    assert fit.relation["by_metals"] == pytest.approx(-1, abs=3 * fit.relation.errors[3])
    assert fit.relation.errors[3] < 0.1  # taken as exact, the column would give half the slope
    assert fit.relation.errors[2] == pytest.approx(0.01, rel=0.15)
    assert fit.plot(Figure().subplots()).get_xlabel() == "oh"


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


@pytest.mark.slow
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


def test_rival_frames_of_the_tail_do_not_pass_for_a_bend():
    """Half of this sample cannot tell two frames apart, which differ by 5 in ln Z."""
    galaxies = xcore.select_galaxies(xcore.simulate_galaxies(20_000, quiescent=0.3))
    straight, broken = (
        xcore.fit_sequence(galaxies, relation, check=False)
        for relation in (MAIN_SEQUENCE_A17, BROKEN_SEQUENCE)
    )
    assert broken.ln_bayes_factor(straight) < 1


def test_a_peak_does_not_sink_and_leave_its_stars_to_the_tail():
    """The scans of this sample lead towards a lower mode, 3 dex under the stars."""
    table, truth, _ = survey("plain", 1001, 60_000)
    one = table[(abs(table["z"] - 0.35) < 0.25) & (abs(table["log_mass"] - 9.5) < 0.25)]
    peak = xcore.fit_distribution(one, seed=1001).peak()
    true = truth(z=np.median(one["z"]), log_mass=np.median(one["log_mass"]))
    assert abs(peak.log_lx - true) < 0.15
