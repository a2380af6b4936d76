"""Area curves against true flux, worked out from the sources themselves."""

from dataclasses import replace

import numpy as np

from xcore.arrays import Floats
from xcore.data.surveys.area import AreaCurve
from xcore.data.surveys.fluxes import TYPICAL_BACKGROUND, Fluxes
from xcore.data.surveys.number_counts import band_shift, sky_sources
from xcore.errors import InputError
from xcore.physics.spectrum import Spectrum

_FEWEST_COMPLETE = 20  # sources that fix the Euclidean normalisation, to 22 %
_SLOPE_WORTH = 100  # sources, of the prior on the counts' slope: 1.5 ± 0.15
_BEND = 0.3  # by which the slope may differ below the complete flux, as it does in mocks
_NARROWEST = 0.02  # fractional error that the convolution's grid resolves
_TRIAL, _LEVELS = 0.005, (np.arange(8) + 0.5) / 8  # dex of that grid; quantiles of the errors
_EUCLIDEAN = 3e-13  # erg/cm²/s at 0.5–2 keV; below it, the counts' bend can cost 0.2 dex
_DEEPEST = 0.2  # share of a field that is sensitive to most fluxes
_DETECTED = (3.5, 0.2)  # σ that nine tenths of a catalogue's sources exceed, and how surely
_BACKGROUND_WIDTH, _GAIN_SCATTER = 1.0, 0.5  # in ln: of the prior, and among a field's sources


def is_euclidean(fluxes: Fluxes, spectrum: Spectrum) -> bool:
    """Whether nine tenths of the sources are so bright that the number counts are Euclidean."""
    return bool(np.quantile(fluxes.flux, 0.1) > _EUCLIDEAN * 10 ** band_shift(spectrum, (0.5, 2)))


def euclidean_area_curve(
    fluxes: Fluxes, total_area: float, complete_above: float | None = None
) -> AreaCurve:
    """The ratio of the observed number counts to a power law near f^−2.5 (G17 section 2.2).

    The survey is taken to detect every source brighter than ``complete_above`` (erg/cm²/s; by
    default the brightest tenth) within ``total_area`` (deg²). Each source's flux distribution
    carries the law as its prior, which removes the Eddington bias. The brightest sources set the
    law's level, and move its slope from Euclid's. The curve has the ``errors`` of both.
    """
    from scipy.optimize import isotonic_regression

    if complete_above is None:
        complete_above = float(np.quantile(fluxes.flux, 0.9))
    if (fluxes.flux >= complete_above).sum() < _FEWEST_COMPLETE:
        raise InputError(
            f"An area curve from Euclidean counts needs {_FEWEST_COMPLETE} sources above the "
            f"flux at which the survey is complete, {complete_above:.3g} erg/cm²/s. Give a fainter "
            "complete_above, or an area_curve."
        )
    log_flux = np.arange(np.log10(fluxes.flux.min() / 5), np.log10(fluxes.flux.max() * 3), 0.02)
    excesses = np.log(fluxes.flux[fluxes.flux >= complete_above] / complete_above)
    count = len(excesses) + _SLOPE_WORTH
    slope = count / (excesses.sum() + _SLOPE_WORTH / 1.5)
    euclidean = 10 ** (-slope * (log_flux - log_flux[0]))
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
    below = np.log(complete_above) - np.log(10) * log_flux
    errors = np.sqrt(1 / len(excesses) + (slope**2 / count + _BEND**2) * below**2) * ~complete
    return AreaCurve(log_flux, total_area * fraction, errors=errors)


def selection_curve(
    curve: AreaCurve, fluxes: Fluxes, spectrum: Spectrum, measured: bool
) -> AreaCurve:
    """The area against true flux that the fits use, from a curve of true or ``measured`` flux.

    It ends not far below the faintest source, since beyond lie only spurious detections.
    """
    faintest, limit = float(np.log10(fluxes.flux.min())), _own_limit(fluxes)
    if measured and limit > curve.faintest:
        # A curve that runs on below it would have its empty tail read as a lack of faint AGN.
        # Ending it there costs information at worst, and no accuracy.
        cut = curve.above(limit)
        in_tail = sky_sources(curve, spectrum) / sky_sources(cut, spectrum) - 1
        curve = cut if len(fluxes.flux) * in_tail > 10 else curve
    if not (measured and fluxes.error.any()):
        return curve.above(max(curve.faintest, faintest - 1.0))
    # Sources scatter up from fluxes at which the curve expects none.
    log_flux, trials, chances = _scatter(curve, fluxes, faintest - 1.0, curve.faintest)
    return AreaCurve(log_flux, chances @ curve.step_means(trials))


def flux_agreement(curve: AreaCurve, fluxes: Fluxes) -> tuple[Floats, Floats]:
    """Log fluxes, and the ln factor on the likelihood that makes it agree with a true-flux curve.

    Summed over all that could have been catalogued, a likelihood must give the chance of being
    detected. The limits on measured flux that come closest are fitted, and this is what is left.
    """
    from scipy.optimize import nnls

    log_flux, _, chances = _scatter(curve, fluxes, curve.log_flux[0], _own_limit(fluxes))
    above = chances[:, ::-1].cumsum(axis=1)[:, ::-1][:, : -round(1 / _TRIAL) : 8]
    area = curve(log_flux)
    weights = 1 / (area + 0.03 * area.max())
    implied = above @ nnls(above * weights[:, None], area * weights, maxiter=10_000)[0]
    floor = 1e-9 * area.max()
    return log_flux, np.log((area + 1e-3 * floor) / (implied + floor))


def with_typical_background(fluxes: Fluxes, curve: AreaCurve) -> Fluxes:
    """A catalogue's fluxes, knowing the background that explains how their errors grow.

    A variance is in proportion to the flux plus the background. Faint sources are seen only in the
    deepest parts of a field, so they are compared with the bright ones in those parts. And the
    background must be low enough for the weakest sources to have been detections.
    """
    rows = np.flatnonzero(fluxes.error)
    if fluxes.counts is not None or not len(rows):
        return fluxes
    rows = rows[np.argsort(fluxes.flux[rows])][:: 1 + len(rows) // 4000]
    unit = np.median(fluxes.error[rows[: 1 + len(rows) // 3]])
    trials, parts = TYPICAL_BACKGROUND * np.geomspace(1 / 16, 64, 31), min(len(rows) // 25, 12)
    misfit = (np.log(trials / TYPICAL_BACKGROUND) / _BACKGROUND_WIDTH) ** 2
    whole = fluxes.flux[rows] + unit * trials[:, None]
    ratio = unit * trials[:, None] / whole
    sigmas = whole / fluxes.error[rows] * np.sqrt(2 * (ratio - 1 - np.log(ratio)))
    misfit += ((np.quantile(sigmas, 0.1, axis=1) - _DETECTED[0]).clip(max=0) / _DETECTED[1]) ** 2
    if parts > 1:
        gains = []
        for part in np.array_split(rows, parts):
            share = float(curve(np.log10(1.001 * fluxes.flux[part])).mean() / curve.area.max())
            each = (fluxes.flux[part] + unit * trials[:, None]) / fluxes.error[part] ** 2
            gains.append(np.quantile(np.log(each), 1 - min(_DEEPEST / share, 0.9), axis=1))
        misfit += np.var(gains, axis=0) * len(rows) / _GAIN_SCATTER**2
    return replace(fluxes, typical_background=float(unit * trials[misfit.argmin()]))


def _own_limit(fluxes: Fluxes) -> float:
    """A catalogue ends about as far below its faintest source as the next ones lie above."""
    logs = np.log10(np.sort(fluxes.flux)[:3])
    return float(2 * logs[0] - logs[-1] - 1e-3)


def _scatter(
    curve: AreaCurve, fluxes: Fluxes, faintest: float, limit: float
) -> tuple[Floats, Floats, Floats]:
    """True log fluxes, measured ones above a ``limit``, and their chances as [true, measured].

    The errors are those that the catalogue has at each measured flux.
    """
    log_measured = np.log10(fluxes.flux)
    ln_fraction = np.log(np.maximum(fluxes.error / fluxes.flux, _NARROWEST))
    parts = np.array_split(np.argsort(log_measured), np.clip(len(ln_fraction) // 30, 1, 20))
    nodes = [np.median(log_measured[part]) for part in parts]
    fractions = np.array([np.quantile(ln_fraction[part], _LEVELS) for part in parts]).T
    top = max(curve.log_flux[np.argmax(curve.area >= 0.99 * curve.area[-1])], nodes[0]) + 1.0
    log_flux, trials = np.arange(faintest, top, 0.02), np.arange(limit, top + 1, _TRIAL)
    background, measured = np.median(fluxes.background_flux), 10**trials
    ratio = (10 ** log_flux[:, None] + background) / (measured + background)
    deviance, chances = ratio - 1 - np.log(ratio), np.zeros(ratio.shape)
    for by_node in fractions:
        fraction = np.exp(np.interp(trials, nodes, by_node))
        counts = ((1 + background / measured) / fraction) ** 2
        # Poisson's law, for any number of counts, by Stirling's series.
        chances += np.exp(-np.minimum(counts * deviance, 500) - 1 / (12 * counts)) / fraction
    return log_flux, trials, chances * _TRIAL * np.log(10) / np.sqrt(2 * np.pi) / len(_LEVELS)
