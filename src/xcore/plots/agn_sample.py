"""The sources and surveys (G17 Figs. 1, 2 and 4), and their luminosity function (15, 23, 24)."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from xcore.agn.cells import CellFit
from xcore.agn.estimates import Estimate
from xcore.agn.model import DOWNSIZING_EDGES
from xcore.agn.parametric import ParametricFit
from xcore.agn.survey import Survey
from xcore.arrays import Floats
from xcore.physics.cosmology import Cosmology
from xcore.physics.luminosity_functions import LADE, galaxy_knee, galaxy_log_density
from xcore.physics.spectrum import LUMINOSITY_BAND
from xcore.plots.agn_bands import (
    LOG_PHI,
    REDSHIFT,
    bin_labels,
    cell_limits,
    draw_band,
    firm_range,
    legend,
    plain_panels,
    redshift_panels,
)
from xcore.plots.style import BLUE, GREEN, GREY, LOG_LX, LOG_MASS, PALETTE, PURPLE, RED, plain, ramp

_MOST_POINTS = 5000  # of one survey


def sources(surveys: list[Survey], cosmology: Cosmology, *, masses: bool = False) -> Figure:
    """Luminosity, or mass, against redshift."""
    figure, (ax,) = plain_panels(1, REDSHIFT, LOG_MASS if masses else LOG_LX)
    for survey, (_, colour, _) in zip(surveys, _entries(surveys), strict=True):
        rows = slice(None, None, 1 + len(survey) // _MOST_POINTS)
        values = survey.hosts.log_mass.value if masses else survey.log_lx(cosmology)
        ax.plot(survey.hosts.z.value[rows], values[rows], ".", ms=2, mew=0, color=colour)
    legend(figure, _entries(surveys))
    return figure


def area_curves(surveys: list[Survey]) -> Figure:
    figure, (ax,) = plain_panels(
        1, r"log 2–10 keV flux [erg cm$^{-2}$ s$^{-1}$]", r"log area [deg$^2$]"
    )
    for survey, (_, colour, _) in zip(surveys, _entries(surveys), strict=True):
        spectrum, curve = survey.spectrum, survey.area_curve
        shift = np.log10(
            spectrum.energy_flux(LUMINOSITY_BAND) / spectrum.energy_flux(spectrum.band)
        )
        log_flux = np.linspace(curve.faintest, np.log10(survey.fluxes.flux.max()) + 0.3, 400)
        area = curve(log_flux)
        shown = area > 1e-3 * area.max()
        ax.plot(log_flux[shown] + shift, np.log10(area[shown]), color=colour)
    legend(figure, _entries(surveys))
    return figure


def _entries(surveys: list[Survey]) -> list[tuple[str, str, str]]:
    return [(plain(s.name[:24]), PALETTE[i % len(PALETTE)], "-") for i, s in enumerate(surveys)]


def luminosity_function(
    fit: CellFit, truth: Floats | None = None, parametric: ParametricFit | None = None
) -> Figure:
    """The binned φ, with a published model and the normal galaxies."""
    figure, axes = redshift_panels(
        fit, LOG_LX, LOG_PHI, xlim=cell_limits(fit), ylim=firm_range([fit.density])
    )
    log_lx, (z, shares) = np.linspace(*cell_limits(fit), 120), redshift_nodes(fit)
    entries = [
        ("binned", BLUE, "-"),
        ("Aird+15 hard LADE", RED, "-"),
        ("normal galaxies", GREEN, "--"),
    ]
    for index, ax in enumerate(axes):
        at = z[index, :, None]
        draw_band(ax, fit.density, index, BLUE)
        curves = [LADE(log_lx=log_lx, z=at), galaxy_log_density(log_lx - galaxy_knee(at))]
        if parametric:
            curves.append(np.median(parametric.log_density(log_lx, at)[:200], axis=0))
        for curve, (colour, style) in zip(
            curves, [(RED, "-"), (GREEN, "--"), (PURPLE, "-")], strict=False
        ):
            mean = shares[index] @ 10 ** curve.clip(min=-30)
            ax.plot(log_lx, np.log10(mean), style, color=colour, lw=1)
        if truth is not None:
            draw_truth(ax, fit.bins.edges, truth[index])
    entries += [(f"fitted {parametric.name}", PURPLE, "-")] if parametric else []
    legend(figure, entries + truth_entry(truth))
    return figure


def reconstruction(binned: CellFit, from_accretion: Estimate) -> Figure:
    limits = {"xlim": cell_limits(binned), "ylim": firm_range([binned.density])}
    figure, axes = redshift_panels(binned, LOG_LX, LOG_PHI, **limits)
    for index, ax in enumerate(axes):
        draw_band(ax, binned.density, index, GREY)
        draw_band(ax, from_accretion, index, BLUE)
    legend(figure, [("binned", GREY, "-"), ("from P(λ, z)", BLUE, "-")])
    return figure


def space_density(fit: CellFit) -> Figure:
    """Against redshift, in the paper's luminosity bins or in the fit's nearest."""
    edges = fit.bins.edges[
        np.unique(np.abs(fit.bins.edges[:, None] - DOWNSIZING_EDGES).argmin(axis=0))
    ]
    density = fit.space_density(edges if len(edges) > 1 else fit.bins.edges[-2:])
    return by_luminosity(density, r"log space density [Mpc$^{-3}$]")


def by_luminosity(estimate: Estimate, y_label: str, *, log: bool = True) -> Figure:
    """An estimate of [redshift, luminosity] against redshift."""
    figure, (ax,) = plain_panels(1, REDSHIFT, y_label, ylim=firm_range([estimate], log=log))
    low, high = estimate.axes[1].values()
    labels, colours = bin_labels("log L", [*low, high[-1]]), ramp(len(low))
    for index, colour in enumerate(colours):
        draw_band(ax, estimate, (slice(None), index), colour, log=log)
    legend(figure, [(label, colour, "-") for label, colour in zip(labels, colours, strict=True)])
    return figure


def redshift_nodes(fit: CellFit) -> tuple[Floats, Floats]:
    """Some redshifts in each bin, and their shares of its volume."""
    edges = fit.bins.z_edges
    z = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(8) + 0.5) / 8
    volumes = fit.assumptions.cosmology.volume_element(z)
    return z, volumes / volumes.sum(axis=1, keepdims=True)


def draw_truth(ax: Any, edges: Floats, values: Floats) -> None:
    steps = np.log10(values.clip(min=1e-99)).repeat(2)
    ax.plot(edges.repeat(2)[1:-1], steps, color="black", lw=0.8)


def truth_entry(truth: Floats | None) -> list[tuple[str, str, str]]:
    return [] if truth is None else [("injected", "black", "-")]
