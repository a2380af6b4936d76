"""One simulated field, fitted from all its galaxies and from its detections (G17 Fig. 22)."""

import numpy as np
from astropy.table import Table

import xcore
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW, HOST_SCATTER
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.response.sources.expected import STERADIANS_PER_DEG2
from xcore.simulate.agn import MockField

NONE = xcore.Assumptions(absorption="none")
FIELD = MockField("common", 2.0, 8e5, 3, (0.5, 2), ecf=6.5e-12, photometric=0)
BINS = {"z": [0.5, 1.0, 1.5, 2.0], "log_mass": [10.0, 10.5, 11.0]}
EDGES = np.arange(-2.5, 0.1, 0.5)  # of log λ, clear of the galaxies' own emission


def universe(seed):
    """Every galaxy above log M = 8, with the counts of its AGN and its own emission together."""
    rng, assumed = np.random.default_rng(seed), NONE
    z, log_mass, log_lambda = (
        np.arange(0.005, 6, 0.01),
        np.arange(8.01, 13, 0.02),
        np.arange(-5.99, 2, 0.02),
    )
    volumes = assumed.cosmology.volume_element(z) * 0.01 * STERADIANS_PER_DEG2 * FIELD.area
    numbers = rng.poisson(assumed.psi(log_mass, z[:, None]) * 0.02 * volumes[:, None])
    below = (0.02 * 10 ** BROKEN_POWER_LAW(log_lambda=log_lambda, z=z[:, None])).cumsum(axis=1)
    cells = [
        np.searchsorted(row, rng.random(n)) for row, n in zip(below, numbers.sum(1), strict=True)
    ]
    shell, node = np.divmod(np.repeat(np.arange(numbers.size), numbers.ravel()), len(log_mass))
    jitter = rng.uniform(-0.01, 0.01, (3, len(shell)))
    z, log_mass = z[shell] + jitter[0] / 2.001, log_mass[node] + jitter[1]
    log_lambda = np.append(log_lambda, -10)[np.concatenate(cells)] + jitter[2]
    own = rng.normal(MAIN_SEQUENCE_A17(log_mass=log_mass, z=z), HOST_SCATTER)
    luminosity = 10**own + 10 ** assumed.accretion_rate.log_lx(log_lambda, log_mass)
    flux = luminosity * xcore.Spectrum().flux_per_luminosity(z, assumed.cosmology)
    thresholds = np.array(FIELD.thresholds())
    gain, background, least = thresholds[:, rng.integers(thresholds.shape[1], size=len(z))]
    counts = rng.poisson(background + gain * flux)
    columns = {"z": z, "log_mass": log_mass, "counts": counts, "background": background}
    table = Table({**columns, "exposure": gain * FIELD.ecf, "detected": counts >= least})
    table["ecf"], table["eef"] = FIELD.ecf, 1.0
    return table[counts < 1e6]  # beyond that a source is piled up


def both_routes(seed):
    """Draws of log P by each route, as [draw, z, mass, λ], and where detections constrain it."""
    table = universe(seed)
    survey = xcore.read_survey(table[table["detected"]], FIELD.area_curve(), band=FIELD.band)
    detected = xcore.fit_accretion(
        survey,
        z_bins=BINS["z"],
        mass_bins=BINS["log_mass"],
        lambda_bins=EDGES,
        seed=seed,
        assumptions=NONE,
    ).density
    massive = table[table["log_mass"] > BINS["log_mass"][0]]
    fits = xcore.fit_bins(massive, BINS, quantity="lambda", assumptions=NONE, seed=seed).fits
    cells = [-np.diff(fit.fraction_above(EDGES)[:400]) / np.diff(EDGES) for fit in fits]
    galaxies = np.stack(cells, axis=1).reshape(-1, *detected.median.shape)
    return np.log10(galaxies), np.log10(detected.draws), detected.constrained


def differences(seed):
    """In each constrained cell: galaxies less detections in dex, and whether 90 % bands overlap."""
    *routes, firm = both_routes(seed)
    one, other = (np.percentile(draws, [5, 50, 95], axis=0)[:, firm] for draws in routes)
    return one[1] - other[1], (one[0] < other[2]) & (other[0] < one[2])
