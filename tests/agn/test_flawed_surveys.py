"""Mocks that break the fits' assumptions as nature does. `calibration/` has many more of each."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import xcore
from xcore.agn import survey_residuals
from xcore.data.surveys.config import as_surveys
from xcore.physics.cells import LX_EDGES, Z_EDGES, CellGrid
from xcore.physics.published.clustering import cosmic_variance
from xcore.simulate import flaws
from xcore.simulate.agn import FIELDS, Truth, simulate_surveys

LONG = runpy.run_path(str(Path(__file__).parents[2] / "calibration" / "flawed_surveys.py"))
QUICK = {"assumptions": LONG["NONE"], "ess": 100}
Z_BINS = [0, 0.5, 1, 2, 3, 6]
LUMINOSITIES = CellGrid(quantity="log_lx", edges=np.array(LX_EDGES), z_edges=np.array(Z_EDGES))


def assert_right(estimate, truth, least):
    covered, offsets, pulls = LONG["scores"](estimate, truth)
    assert len(pulls) >= least
    assert covered.mean() >= 0.8
    assert abs(offsets.mean()) < 0.1
    assert np.abs(pulls).max() < 4


def assert_phi_is_right(mock, least, **options):
    fit = xcore.fit_xlf(mock.surveys(), **QUICK, **options)
    assert_right(fit.density, mock.truth.luminosity_function(fit.bins), least)
    return fit


@pytest.fixture(scope="module")
def rising():
    mock = simulate_surveys(truth=Truth(mass_slope=0.3))
    return mock, xcore.fit_accretion(mock.surveys(), **QUICK)


def test_duty_cycles_follow_a_trend_with_mass(rising):
    mock, fit = rising
    assert_right(fit.density, mock.truth.cell_means(), 30)
    truth = LONG["duty_cycles"](mock.truth, fit.bins, 43)
    assert_right(fit.duty_cycle(43, log_mass=LONG["MASSES"]), truth, 20)
    assert_right(fit.luminosity_function(), mock.truth.luminosity_function(LUMINOSITIES), 20)
    assert fit.to_table().meta["log_mass"] == 10.5
    duty = fit.duty_cycle(threshold=0.03, log_mass=[10, 11]).draws[:, 1:4]
    assert np.log10(duty[..., 1] / duty[..., 0]).mean() == pytest.approx(0.3, abs=0.06)


def test_the_papers_form_has_one_p_and_bins_have_their_galaxies_mean(rising):
    mock, _ = rising
    flat = xcore.fit_accretion(mock.surveys()[1], z_bins=Z_BINS, mass_trend=False, **QUICK)
    duty = flat.duty_cycle(threshold=0.03, log_mass=[10, 11]).draws
    np.testing.assert_allclose(duty[..., 0], duty[..., 1])
    fit = xcore.fit_accretion(mock.surveys(), z_bins=[1.5, 2], mass_bins=[9.5, 13], **QUICK)
    masses = np.arange(9.505, 13, 0.01)
    factor = mock.truth.hosts(masses, 1.75).sum() / fit.assumptions.psi(masses, 1.75).sum()
    assert_right(fit.density, factor * mock.truth.cell_means(fit.bins)[:, None], 4)


def test_numbers_beyond_the_hosts_are_not_constrained(rising):
    fit = rising[1]
    duty = fit.duty_cycle(threshold=0.1, log_mass=[8.1, 10.5, 12.4])
    assert duty.status[4].tolist() == ["extrapolated", "measured", "extrapolated"]
    assert not fit.luminosity_function([40, 41]).constrained[3:].any()


def test_the_mass_functions_errors_reach_p_and_not_phi(rising):
    mock, fit = rising
    exact = replace(fit.assumptions.psi, uncertainty=0)
    options = QUICK | {"assumptions": xcore.Assumptions(absorption="none", mass_function=exact)}
    fits = fit, xcore.fit_accretion(mock.surveys(), **options)
    duty = [np.log10(f.duty_cycle(43, log_mass=10.5).draws[:, 2]).std() for f in fits]
    phi = [np.log10(f.space_density([43, 44]).draws[:, 2]).std() for f in fits]
    assert duty[0] > 2 * duty[1]
    assert phi[0] == pytest.approx(phi[1], rel=0.25)


def test_the_residuals_are_small_unless_an_area_is_wrong(rising):
    mock, fit = rising
    table = survey_residuals(fit, mock.surveys())
    assert set(table["quantity"]) == {"log_flux", "z", "log_lx", "log_mass"}
    assert np.abs(table["residual"]).max() < 4
    counts = table[(table["survey"] == "medium") & (table["quantity"] == "log_flux")]
    assert counts["observed"].sum() == pytest.approx((mock.catalogues[1]["z"] > 0).sum(), rel=0.01)
    shallow = replace(mock.fields[1], exposure=mock.fields[1].exposure / 2)
    wrong = replace(mock, fields=[mock.fields[0], shallow, *mock.fields[2:]]).surveys()
    table = survey_residuals(xcore.fit_xlf(wrong, z_bins=Z_BINS, **QUICK), wrong)
    assert np.abs(table["residual"][table["survey"] == "medium"]).max() > 4


def test_fluxes_with_errors_agree_with_a_curve_of_true_flux(mock):
    assert_phi_is_right(flaws.as_fluxes(mock), 30)


@pytest.mark.parametrize("magnitudes", [True, False])
def test_faint_hosts_may_lack_redshifts(mock, magnitudes):
    mock = flaws.without_faint_redshifts(mock, magnitudes=magnitudes)
    fit = assert_phi_is_right(mock, 25)
    assert not fit.warnings
    offsets = np.log10(fit.density.median / mock.truth.luminosity_function(fit.bins))
    assert abs(offsets[4:6][fit.density.constrained[4:6]].mean()) < 0.15


def test_wrong_rows_are_listed_and_move_nothing(mock, fit):
    tables = [table.copy() for table in mock.catalogues]
    brightest = tables[2]["counts"].argmax()
    tables[2]["z"][brightest], tables[2]["z_err"][brightest] = 5.5, 0
    luminous = np.argmax(tables[1]["true_log_lx"] * np.isfinite(tables[1]["z"]))
    tables[1]["log_mass"][luminous], tables[1]["log_mass_err"][luminous] = 8.1, 0.05
    wrong = xcore.fit_accretion(replace(mock, catalogues=tables).surveys(), **QUICK)
    assert list(map(tuple, wrong.outliers)) == [("medium", luminous + 1), ("wide", brightest + 1)]
    assert not len(fit.outliers)
    shifts = np.log(wrong.density.median / fit.density.median) / np.log(fit.density.draws).std(0)
    assert np.abs(shifts[fit.density.constrained]).max() < 0.5


def test_an_all_sky_survey_gets_bins_that_it_fills():
    mock = LONG["CASES"]["all_sky"](0)
    assert assert_phi_is_right(mock, 4).bins.z_edges[1] < 0.2
    wide = xcore.fit_xlf(mock.surveys(), z_bins=[0, 0.5, 1], **QUICK)
    assert wide.density.status[0, 5:7].tolist() == ["extrapolated"] * 2


def test_a_deep_field_with_only_its_area_is_refused_or_cut(mock):
    table, field = mock.catalogues[1], mock.fields[1]
    with pytest.raises(xcore.InputError, match="too faint for that"):
        xcore.read_survey(table, band=field.band, total_area=field.area)
    survey = xcore.read_survey(table, band=field.band, total_area=field.area, complete_above=5e-15)
    fit = xcore.fit_xlf(survey, z_bins=Z_BINS, **QUICK)
    assert_right(fit.density, mock.truth.luminosity_function(fit.bins), 10)


def test_a_shallow_survey_with_only_its_area_has_the_errors_of_its_counts():
    field = replace(FIELDS[3], area=10_000)
    mock = simulate_surveys(fields=[field])
    survey = xcore.read_survey(mock.catalogues[0], band=field.band, total_area=field.area)
    fit = xcore.fit_xlf(survey, z_bins=[0, 0.1, 0.5, 1, 6], **QUICK)
    covered, _, pulls = LONG["scores"](fit.density, mock.truth.luminosity_function(fit.bins))
    assert len(pulls) >= 10
    assert covered.mean() >= 0.8


def test_shared_sky_counts_once(mock):
    twice = flaws.with_overlap(mock).surveys()
    once = as_surveys(twice)
    assert sum(map(len, once)) == pytest.approx(sum(map(len, mock.catalogues)), abs=5)
    areas = [survey.area_curve.area[-1] for survey in once[1:3]]
    assert sum(areas) == pytest.approx(mock.fields[1].area, rel=0.04)
    assert list(map(len, as_surveys(once))) == list(map(len, once))
    # Other sources on the same sky share nothing, and a catalogue within another adds nothing.
    other = flaws.with_overlap(mock, seed=1).surveys()[2]
    assert list(map(len, as_surveys([twice[1], other]))) == [len(twice[1]), len(other)]
    bright = twice[1].among(twice[1].fluxes.flux > 1e-14)
    assert [len(survey) for survey in as_surveys([bright, twice[1]])] == [len(twice[1])]


def test_cosmic_variance_is_that_of_a_power_law_of_correlations():
    """By pairs of random points in a pencil beam, with ξ = (r / 8.5 Mpc)^−1.8."""
    rng, cosmology, edges = np.random.default_rng(0), xcore.Cosmology(), np.array([0.9, 1.1])
    near, far = cosmology.comoving_distance(edges)
    gaps = np.hypot(*np.diff(rng.random((2, 100_000, 2)))[..., 0]) * np.deg2rad(0.4) * near
    along = np.geomspace(1e-3, far - near, 200)
    pairs = (np.hypot(gaps[:2000, None], along) / 8.5) ** -1.8 * 2 * (1 - along / (far - near))
    sigma = np.sqrt(np.trapezoid(pairs, along).mean() / (far - near))
    assert np.sqrt(cosmic_variance([0.16], edges, cosmology)) == pytest.approx(sigma, rel=0.2)


def test_small_fields_have_wider_intervals():
    mock = simulate_surveys(fields=[replace(FIELDS[0], tabulated=False)], clustered=True)
    fit = assert_phi_is_right(mock, 12, z_bins=Z_BINS)
    counting = xcore.fit_xlf(mock.surveys(), z_bins=Z_BINS, cosmic_variance=False, **QUICK)
    ours, bare = (np.log(f.space_density([42, 44]).draws[:, 1]).var() for f in (fit, counting))
    assert 0.07 < np.sqrt(ours - bare) < 0.2
