"""Which columns of each kind of result a paper prints, and the note beneath them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.io.paper import numbers
from xcore.io.paper.formulae import FORMULAE, symbol
from xcore.io.paper.markup import Cell
from xcore.io.paper.table import (
    Column,
    PaperTable,
    counted,
    per_cent,
    places,
    quoted,
    ranges,
)

_ERG, _GROWTH = "erg s$^−1$", "$M_☉$ yr$^−1$"
_INTERVAL = "Values are posterior medians, and their errors span the 90 per cent interval."
_LIMITS = "Upper limits are at 95 per cent."
_OBSERVED = "$L_X$ is at rest-frame 2–10 keV, and is not corrected for absorption."
_DUTY = "The duty cycle is the share of galaxies whose specific accretion rate $λ$ is above 0.01."
_BHAR = "BHAR is the mean black-hole accretion rate, for a radiative efficiency of 0.1."
#: By the stem of an estimate's columns: its heading, its unit, and what it is.
_DENSITIES = {
    "phi": (
        "$log φ$",
        "Mpc$^−3$ dex$^−1$",
        "$φ$ is the space density of AGN per dex of rest-frame 2–10 keV luminosity, $L_X$.",
    ),
    "p": (
        "$log P$",
        "dex$^−1$",
        "$P$ is the probability per dex that a galaxy has the specific accretion rate $λ$.",
    ),
    "bhar_density": (
        "$log ρ_BHAR$",
        f"{_GROWTH} Mpc$^−3$",
        "$ρ_BHAR$ is the black holes' accretion per volume, for a radiative efficiency of 0.1.",
    ),
}
_MEANS = {
    "lx": ("L_X", _ERG),
    "flux": ("f", "erg s$^−1$ cm$^−2$"),
    "rate": ("rate", "count s$^−1$"),
}


def for_paper(table: Table) -> PaperTable:
    """What a paper prints of one of xcore's tables, which is known by its columns."""
    for names, layout in _LAYOUTS:
        if set(names.split()) <= set(table.colnames):
            return layout(table)
    return PaperTable.of([], [Column(n, "", list(map(str, table[n]))) for n in table.colnames])


def _peaks(table: Table) -> PaperTable:
    def cell(row: Any, value: str, errors: str) -> Cell:
        if row["status"] != "measured":
            return None
        return numbers.with_errors(row[value], row[f"{errors}_lo"], row[f"{errors}_hi"])

    peaks = (
        cell(row, "log_lx_mode", "err") or numbers.upper_limit(row["log_lx_limit"], 2)
        for row in table
    )
    results = [Column.of("$log L_X$", _ERG, peaks)]
    note = [
        "$N$ is the number of galaxies, and $L_X$ is the peak of their luminosities.",
        "These peaks are modes, whose errors leave out a bias of up to 0.2 dex."
        * (table.meta.get("peak") == "a17"),
        f"Errors span the 68 per cent interval. {_LIMITS} {_OBSERVED}",
    ]
    if "log_sfr_x" in table.colnames:
        rates = [cell(row, "log_sfr_x", "log_sfr_x_err") for row in table]
        results.append(Column.of("$log SFR_X$", _GROWTH, rates))
        note.append(
            "$SFR_X$ follows from $L_X$ by Model 4 of Aird et al. (2017), and its errors leave out "
            "that model's." * any(rates)
        )
    return PaperTable.of(_bins(table), results, *note)


def _recovery(table: Table) -> PaperTable:
    bins = table[table["log_lx_injected"] == table["log_lx_faintest"]]
    faintest = (numbers.plain(value, 1) for value in bins["log_lx_faintest"])
    return PaperTable.of(
        places(bins, "log_lx_injected"),
        [Column.of("$log L_X$", _ERG, faintest)],
        "The faintest peak down to which all those injected into a bin were recovered, to within "
        "$3σ$ or 0.15 dex. Bins that recovered none are left out.",
    )


def _lines(table: Table) -> PaperTable:
    def column(name: str) -> Column:
        cells = (numbers.with_errors(value, e, e) for value, e in table[name, f"{name}_err"])
        return Column.of(f"${name}$", "", cells)

    return PaperTable.of(
        [ranges(table, "z"), counted("Peaks", table["n_peaks"])],
        [column("a"), column("b")],
        "Fits of $log L_X = a + b (log M − 10.2)$ to the peaks, with $L_X$ in erg s$^−1$ and $M$ "
        "in $M_☉$. Errors are one standard deviation.",
    )


def _parameters(table: Table) -> PaperTable:
    name = table.meta.get("relation") or table.meta.get("model")
    formula = f"The relation is {FORMULAE[name]}." if name in FORMULAE else ""
    if "chi_squared" in table.meta:
        formula += (
            " The fit has $χ^2 = {chi_squared:.1f}$ for {dof} degrees of freedom.".format_map(
                table.meta
            )
        )
    labels, values = _values(table)
    return PaperTable.of([labels], [values], formula, *_about_parameters(table), whole=True)


def _relations(table: Table) -> PaperTable:
    """What holds for a whole relation stands in its first row."""
    firsts = [this != last for last, this in pairwise([None, *table["relation"]])]

    def once(heading: str, name: str, text: Callable[[Any], Cell]) -> list[Column]:
        if name not in table.colnames or np.isnan(table[name]).all():
            return []
        shown = firsts & np.isfinite(table[name])
        cells = (text(row) if own else "" for row, own in zip(table, shown, strict=True))
        return [Column.of(heading, "", cells)]

    names = [str(row["relation"]) * first for row, first in zip(table, firsts, strict=True)]
    labels, values = _values(table)
    further = [
        *once("$χ^2 / ν$", "chi_squared", lambda row: f"{row['chi_squared']:.1f} / {row['dof']}"),
        *once("$ln Z$", "ln_evidence", lambda row: numbers.plain(row["ln_evidence"], 1)),
        *once("$Δ ln Z$", "ln_bayes_factor", lambda row: numbers.plain(row["ln_bayes_factor"], 1)),
    ]
    evidence = "$Z$ is the evidence, and $Δ$ is the difference from the first relation."
    if "ln_bayes_factor" not in table.colnames:
        evidence = "$ν$ is the number of degrees of freedom."
        evidence += " $Z$ is the evidence." * (len(further) > 1)
    return PaperTable.of(
        [Column.of("Relation", "", names, "l"), labels],
        [values, *further],
        *(f"{n[0].upper()}{n[1:]}: {FORMULAE[n]}." for n in names if n in FORMULAE),
        *_about_parameters(table),
        evidence,
        whole=True,
    )


def _values(table: Table) -> tuple[Column, Column]:
    def cell(row: dict[str, Any]) -> Cell:
        if row.get("status", "measured") != "measured":
            return None
        if "value_05" in row:
            return numbers.between(row["value_05"], row["value"], row["value_95"])
        return numbers.with_errors(row["value"], row["error"], row["error"])

    labels = Column.of("Parameter", "", map(symbol, table["parameter"]), "l")
    return labels, Column.of("Value", "", (cell(dict(row)) for row in table))


def _about_parameters(table: Table) -> list[str]:
    if "value_05" in table.colnames:
        units = "$L_X$ is in erg s$^−1$, and densities are per dex."
        return [units, _INTERVAL, _absorption(table)]
    return [
        "$L_X$ is in erg s$^−1$, $M$ in $M_☉$ and the SFR in $M_☉$ yr$^−1$.",
        "The scatter is intrinsic, and in dex." * ("scatter" in table["parameter"]),
        "Errors are one standard deviation.",
    ]


def _duty_cycles(table: Table) -> PaperTable:
    results = [
        Column.of("Duty cycle", "%", quoted(table, "duty", per_cent, limit="duty_limit")),
        Column.of("$log ⟨λ⟩$", "", quoted(table, "mean_lambda", status="mean_status")),
        Column.of("$log BHAR$", _GROWTH, quoted(table, "bhar", status="mean_status")),
    ]
    means = f"$N$ is their number, and $⟨λ⟩$ their mean $λ$. {_BHAR}"
    return _of_agn(table, _bins(table), results, _DUTY, means, _INTERVAL, _LIMITS)


def _population(table: Table) -> PaperTable:
    table, steps = table[table["log_mass"] % 0.5 == 0], "Masses are in steps of 0.5 dex."
    results = [
        Column.of("Duty cycle", "%", quoted(table, "duty", per_cent)),
        Column.of("$log BHAR$", _GROWTH, quoted(table, "bhar", status="bhar_status")),
    ]
    return _of_agn(table, places(table, "duty_05"), results, _DUTY, _BHAR, steps, _INTERVAL)


def _duty_by_redshift(table: Table) -> PaperTable:
    results = [Column.of("Duty cycle", "%", quoted(table, "duty", per_cent))]
    return _of_agn(table, places(table, "duty_05"), results, _DUTY, _pivot(table), _INTERVAL)


def _effects(table: Table) -> PaperTable:
    ratios = quoted(table, "ratio", float)
    for index in np.flatnonzero(table["ratio_05"] == table["ratio_95"]):
        ratios[index] = "1 (reference)"
    return PaperTable.of(
        [Column.of(name.title(), "", map(str, table[name]), "l") for name in ("column", "level")],
        [Column.of("Ratio of duty cycles", "", ratios)],
        "Each level is compared with its reference, at the same stellar mass and redshift.",
        _DUTY,
        _INTERVAL,
        _LIMITS * ("upper_limit" in table["status"]),
    )


def _density(table: Table) -> PaperTable:
    stem = next(stem for stem in _DENSITIES if f"{stem}_50" in table.colnames)
    heading, unit, meaning = _DENSITIES[stem]
    where = places(table, f"{stem}_05")
    if "n_sources" in table.colnames:
        where.append(counted("$N$", table["n_sources"]))
        meaning += " $N$ is the number of detected sources that the fit puts in the cell."
    results = [Column.of(heading, unit, quoted(table, stem))]
    return _of_agn(table, where, results, meaning, _pivot(table), _INTERVAL)


def _of_agn(table: Table, where: list[Column], results: list[Column], *note: str) -> PaperTable:
    """With the obscured share, if two bands measured it, and what was assumed of absorption."""
    if "obscured_status" in table.colnames and "measured" in table["obscured_status"]:
        shares = quoted(table, "obscured", per_cent, "obscured_status")
        results = [*results, Column.of("Obscured", "%", shares)]
        note += ("Obscured AGN have $log N_H > 22$.",)
    return PaperTable.of(where, results, *note, _absorption(table))


def _pivot(table: Table) -> str:
    return (
        f"It is that at $log M = {table.meta['log_mass']:g}$." if "log_mass" in table.meta else ""
    )


def _absorption(table: Table) -> str:
    if table.meta.get("absorption", "none") == "none":
        return "None is corrected for absorption."
    return "All are corrected for absorption, and leave out Compton-thick AGN."


def _stack(table: Table) -> PaperTable:
    name = next(name for name in _MEANS if f"plain_{name}_50" in table.colnames)
    results = [_mean(table, name), _mean(table, name, "plain")]
    note = ["The first mean weights each object by its depth, and the plain one weights all alike."]
    if name == "lx" and (log_nh := table.meta.get("log_nh")) is not None:
        note.append(
            f"$L_X$ is at rest-frame 2–10 keV, and is corrected for $log N_H = {log_nh:g}$."
        )
    elif name == "lx":
        note.append(_OBSERVED)
    elif band := table.meta.get("band"):
        note.append("They are at {:g}–{:g} keV.".format(*band))
    if "hardness_status" in table.colnames and "measured" in table["hardness_status"]:
        results.append(Column.of("HR", "", quoted(table, "hardness", float, "hardness_status")))
        note.append("HR is the hardness ratio of the count rates, $(H − S) / (H + S)$.")
    return _of_stacks(table, _bins(table), results, *note)


def _stack_bands(table: Table) -> PaperTable:
    means = [_mean(table, "rate"), _mean(table, "flux")]
    note = "The means weight each object by its depth, and are corrected for the aperture."
    return _of_stacks(table, [*_bins(table), ranges(table, "band")], means, note)


def _mean(table: Table, name: str, kind: str = "") -> Column:
    (letter, unit), stem = _MEANS[name], f"{kind}_{name}".lstrip("_")
    heading = f"$log ⟨{letter}⟩{f'_{kind}' * bool(kind)}$"
    return Column.of(heading, unit, quoted(table, stem, status=f"{stem}_status"))


def _of_stacks(table: Table, where: list[Column], means: list[Column], *note: str) -> PaperTable:
    sums = [counted("Counts", table["counts"]), counted("Sky", table["background"], 1)]
    return PaperTable.of(
        where + sums,
        means,
        "$N$ is the number of objects, and Sky is the counts that empty apertures would hold.",
        *note,
        _INTERVAL,
        "A signal under $3σ$ has its 95 per cent upper limit.",
    )


def _profile(table: Table) -> PaperTable:
    depth = np.sqrt(np.maximum(table["counts"], 1)) / table["error"]
    models = [
        counted("Background", depth * table["level"], 1),
        counted("With source", depth * table["model"], 1),
    ]
    return PaperTable.of(
        [ranges(Table({name: table[name].round(2) for name in ("r_min", "r_max")}), "r")],
        [counted("Counts", table["counts"]), *models],
        "The counts in each ring of the stacked image, and those expected from the background "
        "alone and with a point source.",
    )


def _check(table: Table) -> PaperTable:
    ends = (table[f"model_{end}"] for end in ("05", "50", "95"))
    predicted = (
        f"{mid:,.0f} ({low:,.0f}–{high:,.0f})" for low, mid, high in zip(*ends, strict=True)
    )
    return PaperTable.of(
        [ranges(table, "excess")],
        [counted("Observed", table["observed"]), Column.of("Predicted", "", predicted, "r")],
        "Numbers of galaxies, by the excess of their counts over the background. The prediction is "
        "the median of replicas drawn from the fit, with their 90 per cent interval in brackets.",
    )


def _bins(table: Table) -> list[Column]:
    return [*places(table, "n_galaxies"), counted("$N$", table["n_galaxies"])]


#: The columns that mark each kind of table. The first that a table has decides.
_LAYOUTS: list[tuple[str, Callable[[Table], PaperTable]]] = [
    ("log_lx_injected log_lx_faintest", _recovery),
    ("log_lx_mode log_lx_limit n_galaxies", _peaks),
    ("n_peaks a a_err", _lines),
    ("relation parameter value error", _relations),
    ("parameter value error", _parameters),
    ("duty_50 duty_limit", _duty_cycles),
    ("duty_50 bhar_50 log_mass", _population),
    ("duty_50 z_min", _duty_by_redshift),
    ("ratio_50 column level", _effects),
    *((f"{stem}_50 status", _density) for stem in _DENSITIES),
    ("rate_50 n_effective", _stack),
    ("rate_50 band_min", _stack_bands),
    ("r_min brightness", _profile),
    ("excess_min observed", _check),
]
