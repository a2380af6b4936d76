"""Each galaxy's own posterior, with the fitted population as its prior."""

from math import lgamma

import numpy as np
from scipy.special import logsumexp

from xcore.arrays import Floats
from xcore.physics.components import Grid
from xcore.response.counts.apertures import Apertures

_DRAWS = 64
_CHUNK = 4096


def galaxy_posteriors(
    apertures: Apertures, grid: Grid, weights: Floats, threshold: float
) -> Floats:
    """The mean and standard deviation of each log value, and its chance of a component that peaks
    above ``threshold``, as three rows."""
    draws = weights[:: max(1, len(weights) // _DRAWS)]
    chunks = (apertures[start : start + _CHUNK] for start in range(0, len(apertures), _CHUNK))
    return np.hstack([_posteriors(chunk, grid, draws, threshold) for chunk in chunks])


def _posteriors(apertures: Apertures, grid: Grid, draws: Floats, threshold: float) -> Floats:
    """The moments are exact derivatives of ln E[L^t], which is a ratio of weights of other shapes:

    E[L^t | N, j] = L_j^t Γ(α + t) w_j(α + t) / [Γ(α) w_j(α)].
    """
    ln_weights = apertures.ln_weights(grid.log_scales, grid.alpha)
    largest = ln_weights.max(axis=1, keepdims=True)
    scaled = np.exp((ln_weights - largest).clip(min=-600))
    prior = (1 / (scaled @ draws.T)) @ draws / len(draws)  # each draw normalises its own posterior
    power = 0.01 * min(grid.alpha, 1.0)
    up, down = (
        logsumexp(
            apertures.ln_weights(grid.log_scales, grid.alpha + t)
            + (t * np.log(10) * grid.log_scales - largest),
            b=prior,
            axis=1,
        )
        + (lgamma(grid.alpha + t) - lgamma(grid.alpha))
        for t in (power, -power)
    )
    mean, spread = (up - down) / (2 * power), np.sqrt((up + down).clip(min=0)) / power
    chance = (prior * scaled)[:, grid.log_peaks > threshold].sum(axis=1)
    return np.array([mean / np.log(10), spread / np.log(10), chance])
