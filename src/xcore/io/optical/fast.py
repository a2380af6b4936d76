"""The ``.fout`` file of FAST and FAST++: its results, and the settings in its header."""

import re
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.files import PathLike, leading_comments, reading
from xcore.io.identifiers import unique_ids
from xcore.io.tables import Columns, read_table

_NAMES = {
    "z": "z",
    "lmass": "log_mass",
    "lsfr": "log_sfr",
    "lssfr": "log_ssfr",
    "lage": "log_age",
    "ltau": "log_tau",
    "av": "a_v",
    "lmass_mean": "log_mass_mean",
    "lsfr_mean": "log_sfr_mean",
    "chi2": "chi2",
}
_MOST_STEPS = 100_000
_PRINTED_Z = 1e-4  # the precision of the redshifts in the file


def read_fast(path: PathLike) -> Table:
    """The results: ``id z log_mass log_sfr log_ssfr log_age log_tau a_v chi2``.

    68% intervals become ``log_mass_err`` and ``log_sfr_err``, half their width. Rows that FAST
    did not fit (−1 throughout) are NaN, and so is the −99 that it writes for an SFR of zero.
    ``chi2`` is per degree of freedom. ``meta["models"]`` names the library and the IMF.
    """
    table = _results(path)
    if "lmass" not in table:
        raise InputError(f"{table.origin}: has no column 'lmass', so it is not FAST's output.")
    fitted = (table.numbers("lmass") > 0) & (table.numbers("z") > 0)
    columns = {}
    for theirs, ours in _NAMES.items():
        if theirs in table:
            columns[ours] = table.numbers(theirs)
        if ours in ("log_mass", "log_sfr") and f"l68_{theirs}" in table:
            width = table.numbers(f"u68_{theirs}") - table.numbers(f"l68_{theirs}")
            columns[f"{ours}_err"] = width / 2
    fits = {name: np.where(fitted & np.isfinite(v), v, np.nan) for name, v in columns.items()}
    with reading(path, "FAST's output"):
        header = _header(path)
    models = ", ".join(header[key] for key in ("Library", "Stellar IMF") if key in header)
    return Table({"id": unique_ids(table), **fits}, meta={"code": "fast", "models": models})


def read_fast_grid(path: PathLike) -> dict[str, Any]:
    """The grid in the header, as ``history dust log_tau log_age a_v z``.

    ``z`` is empty if the results lie off the header's redshifts. FAST fits a small catalogue at
    each galaxy's own redshift, and its header does not tell linear steps from logarithmic ones.
    """
    with reading(path, "a grid (give a17, g17, or a .fout file with FAST's header)"):
        header = _header(path)
        for key in ("SFH", "log(tau/yr)", "log(age/yr)", "A_V", "z"):
            if key not in header:
                raise ValueError(f"its header has no line for {key}")
        if "A_V_BC" in header:
            raise ValueError("xcore has no model for its separate dust in birth clouds")
        # FAST 0.9 knew one law, and did not name it.
        law = header.get("Dust law", "Calzetti")
        return {
            "history": _named(header["SFH"], {"Delayed": "delayed", "Expon": "exponential"}),
            "dust": _named(law, {"Calzetti": "calzetti", "Kriek": "kriek-conroy"}),
            "log_tau": _nodes(*_numbers(header["log(tau/yr)"])),
            "log_age": _nodes(*_numbers(header["log(age/yr)"])),
            "a_v": _nodes(*_numbers(header["A_V"])),
            "z": _redshift_nodes(header["z"], path),
        }


def _results(path: PathLike) -> Columns:
    return read_table(path, expect=("id", "z", "lmass", "lsfr", "chi2"))


def _header(path: PathLike) -> dict[str, str]:
    lines = (line.lstrip("# ").partition(":") for line in leading_comments(path))
    return {key.strip(): value.strip() for key, _, value in lines}


def _named(text: str, choices: dict[str, str]) -> str:
    for start, name in choices.items():
        if text.startswith(start):
            return name
    raise ValueError(f"xcore has no model for {text!r}")


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+\.?\d*(?:[eE][-+]?\d+)?", text)[:3]]


def _nodes(low: float, high: float = 0, step: float = 0) -> Floats:
    """FAST rounds the number of steps, so its last node can lie beyond ``high``."""
    count = round((high - low) / step) if step else 0
    if not 0 <= count < _MOST_STEPS:
        raise ValueError(f"{low:g} to {high:g} in steps of {step:g} is not a usable range")
    return np.round(low + step * np.arange(count + 1), 10)


def _redshift_nodes(text: str, path: PathLike) -> Floats:
    if "logarithmic" in text:
        low, high, step = _numbers(text)
        nodes = 10 ** _nodes(np.log10(1 + low), np.log10(1 + high), step) - 1
    else:
        nodes = _nodes(*_numbers(text))
    try:
        z = _results(path).numbers("z")
    except InputError:  # a header that was saved by itself
        return nodes
    z = z[z > 0]
    above = np.searchsorted(nodes, z - _PRINTED_Z).clip(max=nodes.size - 1)
    return nodes if (abs(nodes[above] - z) <= _PRINTED_Z).all() else nodes[:0]
