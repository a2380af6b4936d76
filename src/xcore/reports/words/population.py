"""The summary of `xcore population`."""

from collections.abc import Iterator, Mapping

from astropy.table import Table

from xcore.data.galaxies import Galaxies
from xcore.io.paper.numbers import between, upper_limit
from xcore.population.result import PopulationFit
from xcore.reports.words import assumed
from xcore.reports.words.galaxies import selection
from xcore.reports.words.references import AIRD17, AIRD18, GEORGAKAKIS17
from xcore.reports.words.summary import (
    XCORE,
    Summary,
    duty_cycles,
    left_out,
    listed,
    sampling,
    verdicts,
)


def of_population(
    fit: PopulationFit, tables: Mapping[str, Table], galaxies: Galaxies | None
) -> Summary:
    grid, sources = tables["population"], round(fit.census.sources.sum())
    galaxies = galaxies if fit.n_galaxies else None
    catalogues = f"catalogues of detected AGN ({sources:,} of which have a redshift and a mass)"
    data = listed([f"{fit.n_galaxies:,} galaxies"] * bool(galaxies) + [catalogues] * bool(sources))
    columns = listed(["stellar mass", "redshift", *(f"“{each.column}”" for each in fit.by)])
    return Summary(
        answer=[
            " ".join(_effects(tables["effects"])),
            duty_cycles(grid),
            f"This run fitted the specific accretion rates, λ, of {data} as one smooth function "
            f"of {columns}.",
        ],
        table=tables["effects"] if fit.by else grid,
        quotable=[
            *verdicts(_without_references(tables["effects"])["status"], "ratio"),
            *verdicts(grid["status"], "grid point"),
            "Neighbouring points come from one smooth fit, so their errors are not independent.",
            "The totals per volume take these galaxies to be typical of all." * bool(galaxies),
            left_out(fit.left_out),
        ],
        assumed=_assumed(fit, galaxies, bool(sources), tables["xlf"].meta["mass_function"]),
        method=[
            f"We inferred the distribution of specific accretion rate, λ, from {data} with "
            f"{XCORE}, which builds on {AIRD17}, {AIRD18} and {GEORGAKAKIS17}.",
            selection(galaxies, "all") if galaxies else "",
            "We fitted the Poisson counts of every galaxy, detected or not." * bool(galaxies),
            "We fitted the sources as a Poisson process within each survey's area curve."
            * bool(sources),
            "The distribution is a mixture of Gamma distributions, whose weights are smooth "
            f"functions of {columns}, with a smoothness that we learned from the data.",
            sampling([fit]),
            "The duty cycle is the share of galaxies with λ > 0.01, for which we give the median "
            "and 90 % interval.",
        ],
    )


def _without_references(effects: Table) -> Table:
    return effects[effects["ratio_05"] != effects["ratio_95"]]


def _effects(effects: Table) -> Iterator[str]:
    for row in _without_references(effects):
        reference = effects[effects["column"] == row["column"]][0]["level"]
        which = f"galaxies with {row['column']} = {row['level']}"
        if row["status"] == "measured":
            ratio = between(row["ratio_05"], row["ratio_50"], row["ratio_95"])
            yield (
                f"At the same mass and redshift, {which} are {ratio} times as often active as "
                f"those with {row['column']} = {reference}."
            )
        elif row["status"] == "upper_limit":
            yield (
                f"At the same mass and redshift, {which} are {upper_limit(row['ratio_95'])} times "
                f"as often active as those with {row['column']} = {reference}. That is a 95 % "
                "upper limit, and they may never be active."
            )
        elif row["status"] == "unconstrained" and row["ratio_05"] > 1:
            yield (
                f"At the same mass and redshift, {which} are more often active than those with "
                f"{row['column']} = {reference}, but the data do not tell by how much."
            )
        else:
            yield f"The data do not tell how often {which} are active, beside the others."


def _trends(fit: PopulationFit) -> str:
    diluted = "trends are against the catalogue's values, whose errors dilute them."
    if undone := listed(f"“{each.column}”" for each in fit.by if each.spread):
        return (
            f"We allowed for the errors of {undone} by drawing each value towards the mean at its "
            f"mass and redshift. The other {diluted}"
        )
    return f"The {diluted}"


def _assumed(
    fit: PopulationFit, galaxies: Galaxies | None, surveys: bool, mass_function: str
) -> assumed.Topics:
    stated = fit.assumptions
    if galaxies:
        topics = assumed.of_rates(galaxies)
        topics["Trends"] = _trends(fit)
    else:
        topics = assumed.accretion_rate(stated.accretion_rate)
        topics |= assumed.absorption(stated.absorption, False) | assumed.cosmology(stated.cosmology)
        topics["Intervals"] = (
            "Our intervals leave out cosmic variance and the uncertainty of the mass function."
        )
    return (
        topics
        | assumed.mass_function(mass_function)
        | (assumed.of_detections(stated) if surveys else {})
    )
