"""Drawing an estimate's percentiles along an axis."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.plots import marks, style
from xcore.plots.style import DENSITY, LOG_LAMBDA, LOG_MASS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOG_P = r"log $P(\lambda, z)$ [dex$^{-1}$]"
LOG_PHI = r"log $\phi$ [Mpc$^{-3}$ dex$^{-1}$]"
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
_MOST_BANDS = 4  # that can overlap and still be read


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
    @property
    def status(self) -> Any: ...


def draw_band(
    ax: Any, estimate: Bands, index: Any, label: str, colour: Any, *, offset: Floats | float = 0.0
) -> None:
    """The median and 90 % band along the one axis that ``index`` leaves, plus ``offset``."""
    x, band, status = _along(estimate, index if isinstance(index, tuple) else (index,))
    marks.band(ax, x, band + offset, status, label, colour)


def _along(estimate: Bands, index: tuple[Any, ...]) -> tuple[Floats, Floats, Any]:
    """The values or the two rows of edges, and the band and status there."""
    along = next((i for i, part in enumerate(index) if isinstance(part, slice)), len(index))
    x = np.array(list(estimate.axes[along].values()))
    band = as_drawn(estimate, estimate.band[:, *index]).copy()
    return x if len(x) == 2 else x[0], band, estimate.status[index]


def draw_each(ax: Any, estimate: Bands, along: int = -1, colour: Any = style.BLUE) -> None:
    """A band ``along`` one axis for each entry of the others."""
    others, along = list(estimate.axes), along % len(estimate.axes)
    del others[along]
    labels = [axis_labels(axis) for axis in others]
    indices = list(np.ndindex(*map(len, labels)))
    colours = style.ramp(count) if (count := len(indices)) > 1 else [colour]
    for number, (index, own) in enumerate(zip(indices, colours, strict=True)):
        label = ", ".join(names[i] for names, i in zip(labels, index, strict=True))
        label = "_" * (count > _MOST_ENTRIES) + label or f"_{estimate.name}"
        x, band, status = _along(estimate, (*index[:along], slice(None), *index[along:]))
        if count > _MOST_BANDS:  # the wide intervals of what is not measured would hide the rest
            band[::2, status != "measured"] = np.nan
        if count > _MOST_BANDS and x.ndim == 2:
            shift = 0.3 * np.diff(x, axis=0).min() * ((number + 0.5) / count - 0.5)
            marker = marks.MARKERS[number % len(marks.MARKERS)]
            marks.points(ax, x.mean(axis=0), band, status, label, own, marker, shift=shift)
        else:
            marks.band(ax, x, band, status, label, own)
    x_label = style.axis_label(_stem(estimate.axes[along]))
    ax.set(xlabel=x_label, ylabel=value_label(estimate), ylim=firm_range(estimate))


def axis_labels(axis: Mapping[str, Floats]) -> list[str]:
    """One for each value or bin along an axis of some `Bands`."""
    entries = zip(*axis.values(), strict=True)
    return [style.named(_stem(axis), style.span(*entry)) for entry in entries]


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


def as_drawn(estimate: Bands, values: Floats) -> Floats:
    """Everything but a share is drawn as a logarithm."""
    plain_values = estimate.name.startswith(("log_", "obscured"))
    return values if plain_values else np.log10(np.maximum(values, 1e-99))


def firm_range(estimate: Bands) -> tuple[float, float]:
    """Limits that show every constrained value, or failing that every median."""
    firm = estimate.band[:, estimate.constrained]
    values = as_drawn(estimate, firm if firm.size else estimate.band[1])
    values = values[values > -99]
    if not values.size:
        return -1.0, 1.0
    margin = 0.15 * np.ptp(values) + 0.2
    return float(values.min() - margin), float(values.max() + margin)


def draw_bands(estimate: Bands, ax: Axes | None = None) -> Axes:
    """A band along the last axis for each entry of the others, on one pair of axes."""
    ax = style.axes_or_new(ax)
    draw_each(ax, estimate, colour=style.next_colour(ax))
    marks.legend(ax, ncols=1 + (estimate.band[0, ..., 0].size > 5))
    return ax


def draw_draws(draws: Floats, name: str, status: str, ax: Axes | None = None) -> Axes:
    """The histogram of one number."""
    ax = style.axes_or_new(ax)
    ax.hist(draws, 30, density=True, alpha=0.4 if status == "measured" else 0.1)
    ax.set(xlabel=f"{style.plain(name)} ({status})", ylabel="posterior density")
    return ax
