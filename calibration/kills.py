"""Kill each command at random moments: nothing may be lost, and it must resume to the same tables.

Every trial starts from the results of another analysis, beside a file of the user's. Half of the
moments fall anywhere after the run has locked its output, and half in its last tenth.

    python calibration/kills.py [COMMAND ...] [--kills 50]
"""

import argparse
import multiprocessing
import os
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.table import Table, vstack

import xcore
from xcore import cli
from xcore.io.filters import write_filters
from xcore.simulate.agn import simulate_surveys
from xcore.simulate.images import Pointing
from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp

OUT = Path("out")
FOLDER = "--out out --overwrite --no-report"
APERTURES = "--radius 3 --eef 0.7 --ecf 1e-11"
BANDS = "--image 0/image.fits --image 1/image.fits --name a --name b --exposure 0/exposure.fits"
SED = "sed a.fits --ssp ssp.npz --filters filters.res --zeropoint 23.9 --grid g17"
#: Each command, and the options that make it another analysis.
COMMANDS = {
    "fit": (f"fit g.fits --z-bins 0.5,1,1.5 --mass-bins 10,10.5 {FOLDER}", "--seed 1"),
    "sequence": (f"sequence g.fits --compare model1 {FOLDER}", "--seed 1"),
    "accretion": (f"accretion s/surveys.toml --z-bins 0,1,3 --ess 100 {FOLDER}", "--seed 1"),
    "xlf": (f"xlf s/surveys.toml --z-bins 0,1,3 --ess 100 {FOLDER}", "--seed 1"),
    "detect": (f"detect {BANDS} {APERTURES} --out out", "--threshold 1e-4"),
    "extract": (
        f"extract p.fits --fields f.csv {APERTURES} --out out/t.fits --shifted out/b.fits",
        "--annulus 20,40",
    ),
    "sed": (f"{SED} --out out/t.fits --maps out/m.fits --pdfs pdfs.ecsv", "--h0 60"),
    "demo": (f"demo {FOLDER}", "--seed 1"),
}


def make_inputs() -> None:
    xcore.simulate_galaxies(800, z_range=(0.5, 1.5), mass_range=(10, 10.5)).write("g.fits")
    simulate_surveys(scale=0.03).write("s")
    pointing, positions = Pointing(size=128), []
    for seed in range(3):
        ra, dec = pointing.random_positions(20, seed=seed)
        pointing.observe(ra[:3], dec[:3], 5e-15, seed=seed).write(str(seed))
        positions.append(Table({"ra": ra, "dec": dec}))
    vstack(positions).write("p.fits")
    maps = {name: [f"{n}/{name}.fits" for n in range(3)] for name in ("image", "exposure")}
    Table(maps).write("f.csv")
    model = xcore.SedModel(ssp=toy_ssp(), grid="g17")
    model.ssp.write("ssp.npz")
    write_filters(toy_filters(), "filters.res")
    simulate_photometry(100, model, toy_filters(), z_range=(0.5, 2), depth=28).write("a.fits")
    Table({"id": [1], "z_pdf": [[1, 2, 1]]}, meta={"z_grid": [0.9, 1, 1.1]}).write("pdfs.ecsv")


def command(line: str) -> None:
    sys.argv = ["xcore", *line.split(), "--jobs", "1"]
    with Path(os.devnull).open("w") as sys.stdout:
        cli.main()


def run(line: str, kill: tuple[float, int] | None = None) -> tuple[int | None, float]:
    """The exit code, and the seconds from the lock on. A fork spares each run the imports."""
    process = multiprocessing.get_context("fork").Process(target=command, args=(line,))
    stale = list(OUT.glob(".xcore*.lock"))
    process.start()
    while process.is_alive() and not (stale or list(OUT.glob(".xcore*.lock"))):
        time.sleep(0.001)
    start = time.monotonic()
    process.join(kill and kill[0])
    if kill and process.pid and process.is_alive():
        os.kill(process.pid, kill[1])
        process.join()
    return process.exitcode, time.monotonic() - start


def contents(folder: Path) -> dict[str, bytes]:
    """The visible files. Those with FITS checksums hold the time, so only their names count."""
    found = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        name, data = path.relative_to(folder).as_posix(), path.read_bytes()
        if not name.startswith("."):
            timed = b"CHECKSUM=" in data[:5760] or path.suffix == ".json"
            found[name] = b"" if timed else data
    return found


def trial(line: str, kill: tuple[float, int], old: dict, new: dict) -> str:
    """What the killed run left; or, in capitals, what went wrong."""
    shutil.rmtree(OUT)
    shutil.copytree("old", OUT)
    run(line, kill)
    left, waiting = contents(OUT), {}
    for ready in OUT.glob(".xcore/*/ready"):
        waiting = contents(ready)
    if left in (old, new):
        state = "old" if left == old else "new"
    elif new.items() <= (left | waiting).items() or waiting_beside(left, old, new):
        state = "moving"
    else:
        return "LOST"
    if run(line)[0] != 0 or contents(OUT) != new:
        return "DIFFERS"
    return "LITTER" if list(OUT.rglob(".*")) else state


def waiting_beside(left: dict, old: dict, new: dict) -> bool:
    """Whether each of the named outputs that is not yet in place is whole in its scratch file."""
    scratch = [path.read_bytes() for path in OUT.glob(".partial-*")]
    return all(left[name] == data or data in scratch for name, data in new.items() if name in old)


def check(name: str, kills: int, random: np.random.Generator) -> bool:
    line, other = COMMANDS[name]
    for folder in (OUT, "old"):
        shutil.rmtree(folder, ignore_errors=True)
    OUT.mkdir()
    (OUT / "notes.ecsv").write_text("mine")
    sys.argv = ["xcore", *line.split(), *other.split()]
    with Path(os.devnull).open("w") as quiet, redirect_stdout(quiet):
        cli.app(standalone_mode=False)  # here, so that the forks inherit its imports
    shutil.copytree(OUT, "old")
    code, seconds = run(line)
    old, new = contents(Path("old")), contents(OUT)
    assert code == 0
    assert old != new
    assert new["notes.ecsv"] == b"mine"
    moments = seconds * random.uniform(np.resize([0, 0.9], kills), 1)
    signals = random.choice(
        [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], kills, p=[0.6, 0.2, 0.2]
    )
    states = Counter(trial(line, kill, old, new) for kill in zip(moments, signals, strict=True))
    print(f"{name}: {kills} kills within {seconds:.2f} s left {dict(states)}", flush=True)
    return not any(state.isupper() for state in states)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=list(COMMANDS))
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    with TemporaryDirectory() as folder, chdir(folder):
        make_inputs()
        passed = [check(name, options.kills, random) for name in options.commands]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
