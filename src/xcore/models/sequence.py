"""Every galaxy at its own mass, redshift and SFR: a log-normal about a relation, and a tail."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, polygamma

from xcore.arrays import Floats
from xcore.inference.executors import run_jobs
from xcore.inference.priors import Prior
from xcore.kernels import _sequence
from xcore.models.locus import Locus, Rows
from xcore.models.tail import BUMP_WIDTH, BUMPS, FADE, FEW_NEAR, REACH, SPACING, TAIL_PRIOR, TILT
from xcore.physics.components import Grid

SCATTER_BOUNDS = (0.1, 0.8)

# Luminosities are resolved by narrow Gamma components, whose mean logs are these nodes.
_STEP, _ALPHA = 0.1, 50.0
_NODES = 35.0 + _STEP * np.arange(126)
GRID = Grid(_NODES - digamma(_ALPHA) / np.log(10), _ALPHA)
_OWN_VARIANCE = polygamma(1, _ALPHA) / np.log(10) ** 2 + _STEP**2 / 4  # a component and the spline
_STRAYS = 1e-4  # a share spread over all nodes, so that one odd source cannot pull the fit

# The kernel's view of the tail's trends, and of its bumps.
_TRENDS = np.kron([[1, TILT[0], 0], [0, SPACING, 0], [0, 0, 1 / _STEP]], np.eye(2))
_LAYOUT = {
    "origin": _NODES[0],
    "per_dex": 1 / _STEP,
    "first": (BUMPS[0] - _NODES[0]) / _STEP,
    "spacing": round(SPACING / _STEP),
    "start": FADE[0] / _STEP,
    "width": (FADE[1] - FADE[0]) / _STEP,
    "reach": REACH / _STEP,
    "last": len(_NODES) - 1,
}
_BUMP = np.subtract.outer(_NODES, _NODES) ** 2 / (BUMP_WIDTH**2 - _OWN_VARIANCE)
_BUMP = np.exp(-0.5 * _BUMP) * (_BUMP < 55)
_BUMP = (_BUMP / _BUMP.sum(axis=0)).astype(np.float32)
_KEPT = 250_000  # galaxies, up to which the bumps' weights are stored; that doubles the memory
_CHUNK = 4096  # galaxies per kernel call: their batch of positions stays in cache
_NUDGE = 3e-4  # well above the kernel's single precision


class Expansion(NamedTuple):
    """The log likelihood, its gradient and its Fisher information."""

    value: float
    gradient: Floats
    information: Floats


class SequenceModel:
    """The likelihood of the locus's parameters, the scatter, and `TAIL_PARAMETERS`, in order.

    The peak is that of the stars together with the AGN that do not stand out from them. ``sharp``
    is W on `GRID`, with its rows scaled.

    Attributes
    ----------
    count
        Of the locus's parameters, and so the index of the scatter.
    odds
        Where the bumps' ln odds are among the parameters.
    multiples
        How many galaxies each one stands for.
    """

    def __init__(self, sharp: Floats, locus: Locus, jobs: int | None) -> None:
        self.locus, self.count, self.jobs = locus, len(locus.start), jobs
        self.prior = Prior.joining(locus.prior, Prior.uniform(*SCATTER_BOUNDS), TAIL_PRIOR)
        self.odds = slice(self.count + 1, self.count + 1 + len(BUMPS))
        self._middle = _places(locus.variables.means).mean(axis=0)
        strays = sharp.mean(axis=1) * _STRAYS / (1 - _STRAYS)
        self.covariates = np.column_stack([self.centred(locus.variables.means), strays])
        self._take(sharp)
        self.multiples: Floats = np.ones(len(sharp))
        self._cost = 1 / (FEW_NEAR * len(sharp))

    def _take(self, sharp: Floats) -> None:
        self.sharp = sharp
        self._broad: dict[tuple[int, int], Floats] = {}
        self._latest: tuple[Floats, Expansion] | None = None

    def __len__(self) -> int:
        return len(self.sharp)

    def centred(self, columns: dict[str, Floats]) -> Floats:
        """What the tail's trends multiply, as [galaxy, 2]."""
        return _places(columns) - self._middle

    def _arguments(
        self, tails: Floats, log_lx: Floats, rows: slice
    ) -> tuple[Floats, Floats, Floats, dict[str, float], Floats]:
        """The kernels' first, for one batch of ``tails`` [parameter, point]."""
        covariates = self.covariates[rows]
        values = np.empty((len(covariates), _sequence.BATCH))
        values[:] = log_lx
        odds = np.exp(tails[:-6].clip(-30, 10)).astype(np.float32, order="C")
        return covariates, odds, (_TRENDS @ tails[-6:]).astype(np.float32), _LAYOUT, values

    def _kernel(self, tails: Floats, log_lx: Floats, variance: Floats, rows: slice) -> Floats:
        arguments = self._arguments(tails, log_lx, rows)
        variance = ((variance - _OWN_VARIANCE) / _STEP**2).astype(np.float32, order="C")
        if (broad := self._broad.get(key := (rows.start, rows.stop))) is None:
            broad = self.sharp[rows] @ _BUMP
            if len(self) <= _KEPT:
                self._broad[key] = broad
        _sequence.ln_likelihoods(*arguments, self.sharp[rows], broad, variance, self._cost)
        return arguments[-1]

    def by_galaxy(self, points: Floats, rows: slice) -> Floats:
        """ln likelihood, less a constant, as [galaxy, point], for up to one batch of points."""
        batch = _batch(points)
        log_lx, variance = self.locus(batch[: self.count], rows)
        variance = variance + batch[self.count] ** 2
        return self._kernel(batch[self.count + 1 :], log_lx, variance, rows)[:, : len(points)]

    def ln_likelihood(self, points: Floats) -> Floats:
        """At each row of parameters, without the scales of the rows of W."""
        return self._total(run_jobs(partial(self._sum, points), self.chunks, jobs=self.jobs))

    def _total(self, sums: Sequence[Floats]) -> Floats:
        return np.fmax(np.sum(sums, axis=0) + self.multiples.sum() * np.log1p(-_STRAYS), -np.inf)

    def _sum(self, points: Floats, rows: slice) -> Floats:
        batches = np.split(points, range(_sequence.BATCH, len(points), _sequence.BATCH))
        return np.concatenate([self.multiples[rows] @ self.by_galaxy(b, rows) for b in batches])

    def expansion(self, point: Floats, *further: Floats) -> Expansion:
        """At one point. The latest is remembered.

        ``further`` is the derivatives of each galaxy's probability in more parameters, and the ln
        scales of the rows of W.
        """
        if not further and self._latest and np.array_equal(point, self._latest[0]):
            return self._latest[1]

        def sums(rows: slice) -> tuple[Floats, Floats, Floats]:
            values, _, scores = self.scores(point, rows)
            if further:
                slopes, ln_scales = (each[rows] for each in further)
                ln_chances = (values + ln_scales).clip(min=-60)
                scores = np.hstack([scores, slopes * np.exp(-ln_chances)[:, None]])
            root = np.sqrt(self.multiples[rows])
            scores *= root[:, None]
            return self.multiples[rows] @ values, root @ scores, scores.T @ scores

        values, *parts = zip(*run_jobs(sums, self.chunks, jobs=self.jobs), strict=True)
        found = Expansion(float(self._total(values)), *map(sum, parts))
        own = slice(len(point))
        self._latest = point, Expansion(found[0], found[1][own], found[2][own, own])
        return found

    def scores(self, point: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        """Each galaxy's ln likelihood, and its derivatives in its own peak and in the parameters.

        One batch holds them all: the point, and nudges to the peak, its variance and the tail.
        """
        own, scatter = point[: self.count], point[self.count]
        nudges = _NUDGE * np.eye(_sequence.BATCH - 1, _sequence.BATCH, 1)
        nudges[1] *= 2 * scatter
        log_lx, variance = self.locus(own[:, None], rows)
        tails, variance = point[self.count + 1 :, None] + nudges[2:], variance + scatter**2
        values = self._kernel(tails, log_lx + nudges[0], variance + nudges[1], rows)
        scores = (values[:, 1:] - values[:, :1]) / _NUDGE
        by_mean, by_variance = self.locus.slopes(own, rows)
        by_own = scores[:, :1] * by_mean
        if self.locus.variables.spreads:
            by_own += scores[:, 1:2] / (2 * scatter) * by_variance
        return values[:, 0], scores[:, 0], np.hstack([by_own, scores[:, 1:]])

    def parts(self, point: Floats) -> tuple[Floats, Floats]:
        """The probability and the centre of the peak and of each bump, as [galaxy, 1 + bump]."""
        shares, nodes = np.empty((2, len(self), 1 + len(BUMPS)))
        tails = _batch(point[None, self.count + 1 :])
        for rows in self.chunks:
            log_lx = self.locus(point[: self.count, None], rows)[0]
            _sequence.population(*self._arguments(tails, log_lx, rows), shares[rows], nodes[rows])
        return shares, _NODES[0] + _STEP * nodes

    def luminosities(self, point: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        """Endless draws of every galaxy's L_X, from the population that ``point`` describes."""
        shares, centres = self.parts(point)
        width = np.sqrt(self.locus(point[: self.count, None])[1][:, 0] + point[self.count] ** 2)
        cumulative, rows = shares.cumsum(axis=1)[:, :-1], np.arange(len(shares))
        while True:
            chance, part = rng.random(len(rows)), np.zeros(len(rows), int)
            tail = chance > cumulative[:, 0]
            part[tail] = (cumulative[tail] < chance[tail, None]).sum(axis=1)
            spread = np.where(tail, BUMP_WIDTH, width)
            yield 10 ** np.minimum(rng.normal(centres[rows, part], spread), _NODES[-1])

    def among(self, rows: Rows, multiples: Floats | float = 1.0) -> Self:
        """The model of some of the galaxies, each of which stands for a multiple of itself."""
        some = copy(self)
        some._take(np.ascontiguousarray(self.sharp[rows]))
        some.covariates = np.ascontiguousarray(self.covariates[rows])
        some.locus, some.multiples = self.locus.among(rows), multiples * self.multiples[rows]
        return some

    def evenly(self, most: int) -> slice:
        """The rows of a `thinned` model."""
        return slice(None, None, -(-len(self) // most))

    def thinned(self, most: int) -> Self:
        """The model of a sample of at most this many of the galaxies, evenly chosen."""
        if len(self) <= most:
            return self
        thin = self.among(self.evenly(most))
        thin._cost = self._cost * len(self) / len(thin)
        return thin

    @property
    def chunks(self) -> list[slice]:
        size = -(-len(self) // -(-len(self) // _CHUNK))  # even, so that threads finish together
        return [slice(start, start + size) for start in range(0, len(self), size)]


def _places(columns: dict[str, Floats]) -> Floats:
    return np.column_stack([columns["log_mass"], np.log10(1 + columns["z"])])


def _batch(points: Floats) -> Floats:
    """Up to one batch of points, repeated to fill it, as [parameter, point]."""
    return np.ascontiguousarray(points[np.arange(_sequence.BATCH) % len(points)].T)
