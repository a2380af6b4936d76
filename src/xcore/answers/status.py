"""The one answer to "may I quote this?": a status, from the first doubt that applies."""

from typing import Literal, NamedTuple

import numpy as np

from xcore.arrays import Booleans, Floats

Status = Literal[
    "measured",
    "upper_limit",
    "too_few",
    "mixed",
    "failed",
    "not_converged",
    "contaminated",
    "extrapolated",
    "incomplete",
    "unconstrained",
]


class Doubt(NamedTuple):
    """A reason not to quote the numbers ``where`` it holds, and the status that it gives them."""

    status: Status
    reason: str
    where: Booleans | np.bool_ | bool = True


def free_of(doubts: tuple[Doubt, ...], shape: tuple[int, ...]) -> Booleans:
    """Which numbers no doubt holds for."""
    free = np.ones(shape, bool)
    for doubt in doubts:
        free &= np.logical_not(doubt.where)
    return free


def near_bounds(draws: Floats, bounds: Floats) -> Doubt:
    """For parameters whose 90 % interval fills much of their bounds, or reaches the outer 5 %."""
    (low, high), margin = np.percentile(draws, [5, 95], axis=0), np.ptp(bounds, axis=-1) / 20
    clear = (low > bounds[..., 0] + margin) & (high < bounds[..., 1] - margin)
    reason = "its bounds limit it, and not the data"
    return Doubt("unconstrained", reason, ~(clear & (high - low < 12 * margin)))
