"""Runs that are repeated, killed, starved of disk or spread over a cluster."""

import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from astropy.table import Table

import xcore
from xcore import kernels
from xcore.galaxies.mixture import Method

OPTIONS = ["--z-bins", "0.5,1,1.5", "--mass-bins", "9.5,9.75,10,10.25,10.5", "--no-report"]


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    path = tmp_path_factory.mktemp("survey") / "galaxies.fits"
    xcore.simulate_galaxies(8000, seed=1, z_range=(0.5, 1.5), mass_range=(9.5, 10.5)).write(path)
    return path


def start(survey, out, *more, **options):
    command = [sys.executable, "-m", "xcore", "fit", survey, "--out", out, *OPTIONS, *more]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )


def tables(out):
    return {path.name: path.read_text() for path in out.glob("*.ecsv")}


def wait_for_fits(out, count):
    deadline = time.monotonic() + 120
    while len(list(out.glob("draws/z*.fits"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def expected(survey, tmp_path_factory):
    out = tmp_path_factory.mktemp("expected")
    assert start(survey, out, "--jobs", "1").wait() == 0
    assert {"peaks.ecsv", "main_sequence.ecsv"} <= tables(out).keys()
    return tables(out)


def test_two_threads_and_a_second_run_change_nothing(xcore_command, survey, expected, tmp_path):
    assert xcore_command("fit", survey, "--out", tmp_path, *OPTIONS, "--jobs", 2)[0] == 0
    assert tables(tmp_path) == expected
    damaged = next(tmp_path.glob("draws/*.fits"))
    damaged.write_bytes(damaged.read_bytes()[:2880])
    assert "7 fits were read back" in xcore_command("fit", survey, "--out", tmp_path, *OPTIONS)[1]
    assert tables(tmp_path) == expected


def test_another_analysis_is_not_overwritten_unasked(xcore_command, survey, tmp_path):
    command = ["fit", survey, "--out", tmp_path, *OPTIONS, "--no-jackknife"]
    xcore_command(*command)
    before = tables(tmp_path)
    (tmp_path / "figures").mkdir()
    mine = [tmp_path / "notes.txt", tmp_path / "draws/mine.txt", tmp_path / "figures/mine.png"]
    for path in mine:
        path.write_text("mine")
    code, printed = xcore_command(*command, "--z-bins", "0.5,1")
    assert (code, tables(tmp_path)) == (2, before)
    assert "--overwrite" in printed
    assert xcore_command(*command, "--z-bins", "1,0.5", "--overwrite")[0] == 2
    assert (
        xcore_command(
            "sequence",
            survey,
            "--out",
            tmp_path,
            "--relation",
            "model1",
            "--mass-limit",
            "*=4",
            "--overwrite",
        )[0]
        == 2
    )
    assert tables(tmp_path) == before
    assert xcore_command(*command, "--grid", "44,46", "--overwrite")[0] == 2
    assert "8 fits were read back" in xcore_command(*command)[1]
    assert xcore_command(*command, "--z-bins", "0.5,1", "--overwrite")[0] == 0
    assert not (tmp_path / "main_sequence.ecsv").exists()
    assert len(list(tmp_path.glob("draws/*.fits"))) == 4
    assert all(path.read_text() == "mine" for path in mine)


def test_a_run_that_is_interrupted_killed_and_out_of_disk_resumes(survey, expected, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    assert start(survey, tmp_path, preexec_fn=small_disk).wait() == 1
    for count, how, code in [
        (1, signal.SIGINT, 130),
        (4, signal.SIGKILL, -9),
        (7, signal.SIGKILL, -9),
    ]:
        run = start(
            survey,
            tmp_path,
            "--jobs",
            "1",
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_for_fits(tmp_path, count)
        run.send_signal(how)
        assert run.wait() == code
        assert all(xcore.read_result(path).converged for path in tmp_path.glob("draws/z*.fits"))
    assert start(survey, tmp_path).wait() == 0
    assert tables(tmp_path) == expected
    assert not list(tmp_path.rglob(".partial*"))


def test_one_failed_bin_is_reported_and_the_others_are_kept(
    xcore_command, survey, tmp_path, monkeypatch
):
    largest = xcore.fit_bins(
        survey, {"z": [0.5, 1], "log_mass": [9.5, 9.75]}, jackknife=False
    ).fits[0]
    sample = Method.marginal

    def failing(self, apertures, *rest):
        if len(apertures) == largest.n_galaxies:
            raise MemoryError("no room")
        return sample(self, apertures, *rest)

    monkeypatch.setattr(Method, "marginal", failing)
    code, printed = xcore_command("fit", survey, "--out", tmp_path, *OPTIONS, "--no-jackknife")
    assert code == 1
    assert (
        "z 0.5 to 1, log_mass 9.5 to 9.75 failed: out of memory (no room). Lower --jobs" in printed
    )
    assert list(Table.read(tmp_path / "peaks.ecsv")["status"] == "failed") == [True] + 7 * [False]
    assert len(list(tmp_path.glob("draws/*.fits"))) == 7


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_tables(survey, expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings, silence_logs=50) as cluster:
        run = start(survey, tmp_path, "--scheduler", cluster.scheduler_address)
        wait_for_fits(tmp_path, 1)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert run.wait(120) == 0
    assert tables(tmp_path) == expected


@pytest.mark.parametrize("build", kernels.available()[1:])
def test_every_build_gives_the_same_posteriors(survey, expected, tmp_path, build):
    assert start(survey, tmp_path, env={**os.environ, "XCORE_INSTRUCTION_SET": build}).wait() == 0
    ours, theirs = (
        Table.read(tmp_path / "peaks.ecsv"),
        Table.read(expected["peaks.ecsv"], format="ascii.ecsv"),
    )
    assert list(ours["status"]) == list(theirs["status"])
    assert np.nanmax(np.abs(ours["log_lx_mode"] - theirs["log_lx_mode"]) / theirs["err_lo"]) < 0.2
