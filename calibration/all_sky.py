"""`--scheduler` with real Dask workers on this machine, and the cost of an all-sky extraction.

python calibration/all_sky.py lost_worker   # extract, sed and population, against local runs
python calibration/all_sky.py tile          # four overlapping tiles of eROSITA's size
python calibration/all_sky.py sky [--galaxies 10000000] [--workers 2]   # on 4,700 tiny tiles
"""

import argparse
import gzip
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from astropy.table import Table
from distributed import LocalCluster

import xcore
from xcore.io.filters import write_filters
from xcore.io.xray.images import image_hdu, write_image
from xcore.simulate.images import TELESCOPES, Pointing
from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp

SIDE = 3.6  # degrees, of tiles that are 3° apart
PER_SQUARE_DEGREE = 1e7 / 41_253
TINY = "extract sky.fits --fields tiles.csv --exposure 200 --radius 300 --eef 0.7 --ecf 1e-12"
SED = "sed a.fits --ssp ssp.npz --filters filters.res --zeropoint 23.9"


def start_cluster(workers: int) -> LocalCluster:
    """Its workers are processes, in another working folder than the command's."""
    with chdir(Path.cwd().parent):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=50,
        )


def start(line: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "xcore", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def cost(line: str) -> tuple[float, float]:
    """The command's own CPU seconds and GiB of memory."""
    run, memory = start(line), 0
    process = psutil.Process(run.pid)
    while not (ended := os.wait4(run.pid, os.WNOHANG))[0]:
        memory = max(memory, process.memory_info().rss)  # ru_maxrss would include this process's
        time.sleep(0.02)
    _, run.returncode, usage = ended
    assert run.returncode == 0
    return usage.ru_utime + usage.ru_stime, memory / 2**30


def centres() -> Iterator[tuple[float, float]]:
    """Rings of tiles, 3° apart, as eROSITA's are."""
    for dec in range(-90, 91, 3):
        count = int(np.ceil(120 * np.cos(np.radians(max(abs(dec) - 1.5, 0)))))
        yield from ((360 * (n + 0.5) / count, dec) for n in range(count if abs(dec) < 90 else 1))


def make_sky(galaxies: int, every: int = 1) -> int:
    """Positions all over the sky, and tiles of 54² pixels. Returns their number."""
    rng, names = np.random.default_rng(0), []
    for number, centre in list(enumerate(centres()))[::every]:
        grid = Pointing(centre=centre, size=54, pixel=SIDE * 3600 / 54).grid
        names.append(f"tiles/{number}.fits")
        write_image(image_hdu(rng.poisson(1, grid.shape).astype("i2"), grid, "count"), names[-1])
    Table({"image": names}).write("tiles.csv")
    ra, sine = rng.uniform([0, -1], [360, 1], (galaxies, 2)).T
    Table({"ra": ra, "dec": np.degrees(np.arcsin(sine))}).write("sky.fits")
    return len(names)


def kill_a_busy_worker(cluster: LocalCluster, run: subprocess.Popen, after: int) -> None:
    """One that is at work, once the scheduler has taken this many more jobs."""
    scheduler = cluster.scheduler
    wanted, nanny = scheduler.n_tasks + after, cluster.workers[0]
    while scheduler.n_tasks < wanted or not scheduler.workers[nanny.worker_address].processing:
        assert run.poll() is None, "the run ended before a worker could be killed"
        time.sleep(0.001)
    time.sleep(0.05)
    os.kill(nanny.pid, signal.SIGKILL)


def lost_worker(options: argparse.Namespace) -> None:
    """Each table must be the same file, byte for byte."""
    make_sky(200_000, every=30)
    os.truncate("tiles/300.fits", 4000)
    model = xcore.SedModel(ssp=toy_ssp())
    model.ssp.write("ssp.npz")
    write_filters(toy_filters(), "filters.res")
    simulate_photometry(2000, model, toy_filters(), z_range=(0.5, 2)).write("a.fits")
    Table({"id": [1], "z_pdf": [[1, 2, 1]]}, meta={"z_grid": [0.9, 1, 1.1]}).write("pdfs.ecsv")
    xcore.simulate_galaxies(100_000, z_range=(0.5, 2), mass_range=(9.5, 11.5)).write("g.fits")
    commands = {
        "extract": (TINY + " --no-detect --out {0}/t.fits --shifted {0}/b.fits", 200),
        "sed": (SED + " --out {0}/t.ecsv --maps {0}/m.fits --pdfs pdfs.ecsv", 10),
        "population": ("population g.fits --no-report --out {0}", 30),
    }
    for name, (line, after) in commands.items():
        cost(line.format(f"{name}-local"))
        with start_cluster(options.workers) as cluster:
            run = start(f"{line.format(name)} --scheduler {cluster.scheduler_address}")
            kill_a_busy_worker(cluster, run, after)
            assert run.wait() == 0
        # A file with FITS checksums holds the time.
        tables = [p for p in Path(name).glob("*.[ef]*") if b"CHECKSUM=" not in p.read_bytes()]
        same = [p.read_bytes() == Path(f"{name}-local", p.name).read_bytes() for p in tables]
        print(f"{name}: {sum(same)} of {len(same)} tables are identical", flush=True)
        assert all(same)


def gzipped(name: str) -> str:
    Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes(), 1))
    return f"{name}.gz"


def tile(_: argparse.Namespace) -> None:
    """The cost of one more tile: that of four, less that of one, over three. Medians of three."""
    rows, galaxies, sources = [], [], []
    for seed, centre in enumerate([(150, 0), (153, 0), (150, 3), (153, 3)]):
        pointing = replace(TELESCOPES["erosita"], centre=centre, size=3240, exposure=400)
        pointing.observe(seed=seed, crowded=True).write(str(seed))
        rows.append([f"{seed}/{name}.fits" for name in ("image", "exposure", "background")])
        galaxies.append(pointing.random_positions(int(9 * PER_SQUARE_DEGREE), seed=seed))
        ra, dec, flux = pointing.unrelated_agn(seed=seed)
        sources.append((ra[flux > 2e-14], dec[flux > 2e-14]))
    for name, places in {"sky.fits": galaxies, "sources.fits": sources}.items():
        Table(list(np.hstack(places)), names=["ra", "dec"]).write(name)
    tiles = Table(rows=rows, names=["image", "exposure", "background"])
    zipped = Table({name: list(map(gzipped, tiles[name])) for name in ("image", "exposure")})
    line = "extract sky.fits --fields tiles.csv --radius 22 --eef 0.7 --ecf 1e-12 --out t.fits"
    for label, listed, more in [
        ("finding sources and background", tiles["image", "exposure"], ""),
        ("the same, from gzipped files", zipped, ""),
        ("with a source list and a background map", tiles, "--detections sources.fits"),
    ]:
        costs = []
        for count in (1, 4):
            listed[:count].write("tiles.csv", overwrite=True)
            costs.append(sorted(cost(f"{line} --jobs 1 {more}") for _ in range(3))[1])
        print(f"{label}: {(costs[1][0] - costs[0][0]) / 3:.2f} s a tile, {costs[1][1]:.2f} GiB")


def sky(options: argparse.Namespace) -> None:
    """With so few pixels, what is left is the work on rows and the bookkeeping."""
    count = make_sky(options.galaxies)
    with start_cluster(options.workers) as cluster:
        workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
        before = time.process_time()
        own = cost(f"{TINY} --no-detect --out t.fits --scheduler {cluster.scheduler_address}")
        theirs = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        memory = max(worker.memory_info().rss for worker in workers) / 2**30
        scheduler = time.process_time() - before
    flag = Table.read("t.fits", memmap=True)["flag"]
    print(
        f"{options.galaxies:,} galaxies on {count:,} tiles: {np.mean(flag == 0):.2%} are usable, "
        f"in {Path('t.fits').stat().st_size / 2**30:.2f} GiB\n"
        f"the command: {own[0]:.0f} s of CPU, {own[1]:.2f} GiB; the scheduler: {scheduler:.0f} s; "
        f"the workers: {theirs:.0f} s in all, {memory:.2f} GiB each"
    )


def main() -> None:
    checks = {check.__name__: check for check in (lost_worker, tile, sky)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--galaxies", type=int, default=10_000_000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with TemporaryDirectory() as folder, chdir(folder):
        checks[options.check](options)


if __name__ == "__main__":
    main()
