"""From a linear likelihood and a prior to its posterior, by either sampler."""

from dataclasses import replace
from typing import Literal

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.inference.executors import serial_blas
from xcore.inference.hmc import sample_hmc, warm_up
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.nested import nested_near
from xcore.inference.posterior import Posterior
from xcore.inference.priors import Prior

Sampler = Literal["hmc", "ultranest"]

_SCOUTING = 500  # HMC draws per chain that place UltraNest's reference distribution


def check_sampling(sampler: str, ess: float) -> None:
    """Refuse options that `sample_posterior` cannot use."""
    if sampler not in ("hmc", "ultranest"):
        raise InputError(f"sampler is {sampler!r}: choose 'hmc' or 'ultranest'.")
    if not 10 <= ess <= 100_000:
        raise InputError(f"ess is {ess}: give an effective sample size from 10 to 100,000.")


def sample_posterior(
    likelihood: LinearLikelihood,
    prior: Prior,
    rng: np.random.Generator,
    *,
    sampler: Sampler = "hmc",
    ess: float = 400,
    start: Floats | None = None,
    threads: int = 1,
    stretch: float = 1.0,
) -> Posterior:
    """Draws of θ from the exact posterior.

    ``ess`` is the effective sample size that HMC runs to. ``start`` is a positive θ from which
    the mode is sought; by default every component is equal. HMC's chains share ``threads``,
    which do not change the draws. ``stretch`` lengthens its trajectories, for a posterior with
    long tails or flat tops.
    """
    check_sampling(sampler, ess)
    if prior.size != likelihood.size:
        raise ValueError(f"the prior has {prior.size} components, the likelihood {likelihood.size}")
    if start is None:
        start = np.full(prior.size, 1 / prior.group_size)
    with serial_blas():
        if sampler == "hmc":
            return sample_hmc(likelihood, prior, start, rng, ess, threads, stretch)
        return _sample_nested(likelihood, prior, start, rng)


def _sample_nested(
    likelihood: LinearLikelihood, prior: Prior, start: Floats, rng: np.random.Generator
) -> Posterior:
    chains = warm_up(likelihood, prior, start, rng)
    scouts = chains.advance(_SCOUTING).reshape(-1, prior.dimension)
    chains.compress(prior.thetas(scouts))
    model = chains.model
    run = nested_near(
        lambda points: model.density.evaluate(points)[0],
        scouts.mean(axis=0),
        np.atleast_2d(np.cov(scouts.T)),
        rng,
    )
    thetas = prior.thetas(run.points)
    exact = replace(run, points=thetas, ln_weights=run.ln_weights + model.remainder(thetas))
    posterior = exact.posterior(rng)
    diagnostics = replace(
        posterior.diagnostics,
        ln_evidence=posterior.diagnostics.ln_evidence + model.ln_constant,
        exact_rows=model.exact_rows,
        correction_spread=float(model.remainder(posterior.draws).std()),
    )
    return Posterior(posterior.draws, diagnostics)
