"""The report of `xcore population`."""

from collections.abc import Mapping

from astropy.table import Table

from xcore.data.galaxies import Galaxies
from xcore.population.result import PopulationFit
from xcore.reports.galaxies.report import add_check, add_sky, left_out_facts
from xcore.reports.page import Report
from xcore.reports.population import figures
from xcore.reports.words.population import of_population


def add_population(
    report: Report,
    fit: PopulationFit,
    tables: Mapping[str, Table],
    galaxies: Galaxies | None,
    published: Table | None = None,
) -> None:
    """``published`` is another's p(log λ), in the layout of ``p_lambda.dat``."""
    report.summary = of_population(fit, tables, galaxies)
    for problem in fit.problems:
        report.warning(f"This is not a measurement: {problem}.")
    report.heading("Across mass and redshift")
    report.figure(
        "maps", figures.maps(fit), "Medians. The plane is blank where they are not constrained."
    )
    caption = "The share of galaxies with λ > 0.01, with 90 % bands. Do not quote dotted lines."
    report.figure("duty_cycles", figures.duty_cycles(fit), caption)
    caption = "The distribution of accretion rates." + " Dashed lines are the table given." * bool(
        published
    )
    report.figure("distributions", figures.distributions(fit, published), caption)
    if fit.by:
        report.results(tables["population"], "The duty cycle and the growth of the black holes.")
        report.heading("At the same mass and redshift")
        caption = "Medians and 90 % intervals. Each column's first level is its reference."
        report.figure("effects", figures.effects(tables["effects"]), caption)
    report.heading("Over the mass function")
    report.results(tables["accretion_history"], "The history of accretion.")
    report.results(tables["xlf"], "The luminosity function.")
    report.heading("Checks, sample and settings")
    if fit.check:
        add_check(report, fit.check)
    facts = {"data": repr(fit).strip("<>"), **left_out_facts(fit.left_out), **fit.assumptions}
    report.facts(
        facts | {f"bend with {name}": f"{size:.2f}" for name, size in fit.smoothness.items()}
    )
    if galaxies:
        add_sky(report, galaxies)
