"""Tying rest-frame fluxes to the photometry, where the templates miss it.

Stellar templates have no emission lines, and one smooth history. What they leave, as a fraction
of the fit, is taken as a Gaussian process in ln λ and interpolated to each rest-frame band.
"""

from collections.abc import Sequence

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.io.curves import Curve
from xcore.sed.bands import NODES, STEP

# Fractional size, and length in ln λ: of breaks, and of the continuum's shape.
_COMPONENTS = ((0.15, 0.02), (0.1, 0.3))
# Wavelength and equivalent width in Å of the strong lines of a star-forming dwarf. They rise and
# fall together, with this spectrum as one standard deviation.
_LINES = np.array([(3728, 60), (4863, 25), (4960, 25), (5008, 75), (6565, 180), (6725, 40)]).T
_CALIBRATION = 0.02  # the least error of a band
# The rest of the template error is what is being interpolated. This share of it stays as noise,
# so that dust emission beyond 2 µm does not leak into J.
_NOISE_SHARE = 0.4
_LARGEST_FACTOR = 3.0


class Anchor:
    """The covariances between a set of observed bands and the rest-frame ones."""

    def __init__(self, observed: Sequence[Curve], rest: Sequence[Curve]) -> None:
        self._observed, self._rest = _moments(observed), _moments(rest)
        self._covariance = _covariance(self._observed, self._observed, 0.0)
        nodes = np.arange(NODES)
        self._lines, self._rest_lines = _lines(observed, nodes), _lines(rest, nodes[:1])[0]

    def factors(
        self, nodes: Integers, flux: Floats, error: Floats, fitted: Floats, template_error: Floats
    ) -> Floats:
        """Galaxy × rest-frame band: what to multiply the fit by. It is 1 far from any good band.

        ``nodes`` are the galaxies' redshifts. The rest are galaxy × band, and a missing band's
        error is infinite.
        """
        floor = np.maximum(_CALIBRATION, _NOISE_SHARE * template_error)
        sigma = np.hypot(error, floor * np.maximum(fitted, abs(flux)))
        # Each band is scaled by its noise, so that one without data simply drops out.
        precision = fitted / sigma
        lines = self._lines[nodes]
        system = lines[:, :, None] * lines[:, None, :]
        system += self._covariance
        system *= precision[:, :, None]
        system *= precision[:, None, :]
        system += np.eye(len(self._covariance))
        pull = precision * np.linalg.solve(system, ((flux - fitted) / sigma)[..., None])[..., 0]
        distinct, index = np.unique(nodes, return_inverse=True)
        shared = _covariance(self._observed, self._rest, STEP * distinct[:, None, None])
        shared += self._lines[distinct, :, None] * self._rest_lines
        excess = np.matmul(pull[:, None], shared[index])[:, 0]
        return np.clip(1 + excess, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)


def _lines(curves: Sequence[Curve], nodes: Integers) -> Floats:
    """Redshift node × band: the fraction by which the lines raise it."""
    wavelength, width = _LINES
    observed = np.outer(np.exp(nodes * STEP), wavelength)
    responses = [np.interp(observed, c.x, c.y, 0, 0) / np.trapezoid(c.y / c.x, c.x) for c in curves]
    return (np.array(responses) @ (width / wavelength)).T


def _moments(curves: Sequence[Curve]) -> Floats:
    """The mean and the variance in ln λ of each filter, which is then treated as a Gaussian."""
    moments = []
    for curve in curves:
        x = np.linspace(np.log(curve.x[0]), np.log(curve.x[-1]), 2000)
        # Without the faint wings and leaks, which a Gaussian does not describe.
        response = np.maximum(np.interp(np.exp(x), curve.x, curve.y) - 0.02 * curve.y.max(), 1e-300)
        mean = np.average(x, weights=response)
        moments.append((mean, np.average((x - mean) ** 2, weights=response)))
    return np.array(moments).T


def _covariance(first: Floats, second: Floats, shift: float | Floats) -> Floats:
    distance = first[0, :, None] - second[0] - shift
    covariance = np.zeros_like(distance)
    for size, length in _COMPONENTS:
        spread = length**2 + first[1, :, None] + second[1]
        covariance += size**2 * length / np.sqrt(spread) * np.exp(-0.5 * distance**2 / spread)
    return covariance
