"""Figures of fitted distributions: counterparts of A17's Figs. 3, 10, 11 and 12."""

from collections.abc import Callable
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from xcore.arrays import Floats
from xcore.galaxies.bins.binned import BinnedFits
from xcore.galaxies.distribution import DistributionFit
from xcore.plots import binned as series
from xcore.plots import marks, style
from xcore.plots.distributions import RANGE, draw_detections, draw_peak, histogram, log
from xcore.plots.layout.sheet import Sheet
from xcore.plots.relations import draw_peaks
from xcore.plots.style import DENSITY, LOG_LX

MOST_PANELS = 120
# What a page has room for: redshifts across it, masses down it, and curves in one panel.
_MOST_COLUMNS, _MOST_ROWS, _MOST_CURVES = 8, 14, 4
_TALLEST = 8.2  # inches of panels


def distribution_grid(binned: BinnedFits, truth: Callable[[Any], Floats] | None = None) -> Figure:
    """Figs. 3 and 12: the first 120 fitted bins. ``truth`` gives a sample's true log values."""
    chosen = [index for index, fit in enumerate(binned.fits) if fit][:MOST_PANELS]
    table = binned.to_table()[chosen]
    others = [name for name in series.varying(table) if name not in ("z", "log_mass")]
    sheet, places, overlaid = _laid_out(table, others)
    labels, curves = series.levels(table, overlaid)
    colours, ends = style.ramp(len(labels)), []
    for index, place, curve in zip(chosen, places, curves, strict=True):
        fit: Any = binned.fits[index]
        ax, sample = sheet.panels[place], binned.samples[index]
        x = fit.drawn_values(0.1 if sheet.columns < 5 else 0.2)  # the finest that shows
        fit.draw(ax, x, labels[curve] or "fit, with 90 % band", colours[curve])
        ends.append(fit.drawn_range)
        if not overlaid:
            fit.draw_context(ax, x)
            marks.caption(ax, f"{len(sample):,}", scale=0.9)
        elif isinstance(fit, DistributionFit):
            draw_peak(ax, fit.peak(), colours[curve], 0.2 * curve)
        if truth and not overlaid:
            edges, density = histogram(truth(sample), len(sample))
            known = np.where(np.isfinite(density), density, np.nan)
            marks.comparison(ax, edges.mean(axis=0), known, "truth", style.RED, 2)
    x_label = LOG_LX if binned.quantity == "lx" else style.LOG_LAMBDA
    for ax in sheet.panels:
        ax.set(xlabel=x_label, ylabel=DENSITY, ylim=RANGE)
    sheet.panels[0].set_xlim((np.min(ends), np.max(ends)))
    return sheet.finished()


def _laid_out(table: Table, others: list[str]) -> tuple[Sheet, Any, list[str]]:
    """A sheet, each bin's panel on it, and the columns whose bins share a panel.

    Redshift rises to the right and mass upwards, if there are several of each and they fit.
    """
    (redshifts, column), (masses, row) = (series.levels(table, [n]) for n in ("z", "log_mass"))
    overlaid = others if len(series.levels(table, others)[0]) <= _MOST_CURVES else []
    across, down = len(redshifts), len(masses)
    if overlaid != others or not (1 < across <= _MOST_COLUMNS and 1 < down <= _MOST_ROWS):
        names = [name for name in series.binned_on(table) if name not in overlaid]
        labels, places = series.levels(table, names)
        sheet = Sheet(len(labels))
        sheet.name([label.replace(", ", "\n") for label in labels], "left", "bottom")
        return sheet, places, overlaid
    aspect = min(0.5 + 0.05 * across, _TALLEST / down / (6.2 / across))
    sheet = Sheet(across * down, across, aspect=aspect, right=3.0, top=1.6)
    sheet.head(
        redshifts,
        [mass.removeprefix("log M ").removeprefix("= ") for mass in masses[::-1]],
        style.LOG_MASS,
    )
    for ax, (i, j) in zip(sheet.panels, np.ndindex(down, across), strict=True):
        ax.set_label(f"{redshifts[j]}, {masses[-1 - i]}")
    return sheet, (down - 1 - row) * across + column, overlaid


def shape_recovery(fits: dict[str, list[DistributionFit]], truths: Any, log_lx: Floats) -> Figure:
    """Fig. 10: fits to known distributions, at several sample sizes."""
    sheet = Sheet(len(fits), xlabel=LOG_LX, ylabel=DENSITY, xlim=(38.8, 45.5), ylim=RANGE)
    sheet.name(list(fits))
    blanks = fits["background only"]
    for ax, (name, own) in zip(sheet.panels, fits.items(), strict=True):
        for fit, blank, colour in reversed(
            list(zip(own, blanks, style.ramp(len(own)), strict=True))
        ):
            band = fit.unchecked().band(x := fit.drawn_values())
            status = np.where(band[1] > blank.unchecked().band(x)[2], "measured", "unconstrained")
            marks.band(ax, x, log(band), status, f"{fit.n_galaxies:,} galaxies", colour)
        draw_detections(ax, own[0].detections(), own[0].n_galaxies)
        limit = log(blanks[-1].unchecked().band(x)[2])
        marks.comparison(ax, x, limit, "background alone, smallest sample")
        marks.comparison(ax, log_lx, log(truths[name]), "truth", style.RED, 2)
    return sheet.finished()


def peak_recovery(recovery: Table, peaks: Table) -> Figure:
    """Fig. 11: how far each recovered peak is from the injected one, by redshift and mass."""
    offsets, injected = recovery.copy(), recovery["log_lx_injected"]
    for name in ("log_lx_mode", "log_lx_limit"):
        offsets[name] = recovery[name].value - injected.value
    labels, index = series.levels(recovery, ["z"])
    ends, real = (injected.min() - 0.5, injected.max() + 0.5), series.groups(peaks, "z")
    titles: dict[str, Any] = {
        "xlabel": f"injected {LOG_LX}",
        "ylabel": "recovered − injected [dex]",
    }
    sheet = Sheet(len(labels), xlim=ends, ylim=(-0.8, 1.3), **titles)
    sheet.name(labels)
    for place, (ax, where) in enumerate(zip(sheet.panels, labels, strict=True)):
        marks.rule(ax, ends, [0, 0])
        for each in series.series(ax, offsets, ["log_mass"], index == place):
            draw_peaks(ax, each, "log_lx_injected", 0.3 * each.place)
        own = real[where]["log_lx_mode"]
        marks.dots(ax, own, np.full(len(own), -0.65), "the real peaks", style.RED, "d")
    return sheet.finished()
