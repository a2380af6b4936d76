"""The sources and surveys (G17 Figs. 1, 2 and 4), and their luminosity function (15, 23, 24)."""

import numpy as np
from matplotlib.figure import Figure

from xcore.agn.cells import CellFit
from xcore.agn.parametric import ParametricFit
from xcore.agn.tables import OBSCURED_LOG_LX
from xcore.answers.estimate import Estimate
from xcore.arrays import Floats
from xcore.data.surveys.number_counts import band_shift
from xcore.data.surveys.survey import Survey
from xcore.physics.cells import DOWNSIZING_EDGES
from xcore.physics.cosmology import Cosmology
from xcore.physics.gas.columns import OBSCURED, by_class
from xcore.physics.published.luminosity_functions import LADE, galaxy_knee, galaxy_log_density
from xcore.physics.spectrum import LUMINOSITY_BAND
from xcore.plots.bands import axis_labels, draw_band, firm_range, value_label
from xcore.plots.style import (
    BLUE,
    FLUX,
    GREEN,
    GREY,
    LOG_AREA,
    LOG_LX,
    LOG_MASS,
    PALETTE,
    RED,
    plain,
    ramp,
)
from xcore.reports.agn.panels import Entry, RedshiftPanels, plain_panels, with_legend

_MOST_POINTS = 5000  # of one survey


def sources(surveys: list[Survey], cosmology: Cosmology, *, masses: bool = False) -> Figure:
    """Luminosity, or mass, against redshift."""
    figure, (ax,) = plain_panels(1, "redshift", LOG_MASS if masses else LOG_LX)
    for survey, (_, colour, _) in zip(surveys, _entries(surveys), strict=True):
        rows = slice(None, None, 1 + len(survey) // _MOST_POINTS)
        values = survey.hosts.log_mass.value if masses else survey.log_lx(cosmology)
        ax.plot(survey.hosts.z.value[rows], values[rows], ".", ms=2, mew=0, color=colour)
    return with_legend(figure, _entries(surveys))


def area_curves(surveys: list[Survey]) -> Figure:
    figure, (ax,) = plain_panels(1, f"log 2–10 keV {FLUX}", LOG_AREA)
    for survey, (_, colour, _) in zip(surveys, _entries(surveys), strict=True):
        brightest = float(np.log10(survey.fluxes.flux.max()))
        log_flux, log_area = survey.area_curve.traced(brightest + 0.3)
        ax.plot(log_flux - band_shift(survey.spectrum, LUMINOSITY_BAND), log_area, color=colour)
    return with_legend(figure, _entries(surveys))


def _entries(surveys: list[Survey]) -> list[Entry]:
    return [(plain(s.name[:24]), PALETTE[i % len(PALETTE)], "-") for i, s in enumerate(surveys)]


def luminosity_function(
    fit: CellFit, truth: Floats | None = None, parametric: ParametricFit | None = None
) -> Figure:
    """The binned φ, with a published model and the normal galaxies."""
    panels = RedshiftPanels.of_cells(fit)
    panels.bands(fit.density, "binned", BLUE)
    panels.curves(lambda x, z: LADE(log_lx=x, z=z), "Aird+15 hard LADE", RED)
    panels.curves(
        lambda x, z: galaxy_log_density(x - galaxy_knee(z)), "normal galaxies", GREEN, "--"
    )
    panels.comparisons(truth, parametric)
    return panels.finished()


def obscured_fraction(fit: CellFit) -> Figure:
    """Against luminosity, beside the prior's."""
    log_lx = np.linspace(OBSCURED_LOG_LX[0], OBSCURED_LOG_LX[-1], 36)
    panels = RedshiftPanels.of(fit, LOG_LX, "obscured share", xlim=log_lx[[0, -1]], ylim=(0, 1.15))
    panels.bands(fit.obscured_fraction(log_lx, fit.mean_z), "fitted", BLUE)
    shares = by_class(fit.assumptions.absorption.shares(log_lx, fit.mean_z[:, None]))
    panels.lines(log_lx, shares[..., OBSCURED].sum(axis=2), "prior", GREY, "--")
    return panels.finished()


def reconstruction(binned: CellFit, from_accretion: Estimate) -> Figure:
    panels = RedshiftPanels.of_cells(binned)
    panels.bands(binned.density, "binned", GREY)
    panels.bands(from_accretion, "from P(λ, z)", BLUE)
    return panels.finished()


def space_density(fit: CellFit) -> Figure:
    """Against redshift, in the paper's luminosity bins or in the fit's nearest."""
    nearest = np.abs(fit.bins.edges[:, None] - DOWNSIZING_EDGES).argmin(axis=0)
    edges = fit.bins.edges[np.unique(nearest)]
    return by_luminosity(fit.space_density(edges if len(edges) > 1 else fit.bins.edges[-2:]))


def by_luminosity(estimate: Estimate) -> Figure:
    """An estimate of [redshift, luminosity] against redshift."""
    y_limits, labels = firm_range(estimate), axis_labels(estimate.axes[1])
    figure, (ax,) = plain_panels(1, "redshift", value_label(estimate), ylim=y_limits)
    entries = []
    for index, colour in enumerate(ramp(len(labels))):
        draw_band(ax, estimate, (slice(None), index), colour)
        entries.append((labels[index], colour, "-"))
    return with_legend(figure, entries)
