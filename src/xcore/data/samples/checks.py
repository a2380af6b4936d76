"""Faults of a galaxy table as a whole, which would each give a wrong number."""

import unicodedata
from typing import Any

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.data.repeats import beyond_chance, blank, labels, may_repeat
from xcore.errors import InputError
from xcore.io.identifiers import repeats
from xcore.io.tables import Columns

_LEAST_TYPICAL_LOG_MASS = 5.0  # masses in units of 1e10 M☉ have a median below it


def refuse_repeats(table: Columns) -> None:
    """A galaxy that is listed twice would count twice. Ids may start afresh in each field."""
    if "id" not in table:
        return
    column = table.column("id")
    ids = np.asarray(np.ma.getdata(column))
    if np.all(ids[1:] > ids[:-1]):
        return
    keys = [ids, *([np.asarray(table.column("field"))] if "field" in table else [])]
    order = np.lexsort(keys)
    repeated = np.zeros(len(table), bool)
    repeated[order[1:]] = np.all([key[order[1:]] == key[order[:-1]] for key in keys], axis=0)
    table.refuse(
        "id",
        repeated & ~np.ma.getmaskarray(column),
        "repeats an earlier id",
        "List each galaxy once. If ids start afresh in each field, add a 'field' column.",
    )


def refuse_shared_galaxies(table: Columns, whole: dict[str, Any], rows: Integers) -> None:
    """Fields that overlap list some galaxies twice, at one redshift and mass."""
    if "field" not in table or len(rows) < 2:
        return
    fields = np.asarray(table.column("field"))
    if not may_repeat([whole["z"], whole["log_mass"]]) or np.all(fields[1:] == fields[0]):
        return
    identities = {"id": ["id"], "position": ["ra", "dec"]}
    keys = {
        what: [table.column(name) for name in names]
        for what, names in identities.items()
        if all(name in table for name in names)
    } or {"counts": [whole[name] for name in ("counts", "background", "counts_per_flux")]}
    for what, columns in keys.items():
        arrays = [np.asarray(column) for column in (whole["z"], whole["log_mass"], *columns)]
        if np.all(arrays[2][1:] > arrays[2][:-1]) or not may_repeat(arrays):
            continue
        used = rows[~np.any([blank(column) for column in columns], axis=0)[rows]]
        if not used.size:
            continue
        host, identity = (labels(*(a[used] for a in part)) for part in (arrays[:2], arrays[2:]))
        repeated = np.zeros(len(table), bool)
        repeated[used] = beyond_chance(host, identity) & ~repeats(
            labels(host, identity, fields[used])
        )
        table.refuse(
            "field",
            repeated,
            f"lists a galaxy of another field again, with the same {what}, redshift and mass,",
            "It would count twice. Keep its deepest row, or give the others a 'flag' of 1.",
        )


def refuse_scaled_masses(table: Columns, log_mass: Floats) -> None:
    low = (log_mass > 0) & (log_mass < _LEAST_TYPICAL_LOG_MASS)
    if "log_mass" in table and 2 * np.count_nonzero(low) > np.count_nonzero(log_mass > 0):
        remedy = "Give log10 of the mass in solar masses, not the mass in larger units."
        table.refuse("log_mass", low, f"is below {_LEAST_TYPICAL_LOG_MASS:g}", remedy)


def refuse_respelled_fields(table: Columns) -> None:
    """Two spellings of one field would be jackknifed, and given mass limits, as two fields."""
    if "field" not in table or table.column("field").dtype.kind not in "SU":
        return
    fields = np.asarray(np.ma.getdata(table.column("field")))
    used = ~np.ma.getmaskarray(table.column("field")) & np.r_[True, fields[1:] != fields[:-1]]
    fields = fields[used]
    if fields.dtype.kind == "S" and fields.itemsize <= 8:  # as integers they sort far faster
        fields = np.unique(fields.astype("S8").view("u8")).view("S8")
    spellings: dict[str, str] = {}
    for label in sorted(set(fields.tolist())):
        name = (label.decode(errors="replace") if isinstance(label, bytes) else label).strip()
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, name)) != name:
            raise InputError(
                f"{table.origin}: column {table.find('field')!r} has both {other!a} and {name!a}. "
                "Spell each field in one way."
            )
