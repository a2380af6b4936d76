"""Several bands and observations in one run, through to the tables that the fits join."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import xcore
from xcore.simulate.images import Pointing

SOFT = Pointing(size=200, radius=(2.0, 2.0))
HARD = replace(SOFT, radius=(3.0, 3.0), ecf=2e-11)
BOTH = (
    "extract galaxies.csv --image soft.fits --image hard.fits --exposure 4e5 --eef 0.7 "
    "--radius 2 --radius 3 --no-detect"
)
ECFS, BANDS = "--ecf 6.5e-12 --ecf 2e-11", "--band 0.5,2 --band 2,7"


def galaxies(count=100):
    ra, dec = SOFT.random_positions(count)
    return Table(
        {"ra": ra, "dec": dec, "z": np.linspace(0.5, 1, count), "log_mass": [10.0] * count}
    )


@pytest.fixture
def run(xcore_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    galaxies().write("galaxies.csv")
    for seed, (name, pointing) in enumerate({"soft": SOFT, "hard": HARD}.items()):
        image = pointing.observe(seed=seed).image
        image.header["TELESCOP"] = "Chandra"
        image.writeto(f"{name}.fits")
    energies = np.geomspace(0.1, 12, 200)
    arf = {"ENERG_LO": energies[:-1], "ENERG_HI": energies[1:], "SPECRESP": 300 / energies[1:]}
    arf |= {"SPECRESP": 0.8 * arf["SPECRESP"], "CORRPSF": np.full(199, 0.8)}  # as eSASS writes it
    fits.BinTableHDU(Table(arf), name="SPECRESP").writeto("axis.arf")
    return lambda line: xcore_command(*line.split())


@pytest.mark.parametrize("ending", ["fits", "ecsv", "csv"])
def test_each_band_gets_a_table_and_the_fits_join_them(run, ending):
    assert run(f"{BOTH} {ECFS} {BANDS} --out g.{ending}")[0] == 0
    names = [f"g_0.5-2keV.{ending}", f"g_2-7keV.{ending}"]
    joined = xcore.read_galaxies(names)
    assert 90 < len(joined) <= 100
    spectra = [xcore.read_galaxies(name).spectrum for name in names]
    assert spectra == [xcore.Spectrum(band=band, arf="chandra") for band in [(0.5, 2), (2, 7)]]
    alone = xcore.Field("hard.fits", 4e5, radius=3, eef=0.7, ecf=2e-11)
    table = xcore.extract("galaxies.csv", alone, detections=None)
    assert table.meta["TELESCOP"] == "CHANDRA"
    hard = xcore.read_galaxies(names[1])
    assert np.array_equal(hard["counts"], table["counts"][table["flag"] == 0])


def test_observations_in_overlapping_bands_join(run):
    line = f"{BOTH} {ECFS} --band 0.5,2 --band 0.5,7 --observation 2002 --observation 2019"
    assert run(f"{line} --out a.fits --out b.csv --shifted s.fits --plot f.png")[0] == 0
    assert len(xcore.read_galaxies(["a.fits", "b.csv"]).observations) == 2
    assert Path("s_2019_0.5-7keV.fits").exists()


def test_a_second_image_of_a_field_is_never_dropped_without_a_word(run):
    code, printed = run(f"{BOTH} {ECFS} --out a.fits")
    assert (code, Table.read("a.fits").meta["UNUSED"]) == (0, "hard")
    assert "galaxies on hard were taken from another image" in printed
    fields = [SOFT.observe().field(band=(0.5, 2)), HARD.observe().field(band=(2, 7))]
    with pytest.raises(xcore.InputError, match="extract_bands"):
        xcore.extract(galaxies(), fields)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (f"--ecf 1e-11 {BANDS} --out a.fits", "same ecf"),
        (f"{ECFS} {BANDS} --background soft.fits --out a.fits", "same background"),
        (f"{ECFS} --out a.fits --out b.fits", "make 1 table."),
        (f"{ECFS} --observation a --observation b --out a.fits", "Give --band"),
        (f"{ECFS} --arf xmm --arf chandra --out a.fits", "different areas"),
        (f"{ECFS} {BANDS} --arf missing.arf --out a.fits", "an ARF file that exists"),
    ],
)
def test_what_suits_only_one_table_is_refused(run, options, cause):
    code, printed = run(f"{BOTH} {options}")
    assert (code, cause in printed, list(Path().glob("*a*.fits"))) == (2, True, [Path("hard.fits")])


def test_the_area_curve_goes_from_ecf_or_an_arf_to_the_fits(run):
    printed = run("ecf axis.arf --nh 2e20 --band 2,7")[1]
    curve = printed.split("--arf ")[1].split()[0]
    assert run(f"{BOTH} {ECFS} {BANDS} --arf xmm --arf {curve} --out a.fits --out b.fits")[0] == 0
    Path("list.csv").write_text(
        "image,ecf,band,arf\nsoft.fits,6.5e-12,0.5-2,XMM\nhard.fits,2e-11,2-7,axis.arf\n"
    )
    line = "extract galaxies.csv --fields list.csv --exposure 4e5 --radius 3 --eef 0.7"
    assert run(f"{line} --out c.csv --out d.csv")[0] == 0
    areas = [xcore.read_galaxies(n).spectrum.arf for n in ("a.fits", "b.fits", "c.csv", "d.csv")]
    assert areas == ["xmm", curve, "xmm", curve]
    energy, area = np.array([step.split(":") for step in curve.split(",")[5:-6]], float).T
    assert area == pytest.approx(300 / (1.06 * energy), rel=0.05)  # steps are 9 % wide


@pytest.mark.parametrize("own_field", [False, True])
def test_bands_share_their_blanks_and_fields_whatever_their_psf_and_tiles(own_field):
    """The exposure rises along x, so a blank's exposure tells where it is."""
    ramp, catalog = np.tile(1e4 + np.arange(200.0), (200, 1)), galaxies()
    if own_field:
        catalog["field"] = "mine"
    left = np.tile(np.arange(200) < 120, (200, 1))
    tiles = [(SOFT, (0.5, 2), None), (HARD, (2, 7), left), (HARD, (2, 7), ~left)]
    fields = [
        pointing.observe().field(band=band, exposure=ramp, mask=mask, name=f"tile {number}")
        for number, (pointing, band, mask) in enumerate(tiles)
    ]
    soft, hard = xcore.extract_bands(catalog, fields, detections=None).values()
    both = (soft["blank2_exposure"] > 0) & (hard["blank2_exposure"] > 0)
    assert both.sum() > 50
    assert np.abs(soft["blank2_exposure"] - hard["blank2_exposure"])[both].max() < 0.5
    assert np.array_equal(soft["field"], hard["field"])
    assert ("input_field" in soft.colnames) == own_field
    assert len(xcore.read_galaxies([soft, hard])) == np.sum(soft["flag"] * hard["flag"] == 0)
