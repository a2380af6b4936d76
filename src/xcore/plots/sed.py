"""A galaxy's photometry beside its best template."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from xcore.io.files import PathLike, replacing
from xcore.plots.style import BLUE, GREY, ORANGE, RED, panels, plain
from xcore.sed.result import BestFit, SedFlag

_LIMIT = 2  # a flux under this many σ is drawn as an upper limit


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
    shown = np.where(seen, fit.flux, np.maximum(fit.flux, 0) + _LIMIT * fit.error)
    if not seen.all():
        ax.plot(pivot[~seen], shown[~seen], "v", color=RED, mfc="none", label=f"{_LIMIT}σ limit")
    ax.set(xscale="log", yscale="log", xlabel="observed wavelength [µm]", ylabel=r"$f_\nu$ [µJy]")
    ax.set(xlim=(pivot.min() / 1.5, pivot.max() * 1.5), ylim=(shown.min() / 4, shown.max() * 3))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_title(_title(fit.row), fontsize=9)
    ax.legend(fontsize=8, frameon=False, loc="lower right")
    return ax


def _title(row: dict[str, Any]) -> str:
    flags = "".join(f", {str(flag.name).lower()}" for flag in SedFlag(int(row["flag"])))
    values = [
        f"{label} = {row[name]:.2f} ± {row[f'{name}_err']:.2f}"
        for label, name in (("log $M_*$", "log_mass"), ("log SFR", "log_sfr"))
    ]
    first = f"z = {row['z']:.3f}, χ² = {row['chi2']:.1f} in {row['n_bands']} bands{flags}"
    return f"{plain(str(row['id']))}: {first}\n{', '.join(values)}"


def save_fit(fit: BestFit, path: PathLike) -> None:
    """Write the figure of one fit."""
    figure, (ax,) = panels(size=(5.6, 3.8))
    draw_fit(ax, fit)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=150)
