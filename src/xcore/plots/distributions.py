"""Drawing a distribution of luminosities or of accretion rates."""

from typing import Any

import numpy as np

from xcore.arrays import Floats
from xcore.plots import marks, style

RANGE = (-4.4, 1.3)
_PEAK_HEIGHT = 0.5
_BIN = 0.25  # dex


def log(density: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log10(density)


def histogram(values: Floats, total: int) -> tuple[Floats, Floats]:
    """Two rows of edges, and the log density of some of a ``total`` number of galaxies."""
    edges = _BIN * np.arange(np.floor(values.min() / _BIN), np.floor(values.max() / _BIN) + 2)
    return np.array([edges[:-1], edges[1:]]), log(np.histogram(values, edges)[0] / (_BIN * total))


def draw_detections(ax: Any, log_lx: Floats, total: int) -> None:
    """The galaxies that are detected one by one."""
    if len(log_lx):
        marks.histogram(ax, *histogram(log_lx, total), "detected galaxies")


def shade_below(ax: Any, start: float, end: float, label: str) -> None:
    """Grey out the values below ``end``, if the curve has any."""
    if end > start:
        marks.fill(ax, [start - 9, end], [-9, -9], [9, 9], style.GREY, 0.15)
        marks.swatch(ax, label, style.GREY, 0.15)


def draw_peak(ax: Any, peak: Any, colour: Any, raised: float = 0.0) -> None:
    """A `Peak` above its curve, or the limit on it."""
    height = [_PEAK_HEIGHT + raised]
    if np.isfinite(peak.log_lx):
        ends = peak.log_lx + np.array([[-peak.err_lo], [0], [peak.err_hi]])
        marks.points(ax, height, ends, "measured", "_peak", colour, sideways=True)
        marks.key(ax, "peak", c=colour, ls="", marker="o")
    elif np.isfinite(peak.limit):
        marks.limits(ax, [peak.limit], height, "limit on the peak", colour, "left")
