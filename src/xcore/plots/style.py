"""The colours, sizes and words that all figures share, wherever the user's style sets none."""

from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams, rcParamsDefault
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

#: The widths of a journal's column and page, in inches.
COLUMN, PAGE = 3.4, 7.0
# Okabe and Ito's palette, which colour-blind readers can tell apart. Neighbours differ in grey too.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#56B4E9", "#D55E00", "#CC79A7")
BLUE, ORANGE, GREEN, SKY, RED, PURPLE = PALETTE
GREY, PALE = "#777777", "#AAAAAA"

LOG_LX = r"log $L_\mathrm{X}$ [erg s$^{-1}$]"
LOG_MASS = r"log $M_*$ [$M_\odot$]"
LOG_LAMBDA = r"log $\lambda$"
LOG_SFR = r"log SFR [$M_\odot$ yr$^{-1}$]"
LOG_AREA, FLUX = r"log area [deg$^2$]", r"flux [erg cm$^{-2}$ s$^{-1}$]"
DENSITY = "log (probability per dex)"
#: What a column is called on an axis, and in a legend.
LABELS = {"log_lx": LOG_LX, "log_lambda": LOG_LAMBDA, "log_mass": LOG_MASS, "z": "redshift"}
LABELS |= {"log_sfr": LOG_SFR}
_SHORT = {"log_mass": "log M", "log_lx": "log L", "log_lambda": "log λ", "log_sfr": "log SFR"}


def setting(name: Any, ours: Any) -> Any:
    """One of matplotlib's settings if the user has changed it, and otherwise ``ours``."""
    return ours if rcParams[name] == rcParamsDefault[name] else rcParams[name]


def type_size() -> float:
    """In points, of the labels of a figure that is printed at its own size."""
    return float(setting("font.size", 8.0))


def ink() -> Any:
    """Black, or what stands for it in the user's style."""
    return rcParams["text.color"]


def ramp(count: int) -> list[Any]:
    """Colours for ``count`` ordered bins, from dark to light, so that grey keeps their order."""
    if count < 3:
        return list(PALETTE[:count])
    return [tuple(each) for each in colormaps["viridis"](np.linspace(0.0, 0.85, count))]


def next_colour(ax: Any) -> Any:
    """From the axes' own cycle, so that two results on one pair of axes differ."""
    (line,) = ax.plot([], [])
    line.remove()
    return line.get_color()


def panels(
    count: int = 1, *, size: tuple[float, float] = (COLUMN, 2.7), share: bool = True
) -> tuple[Figure, list[Any]]:
    """A row of ``count`` axes of ``size`` inches each. Without pyplot, it does not stay open."""
    figure = Figure(figsize=(size[0] * count, size[1]), layout="constrained")
    axes = figure.subplots(1, count, sharex=share, sharey=share, squeeze=False)[0]
    return figure, [for_print(ax) for ax in axes]


def single(size: tuple[float, float] = (COLUMN, 2.7)) -> Any:
    """The axes of a figure of one panel, which is their ``figure``."""
    return panels(size=size)[1][0]


def axes_or_new(ax: Any) -> Any:
    """``ax`` as it is, or new pyplot axes of a column's width, for a result's ``plot(ax=None)``."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    sizes = {"figsize": setting("figure.figsize", (COLUMN, 2.9)), "dpi": setting("figure.dpi", 200)}
    return for_print(pyplot.subplots(layout="constrained", **sizes)[1])


def for_print(ax: Any) -> Any:
    """Axes of xcore's own making, with a journal's type and ticks."""
    ax.set_prop_cycle(setting("axes.prop_cycle", cycler(color=PALETTE)))
    ax.tick_params(which="both", direction=setting("xtick.direction", "in"), top=True, right=True)
    for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        axis.set_tick_params("both", labelsize=setting(f"{name}tick.labelsize", type_size()))
        axis.get_offset_text().set_size(type_size())
        axis.label.set_size(setting("axes.labelsize", type_size()))
    return ax


def small(ax: Any) -> float:
    """The size of type for legends and notes, which follows that of the axes' labels."""
    return 0.85 * (ax.xaxis.label.get_size() if hasattr(ax, "xaxis") else type_size())


def colour_bar(ax: Any, shown: Any, label: str, **options: Any) -> None:
    """A bar for the colours of ``shown``, in the type of the axes that hold it."""
    bar = ax.figure.colorbar(shown, **(options if "cax" in options else {"ax": ax} | options))
    bar.set_label(label, size=small(ax) / 0.85)
    bar.ax.tick_params(which="both", labelsize=small(ax))


def plain(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def axis_label(column: str) -> str:
    """What an axis calls a column, which may be a user's."""
    return LABELS.get(column, plain(column))


def span(*ends: float) -> str:
    """One value, or a bin's two edges, in words."""
    if np.isinf(ends).sum() == 1:
        return f"< {span(ends[1])}" if np.isinf(ends[0]) else f"> {span(ends[0])}"
    return (" to " if min(ends) < 0 else "–").join(f"{x:g}" for x in ends).replace("-", "−")


def named(column: str, value: str) -> str:
    """What a legend calls one value or bin of a column."""
    sign = "" if value.startswith(("< ", "> ")) else "= "
    return plain(f"{_SHORT.get(column, column)} {sign}{value}")
