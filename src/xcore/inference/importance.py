"""Importance sampling, for a nearly normal posterior whose every evaluation is dear."""

from collections.abc import Sequence
from math import lgamma

import numpy as np

from xcore.arrays import Floats
from xcore.inference.posterior import LnDensity, Weighted

_ROUND = 384  # draws between refinements of the proposal
_DEGREES = 12  # of the Student proposal, whose tails must be the heavier
_HEAVIEST = 10.0  # times 1 / ESS: the share of all the weight that one draw may hold


def importance_sample(
    ln_posterior: LnDensity,
    guesses: Sequence[tuple[Floats, Floats]],
    rng: np.random.Generator,
    *,
    ess: float,
    rounds: int,
) -> Weighted:
    """Sample to ``ess`` effective draws from a Student proposal that learns from its weights.

    Each of the ``guesses`` at the mean and covariance, the best one last, has the first rounds.
    Draws of all rounds are kept, weighted against the mixture of the rounds' proposals.
    """
    proposals, waiting, size = [], list(guesses), len(guesses[0][0])
    points, values = np.empty((0, size)), np.empty(0)
    summed = np.empty(0)  # ln of the sum of the proposals' densities, at each point
    for _ in range(rounds):
        mean, covariance = waiting.pop(0)
        proposals.append(_Student(mean, covariance))
        new = proposals[-1].draw(rng)
        summed = np.append(
            np.logaddexp(summed, proposals[-1].ln_density(points)),
            np.logaddexp.reduce([proposal.ln_density(new) for proposal in proposals]),
        )
        points, values = np.vstack([points, new]), np.append(values, ln_posterior(new))
        ln_weights = values - summed - np.log(_ROUND)
        weights = np.exp(ln_weights - np.logaddexp.reduce(ln_weights))
        effective = 1 / (weights**2).sum()
        run = Weighted(
            sampler="importance",
            points=points[weights > 0],
            ln_weights=ln_weights[weights > 0],
            ln_evidence_error=float(np.sqrt(1 / effective - 1 / len(points))),
            evaluations=len(points),
            finished=bool(effective >= ess and weights.max() <= _HEAVIEST / ess),
        )
        if waiting:
            continue
        if run.finished:
            break
        # Few effective draws move the proposal only a little.
        trust, (centre, spread) = effective / (effective + 3 * size), run.moments()
        shift = centre - mean
        covariance = trust * spread + (1 - trust) * (covariance + trust * np.outer(shift, shift))
        waiting.append((mean + trust * shift, covariance))
    return run


class _Student:
    def __init__(self, mean: Floats, shape: Floats) -> None:
        self.mean, self.root = mean, np.linalg.cholesky(shape)

    def draw(self, rng: np.random.Generator) -> Floats:
        scale = np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (_ROUND, 1)))
        return self.mean + scale * rng.standard_normal((_ROUND, len(self.mean))) @ self.root.T

    def ln_density(self, points: Floats) -> Floats:
        half = (_DEGREES + len(self.mean)) / 2
        distance = (np.linalg.solve(self.root, (points - self.mean).T) ** 2).sum(axis=0)
        ln_volume = np.log(np.sqrt(_DEGREES * np.pi) * self.root.diagonal()).sum()
        return (
            lgamma(half) - lgamma(_DEGREES / 2) - ln_volume - half * np.log1p(distance / _DEGREES)
        )
