"""Host galaxies: one galaxy's best template, and a catalogue's SFRs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from xcore.arrays import Booleans, Floats
from xcore.plots import marks
from xcore.plots.style import (
    BLUE,
    GREY,
    LOG_MASS,
    LOG_SFR,
    ORANGE,
    axes_or_new,
    colour_bar,
    ink,
    plain,
    small,
)

_LIMIT = 2  # a flux under this many σ is drawn as an upper limit
_LOWEST_LOG_SSFR = -13  # per year; passive galaxies go on to −20, and would squeeze the rest


def draw_fit(
    ax: Axes | None, fit: Mapping[str, Floats], row: Mapping[str, Any], flags: str
) -> Axes:
    """Draw the spectrum, the template in each band and the data, from the arrays of a `BestFit`.

    The title gives the galaxy's ``row`` of results, and its ``flags`` in words.
    """
    ax, micron, pivot = axes_or_new(ax), fit["wavelength"] / 1e4, fit["pivot"] / 1e4
    flux, error, sigma = fit["flux"], fit["error"], fit["sigma"]
    ax.plot(micron, fit["stars"] + fit["agn"], color=BLUE, lw=0.8, label="best template")
    if fit["agn"].any():
        ax.plot(micron, fit["stars"], "--", color=GREY, lw=0.6, label="stars")
        ax.plot(micron, fit["agn"], "-.", color=ORANGE, lw=0.8, label="AGN")
    ax.plot(
        pivot,
        fit["model"],
        "s",
        mfc="none",
        color=BLUE,
        ms=5.5,
        mew=0.7,
        label="template in each band",
    )
    seen = flux > _LIMIT * error
    ax.errorbar(
        pivot[seen], flux[seen], error[seen], fmt="o", color=ink(), ms=3, lw=1, label="data"
    )
    if (sigma > error).any():
        ends = flux[seen] - sigma[seen], flux[seen] + sigma[seen]
        ax.vlines(pivot[seen], *ends, color=ink(), alpha=0.25, lw=3, label="with template error")
    shown = np.where(seen, flux, np.maximum(flux, 0) + _LIMIT * error)
    if not seen.all():
        marks.limits(ax, pivot[~seen], shown[~seen], f"{_LIMIT}σ limit", ink())
    ax.set(xscale="log", yscale="log", xlabel="observed wavelength [µm]", ylabel=r"$f_\nu$ [µJy]")
    ax.set(xlim=(pivot.min() / 1.5, pivot.max() * 1.5), ylim=(shown.min() / 4, shown.max() * 3))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_title(_title(row, flags), fontsize=small(ax))
    marks.legend(ax)
    return ax


def _title(row: Mapping[str, Any], flags: str) -> str:
    rate = "log SFR (UV+IR)" if row.get("sfr_from") == "uv+ir" else "log SFR"
    values = [
        f"{label} = {row[name]:.2f} ± {row[f'{name}_err']:.2f}"
        for label, name in (("log $M_*$", "log_mass"), (rate, "log_sfr"))
    ]
    first = f"z = {row['z']:.3f}, χ² = {row['chi2']:.1f} in {row['n_bands']} bands{flags}"
    return f"{plain(str(row['id']))}: {first}\n{', '.join(values)}"


def draw_population(ax: Axes | None, z: Floats, mass: Floats, sfr: Floats, good: Booleans) -> Axes:
    """Draw log SFR against log mass, coloured by redshift, and grey where the fit is not good."""
    ax, lowest = axes_or_new(ax), mass + _LOWEST_LOG_SSFR
    sfr, passive = np.maximum(sfr, lowest), sfr < lowest
    style: dict[str, Any] = {"s": np.clip(8000 / len(z), 1, 20), "lw": 0, "rasterized": True}
    colours = Normalize(float(np.nanmin(z)), float(np.nanmax(z)))
    if (flagged := ~good & np.isfinite(mass)).any():
        ax.scatter(mass[flagged], sfr[flagged], marker="X", color=GREY, label="flagged", **style)
    rows = good & ~passive
    points = ax.scatter(mass[rows], sfr[rows], c=z[rows], norm=colours, **style)
    if (rows := good & passive).any():
        style |= {"marker": "v", "label": rf"SFR / $M_* < 10^{{{_LOWEST_LOG_SSFR}}}$ yr$^{{-1}}$"}
        ax.scatter(mass[rows], sfr[rows], c=z[rows], norm=colours, **style)
    if flagged.any() or rows.any():
        marks.legend(ax, loc="upper left", markerscale=(20 / style["s"]) ** 0.5)
    colour_bar(ax, points, "redshift")
    ax.set(xlabel=LOG_MASS, ylabel=LOG_SFR)
    return ax
