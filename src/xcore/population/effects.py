"""The columns, besides mass and redshift, that accretion may depend on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats, Integers
from xcore.data.galaxies import Galaxies
from xcore.errors import InputError
from xcore.galaxies.unbinned.variables import column_errors

_MOST_CLASSES = 12
_LEAST_TRUE = 0.1  # of a column's variance, that its errors must leave
_FEW_VALUES = 3  # a numeric column with no more is one of classes


@dataclass(frozen=True)
class Effect:
    """A column of classes, or of numbers.

    Attributes
    ----------
    levels
        Its classes, the commonest first; or its median, and its 16th and 84th percentiles.
    limits
        Of numbers: the range that the galaxies span, within which it acts.
    spread
        Of numbers that have errors: the coefficients of their mean's plane in mass and redshift,
        and the variance of the true values about it.
    """

    column: str
    levels: tuple[str, ...] | tuple[float, ...]
    limits: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()

    @classmethod
    def of(cls, galaxies: Galaxies, column: str) -> tuple[Self, Galaxies]:
        """The effect, and the galaxies that have a value in its column."""
        if column in ("z", "log_mass"):
            raise InputError(f"The model already depends on {column}: leave it out of `by`.")
        if column == "sfr_offset" or galaxies.table.column(column).dtype.kind in "iuf":
            galaxies = galaxies.having(column).require_some()
            if len(np.unique(galaxies[column])) > _FEW_VALUES:
                values = _expected(galaxies, column, spread := _spread(galaxies, column))
                points = np.quantile(values, [0.5, 0.16, 0.84, 0.005, 0.995]).tolist()
                if points[2] > points[1]:
                    levels = tuple(float(f"{x:.4g}") for x in points[:3])
                    return cls(column, levels, tuple(points[3:]), spread), galaxies
        galaxies = galaxies.without(galaxies.text(column) == "", f"blank {column}").require_some()
        names, numbers = np.unique(galaxies.text(column), return_counts=True)
        if not 2 <= len(names) <= _MOST_CLASSES:
            raise InputError(
                f"{galaxies.table.origin}: column {column!r} has {len(names):,} distinct values. "
                f"Give one with 2 to {_MOST_CLASSES} classes, or with numbers of which under two "
                "thirds are equal."
            )
        return cls(column, tuple(names[np.argsort(-numbers, kind="stable")].tolist())), galaxies

    @property
    def kinds(self) -> tuple[bool, ...]:
        """As `Surface.effects` has them: a trend and its curvature, or each class but the first."""
        return (True, False) if self.limits else (True,) * (len(self.levels) - 1)

    def values(self, galaxies: Galaxies) -> np.ndarray:
        """Each galaxy's class, or the expectation of its true number."""
        if self.limits:
            return _expected(galaxies, self.column, self.spread)
        return galaxies.text(self.column)

    def places(self, labels: ArrayLike) -> Integers:
        """Which of the classes each label is."""
        found = np.asarray(labels).astype(str)[..., None] == np.array(self.levels)
        if not found.any(axis=-1).all():
            raise InputError(f"{self.column} must be one of {', '.join(map(str, self.levels))}.")
        return found.argmax(axis=-1)

    def scaled(self, values: ArrayLike) -> Floats:
        """Numbers in standard deviations from their median, on a scale that has no skew.

        That is the shifted logarithm on which the median lies midway between the limits. It is
        the column itself if that is symmetric, and its logarithm if it is log-normal.
        """
        place = float(np.interp(self.levels[0], self.limits, (0, 1)).clip(1e-3, 1 - 1e-3))
        bend = (1 - 2 * place) / place**2 or 1e-9

        def even(numbers: ArrayLike) -> Floats:
            return np.log1p(bend * np.interp(np.asarray(numbers, float), self.limits, (0, 1)))

        middle, low, high = even(self.levels)
        return (2 * (even(values) - middle) / (high - low)).clip(-4, 4)

    def functions(self, values: ArrayLike) -> Floats:
        """Of each galaxy, as [galaxy, function]."""
        if not self.limits:
            return np.eye(len(self.levels))[self.places(values), 1:]
        return np.column_stack([x := self.scaled(values), x**2 / 2])


def _errors(galaxies: Galaxies, column: str) -> Floats:
    """0 where there is none. An offset from the main sequence has its SFR's, unless its own."""
    errors = column_errors(galaxies, column)
    if column == "sfr_offset" and not errors.any():
        return column_errors(galaxies, "log_sfr")
    return errors


def _plane(galaxies: Galaxies) -> Floats:
    return np.column_stack([np.ones(len(galaxies)), galaxies["log_mass"], np.log1p(galaxies["z"])])


def _spread(galaxies: Galaxies, column: str) -> tuple[float, ...]:
    if not (errors := _errors(galaxies, column)).any():
        return ()
    plane, values = _plane(galaxies), galaxies[column]
    coefficients = np.linalg.lstsq(plane, values)[0]
    squares = (values - plane @ coefficients) ** 2
    variance = np.average(squares - errors**2, weights=(squares.mean() + errors**2) ** -2.0)
    if not variance > _LEAST_TRUE * squares.mean():
        raise InputError(
            f"{galaxies.table.origin}: the errors of {column!r} are nearly all of its scatter at a "
            "given mass and redshift, so it can show no effect. Check them, or remove their column."
        )
    return (*coefficients.tolist(), float(variance))


def _expected(galaxies: Galaxies, column: str, spread: tuple[float, ...]) -> Floats:
    """Errors scatter values outwards, which would dilute a trend. This draws them back in."""
    if not spread:
        return galaxies[column]
    mean, variance = _plane(galaxies) @ spread[:-1], spread[-1]
    kept = variance / (variance + _errors(galaxies, column) ** 2)
    return mean + kept * (galaxies[column] - mean)


def effect_functions(effects: Sequence[Effect], values: Sequence[ArrayLike], count: int) -> Floats:
    """Those of all the effects, side by side."""
    columns = (effect.functions(each) for effect, each in zip(effects, values, strict=True))
    return np.hstack([np.empty((count, 0)), *columns])
