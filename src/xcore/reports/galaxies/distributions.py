"""Figures of fitted distributions: counterparts of A17's Figs. 3, 10, 11 and 12."""

from collections.abc import Callable
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xcore.arrays import Floats
from xcore.galaxies.bins.binned import BinnedFits
from xcore.galaxies.distribution import DistributionFit
from xcore.plots import style
from xcore.plots.distributions import DENSITY, RANGE, draw_band, draw_histogram, log
from xcore.plots.style import GREY, LOG_LX, ORANGE

MOST_PANELS = 120


def distribution_grid(binned: BinnedFits, truth: Callable[[Any], Floats] | None = None) -> Figure:
    """Figs. 3 and 12: the first 120 fitted bins. ``truth`` gives a sample's true log values."""
    every = zip(binned.bins, binned.samples, binned.fits, strict=True)
    shown = [(bin, sample, fit) for bin, sample, fit in every if fit][:MOST_PANELS]
    luminosity = binned.quantity == "lx"
    figure, axes = style.sheet(len(shown), LOG_LX if luminosity else style.LOG_LAMBDA, DENSITY)
    ends = []
    for ax, (bin, sample, fit) in zip(axes, shown, strict=True):
        fit.draw(ax)
        ends.append(fit.drawn_values[[0, -1]])
        if truth:
            draw_histogram(ax, truth(sample), len(sample), "truth", color=style.GREEN, lw=0.9)
        detected = (
            f", {len(fit.detections()):,} detected" if isinstance(fit, DistributionFit) else ""
        )
        style.sheet_label(ax, f"{bin.short}\n{len(sample):,} galaxies{detected}")
    style.finish_sheet(figure, axes, (float(np.min(ends)), float(np.max(ends))), RANGE)
    return figure


def shape_recovery(fits: dict[str, list[DistributionFit]], truths: Any, log_lx: Floats) -> Figure:
    """Fig. 10: fits to known distributions, at several sample sizes."""
    figure, axes = style.panels(len(fits))
    blank = fits["background only"][-1]
    for ax, (name, series) in zip(axes, fits.items(), strict=True):
        for fit, colour in reversed(list(zip(series, style.PALETTE, strict=False))):
            x = fit.drawn_values
            draw_band(ax, x, fit.unchecked().band(x), colour, f"{fit.n_galaxies:,} galaxies")
        draw_histogram(ax, series[0].detections(), series[0].n_galaxies, "detections", color=GREY)
        ax.plot(log_lx, log(truths[name]), "k--", linewidth=1.2, label="truth")
        ax.plot(
            x,
            log(blank.unchecked().band(x)[2]),
            "k:",
            linewidth=0.9,
            label="background, smallest sample",
        )
        ax.set(xlim=(38, 45.5), ylim=(-4.4, 1.0))
        style.corner_label(ax, name)
    figure.legend(*axes[0].get_legend_handles_labels(), loc=(0.73, 0.14), frameon=False, fontsize=9)
    figure.supxlabel(LOG_LX)
    figure.supylabel(DENSITY)
    return figure


def peak_recovery(recovery: Table, peaks: Table) -> Figure:
    """Fig. 11: injected against recovered peaks, by redshift, coloured by mass."""
    groups = recovery.group_by(["z_min", "z_max"]).groups
    figure, axes = style.panels(len(groups), columns=4, size=(2.6, 2.4))
    ends = np.array(
        [recovery["log_lx_injected"].min() - 0.4, recovery["log_lx_injected"].max() + 0.4]
    )
    masses = {"vmin": peaks["log_mass_min"].min(), "vmax": peaks["log_mass_max"].max()}
    for ax, group in zip(axes, groups, strict=True):
        mass = (group["log_mass_min"] + group["log_mass_max"]) / 2
        x = group["log_lx_injected"] + 0.1 * (mass - np.mean(mass))  # spread out, to be seen
        shift = x - group["log_lx_injected"]
        ax.plot(ends, ends, color=GREY, linewidth=0.8)
        y, errors = group["log_lx_mode"] + shift, [group["err_lo"], group["err_hi"]]
        ax.errorbar(x, y, errors, fmt="none", ecolor=GREY, linewidth=0.6)
        points = ax.scatter(x, y, c=mass, s=14, zorder=3, label="recovered", **masses)
        ax.plot(x, group["log_lx_limit"] + shift, "v", mfc="none", color=GREY, ms=4, label="limit")
        own = peaks["log_lx_mode"][peaks["z_min"] == group["z_min"][0]]
        ax.plot(own, np.full(len(own), ends[0] + 0.2), "|", color=ORANGE, label="the real peaks")
        ax.set_title(style.redshift_range(group[0]), fontsize=9)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes[0].legend(frameon=False, fontsize=8, loc="upper left")
    figure.colorbar(points, ax=axes, label=style.LOG_MASS, aspect=35)
    figure.supxlabel(f"injected {LOG_LX}")
    figure.supylabel(f"recovered {LOG_LX}")
    return figure
