"""A picture of a field, with its apertures coloured by flag."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from astropy.wcs import WCS
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter

from xcore.arrays import Booleans, Floats, TableLike
from xcore.plots import style

_MAX_APERTURES = 5000  # more than this would hide the image
_UNUSED = "#f6efd9"
_COLOURS = (style.SKY, style.PURPLE, style.GREEN, style.BLUE, style.RED, style.ORANGE, style.GREY)


class Picture(NamedTuple):
    """An image's ``usable`` pixels, its ``counts`` in squares of side ``block``, and for each kind
    of aperture, usable ones first, the ``circles`` as rows of x, y and radius in pixels."""

    title: str
    wcs: WCS
    usable: Booleans
    counts: np.ma.MaskedArray
    block: int
    circles: dict[str, Floats]


class Pictured(Protocol):
    """What gives those arrays, as a `Field` does."""

    def picture(self, table: TableLike) -> Picture: ...


def plot_field(field: Pictured, table: TableLike) -> Figure:
    """A `Field`'s smoothed counts, under the apertures of a table that `extract` made.

    Pixels that are masked or unexposed are tinted. An aperture takes its lowest flag's colour.
    The table needs ``ra`` and ``dec`` in degrees, ``radius`` in arcsec, and ``flag``.
    """
    picture, size = field.picture(table), style.type_size()
    figure = Figure(figsize=(style.PAGE, 7.2), layout="constrained")
    ax: Any = figure.add_subplot(projection=picture.wcs)
    _draw_counts(ax, picture)
    handles, note = _draw_apertures(ax, picture.circles)
    if not picture.usable.all():
        handles.append(Patch(facecolor=_UNUSED, label="masked or unexposed pixels"))
    figure.legend(
        handles=handles, loc="outside lower center", ncols=3, fontsize=size, frameon=False
    )
    ax.set_title(style.plain(picture.title) + note, size=size)
    for coordinate in ax.coords:
        coordinate.set_ticklabel(size=size)
    if picture.wcs.wcs.lngtyp == "RA":
        ax.coords["ra"].set_axislabel("Right ascension", size=size)
        ax.coords["dec"].set_axislabel("Declination", size=size)
    return figure


def _draw_counts(ax: Any, picture: Picture) -> None:
    (rows, columns), counts, block = picture.usable.shape, picture.counts.data, picture.block
    smooth = np.sqrt(gaussian_filter(counts, np.clip(0.5 / np.sqrt(counts.mean() + 1e-9), 1, 2.5)))
    shown = np.ma.masked_where(picture.counts.mask, smooth)
    extent = (-0.5, counts.shape[1] * block - 0.5, -0.5, counts.shape[0] * block - 0.5)
    bottom, middle, top = np.quantile(shown.compressed(), [0.05, 0.5, 0.999])
    shades = {"cmap": "gray_r", "vmin": bottom, "vmax": max(top, 2.5 * middle, 0.1)}
    ax.imshow(shown, origin="lower", extent=extent, **shades)
    ax.set(facecolor=_UNUSED, xlim=(-0.5, columns - 0.5), ylim=(-0.5, rows - 0.5))


def _draw_apertures(ax: Any, kinds: dict[str, Floats]) -> tuple[list[Any], str]:
    """Draw the circles. Returns the legend's entries, and a note if only some were drawn."""
    stride = max(1, -(-sum(map(len, kinds.values())) // _MAX_APERTURES))
    handles = []
    for (name, rows), colour in zip(kinds.items(), _COLOURS, strict=False):
        if len(rows):
            label = f"{name} ({len(rows):,})"
            handles.append(Line2D([], [], ls="", marker="o", mfc="none", mec=colour, label=label))
            size, centres = 2 * rows[::stride, 2], rows[::stride, :2]
            circles = EllipseCollection(
                size, size, 0, units="xy", offsets=centres, offset_transform=ax.transData
            )
            circles.set(
                facecolor="none", edgecolor=colour, linewidth=0.4 if colour == _COLOURS[0] else 0.8
            )
            ax.add_collection(circles, autolim=False)
    return handles, f" (one aperture in {stride})" if stride > 1 else ""
