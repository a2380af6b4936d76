"""Drawing tables of peaks and of duty cycles, and the relations that are fitted to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.physics.relations import Relation
from xcore.plots import binned, marks, style
from xcore.plots.distributions import log
from xcore.plots.style import LOG_LX, LOG_MASS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Relations to overplot, by their labels.
Curves = dict[str, Relation]
#: The statuses of bins that have a peak or a limit.
DRAWN = ("measured", "upper_limit", "contaminated")
PEAK = f"peak {LOG_LX}"
RATES = {
    "duty": r"log duty cycle ($\lambda > 0.01$)",
    "mean_lambda": r"log $\langle\lambda\rangle$",
}
SIGMAS = 1.645  # on either side of a 90 % interval
_NO_BAND = np.array([[np.nan], [0], [np.nan]])


def relation_band(relation: Relation, **columns: Any) -> Floats:
    """The relation between the ends of its 90 % interval, which are NaN with no covariance."""
    middle = relation(**columns)
    if relation.covariance is None:
        return middle + _NO_BAND
    steps = np.maximum(1e-3 * relation.errors, 1e-9)
    moved = (replace(relation, values=tuple(each)) for each in relation.values + np.diag(steps))
    slopes = np.array([each(**columns) - middle for each in moved]) / steps[:, None]
    variance = np.einsum("ix,ij,jx->x", slopes, relation.covariance, slopes).clip(min=0)
    return middle + np.outer([-SIGMAS, 0, SIGMAS], np.sqrt(variance))


def draw_relation(
    ax: Any, relation: Relation, label: str, colour: Any, along: str, **columns: Any
) -> None:
    """A fitted relation with its band, ``along`` one of its ``columns``."""
    band = relation_band(relation, **columns)
    marks.band(ax, columns[along], band, "measured", label, colour)


def draw_peaks(ax: Any, each: binned.Series, x: str, shift: float = 0.0) -> None:
    """Peaks with their 68 % errors, and the limits on others."""
    peak, limit, below, above = (
        np.array(each.rows[name]) for name in ("log_lx_mode", "log_lx_limit", "err_lo", "err_hi")
    )
    limited = np.isfinite(limit) & np.isnan(peak)
    values = np.array([peak - below, peak, np.where(limited, limit, peak + above)])
    status = np.where(limited, "upper_limit", np.array(each.rows["status"], str))
    marks.points(
        ax, each.rows[x], values, status, each.label, each.colour, each.marker, shift=shift
    )


def around(values: Any, margin: float = 0.12) -> Floats:
    """Where to draw a relation through some points."""
    return np.linspace(np.nanmin(values) - margin, np.nanmax(values) + margin, 15)


def draw_sequence(ax: Any, peaks: Table, fitted: Curves, compared: Curves) -> None:
    """Peaks against mass, by redshift, with a ``fitted`` relation over those that are measured."""
    shown = np.isin(peaks["status"], DRAWN)
    others = [name for name in binned.varying(peaks) if name not in ("z", "log_mass")]
    colours = {}
    for each in binned.series(ax, peaks[shown], ["z", *others]):
        draw_peaks(ax, each, "log_mass")
        colours[binned.levels(each.rows, ["z"])[0][0]] = each.colour
    for where, rows in binned.groups(peaks[shown], "z").items():
        sure = rows[rows["status"] == "measured"] or rows
        at = {"log_mass": around(sure["log_mass"]), "z": np.median(sure["z"])}
        for name, relation in fitted.items():
            draw_relation(ax, relation, f"_{name}, {where}", colours[where], "log_mass", **at)
        for kind, (name, curve) in enumerate(compared.items()):
            label = f"_{name}, {where}"
            marks.comparison(ax, at["log_mass"], curve(**at), label, colours[where], kind)
    for name in fitted:
        marks.key(ax, name, c=style.ink())
    for kind, name in enumerate(compared):
        marks.key(ax, name, **marks.dashed(kind=kind))
    ax.set(xlabel=LOG_MASS, ylabel=PEAK)


def draw_main_sequence(peaks: Table, fitted: Curves, ax: Axes | None = None) -> Axes:
    """`draw_sequence` on one pair of axes, with its legend."""
    draw_sequence(ax := style.axes_or_new(ax), peaks, fitted, {})
    marks.legend(ax, above=True)
    return ax


def draw_against(
    name: str, predicted: Floats, log_lx: Floats, errors: Floats, ax: Axes | None = None
) -> Axes:
    """Each peak against what a fitted relation gives for it."""
    ax, values = style.axes_or_new(ax), log_lx + np.outer([-1, 0, 1], errors)
    marks.points(ax, predicted, values, "measured", "_peaks", style.next_colour(ax))
    marks.rule(ax, around(predicted), around(predicted))
    ax.set(xlabel=f"{style.plain(name)}: {LOG_LX}", ylabel=PEAK)
    marks.legend(ax)
    return ax


def rate_axes(table: Table) -> tuple[str, list[str]]:
    """The column to draw duty cycles against, and the others that have several bins."""
    names = binned.varying(table)
    along = next((name for name in names if f"{name}_min" in table.colnames), "z")
    return along, [name for name in names if name != along]


def draw_rates(
    ax: Any, table: Table, name: str, along: str, by: Sequence[str], shown: Any = True
) -> None:
    """``duty`` or ``mean_lambda`` in the ``shown`` rows, with a series for each bin of ``by``."""
    shown = shown & np.isfinite(table["duty_50"])
    x = np.array(table[along])[np.isfinite(table["duty_50"])]
    edges = np.clip([table[f"{along}_{end}"] for end in ("min", "max")], x.min() - 1, x.max() + 1)
    width = np.median(np.diff(edges, axis=0))
    for each in binned.series(ax, table, by, shown):
        rows = each.rows
        status = np.array(rows["status" if name == "duty" else "mean_status"], str)
        values = np.array([rows[f"{name}_{level}"] for level in ("05", "50", "95")])
        if name == "duty":
            values[2] = np.where(status == "upper_limit", rows["duty_limit"], values[2])
        look = each.label, each.colour, each.marker
        marks.points(ax, rows[along], log(values), status, *look, shift=0.3 * width * each.place)
    ends = max(edges.min(), x.min() - width / 2), min(edges.max(), x.max() + width / 2)
    ends = min(ends[0], x.min() - width / 4), max(ends[1], x.max() + width / 4)
    ax.set(xlabel=style.axis_label(along), ylabel=RATES[name], xlim=ends)


def draw_duty_cycles(table: Table, ax: Axes | None = None) -> Axes:
    """Every bin's duty cycle on one pair of axes."""
    ax = style.axes_or_new(ax)
    if np.isfinite(table["duty_50"]).any():
        draw_rates(ax, table, "duty", *rate_axes(table))
    ax.set_ylabel(RATES["duty"])
    marks.legend(ax, above=True)
    return ax


def draw_overview(
    overview: Any, relation: Relation | None, status: str, withheld: bool, ax: Axes | None = None
) -> Axes:
    """An unbinned fit's `Overview`: its relation at a few redshifts, over the detected galaxies."""
    ax, (x, z, log_lx) = style.axes_or_new(ax), overview.fitted.astype(float)
    marks.dots(ax, overview.detections[0], overview.detections[2], "detected galaxies")
    held = {overview.abscissa: x, "z": z} | overview.held
    exact = relation is not None and set(relation.inputs) <= held.keys()
    evolves = relation is None or "z" in relation.inputs
    redshifts = _some_redshifts(z) if evolves else [np.median(z)]
    for redshift, colour in zip(redshifts, style.ramp(len(redshifts)), strict=True):
        near = np.argsort(np.abs(z - redshift))[: max(len(z) // len(redshifts), 1)]
        along = np.linspace(*np.percentile(x[near], [0.5, 99.5]), 25)
        if relation is not None and exact:
            band = relation_band(relation, **held | {overview.abscissa: along, "z": redshift})
        else:  # a stored fit does not hold a user's function, but only its value at each galaxy
            along, band = _running_median(x[near], log_lx[near])
            redshift = np.median(z[near]).round(2)
        label = f"fit at z = {redshift:g}" if evolves else "fit"
        if not withheld:
            marks.band(ax, along, band, status, label, colour)
    marks.stamp(ax, [status] * (status != "measured"))
    ax.set(xlabel=style.axis_label(overview.abscissa), ylabel=LOG_LX)
    where = [style.named(name, f"{value:g}") for name, value in overview.held.items()]
    marks.legend(ax, above=True, title=", ".join(where * (exact and not withheld)) or None)
    return ax


def _some_redshifts(z: Floats) -> Floats:
    """Up to four round ones that span a sample, evenly in log(1 + z)."""
    low, high = np.log1p(np.percentile(z, [5, 95]))
    count = int(np.clip((high - low) / 0.1, 1, 4))
    spaced = np.linspace(low, high, count) if count > 1 else [(low + high) / 2]
    return np.unique([float(f"{each:.2g}") for each in np.expm1(spaced)])


def _running_median(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    parts = np.array_split(np.argsort(x), min(len(x), 8))
    along, middle = np.array([[np.median(x[part]), np.median(y[part])] for part in parts]).T
    return along, middle + _NO_BAND
