"""Fitting a catalogue: masses, star-formation rates and colours with their intervals."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.inference.executors import Jobs, Progress, serial_blas
from xcore.io.cache import Pieces
from xcore.io.files import PathLike
from xcore.io.optical.band_columns import MIN_BANDS
from xcore.io.optical.photometry import Photometry
from xcore.physics.cosmology import Cosmology
from xcore.physics.light import LIGHT_SPEED, absolute_magnitude
from xcore.sed.ladder import Ladder
from xcore.sed.model import SedModel
from xcore.sed.result import SedFit, SedFlag
from xcore.sed.solver import DRAWS, Batch, Solution, batches, solve, usable_bands
from xcore.sed.templates import LIGHTS, Templates
from xcore.waves import Part, run_waves, sent_once

ESTIMATES = ("mean", "best")
LEAST_SNR = 3.0
_PERCENTILES = {"16": 0.1587, "50": 0.5, "84": 0.8413}
_RANKS = [int(share * DRAWS) for share in _PERCENTILES.values()]
_INSIDE = round(0.6827 * DRAWS)

Results = dict[str, np.ndarray]


def fit_seds(
    photometry: Photometry,
    model: SedModel,
    *,
    estimate: str = "mean",
    ladder: Ladder | None = None,
    keep: PathLike | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> SedFit:
    """Fit every galaxy with every template that its redshift allows.

    Parameters
    ----------
    photometry : Photometry
        From `read_photometry`.
    model : SedModel
    estimate : {"mean", "best"}
        Mass and SFR as means weighted by exp(−χ²/2) (Aird et al. 2017, eq. 8), or from the
        template of least χ².
    ladder : Ladder, optional
        Take the SFR from UV and infrared light where 24 µm is detected above 3σ.
    keep : path, optional
        A folder in which each batch is saved as it finishes. One that is already there, of the
        same data and model, is read back.
    jobs : int, executor or Dask client, optional
        Threads, by default one for each core. The results do not depend on them.
    progress : callable, optional
        Called with the number of batches finished and their total.

    Returns
    -------
    SedFit
        One row per galaxy, in the catalogue's order: ``log_mass`` in log10 M☉, ``log_sfr`` in
        log10 M☉/yr, their errors in dex, and rest-frame AB colours.

    Examples
    --------
    >>> from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp
    >>> model, filters = xcore.SedModel(ssp=toy_ssp(), grid="g17"), toy_filters()
    >>> catalog = simulate_photometry(5, model, filters, depth=30)
    >>> bands = [(f"F{n}", f"E{n}", curve) for n, curve in enumerate(filters, 1)]
    >>> photometry = xcore.read_photometry(catalog, zeropoint=23.9, bands=bands)
    >>> xcore.fit_seds(photometry, model)["log_mass"].shape
    (5,)
    """
    if estimate not in ESTIMATES:
        raise InputError(f"estimate is {estimate!r}: give {' or '.join(ESTIMATES)}.")
    infrared = ladder.fluxes(photometry) if ladder else None
    with serial_blas():
        templates = model.templates(photometry.filters)
    z = model.grid.snap(photometry.z)
    start, stop, n_bands, flag = screen(model, templates, z, photometry.error)
    _require_some(photometry, z, flag)
    rows = np.flatnonzero(flag == 0)
    work = list(batches(z[rows], start[rows], stop[rows], model.agn_rows(photometry)[rows]))
    how: dict[str, Any] = {"keep": keep, "jobs": jobs, "progress": progress}
    parts = solved(
        partial(_reduced, estimate), photometry, model, templates, rows, z[rows], work, **how
    )
    raw = _gather(parts, [rows[batch.rows] for batch in work], len(z))
    _widen(raw, templates, model.bursts)
    flag |= _judge(raw, n_bands, photometry, templates, z)
    columns = {"id": photometry.ids, "z": z, **_describe(raw, flag, model)}
    if ladder and infrared:
        columns |= ladder.climb(columns, *infrared, 1e-3 * raw["agn_f24"], model.cosmology)
    columns |= {"chi2": raw["chi2"], "n_bands": n_bands, "flag": flag}
    settings = {**photometry.notes, **model.describe(), "estimate": estimate}
    if ladder:
        settings |= ladder.describe()
    pairs = sum(
        b.rows.size * (b.stop - b.start) * (len(model.agn) if b.with_agn else 1) for b in work
    )
    best = {name: values for name, values in raw.items() if name.startswith("best")}
    return SedFit(columns, settings, pairs * templates.per_age, photometry, templates, best)


def solved(
    reduce: partial[Results],
    photometry: Photometry,
    model: SedModel,
    templates: Templates,
    rows: Integers,
    z: Floats,
    work: list[Batch],
    *,
    keep: PathLike | None,
    jobs: Jobs,
    progress: Progress | None,
) -> Iterator[Results]:
    """What ``reduce`` leaves of each batch's `Solution`. A batch indexes ``rows`` and ``z``."""
    pieces = Pieces.of(keep, photometry.filters, model, reduce.func.__name__, reduce.args)
    shared = sent_once(templates, jobs)

    def part(batch: Batch) -> Part:
        own = rows[batch.rows]
        data = batch, photometry.flux[own], photometry.error[own], z[batch.rows]
        return Part((shared, *data), len(own), data)

    job = partial(_solve, reduce, model.cosmology)
    return run_waves(
        job, map(part, work), jobs=jobs, pieces=pieces, progress=progress, total=len(work)
    )


def _solve(
    reduce: Callable[[Solution], Results],
    cosmology: Cosmology,
    templates: Templates,
    batch: Batch,
    flux: Floats,
    error: Floats,
    z: Floats,
) -> Results:
    return reduce(solve(templates, batch, flux, error, z, cosmology))


def screen(
    model: SedModel, templates: Templates, z: Floats, error: Floats
) -> tuple[Integers, Integers, Integers, Integers]:
    """Each galaxy's range of ages, its number of bands, and what keeps it from being fitted."""
    known = z > 0
    z = np.where(known, z, 1.0)
    start, stop = model.grid.allowed_ages(z, model.cosmology)
    n_bands = usable_bands(templates, z, error).sum(axis=1)
    flag = (
        SedFlag.NO_REDSHIFT.value * ~known
        | SedFlag.TOO_FEW_BANDS.value * (n_bands < MIN_BANDS)
        | SedFlag.NO_TEMPLATE.value * (known & (stop <= start))
    )
    return start, stop, n_bands, flag


def _require_some(photometry: Photometry, z: Floats, flag: Integers) -> None:
    if np.isnan(z).all():
        raise InputError(
            f"{photometry.catalog.origin}: no galaxy has a redshift that the grid covers. Add a "
            "column z, name yours with --column z=NAME, or give a table with --redshifts."
        )
    if flag.all():
        raise InputError(
            f"{photometry.catalog.origin}: no galaxy has both {MIN_BANDS} bands with positive "
            "errors and a redshift at which one of the grid's ages is allowed."
        )


def _reduced(estimate: str, solution: Solution) -> Results:
    """With a few numbers in place of the draws."""
    results = vars(solution)
    draws = results.pop("draws")
    centre = np.log10(np.maximum(results["mean" if estimate == "mean" else "at_best"], 1e-300))
    # Of all runs of 68% of the sorted draws, the one that reaches least far from the estimate.
    middle = centre.astype("f4")[..., None]
    reach = np.maximum(middle - draws[..., : 1 - _INSIDE], draws[..., _INSIDE - 1 :] - middle)
    return results | {"centre": centre, "error": reach.min(axis=2), "ranks": draws[..., _RANKS]}


def _gather(parts: Iterator[Results], rows: list[Integers], count: int) -> Results:
    """The batches' results in the catalogue's order, with NaN in the rows that had none."""
    gathered: Results = {}
    for part, own in zip(parts, rows, strict=True):
        gathered = gathered or {n: np.full((count, *v.shape[1:]), np.nan) for n, v in part.items()}
        for name, values in part.items():
            gathered[name][own] = values
    return gathered


def _widen(raw: Results, templates: Templates, bursts: float) -> None:
    """Add to the intervals what the grid lacks: the histories between its nodes, and bursts."""
    best = np.nan_to_num(raw["best"]).astype(int)
    cell = np.hypot(templates.resolution[best], bursts * templates.burst_errors[best])
    raw["error"] = np.hypot(raw["error"], cell)
    median = raw["ranks"][..., 1:2]
    raw["ranks"] = median + [-1, 0, 1] * np.hypot(raw["ranks"] - median, cell[..., None])


def _judge(
    raw: Results, n_bands: Integers, photometry: Photometry, templates: Templates, z: Floats
) -> Integers:
    """The flags that a fit earns."""
    stars, agn = (raw[name][:, LIGHTS.index("5000")] for name in ("light", "agn_light"))
    fitted = np.isfinite(raw["chi2"])
    rest = templates.pivots / (1 + z[:, None])
    optical = np.isfinite(photometry.error) & (rest > 4000) & (rest < 3e4)
    return (
        SedFlag.UNDETECTED.value
        * ((raw["snr"] < LEAST_SNR) | (stars == 0) | (raw["centre"][:, 0] <= -300))
        # Far beyond chance, and beyond what these simple histories leave in real galaxies.
        | SedFlag.POOR_FIT.value * (raw["chi2"] > 10 * n_bands)
        | SedFlag.AGN_DOMINATED.value * (agn > stars)
        | SedFlag.NO_OPTICAL.value * (fitted & ~optical.any(axis=1))
    )


def _describe(raw: Results, flag: Integers, model: SedModel) -> Results:
    """The physical columns, which are NaN where no stars were detected."""
    blank = np.where(flag & SedFlag.UNDETECTED.value, np.nan, 0.0)
    columns = {}
    for index, name in enumerate(("log_mass", "log_sfr")):
        columns[name], columns[f"{name}_err"] = raw["centre"][:, index], raw["error"][:, index]
        for rank, percent in enumerate(_PERCENTILES):
            columns[f"{name}_{percent}"] = raw["ranks"][:, index, rank]
    stars, total = (
        dict(zip(LIGHTS, (light * raw["anchor"]).T + blank, strict=True))
        for light in (raw["light"], raw["light"] + raw["agn_light"])
    )
    magnitudes = {f"mag_{band}": absolute_magnitude(total[band]) for band in LIGHTS[:4]}
    columns["u_v"] = magnitudes["mag_u"] - magnitudes["mag_v"]
    columns["v_j"] = magnitudes["mag_v"] - magnitudes["mag_j"]
    columns |= magnitudes | {"log_l2800": np.log10(stars["2800"] * LIGHT_SPEED / 2800)}
    axes = {name: np.array(getattr(model.grid, name)) for name in ("log_age", "log_tau", "a_v")}
    best = np.unravel_index(np.nan_to_num(raw["best"]).astype(int), [a.size for a in axes.values()])
    for (name, axis), position in zip(axes.items(), best, strict=True):
        columns[f"best_{name}"] = np.where(np.isnan(raw["best"]), np.nan, axis[position])
    columns = {name: values + blank for name, values in columns.items()}
    if model.agn:
        agn = raw["agn_light"][:, -1]
        columns["agn_fraction"] = agn / np.maximum(agn + raw["light"][:, -1], 1e-300)
    return columns
