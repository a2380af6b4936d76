"""Noticing sources that a catalogue lists more than once."""

from contextlib import suppress
from typing import Any

import numpy as np

from xcore.arrays import Booleans, Integers
from xcore.data.hosts import Hosts
from xcore.data.surveys.fluxes import Fluxes
from xcore.errors import InputError
from xcore.io.identifiers import repeats
from xcore.io.tables import Columns

_CORRELATION = 10.0  # times more chance repeats than if flux were independent of the rest


def refuse_repeats(table: Columns, fluxes: Fluxes, hosts: Hosts) -> None:
    """Refuse rows that share a flux and an id, a position or a host, more often than by chance.

    Rounded values do coincide in a large table, and ids may start afresh in each field.
    """
    if len(np.unique(fluxes.flux)) == len(table):
        return
    measured = _labels(fluxes.flux, fluxes.error)
    identities = {"redshift and mass": [hosts.z.value, np.nan_to_num(hosts.log_mass.value)]}
    for what, names in (("id", ["id"]), ("position", ["ra", "dec"])):
        with suppress(InputError):
            identities[what] = [table.column(name) for name in names]
    for what, columns in identities.items():
        given = ~np.any([_blank(column) for column in columns], axis=0)
        repeated = np.zeros(len(table), bool)
        repeated[given] = _beyond_chance(measured[given], _labels(*columns)[given])
        table.refuse(
            fluxes.column,
            repeated,
            f"repeats an earlier row, as does the {what},",
            "List each source once: a repeat would be counted as another source.",
        )


def _blank(column: Any) -> Booleans:
    values = np.asarray(np.ma.getdata(column))
    return np.ma.getmaskarray(column) | (values != values)


def _labels(*columns: Any) -> Integers:
    """Whole numbers that are equal where one or two columns are."""
    labels = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values = np.asarray(np.ma.getdata(column))
        values = values.astype(str) if values.dtype == object else values
        labels = labels * len(labels) + np.unique(values, return_inverse=True)[1]
    return labels


def _beyond_chance(one: Integers, other: Integers) -> Booleans:
    """Rows that repeat an earlier row's two labels; or none, if chance could explain them."""
    from scipy.special import gammainc

    both = _labels(one, other)
    repeated = repeats(both)
    if not repeated.any():
        return repeated
    chance = _pairs(one) * _pairs(other) / _pairs(np.zeros_like(one))
    return repeated & (gammainc(_pairs(both), _CORRELATION * chance) < 1e-3)


def _pairs(labels: Integers) -> float:
    """How many pairs of rows share a label."""
    counts = np.unique(labels, return_counts=True)[1]
    return float(counts @ (counts - 1.0) / 2)
