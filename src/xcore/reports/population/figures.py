"""Figures of a fitted population."""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from xcore.plots import bands, marks, style
from xcore.plots.layout.sheet import Sheet
from xcore.population.result import PopulationFit
from xcore.population.tables import landmarks


def maps(fit: PopulationFit) -> Figure:
    """The chief quantities over the plane of mass and redshift, where they are constrained."""
    mass_edges = np.linspace(*fit.surface.mass_range, 17)
    z_edges = np.expm1(np.linspace(*np.log1p(fit.surface.z_range), 17)).clip(min=0.001)
    masses, z = ((edges[1:] + edges[:-1]) / 2 for edges in (mass_edges[:, None], z_edges))
    estimates = [fit.duty_cycle(masses, z), fit.growth_rate(masses, z)]
    estimates += [fit.obscured_fraction(masses, z)] if fit.surface.tilting else []
    limits = {"xlim": z_edges[[0, -1]], "ylim": mass_edges[[0, -1]]}
    sheet = Sheet(len(estimates), top=5.0, xlabel="redshift", ylabel=style.LOG_MASS, **limits)
    for ax, each in zip(sheet.panels, estimates, strict=True):
        values = np.where(each.constrained, bands.as_drawn(each, each.median), np.nan)
        shown = marks.cells(ax, z_edges, mass_edges, values, each.name, "measured", cmap="viridis")
        if each.constrained.any():
            sheet.colour_bar(ax, shown, bands.value_label(each), above=True)
        else:
            marks.stamp(ax, [f"{each.name}: {marks.NOT_MEASURED}"])
    return sheet.finished()


def duty_cycles(fit: PopulationFit) -> Figure:
    """Against redshift: by mass, or else at each mass by the levels of each further column."""
    if not fit.by:
        fit.plot(ax := style.single())
        return ax.figure
    masses = landmarks(fit)[0][-4:]
    z = np.expm1(np.linspace(*np.log1p(fit.surface.z_range), 30)).clip(min=0.001)
    levels = [(each.column, level) for each in fit.by for level in sorted(each.levels)]
    axes: dict[str, Any] = {"xlabel": "redshift", "ylabel": "log duty cycle", "xlim": z[[0, -1]]}
    sheet = Sheet(
        len(fit.by) * (across := len(masses)), across, aspect=0.28 * max(across, 2), **axes
    )
    sheet.name([f"log M = {mass:g}" for mass in masses] * len(fit.by), "left")
    ranges, rows = [], [each.column for each in fit.by]
    for (column, level), colour in zip(levels, _colours(fit), strict=True):
        duty = fit.duty_cycle(masses[:, None], z, {column: level})
        label = style.named(column, level if isinstance(level, str) else f"{level:.3g}")
        for index in range(across):
            bands.draw_band(
                sheet.panels[rows.index(column) * across + index], duty, index, label, colour
            )
        ranges.append(bands.firm_range(duty))
    sheet.panels[0].set_ylim((np.min(ranges), np.max(ranges)))
    return sheet.finished()


def _colours(fit: PopulationFit) -> list[Any]:
    """One for each level of each column."""
    count = sum(len(each.levels) for each in fit.by)
    return list(style.PALETTE[:count]) if count <= len(style.PALETTE) else style.ramp(count)


def distributions(fit: PopulationFit, published: Table | None = None) -> Figure:
    """p(log λ) on a grid of mass and redshift. ``published`` is a table in Aird's layout."""
    (masses, redshifts), x = landmarks(fit), np.arange(-4.0, 1.3, 0.2)
    masses, across = masses[::-1], len(redshifts)
    density = fit.density(x, masses[:, None, None], redshifts[:, None])
    axes = {
        "xlabel": style.LOG_LAMBDA,
        "ylabel": style.DENSITY,
        "xlim": x[[0, -1]],
        "ylim": (-5.5, 0.3),
    }
    aspect = min(0.7, 0.22 * max(across, 2))
    sheet = Sheet(masses.size * across, across, aspect=aspect, right=3.0, top=1.6, **axes)
    sheet.head([f"z = {z:g}" for z in redshifts], [f"{m:g}" for m in masses], style.LOG_MASS)
    for ax, (row, column) in zip(sheet.panels, np.ndindex(masses.size, across), strict=True):
        mass, z = masses[row], redshifts[column]
        ax.set_label(f"z = {z:g}, log M = {mass:g}")
        bands.draw_band(ax, density, (row, column, slice(None)), "fit, with 90 % band", style.BLUE)
        if published:
            inside = (published["mass_lo"] <= mass) & (mass < published["mass_hi"])
            own = published[inside & (published["z_lo"] <= z) & (z < published["z_hi"])]
            own = own[own["flag"] == 1]
            marks.comparison(ax, own["logl"], np.log10(own["p(median)"]), "the table given")
    return sheet.finished()


def effects(table: Table) -> Figure:
    """Each level's ratio, with its 90 % interval."""
    ax, y = style.single((style.COLUMN, 0.8 + 0.22 * len(table))), -np.arange(len(table))
    values = np.array([table[f"ratio_{level}"].value for level in ("05", "50", "95")])
    names = [style.plain(f"{row['column']} = {row['level']}") for row in table]
    marks.rule(ax, [1, 1], [y[-1] - 0.6, 0.6])
    marks.points(ax, y, values, table["status"], names, style.BLUE, sideways=True)
    ax.set_yticks(y, names)
    ax.set(xlabel="duty cycle, over the first level's", ylim=(y[-1] - 0.6, 0.6))
    marks.legend(ax)
    return ax.figure
