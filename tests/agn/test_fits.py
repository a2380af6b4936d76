import pickle
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure
from scipy import stats

import xcore
from xcore.agn import Assumptions, fit_parametric
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW, LADE
from xcore.physics.relations import Relation
from xcore.simulate.agn import FIELDS, simulate_surveys

NONE = xcore.Assumptions(absorption="none")


def pulls(estimate, truth):
    logs = np.log10(estimate.draws)
    return ((np.median(logs, axis=0) - np.log10(truth + 1e-99)) / logs.std(axis=0))[
        estimate.constrained
    ]


def assert_standard_normal(values, least):
    assert len(values) >= least
    assert abs(values.mean()) < 3 / np.sqrt(len(values))
    assert values.std() < 1 + 3 / np.sqrt(2 * len(values))


def test_the_injected_distribution_comes_back(mock, fit):
    assert fit.diagnostics.converged
    assert not fit.warnings
    assert_standard_normal(pulls(fit.density, mock.truth.cell_means()), 35)
    assert not fit.density.constrained[:, :4].any()
    np.testing.assert_allclose(
        np.median(fit.draws[:, :, 0] @ fit.grid.widths, axis=0), 1, atol=0.01
    )


def test_the_binned_and_reconstructed_luminosity_functions_match_the_truth(mock, fit, xlf):
    truth = mock.truth.luminosity_function(xlf.bins)
    assert_standard_normal(pulls(xlf.density, truth), 30)
    rebuilt = fit.luminosity_function()
    both = rebuilt.constrained & xlf.density.constrained
    assert abs(np.median(np.log10(rebuilt.median / xlf.density.median)[both])) < 0.03


def test_constant_cells_fall_short_of_a_smooth_truth(mock, surveys):
    xlf = xcore.fit_xlf(surveys, within_cells="constant", assumptions=NONE)
    assert pulls(xlf.density, mock.truth.luminosity_function(xlf.bins)).mean() < -1
    fit = xcore.fit_accretion(surveys, within_cells="constant", assumptions=NONE)
    assert pulls(fit.density, mock.truth.cell_means()).mean() < -0.5


def test_the_shape_within_cells_is_the_truths(mock, fit):
    """Between λ = 0.03 and 1 at z = 1 to 1.5, where P falls by up to a factor of 9 in a cell."""
    centres = (fit.fine_edges[1:] + fit.fine_edges[:-1]) / 2
    steep = np.abs(centres + 0.75) < 0.75
    truth = mock.truth.density(centres[steep], 1.25).reshape(3, -1)
    profile = fit.profile[2, 0, steep].reshape(truth.shape)
    np.testing.assert_allclose(profile.mean(axis=1), 1)
    np.testing.assert_allclose(profile, truth / truth.mean(axis=1, keepdims=True), rtol=0.25)


def test_galaxies_and_detections_give_one_distribution():
    """G17 Fig. 22. Both see the same photons, so they must agree within their 0.1 dex errors."""
    offsets, overlap = runpy.run_path(str(Path(__file__).with_name("universe.py")))["differences"](
        0
    )
    assert len(offsets) >= 20
    assert overlap.all()
    assert abs(offsets.mean()) < 0.05
    assert offsets.std() < 0.1


def test_draws_for_arviz(fit):
    pytest.importorskip("arviz")
    draws = fit.to_arviz()["p"]
    assert draws.shape == (4, len(fit.draws) // 4, 7, 17)
    np.testing.assert_array_equal(draws[0, 1], fit.density.draws[1])


def test_counting_sources_gives_the_gamma_posterior(quadrature):
    """With exact fluxes, one area and a log-uniform prior, φ V is Gamma(N) in each cell."""
    rng, count = np.random.default_rng(0), 40
    z, log_lx = rng.uniform(0.5, 1, count), rng.uniform(44, 44.5, count)
    table = {"z": z, "flux": 10 ** (log_lx - quadrature["log_lx_per_flux"](z))}
    survey = xcore.read_survey(
        table, {"flux": [1e-15, 1e-10], "area": [2, 2]}, band=(0.5, 2), area_flux="true"
    )
    options = {"within_cells": "constant", "prior": "independent", "ess": 1000}
    options["cosmic_variance"] = False
    draws = xcore.fit_xlf(
        survey, z_bins=[0.5, 1], lx_bins=[44, 44.5], assumptions=NONE, **options
    ).density.draws
    volume = np.diff(quadrature["UNIVERSE"].comoving_volume([0.5, 1]).value)[0] * 2 / 41252.96
    levels = [0.05, 0.5, 0.95]
    np.testing.assert_allclose(
        np.quantile(draws, levels) * volume / 2, stats.gamma.ppf(levels, count), rtol=0.03
    )


def test_sources_without_masses_or_redshifts_keep_the_normalisation():
    mock = simulate_surveys(seed=0, no_mass=0.5, no_redshift=0.2)
    assert_standard_normal(
        pulls(
            xcore.fit_accretion(mock.surveys(), assumptions=NONE).density, mock.truth.cell_means()
        ),
        25,
    )


def test_catalogue_fluxes_with_a_sharp_limit_are_freed_of_eddington_bias():
    """A cut at 3.5σ in measured flux, on a catalogue that goes far deeper."""
    rng, field = np.random.default_rng(0), replace(FIELDS[0], area=6.0, tabulated=False)
    mock = simulate_surveys(seed=0, fields=[field])
    (table,), error = mock.catalogues, 1e-15
    per_luminosity = xcore.Spectrum(band=field.band).flux_per_luminosity(
        table["true_z"], xcore.Cosmology()
    )
    table["flux"], table["flux_err"] = (
        rng.normal(10 ** table["true_log_lx"] * per_luminosity, error),
        error,
    )
    table = table[table["flux"] > 3.5 * error]["flux", "flux_err", "z", "z_err"]
    curve = {"flux": [3.5 * error, 1e-9], "area": [field.area] * 2}
    fit = xcore.fit_xlf(xcore.read_survey(table, curve, band=field.band), assumptions=NONE)
    assert not fit.warnings
    assert_standard_normal(pulls(fit.density, mock.truth.luminosity_function(fit.bins)), 20)


def test_a_catalogue_that_stops_above_its_area_curve_keeps_its_faint_end(mock):
    field, table = mock.fields[1], mock.catalogues[1]["true_z", "true_log_lx"]
    conversion = xcore.Spectrum(band=field.band).flux_per_luminosity(
        table["true_z"], xcore.Cosmology()
    )
    table["flux"], table["z"] = 10 ** table["true_log_lx"] * conversion, table["true_z"]
    fit = xcore.fit_xlf(
        xcore.read_survey(table[table["flux"] > 4e-15], field.area_curve(), band=field.band),
        assumptions=NONE,
    )
    assert fit.census[0]["log_flux_min"] == pytest.approx(np.log10(4e-15), abs=0.01)
    assert_standard_normal(pulls(fit.density, mock.truth.luminosity_function(fit.bins)), 15)


def test_a_users_bins_are_those_of_the_whole_fit(surveys, fit):
    part = xcore.fit_accretion(
        surveys, z_bins=[0.5, 1, 1.5], lambda_bins=[-2, -1.5, -1, -0.5], assumptions=NONE
    )
    assert len(part.to_table()) == 6
    np.testing.assert_allclose(part.density.median, fit.density.median[1:3, 9:12], rtol=0.05)


def test_mass_bins_recover_one_distribution(mock, surveys):
    fit = xcore.fit_accretion(surveys, mass_bins=[8, 10.5, 13], assumptions=NONE)
    assert_standard_normal(pulls(fit.density, mock.truth.cell_means()[:, None]), 55)


def test_a_wrong_area_is_pointed_out(mock, surveys):
    field = replace(mock.fields[2], area=3 * mock.fields[2].area)
    wrong = xcore.read_survey(mock.catalogues[2], field.area_curve(), band=field.band, name="odd")
    assert any(
        "'odd' has" in w
        for w in xcore.fit_accretion([*surveys[:2], wrong], assumptions=NONE).warnings
    )


def medium(mock, kept):
    field = mock.fields[1]
    return xcore.read_survey(mock.catalogues[1][kept], field.area_curve(), band=field.band)


def test_a_mass_limited_catalogue_constrains_only_the_masses_that_it_covers():
    mock = simulate_surveys(seed=0, mass_error=0, no_mass=0)
    survey = medium(mock, mock.catalogues[1]["log_mass"] > 10)
    for whole in (
        xcore.fit_accretion(survey, assumptions=NONE),
        xcore.fit_xlf(survey, assumptions=NONE),
    ):
        assert not whole.constrained.any()
        assert "below log M = 10" in whole.warnings[-1]
    part = xcore.fit_accretion(survey, mass_bins=[10, 13], assumptions=NONE)
    assert not part.warnings
    assert_standard_normal(pulls(part.density, mock.truth.cell_means()[:, None]), 20)


def test_a_bin_that_a_redshift_cut_runs_through_is_not_constrained(mock):
    survey = medium(mock, mock.catalogues[1]["z"] < 1.3)
    fit = xcore.fit_xlf(survey, assumptions=NONE)
    assert fit.constrained.any(axis=(1, 2)).tolist() == [True] * 2 + [False] * 5
    assert "above z = 1." in fit.warnings[-1]
    ended = xcore.fit_xlf(survey, z_bins=[0.5, 1, 1.3], assumptions=NONE)
    assert not ended.warnings
    assert ended.grid.z_edges[-1] == 1.3


def test_a_sample_of_distant_sources_constrains_only_the_bins_that_it_fills(mock):
    survey = medium(mock, mock.catalogues[1]["z"] > 1.25)
    fit = xcore.fit_xlf(survey, ess=100, assumptions=NONE)
    assert fit.constrained.any(axis=(1, 2)).tolist()[:5] == [False] * 3 + [True] * 2
    (warning,) = fit.warnings
    assert "below z = 1.25" in warning
    started = xcore.fit_xlf(survey, z_bins=[1.25, 2, 3], assumptions=NONE)
    assert not started.warnings
    assert_standard_normal(pulls(started.density, mock.truth.luminosity_function(started.bins)), 8)


def test_a_catalogue_that_was_cleaned_by_luminosity_constrains_only_brighter_cells(mock, surveys):
    survey = medium(mock, ~(surveys[1].log_lx(xcore.Cosmology()) < 42.5))
    fit, xlf = (
        xcore.fit_accretion(survey, assumptions=NONE),
        xcore.fit_xlf(survey, ess=100, assumptions=NONE),
    )
    assert "below log L_X = 42.5" in fit.warnings[-1]
    assert xlf.constrained[0, 0, 4:6].tolist() == [False, True]
    assert not fit.constrained[0, 0, :11].any()
    assert_standard_normal(pulls(fit.density, mock.truth.cell_means()), 15)


def test_a_handful_of_sources_constrain_little(catalogue, curve):
    few = xcore.read_survey(
        {name: values[:2] for name, values in catalogue.items()}, curve, band=(0.5, 2)
    )
    for fit in (xcore.fit_accretion(few, assumptions=NONE), xcore.fit_xlf(few, assumptions=NONE)):
        assert not fit.to_table()["constrained"].any()


def test_results_depend_on_the_seed_alone(surveys, fit):
    np.testing.assert_array_equal(
        xcore.fit_accretion(surveys, jobs=1, assumptions=NONE).draws, fit.draws
    )


def test_results_read_back_whole(tmp_path, fit, xlf):
    for result in (fit, xlf):
        result.write(tmp_path / "fit.fits")
        for again in (xcore.read_result(tmp_path / "fit.fits"), pickle.loads(pickle.dumps(result))):
            assert again.summary() == result.summary()
            assert (again.to_table() == result.to_table()).all()
            np.testing.assert_array_equal(again.space_density().draws, result.space_density().draws)


def test_every_result_shows_itself(tmp_path, reference, surveys, fit, xlf):
    parametric = xcore.read_result(reference / "format-1" / "parametric.fits")
    estimates = [fit.mean_lambda(), fit.median_mass(), fit.mass_luminosity_density([10], [43, 44])]
    for result in (fit, xlf, parametric, surveys[0].area_curve, *estimates):
        ax = Figure().subplots()
        assert result.plot(ax) is ax
        assert ax.get_xlabel()
        assert ax.get_ylabel()
        assert any(np.isfinite(line.get_ydata()).any() for line in ax.lines)
        assert result.to_table().colnames[0] in result._repr_html_()
        assert max(map(len, repr(result).splitlines())) < 100
    estimates[1].write(tmp_path / "mass.ecsv")
    assert (Table.read(tmp_path / "mass.ecsv") == estimates[1].to_table()).all()
    drawn = parametric.plot(Figure().subplots(), z=1).lines[0]
    medians = np.median(parametric.log_density(drawn.get_xdata(), 1), axis=0)
    np.testing.assert_allclose(drawn.get_ydata(), medians, atol=0.01)
    assert np.isnan(fit.ln_evidence)
    assert parametric.ln_evidence == parametric.diagnostics.ln_evidence


def test_a_parametric_distribution_comes_back(tmp_path):
    def model(log_a, gamma1, p1, *, log_lambda, z):
        values = BROKEN_POWER_LAW.with_values(log_a=log_a, gamma1=gamma1, p1=p1)
        return values(log_lambda=log_lambda, z=z)

    bounds = {"log_a": (-5, -2), "gamma1": (0, 1), "p1": (0, 6)}
    surveys = simulate_surveys(seed=0, scale=0.3).surveys()
    fit = fit_parametric(
        surveys, Relation("mine", model, (-4.0, 0.8, 1.0), bounds), assumptions=NONE
    )
    table = fit.to_table()
    truth = [BROKEN_POWER_LAW[name] for name in bounds]
    assert (np.abs(table["value"] - truth) < 3.5 * table["error"]).all()
    assert table["constrained"].all()
    assert f"gamma1 = {table['value'][1]:.3f} ±" in repr(fit)
    fit.write(tmp_path / "fit.fits")
    assert (xcore.read_result(tmp_path / "fit.fits").to_table() == table).all()


def test_a_parametric_amplitude_and_its_evidence_are_exact(quadrature):
    """With only the amplitude free, the expected number of sources is Gamma(N)."""
    rng, count = np.random.default_rng(0), 50
    z, log_lx = rng.uniform(0.5, 2, count), rng.uniform(43.5, 44.5, count)
    table = {"z": z, "flux": 10 ** (log_lx - quadrature["log_lx_per_flux"](z))}
    survey = xcore.read_survey(
        table, {"flux": [5e-16, 1e-10], "area": [0.05] * 2}, band=(0.5, 2), area_flux="true"
    )

    def scaled(offset, *, log_lx, z):
        return offset + LADE(log_lx=log_lx, z=z)

    options = {
        "assumptions": Assumptions(absorption="none", normal_galaxies="none"),
        "live_points": 400,
        "cosmic_variance": False,
    }
    narrow, wide = (
        fit_parametric(survey, Relation("scaled", scaled, (0.0,), {"offset": (-b, b)}), **options)
        for b in (1, 8)
    )
    zs, log_flux = np.arange(0.005, 6, 0.01)[:, None], np.arange(np.log10(5e-16) + 0.005, -8, 0.01)
    phi = 10 ** LADE(log_lx=log_flux + quadrature["log_lx_per_flux"](zs), z=zs)
    volumes = (
        quadrature["UNIVERSE"].differential_comoving_volume(zs).value * 0.05 * np.deg2rad(1) ** 2
    )
    expected = 10 ** narrow.draws[:, 0] * (phi * volumes).sum() * 1e-4
    assert expected.mean() == pytest.approx(count, rel=0.025)
    assert expected.std() == pytest.approx(np.sqrt(count), rel=0.1)
    assert narrow.diagnostics.ln_evidence - wide.diagnostics.ln_evidence == pytest.approx(
        np.log(8), abs=0.15
    )


def test_the_commands(tmp_path, mock, fit, xlf, xcore_command):
    path = mock.write(tmp_path)
    path.write_text(path.read_text().replace('name = "wide"', 'name = "<b>$\\\\x$"'))
    for name, library in (("accretion", fit), ("xlf", xlf)):
        code, printed = xcore_command(
            name,
            path,
            "--out",
            tmp_path / name,
            "--absorption",
            "none",
            *["--pdf"] * (name == "xlf"),
        )
        assert code == 0, printed
        table = Table.read(tmp_path / name / f"{name}.ecsv")
        assert (table == library.to_table()).all()
        page = (tmp_path / name / "report.html").read_text()
        assert "&lt;b&gt;$" in page
        assert "<b>" not in page
    assert table.colnames[:8] == [
        "z_min",
        "z_max",
        "log_lx_min",
        "log_lx_max",
        "phi_05",
        "phi_50",
        "phi_95",
        "constrained",
    ]
    code, printed = xcore_command("xlf", path, "--out", tmp_path / "accretion")
    assert code == 2
    assert "--overwrite" in printed
    assert (tmp_path / "xlf" / "figures" / "xlf.pdf").is_file()
    bad = ("--out", tmp_path / "accretion", "--overwrite", "--z-bins", "1,0")
    assert xcore_command("xlf", path, *bad)[0] == 2
    page = (tmp_path / "accretion" / "report.html").read_text()
    assert all(f"Fig. {n}" in page for n in (1, 2, 4, *range(7, 21), 23, 24))
    duty = Table.read(tmp_path / "accretion" / "derived" / "duty_cycle.ecsv")
    np.testing.assert_array_equal(
        duty[duty["log_lx_min"] == 42]["duty_50"], fit.duty_cycle().median.ravel()
    )
