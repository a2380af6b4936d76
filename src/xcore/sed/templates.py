"""The spectra of a grid, and their fluxes through a set of filters at any redshift."""

from collections.abc import Sequence

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.curves import Curve
from xcore.io.optical.ssp import SSP
from xcore.physics.attenuation import DUST_LAWS, LYMAN_LIMIT, madau, madau_steps
from xcore.physics.light import LIGHT_SPEED
from xcore.sed import bands
from xcore.sed.anchor import Anchor
from xcore.sed.grid import TemplateGrid
from xcore.sed.histories import HISTORIES, burst_errors

#: Rest-frame wavelengths in Å that are modelled. A band that pivots beyond the last is ignored,
#: since dust, which no template here describes, makes its light.
BLUEST, REDDEST, REDDEST_PIVOT = 200.0, 40e4, 10e4
#: The least specific SFR, per year. A truncated history would otherwise reach 1e-500.
LEAST_SSFR = 1e-20
SSFR_UNIT = 1e-10
#: The rows of `Templates.light`, and the columns of `Templates.agn_light`.
LIGHTS = ("u", "v", "j", "2800", "5000")
MAX_AGN_TEMPLATES = 100

_FIRST, _STOP = bands.pixel_of(BLUEST), bands.pixel_of(REDDEST)
_PIXELS = _STOP - _FIRST
_FOREST = slice(bands.pixel_of(900) - _FIRST, bands.pixel_of(1230) - _FIRST)
YOUNG = 1e7  # years
_BEYOND = 0.01  # the share of a band that may lie beyond the library's wavelengths
_FAINTEST = 1e-10  # of the V-band flux; its square is still a normal float32


class Templates:
    """Spectra as L_ν on pixels of equal width in ln λ, where a redshift is a shift of index.

    Templates are ordered by age, then τ, then A_V, so a range of ages is a slice. Each is scaled
    to about 1 L☉/Hz in V, which keeps single precision in range; ``mass`` is for that scale.

    ``errors`` is the template error as redshift node × band, and ``agn_at_24_micron`` the MIPS
    flux as node × AGN template. Each band is modelled from its ``first_node`` to its ``last_node``.
    """

    def __init__(
        self,
        ssp: SSP,
        grid: TemplateGrid,
        filters: Sequence[Curve],
        *,
        template_error: Curve | None,
        agn: Sequence[Curve] = (),
        rest_filters: Sequence[Curve] = (bands.U, bands.V, bands.J),
    ) -> None:
        self.grid = grid
        self.per_age = len(grid.log_tau) * len(grid.a_v)
        self.wavelength = np.exp(bands.STEP * np.arange(_FIRST, _STOP))
        self.pivots = np.array([curve.pivot for curve in filters])
        self.gains = np.array([_fast_gain(curve) if grid.like_fast else 1.0 for curve in filters])
        passbands = [bands.filter_weights(curve) for curve in filters]
        self._filters = [
            (first, gain * weights)
            for (first, weights), gain in zip(passbands, self.gains, strict=True)
        ]
        error = np.zeros_like(self.wavelength)
        if template_error is not None:
            error = np.interp(self.wavelength, template_error.x, template_error.y)
        self.errors = np.column_stack([_at_each_node(error, *band) for band in passbands])
        self._find_reach(ssp, passbands)
        self._build_stars(ssp)
        self._build_agn(agn)
        rest = (*rest_filters, bands.UV_2800, bands.AT_5000)
        self.anchor = Anchor(filters, rest)
        windows = [_window(*bands.filter_weights(curve), 0) for curve in rest]
        self.light = self._star_fluxes(windows, 0, len(grid.log_age))
        self.agn_light = self._agn_fluxes(windows)
        at_24 = [_at_each_node(spectrum, *_MIPS_24) for spectrum in self.agn]
        self.agn_at_24_micron = np.reshape(at_24, (-1, bands.NODES)).T

    def _find_reach(self, ssp: SSP, passbands: list[tuple[int, Floats]]) -> None:
        """A band that lies beyond either end of the library would be fitted with no light."""
        blue, red = np.transpose(
            [
                first + np.searchsorted(np.cumsum(w), [_BEYOND, 1 - _BEYOND])
                for first, w in passbands
            ]
        )
        stellar = np.floor(np.log(self.pivots / REDDEST_PIVOT) / bands.STEP) + 1
        self.first_node = np.maximum(stellar, red - bands.pixel_of(ssp.wavelength[-1]))
        self.last_node = blue - bands.pixel_of(ssp.wavelength[0])
        if ssp.wavelength[0] <= LYMAN_LIMIT:
            self.last_node[:] = bands.NODES

    def _build_stars(self, ssp: SSP) -> None:
        grid = self.grid
        history = HISTORIES[grid.history]
        age, tau = (10 ** a.ravel() for a in np.meshgrid(grid.log_age, grid.log_tau, indexing="ij"))
        weights = history.weights(ssp.age, age, tau)
        weights[weights < 1e-30] = 0
        l_nu = ssp.luminosity * ssp.wavelength**2 / LIGHT_SPEED
        spectra = bands.pixel_means(ssp.wavelength, l_nu, _FIRST, _STOP)
        v_band = bands.pixel_of(5500) - _FIRST
        formed = 1 / (weights @ spectra[:, v_band])
        a_v = np.array(grid.a_v)
        dimming = 10 ** (-0.4 * grid.old_dust_ratio * a_v)
        law = DUST_LAWS[grid.dust](np.maximum(self.wavelength, 500))
        young = ssp.age <= YOUNG
        parts = [(young, 1.0), (~young, grid.old_dust_ratio)]
        #: For young and for old stars: light as history × pixel, and dust as pixel × A_V.
        self._parts = [
            (
                _single((weights[:, ages] * formed[:, None]) @ spectra[ages]),
                _single(10 ** (-0.4 * ratio * a_v * law[:, None]) / dimming),
            )
            for ages, ratio in (parts if grid.old_dust_ratio < 1 else [(young | ~young, 1.0)])
        ]
        surviving = weights @ ssp.surviving
        ssfr = np.maximum(history.current_rate(age, tau) / surviving, LEAST_SSFR)
        mass = np.outer(formed * surviving, 1 / dimming).ravel()
        self.mass_unit = float(np.median(mass))
        self.mass = (mass / self.mass_unit).astype("f4")
        self.ssfr = np.repeat(ssfr / SSFR_UNIT, a_v.size).astype("f4")
        logs = np.log10([mass, mass * self.ssfr]).reshape(2, len(grid.log_age), -1, a_v.size)
        slopes = [np.gradient(logs, axis=axis) for axis in (1, 2, 3) if logs.shape[axis] > 1]
        #: Template × (log mass, log SFR): the rms spread across the template's cell of the grid.
        self.resolution = np.sqrt(sum((s**2 for s in slopes), 0 * logs) / 12).reshape(2, -1).T
        by_age = (len(grid.log_age), len(grid.log_tau))
        smooth = weights.reshape(*by_age, -1), ssfr.reshape(by_age)
        axes = grid.log_age, grid.log_tau, grid.a_v
        errors = burst_errors(ssp, *smooth, axes, DUST_LAWS[grid.dust])
        #: Likewise: the rms error that each dex of bursts would give.
        self.burst_errors = np.repeat(errors.reshape(-1, 2), a_v.size, axis=0)

    def _build_agn(self, curves: Sequence[Curve]) -> None:
        if len(curves) > MAX_AGN_TEMPLATES:
            raise InputError(
                f"There are {len(curves)} AGN templates; give {MAX_AGN_TEMPLATES} at most."
            )
        self.agn = np.zeros((len(curves), self.wavelength.size))
        for row, curve in zip(self.agn, curves, strict=True):
            if not (curve.x[0] <= 1300 and curve.x[-1] >= 5e4):
                raise InputError(
                    f"{curve.name}: covers {curve.x[0]:g} to {curve.x[-1]:g}, but an AGN template "
                    "must cover 1300 to 50000 Å. Give the wavelength in Å, then f_λ."
                )
            row[:] = bands.pixel_means(curve.x, curve.y * curve.x**2, _FIRST, _STOP)
            row /= row.max() or 1

    def transmission(self, node: int) -> Floats:
        """The IGM's transmission in each pixel, at z = exp(node × STEP) − 1."""
        transmission = np.ones_like(self.wavelength)
        if self.grid.igm:
            law = madau_steps if self.grid.like_fast else madau
            transmission[_FOREST] = law(self.wavelength[_FOREST], np.expm1(node * bands.STEP))
            transmission[: _FOREST.start] = 0
        return transmission

    def observe(
        self, node: int, start: int, stop: int, *, out: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The fluxes at a redshift node of ages ``start`` to ``stop``, as band × template.

        Also the AGN's fluxes, as AGN template × band. The first are put in ``out``, if given.
        """
        windows = [_window(first, weights, node) for first, weights in self._filters]
        if any(pixels.start < _FOREST.stop for pixels, _ in windows):
            igm = self.transmission(node)
            windows = [(pixels, weights * igm[pixels]) for pixels, weights in windows]
        return self._star_fluxes(windows, start, stop, out), self._agn_fluxes(windows)

    def _star_fluxes(
        self, windows: list[tuple[slice, Floats]], start: int, stop: int, out: Floats | None = None
    ) -> Floats:
        rows = slice(start * len(self.grid.log_tau), stop * len(self.grid.log_tau))
        if out is None:
            out = np.empty((len(windows), (stop - start) * self.per_age), "f4")
        fluxes = out.reshape(len(windows), -1, len(self.grid.a_v))
        for band, (pixels, weights) in zip(fluxes, windows, strict=True):
            response = np.where(weights < 1e-10, 0, weights).astype("f4")[:, None]
            (stars, dust), *others = self._parts
            np.matmul(stars[rows, pixels], dust[pixels] * response, out=band)
            for stars, dust in others:
                band += stars[rows, pixels] @ (dust[pixels] * response)
        return np.maximum(out, _FAINTEST, out=out)

    def _agn_fluxes(self, windows: list[tuple[slice, Floats]]) -> Floats:
        if not len(self.agn):
            return np.empty((0, len(windows)))
        fluxes = [self.agn[:, pixels] @ weights for pixels, weights in windows]
        return np.maximum(fluxes, _FAINTEST).T

    def spectrum(self, index: int) -> Floats:
        """One template's L_ν at ``wavelength``, before the IGM."""
        history, a_v = divmod(index, len(self.grid.a_v))
        return np.sum([stars[history] * dust[:, a_v] for stars, dust in self._parts], axis=0)


_MIPS_24 = bands.filter_weights(bands.MIPS_24)


def _window(first: int, weights: Floats, node: int) -> tuple[slice, Floats]:
    """The rest-frame pixels that a filter sees at a node, and their weights."""
    start = first - node - _FIRST
    low, high = min(max(start, 0), _PIXELS), min(max(start + weights.size, 0), _PIXELS)
    return slice(low, high), weights[low - start : high - start][: high - low]


def _at_each_node(spectrum: Floats, first: int, weights: Floats) -> Floats:
    """The mean of one rest-frame spectrum in a filter, at every redshift node."""
    pixels = first - _FIRST + np.arange(1 - bands.NODES, weights.size)
    seen = np.where((pixels >= 0) & (pixels < _PIXELS), spectrum.take(pixels, mode="clip"), 0)
    return np.correlate(seen, weights)[::-1]


def _single(values: Floats) -> Floats:
    """In float32, without the values so small that their products would be denormal."""
    return np.where(values < 1e-13, 0, values).astype("f4")


def _fast_gain(curve: Curve) -> float:
    """FAST turns f_λ into f_ν at a filter's mean wavelength, where the pivot is exact."""
    mean = np.trapezoid(curve.y * curve.x**2, curve.x) / np.trapezoid(curve.y * curve.x, curve.x)
    return float(mean / curve.pivot) ** 2
