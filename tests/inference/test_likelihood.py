import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from xcore.inference.compression import Compressed
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.priors import Prior, smoothness_prior

models = st.tuples(st.integers(1, 300), st.integers(2, 40), st.integers(0, 10**6))


def random_model(rows, size, seed):
    """Banded W of any scale, with offsets in some rows."""
    rng = np.random.default_rng(seed)
    band = np.abs(np.arange(size) - rng.integers(size, size=(rows, 1))) <= rng.integers(size)
    scale = 10 ** rng.uniform(-60, 60, rows)
    weights = band * 10 ** rng.uniform(-4, 0, (rows, size)) * scale[:, None]
    offsets = scale * rng.random(rows) * (rng.random(rows) < 0.5)
    return weights, offsets, rng.random(size), rng.dirichlet(np.full(size, 3.0))


@given(models)
def test_value_gradient_and_hessian_match_numpy(model):
    weights, offsets, expected, theta = random_model(*model)
    likelihood = LinearLikelihood.from_weights(weights, offsets, expected)
    ratios = weights / (offsets + weights @ theta)[:, None]
    value, gradient = likelihood.value_and_gradient(theta)
    assert value == pytest.approx(
        np.log(offsets + weights @ theta).sum() - expected @ theta, abs=1e-4
    )
    assert_allclose(gradient + expected, ratios.sum(axis=0), rtol=1e-5, atol=1e-12)
    slope, curvature = likelihood.moments(likelihood.inverse_sums(theta))
    assert_allclose(slope, gradient, rtol=1e-5, atol=1e-5)
    assert_allclose(curvature, ratios.T @ ratios, rtol=1e-5)


def test_log_weights_far_below_underflow_are_summed_exactly():
    rng = np.random.default_rng(0)
    ln_weights = rng.normal(0, 20, (5000, 9)) - rng.uniform(0, 1e5, (5000, 1))
    theta = rng.dirichlet(np.ones(9))
    likelihood = LinearLikelihood.from_ln_weights(lambda rows: ln_weights[rows], 5000, 9)
    assert likelihood(theta) == pytest.approx(
        logsumexp(ln_weights, b=theta, axis=1).sum(), abs=1e-3
    )


@pytest.mark.parametrize("weights", [[[0.0, 0.0]], [[1.0, -1.0]], [[1.0, np.nan]], [[1.0, np.inf]]])
def test_impossible_rows_are_refused(weights):
    with pytest.raises(ValueError, match=r"negative|finite"):
        LinearLikelihood.from_weights(weights)


@given(models, st.floats(0, 1))
def test_compression_plus_remainder_is_the_exact_posterior(model, kept):
    weights, offsets, expected, centre = random_model(*model)
    likelihood = LinearLikelihood.from_weights(weights, offsets, expected)
    prior = smoothness_prior(len(centre)) if len(centre) > 2 else Prior(group_size=2, ln_constant=0)
    compressed = Compressed.keeping(np.arange(int(kept * len(weights))), likelihood, prior, centre)
    points = prior.coordinates(centre) + np.random.default_rng(0).normal(
        0, 0.5, (5, prior.dimension)
    )
    values, _, thetas = compressed.density.evaluate(points)
    exact = np.log(offsets + thetas @ weights.T).sum(axis=1) - thetas @ expected
    exact += prior.density().evaluate(points)[0] + prior.ln_constant
    assert_allclose(
        values + compressed.ln_constant + compressed.remainder(thetas), exact, atol=3e-3
    )


def test_the_correction_stays_exact_over_a_million_rows():
    rng = np.random.default_rng(1)
    weights, centre = rng.gamma(0.5, size=(1_000_000, 4)), np.array([0.4, 0.3, 0.2, 0.1])
    prior, likelihood = smoothness_prior(4), LinearLikelihood.from_weights(weights)
    compressed = Compressed.keeping(np.arange(128), likelihood, prior, centre)
    points = prior.coordinates(centre) + rng.normal(0, 0.02, (6, 3))
    values, _, thetas = compressed.density.evaluate(points)
    ours = values + compressed.remainder(thetas) - prior.density().evaluate(points)[0]
    assert np.ptp(ours - np.log(thetas @ weights.T).sum(axis=1)) < 0.01


@pytest.mark.parametrize(
    "prior",
    [
        smoothness_prior(12),
        Prior(group_size=4, groups=3, link=2.0, drift=-0.3, power=0.5),
        Prior(group_size=6, groups=2, simplex=False, link=1.0, low=-2.0, high=-1.5, wall=3.0),
    ],
)
def test_the_density_has_the_gradient_of_its_value(prior):
    weights, offsets, expected, centre = random_model(200, 12, 3)
    likelihood = LinearLikelihood.from_weights(weights, offsets, expected)
    density = Compressed.keeping(np.arange(70), likelihood, prior, centre).density
    point, steps = prior.coordinates(centre) + 0.1, 3e-3 * np.eye(prior.dimension)
    differences = (density.evaluate(point + steps)[0] - density.evaluate(point - steps)[0]) / 6e-3
    assert_allclose(density.evaluate(point[None])[1][0], differences, atol=0.01, rtol=1e-3)
