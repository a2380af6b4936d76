"""The Gamma components that suit a sample's counts."""

import numpy as np
from scipy.special import gammaincc

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.physics.components import MAX_COMPONENTS, STEP, Grid
from xcore.response.counts.apertures import Apertures


def suitable_grid(apertures: Apertures, default: tuple[float, float], alpha: float) -> Grid:
    """``default``, extended up to the brightest source and down to what the data can see."""
    low, high = default
    brightest = least_brightness(apertures).max()
    if brightest > alpha * 10**high:
        high = np.log10(brightest)
    sigmas = significance(apertures, alpha * 10**low)
    # The lowest component stands for "too faint to see". Where it would be seen, at 3σ in the
    # whole sample, it goes down until it is under 1σ.
    if sigmas > 3:
        while sigmas > 1 and high - low < MAX_COMPONENTS * STEP:
            low -= STEP
            sigmas = significance(apertures, alpha * 10**low)
    return Grid.spanning(low, high, alpha)


def check_holds(grid: Grid, apertures: Apertures) -> None:
    """Refuse a source above the highest component, and a sample far under the lowest."""
    least = least_brightness(apertures)
    above = gammaincc(grid.alpha, least.clip(min=0) / 10 ** grid.log_scales[-1]) < 1e-6
    if above.any():
        raise InputError(
            f"{np.count_nonzero(above):,} of the galaxies lie above the grid, the brightest at "
            f"over 10^{np.log10(least.max()):.1f}. Raise its top, or leave `grid` out."
        )
    fewest = apertures.background + apertures.signal(10 ** grid.log_peaks[0])
    variance = fewest + (fewest - apertures.background) ** 2 / grid.alpha
    missing = fewest.sum() - apertures.counts.clip(max=fewest + 5 * variance**0.5 + 5).sum()
    if missing > max(6 * np.sqrt(variance.sum()), 0.3 * fewest.sum()):
        raise InputError(
            "The galaxies are fainter than the grid's lowest component. Lower its bottom, or "
            "leave `grid` out."
        )


def least_brightness(apertures: Apertures) -> Floats:
    """The luminosity that each source has at least, at about 3σ; not positive for most."""
    noise = np.sqrt(apertures.counts + apertures.background_variance)
    net = apertures.counts - apertures.background - 2 * noise - 3
    return apertures.value_of(net)


def significance(apertures: Apertures, luminosity: float) -> float:
    """Signal to noise of the whole sample, were each galaxy this luminous."""
    signal = apertures.signal(luminosity)
    noise = apertures.background_variance + signal
    if apertures.host is not None:
        noise += apertures.host + apertures.host**2
    return float(np.sqrt((signal**2 / noise).sum()))
