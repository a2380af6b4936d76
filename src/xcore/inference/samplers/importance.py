"""Importance sampling, for a nearly normal posterior whose every evaluation is dear."""

from collections.abc import Sequence
from math import lgamma

import numpy as np

from xcore.arrays import Floats
from xcore.inference.posterior import LnDensity, Weighted

_ROUND = 384  # draws between refinements of the proposal
_DEGREES = 12  # of the Student proposal at least, whose tails must be the heavier
_HEAVIEST = 20.0  # times 1 / ESS: the share of all the weight that one draw may hold
_CAUTION = 10.0  # effective draws for each dimension, at which they count as much as the guess


def importance_sample(
    ln_posterior: LnDensity,
    guesses: Sequence[tuple[Floats, Floats]],
    rng: np.random.Generator,
    *,
    ess: float,
    rounds: int,
) -> Weighted:
    """Sample to ``ess`` effective draws from a Student proposal that learns from its weights.

    Each of the ``guesses`` at the mean and covariance, the best one last, has one round. A draw is
    weighed only against the proposal that made it: one that was fitted to it later would put ln Z
    low and the intervals narrow. The first sixth of the rounds only teach the proposal.
    """
    points: list[Floats] = []
    ln_weights: list[Floats] = []
    for done in range(rounds):
        if done < len(guesses):
            proposal = _Student(*guesses[done])
        elif done < 12 or done % 4 == 0:
            proposal = _refined(np.vstack(points), np.hstack(ln_weights), guesses[-1][1])
        points.append(proposal.draw(rng))
        ln_weights.append(ln_posterior(points[-1]) - proposal.ln_density(points[-1]))
        first = min(max(len(guesses), (done + 1) // 6), done)
        kept = np.hstack(ln_weights[first:])
        weights = np.exp(kept - np.logaddexp.reduce(kept))
        effective = 1 / (weights**2).sum()
        finished = done >= len(guesses) and effective >= ess and weights.max() <= _HEAVIEST / ess
        if finished:
            break
    return Weighted(
        sampler="importance",
        points=np.vstack(points[first:])[weights > 0],
        ln_weights=kept[weights > 0] - np.log(len(kept)),
        ln_evidence_error=float(np.sqrt(1 / effective - 1 / len(kept))),
        evaluations=_ROUND * len(points),
        finished=bool(finished),
    )


def _refined(points: Floats, ln_weights: Floats, covariance: Floats) -> "_Student":
    """The draws' moments, with their heaviest weights cut and the covariance drawn to a guess."""
    ln_weights = ln_weights.clip(max=np.sort(ln_weights)[-round(len(points) ** 0.4)])
    weights = np.exp(ln_weights - np.logaddexp.reduce(ln_weights))
    centre, effective = weights @ points, 1 / (weights**2).sum()
    spread = (points - centre).T * weights @ (points - centre)
    trust = effective / (effective + _CAUTION * len(centre))
    return _Student(centre, trust * spread + (1 - trust) * covariance)


class _Student:
    def __init__(self, mean: Floats, shape: Floats) -> None:
        self.mean, self.root = mean, np.linalg.cholesky(shape)
        self.degrees = max(_DEGREES, len(mean))

    def draw(self, rng: np.random.Generator) -> Floats:
        scale = np.sqrt(self.degrees / rng.chisquare(self.degrees, (_ROUND, 1)))
        return self.mean + scale * rng.standard_normal((_ROUND, len(self.mean))) @ self.root.T

    def ln_density(self, points: Floats) -> Floats:
        half = (self.degrees + len(self.mean)) / 2
        distance = (np.linalg.solve(self.root, (points - self.mean).T) ** 2).sum(axis=0)
        ln_volume = np.log(np.sqrt(self.degrees * np.pi) * self.root.diagonal()).sum()
        return (
            lgamma(half)
            - lgamma(self.degrees / 2)
            - ln_volume
            - half * np.log1p(distance / self.degrees)
        )
