"""The main sequence straight from the counts, without bins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from astropy.table import Table

from xcore.answers.estimate import Estimate
from xcore.answers.fit import Fit
from xcore.answers.status import Doubt
from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies, GalaxiesLike, as_galaxies
from xcore.errors import InputError
from xcore.galaxies.unbinned.overview import Overview
from xcore.galaxies.unbinned.predictive import PredictiveCheck, check_counts
from xcore.galaxies.unbinned.sampling import sample_sequence
from xcore.inference.executors import serial_blas
from xcore.inference.posterior import Posterior
from xcore.inference.seeds import stream
from xcore.io.store import Stored
from xcore.models.sequence import SCATTER_BOUNDS, TAIL_PARAMETERS, SequenceModel
from xcore.physics.relations import BY_NAME, MAIN_SEQUENCE_A17, Relation
from xcore.response.counts.conversion import luminosity_apertures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_GALAXIES = 2_000_000  # up to 4 kB each
FEWEST_GALAXIES = 50


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SequenceFit(Fit):
    """The posterior of an unbinned fit. ``fit["a"]`` is one parameter's `Estimate`.

    Attributes
    ----------
    parameters, draws
        The relation's parameters, ``scatter`` (dex), then the tail's; and draws × parameters.
    systematic
        The error, of each of those up to ``scatter``, from AGN too close to their hosts' own
        luminosity to tell apart. The draws leave it out; `to_table`, `relation` and bands have it.
    form
        The relation that was fitted. None in a stored fit of a user's own function.
    tail_share
        The mean probability that a galaxy lies in the AGN tail.
    objections
        Why the counts do not measure the sequence. They are among its `problems`.
    check
        The posterior predictive check of the counts, unless it was turned off.
    overview
        Some of the galaxies, for `plot`.
    """

    KIND = "sequence"

    name: str
    form: Relation | None
    systematic: Floats
    n_galaxies: int
    tail_share: float
    objections: tuple[str, ...]
    check: PredictiveCheck | None
    seed: int
    left_out: dict[str, int]
    overview: Overview

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        return super().doubts + tuple(Doubt("unconstrained", each) for each in self.objections)

    def _parameter(self, index: int) -> Estimate:
        estimate, doubts = super()._parameter(index), self.doubts
        if estimate.name == "scatter":
            leaning = any(_near_bound(estimate.draws, bound) for bound in SCATTER_BOUNDS)
            doubts += (Doubt("unconstrained", "it leans on a bound", leaning),)
        systematic = self.systematic[index : index + 1].sum()
        return replace(estimate, doubts=doubts, systematic=float(systematic))

    def __repr__(self) -> str:
        terms = [f"{row[0]} = {row[1]:.3f} ± {row[2]:.3f}" for row in self.to_table()]
        problems = "".join(f"; NOT A MEASUREMENT: {problem}" for problem in self.problems)
        return f"<{self.name}: {', '.join(terms)}{problems}>"

    @property
    def relation(self) -> Relation:
        """The relation at the posterior mean, with its statistical and systematic covariance."""
        if self.form is None:
            raise InputError(f"{self.name} is a user's function, which a stored fit does not hold.")
        draws = self.draws[:, : len(self.form.values)]
        covariance = np.cov(draws.T) + np.outer(self.systematic[:-1], self.systematic[:-1])
        return replace(self.form, values=tuple(draws.mean(axis=0).tolist()), covariance=covariance)

    def ln_bayes_factor(self, other: SequenceFit) -> float:
        """ln Z less that of another fit to the same galaxies; NaN if either has problems."""
        if self.n_galaxies != other.n_galaxies:
            raise InputError("Evidences compare only between fits to the same galaxies.")
        return self.ln_evidence - other.ln_evidence if self.usable and other.usable else np.nan

    def to_table(self) -> Table:
        """``parameter``, ``value`` and ``error`` of the relation and its scatter.

        A row is not ``reliable`` if the fit has problems, or the scatter leans on a bound.
        """
        count = self.parameters.index("scatter") + 1
        columns: dict[str, Any] = {
            "parameter": self.parameters[:count],
            "value": self.draws[:, :count].mean(axis=0),
            "error": np.hypot(self.draws[:, :count].std(axis=0), self.systematic),
            "error_statistical": self.draws[:, :count].std(axis=0),
            "reliable": [self[name].constrained for name in self.parameters[:count]],
            "status": [self[name].status for name in self.parameters[:count]],
        }
        meta: dict[str, Any] = {
            "relation": self.name,
            "method": "unbinned",
            "problems": list(self.problems),
        }
        meta |= {"n_galaxies": self.n_galaxies, "ln_evidence": self.ln_evidence, "seed": self.seed}
        return Table(columns, meta={**meta, **self.assumptions})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the relation at some of the galaxies, under those detected one by one."""
        from xcore.plots.relations import draw_overview

        return draw_overview(**vars(self.overview), ax=ax)

    def _named_draws(self) -> dict[str, Floats]:
        return dict(zip(self.parameters, self.draws.T[: len(self.systematic)], strict=False))

    def to_stored(self, **replaced: Any) -> Stored:
        function = self.form and self.form.function
        return super().to_stored(
            form=next((key for key, form in BY_NAME.items() if form.function is function), ""),
            objections=None,
            problems=self.problems,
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
        Any `Relation` with bounds: one of `xcore.physics.relations`, or your own.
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
        The posterior and its evidence. Quote it only if it has no ``problems``.

    Examples
    --------
    >>> fit = xcore.fit_sequence(xcore.simulate_galaxies(10_000), check=False)
    >>> fit.parameters[:4]
    ('a', 'b', 'c', 'scatter')
    """
    if sampler not in ("importance", "ultranest"):
        raise InputError(f"sampler is {sampler!r}: choose 'importance' or 'ultranest'.")
    galaxies = as_galaxies(galaxies, assumptions).with_blanks(shifted)
    galaxies = galaxies.having(*relation.inputs).require_some()
    _check_sample(galaxies, relation)
    apertures = luminosity_apertures(galaxies)
    columns = {name: galaxies[name] for name in ("log_mass", "z", *relation.inputs)}
    with serial_blas():
        build = partial(SequenceModel, columns=columns, relation=relation, jobs=jobs)
        rng = stream(seed, "sequence")
        model, apertures, posterior = sample_sequence(apertures, build, sampler, rng, jobs)
        mean = posterior.draws.mean(axis=0)
        tail_share = float(1 - model.parts(mean)[0][:, 0].mean())
    fitted = replace(relation, values=tuple(mean[: len(relation.values)]))
    replicate = partial(_replicate, model, posterior.draws)
    return SequenceFit(
        name=relation.name,
        form=relation,
        parameters=(*relation.parameters, "scatter", *TAIL_PARAMETERS),
        draws=posterior.draws,
        systematic=model.confusion(mean),
        diagnostics=posterior.diagnostics,
        n_galaxies=len(galaxies),
        tail_share=tail_share,
        objections=_objections(model, posterior, tail_share),
        check=check_counts(apertures, columns, replicate, seed, jobs) if check else None,
        seed=seed,
        assumptions=galaxies.assumed(),
        left_out=galaxies.left_out,
        overview=Overview.of(apertures, columns, fitted),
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


def _objections(model: SequenceModel, posterior: Posterior, tail_share: float) -> tuple[str, ...]:
    count = len(model.box) - 1
    draws, (low, high) = posterior.draws[:, :count], model.box[:count].T
    problems = []
    some = slice(None, None, 1 + len(model.sharp) // 500)
    if np.median(model.sequence(draws[:200].T, some).std(axis=1)) > 0.25:
        problems.append("the counts do not locate the sequence to 0.25 dex")
    for name in np.array(model.relation.parameters)[
        _near_bound(draws, low) | _near_bound(draws, high)
    ]:
        problems.append(f"{name} is limited by its bounds, not by the counts")
    if (
        _near_bound(posterior.draws[:, count], SCATTER_BOUNDS[1])
        and posterior.draws[:, count].mean() > 0.6
    ):
        problems.append("the scatter is limited by its upper bound")
    if tail_share > 0.5:
        problems.append("the tail holds most of the galaxies")
    return tuple(problems)
