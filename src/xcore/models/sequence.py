"""Every galaxy at its own mass, redshift and SFR: a log-normal about a relation, and a tail."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import digamma, polygamma

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.inference.executors import run_jobs
from xcore.inference.priors import Prior
from xcore.kernels import _sequence
from xcore.physics.components import Grid
from xcore.physics.relations import Relation

SCATTER_BOUNDS = (0.1, 0.8)

# Luminosities are resolved by narrow Gamma components, whose mean logs are these nodes.
_STEP, _ALPHA = 0.1, 50.0
_NODES = 35.0 + _STEP * np.arange(126)
GRID = Grid(_NODES - digamma(_ALPHA) / np.log(10), _ALPHA)
_OWN_VARIANCE = polygamma(1, _ALPHA) / np.log(10) ** 2 + _STEP**2 / 4  # a component and the spline

# The tail is a row of log-normal bumps that moves with mass and redshift at rates of its own. Were
# it tied to the sequence, the AGN's trends would drag the sequence along.
_SPACING, _BUMP_WIDTH = 0.3, 0.18
_BUMPS = 39.5 + _SPACING * np.arange(21)
# A bump comes to stand out between these distances above the sequence.
_FADE = (-0.3, 0.7)
# AGN that do not stand out still brighten their hosts, by log(1 + 10^Δ) ≈ (Δ + r)² / 4r dex. Only
# galaxies with a fainter sequence show how common they are, so the prior holds them few: it falls
# by e for each _FEW_HIDDEN of the sample that they make up.
_REACH, _FEW_HIDDEN = 1.3, 0.03
_CONFUSION = 0.1
_STRAYS = 1e-4  # a share spread over all nodes, so that one odd source cannot pull the fit

# Each bump's ln odds against the peak; then how the odds, their tilt per dex about 10^42.5 erg/s,
# and the bumps' positions change with log M and with log(1 + z).
TAIL_PARAMETERS = (
    *(f"ln_odds_{bump:.1f}" for bump in _BUMPS),
    *(f"{term}_by_{x}" for term in ("odds", "tilt", "shift") for x in ("mass", "z")),
)
_TILT = _BUMPS - 42.5
# The kernel's view of those trends, and of the bumps.
_TRENDS = np.kron([[1, _TILT[0], 0], [0, _SPACING, 0], [0, 0, 1 / _STEP]], np.eye(2))
_LAYOUT = {
    "origin": _NODES[0],
    "per_dex": 1 / _STEP,
    "first": (_BUMPS[0] - _NODES[0]) / _STEP,
    "spacing": round(_SPACING / _STEP),
    "start": _FADE[0] / _STEP,
    "width": (_FADE[1] - _FADE[0]) / _STEP,
    "reach": _REACH / _STEP,
    "last": len(_NODES) - 1,
}
# The prior is normal. The ln odds walk out from about 1 % at 10^42.5 erg/s, falling above it.
_shared_dex = np.minimum.outer(abs(_TILT), abs(_TILT)) * (np.outer(_TILT, _TILT) > 0)
TAIL_MEAN = np.append(np.log(0.01) - _TILT.clip(min=0), [0, 0, 0, 0, 0.5, 0.5])
_variances = 1.5**2 + 1.2**2 * _shared_dex, np.diag(np.square([1.5, 4.0, 0.7, 2.0, 0.5, 2.0]))
_TAIL_PRIOR = Prior.gaussian(TAIL_MEAN, np.linalg.inv(block_diag(*_variances)))

_CHUNK = 4096  # galaxies per kernel call: their batch of positions stays in cache


class SequenceModel:
    """The likelihood of the relation's parameters, the scatter, and `TAIL_PARAMETERS`, in order.

    Each galaxy has a θ of its own, so nothing can be compressed. ``sharp`` is W on `GRID`, with its
    rows scaled, and ``columns`` holds ``log_mass``, ``z`` and whatever else the relation needs.
    """

    def __init__(
        self, sharp: Floats, columns: dict[str, Floats], relation: Relation, jobs: int | None
    ) -> None:
        self.relation, self.jobs = relation, jobs
        self.box = np.vstack([relation.box(), SCATTER_BOUNDS])
        self.prior = Prior.joining(Prior.uniform(*self.box.T), _TAIL_PRIOR)
        self.columns = {name: columns[name][:, None] for name in relation.inputs}
        self.covariates = np.zeros((len(sharp), 3))
        self.covariates[:, 0], self.covariates[:, 1] = (
            columns["log_mass"],
            np.log10(1 + columns["z"]),
        )
        self.covariates -= self.covariates.mean(axis=0)
        bump = np.subtract.outer(_NODES, _NODES) ** 2 / (_BUMP_WIDTH**2 - _OWN_VARIANCE)
        bump = np.exp(-0.5 * bump) * (bump < 55)
        self.sharp, self.broad = sharp, sharp @ (bump / bump.sum(axis=0)).astype(np.float32)
        self.covariates[:, 2] = sharp.mean(axis=1) * _STRAYS / (1 - _STRAYS)

    def _batch(
        self, points: Floats, rows: slice
    ) -> tuple[Floats, Floats, Floats, dict[str, float], Floats]:
        """The kernels' first arguments for up to one batch of points. The last is the sequence."""
        batch = np.ascontiguousarray(np.resize(points, (_sequence.BATCH, points.shape[1])).T)
        count, covariates = len(self.box), self.covariates[rows]
        log_lx = np.empty((len(covariates), _sequence.BATCH))
        log_lx[:] = self.sequence(batch[: count - 1], rows)
        odds = np.exp(batch[count:-6].clip(-30, 10)).astype(np.float32)
        return covariates, odds, _TRENDS @ batch[-6:], _LAYOUT, log_lx

    def by_galaxy(self, points: Floats, rows: slice) -> Floats:
        """ln likelihood, less a constant, as [galaxy, point], for up to one batch of points."""
        scatter = np.resize(points[:, len(self.box) - 1], _sequence.BATCH)
        width = np.sqrt(np.maximum(scatter**2 - _OWN_VARIANCE, 1e-4)) / _STEP
        distance = np.minimum(np.arange(2 + 4.5 * width.max())[:, None] / width, 7)
        profile = np.exp(-0.5 * distance**2)
        profile = (profile / (2 * profile.sum(axis=0) - 1)).astype(np.float32)
        batch, cost = self._batch(points, rows), 1 / (_FEW_HIDDEN * len(self.sharp))
        _sequence.ln_likelihoods(*batch, self.sharp[rows], self.broad[rows], profile, cost)
        return batch[-1][:, : len(points)]

    def sequence(self, parameters: Floats, rows: slice = slice(None)) -> Floats:
        """The relation as [galaxy, point], for ``parameters`` [parameter, point]."""
        return self.relation.function(*parameters, **{n: c[rows] for n, c in self.columns.items()})

    def ln_likelihood(self, points: Floats) -> Floats:
        """At each row of parameters, without the scales of the rows of W."""
        sums = run_jobs(partial(self._sum, points), self.chunks, jobs=self.jobs)
        return np.fmax(np.sum(sums, axis=0) + len(self.sharp) * np.log1p(-_STRAYS), -np.inf)

    def _sum(self, points: Floats, rows: slice) -> Floats:
        batches = np.split(points, range(_sequence.BATCH, len(points), _sequence.BATCH))
        return np.concatenate([self.by_galaxy(batch, rows).sum(axis=0) for batch in batches])

    def derivatives(self, point: Floats, *further: Floats) -> tuple[Floats, Floats]:
        """The gradient of the log likelihood, and its Fisher information.

        ``further`` is the derivatives of each galaxy's probability in more parameters, and the ln
        scales of the rows of W.
        """
        parts = run_jobs(partial(self._scores, point, further), self.chunks, jobs=self.jobs)
        gradient, information = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        return gradient, information

    def _scores(
        self, point: Floats, further: tuple[Floats, ...], rows: slice
    ) -> tuple[Floats, Floats]:
        nudge = 3e-4  # well above the kernel's single precision
        points = point + nudge * np.eye(len(point) + 1, len(point), -1)
        batches = np.split(points, range(_sequence.BATCH, len(points), _sequence.BATCH))
        values = np.hstack([self.by_galaxy(batch, rows) for batch in batches])
        scores = (values[:, 1:] - values[:, :1]) / nudge
        if further:
            slopes, ln_scales = (each[rows] for each in further)
            ln_chances = (values[:, 0] + ln_scales).clip(min=-60)
            scores = np.hstack([scores, slopes * np.exp(-ln_chances)[:, None]])
        return scores.sum(axis=0), scores.T @ scores

    def parts(self, point: Floats) -> tuple[Floats, Floats]:
        """The probability and the centre of the peak and of each bump, as [galaxy, 1 + bump]."""
        shares, nodes = np.empty((2, len(self.sharp), 1 + len(_BUMPS)))
        for rows in self.chunks:
            _sequence.population(*self._batch(point[None], rows), shares[rows], nodes[rows])
        return shares, _NODES[0] + _STEP * nodes

    def slopes(self, values: Floats, rows: slice) -> Floats:
        """The relation's derivatives at its parameters ``values``, as [galaxy, parameter]."""
        nudged = values[:, None] + 1e-4 * np.eye(len(values), len(values) + 1, 1)
        with np.errstate(all="ignore"):
            sequences = self.sequence(nudged, rows)
        if not np.isfinite(sequences).all():
            raise InputError(f"{self.relation.name} is not finite at {values}.")
        return (sequences[:, 1:] - sequences[:, :1]) / 1e-4

    def confusion(self, point: Floats) -> Floats:
        """The systematic error of the relation's parameters and of the scatter, with signs.

        No tail can be sure of AGN that are within 1 dex of their hosts' luminosity. Simulations
        show that they leave log L_X uncertain by about 0.1 dex times their share of the galaxies.
        A wider scatter can also swallow them whole, so for it that share counts as at least 20 %.
        """
        count, some = len(self.box) - 1, slice(None, None, 1 + len(self.sharp) // 5000)
        odds, above = self._odds(point, some)
        close = (odds * (1.5 - np.abs(above)).clip(0, 1)).sum(axis=1) / (1 + odds.sum(axis=1))
        projection = np.linalg.pinv(self.slopes(point[:count], some), rcond=1e-6)
        shift = projection @ (_CONFUSION * close)
        # Their trends are uncertain too, so half of it may lie along any parameter.
        loose = _CONFUSION / 2 * close.mean() * np.sqrt(len(close) * (projection**2).sum(axis=1))
        shift = np.copysign(np.hypot(shift, loose), shift)
        return np.append(shift, _CONFUSION * max(close.mean(), 0.2))

    def _odds(self, point: Floats, rows: slice) -> tuple[Floats, Floats]:
        """Each bump's odds and its height above the sequence, as [galaxy, bump]."""
        count = len(self.box)
        level, tilt, shift = point[-6:].reshape(3, 2) @ self.covariates[rows, :2].T
        above = _BUMPS + shift[:, None] - self.sequence(point[: count - 1, None], rows)
        return np.exp(point[count:-6] + level[:, None] + np.outer(tilt, _TILT)), above

    def luminosities(self, point: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        """Endless draws of every galaxy's L_X, from the population that ``point`` describes."""
        shares, centres = self.parts(point)
        cumulative, rows = shares.cumsum(axis=1)[:, :-1], np.arange(len(shares))
        while True:
            chance, part = rng.random(len(rows)), np.zeros(len(rows), int)
            tail = chance > cumulative[:, 0]
            part[tail] = (cumulative[tail] < chance[tail, None]).sum(axis=1)
            spread = np.where(tail, _BUMP_WIDTH, point[len(self.box) - 1])
            yield 10 ** np.minimum(rng.normal(centres[rows, part], spread), _NODES[-1])

    def thinned(self, most: int) -> Self:
        """The model of at most this many of the galaxies, evenly chosen: a cheap guide."""
        thin, rows = copy(self), slice(None, None, -(-len(self.sharp) // most))
        thin.sharp, thin.broad = self.sharp[rows].copy(), self.broad[rows].copy()
        thin.covariates = self.covariates[rows].copy()
        thin.columns = {name: column[rows] for name, column in self.columns.items()}
        return thin

    @property
    def chunks(self) -> list[slice]:
        return [slice(start, start + _CHUNK) for start in range(0, len(self.sharp), _CHUNK)]
