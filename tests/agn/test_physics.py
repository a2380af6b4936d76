import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xcore.physics.accretion import AccretionRate
from xcore.physics.published.luminosity_functions import LADE, LDDE
from xcore.physics.published.mass_functions import PUBLISHED, published_mass_function


def test_ilbert_mass_densities_match_their_table():
    log_mass, psi = np.arange(8.005, 13, 0.01), published_mass_function()
    z = (psi.z_edges[1:] + psi.z_edges[:-1])[:, None] / 2
    published = [8.308, 8.226, 8.251, 8.086, 7.909, 7.682, 7.489, 7.120]
    np.testing.assert_allclose(
        np.log10(psi(log_mass, z) @ 10**log_mass / 100), published, atol=0.007
    )


def test_end_bins_are_held():
    psi = published_mass_function()
    np.testing.assert_array_equal(psi(10.0, [0.01, 5.5]), psi(10.0, [0.3, 3.5]))


@pytest.mark.parametrize("name", PUBLISHED[1:])
def test_mass_functions_agree_where_they_are_well_measured(name):
    at = np.array([10.0, 10.5, 11.0]), np.array([[0.3], [0.7], [1.2], [1.7]])
    ratio = published_mass_function(name)(*at) / published_mass_function()(*at)
    assert np.abs(np.log10(ratio)).max() < 0.25


def test_equation_10_and_marconi():
    assert AccretionRate().log_lambda(44.0, 10.0) == pytest.approx(np.log10(25e44 / 2.52e45))
    assert AccretionRate().growth_rate(44.0) == pytest.approx(0.441, rel=0.01)
    log_bolometric = 12 + np.log10(3.828e33)
    found = AccretionRate(bolometric="marconi").log_bolometric(log_bolometric - 1.54)
    assert found == pytest.approx(log_bolometric, abs=1e-4)


@given(st.floats(36, 48), st.floats(8, 13), st.sampled_from(["constant", "marconi"]))
def test_lambda_inverts(log_lx, log_mass, bolometric):
    rate = AccretionRate(bolometric=bolometric)
    assert rate.log_lx(rate.log_lambda(log_lx, log_mass), log_mass) == pytest.approx(
        log_lx, abs=1e-3
    )


@pytest.mark.parametrize("model", [LADE, LDDE])
def test_models_pass_through_airds_binned_points(public_data, model):
    rows = np.loadtxt(public_data / "published" / "aird2015_fig7_binned_xlf.txt", skiprows=1)
    rows = rows[(rows[:, 2] >= 42.5) & (rows[:, 11] > 10)]
    predicted = model(log_lx=rows[:, 2:4].mean(axis=1), z=rows[:, :2].mean(axis=1))
    assert abs(np.median(np.log10(rows[:, 8]) - predicted)) < 0.1


def test_lade_by_hand():
    knee = 10**44.84 / (1.5**3.87 + 1.5**-2.12)
    phi = 10 ** (-4.03 - 0.38) / ((1e44 / knee) ** 0.48 + (1e44 / knee) ** 2.27)
    assert LADE(log_lx=44.0, z=1.0) == pytest.approx(np.log10(phi))
