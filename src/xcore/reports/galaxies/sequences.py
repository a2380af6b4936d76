"""Figures of peaks and their relations: counterparts of A17's Figs. 4 to 8 and 13."""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from xcore.galaxies.bins.summaries import at_effective
from xcore.galaxies.unbinned.predictive import PredictiveCheck
from xcore.physics.published import literature
from xcore.physics.relations import PIVOT_MASS, Relation
from xcore.plots import binned, marks, style
from xcore.plots.layout.sheet import Sheet
from xcore.plots.relations import (
    DRAWN,
    PEAK,
    RATES,
    SIGMAS,
    Curves,
    around,
    draw_peaks,
    draw_rates,
    draw_relation,
    draw_sequence,
    rate_axes,
)
from xcore.plots.style import BLUE, GREY, LOG_LX, LOG_MASS, LOG_SFR

_MOST_COLUMNS = 6
_MEAN_SFR = f"mean {LOG_SFR}"


def main_sequence(peaks: Table, fitted: Curves, compared: Curves) -> Figure:
    """Figs. 4 and 13."""
    sheet = Sheet(aspect=1.1)
    draw_sequence(sheet.panels[0], at_effective(peaks), fitted, compared)
    return sheet.finished()


def duty_cycles(table: Table) -> Figure:
    """Duty cycle and mean λ. With three binned columns, the second's bins have their own panels."""
    table = table[np.isfinite(table["duty_50"])]
    along, by = rate_axes(table)
    labels, index = binned.levels(table, by[:1])
    if len(by) < 2 or len(labels) > _MOST_COLUMNS:
        sheet = Sheet(2, apart=True)
        for ax, name in zip(sheet.panels, RATES, strict=True):
            draw_rates(ax, table, name, along, by)
            ax.set_label(name)
        return sheet.finished()
    sheet = Sheet(2 * len(labels), len(labels), aspect=0.28 * len(labels), top=1.6)
    sheet.head(labels)
    for ax, (row, column) in zip(sheet.panels, np.ndindex(2, len(labels)), strict=True):
        draw_rates(ax, table, name := list(RATES)[row], along, by[1:], index == column)
        ax.set_label(f"{name}, {labels[column]}")
    return sheet.finished()


def evolution(lines: Table, fitted: Curves, compared: Curves) -> Figure:
    """Fig. 5: the level and slope of eq. 2 in each redshift bin."""
    sheet = Sheet(2, 1, aspect=0.6, xlabel="redshift")
    level, slope = sheet.panels
    level.set(ylabel=f"{LOG_LX} at {PIVOT_MASS:g}", label="level")
    slope.set(ylabel="slope with mass", ylim=(-0.3, 1.7), label="slope")

    def draw(ax: Any, name: str, *look: Any, shift: float = 0.0) -> None:
        values = lines[name].value + np.outer([-1, 0, 1], lines[f"{name}_err"])
        marks.points(ax, lines["z"], values, "measured", *look, shift=shift)

    draw(level, "a", "one line", style.ink())
    draw(slope, "b", "one line", style.ink())
    draw(slope, "broken_b_low", "low masses", style.SKY, "s", shift=-0.07)
    draw(slope, "broken_b_high", "high masses", style.RED, "D", shift=0.07)
    z = np.linspace(lines["z_min"].min(), lines["z_max"].max())
    for label, relation in fitted.items():
        draw_relation(level, relation, label, BLUE, "z", log_mass=PIVOT_MASS, z=z)
        error = SIGMAS * relation.errors[relation.parameters.index("b")]
        band = relation["b"] + np.outer([-1, 0, 1], [error] * 2)
        marks.band(slope, z[[0, -1]], band, "measured", label, BLUE)
    for kind, (label, relation) in enumerate(compared.items()):
        marks.comparison(level, z, relation(log_mass=PIVOT_MASS, z=z), label, GREY, kind)
        marks.comparison(slope, z[[0, -1]], [relation["b"]] * 2, label, GREY, kind)
    return sheet.finished()


def lx_against_sfr(peaks: Table, linear: Relation, evolving: Relation | None) -> Figure:
    """Fig. 6: peaks against mean SFR, with Models 1 and 4 and published relations."""
    peaks = at_effective(peaks)[(peaks["status"] == "measured") & np.isfinite(peaks["log_sfr"])]
    sheet = Sheet(2, xlabel=_MEAN_SFR, ylabel=PEAK)
    sheet.name(["Model 1", "Model 4" if evolving else "peaks"], "left")
    left, right = sheet.panels
    for each in binned.series(left, peaks, ["z"]):
        draw_peaks(left, each, "log_sfr")
        draw_peaks(right, each, "log_sfr")
        if evolving:
            at = {"log_sfr": around(each.rows["log_sfr"], 0.2), "z": np.median(each.rows["z"])}
            draw_relation(right, evolving, f"{each.label}, fit", each.colour, "log_sfr", **at)
    x = around(peaks["log_sfr"], 0.2)
    draw_relation(left, linear, "fit, with 90 % band", style.ink(), "log_sfr", log_sfr=x)
    z, mass = np.median(peaks["z"]), np.median(peaks["log_mass"])
    for kind, (name, curve) in enumerate(literature.LX_SFR_RELATIONS.items()):
        marks.comparison(left, x, curve(x, mass, z), name, GREY, kind)
    marks.caption(left, f"published at z = {z:.1f}, log M = {mass:.1f}", level="bottom")
    return sheet.finished()


def lx_against_sfr_by_mass(peaks: Table, model: Relation) -> Figure:
    """Fig. 7: peaks in bins of SFR and mass, with Model 5."""
    peaks = at_effective(peaks)[np.isin(peaks["status"], DRAWN)]
    labels, index = binned.levels(peaks, ["z"])
    sheet = Sheet(len(labels), aspect=1.0, xlabel=_MEAN_SFR, ylabel=PEAK)
    sheet.name(labels, "left")
    for place, ax in enumerate(sheet.panels):
        for each in binned.series(ax, peaks, ["log_mass"], index == place):
            draw_peaks(ax, each, "log_sfr")
            at = {name: np.median(each.rows[name]) for name in ("log_mass", "z")}
            at["log_sfr"] = around(each.rows["log_sfr"], 0.3)
            draw_relation(ax, model, f"{each.label}, Model 5", each.colour, "log_sfr", **at)
    marks.key(sheet.panels[0], "Model 5, with 90 % band", c=style.ink())
    return sheet.finished()


def sfr_main_sequence(peaks: Table, relation: Relation) -> Figure:
    """Fig. 8: the peaks as star-formation rates, beside published main sequences."""
    groups = binned.groups(at_effective(peaks)[peaks["status"] == "measured"], "z")
    sheet = Sheet(len(groups), aspect=1.0, xlabel=LOG_MASS, ylabel=LOG_SFR)
    sheet.name(list(groups), "left")
    for ax, rows in zip(sheet.panels, groups.values(), strict=True):
        mass, sfr, z = rows["log_mass"], rows["log_sfr_x"], np.median(rows["z"])
        values = [sfr - rows["log_sfr_x_err_lo"], sfr, sfr + rows["log_sfr_x_err_hi"]]
        marks.points(ax, mass, np.array(values), "measured", "from X-rays", style.ink())
        marks.limits(ax, mass, np.maximum(rows["log_sfr_x_limit"], -1.5), "_Model 5", GREY, "up")
        x = around(mass)
        draw_relation(ax, relation, "eq. 6, fitted", GREY, "log_mass", log_mass=x, z=z)
        for kind, (name, curve) in enumerate(literature.MAIN_SEQUENCES.items()):
            if np.isfinite(published := curve(x, z)).any():
                marks.comparison(ax, x, published, name, style.PALETTE[kind], kind)
    return sheet.finished()


def predictive_check(check: PredictiveCheck) -> Figure:
    """Observed numbers of galaxies over the replicas', by excess counts, in each group."""
    x = np.arange(len(check.edges) - 1)
    labels: dict[str, Any] = {
        "xlabel": "excess counts over the background [σ]",
        "ylabel": "observed / predicted",
    }
    sheet = Sheet(6, aspect=0.5, xlim=(-0.7, len(x) - 0.3), ylim=(0.3, 1.9), **labels)
    groups = (0, 2, 4, 1, 3, 5)
    sheet.name(
        [f"{('low', 'middle', 'high')[i // 2]} z, {('low', 'high')[i % 2]} mass" for i in groups]
    )
    ticks = dict(zip(x[1:] - 0.5, map(style.span, check.edges[1:-1]), strict=True))
    for group, ax in zip(groups, sheet.panels, strict=True):
        mean = check.replicated[:, group].mean(axis=0)
        mean[mean < 3] = np.nan  # too few to form a ratio
        low, high = np.percentile(check.replicated[:, group], [5, 95], axis=0) / mean
        marks.expected(
            ax, np.array([x - 0.5, x + 0.5]), [low, mean / mean, high], "90 % of replicas"
        )
        marks.dots(ax, x, check.observed[group] / mean, "observed", style.ink(), size=1.0)
        ax.ticks[0] = ticks
    return sheet.finished()
