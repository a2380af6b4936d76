"""What a survey's entry does to its tables before they are read: rows, blanks and scales."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from astropy.table import Column

from xcore.arrays import Booleans
from xcore.errors import InputError
from xcore.io.formats.conditions import rows_where
from xcore.io.tables import Columns


def filtered(table: Columns, where: str | None) -> Columns:
    """The rows that meet a condition."""
    if where is None:
        return table
    if not (kept := _meeting(table, where)).any():
        raise InputError(f"{table.origin}: no row has {where}.")
    return table.among(kept)


def blanked(table: Columns, conditions: Mapping[str, str]) -> Columns:
    """With each named column blank in the rows that meet its condition."""
    rows = {name: _meeting(table, condition) for name, condition in conditions.items()}
    for name, blank in rows.items():
        table = _times(table, name, np.where(blank, np.nan, 1.0))
    return table


def scaled(table: Columns, factors: Mapping[str, float]) -> Columns:
    """With each named column multiplied by its factor. A flux's error is scaled with it."""
    factors = dict(factors)
    for name, factor in list(factors.items()):
        if not 0 < factor < np.inf:
            raise InputError(f"The scale of {name!r} is {factor}: give a positive number.")
        table.column(name)
        for flux in ("flux", "second_flux"):
            error = table.find(f"{flux}_err")
            if error and table.find(flux) == table.find(name):
                factors |= {} if error in map(table.find, factors) else {f"{flux}_err": factor}
    for name, factor in factors.items():
        table = _times(table, name, np.full(len(table), factor))
    return table


def _times(table: Columns, name: str, factors: np.ndarray) -> Columns:
    values = (table.vectors(name) * factors[:, None]).reshape(table.column(name).shape)
    edited = table.table.copy(copy_data=False)
    edited.replace_column(table.find(name), Column(values, unit=table.unit(name)))
    return replace(table, table=edited)


def _meeting(table: Columns, condition: str) -> Booleans:
    def column(name: str, text: bool) -> np.ndarray:
        # A catalogue's own names come first, and its −99 is a number like any other.
        own = replace(table, aliases={})
        named = own if name in own else table
        return named.text(name) if text else named.numbers(name, sentinels=())

    return rows_where(condition, column)
