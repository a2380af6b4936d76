"""The reports of `xcore fit` and `xcore sequence`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.data.galaxies import Galaxies
from xcore.data.selection import has_colours
from xcore.galaxies.bins.binned import BinnedFits
from xcore.galaxies.distribution import DistributionFit
from xcore.galaxies.sfr import sfr_sequence
from xcore.galaxies.survey import SurveyAnalysis
from xcore.galaxies.unbinned.predictive import PredictiveCheck
from xcore.galaxies.unbinned.sequence import SequenceFit
from xcore.physics.relations import MAIN_SEQUENCE_A17, Relation
from xcore.plots import style
from xcore.plots.relations import DRAWN, Curves
from xcore.reports.galaxies import distributions, samples, sequences
from xcore.reports.page import Report
from xcore.reports.words import galaxies as words
from xcore.response.counts.observed import beside_blanks, sky_statement
from xcore.simulate import recovery

_PEAKS = "Bars hold 68 %, and the fit's band holds 90 %. Arrows are 95 % limits."
_UNBINNED = (
    "The fitted relation at a few redshifts, with its 90 % band. The dots are the galaxies that "
    "are detected one by one, which are the brightest, and often hold AGN."
)


def add_survey(
    report: Report,
    analysis: SurveyAnalysis,
    tables: Mapping[str, Table],
    truth: Relation | None = None,
) -> None:
    """The results of `analyse_survey`. ``truth`` is a simulated survey's own main sequence."""
    report.summary = words.of_survey(analysis, tables, truth)
    _add_failures(report, analysis.failures)
    peaks, curves = tables["peaks"], _curves(analysis, truth)
    if "main_sequence" in tables:
        _add_main_sequence(report, analysis, tables, curves)
    elif analysis.sequence:
        report.heading("Main sequence")
        add_sequence_checks(report, analysis.sequence)
    report.heading("Luminosity distributions")
    _add_grid(report, analysis.binned, "distributions", "A17 Fig. 3", truth is not None)
    if report.summary.table is not peaks:
        report.results(peaks, "The peak in each bin.")
    _add_star_formation(report, analysis, tables)
    if analysis.quiescent and any(analysis.quiescent.fits):
        report.heading("Quiescent galaxies")
        _add_grid(report, analysis.quiescent, "quiescent", "A17 Fig. 12", truth is not None)
        fitted = analysis.relations.get("quiescent sequence")
        own = {"eq. 24, fitted": fitted.relation} if fitted else {}
        others = {"star-forming": analysis.main_sequence} if analysis.main_sequence else {}
        if _has_points(tables["peaks_quiescent"]):
            figure = sequences.main_sequence(tables["peaks_quiescent"], own, others)
            caption = f"The peaks of quiescent galaxies (A17 Fig. 13). {_PEAKS}"
            report.figure("quiescent_sequence", figure, caption)
        report.results(tables["peaks_quiescent"], "The peaks of quiescent galaxies.")
    if "relations" in tables:
        report.heading("Relations fitted to the peaks")
        report.results(tables["relations"], "These are the relations of A17's Table 2.")
    _add_sample(report, analysis.binned, analysis.population, analysis.notes)
    if has_colours(analysis.catalogue):
        caption = "Rest-frame colours, with the X-ray detections and the UVJ cut (A17 Fig. 1)."
        report.figure("colours", samples.colours(analysis.catalogue), caption)


def _has_points(peaks: Table) -> bool:
    return bool(np.isin(peaks["status"], DRAWN).any())


def _add_failures(report: Report, failures: list[tuple[str, Exception]]) -> None:
    for bin, error in failures:
        report.warning(f"The fit of the bin {bin} failed: {error}")


def _curves(analysis: SurveyAnalysis, truth: Relation | None) -> Curves:
    curves = {}
    if analysis.sequence and analysis.sequence.usable:
        curves["unbinned fit"] = analysis.sequence.relation
    if "main sequence" in analysis.relations:
        curves["fit to the peaks"] = analysis.relations["main sequence"].relation
    return curves | ({"truth": truth} if truth else {"Aird et al. 2017": MAIN_SEQUENCE_A17})


def _add_main_sequence(
    report: Report, analysis: SurveyAnalysis, tables: Mapping[str, Table], curves: Curves
) -> None:
    report.heading("Main sequence")
    report.paragraph(
        "The relation is log L_X = a + b (log M − 10.2) + c log[(1 + z) / 2]. An unbinned fit uses "
        "every galaxy's counts. A fit to the binned peaks follows A17, and allows for the errors "
        "that they share."
    )
    rows = [
        {"fit": label, **{name: _with_error(curve, name, label) for name in "abc"}, "scatter": "–"}
        for label, curve in curves.items()
    ]
    if analysis.sequence and "unbinned fit" in curves:
        scatter = analysis.sequence.to_table()[-1]
        rows[0]["scatter"] = f"{scatter['value']:.3f} ± {scatter['error']:.3f}"
    report.table(Table(rows=rows), "The X-ray main sequence.")
    fitted, compared = dict(list(curves.items())[:1]), dict(list(curves.items())[1:])
    if _has_points(tables["peaks"]):
        figure = sequences.main_sequence(tables["peaks"], fitted, compared)
        caption = f"Peak luminosity against stellar mass (A17 Fig. 4). {_PEAKS}"
        report.figure("main_sequence", figure, caption)
    elif analysis.sequence:
        _add_unbinned(report, "main_sequence", analysis.sequence)
    if "lines_by_redshift" in tables:
        figure = sequences.evolution(tables["lines_by_redshift"], fitted, compared)
        caption = "The level at log M = 10.2, and the slope, in each redshift bin (A17 Fig. 5)."
        report.figure("evolution", figure, caption)
    if analysis.sequence:
        add_sequence_checks(report, analysis.sequence)


def _with_error(relation: Relation, name: str, label: str) -> str:
    error = relation.errors[relation.parameters.index(name)]
    exact = label == "truth" or np.isnan(error)
    return f"{relation[name]:.3f}" + ("" if exact else f" ± {error:.3f}")


def add_sequence_checks(report: Report, fit: SequenceFit) -> None:
    """An unbinned fit's problems, diagnostics and predictive check."""
    for problem in fit.problems:
        report.warning(f"The unbinned fit is not a measurement: {problem}.")
    state = "converged" if fit.converged else "did not converge"
    report.paragraph(
        f"The unbinned fit used {fit.n_galaxies:,} galaxies, and puts {100 * fit.tail_share:.0f} % "
        f"of them in the AGN tail. Its sampler {state}, with an "
        f"effective sample size of {fit.ess:,.0f}."
    )
    if fit.check:
        add_check(report, fit.check)


def add_check(report: Report, check: PredictiveCheck) -> None:
    """The counts against a fit's replicas, with a warning if they stray further than all."""
    if check.p_value <= 1 / (len(check.replicated) + 1):
        report.warning(
            "The counts differ from the fit more than any of its replicas do, which happens by "
            "chance in 2 % of runs. Look at the predictive check before you quote it."
        )
    report.figure(
        "predictive_check",
        sequences.predictive_check(check),
        f"Counts against replicas drawn from the fit: p = {check.p_value:.2f}, where 0.02 is the "
        "least possible. A misfit at large excess is in the AGN; one under about 3 is in the stars "
        "or the background.",
    )


def add_sequence(
    report: Report,
    fits: list[SequenceFit],
    galaxies: Galaxies,
    population: str,
    tables: Mapping[str, Table],
) -> None:
    """An unbinned fit on its own, followed by any that it is compared with."""
    fit, report.summary = fits[0], words.of_sequence(fits, galaxies, population)
    report.heading("Fit")
    if "relations" in tables:
        report.results(tables["relations"], "The relations that were compared.")
    _add_unbinned(report, "sequence", fit)
    add_sequence_checks(report, fit)
    report.heading("Sample and settings")
    facts = {"table": galaxies.table.origin, **left_out_facts(fit.left_out)}
    report.facts({**facts, **fit.assumptions, "seed": fit.seed})
    add_sky(report, galaxies)


def _add_unbinned(report: Report, name: str, fit: SequenceFit) -> None:
    fit.plot(ax := style.single((style.COLUMN, 3.2)))
    report.figure(name, ax.figure, _UNBINNED)


def _add_grid(report: Report, binned: BinnedFits, name: str, paper: str, simulated: bool) -> None:
    fitted = sum(fit is not None for fit in binned.fits)
    if fitted:
        truth = (lambda sample: sample["true_log_lx"]) if simulated else None
        most = distributions.MOST_PANELS
        caption = (
            f"The distribution in {'each bin' if fitted <= most else f'{most} bins'} ({paper}), "
            "with its 90 % band. Do not quote it where it is dotted. The galaxies that are too "
            "faint to see lie to the left of each curve. A number in a corner counts the bin's "
            "galaxies."
        )
        report.figure(name, distributions.distribution_grid(binned, truth), caption)


def _add_star_formation(
    report: Report, analysis: SurveyAnalysis, tables: Mapping[str, Table]
) -> None:
    fits = {name: fit.relation for name, fit in analysis.relations.items()}
    if not ("sfr_sequence" in tables or "Model 1" in fits or "Model 5" in fits):
        return
    report.heading("Star-formation rates")
    if "Model 1" in fits:
        figure = sequences.lx_against_sfr(tables["peaks"], fits["Model 1"], fits.get("Model 4"))
        report.figure("lx_sfr", figure, "Peak luminosity against mean SFR (A17 Fig. 6).")
    if "Model 5" in fits:
        peaks = tables.get("peaks_by_sfr", tables["peaks"])
        figure = sequences.lx_against_sfr_by_mass(peaks, fits["Model 5"])
        report.figure("lx_sfr_by_mass", figure, "Peaks in bins of SFR, and Model 5 (A17 Fig. 7).")
    if "sfr_sequence" in tables and analysis.main_sequence and "main sequence" in fits:
        report.figure(
            "sfr_sequence",
            sequences.sfr_main_sequence(tables["peaks"], sfr_sequence(analysis.main_sequence)),
            "The peaks as SFRs by A17's Model 4, and lower limits by its Model 5, drawn at −1.5 "
            "where old binaries could give all the light (A17 Fig. 8).",
        )
        caption = "The main sequence in star-formation rate, by A17's Model 4."
        report.results(tables["sfr_sequence"], caption)


def add_simulations(report: Report, shapes: dict[str, Any], injected: Table, peaks: Table) -> None:
    """The results of `xcore.simulate.recovery`."""
    report.heading("What these data can measure")
    figure = distributions.shape_recovery(shapes, recovery.SHAPES, recovery.LOG_LX)
    caption = "Known distributions, put into the apertures of the largest bin (A17 Fig. 10)."
    report.figure("shapes", figure, caption)
    caption = "How far A17's modes lie from peaks that were injected into each bin (A17 Fig. 11)."
    report.figure("recovery", distributions.peak_recovery(injected, peaks), caption)
    report.results(injected)


def add_rates(report: Report, binned: BinnedFits, population: str) -> None:
    """The results of `fit_bins` in λ."""
    table, report.summary = binned.to_table(), words.of_rates(binned, population)
    _add_failures(report, binned.errors)
    if np.isfinite(table["duty_50"]).any():
        report.heading("Duty cycles")
        caption = "Medians and 90 % intervals; arrows are 95 % limits. Do not quote open points."
        report.figure("duty_cycles", sequences.duty_cycles(table), caption)
    report.heading("Accretion-rate distributions")
    _add_grid(report, binned, "rates", "Aird, Coil & Georgakakis 2018", simulated=False)
    _add_sample(report, binned, population, [])


def _add_sample(report: Report, binned: BinnedFits, population: str, notes: list[str]) -> None:
    """What was fitted, what was left out, and the settings."""
    galaxies = binned.galaxies
    report.heading("Sample and settings")
    for note in notes:
        report.paragraph(note)
    fits = [fit for fit in binned.fits if fit]
    facts = {
        "table": galaxies.table.origin,
        "population": population,
        "galaxies": f"{len(galaxies):,}",
    }
    if "field" in galaxies:
        facts["fields"] = ", ".join(np.unique(galaxies[:100_000]["field"])[:30])
    facts |= left_out_facts(galaxies.left_out)
    facts["fits that converged"] = f"{sum(fit.converged for fit in fits)} of {len(fits)}"
    if binned.quantity == "lx":
        shifted = any(isinstance(fit, DistributionFit) and fit.shifted for fit in fits)
        facts["background-only limit"] = "from shifted positions" if shifted else "simulated"
    report.facts(
        facts | {name: "automatic" if v is None else v for name, v in binned.settings.items()}
    )
    caption = "The sample in mass and redshift, and its bins (A17 Fig. 2)."
    report.figure("sample", samples.masses_and_redshifts(binned), caption)
    add_sky(report, galaxies)


def add_sky(report: Report, galaxies: Galaxies) -> None:
    """What the fits took an empty aperture to hold, and the blanks' counts if there are any."""
    report.heading("The sky under the galaxies")
    report.paragraph(sky_statement(galaxies))
    if pair := beside_blanks(galaxies):
        caption = (
            "How often an aperture's counts exceed its background by so much. The blanks' excess "
            "over Poisson is the sky's; only the galaxies' excess over the blanks is theirs."
        )
        report.figure("blanks", samples.excess_counts(*pair, galaxies.spectra), caption)


def left_out_facts(left_out: Mapping[str, int]) -> dict[str, str]:
    facts = {f"left out: {reason}": f"{count:,}" for reason, count in left_out.items()}
    return facts or {"left out": "none"}
