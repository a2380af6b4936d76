"""Noticing sources that a catalogue lists more than once."""

import numpy as np

from xcore.arrays import Floats
from xcore.data.hosts import Hosts
from xcore.data.repeats import beyond_chance, blank, labels
from xcore.data.surveys.fluxes import Fluxes
from xcore.io.tables import Columns


def refuse_repeats(table: Columns, fluxes: Fluxes, hosts: Hosts, positions: Floats) -> None:
    """Refuse rows that share a flux and an id, a position or a host, more often than by chance.

    Rounded values do coincide in a large table, and ids may start afresh in each field.
    """
    if len(np.unique(fluxes.flux)) == len(table):
        return
    measured = labels(fluxes.flux, fluxes.error)
    identities = {"redshift and mass": [hosts.z.value, np.nan_to_num(hosts.log_mass.value)]}
    if "id" in table:
        # Names are cut from positions, so two sources may share one.
        identities["id"] = [table.column("id"), *np.nan_to_num(positions).T]
    identities["position"] = list(positions.T)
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
