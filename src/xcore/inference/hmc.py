"""Hamiltonian Monte Carlo on the compressed likelihood, corrected to the exact posterior."""

from dataclasses import dataclass

import numpy as np

from xcore.arrays import Floats
from xcore.inference.compression import Compressed
from xcore.inference.diagnostics import convergence
from xcore.inference.executors import run_jobs
from xcore.inference.laplace import find_mode
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.posterior import Diagnostics, Posterior, resample
from xcore.inference.priors import Prior
from xcore.kernels import _sampler

CHAINS = 4
R_HAT = 1.01
_ACCEPTANCE = 0.9
_DURATION = 1.05  # longer trajectories mirror a draw, which mixes its mean but not its spread
_WORST_SPREAD = 0.4  # of the ln correction weights; beyond it more rows are kept exact
_HEAVIEST = 12.0  # likewise for one draw's weight over the mean
_ROWS_PER_DRAW = 50_000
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
    covariance: Floats  # [group, coordinate, coordinate]
    threads: int = 1
    stretch: float = 1.0
    step: float = 0.3
    duration: float = _DURATION
    gradients: int = 0

    def advance(self, length: int, *, tune: bool = False) -> Floats:
        """The next ``length`` draws of each chain, as [chain, draw, coordinate]."""
        shape = (CHAINS, length, self.prior.dimension)
        momenta = _scatter(np.linalg.inv(np.linalg.cholesky(self.covariance)), shape, self.rng)
        uniforms, draws = self.rng.random((CHAINS, length, 3)), np.empty(shape)

        def run(part: slice) -> tuple[float, int]:
            return _sampler.run_chains(
                self.model.density.twin() if part.start else self.model.density,
                self.points[part],
                self.covariance,
                momenta[part],
                uniforms[part],
                self.step,
                self.duration * (1.0 if tune else self.stretch),
                _ACCEPTANCE if tune else 0.0,
                draws[part],
            )

        # Tuning passes the step from chain to chain, within teams that no number of threads
        # changes. A posterior of several groups is dear enough to be worth two teams.
        teams = min(self.prior.groups, 2) if tune else self.threads
        share = -(-CHAINS // teams)
        parts = [slice(start, start + share) for start in range(0, CHAINS, share)]
        threads = min(self.threads, len(parts))
        outcomes = run_jobs(run, parts, jobs=threads) if threads > 1 else list(map(run, parts))
        if tune:
            self.step = sum(step for step, _ in outcomes) / len(outcomes)
        self.points = draws[:, -1].copy()
        self.gradients += sum(spent for _, spent in outcomes)
        return draws

    def learn(self, draws: Floats) -> Floats:
        """Refine the metric and the trajectories' duration from ``draws``; return their θ.

        The metric is the geometric mean of the draws' covariance and the inverse covariance of
        their gradients. For a normal posterior that is exact from few draws. It has one block for
        each of the prior's groups, which few sources couple.
        """
        points = draws.reshape(-1, draws.shape[-1])
        _, gradients, thetas = self.model.density.evaluate(points)
        root = np.linalg.cholesky(self.covariance)
        spread = _shrunk_covariance(_by_group(points, root) @ np.linalg.inv(root).mT)
        stiffness = np.linalg.cholesky(_shrunk_covariance(_by_group(gradients, root) @ root))
        products, axes = np.linalg.eigh(stiffness.mT @ spread @ stiffness)
        factor = root @ np.linalg.solve(stiffness.mT, axes * products[:, None] ** 0.25)
        self.covariance = factor @ factor.mT
        # In the new metric the widest direction has this standard deviation.
        self.duration = _DURATION * float(np.clip(products.max() ** 0.25, 1.0, 10.0))
        return thetas

    def compress(self, thetas: Floats, at_least: int = 0) -> None:
        if self.model.exact_rows < self.likelihood.rows:
            self.model = Compressed.around(thetas, self.likelihood, self.prior, at_least=at_least)


def _shrunk_covariance(whitened: Floats) -> Floats:
    """The covariance, drawn a little towards the identity so that stuck chains leave it regular."""
    centred = whitened - whitened.mean(axis=1, keepdims=True)
    return (centred.mT @ centred + 5 * np.eye(whitened.shape[2])) / (whitened.shape[1] + 5)


def _by_group(points: Floats, blocks: Floats) -> Floats:
    """[point, coordinate] as [group, point, coordinate]."""
    return points.reshape(-1, *blocks.shape[:2]).swapaxes(0, 1)


def _scatter(blocks: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Standard normal draws of this ``shape``, times a block-diagonal matrix."""
    by_group = _by_group(rng.standard_normal(shape), blocks) @ blocks
    return np.ascontiguousarray(by_group.swapaxes(0, 1).reshape(shape))


def warm_up(
    likelihood: LinearLikelihood,
    prior: Prior,
    start: Floats,
    rng: np.random.Generator,
    threads: int = 1,
) -> Chains:
    """Chains that have left the mode, with a tuned metric and a compression that suits them."""
    mode, covariance = find_mode(likelihood, prior, start)
    scatter = _scatter(np.linalg.cholesky(covariance).mT, (48, len(mode)), rng)
    # The Laplace approximation's tails are far too long in weakly constrained log weights.
    points = mode + 0.5 * scatter
    model = Compressed.around(prior.thetas(points), likelihood, prior)
    chains = Chains(likelihood, prior, rng, model, points[:CHAINS], covariance, threads)
    length = max(25, covariance.shape[1] // 2)
    chains.compress(chains.learn(chains.advance(length, tune=True)[:, length // 5 :]))
    chains.learn(chains.advance(2 * length, tune=True))
    chains.advance(15, tune=True)
    return chains


def sample_hmc(
    likelihood: LinearLikelihood,
    prior: Prior,
    start: Floats,
    rng: np.random.Generator,
    ess: float,
    threads: int = 1,
    stretch: float = 1.0,
) -> Posterior:
    """Sample until every ln θ has ``ess`` effective draws and an R-hat under 1.01, or give up."""
    chains = warm_up(likelihood, prior, start, rng, threads)
    chains.stretch = stretch
    thetas = np.empty((CHAINS, 0, prior.size))
    remainders = np.empty((CHAINS, 0))
    # Correcting a draw of a large sample costs more than making it, so correct independent ones.
    thinning = min(1 + likelihood.rows // _ROWS_PER_DRAW, 40)
    length = max(50, int((0.9 if thinning == 1 else 0.5) * ess))
    while True:
        draws = np.ascontiguousarray(chains.advance(length * thinning)[:, ::thinning])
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
