"""A picture of a field, with its apertures coloured by flag."""

from typing import Any

import numpy as np
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter

from xcore.arrays import Floats
from xcore.imaging.apertures import Flag, edge_distance
from xcore.imaging.background import binned
from xcore.imaging.field import Field
from xcore.imaging.maps import Maps, load_maps
from xcore.io.sky import POSITION_NAMES, read_positions
from xcore.io.tables import Columns, read_table
from xcore.plots import style

_MAX_SIDE = 1200  # a larger image is binned
_MAX_APERTURES = 5000  # more than this would hide the image
_UNUSED = "#f6efd9"
_COLOURS = {
    Flag.OFF_IMAGE: style.PURPLE,
    Flag.LOW_EXPOSURE: style.ORANGE,
    Flag.MASKED: style.BLUE,
    Flag.NEAR_SOURCE: style.RED,
    Flag.NO_BACKGROUND: style.SKY,
    Flag.NO_APERTURE: style.GREY,
}


def plot_field(field: Field, table: Any) -> Figure:
    """The smoothed counts, under the apertures of a table that `extract` made.

    Pixels that are masked or unexposed are tinted. An aperture takes its lowest flag's colour.

    Parameters
    ----------
    field
        The image to draw.
    table
        A file or table with ``ra`` and ``dec`` in degrees, ``radius`` in arcsec, and ``flag``.
    """
    maps = load_maps(field)
    figure = Figure(figsize=(8, 8.2), layout="constrained")
    ax: Any = figure.add_subplot(projection=maps.grid.wcs)
    _draw_counts(ax, maps)
    handles, note = _draw_apertures(ax, maps, read_table(table, expect=POSITION_NAMES))
    if not maps.usable().all():
        handles.append(Patch(facecolor=_UNUSED, label="masked or unexposed pixels"))
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    ax.set_title(style.plain(field.label(1)) + note)
    if maps.grid.wcs.wcs.lngtyp == "RA":
        ax.coords["ra"].set_axislabel("Right ascension")
        ax.coords["dec"].set_axislabel("Declination")
    return figure


def _draw_counts(ax: Any, maps: Maps) -> None:
    rows, columns = maps.grid.shape
    block, usable = -(-max(rows, columns) // _MAX_SIDE), maps.usable()
    counts = binned(maps.counts, usable, block)
    smooth = np.sqrt(gaussian_filter(counts, np.clip(0.5 / np.sqrt(counts.mean() + 1e-9), 1, 2.5)))
    shown = np.ma.masked_where(binned(usable, usable, block) == 0, smooth)
    extent = (-0.5, counts.shape[1] * block - 0.5, -0.5, counts.shape[0] * block - 0.5)
    bottom, middle, top = np.quantile(shown.compressed(), [0.05, 0.5, 0.999])
    ax.set_facecolor(_UNUSED)
    shades = {"cmap": "gray_r", "vmin": bottom, "vmax": max(top, 2.5 * middle, 0.1)}
    ax.imshow(shown, origin="lower", extent=extent, **shades)
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(-0.5, rows - 0.5))


def _draw_apertures(ax: Any, maps: Maps, table: Columns) -> tuple[list[Any], str]:
    """Draw the circles. Returns the legend's entries, and a note if only some were drawn."""
    x, y = maps.grid.to_pixel(*read_positions(table))
    radius: Floats = np.nan_to_num(table.numbers("radius", "arcsec") / maps.grid.scale, nan=1.0)
    flag = table.numbers("flag").astype(int)
    lowest, visible = flag & -flag, edge_distance(maps.grid.shape, x, y) > -radius
    stride = max(1, -(-int(visible.sum()) // _MAX_APERTURES))
    kinds = [(0, "usable", style.GREEN)] + [(bit, bit.words, c) for bit, c in _COLOURS.items()]
    handles = []
    for bit, name, colour in kinds:
        rows = np.flatnonzero(visible & (lowest == bit))
        if len(rows):
            label = f"{name} ({len(rows):,})"
            handles.append(Line2D([], [], ls="", marker="o", mfc="none", mec=colour, label=label))
            rows = rows[::stride]
            size, centres = 2 * radius[rows], np.c_[x[rows], y[rows]]
            circles = EllipseCollection(
                size, size, 0, units="xy", offsets=centres, offset_transform=ax.transData
            )
            circles.set(facecolor="none", edgecolor=colour, linewidth=0.6)
            ax.add_collection(circles, autolim=False)
    return handles, f" (one aperture in {stride})" if stride > 1 else ""
