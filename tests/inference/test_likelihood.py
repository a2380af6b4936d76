from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.sparse import csr_array
from scipy.special import logsumexp

from xcore.inference.compression import Compressed
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.model import LogWeights
from xcore.inference.priors import Prior
from xcore.models.mixture import smooth_mixture

models = st.tuples(
    st.integers(1, 300), st.integers(2, 40) | st.integers(200, 400), st.integers(0, 10**6)
)


def random_model(rows, size, seed):
    """Banded W of any scale, with offsets in some rows. A wide one fills several panels."""
    rng = np.random.default_rng(seed)
    band = np.abs(np.arange(size) - rng.integers(size, size=(rows, 1))) <= rng.integers(
        min(size, 40)
    )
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
    slope, squares = likelihood.moments(likelihood.inverse_sums(theta))
    curvature = np.zeros((len(theta),) * 2)
    for components, square in squares:
        curvature[np.ix_(components, components)] += square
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
    prior = replace(Prior.shares(len(centre), concentration=1.0), ln_constant=0.7)
    rows = np.arange(int(kept * len(weights)))
    compressed = Compressed.keeping(rows, likelihood, LogWeights(prior), centre)
    nudges = np.random.default_rng(0).normal(0, 0.5, (5, prior.dimension))
    points = prior.coordinates(np.log(centre)) + nudges
    thetas = np.exp(parameters := prior.parameters(points))
    exact = np.log(offsets + thetas @ weights.T).sum(axis=1) - thetas @ expected
    exact += parameters.sum(axis=1) + 0.7
    for values in (compressed.density.evaluate(points)[0], compressed.density.ln_density(points)):
        ours = values + compressed.ln_constant + compressed.remainder(parameters)
        assert_allclose(ours, exact, atol=3e-3)


def test_a_sparse_matrix_is_stored_and_compressed_block_by_block():
    rng, size, rows = np.random.default_rng(0), 2000, 200_000
    columns = 20 * rng.integers(size // 20, size=(rows, 1)) + np.arange(20)
    weights = csr_array((rng.random(columns.size), columns.ravel(), 20 * np.arange(rows + 1)))
    likelihood = LinearLikelihood.from_weights(weights, 0.0, np.full(size, 100.0))
    assert sum(panel.weights.size for panel in likelihood.panels) < 0.07 * rows * size
    model = LogWeights(Prior.normal(np.zeros(size), 1.0))
    compressed = Compressed.keeping(likelihood.wide_rows, likelihood, model, np.ones(size))
    assert compressed.exact_rows == 0
    points = rng.normal(0, 0.1, (4, size))
    exact = np.log(weights @ np.exp(points).T).sum(axis=0) - 100 * np.exp(points).sum(axis=1)
    exact += stats.norm.logpdf(points).sum(axis=1)
    ours = compressed.density.ln_density(points) + compressed.remainder(points)
    assert_allclose(ours + compressed.ln_constant, exact, atol=0.02)


def test_the_correction_stays_exact_over_a_million_rows():
    rng = np.random.default_rng(1)
    weights, centre = rng.gamma(0.5, size=(1_000_000, 4)), np.array([0.4, 0.3, 0.2, 0.1])
    model, likelihood = smooth_mixture(4), LinearLikelihood.from_weights(weights)
    compressed = Compressed.keeping(np.arange(128), likelihood, model, centre)
    points = model.prior.coordinates(np.log(centre)) + rng.normal(0, 0.02, (6, 3))
    parameters = model.prior.parameters(points)
    ours = compressed.density.ln_density(points) + compressed.remainder(parameters)
    ours -= model.prior.density().ln_density(points)
    assert np.ptp(ours - np.log(np.exp(parameters) @ weights.T).sum(axis=1)) < 0.01
