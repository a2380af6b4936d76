"""One survey's sources against the fit's prediction."""

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from xcore.plots.style import BLUE, FLUX, GREY, LABELS

_LABELS = {
    "log_flux": f"log {FLUX}",
    **{name: LABELS[name] for name in ("z", "log_lx", "log_mass")},
}
_HEAVIEST = 11.7  # log M, at which the last slice is drawn to end


def observed_and_predicted(table: Table) -> Figure:
    """A panel for each quantity of one survey's `survey_residuals`, with the residuals below it."""
    names = [name for name in _LABELS if name in table["quantity"]]
    figure = Figure(figsize=(width := 2.75 * len(names) + 0.4, 3.6))
    layout = {"left": 0.7 / width, "right": 0.99, "top": 0.97, "bottom": 0.15, "hspace": 0}
    axes = figure.subplots(
        2, len(names), sharex="col", squeeze=False, height_ratios=[3, 1], gridspec_kw=layout
    )
    for name, (upper, lower) in zip(names, axes.T, strict=True):
        rows = table[table["quantity"] == name]
        edges = np.append(rows["min"], rows["max"][-1])
        if name == "log_mass":
            edges[-1] = min(edges[-1], max(_HEAVIEST, edges[-2] + 0.3))
        centres, predicted = (edges[1:] + edges[:-1]) / 2, np.array(rows["predicted"])
        band = [np.log10((predicted + sign * rows["error"]).clip(min=0.01)) for sign in (1, -1)]
        upper.stairs(band[0], edges, baseline=band[1], fill=True, color=BLUE, alpha=0.2, lw=0)
        logs = np.log10([predicted.clip(min=0.01), rows["observed"].clip(min=0.01)])
        upper.stairs(logs[0], edges, baseline=None, color=BLUE, label="predicted")
        upper.plot(centres, logs[1], "o", color="black", ms=3, label="observed")
        upper.set_ylim(-0.7, max(logs.max(), 0.5) + 0.6)
        reach = max(3.5, 1.2 * np.abs(rows["residual"]).max())
        lower.axhspan(-2, 2, color=GREY, alpha=0.15, lw=0)
        lower.axhline(0, color=BLUE, lw=0.8)
        lower.plot(centres, rows["residual"], "o", color="black", ms=3)
        lower.set(xlabel=_LABELS[name], ylim=(-reach, reach))
        for ax in (upper, lower):
            ax.tick_params(direction="in", labelsize=9)
    axes[0, 0].set_ylabel("log sources in the bin")
    axes[1, 0].set_ylabel("residual [σ]")
    axes[0, 0].legend(frameon=False, fontsize=8, ncols=2, loc="upper center")
    return figure
