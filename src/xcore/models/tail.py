"""The AGN among a sequence's galaxies: their prior, and what the hidden ones add to the stars.

The tail is a row of log-normal bumps that moves with mass and redshift at rates of its own. Were it
tied to the sequence, the AGN's trends would drag the sequence along.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from xcore.arrays import Floats
from xcore.inference.priors import Prior

SPACING, BUMP_WIDTH = 0.3, 0.18
BUMPS = 38.9 + SPACING * np.arange(23)
#: A bump comes to stand out between these distances above the sequence.
FADE = (0.0, 0.7)
#: Its host's light raises it by log(1 + 10^−Δ), which is close to SPACING × (1 − Δ / REACH)³.
REACH = 2.0
#: Enough bumps at the sequence could stand in for the stars' own peak. So the prior falls by e for
#: each such step in the mean odds of an AGN that stands out, but is about as bright as its host.
FEW_NEAR = 0.1

#: Each bump's ln odds against the peak; then how the odds, their tilt per dex about 10^42.5 erg/s,
#: and the bumps' positions change with log M and with log(1 + z).
TAIL_PARAMETERS = (
    *(f"ln_odds_{bump:.1f}" for bump in BUMPS),
    *(f"{term}_by_{x}" for term in ("odds", "tilt", "shift") for x in ("mass", "z")),
)
TILT = BUMPS - 42.5

# The prior is normal. The ln odds walk out from about 1 % at 10^42.5 erg/s, and fall above it.
# Below it they have a slope of their own, which carries the tail on beneath the sequence.
_shared_dex = np.minimum.outer(abs(TILT), abs(TILT)) * (np.outer(TILT, TILT) > 0)
_odds = 1.5**2 + 1.2**2 * _shared_dex + 0.7**2 * np.outer(TILT.clip(max=0), TILT.clip(max=0))
_trends = np.diag(np.square([1.5, 4.0, 0.7, 2.0, 0.5, 2.0]))
TAIL_MEAN = np.append(np.log(0.01) - TILT * np.where(TILT > 0, 1.0, 0.5), [0, 0, 0, 0, 0.5, 0.5])
TAIL_PRIOR = Prior.gaussian(TAIL_MEAN, np.linalg.inv(block_diag(_odds, _trends)))

_LN10 = np.float32(np.log(10))
_LEAST_VARIANCE = 0.03**2
_DEEPEST = -1.5  # dex above the sequence; fainter AGN add under 0.015 dex, even if all have one


class Hidden(NamedTuple):
    """What AGN that do not stand out do to the peak, as [place, draw].

    They raise it by ``lift`` dex, and without them its scatter would be ``scatter``. ``most`` is
    the median lift at each place, if their tail has no end.
    """

    lift: Floats
    scatter: Floats
    most: Floats


def hidden_agn(
    tails: Floats, scatter: Floats, covariates: Floats, peaks: Floats, rng: np.random.Generator
) -> Hidden:
    """For draws of `TAIL_PARAMETERS` and of the peak's ``scatter``, at some places.

    Each has its ``covariates`` and, for every draw, the log L_X of its peak in ``peaks``. Where
    the counts lose sight of the tail it may end at any depth, so each draw takes one at random.
    """
    trends = (covariates @ tails[:, -6:].reshape(-1, 3, 2).transpose(1, 2, 0)).astype(np.float32)
    level, tilt, shift = trends
    bumps, tilts = (each[:, None, None].astype(np.float32) for each in (BUMPS, TILT))
    above = bumps + shift - peaks.astype(np.float32)
    # From the brightest bump that is anywhere hidden, down.
    near = slice(max(np.count_nonzero(above.min(axis=(1, 2)) < FADE[1]) - 1, 0), None, -1)
    above, ln_odds = above[near], tails[:, :-6].T[near, None].astype(np.float32)
    step = ((above - FADE[0]) / (FADE[1] - FADE[0])).clip(0, 1)
    odds = np.exp((ln_odds + level + tilt * tilts[near]).clip(-30, 10))
    odds *= 1 - step**2 * (3 - 2 * step)
    ends = rng.uniform(_DEEPEST, FADE[1], len(tails)).astype(np.float32)
    kept = ((above - ends) / SPACING + 0.5).clip(0, 1)
    lift, variance = _taken_out(odds * kept, above, scatter**2)
    some = slice(None, None, 1 + len(tails) // 100)
    most = _taken_out(odds[..., some], above[..., some], scatter[some] ** 2)[0]
    return Hidden(lift, np.sqrt(variance), np.median(most, axis=1))


def _taken_out(odds: Floats, above: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """The lift and the stars' variance, for falling bumps ``above`` a peak of variance ``seen``."""
    # No galaxy has two AGN, so the tail ends where it has given one to each.
    shares = np.diff(odds.cumsum(axis=0).clip(max=1), axis=0, prepend=np.float32(0))
    lift = np.zeros_like(above[0])
    variance = seen = seen.astype(np.float32)
    for _ in range(3):
        # The mean of log(1 + 10^Δ) over the scatter of both, and the AGN's part of the light.
        soft = np.sqrt(1 + np.pi / 8 * _LN10**2 * (variance + BUMP_WIDTH**2)) / _LN10
        ratio = np.exp(((above + lift) / soft).clip(-30, 30))
        rise, part = soft * np.log(1 + ratio), ratio / (1 + ratio)
        lift = (shares * rise).sum(axis=0)
        added = (shares * ((part * BUMP_WIDTH) ** 2 + rise**2)).sum(axis=0) - lift**2
        kept = 1 - (shares * part * (2 - part)).sum(axis=0)
        variance = ((seen - added) / kept).clip(_LEAST_VARIANCE, 1)
    return lift, variance
