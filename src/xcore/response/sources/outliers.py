"""The likelihood of a row that is spurious, or whose redshift or mass is wrong.

Such a row has a flux like any other in its catalogue. Its redshift may be any. Its mass is as
likely to be that of a typical host as to be any.
"""

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.data.hosts import Measured
from xcore.data.surveys.number_counts import band_shift, sky_sources, sources_per_dex
from xcore.data.surveys.survey import Survey
from xcore.physics.cells import CellGrid
from xcore.response.sources.expected import STERADIANS_PER_DEG2

#: Of a catalogue's rows, at an amplitude of 1.
OUTLIER_SHARE = 0.003
_HOSTS = (10.6, 0.6)  # mean and width of log M
_ROOT = np.sqrt(2 * np.pi)


def outlier_terms(survey: Survey, grid: CellGrid) -> Floats:
    """For each source, on the scale of its integrals, whose likelihoods each peak at 1."""
    fluxes, hosts = survey.fluxes, survey.hosts
    log_flux = np.log10(fluxes.flux)
    terms = sources_per_dex(log_flux - band_shift(survey.spectrum, (0.5, 2.0)))
    terms *= OUTLIER_SHARE * len(survey) / STERADIANS_PER_DEG2
    terms /= sky_sources(survey.selection, survey.spectrum) + 1e-100
    widths = _ROOT * np.minimum(fluxes.error / fluxes.flux, 1) / np.log(10)
    terms *= np.where(fluxes.error > 0, widths, 1)
    if survey.agreement:
        terms *= np.exp(np.interp(log_flux, *survey.agreement))
    if fluxes.background is not None and fluxes.background_ratio is not None:
        with np.errstate(invalid="ignore"):
            shape = fluxes.background * fluxes.background_ratio
        terms *= np.where(shape < 1e12, _ROOT / np.sqrt(shape.clip(min=0.1)), 1)
    tabulated = np.zeros((2, len(survey)), bool)
    for group in hosts.groups:
        tabulated[:, group.rows] = [[bool(group.redshifts)], [bool(group.masses)]]
    terms *= _integral(hosts.z, tabulated[0], 1 / float(np.ptp(grid.z_edges)))
    if grid.with_mass:
        typical = np.exp(-0.5 * ((hosts.log_mass.value - _HOSTS[0]) / _HOSTS[1]) ** 2)
        density = (typical / (_ROOT * _HOSTS[1]) + 1 / np.ptp(grid.mass_edges)) / 2
        terms *= _integral(hosts.log_mass, tabulated[1], density)
    return terms


def _integral(measured: Measured, tabulated: Booleans, density: Floats | float) -> Floats:
    """Of each likelihood times a slowly changing ``density``."""
    exact = tabulated | (np.maximum(measured.below, measured.above) <= 1e-6)
    widths = np.where(exact, 1, _ROOT * (measured.below + measured.above) / 2)
    return np.where(
        np.isnan(measured.value), 1, np.minimum(widths * density, np.where(exact, np.inf, 1))
    )
