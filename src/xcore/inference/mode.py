"""The one mode finder, Newton's method with a line search, and a posterior's mode by it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xcore.arrays import Floats
from xcore.inference.compression import Compressed
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.model import Model, Tangent
from xcore.inference.posterior import LnDensity
from xcore.kernels._density import Density

_HALVING = 0.5 ** np.arange(16)[:, None]
_THIN_ABOVE = 50_000  # rows times starts; a larger search starts from the mode of a tenth of itself
_FLATTEST = 0.05  # curvature: no direction is taken as wider than 4.5 e-folds
_RIVAL = 10.0  # in ln posterior; a mode that is further below the best holds no weight
_LONGEST_STEP = 3.0  # e-folds


class Mode(NamedTuple):
    """A maximum, the function's value there, and minus its Hessian."""

    point: Floats
    value: float
    curvature: Floats


def climb(
    function: LnDensity,
    derivatives: Callable[[Floats], tuple[Floats, Floats]],
    start: Floats,
    *,
    close: float,
    steps: int = 100,
    solve: Callable[[Floats, Floats, Floats], Floats] | None = None,
    lengths: Floats = _HALVING,
) -> Mode:
    """Maximise ``function``, whose gradient and curvature at a point ``derivatives`` gives.

    It stops after a step whose product with the gradient is under ``close``, or that gains nothing.
    ``solve`` may replace Newton's step, given the point, gradient and curvature. A step is tried at
    each row of ``lengths`` in turn, a whole row at once, until one is higher.
    """
    point, value = start, float(function(start[None])[0])
    for _ in range(steps):
        gradient, curvature = derivatives(point)
        step = solve(point, gradient, curvature) if solve else np.linalg.solve(curvature, gradient)
        last = not step @ gradient >= close
        for row in lengths[:1] if last else lengths:
            trials = point + row[:, None] * step
            values = np.fmax(function(trials), -np.inf)
            if values.max() > value:
                point, value = trials[values.argmax()], float(values.max())
                break
        else:
            break  # what is left to gain is below the function's rounding
        if last:
            break
    return Mode(point, value, curvature)


def short_step(point: Floats, gradient: Floats, curvature: Floats) -> Floats:
    """Newton's step, cut to three e-folds in any coordinate."""
    step = np.linalg.solve(curvature, gradient)
    return step * _LONGEST_STEP / max(np.abs(step).max(), _LONGEST_STEP)


def find_modes(
    likelihood: LinearLikelihood, model: Model, starts: Sequence[Floats]
) -> tuple[list[Mode], Compressed]:
    """The distinct modes reached from the starts, best first, and an expansion near one of them.

    The curvature leaves out what couples the model's blocks.
    """
    prior, blocks = model.prior, model.block_slices()
    alone = prior.density()
    if likelihood.rows * len(starts) > _THIN_ABOVE:
        starts = [mode.point for mode in find_modes(likelihood.thinned(10), model, starts)[0]]
    latest: list[Compressed] = []
    # Laying out many exact rows for each expansion would cost more than keeping them all, once.
    exact = likelihood.wide_rows
    exact = np.arange(likelihood.rows) if 8 * len(exact) > likelihood.rows else exact

    def ln_posterior(points: Floats) -> Floats:
        return alone.ln_density(points) + likelihood(model.theta(alone.parameters(points)))

    def derivatives(point: Floats) -> tuple[Floats, Floats]:
        parameters = alone.parameters(point[None])
        if not (latest and latest[0].is_exact):
            centre = model.theta(parameters)[0]
            latest[:] = [Compressed.keeping(exact, likelihood, model, centre)]
        density = latest[0].density
        if model.fisher and not model.compiled:
            density = density.twin(Tangent(model, parameters[0]))
        # Exact rows are in single precision, and need the longer nudge.
        return differences(density, point, blocks, 1e-3 if latest[0].exact_rows else 1e-5)

    def solve(point: Floats, gradient: Floats, curvature: Floats) -> Floats:
        return np.hstack([short_step(point, gradient[b], curvature[b, b]) for b in blocks])

    # The mode only starts a sampler, so a tenth in ln posterior for each block is close enough.
    modes = [
        climb(ln_posterior, derivatives, start, close=0.2 * len(blocks), solve=solve)
        for start in starts
        if start is starts[0] or np.isfinite(ln_posterior(start[None])[0])
    ]
    return _distinct(sorted(modes, key=lambda mode: -mode.value)), latest[0]


def _distinct(modes: list[Mode]) -> list[Mode]:
    """Those that may hold some of the weight, and are over 2σ from every better one."""
    kept = modes[:1]
    for mode in modes[1:]:
        gaps = [(mode.point - k.point) @ k.curvature @ (mode.point - k.point) for k in kept]
        if mode.value > modes[0].value - _RIVAL and min(gaps) > 4:
            kept.append(mode)
    return kept


def differences(
    density: Density, point: Floats, blocks: list[slice], nudge: float
) -> tuple[Floats, Floats]:
    """The gradient, and minus the Hessian of each block with its curvatures made positive."""
    size = len(point)
    nudges = nudge * np.eye(size)
    gradients = density.evaluate(np.vstack([point + nudges, point - nudges, point]))[1]
    hessian = (gradients[size:-1] - gradients[:size]) / (4 * nudge)
    hessian[~np.isfinite(hessian)] = 0.0
    curvature = np.zeros((size, size))
    for block in blocks:
        values, axes = np.linalg.eigh(hessian[block, block] + hessian[block, block].T)
        curvature[block, block] = axes * np.maximum(np.abs(values), _FLATTEST) @ axes.T
    return gradients[-1], curvature
