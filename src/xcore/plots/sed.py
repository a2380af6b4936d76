"""Host galaxies: one galaxy's best template, a catalogue's SFRs, and redshift–mass maps."""

from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from xcore.arrays import Floats
from xcore.data.redshifts import cell_edges
from xcore.io.files import PathLike, replacing
from xcore.plots.style import BLUE, GREY, LOG_MASS, LOG_SFR, ORANGE, RED, panels, plain
from xcore.sed.result import BestFit, SedFit, SedFlag

_LIMIT = 2  # a flux under this many σ is drawn as an upper limit
_LOWEST_LOG_SSFR = -13  # per year; passive galaxies go on to −20, and would squeeze the rest


def draw_fit(ax: Any, fit: BestFit) -> Any:
    """Draw the spectrum, template in each band and the data on ``ax``, and return it."""
    micron, pivot = fit.wavelength / 1e4, fit.pivot / 1e4
    ax.plot(micron, fit.stars + fit.agn, color=BLUE, lw=0.8, label="best template")
    if fit.agn.any():
        ax.plot(micron, fit.stars, color=GREY, lw=0.6, label="stars")
        ax.plot(micron, fit.agn, color=ORANGE, lw=0.8, label="AGN")
    ax.plot(pivot, fit.model, "s", mfc="none", color=BLUE, ms=7, label="template in each band")
    seen = fit.flux > _LIMIT * fit.error
    ax.errorbar(
        pivot[seen], fit.flux[seen], fit.error[seen], fmt="o", color=RED, ms=4, label="data"
    )
    if (fit.sigma > fit.error).any():
        ends = fit.flux[seen] - fit.sigma[seen], fit.flux[seen] + fit.sigma[seen]
        ax.vlines(pivot[seen], *ends, color=RED, alpha=0.25, lw=3, label="with template error")
    shown = np.where(seen, fit.flux, np.maximum(fit.flux, 0) + _LIMIT * fit.error)
    if not seen.all():
        ax.plot(pivot[~seen], shown[~seen], "v", color=RED, mfc="none", label=f"{_LIMIT}σ limit")
    ax.set(xscale="log", yscale="log", xlabel="observed wavelength [µm]", ylabel=r"$f_\nu$ [µJy]")
    ax.set(xlim=(pivot.min() / 1.5, pivot.max() * 1.5), ylim=(shown.min() / 4, shown.max() * 3))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_title(_title(fit.row), fontsize=9)
    ax.legend(fontsize=8, frameon=False, loc="best")
    return ax


def _title(row: dict[str, Any]) -> str:
    flags = "".join(f", {str(flag.name).lower()}" for flag in SedFlag(int(row["flag"])))
    rate = "log SFR (UV+IR)" if row.get("sfr_from") == "uv+ir" else "log SFR"
    values = [
        f"{label} = {row[name]:.2f} ± {row[f'{name}_err']:.2f}"
        for label, name in (("log $M_*$", "log_mass"), (rate, "log_sfr"))
    ]
    first = f"z = {row['z']:.3f}, χ² = {row['chi2']:.1f} in {row['n_bands']} bands{flags}"
    return f"{plain(str(row['id']))}: {first}\n{', '.join(values)}"


def save_fit(fit: BestFit, path: PathLike) -> None:
    """Write the figure of one fit."""
    figure, (ax,) = panels(size=(5.6, 3.8))
    draw_fit(ax, fit)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=150)


def draw_population(ax: Any, fit: SedFit) -> Any:
    """Draw each galaxy's SFR against its mass, coloured by redshift, and return ``ax``."""
    mass, lowest = fit["log_mass"], fit["log_mass"] + _LOWEST_LOG_SSFR
    sfr, passive, good = (
        np.maximum(fit["log_sfr"], lowest),
        fit["log_sfr"] < lowest,
        fit["flag"] == 0,
    )
    style = {"s": np.clip(8000 / len(fit), 1, 20), "lw": 0, "rasterized": True}
    colours = Normalize(np.nanmin(fit["z"]), np.nanmax(fit["z"]))
    if (flagged := ~good & np.isfinite(mass)).any():
        ax.scatter(mass[flagged], sfr[flagged], marker="X", color=GREY, label="flagged", **style)
    rows = good & ~passive
    points = ax.scatter(mass[rows], sfr[rows], c=fit["z"][rows], norm=colours, **style)
    if (rows := good & passive).any():
        style |= {"marker": "v", "label": rf"SFR / $M_* < 10^{{{_LOWEST_LOG_SSFR}}}$ yr$^{{-1}}$"}
        ax.scatter(mass[rows], sfr[rows], c=fit["z"][rows], norm=colours, **style)
    if flagged.any() or rows.any():
        ax.legend(fontsize=8, frameon=False, loc="upper left", markerscale=(20 / style["s"]) ** 0.5)
    ax.figure.colorbar(points, ax=ax, label="$z$")
    ax.set(xlabel=LOG_MASS, ylabel=LOG_SFR)
    return ax


def draw_map(ax: Any, z: Floats, log_mass: Floats, cells: Floats, label: str) -> Any:
    """Draw ``cells``, as redshift × mass, over the range that they fill, and return ``ax``."""
    shown = np.ma.masked_less(cells, 1e-3 * cells.max())
    x, y = cell_edges(z), cell_edges(log_mass)
    mesh = ax.pcolormesh(x, y, shown.T, cmap="Blues", vmin=0, rasterized=True)
    x_range, y_range = (
        (edges[max(used.min() - 2, 0)], edges[min(used.max() + 3, edges.size - 1)])
        for edges, used in zip((x, y), shown.nonzero(), strict=True)
    )
    ax.figure.colorbar(mesh, ax=ax, label=plain(label))
    ax.set(xlabel="$z$", ylabel=LOG_MASS, xlim=x_range, ylim=y_range)
    return ax
