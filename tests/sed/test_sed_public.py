"""Against FAST++, FAST, EAZY and CIGALE, on the catalogues credited in docs/validation.md."""

import numpy as np
import pytest
from astropy.io import fits

import xcore
from xcore.io.host_results import read_hosts
from xcore.io.tables import read_table
from xcore.sed.ladder import InfraredTemplate, uv_ir_sfr


@pytest.fixture(scope="module")
def data(public_data):
    return public_data / "sed"


def like_fast(data, name, filters):
    photometry = xcore.read_photometry(
        data / f"{name}.cat", zeropoint=25, filters=data / "models" / filters
    )
    model = xcore.SedModel(ssp=data / "models/bc03_hr_chab_z0.02.npz", grid=data / f"{name}.fout")
    fit = xcore.fit_seds(photometry, model, estimate="best")
    files = [data / f"{name}.fout", *data.glob(f"{name}.*.rf")]
    return fit, xcore.join_hosts({"id": fit["id"]}, files)


def test_masses_in_the_hubble_deep_field(data):
    fit, theirs = like_fast(data, "hdfn/hdfn_fs99", "FILTER.RES.latest")
    assert np.mean(abs(fit["log_mass"] - theirs["log_mass"]) < 0.05) > 0.9


def test_masses_and_colours_in_zfourge(data):
    fit, theirs = like_fast(data, "uds/uds", "FILTER.RES.DR34.latest")
    difference = np.array(fit["log_mass"] - theirs["log_mass"])
    assert abs(np.median(difference)) < 0.05
    assert np.diff(np.percentile(difference, [16, 84])) / 2 < 0.05
    for colour in ("u_v", "v_j"):
        assert np.mean(abs(fit[colour] - theirs[colour]) < 0.1) > 0.9


def test_eq_7_and_the_infrared_template_give_the_published_tables(data):
    table = read_table(data / "uds/uds.sfr.cat")
    detected = table.numbers("f24") > 3 * table.numbers("e24")
    ours = uv_ir_sfr(table.numbers("LIR24"), table.numbers("L2800"))
    np.testing.assert_allclose(ours[detected], table.numbers("SFR_UVIR")[detected], 2e-3)
    z, factor = np.loadtxt(data / "models/wuyts2008_lir_conversion.txt", usecols=(0, 1)).T
    template = InfraredTemplate.from_spectrum(data / "models/template_W08.txt")
    assert abs(np.log10(template.luminosity(1, z) / factor)).max() < 0.03


def test_real_files_of_each_format(data):
    pdfs, redshifts = (read_hosts(data / f"formats/photz.{end}") for end in ("pz", "zout"))
    z, eazy = np.array(pdfs.meta["z_grid"]), read_table(data / "formats/photz.zout")
    assert np.median(abs(np.trapezoid(pdfs["z_pdf"] * z, z) - eazy.numbers("z_m2"))) < 0.01
    assert redshifts["z"][:3].tolist() == [0.9376, 0.9166, 5.34]
    assert read_hosts(data / "formats/photz.153-155.rf")["rest_v"][0] == 64.4671
    assert read_hosts(data / "formats/cosmos_3dhst.v4.1.fout")["log_mass"][0] == 10.46
    cigale = read_hosts(data / "formats/cigale_results.fits")
    assert cigale["id"][0] == "M81dwB"
    raw = fits.getdata(data / "formats/cigale_results.fits")
    np.testing.assert_allclose(10 ** cigale["log_mass"], raw["best.stellar.m_star"])
    np.testing.assert_allclose(10 ** cigale["log_sfr"], raw["bayes.sfh.sfr"])
