"""The posterior of a `SequenceModel`, about its `Summit`."""

from dataclasses import replace

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.galaxies.unbinned.summit import Summit
from xcore.inference.executors import run_jobs
from xcore.inference.posterior import LnDensity, Posterior
from xcore.inference.sampling import sample_near
from xcore.kernels._sequence import BATCH
from xcore.models.tail import TAIL_MEAN

_LIVE_POINTS = 128
_HAND_OVER_UP_TO = 1000  # galaxies; with more, UltraNest runs for minutes and must be asked for
_DELEGATES = 12_000  # galaxies that stand for up to 100,000, at first
_WORST_MISFIT = 1.0  # in ln L over the posterior: 0.2 of a standard deviation in each parameter


def sample_sequence(summit: Summit, sampler: str, rng: np.random.Generator) -> Posterior:
    """Importance sampling about the mode and, if asked or needed, UltraNest after it."""
    model = summit.model
    size = round(_DELEGATES * max(len(model) / 100_000, 1) ** 0.5)
    while 2 * size < len(model):
        stand_in = _stand_in(summit, size, rng)
        posterior = _sample(summit, stand_in, size, sampler, rng)
        some = model.prior.parameters(posterior.draws[rng.choice(len(posterior.draws), BATCH)])
        misfit = model.ln_likelihood(some) - stand_in(some)
        if misfit.std() < _WORST_MISFIT:
            break
        size *= 3
    else:
        posterior, misfit = (
            _sample(summit, model.ln_likelihood, len(model), sampler, rng),
            np.zeros(1),
        )
    diagnostics = replace(
        posterior.diagnostics,
        converged=posterior.diagnostics.converged and summit.settled,
        ln_evidence=posterior.diagnostics.ln_evidence + float(misfit.mean()),
        correction_spread=float(misfit.std()),
    )
    return Posterior(model.prior.parameters(summit.swayed(posterior.draws, rng)), diagnostics)


def evenly_by(shares: Floats, count: int, start: float = 0.5) -> Integers:
    """``count`` rows in order, each as often as its share of the sum asks."""
    edges = shares.cumsum()
    return np.searchsorted(edges, (np.arange(count) + start) * edges[-1] / count)


def _stand_in(summit: Summit, size: int, rng: np.random.Generator) -> LnDensity:
    """ln L from about ``size`` galaxies, with the whole sample's gradient at the mode.

    Most galaxies say little. Each is chosen in proportion to how much its likelihood varies over
    the posterior, and stands for those like it that were not.
    """
    model, centre = summit.model, summit.parameters
    near = rng.multivariate_normal(summit.mode.point[:-2], summit.covariance, BATCH)
    scouts = model.prior.parameters(summit.framed(near))
    spread = np.hstack(
        run_jobs(lambda r: model.by_galaxy(scouts, r).std(axis=1), model.chunks, jobs=model.jobs)
    )
    spread = spread + spread.mean() / 5
    chances = spread * size / spread.sum()
    for _ in range(4):
        chances = (chances * size / chances.sum()).clip(max=1)
    order = np.lexsort((model.covariates[:, 1], summit.apertures.counts.clip(max=20)))
    rows = np.unique(order[evenly_by(chances[order], int(chances.sum()), rng.random())])
    few = model.among(rows, 1 / chances[rows])
    tilt, odds = model.expansion(centre).gradient - few.expansion(centre).gradient, model.odds

    def ln_likelihood(points: Floats) -> Floats:
        steps = points - centre
        # A faint galaxy's likelihood is linear in the odds themselves, while they are small.
        steps[:, odds] = np.expm1(points[:, odds].clip(max=0) - centre[odds].clip(max=0))
        return few.ln_likelihood(points) + steps @ tilt

    return ln_likelihood


def _sample(
    summit: Summit, ln_likelihood: LnDensity, rows: int, sampler: str, rng: np.random.Generator
) -> Posterior:
    """Draws of the coordinates under a known sky."""
    prior, frame = summit.model.prior, summit.mode.point[-2:]
    precision = prior.precision.diagonal()[-2:]
    ln_frame = -0.5 * ((frame - TAIL_MEAN[-2:]) ** 2 * precision - np.log(precision / (2 * np.pi)))
    constant = prior.ln_constant + summit.ln_scale - ln_frame.sum()

    def ln_posterior(points: Floats) -> Floats:
        density, points = prior.density(), summit.framed(points)
        return density.ln_density(points) + ln_likelihood(density.parameters(points)) + constant

    run = sample_near(
        ln_posterior,
        prior,
        [(summit.mode.point[:-2], summit.covariance)],
        rng,
        sampler,
        400,
        _LIVE_POINTS,
        rounds=int(np.clip(1e6 / rows, 24, 120)),
        hand_over=len(summit.model) <= _HAND_OVER_UP_TO,
    )
    posterior = run.posterior(rng)
    return Posterior(summit.framed(posterior.draws), posterior.diagnostics)
