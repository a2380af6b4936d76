"""Hamiltonian Monte Carlo on the compressed likelihood, corrected to the exact posterior."""

from dataclasses import dataclass

import numpy as np

from xcore import _sampler
from xcore.arrays import Floats
from xcore.inference.compression import Compressed
from xcore.inference.diagnostics import convergence
from xcore.inference.laplace import find_mode
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.posterior import Diagnostics, Posterior, resample
from xcore.inference.priors import Prior

CHAINS = 4
R_HAT = 1.01
_ACCEPTANCE = 0.8
_DURATION = 1.6
_WORST_SPREAD = 0.4  # of the ln correction weights; beyond it more rows are kept exact
_HEAVIEST = 12.0  # likewise for one draw's weight over the mean
_MOST_DRAWS = 100  # times the ESS asked for
_MOST_GRADIENTS = 20_000  # likewise


@dataclass
class Chains:
    """The state of the chains, and the tuning that they share."""

    likelihood: LinearLikelihood
    prior: Prior
    rng: np.random.Generator
    model: Compressed
    points: Floats  # [chain, coordinate]
    covariance: Floats
    step: float = 0.3
    duration: float = _DURATION
    gradients: int = 0

    def advance(self, length: int, *, tune: bool = False) -> Floats:
        """The next ``length`` draws of each chain, as [chain, draw, coordinate]."""
        shape = (CHAINS, length, self.prior.dimension)
        momenta = self.rng.standard_normal(shape) @ np.linalg.inv(
            np.linalg.cholesky(self.covariance)
        )
        draws = np.empty(shape)
        self.step, spent = _sampler.run_chains(
            self.model.density,
            self.points,
            self.covariance,
            momenta,
            self.rng.random((CHAINS, length, 3)),
            self.step,
            self.duration,
            _ACCEPTANCE if tune else 0.0,
            draws,
        )
        self.points = draws[:, -1].copy()
        self.gradients += spent
        return draws

    def learn(self, draws: Floats) -> Floats:
        """Refine the metric and the trajectories' duration from ``draws``; return their θ.

        The metric is the geometric mean of the draws' covariance and the inverse covariance of
        their gradients. For a normal posterior that is exact from few draws.
        """
        points = draws.reshape(-1, draws.shape[-1])
        _, gradients, thetas = self.model.density.evaluate(points)
        root = np.linalg.cholesky(self.covariance)
        spread = _shrunk_covariance(points @ np.linalg.inv(root).T)
        stiffness = np.linalg.cholesky(_shrunk_covariance(gradients @ root))
        products, axes = np.linalg.eigh(stiffness.T @ spread @ stiffness)
        factor = root @ np.linalg.solve(stiffness.T, axes * products**0.25)
        self.covariance = factor @ factor.T
        # In the new metric the widest direction has this standard deviation.
        self.duration = _DURATION * float(np.clip(products[-1] ** 0.25, 1.0, 10.0))
        return thetas

    def compress(self, thetas: Floats, at_least: int = 0) -> None:
        self.model = Compressed.around(thetas, self.likelihood, self.prior, at_least=at_least)


def _shrunk_covariance(whitened: Floats) -> Floats:
    """The covariance, drawn a little towards the identity so that stuck chains leave it regular."""
    centred = whitened - whitened.mean(axis=0)
    return (centred.T @ centred + 5 * np.eye(whitened.shape[1])) / (len(whitened) + 5)


def warm_up(
    likelihood: LinearLikelihood, prior: Prior, start: Floats, rng: np.random.Generator
) -> Chains:
    """Chains that have left the mode, with a tuned metric and a compression that suits them."""
    mode, covariance = find_mode(likelihood, prior, start)
    scatter = rng.standard_normal((48, len(mode))) @ np.linalg.cholesky(covariance).T
    # The Laplace approximation's tails are far too long in weakly constrained log weights.
    points = mode + 0.5 * scatter
    model = Compressed.around(prior.thetas(points), likelihood, prior)
    chains = Chains(likelihood, prior, rng, model, points[:CHAINS], covariance)
    length = max(25, prior.dimension // 2)
    chains.compress(chains.learn(chains.advance(length, tune=True)[:, length // 5 :]))
    chains.learn(chains.advance(2 * length, tune=True))
    chains.advance(15, tune=True)
    return chains


def sample_hmc(
    likelihood: LinearLikelihood, prior: Prior, start: Floats, rng: np.random.Generator, ess: float
) -> Posterior:
    """Sample until every ln θ has ``ess`` effective draws and an R-hat under 1.01, or give up."""
    chains = warm_up(likelihood, prior, start, rng)
    thetas = np.empty((CHAINS, 0, prior.size))
    remainders = np.empty((CHAINS, 0))
    length = max(50, int(0.6 * ess))
    while True:
        draws = chains.advance(length)
        new = prior.thetas(draws)
        thetas = np.concatenate([thetas, new], axis=1)
        correction = chains.model.remainder(new.reshape(-1, prior.size)).reshape(CHAINS, -1)
        remainders = np.concatenate([remainders, correction], axis=1)
        kept = thetas.shape[1]
        exact = np.array(
            [
                theta[resample(ln_w, kept, rng)]
                for theta, ln_w in zip(thetas, remainders, strict=True)
            ]
        )
        sizes, r_hats = convergence(np.log(exact))
        corrected = _is_mild(remainders)
        converged = corrected and sizes.min() >= ess and r_hats.max() < R_HAT
        spent = CHAINS * kept >= _MOST_DRAWS * ess or chains.gradients >= _MOST_GRADIENTS * ess
        if converged or spent:
            break
        if not corrected:
            chains.compress(thetas.reshape(-1, prior.size), 2 * chains.model.exact_rows)
            thetas, remainders = thetas[:, :0], remainders[:, :0]
            continue
        if sizes.min() < 0.15 * CHAINS * kept:
            chains.learn(draws)
            chains.advance(15, tune=True)
        length = int(kept * np.clip(1.2 * ess / sizes.min() - 1, 0.4, 2.0))
    diagnostics = Diagnostics(
        sampler="hmc",
        converged=bool(converged),
        ess=float(sizes.min()),
        r_hat=float(r_hats.max()),
        chains=CHAINS,
        evaluations=chains.gradients,
        exact_rows=chains.model.exact_rows,
        correction_spread=float(remainders.std()),
    )
    return Posterior(exact.reshape(-1, prior.size), diagnostics)


def _is_mild(remainders: Floats) -> bool:
    """Whether the compression is close enough for reweighting to undo it."""
    heaviest = 1 / np.exp(remainders - remainders.max()).mean()
    return bool(remainders.std() <= _WORST_SPREAD and heaviest <= _HEAVIEST)
