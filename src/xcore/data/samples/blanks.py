"""What a table says of the sky under its galaxies: blank positions, and the apertures' size."""

from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.data.counts import Counts, conversion_factor, read_counts
from xcore.errors import InputError
from xcore.io.tables import Columns

#: The fractional error of a ``background`` column's scale, unless the user gives one.
BACKGROUND_ERR = 0.02
#: The ``flag`` of a row that is close to a detection which is not its own, and otherwise usable.
NEAR_SOURCE = 8
_OWN = ("counts", "exposure", "background", "background_counts", "background_ratio")


def flagged_rows(table: Columns, *, with_near: bool) -> tuple[Booleans | None, bool]:
    """Those to leave out, and whether any that are near another source stay.

    A bright galaxy is less often flagged so than a faint one, so leaving them out would favour AGN.
    """
    if "flag" not in table:
        return None, True
    flag = table.numbers("flag")
    with_near = with_near and "blank1_near" in table and bool((flag == NEAR_SOURCE).any())
    return (flag != 0) & ~((flag == NEAR_SOURCE) & with_near), with_near


def sky_columns(
    table: Columns,
    counts: Counts,
    skip: Booleans | None,
    with_near: bool,
    ecf: float | None,
    eef: float | None,
) -> dict[str, Floats]:
    """Those that the table has, of:

    ``"blank positions"``
        [row, blank, (counts, background, its ratio, counts per flux)]; the last is 0 if unusable.
    ``"aperture size"``
        [row, (radius in arcsec, enclosed fraction)].
    """
    found = {}
    unused = np.any([*counts.unusable.values(), *([] if skip is None else [skip])], axis=0)
    names = takewhile(lambda name: f"{name}_counts" in table, (f"blank{k}" for k in count(1)))
    if blanks := [_blank(table, name, unused, with_near, ecf, eef) for name in names]:
        found["blank positions"] = np.stack(blanks, axis=1)
    # A radius in kpc or pixels is not one that gives an area on the sky.
    if "radius" in table and getattr(table.unit("radius"), "physical_type", "angle") == "angle":
        radius = table.numbers("radius", "arcsec")
        remedy = "Give the aperture's radius in arcsec, or rename a column that is something else."
        table.refuse("radius", ~unused & ~(radius > 0), "is not above 0", remedy)
        enclosed = conversion_factor(table, "eef", eef, unused)
        found["aperture size"] = np.column_stack(np.broadcast_arrays(radius, enclosed))
    return found


def _blank(
    table: Columns, name: str, skip: Booleans, with_near: bool, ecf: float | None, eef: float | None
) -> Floats:
    """A blank's columns mean what the galaxy's do, so they go through the same reader."""
    aliases = {**table.aliases, **{own: f"{name}_{own}" for own in _OWN}}
    if f"{name}_background_counts" in table:
        del aliases["background"]
    if not with_near and f"{name}_near" in table:
        skip = skip | (table.numbers(f"{name}_near") != 0)
    read = read_counts(replace(table, aliases=aliases), ecf=ecf, eef=eef, skip=skip)
    columns = [read.counts, read.background, read.background_ratio, read.counts_per_flux]
    values = np.column_stack(columns).astype(np.float32)
    values[np.any(list(read.unusable.values()), axis=0)] = 0, 0, np.inf, 0
    return values


def background_error(table: Columns, given: Any, *, measured: bool) -> float | None:
    """``background_err``: as ``given``, else from the metadata. A measured background has none."""
    recorded = (given, table.meta("background_err"), table.meta("bkgerr"))
    value = next((each for each in recorded if each is not None), None)
    if value is None:
        return None if measured else BACKGROUND_ERR
    try:
        if 0 <= float(value) <= 0.5:
            return float(value)
    except TypeError, ValueError:
        pass
    raise InputError(
        f"{table.origin}: background_err is {value!r}. Give a fraction from 0 to 0.5, as 0.02 for "
        "2 %."
    )
