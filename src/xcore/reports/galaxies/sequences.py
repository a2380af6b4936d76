"""Figures of peaks and their relations: counterparts of A17's Figs. 4 to 8 and 13."""

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from xcore.galaxies.bins.summaries import at_effective
from xcore.galaxies.unbinned.predictive import PredictiveCheck
from xcore.physics.published import literature
from xcore.physics.relations import Relation
from xcore.plots import style
from xcore.plots.relations import (
    DRAWN,
    LINES,
    PEAK,
    Curves,
    by_bin,
    draw_duty_cycles,
    draw_main_sequence,
    draw_peaks,
    masses,
)
from xcore.plots.style import BLUE, GREY, LOG_LX, LOG_MASS, LOG_SFR, RED


def _by(table: Table, name: str) -> list[Table]:
    """The rows of each bin in one column, if any of them was fitted."""
    fitted = at_effective(table)[np.isin(table["status"], DRAWN)]
    return by_bin(fitted, name)


def main_sequence(peaks: Table, curves: Curves) -> Figure:
    """Figs. 4 and 13."""
    figure, (ax,) = style.panels(size=(7.6, 4.8))
    draw_main_sequence(at_effective(peaks), curves, ax)
    return figure


def duty_cycles(table: Table) -> Figure:
    """Duty cycle and mean λ, side by side."""
    figure, axes = style.panels(2, size=(4.2, 3.4), share=False)
    draw_duty_cycles(table, "duty", axes[0])
    draw_duty_cycles(table, "mean_lambda", axes[1])
    axes[1].get_legend().remove()
    return figure


def evolution(lines: Table, curves: Curves) -> Figure:
    """Fig. 5: the level and slope of eq. 2 in each redshift bin."""
    figure, (level, slope) = style.panels(2, size=(4.2, 3.2), share=False)
    z = np.linspace(lines["z_min"].min(), lines["z_max"].max())
    width = [lines["z"] - lines["z_min"], lines["z_max"] - lines["z"]]
    level.errorbar(lines["z"], lines["a"], lines["a_err"], width, "ko", ms=4, lw=1)
    slope.errorbar(
        lines["z"], lines["b"], lines["b_err"], width, "ko", ms=4, lw=1, label="one slope"
    )
    for name, colour, shift in [("low", BLUE, -0.06), ("high", RED, 0.06)]:
        values, errors = lines[f"broken_b_{name}"], lines[f"broken_b_{name}_err"]
        slope.errorbar(
            lines["z"] + shift,
            values,
            errors,
            fmt="s",
            ms=3,
            lw=0.8,
            c=colour,
            label=f"{name} mass",
        )
    for (label, relation), line in zip(curves.items(), LINES, strict=False):
        level.plot(z, relation(log_mass=10.2, z=z), line, color=GREY, label=label)
        slope.plot(z[[0, -1]], [relation["b"]] * 2, line, color=GREY)
    level.set(xlabel="$z$", ylabel=f"{LOG_LX} at log $M_*$ = 10.2")
    slope.set(xlabel="$z$", ylabel="slope with mass", ylim=(-0.5, 2.0))
    for ax in (level, slope):
        if ax.get_legend_handles_labels()[0]:
            ax.legend(frameon=False, fontsize=8)
    return figure


def lx_against_sfr(peaks: Table, linear: Relation, evolving: Relation | None) -> Figure:
    """Fig. 6: peaks against mean SFR, with Models 1 and 4 and published relations."""
    figure, (left, right) = style.panels(2, size=(4.6, 4.0))
    peaks = peaks[(peaks["status"] == "measured") & np.isfinite(peaks["log_sfr"])]
    groups = _by(peaks, "z")
    for rows, colour in zip(groups, style.ramp(len(groups)), strict=True):
        draw_peaks(left, rows, "log_sfr", colour)
        draw_peaks(right, rows, "log_sfr", colour, style.redshift_range(rows[0]))
        if evolving:
            x = np.array([rows["log_sfr"].min() - 0.2, rows["log_sfr"].max() + 0.2])
            right.plot(x, evolving(log_sfr=x, z=np.median(rows["z"])), color=colour, linewidth=1)
    x = np.linspace(peaks["log_sfr"].min() - 0.2, peaks["log_sfr"].max() + 0.2)
    left.plot(x, linear(log_sfr=x), "k", label="Model 1, fitted")
    z, mass = np.median(peaks["z"]), np.median(peaks["log_mass"])
    for (name, curve), line in zip(literature.LX_SFR_RELATIONS.items(), LINES[1:], strict=True):
        left.plot(x, curve(x, mass, z), line, color=GREY, label=name)
    left.legend(
        frameon=False,
        fontsize=8,
        title=f"at $z$ = {z:.1f}, log $M_*$ = {mass:.1f}",
        title_fontsize=8,
    )
    right.legend(
        frameon=False, fontsize=8, title="Model 4, fitted" if evolving else None, title_fontsize=8
    )
    figure.supxlabel(f"mean {LOG_SFR}")
    figure.supylabel(PEAK)
    return figure


def lx_against_sfr_by_mass(peaks: Table, model: Relation) -> Figure:
    """Fig. 7: peaks in bins of SFR and mass, with Model 5."""
    groups, edges = _by(peaks, "z"), sorted(set(peaks["log_mass_min"]))
    figure, axes = style.panels(len(groups), columns=4, size=(2.7, 2.5))
    colours, entries = dict(zip(edges, style.ramp(len(edges)), strict=True)), {}
    for ax, group in zip(axes, groups, strict=True):
        for rows in _by(group, "log_mass"):
            low, high = rows["log_mass_min"][0], rows["log_mass_max"][0]
            draw_peaks(ax, rows, "log_sfr", colours[low])
            x = np.linspace(rows["log_sfr"].min() - 0.3, rows["log_sfr"].max() + 0.3)
            curve = model(log_sfr=x, log_mass=np.median(rows["log_mass"]), z=np.median(rows["z"]))
            (entries[low, high],) = ax.plot(x, curve, "--", color=colours[low], linewidth=1)
        ax.set_title(style.redshift_range(group[0]), fontsize=9)
    keys = sorted(entries)
    labels = [f"{low:g} to {high:g}" for low, high in keys]
    figure.legend(
        [entries[key] for key in keys],
        labels,
        title=LOG_MASS,
        loc="outside right upper",
        frameon=False,
    )
    figure.supxlabel(f"mean {LOG_SFR}")
    figure.supylabel(PEAK)
    return figure


def sfr_main_sequence(peaks: Table, relation: Relation) -> Figure:
    """Fig. 8: the peaks as star-formation rates, beside published main sequences."""
    groups = _by(peaks[peaks["status"] == "measured"], "z")
    figure, axes = style.panels(len(groups), columns=4, size=(2.7, 2.5))
    entries = {}
    for ax, rows in zip(axes, groups, strict=True):
        x, z = masses(rows), np.median(rows["z"])
        for (name, curve), colour in zip(
            literature.MAIN_SEQUENCES.items(), style.PALETTE, strict=True
        ):
            if np.isfinite(values := curve(x, z)).any():
                (entries[name],) = ax.plot(x, values, color=colour, linewidth=1)
        (entries["eq. 6, fitted"],) = ax.plot(
            x, relation(log_mass=x, z=z), color=GREY, linewidth=2.5
        )
        errors = [rows["log_sfr_x_err_lo"], rows["log_sfr_x_err_hi"]]
        entries["from X-rays"] = ax.errorbar(
            rows["log_mass"], rows["log_sfr_x"], errors, fmt="ko", ms=3, lw=1
        )
        limits = np.maximum(rows["log_sfr_x_limit"], -1.5)
        (entries["lower limit"],) = ax.plot(
            rows["log_mass"], limits, "k^", markersize=3, mfc="none"
        )
        ax.set_title(style.redshift_range(rows[0]), fontsize=9)
    figure.legend(entries.values(), entries, loc="outside right upper", frameon=False, fontsize=9)
    figure.supxlabel(LOG_MASS)
    figure.supylabel(LOG_SFR)
    return figure


def predictive_check(check: PredictiveCheck) -> Figure:
    """Observed numbers of galaxies over the replicas', by excess counts, in each group."""
    figure, axes = style.panels(6, size=(3.2, 1.9))
    x = np.arange(len(check.edges) - 1)
    for group, ax in zip((0, 2, 4, 1, 3, 5), axes, strict=True):
        mean = check.replicated[:, group].mean(axis=0)
        mean[mean < 3] = np.nan  # too few to form a ratio
        low, high = np.percentile(check.replicated[:, group], [5, 95], axis=0) / mean
        ax.bar(x, high - low, bottom=low, color=BLUE, alpha=0.3, label="90 % of replicas")
        ax.plot(x, check.observed[group] / mean, "ko", markersize=4, label="observed")
        ax.set_xticks(x[1:] - 0.5, [f"{edge:g}" for edge in check.edges[1:-1]], fontsize=8)
        ax.set_ylim(0.3, 1.9)
        style.corner_label(
            ax, f"{('low', 'middle', 'high')[group // 2]} $z$, {('low', 'high')[group % 2]} mass"
        )
    axes[0].legend(frameon=False, fontsize=8, loc="lower left")
    figure.supxlabel(r"excess counts, $(N - b) / \sqrt{\mathrm{var}\,b + 1/2}$")
    figure.supylabel("galaxies, over the model's mean")
    return figure
