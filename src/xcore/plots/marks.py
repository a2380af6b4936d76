"""The one visual language of the figures, on matplotlib's axes or on a sheet's panel.

What is measured is solid or filled, and a limit is an arrow. What is not measured, such as an
extrapolation, is dotted or open. What is there for comparison is dashed, and raw data are small
dots or grey bars. Each function notes its numbers, and a label that starts with _ has no key.
"""

from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from xcore.arrays import Booleans, Floats
from xcore.plots import style
from xcore.plots.numbers import note

MARKERS = ("o", "s", "D", "p", "d", "H")  # no triangle, which would read as a limit
DASHES = ((0, (4, 2)), (0, (6, 1.5, 1, 1.5)), (0, (10, 2)), (0, (4, 1.2, 1, 1.2, 1, 1.2)))
NOT_MEASURED = "not measured"
#: The keys that explain the language, and so come last in a legend.
_GENERAL = ("upper limit", "lower limit", NOT_MEASURED)
# The bar is at the limit, and the head points to where the value lies.
_ARROW = np.array([[-4, 0], [4, 0], [0, 0], [0, -10], [-3, -6], [0, -10], [3, -6]])
_ARROWS = {
    towards: Path(_ARROW @ np.array(turn), [1, 2, 1, 2, 1, 2, 2])
    for towards, turn in (
        ("down", [[1, 0], [0, 1]]),
        ("up", [[1, 0], [0, -1]]),
        ("left", [[0, 1], [1, 0]]),
    )
}
# The share of the way across a panel, and the direction of its inside.
_CORNERS = {"left": (0, 1), "bottom": (0, 1), "center": (0.5, 0), "right": (1, -1), "top": (1, -1)}
_INSET = 0.06  # inches
_FLOOR = -99.0  # where the logarithm of nothing is drawn


def band(ax: Any, x: Floats, values: Floats, status: Any, label: str, colour: Any) -> None:
    """A median between two percentiles. ``x`` has two rows, of edges, if they are those of bins."""
    x, values = np.asarray(x), np.asarray(values)
    firm = np.broadcast_to(np.equal(status, "measured"), values.shape[1:])
    place = _place(x)
    if x.ndim == 2:
        along, drawn, firm = x.T.ravel(), values.repeat(2, axis=1), firm.repeat(2)
        loose = ~firm
    else:  # the dots go on to the first measured value, so that there is no gap
        along, drawn, loose = x, values, np.convolve(~firm, [1, 1, 1])[1:-1] > 0
    line = None
    for shown, alpha, dashes in ((firm, 0.3, "-"), (loose, 0.08, ":")):
        if shown.any():
            fill(ax, along, drawn[0], drawn[2], colour, alpha, shown)
            line = _line(ax, along, np.where(shown, drawn[1], np.nan), c=colour, ls=dashes)
    if line:
        note(line, label, status, **place, y=values[1], y_low=values[0], y_high=values[2])
    key(ax, label, c=colour, ls="-" if firm.any() or _is_panel(ax) else ":")
    if loose.any():
        key(ax, NOT_MEASURED, c=style.GREY, ls=":")


def points(
    ax: Any,
    x: Floats,
    values: Floats,
    status: Any,
    label: Any,
    colour: Any,
    marker: str = "o",
    *,
    shift: float = 0.0,
    sideways: bool = False,
    width: float = 0.8,
) -> None:
    """Values between the ends of their bars, or the upper end alone of an ``upper_limit``.

    ``shift`` moves them aside from others, in the figure but not in its table. ``sideways`` swaps
    the axes. ``label`` may be a list, with a name for each point and no key.
    """
    x, (low, middle, high) = np.asarray(x, float), np.asarray(values, float)
    status = np.broadcast_to(np.asarray(status, str), x.shape)
    order, limited = slice(None, None, -1 if sideways else 1), status == "upper_limit"
    if limited.any():
        names = (
            f"_{label.removeprefix('_')}" if isinstance(label, str) else np.array(label)[limited]
        )
        towards = "left" if sideways else "down"
        across, up = (x[limited], high[limited])[order]
        limits(ax, across, up, names, colour, towards, shift=shift)
    low, middle, high = np.where(limited, np.nan, [low, middle, high])
    line = bars(ax, x + shift, low, high, colour, sideways=sideways, width=width)
    place, value = ["x", "y"][order]
    ends = {place: x, value: middle, f"{value}_low": low, f"{value}_high": high}
    note(line, label, status, **ends)
    look = {"ls": "", "marker": marker, "c": colour, "zorder": 3}
    firm, hollow = status == "measured", {"mfc": rcParams["axes.facecolor"]}
    across, up = (x + shift, middle)[order]
    if firm.any():
        _line(ax, across[firm], up[firm], **look)
    if (loose := ~firm & np.isfinite(middle)).any():
        _line(ax, across[loose], up[loose], **look, **hollow)
        key(ax, NOT_MEASURED, ls="", marker="o", c=style.GREY, **hollow)
    if isinstance(label, str):
        key(ax, label, **look)


def bars(
    ax: Any, x: Any, low: Any, high: Any, colour: Any, *, sideways: bool = False, width: float
) -> Line2D:
    """Error bars alone. ``width`` is over that of a line."""
    along, across = np.repeat(x, 3), np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
    place = (across, along) if sideways else (along, across)
    return _line(ax, *place, c=colour, lw=width * _width(), solid_capstyle="butt")


def limits(
    ax: Any, x: Any, y: Any, label: Any, colour: Any, towards: str = "down", *, shift: float = 0.0
) -> None:
    """Arrows, which point ``"down"`` or ``"left"`` from upper limits, and ``"up"`` from lower."""
    if not np.isfinite(np.add(x, y)).any():
        return
    kind = "lower limit" if towards == "up" else "upper limit"
    look = {"ls": "", "marker": _ARROWS[towards], "ms": 3.4 * _size(), "mfc": "none", "zorder": 3}
    line = _line(ax, np.add(x, shift), y, c=colour, **look)
    note(line, label, kind.replace(" ", "_"), x=x, y=y)
    arrow = _ARROWS[towards]
    look |= {
        "marker": Path(arrow.vertices - arrow.vertices[3] / 2, arrow.codes),
        "ms": 1.7 * _size(),
    }
    if isinstance(label, str) and not label.startswith("_"):
        key(ax, label, c=colour, **look)
    else:
        key(ax, kind, c=style.GREY, **look)


def comparison(ax: Any, x: Any, y: Any, label: str, colour: Any = None, kind: int = 0) -> None:
    """Another fit, a published relation, a prior or a truth. Each ``kind`` has its own dashes."""
    look = dashed(colour, kind)
    note(_steps_or_line(ax, x, y, zorder=1.9, **look), label, "comparison", **_place(x), y=y)
    key(ax, label, **look)


def dashed(colour: Any = None, kind: int = 0) -> dict[str, Any]:
    """The look of a `comparison`."""
    colour = style.ink() if colour is None else colour
    return {"c": colour, "ls": DASHES[kind % len(DASHES)], "lw": 0.7 * _width()}


def trace(ax: Any, x: Any, y: Any, label: str, colour: Any) -> None:
    """Raw data as a line."""
    note(_line(ax, x, y, c=colour), label, "data", x=x, y=y)
    key(ax, label, c=colour)


def histogram(ax: Any, edges: Floats, heights: Floats, label: str) -> None:
    """Raw data as grey bars, whose ``heights`` are logarithms."""
    tops = heights.clip(min=_FLOOR).repeat(2)
    wash = fill(ax, edges.T.ravel(), np.full(len(tops), _FLOOR), tops, style.GREY, 0.35)
    wash.set_zorder(0.7)
    note(wash, label, "data", **_place(edges), y=heights)
    swatch(ax, label, style.GREY, 0.35)


def expected(ax: Any, edges: Floats, values: Any, label: str) -> None:
    """What a fit predicts of the data in some bins, between the ends of their scatter."""
    low, middle, high = np.asarray(values)
    fill(ax, edges.T.ravel(), low.repeat(2), high.repeat(2), style.BLUE, 0.25)
    line = _steps_or_line(ax, edges, middle, **dashed(style.BLUE))
    note(line, label, "comparison", **_place(edges), y=middle, y_low=low, y_high=high)
    swatch(ax, label, style.BLUE, 0.25)


def dots(
    ax: Any,
    x: Any,
    y: Any,
    label: str,
    colour: Any = style.PALE,
    marker: str = "o",
    size: float = 0,
) -> None:
    """Raw data. The more they are the smaller, unless a ``size`` is given, over a marker's."""
    look = {"ls": "", "marker": marker, "c": colour, "mew": 0}
    size = size or float(np.clip(8 / np.sqrt(len(x) + 1), 0.4, 0.7))
    line = _line(
        ax,
        x,
        y,
        ms=size * _size(),
        zorder=3 if size > 0.7 else 0.9,
        rasterized=len(x) > 1000,
        **look,
    )
    note(line, label, "data", x=x, y=y)
    key(ax, label, ms=0.85 * _size(), **look)


def cells(
    ax: Any, x: Floats, y: Floats, values: Floats, label: str, status: str, **colours: Any
) -> QuadMesh:
    """A map of ``values`` as [y, x] between rising edges, which is blank where they are NaN."""
    corners = np.stack(np.meshgrid(x, y), axis=-1)
    mesh = QuadMesh(corners, array=values, antialiased=False, lw=0, rasterized=True, **colours)
    mesh.set_zorder(0.5)
    mesh.autoscale_None()
    ax.add_collection(mesh)
    rows, columns = np.nonzero(np.isfinite(values))
    centres = (corners[rows, columns] + corners[rows + 1, columns + 1]) / 2
    note(mesh, label, status, x=centres[:, 0], y=centres[:, 1], value=values[rows, columns])
    return mesh


def fill(
    ax: Any, x: Any, low: Any, high: Any, colour: Any, alpha: float, shown: Booleans | bool = True
) -> PolyCollection:
    """A wash between two curves."""
    lower, upper = np.column_stack([x, low]), np.column_stack([x, high])
    ends = np.flatnonzero(np.diff(shown & np.isfinite(np.add(low, high)), prepend=0, append=0))
    outlines = [np.vstack([lower[a:b], upper[a:b][::-1]]) for a, b in ends.reshape(-1, 2)]
    wash = PolyCollection(outlines, facecolors=[to_rgba(colour, alpha)], linewidths=0)
    ax.add_collection(wash)
    return wash


def rule(ax: Any, x: Any, y: Any, **look: Any) -> None:
    """A line that only guides the eye."""
    _line(ax, x, y, **{"c": style.PALE, "lw": 0.5 * _width(), "zorder": 0.8} | look)


def caption(
    ax: Any, text: str, side: str = "right", level: str = "top", scale: float = 1.0, **look: Any
) -> None:
    """Words in a corner, or in the ``"center"``."""
    (x, right), (y, up), size = _CORNERS[side], _CORNERS[level], scale * style.small(ax)
    inside = ScaledTranslation(right * _INSET, up * _INSET, ax.figure.dpi_scale_trans)
    ax.add_artist(
        Text(x, y, text, ha=side, va=level, size=size, transform=ax.transAxes + inside, **look)
    )


def stamp(ax: Any, statuses: list[str]) -> None:
    """Say across the panel why nothing in it may be quoted."""
    words = [s.replace("mixed", "bin too wide").replace("_", " ") for s in dict.fromkeys(statuses)]
    if words:
        caption(ax, "\n".join(words), "center", "center", color=style.RED, weight="bold")


def key(ax: Any, label: str, **look: Any) -> None:
    """An entry for the legend, unless it has this one already."""
    if not label or label.startswith("_"):
        return
    if _is_panel(ax):
        ax.keys.setdefault(label, _sized(look))
        return
    entry = Line2D([], [], label=label, **_sized(look))
    if not any(
        line.get_label() == label and line.get_color() == entry.get_color() for line in ax.lines
    ):
        ax.add_line(entry)


def swatch(ax: Any, label: str, colour: Any, alpha: float = 1.0) -> None:
    """The `key` of a colour or a wash."""
    key(ax, label, c=colour, alpha=alpha, lw=5, solid_capstyle="butt")


def legend(ax: Axes, *, above: bool = False, **options: Any) -> None:
    """Finish a pair of axes: fit any limits that were not set, and give the keys in a legend.

    ``above`` puts it in two columns over the data, which are lowered to make room.
    """
    ax.autoscale_view()
    entries = in_order(list(zip(*ax.get_legend_handles_labels(), strict=True)))
    if not entries:
        return
    size = style.small(ax)
    if above:
        options |= {"loc": "upper left", "ncols": 2}
        rows = -(-len(entries) // 2) + bool(options.get("title"))
        share = min((1 + 1.4 * rows) * size / 72 * ax.figure.dpi / ax.bbox.height, 0.5)
        low, high = ax.dataLim.intervaly
        if ax.get_autoscaley_on() and low < high:
            ax.update_datalim([(0, low + (high - low) / (1 - share))], updatex=False)
            ax.autoscale_view()
    options |= {"fontsize": style.setting("legend.fontsize", size), "title_fontsize": size}
    ax.legend(*zip(*entries, strict=True), **LEGEND | options)


LEGEND: dict[str, Any] = {"frameon": False, "handlelength": 1.8, "handletextpad": 0.5}
LEGEND |= {"columnspacing": 1.0, "labelspacing": 0.35}


def in_order(entries: list[tuple[Any, str]]) -> list[tuple[Any, str]]:
    """A legend's handles and labels, with those that explain the language last."""
    return sorted(entries, key=lambda entry: entry[1] in _GENERAL)


def _is_panel(ax: Any) -> bool:
    return not isinstance(ax, Axes)


def _place(x: Any) -> dict[str, Any]:
    if np.ndim(x) == 1:
        return {"x": x}
    return {"x": (x[0] + x[1]) / 2, "x_min": x[0], "x_max": x[1]}


def _steps_or_line(ax: Any, x: Any, y: Any, **look: Any) -> Line2D:
    if np.ndim(x) == 2:
        x, y = np.transpose(x).ravel(), np.repeat(y, 2)
    return _line(ax, x, np.maximum(y, _FLOOR), **look)


def _line(ax: Any, x: Any, y: Any, **look: Any) -> Line2D:
    ax.add_line(line := Line2D(np.asarray(x), np.asarray(y), **_sized(look)))
    return line


def _sized(look: dict[str, Any]) -> dict[str, Any]:
    """With the usual sizes, and the long names."""
    look = {"lw": _width(), "ms": _size(), "mew": 0.7 * _width(), "ls": "-", "marker": ""} | look
    return {_LONG.get(name, name): value for name, value in look.items()}


_LONG = {"c": "color", "ls": "linestyle", "lw": "linewidth", "ms": "markersize"}
_LONG |= {"mew": "markeredgewidth", "mfc": "markerfacecolor"}


def _width() -> float:
    return float(style.setting("lines.linewidth", 1.1))


def _size() -> float:
    return float(style.setting("lines.markersize", 3.5))
