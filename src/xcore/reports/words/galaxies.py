"""The summaries of `xcore fit` and `xcore sequence`."""

from collections.abc import Iterable, Mapping

from astropy.table import Table

from xcore.data.galaxies import Galaxies
from xcore.galaxies.bins.binned import BinnedFits
from xcore.galaxies.peaks.peak import FEWEST_GALAXIES
from xcore.galaxies.survey import SurveyAnalysis
from xcore.galaxies.unbinned.sequence import SequenceFit
from xcore.galaxies.unbinned.variables import has_errors
from xcore.io.paper.formulae import FORMULAE
from xcore.io.paper.layouts import for_paper
from xcore.io.paper.markup import Markup, as_text
from xcore.io.paper.numbers import digits
from xcore.physics.relations import Relation
from xcore.reports.words import assumed
from xcore.reports.words.references import AIRD17, AIRD18, BOVY11, BUCHNER21, GEORGAKAKIS17
from xcore.reports.words.summary import (
    XCORE,
    Summary,
    duty_cycles,
    extent,
    left_out,
    listed,
    sampling,
    several,
    verdicts,
)

_TOO_FEW = f"Quote nothing, since a bin needs {FEWEST_GALAXIES} galaxies."
_HIDDEN = "Faint AGN cannot be told from the stars, so quote only the upper limit."
_STARS = "The X-ray luminosity of the galaxies' stars, L_X, follows"
_UNBINNED = (
    "Each galaxy's log L_X was normal about the relation, or else belonged to a smooth tail of "
    "AGN, and we subtracted the light of the AGN that are too faint to stand out from the stars."
)


def of_survey(
    analysis: SurveyAnalysis, tables: Mapping[str, Table], truth: Relation | None
) -> Summary:
    """Of a fit of L_X in bins. ``truth`` is a simulated survey's own main sequence."""
    binned, peaks, sequence = analysis.binned, tables["peaks"], tables.get("main_sequence")
    answer = [
        "The peak of a bin is its commonest X-ray luminosity, L_X, which is that of the galaxies' "
        f"stars. {extent(peaks, "the peak's log L_X")}",
        f"The sample holds {_sample(binned, analysis.population)}.",
    ]
    quotable = []
    if sequence:
        answer.insert(0, _relation(sequence, f"{_STARS} the main sequence"))
        quotable.append(_which_sequence(sequence))
    else:
        quotable.append("There is no main sequence. The section “Sample and settings” says why.")
    if truth:
        values = listed(f"{name} = {truth[name]:g}" for name in truth.parameters)
        answer[-1] += f" They were simulated with {values}."
    quotable += verdicts(peaks["status"], "bin", too_few=_TOO_FEW, contaminated=_HIDDEN)
    if peaks.meta["peak"] == "a17" and "measured" in peaks["status"]:
        quotable.append("The peaks are modes, whose errors leave out a bias of up to 0.2 dex.")
    return Summary(
        answer=answer,
        table=sequence or peaks,
        quotable=[*quotable, left_out(binned.galaxies.left_out)],
        assumed=assumed.of_luminosities(binned.galaxies),
        method=[
            f"We inferred the distribution of X-ray luminosity, L_X, of "
            f"{_sample(binned, analysis.population)} with {XCORE}, following {AIRD17}.",
            selection(binned.galaxies, analysis.population),
            *_mixture(binned),
            *_peak_method(analysis, peaks),
            *_relation_method(analysis, tables),
        ],
    )


def of_rates(binned: BinnedFits, population: str) -> Summary:
    """Of a fit of λ in bins."""
    table, sample = binned.to_table(), _sample(binned, population)
    means = (
        "The mean λ and the growth rate have a status of their own, and the table above follows it."
    )
    return Summary(
        answer=[
            duty_cycles(table),
            f"This run fitted the specific accretion rates, λ, of {sample}.",
        ],
        table=table,
        quotable=[
            *verdicts(table["status"], "duty cycle", too_few=_TOO_FEW),
            means,
            left_out(binned.galaxies.left_out),
        ],
        assumed=assumed.of_rates(binned.galaxies),
        method=[
            f"We inferred the distribution of specific accretion rate, λ, of {sample} with "
            f"{XCORE}, following {AIRD17} and {AIRD18}, with the λ of {GEORGAKAKIS17}.",
            selection(binned.galaxies, population),
            *_mixture(binned),
            "The distribution could change with mass and redshift within a bin, and we report its "
            "average over the galaxies.",
            "The duty cycle is the share of them with λ > 0.01, for which we give the median and "
            "90 % interval, or a 95 % upper limit.",
        ],
    )


def of_sequence(fits: list[SequenceFit], galaxies: Galaxies, population: str) -> Summary:
    """Of unbinned fits to the same galaxies, the first of which was asked for."""
    fit, *others = fits
    table, sample = fit.to_table(), _galaxies(fit.n_galaxies, population)
    if fit.usable:
        answer = [_relation(table, _STARS)]
        answer += [
            f"Against it, “{other.name}” has a log evidence of {digits(factor, 1)}, where 3 or "
            "more would favour that form."
            for other in others
            if other.usable and (factor := other.ln_bayes_factor(fit))
        ]
    else:
        answer = ["The counts do not measure the relation, for the reasons given above."]
    answer.append(f"This run fitted the counts of {sample}, without bins.")
    compared = f"We compared it with {listed(f'“{o.name}”' for o in others)} by their evidences."
    return Summary(
        answer=answer,
        table=table if fit.usable else None,
        quotable=[
            *verdicts(
                table["status"], "parameter", contaminated=f"Quote nothing: {fit.confusion}."
            ),
            left_out(fit.left_out),
        ],
        assumed=assumed.of_luminosities(galaxies),
        method=[
            f"We fitted the relation {_formula(fit.name)} of {AIRD17} to the X-ray counts of "
            f"{sample}, detected or not, with {XCORE} and without bins.",
            selection(galaxies, population),
            _UNBINNED,
            _deconvolution(galaxies, [n for each in fits if each.form for n in each.form.inputs]),
            compared if others else "",
            sampling(fits),
        ],
    )


def selection(galaxies: Galaxies, population: str) -> str:
    """The cuts that a reader of the paper must know of."""
    cuts = []
    if population != "all":
        cuts.append(f"chose {population} galaxies by the rest-frame UVJ colour cut of {AIRD17}")
    if "under the mass completeness limit" in galaxies.left_out:
        cuts.append("kept only the galaxies above the stellar-mass completeness limit")
    if "light dominated by the AGN" in galaxies.left_out:
        cuts.append("left out those whose light is dominated by an AGN")
    return f"We {listed(cuts)}." if cuts else ""


def _galaxies(count: int, population: str) -> str:
    return f"{count:,} {f'{population} ' * (population != 'all')}galaxies"


def _sample(binned: BinnedFits, population: str) -> str:
    names = {"z": "redshift", "log_mass": "stellar mass", "log_sfr": "SFR"}
    columns = listed(names.get(name, name) for name in binned.bins[0].names)
    bins = several(len(binned.bins), "bin")
    return f"{_galaxies(len(binned.galaxies), population)} in {bins} of {columns}"


def _formula(name: str) -> str:
    return as_text(Markup(FORMULAE[name])) if name in FORMULAE else f"“{name}”"


def _relation(table: Table, opening: str) -> str:
    paper = for_paper(table)
    values = [f"{as_text(name)} = {value}" for name, value in paper.rows if value]
    found = f", with {listed(values)}" if values else ""
    return f"{opening} {_formula(table.meta['relation'])}{found}."


def _which_sequence(table: Table) -> str:
    if table.meta["method"] == "unbinned":
        return (
            "Quote the main sequence above, which was fitted to every galaxy's counts without "
            "bins. The fit to the peaks, further down, is a check on it."
        )
    return "The main sequence above was fitted to the peaks, since the unbinned fit gave none."


def _mixture(binned: BinnedFits) -> list[str]:
    return [
        "We fitted the Poisson counts of every galaxy, detected or not, with a mixture of Gamma "
        "distributions, under a prior in which neighbouring weights differ by about "
        f"{binned.settings['smoothness']:g} dex.",
        sampling(filter(None, binned.fits), "each bin's posterior"),
    ]


def _peak_method(analysis: SurveyAnalysis, peaks: Table) -> list[str]:
    binned, statuses, method = analysis.binned, set(peaks["status"]), []
    if binned.centres:
        method.append(
            "We located each bin's peak as the median luminosity of its stars, in a joint fit of "
            "all the bins that allows for a tail of AGN."
        )
    elif "measured" in statuses:
        method.append("We took each bin's peak to be the mode of its distribution.")
    if (peaks["n_jackknife"] > 0).any():
        method.append("The peaks' errors include a jack-knife that leaves out each field in turn.")
    if "upper_limit" in statuses:
        method.append("Where no peak stands out, we give a 95 % profile-likelihood upper limit.")
    if "contaminated" in statuses:
        method.append("Where faint AGN cannot be told from the stars, we give an upper limit.")
    if binned.centres or analysis.sequence:
        by_sfr = analysis.by_sfr or "log_sfr" in binned.bins[0].edges
        method.append(_deconvolution(binned.galaxies, ["log_sfr"] if by_sfr else []))
    further = {"the quiescent galaxies": analysis.quiescent, "bins of SFR": analysis.by_sfr}
    if done := [name for name, run in further.items() if run]:
        method.append(f"We repeated this for {listed(done)}.")
    return method


def _relation_method(analysis: SurveyAnalysis, tables: Mapping[str, Table]) -> list[str]:
    method = []
    if (fit := analysis.sequence) and fit.usable:
        method += [
            f"We fitted the main sequence, {_formula(fit.name)}, to the counts of "
            f"{fit.n_galaxies:,} galaxies without bins.",
            _UNBINNED,
            sampling([fit], "that posterior"),
        ]
    if analysis.relations:
        nested = any(each.posterior for each in analysis.relations.values())
        how = f"nested sampling with the UltraNest code of {BUCHNER21}" if nested else "χ²"
        method.append(f"We fitted relations to the measured peaks by {how}, without the limits.")
    if "log_sfr_x" in tables["peaks"].colnames and "measured" in tables["peaks"]["status"]:
        method.append(f"We converted the peaks to star-formation rates by Model 4 of {AIRD17}.")
    return method


def _deconvolution(galaxies: Galaxies, names: Iterable[str]) -> str:
    return (
        "We allowed for the errors of the galaxies' properties, whose true distribution we "
        f"deconvolved by the method of {BOVY11}."
    ) * has_errors(galaxies, tuple(names))
