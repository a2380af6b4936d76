import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import xcore
from xcore.galaxies.scaling import f_test
from xcore.galaxies.sfr import log_sfr_from_lx, log_sfr_lower_limit, sfr_sequence, with_sfr
from xcore.physics.published import literature
from xcore.physics.relations import BROKEN_SEQUENCE, LX_SFR_A17, MAIN_SEQUENCE_A17


@pytest.fixture(scope="module")
def table_1(reference):
    table = Table.read(reference / "aird2017_table1.csv")
    for name in ("z", "log_mass"):
        table[name] = (table[f"{name}_min"] + table[f"{name}_max"]) / 2
    return table


def test_the_papers_main_sequence_follows_from_its_table(reference):
    relation = xcore.fit_relation(reference / "aird2017_table1.csv").relation
    assert_allclose(relation.values, [40.76, 0.63, 3.79], atol=0.005)
    assert_allclose(relation.errors, [0.02, 0.03, 0.12], atol=0.005)


def test_so_do_its_star_formation_rates(table_1):
    ours = with_sfr(table_1)
    assert_allclose(ours["log_sfr_x"], table_1["log_sfr"], atol=0.01)
    assert_allclose(ours["log_sfr_x_err_lo"], table_1["log_sfr_err_lo"], atol=0.01)


def test_so_does_its_equation_6(table_1):
    relation = sfr_sequence(MAIN_SEQUENCE_A17)
    assert relation["intercept"] == pytest.approx(-7.6, abs=0.05)
    assert_allclose(relation.values[1:], [0.76, 2.95], atol=0.005)
    assert_allclose(relation.errors[1:], [0.06, 0.33], atol=0.005)


def test_propagated_errors_match_a_monte_carlo(table_1):
    sequence, model = xcore.fit_relation(table_1).relation, LX_SFR_A17[4]
    rng = np.random.default_rng(0)
    a, b, c = rng.multivariate_normal(sequence.values, sequence.covariance, 100_000).T
    level, slope, evolution = rng.normal(model.values, model.errors, (100_000, 3)).T
    draws = np.array([a - 10.2 * b - np.log10(2) * c - level, b, c - evolution]) / slope
    assert_allclose(sfr_sequence(sequence).errors, draws.std(axis=1), rtol=0.03)


@given(st.floats(-2, 3), st.floats(0, 4), st.floats(8, 11.5), st.integers(1, 4))
def test_conversions_invert_the_models(log_sfr, z, log_mass, number):
    model = LX_SFR_A17[number]
    assert log_sfr_from_lx(model(log_sfr=log_sfr, z=z), z, model) == pytest.approx(
        log_sfr, abs=1e-9
    )
    log_lx = LX_SFR_A17[5](log_sfr=log_sfr, z=z, log_mass=log_mass)
    assert log_sfr_lower_limit(log_lx, z, log_mass) == pytest.approx(log_sfr, abs=1e-6)
    assert log_sfr_lower_limit(28 + log_mass, z, log_mass) == -np.inf


def test_model_5_is_the_papers_formula():
    expected = 10**28.81 * 2**3.9 * 1e10 + 10**39.5 * 2**0.67 * 10**0.86
    assert LX_SFR_A17[5](log_mass=10, log_sfr=1, z=1) == pytest.approx(np.log10(expected))


def test_limits_never_enter_a_fit(table_1):
    marked = table_1.copy()
    marked["status"] = np.where(np.arange(61) < 10, "upper_limit", "measured")
    marked["log_lx_mode"][:10] = 45
    assert_allclose(
        xcore.fit_relation(marked).relation.values, xcore.fit_relation(table_1[10:]).relation.values
    )


def test_ultranest_gives_a_linear_models_exact_evidence(table_1):
    """With a normal prior on one parameter, which is then one more measurement."""
    relation = MAIN_SEQUENCE_A17.with_priors(c=(3.5, 0.1))
    least, nested = (xcore.fit_relation(table_1, relation, method=m) for m in ("chi2", "ultranest"))
    errors = np.append((table_1["err_lo"] + table_1["err_hi"]) / 2, 0.1)
    exact = -least.chi_squared / 2 - np.log(np.sqrt(2 * np.pi) * errors).sum()
    exact += np.linalg.slogdet(2 * np.pi * least.relation.covariance)[1] / 2
    exact -= np.log(np.diff(MAIN_SEQUENCE_A17.box()[:2])).sum()
    assert nested.ln_evidence == pytest.approx(exact, abs=0.6)
    assert_allclose(nested.relation.errors, least.relation.errors, rtol=0.1)
    alone = xcore.fit_relation(table_1).relation
    weighted = np.average([alone["c"], 3.5], weights=[alone.errors[2] ** -2, 100])
    assert least.relation["c"] == pytest.approx(weighted)


@pytest.mark.parametrize("priors", [{"d": (0, 1)}, {"b": (1, 0)}, {"b": 1}, {"b": (9, 0.1)}])
def test_a_prior_that_cannot_be_used_is_refused(priors):
    with pytest.raises(xcore.InputError):
        MAIN_SEQUENCE_A17.with_priors(**priors)


def test_an_error_that_the_peaks_share_does_not_average_down(table_1):
    shared = table_1.copy()
    shared["err_lo"] = shared["err_hi"] = np.hypot((shared["err_lo"] + shared["err_hi"]) / 2, 0.1)
    shared["err_shared_1"] = 0.1
    before, after = (xcore.fit_relation(each).relation for each in (table_1, shared))
    assert_allclose(after.values, before.values, rtol=1e-6)
    assert_allclose(after.errors, np.hypot(before.errors, [0.1, 0, 0]), rtol=1e-5)


def test_an_f_test_of_one_parameter_is_its_t_test(table_1):
    simpler, richer = (xcore.fit_relation(table_1, r) for r in (MAIN_SEQUENCE_A17, BROKEN_SEQUENCE))
    contrast = np.array([0, 1, -1, 0])
    variance = contrast @ richer.relation.covariance @ contrast * richer.chi_squared / richer.dof
    t = contrast @ richer.relation.values / np.sqrt(variance)
    assert f_test(simpler, richer) == pytest.approx(2 * stats.t.sf(abs(t), richer.dof), rel=1e-4)


def test_a_fit_that_the_peaks_cannot_determine_is_refused(table_1):
    with pytest.raises(xcore.InputError, match="determine"):
        xcore.fit_relation(table_1[table_1["z"] == 0.3])
    with pytest.raises(xcore.InputError, match="over 3"):
        xcore.fit_relation(table_1[:3])


def test_published_main_sequences_agree_with_one_another():
    for name, curve in literature.MAIN_SEQUENCES.items():
        z = np.array(2.3 if name == "Shivaei+15" else 1.2)
        assert curve(np.array(10.0), z) == pytest.approx(literature.speagle14(10.0, z), abs=0.45)
    assert np.isnan(literature.lee15(np.array(10.0), np.array(2.0)))
