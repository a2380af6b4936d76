"""Groups of galaxies that are so alike that they share one distribution, and where they lie."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter

from xcore.arrays import Floats, Integers
from xcore.data.galaxies import Galaxies
from xcore.errors import InputError
from xcore.population.effects import Effect, effect_functions

# Standard deviations within a cell that change a typical duty cycle by under 0.005 dex: of log
# mass, of ln(1 + z), and of a numeric column in its own.
_NARROW = (0.08, 0.04, 0.2)
# A cell's are under a third of the sample's too: between two cells, the surface could swing unseen.
_FINER = 3
_MOST_KINDS = 60
_MASS_EDGES, _Z_EDGES = np.linspace(5, 13, 81), np.linspace(0, 2.4, 61)  # the second of ln(1 + z)
_NEARBY = 5  # of those bins, along each axis


@dataclass(frozen=True, eq=False)
class Cells:
    """Each cell's ``members``, and their mean ``log_mass``, ``z`` and functions of the effects."""

    members: list[Integers]
    log_mass: Floats
    z: Floats
    effects: Floats

    @classmethod
    def of(cls, galaxies: Galaxies, effects: Sequence[Effect], most: int) -> Self:
        """Divide the widest cell until there are ``most``, or all are narrow. No class is mixed."""
        values = [effect.values(galaxies) for effect in effects]
        functions = effect_functions(effects, values, len(galaxies))
        axes = [galaxies["log_mass"], np.log1p(galaxies["z"])]
        axes += [e.scaled(v) for e, v in zip(effects, values, strict=True) if e.limits]
        widths = np.append(_NARROW[:2], np.full(len(axes) - 2, _NARROW[2]))
        widths = (np.std(axes, axis=1) / _FINER).clip(widths / 4, widths)
        places, order = np.array(axes) / widths[:, None], count()

        def entry(rows: Integers) -> tuple[float, int, int, Integers]:
            spread = places[:, rows[:: 1 + len(rows) // 2000]].var(axis=1)
            urgency = spread.max() * len(rows) ** (1 / 3) * (spread.max() > 1 and len(rows) > 40)
            return -urgency, next(order), int(spread.argmax()), rows

        kind = kinds_of(effects, values, len(galaxies))[1]
        heap = sorted(entry(np.flatnonzero(kind == each)) for each in range(kind.max() + 1))
        most += 4 * len(heap)
        while heap[0][0] < 0 and len(heap) < most:
            *_, axis, rows = heapq.heappop(heap)
            lower = places[axis, rows] < places[axis, rows].mean()
            for half in rows[lower], rows[~lower]:
                heapq.heappush(heap, entry(half))
        members = [rows for *_, rows in heap]
        log_mass, ln_z = (np.array([axis[rows].mean() for rows in members]) for axis in axes[:2])
        means = np.array([functions[rows].mean(axis=0) for rows in members])
        return cls(members, log_mass, np.expm1(ln_z), means)


def kinds_of(
    effects: Sequence[Effect], values: list[np.ndarray], size: int
) -> tuple[Integers, Integers]:
    """The combinations of classes that occur, as [kind, column of classes], and each galaxy's."""
    classed = [(e, v) for e, v in zip(effects, values, strict=True) if not e.limits]
    if not classed:
        return np.zeros((1, 0), int), np.zeros(size, int)
    shape = [len(effect.levels) for effect, _ in classed]
    found, kind = np.unique(
        np.ravel_multi_index([e.places(v) for e, v in classed], shape), return_inverse=True
    )
    if len(found) > _MOST_KINDS:
        raise InputError(
            f"These columns make {len(found)} kinds of galaxy; the limit is {_MOST_KINDS}."
        )
    return np.transpose(np.unravel_index(found, shape)), kind


@dataclass(frozen=True, eq=False)
class Census:
    """How many objects lie near each mass and redshift.

    Attributes
    ----------
    kinds
        As `kinds_of` gives them.
    galaxies, sources
        Numbers in fine bins, as [kind, mass, z] and [mass, z].
    sums
        Of the galaxies' values in each numeric column, as [column, mass, z].
    """

    kinds: Integers
    galaxies: Floats
    sources: Floats
    sums: Floats

    @classmethod
    def of(cls, galaxies: Galaxies | None, effects: Sequence[Effect], sources: Floats) -> Self:
        """``sources`` is the log masses and the redshifts of those of any surveys."""
        found = _histogram(*sources[:, np.isfinite(sources).all(axis=0)])
        if galaxies is None:
            return cls(np.zeros((1, 0), int), 0 * found[None], found, np.zeros((0, *found.shape)))
        values, places = (
            [e.values(galaxies) for e in effects],
            (galaxies["log_mass"], galaxies["z"]),
        )
        kinds, kind = kinds_of(effects, values, len(galaxies))
        numbers = [_histogram(*places, 1.0 * (kind == each)) for each in range(len(kinds))]
        sums = [_histogram(*places, v) for e, v in zip(effects, values, strict=True) if e.limits]
        return cls(kinds, np.array(numbers), found, np.reshape(sums, (-1, *found.shape)))

    @property
    def overall(self) -> Floats:
        """Each kind's share of all the galaxies."""
        numbers = self.galaxies.sum(axis=(1, 2)) + 1e-9
        return numbers / numbers.sum()

    def local(
        self, effects: Sequence[Effect], log_mass: Floats, z: Floats
    ) -> tuple[Floats, Floats, dict[str, np.ndarray]]:
        """Within 0.25 dex and 10 % in 1 + z of each place: the galaxies of each kind, the sources,
        and the mean of each numeric column."""
        box, bins = (1, _NEARBY, _NEARBY), _bins(log_mass, z)
        galaxies, sources, sums = (
            _NEARBY**2 * uniform_filter(each, box, mode="constant")[:, *bins]
            for each in (self.galaxies, self.sources[None], self.sums)
        )
        numeric, total = [effect for effect in effects if effect.limits], galaxies.sum(axis=0)
        means = {
            effect.column: (own + float(effect.levels[0])) / (total + 1)
            for effect, own in zip(numeric, sums, strict=True)
        }
        return galaxies.round(6), sources[0].round(6), means

    def mean_functions(self, effects: Sequence[Effect], log_mass: Floats, z: Floats) -> Floats:
        """Those of the effects, over the galaxies near each place."""
        numbers, _, means = self.local(effects, log_mass, z)
        shares, kinds = (
            (numbers + self.overall[:, None]) / (numbers.sum(axis=0) + 1),
            iter(self.kinds.T),
        )
        columns = (
            e.functions(means[e.column])
            if e.limits
            else shares.T @ np.eye(len(e.levels))[next(kinds), 1:]
            for e in effects
        )
        return np.hstack([np.empty((len(z), 0)), *columns])

    def places(self) -> tuple[Floats, Floats, Floats]:
        """The log mass, redshift and number of objects of each coarse bin that holds any."""
        numbers = self.galaxies.sum(axis=0) + self.sources
        rows, columns = np.nonzero(numbers)
        coarse = np.unique(rows // 4 * numbers.shape[1] + columns // 4, return_inverse=True)[1]
        weights = numbers[rows, columns]
        totals = np.bincount(coarse, weights)
        log_mass, ln_z = (
            np.bincount(coarse, weights * (edges[index] + edges[index + 1]) / 2) / totals
            for edges, index in ((_MASS_EDGES, rows), (_Z_EDGES, columns))
        )
        return log_mass, np.expm1(ln_z), totals


def _bins(log_mass: Floats, z: Floats) -> tuple[Integers, Integers]:
    return np.searchsorted(_MASS_EDGES[1:-1], log_mass), np.searchsorted(
        _Z_EDGES[1:-1], np.log1p(z)
    )


def _histogram(log_mass: Floats, z: Floats, weights: Floats | None = None) -> Floats:
    shape = len(_MASS_EDGES) - 1, len(_Z_EDGES) - 1
    flat = np.ravel_multi_index(_bins(log_mass, z), shape)
    return np.bincount(flat, weights, shape[0] * shape[1]).reshape(shape).astype(float)
