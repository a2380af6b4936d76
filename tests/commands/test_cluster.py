"""Work that is sent to other processes comes back as it does from threads."""

import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_array_equal

import xcore
from xcore.io.cache import Pieces
from xcore.io.filters import write_filters
from xcore.simulate.images import Pointing
from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp
from xcore.simulate.recovery import recover_peaks

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.Client(**settings, set_as_default=False) as client:
        yield client


def assert_same_tables(run, client):
    ours, theirs = run(2), run(client)
    assert len(ours) > 1
    for name in ours.colnames:
        assert_array_equal(ours[name], theirs[name])


def test_workers_with_another_version_are_refused(client, xcore_command, tmp_path, monkeypatch):
    xcore.simulate_galaxies(200).write(tmp_path / "t.fits")
    monkeypatch.setattr("xcore.cli.cluster.__version__", "9.9")
    address = client.scheduler.address
    code, printed = xcore_command(
        "fit", tmp_path / "t.fits", "--out", tmp_path, "--scheduler", address
    )
    assert code == 2
    assert f"has xcore {xcore.__version__}. Install xcore 9.9" in printed


def test_simulations(client):
    table = xcore.simulate_galaxies(800, z_range=(1, 1.5), mass_range=(10, 10.5))
    binned = xcore.fit_bins(table, jackknife=False)
    assert_same_tables(lambda jobs: recover_peaks(binned, [42.0], jobs=jobs), client)


def test_host_galaxies(client, tmp_path):
    write_filters(toy_filters(), tmp_path / "filters.res")
    model = xcore.SedModel(ssp=toy_ssp())
    table = simulate_photometry(40, model, toy_filters(), seed=1, z_range=(0.5, 1))
    photometry = xcore.read_photometry(table, zeropoint=23.9, filters=tmp_path / "filters.res")
    assert_same_tables(lambda jobs: xcore.fit_seds(photometry, model, jobs=jobs).to_table(), client)


def test_a_population(client):
    table = xcore.simulate_galaxies(400, z_range=(1, 1.2), mass_range=(10, 10.5))
    fit = partial(xcore.fit_population, table, ess=50, check=False)
    assert_array_equal(fit(jobs=2).draws, fit(jobs=client).draws)


def test_tiles_outlast_their_worker(client, xcore_command, tmp_path, monkeypatch):
    """The worker is in another folder, and one tile is cut short."""
    monkeypatch.chdir(tmp_path)
    pointings = [Pointing(size=64, centre=(150 + n / 100, 2)) for n in range(6)]
    for seed, pointing in enumerate(pointings):
        pointing.observe(seed=seed).write(str(seed))
    os.truncate("4/image.fits", 6000)
    Table(np.hstack([p.random_positions(20) for p in pointings]).T, names=["ra", "dec"]).write(
        "g.csv"
    )
    Table({"image": [f"{n}/image.fits" for n in range(6)]}).write("tiles.csv")
    line = "extract g.csv --fields tiles.csv --exposure 1e5 --radius 2 --eef 0.7 --ecf 1e-11 --out"
    assert xcore_command(*line.split(), "here.fits")[0] == 0
    write, doomed = Pieces.write, [client.cluster.workers[0].pid]

    def killing(path, arrays):
        if "counts" in arrays and doomed:
            os.kill(doomed.pop(), signal.SIGKILL)
        write(path, arrays)

    monkeypatch.setattr(Pieces, "write", staticmethod(killing))
    assert xcore_command(*line.split(), "far.fits", "--scheduler", client.scheduler.address)[0] == 0
    assert not doomed
    assert Path("far.fits").read_bytes() == Path("here.fits").read_bytes()
