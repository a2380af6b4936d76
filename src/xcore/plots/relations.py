"""Drawing tables of peaks and of duty cycles, and the relations that are fitted to them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.physics.relations import Relation
from xcore.plots import style
from xcore.plots.style import BLUE, GREY, LOG_LX, LOG_MASS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Relations to overplot, by their labels. They are drawn solid, dashed and dotted in turn.
Curves = dict[str, Relation]
LINES = ("-", "--", ":", "-.")
#: The statuses of bins that have a peak or a limit.
DRAWN = ("measured", "upper_limit", "contaminated")
PEAK = f"peak {LOG_LX}"


def by_bin(table: Table, name: str) -> list[Table]:
    return list(table.group_by([f"{name}_min", f"{name}_max"]).groups) if len(table) else []


def draw_peaks(ax: Axes, rows: Table, x: str, colour: Any, label: str | None = None) -> None:
    errors = [rows["err_lo"], rows["err_hi"]]
    ax.errorbar(
        rows[x], rows["log_lx_mode"], errors, fmt="o", ms=4, lw=1, color=colour, label=label
    )
    ax.plot(rows[x], rows["log_lx_limit"], "v", markersize=4, mfc="none", color=colour, alpha=0.6)


def masses(rows: Table) -> np.ndarray:
    return np.linspace(rows["log_mass"].min() - 0.12, rows["log_mass"].max() + 0.12, 30)


def draw_main_sequence(peaks: Table, curves: Curves, ax: Axes | None = None) -> Axes:
    """Peaks against mass, by redshift. Triangles are upper limits."""
    ax = style.axes_or_new(ax)
    groups = by_bin(peaks[np.isin(peaks["status"], DRAWN)], "z")
    for rows, colour in zip(groups, style.ramp(len(groups)), strict=True):
        draw_peaks(ax, rows, "log_mass", colour, style.redshift_range(rows[0]))
        for relation, line in zip(curves.values(), LINES, strict=False):
            log_lx = relation(log_mass=masses(rows), z=np.median(rows["z"]))
            ax.plot(masses(rows), log_lx, line, color=colour, linewidth=1)
    for label, line in zip(curves, LINES, strict=False):
        ax.plot([], [], line, color="k", linewidth=1, label=label)
    ax.plot([], [], "kv", markersize=4, mfc="none", label="upper limit")
    ax.set(xlabel=LOG_MASS, ylabel=PEAK)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return ax


def draw_against(
    name: str, predicted: Floats, log_lx: Floats, errors: Floats, ax: Axes | None = None
) -> Axes:
    """Each peak against what a fitted relation gives for it."""
    ax = style.axes_or_new(ax)
    ax.errorbar(predicted, log_lx, errors, fmt="o", ms=4, lw=1, color=BLUE)
    ax.axline((predicted.mean(), predicted.mean()), slope=1, color=GREY, linewidth=0.8)
    ax.set(xlabel=f"{style.plain(name)}: {LOG_LX}", ylabel=PEAK)
    return ax


def draw_duty_cycles(table: Table, name: str, ax: Axes | None = None) -> Axes:
    """``duty`` or ``mean_lambda`` against redshift, by mass.

    Triangles are upper limits, and open circles are not ``measured``.
    """
    ax = style.axes_or_new(ax)
    groups = by_bin(table[np.isfinite(table["duty_50"])], "log_mass")
    for rows, colour in zip(groups, style.ramp(len(groups)), strict=True):
        label = f"log $M_*$ {rows['log_mass_min'][0]:g} to {rows['log_mass_max'][0]:g}"
        low, middle, high = (rows[f"{name}_{level}"] for level in ("05", "50", "95"))
        status = rows["status" if name == "duty" else "mean_status"]
        limited = status == "upper_limit"
        errors = np.array([middle - low, high - middle])[:, ~limited]
        ax.errorbar(rows["z"][~limited], middle[~limited], errors, fmt="o", mfc="w", c=colour)
        limit = rows["duty_limit"] if name == "duty" and limited.any() else high
        ax.plot(rows["z"][limited], limit[limited], "v", color=colour)
        sure = status == "measured"
        ax.plot(rows["z"][sure], middle[sure], "o", color=colour, label=label, zorder=3)
    label = r"fraction with $\lambda > 0.01$" if name == "duty" else r"mean $\lambda$"
    ax.set(xlabel="$z$", ylabel=label, yscale="log")
    ax.legend(*ax.get_legend_handles_labels(), frameon=False, fontsize=8)
    return ax


def draw_overview(
    abscissa: str, fitted: Floats, detections: Floats, ax: Axes | None = None
) -> Axes:
    """An unbinned fit: the relation at some of the galaxies, under the detected ones."""
    ax = style.axes_or_new(ax)
    x, z, log_lx = fitted
    scale = {"vmin": z.min(), "vmax": z.max(), "rasterized": True}
    points = ax.scatter(x, log_lx, c=z, s=5, linewidths=0, label="fitted relation", **scale)
    x, z, log_lx = detections
    ax.scatter(x, log_lx, c=z, s=8, marker="+", lw=0.4, label="detected", **scale)
    label = {"log_sfr": style.LOG_SFR, "log_mass": LOG_MASS}.get(abscissa, style.plain(abscissa))
    ax.set(xlabel=label, ylabel=style.LOG_LX)
    ax.legend(frameon=False, fontsize=8, markerscale=2, loc="upper left")
    ax.figure.colorbar(points, ax=ax, label="$z$")
    return ax
