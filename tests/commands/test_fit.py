import re
import subprocess
import sys

import numpy as np
import pytest
from astropy.table import Table

import xcore

BINS = ["--z-bins", "0.5,1,2", "--mass-bins", "9.5,10,10.5,11"]


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    path = tmp_path_factory.mktemp("survey") / "galaxies.fits"
    xcore.simulate_galaxies(15_000, seed=5, quiescent=0.3).write(path)
    return path


def test_real_erosita_dwarfs_give_a_limit(xcore_command, public_data, tmp_path):
    dwarfs = public_data / "efeds-gama/dwarfs.csv"
    code, _ = xcore_command(
        "fit", dwarfs, "--z-bins", "0.01,0.16", "--mass-bins", "5,10", "--out", tmp_path
    )
    (row,) = Table.read(tmp_path / "peaks.ecsv")
    assert (code, row["status"], row["n_galaxies"]) == (0, "upper_limit", 478)
    assert np.isnan(row["log_lx_mode"])
    fit = xcore.read_result(next((tmp_path / "draws").glob("*.fits")))
    assert np.median(fit.fraction_above(41)) == pytest.approx(0.008, abs=0.001)
    assert not (tmp_path / "main_sequence.ecsv").exists()


def test_the_full_analysis(xcore_command, survey, tmp_path):
    code, printed = xcore_command("fit", survey, *BINS, "--full", "--per-galaxy", "--out", tmp_path)
    assert code == 0
    assert "outside the z bins" in printed
    assert re.search(r"41\.\d\d −\S+ \+\S+ +– ", printed)  # no share under a brighter peak
    peaks = Table.read(tmp_path / "peaks.ecsv")
    assert peaks.colnames[:6] == ["z_min", "z_max", "log_mass_min", "log_mass_max", "z", "log_mass"]
    assert peaks["n_galaxies"].sum() + sum(peaks.meta["left_out"].values()) == 15_000
    assert len(Table.read(tmp_path / "per_galaxy.ecsv")) == peaks["n_galaxies"].sum()
    sequence = Table.read(tmp_path / "main_sequence.ecsv")
    assert list(sequence["parameter"]) == ["a", "b", "c", "scatter"]
    assert np.all(np.abs(sequence["value"] - [40.76, 0.63, 3.79, 0.25]) < 3.5 * sequence["error"])
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/png") == len(list(tmp_path.glob("figures/*.png"))) >= 12
    assert "http" not in page.replace("data:image", "").split("<img")[0]


def test_too_wide_a_bin_gives_no_peak_but_an_unbinned_sequence(xcore_command, survey, tmp_path):
    bins = ["--z-bins", "0.1,4", "--mass-bins", "10.3,11.5"]
    code, printed = xcore_command("fit", survey, *bins, "--full", "--per-galaxy", "--out", tmp_path)
    (row,) = Table.read(tmp_path / "peaks.ecsv")
    assert (code, row["status"]) == (0, "mixed")
    assert np.isnan([row["log_lx_mode"], row["log_lx_limit"], row["lx_stack"]]).all()
    assert not (tmp_path / "per_galaxy.ecsv").exists()
    assert "TOO WIDE" in printed
    sequence = Table.read(tmp_path / "main_sequence.ecsv")
    assert np.all(np.abs(sequence["value"] - [40.76, 0.63, 3.79, 0.25]) < 3.5 * sequence["error"])


def test_accretion_rates_by_offset_from_the_main_sequence(xcore_command, survey, tmp_path):
    code, _ = xcore_command(
        "fit", survey, *BINS, "--quantity", "lambda", "--offset-bins=-9,-0.6,2", "--out", tmp_path
    )
    duty = Table.read(tmp_path / "duty_cycles.ecsv")
    assert (code, len(duty)) == (0, 12)
    fitted = duty[duty["converged"]]
    assert np.all((fitted["duty_05"] < fitted["duty_50"]) & (fitted["duty_50"] < fitted["duty_95"]))
    density = np.loadtxt(tmp_path / "p_lambda.dat").reshape(len(fitted), 100, 11)
    above = (density[..., 5] * 0.08 * (density[..., 4] > -2)).sum(axis=1)
    assert np.median(above / fitted["duty_50"]) == pytest.approx(1, abs=0.25)


def test_the_unbinned_command_compares_relations(xcore_command, survey, tmp_path):
    code, printed = xcore_command(
        "sequence",
        survey,
        "--relation",
        "model3",
        "--compare",
        "straight",
        "--pdf",
        "--out",
        tmp_path,
    )
    relations = Table.read(tmp_path / "relations.ecsv")
    assert code == 0
    assert list(relations["relation"]) == 3 * ["Model 3"] + 4 * ["main sequence"]
    assert relations["ln_bayes_factor"][-1] < 0  # the SFR explains most of the mock's scatter
    assert f"{xcore.read_result(tmp_path / 'sequence.fits').relation['A']:.3f}" in printed
    assert (tmp_path / "figures/sequence.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--z-bins", "1,0.5"], "rising"),
        (["--z-bins", "one,two"], "numbers"),
        (["--z-bins", "7,8"], "outside the z bins"),
        (["--bins", "colour=0,1"], "no column 'colour'"),
        (["--scheduler", "somewhere"], "tcp://HOST:8786"),
        (["--ecf", "1e11"], "reciprocal"),
        (["--grid", "38,39", *BINS], "above the grid"),
        (["--mass-limit", "AEGIS=deep"], "FIELD=DEX"),
    ],
)
def test_bad_input_exits_with_2(xcore_command, survey, tmp_path, options, words):
    code, printed = xcore_command("fit", survey, *options, "--no-report", "--out", tmp_path)
    assert code == 2
    assert words in printed


def test_help_loads_no_heavy_library():
    script = (
        "import sys, xcore.cli as c; c.app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not {"numpy", "astropy", "scipy", "matplotlib", "ultranest"} & set(loaded.split())
