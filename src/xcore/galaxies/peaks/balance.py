"""Which galaxies a peak is measured on, and whether they stand for their sample.

The mixture gives every galaxy the same distribution. But the near ones supply most of the counts,
and if they are also the fainter, the fit describes them and not the sample.
"""

import numpy as np

from xcore.arrays import Floats
from xcore.inference.likelihood import LN_WEIGHT_DEPTH
from xcore.physics.components import STEP, Grid
from xcore.response.counts.apertures import Apertures

_WORST_OFFSET = 0.25  # dex; the widest of A17's bins, 0.1 < z < 0.5, has about 0.1
_SIGMAS = 3.0
_MOST_ROWS = 50_000


def information(apertures: Apertures, log_lx: float, alpha: float) -> Floats:
    """What each galaxy's counts can say of a peak at ``log_lx``."""
    signal = apertures.gain * 10**log_lx
    return signal**2 / (apertures.background_variance + signal + signal**2 / alpha)


def imbalance(apertures: Apertures, grid: Grid, theta: Floats, trend: Floats, log_lx: float) -> str:
    """Why a peak or limit at ``log_lx`` is not the sample's, or nothing if it is.

    ``trend`` is each galaxy's log L_X on the main sequence, less the median one's. It must put the
    informative galaxies far from 0, and the counts must confirm it about the mixture ``theta``.
    """
    some = slice(None, None, 1 + len(apertures) // _MOST_ROWS)
    apertures, trend = apertures[some], trend[some]
    offset = np.average(trend, weights=information(apertures, log_lx, grid.alpha))
    if abs(offset) < _WORST_OFFSET or _trend_sigmas(apertures, grid, theta, trend) < _SIGMAS:
        return ""
    return (
        f"the counts come from galaxies about {abs(offset):.1f} dex "
        f"{'fainter' if offset < 0 else 'brighter'} than the sample; split it by redshift and mass"
    )


def _trend_sigmas(apertures: Apertures, grid: Grid, theta: Floats, trend: Floats) -> float:
    """The score test for a distribution that shifts along ``trend``, with its shape left free."""
    ln_weights = apertures.ln_weights(grid.log_scales, grid.alpha, LN_WEIGHT_DEPTH)
    weights = np.exp(ln_weights - ln_weights.max(axis=1, keepdims=True))
    weights /= (weights @ theta)[:, None]
    shift = np.gradient(weights, STEP, axis=1) @ theta
    free = np.column_stack([(weights - 1) * theta, shift])
    ridge = np.eye(free.shape[1])  # a unit prior on the change in each ln weight
    score = shift * trend
    score -= free @ np.linalg.solve(free.T @ free + ridge, free.T @ score)
    return float(score.sum() / np.sqrt(score @ score))
