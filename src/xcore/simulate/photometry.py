"""Mock photometry with known masses and SFRs, and toy inputs to try it with."""

from collections.abc import Callable, Sequence

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.inference.seeds import stream
from xcore.io.curves import Curve
from xcore.io.optical.ssp import SSP
from xcore.physics.attenuation import DUST_LAWS, madau
from xcore.physics.light import AB_MICROJANSKY, LIGHT_SPEED, absolute_magnitude, luminosity_per_flux
from xcore.sed.histories import HISTORIES
from xcore.sed.model import SedModel
from xcore.sed.templates import LEAST_SSFR, YOUNG

Bursts = Callable[[int, Floats, np.random.Generator], Floats]

_CHUNK = 500  # spectra in memory at once
_TOY_BANDS = {
    **{"u": 3600, "g": 4700, "r": 6200, "i": 7600, "z": 9000},
    **{"J": 12500, "H": 16400, "K": 21500, "ch1": 35500, "ch2": 45000},
}


def toy_ssp() -> SSP:
    """A caricature of an SSP library, for tutorials and tests. **Not for science.**

    Two black bodies, the turn-off's and the giants', fade with age behind a growing break.
    """
    wavelength, age = np.geomspace(91, 4e5, 1000), np.geomspace(1e6, 1.5e10, 90)
    t = np.maximum(age / 4e6, 1)[:, None]

    def black_body(temperature: Floats) -> Floats:
        x = np.minimum(1.4388e8 / (wavelength * temperature), 500)
        return 15 / np.pi**4 * x**4 / np.expm1(x) / wavelength

    giants = 0.6 * (1 - t**-0.3)
    shape = (1 - giants) * black_body(4e4 * t**-0.25) + giants * black_body(3900 + 0 * t)
    edge = 1 - 0.6 * (1 - t**-0.3) / (1 + (wavelength / 3850) ** 40)
    return SSP(wavelength, age, 900 * t**-1.0 * shape * edge, t[:, 0] ** -0.08, "toy SSP")


def toy_filters() -> list[Curve]:
    """Ten trapezoids near u, g, r, i, z, J, H, K and the first two IRAC bands."""
    outline = np.array([0.89, 0.92, 1.08, 1.11]), np.array([0.0, 1, 1, 0])
    return [Curve(name, centre * outline[0], outline[1]) for name, centre in _TOY_BANDS.items()]


def simulate_photometry(
    count: int,
    model: SedModel,
    filters: Sequence[Curve],
    *,
    seed: int = 0,
    z_range: tuple[float, float] = (0.2, 3.0),
    mass_range: tuple[float, float] = (9.0, 11.5),
    depth: float = 26.0,
    agn_fraction: float = 0.0,
    bursts: Bursts | None = None,
) -> Table:
    """Galaxies drawn evenly from the ranges of the model's grid, between its nodes too.

    Their spectra are integrated at each one's own redshift, without the fit's pixels. Each flux
    is scattered by the model's template error, and by noise.

    Parameters
    ----------
    depth : float
        The 5σ limit in every band, in AB magnitudes.
    agn_fraction : float
        The share of the light at 5000 Å that comes from one of the model's AGN templates.
    bursts : callable, optional
        Draws the factors on each galaxy's SFR, as [galaxy, age], from the number of galaxies, some
        years before the present and a random generator. By default the histories are smooth.

    Returns
    -------
    Table
        ``id``, ``z``, and ``F1 E1 F2 E2 ...`` in µJy (zero point 23.9); then ``true_log_mass``,
        ``true_log_sfr``, ``true_u_v`` and ``true_v_j``.
    """
    if count < 1 or not 0 <= agn_fraction < (1 if model.agn else 1e-300):
        raise InputError("Give a positive count, and an agn_fraction below 1 if there are AGN.")
    rng = stream(seed, "photometry")
    z, log_mass = rng.uniform(*z_range, count), rng.uniform(*mass_range, count)
    truth = np.array([z, log_mass, *_draw_populations(model, z, rng)])
    nucleus = rng.integers(len(model.agn) or 1, size=count)
    factors: Floats = np.ones((count, len(model.ssp.age)))
    if bursts:
        factors = bursts(count, model.ssp.age, stream(seed, "bursts"))
    parts = [
        _observe(model, filters, truth[:, rows], factors[rows], nucleus[rows], agn_fraction)
        for rows in (slice(at, at + _CHUNK) for at in range(0, count, _CHUNK))
    ]
    flux, scatter, rest, log_sfr = (np.concatenate(part) for part in zip(*parts, strict=True))
    error = 10 ** (0.4 * (AB_MICROJANSKY - depth)) / 5
    flux = flux * np.exp(scatter * rng.normal(size=flux.shape)) + rng.normal(0, error, flux.shape)
    table = Table({"id": np.arange(count) + 1, "z": z})
    for number, values in enumerate(flux.T, 1):
        table[f"F{number}"], table[f"E{number}"] = values, error
    u, v, j = absolute_magnitude(rest).T
    table.update({"true_log_mass": log_mass, "true_log_sfr": log_sfr})
    table.update({"true_u_v": u - v, "true_v_j": v - j})
    return table


def _draw_populations(model: SedModel, z: Floats, rng: np.random.Generator) -> list[Floats]:
    grid = model.grid
    oldest = np.minimum(grid.log_age[-1], 9 + np.log10(model.cosmology.age(z)))
    youngest = np.maximum(grid.log_age[0], 8.2 - 0.4 * z if grid.minimum_age else 0 * z)
    log_tau, a_v = (rng.uniform(axis[0], axis[-1], z.size) for axis in (grid.log_tau, grid.a_v))
    return [10 ** rng.uniform(np.minimum(youngest, oldest), oldest), 10**log_tau, a_v]


def _observe(
    model: SedModel,
    filters: Sequence[Curve],
    truth: Floats,
    factors: Floats,
    nucleus: np.ndarray,
    fraction: float,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Fluxes, their template errors, rest-frame luminosities and log SFR."""
    z, log_mass, age, tau, a_v = truth
    ssp, grid, wavelength = model.ssp, model.grid, model.ssp.wavelength
    history = HISTORIES[grid.history]
    weights = history.weights(ssp.age, age, tau) * factors
    surviving = weights @ ssp.surviving
    dust = 10 ** (-0.4 * a_v[:, None] * DUST_LAWS[grid.dust](np.maximum(wavelength, 500)))
    young = ssp.age <= YOUNG
    spectra = (weights * young) @ ssp.luminosity * dust
    spectra += (weights * ~young) @ ssp.luminosity * dust**grid.old_dust_ratio
    spectra *= (10**log_mass / surviving)[:, None]
    if fraction:
        agn = np.array([np.interp(wavelength, c.x, c.y, 0, 0) for c in model.agn])[nucleus]
        near = abs(wavelength - 5000) < 50
        ratio = spectra[:, near].sum(axis=1) / agn[:, near].sum(axis=1)
        spectra += fraction / (1 - fraction) * ratio[:, None] * agn
    spectra *= wavelength**2 / LIGHT_SPEED
    rest = _averages(wavelength, spectra, model.rest_filters, 0 * z)
    spectra *= madau(wavelength, z[:, None]) if grid.igm else 1
    flux = (
        _averages(wavelength, spectra, filters, z)
        / luminosity_per_flux(z, model.cosmology)[:, None]
    )
    scatter: Floats = np.zeros_like(flux)
    if (error := model.template_error) is not None:
        scatter = _averages(wavelength, np.interp(wavelength, error.x, error.y), filters, z)
    ssfr = np.maximum(history.current_rate(age, tau) * factors[:, 0] / surviving, LEAST_SSFR)
    return flux, scatter, rest, log_mass + np.log10(ssfr)


def _averages(wavelength: Floats, values: Floats, filters: Sequence[Curve], z: Floats) -> Floats:
    """Galaxy × filter: the mean of ``values`` over each redshifted filter."""
    means, widths = [], np.gradient(np.log(wavelength))
    for curve in filters:
        seen = slice(*np.searchsorted(wavelength, [curve.x[0] / (1 + z.max()), curve.x[-1]]))
        weights = (
            np.interp(wavelength[seen] * (1 + z[:, None]), curve.x, curve.y, 0, 0) * widths[seen]
        )
        means.append((weights * values[..., seen]).sum(axis=1) / weights.sum(axis=1))
    return np.column_stack(means)
