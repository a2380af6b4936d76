"""Results of FAST, FAST++, EAZY and CIGALE, read into xcore's column names."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.curves import reading, text_lines
from xcore.io.files import PathLike
from xcore.io.host_redshifts import (
    PHOTOMETRIC_Z,
    SPECTROSCOPIC_Z,
    adopted_redshift,
    first_redshift,
    positive,
)
from xcore.io.identifiers import read_ids, unique_ids
from xcore.io.tables import read_table

_FAST_NAMES = {
    "lmass": "log_mass",
    "lsfr": "log_sfr",
    "lssfr": "log_ssfr",
    "lage": "log_age",
    "ltau": "log_tau",
    "av": "a_v",
}
_CIGALE_NAMES = {"log_mass": ("stellar.m_star", "solMass"), "log_sfr": ("sfh.sfr", "solMass/yr")}
# The range in Å of the central wavelength of each rest-frame filter.
_REST_BANDS = {"u": (3450, 3750), "v": (5400, 5600), "j": (12200, 12700)}


def read_fast(path: PathLike) -> Table:
    """A FAST or FAST++ ``.fout``: ``id z log_mass log_sfr log_ssfr log_age log_tau a_v chi2``.

    68% intervals become ``log_mass_err`` and ``log_sfr_err``, half their width. Rows that FAST
    did not fit (−1 throughout) are NaN, and so is the −99 that it writes for an SFR of zero.
    """
    table = read_table(path, expect=("id", "z", "lmass", "lsfr", "chi2"))
    if "lmass" not in table:
        raise InputError(f"{table.origin}: has no column 'lmass', so it is not FAST's output.")
    fitted = (table.numbers("lmass") > 0) & (table.numbers("z") > 0)
    columns = {"z": table.numbers("z")}
    for theirs, ours in (_FAST_NAMES | {"chi2": "chi2"}).items():
        if theirs in table:
            columns[ours] = table.numbers(theirs)
        if ours in ("log_mass", "log_sfr") and f"l68_{theirs}" in table:
            width = table.numbers(f"u68_{theirs}") - table.numbers(f"l68_{theirs}")
            columns[f"{ours}_err"] = width / 2
    fits = {name: np.where(fitted, values, np.nan) for name, values in columns.items()}
    return Table({"id": unique_ids(table), **fits}, meta={"code": "fast"})


def read_eazy_redshifts(path: PathLike) -> Table:
    """An EAZY ``.zout``: ``id z z_err z_spec z_phot``.

    ``z`` is the spectroscopic redshift where there is one, with an error of zero. Elsewhere
    ``z_err`` is half the 68% interval.
    """
    table = read_table(path, expect=("id", *SPECTROSCOPIC_Z, *PHOTOMETRIC_Z))
    z, used = adopted_redshift(table)
    if not used:
        raise InputError(f"{table.origin}: has no redshifts in a column such as z_peak or z_m2.")
    spectroscopic = first_redshift(table, SPECTROSCOPIC_Z)[0]
    result = Table({"id": unique_ids(table), "z": z}, meta={"code": "eazy"})
    for low, high in (("l68", "u68"), ("z160", "z840")):
        if low in table and high in table:
            half = (table.numbers(high) - table.numbers(low)) / 2
            result["z_err"] = np.where(z == spectroscopic, 0, np.where(z > 0, half, np.nan))
    result["z_spec"], result["z_phot"] = spectroscopic, first_redshift(table, PHOTOMETRIC_Z)[0]
    return result


def read_eazy_rest_frame(path: PathLike) -> Table:
    """An EAZY ``.rf``: ``id`` and its rest-frame fluxes, in the catalogue's units.

    They are ``rest_u``, ``rest_v`` and ``rest_j`` where the header's wavelength says so, and
    otherwise ``rest_`` and the filter's number.
    """
    table = read_table(path, expect=("id", "z", "dm", "nfilt_fit"))
    with reading(path, "EAZY's rest-frame fluxes"):
        header = "\n".join(line for line in text_lines(path) if line.startswith("#"))
    centres = dict(re.findall(r"^#\s*(\d+):.*?([\d.]+e[-+]\d+)\s*$", header, re.MULTILINE))
    numbers = [name[1:] for name in table.table.colnames if re.fullmatch(r"L\d+", name)]
    if not numbers:
        raise InputError(f"{table.origin}: has no rest-frame flux, in a column such as L153.")
    result = Table({"id": unique_ids(table)}, meta={"code": "eazy"})
    for number in numbers:
        centre = float(centres.get(number, 0))
        band = next((b for b, (low, high) in _REST_BANDS.items() if low < centre < high), number)
        name = f"rest_{number if f'rest_{band}' in result.colnames else band}"
        result[name] = positive(table.numbers(f"L{number}"))
    return result


def read_eazy_pdfs(path: PathLike) -> Table:
    """A binary EAZY ``.pz``: ``id`` and ``z_pdf``, with the nodes in ``meta["z_grid"]``.

    The PDF is exp(−χ²/2) times the magnitude prior, if one was used, and integrates to 1. The
    nodes and ids come from the ``.tempfilt`` and ``.zout`` files of the same name.
    """
    with reading(path, "EAZY's binary redshift PDFs"):
        chi2, prior = _read_pz(Path(path).read_bytes())
    tempfilt = Path(path).with_suffix(".tempfilt")
    with reading(tempfilt, f"the redshift grid of {os.fspath(path)}"):
        data = tempfilt.read_bytes()
        filters, templates, nodes, _ = np.frombuffer(data, "<i4", 4).tolist()
        z = np.frombuffer(data, "<f8", nodes, 16 + 8 * filters * (templates * nodes + 1))
    ids = read_ids(read_table(Path(path).with_suffix(".zout"), expect=("id", "z_spec")))
    if chi2.shape != (ids.size, z.size):
        raise InputError(
            f"{os.fspath(path)}: has {len(chi2)} objects at {chi2.shape[1]} redshifts, but its "
            f".zout and .tempfilt have {ids.size} and {z.size}. Use the files of one run."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        ln_density = np.log(prior) - chi2 / 2
        density = np.exp(ln_density - ln_density.max(axis=1, keepdims=True))
        density /= np.trapezoid(density, z)[:, None]
    # A χ² that never changes, or is negative, marks an object that EAZY skipped.
    density[(np.ptp(chi2, axis=1) == 0) | (chi2.min(axis=1) < 0)] = np.nan
    meta = {"code": "eazy", "z_grid": z.tolist()}
    return Table({"id": ids, "z_pdf": density.astype("f4")}, meta=meta)


def _read_pz(data: bytes) -> tuple[Floats, Floats]:
    """χ² as object × redshift, and each object's prior."""
    nodes, count = np.frombuffer(data, "<i4", 2).tolist()
    end = 8 + 8 * nodes * count
    if min(nodes, count) < 1 or end > len(data):
        raise ValueError("it is cut short, or was not written with BINARY_OUTPUT")
    chi2 = np.frombuffer(data, "<f8", nodes * count, 8).reshape(count, nodes)
    if end == len(data):
        return chi2, np.ones(nodes)
    magnitudes = int(np.frombuffer(data, "<i4", 1, end)[0])
    start = end + 4 + 8 * magnitudes
    priors = np.frombuffer(data, "<f8", magnitudes * nodes, start).reshape(magnitudes, nodes)
    index = np.frombuffer(data, "<i4", count, start + priors.nbytes)
    flat = (index < 0) | (index >= magnitudes)
    return chi2, np.vstack([priors, np.ones(nodes)])[np.where(flat, magnitudes, index)]


def read_cigale(source: Any) -> Table:
    """CIGALE's ``results.fits`` or ``.txt``: ``id z log_mass log_sfr chi2``, and errors in dex.

    Each comes from the ``bayes`` column if there is one, and otherwise from ``best``.
    """
    table = read_table(source, expect=("id", "best.chi_square", "best.universe.redshift"))
    result = Table({"id": unique_ids(table)}, meta={"code": "cigale"})
    z, found = first_redshift(table, ("bayes.universe.redshift", "best.universe.redshift"))
    if found:
        result["z"] = z
    for ours, (theirs, unit) in _CIGALE_NAMES.items():
        names = (f"bayes.{theirs}", f"bayes.{theirs}_log", f"best.{theirs}")
        name = next((name for name in names if name in table), None)
        if name is None:
            continue
        in_log = name.endswith("_log")
        value = table.numbers(name) if in_log else positive(table.numbers(name, unit))
        result[ours] = value if in_log else np.log10(value)
        if f"{name}_err" in table:
            error = table.numbers(f"{name}_err", None if in_log else unit)
            result[f"{ours}_err"] = error if in_log else error / value / np.log(10)
    if not {"log_mass", "log_sfr"} & set(result.colnames):
        raise InputError(
            f"{table.origin}: has neither stellar.m_star nor sfh.sfr, so it is not CIGALE's. "
            "Files from FAST and EAZY are known by their endings: .fout, .zout, .rf and .pz."
        )
    if "best.chi_square" in table:
        result["chi2"] = table.numbers("best.chi_square")
    return result


def _read_other(source: Any) -> Table:
    """CIGALE's results, or those of `xcore sed` and any table in its column names."""
    table = read_table(source, expect=("id", "log_mass", "best.chi_square"))
    if "log_mass" not in table:
        return read_cigale(table)
    others = {name: column for name, column in table.table.items() if name != table.find("id")}
    return Table({"id": unique_ids(table), **others}, meta={**table.table.meta, "code": "sed"})


_READERS: dict[str, Callable[[Any], Table]] = {
    ".fout": read_fast,
    ".zout": read_eazy_redshifts,
    ".rf": read_eazy_rest_frame,
    ".pz": read_eazy_pdfs,
}


def read_hosts(source: Any) -> Table:
    """Read another code's results into xcore's column names, with NaN for what is missing.

    Parameters
    ----------
    source : path or table
        A ``.fout`` of FAST or FAST++; a ``.zout``, ``.rf`` or ``.pz`` of EAZY; or, with any
        other ending, the results of CIGALE or of `fit_seds`.
    """
    is_file = isinstance(source, str | os.PathLike)
    ending = Path(os.fspath(source).lower().removesuffix(".gz")).suffix if is_file else ""
    return _READERS.get(ending, _read_other)(source)
