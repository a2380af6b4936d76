"""The commands, as a user runs them."""

import os
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import xcore
from xcore.imaging.counts import extraction
from xcore.plots.field import plot_field
from xcore.simulate.images import Pointing

MAPS = "--image image.fits --exposure exposure.fits --psf-map psf_map.fits --ecf 6.5e-12"


@pytest.fixture
def run(xcore_command, tmp_path, monkeypatch):
    """Runs a command line in a folder with a field whose first ten galaxies are bright."""
    monkeypatch.chdir(tmp_path)
    pointing = Pointing(size=256)
    ra, dec = pointing.random_positions(200)
    Table({"RAJ2000": ra, "DEJ2000": dec, "z": np.ones(200), "log_mass": np.full(200, 10.0)}).write(
        "galaxies.csv"
    )
    pointing.observe(ra[:10], dec[:10], 5e-15).write(".")
    return lambda line: xcore_command(*line.split())


def test_detect_match_extract(run):
    assert run(f"detect {MAPS} --out found")[0] == 0
    assert run("match found/sources.ecsv galaxies.csv --out matched.fits")[0] == 0
    code, printed = run(
        f"extract galaxies.csv {MAPS} --background found/background.fits --out table.fits "
        "--detections matched.fits --shifted blank.ecsv --plot field.png"
    )
    assert code == 0
    assert "near source" in printed
    table, blank = Table.read("table.fits"), Table.read("blank.ecsv")
    assert list(np.flatnonzero(table["detected"])) == list(range(10))
    used = blank[blank["flag"] == 0]
    assert used["counts"].sum() / used["background"].sum() == pytest.approx(1, abs=0.2)
    assert Path("field.png").read_bytes().startswith(b"\x89PNG")


def test_several_bands(run):
    code, printed = run(f"detect {MAPS} --image image.fits --name soft --name hard --out found")
    assert code == 0, printed
    assert len(Table.read("found/sources.ecsv")) == len(Table.read("found/hard/sources.ecsv"))


def test_a_list_of_fields_equals_repeated_options(run):
    Path("lists").mkdir()
    Path("lists/f.csv").write_text("image,exposure,name\n../image.fits,1000,a\n../image.fits,,bé\n")
    shared = "extract galaxies.csv --radius 3 --eef 0.7 --ecf 1e-11"
    assert run(f"{shared} --fields lists/f.csv --exposure exposure.fits --out a.fits")[0] == 0
    twice = "--image image.fits --image image.fits --exposure 1000 --exposure exposure.fits"
    assert run(f"{shared} {twice} --name a --name bé --out b.fits")[0] == 0
    assert Path("a.fits").read_bytes() == Path("b.fits").read_bytes()
    assert Table.read("a.fits")["exposure"].min() > 1e5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"extract galaxies.csv {MAPS} --out image.fits", "also an input"),
        (f"extract galaxies.csv {MAPS} --out a.fits --shifted a.fits", "another output"),
        (f"extract galaxies.csv {MAPS} --out a.txt", "end the name"),
        (f"extract galaxies.csv {MAPS} --ecf 1e-11 --out a.fits", "2 times for 1"),
        (f"extract galaxies.csv {MAPS} --annulus 1,20 --out a.fits", "inside an aperture"),
        (f"detect {MAPS} --background background.fits --out .", "also an input"),
        (f"detect {MAPS} --out .", "background.fits: exists"),
        (f"detect {MAPS} --out galaxies.csv", "a folder is needed"),
        (f"extract galaxies.csv {MAPS} --out a.fits --shifted galaxies.csv", "also an input"),
        (f"extract galaxies.csv {MAPS} --out a.fits --plot a.jpg", "end the name"),
        (f"extract galaxies.csv {MAPS} --out a.fits --plot image.fits/a.png", "folder is needed"),
        (f"extract galaxies.csv {MAPS} --out folder.fits", "is a folder"),
        ("match galaxies.csv galaxies.csv --out a.fits", "--position-err"),
        ("ecf image.fits --nh 3e20", "as an ARF"),
    ],
)
def test_bad_use_exits_with_2_and_touches_no_file(run, line, cause):
    Path("folder.fits").mkdir()
    before = {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()}
    code, printed = run(line)
    assert code == 2
    assert cause in printed
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_command_replaces_its_own_output_and_nothing_beside_it(run):
    Path("found").mkdir()
    Path("found/notes.txt").write_text("mine")
    lines = [f"detect {MAPS} --out found", "match found/sources.ecsv galaxies.csv --out m.csv"]
    lines += [f"extract galaxies.csv {MAPS} --out a.csv --shifted b.fits.gz"]
    assert [run(line)[0] for line in 2 * lines] == [0] * 6
    assert Path("found/notes.txt").read_text() == "mine"


def test_an_inferred_unit_is_announced(run):
    fits.delval("exposure.fits", "BUNIT")
    fits.setval("image.fits", "EXPOSURE", value=4.1e5)
    assert "read as seconds" in run(f"extract galaxies.csv {MAPS} --out a.csv")[1]


def test_the_picture_draws_each_aperture_and_keeps_names_as_text(scene, tmp_path):
    field = scene.field(name=r"$\oops$")
    figure = plot_field(field, xcore.extract(scene.catalog([20, 60, 0], [30, 70, 50]), field))
    usable, edge = figure.axes[0].collections
    assert usable.get_offsets().ravel().tolist() == pytest.approx([20, 30, 60, 70], abs=1e-6)
    assert edge.get_widths() == pytest.approx([6])
    figure.savefig(tmp_path / "field.png")


def test_sources_are_found_unless_that_is_switched_off(run):
    assert run(f"extract galaxies.csv {MAPS} --out a.fits")[0] == 0
    assert run(f"extract galaxies.csv {MAPS} --no-detect --out b.fits")[0] == 0
    found, ignored = Table.read("a.fits"), Table.read("b.fits")
    assert list(np.flatnonzero(found["detected"])) == list(range(10))
    assert (found["flag"] & 8).any()
    assert not (ignored["flag"] & 8).any()


@pytest.mark.parametrize("out", ["a.fits", "a.ecsv", "a.csv"])
def test_the_band_reaches_the_fit(run, out):
    assert run(f"extract galaxies.csv {MAPS} --band 2,7 --photon-index 1.4 --out {out}")[0] == 0
    galaxies = xcore.read_galaxies(out)
    assert galaxies.spectrum == xcore.Spectrum(band=(2, 7), photon_index=1.4)


def test_accents_and_typographic_minus_signs_survive_fits(run):
    Path("g.csv").write_text("ra,dec,z,log_mass,field,log_sfr\n150,2,1,10,Boötes,−0.5\n", "utf-8")
    assert run(f"extract g.csv {MAPS} --no-detect --out a.fits")[0] == 0
    galaxies = xcore.read_galaxies("a.fits")
    assert (galaxies["field"][0], galaxies["log_sfr"][0]) == ("Boötes", -0.5)


def test_a_second_detection_leaves_nothing_of_the_first(run):
    assert run(f"detect {MAPS} --image image.fits --name soft --name hard --out found")[0] == 0
    assert run(f"detect {MAPS} --out found")[0] == 0
    assert not any(path.is_dir() for path in Path("found").iterdir())
    with Path("found/sources.ecsv").open("a") as stream:
        stream.write("# checked by eye\n")
    code, printed = run(f"detect {MAPS} --out found")
    assert (code, "has changed" in printed) == (2, True)


@pytest.fixture
def cutouts(run):
    """The command for three cutouts, with rows 0 to 2 at their centres and row 3 on none."""
    ra = 150.0 + np.arange(4)
    for number in range(3):
        Pointing(size=64).observe(seed=number).write(str(number))
        for name in ("image", "exposure"):
            fits.setval(f"{number}/{name}.fits", "CRVAL1", value=ra[number])
    Table({"ra": ra, "dec": np.full(4, 2.0)}).write("four.csv")
    rows = "".join(f"{n}/image.fits,{n}/exposure.fits\n" for n in range(3))
    Path("cutouts.csv").write_text(f"image,exposure\n{rows}")
    return "extract four.csv --fields cutouts.csv --radius 3 --eef 0.7 --ecf 1e-11 --no-detect"


@pytest.mark.parametrize(
    ("sizes", "flags"),
    [
        ({"image": 6000}, [129, 0, 0, 1]),
        ({"image": 0}, [129, 0, 0, 1]),
        ({"exposure": 100}, [129, 0, 0, 1]),
        ({"image": 100, "exposure": 100}, [129, 0, 0, 129]),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_unreadable_cutout_flags_its_rows(run, cutouts, sizes, flags):
    for name, size in sizes.items():
        os.truncate(f"0/{name}.fits", size)
    code, printed = run(f"{cutouts} --out a.fits")
    table = Table.read("a.fits")
    assert (code, table["flag"].tolist()) == (0, flags)
    assert f"0/{min(sizes, key=len)}.fits" in table.meta["UNREAD"]
    assert table.meta["UNREAD"] in printed


def test_extract_resumes_with_the_fields_that_are_left_or_changed(run, cutouts, monkeypatch):
    measure, seen = extraction.measure_field, []

    def counted(field, request):
        seen.append(field.image.parent.name)
        if seen == ["0", "1", "2"]:
            raise MemoryError
        return measure(field, request)

    monkeypatch.setattr(extraction, "measure_field", counted)
    assert run(f"{cutouts} --out a.fits")[0] == 1
    with fits.open("1/image.fits", mode="update") as hdus:
        hdus[0].data += 1
    assert run(f"{cutouts} --out a.fits")[0] == 0
    assert seen[3:] == ["1", "2"]
    assert run(f"{cutouts} --out b.fits")[0] == 0
    assert Path("a.fits").read_bytes() == Path("b.fits").read_bytes()
    assert not list(Path().glob(".*"))
