"""Area curves against true flux, worked out from the sources themselves."""

import numpy as np

from xcore.data.surveys.area import WHOLE_SKY, AreaCurve
from xcore.data.surveys.fluxes import Fluxes
from xcore.data.surveys.number_counts import sky_sources
from xcore.errors import InputError
from xcore.physics.spectrum import Spectrum

_FEWEST_COMPLETE = 20  # sources that fix the Euclidean normalisation, to 22 %
_NARROWEST = 0.02  # fractional error that the convolution's grid resolves


def euclidean_area_curve(
    fluxes: Fluxes, total_area: float, complete_above: float | None = None
) -> AreaCurve:
    """The ratio of the observed number counts to dN/df ∝ f^−2.5 (G17 section 2.2).

    The survey is taken to detect every source brighter than ``complete_above`` (erg/cm²/s; by
    default the brightest tenth) within ``total_area`` (deg²). Each source's flux distribution
    carries the Euclidean prior, which removes the Eddington bias.
    """
    from scipy.optimize import isotonic_regression

    if not 0 < total_area <= WHOLE_SKY:
        raise InputError(f"total_area is {total_area}: give the survey's solid angle in deg².")
    if complete_above is None:
        complete_above = float(np.quantile(fluxes.flux, 0.9))
    if (fluxes.flux >= complete_above).sum() < _FEWEST_COMPLETE:
        raise InputError(
            f"An area curve from Euclidean counts needs {_FEWEST_COMPLETE} sources above the "
            f"flux at which the survey is complete, {complete_above:.3g} erg/cm²/s. Give a fainter "
            "complete_above, or an area_curve."
        )
    log_flux = np.arange(np.log10(fluxes.flux.min() / 5), np.log10(fluxes.flux.max() * 3), 0.02)
    euclidean = 10 ** (-1.5 * (log_flux - log_flux[0]))
    observed = np.zeros_like(log_flux)
    for start in range(0, len(fluxes.flux), 2048):
        ln_likelihood = fluxes.ln_likelihood(slice(start, start + 2048), 10**log_flux)
        posterior = np.exp(ln_likelihood - ln_likelihood.max(axis=1, keepdims=True)) * euclidean
        observed += (posterior / posterior.sum(axis=1, keepdims=True)).sum(axis=0)
    complete = log_flux >= np.log10(complete_above)
    # The sum runs on past the grid's end, where no source happened to fall.
    level = observed[complete].sum() * (1 - euclidean[1]) / euclidean[complete][0]
    rising = isotonic_regression((observed / euclidean)[~complete], weights=euclidean[~complete]).x
    fraction = np.append(np.minimum(rising / level, 1.0), np.ones(complete.sum()))
    return AreaCurve(log_flux, total_area * fraction)


def _against_true_flux(curve: AreaCurve, fluxes: Fluxes, faintest: float) -> AreaCurve:
    """Convolve a curve of measured flux with the errors that the catalogue has at each flux.

    Without this, sources could scatter up from fluxes at which none are expected, and nothing
    would limit the population there.
    """
    log_measured = np.log10(fluxes.flux)
    ln_fraction = np.log(np.maximum(fluxes.error / fluxes.flux, _NARROWEST))
    parts = np.array_split(np.argsort(log_measured), np.clip(len(ln_fraction) // 30, 1, 20))
    nodes = [np.median(log_measured[part]) for part in parts]
    levels = (np.arange(8) + 0.5) / 8
    fractions = np.array([np.quantile(ln_fraction[part], levels) for part in parts]).T
    top = max(curve.log_flux[np.argmax(curve.area >= 0.99 * curve.area[-1])], nodes[0]) + 1.0
    log_flux, measured = np.arange(faintest, top, 0.02), np.arange(curve.faintest, top + 1, 0.005)
    ratio = 10 ** (log_flux[:, None] - measured)
    weights = curve.step_means(measured) * 0.005 * np.log(10) / np.sqrt(2 * np.pi) / len(levels)
    area = np.zeros_like(log_flux)
    for by_node in fractions:
        fraction = np.exp(np.interp(measured, nodes, by_node))
        area += np.exp(-0.5 * np.minimum(((1 - ratio) / fraction) ** 2, 1e3)) @ (weights / fraction)
    return AreaCurve(log_flux, area)


def selection_curve(
    curve: AreaCurve, fluxes: Fluxes, spectrum: Spectrum, measured: bool
) -> AreaCurve:
    """The area against true flux that the fits use, from a curve of true or ``measured`` flux.

    It ends not far below the faintest source, since beyond lie only spurious detections.
    """
    faintest = float(np.log10(fluxes.flux.min()))
    # The catalogue's own limit is about as far below its faintest source as the next ones above.
    limit = 2 * faintest - float(np.log10(np.sort(fluxes.flux)[:3].max())) - 1e-3
    if measured and limit > curve.faintest:
        # A curve that runs on below it would have its empty tail read as a lack of faint AGN.
        # Ending it there costs information at worst, and no accuracy.
        cut = curve.above(limit)
        in_tail = sky_sources(curve, spectrum) / sky_sources(cut, spectrum) - 1
        curve = cut if len(fluxes.flux) * in_tail > 10 else curve
    if measured and fluxes.error.any():
        return _against_true_flux(curve, fluxes, faintest - 0.5)
    return curve.above(max(curve.faintest, faintest - 1.0))
