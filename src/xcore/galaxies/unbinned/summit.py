"""The mode of a `SequenceModel`, together with what is uncertain in the sky under its galaxies.

The two rates at which the tail moves, its last parameters, are held at their best values: they
only choose the bumps' frame, and the posterior has ripples along them that no sampler crosses.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from xcore.arrays import Floats
from xcore.galaxies.marginal import MOST_MOVES
from xcore.inference.mode import Mode, climb
from xcore.models.locus import Locus
from xcore.models.sequence import GRID, SequenceModel
from xcore.models.tail import TAIL_MEAN
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.departures import Departures

# The tail is tried first at a fixed L_X, at a fixed L_X / M, and following a typical sequence.
_FRAMES = np.array([(0.0, 0.0), (1.0, 0.0), (0.6, 3.0)])
_ALIKE = 0.15  # dex; frames that move the bumps by less than half their spacing need no trial
_PER_DEX = np.array([0.6, 0.12])  # the typical spreads of log M and log(1 + z)
#: In ln posterior: a frame that is further below the best will not win on a larger sample.
RIVALS = 3.0
_SUNK = 0.3  # dex under its start; a peak that falls further may have left its stars to the tail
_LONGEST_MOVE = 1.0  # in the ln of a departure; a model that fits badly can ask for any
_FLATTEST = 0.2  # curvature in the logit of a parameter that is pressed against its bound
_GUIDE = 16_000  # galaxies, on which the first steps to the mode are taken
_SCOUTS = 2500  # likewise, for the scans before those
_FAR = np.geomspace(0.02, 6, 16)[None]  # lengths of a step; one batch costs no more than one point
_NEAR = 0.3 ** np.arange(4)[:, None]  # near the mode, a whole step needs no search


@dataclass(frozen=True, eq=False)
class Summit:
    """The mode, in the prior's coordinates, at the backgrounds' best scales.

    The sky's departures are close to normal, and move the parameters in proportion.

    Attributes
    ----------
    ln_scale
        What ln Z gains from the scales of the rows of W, and from the departures.
    shift, sways
        How their mean moves the coordinates; and how they scatter them, as [coordinate, normal].
    settled
        Whether the backgrounds' scales were found.
    """

    model: SequenceModel
    apertures: Apertures
    mode: Mode
    ln_scale: float
    shift: Floats
    sways: Floats
    settled: bool = True

    @classmethod
    def of(cls, apertures: Apertures, locus: Locus, jobs: int | None, margin: float = 0) -> Self:
        """For an evidence, give a ``margin`` of `RIVALS`: frames can differ by several in ln Z."""
        start: Floats | None = None
        remaining = MOST_MOVES
        while True:
            weights, ln_scales = apertures.scaled_weights(GRID, jobs)
            model = SequenceModel(weights, locus, jobs)
            mode = (
                _find_mode(model, margin)
                if start is None
                else _climb(model, start, 30, lengths=_NEAR)
            )
            own = model.prior.parameters(mode.point)[: model.count, None]
            typical = apertures.gain * 10 ** locus(own)[0][:, 0].clip(30, 48)
            if (departures := Departures.of(apertures, typical)) is None:
                none = np.zeros((len(mode.point), 1))
                return cls(model, apertures, mode, float(ln_scales.sum()), none[:, 0], none)
            response, mean, covariance, ln_gain = _coupling(model, mode, departures, ln_scales)
            step = mean * _LONGEST_MOVE / np.abs(mean).max(initial=_LONGEST_MOVE)
            apertures, far = departures.applied(apertures, step[None])
            start = mode.point + response @ step
            if not (far and (remaining := remaining - 1)):
                sways, ln_scale = (
                    response @ np.linalg.cholesky(covariance),
                    ln_scales.sum() + ln_gain,
                )
                return cls(model, apertures, mode, float(ln_scale), response @ mean, sways, not far)
            del model, weights  # one set in memory at a time

    @property
    def parameters(self) -> Floats:
        return self.model.prior.parameters(self.mode.point)

    @property
    def covariance(self) -> Floats:
        """Of the coordinates but for the frame, under a known sky."""
        return np.linalg.inv(self.mode.curvature[:-2, :-2])

    def framed(self, points: Floats) -> Floats:
        """Rows of coordinates, with the frame's added."""
        return np.hstack([points, np.tile(self.mode.point[-2:], (len(points), 1))])

    def swayed(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Each moved by a draw of the sky."""
        draws = rng.standard_normal((len(points), self.sways.shape[1]))
        return points + self.shift + draws @ self.sways.T


def ln_posterior(model: SequenceModel, points: Floats) -> Floats:
    """At a lone point, the model's derivatives come with it, and are kept for the next step."""
    prior = model.prior.density()
    parameters = prior.parameters(points)
    if len(points) == 1:
        return prior.ln_density(points) + model.expansion(parameters[0]).value
    return prior.ln_density(points) + model.ln_likelihood(parameters)


def _coupling(
    model: SequenceModel, mode: Mode, departures: Departures, ln_scales: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """How the mode moves with the departures; their mean and covariance; and what ln Z gains."""
    parameters, prior, size = model.prior.parameters(mode.point), departures.prior, len(mode.point)
    _, gradient, information = model.expansion(parameters, departures.slopes, ln_scales)
    own, curvature = _in_coordinates(model, mode.point, gradient[:size], information[:size, :size])
    cross = (information[:size, size:] * _stretch(model, mode.point)[1][:, None])[:-2]
    response = -np.linalg.solve(curvature[:-2, :-2], cross)
    covariance = np.linalg.inv(information[size:, size:] + prior.precision + cross.T @ response)
    pull = gradient[size:] + prior.linear
    # Some of the parameters' own gradient is left, since the mode is only close.
    mean = covariance @ (pull + response.T @ own[:-2])
    ln_gain = prior.ln_constant + (mean @ pull + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    return np.pad(response, [(0, 2), (0, 0)]), mean, covariance, ln_gain


def _find_mode(model: SequenceModel, margin: float) -> Mode:
    """In the best frame.

    Frames that a part of the sample puts within ``margin`` of the best are judged on all of it.
    """
    point = _first_steps(guide := model.thinned(_GUIDE))
    if (model.covariates[:, :2] @ (_FRAMES - TAIL_MEAN[-2:]).T).std(axis=0).max() < _ALIKE:
        modes, held = [_climb(guide, point, 20, held=2)], 2
    else:
        frames = [_climb(guide, np.append(point[:-2], frame), 4, held=2) for frame in _FRAMES]
        modes, held = [_climb(guide, mode.point, 20) for mode in _leading(frames, margin)], 0
    for size in (len(model) // 256, len(model) // 16):
        if size > 2 * _GUIDE:
            larger = model.thinned(size)
            modes = [_climb(larger, mode.point, 30, held) for mode in _leading(modes, margin)]
    modes = _leading(modes, margin)
    if guide is model:
        return modes[0]
    if len(modes) > 1:
        modes = _leading([_climb(model, mode.point, 2, held, _NEAR) for mode in modes], 0)
    return _climb(model, modes[0].point, 30, held, _NEAR)


def _first_steps(model: SequenceModel) -> Floats:
    """From scans in the levels of the sequence and of the tail."""
    start = np.concatenate([model.locus.start, [0.3], TAIL_MEAN])
    scouts, level, odds = model.thinned(_SCOUTS), _level(model, start), np.zeros(len(start))
    odds[model.odds] = 1.0

    def after(*scans: tuple[Floats, float, float]) -> Mode:
        best = start
        for direction, *ends in scans:
            scan = best + np.outer(np.linspace(ends[0], ends[1], 21), direction)
            scan = np.array([model.prior.coordinates(parameters) for parameters in scan])
            best = model.prior.parameters(point := scan[ln_posterior(scouts, scan).argmax()])
        return _climb(model, point, 3, held=4)

    modes = [after((level, -2.5, 2.5), (odds, -6, 1.5), (level, -0.3, 0.3))]
    ends = np.array([start, model.prior.parameters(modes[0].point)]).T[: model.count]
    if np.diff(scouts.locus(ends)[0]).mean() < -_SUNK:
        modes.append(after((odds, -6, 0)))
    return max(modes, key=lambda mode: mode.value).point


def _leading(modes: list[Mode], margin: float) -> list[Mode]:
    """Those within a margin of the highest, best first, and each in a frame of its own."""
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.value):
        apart = all(np.abs(mode.point[-2:] - each.point[-2:]) @ _PER_DEX > _ALIKE for each in kept)
        if not kept or (apart and mode.value > kept[0].value - margin):
            kept.append(mode)
    return kept


def _level(model: SequenceModel, start: Floats) -> Floats:
    """The change of parameters that best raises the whole sequence by 1 dex."""
    slopes = model.locus.slopes(start[: model.count], slice(None, None, 1 + len(model) // 5000))[0]
    level = np.linalg.lstsq(slopes, np.ones(len(slopes)), rcond=1e-6)[0]
    return np.pad(level, (0, len(start) - model.count))


def _stretch(model: SequenceModel, point: Floats) -> tuple[Floats, Floats]:
    """The slopes of the bounded parameters' logistic, and of the parameters themselves."""
    width = np.ptp(model.prior.hard_bounds, axis=1)
    bend, stretch, bounded = np.zeros(len(point)), np.ones(len(point)), np.isfinite(width)
    bend[bounded] = 0.25 / np.cosh(point[bounded] / 2) ** 2
    stretch[bounded] = bend[bounded] * width[bounded]
    return bend, stretch


def _in_coordinates(
    model: SequenceModel, point: Floats, gradient: Floats, information: Floats
) -> tuple[Floats, Floats]:
    """The posterior's gradient and curvature, from the likelihood's in the parameters."""
    prior, (bend, stretch) = model.prior, _stretch(model, point)
    # Odds that the counts only limit have no information, but their logarithm meets a wall.
    walls = np.where(bend > 0, np.maximum(2 * bend, _FLATTEST), 0.0)
    walls[model.odds] = (-gradient[model.odds]).clip(min=0)
    curvature = (information + prior.precision) * np.outer(stretch, stretch) + np.diag(walls)
    return gradient * stretch + prior.density().evaluate(point[None])[1][0], curvature


def _climb(
    model: SequenceModel, start: Floats, steps: int, held: int = 0, lengths: Floats = _FAR
) -> Mode:
    """Fisher scoring, with the last ``held`` parameters fixed."""
    free, bounded = slice(len(start) - held), np.isinf(model.prior.wall)

    def derivatives(point: Floats) -> tuple[Floats, Floats]:
        return _in_coordinates(model, point, *model.expansion(model.prior.parameters(point))[1:])

    def solve(point: Floats, gradient: Floats, curvature: Floats) -> Floats:
        step = np.pad(np.linalg.solve(curvature[free, free], gradient[free]), (0, held))
        return np.where(bounded, step.clip(-1, 1), step)  # a long one would stick to the bound

    function = partial(ln_posterior, model)
    return climb(function, derivatives, start, close=1.0, steps=steps, solve=solve, lengths=lengths)
