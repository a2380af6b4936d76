"""The distribution of some true values over a population, from measurements that have errors.

It is a mixture of normals, deconvolved as by Bovy, Hogg & Roweis (2011). The fields share its
components but not their weights, since each reaches down to another mass.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from xcore.arrays import Floats, Integers

_MOST_COMPONENTS, _EACH = 32, 150  # and the galaxies that one needs
_ROUNDS = 40
_NARROWEST = 0.03  # of the population's width, in any direction
_CHUNK = 2048


class Measurements(NamedTuple):
    """Values and their independent normal errors as [variable, galaxy], and each one's field."""

    values: Floats
    errors: Floats
    field: Integers

    def among(self, rows: slice | np.ndarray) -> Measurements:
        return Measurements(self.values[:, rows], self.errors[:, rows], self.field[rows])

    def at_most(self, count: int) -> Measurements:
        return self.among(slice(None, None, -(-len(self.field) // count)))


@dataclass(frozen=True, eq=False)
class Population:
    """``weights`` are [component, field], and the others end with the component's axis."""

    weights: Floats
    means: Floats
    covariances: Floats

    @classmethod
    def fitted(cls, seen: Measurements, fields: int) -> Self:
        """By expectation and maximisation, from cells that hold equal numbers of galaxies."""
        (size, count), values = seen.values.shape, seen.values
        members = np.eye(fields, dtype=np.float32)[seen.field]
        scale = np.hypot(values.std(axis=1), 1e-3)
        scales, centre = np.outer(scale, scale), values.mean(axis=1, keepdims=True)
        centred = values - centre
        products = centred[:, None] * centred - np.eye(size)[..., None] * seen.errors**2
        moments = np.vstack([centred, products.reshape(-1, count)]).astype(np.float32)
        cells = _cells(centred, int(np.log2(np.clip(count / _EACH, 1, _MOST_COMPONENTS))))
        chances = np.eye(cells.max() + 1, dtype=np.float32)[:, cells]
        for _ in range(_ROUNDS):
            totals = chances.sum(axis=1) + 1e-6
            means, squares = np.split(moments @ chances.T / totals, [size])
            spreads = squares.reshape(size, size, -1) - means[:, None] * means
            lengths, axes = np.linalg.eigh(spreads.T / scales)
            spreads = (axes * lengths.clip(min=_NARROWEST**2)[:, None] @ axes.mT * scales).T
            # A small field leans on the others, as if it had 20 more galaxies like them.
            weights = chances @ members + 20 * totals[:, None] / count
            population = cls(weights / weights.sum(axis=0), means + centre, spreads)
            parts = [population._update(part, False)[0] for part in _chunks(seen)]
            chances = np.hstack(parts)
        return population

    def posteriors(self, seen: Measurements) -> tuple[Floats, Floats]:
        """Of the true values: means as [variable, galaxy], and covariances with a galaxy first."""
        means, covariances = [], []
        for part in _chunks(seen):
            chances, offsets, spreads = self._update(part, True)
            mean = (chances * offsets).sum(axis=1)
            offsets -= mean[:, None]
            means.append(part.values + mean)
            covariances.append((chances * (spreads + offsets[:, None] * offsets)).sum(axis=2).T)
        return np.hstack(means), np.vstack(covariances).astype(float)

    def _update(self, seen: Measurements, whole: bool) -> tuple[Floats, Floats, Floats]:
        """Kalman's filter, one variable at a time, on arrays that end [component, galaxy].

        It gives the chances and, if ``whole``, the true values less those seen, and their spreads.
        """
        offsets = (self.means[..., None] - seen.values[:, None]).astype(np.float32)
        spreads = np.repeat(self.covariances[..., None].astype(np.float32), len(seen.field), -1)
        ln_chances = np.log(self.weights).astype(np.float32)[:, seen.field]
        for j, error in enumerate(seen.errors.astype(np.float32)):
            total, rest = spreads[j, j] + error**2, slice(0 if whole else j + 1, None)
            ln_chances -= (offsets[j] ** 2 / total + np.log(total)) / 2
            gain = spreads[rest, j] / total
            offsets[rest] -= gain * offsets[j]
            spreads[rest, rest] -= gain[:, None] * spreads[j, rest]
        chances = np.exp((ln_chances - ln_chances.max(axis=0)).clip(min=-40))
        return chances / chances.sum(axis=0), offsets, spreads


def _chunks(seen: Measurements) -> list[Measurements]:
    return [seen.among(slice(at, at + _CHUNK)) for at in range(0, len(seen.field), _CHUNK)]


def _cells(values: Floats, depth: int) -> Integers:
    """Labels from halving the galaxies ``depth`` times, across each whitened variable in turn."""
    labels = np.zeros(values.shape[1], int)
    whitened = np.linalg.qr(values.T)[0].T
    for level in range(depth):
        order = np.lexsort((whitened[level % len(whitened)], labels))
        labels[order] = np.arange(len(labels)) * 2 ** (level + 1) // len(labels)
    return labels
