"""Drawing percentiles along an axis: solid where the data constrain them, and else faint."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.plots.distributions import DENSITY
from xcore.plots.style import BLUE, LABELS, LOG_LAMBDA, LOG_MASS, axes_or_new, plain, ramp

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOG_P = r"log $P(\lambda, z)$ [dex$^{-1}$]"
LOG_PHI = r"log $\phi$ [Mpc$^{-3}$ dex$^{-1}$]"
# What an axis of an estimate is called in a legend.
_SHORT = {"log_mass": "log M", "log_lx": "log L", "log_lambda": "log λ"}
_VALUES = {
    "p": LOG_P,
    "above": "log fraction of galaxies above",
    "density": r"log space density [Mpc$^{-3}$]",
    "duty": "log duty cycle",
    "obscured": "obscured share",
    "log_mass": f"median {LOG_MASS}",
    "log_lambda": f"median {LOG_LAMBDA}",
    "mean_lambda": r"log $\langle\lambda\rangle$",
    "mean_lx": r"log $\langle L_\mathrm{X}\rangle$ [erg s$^{-1}$]",
    "bhar": r"log BHAR [$M_\odot$ yr$^{-1}$]",
    "bhar_over_sfr": "log BHAR / SFR",
    "bhar_density": r"log accretion [$M_\odot$ yr$^{-1}$ Mpc$^{-3}$]",
    "growth_rate": r"log $\langle dm/dt\rangle$ [$M_\odot$ yr$^{-1}$]",
}
_MOST_ENTRIES = 24  # of a legend


class Bands(Protocol):
    """The arrays that are drawn: percentiles as [3, ...], which are firm, and their axes."""

    @property
    def name(self) -> str: ...
    @property
    def unit(self) -> str | None: ...
    @property
    def axes(self) -> tuple[Mapping[str, Floats], ...]: ...
    @property
    def band(self) -> Floats: ...
    @property
    def constrained(self) -> Booleans: ...


def draw_band(
    ax: Any, estimate: Bands, index: Any, colour: Any, *, offset: Floats | float = 0.0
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
    """One for each value or bin along an axis of some `Bands`."""
    entries = (" to ".join(f"{x:g}" for x in entry) for entry in zip(*axis.values(), strict=True))
    return [f"{_SHORT.get(_stem(axis), _stem(axis))} = {entry}" for entry in entries]


def _stem(axis: Mapping[str, Floats]) -> str:
    return next(iter(axis)).removesuffix("_min")


def value_label(estimate: Bands) -> str:
    """Of the axis on which `draw_band` shows the values."""
    name = estimate.name.removesuffix("_with_thick")
    thick = ", with Compton-thick" * (name != estimate.name)
    if name == "phi":
        per = "dex$^{-2}$" if "dex2" in str(estimate.unit) else "dex$^{-1}$"
        return LOG_PHI.replace("dex$^{-1}$", per) + thick
    if estimate.name == "p" and "z" not in map(_stem, estimate.axes):
        return DENSITY
    return _VALUES[name] + thick


def _as_drawn(estimate: Bands, values: Floats) -> Floats:
    """Everything but a share is drawn as a logarithm."""
    plain_values = estimate.name.startswith(("log_", "obscured"))
    return values if plain_values else np.log10(np.maximum(values, 1e-99))


def firm_range(estimate: Bands) -> tuple[float, float]:
    """Limits that show every constrained value, or failing that every median."""
    firm = estimate.band[:, estimate.constrained]
    values = _as_drawn(estimate, firm if firm.size else estimate.band[1])
    values = values[values > -99]
    if not values.size:
        return -1.0, 1.0
    margin = 0.15 * np.ptp(values) + 0.2
    return float(values.min() - margin), float(values.max() + margin)


def draw_bands(estimate: Bands, ax: Axes | None = None) -> Axes:
    """A band along the last axis for each entry of the others, on one pair of axes."""
    ax = axes_or_new(ax)
    *labels, _ = map(axis_labels, estimate.axes)
    indices = list(np.ndindex(estimate.band.shape[1:-1]))
    for index, colour in zip(indices, ramp(len(indices)), strict=True):
        draw_band(ax, estimate, index, colour)
        label = ", ".join(names[i] for names, i in zip(labels, index, strict=True))
        ax.plot([], [], color=colour, label=label)
    x_label = LABELS.get(_stem(estimate.axes[-1]), "index")
    ax.set(xlabel=x_label, ylabel=value_label(estimate), ylim=firm_range(estimate))
    if labels and len(indices) <= _MOST_ENTRIES:
        ax.legend(frameon=False, fontsize=8)
    return ax


def draw_draws(draws: Floats, name: str, status: str, ax: Axes | None = None) -> Axes:
    """The histogram of one number."""
    ax = axes_or_new(ax)
    ax.hist(draws, 30, density=True, color=BLUE, alpha=0.45 if status == "measured" else 0.15)
    ax.set(xlabel=f"{plain(name)} ({status})", ylabel="posterior density")
    return ax
