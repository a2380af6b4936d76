from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import xcore
from xcore import InputError
from xcore.agn import Assumptions
from xcore.data.assumptions import read_mass_function
from xcore.data.surveys.area import AreaCurve, read_area_curve
from xcore.data.surveys.catalogues.plausibility import doubtful_excess
from xcore.io.mass_maps import MassMaps

BAND = (0.5, 2.0)


@pytest.mark.parametrize(
    "text",
    [
        "1e-15 0\n1e-14 2\n1e-12 2\n",
        "# From a paper, Fig. 5\n-15\t0.\n-14   2\n-12\t2\n",
        "# logflux  area(deg2)\n-15 0\n-14 2\n-12 2\n",
        "AREA,Flux\n0,1e-15\n2,1e-14\n2,1e-12\n",
        "log_flux area_arcmin2\n-15 0\n-14 7200\n-12 7200\n",
        "# sky coverage\n1e-15 0\n1e-14 2\n1e-12 2\n",
    ],
)
def test_area_curves_as_users_save_them(tmp_path, text):
    (tmp_path / "area.dat").write_text(text)
    curve = read_area_curve(tmp_path / "area.dat")
    np.testing.assert_allclose(curve.log_flux, [-15, -14, -12])
    np.testing.assert_allclose(curve.area, [0, 2, 2])


def test_area_curves_convert_their_units():
    table = Table(
        {"flux": [1e-18, 1e-17], "area": [1800.0, 3600]}, units={"flux": "W/m2", "area": "arcmin2"}
    )
    assert read_area_curve(table)(-14.5) == pytest.approx(0.75)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=8), st.floats(0.001, 0.5))
def test_step_means_keep_the_integral(steps, spacing):
    curve = AreaCurve(-15 + spacing * np.arange(len(steps)), np.cumsum(steps))
    total = np.trapezoid(curve.area, curve.log_flux) + curve.area[-1] * (-10 - curve.log_flux[-1])
    assert curve.step_means(np.arange(-15.95, -10, 0.1)).sum() * 0.1 == pytest.approx(
        total, abs=1e-9
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, a: (a, f), "is not a flux"),
        (lambda f, a: (f * 1e14, a), "is not a flux"),
        (lambda f, a: (f[::-1], a[::-1]), "out of order"),
        (lambda f, a: (f, a[::-1]), "falls as the flux rises"),
        (lambda f, a: (f / 1000, a), "half its area at"),
        (lambda f, a: (f, a * 3600), "may be in arcmin²"),
        (lambda f, a: (f, a / 3283), "may be in steradians"),
        (lambda f, a: (f, a / a.max() * 100), "rises to 100, so it may be a share"),
        (lambda f, a: (f, a * 3600**2), "whole sky"),
        (lambda f, a: (f, a - 1), "negative"),
        (lambda f, a: (f, 0 * a), "some area above zero"),
        (lambda f, a: (f * 10, a), r"fainter than the survey can detect.*row \d"),
        (lambda f, a: (f[:3] / 2, a[:3]), "brighter than the area curve"),
    ],
)
def test_bad_area_curves(catalogue, curve, change, message):
    flux, area = change(curve["flux"], curve["area"])
    with pytest.raises(InputError, match=message):
        xcore.read_survey(catalogue, {"flux": flux, "area": area}, band=BAND)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("flux", np.nan, "blank"),
        ("flux", 3.2, "brighter than any"),
        ("z", -1.0, "not a redshift"),
        ("z", 0.0, "stars"),
        ("log_mass", 3e10, "not a log mass"),
        ("z_err", -0.1, "not an error"),
        ("flux_err", 0.3, "implausible"),
    ],
)
def test_bad_sources_are_named(catalogue, curve, column, value, message):
    catalogue.setdefault(column, np.zeros(30))[4] = value
    with pytest.raises(InputError, match=f"column '{column}'.*row 5") as caught:
        xcore.read_survey(catalogue, curve, band=BAND)
    assert message in str(caught.value)


def test_a_misnamed_mass_column_is_not_marginalised_away(catalogue, curve):
    catalogue["logmass"] = catalogue.pop("log_mass")
    with pytest.raises(InputError, match="No source has both"):
        xcore.fit_accretion(xcore.read_survey(catalogue, curve, band=BAND))
    survey = xcore.read_survey(catalogue, curve, band=BAND, columns={"log_mass": "logmass"})
    np.testing.assert_array_equal(survey.hosts.log_mass.value, catalogue["logmass"])


def test_redshift_pdfs(catalogue, curve):
    grid = np.linspace(0, 4, 81)
    pdfs = 7 * np.exp(-0.5 * ((grid - 1.5) / 0.2) ** 2) * np.ones((30, 1))
    pdfs[1], pdfs[2] = np.nan, 0
    table = Table({**catalogue, "z_pdf": pdfs}, meta={"z_grid": grid.tolist()})
    with pytest.raises(InputError, match="'z_pdf' sums to zero in row 3"):
        xcore.read_survey(table, curve, band=BAND)
    table["z_err"] = np.where(np.arange(30) == 2, 0.0, np.nan)
    z = xcore.read_survey(table, curve, band=BAND).hosts.z
    np.testing.assert_allclose(z.value[:3], [1.5, *catalogue["z"][1:3]], rtol=1e-5)
    np.testing.assert_allclose(z.above[:3], [0.2, 0, 0], atol=1e-4)
    table["z_prior"] = np.exp(-5 * grid) * np.ones((30, 1))
    assert xcore.read_survey(table, curve, band=BAND).hosts.z.value[0] == pytest.approx(1.7, 1e-4)
    table.meta.clear()
    with pytest.raises(InputError, match="no 'z_grid'"):
        xcore.read_survey(table, curve, band=BAND)


def test_maps_are_matched_by_id_and_sliced_at_a_spectroscopic_redshift(catalogue, curve):
    planes = np.array([[[0.5, 0, 0], [0, 0, 0.5]]] * 2)
    maps = MassMaps([12, 3], [1.0, 2.0], [10.0, 10.5, 11.0], planes)
    catalogue |= {"id": np.arange(30.0), "z_spec": np.where(np.arange(30) == 3, 2.0, -1)}
    hosts = xcore.read_survey(catalogue, curve, band=BAND, mass_maps=maps).hosts
    np.testing.assert_allclose(hosts.z.value[[12, 3, 0]], [1.5, 2.0, catalogue["z"][0]])
    np.testing.assert_allclose(
        hosts.log_mass.value[[12, 3, 0]], [10.5, 11, catalogue["log_mass"][0]]
    )
    catalogue["id"] += 100
    with pytest.raises(InputError, match="among the mass maps' ids"):
        xcore.read_survey(catalogue, curve, band=BAND, mass_maps=maps)


ENTRY = '[[survey]]\nsources = "sources.csv"\narea_curve = "area.csv"\nband = [0.5, 2]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENTRY + "photon_idx = 1.4", "no key 'photon_idx'. Did you mean 'photon_index'"),
        (ENTRY + 'photon_index = "1.4"', "give a number"),
        (ENTRY + 'columns = { redshift = "z" }', "'redshift' is not one of"),
        (ENTRY + 'columns = { z_err = "dz" }', "no column 'dz'"),
        (ENTRY + "total_area = 3", "either area_curve"),
        ("h0 = 67\n" + ENTRY, "'h0' outside any survey"),
        (ENTRY.replace("[[survey]]", "[survey]"), "double brackets"),
        (ENTRY.replace("band = [0.5, 2]", ""), "band is missing"),
        (ENTRY.replace("[0.5, 2]", "[500, 2000]"), "keV"),
        (ENTRY.replace("sources.csv", "other.csv"), "other.csv: cannot be read"),
        (ENTRY + "name = deep", "cannot be read as TOML"),
    ],
)
def test_bad_toml(tmp_path, catalogue, curve, xcore_command, text, message):
    Table(catalogue).write(tmp_path / "sources.csv")
    Table(curve).write(tmp_path / "area.csv")
    (tmp_path / "surveys.toml").write_text(text)
    code, printed = xcore_command("xlf", tmp_path / "surveys.toml", "--out", tmp_path / "out")
    assert code == 2
    assert message in printed
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"z_bins": [1, 0.5]}, "rising"),
        ({"lambda_bins": [1e-4, 1, 100]}, "between -12 and 5"),
        ({"mass_bins": [1e10, 1e11]}, "between 8 and 13"),
        ({"z_bins": np.linspace(0, 4, 81)}, "limit is 1,000"),
        ({"lambda_bins": [-10, 2]}, "one cell"),
        ({"prior": "flat"}, "'walk' or 'independent'"),
        ({"within_cells": "lade"}, "'constant' or 'smooth'"),
    ],
)
def test_bad_options(catalogue, curve, options, message):
    with pytest.raises(InputError, match=message):
        xcore.fit_accretion(xcore.read_survey(catalogue, curve, band=BAND), **options)


def test_a_users_mass_function(tmp_path):
    published, masses = Assumptions().psi, np.arange(8.5, 12.01, 0.1)
    rows = [(z, z + 1, m, published(m, z + 0.5)) for z in (0, 1) for m in masses[::-1]]
    Table(rows=rows, names=["z_min", "z_max", "log_mass", "phi"]).write(tmp_path / "psi.csv")
    assumptions = Assumptions(mass_function=str(tmp_path / "psi.csv"))
    assert assumptions.mass_range == pytest.approx((8.5, 12))
    assert assumptions.psi(10.55, 3.0) == pytest.approx(published(10.55, 1.5), rel=0.01)
    with pytest.raises(InputError, match="ilbert13, muzzin13"):
        Assumptions(mass_function="ilbert")


@pytest.mark.parametrize(("unit", "phi"), [("Mpc-3 dex-1", 1e-3), ("Gpc-3", 1e6), ("deg-2", None)])
def test_a_mass_function_is_read_in_its_units(unit, phi):
    columns = {"z_min": [0, 0], "z_max": [1, 1], "log_mass": [1e9, 1e11], "phi": [phi or 1] * 2}
    table = Table(columns, units={"log_mass": "Msun", "phi": unit})
    if phi:
        assert read_mass_function(table)(10.0, 0.5) == pytest.approx(1e-3)
    else:
        with pytest.raises(InputError, match="does not convert"):
            read_mass_function(table)


def test_the_area_curve_from_euclidean_counts():
    rng = np.random.default_rng(0)
    flux = 5e-14 * rng.random(2_000_000) ** (-1 / 1.5)
    exposure = rng.choice([5.0, 15.0], len(flux))
    counts = rng.poisson(flux * exposure / 2e-12 + 0.02)
    found = counts >= 4
    table = {"counts": counts[found], "exposure": exposure[found], "z": np.full(found.sum(), 0.1)}
    table["background"] = np.full(found.sum(), 0.02)
    options = {"ecf": 2e-12, "eef": 1.0, "total_area": 30_000, "complete_above": 5e-12}
    curve = xcore.read_survey(table, band=(0.2, 2), **options).area_curve
    from scipy.stats import poisson

    trial = np.array([3e-13, 6e-13, 1.2e-12, 3e-12])
    truth = 15_000 * sum(poisson.sf(3, trial * t / 2e-12 + 0.02) for t in (5, 15))
    np.testing.assert_allclose(curve(np.log10(trial)), truth, rtol=0.1)


def test_a_catalogue_that_is_listed_twice_is_refused(tmp_path, mock):
    path = mock.write(tmp_path)
    path.write_text(path.read_text() * 2)
    with pytest.raises(InputError, match=r"deep\.fits twice"):
        xcore.read_surveys(path)
    with pytest.raises(InputError, match="'deep' and 'deep' have the same fluxes"):
        xcore.fit_xlf(mock.surveys()[:1] * 2)


def read_field(mock, index, rows=slice(None), area=None, column="area"):
    field = mock.fields[index]
    curve = replace(field, area=area or field.area).area_curve()
    table = {"log_flux": curve.log_flux, column: curve.area}
    return xcore.read_survey(mock.catalogues[index][rows], table, band=field.band)


@pytest.mark.parametrize(
    ("index", "area", "message"),
    [
        (0, 0.3 * 3600, "arcmin²"),
        (0, 0.3 / 3283, "steradians"),
        (1, 2 / 200, "another field's"),
        (1, 2 * 200, "another field's"),
        (3, 1.0, "rises to 1, so it may be a share"),
        (3, 100.0, "rises to 100, so it may be a share"),
    ],
)
def test_a_lone_surveys_wrong_area_is_refused(mock, index, area, message):
    with pytest.raises(InputError, match=message):
        read_field(mock, index, area=area)


def test_an_area_like_a_share_is_believed_with_its_unit(mock):
    assert read_field(mock, 3, area=100.0, column="area (deg2)").area_curve.area[-1] == 100


@pytest.mark.parametrize("area", [0.2, 0.4, 20])
def test_an_area_that_is_only_doubtful_is_pointed_out(mock, area):
    (warning,) = xcore.fit_xlf(read_field(mock, 1, area=area)).warnings
    assert "the sources that published number counts" in warning


def test_samples_of_distant_or_luminous_agn_pass(mock):
    table = mock.catalogues[1]
    for rows in (table["z"] > 4, table["z"] < 0.15, table["true_log_lx"] > 45.3):
        assert rows.sum() < len(table) / 20
        survey = read_field(mock, 1, rows)
        assert doubtful_excess(len(survey), survey.sky_numbers) == 1


def test_repeated_rows_are_refused(mock):
    count = len(mock.catalogues[1])
    for rows in (np.arange(2 * count) % count, np.append(np.arange(count), [7, 300, 900])):
        with pytest.raises(InputError, match=f"repeats an earlier row.*row {count + 1} "):
            read_field(mock, 1, rows)


@pytest.mark.parametrize(("columns", "what"), [(["id"], "id"), (["RA", "Dec"], "position")])
def test_a_source_that_is_listed_with_two_hosts_is_refused(catalogue, curve, columns, what):
    table = Table(catalogue | {name: np.arange(30.0) for name in columns})
    table = table[[*range(30), 3, 8, 9]]
    table["z"][30:] += 0.1
    with pytest.raises(InputError, match=f"as does the {what}, in row 31"):
        xcore.read_survey(table, curve, band=BAND)


def test_rounded_values_may_coincide(mock):
    field, table = mock.fields[1], mock.catalogues[1]
    survey = read_field(mock, 1)
    rounded = {"log_flux": np.log10(survey.fluxes.flux).round(1), "z": table["z"].round(1) + 0.05}
    rounded["id"] = np.arange(len(table)) % 100
    assert len(np.unique(rounded["log_flux"] + 1j * np.nan_to_num(rounded["z"]))) < len(table) / 2
    assert len(xcore.read_survey(rounded, field.area_curve(), band=field.band)) == len(table)
