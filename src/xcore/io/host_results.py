"""Results of FAST, FAST++, EAZY and CIGALE, read into xcore's column names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.arrays import TableLike
from xcore.errors import InputError
from xcore.io.files import origin_of
from xcore.io.identifiers import unique_ids
from xcore.io.optical.eazy import (
    is_eazy_py,
    read_eazy_pdfs,
    read_eazy_redshifts,
    read_eazy_rest_frame,
)
from xcore.io.optical.fast import read_fast
from xcore.io.optical.host_redshifts import first_redshift, positive
from xcore.io.result import Result
from xcore.io.tables import Columns, read_table

_CIGALE_NAMES = {"log_mass": ("stellar.m_star", "solMass"), "log_sfr": ("sfh.sfr", "solMass/yr")}
_SETTINGS = ("ssp", "h0", "omega_m", "cosmology", "estimate")


def read_cigale(source: TableLike | Columns) -> Table:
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


def _read_other(source: TableLike | Result) -> Table:
    """CIGALE's or eazy-py's results, or those of `xcore sed` and any table in its column names."""
    source = source.to_table() if hasattr(source, "to_table") else source
    table = read_table(source, expect=("id", "log_mass", "best.chi_square"))
    if "log_mass" not in table:
        return read_eazy_redshifts(table) if is_eazy_py(table) else read_cigale(table)
    others = {name: column for name, column in table.table.items() if name != table.find("id")}
    models = ", ".join(f"{key} {table.meta(key)}" for key in _SETTINGS if table.meta(key))
    meta = {**table.table.meta, "code": "sed", "models": models}
    return Table({"id": unique_ids(table), **others}, meta=meta)


_READERS: dict[str, Callable[[Any], Table]] = {
    ".fout": read_fast,
    ".zout": read_eazy_redshifts,
    ".rf": read_eazy_rest_frame,
    ".pz": read_eazy_pdfs,
}


def read_hosts(source: TableLike | Result) -> Table:
    """Read another code's results into xcore's column names, with NaN for what is missing.

    Parameters
    ----------
    source : path, table or SedFit
        A ``.fout`` of FAST or FAST++; a ``.zout``, ``.rf`` or ``.pz`` of EAZY; a ``.zout.fits`` of
        eazy-py; or, with any other ending, the results of eazy-py, CIGALE or `fit_seds`.

    Returns
    -------
    Table
        ``id``, and what the file has of ``z``, ``log_mass`` (log10 M☉), ``log_sfr``
        (log10 M☉/yr) and the rest. ``meta["code"]`` says whose results they are.

    Examples
    --------
    >>> from xcore.io.host_results import read_hosts
    >>> read_hosts({"id": [1], "best.stellar.m_star": [1e10]})["log_mass"].tolist()
    [10.0]
    """
    name = origin_of(source, "").lower()
    ending = Path(name.removesuffix(".gz").replace(".zout.fits", ".zout")).suffix
    return _READERS.get(ending, _read_other)(source)
