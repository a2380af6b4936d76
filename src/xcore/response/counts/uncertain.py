"""Each galaxy's gain as a probability distribution, from the errors of its redshift and mass.

Every error, PDF, sample and map is taken as the probability of the true value.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.data.hosts import Cells, Hosts
from xcore.physics.cosmology import MAX_REDSHIFT
from xcore.response.counts.apertures import GAIN_STEP

_SIGMAS = np.linspace(-3.5, 3.5, 15)
_NEAREST = 0.01  # a photometric redshift is taken to be at least this: the flux diverges at 0
_NEGLIGIBLE = 1e-5  # a node with no more probability than this, in any galaxy, is dropped
_POINTS = 1 << 20  # of samples and maps, at a time


class Spread(NamedTuple):
    """For each galaxy, the probabilities of logarithms 0.1 dex apart, from ``first`` × 0.1 up."""

    shares: Floats
    first: int

    @classmethod
    def of(cls, logs: Floats, chances: Floats) -> Spread:
        """Each row's points, shared between the two nearest nodes so that their mean is kept."""
        points = logs / GAIN_STEP
        first = int(np.floor(points.min()))
        points -= first
        cell = points.astype(np.intp)
        size, upper = cell.max() + 2, chances / chances.sum(axis=1, keepdims=True)
        lower = upper * (1 - (points - cell))
        cell = (cell + size * np.arange(len(points))[:, None]).ravel()
        shares = np.bincount(cell, lower.ravel(), len(points) * size)
        shares += np.bincount(cell + 1, (upper - lower).ravel(), len(points) * size)
        return cls(shares.reshape(-1, size).astype(np.float32), first)

    @classmethod
    def at(cls, logs: Floats) -> Spread:
        return cls.of(logs[:, None], np.ones((len(logs), 1)))

    def replacing(self, parts: Iterable[tuple[Integers, Spread]]) -> Spread:
        """With some rows taken from other spreads."""
        if not (parts := list(parts)):
            return self
        spreads = [self, *(spread for _, spread in parts)]
        first = min(spread.first for spread in spreads)
        size = max(spread.first + spread.shares.shape[1] for spread in spreads) - first
        shares = np.zeros((len(self.shares), size), np.float32)
        shares[:, self.first - first :][:, : self.shares.shape[1]] = self.shares
        for rows, part in parts:
            shares[rows] = 0.0
            shares[:, part.first - first :][rows, : part.shares.shape[1]] = part.shares
        return Spread(shares, first)

    def blurred(self, widths: Floats, offsets: list[tuple[Integers, Spread]]) -> Spread:
        """Convolved with normals of these widths, and in some rows with other spreads too."""
        if not (widths.any() or offsets):
            return self
        margin = int(np.ceil(4 * widths.max() / GAIN_STEP))
        kernel = Spread(np.ones((len(widths), 1), np.float32), 0).replacing(offsets)
        shares = np.pad(self.shares, [(0, 0), (margin, margin + kernel.shares.shape[1] - 1)])
        size = shares.shape[1]
        damping = np.outer(widths / GAIN_STEP, 2 * np.pi * np.fft.rfftfreq(size)) ** 2
        spectrum = np.fft.rfft(shares) * np.exp(-damping / 2)
        if offsets:
            spectrum *= np.fft.rfft(kernel.shares, size)
        return Spread(np.fft.irfft(spectrum, size).clip(min=0), self.first + kernel.first - margin)

    def trimmed(self) -> Spread:
        shares = np.where(self.shares < _NEGLIGIBLE, 0, self.shares)
        low, high = np.flatnonzero(shares.any(axis=0))[[0, -1]]
        shares = shares[:, low : high + 1]
        shares /= shares.sum(axis=1, keepdims=True)
        return Spread(shares.astype(np.float32, order="C"), self.first + int(low))


def is_exact(hosts: Hosts, *, with_mass: bool) -> bool:
    """Whether the table gives no errors of redshift nor, ``with_mass``, of mass."""
    measured = [hosts.z, hosts.log_mass] if with_mass else [hosts.z]
    tabulated = any(group.redshifts or (with_mass and group.masses) for group in hosts.groups)
    return not (tabulated or any(m.below.any() or m.above.any() for m in measured))


def redshift_spread(hosts: Hosts, log_flux: Callable[[Floats], Floats], slope: Floats) -> Spread:
    """Of ``log_flux`` at each galaxy's true redshift.

    Where its mass depends on the redshift, ``slope`` times the error of its log mass is added.
    """
    z = hosts.adopted_z
    spread, parts = Spread.at(log_flux(z)), []
    uncertain = (hosts.z.below > 0) | (hosts.z.above > 0)
    for group in hosts.groups:
        if not (cells := group.redshifts):
            continue
        uncertain[group.rows] = False
        masses = group.masses if group.joint and slope.any() else None
        if cells.nodes is not None and not masses:
            onto = Spread.at(log_flux(cells.nodes.clip(_NEAREST, MAX_REDSHIFT)))
            parts.append((group.rows, Spread(cells.probability[:, 0] @ onto.shares, onto.first)))
            continue
        for some in _chunks(masses or cells):
            rows, chances = group.rows[some], cells.probability[some, 0, :, None]
            logs = log_flux(_values(cells, some).clip(_NEAREST, MAX_REDSHIFT)).transpose(0, 2, 1)
            if masses:
                errors = _values(masses, some) - hosts.adopted_log_mass[rows, None, None]
                logs = logs + slope[rows, None, None] * errors
                chances = chances * masses.probability[some]
            parts.append((rows, _tabulated(logs, chances)))
    if len(rows := np.flatnonzero(uncertain)):
        offsets, chances = _split_normal(hosts.z.below[rows], hosts.z.above[rows])
        redshifts, nearest = z[rows, None] + offsets, np.minimum(z[rows], _NEAREST)[:, None]
        points = log_flux(redshifts.clip(nearest, MAX_REDSHIFT))
        parts.append((rows, Spread.of(points, chances * (redshifts >= nearest))))
    return spread.replacing(parts)


def with_mass_errors(spread: Spread, hosts: Hosts, scatter: float) -> Spread:
    """Blurred by a normal ``scatter``, and by each error of log mass that is its own.

    That of a mass that depends on the redshift is in `redshift_spread`.
    """
    below, above, parts = np.array(hosts.log_mass.below), np.array(hosts.log_mass.above), []
    for group in hosts.groups:
        if not (cells := group.masses):
            continue
        below[group.rows] = above[group.rows] = 0.0
        for some in () if group.joint else _chunks(cells):
            errors = _values(cells, some) - hosts.adopted_log_mass[group.rows[some], None, None]
            parts.append((group.rows[some], _tabulated(errors, cells.probability[some])))
    if len(rows := np.flatnonzero(below != above)):
        parts.append((rows, Spread.of(*_split_normal(below[rows], above[rows]))))
    return spread.blurred(np.hypot(below * (below == above), scatter), parts)


def _split_normal(below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """Offsets from each value, and their chances."""
    below, above, normal = below[:, None], above[:, None], np.exp(-(_SIGMAS**2) / 2)
    if np.array_equal(below, above):
        return below * _SIGMAS, normal[None]
    widths = (above + below) / 2 + (above - below) / 2 * np.sign(_SIGMAS)
    return widths * _SIGMAS, widths * normal


def _chunks(cells: Cells) -> Iterator[slice]:
    count, *shape = cells.probability.shape
    step = 1 + _POINTS // int(np.prod(shape))
    return (slice(start, start + step) for start in range(0, count, step))


def _values(cells: Cells, some: slice) -> Floats:
    return cells.low[some] if cells.nodes is None else cells.nodes[None, None]


def _tabulated(logs: Floats, chances: Floats) -> Spread:
    """Points of no chance, such as blank samples, must not widen the spread."""
    logs = np.broadcast_to(logs, chances.shape).reshape(len(chances), -1)
    chances = chances.reshape(len(chances), -1)
    likeliest = np.take_along_axis(logs, chances.argmax(axis=1)[:, None], axis=1)
    return Spread.of(np.where(chances > 0, logs, likeliest), chances)
