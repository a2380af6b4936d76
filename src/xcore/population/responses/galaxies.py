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
    expected = np.append(np.zeros(size), others.expected if others else ())
    further = len(expected) + np.arange(0 if slopes is None else slopes.shape[1])
    places = [np.append(cell * width + np.arange(width), further) for cell, _ in slabs]
    if others:
        found, places = [*found, others], [*places, size + np.arange(others.size)]
    return _stacked(found, places, np.append(expected, np.zeros(len(further))), local_threads(jobs))


def _weighed(
    scales: Floats, classes: Classes, width: int, apertures: Apertures, slopes: Floats | None
) -> LinearLikelihood:
    even = np.arange(scales[0], scales[-1] + STEP / 2, STEP)
    kept = np.rint((scales - scales[0]) / STEP).astype(int)

    def ln_weights(rows: Integers) -> Floats:
        if isinstance(apertures, ResolvedApertures):
            logs = apertures[rows].ln_class_weights(even, 3.0, classes)
        else:
            logs = apertures[rows].ln_weights(even, 3.0)
        return logs.reshape(len(rows), len(even), -1)[:, kept].reshape(len(rows), width)

    return LinearLikelihood.from_groups(ln_weights, [np.arange(len(apertures))], width, 1, slopes)


def _stacked(
    parts: list[LinearLikelihood], places: list[Integers], expected: Floats, threads: int | None
) -> LinearLikelihood:
    """The rows of each in turn, with its components at these ``places``."""
    panels: list = []
    for part, place in zip(parts, places, strict=True):
        first = panels[-1].blocks.stop if panels else 0
        panels += [
            panel._replace(components=place[panel.components], first=first + panel.first)
            for panel in part.panels
        ]
    rows, ln_scale = sum(part.rows for part in parts), sum(part.ln_scale for part in parts)
    return LinearLikelihood(panels, rows, expected, ln_scale, threads)
