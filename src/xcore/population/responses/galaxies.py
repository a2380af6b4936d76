"""The likelihood of the galaxies' cells, whose weights are made in independent jobs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.inference.executors import Jobs, local_threads
from xcore.inference.likelihood import LinearLikelihood
from xcore.models.surface import STEP, Surface
from xcore.population.classes import classes_of
from xcore.response.counts.absorber import Classes
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.resolved import ResolvedApertures
from xcore.waves import Part, run_waves

_ROWS = 2**17  # of a cell, in one job


def cells_likelihood(
    apertures: Apertures,
    members: Sequence[Integers],
    surface: Surface,
    *,
    slopes: Floats | None,
    others: LinearLikelihood | None,
    jobs: Jobs,
) -> LinearLikelihood:
    """A mixture for each cell of ``members``, over the surface's components.

    The components of ``others``, whose rows are added, come next, and those of ``slopes`` last.
    """
    width = int(np.prod(surface.shape))
    slabs = [
        (cell, rows[start : start + _ROWS])
        for cell, rows in enumerate(members)
        for start in range(0, len(rows), _ROWS)
    ]
    parts = (
        Part((apertures[rows], None if slopes is None else slopes[rows]), len(rows))
        for _, rows in slabs
    )
    weigh = partial(_weighed, surface.log_scales, classes_of(surface), width)
    found = list(run_waves(weigh, parts, jobs=jobs))
    size = width * len(members)
    first = size + (others.size if others else 0)
    further = first + np.arange(0 if slopes is None else slopes.shape[1])
    places = [np.append(cell * width + np.arange(width), further) for cell, _ in slabs]
    if others:
        found, places = [*found, others], [*places, size + np.arange(others.size)]
    return LinearLikelihood.stacked(found, places, first + len(further), local_threads(jobs))


def _weighed(
    scales: Floats, classes: Classes, width: int, apertures: Apertures, slopes: Floats | None
) -> LinearLikelihood:
    even = np.arange(scales[0], scales[-1] + STEP / 2, STEP)
    kept = np.rint((scales - scales[0]) / STEP).astype(int)

    def ln_weights(rows: slice) -> Floats:
        if isinstance(apertures, ResolvedApertures):
            logs = apertures[rows].ln_class_weights(even, 3.0, classes)
        else:
            logs = apertures[rows].ln_weights(even, 3.0)
        return logs.reshape(len(logs), len(even), -1)[:, kept].reshape(len(logs), width)

    return LinearLikelihood.from_ln_weights(ln_weights, len(apertures), width, 1, slopes)
