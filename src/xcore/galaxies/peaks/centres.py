"""The centre of the stars' own log-normal in each bin, from the counts of all the bins together.

A mixture's mode is biased: its components are skewed, its prior cannot fall as steeply as a
peak does, and faint AGN add their light. So the peaks are placed by the unbinned fit's model, with
a free level in each bin. The bins share the scatter, the AGN and the sky, and their errors with it.
"""

from typing import NamedTuple

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.data.galaxies import Galaxies
from xcore.galaxies.peaks.peak import Peak
from xcore.galaxies.unbinned.stars import confusion
from xcore.galaxies.unbinned.summit import Summit
from xcore.galaxies.unbinned.variables import apertures_along, true_values
from xcore.inference.executors import run_jobs
from xcore.kernels._sequence import BATCH
from xcore.models.levels import Levels
from xcore.models.locus import Variables
from xcore.models.tail import hidden_agn
from xcore.response.counts.apertures import Apertures

#: Patterns of error that the peaks share, besides that of the backgrounds.
SHARED = 4
_MOST_GALAXIES = 200_000  # beyond this, the errors are below what hidden AGN leave uncertain
_MOST_BINS = 150  # in one fit, whose cost grows as their square
_DRAWS = 1000
_QUANTILES = (0.1587, 0.5, 0.8413)
_SIGMAS = np.linspace(-7, 5, BATCH)  # a faint peak's likelihood has its long tail below


class Centre(NamedTuple):
    """A bin's peak, the true values at which it holds, and its part in each shared error.

    The first of ``shared`` is that of the backgrounds. They are within the peak's own errors.
    ``parts`` is the number of the jack-knife's parts that were compared.
    """

    peak: Peak
    place: dict[str, float]
    shared: Floats
    parts: int


def sample_centre(
    apertures: Apertures,
    places: Floats,
    guess: float,
    parts: Integers | None,
    rng: np.random.Generator,
    jobs: int | None,
) -> Peak:
    """That of one sample, whose ``places`` are its z and log M as two rows."""
    rows = _evenly([np.arange(len(apertures))])[0]
    variables = Variables({"z": places[0, rows], "log_mass": places[1, rows]})
    levels = Levels(variables, np.zeros(len(rows), int), np.array([guess]))
    summit = Summit.of(apertures[rows], levels, jobs)
    return _centres(summit, levels, None if parts is None else parts[rows], rng)[0].peak


def binned_centres(
    parent: Galaxies,
    samples: list[Galaxies],
    guesses: Floats,
    by_sfr: bool,
    parts: Integers | None,
    rng: np.random.Generator,
    jobs: int | None,
) -> list[Centre]:
    """Those of the ``samples`` of a ``parent``, which ``parts`` may divide for the jack-knife."""
    centres: list[Centre] = []
    for group in np.array_split(np.arange(len(samples)), -(-len(samples) // _MOST_BINS)):
        members = _evenly([np.searchsorted(parent.rows, samples[index].rows) for index in group])
        bins = np.full(len(parent), -1)
        for index, rows in enumerate(members):
            bins[rows] = index
        galaxies, chosen = parent[bins >= 0], bins >= 0
        variables, z_errors = true_values(galaxies, ("log_sfr",) * by_sfr, parent)
        levels = Levels(variables, bins[chosen], guesses[group])
        summit = Summit.of(apertures_along(galaxies, levels, z_errors), levels, jobs)
        centres += _centres(summit, levels, None if parts is None else parts[chosen], rng)
    return centres


def _evenly(members: list[Integers]) -> list[Integers]:
    """With the largest thinned to one size, so that there are not too many in all."""
    sizes = np.sort([len(rows) for rows in members])
    left = (_MOST_GALAXIES - sizes.cumsum() + sizes) / np.arange(len(sizes), 0, -1)
    most = int(left.max())
    return [
        rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most] for rows in members
    ]


def _centres(
    summit: Summit, levels: Levels, parts: Integers | None, rng: np.random.Generator
) -> list[Centre]:
    """Each level's own likelihood is scanned, and all that moves it besides is drawn."""
    model, count, point = summit.model, len(levels.pivots["z"]), summit.mode.point
    information = summit.mode.curvature.diagonal()[:count]
    low, middle, high = _own_percentiles(summit, levels.bins, information**-0.5)
    steps = rng.standard_normal((_DRAWS // 2, len(point) - 2))
    steps = np.vstack([steps, -steps]) @ np.linalg.cholesky(summit.covariance).T
    own, scatter, tails = np.split(
        model.prior.parameters(summit.framed(point[:-2] + steps)), [model.count, model.count + 1], 1
    )
    places = model.centred(levels.pivots)
    hidden = hidden_agn(tails, scatter[:, 0], places, own[:, :count].T, rng)
    # How the levels follow all the other parameters.
    moves = -(summit.mode.curvature[:count, count:-2] @ steps[:, count:].T) / information[:, None]
    rise, sky = middle + summit.shift[:count], summit.sways[:count] @ summit.sways[:count].T
    moves -= hidden.lift
    least, moved, most = np.quantile(moves, _QUANTILES, axis=1)
    scaled = moves * ((most - least) / 2 / moves.std(axis=1))[:, None]
    common = np.atleast_2d(np.cov(scaled, ddof=0)) + sky
    first = _patterns(sky, 1)
    shared = np.hstack([first, _patterns(common - first @ first.T, SHARED)])
    unlike, compared = (
        np.zeros((2, count)) if parts is None else _jackknife(summit, levels.bins, parts)
    )
    errors = np.hypot([middle - low, high - middle], [moved - least, most - moved])
    errors = np.sqrt(errors**2 + sky.diagonal() + unlike)
    doubt = confusion(float(np.average(hidden.most, weights=information)))
    centres = []
    for index, log_lx in enumerate((point[:count] + rise + moved).tolist()):
        err_lo, err_hi = errors[:, index].tolist()
        peak = Peak(status="measured", log_lx=log_lx, err_lo=err_lo, err_hi=err_hi)
        if doubt:
            limit = float(log_lx + np.median(hidden.lift[index]) + 1.645 * err_hi)
            peak = Peak(status="contaminated", limit=limit, reason=doubt)
        place = {name: float(pivot[index]) for name, pivot in levels.pivots.items()}
        centres.append(Centre(peak, place, shared[index], int(compared[index])))
    return centres


def _own_percentiles(summit: Summit, bins: Integers, widths: Floats) -> Floats:
    """The 16th, 50th and 84th of each level, about its mode, with all else at the mode."""
    model, steps = summit.model, np.outer(_SIGMAS, widths)
    points = np.tile(summit.parameters, (BATCH, 1))
    points[:, : len(widths)] += steps

    def by_bin(rows: slice) -> Floats:
        values = model.by_galaxy(points, rows).T
        return np.array([np.bincount(bins[rows], each, len(widths)) for each in values])

    values = np.sum(run_jobs(by_bin, model.chunks, jobs=model.jobs), axis=0)
    values -= steps**2 * model.prior.precision.diagonal()[: len(widths)] / 2
    chances = np.exp(values - values.max(axis=0))
    below = (chances.cumsum(axis=0) - chances / 2) / chances.sum(axis=0)
    return widths * np.array([np.interp(_QUANTILES, b, _SIGMAS) for b in below.T]).T


def _patterns(covariance: Floats, count: int) -> Floats:
    """Its leading principal components, as [bin, component]."""
    lengths, axes = np.linalg.eigh(covariance)
    patterns = (axes * np.sqrt(lengths.clip(min=0)))[:, ::-1][:, :count]
    patterns *= np.where(patterns.sum(axis=0) < 0, -1, 1)
    return np.pad(patterns, [(0, 0), (0, count - patterns.shape[1])])


def _jackknife(summit: Summit, bins: Integers, parts: Integers) -> Floats:
    """The variance that A17's jack-knife adds to each level, less what noise alone would give it.

    A level without one part is a single Newton step from that with all of them. The second row
    is the number of parts that could be left out.
    """
    model, parts = summit.model, np.unique(parts, return_inverse=True)[1]
    scores = np.hstack([model.scores(summit.parameters, rows)[1] for rows in model.chunks])
    count, size = bins.max() + 1, parts.max() + 1
    cells = bins * size + parts
    pulls, weights = (
        np.bincount(cells, each, count * size).reshape(count, size) for each in (scores, scores**2)
    )
    whole = weights.sum(axis=1, keepdims=True) + 1e-12
    pulls -= pulls.sum(axis=1, keepdims=True) * weights / whole
    rest = whole - weights + 1e-12
    usable = (weights > 0) & (rest > 0.1 * whole)  # the others could not place the peak alone
    excess = np.where(usable, (pulls**2 - weights * rest / whole) / rest**2, 0.0)
    compared = usable.sum(axis=1)
    return np.array([excess.sum(axis=1).clip(min=0) / compared.clip(min=1), compared])
