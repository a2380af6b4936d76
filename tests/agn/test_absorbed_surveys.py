import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import xcore
from xcore.agn import fitting
from xcore.agn.obscured.tilts import Tilts
from xcore.errors import InputError
from xcore.physics.gas.columns import TILT_WIDTHS
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW
from xcore.response.sources.expected import Population

SKY = runpy.run_path(str(Path(__file__).with_name("xspec_sky.py")))
NONE = xcore.Assumptions(absorption="none")
QUICK = {"z_bins": [0, 0.5, 1, 2, 6], "ess": 100}


def simulated(sky, band, **options):
    return SKY["simulated"](0, SKY["SKIES"][sky], band, **options)


def scores(fit, truth):
    """The bias in dex and the coverage, over the constrained cells."""
    values = (
        truth.cell_means(fit.bins) if fit.bins.with_mass else truth.luminosity_function(fit.bins)
    )
    (low, median, high), values = fit.density.band[:, firm := fit.density.constrained], values[firm]
    assert firm.sum() >= 12
    return np.log10(median / values).mean(), np.mean((low < values) & (values < high))


@pytest.fixture(scope="module")
def soft():
    return simulated("aird", "soft")


@pytest.fixture(scope="module")
def soft_xlf(soft):
    return xcore.fit_xlf(soft.surveys(), **QUICK)


@pytest.fixture(scope="module")
def paired():
    return simulated("half", "soft", second=True, reflection=0)


def absorbed(quadrature, model):
    grid, given = quadrature["MODELS"][model]
    return grid, xcore.Assumptions(mass_function=given.psi, accretion_rate=given.accretion_rate)


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("spectroscopic", "luminosity"),
        ("spectroscopic", "options"),
        ("measured background", "default"),
    ],
)
def test_absorbed_integrals_match_quadrature(quadrature, case, model):
    truth, values, errors = quadrature["compare"](
        quadrature["cases"]()[case], *absorbed(quadrature, model)
    )
    # The kernel holds the prior's shares in a table, which is good to 1 %.
    allowed = 4.5 * np.sqrt((errors**2).mean(axis=0) / len(values)) + 0.015 * truth
    assert (np.abs(values.mean(axis=0) - truth) < allowed).all()


def test_absorbed_expected_counts_match_quadrature(quadrature):
    grid, assumptions = absorbed(quadrature, "luminosity")
    curve = {"flux": [1e-15, 3e-15, 1e-14, 1e-11], "area": [0.01, 0.02, 0.05, 0.05]}
    survey = xcore.read_survey({"flux": [2e-15], "z": [1.0]}, curve, band=(0.5, 2))
    grid = replace(grid, z_edges=np.array([0.5, 1, 2]))
    reach = Population(grid, assumptions).expected([survey])[0][0]
    log_flux, z = np.arange(-15 + 0.005, -8, 0.01), np.arange(0.5125, 2, 0.025)
    area = np.interp(log_flux, np.log10(curve["flux"]), curve["area"]) * np.deg2rad(1) ** 2
    truth = quadrature["one_row"](grid, assumptions, (z, 0.025), (log_flux, 0.01 * area), None)[:-1]
    seen = truth > 2e-3 * truth.max()
    np.testing.assert_allclose(reach[seen], truth[seen], rtol=0.02)


def test_either_band_gives_intrinsic_densities_and_the_soft_one_less_surely(soft, soft_xlf):
    hard = simulated("aird", "hard")
    fits = [xcore.fit_accretion(mock.surveys(), **QUICK) for mock in (soft, hard)]
    for fit in (*fits, soft_xlf):
        bias, coverage = scores(fit, soft.truth)
        assert abs(bias) < 0.1
        assert coverage >= 0.8
    assert (
        scores(xcore.fit_accretion(soft.surveys(), assumptions=NONE, **QUICK), soft.truth)[0] < -0.2
    )
    widths = [np.log(fit.space_density([43.5, 44.5]).draws[:, 0]).std() for fit in fits]
    assert widths[0] > 1.5 * widths[1]


@pytest.mark.parametrize("reflection", [0, 2])
def test_a_hard_bands_intervals_hold_whatever_the_reflection(reflection):
    mock = simulated("aird", "hard", reflection=reflection)
    bias, coverage = scores(xcore.fit_xlf(mock.surveys(), **QUICK), mock.truth)
    assert abs(bias) < 0.13
    assert coverage >= 0.8


def test_one_band_does_not_measure_n_h(soft_xlf):
    np.testing.assert_allclose(soft_xlf.tilts.std(axis=0), TILT_WIDTHS, rtol=0.15)
    assert soft_xlf.obscured_fraction(43.5, 1).reason == "one band cannot measure N_H"
    assert "obscured_50" not in soft_xlf.to_table().colnames


def test_draws_move_with_their_tilts_as_a_fit_at_those_tilts_does(soft, soft_xlf, monkeypatch):
    units = np.array([1.2, 0, 0.5, 0.8, -0.5, 0, -1])
    fixed = Tilts(units * [*TILT_WIDTHS, 1], np.zeros((7, 7)))
    monkeypatch.setattr(fitting, "fitted_tilts", lambda *_: fixed)
    refitted = np.log10(xcore.fit_xlf(soft.surveys(), **QUICK).density.draws[:, 1:3, 5:8])
    drawn = np.c_[soft_xlf.tilts / TILT_WIDTHS, soft_xlf.reflections]
    logs = np.log10(soft_xlf.density.draws[:, 1:3, 5:8]).reshape(len(drawn), -1)
    terms = np.linalg.lstsq(np.c_[np.ones(len(drawn)), drawn, drawn**2], logs)[0]
    assert (refitted.mean(axis=0).ravel() - terms[0]).mean() > 0.1
    np.testing.assert_allclose(
        np.r_[1, units, units**2] @ terms, refitted.mean(0).ravel(), atol=0.05
    )


def test_a_law_is_intrinsic_and_its_form_does_not_measure_n_h(soft):
    def model(log_a, *, log_lambda, z):
        return BROKEN_POWER_LAW.with_values(log_a=log_a)(log_lambda=log_lambda, z=z)

    law = xcore.Relation("level", model, (-3.0,), {"log_a": (-4, -2)})
    fit = xcore.fit_parametric(soft.surveys(), law, ess=300)
    low, median, high = fit["log_a"].band
    assert low < BROKEN_POWER_LAW["log_a"] < high
    assert abs(median - BROKEN_POWER_LAW["log_a"]) < 0.1
    assert high - low > 0.15  # counting 3,000 sources alone gives 0.03
    assert fit.to_table().meta["absorption"] == "ueda14"


def test_totals_with_compton_thick_agn_are_apart(soft):
    """With as many thick AGN as 0.3 of the thin at every luminosity, taken as known."""
    shares = {"log_nh_min": [20, 22, 24], "log_nh_max": [22, 24, 26], "share": [0.4, 0.6, 0.3]}
    known = replace(xcore.Assumptions(absorption=shares).absorption, uncertainty=0)
    assumptions = xcore.Assumptions(absorption=known)
    fit = xcore.fit_accretion(soft.surveys()[1], assumptions=assumptions, **QUICK)
    for method in (fit.space_density, fit.luminosity_function, fit.duty_cycle):
        thin, whole = method(), method(with_thick=True)
        assert whole.name == f"{thin.name}_with_thick"
        np.testing.assert_allclose(whole.draws, np.minimum(1.3 * thin.draws, 1), rtol=0.01)
    assert "Compton-thick" in whole.plot(Figure().subplots()).get_ylabel()


def test_a_cut_in_luminosity_does_not_lower_the_cells_above_it(soft, soft_xlf):
    surveys = [
        xcore.read_survey(
            table[~(survey.log_lx(xcore.Cosmology()) < 42.9)], field.area_curve(), **field.keys
        )
        for survey, table, field in zip(soft.surveys(), soft.catalogues, soft.fields, strict=True)
    ]
    fit = xcore.fit_xlf(surveys, **QUICK)
    assert not fit.density.constrained[:2, 4].any()
    assert abs(np.log10(fit.density.median / soft_xlf.density.median)[1, 5:7].mean()) < 0.07


def assert_half_the_prior(fit):
    obscured = fit.obscured_fraction([43.5, 44], [0.7, 1.5])
    truth = SKY["SKIES"]["half"](np.array([43.5, 44]), np.array([[0.7], [1.5]]))[0]
    assert obscured.constrained.all()
    np.testing.assert_allclose(obscured.median, truth, atol=0.08)


def test_two_bands_correct_a_wrong_prior(tmp_path, paired, xcore_command):
    path = paired.write(tmp_path)
    arguments = "xlf", path, "--out", tmp_path / "out", "--z-bins", "0,0.5,1,2,6", "--ess", 100
    code, printed = xcore_command(*arguments)
    assert (code, "that have two bands" in " ".join(printed.split())) == (0, True)
    fit, table = xcore.read_result(tmp_path / "out/xlf.fits"), Table.read(tmp_path / "out/xlf.ecsv")
    assert_half_the_prior(fit)
    bias, coverage = scores(fit, paired.truth)
    assert abs(bias) < 0.06
    assert coverage >= 0.8
    np.testing.assert_array_equal(table["obscured_50"], fit.to_table()["obscured_50"])
    assert set(table["obscured_status"][table["log_lx_max"] < 42]) == {"extrapolated"}
    assert (table.meta["absorption"], table.meta["arf"]) == ("ueda14", "chandra, chandra, xmm")
    assert (tmp_path / "out/figures/obscured_fraction.png").is_file()
    code, printed = xcore_command(*arguments, "--absorption", "none")
    assert (code, "--overwrite" in printed) == (2, True)


def test_a_second_band_may_be_fluxes_and_upper_limits(paired):
    surveys = []
    for table, field in zip(paired.catalogues, paired.fields, strict=True):
        gain = table["exposure"] * table["eef"] / table["second_ecf"]
        flux = (table["second_counts"] - table["second_background"]) / gain
        limit = (9 + np.sqrt(81 + 36 * table["second_background"])) / 2 / gain
        columns = {"second_flux": np.where(flux > limit, flux, np.nan), "second_flux_limit": limit}
        columns["second_flux_err"] = np.sqrt(table["second_counts"]) / gain
        first = {name: table[name] for name in table.colnames if not name.startswith("second")}
        surveys.append(xcore.read_survey(first | columns, field.area_curve(), **field.keys))
    assert_half_the_prior(xcore.fit_accretion(surveys, **QUICK))


HARD = {"second_band": (2, 7)}
COUNTED = {"second_counts": 5, "second_background": 1.0, "exposure": 1e5, "eef": 0.7}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"second_flux": 1e-14}, {"second_band": (0.5, 7)}, "shares its photons"),
        ({}, HARD, "needs a column 'second_counts' or 'second_flux'"),
        ({"second_flux": np.nan}, HARD, "second_flux_limit"),
        ({"second_flux": -14.0}, HARD, "fainter or brighter"),
        ({"second_flux": 1e-14}, {"second_ecf": 2e-11}, "give second_band too"),
        ({"second_flux": 1e-14}, HARD | {"arf": "0.4:100,2.2"}, "Give second_arf"),
        (COUNTED | {"ecf": 6e-12}, HARD, "own flux per count rate"),
        ({"second_counts": 5, "second_ecf": 2e-11, "background": 1}, HARD, "'second_background'"),
        (COUNTED | {"second_counts": np.nan}, HARD | {"second_ecf": 2e-11}, "at every source"),
        ({}, {"arf": "rosat"}, "an ARF file that exists"),
    ],
)
def test_a_second_band_or_an_area_that_would_mislead_is_refused(
    catalogue, curve, columns, options, message
):
    catalogue |= {name: np.full(30, value) for name, value in columns.items()}
    with pytest.raises(InputError, match=message):
        xcore.read_survey(catalogue, curve, band=(0.5, 2), **options)


def test_a_surveys_own_arf_comes_before_the_commands(tmp_path, soft):
    path = soft.write(tmp_path)
    path.write_text(path.read_text().replace('arf = "xmm"\n', ""))
    assert [s.spectrum.arf for s in xcore.read_surveys(path, arf="erosita")] == [
        "chandra",
        "chandra",
        "erosita",
    ]


def test_a_result_that_records_no_absorption_assumed_none(reference):
    fit = xcore.read_result(reference / "format-1" / "xlf.fits")
    assert fit.to_table().meta["absorption"] == "none"
    with pytest.raises(InputError, match="assumed no absorption"):
        fit.space_density(with_thick=True)


def test_cosmos_gives_one_luminosity_function_in_both_bands(public_data):
    cosmos = runpy.run_path(str(Path(__file__).with_name("cosmos_bands.py")))
    offsets = cosmos["offsets"](public_data, cosmos["read_xmm"])[0]
    assert offsets.shape[1] >= 10
    assert np.abs(np.median(offsets, axis=1)).max() < 0.15
