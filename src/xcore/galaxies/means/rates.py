"""The mean λ and black-hole growth of the very galaxies that were fitted.

Each galaxy's value has a posterior, given its counts and one draw of the population. Their sum is
what the photons measure. It does not depend on bright components that no galaxy belongs to.
"""

from collections.abc import Iterator

import numpy as np

from xcore.arrays import Floats
from xcore.galaxies.obscured import Obscuration, by_class
from xcore.physics.components import Grid
from xcore.physics.gas.columns import THICK
from xcore.response.counts.absorber import AVERAGED, SEPARATE
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.resolved import NARROW_VARIANCE, ResolvedApertures, narrow_shares

_DRAWS, _CHUNK = 48, 2048
_NARROW = np.exp(NARROW_VARIANCE * np.log(10) ** 2 / 2)  # a narrow component's mean over its node


def mean_draws(
    apertures: Apertures,
    grid: Grid,
    weights: Floats,
    obscuration: Obscuration | None,
    masses: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Draws of the mean λ, and of the mean λ × ``masses``, as two rows. Compton-thick AGN add 0."""
    some = np.linspace(0, len(weights) - 1, _DRAWS).astype(int)
    theta = weights[some, None]
    if obscuration:
        theta = by_class(weights[some], obscuration.shares(some)).swapaxes(1, 2)
    totals = np.zeros((2, 2, _DRAWS))
    for start in range(0, len(apertures), _CHUNK):
        chunk, mass = apertures[start : start + _CHUNK], masses[start : start + _CHUNK]
        for total, factor, (first, second) in zip(
            totals, (1 + 0 * mass, mass), _moments(chunk, grid, theta), strict=True
        ):
            total += factor @ first, factor**2 @ (second - first**2).clip(min=0)
    mean, variance = totals[:, :, np.arange(len(weights)) * _DRAWS // len(weights)].swapaxes(0, 1)
    spread = np.log1p(variance / mean**2)
    return mean * np.exp(rng.normal(-spread / 2, np.sqrt(spread))) / len(apertures)


def _moments(apertures: Apertures, grid: Grid, theta: Floats) -> Iterator[Floats]:
    """E[λ] and E[λ²] as [galaxy, draw]; then the same of λ times its mass over the adopted one."""
    if not isinstance(apertures, ResolvedApertures):
        # L^t times a Gamma is another Gamma, of shape α + t.
        logs = np.array([apertures.ln_weights(grid.log_scales, grid.alpha + t) for t in range(3)])
        scaled = np.exp((logs - logs[0].max(axis=1, keepdims=True)).clip(-600, 600))
        means, alpha = 10**grid.log_peaks, grid.alpha
        factors = np.array([1 + 0 * means, means, means**2 * (1 + 1 / alpha)])
        total, *moments = (scaled * factors[:, None]) @ theta[:, 0].T
        yield from [moments / total] * 2
        return
    nodes, shares = narrow_shares(grid.log_scales, grid.alpha)
    classes, prior = SEPARATE if theta.shape[1] > 1 else AVERAGED, theta @ shares.T

    def summed(weights: Floats, values: Floats) -> Floats:
        own = prior * values * (np.arange(theta.shape[1]) < THICK)[:, None]
        return weights.reshape(len(weights), -1) @ own.reshape(len(own), -1).T

    narrow, values = apertures.narrow_weights(nodes, classes), _NARROW * 10**nodes
    total = narrow.reshape(len(narrow), -1) @ prior.reshape(len(prior), -1).T
    yield (
        moments := np.array([summed(narrow, values), summed(narrow, (_NARROW * values) ** 2)])
        / total
    )
    masses, lowest = apertures.mass_shares, apertures.lowest_mass
    if masses is None or lowest is None or (masses.max(axis=1) > 0.999).all():
        yield moments
        return
    # The black hole's growth follows its luminosity, whatever its galaxy's true mass is.
    ratios = 10 ** (
        lowest[:, None] + 0.1 * np.arange(masses.shape[1]) - np.asarray(apertures.log_mass)[:, None]
    )
    yield (
        np.array(
            [
                summed(
                    apertures.with_mass_shares(masses * ratios**power).narrow_weights(
                        nodes, classes
                    ),
                    values**power,
                )
                for power in (1, 2)
            ]
        )
        / total
    )
