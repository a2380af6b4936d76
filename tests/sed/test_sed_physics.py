import numpy as np
import pytest
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

import xcore
from xcore.io.curves import Curve
from xcore.physics.attenuation import calzetti, kriek_conroy, madau, madau_steps
from xcore.physics.light import absolute_magnitude, luminosity_per_flux
from xcore.sed import bands
from xcore.sed.grid import TemplateGrid, steps
from xcore.sed.histories import HISTORIES
from xcore.sed.ladder import InfraredTemplate, uv_ir_sfr


def test_calzettis_law_has_its_published_values():
    k = 4.05 * calzetti([1600, 5500, 22000])
    np.testing.assert_allclose(k, [9.97, 4.05, 0.37], atol=0.01)
    assert calzetti(1e5) == 0


def test_kriek_conroy_is_calzetti_with_a_bump_and_a_tilt():
    wavelength = np.array([1500, 2175, 5500])
    np.testing.assert_allclose(kriek_conroy(wavelength, bump=0, slope=0), calzetti(wavelength))
    expected = (calzetti(2175) + 1 / 4.05) * (2175 / 5500) ** -0.1
    assert kriek_conroy(2175) == pytest.approx(expected)


def test_the_forest_absorbs_a_third_at_redshift_three():
    at_1100 = np.exp(-0.0036 * (4400 / 1216) ** 3.46)
    np.testing.assert_allclose(madau([900, 1100, 1300], 3), [0, at_1100, 1])
    assert madau(1000, 3) < at_1100
    np.testing.assert_allclose(madau_steps([900, 1100, 1300], 3), [0, at_1100, 1], atol=0.01)


@given(st.floats(20, 200), st.floats(0.01, 1), st.floats(1e-4, 20))
def test_any_cosmology_agrees_with_astropy(h0, omega_m, z):
    ours = xcore.Cosmology(h0=h0, omega_m=omega_m)
    theirs = ours.to_astropy()
    expected = [
        theirs.age(z),
        theirs.luminosity_distance(z),
        theirs.differential_comoving_volume(z),
    ]
    found = [ours.age(z), ours.luminosity_distance(z), ours.volume_element(z)]
    assert found == pytest.approx([each.value for each in expected], rel=1e-6)


def test_distances_agree_with_astropy():
    modulus = FlatLambdaCDM(70, 0.3).distmod(1.5).value - 2.5 * np.log10(2.5)
    ours = absolute_magnitude(luminosity_per_flux(1.5, xcore.Cosmology()))
    assert ours == pytest.approx(23.9 - modulus, abs=1e-5)


@given(st.sampled_from(list(HISTORIES)), st.floats(7, 10.1), st.floats(7, 11))
def test_a_history_weighs_ages_as_the_integral_does(name, log_age, log_tau):
    nodes, age, tau = np.geomspace(1e3, 2e10, 300), 10**log_age, 10**log_tau
    end = min(age / tau, 60)

    def rate(x):
        return np.exp(-x) * (x if name == "delayed" else 1)

    formed = quad(rate, 0, end)[0]
    mean_age = age - tau * quad(lambda x: x * rate(x), 0, end)[0] / formed
    weights = HISTORIES[name].weights(nodes, age, tau)
    assert weights.sum() == pytest.approx(1, abs=1e-6)
    assert weights @ nodes == pytest.approx(mean_age, rel=2e-3)
    assert HISTORIES[name].current_rate(age, tau) == pytest.approx(rate(age / tau) / tau / formed)


@given(st.floats(2000, 9000), st.floats(0.1, 300))
def test_pixels_keep_the_flux_of_a_line(centre, width):
    x, y = np.array([1000, centre - width, centre, centre + width, 2e4]), np.array([0, 0, 1, 0, 0])
    means = bands.pixel_means(x, y, bands.pixel_of(500), bands.pixel_of(3e4))
    assert means.sum() * bands.STEP == pytest.approx(np.trapezoid(y, np.log(x)), rel=1e-6)


def test_filter_averages_agree_with_sedpy(model):
    observate = pytest.importorskip("sedpy.observate")
    wavelength = np.geomspace(1000, 3e4, 5000)
    f_lambda = np.interp(wavelength, model.ssp.wavelength, model.ssp.luminosity[60])
    for name in ("sdss_u0", "sdss_r0", "twomass_J"):
        theirs = observate.Filter(name)
        first, weights = bands.filter_weights(Curve(name, theirs.wavelength, theirs.transmission))
        f_nu = f_lambda * wavelength**2 / 2.99792458e18
        mean = bands.pixel_means(wavelength, f_nu, first, first + weights.size) @ weights
        assert -2.5 * np.log10(mean) - 48.6 == pytest.approx(
            theirs.ab_mag(wavelength, f_lambda), abs=2e-3
        )


def test_allowed_ages_run_from_eq_9_to_the_age_of_the_universe():
    grid = TemplateGrid()
    start, stop = grid.allowed_ages(np.array([0.5, 0.49, 3.0]), xcore.Cosmology())
    assert [grid.log_age[n] for n in start] == [8.0, 8.1, 7.0]
    assert [grid.log_age[n - 1] for n in stop] == [9.9, 9.9, 9.3]  # 8.4 and 2.1 Gyr


def test_presets_have_the_papers_sizes():
    assert len(TemplateGrid.of("a17")) == 11 * 32 * 41
    assert len(TemplateGrid.of("G17")) == 12 * 15 * 11


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dust": "smc"}, "kriek-conroy or calzetti"),
        ({"log_age": [0.1, 1, 10]}, "log_age needs"),
        ({"a_v": []}, "a_v needs"),
        ({"a_v": steps(0, 4, 0.001)}, "limit is 500,000"),
    ],
)
def test_bad_grids_are_refused(options, message):
    with pytest.raises(xcore.InputError, match=message):
        TemplateGrid(**options)


def test_eq_7():
    assert uv_ir_sfr(1e11, 1e10) == pytest.approx(10.9 + 3.597)


def test_the_infrared_conversion_of_a_spectrum_like_the_calibrator():
    """Where f_ν ∝ λ⁻² across the band, MIPS's flux is f_ν at 23.68 µm."""
    micron = np.geomspace(1, 2000, 4000)

    def f_nu(w):
        return w**-2.0 + 50 * np.exp(-0.5 * (np.log(w / 100) / 0.2) ** 2)

    template = InfraredTemplate.from_spectrum(Curve("", micron, f_nu(micron)))
    integral = quad(lambda w: f_nu(w) / w**2, 8, 1000, points=[100])[0] * constants.c / units.um
    area = 4 * np.pi * FlatLambdaCDM(70, 0.3).luminosity_distance(1) ** 2
    expected = (area / 2 * units.mJy / f_nu(23.68 / 2) * integral).to_value("Lsun")
    assert template.luminosity(1, 1.0) == pytest.approx(expected, rel=1e-3)


def test_a_conversion_table_is_not_extrapolated():
    table = InfraredTemplate.from_table(Curve("", [0.5, 2], [1e11, 4e11]))
    np.testing.assert_allclose(table.luminosity(2, [0.1, 1, 3]), [np.nan, 4e11, np.nan])
