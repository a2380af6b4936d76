"""The summaries of `xcore accretion` and `xcore xlf`."""

import numpy as np
from astropy.table import Table

from xcore.agn.cells import CellFit
from xcore.agn.derived import AccretionFit
from xcore.agn.parametric import ParametricFit
from xcore.agn.within.masses import PIVOT
from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.physics.accretion import DUTY_THRESHOLD
from xcore.reports.words import assumed
from xcore.reports.words.references import AIRD15, BARDEEN86, GEORGAKAKIS17, UEDA14
from xcore.reports.words.summary import (
    XCORE,
    Summary,
    duty_cycles,
    extent,
    sampling,
    several,
    verdicts,
)

_LAWS = {
    "LADE": f"the luminosity and density evolution (LADE) model, in the form of {AIRD15},",
    "LDDE": f"the luminosity-dependent density evolution (LDDE) model of {UEDA14}",
    "broken power law": "an evolving broken power law in λ",
}
_PRIORS = {
    "walk": "a prior under which neighbouring cells have similar densities",
    "independent": "an independent prior on each cell",
}


def of_accretion(fit: AccretionFit, surveys: list[Survey], law: ParametricFit | None) -> Summary:
    log_mass = _typical_mass(fit.bins.mass_edges)
    duty = fit.duty_cycle(log_mass=log_mass, threshold=DUTY_THRESHOLD).to_table()
    duty.meta = {**fit.assumptions.absorption.recorded(), "log_mass": log_mass}
    subject = "P(λ, z), the probability per dex that a galaxy has the specific accretion rate λ,"
    trend = "P could change smoothly with stellar mass."
    if fit.trends is None:
        trend = (
            "P was the same for all stellar masses" + " of a bin" * (fit.grid.shape[1] > 1) + "."
        )
    psi = fit.assumptions.psi
    return Summary(
        answer=[
            duty_cycles(duty, f" at log M = {log_mass:g}"),
            f"This run inferred {subject} from {_data(fit)}.",
        ],
        table=duty,
        quotable=[*verdicts(duty["status"], "duty cycle"), *_quotable(fit, "P", law)],
        assumed=assumed.accretion_rate(fit.assumptions.accretion_rate)
        | assumed.mass_function(psi.name, bool(psi.uncertainty))
        | _assumed(fit, surveys),
        method=[*_method(fit, subject), trend, sampling([fit]), *_law(law)],
    )


def of_xlf(fit: CellFit, surveys: list[Survey], law: ParametricFit | None) -> Summary:
    subject = "the X-ray luminosity function φ, the number of AGN per Mpc³ and dex of luminosity,"
    best = _best_measured(fit.to_table())
    return Summary(
        answer=[
            extent(best, "the log of the AGN's space density φ"),
            "That is in the bin of luminosity which is measured at the most redshifts.",
            f"This run inferred {subject} from {_data(fit)}. Every cell is tabulated further down.",
        ],
        table=best,
        quotable=_quotable(fit, "φ", law),
        assumed=_assumed(fit, surveys),
        method=[*_method(fit, subject), sampling([fit]), *_law(law)],
    )


def _typical_mass(edges: Floats) -> float:
    """The usual pivot or, if the bins leave that out, the middle of the nearest one."""
    if edges[0] <= PIVOT < edges[-1]:
        return PIVOT
    return float(np.mean(edges[:2] if edges[0] > PIVOT else edges[-2:]))


def _best_measured(cells: Table) -> Table:
    bins = cells.group_by("log_lx_min").groups
    best = max(bins, key=lambda own: (own["constrained"].sum(), own["n_sources"].sum()))
    return cells[cells["log_lx_min"] == best["log_lx_min"][0]]


def _data(fit: CellFit) -> str:
    sources = sum(survey["fitted"] for survey in fit.census)
    return f"{several(sources, 'X-ray source')} in {several(len(fit.census), 'survey')}"


def _quotable(fit: CellFit, symbol: str, law: ParametricFit | None) -> list[str]:
    few = "Quote nothing, since a cell needs three sources."
    found = verdicts(np.ravel(fit.density.status), f"{symbol} cell", too_few=few)
    if law:
        bounded = "Quote nothing, since the prior's bounds set it."
        found += verdicts(law.to_table()["status"], f"{law.name} parameter", unconstrained=bounded)
    return found + fit.notes


def _method(fit: CellFit, subject: str) -> list[str]:
    prior = fit.settings["prior"]
    within = "was constant" if fit.settings["within_cells"] == "constant" else "could slope"
    return [
        f"We inferred {subject} from {_data(fit)} with {XCORE}, following {GEORGAKAKIS17}.",
        "The likelihood is that of a Poisson process within each survey's area curve, and "
        "integrates over the errors that the catalogues give for each source.",
        "We allowed for the sources that lack a redshift, and for the chance that their hosts are "
        "the fainter ones." * any(survey["no_z"] for survey in fit.census),
        f"We fitted a grid of cells with {_PRIORS.get(prior, f'the model “{prior}”')}, and the "
        f"density {within} within each.",
    ]


def _law(law: ParametricFit | None) -> list[str]:
    if law is None:
        return []
    name = _LAWS.get(law.name, f"the model “{law.name}”")
    return [
        f"We also fitted {name} to the sources, under uniform priors.",
        sampling([law], "its posterior"),
    ]


def _assumed(fit: CellFit, surveys: list[Survey]) -> assumed.Topics:
    variance = "Our intervals leave out cosmic variance."
    if fit.settings["cosmic_variance"]:
        variance = (
            "Our intervals include each field's cosmic variance, from a linear power spectrum with "
            f"the transfer function of {BARDEEN86}."
        )
    return (
        assumed.spectrum(survey.spectrum for survey in surveys)
        | assumed.absorption(fit.assumptions.absorption, fit.tilts_fitted)
        | assumed.of_detections(fit.assumptions)
        | {"Cosmic variance": variance}
        | assumed.cosmology(fit.assumptions.cosmology)
    )
