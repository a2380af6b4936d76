"""Whether a distribution has a peak, and where (A17 Appendix C)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xcore.answers.status import Status
from xcore.arrays import Floats
from xcore.physics.components import Grid

#: The centre of the galaxies' own luminosities, or A17's mode of the mixture.
PeakKind = Literal["centre", "a17"]

FEWEST_GALAXIES = 20
_RESOLUTION = 0.05  # dex; a parabola through three such points places a mode to 0.001
_AGREEMENT = 0.9  # of the draws must peak above the sink
_BIAS = 0.15  # dex by which the components' shape and the prior can shift A17's mode
_FINEST = 0.03  # dex; components 0.27 dex wide place a mode no better, however large the sample
_WIDEST = 0.5  # dex, half the modes' 68 % interval


@dataclass(frozen=True, kw_only=True)
class Peak:
    """The peak of p(log L_X). What does not apply to the ``status`` is NaN.

    Attributes
    ----------
    status
        ``"measured"``, ``"upper_limit"``, ``"too_few"``; ``"contaminated"``, if faint AGN may
        make much of it; or ``"mixed"``, for a sample that spans so much redshift or mass that the
        fit describes only its nearest galaxies.
    log_lx, err_lo, err_hi
        For ``"measured"``: the peak and its 68 % errors.
    limit
        For ``"upper_limit"`` and ``"contaminated"``: the 95 % upper limit on log L_X.
    reason
        Why no peak was measured.
    """

    status: Status
    log_lx: float = np.nan
    err_lo: float = np.nan
    err_hi: float = np.nan
    limit: float = np.nan
    reason: str = ""

    def __str__(self) -> str:
        if self.status == "measured":
            return f"{self.log_lx:.2f} −{self.err_lo:.2f} +{self.err_hi:.2f}"
        if self.status == "mixed":
            return f"none, since {self.reason}"
        if self.status == "too_few":
            return "too few galaxies"
        return f"< {self.limit:.2f}" + ", with faint AGN" * (self.status == "contaminated")

    @property
    def level(self) -> float:
        """The measurement or else the limit; NaN with neither."""
        return float(np.fmax(self.log_lx, self.limit))

    def allows(self, log_lx: float) -> bool:
        """Whether a true peak lies under the limit, or within 3σ or 0.15 dex of the measurement."""
        if self.status != "measured":
            return not log_lx >= self.limit
        error = self.err_hi if log_lx > self.log_lx else self.err_lo
        return bool(abs(log_lx - self.log_lx) < max(3 * error, _BIAS))

    @classmethod
    def from_modes(cls, modes: Floats) -> Peak:
        """The median of some draws' modes, with errors of at least 0.03 dex."""
        low, middle, high = np.percentile(modes, [15.87, 50, 84.13]).tolist()
        return cls(
            status="measured",
            log_lx=middle,
            err_lo=max(middle - low, _FINEST),
            err_hi=max(high - middle, _FINEST),
        )


def find_modes(weights: Floats, grid: Grid) -> Floats:
    """Where each draw's density is highest."""
    points = np.arange(grid.log_peaks[0] - 0.2, grid.log_peaks[-1] + 0.2, _RESOLUTION)
    density = weights @ grid.densities(points)
    top = density.argmax(axis=1).clip(1, len(points) - 2)
    left, middle, right = np.take_along_axis(density, top[:, None] + [-1, 0, 1], axis=1).T
    return points[top] + _RESOLUTION * (right - left) / (2 * (2 * middle - left - right))


def disagreement(modes: Floats, grid: Grid) -> str:
    """Why the draws' modes are no measurement, or nothing if they are one."""
    if np.mean(modes > grid.sink_edge) < _AGREEMENT:
        return "the draws show no peak above the faintest components"
    peak = Peak.from_modes(modes)
    if peak.err_lo + peak.err_hi > 2 * _WIDEST:
        return "the draws disagree on where the peak is"
    return ""


def objection(weights: Floats, grid: Grid, background_limit: Callable[[float], Floats]) -> str:
    """Why the draws give no peak, or nothing if they give one that meets Appendix C's conditions.

    ``background_limit`` is the upper limit on the density that background alone produces.
    """
    modes = find_modes(weights, grid)
    if reason := disagreement(modes, grid):
        return reason
    mode = float(np.median(modes))
    if np.median(weights @ grid.shares_above(mode - 1)) <= 0.5:
        return "the peak holds under half of the galaxies"
    if np.median(weights @ grid.densities(mode)) <= background_limit(mode):
        return "background alone can give such a peak"
    return ""
