"""Keeping one analysis from overwriting another."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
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


def claim(out: Path, options: Mapping[str, Any], inputs: Iterable[Path] = ()) -> None:
    """Record an analysis in ``out``, or refuse if that holds the results of another.

    ``options`` are the command's own. Files among them and in ``inputs`` count by their content.
    Check the options first: with ``overwrite``, this removes the other analysis.
    """
    from xcore.io.files import replacing

    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file; give a folder.")
    files = [*inputs, *(v for n, v in options.items() if isinstance(v, Path) and n not in _HOW)]
    wanted = {n: v for n, v in options.items() if n not in _HOW and not isinstance(v, Path)}
    wanted["inputs"] = [_digest(path) for path in files]
    text, record = json.dumps(wanted, indent=1, sort_keys=True), out / _RECORD
    if not (record.is_file() and record.read_text(encoding="utf-8") == text):
        results = _results(out)
        if results and not options["overwrite"]:
            raise InputError(
                f"{out} holds the results of a different analysis. Choose another --out, or add "
                "--overwrite to replace them."
            )
        kept = {path.resolve() for path in files}
        for path in results:
            if path.resolve() not in kept:
                path.unlink()
    for leftover in [
        *out.glob(".partial-*"),
        *(p for f in _FOLDERS for p in (out / f).rglob(".partial-*")),
    ]:
        leftover.unlink()
    with replacing(record) as scratch:
        scratch.write_text(text, encoding="utf-8")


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
