"""The columns that imaging adds to tables."""

from collections.abc import Sequence

import numpy as np
from astropy.table import Column, Table

#: The units of those that have one.
UNITS = {
    **dict.fromkeys(["ra", "dec", "counterpart_ra", "counterpart_dec"], "deg"),
    **dict.fromkeys(["radius", "mask_radius", "position_err", "match_err", "separation"], "arcsec"),
    **dict.fromkeys(["flux", "flux_err"], "erg / (cm2 s)"),
    "exposure": "s",
}


def joined(
    table: Table, new: dict[str, np.ndarray], prefix: str, reserved: Sequence[str] = ()
) -> Table:
    """``table`` and then the new columns. Its own get ``prefix`` where a name would clash."""
    result = Table(table, copy=False, meta={})
    for name in table.colnames:
        if name.strip().lower() in {*new, *reserved}:
            renamed = prefix + name
            while renamed.lower() in map(str.lower, result.colnames):
                renamed = prefix + renamed
            result.rename_column(name, renamed)
    for name, values in new.items():
        unit = "s" if name.endswith("_exposure") else UNITS.get(name)
        result.add_column(Column(values, name, unit=unit, copy=False), copy=False)
    return result
