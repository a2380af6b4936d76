"""The tables that sum up binned fits."""

from typing import Any

import numpy as np
from astropy.table import Table

from xcore.answers.estimate import LEVELS
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies
from xcore.galaxies.bins.edges import Bin
from xcore.galaxies.distribution import DistributionFit
from xcore.galaxies.peaks.centres import SHARED, Centre
from xcore.galaxies.peaks.peak import FEWEST_GALAXIES
from xcore.galaxies.rates import RateFit
from xcore.galaxies.stacking import Stack

EFFECTIVE = ("z", "log_mass", "log_sfr")
SHARED_ERRORS = ("err_background", *(f"err_shared_{n + 1}" for n in range(SHARED)))
# Each table's own columns, with what a bin that was not fitted has in them.
_BLANK: dict[str, dict[str, Any]] = {
    "lx": {
        **dict.fromkeys(
            ["log_lx_mode", "err_lo", "err_hi", "log_lx_limit", "log_lx_centre"], np.nan
        ),
        "n_detected": 0,
        **dict.fromkeys(["lx_stack", "lx_stack_err"], np.nan),
        "n_jackknife": 0,
        **dict.fromkeys(SHARED_ERRORS, np.nan),
    },
    "lambda": {
        **{
            f"{name}_{level}": np.nan
            for name in ("duty", "mean_lambda", "bhar")
            for level in LEVELS
        },
        "log_lambda_contaminated": np.nan,
        "duty_limit": np.nan,
        "mean_status": "too_few",
    },
}


def summary_table(
    quantity: str,
    bins: list[Bin],
    samples: list[Galaxies],
    fits: list[Any],
    failures: dict[int, Exception],
    centres: dict[int, Centre],
) -> Table:
    """One row per bin: its edges, its medians, and the peak or duty cycle."""
    rows, absorbed = [], _absorbed_columns(samples[0].assumed("lambda")) * (quantity == "lambda")
    for index, (bin, sample, fit) in enumerate(zip(bins, samples, fits, strict=True)):
        row = _bin_columns(bin, sample) | {"status": "too_few"} | _BLANK[quantity]
        row |= {f"{name}_{level}": np.nan for name in absorbed for level in LEVELS}
        row |= {"obscured_status": "too_few"} if "obscured" in absorbed else {}
        row |= _centre_columns(row, None) if quantity == "lx" else {}
        row |= {"converged": False, "ess": np.nan, "r_hat": np.nan, "ln_evidence": np.nan}
        row["reason"] = f"under {FEWEST_GALAXIES} galaxies"
        if index in failures:
            row.update(status="failed", reason=str(failures[index]) or repr(failures[index]))
        elif fit:
            row.update(converged=fit.converged, ess=fit.ess, r_hat=fit.r_hat)
            row.update(ln_evidence=fit.ln_evidence)
            row |= _peak_columns(fit) if quantity == "lx" else _rate_columns(fit, absorbed)
            row |= _centre_columns(row, centres.get(index)) if quantity == "lx" else {}
        rows.append(row)
    table = Table(rows=rows)
    if np.isnan(table["ln_evidence"]).all():
        del table["ln_evidence"]
    return table


def _bin_columns(bin: Bin, sample: Galaxies) -> dict[str, Any]:
    row: dict[str, Any] = bin.columns
    for name in dict.fromkeys([*bin.edges, *(["log_sfr"] if "log_sfr" in sample else [])]):
        values = sample[name]
        known = values[np.isfinite(values)]
        # A median of the minority that has a value would not describe the bin.
        row[name] = float(np.median(known)) if 2 * len(known) > len(values) else np.nan
    return row | {"n_galaxies": len(sample)}


def at_effective(peaks: Table) -> Table:
    """A table of peaks with the medians replaced by the effective values, where it has them."""
    table = peaks.copy()
    for name in EFFECTIVE:
        if f"{name}_effective" in table.colnames:
            effective = np.ma.filled(table[f"{name}_effective"], np.nan)
            table[name] = np.where(np.isfinite(effective), effective, table[name])
    return table


def _peak_columns(fit: DistributionFit) -> dict[str, Any]:
    peak = fit.peak()
    stack = Stack(np.nan, np.nan) if peak.status == "mixed" else fit.stack()
    return {
        "status": peak.status,
        "log_lx_mode": peak.log_lx,
        "err_lo": peak.err_lo,
        "err_hi": peak.err_hi,
        "log_lx_limit": peak.limit,
        "log_lx_centre": peak.log_lx,
        "n_detected": len(fit.detections()),
        "lx_stack": stack.mean,
        "lx_stack_err": stack.error,
        "n_jackknife": 0 if fit.jackknife_modes is None else len(fit.jackknife_modes),
        "reason": peak.reason or "-",
    }


def _centre_columns(row: dict[str, Any], centre: Centre | None) -> dict[str, Any]:
    """The true values at which a measured peak holds, and the errors that it shares."""
    measured, place = row["status"] == "measured", row | (centre.place if centre else {})
    names = [name for name in EFFECTIVE if name in row]
    columns = {f"{name}_effective": place[name] if measured else np.nan for name in names}
    if centre and measured:
        columns |= dict(zip(SHARED_ERRORS, centre.shared, strict=True), n_jackknife=centre.parts)
    return columns


def _absorbed_columns(assumed: Assumptions) -> list[str]:
    """The further quantities of a fit of λ. The obscured share needs two bands."""
    several = len({spectrum.band for spectrum in assumed.spectra}) > 1
    return ["duty_with_thick", "obscured"][: bool(assumed.absorption) * (1 + several)]


def _rate_columns(fit: RateFit, absorbed: list[str]) -> dict[str, Any]:
    duty = fit.duty_cycle()
    estimates = [
        duty,
        fit.mean_rate(),
        fit.growth_rate(),
        *([fit.duty_cycle(with_thick=True)] if absorbed else []),
    ]
    row: dict[str, Any] = {"status": duty.status, "reason": duty.reason or "-"}
    row["mean_status"] = estimates[1].status
    if "obscured" in absorbed:
        estimates.append(fit.obscured_fraction())
        row["obscured_status"] = estimates[-1].status
    if fit.usable:
        for each in estimates:
            row |= {f"{each.name}_{level}": v for level, v in zip(LEVELS, each.band, strict=True)}
        row["log_lambda_contaminated"] = fit.contaminated_below
        row["duty_limit"] = fit.duty_limit() if duty.status == "upper_limit" else np.nan
    return row


def rate_density_table(bins: list[Bin], fits: list[Any]) -> Table:
    """p(log λ) in the layout of the tables of Aird, Coil & Georgakakis (2018).

    ``flag`` is 0 where the galaxies' own emission may contaminate it. Bins in any further column
    add their edges at the right.
    """
    log_rates = np.linspace(-5.0, 2.92, 100)
    names = ["z_lo", "z_hi", "mass_lo", "mass_hi", "logl"]
    names += ["p(median)", "p_lolim(90%CL)", "p_uplim(90%CL)", "flag"]
    names += [f"{name}_{end}" for name in list(bins[0].edges)[2:] for end in ("lo", "hi")]
    blocks = [np.empty((0, len(names)))]
    labels = []
    for bin, fit in zip(bins, fits, strict=True):
        if fit and fit.usable:
            labels += [bin.labels] * len(log_rates)
            low, median, high = fit.band(log_rates)
            edges = [edge for pair in bin.edges.values() for edge in pair]
            reliable = ~(log_rates <= fit.contaminated_below)
            columns: list[Any] = [*edges[:4], log_rates, median, low, high, reliable, *edges[4:]]
            blocks.append(np.column_stack(np.broadcast_arrays(*columns)))
    table = Table(np.vstack(blocks), names=names)
    table.update({name: [each[name] for each in labels] for name in bins[0].labels})
    table["flag"] = table["flag"].astype(int)
    table["logl"].format = ".2f"
    for name in names[5:8]:
        table[name].format = ".2E"
    return table
