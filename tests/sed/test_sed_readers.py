import gzip
from pathlib import Path

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table

import xcore
from xcore import InputError
from xcore.io.files import write_table
from xcore.io.filters import FilterLibrary
from xcore.io.host_results import read_hosts
from xcore.io.optical.ssp import SSP
from xcore.sed.grid import TemplateGrid

FOUT = """\
# FAST++ version: 1.4.0
# SFH:         Exponentially declining SFH: SFR ~ exp(-t/tau)
# Dust law:    Kriek & Conroy (2013) dust attenuation law
# log(tau/yr): 8.5     - 10      in steps of 0.5
# log(age/yr): 8.0    - 10.0, in steps of 0.20
# A_V:         0       - 3       in steps of 0.1
# z:           0.01    - 3       in steps of 0.05 (linear)
# id z lmass l68_lmass u68_lmass lsfr chi2
7 1.01 10.5 10.4 10.7 -99 1.5
8 -1 -1 -1 -1 -1 -1
9 0.51 9.0 9.0 9.0 -1 2
"""
Z, CHI2 = np.array([1.0, 2, 3]), np.array([[0.0, 2, 4], [2000, 2002, 2004]])


def read(catalog="a.cat", zeropoint=23.9, **options):
    return xcore.read_photometry(catalog, zeropoint=zeropoint, filters="filters.res", **options)


def test_missing_is_minus_99_and_a_negative_flux_is_data(folder):
    Path("b.cat").write_text(
        "# id z F1 E1 F2 E2 F3 E3\n5 1 -99 1 -95 50 3 -99\n6 1 1 0 0 1 nan 1\n"
    )
    photometry = read("b.cat", zeropoint=26.4)
    np.testing.assert_allclose(photometry.flux, [[np.nan, -9.5, np.nan], [np.nan, 0, np.nan]])
    np.testing.assert_allclose(photometry.error[:, 1], [5, 0.1])


def test_translate_total_flux_and_zout_work_as_in_fast(folder):
    Path("b.cat").write_text(
        "# id z_spec K eK Ktot z ez J eJ\n"
        "1 -1 2 1 4 3 1 5 1\n2 0.7 2 1 2 3 1 5 1\n3 -1 -2 1 2 3 1 5 1"
    )
    Path("b.translate").write_text(
        "K F8\neK E8 2\nKtot TOT8\nz F5\nez E5\nJ F6\neJ E6\nno F1 # x\n"
    )
    Path("b.zout").write_text("# id z_spec z_a z_peak\n# EAZY\n2 -1 9 0.5\n1 -1 9 1.5\n")
    photometry = read("b.cat")
    np.testing.assert_allclose(photometry.flux, [[4, 6, 10], [2, 3, 5], [np.nan] * 3])
    np.testing.assert_allclose(photometry.error[0], [4, 2, 2])
    np.testing.assert_allclose(photometry.z, [1.5, 0.7, np.nan])
    assert photometry.spectroscopic.tolist() == [False, True, False]
    assert [curve.name for curve in photometry.filters] == ["8: K", "5: z", "6: J"]
    np.testing.assert_allclose(read("b.cat", columns={"z": "z_a"}).z, [9, 0.7, np.nan])


def test_a_flux_far_below_minus_90_is_missing(folder):
    Path("b.cat").write_text("# id z F1 E1 F2 E2 F3 E3\n5 1 -99.999 1 -118.8 0.5 -20 1\n")
    np.testing.assert_array_equal(read("b.cat").flux, [[np.nan, np.nan, -20]])


def test_a_translate_file_may_have_commas_lower_case_and_magnitude_errors(folder):
    Path("b.cat").write_text("# id z K eK Ktot F5 E5 J eJ\n1 1 2 1 4 3 1 100 1e-9\n")
    Path("b.translate").write_text(
        "column,trans,error\nK,f8\neK,e8\nKtot,tot8\nJ, F6\neJ, E6, -0.01\n"
    )
    photometry = read("b.cat")
    np.testing.assert_allclose(photometry.flux, [[4, 6, 200]])
    assert 2.5 * np.log10(1 + photometry.error[0, 2] / 200) == pytest.approx(0.01, rel=0.01)


def test_unsigned_ids_stay_numbers(folder, mock):
    mock["id"] = mock["id"].astype("u4")
    assert read(mock).ids.tolist() == list(range(1, 13))


def test_rows_without_ids_are_never_matched_by_their_number(folder, mock):
    mock.rename_column("id", "NUMBER")
    with pytest.raises(InputError, match="no column 'id'"):
        read(mock, redshifts={"id": [1], "z": [1.0]})


def test_filters_by_name_come_from_sedpy():
    pytest.importorskip("sedpy")
    table = {"z": [1.0], "z_err": [0.1]}
    for name in ("sdss_g0", "SDSS_R0", "twomass_Ks"):
        table |= {name: [1.0], f"{name}_err": [0.1]}
    pivots = [curve.pivot for curve in xcore.read_photometry(table, zeropoint=25).filters]
    np.testing.assert_allclose(pivots, [4702, 6175, 21620], rtol=0.005)
    with pytest.raises(InputError, match=r"no filter 'sdss_r'.*sdss_r0"):
        FilterLibrary()["sdss_r"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.rename_columns(["F2", "E2"], ["F99", "E99"]), "no filter 99, only 1 to 10"),
        (lambda t: t.remove_column("E2"), "F2 and E2 must come as a pair"),
        (lambda t: t.keep_columns(["z", "F1", "E1"]), "has 1 bands"),
        (lambda t: t.update({"id": [4] * 12}), "repeats an earlier id in row 2"),
        (lambda t: t.update({"z": t["z"] * 3e5}), "'z' is above 20"),
        (lambda t: t.update({"F1": t["F1"] * units.mJy}), "zero point is 16.40"),
        (lambda t: t.update({"F1": t["F1"] * units.nmgy}), "zero point is 22.50"),
        (lambda t: t.update({"E1": t["E1"] / units.nmgy**2}), "inverse variances"),
        (lambda t: t.update({"TOT8": 1 + t["z"] / 10}), "looks like a correction factor"),
        (lambda t: t.update({"F1": np.ones((12, 3))}), "several values per row"),
        (lambda t: t.update({"F1": t["F1"] * units.STmag}), "not AB"),
        (lambda t: t.update({"F1": (-20 - t["z"]) * units.mag}), "absolute magnitudes"),
        (lambda t: t.update({"F1": t["F1"] * units.uJy, "E1": t["E1"] * units.mag}), "one unit"),
        (
            lambda t: t.update({f"F{n}": (22 + t["z"]) * units.uJy for n in range(1, 11)}),
            "look like magnitudes",
        ),
        (lambda t: t.update({n: t[n] * 1e-29 for n in ("F7", "E7")}), "'F7'.*absurd masses"),
    ],
)
def test_bad_catalogues_are_refused(folder, mock, change, message):
    change(mock)
    with pytest.raises(InputError, match=message):
        read(mock)


def test_an_ezgal_file_gives_the_same_library(tmp_path, model):
    ssp = model.ssp
    wavelength = ssp.wavelength * units.AA
    f_lambda = ssp.luminosity * units.Lsun / units.AA / (4 * np.pi * (10 * units.pc) ** 2)
    f_nu = f_lambda.to_value("erg/(s cm2 Hz)", units.spectral_density(wavelength))
    frequency = Table({"vs": wavelength.to_value("Hz", units.spectral())[::-1]})
    ages = Table({"ages": ssp.age, "masses": ssp.surviving})
    hdus = [fits.PrimaryHDU(f_nu.T[::-1]), fits.BinTableHDU(frequency), fits.BinTableHDU(ages)]
    fits.HDUList(hdus).writeto(tmp_path / "ssp.model")
    np.testing.assert_allclose(SSP.read(tmp_path / "ssp.model").luminosity, ssp.luminosity, 1e-6)
    hdus[2] = fits.BinTableHDU(Table({**ages, "sfh": ssp.surviving}))
    fits.HDUList(hdus).writeto(tmp_path / "tau.model")
    with pytest.raises(InputError, match="has a star-formation history"):
        SSP.read(tmp_path / "tau.model")


@pytest.mark.parametrize(
    ("key", "factor", "message"),
    [
        ("age_yr", 1e-9, "ages in years"),
        ("wave_aa", 1e-4, "wavelengths in Å"),
        ("l_lambda", 3.8e33, "solar luminosities per Å"),
        ("mass_frac", np.nan, "NaN"),
    ],
)
def test_an_ssp_in_other_units_is_refused(folder, key, factor, message):
    with np.load("ssp.npz") as arrays:
        np.savez("bad.npz", **{**arrays, key: arrays[key] * factor})
    with pytest.raises(InputError, match=f"bad.npz: .*{message}"):
        SSP.read("bad.npz")


def test_a_fout_gives_results_and_a_grid(tmp_path):
    (tmp_path / "a.fout").write_text(FOUT)
    hosts, grid = read_hosts(tmp_path / "a.fout"), TemplateGrid.of(tmp_path / "a.fout")
    np.testing.assert_allclose(hosts["log_mass"], [10.5, np.nan, 9])
    np.testing.assert_allclose(hosts["log_sfr"], [np.nan, np.nan, -1])
    assert hosts["log_mass_err"][0] == pytest.approx(0.15)
    assert (grid.history, grid.dust, len(grid)) == ("exponential", "kriek-conroy", 4 * 11 * 31)
    np.testing.assert_allclose(grid.snap(np.array([1.04, 4, np.nan])), [1.06, np.nan, np.nan])


def grid_of(folder, old, new):
    (folder / "a.fout").write_text(FOUT.replace(old, new))
    return TemplateGrid.of(folder / "a.fout")


def test_a_fouts_steps_are_counted_as_fast_counts_them(tmp_path):
    assert grid_of(tmp_path, "- 10      in steps of 0.5", "- 8.5 in steps of 0").log_tau == (8.5,)
    assert grid_of(tmp_path, "- 3       in steps of 0.1", "- 1.1 in steps of 0.4").a_v[-1] == 1.2
    header = FOUT.partition("# id")[0].replace("(linear)", "(logarithmic)")
    ratios = np.diff(np.log10(np.add(1, grid_of(tmp_path, FOUT, header).z)))
    np.testing.assert_allclose(ratios, [0.05] * 12)
    with pytest.raises(InputError, match="birth clouds"):
        grid_of(tmp_path, "# z:", "# A_V_BC: 0 - 1 in steps of 0.5\n# z:")


def test_a_run_that_left_its_redshift_steps_is_followed_at_exact_redshifts(tmp_path):
    assert grid_of(tmp_path, "9 0.51", "9 0.032").snap(np.array([0.032])) == 0.032


def test_a_compressed_fout_gives_its_weighted_means_and_its_imf(tmp_path):
    text = "# Stellar IMF:  Salpeter\n# id z lmass lsfr lmass_mean chi2\n7 1 10.5 -Inf 10.6 1\n"
    (tmp_path / "a.fout.gz").write_bytes(gzip.compress(text.encode()))
    joined = xcore.join_hosts({"id": [7]}, tmp_path / "a.fout.gz")
    assert (joined["log_mass"][0], joined["log_mass_mean"][0]) == (10.5, 10.6)
    assert np.isnan(joined["log_sfr"][0])
    assert "Salpeter" in joined.meta["joined"][0]


def write_pz(folder, *parts):
    """An EAZY run of objects 5 and 9 at z = 1, 2 and 3."""
    (folder / "a.pz").write_bytes(b"".join(p.tobytes() for p in [np.int32([3, 2]), *parts]))
    grid = np.int32([1, 2, 3, 2]).tobytes() + np.zeros(7).tobytes() + Z.tobytes()
    (folder / "a.tempfilt").write_bytes(grid)
    (folder / "a.zout").write_text("# id z_spec\n5 -1\n9 -1\n")
    return folder / "a.pz"


@pytest.mark.parametrize("with_prior", [False, True])
def test_a_pz_file_is_likelihood_times_prior(tmp_path, with_prior):
    priors = np.exp(Z) * [[3, 2, 1], [1, 2, 3], [9, 1, 1]]
    prior = [np.int32([3]), np.array([20.0, 21, 22]), priors, np.int32([1, -1])]
    pdfs = read_hosts(write_pz(tmp_path, CHI2, *prior * with_prior))
    falling = np.exp(-Z) / np.trapezoid(np.exp(-Z), Z)
    np.testing.assert_allclose(pdfs["z_pdf"], [[0.5] * 3 if with_prior else falling, falling], 1e-6)
    assert (pdfs["id"].tolist(), pdfs.meta["z_grid"]) == ([5, 9], [1, 2, 3])


def test_a_pz_file_is_widened_as_its_run_was(tmp_path):
    (tmp_path / "a.param").write_text("## Output Files\nCHI2_SCALE  2.000  # Scale\n")
    pdf = read_hosts(write_pz(tmp_path, CHI2))["z_pdf"][0]
    assert pdf[1] / pdf[0] == pytest.approx(np.exp(-0.5))


def test_a_pz_file_that_lacks_an_object_is_refused(tmp_path):
    """Its other rows would go to the wrong ids."""
    prior = [np.int32([2]), np.array([20.0, 21]), np.zeros((2, 3)), np.int32([0, 0])]
    with pytest.raises(InputError, match="lacks the objects"):
        read_hosts(write_pz(tmp_path, CHI2[1:], *prior))


def test_eazy_py_gives_redshifts_and_colours(tmp_path):
    fluxes = {"restU": [1.0, -99], "restV": [10.0, -99], "restJ": [100.0, -99]}
    redshifts = {"z_spec": [-1, -1], "z_phot": [2, -1], "z160": [1.9, 0], "z840": [2.3, 0]}
    Table({"id": [1, 2], **redshifts, **fluxes}).write(tmp_path / "a.zout.fits")
    joined = xcore.join_hosts({"id": [1, 2]}, tmp_path / "a.zout.fits")
    for name, value in {"z": 2, "z_err": 0.2, "u_v": 2.5, "v_j": 2.5}.items():
        np.testing.assert_allclose(joined[name], [value, np.nan])


def test_eazys_wild_mean_redshift_costs_one_row(folder, mock):
    theirs = {"id": [1, 2], "z_m2": [160.955, 1.5]}
    np.testing.assert_array_equal(read(mock, redshifts=theirs).z[:2], [np.nan, 1.5])


def test_cigale_prefers_its_bayesian_columns():
    table = {"id": ["a"], "best.stellar.m_star": [1e9], "best.sfh.sfr": [10.0]}
    hosts = read_hosts(table | {"bayes.stellar.m_star": [1e10], "bayes.stellar.m_star_err": [1e9]})
    assert (hosts["log_mass"][0], hosts["log_sfr"][0]) == (10, 1)
    assert hosts["log_mass_err"][0] == pytest.approx(0.0434, abs=1e-4)


def test_joining_by_id_keeps_every_row_and_column(tmp_path):
    (tmp_path / "a.fout").write_text(FOUT)
    (tmp_path / "t.csv").write_text("name,z,log_mass\n9,2.0,1\n,1,2\n7,1.0,3\n55,1,4\n7,1,5\n")
    joined = xcore.join_hosts(tmp_path / "t.csv", tmp_path / "a.fout", columns={"id": "name"})
    assert joined["log_mass"].tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(joined["log_mass_fast"], [9, np.nan, 10.5, np.nan, 10.5])
    assert "log_mass_err" not in joined.colnames
    assert joined["z_differs"].tolist() == [True, False, False, False, False]
    with pytest.raises(InputError, match="none of the ids"):
        xcore.join_hosts({"id": ["x"]}, tmp_path / "a.fout")


def test_joining_by_position_takes_the_nearest_within_the_radius(tmp_path):
    (tmp_path / "a.fout").write_text(FOUT)
    second = 1 / 3600
    fitted = {"id": [7, 8, 9], "ra": [360 - second, np.nan, 2 * second], "dec": [60, 0, 60]}
    sources = {"ra": [0, 3 * second, 1, np.nan], "dec": [60, 60, 60, 60]}
    joined = xcore.join_hosts(sources, tmp_path / "a.fout", positions=fitted, radius=1.5)
    np.testing.assert_allclose(joined["log_mass"], [10.5, 9, np.nan, np.nan])
    np.testing.assert_allclose(joined["host_separation"][:2], 0.5, 1e-5)
    assert joined["host_candidates"].tolist() == [2, 1, 0, 0]


def test_colours_come_from_separate_rest_frame_files(tmp_path):
    for number, centre, flux in ((3, "3.59854e+03", 1), (4, "5.49056e+03", 10)):
        text = f"# id z DM L{number}\n#\n# {number}: a.res,   {centre}\n1 1 43 {flux}\n2 1 43 -99\n"
        (tmp_path / f"a.{number}.rf").write_text(text)
    joined = xcore.join_hosts({"id": ["01", "02"]}, sorted(tmp_path.glob("*.rf")))
    np.testing.assert_allclose(joined["u_v"], [2.5, np.nan])
    joined = xcore.join_hosts({"id": [1, 2], "z": [2.0, 1.0]}, sorted(tmp_path.glob("*.rf")))
    assert joined["z_differs"].tolist() == [True, False]


def test_a_colour_is_from_one_files_pair_and_never_the_tables_own_columns(tmp_path):
    listed = {
        1: "SDSS/u.dat, 3.56e+03",
        2: "Johnson_U, 3.59e+03",
        3: "Johnson_V, 5.49e+03",
        4: "2MASS/J, 1.23e+04",
    }
    for name, fluxes in {"a": {1: 7}, "b": {2: 1, 3: 10}, "c": {3: 11, 4: 110}}.items():
        lines = ["# id z DM " + " ".join(f"L{n}" for n in fluxes)]
        lines += [f"# {n}: {listed[n]}" for n in fluxes]
        lines += ["1 1 43 " + " ".join(map(str, fluxes.values()))]
        (tmp_path / f"{name}.rf").write_text("\n".join(lines))
    magnitudes = {"id": [1], "rest_u": [-19.0], "rest_v": [-21.0]}
    joined = xcore.join_hosts(magnitudes, sorted(tmp_path.glob("*.rf")))
    assert (joined["u_v"][0], joined["v_j"][0]) == (2.5, 2.5)
    assert "u_v" not in xcore.join_hosts(magnitudes, {"id": [1], "log_mass": [10.0]}).colnames


def test_joined_columns_keep_their_units_and_their_blanks(tmp_path):
    hosts = {
        "id": [1, 2, 3],
        "z": MaskedColumn([1.0, 0, 1], mask=[0, 1, 0]),
        "log_mass": [10.0, 9, 8],
        "size": [1.0, 2, 3] * units.kpc,
        "group": [999_999, 5, 6],
        "passive": [False, True, False],
    }
    joined = xcore.join_hosts({"id": [1, 2, 4], "z": [1.0, 1, 1]}, hosts)
    assert not joined["z_differs"].any()
    assert joined["size"].unit == units.kpc
    write_table(joined, tmp_path / "a.fits")
    saved = Table.read(tmp_path / "a.fits")
    assert saved["group"].tolist() == [999_999, 5, None]
    assert saved["passive"].tolist() == [False, True, None]


def test_joining_pdfs_leaves_the_tables_own_grid(tmp_path):
    joined = xcore.join_hosts({"id": [5], "z_grid": [[7.0, 8]]}, write_pz(tmp_path, CHI2))
    write_table(joined, tmp_path / "a.fits")
    saved = Table.read(tmp_path / "a.fits")
    assert (saved["z_grid"].tolist(), saved["z_grid_eazy"].tolist()) == ([[7, 8]], [[1, 2, 3]])


def test_the_nearest_galaxy_is_astropys():
    rng = np.random.default_rng(0)
    galaxies, sources = (
        SkyCoord(rng.uniform(0, 360, n), rng.uniform(89.97, 90, n), unit="deg") for n in (300, 100)
    )
    fitted = {"id": np.arange(300), "ra": galaxies.ra.to("rad"), "dec": galaxies.dec.to("rad")}
    joined = xcore.join_hosts(
        {"ra": sources.ra.deg, "dec": sources.dec.deg},
        {"id": np.arange(300), "log_mass": np.ones(300)},
        positions=fitted,
        radius=5,
    )
    nearest, distance, _ = sources.match_to_catalog_sky(galaxies)
    near = distance.arcsec < 5
    assert 10 < near.sum() < 90
    np.testing.assert_array_equal(joined["host_id"].filled(-1), np.where(near, nearest, -1))
    np.testing.assert_allclose(joined["host_separation"][near], distance.arcsec[near], 1e-6)


def test_a_mass_at_another_redshift_than_the_spectrum_is_marked():
    hosts = {"id": [1, 2], "z": [1.0, 1], "log_mass": [10.0, 10]}
    joined = xcore.join_hosts({"id": [1, 2], "z_spec": [2, -1]}, hosts)
    assert joined["z_differs"].tolist() == [True, False]


def test_bands_that_share_a_filter_are_paired_by_their_letter(folder):
    Path("b.cat").write_text("# id z a b eb ea c ec F160W E160W t\n1 1 1 2 0.2 0.1 3 0.3 4 0.4 2\n")
    Path("b.translate").write_text("a F8a\nb F8b\neb E8b\nea E8a\nc F8\nec E8\nt TOT8a\n")
    photometry = read("b.cat")
    np.testing.assert_allclose([photometry.flux[0], 10 * photometry.error[0]], [[2, 4, 6]] * 2)
    assert [curve.name for curve in photometry.filters] == ["8: K"] * 3


def in_magnitudes(mock, name="F{}", unit=1):
    table = Table({"z": mock["z"]})
    for n in range(1, 11):
        flux = abs(mock[f"F{n}"]) + 0.01
        table[name.format(n)] = (23.9 - 2.5 * np.log10(flux.value)) * unit
        table[f"E{n}"] = 0.05
    return table, [(name.format(n), f"E{n}", n) for n in range(1, 11)]


@pytest.mark.parametrize("zeropoint", [None, 25])
@pytest.mark.parametrize(
    ("rows", "label"),
    [(2, {"unit": units.mag}), (2, {"unit": units.ABmag}), (2, {"name": "MAG_{}"}), (12, {})],
)
def test_ab_magnitudes_become_fluxes(folder, mock, rows, label, zeropoint):
    table, bands = in_magnitudes(mock[:rows], **label)
    expected = np.column_stack([abs(mock[f"F{n}"][:rows]) + 0.01 for n in range(1, 11)])
    table[bands[0][0]].value[:2], expected[:2, 0] = (99, -99), np.nan
    photometry = read(table, zeropoint, bands=bands)
    np.testing.assert_allclose(photometry.flux, expected)
    np.testing.assert_allclose(photometry.error, 0.04605 * expected, rtol=1e-4)
    assert photometry.notes["bands"][0].endswith("(AB magnitudes)")


def test_magnitudes_and_fluxes_are_never_guessed_from_a_few_rows(folder, mock):
    with pytest.raises(InputError, match="look like magnitudes"):
        read(in_magnitudes(mock[:2])[0])
    with pytest.raises(InputError, match="give --zeropoint"):
        read(mock, None)


def test_the_command_takes_magnitudes_in_any_order_of_columns(folder, xcore_command, mock, model):
    table, _ = in_magnitudes(mock)
    table[table.colnames[::-1]].write("ab.csv")
    line = "sed ab.csv --ssp ssp.npz --filters filters.res --out out.fits"
    assert xcore_command(*line.split())[0] == 0
    right = xcore.fit_seds(read(table), model)["log_mass"]
    np.testing.assert_allclose(Table.read("out.fits")["log_mass"], right, atol=5e-3)


def test_a_total_magnitude_scales_the_bands(folder, mock):
    table, _ = in_magnitudes(mock)
    plain = read(table).flux
    table["TOT8"] = table["F8"] - 2.5
    np.testing.assert_allclose(read(table).flux, 10 * plain)


@pytest.mark.parametrize("factor", [1e-29, 1e-6, 1e4])
def test_fluxes_that_give_absurd_masses_need_their_zero_point(folder, mock, model, factor):
    right = xcore.fit_seds(read(mock), model)["log_mass"]
    mock.update({name: mock[name] * factor for name in mock.colnames if name[0] in "FE"})
    with pytest.raises(InputError, match=r"absurd.*-48\.6"):
        xcore.fit_seds(read(mock), model)
    fit = xcore.fit_seds(read(mock, 23.9 + 2.5 * np.log10(factor)), model)
    np.testing.assert_allclose(fit["log_mass"], right, atol=1e-4)


@pytest.mark.parametrize("run", ["free", "fixed"])
def test_eazy_pys_results_keep_the_redshift_that_they_are_for(public_data, run):
    theirs = Table.read(path := public_data / "sed" / "formats" / f"eazypy_{run}_z.zout.fits")
    good = (theirs["mass"] > 0) & (theirs["z_phot"] > 0)
    for source in (path, theirs):
        joined = xcore.join_hosts(theirs["id", "z_spec"], source)
        np.testing.assert_allclose(joined["z"][good], theirs["z_phot"][good], 1e-6)
        np.testing.assert_allclose(10 ** joined["log_mass"][good], theirs["mass"][good], 1e-6)
        np.testing.assert_allclose(10 ** joined["log_sfr"][good], theirs["sfr"][good], 1e-6)
        assert np.isnan([joined[name][~good] for name in ("log_mass", "u_v", "v_j")]).all()
        assert joined["z_differs"].any() == (run == "free")
        assert (joined["z_err"] == 0).all() == (run == "fixed")


def test_eazy_pys_mass_is_at_its_photometric_redshift():
    table = {"id": [1], "z_spec": [1.0], "z_phot": [2.0], "restU": [1.0], "mass": [1e10]}
    hosts = read_hosts(table | {"sfr": [-9e29], "mass_p": [10.0 ** np.arange(8, 13)]})
    names = ("z", "z_spec", "log_mass", "log_mass_err", "log_sfr")
    np.testing.assert_allclose([hosts[name][0] for name in names], [2, 1, 10, 1, np.nan])
