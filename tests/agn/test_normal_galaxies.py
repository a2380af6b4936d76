from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

import xcore
from xcore.agn import Assumptions, fit_parametric
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.sampling import sample_posterior
from xcore.models.amplitudes import galaxy_amplitudes
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW
from xcore.physics.relations import Relation
from xcore.simulate.agn import FIELDS, simulate_surveys

NONE = xcore.Assumptions(absorption="none")
AMPLITUDES = np.geomspace(1e-7, 40, 20_001)
PRIOR = stats.gamma.pdf(AMPLITUDES, 0.5, scale=2) * np.where(
    AMPLITUDES < 0.03, np.exp(-0.5 * np.log(AMPLITUDES / 0.03) ** 2), 1
)


def posterior(shares, galaxies):
    """The prior times the likelihood over that at an amplitude of 1: its integral, and its CDF."""
    ln_ratio = np.log1p(np.outer(AMPLITUDES - 1, shares)).sum(axis=1) - (AMPLITUDES - 1) * galaxies
    density = PRIOR / np.trapezoid(PRIOR, AMPLITUDES) * np.exp(ln_ratio - ln_ratio.max())
    below = integrate.cumulative_trapezoid(density, AMPLITUDES, initial=0)
    return np.log(below[-1]) + ln_ratio.max(), lambda a: np.interp(a, AMPLITUDES, below / below[-1])


@pytest.mark.parametrize("sampler", ["hmc", "importance"])
def test_amplitudes_follow_their_own_sources(sampler):
    """Five surveys, with sources that can only be galaxies."""
    counts, galaxies = np.array([0, 0, 3, 40, 10]), np.array([0.01, 50, 2, 20, 30])
    likelihood = LinearLikelihood.from_weights(np.eye(5).repeat(counts, axis=0), 0, galaxies)
    rng, exact = np.random.default_rng(0), -galaxies.sum()
    found = sample_posterior(likelihood, galaxy_amplitudes(5), rng, sampler=sampler, ess=3000)
    for draws, count, number in zip(np.exp(found.draws.T), counts, galaxies, strict=True):
        ln_ratio, below = posterior(np.ones(count), number)
        exact += ln_ratio
        assert stats.kstest(draws, below).statistic < 0.035
    assert sampler == "hmc" or found.diagnostics.ln_evidence == pytest.approx(exact, abs=0.05)


@pytest.fixture(scope="module")
def mixed():
    """Two deep fields: one cleaned of its normal galaxies, and one with twice their number."""
    fields = [replace(FIELDS[0], name=name, area=0.5, tabulated=False) for name in "ab"]
    return simulate_surveys(fields=fields, galaxies=[0, 2])


def assert_told_apart(census):
    cleaned, crowded = census
    assert cleaned["galaxy_amplitude_95"] < 0.5
    assert 1.2 < crowded["galaxy_amplitude_05"] < crowded["galaxy_amplitude_95"] < 3
    assert all(abs(row["expected"] - row["fitted"]) < 3 * row["fitted"] ** 0.5 for row in census)


@pytest.mark.parametrize("function", [xcore.fit_accretion, xcore.fit_xlf])
def test_each_survey_has_its_own_amplitude(mixed, function):
    fit = function(mixed.surveys(), assumptions=NONE)
    assert not fit.warnings
    assert_told_apart(fit.census)


def test_a_parametric_fit_has_them_too(mixed):
    def model(log_a, log_turnover, *, log_lambda, z):
        values = BROKEN_POWER_LAW.with_values(log_a=log_a, log_turnover=log_turnover)
        return values(log_lambda=log_lambda, z=z)

    relation = Relation("mine", model, (-3, -4.5), {"log_a": (-4, -2), "log_turnover": (-6, -3)})
    fit = fit_parametric(mixed.surveys(), relation, live_points=50, assumptions=NONE)
    assert_told_apart(fit.census)
    table = fit.to_table()
    assert (np.abs(table["value"] - [-2.9, -4.0]) < 3.5 * table["error"]).all()


def test_a_cleaned_catalogue_keeps_its_faint_agn(mixed):
    """The paper's fixed term takes them for galaxies. This is log L_X = 41 to 42 at z < 0.5."""
    cleaned = mixed.surveys()[0]
    fit = xcore.fit_xlf(cleaned, assumptions=NONE)
    fixed = xcore.fit_xlf(
        cleaned,
        assumptions=Assumptions(absorption="none", normal_galaxies="paper"),
        cosmic_variance=False,
    )
    truth = np.log(mixed.truth.luminosity_function(fit.bins)[0, 3])
    free, fixed = (np.log(one.density.draws[:, 0, 3]) for one in (fit, fixed))
    assert abs(free.mean() - truth) < 3 * free.std()
    assert fixed.mean() < truth - 3 * fixed.std()
