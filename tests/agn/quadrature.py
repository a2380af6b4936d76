"""G17 eqs. 8 and 9 by plain sums over fine grids, and sources of every kind to try them on."""

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from scipy import stats
from scipy.ndimage import gaussian_filter1d

import xcore
from xcore.agn import AccretionRate, Assumptions
from xcore.io.mass_maps import MassMaps
from xcore.physics.cells import LAMBDA_EDGES, LX_EDGES, Z_EDGES, CellGrid
from xcore.physics.gas.columns import LOG_NH
from xcore.response.sources.expected import Population
from xcore.response.sources.integrals import integrate

NONE = xcore.Assumptions(absorption="none")
UNIVERSE = FlatLambdaCDM(70, 0.3)
CURVE = {"flux": [1e-18, 1e-17, 1e-10], "area": [0.0, 1e-3, 1e-3]}
MASSES = np.arange(8.002, 13, 0.004)
GAIN = 1e5 * 0.7 / 1e-11
APERTURE = {"exposure": 1e5, "eef": 0.7, "ecf": 1e-11}
ACCRETION = CellGrid(quantity="log_lambda", edges=np.array(LAMBDA_EDGES), z_edges=np.array(Z_EDGES))
LUMINOSITY = CellGrid(quantity="log_lx", edges=np.array(LX_EDGES), z_edges=np.array(Z_EDGES))


def log_lx_per_flux(z):
    """For 0.5 to 2 keV and a photon index of 1.9."""
    sphere = 4 * np.pi * UNIVERSE.luminosity_distance(z).to_value("cm") ** 2
    return np.log10(sphere * (1 + z) ** -0.1 * (10**0.1 - 2**0.1) / (2**0.1 - 0.5**0.1))


def log_bolometric(log_lx, name):
    if name == "constant":
        return log_lx + np.log10(25)
    x = np.linspace(-3.5, 2.5, 6001)
    bolometric = x + 12 + np.log10(3.828e33)
    correction = 1.54 + 0.24 * x + 0.012 * x**2 - 0.0015 * x**3
    return log_lx + np.interp(log_lx, bolometric - correction, correction)


def normal(value, below, above=None):
    return lambda x: np.exp(-0.5 * ((x - value) / np.where(x < value, below, above or below)) ** 2)


def nodes(likelihood, low, high, step):
    x = np.arange(low + step / 2, high, step)
    weights = likelihood(x) * step
    kept = weights > 1e-12 * weights.max()
    return x[kept], weights[kept]


def exact(value):
    return np.array([value]), np.ones(1)


def poisson(counts, background):
    """Over its value where the mean is the counts."""
    return lambda x: np.exp(
        stats.poisson.logpmf(counts, background + GAIN * 10**x)
        - stats.poisson.logpmf(counts, counts)
    )


def as_counts(flux, error):
    """A lone source's background is 1.5 errors, and its variance is that of its counts."""
    gain = (flux + 1.5 * error) / error**2
    counts = gain * (flux + 1.5 * error)
    density = stats.gamma(counts + 1).pdf
    return lambda x: density(gain * (10**x + 1.5 * error)) / density(counts)


def with_measured_background(counts, seen, ratio):
    x = np.linspace(-12, 3, 600)[:, None]
    weights = np.exp((seen + 0.5) * (x - np.exp(x) + 1)) * (x[1] - x[0])
    return lambda f: (weights * poisson(counts, (seen + 0.5) / ratio * np.exp(x))(f)).sum(axis=0)


def undimmed(absorption, log_lx, weights, z):
    """Each observed luminosity behind each column, with the weight of that column's share."""
    intrinsic = log_lx[:, None] - np.log10(absorption.transmission(xcore.Spectrum(), LOG_NH, z))
    shares = np.einsum("fnn->fn", absorption.shares(intrinsic, z))
    return intrinsic.ravel(), (weights[:, None] * shares).ravel()


def one_row(grid, assumptions, redshifts, fluxes, mass_likelihood):
    """W and o, with ``mass_likelihood`` a function of z that gives its values on MASSES."""
    cells, galaxy = np.zeros(grid.shape), 0.0
    rate, (log_flux, by_flux) = assumptions.accretion_rate, fluxes
    volumes = UNIVERSE.differential_comoving_volume(redshifts[0]).value * redshifts[1]
    for z, volume, shift in zip(redshifts[0], volumes, log_lx_per_flux(redshifts[0]), strict=True):
        log_lx, weights, row = (
            log_flux + shift,
            by_flux * volume,
            np.searchsorted(grid.z_edges, z) - 1,
        )
        x = 10 ** (log_lx - 41.12 - 2.66 * np.log10(1 + min(z, 0.82)))
        phi = 10**-3.59 * x**-0.81 * np.exp(-x)
        seen, by_galaxy = log_lx, weights
        if assumptions.absorption:
            log_lx, weights = undimmed(assumptions.absorption, log_lx, weights, z)
        if not grid.with_mass:
            above = ((log_lx - grid.edges[:, None]) / 0.004 + 0.5).clip(0, 1)
            cells[row, 0] -= np.diff(above @ weights)
            galaxy += phi @ by_galaxy
            continue
        psi, likelihood = assumptions.psi(MASSES, z), mass_likelihood(z)
        bolometric = log_bolometric(log_lx, rate.bolometric)
        slope = (
            log_bolometric(log_lx + 0.005, rate.bolometric)
            - log_bolometric(log_lx - 0.005, rate.bolometric)
        ) / 0.01
        heaviest = bolometric - np.log10(1.26e38 * 0.002) - grid.edges[:, None]
        for index in range(grid.shape[1]):
            inside = (grid.mass_edges[index] < MASSES) & (grid.mass_edges[index + 1] > MASSES)
            hosts = np.pad(psi * likelihood * inside * 0.004, 500)
            if rate.scatter:
                hosts = gaussian_filter1d(hosts, rate.scatter / 0.004, mode="constant", truncate=5)
            below = np.interp(heaviest, 6.004 + 0.004 * np.arange(len(hosts)), hosts.cumsum())
            cells[row, index] -= np.diff(below, axis=0) @ (weights * slope)
        faint = phi > 1e-30
        sequence = 40.76 + 0.63 * (MASSES - 10.2) + 3.79 * np.log10((1 + z) / 2)
        chance = psi * np.exp(-0.5 * ((seen[faint, None] - sequence) / 0.3) ** 2) + 1e-300
        given = chance @ likelihood / chance.sum(axis=1)
        if assumptions.normal_galaxies == "paper":
            given = likelihood.sum() * 0.004
        galaxy += (phi * by_galaxy)[faint] @ np.broadcast_to(given, faint.sum())
    return np.append(cells, galaxy)


def cases():
    """By name: a source's columns, and its redshifts, fluxes and masses for `one_row`."""

    def by_z(function):
        return nodes(function, 0, 6, 0.004)

    def by_flux(function):
        return nodes(function, -17.6, -11, 0.004)

    def by_mass(function):
        return lambda z: function(MASSES)

    z_grid = np.arange(0.05, 6, 0.1)
    pdf = normal(0.45, 0.1)(z_grid) + 0.3 * normal(2.2, 0.2)(z_grid)
    tabulated = by_z(lambda z: (pdf / pdf.sum() / 0.1)[(z / 0.1).astype(int)])
    mass_grid = np.arange(8.1, 13, 0.2)
    plane = pdf[:, None] * normal(9.8 + 0.5 * z_grid[:, None], 0.25)(mass_grid)
    plane /= plane.sum()
    given_z = plane / plane.sum(axis=1, keepdims=True).clip(min=1e-300) / 0.2
    bright = {"counts": 40, "background": 3.0, **APERTURE}
    fluxes, mass = by_flux(poisson(40, 3.0)), {"log_mass": 10.6, "log_mass_err": 0.2}
    masses, near = by_mass(normal(10.6, 0.2)), {"z": 0.12, "log_mass": 10.3, "log_mass_err": 0.3}
    # The last two are cut at a tenth of the measured flux.
    faint = {"counts": 9, "background": 1.0, **APERTURE}
    measured = {"counts": 9, "background_counts": 4, "background_ratio": 5.0, **APERTURE}
    return {
        "spectroscopic": ({**bright, "z": 0.8, **mass}, exact(0.8), fluxes, masses),
        "photometric": (
            {
                **bright,
                "z": 0.95,
                "z_err_lo": 0.1,
                "z_err_hi": 0.2,
                "log_mass": 11.5,
                "log_mass_err": 0.3,
            },
            by_z(normal(0.95, 0.1, 0.2)),
            fluxes,
            by_mass(normal(11.5, 0.3)),
        ),
        "pdf": ({**bright, "z_pdf": pdf, "z_grid": z_grid, **mass}, tabulated, fluxes, masses),
        "map": (
            {**bright, "id": 7, "maps": MassMaps([7], z_grid, mass_grid, plane[None])},
            tabulated,
            fluxes,
            lambda z: given_z[int(z / 0.1)][((MASSES - 8) / 0.2).astype(int)],
        ),
        "virial": (
            {"flux": 2e-14, "flux_err": 3e-15, "z": 1.7, "log_bh_mass": 8.3, **mass},
            exact(1.7),
            by_flux(lambda x: as_counts(2e-14, 3e-15)(x) * (x > -14.699)),
            by_mass(normal(8.3 - np.log10(0.002), 0.5)),
        ),
        "no mass": ({**bright, "z": 0.4}, exact(0.4), fluxes, by_mass(np.ones_like)),
        "no redshift": (
            {"flux": 3e-15, "z": np.nan, **mass},
            by_z(np.ones_like),
            exact(np.log10(3e-15)),
            by_mass(np.ones_like),
        ),
        "galaxy": (
            {**faint, **near},
            exact(0.12),
            nodes(poisson(9, 1.0), np.log10(0.8 / GAIN), -11, 0.004),
            by_mass(normal(10.3, 0.3)),
        ),
        "measured background": (
            {**measured, **near},
            exact(0.12),
            nodes(with_measured_background(9, 4, 5.0), np.log10(0.81 / GAIN), -11, 0.004),
            by_mass(normal(10.3, 0.3)),
        ),
    }


MODELS = {
    "default": (ACCRETION, NONE),
    "luminosity": (LUMINOSITY, NONE),
    "options": (
        CellGrid(**{**vars(ACCRETION), "mass_edges": np.array([8, 10.4, 13])}),
        Assumptions(
            absorption="none",
            mass_function="weaver23",
            accretion_rate=AccretionRate(bolometric="marconi", scatter=0.38),
        ),
    ),
}


def estimates(columns, grid, assumptions, repeats, points=256):
    """Independent values and reported errors of one source's row, as [repeat, cell]."""
    columns = dict(columns)
    maps = columns.pop("maps", None)
    table = {name: np.array([value]) for name, value in columns.items()}
    survey = xcore.read_survey(table, CURVE, band=(0.5, 2), mass_maps=maps)
    found = integrate(
        [survey] * repeats, Population(grid, assumptions), np.random.default_rng(0), points=points
    )
    errors = found.matrix(found.replicates.std(axis=1, ddof=1) / np.sqrt(found.replicates.shape[1]))
    rows = [m.toarray() * found.scales[:, None] for m in (found.means(), errors)]
    return [np.column_stack([r[:, : grid.size], r[:, grid.size :].sum(axis=1)]) for r in rows]


def compare(case, grid, assumptions, repeats=300):
    """For the entries that hold 1 % or more of the row: truth, values and reported errors."""
    columns, *likelihoods = case
    truth = one_row(grid, assumptions, *likelihoods)
    values, errors = estimates(columns, grid, assumptions, repeats)
    density = np.append(np.resize(10 ** (-0.5 * (grid.edges[1:] - grid.edges[-1])), grid.size), 0)
    matters = truth * density > 0.01 * truth @ density
    matters[-1] = truth[-1] > 1e-3 * truth.max() * (1e-2 if grid.with_mass else 1)
    return truth[matters], values[:, matters], errors[:, matters]
