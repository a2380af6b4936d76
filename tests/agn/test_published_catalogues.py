"""Catalogues in the forms in which archives serve them."""

import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from tutorials import PUBLISHED, link_catalogues, run_page

import xcore
from xcore.physics.published.mass_functions import published_mass_function

BAND = (0.5, 2.0)
README = """\
J/X/1/1   A survey
Byte-by-byte Description of file: table2.dat
--------------------------------------------------------------------------------
   Bytes Format Units   Label     Explanations
--------------------------------------------------------------------------------
   1-  4  A4    ---     Name      Source name
   6-  7  I2    h       RAh       Right ascension (J2000)
   9- 10  I2    min     RAm       Right ascension (J2000)
  12- 16  F5.2  s       RAs       Right ascension (J2000)
      18  A1    ---     DE-       Declination sign (J2000)
  19- 20  I2    deg     DEd       Declination (J2000)
  22- 23  I2    arcmin  DEm       Declination (J2000)
  25- 28  F4.1  arcsec  DEs       Declination (J2000)
  30- 36  F7.3  {unit}  FSB       ?=-9.999 Soft-band flux
  38- 42  F5.3  ---     zsp       ? Spectroscopic redshift
  44- 48  F5.3  ---     zph       Photometric redshift
--------------------------------------------------------------------------------
"""


@pytest.mark.parametrize("unit", ["10-14mW/m2", "10-17W/m2", "[mW/m2]", "[W/m2]"])
def test_a_cds_table_loads_from_its_drafted_toml(
    tmp_path, monkeypatch, catalogue, curve, xcore_command, unit
):
    flux, z = catalogue["flux"], catalogue["z"]
    values = np.log10(flux) - 3 * (unit == "[W/m2]") if "[" in unit else flux / 1e-14
    rows = [
        f"J{i // 2:03} 03 32 {i:05.2f} -00 30 00.0 {value:7.3f} "
        f"{f'{at:.3f}' * (i % 2):5} {at + 0.1:.3f}"
        for i, (value, at) in enumerate(zip([*values, -9.999], [*z, 1], strict=True))
    ]
    monkeypatch.chdir(tmp_path)
    Path("ReadMe").write_text(README.format(unit=unit))
    Path("table2.dat").write_text("\n".join(rows))
    Table(curve).write("area.csv")
    code, printed = xcore_command("surveys", "table2.dat", "area.csv", "--band", "0.5,2")
    assert code == 0, printed
    Path("surveys.toml").write_text(printed)
    (survey,) = xcore.read_surveys("surveys.toml")
    np.testing.assert_allclose(survey.fluxes.flux, flux, rtol=2e-3)
    np.testing.assert_allclose(survey.hosts.z.value, z + 0.1 * (np.arange(30) % 2 == 0), atol=1e-3)
    np.testing.assert_allclose(survey.positions[0], [53, -0.5])


@pytest.mark.parametrize("unit", ["erg/s/cm^2", "ergs/cm**2/s", "ERG/S/CM2", "erg/s/cm^{2}"])
def test_heasarcs_tables(tmp_path, catalogue, curve, unit):
    rows = [
        f"J{i // 2}|{f:e}|{z}|"
        for i, (f, z) in enumerate(zip(*list(catalogue.values())[:2], strict=True))
    ]
    fields = ["name] = char12", f"sb_flux] = float8:.3e_{unit} // Flux", "redshift] = float8"]
    head = ["<HEADER>", "table_name = heasarc_x", *(f"field[{field}" for field in fields)]
    text = [*head, "line[1] = name sb_flux redshift", "<DATA>", *rows, "<END>"]
    (tmp_path / "x.tdat").write_text("\n".join(text))
    columns = {"flux": "sb_flux", "z": "redshift", "id": "name"}
    survey = xcore.read_survey(tmp_path / "x.tdat", curve, band=BAND, columns=columns)
    np.testing.assert_allclose(survey.fluxes.flux, catalogue["flux"], rtol=1e-6)


def test_rows_are_chosen_blanked_and_scaled(catalogue, curve):
    flux, index = catalogue["flux"], np.arange(30)
    table = {"S": flux / 1e-14, "flux_err": flux / 1e-13, "z": catalogue["z"], "DET ML": index}
    table["class"] = np.where(index % 10, "agn", "star")
    options = {
        "columns": {"flux": "S"},
        "where": "2 <= `DET ML` / 2 < 14 and not (class == 'star' or S < -1)",
        "blank": {"z": "`det ml` == 5"},
        "scale": {"S": 1e-14},
        "area_scale": {"area": 0.5},
    }
    survey = xcore.read_survey(table, curve, band=BAND, **options)
    kept = (index >= 4) & (index < 28) & (index % 10 > 0)
    np.testing.assert_array_equal(survey.rows, index[kept] + 1)
    np.testing.assert_allclose(survey.fluxes.flux, flux[kept])
    np.testing.assert_allclose(survey.fluxes.error, flux[kept] / 10)
    assert np.flatnonzero(np.isnan(survey.hosts.z.value)).tolist() == [1]
    assert survey.area_curve.area[-1] == 0.025
    table["z"][21] = -1
    with pytest.raises(xcore.InputError, match="row 22"):
        xcore.read_survey(table, curve, band=BAND, **options)


@pytest.mark.parametrize(
    "where",
    ["abs(z) > 1", "z.real > 1", "z > 1; z", "z = 1", "1 > 0", "z ** 2 > 1", "", "z > 'a' > 1"],
)
def test_a_condition_is_only_comparisons(catalogue, curve, where):
    with pytest.raises(xcore.InputError, match="is not a condition on rows"):
        xcore.read_survey(catalogue, curve, band=BAND, where=where)


def test_messages_lead_to_a_working_entry(tmp_path, catalogue, curve, xcore_command):
    Table({"S": catalogue["flux"], "z": catalogue["z"]}).write(tmp_path / "sources.fits")
    assert (
        "xcore surveys"
        in xcore_command("xlf", tmp_path / "sources.fits", "--out", tmp_path / "o")[1]
    )
    assert tomllib.loads(xcore_command("surveys", tmp_path / "sources.fits")[1])["survey"]
    catalogue["flux"][3] = -99
    with pytest.raises(xcore.InputError, match='add where = "flux > 0"'):
        xcore.read_survey(catalogue, curve, band=BAND)


def test_a_few_sources_may_lie_beyond_the_curve(catalogue, curve):
    catalogue["flux"][:3] = 9e-16, 1e-17, 1e-8
    survey = xcore.read_survey(catalogue, curve, band=BAND)
    assert (len(survey), survey.under_curve) == (28, 2)


def test_sources_that_share_a_name_and_a_rounded_flux_may_differ(catalogue, curve):
    catalogue |= {"id": np.arange(30) // 2, "ra": np.arange(30.0), "dec": np.zeros(30)}
    catalogue["flux"][1::2] = catalogue["flux"][::2]
    assert len(xcore.read_survey(catalogue, curve, band=BAND)) == 30


def test_muzzins_function_holds_below_its_limits():
    at = np.array([9.0, 9.5, 10.0]), np.array([[0.7], [1.25], [1.75], [2.25], [2.75]])
    offsets = np.log10(published_mass_function("muzzin13")(*at) / published_mass_function()(*at))
    assert np.abs(offsets).max() < 0.25
    assert abs(offsets.mean()) < 0.1


def test_the_tutorials_fields_agree_with_each_other_and_with_aird(public_data, tmp_path):
    names = {}
    link_catalogues(tmp_path)
    run_page(PUBLISHED, tmp_path, names)
    aird = runpy.run_path(str(Path(__file__).with_name("cosmos_bands.py")))["aird_thin"]
    reference = aird(public_data, names["z_bins"])
    for fit in (names["fit"], names["other"]):
        firm = fit.density.constrained
        offsets = np.log10(fit.density.median[firm] / reference[firm])
        print(len(offsets), np.median(offsets), offsets.std(), np.mean(abs(offsets) < 0.15))
        assert not fit.warnings
        assert len(offsets) >= 25
        assert abs(np.median(offsets)) < 0.15
        assert all(abs(np.log10(row["fitted"] / row["expected"])) < 0.15 for row in fit.census)
