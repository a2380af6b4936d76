"""Priors as sums of terms, which the compiled density evaluates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.kernels._density import Density
from xcore.kernels.layouts import NO_ROWS, Tiles

_VECTORS = {"linear": 0.0, "rate": 0.0, "low": -np.inf, "high": np.inf, "wall": 0.0}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prior:
    """A density over a vector p of parameters. Make each term with a method, and combine them.

    ``a + b`` multiplies two densities over the same parameters, and ``Prior.joining(a, b)`` puts
    independent parameters one after another. The logarithm of the result is

        ln_constant − ½ pᵀ precision p + linear·p − rate·exp(p) + Σ_k power_k ln(totals_k·exp(p))
        − ½ Σ_j wall_j (distance of p_j from [low_j, high_j])²

    An infinite wall is a hard bound, whose term is 1 over its width. The exponentials of each of
    the ``groups`` sum to 1. ``ln_constant``, and so ln Z, is NaN where the normalisation is not
    known, as it is not once two terms act on one parameter.

    Examples
    --------
    >>> level, slopes = xcore.Prior.uniform([38], [44]), xcore.Prior.normal([1, 2], [0.5, 0.5])
    >>> xcore.Prior.joining(level, slopes)
    <Prior on 3 parameters>
    >>> xcore.Prior.walk((4, 6), 0.3, axis=0) + xcore.Prior.walk((4, 6), 0.5, axis=1, order=2)
    <Prior on 24 parameters>
    """

    precision: Floats
    linear: Floats
    rate: Floats
    low: Floats
    high: Floats
    wall: Floats
    totals: Floats
    total_powers: Floats
    groups: tuple[tuple[int, int], ...] = ()
    ln_constant: float = np.nan

    @staticmethod
    def flat(size: int, **terms: Any) -> Prior:
        """With no terms but those that are named, each of which broadcasts over the parameters."""
        vectors = {n: np.full(size, terms.pop(n, v), dtype=float) for n, v in _VECTORS.items()}
        empty = {"precision": np.zeros((size, size)), "totals": np.zeros((0, size))}
        return Prior(**{**empty, "total_powers": np.zeros(0), **vectors, **terms})

    @staticmethod
    def uniform(low: ArrayLike, high: ArrayLike) -> Prior:
        """Uniform between hard bounds."""
        width = np.atleast_1d(np.subtract(high, low))
        if width.ndim != 1 or not ((width > 0) & (width < np.inf)).all():
            raise InputError(
                f"The bounds {low!r} and {high!r} must be finite, the lower ones first."
            )
        return Prior.flat(len(width), low=low, high=high, wall=np.inf, ln_constant=0.0)

    @staticmethod
    def soft_bounds(low: ArrayLike, high: ArrayLike, width: ArrayLike = 1.0) -> Prior:
        """Flat between the bounds, and falling beyond them as a normal of this ``width``."""
        if np.any(np.greater(low, high)):
            raise InputError(f"The bounds {low!r} and {high!r} must have the lower ones first.")
        size = np.broadcast(low, high, width).size
        return Prior.flat(size, low=low, high=high, wall=np.power(width, -2.0))

    @staticmethod
    def normal(mean: ArrayLike, sigma: ArrayLike) -> Prior:
        """Independent normals. An infinite ``sigma`` leaves its parameter to the other terms."""
        mean, sigma = np.broadcast_arrays(np.atleast_1d(mean), sigma)
        return Prior.gaussian(mean, np.diag(np.power(sigma, -2.0)))

    @staticmethod
    def gaussian(mean: ArrayLike, precision: ArrayLike) -> Prior:
        """A multivariate normal, from its inverse covariance."""
        mean, matrix = np.asarray(mean, dtype=float), np.asarray(precision, dtype=float)
        if matrix.shape != mean.shape * 2 or not np.allclose(matrix, matrix.T):
            raise InputError("precision must be symmetric, with a row for each entry of mean.")
        acting = matrix.any(axis=0)
        sign, ln_volume = np.linalg.slogdet(matrix[acting][:, acting] / (2 * np.pi))
        constant = (ln_volume - mean @ matrix @ mean) / 2 if sign > 0 else np.nan
        return Prior.flat(len(mean), precision=matrix, linear=matrix @ mean, ln_constant=constant)

    @staticmethod
    def walk(
        shape: int | Sequence[int],
        sigma: ArrayLike,
        *,
        axis: int = -1,
        order: int = 1,
        drift: ArrayLike = 0.0,
    ) -> Prior:
        """A random walk along one axis of parameters that are a flattened array of this shape.

        Its differences of this ``order`` are normal about ``drift``. That and ``sigma`` broadcast
        to their shape, and an infinite ``sigma`` leaves a step free.
        """
        sizes = np.atleast_1d(shape).tolist()
        index = np.arange(prod(sizes)).reshape(sizes)
        windows = np.lib.stride_tricks.sliding_window_view(index, order + 1, axis)
        signs = np.diff(np.eye(order + 1), order)[:, 0]
        weights = np.broadcast_to(np.power(sigma, -2.0), windows.shape[:-1])[..., None] * signs
        prior = Prior.flat(index.size)
        pairs = windows[..., None], windows[..., None, :]
        np.add.at(prior.precision, pairs, weights[..., None] * signs)
        np.add.at(prior.linear, windows, weights * np.asarray(drift)[..., None])
        return prior

    @staticmethod
    def shares(size: int, groups: int = 1, *, concentration: ArrayLike = 0.0) -> Prior:
        """The logarithms of ``groups`` sets of ``size`` shares, each of which sums to 1.

        They are Dirichlet with this ``concentration``; at 0 they are flat in their log ratios.
        """
        linear = np.broadcast_to(concentration, (groups, size)).ravel()
        spans = tuple(pairwise(range(0, size * groups + 1, size)))
        return Prior.flat(size * groups, linear=linear, groups=spans)

    @staticmethod
    def joining(*priors: Prior) -> Prior:
        """Independent priors, of one set of parameters after another."""
        ends = np.cumsum([0] + [prior.size for prior in priors]).tolist()
        precision, totals, groups = np.zeros((ends[-1],) * 2), [], []
        for prior, (first, last) in zip(priors, pairwise(ends), strict=True):
            precision[first:last, first:last] = prior.precision
            totals.append(np.pad(prior.totals, ((0, 0), (first, ends[-1] - last))))
            groups += [(first + start, first + stop) for start, stop in prior.groups]
        return Prior(
            precision=precision,
            totals=np.vstack(totals),
            groups=tuple(groups),
            ln_constant=sum(prior.ln_constant for prior in priors),
            **{n: np.hstack([vars(p)[n] for p in priors]) for n in (*_VECTORS, "total_powers")},
        )

    def __add__(self, other: Prior) -> Prior:
        if self.size != other.size:
            raise InputError(f"Terms on {self.size} and {other.size} parameters cannot be added.")
        walled, shared = other.wall > 0, self._grouped | other._grouped
        hard = np.isinf(self.wall + other.wall)
        if (walled & (self.wall > 0) | self._grouped & other._grouped | hard & shared).any():
            raise InputError("A parameter may have one pair of bounds, or be one group's share.")
        apart = not (self._acting & other._acting).any()
        return Prior(
            **{n: vars(self)[n] + vars(other)[n] for n in ("precision", "linear", "rate", "wall")},
            low=np.where(walled, other.low, self.low),
            high=np.where(walled, other.high, self.high),
            totals=np.vstack([self.totals, other.totals]),
            total_powers=np.append(self.total_powers, other.total_powers),
            groups=tuple(sorted(self.groups + other.groups)),
            ln_constant=self.ln_constant + other.ln_constant if apart else np.nan,
        )

    def __repr__(self) -> str:
        return f"<Prior on {self.size} parameters>"

    def normalised(self, at: ArrayLike, ln_density: float) -> Prior:
        """The same terms, scaled to have this log density ``at`` some parameters.

        That of shares is over the logarithms of their ratios.
        """
        point, hard = self.coordinates(at), np.isinf(self.wall)
        if not np.allclose(place := self.parameters(point), np.asarray(at, dtype=float)):
            raise InputError("Normalise at parameters well inside the bounds; shares sum to 1.")
        slopes = (place - self.low)[hard] * (self.high - place)[hard] / (self.high - self.low)[hard]
        ours = self.density().ln_density(point[None])[0] - np.log(slopes).sum()
        return replace(self, ln_constant=float(ln_density - ours))

    @cached_property
    def ln_normalisation(self) -> float:
        """``ln_constant``, unless a parameter has no term, which leaves the prior improper."""
        return self.ln_constant if self._acting.all() else np.nan

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.linear)

    @property
    def dimension(self) -> int:
        """The number of the sampler's coordinates."""
        return self.size - len(self.groups)

    @cached_property
    def hard_bounds(self) -> Floats:
        """As [parameter, (low, high)], infinite where there are none."""
        return np.where(np.isinf(self.wall), [self.low, self.high], [[-np.inf], [np.inf]]).T

    def coordinates(self, parameters: ArrayLike) -> Floats:
        """The sampler's coordinates of one set of parameters, moved off any hard bound."""
        x, hard = np.array(parameters, dtype=float), np.isinf(self.wall)
        place = ((x[hard] - self.low[hard]) / (self.high - self.low)[hard]).clip(0.01, 0.99)
        x[hard] = np.log(place / (1 - place))
        for first, last in self.groups:
            x[first + 1 : last] -= np.logaddexp.accumulate(x[first : last - 1])
        return np.delete(x, [first for first, _ in self.groups])

    def parameters(self, points: Floats) -> Floats:
        """The parameters at each of the sampler's ``points`` [..., coordinate]."""
        flat = np.ascontiguousarray(points).reshape(-1, self.dimension)
        return self.density().parameters(flat).reshape(*points.shape[:-1], self.size)

    def density(self) -> Density:
        """This prior alone, over the sampler's coordinates and without its constant."""
        return Density(self, None, NO_ROWS, *self._no_likelihood)

    @cached_property
    def _no_likelihood(self) -> tuple[Floats, Floats, Tiles]:
        return np.zeros(self.size), np.zeros(self.size), Tiles.summing([], self.size)

    @cached_property
    def compiled(self) -> tuple[Integers, Integers, Tiles, Floats, Floats]:
        """For `Density`: its runs and hard bounds, the precision, the soft walls and the totals."""
        starts = [first for first, _ in self.groups]
        edges = sorted({0, self.size, *(edge for group in self.groups for edge in group)})
        lags = np.searchsorted(starts, np.arange(self.size), side="right")
        runs = [(*run, lags[run[0]], run in self.groups) for run in pairwise(edges)]
        hard = np.flatnonzero(np.isinf(self.wall))
        return (
            np.array(runs, np.intc),
            np.column_stack([hard, hard - lags[hard]]).astype(np.intc, order="C"),
            Tiles.summing([(np.arange(self.size), self.precision)], self.size),
            np.where(np.isinf(self.wall), 0.0, self.wall),
            np.hstack([self.totals, np.zeros((len(self.totals), -self.size % 8))]),
        )

    @property
    def _grouped(self) -> Booleans:
        grouped = np.zeros(self.size, bool)
        for first, last in self.groups:
            grouped[first:last] = True
        return grouped

    @property
    def _acting(self) -> Booleans:
        terms = np.vstack([self.precision, self.totals, self.linear, self.rate, self.wall])
        return terms.any(axis=0) | self._grouped
