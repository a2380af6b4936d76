"""Whole analyses, through the library and the command, in units of NumPyro's time for one bin."""

from pathlib import Path

import pytest

import xcore
from xcore.simulate.agn import simulate_surveys

SIZES = [5_000, 100_000, 1_000_000]
SCRIPTS = sorted(Path(__file__).parents[1].glob("python/*.py"))


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    def path_of(count, **options):
        path = tmp_path_factory.mktemp("survey") / "galaxies.fits"
        table = xcore.simulate_galaxies(count, seed=12, **options)
        table.remove_columns(["true_agn_lx", "true_log_lx"])
        table.write(path)
        return path

    return path_of


@pytest.fixture
def budget(report, numpyro_seconds):
    return lambda seconds: report("times NumPyro's for one bin", seconds / numpyro_seconds, "x")


def test_start_up(command):
    command("--help")


def test_demo(command, budget):
    budget(command("demo", "--out", "out"))


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize(
    "line", ["fit --no-report", "fit", "fit --quantity lambda --no-report", "sequence --no-report"]
)
def test_command(command, budget, survey, line, count):
    budget(command(*line.split(), survey(count), "--out", "out"))


@pytest.mark.parametrize("line", ["fit --evidence --no-report", "population --no-report", "stack"])
def test_other_commands(command, budget, survey, line):
    budget(command(*line.split(), survey(100_000), "--out", "out"))


def test_a_sequence_of_ten_million(command, budget, survey):
    budget(command("sequence", survey(10_000_000), "--no-report", "--out", "out"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_script(command, budget, script):
    budget(command(program=[script]))


@pytest.mark.parametrize("line", ["accretion --no-report", "accretion", "xlf"])
def test_agn_command(command, budget, tmp_path, line):
    budget(command(*line.split(), simulate_surveys(12).write(tmp_path / "surveys"), "--out", "out"))


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("step", ["read_galaxies", "fit_bins", "fit_sequence"])
def test_library(benchmark, report, budget, survey, step, count):
    path = survey(count)
    source = path if step == "read_galaxies" else xcore.read_galaxies(path)
    benchmark.pedantic(getattr(xcore, step), (source,), rounds=3 if count < 200_000 else 1)
    report("xcore", benchmark.stats.stats.median, "s")
    budget(benchmark.stats.stats.median)


@pytest.mark.parametrize("count", [1_000_000, 10_000_000])
def test_one_large_bin(command, budget, survey, count):
    path = survey(count, z_range=(1, 1.5), mass_range=(10, 10.5))
    bins = ["--z-bins", "1,1.5", "--mass-bins", "10,10.5", "--no-jackknife", "--no-report"]
    budget(command("fit", path, *bins, "--out", "out"))
