"""What opens and closes a report, and the sentences that every kind of run shares."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from astropy.table import Table

from xcore import __version__
from xcore.answers.fit import Fit
from xcore.io.paper.layouts import for_paper
from xcore.io.paper.markup import as_text
from xcore.io.paper.numbers import Number
from xcore.reports.words.references import BUCHNER21

XCORE = f"xcore {__version__}"
_SAMPLERS = {
    "hmc": "Hamiltonian Monte Carlo",
    "importance": "adaptive importance sampling",
    "ultranest": f"nested sampling with the UltraNest code of {BUCHNER21}",
}
_VERDICTS = {
    "measured": "Such a value may be quoted, with its errors.",
    "upper_limit": "The counts give only a 95 % upper limit. Quote that, and no value.",
    "too_few": "Quote nothing, since there are too few objects.",
    "mixed": "Quote nothing. Such a bin is so wide that only its nearest galaxies show.",
    "failed": "Quote nothing, since the fit stopped with an error.",
    "not_converged": "Quote nothing, since the sampler did not converge.",
    "contaminated": "Quote nothing, since the light of the galaxies' stars could pass for AGN.",
    "extrapolated": "Quote nothing. The data do not reach there, so the model fills the gap.",
    "incomplete": "Quote nothing, since a catalogue was cut short of it.",
    "unconstrained": "Quote nothing, since the data allow too wide a range.",
}


@dataclass(frozen=True, kw_only=True)
class Summary:
    """A run in whole sentences, of which the empty ones are not shown.

    Attributes
    ----------
    answer, table
        Paragraphs, of which the first gives the chief result; and the table that holds it.
    quotable
        What may be quoted, and what may not.
    assumed
        What was taken as known, by topic.
    method
        What was done. With ``assumed`` it makes the methods paragraph.
    """

    answer: list[str]
    table: Table | None = None
    quotable: list[str]
    assumed: dict[str, str]
    method: list[str]

    @property
    def methods(self) -> str:
        return " ".join(filter(None, [*self.method, *self.assumed.values()]))


def listed(words: Iterable[str]) -> str:
    """As "a, b and c", each once."""
    *others, last = dict.fromkeys(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def several(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def verdicts(statuses: Iterable[str], noun: str, **own: str) -> list[str]:
    """How many of each status there are, and what to do with them. ``own`` replaces that."""
    counts = Counter(map(str, statuses))
    return [
        f"{several(counts[status], noun)} {'has' if counts[status] == 1 else 'have'} the status "
        f"“{status}”. {verdict}"
        for status, verdict in (_VERDICTS | own).items()
        if status in counts
    ]


def extent(table: Table, subject: str, unit: str = "") -> str:
    """The lowest and highest measurement of a table's chief result, or else its limits."""
    paper = for_paper(table)
    cells = {i: cell for i, cell in enumerate(paper.results[0].cells) if isinstance(cell, Number)}
    measured = {i: cell for i, cell in cells.items() if not cell.bound}
    shown = measured or cells
    if not shown:
        return f"These data give no value of {subject} that may be quoted."

    def told(index: int) -> str:
        where = [
            f"{as_text(column.heading)} = {as_text(column.cells[index])}"
            for column in paper.places
            if column.align != "r"
        ]
        value = f"{shown[index] if measured else shown[index].value} {unit}".strip()
        return f"{value} at {listed(where)}" if where else value

    low, high = (choose(shown, key=lambda i: float(shown[i])) for choose in (min, max))
    span = f"is {told(low)}" if low == high else f"runs from {told(low)}, to {told(high)}"
    if measured:
        limits = several(len(cells) - len(measured), "upper limit")
        besides = f" That leaves out {limits}." * (len(cells) > len(measured))
        return f"{subject[0].upper()}{subject[1:]} {span}.{besides}"
    return f"There is no measurement of {subject}. Its 95 % upper limit {span}."


def duty_cycles(table: Table, where: str = "") -> str:
    meaning = "The duty cycle is the share of galaxies that hold an AGN with λ above 0.01."
    return f"{meaning} {extent(table, f'that share{where}', 'per cent')}"


def sampling(fits: Iterable[Fit], what: str = "the posterior") -> str:
    """By the samplers that really ran, since one may hand over to another."""
    runs = [fit.diagnostics for fit in fits]
    if not runs:
        return ""
    text = f"We sampled {what} by {listed(_SAMPLERS[run.sampler] for run in runs)}"
    if sizes := [run.ess for run in runs if run.converged]:
        text += (
            f", to an effective sample size of {'at least ' * (len(sizes) > 1)}{int(min(sizes)):,}"
        )
        return text + " in the fits that converged" * (len(sizes) < len(runs)) + "."
    return f"{text}, which did not converge."


def left_out(reasons: Mapping[str, int]) -> str:
    """For the opening, where a reader may find that a cut was not the intended one."""
    counts = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
    total = several(sum(reasons.values()), "row")
    return f"The results leave out {total} of the table ({counts})." if reasons else ""
