"""Noticing rows that repeat one another more often than chance would have them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xcore.arrays import Booleans, Integers
from xcore.io.identifiers import repeats

_CORRELATION = 10.0  # times more chance repeats than if the two labels were independent
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses no bits


def blank(column: Any) -> Booleans:
    """Which cells are masked or NaN."""
    values = np.asarray(np.ma.getdata(column))
    return np.ma.getmaskarray(column) | (values != values)


def labels(*columns: Any) -> Integers:
    """Whole numbers that are equal where all the columns are."""
    found = np.zeros(len(columns[0]), np.int64)
    for number, column in enumerate(columns):
        values = np.asarray(np.ma.getdata(column))
        values = values.astype(str) if values.dtype == object else values
        found = np.unique(found, return_inverse=True)[1] if number > 1 else found
        found = found * len(found) + np.unique(values, return_inverse=True)[1]
    return found


def may_repeat(columns: Sequence[np.ndarray]) -> bool:
    """False if no two rows are equal in the numeric columns, for the cost of one sort."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if column.dtype.kind in "iuf":
            hashes ^= np.asarray(column, float).view(np.uint64)
            hashes ^= hashes >> np.uint64(32)
            hashes *= _MIXER
    hashes.sort()
    return bool(np.any(hashes[1:] == hashes[:-1]))


def beyond_chance(one: Integers, other: Integers) -> Booleans:
    """Rows that repeat an earlier row's two labels; or none, if chance could explain them."""
    from scipy.special import gammainc

    both = labels(one, other)
    repeated = repeats(both)
    if not repeated.any():
        return repeated
    chance = _pairs(one) * _pairs(other) / _pairs(np.zeros_like(one))
    return repeated & (gammainc(_pairs(both), _CORRELATION * chance) < 1e-3)


def _pairs(shared: Integers) -> float:
    """How many pairs of rows share a label."""
    counts = np.unique(shared, return_counts=True)[1]
    return float(counts @ (counts - 1.0) / 2)
