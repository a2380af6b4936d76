"""The weights over N_H and several observations, against sums that use none of their tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import xcore
from xcore.physics.gas.columns import CLASSES, LOG_NH
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.response.counts.absorber import SEPARATE
from xcore.response.counts.conversion import luminosity_apertures, rate_apertures

SCALES = np.arange(-5, 2.5, 0.2)
LOG_LAMBDA = np.arange(-8, 4, 0.02)
BANDS = (0.5, 2.0), (2.0, 7.0)
SHAPES = 48, 29  # 0.063 dex, and 0.081 where a transmission lies midway between two nodes
DEFAULT = xcore.Absorption()
EXTRA = [0, 0, 0, 0, 1, 3, 5, 10, 30, 100, 300, 1000], [0, 0, 2, 9, 0, 30, 1, 10, 9, 100, 90, 400]


@pytest.fixture
def tables():
    made = [
        xcore.simulate_galaxies(12, z_range=(0.2, 3), mass_range=(9, 11.5), band=band)
        for band in BANDS
    ]
    for table, extra in zip(made, EXTRA, strict=True):
        table["counts"] += extra
    return made


def components(scales, values):
    x = 10 ** (values - scales[:, None])
    return stats.gamma.pdf(x, 3) * x * np.log(10) * 0.02


def chance_of_counts(table, row, band, agn_lx, host_lx, shape):
    """Each observation varies about the source's luminosity as a Gamma of this shape does."""
    galaxy = table[row]
    gain = xcore.Spectrum(band=band).flux_per_luminosity(galaxy["z"], xcore.Cosmology())
    gain *= galaxy["exposure"] * galaxy["eef"] / galaxy["ecf"]
    own = np.arange(galaxy["counts"] + 1)
    grid = np.geomspace(1e-6, 1e6, 1500)
    rest = stats.poisson.pmf(galaxy["counts"] - own, galaxy["background"] + gain * host_lx)
    used = rest > 1e-30
    chances = stats.nbinom.pmf(own[used], shape, 1 / (1 + grid[:, None] / shape)) @ rest[used]
    return np.interp(np.log(gain * agn_lx), np.log(grid), chances)


def exact_by_node(tables, row, host_scatter, shape, absorption=DEFAULT):
    """As [log λ, node of N_H], weighted by the prior's share of all AGN."""
    z, log_mass = tables[0]["z"][row], tables[0]["log_mass"][row]
    log_lx = LOG_LAMBDA + log_mass + np.log10(1.26e38 * 0.002 / 25)
    shares, total = absorption.shares(log_lx, z), 0
    places = np.linspace(-4, 4, 17) if host_scatter else np.zeros(1)
    for place, chance in zip(places, stats.norm.pdf(places), strict=True):
        host = 10 ** (MAIN_SEQUENCE_A17(log_mass=log_mass, z=z) + host_scatter * place)
        product = chance / stats.norm.pdf(places).sum()
        for table, band in zip(tables, BANDS, strict=False):
            passed = absorption.transmission(xcore.Spectrum(band=band, arf="chandra"), LOG_NH, z)
            agn = 10 ** log_lx[:, None] * passed
            product = product * chance_of_counts(table, row, band, agn, host, shape)
        total = total + product
    return total * shares / shares.sum(axis=1, keepdims=True), shares


def apertures(tables, scatter, absorption=DEFAULT):
    host = xcore.HostEmission(relation=MAIN_SEQUENCE_A17, scatter=scatter)
    assumptions = xcore.Assumptions(host=host, absorption=absorption)
    return rate_apertures(xcore.read_galaxies(tables, assumptions=assumptions))


def assert_between(ours, exact, tolerance):
    margin = tolerance * np.max(exact)
    assert np.all(ours > np.min(exact, axis=0) - margin)
    assert np.all(ours < np.max(exact, axis=0) + margin)


@pytest.mark.parametrize(("bands", "scatter"), [(1, 0.0), (1, 0.3), (2, 0.3)])
def test_weights_averaged_over_the_columns(tables, bands, scatter):
    ours = np.exp(apertures(tables[:bands], scatter).ln_weights(SCALES))
    for row in range(12):
        exact = [exact_by_node(tables[:bands], row, scatter, s)[0].sum(axis=1) for s in SHAPES]
        assert_between(ours[row], exact @ components(SCALES, LOG_LAMBDA).T, 0.05)


def test_weights_of_each_class(tables):
    bare = xcore.Absorption(reflection=0)
    ours = np.exp(apertures(tables, 0.0, bare).ln_class_weights(SCALES, 3.0, SEPARATE))
    classes = CLASSES[:, None] == np.arange(5)

    def exact(row, shape):
        by_node, shares = exact_by_node(tables, row, 0.0, shape, bare)
        by_class = by_node @ classes / (shares @ classes) * shares.sum(axis=1, keepdims=True)
        return (components(SCALES, LOG_LAMBDA) @ by_class).ravel()

    for row in range(12):
        assert_between(ours[row], [exact(row, shape) for shape in SHAPES], 0.05)


def test_two_halves_of_an_exposure_say_what_the_whole_does():
    whole = xcore.simulate_galaxies(300, z_range=(0.5, 1), mass_range=(10, 11), band=BANDS[0])
    halves = [whole.copy(), whole.copy()]
    halves[0]["counts"] = np.random.default_rng(0).binomial(whole["counts"], 0.4)
    halves[1]["counts"] -= halves[0]["counts"]
    for half, share in zip(halves, (0.4, 0.6), strict=True):
        half["exposure"] *= share
        half["background"] *= share
    scales = np.arange(38, 45.1, 0.2)
    one, two = (
        np.exp(luminosity_apertures(xcore.read_galaxies(each)).ln_weights(scales))
        for each in (whole, halves)
    )
    one, two = (each / each.max(axis=1, keepdims=True) for each in (one, two))
    assert_allclose(two, one, atol=0.05)
