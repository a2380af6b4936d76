"""Each galaxy's own posterior, with the fitted population as its prior."""

from math import lgamma

import numpy as np
from scipy.special import logsumexp

from xcore.arrays import Floats
from xcore.data.galaxies import Galaxies
from xcore.data.samples.blanks import NEAR_SOURCE
from xcore.physics.components import Grid
from xcore.physics.gas.columns import OBSCURED, THICK
from xcore.response.counts.absorber import SEPARATE
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.resolved import NARROW_VARIANCE, ResolvedApertures, narrow_shares

#: Of the population, that each posterior is averaged over.
DRAWS = 64
_CHUNK = 4096


def without_neighbours(galaxies: Galaxies) -> Galaxies:
    """Blanks allow for other sources' light only on average, which is not enough for one galaxy."""
    if "blank1_near" not in galaxies:
        return galaxies
    return galaxies.without(galaxies["flag"] == NEAR_SOURCE, "near another source")


def galaxy_posteriors(
    apertures: Apertures, grid: Grid, weights: Floats, threshold: float
) -> Floats:
    """The mean and standard deviation of each log value, and its chance of a component that peaks
    above ``threshold``, as three rows."""
    draws = weights[:: max(1, len(weights) // DRAWS)]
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


def absorbed_posteriors(
    apertures: ResolvedApertures,
    grid: Grid,
    theta: Floats,
    threshold: float,
) -> dict[str, Floats]:
    """Likewise, by name, with each galaxy's intrinsic log L_X and its chance of being obscured.

    Like the fit's other numbers, they take a galaxy's AGN to be Compton-thin. ``p_thick`` is the
    chance that it is not, which rests on the prior. ``theta`` is [draw, component, class].
    """
    nodes, shares = narrow_shares(grid.log_scales, grid.alpha)
    draws = theta.swapaxes(1, 2).reshape(len(theta), -1)

    def of(chunk: ResolvedApertures) -> Floats:
        narrow, *by_power = (chunk.narrow_weights(nodes, SEPARATE, power) for power in range(3))
        by_component = narrow @ shares
        prior = (1 / (by_component.reshape(len(chunk), -1) @ draws.T)) @ draws / len(draws)
        prior = prior.reshape(by_component.shape)
        by_component *= prior
        thin, by_node = by_component[:, :THICK], (prior @ shares.T)[:, :THICK]
        total, values = thin.sum(axis=(1, 2)), (narrow[:, :THICK] * by_node).sum(axis=1)
        moments = [values @ nodes, values @ nodes**2]
        moments += [(each[:, :THICK] * by_node).sum(axis=(1, 2)) for each in by_power]
        rate, rate_squared, log_lx, log_lx_squared = moments / total
        return np.array(
            [
                rate,
                np.sqrt((rate_squared - rate**2).clip(min=NARROW_VARIANCE)),
                thin[..., grid.log_peaks > threshold].sum(axis=(1, 2)) / total,
                log_lx + chunk.log_lx_offset,
                np.sqrt((log_lx_squared - log_lx**2).clip(min=NARROW_VARIANCE)),
                thin[:, OBSCURED].sum(axis=(1, 2)) / total,
                by_component[:, THICK].sum(axis=1) / by_component.sum(axis=(1, 2)),
            ]
        )

    starts = range(0, len(apertures), _CHUNK // 4)
    found = np.hstack([of(apertures[start : start + _CHUNK // 4]) for start in starts])
    names = [
        "log_lambda",
        "log_lambda_err",
        "p_agn",
        "log_lx",
        "log_lx_err",
        "p_obscured",
        "p_thick",
    ]
    return dict(zip(names, found, strict=True))
