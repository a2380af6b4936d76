"""From a distribution of λ that every galaxy is given, to the average of each one's own.

Near and massive galaxies show the faintest AGN, so one distribution describes them more than the
rest. Here the odds of an AGN, and their tilt, change with mass and redshift within the sample.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, softmax

from xcore.arrays import Floats
from xcore.galaxies.marginal import Marginal
from xcore.inference.mode import Mode, climb, short_step
from xcore.inference.priors import Prior
from xcore.physics.components import Grid

# Galaxies from which the trends are learned. With more, their errors are a little too large.
_MOST_GALAXIES = 100_000
# Of the normal priors on the change in ln odds with log M, log(1 + z) and their squares, and on
# that in the tilt per dex of λ. They allow 0.5 dex per dex of mass, and (1 + z)³.
_WIDTHS = np.array([1.2, 7.0, 0.4, 15.0, 0.7, 2.5])
_ACTIVE, _PIVOT = -3.5, -1.5  # log λ: where the odds start to change, and where they tilt about
_DRAWS, _TYPICAL = 64, 100


@dataclass(frozen=True)
class _Trends:
    """Its parameters are each component's ln weight, and then the trends.

    The prior is A17's: the lowest weight is uniform, and the others follow a random walk.
    """

    weights: Floats
    terms: Floats  # [galaxy, trend]
    shapes: Floats  # [trend, component]
    precision: Floats

    def logits(self, point: Floats, rows: slice | np.ndarray = slice(None)) -> Floats:
        levels, trends = np.split(point.astype(np.float32), [self.weights.shape[1]])
        return (levels - levels.max() + self.terms[rows] * trends @ self.shapes).clip(-60, 20)

    def ln_posterior(self, points: Floats) -> Floats:
        values = -0.5 * (points @ self.precision * points).sum(axis=1)
        sinks = softmax(points[:, : self.weights.shape[1]], axis=1)[:, 0]
        values += np.log(sinks * (1 - sinks) + 1e-300)
        for index, point in enumerate(points):
            odds = np.exp(self.logits(point))
            chances = np.einsum("ij,ij->i", odds, self.weights) / np.einsum("ij->i", odds)
            values[index] += np.log(chances + 1e-37).sum(dtype=float)
        return values

    def derivatives(self, point: Floats) -> tuple[Floats, Floats]:
        before = np.exp(self.logits(point))
        before /= np.einsum("ij->i", before)[:, None]
        after = before * self.weights
        scores = after / (np.einsum("ij->i", after)[:, None] + 1e-37) - before
        scores = np.hstack([scores, self.terms * (scores @ self.shapes.T)])
        scores[np.abs(scores) < 1e-15] = 0  # their products would be denormal, and slow
        gradient, curvature = scores.sum(axis=0, dtype=float), scores.T @ scores + self.precision
        # A weight that the counts only limit has no information, but its logarithm meets a wall.
        levels = np.arange(before.shape[1])
        curvature[levels, levels] += (-gradient[levels]).clip(min=0)
        theta = softmax(point[levels])
        by_odds = np.append(1.0, -theta[1:] / theta[1:].sum())
        gradient[levels] += (1 - 2 * theta[0]) * by_odds
        curvature[np.ix_(levels, levels)] += 0.5 * np.outer(by_odds, by_odds)
        return gradient - self.precision @ point, curvature

    def mode(self, start: Floats, free: slice) -> Mode:
        solve = partial(_step, free)
        return climb(self.ln_posterior, self.derivatives, start, close=0.3, steps=30, solve=solve)


def trend_factors(
    fitted: Marginal,
    theta: Floats,
    places: Floats,
    grid: Grid,
    smoothness: float,
    rng: np.random.Generator,
) -> Floats:
    """Draws of the factor by which each component's share of the sample exceeds that in ``theta``.

    That is [component, class of N_H], and was ``fitted`` with no trend. ``places`` is z and log M.
    """
    rows = np.arange(0, places.shape[1], 1 + places.shape[1] // _MOST_GALAXIES)
    weights = fitted.weights(rows, theta.size).reshape(len(rows), *theta.shape)
    totals, places, log_peaks = theta.sum(axis=1) + 1e-20, places[:, rows], grid.log_peaks
    weights = np.einsum("ijk,jk->ij", weights, (theta / totals[:, None]).astype(np.float32))
    size = len(theta)
    linear = np.column_stack([places[1], np.log10(1 + places[0])])
    linear -= linear.mean(axis=0)
    terms = np.hstack([linear, linear**2 - linear.var(axis=0), linear])
    active = expit((log_peaks - _ACTIVE) / 0.4)
    shapes = np.array([active] * 4 + [active * (log_peaks - _PIVOT).clip(-2, 2)] * 2)
    steps = np.append(np.inf, np.full(size - 2, smoothness * np.log(10)))
    precision = block_diag(Prior.walk(size, steps).precision + 1 / size**2, np.diag(_WIDTHS**-2))
    model = _Trends(weights, terms.astype(np.float32), shapes.astype(np.float32), precision)
    start = np.log(totals)
    flat = model.mode(np.pad(start - start.mean(), (0, len(_WIDTHS))), slice(size)).point
    best = model.mode(flat, slice(None))
    covariance = np.linalg.inv(best.curvature)[size:]
    # Each draw of the trends, and the weights' best values beside it.
    units = rng.standard_normal((_DRAWS // 2, len(_WIDTHS)))
    moves = units @ np.linalg.solve(np.linalg.cholesky(covariance[:, size:]), covariance)
    order = np.lexsort((linear[:, 0], np.argsort(np.argsort(linear[:, 1])) * 10 // len(linear)))
    typical = order[((np.arange(_TYPICAL) + 0.5) * len(order) / _TYPICAL).astype(int)]
    logits = [model.logits(point, typical) for point in best.point + np.vstack([moves, -moves])]
    return softmax(logits, axis=2).mean(axis=1) / softmax(flat[:size])


def _step(free: slice, point: Floats, gradient: Floats, curvature: Floats) -> Floats:
    step = np.zeros(len(point))
    step[free] = short_step(point, gradient[free], curvature[free, free])
    return step
