"""Importance sampling, for a posterior of few parameters whose every evaluation is dear."""

from collections.abc import Sequence
from math import lgamma

import numpy as np

from xcore.arrays import Floats
from xcore.inference.posterior import LnDensity, Weighted, resample

_ROUND = 384  # draws between refinements of the proposal
_DEGREES = 12  # of the Student proposals at least, whose tails must be the heavier
_HEAVIEST = 20.0  # times 1 / ESS: the share of all the weight that one draw may hold
_CAUTION = 10.0  # effective draws for each dimension, at which they count as much as the guess
_PATIENCE = 12  # rounds with one Student, after which the posterior is taken to need more
_PARTS = 12  # of the proposal then


def importance_sample(
    ln_posterior: LnDensity,
    guesses: Sequence[tuple[Floats, Floats]],
    rng: np.random.Generator,
    *,
    ess: float,
    rounds: int,
) -> Weighted:
    """Sample to ``ess`` effective draws from a proposal that learns from its weights.

    The first round shares its draws among the ``guesses`` at the mean and covariance, the best one
    first. A draw is weighed only against the proposal that made it: one that was fitted to it later
    would put ln Z low and the intervals narrow. The earliest rounds only teach the proposal.
    """
    points: list[Floats] = []
    ln_weights: list[Floats] = []
    parts = [_Student(*guess) for guess in guesses]
    for done in range(rounds):
        if 0 < done < _PATIENCE or (done and done % 4 == 0):
            count = _PARTS if done >= _PATIENCE or len(guesses) > 1 else 1
            parts = _refined(np.vstack(points), np.hstack(ln_weights), guesses[0][1], count, rng)
        points.append(np.vstack([part.draw(_ROUND // len(parts), rng) for part in parts]))
        ln_weights.append(ln_posterior(points[-1]) - _ln_densities(parts, points[-1])[1])
        first = min(done, 1 + done // (3 if done >= _PATIENCE else 12))
        kept = np.hstack(ln_weights[first:])
        weights = np.exp(kept - np.logaddexp.reduce(kept))
        effective = 1 / (weights**2).sum()
        if finished := first > 0 and effective >= ess and weights.max() <= _HEAVIEST / ess:
            break
    return Weighted(
        sampler="importance",
        points=np.vstack(points[first:])[weights > 0],
        ln_weights=kept[weights > 0] - np.log(len(kept)),
        ln_evidence_error=float(np.sqrt(1 / effective - 1 / len(kept))),
        evaluations=sum(map(len, points)),
        finished=bool(finished),
    )


def _refined(
    points: Floats, ln_weights: Floats, guess: Floats, count: int, rng: np.random.Generator
) -> list[_Student]:
    """A proposal of ``count`` equal parts, fitted to the draws with their heaviest weights cut.

    One part covers them all. The others start from heavy draws, where the last proposal was thin.
    """
    heaviest = np.argsort(ln_weights)[-8 * _ROUND * min(count, 2) :]
    points, ln_weights = points[heaviest], ln_weights[heaviest]
    cut = ln_weights.clip(max=ln_weights[-round(len(points) ** 0.4)])
    whole = _Student.fitted(points, cut, guess, _CAUTION)
    parts = [_Student(x, whole.shape / 2) for x in points[resample(1.5 * ln_weights, count, rng)]]
    for _ in range(3 * (count > 1)):
        each, together = _ln_densities(parts[1:], points)
        parts[1:] = [
            _Student.fitted(points, cut + own - together, whole.shape, 1.0) for own in each
        ]
    return [whole, *parts[1:]]


def _ln_densities(parts: list[_Student], points: Floats) -> tuple[Floats, Floats]:
    """Of each part, and of their equal mixture."""
    each = np.array([part.ln_density(points) for part in parts])
    return each, np.logaddexp.reduce(each) - np.log(len(parts))


class _Student:
    def __init__(self, mean: Floats, shape: Floats) -> None:
        self.mean, self.shape, self.root = mean, shape, np.linalg.cholesky(shape)
        self.degrees = max(_DEGREES, len(mean))

    @staticmethod
    def fitted(points: Floats, ln_weights: Floats, guess: Floats, caution: float) -> _Student:
        weights = np.exp(ln_weights - np.logaddexp.reduce(ln_weights))
        centre, effective = weights @ points, 1 / (weights**2).sum()
        spread = (points - centre).T * weights @ (points - centre)
        trust = effective / (effective + caution * len(centre))
        return _Student(centre, trust * spread + (1 - trust) * guess)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        scale = np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
        return self.mean + scale * rng.standard_normal((count, len(self.mean))) @ self.root.T

    def ln_density(self, points: Floats) -> Floats:
        half, degrees = (self.degrees + len(self.mean)) / 2, self.degrees
        distance = (((points - self.mean) @ np.linalg.inv(self.root).T) ** 2).sum(axis=1)
        ln_volume = np.log(np.sqrt(degrees * np.pi) * self.root.diagonal()).sum()
        return lgamma(half) - lgamma(degrees / 2) - ln_volume - half * np.log1p(distance / degrees)
