"""Carrying a change of θ back to the parameters of a model that has already been sampled."""

import numpy as np

from xcore.arrays import Floats
from xcore.inference.model import Model

_ANCHORS = 16  # draws at which a model is made linear
# Of each parameter's own precision, in each step. The later ones only undo the model's curvature.
_RIDGES = (0.03, 1.0, 1.0)
_FEWEST = 1e-3  # of the fullest component's detections; those with fewer have no say


def moved_parameters(model: Model, draws: Floats, changes: Floats, detections: Floats) -> Floats:
    """A model's draws, moved so that its ln θ makes most nearly these ``changes``.

    Each component counts by its ``detections``. These are damped Gauss–Newton steps.
    """
    used, (low, high) = detections > _FEWEST * detections.max(), model.prior.hard_bounds.T
    scales, moved = draws.std(axis=0).clip(min=1e-12), draws.copy()

    def ln_theta(points: Floats) -> Floats:
        parts = np.array_split(points, 1 + len(points) // 64)  # each stays in cache
        return np.vstack([np.log(model.theta(part)[:, used] + 1e-100) for part in parts])

    changes = changes[:, used]
    wanted = ln_theta(draws) + changes
    for step, ridge in enumerate(_RIDGES):
        gaps = wanted - ln_theta(moved) if step else changes
        anchors = moved[:: -(-len(draws) // _ANCHORS)].copy()
        nearest = (((moved[:, None] - anchors) / scales) ** 2).sum(axis=2).argmin(axis=1)
        for index, theta in enumerate(model.theta(anchors)):
            slopes = model.jacobian(anchors[index])[:, used] / (theta[used] + 1e-100)
            weighted = slopes * detections[used]
            steps = np.linalg.solve(weighted @ slopes.T + np.diag(ridge / scales**2), weighted)
            moved[nearest == index] += gaps[nearest == index] @ steps.T
        moved = (2 * moved.clip(low, high) - moved).clip(low, high)
    return moved
