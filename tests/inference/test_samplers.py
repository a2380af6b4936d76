import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special, stats

from xcore.inference import compression
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.model import LogWeights
from xcore.inference.priors import Prior
from xcore.inference.samplers import hmc
from xcore.inference.samplers.diagnostics import convergence
from xcore.inference.samplers.importance import importance_sample
from xcore.inference.samplers.nested import nested_in_box, nested_near
from xcore.inference.sampling import sample_posterior
from xcore.models.mixture import smooth_mixture

NUMBERS = np.array([3000, 700, 90, 12, 2, 0])
DIRICHLET = NUMBERS + 1.5


def categorical():
    """With a Dirichlet prior, its posterior and evidence are known exactly."""
    rows = np.eye(len(NUMBERS)).repeat(NUMBERS, axis=0)
    ln_constant = special.gammaln(1.5 * len(NUMBERS)) - len(NUMBERS) * special.gammaln(1.5)
    even = np.full(6, -np.log(6))
    dirichlet = LogWeights(
        Prior.shares(6, concentration=1.5).normalised(even, ln_constant + 1.5 * even.sum())
    )
    return LinearLikelihood.from_weights(rows), dirichlet


def assert_is_the_dirichlet(draws, ess):
    for column, shape in zip(np.exp(draws.T), DIRICHLET, strict=True):
        distance = stats.kstest(column, stats.beta(shape, DIRICHLET.sum() - shape).cdf).statistic
        assert distance < 2.0 / np.sqrt(ess)  # Kolmogorov's 99.9 % point


def test_hmc_samples_an_exact_posterior():
    posterior = sample_posterior(*categorical(), np.random.default_rng(0), ess=10_000)
    assert posterior.diagnostics.converged
    assert posterior.diagnostics.exact_rows < NUMBERS.sum()
    assert_is_the_dirichlet(posterior.draws, 10_000)


def test_a_poor_compression_is_noticed_and_mended(monkeypatch):
    monkeypatch.setattr(compression, "_FEWEST_EXACT", 1)
    monkeypatch.setattr(compression, "_SPREAD", np.inf)
    posterior = sample_posterior(*categorical(), np.random.default_rng(0), ess=3000)
    assert posterior.diagnostics.exact_rows > 1
    assert_is_the_dirichlet(posterior.draws, 3000)


def test_ultranest_gives_the_exact_evidence_and_leaves_no_trace(capsys):
    state, handlers = np.random.get_state()[1].copy(), logging.getLogger("ultranest").handlers[:]  # noqa: NPY002
    posterior = sample_posterior(*categorical(), np.random.default_rng(0), sampler="ultranest")
    exact = special.gammaln(DIRICHLET).sum() - special.gammaln(DIRICHLET.sum())
    exact -= 6 * special.gammaln(1.5) - special.gammaln(9.0)
    assert posterior.diagnostics.ln_evidence == pytest.approx(exact, abs=0.25)
    assert_is_the_dirichlet(posterior.draws, posterior.diagnostics.ess / 2)
    assert capsys.readouterr() == ("", "")
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    assert logging.getLogger("ultranest").handlers == handlers


def test_free_components_with_expected_counts_follow_their_gammas():
    numbers, expected = np.array([400, 30, 1]), np.array([2e7, 5e3, 0.2])
    likelihood = LinearLikelihood.from_weights(np.eye(3).repeat(numbers, axis=0), 0.0, expected)
    model = LogWeights(Prior.flat(3, linear=1.0))
    draws = np.exp(sample_posterior(likelihood, model, np.random.default_rng(0), ess=5000).draws)
    for column, number, rate in zip(draws.T, numbers, expected, strict=True):
        assert stats.kstest(column * rate, stats.gamma(number + 1).cdf).statistic < 2 / np.sqrt(
            5000
        )


def test_without_information_the_smoothness_prior_comes_back():
    flat = LinearLikelihood.from_weights(np.ones((10, 12)))
    draws = np.exp(
        sample_posterior(flat, smooth_mixture(12), np.random.default_rng(0), ess=5000).draws
    )
    assert stats.kstest(draws[:, 0], stats.uniform.cdf).statistic < 2 / np.sqrt(5000)
    assert_allclose(np.diff(np.log10(draws[:, 1:])).std(axis=0), 0.3, rtol=0.05)


def test_chains_that_run_out_of_time_say_so(monkeypatch):
    monkeypatch.setattr(hmc, "_MOST_GRADIENTS", 0)
    monkeypatch.setattr(hmc, "_DURATION", 0.01)
    monkeypatch.setattr(hmc, "_ACCEPTANCE", 0.9999)
    diagnostics = sample_posterior(*categorical(), np.random.default_rng(0)).diagnostics
    assert not diagnostics.converged
    assert "NOT CONVERGED" in str(diagnostics)


@pytest.mark.parametrize("correlation", [0.3, 0.9])
def test_ess_of_an_autoregressive_chain(correlation):
    noise = np.random.default_rng(0).normal(size=(4, 20_000, 3))
    sizes, r_hats = convergence(signal.lfilter([1], [1, -correlation], noise, axis=1))
    assert_allclose(sizes, 80_000 * (1 - correlation) / (1 + correlation), rtol=0.15)
    assert r_hats.max() < 1.005


def test_r_hat_sees_a_stray_chain_a_drift_and_a_wide_chain():
    chains = np.random.default_rng(0).normal(size=(4, 500, 3))
    chains[0, :, 2] *= 3
    chains[0, :, 0] += 1
    chains[:, :, 1] += np.linspace(0, 2, 500)
    sizes, r_hats = convergence(chains)
    assert r_hats.min() > 1.05
    assert sizes[:2].max() < 100


def test_nested_sampling_of_a_box_with_an_excluded_corner():
    def ln_likelihood(points):
        return np.where(points.sum(axis=1) > 8, -np.inf, stats.norm.logpdf(points).sum(axis=1))

    rng = np.random.default_rng(0)
    run = nested_in_box(ln_likelihood, [(-8, 8), (-8, 12)], rng, live_points=200)
    assert run.posterior(rng).diagnostics.ln_evidence == pytest.approx(-np.log(320), abs=0.4)


@pytest.mark.slow
def test_the_evidence_in_many_dimensions_is_unbiased_and_its_error_is_honest():
    def ln_normal(points):
        return -0.5 * (points**2).sum(axis=1) - 15 * np.log(2 * np.pi)

    rng = np.random.default_rng(0)
    runs = [
        nested_near(ln_normal, np.full(30, 0.1), 0.9 * np.eye(30) + 0.1, rng, live_points=128)
        .posterior(rng)
        .diagnostics
        for _ in range(10)
    ]
    values, errors = np.array([(run.ln_evidence, run.ln_evidence_error) for run in runs]).T
    assert all(run.converged for run in runs)
    assert abs(values.mean()) < 0.1  # three times the error of that mean
    assert np.all((errors > 0.1) & (errors < 0.2))


def test_importance_sampling_from_a_poor_start():
    target = stats.loggamma(4.0)
    posterior = importance_sample(
        lambda x: target.logpdf(x).sum(axis=1) + 7.0,
        [(np.full(6, 0.8), 0.2 * np.eye(6))],
        rng := np.random.default_rng(0),
        ess=2000,
        rounds=30,
    ).posterior(rng)
    assert posterior.diagnostics.converged
    assert posterior.diagnostics.ln_evidence == pytest.approx(7.0, abs=0.06)
    assert_allclose(posterior.draws.mean(axis=0), target.mean(), atol=0.05)
    assert_allclose(posterior.draws.std(axis=0), target.std(), rtol=0.08)


def test_importance_sampling_in_many_dimensions_is_neither_low_nor_narrow():
    """Weighing draws against proposals that were fitted to them puts ln Z 0.4 low here."""
    target, rng = stats.loggamma(6.0), np.random.default_rng(0)
    guess = np.full(30, target.mean()), 0.8 * target.var() * np.eye(30)
    runs = [
        importance_sample(lambda x: target.logpdf(x).sum(axis=1), [guess], rng, ess=400, rounds=60)
        for _ in range(12)
    ]
    assert abs(np.mean([np.logaddexp.reduce(run.ln_weights) for run in runs])) < 0.05
    variances = [run.moments()[1].diagonal().mean() for run in runs]
    assert np.mean(variances) == pytest.approx(target.var(), rel=0.03)
