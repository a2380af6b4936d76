"""Choosing each galaxy's redshift among the columns that catalogues offer."""

from pathlib import Path

import numpy as np

from xcore.arrays import Booleans, Floats, TableLike
from xcore.errors import InputError
from xcore.io.identifiers import find_ids, read_ids, take, unique_ids
from xcore.io.tables import SENTINELS, Columns, read_table
from xcore.physics.cosmology import MAX_REDSHIFT

#: Where a table may keep its adopted redshift, and where a photometric one, in order.
ADOPTED_Z = ("z", "redshift", "z_best", "zbest")
SPECTROSCOPIC_Z = ("z_spec", "zspec")
PHOTOMETRIC_Z = ("z_peak", "z_phot", "zphot", "z_m2", "z_ml", "z_m1", "z_a", "z_1")
REDSHIFT_COLUMNS = (*ADOPTED_Z, *SPECTROSCOPIC_Z, *PHOTOMETRIC_Z)


def positive(values: Floats) -> Floats:
    """NaN in place of the zeros and negative numbers that stand for "none"."""
    return np.where(values > 0, values, np.nan)


def first_redshift(table: Columns, names: tuple[str, ...]) -> tuple[Floats, list[str]]:
    """The redshifts in the first of ``names`` that the table has, and that name if any."""
    found = [name for name in names if name in table][:1]
    if not found:
        return np.full(len(table), np.nan), []
    z = positive(table.numbers(found[0]))
    z[np.isin(z.astype("f4"), -np.array(SENTINELS, "f4"))] = np.nan
    own_name = str(table.find(found[0]))
    if own_name.lower() == "z_m2":  # EAZY's mean, which runs wild where its prior is extrapolated
        z[z > MAX_REDSHIFT] = np.nan
    remedy = "Name the column of redshifts with --column z=NAME."
    table.refuse(found[0], z > MAX_REDSHIFT, f"is above {MAX_REDSHIFT:g}", remedy)
    return z, [own_name]


def adopted_redshift(table: Columns) -> tuple[Floats, list[str]]:
    """Row by row the adopted, else spectroscopic, else photometric z; and the columns used."""
    z = np.full(len(table), np.nan)
    used: list[str] = []
    for names in (ADOPTED_Z, SPECTROSCOPIC_Z, PHOTOMETRIC_Z):
        values, name = first_redshift(table, names)
        if (np.isnan(z) & np.isfinite(values)).any():
            z, used = np.where(np.isnan(z), values, z), used + name
    return z, used


def host_redshifts(
    catalog: Columns, given: TableLike | None, beside: Path | None
) -> tuple[Floats, Booleans, str]:
    """A catalogue's redshifts, which of them are spectroscopic, and where they came from.

    The table ``given``, or else the file ``beside`` if the catalogue has no adopted redshift,
    supplies those that are not in the catalogue's ``z_spec``.
    """
    spectroscopic, name = first_redshift(catalog, SPECTROSCOPIC_Z)
    has_own = any(name in catalog for name in (("z",) if "z" in catalog.aliases else ADOPTED_Z))
    if given is None and (has_own or beside is None or np.isfinite(spectroscopic).all()):
        z, origin = _chosen(catalog)
        return z, z == spectroscopic, origin
    renamed = {"z": catalog.aliases["z"]} if "z" in catalog.aliases else {}
    source = beside if given is None else given
    table = read_table(source, columns=renamed, expect={"id", *REDSHIFT_COLUMNS})
    theirs, origin = _chosen(table)
    rows = find_ids(read_ids(catalog), unique_ids(table))
    if np.isnan(take(theirs, rows)).all():
        raise InputError(
            f"{table.origin}: has no redshift for any id of the catalogue. Give the file that "
            "goes with it, and name its column with --column z=NAME."
        )
    own = np.isfinite(spectroscopic)
    z = np.where(own, spectroscopic, take(theirs, rows))
    exact = own | (z == take(first_redshift(table, SPECTROSCOPIC_Z)[0], rows))
    return z, exact, f"{name[0]} of {catalog.origin}, else {origin}" if own.any() else origin


def _chosen(table: Columns) -> tuple[Floats, str]:
    if "z" in table.aliases:
        table.column("z")
        z, used = first_redshift(table, ("z",))
    else:
        z, used = adopted_redshift(table)
    return z, f"{' or '.join(used)} of {table.origin}" if used else "none"
