"""Noticing sources that a catalogue lists more than once."""

from contextlib import suppress

import numpy as np

from xcore.data.hosts import Hosts
from xcore.data.repeats import beyond_chance, blank, labels
from xcore.data.surveys.fluxes import Fluxes
from xcore.errors import InputError
from xcore.io.tables import Columns


def refuse_repeats(table: Columns, fluxes: Fluxes, hosts: Hosts) -> None:
    """Refuse rows that share a flux and an id, a position or a host, more often than by chance.

    Rounded values do coincide in a large table, and ids may start afresh in each field.
    """
    if len(np.unique(fluxes.flux)) == len(table):
        return
    measured = labels(fluxes.flux, fluxes.error)
    identities = {"redshift and mass": [hosts.z.value, np.nan_to_num(hosts.log_mass.value)]}
    for what, names in (("id", ["id"]), ("position", ["ra", "dec"])):
        with suppress(InputError):
            identities[what] = [table.column(name) for name in names]
    for what, columns in identities.items():
        given = ~np.any([blank(column) for column in columns], axis=0)
        repeated = np.zeros(len(table), bool)
        repeated[given] = beyond_chance(measured[given], labels(*columns)[given])
        table.refuse(
            fluxes.column,
            repeated,
            f"repeats an earlier row, as does the {what},",
            "List each source once: a repeat would be counted as another source.",
        )
