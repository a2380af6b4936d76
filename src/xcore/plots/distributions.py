"""Drawing a distribution of luminosities or of accretion rates."""

from typing import TYPE_CHECKING, Any

import numpy as np

from xcore.arrays import Floats
from xcore.plots.style import BLUE, GREY, ORANGE, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DENSITY = "log (probability per dex)"
RANGE = (-4.4, 1.6)


def log(density: Floats) -> Floats:
    return np.log10(np.maximum(density, 1e-30))


def draw_band(
    ax: Axes, x: Floats, band: Floats, colour: Any = BLUE, label: str = "fit, with 90 % band"
) -> None:
    """The low edge, median and high edge of a density."""
    low, median, high = log(band)
    ax.fill_between(x, low, high, color=colour, alpha=0.3, linewidth=0)
    ax.plot(x, median, color=colour, linewidth=1.4, label=label)


def draw_histogram(ax: Axes, values: Floats, total: int, label: str, **line: Any) -> None:
    """Some of a ``total`` number of galaxies, as a density."""
    if len(values):
        edges = np.arange(np.floor(values.min()), values.max() + 0.25, 0.25)
        density = np.histogram(values, edges)[0] / (0.25 * total)
        ax.plot(edges.repeat(2), log(np.pad(density.repeat(2), 1)), label=label, **line)


def shade_below(ax: Axes, x: float, label: str) -> None:
    ax.axvspan(-99, x, color=GREY, alpha=0.17, lw=0, label=label)


def mark(ax: Axes, x: float, label: str) -> None:
    ax.plot([x, x], [-9, 0], "k:", linewidth=0.9, label=label)


def draw_peak(ax: Axes, log_lx: float, err_lo: float, err_hi: float, limit: float) -> None:
    """A peak or a limit on it, whichever is not NaN."""
    if np.isfinite(log_lx):
        ends = log_lx + np.array([-err_lo, 0, err_hi])
        ax.plot(ends, [0.35] * 3, "o-", color=RED, markevery=[1], markersize=3, label="peak")
    elif np.isfinite(limit):
        ends, label = limit - np.array([0.4, 0]), "limit on the peak"
        ax.plot(ends, [0.35] * 2, "<-", color=ORANGE, markevery=[0], ms=4, label=label)


def stamp(ax: Axes, statuses: list[str]) -> None:
    """Say across the panel why nothing in it may be quoted."""
    words = [s.replace("mixed", "too wide a sample").replace("_", " ").upper() for s in statuses]
    ax.text(0.5, 0.45, "\n".join(words), transform=ax.transAxes, ha="center", color=RED)
