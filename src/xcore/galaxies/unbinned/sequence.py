"""The main sequence straight from the counts, without bins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from astropy.table import Table

from xcore.answers.estimate import Estimate
from xcore.answers.guarded import GuardedFit
from xcore.answers.status import Doubt
from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies, GalaxiesLike, as_galaxies
from xcore.errors import InputError
from xcore.galaxies.unbinned.overview import Overview
from xcore.galaxies.unbinned.predictive import PredictiveCheck, check_counts
from xcore.galaxies.unbinned.sampling import sample_sequence
from xcore.galaxies.unbinned.stars import without_agn
from xcore.galaxies.unbinned.summit import RIVALS, Summit
from xcore.galaxies.unbinned.variables import apertures_along, true_values
from xcore.inference.executors import serial_blas
from xcore.inference.seeds import stream
from xcore.io.store import Stored
from xcore.models.locus import RelationLocus
from xcore.models.sequence import SCATTER_BOUNDS, SequenceModel
from xcore.models.tail import TAIL_PARAMETERS
from xcore.physics.relations import BY_NAME, MAIN_SEQUENCE_A17, Relation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_GALAXIES = 20_000_000  # about 1 kB each
_CHECKED = 100_000  # galaxies, evenly chosen, for the predictive check and the share of the tail
FEWEST_GALAXIES = 50


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SequenceFit(GuardedFit):
    """The posterior of an unbinned fit. ``fit["a"]`` is one parameter's `Estimate`.

    Attributes
    ----------
    parameters, draws
        The relation's parameters, ``scatter`` (dex), then the tail's; and draws × parameters.
        They are the stars' own, and the scatter is intrinsic.
    blended
        Draws up to ``scatter`` for the stars together with the AGN that are hidden among them.
    confusion
        Why the stars cannot be told from those AGN, if they cannot. It is among the `problems`.
    systematic
        Only in fits that earlier versions stored: an error that their draws leave out.
    form
        The relation that was fitted. None in a stored fit of a user's own function.
    tail_share
        The mean probability that a galaxy lies in the AGN tail.
    objections
        Why the counts do not measure the sequence. They are among its `problems`.
    check
        The posterior predictive check of up to 100,000 galaxies' counts, unless it was turned off.
    overview
        Some of the galaxies, for `plot`.
    """

    KIND = "sequence"

    name: str
    form: Relation | None
    blended: Floats | None = None
    confusion: str = ""
    systematic: Floats | None = None
    n_galaxies: int
    tail_share: float
    objections: tuple[str, ...]
    check: PredictiveCheck | None
    seed: int
    left_out: dict[str, int]
    overview: Overview

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        objections = (Doubt("unconstrained", each) for each in self.objections)
        confused = (Doubt("contaminated", self.confusion),) * bool(self.confusion)
        return (*super().doubts, *objections, *confused)

    @property
    def _quoted(self) -> tuple[str, ...]:
        return self.parameters[: self.parameters.index("scatter") + 1]

    @property
    def _left_out_errors(self) -> Floats:
        return np.zeros(len(self._quoted)) if self.systematic is None else self.systematic

    def _parameter(self, index: int) -> Estimate:
        estimate, doubts = super()._parameter(index), self.doubts
        if estimate.name == "scatter":
            fitted = estimate.draws if self.blended is None else self.blended[:, index]
            leaning = any(_near_bound(fitted, bound) for bound in SCATTER_BOUNDS)
            doubts += (Doubt("unconstrained", "it leans on a bound", leaning),)
        systematic = self._left_out_errors[index : index + 1].sum()
        draws = self._told(estimate.draws)
        return replace(estimate, draws=draws, doubts=doubts, systematic=float(systematic))

    def __repr__(self) -> str:
        terms = ", ".join(f"{row[0]} = {row[1]:.3f} ± {row[2]:.3f}" for row in self.to_table())
        problems = [f"NOT A MEASUREMENT: {problem}" for problem in self.problems]
        return f"<{self.name}: {'; '.join([terms] * (not self.withheld) + problems)}>"

    @property
    def relation(self) -> Relation:
        """The relation at the posterior mean, with its covariance."""
        if self.form is None:
            raise InputError(f"{self.name} is a user's function, which a stored fit does not hold.")
        if self.withheld:
            raise InputError(
                f"The {self.name} is not a measurement: {'; '.join(self.problems)}. "
                "fit.unchecked().relation has its numbers all the same."
            )
        draws, more = self.draws[:, : len(self.form.values)], self._left_out_errors[:-1]
        covariance = np.cov(draws.T) + np.outer(more, more)
        return replace(self.form, values=tuple(draws.mean(axis=0).tolist()), covariance=covariance)

    def ln_bayes_factor(self, other: SequenceFit) -> float:
        """ln Z less that of another fit to the same galaxies; NaN if either has problems."""
        if self.n_galaxies != other.n_galaxies:
            raise InputError("Evidences compare only between fits to the same galaxies.")
        return self.ln_evidence - other.ln_evidence if self.usable and other.usable else np.nan

    def to_table(self) -> Table:
        """``parameter``, ``value`` and ``error`` of the relation and its scatter.

        ``value_with_agn`` and ``error_statistical`` are those of the `blended` draws. A row is not
        ``reliable`` if the scatter leans on a bound, or if the fit has problems: then it is NaN.
        """
        draws = self._told(self.draws[:, : len(self._quoted)])
        blended = draws if self.blended is None else self._told(self.blended)
        columns: dict[str, Any] = {
            "parameter": self._quoted,
            "value": draws.mean(axis=0),
            "error": np.hypot(draws.std(axis=0), self._left_out_errors),
            "error_statistical": blended.std(axis=0),
            "value_with_agn": blended.mean(axis=0),
            "reliable": [self[name].constrained for name in self._quoted],
            "status": [self[name].status for name in self._quoted],
        }
        meta: dict[str, Any] = {
            "relation": self.name,
            "method": "unbinned",
            "problems": list(self.problems),
        }
        meta |= {"n_galaxies": self.n_galaxies, "ln_evidence": self.ln_evidence, "seed": self.seed}
        return Table(columns, meta={**meta, **self.assumptions})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the relation and its 90 % band at a few redshifts, over the detected galaxies."""
        from xcore.plots.relations import draw_overview

        status = self.doubts[0].status if self.doubts else "measured"
        relation = self.unchecked().relation if self.form else None
        return draw_overview(self.overview, relation, status, self.withheld, ax)

    def _named_draws(self) -> dict[str, Floats]:
        return dict(zip(self.parameters, self.draws.T[: len(self._quoted)], strict=False))

    def to_stored(self, **replaced: Any) -> Stored:
        function = self.form and self.form.function
        return super().to_stored(
            form=next((key for key, form in BY_NAME.items() if form.function is function), ""),
            objections=None,
            problems=self.problems[: len(self.problems) - bool(self.confusion)],
            check=self.check and Stored(self.KIND, {}, vars(self.check)),
            overview=self.overview.to_stored(),
        )

    @classmethod
    def from_stored(cls, stored: Stored, **replaced: Any) -> Self:
        settings, check = stored.settings, stored.part("check").arrays
        return super().from_stored(
            stored,
            form=BY_NAME.get(settings["form"]),
            objections=tuple(settings["problems"][not settings["diagnostics"]["converged"] :]),
            check=PredictiveCheck(**check) if check else None,
            overview=Overview.from_stored(stored.part("overview")),
        )


def fit_sequence(
    galaxies: GalaxiesLike,
    relation: Relation = MAIN_SEQUENCE_A17,
    *,
    assumptions: Assumptions | None = None,
    seed: int = 0,
    sampler: Literal["importance", "ultranest"] = "importance",
    check: bool = True,
    shifted: GalaxiesLike | None = None,
    jobs: int | None = None,
) -> SequenceFit:
    """Fit a relation for log L_X, its intrinsic scatter and an AGN tail to every galaxy's counts.

    Parameters
    ----------
    relation
        Any `Relation` with bounds or priors: one of `xcore.physics.relations`, or your own. The
        errors of its columns are marginalised over, where the table has them as ``NAME_err``.
    assumptions
        The cosmology and photon index, unless the galaxies were read with them.
    sampler
        Both give draws and the evidence. ``"importance"`` is far faster, and in a small
        sample hands over to UltraNest by itself if the posterior is too far from normal.
    check
        Whether to run the posterior predictive check.
    shifted
        As for `fit_distribution`.

    Returns
    -------
    SequenceFit
        The posterior and its evidence. If it has ``problems``, it gives no numbers.

    Examples
    --------
    >>> fit = xcore.fit_sequence(xcore.simulate_galaxies(10_000), check=False)
    >>> fit.parameters[:4]
    ('a', 'b', 'c', 'scatter')
    """
    if sampler not in ("importance", "ultranest"):
        raise InputError(f"sampler is {sampler!r}: choose 'importance' or 'ultranest'.")
    galaxies = as_galaxies(galaxies, assumptions).with_blanks(shifted)
    return sequence_of(galaxies, relation, seed=seed, sampler=sampler, check=check, jobs=jobs)


def sequence_of(
    galaxies: Galaxies,
    relation: Relation = MAIN_SEQUENCE_A17,
    parent: Galaxies | None = None,
    *,
    seed: int,
    jobs: int | None,
    sampler: str = "importance",
    check: bool = True,
) -> SequenceFit:
    """`fit_sequence`, of galaxies that may have been cut from a ``parent`` by measured values."""
    galaxies = galaxies.having(*relation.inputs).require_some()
    _check_sample(galaxies, relation)
    rng = stream(seed, "sequence")
    with serial_blas():
        variables, z_errors = true_values(galaxies, relation.inputs, parent)
        locus = RelationLocus(relation, variables)
        summit = Summit.of(apertures_along(galaxies, locus, z_errors), locus, jobs, RIVALS)
        posterior = sample_sequence(summit, sampler, rng)
        stars = without_agn(summit, posterior.draws, rng)
        apertures, rows = summit.apertures, summit.model.evenly(_CHECKED)
        model = summit.model.thinned(_CHECKED)
        del summit  # and with it the whole sample's weights
        tail_share = float(1 - model.parts(posterior.draws.mean(axis=0))[0][:, 0].mean())
    blended, tails = np.split(posterior.draws, [model.count + 1], axis=1)
    fitted = replace(relation, values=tuple(stars.draws.mean(axis=0)[:-1]))
    replicate = partial(_replicate, model, posterior.draws)
    some = apertures[rows], model.locus.variables.means
    return SequenceFit(
        name=relation.name,
        form=relation,
        parameters=(*relation.parameters, "scatter", *TAIL_PARAMETERS),
        draws=np.hstack([stars.draws, tails]),
        blended=blended,
        confusion=stars.doubt,
        diagnostics=posterior.diagnostics,
        n_galaxies=len(galaxies),
        tail_share=tail_share,
        objections=_objections(model, relation, blended, tail_share),
        check=check_counts(*some, replicate, seed, jobs) if check else None,
        seed=seed,
        assumptions=galaxies.assumed(),
        left_out=galaxies.left_out,
        overview=Overview.of(apertures, variables.means, fitted),
    )


def comparison_table(fits: Sequence[SequenceFit]) -> Table:
    """The parameters of fits to the same galaxies, with each one's evidence against the first."""
    rows = [
        {"relation": fit.name, **dict(row)}
        | {"ln_bayes_factor": fit.ln_bayes_factor(fits[0])}
        | {"ln_evidence_err": fit.diagnostics.ln_evidence_error}
        for fit in fits
        for row in fit.to_table()
    ]
    return Table(rows=rows)


def _check_sample(galaxies: Galaxies, relation: Relation) -> None:
    if not FEWEST_GALAXIES <= len(galaxies) <= MAX_GALAXIES:
        raise InputError(
            f"{galaxies.table.origin}: the unbinned fit takes {FEWEST_GALAXIES} to "
            f"{MAX_GALAXIES:,} galaxies, not {len(galaxies):,}."
        )
    if len(relation.values) > 1 and not any(np.ptp(galaxies[name]) for name in relation.inputs):
        raise InputError(
            f"{galaxies.table.origin}: nothing varies. Every galaxy has the same "
            f"{' and '.join(relation.inputs)}, so the {relation.name} has no slope to measure. "
            "Check the columns, or fit these galaxies as one bin with `xcore fit`."
        )


def _replicate(model: SequenceModel, draws: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    return model.luminosities(draws[rng.integers(len(draws))], rng)


def _near_bound(draws: Floats, bound: Any) -> Any:
    return np.abs(draws.mean(axis=0) - bound) < 2.5 * draws.std(axis=0)


def _objections(
    model: SequenceModel, relation: Relation, blended: Floats, tail_share: float
) -> tuple[str, ...]:
    draws, scatter, (low, high) = blended[:, :-1], blended[:, -1], relation.box().T
    problems = []
    some = slice(None, None, 1 + len(model) // 500)
    if np.median(model.locus(draws[:200].T, some)[0].std(axis=1)) > 0.25:
        problems.append("the counts do not locate the sequence to 0.25 dex")
    for name in np.array(relation.parameters)[_near_bound(draws, low) | _near_bound(draws, high)]:
        problems.append(f"{name} is limited by its bounds, not by the counts")
    if _near_bound(scatter, SCATTER_BOUNDS[1]) and scatter.mean() > 0.6:
        problems.append("the scatter is limited by its upper bound")
    if tail_share > 0.5:
        problems.append("the tail holds most of the galaxies")
    return tuple(problems)
