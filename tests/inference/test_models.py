"""Priors against SciPy's densities, and one battery over every kind of model."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from xcore import InputError, Model, Prior
from xcore.inference.compression import Compressed
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.mode import climb
from xcore.inference.model import LogWeights, joined
from xcore.inference.sampling import sample_posterior
from xcore.models.amplitudes import galaxy_amplitudes
from xcore.models.cells import free_cells
from xcore.models.laws import Law
from xcore.models.mixture import smooth_mixture
from xcore.physics.cells import CellGrid
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW, LADE

Z = np.array([0.0, 1.0, 2.0])
RATES = CellGrid(quantity="log_lambda", edges=np.array([-10.0, -4, -3, -2, -1, 0]), z_edges=Z)
LUMINOSITIES = CellGrid(quantity="log_lx", edges=np.arange(42.0, 46.1, 0.5), z_edges=Z)
SURFACE = Prior.walk((3, 4), 0.5, axis=0) + Prior.walk((3, 4), 0.3, order=2)
MODELS = {
    "mixture": smooth_mixture(12),
    "P": joined(galaxy_amplitudes(2), free_cells(RATES, "walk")),
    "independent P": free_cells(RATES, "independent"),
    "phi": free_cells(LUMINOSITIES, "walk"),
    "LADE": joined(galaxy_amplitudes(1), Law(LADE, LUMINOSITIES)),
    "broken": Law(BROKEN_POWER_LAW, RATES),
    "surface": LogWeights(Prior.joining(Prior.uniform([-2], [1]), SURFACE + Prior.shares(4, 3))),
}


def ln_prior(prior, points):
    return prior.density().ln_density(np.ascontiguousarray(points)) + prior.ln_constant


@pytest.mark.parametrize("name", MODELS)
def test_the_density_has_the_gradient_of_its_value(name):
    model, rng = pickle.loads(pickle.dumps(MODELS[name])), np.random.default_rng(0)
    point = model.first_point() + rng.normal(0, 0.1, model.prior.dimension)
    centre = 1.05 * model.theta(model.prior.parameters(point[None]))[0]
    weights = rng.gamma(0.3, size=(200, len(centre))) / centre
    likelihood = LinearLikelihood.from_weights(weights, rng.random(200), 10 / centre)
    density = Compressed.keeping(np.arange(70), likelihood, model, centre).density
    steps = 1e-3 * np.eye(len(point))
    differences = (density.ln_density(point + steps) - density.ln_density(point - steps)) / 2e-3
    value, gradient = density.evaluate(point[None])
    assert_allclose(gradient[0], differences, atol=0.01, rtol=1e-3)
    assert value == pytest.approx(density.ln_density(point[None]))


@pytest.mark.parametrize("name", MODELS)
def test_coordinates_and_parameters_are_inverses(name):
    prior = MODELS[name].prior
    point = np.random.default_rng(0).normal(size=prior.dimension)
    parameters = prior.parameters(point)
    assert_allclose(prior.coordinates(parameters), point, atol=1e-9)
    assert_allclose([np.exp(parameters[slice(*group)]).sum() for group in prior.groups], 1)


@given(st.integers(1, 30), st.integers(0, 10**6))
def test_a_gaussian_term_is_scipys(size, seed):
    rng = np.random.default_rng(seed)
    mean, root = rng.normal(0, 5, size), rng.normal(size=(size, size))
    covariance, points = root @ root.T + np.eye(size), rng.normal(0, 3, (4, size))
    expected = stats.multivariate_normal(mean, covariance).logpdf(points)
    assert_allclose(ln_prior(Prior.gaussian(mean, np.linalg.inv(covariance)), points), expected)


@given(st.lists(st.integers(3, 5), min_size=1, max_size=3), st.integers(1, 2), st.integers(0, 99))
def test_walks_along_every_axis_add_up(shape, order, seed):
    rng = np.random.default_rng(seed)
    points, prior, expected = rng.normal(size=(3, *shape)), Prior.flat(np.prod(shape)), 0
    for axis in range(len(shape)):
        steps = np.diff(points, order, axis + 1)
        sigma, drift = rng.uniform(0.2, 2, steps.shape[1:]), rng.normal(size=steps.shape[1:])
        prior += Prior.walk(shape, sigma, axis=axis, order=order, drift=drift)
        expected += stats.norm.logpdf(steps, drift, sigma).reshape(3, -1).sum(axis=1)
    assert np.ptp(prior.density().ln_density(points.reshape(3, -1)) - expected) < 1e-9


def test_only_terms_on_separate_parameters_keep_their_normalisation():
    box, normal = Prior.uniform([2], [5]), Prior.normal([1], [0.5])
    x = np.arange(-20, 20, 0.05)
    plane = np.stack(np.meshgrid(x, x), axis=-1).reshape(-1, 2)
    apart = Prior.normal([0, 0], [1, np.inf]) + Prior.normal([0, 1], [np.inf, 2])
    bell = Prior.uniform([2, 0], [5, 1]) + Prior.normal([3, 0], [0.5, np.inf])
    bell = bell.normalised([3.3, 0.2], stats.truncnorm(-2, 4, 3, 0.5).logpdf(3.3))
    for prior in (Prior.joining(box, normal), apart, bell):
        assert np.exp(ln_prior(prior, plane)).sum() * 0.05**2 == pytest.approx(1)
    assert np.isnan((box + normal).ln_normalisation)
    assert np.isnan(Prior.normal([0, 0], [1, np.inf]).ln_normalisation)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Prior.uniform([1], [1]),
        lambda: Prior.uniform([0], [np.inf]),
        lambda: Prior.uniform([0], [1]) + Prior.soft_bounds(0, 2),
        lambda: Prior.uniform([0, 0], [1, 1]) + Prior.shares(2),
        lambda: Prior.soft_bounds(2, 1),
        lambda: Prior.flat(2) + Prior.flat(3),
        lambda: Prior.gaussian([0, 0], [[1, 0.5], [0, 1]]),
    ],
)
def test_impossible_priors_are_refused(make):
    with pytest.raises(InputError):
        make()


class Binomial(Model):
    names, prior = ("share",), Prior.uniform([0], [1])

    def theta(self, parameters):
        return np.hstack([parameters, 1 - parameters])


@pytest.mark.parametrize("sampler", ["hmc", "importance", "ultranest"])
def test_a_python_model_on_a_compressed_likelihood_is_exact(sampler):
    likelihood = LinearLikelihood.from_weights(np.eye(2).repeat([40, 5000], axis=0))
    found = sample_posterior(
        likelihood, Binomial(None), np.random.default_rng(0), sampler=sampler, ess=2000
    )
    checks = found.diagnostics
    assert (checks.sampler, checks.converged) == (sampler, True)
    assert checks.exact_rows < 500
    assert stats.kstest(found.draws[:, 0], stats.beta(41, 5001).cdf)[0] < 2 / np.sqrt(
        checks.ess / 2
    )
    if sampler != "hmc":
        exact = special.betaln(41, 5001)
        assert checks.ln_evidence == pytest.approx(exact, abs=3 * checks.ln_evidence_error)


@pytest.mark.parametrize("sampler", ["hmc", "importance"])
def test_two_separate_modes_share_the_draws_and_the_evidence(sampler):
    class Folded(Binomial):
        prior, searches = Prior.uniform([-1], [1]), 12

        def theta(self, parameters):
            return super().theta(np.abs(parameters) * np.where(parameters < 0, 0.5, 1))

    likelihood = LinearLikelihood.from_weights(np.eye(2).repeat([300, 900], axis=0))
    rng = np.random.default_rng(0)
    found = sample_posterior(likelihood, Folded(None), rng, sampler=sampler, ess=1000)
    assert np.mean(found.draws < 0) == pytest.approx(2 / 3, abs=0.05)
    exact = special.betaln(301, 901) + np.log(1.5)
    assert found.diagnostics.ln_evidence == pytest.approx(exact, abs=0.1)


def test_an_error_in_a_model_reaches_its_author():
    class Fragile(Binomial):
        calls = 0

        def theta(self, parameters):
            self.calls += 1
            return super().theta(parameters) / (self.calls < 300 or [][0])

    likelihood = LinearLikelihood.from_weights(np.eye(2).repeat([40, 50], axis=0))
    with pytest.raises(IndexError):
        sample_posterior(likelihood, Fragile(None), np.random.default_rng(0))


def test_the_mode_finder_climbs_a_curved_valley():
    def height(points):
        x, y = points.T
        return -((1 - x) ** 2) - 100 * (y - x**2) ** 2

    def derivatives(point):
        x, y = point
        slopes = np.array([[-1, 0], [-20 * x, 10]])
        return -2 * slopes.T @ [1 - x, 10 * (y - x**2)], 2 * slopes.T @ slopes

    assert_allclose(climb(height, derivatives, np.array([-1.2, 1.0]), close=1e-10).point, 1)
