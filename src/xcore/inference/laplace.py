"""The posterior's mode and its curvature there, by Newton's method."""

import numpy as np

from xcore import _sampler
from xcore.arrays import Floats
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.priors import Prior

_THIN_ABOVE = 50_000  # rows; a larger sample starts from the mode of a tenth of itself
_FLATTEST = 0.05  # curvature: no direction is taken as wider than 4.5 e-folds
_LONGEST_STEP = 3.0  # e-folds
_CLOSE = 0.2  # in ln posterior; the mode only starts the warm-up
_DIFFERENCE = 1e-5


def find_mode(likelihood: LinearLikelihood, prior: Prior, start: Floats) -> tuple[Floats, Floats]:
    """The mode in the sampler's coordinates, from θ = ``start``, and the Laplace covariance."""
    prior_alone = prior.density()

    def ln_posterior(point: Floats) -> tuple[float, Floats]:
        value, _, theta = prior_alone.evaluate(point[None])
        return float(value[0] + likelihood(theta[0])), theta[0]

    x = prior.coordinates(start)
    if likelihood.rows > _THIN_ABOVE:
        x = find_mode(likelihood.thinned(10), prior, start)[0]
    value, theta = ln_posterior(x)
    for _ in range(100):
        moments = likelihood.moments(likelihood.inverse_sums(theta))
        gradient, covariance = _newton(prior.density(theta, *moments), x)
        step = covariance @ gradient
        if step @ gradient < _CLOSE:
            break
        step *= min(1.0, _LONGEST_STEP / np.abs(step).max())
        for fraction in 0.5 ** np.arange(12):
            trial, trial_theta = ln_posterior(x + fraction * step)
            if trial > value:
                x, value, theta = x + fraction * step, trial, trial_theta
                break
        else:
            break  # what is left to gain is below the likelihood's rounding
    return x, covariance


def _newton(density: _sampler.Density, x: Floats) -> tuple[Floats, Floats]:
    """The gradient, and the inverse of minus the Hessian with its curvatures made positive."""
    nudges = _DIFFERENCE * np.eye(len(x))
    gradients = density.evaluate(np.vstack([x + nudges, x - nudges, x]))[1]
    hessian = (gradients[len(x) : -1] - gradients[: len(x)]) / (2 * _DIFFERENCE)
    curvatures, axes = np.linalg.eigh(hessian + hessian.T)
    return gradients[-1], axes / np.maximum(np.abs(curvatures / 2), _FLATTEST) @ axes.T
