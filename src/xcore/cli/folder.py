"""Keeping one analysis from overwriting another."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from xcore.errors import InputError

_RECORD = "analysis.json"
# What the commands write. Nothing else in the folder is ever removed.
_AGN = ("accretion", "xlf", "lade", "ldde", "broken")  # each a table and its draws
_TABLES = [
    "peaks",
    "peaks_quiescent",
    "peaks_by_sfr",
    "main_sequence",
    "main_sequence_binned",
    "sfr_sequence",
    "relations",
    "lines_by_redshift",
    "recovery",
    "predictive_check",
    "duty_cycles",
    "per_galaxy",
    *_AGN,
]
_FILES = ("report.html", "sequence.fits", "p_lambda.dat", *(f"{name}.fits" for name in _AGN))
_FOLDERS = ("draws", "figures", "latex", "derived")
# Options that change no number.
_HOW = {"out", "jobs", "scheduler", "report", "pdf", "overwrite", "per_galaxy"}


@contextmanager
def claimed(out: Path, options: Mapping[str, Any], inputs: Iterable[Path] = ()) -> Iterator[None]:
    """Record an analysis in ``out``, or refuse if that holds the results of another.

    ``options`` are the command's own. Files among them and in ``inputs`` count by their content.
    With ``overwrite`` the other analysis is set aside, and comes back if this one's input is bad.
    """
    from xcore.io.files import replacing

    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file; give a folder.")
    files = [*inputs, *(v for n, v in options.items() if isinstance(v, Path) and n not in _HOW)]
    wanted = {n: v for n, v in options.items() if n not in _HOW and not isinstance(v, Path)}
    wanted["inputs"] = [_digest(path) for path in files]
    text, record = json.dumps(wanted, indent=1, sort_keys=True), out / _RECORD
    same = record.is_file() and record.read_text(encoding="utf-8") == text
    if not (same or options["overwrite"]) and _results(out):
        raise InputError(
            f"{out} holds the results of a different analysis. Choose another --out, or add "
            "--overwrite to replace them."
        )
    _clear_leftovers(out)
    with nullcontext() if same else _set_aside(out, files):
        with replacing(record) as scratch:
            scratch.write_text(text, encoding="utf-8")
        yield


@contextmanager
def _set_aside(out: Path, inputs: list[Path]) -> Iterator[None]:
    def ours() -> list[Path]:
        kept = {path.resolve() for path in inputs}
        return [p for p in [*_results(out), *out.glob(_RECORD)] if p.resolve() not in kept]

    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".partial-") as aside:
        moved = {path: Path(aside, str(index)) for index, path in enumerate(ours())}
        for path, place in moved.items():
            shutil.move(path, place)
        try:
            yield
        except InputError:
            for path in ours():
                path.unlink()
            for path, place in moved.items():
                shutil.move(place, path)
            raise


def _clear_leftovers(out: Path) -> None:
    """What a killed run left half done."""
    inner = (path for folder in _FOLDERS for path in (out / folder).rglob(".partial-*"))
    for path in [*out.glob(".partial-*"), *inner]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _results(out: Path) -> list[Path]:
    """xcore's own files. A user's, even among the figures, is none of them."""
    from xcore.io.files import MARK

    patterns = [*_FILES, *(f"{t}.ecsv" for t in _TABLES), *(f"latex/{t}.tex" for t in _TABLES)]
    patterns += ["draws/**/z_*_log_mass_*.fits"]
    found = [path for pattern in patterns for path in out.glob(pattern)]
    others = [*out.glob("figures/[!.]*"), *out.glob("derived/[!.]*")]
    return found + [
        path for path in others if path.is_file() and MARK.encode() in path.read_bytes()
    ]


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
