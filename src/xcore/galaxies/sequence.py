"""The main sequence straight from the counts, without bins."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.galaxies.conversion import luminosity_apertures
from xcore.galaxies.predictive import PredictiveCheck, check_counts
from xcore.galaxies.sample import as_galaxies
from xcore.galaxies.sequence_model import TAIL_MEAN, TAIL_PARAMETERS, SequenceModel
from xcore.inference.executors import serial_blas
from xcore.inference.importance import importance_sample
from xcore.inference.nested import nested_near
from xcore.inference.posterior import Diagnostics, Posterior
from xcore.inference.seeds import stream
from xcore.io.files import PathLike
from xcore.io.store import Stored
from xcore.physics.relations import BY_NAME, MAIN_SEQUENCE_A17, Relation

MAX_GALAXIES = 2_000_000  # 1 kB each
_FEWEST_GALAXIES = 50
_LIVE_POINTS = 100


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SequenceFit:
    """The posterior of an unbinned fit. ``fit["a"]`` is one parameter's draws.

    Attributes
    ----------
    parameters, draws
        The relation's parameters, ``scatter`` (dex), then the tail's; and draws × parameters.
    form
        The relation that was fitted. None in a stored fit of a user's own function.
    tail_share
        The mean probability that a galaxy lies in the AGN tail.
    problems
        Why the values should not be quoted as a measured sequence. Empty if they can be.
    check
        The posterior predictive check of the counts, unless it was turned off.
    """

    KIND = "sequence"

    name: str
    form: Relation | None
    parameters: tuple[str, ...]
    draws: Floats
    diagnostics: Diagnostics
    n_galaxies: int
    tail_share: float
    problems: tuple[str, ...]
    check: PredictiveCheck | None
    seed: int
    assumptions: dict[str, Any]
    left_out: dict[str, int]

    def __getitem__(self, parameter: str) -> Floats:
        return dict(zip(self.parameters, self.draws.T, strict=True))[parameter]

    def __repr__(self) -> str:
        terms = [f"{row[0]} = {row[1]:.3f} ± {row[2]:.3f}" for row in self.to_table()]
        problems = "".join(f"; NOT A MEASUREMENT: {problem}" for problem in self.problems)
        return f"<{self.name}: {', '.join(terms)}{problems}>"

    @property
    def ln_evidence(self) -> float:
        """ln Z, with every Poisson constant kept."""
        return self.diagnostics.ln_evidence

    @property
    def relation(self) -> Relation:
        """The relation at the posterior mean, with the posterior's covariance."""
        if self.form is None:
            raise InputError(f"{self.name} is a user's function, which a stored fit does not hold.")
        draws = self.draws[:, : len(self.form.values)]
        covariance = np.atleast_2d(np.cov(draws.T))
        return replace(self.form, values=tuple(draws.mean(axis=0).tolist()), covariance=covariance)

    def to_table(self) -> Table:
        """``parameter``, ``value`` and ``error`` of the relation and its scatter."""
        count = self.parameters.index("scatter") + 1
        columns = {
            "parameter": self.parameters[:count],
            "value": self.draws[:, :count].mean(axis=0),
            "error": self.draws[:, :count].std(axis=0),
            "reliable": np.full(count, not self.problems),
        }
        meta: dict[str, Any] = {
            "relation": self.name,
            "method": "unbinned",
            "problems": list(self.problems),
        }
        meta |= {"n_galaxies": self.n_galaxies, "ln_evidence": self.ln_evidence, "seed": self.seed}
        return Table(columns, meta=meta | self.assumptions)

    def write(self, path: PathLike) -> None:
        """Save as FITS, for `xcore.read_result`."""
        skipped = ("form", "draws", "check")
        settings = {name: value for name, value in vars(self).items() if name not in skipped}
        settings["diagnostics"] = asdict(self.diagnostics)
        known = [
            key
            for key, form in BY_NAME.items()
            if self.form and form.function is self.form.function
        ]
        settings["form"] = known[0] if known else None
        stored = Stored(self.KIND, settings, {"draws": self.draws})
        if self.check:
            stored = stored.including("check", Stored(self.KIND, {}, vars(self.check)))
        stored.write(path)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        settings, check = dict(stored.settings), stored.part("check").arrays
        settings.update(
            form=BY_NAME.get(settings["form"]),
            parameters=tuple(settings["parameters"]),
            problems=tuple(settings["problems"]),
            diagnostics=Diagnostics(**settings["diagnostics"]),
            check=PredictiveCheck(**check) if check else None,
        )
        return cls(draws=stored.arrays["draws"], **settings)


def fit_sequence(
    galaxies: Any,
    relation: Relation = MAIN_SEQUENCE_A17,
    *,
    seed: int = 0,
    sampler: Literal["importance", "ultranest"] = "importance",
    check: bool = True,
    jobs: int | None = None,
) -> SequenceFit:
    """Fit a relation for log L_X, its intrinsic scatter and an AGN tail to every galaxy's counts.

    Parameters
    ----------
    relation
        Any `Relation` with bounds: one of `xcore.physics.relations`, or your own.
    sampler
        Both give draws and the evidence. ``"importance"`` is far faster, and hands over to
        UltraNest by itself where the posterior is too far from normal.
    check
        Whether to run the posterior predictive check.
    """
    if sampler not in ("importance", "ultranest"):
        raise InputError(f"sampler is {sampler!r}: choose 'importance' or 'ultranest'.")
    galaxies = as_galaxies(galaxies).having(*relation.inputs).require_some()
    if not _FEWEST_GALAXIES <= len(galaxies) <= MAX_GALAXIES:
        raise InputError(
            f"{galaxies.table.origin}: the unbinned fit takes {_FEWEST_GALAXIES} to "
            f"{MAX_GALAXIES:,} galaxies, not {len(galaxies):,}."
        )
    apertures = luminosity_apertures(galaxies)
    columns = {name: galaxies[name] for name in ("log_mass", "z", *relation.inputs)}
    with serial_blas():
        model = SequenceModel(apertures, columns, relation, jobs)
        posterior = _sample(model, sampler, stream(seed, "sequence"))
        tail_share = float(1 - model.parts(posterior.draws.mean(axis=0))[0][:, 0].mean())
    replicate = partial(_replicate, model, posterior.draws)
    return SequenceFit(
        name=relation.name,
        form=relation,
        parameters=(*relation.parameters, "scatter", *TAIL_PARAMETERS),
        draws=posterior.draws,
        diagnostics=posterior.diagnostics,
        n_galaxies=len(galaxies),
        tail_share=tail_share,
        problems=_problems(model, posterior, tail_share),
        check=check_counts(apertures, columns, replicate, seed, jobs) if check else None,
        seed=seed,
        assumptions=galaxies.assumptions(),
        left_out=galaxies.left_out,
    )


def _replicate(model: SequenceModel, draws: Floats, rng: np.random.Generator) -> Floats:
    return 10 ** model.draw_luminosities(draws[rng.integers(len(draws))], rng)


def _sample(model: SequenceModel, sampler: str, rng: np.random.Generator) -> Posterior:
    posterior = importance_sample(model.ln_posterior, *_find_mode(model), rng, ess=400)
    if sampler == "importance" and posterior.diagnostics.converged:
        return posterior
    covariance = np.cov(posterior.draws.T)
    if not posterior.diagnostics.converged:
        covariance += _find_mode(model)[1]
    mean = posterior.draws.mean(axis=0)
    run = nested_near(model.ln_posterior, mean, covariance, rng, live_points=_LIVE_POINTS)
    return run.posterior(rng)


def _find_mode(model: SequenceModel) -> tuple[Floats, Floats]:
    """Fisher scoring, from the best of a scan in the relation's overall level."""
    low, high = model.box.T
    count = len(low)
    start = np.concatenate([model.relation.values, [0.3], TAIL_MEAN])
    nudged = start[: count - 1, None] + 1e-4 * np.eye(count - 1, count, 1)
    sequences = np.broadcast_to(model.sequence(nudged), (len(model.sharp), count))[:5000]
    if not np.isfinite(sequences).all():
        raise InputError(f"{model.relation.name} is not finite at its starting values.")
    slopes = (sequences[:, 1:] - sequences[:, :1]) / 1e-4
    level = np.zeros(len(start))
    level[: count - 1] = np.linalg.lstsq(slopes, np.ones(len(slopes)), rcond=1e-6)[0]
    point, value = start, -np.inf
    trials = start + np.outer(np.linspace(-2.5, 2.5, 21), level)
    for _ in range(60):
        trials[:, :count] = trials[:, :count].clip(low, high)
        values = model.ln_posterior(trials)
        if values.max() < value + 0.02:
            break
        point, value = trials[values.argmax()], values.max()
        gradient, covariance = model.newton(point)
        trials = point + np.outer(
            [2, 1, 0.5, 0.25, 0.06], _step(point, gradient, covariance, model.box)
        )
    return point, covariance


def _step(point: Floats, gradient: Floats, covariance: Floats, box: Floats) -> Floats:
    """Newton's step, with the parameters that push against a bound held still."""
    boxed, push = point[: len(box)], gradient[: len(box)]
    free = np.ones(len(point), bool)
    free[: len(box)] = ~(((boxed <= box[:, 0]) & (push < 0)) | ((boxed >= box[:, 1]) & (push > 0)))
    step = np.zeros(len(point))
    step[free] = np.linalg.solve(np.linalg.inv(covariance)[np.ix_(free, free)], gradient[free])
    return step


def _problems(model: SequenceModel, posterior: Posterior, tail_share: float) -> tuple[str, ...]:
    count = len(model.box) - 1
    draws, (low, high) = posterior.draws[:, :count], model.box[:count].T
    problems = [] if posterior.diagnostics.converged else ["the sampler did not converge"]
    some = slice(None, None, 1 + len(model.sharp) // 500)
    if np.median(model.sequence(draws[:200].T, some).std(axis=1)) > 0.25:
        problems.append("the counts do not locate the sequence to 0.25 dex")
    margin = np.minimum(draws.mean(axis=0) - low, high - draws.mean(axis=0)) / draws.std(axis=0)
    for name in np.array(model.relation.parameters)[margin < 2.5]:
        problems.append(f"{name} is limited by its bounds, not by the counts")
    if tail_share > 0.5:
        problems.append("the tail holds most of the galaxies")
    return tuple(problems)
