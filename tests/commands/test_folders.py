"""What a run may replace in its folder, and what is left when it stops early."""

import errno
import json
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import xcore
from xcore.galaxies.bins.edges import Bin
from xcore.galaxies.unbinned import sequence
from xcore.io.cache import Pieces, keep_result, kept_result
from xcore.io.outputs.folder import Run, output_folder
from xcore.io.outputs.unlisted import is_draw
from xcore.io.store import Stored

OLD = {"a.ecsv": "old a", "stale.ecsv": "old", "figures/b.png": "old b"}
NEW = {"a.ecsv": "new a", "figures/b.png": "new b", "latex/c.tex": "new c"}
SEQUENCE = ["sequence", "g.fits", "--out", "out", "--no-report"]


class Killed(BaseException):
    pass


def analysis(seed, **more):
    return Run(options={"seed": seed}, defaults={"seed": 0}, **{"overwrite": True} | more)


def write(out, files, run):
    with output_folder(out, run) as folder:
        for name, text in files.items():
            (folder.stage / name).parent.mkdir(parents=True, exist_ok=True)
            (folder.stage / name).write_text(text)
    return folder


def visible(out):
    paths = {path.relative_to(out).as_posix(): path for path in out.rglob("*") if path.is_file()}
    shown = (name for name in paths if name[0] != "." and not name.endswith(".json"))
    return {name: paths[name].read_text("latin-1") for name in shown}


@pytest.fixture
def out(tmp_path):
    write(tmp_path / "out", OLD, analysis(0))
    return tmp_path / "out"


def test_only_unchanged_results_are_removed(out):
    (out / "stale.ecsv").write_text("edited")
    (out / "relations.ecsv").write_text("mine")
    folder = write(out, {"a.ecsv": "new a"}, analysis(1))
    assert visible(out) == {"a.ecsv": "new a", "stale.ecsv": "edited", "relations.ecsv": "mine"}
    assert folder.spared == ["stale.ecsv"]
    assert not list(out.glob(".*"))


@pytest.mark.parametrize("name", ["a.ecsv", "latex/c.tex", "latex", "analysis.json"])
def test_a_users_file_in_the_way_stops_the_run(out, name):
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text("mine")
    before = visible(out)
    with pytest.raises(xcore.InputError, match=f"{name}: .* Move it"):
        write(out, NEW, analysis(1))
    assert (visible(out), (out / name).read_text()) == (before, "mine")


def test_an_input_is_neither_replaced_nor_removed(out):
    (link := out.parent / "link").symlink_to(out / "a.ecsv")
    with pytest.raises(xcore.InputError, match="also an input"):
        write(out, NEW, analysis(1, inputs=[link]))
    write(out, NEW, analysis(1, inputs=[out / "stale.ecsv"]))
    assert visible(out) == NEW | {"stale.ecsv": "old"}


def test_the_same_analysis_keeps_what_it_does_not_write_again(out):
    write(out, {"a.ecsv": "old a"}, analysis(0, overwrite=False))
    assert visible(out) == OLD
    write(out, NEW, analysis(1))
    assert visible(out) == NEW


def test_a_second_run_is_turned_away(out):
    with output_folder(out, analysis(0)), pytest.raises(xcore.InputError, match="Another run"):
        write(out, NEW, analysis(1))
    assert visible(out) == OLD


@pytest.mark.parametrize("stop", [Killed, KeyboardInterrupt])
def test_a_stop_at_any_step_leaves_the_old_or_the_new(tmp_path, monkeypatch, stop):
    outcomes = []
    for fatal in range(12):
        write(out := tmp_path / str(fatal), OLD, analysis(0))
        steps = count()

        def dying(method, steps=steps, fatal=fatal):
            def step(*arguments, **options):
                if next(steps) == fatal:
                    raise stop
                return method(*arguments, **options)

            return step

        with monkeypatch.context() as patch, suppress(stop):
            for name in ("replace", "rename"):
                patch.setattr(Path, name, dying(getattr(Path, name)))
            write(out, NEW, analysis(1))
        if stop is Killed:
            with suppress(Killed), output_folder(out, analysis(2)):
                raise Killed
        outcomes.append([OLD, NEW].index(visible(out)))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


@pytest.mark.parametrize("edge", [2, -0.5, 1e-7, 1e12, np.inf])
def test_a_bins_file_is_known_by_its_name(edge):
    name = Bin({"z": (0, 1), "log_mass": (9, 10), "a/b": (-np.inf, edge)}).file_name
    assert is_draw(f"draws/by_sfr/{name}")
    assert not is_draw(f"draws/{name.removesuffix('.fits')}_copy.fits")


def test_damage_anywhere_in_a_piece_is_noticed(tmp_path):
    path, values = tmp_path / "fit.fits", np.arange(9.0)
    keep_result(path, "mark", Stored("kind", {}, {"x": values}))
    assert kept_result(path, "mark")
    whole = path.read_bytes()
    for at in range(0, len(whole), 97):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 5]) + whole[at + 1 :])
        assert kept_result(path, "mark") is None
    damaged = path.read_bytes()
    keep_result(path, "mark", Stored("kind", {}))
    assert (tmp_path / "fit.fits.set-aside-1").read_bytes() == damaged
    pieces = Pieces.of(tmp_path)
    pieces.write(path := pieces.path(0), {"x": values})
    whole = path.read_bytes()
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 5]) + whole[at + 1 :])
        assert (pieces.read(path) or {"x": values})["x"].tolist() == values.tolist()


@pytest.fixture
def fitted(xcore_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    xcore.simulate_galaxies(600, z_range=(0.5, 1.5), mass_range=(10, 11)).write("g.fits")
    assert xcore_command(*SEQUENCE)[0] == 0
    return Path("out")


def test_an_input_under_an_outputs_name_survives_overwrite(xcore_command, fitted):
    shutil.copy("g.fits", "out/sequence.fits")
    before = visible(fitted)
    code, printed = xcore_command("sequence", "out/sequence.fits", "--out", "out", "--overwrite")
    assert (code, "also an input" in printed, visible(fitted)) == (2, True, before)


def test_a_folder_of_the_last_release(xcore_command, fitted):
    def as_released():
        record = json.loads(Path("out/analysis.json").read_text())
        del record["written"], record["cosmology"]
        Path("out/analysis.json").write_text(json.dumps(record | {"h0": 70.0, "omega_m": 0.3}))
        for path in Path("out/latex").iterdir():
            path.write_text("\\begin{tabular}{cc}\n\\end{tabular}\n")

    as_released()
    assert xcore_command(*SEQUENCE, "--h0", "60")[0] == 2
    assert xcore_command(*SEQUENCE)[0] == 0
    as_released()
    Table({"mine": [1]}).write("out/relations.ecsv")
    fit = "fit g.fits --out out --quantity lambda --z-bins 0.5,1 --mass-bins 10,11 --no-report"
    assert xcore_command(*fit.split(), "--overwrite")[0] == 0
    left = {name for name in visible(fitted) if not name.startswith("draws/")}
    assert left == {"relations.ecsv", "duty_cycles.ecsv", "latex/duty_cycles.tex", "p_lambda.dat"}


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "no space is left"),
        (OSError("720 requested and 0 written"), "no space is left"),
        (MemoryError(), "out of memory"),
    ],
)
def test_a_machine_that_runs_out_costs_nothing(xcore_command, fitted, monkeypatch, error, words):
    def fail(*_, **__):
        raise error

    before, other = visible(fitted), [*SEQUENCE, "--seed", "1", "--overwrite"]
    with monkeypatch.context() as patch:
        patch.setattr(sequence.SequenceFit, "write", fail)
        code, printed = xcore_command(*other)
    assert (code, words in printed, visible(fitted)) == (1, True, before)
    monkeypatch.setattr(sequence, "fit_sequence", fail)
    assert xcore_command(*other)[0] == 0
    assert visible(fitted)["main_sequence.ecsv"] != before["main_sequence.ecsv"]
