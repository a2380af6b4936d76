"""Drawing an `Estimate`: solid where the data constrain it, and faint where they do not."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xcore.agn.cells import CellFit
from xcore.agn.estimates import Estimate
from xcore.agn.parametric import ParametricFit
from xcore.arrays import Floats
from xcore.physics.relations import Relation
from xcore.plots.style import LOG_LX, LOG_MASS, axes_or_new, ramp

LOG_LAMBDA = r"log $\lambda$"
LOG_P = r"log $P(\lambda, z)$ [dex$^{-1}$]"
LOG_PHI = r"log $\phi$ [Mpc$^{-3}$ dex$^{-1}$]"
REDSHIFT = "redshift"
# What an axis of an estimate is called in a legend, and under a panel.
_AXES = {
    "z": ("z", REDSHIFT),
    "log_mass": ("log M", LOG_MASS),
    "log_lx": ("log L", LOG_LX),
    "log_lambda": ("log λ", LOG_LAMBDA),
}
_VALUES = {
    "p": LOG_P,
    "density": r"log space density [Mpc$^{-3}$]",
    "duty": "log duty cycle",
    "log_mass": f"median {LOG_MASS}",
    "log_lambda": f"median {LOG_LAMBDA}",
    "mean_lambda": r"log $\langle\lambda\rangle$",
    "mean_lx": r"log $\langle L_\mathrm{X}\rangle$ [erg s$^{-1}$]",
    "growth_rate": r"log $\langle dm/dt\rangle$ [$M_\odot$ yr$^{-1}$]",
}
_MOST_ENTRIES = 24  # of a legend


def draw_band(
    ax: Any, estimate: Estimate, index: Any, colour: Any, *, offset: Floats | float = 0.0
) -> None:
    """The median and 90 % band along the one axis that ``index`` leaves, plus ``offset``."""
    index = index if isinstance(index, tuple) else (index,)
    along = next((i for i, part in enumerate(index) if isinstance(part, slice)), len(index))
    band, firm = estimate.band[:, *index], estimate.constrained[index]
    band = _as_drawn(estimate, band) + offset
    x, *upper = estimate.axes[along].values()
    if upper:  # bins are drawn as steps
        x, band, firm = np.column_stack([x, *upper]).ravel(), band.repeat(2, 1), firm.repeat(2)
    loose = ~firm if upper else np.convolve(~firm, [1, 1, 1])[1:-1] > 0
    for shown, alpha, line in ((firm, 0.45, "-"), (loose, 0.08, ":")):
        if shown.any():
            ax.fill_between(x, band[0], band[2], where=shown, color=colour, alpha=alpha, lw=0)
            ax.plot(x, np.where(shown, band[1], np.nan), line, color=colour, lw=1)


def axis_labels(axis: Mapping[str, Floats]) -> list[str]:
    """One for each value or bin along an axis of an `Estimate`."""
    entries = (" to ".join(f"{x:g}" for x in entry) for entry in zip(*axis.values(), strict=True))
    return [f"{_AXES[_stem(axis)][0]} = {entry}" for entry in entries]


def _stem(axis: Mapping[str, Floats]) -> str:
    return next(iter(axis)).removesuffix("_min")


def value_label(estimate: Estimate) -> str:
    """Of the axis on which `draw_band` shows the values."""
    if estimate.name == "phi":
        return LOG_PHI.replace("dex$^{-1}$", "dex$^{-2}$") if "dex2" in estimate.unit else LOG_PHI
    return _VALUES[estimate.name]


def _as_drawn(estimate: Estimate, values: Floats) -> Floats:
    """Everything is drawn as a logarithm."""
    return values if estimate.name.startswith("log_") else np.log10(np.maximum(values, 1e-99))


def firm_range(estimate: Estimate) -> tuple[float, float]:
    """Limits that show every constrained value, or failing that every median."""
    firm = estimate.band[:, estimate.constrained]
    values = _as_drawn(estimate, firm if firm.size else estimate.median)
    values = values[values > -99]
    if not values.size:
        return -1.0, 1.0
    margin = 0.15 * np.ptp(values) + 0.2
    return float(values.min() - margin), float(values.max() + margin)


def draw_estimate(estimate: Estimate, ax: Any = None) -> Any:
    """A band along the last axis for each entry of the others, on one pair of axes."""
    ax = axes_or_new(ax)
    *labels, _ = map(axis_labels, estimate.axes)
    indices = list(np.ndindex(estimate.median.shape[:-1]))
    for index, colour in zip(indices, ramp(len(indices)), strict=True):
        draw_band(ax, estimate, index, colour)
        label = ", ".join(names[i] for names, i in zip(labels, index, strict=True))
        ax.plot([], [], color=colour, label=label)
    x_label = _AXES[_stem(estimate.axes[-1])][1]
    ax.set(xlabel=x_label, ylabel=value_label(estimate), ylim=firm_range(estimate))
    if labels and len(indices) <= _MOST_ENTRIES:
        ax.legend(frameon=False, fontsize=8)
    return ax


def draw_cells(fit: CellFit, ax: Any = None) -> Any:
    """Every redshift bin's density, or every mass bin's too."""
    ax = draw_estimate(fit.density, ax)
    ax.set_xlim(cell_limits(fit))
    return ax


def draw_model(fit: ParametricFit, z: Floats, model: Relation | None, ax: Any = None) -> Any:
    """A parametric fit at each redshift. Its band says nothing of where there are sources."""
    of_lambda = fit.quantity == "log_lambda"
    x = np.linspace(-4.0, 1.0, 80) if of_lambda else np.linspace(41.0, 46.0, 80)
    draws = 10 ** fit.log_density(x, z[:, None], model)
    name, unit = ("p", "1 / dex") if of_lambda else ("phi", "1 / (dex Mpc3)")
    axes, shares = ({"z": z}, {fit.quantity: x}), np.zeros(draws.shape[1:])
    return draw_estimate(Estimate(name, unit, axes, draws, shares), ax)


def cell_limits(fit: CellFit) -> tuple[float, float]:
    """The bins' range, without most of what lies below any survey's reach."""
    low, high = fit.bins.edges[[0, -1]]
    return float(min(max(low, -5.0 if fit.grid.with_mass else 40.0), high - 0.5)), float(high)
