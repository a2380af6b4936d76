"""From the peak of stars and hidden AGN together, which the counts measure, to the stars' own."""

from typing import NamedTuple

import numpy as np

from xcore.arrays import Floats
from xcore.galaxies.unbinned.sampling import evenly_by
from xcore.galaxies.unbinned.summit import Summit
from xcore.models.tail import hidden_agn

_PLACES = 64  # galaxies, at which the hidden AGN are worked out
_GUIDE = 16_000
_MOST_LIFT = 0.3  # dex, at which the AGN in the peak outshine its stars


class Stars(NamedTuple):
    """Draws of the stars' parameters and scatter, and why they are not known, if they are not."""

    draws: Floats
    doubt: str


def without_agn(summit: Summit, draws: Floats, rng: np.random.Generator) -> Stars:
    """Each draw less the light of the AGN that its own tail puts in the peak.

    That light could as well be a bend of the relation, so the counts are not asked to judge it.
    """
    model = summit.model.thinned(_GUIDE)
    own, scatter, tails = np.split(draws, [model.count, model.count + 1], axis=1)
    information = model.scores(summit.parameters, slice(None))[1] ** 2 + 1e-12
    order = np.argsort(model.covariates[:, 1])
    rows = order[evenly_by(information[order], _PLACES)]
    peaks = model.locus(own.T, rows)[0]
    hidden = hidden_agn(tails, scatter[:, 0], model.covariates[rows, :2], peaks, rng)
    # The change of parameters that follows the lift best, where the counts measure the sequence.
    slopes = model.locus.slopes(own.mean(axis=0), rows)[0]
    weight, prior = information.mean() * len(summit.model) / _PLACES, model.locus.prior
    precision = prior.precision + np.diag(12 / np.ptp(prior.hard_bounds, axis=1) ** 2)
    lower = np.linalg.solve(slopes.T @ slopes + precision / weight, slopes.T @ hidden.lift)
    stars = np.column_stack([own - lower.T, hidden.scatter.mean(axis=0)])
    # One relation serves all the galaxies, so it is lost if a tenth of them have lost their stars.
    return Stars(stars, confusion(float(np.quantile(hidden.most, 0.9))))


def confusion(lift: float) -> str:
    """Why stars are not measured under hidden AGN that may add this many dex, or nothing."""
    if lift < _MOST_LIFT:
        return ""
    share = 1 - 10**-lift
    return f"AGN too faint to tell from the stars may give {share:.0%} of the light in some peaks"
