"""How much the surface bends, learned from the data by Laplace's approximation."""

import numpy as np

from xcore.arrays import Floats
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.mode import find_modes
from xcore.inference.model import Model
from xcore.inference.priors import Prior
from xcore.models.surface import GROUPS, Surface

_PLACES = np.linspace(-2, 2, 9)  # in standard deviations of a size's log-normal prior
_SPREAD = 0.9  # of its ln


def learn_sizes(likelihood: LinearLikelihood, model: Model, surface: Surface) -> Floats:
    """The sizes of the `GROUPS`. It gives ``model`` their prior, and its mode as the start.

    Each is the rms of its posterior, so that a bend which the data allow but do not show still
    widens the intervals. The surface's parameters are the model's first.
    """
    terms, middles = surface.terms, np.array([*GROUPS.values()])
    own = np.arange(len(terms.means))
    sizes, trials = middles.copy(), np.outer(middles, np.exp(_SPREAD * _PLACES))
    mode = find_modes(likelihood, model, [model.first_point()])[0][0]
    prior = model.prior
    pull = mode.curvature @ mode.point
    others = mode.curvature.copy()
    others[own, own] -= prior.precision[own, own] * (terms.groups >= 0)
    values, axes = np.linalg.eigh(others)
    others = axes * values.clip(min=0) @ axes.T

    def precisions(sizes: Floats) -> Floats:
        learned = (terms.widths * np.append(sizes, np.inf)[terms.groups]) ** -2.0
        return np.pad(learned, (0, len(pull) - len(own)))

    def ln_evidence(sizes: Floats) -> float:
        added = precisions(sizes)
        root = np.linalg.cholesky(others + np.diag(added + 1e-6))
        gain = np.square(np.linalg.solve(root, pull)).sum() + np.log(added[added > 0]).sum()
        return gain / 2 - np.log(root.diagonal()).sum()

    for group in [*np.unique(terms.groups[terms.groups >= 0])] * 2:
        chosen = np.arange(len(sizes)) == group
        logs = np.array([ln_evidence(np.where(chosen, size, sizes)) for size in trials[group]])
        chances = np.exp((logs := logs - _PLACES**2 / 2) - logs.max())
        sizes[group] = np.sqrt(chances @ trials[group] ** 2 / chances.sum())
    change = np.pad(
        surface.prior(sizes).precision.diagonal() - prior.precision[own, own],
        (0, len(pull) - len(own)),
    )
    model.prior = prior + Prior.flat(len(pull), precision=np.diag(change))
    model.start = prior.parameters(mode.point)
    return sizes
