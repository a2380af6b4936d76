"""The reports of ``xcore accretion`` and ``xcore xlf``."""

from pathlib import Path

from astropy.table import Table

from xcore.agn.cells import CellFit
from xcore.agn.census import census_rows
from xcore.agn.derived import AccretionFit
from xcore.agn.parametric import ParametricFit
from xcore.agn.residuals import survey_residuals
from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.io.files import PathLike
from xcore.reports.agn import accretion as agn_accretion
from xcore.reports.agn import sample as agn_sample
from xcore.reports.agn.residuals import observed_and_predicted
from xcore.reports.page import Report
from xcore.reports.words.surveys import of_accretion, of_xlf

_HOW_TO_READ = (
    "Bands are 90 % intervals about the median. They are faint, with a dotted median, where the "
    "data do not constrain them: there they show the prior, and at most an upper limit. "
    "Luminosities are rest-frame 2–10 keV. Figure numbers are those of Georgakakis et al. (2017)."
)
_RESIDUALS = (
    "These are the sources that have redshifts. Fluxes are true ones. The other panels hold only "
    "the AGN, with luminosities as they were fitted. Each source is spread over its errors. "
    "The band is the Poisson and cosmic scatter about the prediction. Residuals that run to "
    "one side suggest a wrong area curve, band or column."
)


def xlf_report(
    folder: PathLike,
    surveys: list[Survey],
    fit: CellFit,
    *,
    parametric: ParametricFit | None = None,
    pdf: bool = False,
) -> Path:
    """Write the figures and ``report.html`` of a binned luminosity function."""
    report = Report(folder, "X-ray luminosity function of AGN", pdf)
    report.summary = of_xlf(fit, surveys, parametric)
    _opening(report, surveys, fit, parametric)
    _luminosity_section(report, fit, None, parametric)
    _closing(report, fit, parametric)
    return report.write()


def accretion_report(
    folder: PathLike,
    surveys: list[Survey],
    whole: AccretionFit,
    xlf: CellFit,
    *,
    by_mass: AccretionFit | None = None,
    parametric: ParametricFit | None = None,
    truths: tuple[Floats, Floats] | tuple[None, None] = (None, None),
    pdf: bool = False,
) -> Path:
    """Write the figures and ``report.html`` of P(λ, z).

    ``whole`` has no bins of mass. ``truths`` are the injected P and φ of a simulation.
    """
    main = by_mass or whole
    report = Report(folder, "Accretion-rate distribution of AGN", pdf)
    report.summary = of_accretion(main, surveys, parametric)
    if truths[0] is not None:
        report.preface = "These surveys are simulated, and the figures show their truth."
    _opening(report, surveys, main, parametric, whole, xlf)
    figure = agn_sample.sources(surveys, whole.assumptions.cosmology, masses=True)
    report.figure("source_masses", figure, "Fig. 4. Each source's central mass and redshift.")
    _distribution_section(report, whole, by_mass, truths[0], parametric)
    _hosts_section(report, whole, by_mass)
    _luminosity_section(report, xlf, truths[1], None)
    report.figure(
        "reconstructed_xlf",
        agn_sample.reconstruction(xlf, whole.luminosity_function(xlf.bins.edges)),
        "Fig. 24. The binned luminosity function, and the one that P(λ, z) and the mass function "
        "give. They should agree.",
    )
    _closing(report, main, parametric)
    return report.write()


def _opening(
    report: Report,
    surveys: list[Survey],
    fit: CellFit,
    parametric: ParametricFit | None,
    *compared: CellFit,
) -> None:
    for warning in fit.warnings:
        report.warning(warning)
    others = {warning for other in (*compared, parametric) if other for warning in other.warnings}
    for warning in sorted(others - set(fit.warnings)):
        report.warning(f"In a fit that is shown for comparison: {warning}")
    report.heading("Surveys")
    report.paragraph(_HOW_TO_READ)
    names = ["survey", "band", "photon_index", "fluxes", "log_flux_min", "sources", "uncertain_z"]
    names += ["arf"] * bool(fit.assumptions.absorption)
    rows = census_rows(fit.census, [*names, "no_z", "no_mass", "fitted", "expected"])
    report.table(
        Table(rows),
        "The sources that were fitted, the number that the fit expects, and how many of those are "
        "normal galaxies. An amplitude of 1 is the published number of normal galaxies.",
    )
    figure = agn_sample.sources(surveys, fit.assumptions.cosmology)
    report.figure("source_luminosities", figure, "Fig. 1. From each measured flux and redshift.")
    report.figure("area_curves", agn_sample.area_curves(surveys), "Fig. 2. The area curves.")
    report.heading("Observed and predicted")
    report.paragraph(_RESIDUALS)
    table = survey_residuals(fit, surveys)
    for own in table.group_by("number").groups:
        name, caption = f"residuals_{own['number'][0]}", f"Survey {own['survey'][0]}."
        report.figure(name, observed_and_predicted(own), caption)


def _closing(report: Report, fit: CellFit, parametric: ParametricFit | None) -> None:
    report.heading("Tables and settings")
    report.results(fit.to_table(), f"The cells of {fit.KIND}.ecsv.")
    if parametric:
        caption = f"The fitted {parametric.name} ({parametric.diagnostics})."
        report.results(parametric.to_table(), caption)
    settings = {k: v for k, v in fit.summary().items() if k not in ("warnings", "notes")}
    report.facts({name.replace("_", " "): value for name, value in settings.items()})


def _distribution_section(
    report: Report,
    fit: AccretionFit,
    by_mass: AccretionFit | None,
    truth: Floats | None,
    parametric: ParametricFit | None,
) -> None:
    report.heading("P(λ, z)")
    report.figure(
        "accretion",
        agn_accretion.distribution(fit, truth, parametric),
        "Fig. 7. The probability per dex that a galaxy accretes at λ, "
        f"{'for all masses' if fit.trends is None else 'at log M = 10.5'}. "
        "Dashed: the shape of Bongiorno et al. (2016) at log M = 10.5, scaled to each bin.",
    )
    report.figure(
        "accretion_shifted",
        agn_accretion.against_first_bin(fit),
        "Fig. 8. With the first bin shifted by the median offset of the cells that both constrain.",
    )
    figure = agn_accretion.against_first_bin(fit, times_lambda=True)
    report.figure("accretion_times_lambda", figure, "Fig. 9. The same, times λ.")
    report.figure(
        "mean_lambda",
        agn_accretion.mean_lambda(fit.mean_lambda(-3.0, 1.0)),
        "Fig. 10. The mean λ between 0.001 and 10, and the specific star-formation rate of the "
        "main sequence at log M = 10.5 (Aird et al. 2017).",
    )
    report.figure("evolution", agn_accretion.evolution(fit), "Fig. 11, left. P against redshift.")
    figure = agn_accretion.evolution(fit, relative=True)
    report.figure("evolution_relative", figure, "Fig. 11, right. Relative to the first bin.")
    if by_mass:
        figure = agn_accretion.by_mass(by_mass, truth)
        report.figure("accretion_by_mass", figure, "Fig. 12. P in bins of stellar mass.")
    else:
        report.paragraph("For Fig. 12, P in bins of mass, run with --mass-bins 10,10.5,11,11.5.")


def _hosts_section(report: Report, fit: AccretionFit, by_mass: AccretionFit | None) -> None:
    report.heading("Host galaxies")
    report.paragraph(
        "Unless a figure says otherwise, these come from the fit without bins of mass."
    )
    fits = [fit, by_mass] if by_mass else [fit]
    figures = {
        "host_mass_function": (
            agn_accretion.host_masses(fit),
            "Fig. 13. The mass function of AGN hosts, under that of all galaxies.",
        ),
        "duty_cycle": (
            agn_accretion.duty_cycles(fit),
            "Fig. 14. The fraction of galaxies with an AGN above each luminosity.",
        ),
        "hosts_by_luminosity": (
            agn_accretion.host_masses(fit, in_bins=True),
            "Fig. 16, top. The hosts' mass function in bins of luminosity.",
        ),
        "lambda_by_luminosity": (
            agn_accretion.lambda_functions(fit),
            "Fig. 16, bottom. The space density per dex of λ in the same bins.",
        ),
        "median_mass": (
            agn_sample.by_luminosity(fit.median_mass()),
            "Fig. 17, left. The median host mass.",
        ),
        "median_lambda": (
            agn_sample.by_luminosity(fit.median_lambda()),
            "Fig. 17, middle. The median λ.",
        ),
        "active_fraction": (
            agn_sample.by_luminosity(fit.active_fraction()),
            "Fig. 17, right. The fraction of all galaxies in the fitted range of mass.",
        ),
        "mean_luminosity": (
            agn_accretion.against_mass(fits),
            "Fig. 18. The mean AGN luminosity of all galaxies.",
        ),
        "growth_rate": (
            agn_accretion.against_mass(fits, growth=True),
            "Fig. 19. The mean accretion rate for a radiative efficiency of 0.1, and the "
            "star-forming main sequence of Aird et al. (2017).",
        ),
        "mass_luminosity_plane": (
            agn_accretion.mass_luminosity_plane(fit),
            "Fig. 20. The space density of AGN. It is left blank where it is unconstrained.",
        ),
    }
    for name, (figure, caption) in figures.items():
        report.figure(name, figure, caption)


def _luminosity_section(
    report: Report, fit: CellFit, truth: Floats | None, parametric: ParametricFit | None
) -> None:
    report.heading("Luminosity function")
    report.figure(
        "xlf",
        agn_sample.luminosity_function(fit, truth, parametric),
        "Fig. 23. The mean of φ in each cell. The curves are averaged over each bin's volume. "
        "That of normal galaxies is the published one, with an amplitude of 1. The LADE of "
        "Aird et al. (2015) is not corrected for absorption.",
    )
    report.figure("space_density", agn_sample.space_density(fit), "Fig. 15. Its evolution.")
    if fit.tilts_fitted:
        report.figure(
            "obscured_fraction",
            agn_sample.obscured_fraction(fit),
            "The share of Compton-thin AGN that have log N_H above 22, from two bands.",
        )
