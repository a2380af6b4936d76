"""The sources' positions, if a catalogue has any."""

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.sky import position_columns, read_positions
from xcore.io.tables import Columns

_CDS = ("RAh", "RAm", "RAs", "DEd", "DEm", "DEs")
_SIXTIETHS = 60.0 ** -np.arange(3)


def optional_positions(table: Columns) -> Floats:
    """As [source, (ra, dec)] in degrees. They are NaN where there are none."""
    if all(name in table for name in (*_CDS, "DE-")):
        ra, dec = _SIXTIETHS @ np.reshape([table.numbers(name) for name in _CDS], (2, 3, -1))
        return np.column_stack([15 * ra, np.where(table.text("DE-") == "-", -dec, dec)])
    try:
        return np.column_stack(read_positions(table))
    except InputError:
        pass
    try:
        ra, dec = (_sexagesimal(table.text(name)) for name in position_columns(table))
    except ValueError, InputError:
        return np.broadcast_to(np.nan, (len(table), 2))
    return np.column_stack([15 * ra, dec])


def _sexagesimal(cells: np.ndarray) -> Floats:
    parts = np.array([cell.replace(":", " ").split() for cell in cells], float)
    return np.abs(parts) @ _SIXTIETHS * np.where(np.char.startswith(cells, "-"), -1, 1)
