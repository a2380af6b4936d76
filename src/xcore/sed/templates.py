"""The spectra of a grid, and their fluxes through a set of filters at any redshift."""

from collections.abc import Sequence

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.curves import Curve
from xcore.io.ssp import SSP
from xcore.physics.attenuation import DUST_LAWS, madau, madau_steps
from xcore.physics.light import LIGHT_SPEED
from xcore.sed import bands
from xcore.sed.anchor import Anchor
from xcore.sed.grid import TemplateGrid
from xcore.sed.histories import HISTORIES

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
_FOREST = slice(bands.pixel_of(900) - _FIRST, bands.pixel_of(1230) - _FIRST)
YOUNG = 1e7  # years
_FAINTEST = 1e-10  # of the V-band flux; its square is still a normal float32


class Templates:
    """Spectra as L_ν on pixels of equal width in ln λ, where a redshift is a shift of index.

    Templates are ordered by age, then τ, then A_V, so a range of ages is a slice. Each is scaled
    to about 1 L☉/Hz in V, which keeps single precision in range; ``mass`` is for that scale.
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
        self._filters = [bands.filter_weights(curve) for curve in filters]
        self.gains = np.array([_fast_gain(curve) if grid.like_fast else 1.0 for curve in filters])
        self._error = np.zeros_like(self.wavelength)
        if template_error is not None:
            self._error = np.interp(self.wavelength, template_error.x, template_error.y)
        self._build_stars(ssp)
        self._build_agn(agn)
        rest = (*rest_filters, bands.UV_2800, bands.AT_5000)
        self.anchor = Anchor(filters, rest)
        windows = [self._window(*bands.filter_weights(curve), 0) for curve in rest]
        self.light = self._star_fluxes(windows, 0, len(grid.log_age))
        self.agn_light = self._agn_fluxes(windows)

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
        self._parts = [
            (
                _single((weights[:, ages] * formed[:, None]) @ spectra[ages]),
                _single(10 ** (-0.4 * ratio * a_v[:, None] * law) / dimming[:, None]),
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

    def _window(self, first: int, weights: Floats, node: int) -> tuple[slice, Floats]:
        """The rest-frame pixels that a filter sees at a node, and their weights."""
        start = first - node - _FIRST
        low, high = (
            min(max(end, 0), self.wavelength.size) for end in (start, start + weights.size)
        )
        return slice(low, high), weights[low - start : high - start][: high - low]

    def transmission(self, node: int) -> Floats:
        """The IGM's transmission in each pixel, at z = exp(node × STEP) − 1."""
        transmission = np.ones_like(self.wavelength)
        if self.grid.igm:
            law = madau_steps if self.grid.like_fast else madau
            transmission[_FOREST] = law(self.wavelength[_FOREST], np.expm1(node * bands.STEP))
            transmission[: _FOREST.start] = 0
        return transmission

    def observe(self, node: int, start: int, stop: int) -> tuple[Floats, Floats, Floats]:
        """The fluxes at a redshift node of ages ``start`` to ``stop``, as band × template.

        Also the AGN's fluxes, as AGN template × band, and the template error in each band.
        """
        windows = [self._window(first, weights, node) for first, weights in self._filters]
        error = np.array([weights @ self._error[pixels] for pixels, weights in windows])
        igm = self.transmission(node)
        windows = [
            (pixels, gain * weights * igm[pixels])
            for (pixels, weights), gain in zip(windows, self.gains, strict=True)
        ]
        return self._star_fluxes(windows, start, stop), self._agn_fluxes(windows), error

    def agn_at_24_micron(self, node: int) -> Floats:
        """Each AGN template's flux in the MIPS band."""
        return self._agn_fluxes([self._window(*_MIPS_24, node)])[:, 0]

    def _star_fluxes(self, windows: list[tuple[slice, Floats]], start: int, stop: int) -> Floats:
        rows = slice(start * len(self.grid.log_tau), stop * len(self.grid.log_tau))
        fluxes = np.empty((len(windows), rows.stop - rows.start, len(self.grid.a_v)), "f4")
        for band, (pixels, weights) in zip(fluxes, windows, strict=True):
            response = np.where(weights < 1e-10, 0, weights).astype("f4")
            (stars, dust), *others = self._parts
            np.matmul(stars[rows, pixels], (dust[:, pixels] * response).T, out=band)
            for stars, dust in others:
                band += stars[rows, pixels] @ (dust[:, pixels] * response).T
        return np.maximum(fluxes, _FAINTEST, out=fluxes).reshape(len(windows), -1)

    def _agn_fluxes(self, windows: list[tuple[slice, Floats]]) -> Floats:
        if not len(self.agn):
            return np.empty((0, len(windows)))
        fluxes = [self.agn[:, pixels] @ weights for pixels, weights in windows]
        return np.maximum(fluxes, _FAINTEST).T

    def spectrum(self, index: int) -> Floats:
        """One template's L_ν at ``wavelength``, before the IGM."""
        history, a_v = divmod(index, len(self.grid.a_v))
        return np.sum([stars[history] * dust[a_v] for stars, dust in self._parts], axis=0)


_MIPS_24 = bands.filter_weights(bands.MIPS_24)


def _single(values: Floats) -> Floats:
    """In float32, without the values so small that their products would be denormal."""
    return np.where(values < 1e-13, 0, values).astype("f4")


def _fast_gain(curve: Curve) -> float:
    """FAST turns f_λ into f_ν at a filter's mean wavelength, where the pivot is exact."""
    mean = np.trapezoid(curve.y * curve.x**2, curve.x) / np.trapezoid(curve.y * curve.x, curve.x)
    return float(mean / curve.pivot) ** 2
