"""The look that all figures share. Figures are made without pyplot, so none stays open."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY)
GREY = "#777777"

LOG_LX = r"log $L_\mathrm{X}$ [erg s$^{-1}$]"
LOG_MASS = r"log $M_*$ [$M_\odot$]"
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
