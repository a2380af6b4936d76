"""The posterior of a model's parameters, and a first look at where it lies."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from xcore.agn.normal_galaxies import AmplitudeIntegral
from xcore.arrays import Floats, Integers
from xcore.inference.nested import LnDensity
from xcore.physics.cells import CellGrid
from xcore.physics.relations import Relation

_WALKERS, _GENERATIONS = 64, 240
_BATCH = 32  # points evaluated at a time, which keeps their sums in cache


@dataclass(frozen=True, eq=False)
class ModelLikelihood:
    """The linear likelihood of a model's values on thousands of cells, a few for each source.

    It is integrated over the amplitudes that are ``free``, which are every survey's or none.
    """

    relation: Relation
    grid: CellGrid
    integrals: Any
    reach: Floats
    constant: float
    free: list[AmplitudeIntegral]
    threads: Executor

    @cached_property
    def _galaxy_terms(self) -> list[tuple[Integers, Floats]]:
        """For each free amplitude: the sources that could be galaxies, and their terms."""
        terms = self.integrals[:, self.grid.size :].tocsc()
        parts = map(slice, terms.indptr[: len(self.free)], terms.indptr[1:])
        return [(terms.indices[part], terms.data[part, None]) for part in parts]

    def parameters(self, points: Floats) -> Floats:
        low, high = self.relation.box().T
        return low + (high - low) * expit(points)

    def densities(self, parameters: Floats) -> Floats:
        """As [cell, point], then 1 for each galaxy term. Not a density where P exceeds 1."""
        grid, out = self.grid, np.ones((self.integrals.shape[1], len(parameters)))
        z = (grid.z_edges[1:] + grid.z_edges[:-1])[:, None, None] / 2
        centres = grid.centres[:, None]
        cells = out[: grid.size].reshape(len(z), len(centres), -1)
        cells[:] = self.relation.function(*parameters.T, **{grid.quantity: centres, "z": z})
        np.exp(np.log(10) * cells, out=cells)
        if grid.with_mass:
            cells[:, 0] = ((1 - grid.widths[1:] @ cells[:, 1:]) / grid.widths[0]).clip(min=0)
        return out

    def ln_posterior(self, points: Floats) -> Floats:
        """Over the logits of the parameters' places between their bounds."""
        ln_prior = -(np.logaddexp(0, points) + np.logaddexp(0, -points)).sum(axis=1)
        batches = np.array_split(self.parameters(points), -(-len(points) // _BATCH))
        return ln_prior + np.concatenate(list(self.threads.map(self._ln_likelihood, batches)))

    def _ln_likelihood(self, parameters: Floats) -> Floats:
        densities = self.densities(parameters)
        sums = self.integrals @ densities + 1e-300
        value = np.log(sums).sum(axis=0) - self.reach @ densities[: self.grid.size] + self.constant
        for integral, (rows, terms) in zip(self.free, self._galaxy_terms, strict=True):
            value += integral.ln_ratio(terms / sums[rows])
        return value

    def amplitudes(self, densities: Floats, rng: np.random.Generator) -> Floats:
        """As [point, survey]: a draw of each amplitude, given the `densities`."""
        sums, draws = self.integrals @ densities + 1e-300, densities[self.grid.size :].T.copy()
        for survey, (rows, terms) in enumerate(self._galaxy_terms):
            draws[:, survey] = self.free[survey].draws(terms / sums[rows], rng)
        return draws


def scout(
    ln_posterior: LnDensity, relation: Relation, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Roughly the posterior's mean and covariance, from walkers that cool from a broad start.

    They move by differential evolution (ter Braak 2006).
    """
    low, high = relation.box().T
    start = logit(((np.array(relation.values) - low) / (high - low)).clip(0.05, 0.95))
    points = start + 0.5 * rng.standard_normal((_WALKERS, len(start)))
    values, kept = ln_posterior(points), []
    cooling = np.geomspace(300, 1, _GENERATIONS // 2)
    for generation in range(_GENERATIONS):
        temperature = cooling[min(generation, len(cooling) - 1)]
        jumps = points[rng.permutation(_WALKERS)] - points[rng.permutation(_WALKERS)]
        trials = points + jumps * rng.uniform(0.1, 0.7, (_WALKERS, 1))
        trial_values = ln_posterior(trials)
        moved = trial_values - values > temperature * np.log(rng.random(_WALKERS))
        points[moved], values[moved] = trials[moved], trial_values[moved]
        if generation <= len(cooling) and generation % 10 == 0:
            order = np.argsort(values)  # walkers left on a lesser peak join the better ones
            worst, best = order[: _WALKERS // 8], rng.choice(order[_WALKERS // 2 :], _WALKERS // 8)
            points[worst], values[worst] = points[best], values[best]
        if generation > 0.6 * _GENERATIONS:
            kept.append(points.copy())
    sample = np.concatenate(kept)
    return sample.mean(axis=0), np.atleast_2d(np.cov(sample.T))
