"""What EAZY and eazy-py write: redshifts, rest-frame fluxes and redshift PDFs."""

import os
import re
from pathlib import Path

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats, TableLike
from xcore.errors import InputError
from xcore.io.files import PathLike, leading_comments, reading, text_lines
from xcore.io.identifiers import read_ids, unique_ids
from xcore.io.optical.host_redshifts import (
    PHOTOMETRIC_Z,
    SPECTROSCOPIC_Z,
    adopted_redshift,
    first_redshift,
    positive,
)
from xcore.io.tables import Columns, read_table

# The range in Å of the central wavelength of each rest-frame filter.
_REST_BANDS = {"u": (3450, 3750), "v": (5400, 5600), "j": (12200, 12700)}
# These have the central wavelength of Johnson's U, but give other colours.
_NOT_JOHNSON = re.compile("sdss|sloan|gunn", re.IGNORECASE)
_MODEL_KEYWORDS = {"templates": "templates_file", "h0": "cos_h0", "omega_m": "cos_om"}


def is_eazy_py(table: Columns) -> bool:
    """Whether a table is eazy-py's, by columns that no other code writes."""
    return "z_phot" in table and ("z_phot_risk" in table or "restu" in table)


def read_eazy_redshifts(source: TableLike | Columns) -> Table:
    """A ``.zout``: ``id z z_err z_spec z_phot``, and what eazy-py derives from its templates.

    ``z`` is the spectroscopic redshift where there is one, with an error of zero. Elsewhere
    ``z_err`` is half the 68% interval. But eazy-py's colours, masses and SFRs are for its
    ``z_phot``, which is ``z_spec`` only if the run fixed it, so beside them that is ``z``.
    """
    table = read_table(source, expect=("id", *SPECTROSCOPIC_Z, *PHOTOMETRIC_Z))
    z, used = adopted_redshift(table)
    if not used:
        raise InputError(f"{table.origin}: has no redshifts in a column such as z_peak or z_m2.")
    spectroscopic = first_redshift(table, SPECTROSCOPIC_Z)[0]
    photometric, derived = first_redshift(table, PHOTOMETRIC_Z)[0], _derived(table)
    if derived:
        fixed = np.isclose(photometric, spectroscopic, rtol=1e-6, atol=0)  # single precision
        z = np.where(fixed, spectroscopic, np.where(photometric > 0, photometric, z))
    result = Table({"id": unique_ids(table), "z": z}, meta={"code": "eazy"})
    for low, high in (("l68", "u68"), ("z160", "z840")):
        if low in table and high in table:
            half = (table.numbers(high) - table.numbers(low)) / 2
            result["z_err"] = np.where(z == spectroscopic, 0, np.where(z > 0, half, np.nan))
    result["z_spec"], result["z_phot"] = spectroscopic, photometric
    for name, values in derived.items():
        result[name] = np.where(photometric > 0, values, np.nan)
    if "log_mass" in derived:
        stated = {name: table.meta(key) for name, key in _MODEL_KEYWORDS.items()}
        result.meta["models"] = ", ".join(f"{k} {v}" for k, v in stated.items() if v)
    return result


def _derived(table: Columns) -> dict[str, Floats]:
    """eazy-py's rest-frame fluxes, mass and SFR. It writes 0 or less where a fit failed."""
    bands = [band for band in _REST_BANDS if f"rest{band}" in table]
    columns = {f"rest_{band}": positive(table.numbers(f"rest{band}")) for band in bands}
    for name, unit in {"mass": "solMass", "sfr": "solMass/yr"}.items():
        if name not in table:
            continue
        columns[f"log_{name}"] = value = np.log10(positive(table.numbers(name, unit)))
        if f"{name}_p" in table and (ranks := table.vectors(f"{name}_p")).shape[1] == 5:
            _, low, _, high, _ = np.log10(positive(ranks)).T  # 2.5, 16, 50, 84 and 97.5 %
            columns[f"log_{name}_err"] = np.where(np.isnan(value), np.nan, (high - low) / 2)
    return columns


def read_eazy_rest_frame(path: PathLike) -> Table:
    """A ``.rf``: ``id``, rest-frame fluxes in the catalogue's units, and their ``z_rest``.

    The fluxes are ``rest_u``, ``rest_v`` and ``rest_j`` where the header says so, and otherwise
    ``rest_`` and the filter's number.
    """
    table = read_table(path, expect=("id", "z", "dm", "nfilt_fit"))
    with reading(path, "EAZY's rest-frame fluxes"):
        header = "\n".join(leading_comments(path))
    listed = re.findall(r"^#\s*(\d+):(.*?)([\d.]+e[-+]\d+)\s*$", header, re.MULTILINE)
    centres = {number: float(at) for number, name, at in listed if not _NOT_JOHNSON.search(name)}
    numbers = [name[1:] for name in table.names if re.fullmatch(r"L\d+", name)]
    if not numbers:
        raise InputError(f"{table.origin}: has no rest-frame flux, in a column such as L153.")
    result = Table({"id": unique_ids(table)}, meta={"code": "eazy"})
    for number in numbers:
        centre = centres.get(number, 0)
        band = next((b for b, (low, high) in _REST_BANDS.items() if low < centre < high), number)
        name = f"rest_{number if f'rest_{band}' in result.colnames else band}"
        result[name] = positive(table.numbers(f"L{number}"))
    if "z" in table:
        result["z_rest"] = first_redshift(table, ("z",))[0]
    return result


def read_eazy_pdfs(path: PathLike) -> Table:
    """A binary ``.pz``: ``id`` and ``z_pdf``, with the nodes in ``meta["z_grid"]``.

    The PDF is exp(−χ²/2) times the magnitude prior, if one was used, and integrates to 1. The
    nodes, the ids and any scaling of χ² come from the ``.tempfilt``, ``.zout`` and ``.param``
    files of the same name.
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
        ln_density = np.log(prior) - chi2 / (2 * _chi2_scale(Path(path).with_suffix(".param")))
        density = np.exp(ln_density - ln_density.max(axis=1, keepdims=True))
        density /= np.trapezoid(density, z)[:, None]
    # A χ² that never changes, or is negative, marks an object that EAZY skipped.
    density[(np.ptp(chi2, axis=1) == 0) | (chi2.min(axis=1) < 0)] = np.nan
    meta = {"code": "eazy", "z_grid": z.tolist()}
    return Table({"id": ids, "z_pdf": density.astype("f4")}, meta=meta)


def _chi2_scale(path: Path) -> float:
    """What the run divided χ² by to widen its PDFs. The ``.pz`` holds χ² undivided."""
    with reading(path, "EAZY's parameters"):
        rows = [line.split() for line in text_lines(path)] if path.exists() else []
        return next((float(words[1]) for words in rows if words[0] == "CHI2_SCALE"), 1.0)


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
    if len(data) != start + 8 * magnitudes * nodes + 4 * count:
        raise ValueError(
            "it is cut short, or lacks the objects that have -99.9 in the .zout; run EAZY again "
            "without them"
        )
    priors = np.frombuffer(data, "<f8", magnitudes * nodes, start).reshape(magnitudes, nodes)
    index = np.frombuffer(data, "<i4", count, start + priors.nbytes)
    # EAZY interpolates from the magnitude that it records to the one before, by a share that it
    # does not record. The faintest also stands for all beyond it.
    priors = np.vstack([priors[:1], (priors[:-2] + priors[1:-1]) / 2, priors[1:][-1:]])
    flat = (index < 0) | (index >= magnitudes)
    return chi2, np.vstack([priors, np.ones(nodes)])[np.where(flat, magnitudes, index)]
