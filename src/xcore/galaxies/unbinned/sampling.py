"""The posterior of a `SequenceModel`.

The two rates at which the tail moves, its last parameters, are held at their best values: they
only choose the bumps' frame, and the posterior has ripples along them that no sampler crosses.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from xcore.arrays import Floats
from xcore.galaxies.marginal import MOST_MOVES
from xcore.inference.mode import Mode, climb
from xcore.inference.posterior import Posterior
from xcore.inference.sampling import sample_near
from xcore.models.sequence import GRID, TAIL_MEAN, SequenceModel
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.departures import Departures

# The tail is tried first at a fixed L_X, at a fixed L_X / M, and following a typical sequence.
_FRAMES = ((0.0, 0.0), (1.0, 0.0), (0.6, 3.0))
_GUIDE = 25_000  # galaxies, on which the first steps to the mode are taken
_LIVE_POINTS = 128
_HAND_OVER_UP_TO = 10_000  # galaxies; with more, UltraNest runs for minutes and must be asked for


def sample_sequence(
    apertures: Apertures,
    build: Callable[[Floats], SequenceModel],
    sampler: str,
    rng: np.random.Generator,
    jobs: int | None,
) -> tuple[SequenceModel, Apertures, Posterior]:
    """The model and apertures at the backgrounds' best scales, and the posterior about those.

    The sky's departures are close to normal, and move the parameters in proportion. So each draw
    at their best values takes one of theirs, and moves with it.
    """
    start: Floats | None = None
    for _ in range(MOST_MOVES):
        weights, ln_scales = apertures.scaled_weights(GRID, jobs)
        model = build(weights)
        mode = find_mode(model) if start is None else _climb(model, start, 30)
        parameters = model.prior.parameters(mode.point)
        sequence = model.sequence(parameters[: len(model.box) - 1, None])[:, 0].clip(30, 48)
        departures = Departures.of(apertures, apertures.gain * 10**sequence)
        if departures is None:
            return model, apertures, _sample(model, mode, ln_scales.sum(), sampler, rng)
        response, mean, covariance, ln_gain = _coupling(model, mode, departures, ln_scales)
        moved, far = departures.applied(apertures, mean[None])
        if not far:
            break
        apertures, start = moved, mode.point + np.append(response @ mean, [0, 0])
    ln_scale = ln_scales.sum() + ln_gain
    posterior = _sample(model, mode, ln_scale, sampler, rng, (response, mean, covariance))
    diagnostics = replace(
        posterior.diagnostics, converged=posterior.diagnostics.converged and not far
    )
    return model, moved, Posterior(posterior.draws, diagnostics)


def _coupling(
    model: SequenceModel, mode: Mode, departures: Departures, ln_scales: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """How the mode moves with the departures; their mean and covariance; and what ln Z gains."""
    parameters, prior, size = model.prior.parameters(mode.point), departures.prior, len(mode.point)
    gradient, information = model.derivatives(parameters, departures.slopes, ln_scales)
    cross = (information[:size, size:] * _stretch(model, mode.point)[1][:, None])[:-2]
    response = -np.linalg.solve(mode.curvature[:-2, :-2], cross)
    covariance = np.linalg.inv(information[size:, size:] + prior.precision + cross.T @ response)
    pull = gradient[size:] + prior.linear
    # What is left of the parameters' own gradient, since the mode is only close.
    own = gradient[:size] * _stretch(model, mode.point)[1]
    own += model.prior.density().evaluate(mode.point[None])[1][0]
    mean = covariance @ (pull + response.T @ own[:-2])
    ln_volume = np.linalg.slogdet(2 * np.pi * covariance)[1]
    return response, mean, covariance, prior.ln_constant + (mean @ pull + ln_volume) / 2


def _sample(
    model: SequenceModel,
    mode: Mode,
    ln_scale: float,
    sampler: str,
    rng: np.random.Generator,
    departures: tuple[Floats, Floats, Floats] | None = None,
) -> Posterior:
    """Importance sampling about the mode and, if asked or needed, UltraNest after it."""
    prior, galaxies = model.prior, len(model.sharp)
    frame, precision = mode.point[-2:], prior.precision.diagonal()[-2:]
    ln_frame = -0.5 * ((frame - TAIL_MEAN[-2:]) ** 2 * precision - np.log(precision / (2 * np.pi)))

    def whole(points: Floats) -> Floats:
        return np.hstack([points, np.tile(frame, (len(points), 1))])

    def ln_posterior(points: Floats) -> Floats:
        return _ln_posterior(model, whole(points)) + prior.ln_constant + ln_scale - ln_frame.sum()

    guess = mode.point[:-2], np.linalg.inv(mode.curvature[:-2, :-2])
    rounds, hand_over = int(np.clip(4e6 / galaxies, 30, 120)), galaxies <= _HAND_OVER_UP_TO
    run = sample_near(
        ln_posterior,
        prior,
        [guess],
        rng,
        sampler,
        400,
        _LIVE_POINTS,
        rounds=rounds,
        hand_over=hand_over,
    )
    points = (posterior := run.posterior(rng)).draws
    if departures:
        response, mean, covariance = departures
        points = points + rng.multivariate_normal(mean, covariance, len(points)) @ response.T
    return Posterior(prior.parameters(whole(points)), posterior.diagnostics)


def find_mode(model: SequenceModel) -> Mode:
    """In the prior's coordinates, from a scan in level and the best frame."""
    start, guide = np.concatenate([model.relation.values, [0.3], TAIL_MEAN]), model.thinned(_GUIDE)
    scan = start + np.outer(np.linspace(-2.5, 2.5, 21), _level(guide, start))
    scan = np.array([model.prior.coordinates(parameters) for parameters in scan])
    point = _climb(guide, scan[_ln_posterior(guide, scan).argmax()], 3).point
    frames = [_climb(guide, np.append(point[:-2], frame), 4, held=2) for frame in _FRAMES]
    mode = _climb(guide, max(frames, key=lambda frame: frame.value).point, 20)
    return mode if len(guide.sharp) == len(model.sharp) else _climb(model, mode.point, 30)


def _ln_posterior(model: SequenceModel, points: Floats) -> Floats:
    prior = model.prior.density()
    return prior.ln_density(points) + model.ln_likelihood(prior.parameters(points))


def _level(model: SequenceModel, start: Floats) -> Floats:
    """The change of parameters that best raises the whole sequence by 1 dex."""
    count = len(model.box) - 1
    slopes = model.slopes(start[:count], slice(None, None, 1 + len(model.sharp) // 5000))
    level = np.linalg.lstsq(slopes, np.ones(len(slopes)), rcond=1e-6)[0]
    return np.pad(level, (0, len(start) - count))


def _stretch(model: SequenceModel, point: Floats) -> tuple[Floats, Floats]:
    """The slopes of the bounded parameters' logistic, and of the parameters themselves."""
    bend, stretch, count = np.zeros(len(point)), np.ones(len(point)), len(model.box)
    bend[:count] = 0.25 / np.cosh(point[:count] / 2) ** 2
    stretch[:count] = bend[:count] * np.ptp(model.box, axis=1)
    return bend, stretch


def _climb(model: SequenceModel, start: Floats, steps: int, held: int = 0) -> Mode:
    """Fisher scoring, with the last ``held`` parameters fixed."""
    prior, free = model.prior, slice(len(start) - held)

    def derivatives(point: Floats) -> tuple[Floats, Floats]:
        gradient, information = model.derivatives(prior.parameters(point))
        bend, stretch = _stretch(model, point)
        curvature = information * np.outer(stretch, stretch) + prior.precision + 2 * np.diag(bend)
        return gradient * stretch + prior.density().evaluate(point[None])[1][0], curvature

    def solve(point: Floats, gradient: Floats, curvature: Floats) -> Floats:
        return np.pad(np.linalg.solve(curvature[free, free], gradient[free]), (0, held))

    lengths = np.geomspace(0.02, 6, 16)[None]  # one batch of the kernel's costs no more than one
    function = partial(_ln_posterior, model)
    return climb(function, derivatives, start, close=1.0, steps=steps, solve=solve, lengths=lengths)
