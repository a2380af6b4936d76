"""Importance sampling, for a nearly normal posterior whose every evaluation is dear."""

from math import lgamma

import numpy as np

from xcore.arrays import Floats
from xcore.inference.nested import LnDensity
from xcore.inference.posterior import Diagnostics, Posterior, resample

_ROUND = 384  # draws between refinements of the proposal
_DEGREES = 12  # of the Student proposal, whose tails must be the heavier
_HEAVIEST = 0.025  # the share of all the weight that one draw may hold


def importance_sample(
    ln_posterior: LnDensity,
    mean: Floats,
    covariance: Floats,
    rng: np.random.Generator,
    *,
    ess: float,
    rounds: int,
) -> Posterior:
    """Sample to ``ess`` effective draws from a Student proposal that learns from its weights.

    Draws of all rounds are kept, weighted against the mixture of the rounds' proposals.
    """
    proposals, points, values = [], np.empty((0, len(mean))), np.empty(0)
    summed = np.empty(0)  # ln of the sum of the proposals' densities, at each point
    for _ in range(rounds):
        proposals.append(_Student(mean, covariance))
        new = proposals[-1].draw(rng)
        summed = np.append(
            np.logaddexp(summed, proposals[-1].ln_density(points)),
            np.logaddexp.reduce([proposal.ln_density(new) for proposal in proposals]),
        )
        points, values = np.vstack([points, new]), np.append(values, ln_posterior(new))
        ln_weights = values - summed - np.log(_ROUND)
        ln_evidence = np.logaddexp.reduce(ln_weights)
        weights = np.exp(ln_weights - ln_evidence)
        size = 1 / (weights**2).sum()
        converged = size >= ess and weights.max() <= _HEAVIEST
        if converged:
            break
        # Few effective draws move the proposal only a little.
        trust = size / (size + 3 * len(mean))
        centre = weights @ points
        spread = (points - centre).T * weights @ (points - centre)
        shift = centre - mean
        covariance = trust * spread + (1 - trust) * (covariance + trust * np.outer(shift, shift))
        mean = mean + trust * shift
    diagnostics = Diagnostics(
        sampler="importance",
        converged=bool(converged),
        ess=float(size),
        evaluations=len(points),
        ln_evidence=float(ln_evidence),
        ln_evidence_error=float(np.sqrt(1 / size - 1 / len(points))),
    )
    return Posterior(points[rng.permutation(resample(ln_weights, len(points), rng))], diagnostics)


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
