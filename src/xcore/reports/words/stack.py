"""The summary of `xcore stack`."""

from typing import Any

import numpy as np
from astropy.table import Table

from xcore.answers.estimate import LEVELS
from xcore.galaxies.means.stack import Stack
from xcore.reports.words import assumed
from xcore.reports.words.references import KRAFT91, MIYAJI08
from xcore.reports.words.summary import XCORE, Summary, extent, left_out, several, verdicts

_QUANTITIES = {
    "lx": ("luminosity", "erg/s"),
    "flux": ("flux", "erg/cm²/s"),
    "rate": ("count rate", "counts/s"),
}
_LACKING = {
    "flux": "There is no luminosity, since that needs a column of redshifts, z.",
    "rate": "There is no flux or luminosity, since those need --ecf, the flux per count rate.",
}
_MOST_CAUTIONS = 12
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def of_stack(result: Stack) -> Summary:
    table, galaxies = result.to_table(), result.galaxies
    (quantity, unit), objects = _QUANTITIES[result.quantity], several(len(galaxies), "object")
    objects += f" in {several(len(table), 'bin')}" * bool(result.bins[0].names)
    weighted = "weight" in galaxies and bool(np.ptp(galaxies["weight"]))
    return Summary(
        answer=[
            extent(table, f"the log of the mean {quantity} in {unit}")
            if len(table) > 1
            else _one_mean(table[0], result.quantity),
            f"This run added up the X-ray counts of {objects}.",
            _LACKING.get(result.quantity, ""),
        ],
        table=table,
        quotable=[
            *verdicts(table["status"], "stack", too_few="Quote nothing, since the bin is empty."),
            *_cautions(result, table),
            "Say which mean you quote. Near and deeply exposed objects weigh the most in the "
            "first, and all weigh the same in the plain one.",
            "The errors are for these very objects. To compare two samples, use the column "
            f"{result.quantity}_sampling_err, which is the scatter between samples like this one.",
            left_out(galaxies.left_out),
        ],
        assumed=_assumed(result, table),
        method=[
            f"We stacked the {assumed.bands(galaxies.spectra)} counts of {objects} with {XCORE}.",
            f"The counts were extracted by CSTACK, the tool of {MIYAJI08}."
            * ("cstack_radius" in galaxies),
            f"The summed counts give the mean {quantity}, in which each object is weighted by its "
            "depth" + " and by the catalogue's weight" * weighted + ".",
            "We computed the Poisson posterior of the summed source counts under a flat prior, as "
            f"in {KRAFT91}.",
            "We give its median and 90 % interval where the signal reaches 3σ, and otherwise a "
            "95 % upper limit.",
        ],
    )


def _one_mean(row: Any, name: str) -> str:
    quantity, unit = _QUANTITIES[name]
    low, middle, high = (_with_power(row[f"{name}_{level}"]) for level in LEVELS)
    mean = f"{middle} {unit}, with a 90 % interval from {low} to {high}"
    if row[f"{name}_status"] != "measured":
        mean = f"under {high} {unit}, which is a 95 % upper limit"
    signal = f"a signal of {row['sigmas']:.1f}σ" if row["sigmas"] >= 0.05 else "no signal"
    return (
        f"The mean {quantity} is {mean}. "
        f"The apertures hold {row['counts']:,.0f} counts where the sky alone would give "
        f"{row['background']:,.1f}, so there is {signal}."
    )


def _with_power(value: float) -> str:
    mantissa, power = f"{value:.2e}".split("e")
    return f"{mantissa} × 10{str(int(power)).translate(_RAISED)}"


def _cautions(result: Stack, table: Table) -> list[str]:
    cautions = [
        f"The stack{f' with {bin}' * bool(bin.names)} has a caution, which names objects by their "
        f"id, and columns of stack.ecsv: “{reason}”."
        for bin, reason in zip(result.bins, table["reason"], strict=True)
        if reason != "-"
    ]
    more = "Further bins have such a caution, in the column “reason” of stack.ecsv."
    return cautions[:_MOST_CAUTIONS] + [more] * (len(cautions) > _MOST_CAUTIONS)


def _assumed(result: Stack, table: Table) -> assumed.Topics:
    galaxies, log_nh = result.galaxies, table.meta["log_nh"]
    if result.quantity != "lx":
        spectrum = assumed.spectrum(galaxies.spectra, luminosities=False)
        return (spectrum if result.quantity == "flux" else {}) | assumed.sky(galaxies)
    topics = assumed.spectrum(galaxies.spectra) | assumed.UNCORRECTED
    gas = assumed.absorbed_spectrum(galaxies.assumptions.absorption)
    if log_nh is not None:
        topics["Absorption"] = (
            f"We corrected L_X for a column of gas of log N_H = {log_nh:g}. {gas}"
        )
    elif _has(table, "log_nh_50"):
        topics["Absorption"] += f" We estimated the column of gas from the bands' ratio. {gas}"
    if _has(table, "lx_stars"):
        topics |= assumed.stars(galaxies.assumptions.host)
        topics["Stars"] += " We did not subtract it from the mean L_X."
    topics |= assumed.sky(galaxies) | {"Redshifts": "We took the redshifts as exact."}
    return topics | assumed.cosmology(galaxies.cosmology)


def _has(table: Table, name: str) -> bool:
    return name in table.colnames and bool(np.isfinite(table[name]).any())
