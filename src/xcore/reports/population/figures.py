"""Figures of a fitted population."""

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from xcore.plots import bands, style
from xcore.plots.distributions import DENSITY
from xcore.population.result import PopulationFit
from xcore.population.tables import landmarks


def maps(fit: PopulationFit) -> Figure:
    """The chief quantities over the plane of mass and redshift, where they are constrained."""
    masses = np.linspace(*fit.surface.mass_range, 16)[:, None]
    z = np.expm1(np.linspace(*np.log1p(fit.surface.z_range), 16)).clip(min=0.001)
    estimates = [fit.duty_cycle(masses, z), fit.growth_rate(masses, z)]
    estimates += [fit.obscured_fraction(masses, z)] if fit.surface.tilting else []
    figure, axes = style.panels(len(estimates), size=(3.6, 3.0))
    for ax, each in zip(axes, estimates, strict=True):
        values = each.median if each.name == "obscured" else np.log10(each.median)
        shown = ax.pcolormesh(
            z, masses[:, 0], np.where(each.constrained, values, np.nan), cmap="viridis"
        )
        figure.colorbar(shown, ax=ax, label=bands.value_label(each), location="top")
        ax.set_xlabel("redshift")
    axes[0].set_ylabel(style.LOG_MASS)
    return figure


def distributions(fit: PopulationFit, published: Table | None = None) -> Figure:
    """p(log λ) on a grid of mass and redshift. ``published`` is a table in Aird's layout."""
    (masses, redshifts), x = landmarks(fit), np.arange(-4.0, 1.3, 0.2)
    density = fit.density(x, masses[::-1, None, None], redshifts[:, None])
    figure, axes = style.panels(
        masses.size * redshifts.size, columns=len(redshifts), size=(1.7, 1.35)
    )
    figure.set_layout_engine(None)
    figure.subplots_adjust(
        0.8 / figure.get_figwidth(), 0.6 / figure.get_figheight(), 0.99, 0.99, 0, 0
    )
    for ax, (row, column) in zip(axes, np.ndindex(density.median.shape[:2]), strict=True):
        mass, z = masses[::-1][row], redshifts[column]
        bands.draw_band(ax, density, (row, column, slice(None)), style.BLUE)
        if published:
            inside = (published["mass_lo"] <= mass) & (mass < published["mass_hi"])
            own = published[inside & (published["z_lo"] <= z) & (z < published["z_hi"])]
            own = own[own["flag"] == 1]
            ax.plot(own["logl"], np.log10(own["p(median)"]), "--", color=style.ORANGE, lw=1)
        style.corner_label(ax, f"log $M_*$ = {mass:g}, $z$ = {z:g}")
    axes[0].set(xlim=(x[0], x[-1]), ylim=(-5.5, 0.3), xticks=[-3, -2, -1, 0], yticks=[-5, -3, -1])
    figure.supxlabel(style.LOG_LAMBDA)
    figure.supylabel(DENSITY, x=0.01)
    return figure


def effects(table: Table) -> Figure:
    """Each level's ratio, with its 90 % interval."""
    ax, y = style.single((4.0, 0.6 + 0.3 * len(table))), -np.arange(len(table))
    low, middle, high = (table[f"ratio_{level}"].value for level in ("05", "50", "95"))
    ax.axvline(1.0, color=style.GREY, linewidth=0.8)
    ax.errorbar(middle, y, xerr=[middle - low, high - middle], fmt="o", color=style.BLUE, mfc="w")
    sure = (table["status"] == "measured") & (low < high)
    ax.plot(middle[sure], y[sure], "o", color=style.BLUE, zorder=3)
    ax.set_yticks(y, [style.plain(f"{row['column']} = {row['level']}") for row in table])
    ax.set(xlabel="duty cycle, over that of the first level", ylim=(y[-1] - 0.6, 0.6))
    return ax.figure
