"""The sources and surveys (G17 Figs. 1, 2 and 4), and their luminosity function (15, 23, 24)."""

from itertools import cycle
from typing import Any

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
from xcore.plots import marks
from xcore.plots.bands import draw_each
from xcore.plots.layout.sheet import Sheet
from xcore.plots.style import (
    BLUE,
    FLUX,
    GREEN,
    GREY,
    LOG_AREA,
    LOG_LX,
    LOG_MASS,
    ORANGE,
    RED,
    plain,
    ramp,
)
from xcore.reports.agn.panels import RedshiftPanels

_MOST_POINTS = 5000  # of one survey


def sources(surveys: list[Survey], cosmology: Cosmology, *, masses: bool = False) -> Figure:
    """Luminosity, or mass, against redshift."""
    sheet = Sheet(xlabel="redshift", ylabel=LOG_MASS if masses else LOG_LX)
    for survey, (label, colour), marker in zip(
        surveys, _looks(surveys), cycle(marks.MARKERS), strict=False
    ):
        rows = slice(None, None, 1 + len(survey) // _MOST_POINTS)
        values = survey.hosts.log_mass.value if masses else survey.log_lx(cosmology)
        marks.dots(sheet.panels[0], survey.hosts.z.value[rows], values[rows], label, colour, marker)
    return sheet.finished()


def area_curves(surveys: list[Survey]) -> Figure:
    sheet = Sheet(xlabel=f"log 2–10 keV {FLUX}", ylabel=LOG_AREA)
    for survey, look in zip(surveys, _looks(surveys), strict=True):
        brightest = float(np.log10(survey.fluxes.flux.max()))
        log_flux, log_area = survey.area_curve.traced(brightest + 0.3)
        log_flux = log_flux - band_shift(survey.spectrum, LUMINOSITY_BAND)
        marks.trace(sheet.panels[0], log_flux, log_area, *look)
    return sheet.finished()


def _looks(surveys: list[Survey]) -> list[tuple[str, Any]]:
    """Each one's label and colour. Its number is that of its figure of residuals."""
    labels = [plain(f"{number}. {survey.name[:24]}") for number, survey in enumerate(surveys, 1)]
    return list(zip(labels, ramp(len(surveys)), strict=True))


def luminosity_function(
    fit: CellFit, truth: Floats | None = None, parametric: ParametricFit | None = None
) -> Figure:
    """The binned φ, with a published model and the normal galaxies."""
    panels = RedshiftPanels.of_cells(fit)
    panels.bands(fit.density, "binned", BLUE)
    panels.curves(lambda x, z: LADE(log_lx=x, z=z), "Aird+15 hard LADE", RED, 1)
    panels.curves(lambda x, z: galaxy_log_density(x - galaxy_knee(z)), "normal galaxies", GREEN, 3)
    panels.comparisons(truth, parametric)
    return panels.finished()


def obscured_fraction(fit: CellFit) -> Figure:
    """Against luminosity, beside the prior's."""
    log_lx = np.linspace(OBSCURED_LOG_LX[0], OBSCURED_LOG_LX[-1], 36)
    panels = RedshiftPanels.of(fit, LOG_LX, "obscured share", xlim=log_lx[[0, -1]], ylim=(0, 1.15))
    panels.bands(fit.obscured_fraction(log_lx, fit.mean_z), "fitted", BLUE)
    shares = by_class(fit.assumptions.absorption.shares(log_lx, fit.mean_z[:, None]))
    panels.lines(log_lx, shares[..., OBSCURED].sum(axis=2), "prior", GREY)
    return panels.finished()


def reconstruction(binned: CellFit, from_accretion: Estimate) -> Figure:
    panels = RedshiftPanels.of_cells(binned)
    panels.bands(binned.density, "binned", ORANGE)
    panels.bands(from_accretion, "from P(λ, z)", BLUE)
    return panels.finished()


def space_density(fit: CellFit) -> Figure:
    """Against redshift, in the paper's luminosity bins or in the fit's nearest."""
    nearest = np.abs(fit.bins.edges[:, None] - DOWNSIZING_EDGES).argmin(axis=0)
    edges = fit.bins.edges[np.unique(nearest)]
    return by_luminosity(fit.space_density(edges if len(edges) > 1 else fit.bins.edges[-2:]))


def by_luminosity(estimate: Estimate) -> Figure:
    """An estimate of [redshift, luminosity] against redshift."""
    sheet = Sheet()
    draw_each(sheet.panels[0], estimate, along=0)
    return sheet.finished()
