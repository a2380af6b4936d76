import mpmath
import numpy as np
import pytest
from astropy import units
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import logsumexp

import xcore
from xcore.response.counts.apertures import Apertures


def apertures(counts, background, ratio=np.inf, **more):
    columns = {"counts": counts, "background": background, "background_ratio": ratio, "gain": 1.0}
    columns |= more
    arrays = np.broadcast_arrays(*(np.atleast_1d(np.asarray(c, float)) for c in columns.values()))
    return Apertures(**dict(zip(columns, arrays, strict=True)))


def by_direct_sum(counts, background, ratio, scales, alpha):
    source = np.arange(counts + 1)[:, None]
    if np.isinf(ratio):
        rest = stats.poisson.logpmf(counts - source, background)
    else:
        rest = stats.nbinom.logpmf(counts - source, background * ratio, ratio / (1 + ratio))
    rising = np.append(0, np.log((source[:-1, 0] + alpha) / (source[:-1, 0] + 1)).cumsum())[:, None]
    return logsumexp(rest + rising - source * np.log1p(1 / scales), axis=0) - alpha * np.log1p(
        scales
    )


def test_weights_match_forty_digit_values(reference):
    table = Table.read(reference / "gamma_poisson.csv")
    for group in table.group_by(["counts", "background", "alpha"]).groups:
        ours = apertures(group["counts"][0], group["background"][0]).ln_weights(
            np.log10(group["k_times_scale"]), group["alpha"][0]
        )[0]
        assert np.max(np.abs(ours - group["ln_w"]) / np.abs(group["ln_w"]).clip(min=1)) < 1e-9


@given(
    counts=st.integers(0, 40) | st.integers(0, 3000),
    log_background=st.floats(-4, 3.5),
    ratio=st.just(np.inf) | st.floats(0.05, 500),
    alpha=st.floats(0.05, 60),
)
def test_weights_match_a_direct_sum(counts, log_background, ratio, alpha):
    log_scales, background = np.linspace(-8, 6, 29), 10**log_background
    exact = by_direct_sum(counts, background, ratio, 10**log_scales, alpha)
    one = apertures(counts, background, ratio)
    assert_allclose(one.ln_weights(log_scales, alpha)[0], exact, rtol=1e-9, atol=1e-9)
    quick, matters = one.ln_weights(log_scales, alpha, 34.5)[0], exact > exact.max() - 15
    assert_allclose(quick[matters], exact[matters], rtol=1e-9, atol=1e-7)
    assert np.all(quick <= exact + 1e-9 * np.abs(exact).clip(min=1))


@pytest.mark.parametrize(
    ("background", "scale"), [(40, 3e6), (40, 10.0), (9.99e6, 5e3), (1e7, 1.0)]
)
def test_ten_million_counts(background, scale):
    """For α = 3 the sum is one over moments of a truncated Poisson distribution."""
    counts = 10**7
    with mpmath.workdps(50):
        p = mpmath.mpf(scale) / (1 + mpmath.mpf(scale))
        mean = background / p
        if mean > counts + 1e5:  # the terms fall geometrically from n = N
            first = counts * mpmath.log(mean) - mean - mpmath.loggamma(counts + 1)
            ratio = counts / mean
            assert ratio < 0.6
            terms = (mpmath.ff(counts, s) / mean**s * (s + 1) * (s + 2) / 2 for s in range(300))
            ln_sum = first + mpmath.log(mpmath.fsum(terms))
        else:
            n = np.arange(
                max(0, int(mean - 50 * mean**0.5 - 50)),
                min(counts, int(mean + 50 * mean**0.5 + 50)) + 1,
            )
            first = n[0] * mpmath.log(mean) - mean - mpmath.loggamma(int(n[0]) + 1)
            steps = np.append(0, np.log1p((np.longdouble(str(mean)) - n[1:]) / n[1:]).cumsum())
            steps += np.log((counts - n + 1.0) * (counts - n + 2.0) / 2)
            ln_sum = first + mpmath.mpf(
                str(steps.max() + np.log(np.exp(steps - steps.max()).sum()))
            )
        exact = ln_sum + mean - background + counts * mpmath.log(p) + 3 * mpmath.log(1 - p)
    ours = apertures(counts, background).ln_weights([np.log10(scale)])[0, 0]
    assert ours == pytest.approx(float(exact), rel=1e-9)


@given(st.floats(0.01, 30), st.just(np.inf) | st.floats(0.5, 50), st.floats(-3, 1))
def test_weights_are_probabilities_of_the_counts(background, ratio, log_scale):
    ln_weights = apertures(np.arange(1500), background, ratio).ln_weights([log_scale])
    assert np.exp(ln_weights).sum() == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(("background", "host"), [(0.3, 0.2), (5.0, 2.0), (1.0, 60.0)])
def test_host_emission_is_marginalised(background, host):
    counts, log_scales = np.arange(int(4 * host + 3 * background) + 3), np.array([-2.0, 0.0, 1.5])
    nodes = np.linspace(-6, 6, 601)
    exact = sum(
        chance
        * np.exp(apertures(counts, background + host * 10 ** (0.3 * node)).ln_weights(log_scales))
        for node, chance in zip(nodes, 0.02 * stats.norm.pdf(nodes), strict=True)
    )
    ours = np.exp(apertures(counts, background, host=host, host_scatter=0.3).ln_weights(log_scales))
    assert np.abs(ours - exact).sum(axis=0).max() < 0.01
    assert_allclose(ours[exact > 1e-3], exact[exact > 1e-3], rtol=0.05)


@pytest.mark.parametrize(("band", "index"), [((0.5, 2), 1.9), ((2, 7), 1.4), ((0.2, 2.3), 2.0)])
def test_luminosity_becomes_counts_as_by_integration(band, index):
    z = np.array([0.003, 0.4, 2.5, 9.0])
    table = {
        "z": z,
        "log_mass": 0 * z + 10,
        "counts": 0 * z,
        "background": 0 * z + 0.1,
        "exposure": 0 * z + 1e5,
    }
    galaxies = xcore.read_galaxies(
        table, ecf=6e-12, eef=0.7, band=band, photon_index=index, h0=67, omega_m=0.32
    )

    def energy(low, high):
        return integrate.quad(lambda e: e ** (1 - index), low, high)[0]

    emitted = np.array([energy(band[0] * (1 + each), band[1] * (1 + each)) for each in z]) / energy(
        2, 10
    )
    distance = FlatLambdaCDM(67, 0.32).luminosity_distance(z).to_value(units.cm)
    expected = emitted / (4 * np.pi * distance**2) / 6e-12 * 1e5 * 0.7
    assert_allclose(galaxies.counts_per_luminosity(), expected, rtol=1e-6)
