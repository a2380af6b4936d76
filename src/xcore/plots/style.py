"""The look that all figures share. Figures are made without pyplot, so none stays open."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = PALETTE
GREY = "#777777"

LOG_LX = r"log $L_\mathrm{X}$ [erg s$^{-1}$]"
LOG_MASS = r"log $M_*$ [$M_\odot$]"
LOG_LAMBDA = r"log $\lambda$"
LABELS = {"log_lx": LOG_LX, "log_lambda": LOG_LAMBDA, "log_mass": LOG_MASS, "z": "redshift"}
LOG_AREA, FLUX = r"log area [deg$^2$]", r"flux [erg cm$^{-2}$ s$^{-1}$]"
LOG_SFR = r"log SFR [$M_\odot$ yr$^{-1}$]"


def panels(
    count: int = 1, *, columns: int = 3, size: tuple[float, float] = (3.2, 2.6), share: bool = True
) -> tuple[Figure, list[Any]]:
    """A figure with ``count`` axes of ``size`` inches each, filled row by row."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns + 0.6, size[1] * rows + 0.5), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=share, sharey=share, squeeze=False).ravel()
    for index, ax in enumerate(grid):
        ax.tick_params(which="both", direction="in", top=True, right=True)
        if index >= count:
            ax.remove()
            grid[index - columns].tick_params(labelbottom=True)
    return figure, list(grid[:count])


def single(size: tuple[float, float]) -> Any:
    """The axes of a figure of one panel, which is their ``figure``."""
    return panels(size=size)[1][0]


def axes_or_new(ax: Any) -> Any:
    """``ax``, or new pyplot axes, for the ``plot(ax=None)`` methods of results."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def ramp(count: int) -> list[Any]:
    """Ordered colours for ``count`` bins."""
    return list(colormaps["viridis"](np.linspace(0.0, 0.88, count)))


def corner_label(ax: Any, text: str) -> None:
    """Label a panel at its top right."""
    ax.text(0.96, 0.95, text, transform=ax.transAxes, ha="right", va="top", fontsize=8)


def plain(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def redshift_range(row: Any) -> str:
    """The label of a table row's redshift bin."""
    return f"{row['z_min']:g} < $z$ < {row['z_max']:g}"


def sheet(count: int, x_label: str, y_label: str) -> tuple[Figure, list[Any]]:
    """Many small panels that touch. They are placed by hand: a layout engine would take seconds."""
    columns = min(count, 2 if count <= 4 else 3 if count <= 12 else 6)
    rows = -(-count // columns)
    width, height = {1: (6.0, 4.0), 2: (4.0, 3.0), 3: (3.2, 2.3), 6: (1.85, 1.45)}[columns]
    left, bottom, right, top = 0.75, 0.65, 0.15, 0.6
    size = np.array([left + columns * width + right, bottom + rows * height + top])
    figure = Figure(figsize=tuple(size))
    axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        corner = np.array([left + column * width, bottom + (rows - 1 - row) * height])
        ax = figure.add_axes((*(corner / size), *(np.array([width, height]) / size)))
        ax.tick_params(direction="in", labelsize=9, labelleft=column == 0)
        ax.tick_params(labelbottom=index + columns >= count)
        axes.append(ax)
    figure.supxlabel(x_label, y=0.08 / size[1])
    figure.supylabel(y_label, x=0.08 / size[0])
    return figure, axes


def sheet_label(ax: Any, text: str) -> None:
    """Label a panel of a sheet at its top right, as plain text."""
    size = 6.5 if ax.bbox.width < 2 * ax.figure.dpi else 9
    ax.text(
        0.98, 0.97, text, transform=ax.transAxes, ha="right", va="top", size=size, parse_math=False
    )


def finish_sheet(
    figure: Figure, axes: list[Any], x_range: tuple[float, float], y_range: tuple[float, float]
) -> None:
    """Give a sheet's panels the same axes, and one legend above them."""
    x_ticks, y_ticks = (
        np.arange(2 * np.ceil(a / 2 + 0.1), b - 0.2, 2) for a, b in (x_range, y_range)
    )
    entries: dict[str, Any] = {}
    for ax in axes:
        ax.set(xlim=x_range, ylim=y_range, xticks=x_ticks, yticks=y_ticks)
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    columns = 3 if figure.get_figwidth() < 8 else 4
    figure.legend(
        list(entries.values()),
        list(entries),
        loc="upper center",
        ncols=columns,
        frameon=False,
        fontsize=9,
    )
