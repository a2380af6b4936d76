from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, Planck18, wCDM
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls

import xcore
from xcore.io.curves import Curve
from xcore.physics.light import luminosity_per_flux
from xcore.sed.grid import TemplateGrid
from xcore.sed.ladder import InfraredTemplate, Ladder
from xcore.sed.result import SedFlag
from xcore.sed.solver import node_of
from xcore.simulate.photometry import simulate_photometry

SMALL = TemplateGrid(log_tau=[8.5, 9.5], log_age=[8.2, 8.6, 9, 9.3], a_v=[0, 0.5, 1, 2])


def slow_fit(photometry, model, row):
    """χ², mass and SFR of every template, each from a general least-squares solver."""
    templates, z = model.templates(photometry.filters), photometry.z[[row]]
    (start,), (stop,) = model.grid.allowed_ages(z, model.cosmology)
    fluxes, agn = templates.observe(node_of(z)[0], start, stop)
    template_error = templates.errors[node_of(z)[0]]
    flux = photometry.flux[row]
    sigma = np.hypot(photometry.error[row], template_error * flux)
    seen, fits = np.isfinite(flux), []
    to_mass = luminosity_per_flux(z[0], model.cosmology) * templates.mass_unit
    for index, stars in enumerate(fluxes.T, start * templates.per_age):
        for design in [[stars, nucleus] for nucleus in agn] or [[stars]]:
            scales, residual = nnls((np.array(design) / sigma).T[seen], (flux / sigma)[seen])
            mass = scales[0] * templates.mass[index] * to_mass
            fits.append((residual**2, mass, mass * templates.ssfr[index] * 1e-10))
    return np.array(fits).T


@pytest.mark.parametrize("case", ["plain", "faint", "precise", "agn"])
def test_the_fast_fit_is_the_slow_one(model, filters, read, quasar, case):
    steep = Curve("steep", quasar.x, quasar.y * quasar.x**2.5)
    options = {"precise": {"template_error": None}, "agn": {"agn": [quasar, steep]}}.get(case, {})
    model = replace(model, grid=replace(SMALL, a_v=np.linspace(0, 4, 21)), **options)
    depth = 23 if case == "faint" else 27
    table = simulate_photometry(
        4, model, filters, depth=depth, mass_range=(10.5, 11), agn_fraction=0.3 * (case == "agn")
    )
    table["F3"][0], table["F1"][1] = -99, -2 * table["E1"][1]
    photometry = read(table)
    means, best = (xcore.fit_seds(photometry, model, estimate=e) for e in ("mean", "best"))
    for row in range(4):
        chi2, *values = slow_fit(photometry, model, row)
        weights = np.exp((chi2.min() - chi2) / 2)
        assert means["chi2"][row] == pytest.approx(chi2.min(), abs=0.02, rel=1e-5)
        for name, value in zip(("log_mass", "log_sfr"), values, strict=True):
            mean = np.log10(np.average(value, weights=weights))
            assert means[name][row] == pytest.approx(mean, abs=1e-3)
            assert best[name][row] == pytest.approx(np.log10(value[chi2.argmin()]), abs=1e-4)
    assert best["n_bands"].tolist() == [9, 10, 10, 10]


@pytest.mark.parametrize("ratio", [1, 0.44])
@pytest.mark.parametrize("history", ["delayed", "exponential"])
def test_a_template_is_recovered_from_directly_integrated_fluxes(
    model, filters, read, history, ratio
):
    grid = replace(SMALL, history=history, old_dust_ratio=ratio)
    model = replace(model, grid=grid, template_error=None)
    one = replace(model, grid=replace(grid, log_tau=[8.5], log_age=[9], a_v=[1]))
    truth = simulate_photometry(20, one, filters, depth=40, z_range=(0.02, 4))
    for n in range(1, 11):
        truth[f"E{n}"] = 0.01 * truth[f"F{n}"] + 0.003 * truth["F5"]
    fit = xcore.fit_seds(read(truth), model)
    for name in ("log_mass", "log_sfr", "u_v", "v_j"):
        np.testing.assert_allclose(fit[name], truth[f"true_{name}"], atol=0.01)
    assert set(zip(fit["best_log_age"], fit["best_a_v"], strict=True)) == {(9, 1)}


@pytest.fixture(scope="module")
def population(model, filters, read):
    truth = simulate_photometry(1500, model, filters, z_range=(1, 1.5))
    smooth = replace(model, bursts=0)
    return truth, *(xcore.fit_seds(read(truth), smooth, estimate=e) for e in ("mean", "best"))


@pytest.mark.parametrize("name", ["log_mass", "log_sfr"])
def test_the_intervals_cover_the_truth(population, name):
    """68%, less three standard errors; and a little over, since a grid cell's size is added."""
    truth, means, best = population
    true = np.array(truth[f"true_{name}"])
    assert 0.645 < np.mean((means[f"{name}_16"] < true) & (true < means[f"{name}_84"])) < 0.77
    for fit in (means, best):
        assert 0.645 < np.mean(abs(fit[name] - true) < fit[f"{name}_err"]) < 0.77


def test_the_errors_allow_for_bursts(model, filters, read):
    def stepped(count, ages, rng):
        return 10 ** rng.normal(0, 0.4, (count, 5))[:, np.searchsorted([3e7, 1e8, 3e8, 1e9], ages)]

    truth = simulate_photometry(600, model, filters, z_range=(1, 1.1), bursts=stepped)
    smooth, allowing = (
        np.mean(abs(fit["log_sfr"] - truth["true_log_sfr"].data) < fit["log_sfr_err"])
        for fit in (xcore.fit_seds(read(truth), m) for m in (replace(model, bursts=0), model))
    )
    assert smooth + 0.05 < allowing == pytest.approx(0.68, abs=0.06)  # three binomial errors


def test_weighted_means_remove_the_gridding(population):
    _, means, best = population

    def empty_bins(fit):
        return np.mean(np.histogram(fit["log_sfr"] - fit["log_mass"], 100, (-9.5, -8))[0] == 0)

    assert empty_bins(best) > 0.2
    assert empty_bins(means) < 0.05


def test_no_age_is_above_the_universes_or_below_eq_9(population, model):
    _, fit, _ = population
    age = fit["best_log_age"]
    assert not (10**age > 1e9 * model.cosmology.age(fit["z"])).any()
    assert not (age < 8.2 - 0.4 * fit["z"]).any()


def test_results_depend_on_neither_threads_nor_order(population, model, read):
    model = replace(model, bursts=0)
    truth, fit, _ = population
    calls = []
    again = xcore.fit_seds(read(truth), model, jobs=3, progress=lambda *done: calls.append(done))
    for name, values in fit.columns.items():
        np.testing.assert_array_equal(again[name], values)
    assert calls[-1] == (len(calls), len(calls))
    few = xcore.fit_seds(read(truth[::-50]), model)
    np.testing.assert_allclose(few["log_mass"], fit["log_mass"][::-50], atol=1e-3)


ANY_MASS = patch("xcore.sed.result._PLAUSIBLE_MASS", (-np.inf, np.inf))


@settings(max_examples=10)
@given(st.floats(-12, 12))
def test_mass_scales_with_flux_and_colour_does_not(model, filters, read, dex):
    model = replace(model, grid=SMALL)
    photometry = read(simulate_photometry(3, model, filters, depth=28))
    scaled = replace(photometry, flux=photometry.flux * 10**dex, error=photometry.error * 10**dex)
    with ANY_MASS:
        before, after = xcore.fit_seds(photometry, model), xcore.fit_seds(scaled, model)
    np.testing.assert_allclose(after["log_mass"] - before["log_mass"], dex, atol=1e-3)
    np.testing.assert_allclose(after["u_v"], before["u_v"], atol=0.01)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.booleans())
def test_wild_photometry_gives_numbers_or_a_flag(model, quasar, read, seed, with_agn):
    rng = np.random.default_rng(seed)
    table = {"z": 10 ** rng.uniform(-3, 1, 6)}
    for n in range(1, 11):
        table[f"F{n}"] = 10 ** rng.uniform(-9, 9, 6) * rng.choice([-1, 0, 1, 1], 6)
        table[f"E{n}"] = 10 ** rng.uniform(-9, 9, 6)
    model = replace(model, grid=SMALL, template_error=None, agn=[quasar] * with_agn)
    with ANY_MASS:
        fit = xcore.fit_seds(read(table), model)
    for name in ("log_mass", "log_sfr", "log_mass_err", "u_v"):
        np.testing.assert_array_equal(np.isfinite(fit[name]), fit["flag"] & 15 == 0)


def test_bad_rows_are_flagged_one_by_one(model, mock, read):
    mock["z"][[0, 1]] = -1, 19.9
    for n in range(1, 11):
        mock[f"F{n}"][2] = -99 if n > 2 else 1
        mock[f"F{n}"][3] = -mock[f"E{n}"][3]
        mock[f"F{n}"][4] = 100 ** (n % 2)
        mock[f"E{n}"][5] *= 1 if n < 4 else 0
    fit = xcore.fit_seds(read(mock), replace(model, grid=replace(model.grid, log_age=[8.5, 9])))
    flags = ["NO_REDSHIFT", "NO_TEMPLATE", "TOO_FEW_BANDS", "UNDETECTED", "POOR_FIT", "NO_OPTICAL"]
    for row, name in enumerate(flags):
        assert SedFlag[name] in SedFlag(int(fit["flag"][row]))
    assert np.isnan(fit["log_mass"]).tolist() == [True] * 4 + [False] * 8
    with pytest.raises(xcore.InputError, match="not fitted: NO_REDSHIFT"):
        fit.best_fit(1)


def test_a_far_infrared_band_is_left_out(model, filters, mock):
    bands = [(f"F{n}", f"E{n}", curve) for n, curve in enumerate(filters, 1)]
    mock["far"], mock["far_err"] = 1e5, 1.0
    far = ("far", "far_err", Curve("160", [1.4e6, 1.8e6], [1, 1]))
    model = replace(model, template_error=None)
    plain, wider = (
        xcore.fit_seds(xcore.read_photometry(mock, zeropoint=23.9, bands=b), model)
        for b in (bands, [*bands, far])
    )
    np.testing.assert_allclose(wider["log_mass"], plain["log_mass"], atol=1e-3)


def test_a_band_beyond_the_library_is_left_out(model, filters, read):
    """At z = 0.5 the two IRAC bands lie beyond 2.2 µm, and at z = 2.1 u lies below 1200 Å."""
    ssp, kept = model.ssp, (model.ssp.wavelength > 1200) & (model.ssp.wavelength < 2.2e4)
    short = replace(ssp, wavelength=ssp.wavelength[kept], luminosity=ssp.luminosity[:, kept])
    table = simulate_photometry(2, model, filters, depth=28)
    table["z"] = 0.5, 2.1
    fit = xcore.fit_seds(read(table), replace(model, ssp=short))
    table["E9"][0] = table["E10"][0] = table["E1"][1] = -99
    without = xcore.fit_seds(read(table), model)
    assert fit["n_bands"].tolist() == [8, 9]
    np.testing.assert_allclose(fit["log_mass"], without["log_mass"], atol=1e-3)


def test_the_template_error_is_its_mean_over_the_redshifted_band(model, filters):
    curve, errors = model.template_error, model.templates(filters).errors
    for z, band in [(0.0, 9), (1.0, 7), (4.0, 1)]:
        x = np.geomspace(filters[band].x[0], filters[band].x[-1], 999)
        response = np.interp(x, filters[band].x, filters[band].y)
        mean = np.average(np.interp(x / (1 + z), curve.x, curve.y), weights=response)
        assert errors[node_of(z), band] == pytest.approx(mean, rel=3e-3)


@pytest.mark.parametrize(("fraction", "flagged"), [(0.2, False), (0.8, True)])
def test_an_agn_is_measured_and_flagged_above_half(model, filters, read, quasar, fraction, flagged):
    model = replace(model, agn=[quasar], agn_column="xray")
    old = replace(model, grid=replace(model.grid, log_age=[9.3, 9.5], log_tau=[8.4], a_v=[0, 1]))
    truth = simulate_photometry(30, old, filters, z_range=(0.4, 1), agn_fraction=fraction, depth=29)
    truth["xray"] = truth["id"] > 1
    fit = xcore.fit_seds(read(truth), model)
    assert fit["agn_fraction"][0] == 0
    assert np.median(fit["agn_fraction"]) == pytest.approx(fraction, abs=0.08)
    assert np.mean((fit["flag"][1:] & SedFlag.AGN_DOMINATED > 0) == flagged) > 0.9
    best = fit.best_fit(2)
    assert np.median(best.model / best.flux) == pytest.approx(1, abs=0.1)


def test_colours_follow_photometry_that_the_templates_miss(model, filters, read):
    """At z = 0 the u band is nearly U, and no template can brighten it alone."""
    model = replace(model, grid=replace(SMALL, log_age=[9], log_tau=[9], a_v=[1]))
    exact = replace(model, template_error=None)
    truth = simulate_photometry(5, exact, filters, z_range=(0.005, 0.01))
    truth["F1"] *= 1.2
    change = xcore.fit_seds(read(truth), model)["u_v"] - truth["true_u_v"]
    np.testing.assert_allclose(change, -2.5 * np.log10(1.2), atol=0.04)


def test_the_ladder_takes_24_micron_only_above_three_sigma(model, mock, read):
    template = InfraredTemplate.from_table(Curve("flat", [0.1, 5], [1e12, 1e12]))
    mips = {"id": [3, 2, 1, 4], "f24": [100, 29, 31, -99], "e24": [10, 10, 10, 10]}
    ladder = Ladder(template=template, table=mips, unit="uJy")
    plain, fit = (xcore.fit_seds(read(mock), model, ladder=use) for use in (None, ladder))
    assert fit["sfr_from"].tolist() == ["uv+ir", "sed", "uv+ir"] + ["sed"] * 9
    expected = 1.09e-10 * (1e11 + 3.3 * 10 ** fit["log_l2800"][2])
    assert 10 ** fit["log_sfr"][2] == pytest.approx(expected)
    assert fit["log_sfr"][1] == plain["log_sfr"][1]
    np.testing.assert_array_equal(fit["log_sfr_sed"], plain["log_sfr"])
    with pytest.raises(xcore.InputError, match="--f24-unit"):
        xcore.fit_seds(read(mock), model, ladder=replace(ladder, unit=None))


def test_an_agns_24_micron_light_is_not_star_formation(model, filters, read, quasar):
    model = replace(model, agn=[quasar])
    table = simulate_photometry(2, model, filters, z_range=(1, 1.001), agn_fraction=0.7, depth=29)
    best = xcore.fit_seds(read(table), model).best_fit
    nucleus = [np.interp(23.6e4, best(n).wavelength, best(n).agn) for n in (1, 2)]
    table["f24"], table["e24"] = np.multiply(nucleus, [1, 10]), 1e-3
    template = InfraredTemplate.from_table(Curve("flat", [0.1, 5], [1e12, 1e12]))
    fit = xcore.fit_seds(read(table), model, ladder=Ladder(template=template, unit="catalog"))
    assert fit["sfr_from"].tolist() == ["sed", "uv+ir"]
    assert 10 ** fit["log_l_ir"][1] == pytest.approx(0.9e9 * table["f24"][1], rel=0.05)


@pytest.mark.parametrize("cosmology", [Planck18, wCDM(H0=60, Om0=0.2, Ode0=0.6, w0=-0.8)])
def test_masses_move_as_the_luminosity_distance_squared(model, mock, read, cosmology):
    # Ages that every one of these universes allows, so that only the distances differ.
    young = replace(model, grid=replace(model.grid, log_age=[8.0, 8.5, 9.0, 9.3]))
    before = xcore.fit_seds(read(mock), young)
    after = xcore.fit_seds(read(mock), replace(young, cosmology=cosmology))
    near, far = (c.luminosity_distance(mock["z"]) for c in (FlatLambdaCDM(70, 0.3), cosmology))
    for name in ("log_mass", "log_sfr"):
        np.testing.assert_allclose(after[name] - before[name], 2 * np.log10(far / near), atol=1e-6)
