"""The posterior's mode and its curvature there, by Newton's method."""

import numpy as np

from xcore.arrays import Floats
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.priors import Prior
from xcore.kernels._density import Density

_THIN_ABOVE = 50_000  # rows; a larger sample starts from the mode of a tenth of itself
_FLATTEST = 0.05  # curvature: no direction is taken as wider than 4.5 e-folds
_LONGEST_STEP = 3.0  # e-folds
_CLOSE = 0.2  # in ln posterior; the mode only starts the warm-up
_DIFFERENCE = 1e-5


def find_mode(likelihood: LinearLikelihood, prior: Prior, start: Floats) -> tuple[Floats, Floats]:
    """The mode in the sampler's coordinates, from θ = ``start``, and the Laplace covariance.

    That is [group, coordinate, coordinate]: what couples the prior's groups is left out of it.
    """
    prior_alone = prior.density()

    def ln_posterior(point: Floats) -> tuple[float, Floats]:
        value, _, theta = prior_alone.evaluate(point[None])
        return float(value[0] + likelihood(theta[0])), theta[0]

    x, group = prior.coordinates(start), np.arange(prior.size) // prior.group_size
    if likelihood.rows > _THIN_ABOVE:
        x = find_mode(likelihood.thinned(10), prior, start)[0]
    value, theta = ln_posterior(x)
    for _ in range(100):
        slope, curvature = likelihood.moments(likelihood.inverse_sums(theta))
        quadratic = prior.density(theta, slope, curvature * (group[:, None] == group))
        gradient, covariance = _newton(quadratic, x, prior.groups)
        step = np.einsum("gij,gj->gi", covariance, gradient)
        if (step * gradient).sum() < _CLOSE * prior.groups:
            break
        longest = np.abs(step).max(axis=1, keepdims=True)
        step = (step * _LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)).ravel()
        for fraction in 0.5 ** np.arange(12):
            trial, trial_theta = ln_posterior(x + fraction * step)
            if trial > value:
                x, value, theta = x + fraction * step, trial, trial_theta
                break
        else:
            break  # what is left to gain is below the likelihood's rounding
    return x, covariance


def _newton(density: Density, x: Floats, groups: int) -> tuple[Floats, Floats]:
    """By group: the gradient, and minus the inverse Hessian with its curvatures made positive."""
    width = len(x) // groups
    nudges = _DIFFERENCE * np.tile(np.eye(width), groups)  # in every group at once
    gradients = density.evaluate(np.vstack([x + nudges, x - nudges, x]))[1]
    gradients = gradients.reshape(-1, groups, width).swapaxes(0, 1)
    hessian = (gradients[:, width:-1] - gradients[:, :width]) / (2 * _DIFFERENCE)
    curvatures, axes = np.linalg.eigh(hessian + hessian.mT)
    return gradients[:, -1], axes / np.maximum(np.abs(curvatures / 2), _FLATTEST)[:, None] @ axes.mT
