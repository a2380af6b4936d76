"""Hamiltonian Monte Carlo on the compressed likelihood, corrected to the exact posterior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from xcore.arrays import Floats
from xcore.inference.compression import Compressed, is_mild
from xcore.inference.executors import run_jobs
from xcore.inference.mode import Mode
from xcore.inference.posterior import Diagnostics, Posterior, resample
from xcore.inference.samplers.diagnostics import convergence
from xcore.kernels import _sampler
from xcore.kernels.layouts import Tiles

#: Says from the draws so far that more of them would be wasted.
Futile = Callable[[Floats], bool]

CHAINS = 4
R_HAT = 1.01
_FULL_ESS = 400  # from which R-hat must be under R_HAT
_ACCEPTANCE = 0.9
_DURATION = 1.05  # longer trajectories mirror a draw, which mixes its mean but not its spread
_ROWS_PER_DRAW = 50_000
_MOST_DRAWS = 100  # times the ESS asked for
_MOST_GRADIENTS = 20_000  # likewise


@dataclass
class Chains:
    """The state of the chains, and the tuning that they share."""

    target: Compressed
    rng: np.random.Generator
    points: Floats  # [chain, coordinate]
    blocks: list[slice]
    roots: list[Floats]  # of each block's covariance
    threads: int = 1
    step: float = 0.3
    duration: float = _DURATION
    gradients: int = 0

    def __post_init__(self) -> None:
        self._set_metric()

    def _set_metric(self) -> None:
        index = np.arange(self.points.shape[1])
        squares = [
            (index[b], root @ root.T) for b, root in zip(self.blocks, self.roots, strict=True)
        ]
        self.metric = Tiles.summing(squares, len(index))
        self.inverses = [np.linalg.inv(root) for root in self.roots]

    def advance(self, length: int, *, tune: bool = False, stretch: float = 1.0) -> Floats:
        """The next ``length`` draws of each chain, as [chain, draw, coordinate]."""
        size = self.points.shape[1]
        momenta = self.rng.standard_normal((CHAINS * length, size))
        for block, inverse in zip(self.blocks, self.inverses, strict=True):
            momenta[:, block] = momenta[:, block] @ inverse
        momenta = momenta.reshape(CHAINS, length, size)
        uniforms, draws = self.rng.random((CHAINS, length, 3)), np.empty(momenta.shape)

        def run(part: slice) -> tuple[float, int]:
            return _sampler.run_chains(
                self.target.density.twin() if part.start else self.target.density,
                self.points[part],
                self.metric,
                momenta[part],
                uniforms[part],
                self.step,
                self.duration * stretch,
                _ACCEPTANCE if tune else 0.0,
                draws[part],
            )

        # Tuning passes the step from chain to chain, within teams that no number of threads
        # changes. A posterior of several blocks is dear enough to be worth two teams.
        teams = min(len(self.blocks), 2) if tune else self.threads
        share = -(-CHAINS // teams)
        parts = [slice(start, start + share) for start in range(0, CHAINS, share)]
        threads = min(self.threads, len(parts))
        outcomes = run_jobs(run, parts, jobs=threads) if threads > 1 else list(map(run, parts))
        if tune:
            self.step = sum(step for step, _ in outcomes) / len(outcomes)
        self.points = draws[:, -1].copy()
        self.gradients += sum(spent for _, spent in outcomes)
        return draws

    def learn(self, draws: Floats) -> None:
        """Refine the metric and the trajectories' duration from ``draws``.

        The metric is the geometric mean of the draws' covariance and the inverse covariance of
        their gradients. For a normal posterior that is exact from few draws.
        """
        points = np.ascontiguousarray(draws).reshape(-1, draws.shape[-1])
        gradients, widest = self.target.density.evaluate(points)[1], 1.0
        for index, (block, root) in enumerate(zip(self.blocks, self.roots, strict=True)):
            spread = _shrunk_covariance(points[:, block] @ self.inverses[index].T)
            stiffness = np.linalg.cholesky(_shrunk_covariance(gradients[:, block] @ root))
            products, axes = np.linalg.eigh(stiffness.T @ spread @ stiffness)
            self.roots[index] = root @ np.linalg.solve(stiffness.T, axes * products**0.25)
            widest = max(widest, products.max() ** 0.25)  # a standard deviation in the new metric
        self.duration = _DURATION * min(widest, 10.0)
        self._set_metric()

    def compress(self, draws: Floats) -> None:
        points = draws.reshape(-1, draws.shape[-1])
        self.target = self.target.around(self.target.density.parameters(points))


def _shrunk_covariance(whitened: Floats) -> Floats:
    """The covariance, drawn a little towards the identity so that stuck chains leave it regular."""
    centred = whitened - whitened.mean(axis=0)
    return (centred.T @ centred + 5 * np.eye(whitened.shape[1])) / (len(whitened) + 5)


def warm_up(target: Compressed, mode: Mode, rng: np.random.Generator, threads: int = 1) -> Chains:
    """Chains that have left the mode, with a tuned metric and a compression that suits them."""
    blocks = target.model.block_slices()
    roots = [np.linalg.cholesky(np.linalg.inv(mode.curvature[b, b])) for b in blocks]
    scatter = np.hstack([rng.standard_normal((48, len(root))) @ root.T for root in roots])
    # The Laplace approximation's tails are far too long in weakly constrained log weights.
    points = mode.point + 0.5 * scatter
    chains = Chains(target, rng, points[:CHAINS], blocks, roots, threads)
    chains.compress(points)
    length = max(25, max(map(len, roots)) // 2)
    draws = chains.advance(length, tune=True)[:, length // 5 :]
    chains.learn(draws)
    chains.compress(draws)
    chains.learn(chains.advance(2 * length, tune=True))
    chains.advance(15, tune=True)
    return chains


def sample_hmc(
    chains: Chains, ess: float, stretch: float = 1.0, futile: Futile | None = None
) -> Posterior:
    """Sample until each parameter has ``ess`` effective draws and a small R-hat, or give up."""
    prior = chains.target.model.prior
    kept, remainders = np.empty((CHAINS, 0, prior.size)), np.empty((CHAINS, 0))
    # Correcting a draw of a large sample costs more than making it, so correct independent ones.
    split = chains.target.model.split
    work = chains.target.likelihood.rows * (split[0].shape[1] if split else 1)
    thinning = min(1 + work // _ROWS_PER_DRAW, 40)
    # Chains with an ESS of n differ by an R-hat of about 1 + 4 / n, by chance alone.
    r_hat = 1 + (R_HAT - 1) * np.clip(_FULL_ESS / ess, 1, 4)
    length = max(50, int(max(0.9 * min(ess, _FULL_ESS), 0.3 * ess) / min(thinning, 1.8)))
    while True:
        draws = chains.advance(length * thinning, stretch=stretch)[:, ::thinning]
        new = prior.parameters(draws)
        kept = np.concatenate([kept, new], axis=1)
        correction = chains.target.remainder(new.reshape(-1, prior.size)).reshape(CHAINS, -1)
        remainders = np.concatenate([remainders, correction], axis=1)
        count = kept.shape[1]
        chosen = np.array([resample(ln_weights, count, chains.rng) for ln_weights in remainders])
        exact = kept[np.arange(CHAINS)[:, None], chosen]
        sizes, r_hats = convergence(exact)
        corrected = is_mild(remainders)
        converged = corrected and sizes.min() >= ess and r_hats.max() < r_hat
        spent = CHAINS * count >= _MOST_DRAWS * ess or chains.gradients >= _MOST_GRADIENTS * ess
        if converged or spent or (futile and futile(exact.reshape(-1, prior.size))):
            break
        if not corrected:
            chains.target = chains.target.around(kept.reshape(-1, prior.size), more=True)
            kept, remainders = kept[:, :0], remainders[:, :0]
            continue
        if sizes.min() < 0.15 * CHAINS * count:
            chains.learn(draws)
            chains.advance(15, tune=True)
        least = 0.1 if r_hats.max() < r_hat else 0.4
        length = int(count * np.clip(1.1 * ess / sizes.min() - 1, least, 2.0))
    diagnostics = Diagnostics(
        sampler="hmc",
        converged=bool(converged),
        ess=float(sizes.min()),
        r_hat=float(r_hats.max()),
        chains=CHAINS,
        evaluations=chains.gradients,
        exact_rows=chains.target.exact_rows,
        correction_spread=float(remainders.std()),
    )
    return Posterior(exact.reshape(-1, prior.size), diagnostics)
