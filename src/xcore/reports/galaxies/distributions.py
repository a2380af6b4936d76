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
from xcore.galaxies.mixture import MixtureFit
from xcore.galaxies.rates import RateFit
from xcore.plots import style
from xcore.plots.style import BLUE, GREY, LOG_LX, ORANGE, RED

MOST_PANELS = 120
LOG_LAMBDA = r"log $\lambda$"
_DENSITY = "log (probability per dex)"
_RANGE = (-4.4, 1.6)


def _log(density: Any) -> Floats:
    return np.log10(np.maximum(density, 1e-30))


def _draw_band(ax: Any, fit: MixtureFit, colour: Any, label: str) -> Floats:
    """The median and 90 % band; returns where they were evaluated."""
    x = np.arange(fit.grid.log_peaks[0] - 0.5, fit.grid.log_peaks[-1] + 0.3, 0.08)
    low, median, high = _log(fit.band(x))
    ax.fill_between(x, low, high, color=colour, alpha=0.3, linewidth=0)
    ax.plot(x, median, color=colour, linewidth=1.4, label=label)
    if not fit.converged:
        ax.text(0.5, 0.5, "NOT CONVERGED", transform=ax.transAxes, ha="center", color=RED)
    return x


def _draw_histogram(ax: Any, values: Floats, total: int, label: str, **line: Any) -> None:
    if len(values):
        edges = np.arange(np.floor(values.min()), values.max() + 0.25, 0.25)
        density = np.histogram(values, edges)[0] / (0.25 * total)
        ax.plot(edges.repeat(2), _log(np.pad(density.repeat(2), 1)), label=label, **line)


def _draw_luminosities(ax: Any, fit: DistributionFit) -> Floats:
    x = _draw_band(ax, fit, BLUE, "fit, with 90 % band")
    ax.axvspan(-99, fit.grid.sink_edge, color=GREY, alpha=0.15, lw=0, label="too faint to see")
    _draw_histogram(ax, fit.detections(), fit.n_galaxies, "detections", color=GREY, lw=0.9)
    ax.plot(x, _log(fit.background_limit(x)), "k--", linewidth=0.8, label="background-only limit")
    peak, stack = fit.peak(), fit.stack()
    if stack.mean > 2 * stack.error:
        ax.plot([np.log10(stack.mean)] * 2, [-9, 0], "k:", linewidth=0.9, label="stacked mean")
    if peak.status == "measured":
        ends = peak.log_lx + np.array([-peak.err_lo, 0, peak.err_hi])
        ax.plot(ends, [0.35] * 3, "o-", color=RED, markevery=[1], markersize=3, label="peak")
    elif peak.status == "mixed":
        ax.text(0.5, 0.4, "TOO WIDE A SAMPLE", transform=ax.transAxes, ha="center", color=RED)
    elif peak.status == "upper_limit":
        ends = peak.limit - np.array([0.4, 0])
        ax.plot(
            ends, [0.35] * 2, "<-", color=ORANGE, markevery=[0], ms=4, label="limit on the peak"
        )
    return x


def _draw_rates(ax: Any, fit: RateFit) -> Floats:
    x = _draw_band(ax, fit, BLUE, "fit, with 90 % band")
    ax.axvspan(
        -99, fit.contaminated_below, color=GREY, alpha=0.2, lw=0, label="may be star formation"
    )
    ax.plot([fit.sensitive_above] * 2, [-9, 0], "k:", lw=0.9, label="the counts reach down to here")
    return x


def _alone(ax: Any, draw: Callable[[Any, Any], Floats], fit: MixtureFit, label: str) -> Any:
    ax = style.axes_or_new(ax)
    x = draw(ax, fit)
    ax.set(xlim=(x[0], x[-1]), ylim=_RANGE, xlabel=label, ylabel=_DENSITY)
    ax.legend(fontsize=8, frameon=False, loc="upper right")
    return ax


def draw_distribution(fit: DistributionFit, ax: Any = None) -> Any:
    """One fit of p(log L_X)."""
    return _alone(ax, _draw_luminosities, fit, LOG_LX)


def draw_rates(fit: RateFit, ax: Any = None) -> Any:
    """One fit of p(log λ)."""
    return _alone(ax, _draw_rates, fit, LOG_LAMBDA)


def distribution_grid(binned: BinnedFits, truth: Callable[[Any], Floats] | None = None) -> Figure:
    """Figs. 3 and 12: the first 120 fitted bins. ``truth`` gives a sample's true log values."""
    shown = [item for item in zip(binned.bins, binned.samples, binned.fits, strict=True) if item[2]]
    shown = shown[:MOST_PANELS]
    luminosity = binned.quantity == "lx"
    figure, axes = style.sheet(len(shown), LOG_LX if luminosity else LOG_LAMBDA, _DENSITY)
    ends = []
    for ax, (bin, sample, fit) in zip(axes, shown, strict=True):
        ends.append((_draw_luminosities if luminosity else _draw_rates)(ax, fit)[[0, -1]])
        if truth:
            _draw_histogram(ax, truth(sample), len(sample), "truth", color=style.GREEN, lw=0.9)
        detected = f", {len(fit.detections()):,} detected" if luminosity else ""
        style.sheet_label(ax, f"{bin.short}\n{len(sample):,} galaxies{detected}")
    style.finish_sheet(figure, axes, (float(np.min(ends)), float(np.max(ends))), _RANGE)
    return figure


def shape_recovery(fits: dict[str, list[DistributionFit]], truths: Any, log_lx: Floats) -> Figure:
    """Fig. 10: fits to known distributions, at several sample sizes."""
    figure, axes = style.panels(len(fits))
    blank = fits["background only"][-1]
    for ax, (name, series) in zip(axes, fits.items(), strict=True):
        for fit, colour in reversed(list(zip(series, style.PALETTE, strict=False))):
            x = _draw_band(ax, fit, colour, f"{fit.n_galaxies:,} galaxies")
        _draw_histogram(ax, series[0].detections(), series[0].n_galaxies, "detections", color=GREY)
        ax.plot(log_lx, _log(truths[name]), "k--", linewidth=1.2, label="truth")
        ax.plot(x, _log(blank.band(x)[2]), "k:", linewidth=0.9, label="background, smallest sample")
        ax.set(xlim=(38, 45.5), ylim=(-4.4, 1.0))
        style.corner_label(ax, name)
    figure.legend(*axes[0].get_legend_handles_labels(), loc=(0.73, 0.14), frameon=False, fontsize=9)
    figure.supxlabel(LOG_LX)
    figure.supylabel(_DENSITY)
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
