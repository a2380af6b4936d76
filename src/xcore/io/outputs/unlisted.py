"""Recognising xcore's files where no manifest lists them: after a kill, or from version 0.2."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from xcore.io.cache import is_whole
from xcore.io.files import MARK

DRAWS = "draws"
_DRAW = re.compile(rf"{DRAWS}/([^/]+/)?z_[^/]+_log_mass_[^/]+_(inf|-?[\d.]+(e(-|%2B)\d+)?)\.fits")
_SEQUENCE = ("main_sequence", "predictive_check", "relations")
_FIT = (
    *_SEQUENCE,
    *("peaks", "peaks_quiescent", "peaks_by_sfr", "main_sequence_binned", "sfr_sequence"),
    *("lines_by_redshift", "recovery", "per_galaxy"),
)
_DERIVED = (
    *("duty_cycle", "host_mass_function", "luminosity_function", "space_density", "median_mass"),
    *("median_lambda", "mean_growth_rate", "mean_lambda", "mean_luminosity"),
)
_SIGNATURES = {
    ".ecsv": MARK.encode(),
    ".png": MARK.encode(),
    ".pdf": MARK.encode(),
    ".fits": rb"XCOREFMT=",
    ".html": rb"<footer>Made by xcore ",
    ".dat": rb"\A# z_min z_max ",
    ".tex": rb"\A\\begin\{tabular\}",
}


def is_draw(name: str) -> bool:
    """Whether this is the name, within a folder, of one bin's fit."""
    return bool(_DRAW.fullmatch(name))


def draws(folder: Path) -> list[Path]:
    """The bins' fits that are whole."""
    paths = (folder / DRAWS).rglob("z_*.fits")
    return [p for p in paths if is_draw(p.relative_to(folder).as_posix()) and is_whole(p)]


def detections(paths: Iterable[Path]) -> list[Path]:
    """Those of `detect`'s outputs that name xcore as their creator."""
    return [path for path in paths if _holds(path, rb"CREATOR\W+xcore \d", within=2**16)]


def command_of(options: dict[str, Any]) -> str:
    """The command behind a record of 0.2, which named only some."""
    return str(options.get("command") or ("xlf" if "lx_bins" in options else "accretion"))


def results(folder: Path, options: dict[str, Any]) -> Iterator[Path]:
    """The files that 0.2 wrote with these options, by both their names and their contents."""
    command = command_of(options)
    if command in ("accretion", "xlf"):
        tables = fits = [name for name in (command, options.get("model")) if name]
        others = [f"derived/{name}.ecsv" for name in _DERIVED if command == "accretion"]
    elif options.get("quantity") == "lambda":
        tables, fits, others = ["duty_cycles", "per_galaxy"], [], ["p_lambda.dat"]
    else:
        tables, fits, others = list(_SEQUENCE if command == "sequence" else _FIT), ["sequence"], []
    patterns = [*(f"{name}.ecsv" for name in tables), *(f"{name}.fits" for name in fits), *others]
    for pattern in [*patterns, "report.html", "figures/*.png", "figures/*.pdf"]:
        for path in filter(_is_signed, folder.glob(pattern)):
            yield path
            if path.suffix == ".ecsv":
                yield from filter(_is_signed, [folder / "latex" / f"{path.stem}.tex"])
    if command == "demo":
        yield from results(folder / "simulated_agn", {"command": "accretion"})
        yield from filter(Path.is_file, _simulated(folder))


def _simulated(folder: Path) -> Iterator[Path]:
    surveys = folder / "simulated_agn" / "surveys"
    yield from (folder / "simulated_galaxies.fits", surveys / "surveys.toml")
    for area in filter(_is_signed, surveys.glob("*_area.ecsv")):
        yield from (area, surveys / area.name.replace("_area.ecsv", ".fits"))


def _is_signed(path: Path) -> bool:
    return _holds(path, _SIGNATURES[path.suffix])


def _holds(path: Path, pattern: bytes, within: int = -1) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(re.search(pattern, stream.read(within)))
