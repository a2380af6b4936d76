"""Joint maps of redshift and stellar mass (Georgakakis et al. 2017, section 2.3)."""

from functools import partial
from typing import Any

import numpy as np

from xcore.arrays import Booleans, Floats, TableLike
from xcore.data.redshifts import read_redshift_pdfs
from xcore.errors import InputError
from xcore.inference.executors import Jobs, Progress, serial_blas
from xcore.io.files import PathLike, origin_of
from xcore.io.identifiers import take
from xcore.io.mass_maps import MassMaps
from xcore.io.optical.eazy import read_eazy_pdfs
from xcore.io.optical.photometry import Photometry
from xcore.physics.cosmology import MAX_REDSHIFT
from xcore.sed.fit import LEAST_SNR, Results, screen, solved
from xcore.sed.model import SedModel
from xcore.sed.solver import DRAWS, Solution, batches

MAX_CELLS = 250_000_000  # 1 GB
_MASS_RANGE = (4.0, 14.0)  # a mass beyond it counts in the outermost cell
_NEGLIGIBLE = 1e-5  # a redshift cell with less of the probability is not fitted


def mass_maps(
    photometry: Photometry,
    model: SedModel,
    pdfs: TableLike | None = None,
    *,
    z_step: float = 0.05,
    mass_step: float = 0.1,
    keep: PathLike | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> MassMaps:
    """p(z, log M) = p(z) p(log M | z), from a fit at the centre of each redshift cell.

    Parameters
    ----------
    pdfs : path or table, optional
        An EAZY ``.pz``, or a table of ``id``, ``z_pdf`` and ``z_grid``. By default the catalogue.
    z_step, mass_step : float
        The size of a cell, in z and in dex.
    photometry, model, keep, jobs, progress
        As in `fit_seds`.

    Returns
    -------
    MassMaps
        ``probability`` has shape (galaxies, z, log mass). A galaxy with a spectroscopic redshift,
        or with no PDF, fills one redshift cell, with the masses at its own redshift. One that
        cannot be fitted, or is under 3σ, has no map.

    Examples
    --------
    >>> from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp
    >>> model, filters = xcore.SedModel(ssp=toy_ssp(), grid="g17"), toy_filters()
    >>> catalog = simulate_photometry(5, model, filters, depth=30)
    >>> bands = [(f"F{n}", f"E{n}", curve) for n, curve in enumerate(filters, 1)]
    >>> photometry = xcore.read_photometry(catalog, zeropoint=23.9, bands=bands)
    >>> pdfs = {"id": [1], "z_grid": [[0.9, 1.0, 1.1]], "z_pdf": [[1.0, 2.0, 1.0]]}
    >>> len(xcore.mass_maps(photometry, model, pdfs))
    5
    """
    if not (0.001 <= z_step <= 1 and 0.01 <= mass_step <= 1):
        raise InputError("The maps need a z_step of 0.001 to 1, and a mass_step of 0.01 to 1.")
    shares, fixed = _redshift_shares(photometry, pdfs, z_step)
    centres = z_step * (np.arange(shares.shape[1]) + 0.5)
    masses = np.arange(_MASS_RANGE[0] + mass_step / 2, _MASS_RANGE[1], mass_step)
    _check_size(shares.size * masses.size)
    with serial_blas():
        templates = model.templates(photometry.filters)
    galaxy, cell = np.nonzero(shares > _NEGLIGIBLE)
    z = np.where(fixed[galaxy], photometry.z[galaxy], centres[cell])
    start, stop, _, flag = screen(model, templates, z, photometry.error[galaxy])
    galaxy, cell, z, start, stop = (values[flag == 0] for values in (galaxy, cell, z, start, stop))
    work = list(batches(z, start, stop, model.agn_rows(photometry)[galaxy]))
    probability = np.zeros((*shares.shape, masses.size), "f4")
    detected = np.zeros(len(photometry), bool)
    how: dict[str, Any] = {"keep": keep, "jobs": jobs, "progress": progress}
    count = partial(_histograms, mass_step, masses.size)
    parts = solved(count, photometry, model, templates, galaxy, z, work, **how)
    for batch, part in zip(work, parts, strict=True):
        where = galaxy[batch.rows], cell[batch.rows]
        probability[where] = part["counts"] * (shares[where][:, None] / DRAWS)
        detected[where[0][part["snr"] >= LEAST_SNR]] = True
    if not detected.any():
        raise InputError(f"{photometry.catalog.origin}: no galaxy could be fitted for a map.")
    settings = {**photometry.notes, **model.describe()}
    settings["pdfs"] = photometry.catalog.origin if pdfs is None else origin_of(pdfs, "the table")
    return MassMaps(
        photometry.ids[detected], *_trimmed(centres, masses, probability, detected), settings
    )


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"The maps would have {cells:,} cells; the limit is {MAX_CELLS:,}. Make them for the "
            "X-ray sources alone, or with a larger --map-z-step."
        )


def _redshift_shares(
    photometry: Photometry, source: TableLike | None, step: float
) -> tuple[Floats, np.ndarray]:
    """Each galaxy's probability in cells from z = 0 up, and whether its redshift is fixed."""
    if (path := origin_of(source, "")).endswith(".pz"):
        source = read_eazy_pdfs(path)
    table, rows = photometry.matched(source, ("z_pdf",))
    if "z_pdf" not in table:
        raise InputError(f"{table.origin}: has no 'z_pdf'. Give the redshift PDFs with --pdfs.")
    pdfs = read_redshift_pdfs(table)
    fixed = (photometry.spectroscopic | (rows < 0) | ~pdfs.given[rows]) & (photometry.z > 0)
    highest = max(min(pdfs.edges[-1], MAX_REDSHIFT - step), photometry.z[fixed].max(initial=0))
    edges = step * np.arange(int(highest / step) + 2)
    _check_size(edges.size * max(len(photometry), pdfs.z.size))
    # The share of each of the PDF's cells that lies in each of ours.
    below = np.clip((edges - pdfs.edges[:-1, None]) / np.diff(pdfs.edges)[:, None], 0, 1)
    shares = np.nan_to_num(take(pdfs.probability, rows)) @ np.diff(below).astype("f4")
    shares[fixed] = 0
    shares[fixed, (photometry.z[fixed] / step).astype(int)] = 1
    return shares, fixed


def _histograms(step: float, cells: int, solution: Solution) -> Results:
    """The number of draws in each mass cell, and the significance of each fit."""
    cell = np.clip((solution.draws[:, 0] - _MASS_RANGE[0]) / step, 0, cells - 1).astype(int)
    cell += cells * np.arange(len(cell))[:, None]
    counts = np.bincount(cell.ravel(), minlength=len(cell) * cells).astype(np.int16)
    return {"counts": counts.reshape(-1, cells), "snr": solution.snr}


def _trimmed(
    z: Floats, log_mass: Floats, probability: Floats, kept: Booleans
) -> tuple[Floats, Floats, Floats]:
    """Without the empty margins but one cell, and with each map summing to 1."""
    used = probability.max(axis=0, where=kept[:, None, None], initial=0)
    across, along = (
        slice(max(index[0] - 1, 0), index[-1] + 2)
        for index in (np.flatnonzero(used.any(axis=1)), np.flatnonzero(used.any(axis=0)))
    )
    probability = probability[kept, across, along]
    probability /= probability.sum(axis=(1, 2), keepdims=True, dtype=float)
    return z[across], log_mass[along], probability
