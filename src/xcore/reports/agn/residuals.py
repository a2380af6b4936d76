"""One survey's sources against the fit's prediction."""

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from xcore.plots import marks, style
from xcore.plots.layout.sheet import Sheet

_LABELS = {
    "log_flux": f"log {style.FLUX}",
    **{name: style.LABELS[name] for name in ("z", "log_lx", "log_mass")},
}
_HEAVIEST = 11.7  # log M, at which the last slice is drawn to end


def observed_and_predicted(table: Table) -> Figure:
    """A panel for each quantity of one survey's `survey_residuals`, with the residuals below it."""
    names = [name for name in _LABELS if name in table["quantity"]]
    sheet = Sheet(2 * len(names), len(names), aspect=np.array([0.22, 0.11]) * max(len(names), 2))
    top = np.log10(max(table["observed"].max(), table["predicted"].max(), 3)) + 0.4
    reach = max(3.5, 1.2 * np.abs(table["residual"]).max())
    for name, upper, lower in zip(names, sheet.panels, sheet.panels[len(names) :], strict=False):
        rows = table[table["quantity"] == name]
        edges = np.array([rows["min"], rows["max"]])
        if name == "log_mass":
            edges[1, -1] = min(edges[1, -1], max(_HEAVIEST, edges[0, -1] + 0.3))
        predicted = rows["predicted"].value + np.outer([-1, 0, 1], rows["error"])
        marks.expected(upper, edges, np.log10(predicted.clip(min=0.01)), "predicted")
        centres, look = edges.mean(axis=0), {"colour": style.ink(), "size": 0.85}
        marks.dots(upper, centres, np.log10(rows["observed"].clip(min=0.01)), "observed", **look)
        marks.fill(lower, edges.ravel()[[0, -1]], [-2, -2], [2, 2], style.GREY, 0.15)
        marks.dots(lower, centres, rows["residual"], "_residual", **look)
        upper.set(label=name, xlabel=_LABELS[name], ylabel="log sources", ylim=(-0.7, top))
        lower.set(label=name, xlabel=_LABELS[name], ylabel="residual [σ]", ylim=(-reach, reach))
    return sheet.finished()
