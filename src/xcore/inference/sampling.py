"""From a likelihood and a model to their posterior, by any of the samplers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from scipy.special import expit, logit

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.inference.compression import Compressed, is_mild
from xcore.inference.executors import run_jobs, serial_blas, usable_cores
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.mode import Mode, find_modes
from xcore.inference.model import Model
from xcore.inference.posterior import LnDensity, Posterior, Weighted
from xcore.inference.priors import Prior
from xcore.inference.samplers.hmc import Futile, sample_hmc, warm_up
from xcore.inference.samplers.importance import importance_sample
from xcore.inference.samplers.nested import nested_near

#: HMC suits any number of parameters, and hands over to importance sampling if it misses a mode.
#: That suits a few, gives ln Z, and hands over to UltraNest if it does not converge.
Sampler = Literal["hmc", "ultranest", "importance"]

_SCOUTING = 500  # HMC draws per chain that place UltraNest's reference distribution


def check_sampling(sampler: str, ess: float, live_points: int = 400) -> None:
    """Refuse options that `sample_posterior` cannot use."""
    if sampler not in get_args(Sampler):
        raise InputError(f"sampler is {sampler!r}: choose 'hmc', 'ultranest' or 'importance'.")
    if not 10 <= ess <= 100_000:
        raise InputError(f"ess is {ess}: give an effective sample size from 10 to 100,000.")
    if live_points < 20:
        raise InputError(f"live_points is {live_points}: give 20 or more, such as 200.")


def sample_posterior(
    likelihood: LinearLikelihood,
    model: Model,
    rng: np.random.Generator,
    *,
    sampler: Sampler = "hmc",
    ess: float = 400,
    live_points: int = 400,
    threads: int | None = 1,
    stretch: float = 1.0,
    futile: Futile | None = None,
) -> Posterior:
    """Draws of the model's parameters from the exact posterior.

    ``ess`` is the effective sample size that HMC and importance sampling run to. ``threads`` do not
    change the draws. ``stretch`` lengthens HMC's trajectories, for a posterior with long tails or
    flat tops. HMC stops short if ``futile`` holds of its draws.
    """
    check_sampling(sampler, ess, live_points)
    threads = threads or usable_cores()
    if not model.compiled:
        model.check(likelihood.size)
    starts = [model.first_point()]
    scatter = rng.standard_normal((model.searches - 1, len(starts[0])))
    starts += list(starts[0] + model.reach * scatter)
    with serial_blas():
        modes, target = find_modes(likelihood, model, starts)
        if sampler == "hmc":
            posterior = sample_hmc(warm_up(target, modes[0], rng, threads), ess, stretch, futile)
            if not any(_is_missed(mode, modes[0], posterior, model.prior) for mode in modes[1:]):
                return posterior
            sampler = "importance"
        if sampler == "ultranest" and model.compiled:
            chains = warm_up(target, modes[0], rng)
            scouts = chains.advance(_SCOUTING).reshape(-1, model.prior.dimension)
            target, guesses = chains.target, [(scouts.mean(axis=0), np.cov(scouts.T, ddof=0))]
        else:
            guesses = [(mode.point, np.linalg.inv(mode.curvature)) for mode in modes]
            scouts = rng.multivariate_normal(*guesses[0], 96, method="cholesky")
        target = target.around(model.prior.parameters(scouts))
        while True:
            ln_density = _shared(target, threads)
            if sampler == "ultranest" and model.compiled:
                mean, covariance = guesses[0][0], np.atleast_2d(guesses[0][1])
                run = nested_near(ln_density, mean, covariance, rng, live_points=live_points)
            else:
                run = sample_near(ln_density, model.prior, guesses, rng, sampler, ess, live_points)
            run = replace(run, points=model.prior.parameters(run.points))
            rough = run.posterior(rng).draws
            if is_mild(remainders := target.remainder(rough)):
                return _corrected(run, target, float(remainders.std()), rng)
            target = target.around(rough, more=True)


def sample_near(
    ln_posterior: LnDensity,
    prior: Prior,
    guesses: Sequence[tuple[Floats, Floats]],
    rng: np.random.Generator,
    sampler: str,
    ess: float,
    live_points: int,
    *,
    rounds: int = 240,
    hand_over: bool = True,
) -> Weighted:
    """Importance sampling from some ``guesses`` and, if asked or needed, UltraNest after it.

    Both work between hard bounds and not on their logits, which would bend straight ridges and
    give a long tail to a parameter that leans on its bound.
    """
    logits = prior.compiled[1][:, 1]

    def unfolded(places: Floats) -> Floats:
        points = places.copy()
        points[:, logits] = logit(places[:, logits])
        return points

    def ln_density(places: Floats) -> Floats:
        bends, values = places[:, logits] * (1 - places[:, logits]), np.full(len(places), -np.inf)
        if (inside := (bends > 0).all(axis=1)).any():
            values[inside] = ln_posterior(unfolded(places[inside])) - np.log(bends[inside]).sum(1)
        return values

    def folded(mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        place, slopes = mean.copy(), np.ones(len(mean))
        place[logits] = expit(mean[logits])
        slopes[logits] = place[logits] * (1 - place[logits])
        return place, covariance * np.outer(slopes, slopes)

    guesses, rounds = [folded(*each) for each in guesses], round(rounds * max(1, ess / 1000))
    run = importance_sample(ln_density, guesses, rng, ess=ess, rounds=rounds)
    if sampler == "ultranest" or (hand_over and not run.finished):
        mean, covariance = run.moments()
        covariance += 0 if run.finished else 0.3 * guesses[0][1]
        run = nested_near(ln_density, mean, covariance, rng, live_points=live_points)
    inside = (run.points[:, logits] * (1 - run.points[:, logits]) > 0).all(axis=1)
    return replace(run, points=unfolded(run.points[inside]), ln_weights=run.ln_weights[inside])


def _is_missed(mode: Mode, best: Mode, posterior: Posterior, prior: Prior) -> bool:
    """Whether a rival mode holds over a hundredth of the weight, and no draw came near it."""
    ours, theirs = (m.value - np.linalg.slogdet(m.curvature)[1] / 2 for m in (mode, best))
    some = posterior.draws[:: 1 + len(posterior.draws) // 400]
    gaps = np.array([prior.coordinates(draw) for draw in some]) - mode.point
    nearest = (gaps @ mode.curvature * gaps).sum(axis=1).min()
    return bool(ours > theirs - np.log(100) and nearest > 9 + 3 * len(mode.point))


def _shared(target: Compressed, threads: int) -> LnDensity:
    """The compressed log density, with each batch of points shared among threads."""
    if threads == 1:
        return target.density.ln_density
    twins = [target.density.twin() for _ in range(threads)]

    def ln_density(points: Floats) -> Floats:
        parts = list(zip(twins, np.array_split(points, threads), strict=True))
        return np.hstack(run_jobs(lambda part: part[0].ln_density(part[1]), parts, jobs=threads))

    return ln_density


def _corrected(
    run: Weighted, target: Compressed, spread: float, rng: np.random.Generator
) -> Posterior:
    kept = run.ln_weights > run.ln_weights.max() - 12  # the rest hold under a thousandth of it all
    points = run.points[kept]
    exact = replace(run, points=points, ln_weights=run.ln_weights[kept] + target.remainder(points))
    posterior = exact.posterior(rng)
    diagnostics = replace(
        posterior.diagnostics,
        ln_evidence=posterior.diagnostics.ln_evidence + target.ln_constant,
        exact_rows=target.exact_rows,
        correction_spread=spread,
    )
    return Posterior(posterior.draws, diagnostics)
