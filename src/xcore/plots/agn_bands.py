"""Drawing an `Estimate`: solid where the data constrain it, and faint where they do not."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from xcore.agn.cells import CellFit
from xcore.agn.estimates import Estimate
from xcore.arrays import Floats
from xcore.plots.style import LOG_LX, axes_or_new, corner_label, ramp, sheet

LOG_LAMBDA = r"log $\lambda$"
LOG_P = r"log $P(\lambda, z)$ [dex$^{-1}$]"
LOG_PHI = r"log $\phi$ [Mpc$^{-3}$ dex$^{-1}$]"
REDSHIFT = "redshift"


def draw_band(
    ax: Any,
    estimate: Estimate,
    index: Any,
    colour: Any,
    *,
    offset: Floats | float = 0.0,
    log: bool = True,
) -> None:
    """The median and 90 % band along the one axis that ``index`` leaves, plus ``offset``."""
    index = index if isinstance(index, tuple) else (index,)
    along = next((i for i, part in enumerate(index) if isinstance(part, slice)), len(index))
    band, firm = estimate.band[:, *index], estimate.constrained[index]
    band = (np.log10(np.maximum(band, 1e-99)) if log else band) + offset
    x, *upper = estimate.axes[along].values()
    if upper:  # bins are drawn as steps
        x, band, firm = np.column_stack([x, *upper]).ravel(), band.repeat(2, 1), firm.repeat(2)
    loose = ~firm if upper else np.convolve(~firm, [1, 1, 1])[1:-1] > 0
    for shown, alpha, line in ((firm, 0.45, "-"), (loose, 0.08, ":")):
        if shown.any():
            ax.fill_between(x, band[0], band[2], where=shown, color=colour, alpha=alpha, lw=0)
            ax.plot(x, np.where(shown, band[1], np.nan), line, color=colour, lw=1)


def plain_panels(count: int, x_label: str, y_label: str, **limits: Any) -> tuple[Figure, list[Any]]:
    """A `sheet` whose panels all have these ``limits``."""
    figure, axes = sheet(count, x_label, y_label)
    for ax in axes:
        ax.set(**limits)
        ax.locator_params(nbins=7, steps=[1, 2, 5, 10], prune="both" if count > 1 else None)
    return figure, axes


def redshift_panels(
    fit: CellFit, x_label: str, y_label: str, **limits: Any
) -> tuple[Figure, list[Any]]:
    """One labelled panel for each redshift bin."""
    figure, axes = plain_panels(fit.bins.shape[0], x_label, y_label, **limits)
    for ax, label in zip(axes, bin_labels("z", fit.bins.z_edges), strict=True):
        corner_label(ax, label)
    return figure, axes


def bin_labels(name: str, edges: Any) -> list[str]:
    return [f"{name} = {low:g} to {high:g}" for low, high in pairwise(edges)]


def legend(figure: Figure, entries: Sequence[tuple[str, Any, str]]) -> None:
    """A row of (label, colour, line style) above the panels."""
    handles = [Line2D([], [], color=c, ls=style, lw=1.5, label=text) for text, c, style in entries]
    columns = min(len(handles), int(figure.get_figwidth() / 1.6))
    figure.legend(
        handles=handles,
        loc="upper center",
        ncols=columns,
        frameon=False,
        fontsize=9,
        borderaxespad=0.1,
        columnspacing=1.0,
        handlelength=1.5,
    )


def firm_range(estimates: Sequence[Estimate], *, log: bool = True) -> tuple[float, float]:
    """Limits that show every constrained value, or failing that every median."""
    firm = np.concatenate([e.band[:, e.constrained].ravel() for e in estimates])
    values = firm if firm.size else np.concatenate([e.median.ravel() for e in estimates])
    values = np.log10(values[values > 0]) if log else values[np.isfinite(values)]
    if not values.size:
        return -1.0, 1.0
    margin = 0.15 * np.ptp(values) + 0.2
    return float(values.min() - margin), float(values.max() + margin)


def overlay_cells(fit: CellFit, ax: Any = None) -> Any:
    """Every redshift bin's density, or every mass bin's too, on one pair of axes."""
    ax, density = axes_or_new(ax), fit.density
    indices = list(np.ndindex(density.median.shape[:-1]))
    redshifts, masses = bin_labels("z", fit.bins.z_edges), bin_labels("log M", fit.bins.mass_edges)
    for index, colour in zip(indices, ramp(len(indices)), strict=True):
        draw_band(ax, density, index, colour)
        names = [labels[i] for labels, i in zip((redshifts, masses), index, strict=False)]
        ax.plot([], [], color=colour, label=", ".join(names))
    x_label, y_label = (LOG_LAMBDA, LOG_P) if fit.grid.with_mass else (LOG_LX, LOG_PHI)
    ax.set(xlabel=x_label, ylabel=y_label, xlim=cell_limits(fit), ylim=firm_range([density]))
    ax.legend(frameon=False, fontsize=8)
    return ax


def cell_limits(fit: CellFit) -> tuple[float, float]:
    """The bins' range, without most of what lies below any survey's reach."""
    low, high = fit.bins.edges[[0, -1]]
    return float(min(max(low, -5.0 if fit.grid.with_mass else 40.0), high - 0.5)), float(high)
