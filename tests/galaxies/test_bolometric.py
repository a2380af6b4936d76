"""The definition of λ, against formulae and mocks that use none of the fit's conversions."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from numpy.testing import assert_allclose
from scipy import stats

import xcore
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.response.counts.conversion import rate_apertures

SCALES = np.arange(-5, 2.5, 0.2)  # past the brightest source, as a fit's grid is
DARK = xcore.HostEmission(relation=MAIN_SEQUENCE_A17.with_values(a=20))


def luminosity(log_lambda, log_mass, bolometric):
    log_bolometric = log_lambda + log_mass + np.log10(1.26e38 * 0.002)
    x = np.clip(log_bolometric - np.log10(3.828e33) - 12, -3.5, 2.5)
    marconi = 1.54 + 0.24 * x + 0.012 * x**2 - 0.0015 * x**3
    return 10 ** (log_bolometric - (marconi if bolometric == "marconi" else np.log10(25)))


def counts_per_luminosity(table, z):
    distance = FlatLambdaCDM(70, 0.3).luminosity_distance(z).to_value("cm")
    flux = (2**0.1 - 0.5**0.1) / (10**0.1 - 2**0.1) * (1 + z) ** 0.1 / (4 * np.pi * distance**2)
    return flux * np.asarray(table["exposure"] * table["eef"] / table["ecf"])


def read(table, bolometric, scatter, host=DARK):
    rate = xcore.AccretionRate(bolometric=bolometric, scatter=scatter)
    assumptions = xcore.Assumptions(accretion_rate=rate, host=host, absorption="none")
    return xcore.read_galaxies(table, assumptions=assumptions)


@pytest.fixture
def table():
    table = xcore.simulate_galaxies(12, z_range=(0.5, 2), mass_range=(9, 11.5))
    table["counts"] += [0, 0, 0, 0, 1, 3, 5, 10, 30, 100, 300, 1000]
    return table


def likelihoods(table, log_lambda, bolometric, scatter=0.0, z_err=0.0):
    """As [log λ, galaxy], averaged over the black hole's mass and the redshift."""
    shifts = np.linspace(-4, 4, 81) if z_err else np.zeros(1)
    total, (z, log_mass, counts, b) = (
        0,
        (table[n].data for n in ("z", "log_mass", "counts", "background")),
    )
    lx = luminosity(log_lambda[:, None], log_mass, bolometric)
    for shift in shifts:
        mean = b + lx * counts_per_luminosity(table, z + z_err * shift)
        total += (
            stats.poisson.pmf(counts, mean) * stats.norm.pdf(shift) / stats.norm.pdf(shifts).sum()
        )
    if scatter:
        kernel = stats.norm.pdf(log_lambda[:, None], log_lambda, scatter)
        total = kernel / kernel.sum(axis=1, keepdims=True) @ total
    return total


LOG_LAMBDA = np.arange(-10, 4, 0.005)


def components(scales, alpha):
    x = 10 ** (LOG_LAMBDA - scales[:, None])
    return stats.gamma.pdf(x, alpha) * x * np.log(10) * 0.005


@pytest.mark.parametrize(
    ("bolometric", "scatter", "z_err", "alpha"),
    [
        ("constant", 0.38, 0, 3),
        ("marconi", 0, 0, 3),
        ("marconi", 0, 0, 1),
        ("marconi", 0, 0, 10),
        ("marconi", 0.38, 0, 3),
        ("marconi", 0.38, 0.1, 3),
    ],
)
def test_weights_against_quadrature(table, bolometric, scatter, z_err, alpha):
    table["z_err"] = z_err
    ours = np.exp(rate_apertures(read(table, bolometric, scatter)).ln_weights(SCALES, alpha))
    exact = (
        components(SCALES, alpha) @ likelihoods(table, LOG_LAMBDA, bolometric, scatter, z_err)
    ).T
    largest = exact.max(axis=1, keepdims=True)
    assert_allclose(ours / largest, exact / largest, atol=0.03)


def test_each_galaxy_s_posterior_against_quadrature(table):
    fit = xcore.fit_rates(read(table, "marconi", 0))
    fit = replace(fit, draws=fit.weights.mean(axis=0, keepdims=True))
    prior = fit.weights @ components(fit.log_scales, 3)
    posterior = prior.T * likelihoods(table, LOG_LAMBDA, "marconi")
    mean = LOG_LAMBDA @ posterior / posterior.sum(axis=0)
    deviation = np.sqrt(LOG_LAMBDA**2 @ posterior / posterior.sum(axis=0) - mean**2)
    found = fit.per_galaxy()
    assert_allclose(found["log_lambda"], mean, atol=0.015)
    assert_allclose(found["log_lambda_err"], deviation, atol=0.01)


def test_the_grid_and_the_contamination_follow_the_correction():
    table = xcore.simulate_galaxies(300, z_range=(1, 1.01), mass_range=(10.5, 10.51))
    gain = counts_per_luminosity(table, table["z"].data)
    table["counts"][0] = gain[0] * luminosity(1.6, 10.5, "marconi")
    fit = xcore.fit_rates(read(table, "marconi", 0, xcore.HostEmission(relation=MAIN_SEQUENCE_A17)))
    assert fit.log_scales[-1] == pytest.approx(1.6, abs=0.21)
    assert np.log10(luminosity(fit.contaminated_below, 10.505, "marconi")) == pytest.approx(
        MAIN_SEQUENCE_A17(log_mass=10.505, z=1.005) + 2 * 0.3, abs=0.01
    )


def test_a_shape_that_the_narrow_components_cannot_build(table):
    with pytest.raises(xcore.InputError, match="give 1 to 10"):
        xcore.fit_rates(read(table, "marconi", 0), alpha=30)


@pytest.mark.parametrize("bolometric", ["constant", "marconi"])
def test_the_injected_duty_cycle_is_recovered(bolometric):
    rng, count = np.random.default_rng(0), 20_000
    table = xcore.simulate_galaxies(count, z_range=(0.5, 1.5), mass_range=(10, 11.5))
    z, log_mass = table["z"].data, table["log_mass"].data
    log_lambda = rng.normal(-3.0, 0.8, count)
    lx = luminosity(log_lambda, rng.normal(log_mass, 0.38), bolometric)
    lx += 10 ** rng.normal(MAIN_SEQUENCE_A17(log_mass=log_mass, z=z), 0.3)
    table["counts"] = rng.poisson(table["background"] + lx * counts_per_luminosity(table, z))
    host = xcore.HostEmission(relation=MAIN_SEQUENCE_A17)
    right, wrong = (
        xcore.fit_rates(read(table, *definition, host))
        for definition in [(bolometric, 0.38), ("constant", 0)]
    )

    def sigmas(fit):
        draws = fit.duty_cycle(np.array([0.01, 0.1]))
        return abs(draws.mean(axis=0) - stats.norm.sf([-2, -1], -3.0, 0.8)) / draws.std(axis=0)

    assert sigmas(right).max() < 3 < 5 < sigmas(wrong).max()
