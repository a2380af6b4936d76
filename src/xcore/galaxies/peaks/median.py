"""What the counts say of the median, or of a share above some level, without the prior.

A peak that holds the bulk of the galaxies cannot lie above their median. A trial median is
judged by how much worse the best mixture that has it fits than the best mixture of all. Both are
convex problems, solved by sequential quadratic programming.
"""

import numpy as np
from scipy.optimize import brentq, nnls

from xcore.arrays import Floats
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.mode import climb
from xcore.physics.components import STEP, Grid
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.departures import scale_errors

_Z_95 = 1.645  # one-sided, as √(2 Δ ln L)
_LOWER = 8  # components added below the grid, so that galaxies are free to be dark
_TOLERANCE = 0.01  # in ln L
_RIDGE = 1e-5  # over the Hessian's single-precision rounding


def cautious(apertures: Apertures) -> Apertures:
    """With the backgrounds lowered so far that a 95 % limit takes in the error of their scale."""
    noise = 1 / np.sqrt(
        (apertures.background**2 / (apertures.background_variance + 1e-9)).sum() + 1
    )
    lower = _Z_95 * (np.hypot(noise, scale_errors(apertures)[1]) - noise)
    return apertures.with_backgrounds(np.full((len(apertures), 1), np.exp(-lower)))


class MedianProfile:
    """The profile likelihood of the median log luminosity. ``start`` is a mixture that fits."""

    def __init__(self, apertures: Apertures, grid: Grid, start: Floats) -> None:
        lower = grid.log_scales[0] - STEP * np.arange(_LOWER, 0, -1)
        self._grid = Grid(np.append(lower, grid.log_scales), grid.alpha)
        self._likelihood = apertures.likelihood(self._grid.log_scales, grid.alpha)
        start = np.append(np.full(_LOWER, 1e-9), start)
        self._best, self._latest = _maximise(self._likelihood, start, np.ones(len(start)))
        self._median = self._where(self._latest, 0.5)
        self._known = {(self._median, 0.5): 0.0}

    def _sigmas(self, log_lx: float, share: float = 0.5) -> float:
        """How strongly the counts reject so large a share above this level."""
        if (key := (log_lx, share)) not in self._known:
            margins = self._grid.shares_above(log_lx) - share
            start = _made_feasible(self._latest, margins)
            value, self._latest = _maximise(self._likelihood, start, margins)
            self._known[key] = float(np.sqrt(2 * max(self._best - value, 0.0)))
        return self._known[key]

    def upper_limit(self) -> float:
        """The 95 % upper limit on the median."""
        top = self._where(np.eye(self._likelihood.size)[-1], 0.51)
        below = self._median
        while below < top:
            above = min(below + 0.5, top)
            if self._sigmas(above) > _Z_95:
                return brentq(lambda x: self._sigmas(x) - _Z_95, below, above, xtol=0.01)
            below = above
        return float(max(self._median, self._grid.log_peaks[-1]))

    def share_limit(self, log_value: float, least: float) -> float:
        """The 95 % upper limit on the share above a level, or ``least`` if that is more."""
        steps = np.log(np.append(least * 3.0 ** np.arange(np.log(0.7 / least) / np.log(3)), 0.7))

        def beyond(ln_share: float) -> float:
            return self._sigmas(log_value, float(np.exp(ln_share))) - _Z_95

        for below, above in zip([None, *steps], steps, strict=False):
            if beyond(above) > 0:
                return (
                    least
                    if below is None
                    else float(np.exp(brentq(beyond, below, above, xtol=0.03)))
                )
        return 1.0

    def _where(self, theta: Floats, share: float) -> float:
        """The log luminosity above which this share of the mixture θ lies."""
        ends = (self._grid.log_scales[0] - 40, self._grid.log_peaks[-1] + 9)
        return brentq(
            lambda x: theta @ self._grid.shares_above(x) / theta.sum() - share, *ends, xtol=1e-3
        )


def _made_feasible(theta: Floats, margins: Floats) -> Floats:
    """θ with enough moved to a component a little above the trial median."""
    target = np.abs(margins - 0.25).argmin()
    moved = theta.copy()
    moved[target] += max(-(theta @ margins), 0.0) / margins[target]
    return moved / moved.sum()


def _maximise(likelihood: LinearLikelihood, theta: Floats, margins: Floats) -> tuple[float, Floats]:
    """The largest ln L with margins·θ ≥ 0, from a θ that obeys it.

    Subtracting n Σθ makes the maximum sum to 1 by itself.
    """

    def objective(points: Floats) -> Floats:
        points = points.astype(np.float32).astype(float)  # as the kernel rounds them
        return likelihood(points) - likelihood.rows * points.sum(axis=1)

    def derivatives(point: Floats) -> tuple[Floats, Floats]:
        gradient, squares = likelihood.moments(likelihood.inverse_sums(point))
        return gradient - likelihood.rows, np.sum([square for _, square in squares], axis=0)

    def solve(point: Floats, gradient: Floats, curvature: Floats) -> Floats:
        # Never the whole step: a weight that reaches zero can leave a bright source with none.
        return 0.98 * (_newton_target(point, gradient, curvature, margins, likelihood.rows) - point)

    best = climb(objective, derivatives, theta, close=_TOLERANCE, solve=solve)
    return best.value, best.point


def _newton_target(
    theta: Floats, gradient: Floats, curvature: Floats, margins: Floats, rows: int
) -> Floats:
    """The maximum of the quadratic model over the allowed cone, by non-negative least squares."""
    size = len(theta)
    scale = np.sqrt(curvature.diagonal() + rows)
    scaled = curvature / np.outer(scale, scale) + _RIDGE * np.eye(size)
    root = np.linalg.cholesky(scaled)
    wanted = np.linalg.solve(root, gradient / scale + scaled @ (theta * scale))
    # The constraint is one heavily weighted row, with a slack variable.
    system = np.zeros((size + 1, size + 1))
    system[:size, :size] = root.T
    system[size] = 1e4 * np.append(margins / scale * scale.min(), -1.0)
    return nnls(system, np.append(wanted, 0.0), maxiter=100 * size)[0][:size] / scale
