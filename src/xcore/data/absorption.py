"""The absorption that a user names: a published prior, a table of their own, or a function."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from xcore.arrays import Floats, TableLike
from xcore.errors import InputError
from xcore.io.tables import Columns, read_table
from xcore.physics.gas.columns import EDGES
from xcore.physics.gas.obscuration import TABLE_LOG_LX, TABLE_Z, Absorption, ColumnDensity

AbsorptionLike = Absorption | ColumnDensity | TableLike
_NAMES = ("log_nh_min", "log_nh_max", "share")


def as_absorption(given: AbsorptionLike) -> Absorption:
    """From a name, a function for `Absorption.from_function`, or a table for `read_absorption`."""
    if isinstance(given, Absorption):
        return given
    if isinstance(given, str) and "." not in given and not Path(given).is_file():
        return Absorption(name=given.lower().replace("+", ""))
    if callable(given):
        return Absorption.from_function(given)
    if isinstance(given, str | os.PathLike | Mapping) or hasattr(given, "columns"):
        return read_absorption(given)
    raise InputError(f"absorption is {given!r}: give 'ueda14', 'none', a table or a function.")


def read_absorption(source: TableLike) -> Absorption:
    """Read rows of ``log_nh_min``, ``log_nh_max`` and the ``share`` of AGN between them.

    With a column ``log_lx``, ``z`` or both, there is a set of rows for each point of their grid.
    The shares are interpolated between those, and held beyond them.
    """
    table = read_table(source, expect=(*_NAMES, "log_lx", "z"))
    low, high, share = (_filled(table, name) for name in _NAMES)
    remedy = "Give log10 of the column in cm⁻², such as 22."
    table.refuse("log_nh_min", (low < 15) | (low >= 26), "is not from 15 to 26", remedy)
    table.refuse("log_nh_max", (high <= low) | (high > 30), "is not a little above it", remedy)
    table.refuse("share", share < 0, "is negative", "Give the share itself, not its logarithm.")
    inner = np.r_[-np.inf, EDGES[1:-1], np.inf]
    by_node = np.diff(inner.clip(low[:, None], high[:, None])) * (share / (high - low))[:, None]
    axes = {"z": (TABLE_Z, 0, 20), "log_lx": (TABLE_LOG_LX, 35, 50)}
    places, onto = [], []
    for name, (wanted, least, most) in axes.items():
        values = _filled(table, name) if name in table else np.full(len(table), least)
        outside = (values < least) | (values > most)
        table.refuse(name, outside, f"is not from {least} to {most}", "Correct it.")
        nodes, place = np.unique(values, return_inverse=True)
        places.append(place)
        onto.append(np.array([np.interp(wanted, nodes, unit) for unit in np.eye(len(nodes))]))
    order = np.lexsort((low, *places))
    overlaps = np.zeros(len(table), bool)
    overlaps[order[1:]] = (low[order[1:]] < high[order[:-1]] - 1e-6) & np.all(
        [np.diff(place[order]) == 0 for place in places], axis=0
    )
    remedy = "Give each range once, or add the column 'log_lx' or 'z' that tells them apart."
    table.refuse("log_nh_min", overlaps, "overlaps another row's range", remedy)
    grid = np.zeros((len(onto[0]), len(onto[1]), len(EDGES) - 1))
    np.add.at(grid, tuple(places), by_node)
    if not (thin := grid[..., EDGES[1:] <= 24].sum(axis=2, keepdims=True)).all():
        raise InputError(
            f"{table.origin}: needs some AGN under log N_H = 24 at every pair of its z and log_lx."
        )
    shares = np.einsum("zln,za,lb->abn", grid / thin, *onto, optimize=True)
    return Absorption.from_shares(shares, Path(table.origin).name)


def _filled(table: Columns, name: str) -> Floats:
    values = table.numbers(name)
    table.refuse(name, ~np.isfinite(values), "is blank", "Fill in the value.")
    return values
