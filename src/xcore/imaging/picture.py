"""A field's maps and apertures, reduced to the arrays that a figure needs."""

import numpy as np

from xcore.arrays import TableLike
from xcore.imaging.apertures import Flag, edge_distance
from xcore.imaging.background import binned
from xcore.imaging.maps import Maps
from xcore.io.sky import POSITION_NAMES, read_positions
from xcore.io.tables import read_table
from xcore.plots.field import Picture

_MAX_SIDE = 1200  # a larger image is binned


def picture(maps: Maps, apertures: TableLike, title: str) -> Picture:
    """The binned counts, and the apertures that touch them, each under its lowest flag."""
    block, usable = -(-max(maps.grid.shape) // _MAX_SIDE), maps.usable()
    blank = binned(usable, usable, block) == 0
    counts = np.ma.masked_where(blank, binned(maps.counts, usable, block))
    table = read_table(apertures, expect=POSITION_NAMES)
    x, y = maps.grid.to_pixel(*read_positions(table))
    radius = np.nan_to_num(table.numbers("radius", "arcsec") / maps.grid.scale, nan=1.0)
    flag = table.numbers("flag").astype(int)
    lowest, visible = flag & -flag, edge_distance(maps.grid.shape, x, y) > -radius
    kinds = {"usable": 0} | {bit.words: bit.value for bit in Flag}
    circles = {name: np.c_[x, y, radius][visible & (lowest == bit)] for name, bit in kinds.items()}
    return Picture(title, maps.grid.wcs, usable, counts, block, circles)
