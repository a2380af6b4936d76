"""Stacked means, and a stacked image with its profile."""

from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from matplotlib.patches import Circle

from xcore.arrays import Floats
from xcore.plots import binned, marks, style
from xcore.plots.distributions import log
from xcore.plots.numbers import note
from xcore.plots.relations import SIGMAS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {
    "lx": r"log mean $L_\mathrm{X}$ [erg s$^{-1}$]",
    "flux": f"log mean {style.FLUX}",
    "rate": r"log mean rate [counts s$^{-1}$]",
}
_MOST_TICKS = 20
_SLOT, _NAME = " slot", " name"  # columns, which no user's can be called


def draw_means(table: Table, name: str, ax: Axes | None = None) -> Axes:
    """Each bin's mean or limit, with the first binned column along x and the others as series."""
    ax, names = style.axes_or_new(ax), binned.varying(table) or binned.binned_on(table)[:1]
    table, (words, index) = table.copy(copy_data=False), binned.levels(table, names)
    ticks = binned.cells(table, names[0]) if names else ["all"]
    room = 0.8 / len(binned.levels(table, names[1:])[0])
    table[_SLOT] = slots = binned.levels(table, names[:1])[1]
    table[_NAME] = np.array([each or "all" for each in words])[index]
    filled, colour = np.isfinite(table[f"{name}_95"]), style.next_colour(ax)
    series = list(binned.series(ax, table, names[1:], filled, colour))
    marks.key(ax, "mean", c=style.ink() if names[1:] else colour, ls="", marker="o")
    for each in series:
        _draw_mean(ax, each, name, "mean", 0.8 * each.place - 0.12 * room)
        plain = each._replace(colour=style.GREY, marker="x")
        _draw_mean(ax, plain, f"plain_{name}", "plain mean", 0.8 * each.place + 0.18 * room)
        marks.key(ax, "plain mean", c=style.GREY, ls="", marker="x")
        _draw_stars(ax, each, room)
    if any("measured" in table[f"{stem}_status"] for stem in (name, f"plain_{name}")):
        marks.key(ax, "photons' error", c=style.GREY, lw=2.2, solid_capstyle="butt")
    for each in series:
        _draw_sampling(ax, each, name, 0.8 * each.place - 0.12 * room)
    _label_bins(ax, dict(sorted(zip(slots, ticks, strict=True))))
    ax.set(xlabel=style.axis_label(names[0]) if names else "sample", ylabel=_LABELS[name])
    ax.set_xlim(-0.6, slots.max() + 0.6)
    if series:  # at least a dex, so that a small difference looks small
        middle = ax.dataLim.intervaly.mean()
        ax.update_datalim([(0, middle - 0.5), (0, middle + 0.5)], updatex=False)
    marks.legend(ax, above=True)
    return ax


def _draw_mean(ax: Any, each: binned.Series, stem: str, label: str, shift: float) -> None:
    """With the photons' interval as a thick bar."""
    rows, look = each.rows, (each.colour, each.marker)
    values = _log([rows[f"{stem}_{level}"].value for level in ("05", "50", "95")])
    status, names = rows[f"{stem}_status"], [f"{name}: {label}" for name in rows[_NAME]]
    marks.points(ax, rows[_SLOT], values, status, names, *look, shift=shift, width=2.0)


def _draw_sampling(ax: Any, each: binned.Series, name: str, shift: float) -> None:
    """The interval for comparing samples, as a thin bar. One that reaches 0 runs off the axes."""
    rows = each.rows[each.rows[f"{name}_status"] == "measured"]
    if not len(rows):
        return
    errors = np.outer([-SIGMAS, 0, SIGMAS], rows[f"{name}_sampling_err"].value)
    low, middle, high = log((rows[f"{name}_50"].value + errors).clip(min=0))
    seen = ax.dataLim.frozen()
    line = marks.bars(ax, rows[_SLOT] + shift, low.clip(min=-99), high, each.colour, width=0.6)
    ax.dataLim.set(seen)
    ax.update_datalim([(0, end) for end in (*np.maximum(low, middle - 0.6), *high)], updatex=False)
    names = [f"{own}: with sampling error" for own in rows[_NAME]]
    note(line, names, "measured", x=rows[_SLOT], y=middle, y_low=low, y_high=high)
    if np.isfinite(high).any():
        marks.key(ax, "with sampling error", c=style.GREY, lw=0.7)


def _draw_stars(ax: Any, each: binned.Series, room: float) -> None:
    if "lx_stars" in each.rows.colnames:
        for row, level in zip(each.rows, _log(each.rows["lx_stars"].value), strict=True):
            edges = row[_SLOT] + 0.8 * each.place + room * np.array([[-0.45], [0.45]])
            marks.comparison(ax, edges, [level], f"_{row[_NAME]}: expected from stars")
        marks.key(ax, "expected from stars", **marks.dashed())


def _log(values: Any) -> Floats:
    return np.log10(np.where(np.greater(values, 0), values, np.nan))


def _label_bins(ax: Any, ticks: dict[int, str]) -> None:
    places = list(ticks)[:: -(-len(ticks) // _MOST_TICKS)]
    labels = [style.plain(ticks[place]) for place in places]
    ems = 0.7 * len(labels) * max(map(len, labels))
    crowded = ems * style.small(ax) / 72 * ax.figure.dpi > ax.bbox.width
    turned = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, labels, **(turned if crowded else {}))


def draw_image(
    counts: Floats, exposure: Floats, scale: float, radius: float, ax: Axes | None = None
) -> Axes:
    """The counts, evened out to the mean exposure, with the aperture as a circle."""
    ax, half = style.axes_or_new(ax), scale * len(counts) / 2
    even = counts * exposure.mean() / np.where(exposure > 0, exposure, np.nan)
    shown = ax.imshow(even, origin="lower", extent=(-half, half, -half, half), cmap="cividis")
    ax.add_patch(Circle((0, 0), radius, fill=False, color="white", linewidth=0.8))
    ax.set(xlabel="offset [arcsec]", ylabel="offset [arcsec]")
    style.colour_bar(ax, shown, "counts per pixel")
    return ax


def draw_profile(profile: Table, ax: Axes | None = None) -> Axes:
    """The brightness in rings, under a point source that has the same counts in the aperture."""
    ax, edges = style.axes_or_new(ax), np.append(0, profile["r_max"])
    middle = (edges[1:] + edges[:-1]) / 2
    values = profile["brightness"].value + np.outer([-1, 0, 1], profile["error"].value)
    marks.points(ax, middle, values, "measured", "stack", style.next_colour(ax))
    marks.comparison(ax, np.array([edges[:-1], edges[1:]]), profile["model"].value, "point source")
    marks.comparison(
        ax, edges[[0, -1]], profile["level"].value[[0, 0]], "background", style.GREY, 1
    )
    ax.set(xlabel="radius [arcsec]", ylabel=r"counts s$^{-1}$ arcsec$^{-2}$", xlim=(0, edges[-1]))
    marks.legend(ax)
    return ax
