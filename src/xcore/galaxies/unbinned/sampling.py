"""The posterior of a `SequenceModel`.

The two rates at which the tail moves, its last parameters, are held at their best values: they
only choose the bumps' frame, and the posterior has ripples along them that no sampler crosses.
"""

from dataclasses import replace

import numpy as np

from xcore.arrays import Floats
from xcore.inference.importance import importance_sample
from xcore.inference.nested import nested_near
from xcore.inference.posterior import Posterior
from xcore.models.sequence import TAIL_COVARIANCE, TAIL_MEAN, SequenceModel

# The tail is tried first at a fixed L_X, at a fixed L_X / M, and following a typical sequence.
_FRAMES = ((0.0, 0.0), (1.0, 0.0), (0.6, 3.0))
_GUIDE = 25_000  # galaxies, on which the first steps to the mode are taken
_LIVE_POINTS = 128
_HAND_OVER_UP_TO = 10_000  # galaxies; with more, UltraNest runs for minutes and must be asked for


def sample_sequence(model: SequenceModel, sampler: str, rng: np.random.Generator) -> Posterior:
    """Importance sampling about the mode and, if asked or needed, UltraNest after it."""
    mode, information = find_mode(model)
    laplace = np.linalg.inv(information[:-2, :-2])
    frame_prior = -0.5 * (
        (mode[-2:] - TAIL_MEAN[-2:]) ** 2 / TAIL_COVARIANCE.diagonal()[-2:]
        + np.log(2 * np.pi * TAIL_COVARIANCE.diagonal()[-2:])
    )

    def whole(points: Floats) -> Floats:
        return np.hstack([points, np.tile(mode[-2:], (len(points), 1))])

    def ln_posterior(points: Floats) -> Floats:
        return model.ln_posterior(whole(points)) - frame_prior.sum()

    galaxies = len(model.sharp)
    rounds = int(np.clip(2e6 / galaxies, 20, 60))
    posterior = importance_sample(ln_posterior, [(mode[:-2], laplace)], rng, ess=400, rounds=rounds)
    converged = posterior.diagnostics.converged
    if sampler == "ultranest" or not (converged or galaxies > _HAND_OVER_UP_TO):
        mean, covariance = posterior.draws.mean(axis=0), np.cov(posterior.draws.T)
        covariance += 0 if converged else 0.3 * laplace
        run = nested_near(ln_posterior, mean, covariance, rng, live_points=_LIVE_POINTS)
        posterior = run.posterior(rng)
    return replace(posterior, draws=whole(posterior.draws))


def find_mode(model: SequenceModel) -> tuple[Floats, Floats]:
    """The mode and the Fisher information there, from a scan in level and the best frame."""
    start = np.concatenate([model.relation.values, [0.3], TAIL_MEAN])
    guide = model.thinned(_GUIDE)
    point = _climb(guide, start + np.outer(np.linspace(-2.5, 2.5, 21), _level(guide, start)), 3)[1]
    frames = [_climb(guide, np.append(point[:-2], frame)[None], 4, held=2) for frame in _FRAMES]
    point = _climb(guide, max(frames, key=lambda frame: frame[0])[1][None], 20)[1]
    return _climb(model, point[None], 30)[1:]


def _level(model: SequenceModel, start: Floats) -> Floats:
    """The change of parameters that best raises the whole sequence by 1 dex."""
    count = len(model.box) - 1
    slopes = model.slopes(start[:count], slice(None, None, 1 + len(model.sharp) // 5000))
    level = np.linalg.lstsq(slopes, np.ones(len(slopes)), rcond=1e-6)[0]
    return np.pad(level, (0, len(start) - count))


def _climb(
    model: SequenceModel, trials: Floats, steps: int, held: int = 0
) -> tuple[float, Floats, Floats]:
    """Fisher scoring from the best of ``trials``, with the last ``held`` parameters fixed."""
    (low, high), count, value = model.box.T, len(model.box), -np.inf
    for step in range(steps + 1):
        trials[:, :count] = trials[:, :count].clip(low, high)
        values = model.ln_posterior(trials)
        if values.max() < value + 0.3:
            break
        point, value = trials[values.argmax()], values.max()
        if step == steps:
            break
        gradient, information = model.newton(point)
        boxed, push = point[:count], gradient[:count]
        free = np.arange(len(point)) < len(point) - held
        free[:count] = ~(((boxed <= low) & (push < 0)) | ((boxed >= high) & (push > 0)))
        change = np.zeros(len(point))
        change[free] = np.linalg.solve(information[np.ix_(free, free)], gradient[free])
        trials = point + np.outer(np.geomspace(0.02, 6, 16), change)
    return value, point, information
