"""Parametric luminosity functions and accretion-rate distributions, by nested sampling."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from astropy.table import Table
from scipy.special import expit, logit

from xcore.agn.accretion import with_masses
from xcore.agn.census import census_warnings, take_census
from xcore.agn.config import as_surveys
from xcore.agn.cuts import cut_warnings
from xcore.agn.expected import Population
from xcore.agn.integrals import integrate
from xcore.agn.model import LAMBDA_EDGES, LX_RANGE, Z_EDGES, Assumptions, Grid, divided
from xcore.agn.normal_galaxies import AmplitudeIntegral
from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.inference.executors import serial_blas, usable_cores
from xcore.inference.nested import LnDensity, nested_near
from xcore.inference.posterior import Diagnostics, to_arviz
from xcore.inference.seeds import stream
from xcore.io.files import PathLike
from xcore.io.store import Stored
from xcore.physics.luminosity_functions import BROKEN_POWER_LAW, LADE, LDDE
from xcore.physics.relations import Relation

MODELS = {"lade": LADE, "ldde": LDDE, "broken": BROKEN_POWER_LAW}
MAX_SOURCES = 50_000  # every likelihood visits every source
_WHOLE = Grid(quantity="log_lx", edges=np.array(LX_RANGE), z_edges=np.array(Z_EDGES))
_WALKERS, _GENERATIONS = 64, 240
_BATCH = 32  # points evaluated at a time, which keeps their sums in cache


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ParametricFit:
    """Equally weighted ``draws`` (draws × ``parameters``) of a model called ``name``.

    ``diagnostics.ln_evidence`` compares models of one ``quantity`` that were fitted to the same
    surveys. ``bounds`` are the uniform prior's, as [parameter, (low, high)].
    """

    name: str
    quantity: str
    parameters: tuple[str, ...]
    bounds: Floats
    draws: Floats
    diagnostics: Diagnostics
    census: list[dict[str, Any]]
    assumptions: Assumptions
    seed: int

    @property
    def constrained(self) -> np.ndarray:
        """Parameters whose 90 % interval stays clear of the outer 5 % of their prior."""
        low, high = (np.percentile(self.draws, [5, 95], axis=0) - self.bounds[:, 0]) / np.ptp(
            self.bounds, axis=1
        )
        sound = self.diagnostics.converged and not cut_warnings(
            self.census, _WHOLE, self.assumptions
        )
        return (low > 0.05) & (high < 0.95) & (high - low < 0.6) & sound

    @property
    def warnings(self) -> list[str]:
        return census_warnings(self.census) + cut_warnings(self.census, _WHOLE, self.assumptions)

    def log_density(self, x: Any, z: Any, model: Relation | None = None) -> Floats:
        """Draws of the model at log L_X or log λ = ``x``. A model of your own must be passed."""
        model = model or next((m for m in MODELS.values() if m.name == self.name), None)
        if model is None:
            raise InputError(f"Pass the model {self.name!r}, since only its draws are kept.")
        x, z = np.broadcast_arrays(x, z)
        values = self.draws.T.reshape(*self.draws.T.shape, *[1] * x.ndim)
        return model.function(*values, **{self.quantity: x, "z": z})

    def to_table(self) -> Table:
        """Each parameter's median, standard deviation and 90 % interval."""
        low, median, high = np.percentile(self.draws, [5, 50, 95], axis=0)
        columns = {
            "value": median,
            "error": self.draws.std(axis=0),
            "value_05": low,
            "value_95": high,
        }
        table = Table(
            {"parameter": list(self.parameters), **columns, "constrained": self.constrained}
        )
        for name in columns:
            table[name].format = ".3f"
        table.meta.update(
            model=self.name, sampler=str(self.diagnostics), seed=self.seed, warnings=self.warnings
        )
        return table

    def to_arviz(self) -> Any:
        """The draws of each parameter for ArviZ, or for corner, which reads the same."""
        return to_arviz(dict(zip(self.parameters, self.draws.T, strict=True)), self.diagnostics)

    def write(self, path: PathLike) -> None:
        """Save as FITS, for `xcore.read_result`."""
        settings = {
            key: getattr(self, key) for key in ("name", "quantity", "parameters", "census", "seed")
        }
        settings["diagnostics"] = asdict(self.diagnostics)
        settings["assumptions"] = self.assumptions.to_settings()
        Stored("parametric", settings, {"draws": self.draws, "bounds": self.bounds}).write(path)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        fields: dict[str, Any] = {**stored.settings, **stored.arrays}
        fields["parameters"] = tuple(fields["parameters"])
        fields["diagnostics"] = Diagnostics(**fields["diagnostics"])
        fields["assumptions"] = Assumptions.from_settings(fields["assumptions"])
        return cls(**fields)

    def __repr__(self) -> str:
        rows = [
            f"\n  {row['parameter']} = {row['value']:.3f} ± {row['error']:.3f}"
            + ("" if row["constrained"] else " (unconstrained)")
            for row in self.to_table()
        ]
        return f"<ParametricFit of {self.name}: {self.diagnostics}{''.join(rows)}>"


def fit_parametric(
    surveys: Any,
    model: Relation | str = "lade",
    *,
    assumptions: Assumptions | None = None,
    seed: int = 0,
    live_points: int = 200,
    jobs: int | None = None,
) -> ParametricFit:
    """Fit a model to the unbinned sources with UltraNest, under uniform priors.

    Parameters
    ----------
    model
        ``"lade"`` or ``"ldde"`` for the luminosity function, or ``"broken"`` for P(λ, z). Or a
        `Relation` with bounds that gives log φ from ``log_lx`` and ``z``, or log P from
        ``log_lambda`` and ``z``. What P leaves of 1 is put below λ = 10⁻⁶.

    The other arguments are those of `fit_accretion`.
    """
    relation = _relation(model)
    listed, bounds, rng = as_surveys(surveys), relation.box(), stream(seed, relation.name)
    if sum(map(len, listed)) > MAX_SOURCES:
        raise InputError(f"Parametric fits take up to {MAX_SOURCES:,} sources; use the binned fit.")
    assumptions = assumptions or Assumptions()
    population = Population(_fine_grid(relation, assumptions), assumptions)
    if population.grid.with_mass:
        with_masses(listed)
    with serial_blas(), ThreadPoolExecutor(jobs or usable_cores()) as threads:
        reach, galaxies = population.expected(listed)
        integrals = integrate(listed, population, rng, points=1024, jobs=jobs)
        constant = np.log(integrals.scales).sum() - galaxies.sum()
        likelihood = _Likelihood(
            relation,
            population.grid,
            integrals.means().astype(float),
            reach.sum(axis=0),
            constant,
            [AmplitudeIntegral(number) for number in galaxies if assumptions.fits_galaxies],
            threads,
        )
        run = nested_near(
            likelihood.ln_posterior,
            *_scout(likelihood.ln_posterior, relation, rng),
            rng,
            live_points=live_points,
        )
        posterior = replace(run, points=likelihood.parameters(run.points)).posterior(rng)
    densities = likelihood.densities(posterior.draws[:400])
    detections = reach @ densities[: population.grid.size].mean(axis=1)
    return ParametricFit(
        name=relation.name,
        quantity=population.grid.quantity,
        parameters=relation.parameters,
        bounds=bounds,
        draws=posterior.draws,
        diagnostics=posterior.diagnostics,
        census=take_census(
            listed, population, detections, galaxies, likelihood.amplitudes(densities, rng)
        ),
        assumptions=assumptions,
        seed=seed,
    )


def _relation(model: Relation | str) -> Relation:
    if isinstance(model, str) and model not in MODELS:
        raise InputError(f"model is {model!r}: choose one of {', '.join(MODELS)}.")
    relation = MODELS[model] if isinstance(model, str) else model
    if set(relation.inputs) not in ({"log_lx", "z"}, {"log_lambda", "z"}):
        raise InputError(f"{relation.name} must take z and either log_lx or log_lambda.")
    return relation


def _fine_grid(relation: Relation, assumptions: Assumptions) -> Grid:
    """Cells in which the model's central value is within about 0.01 dex of its mean."""
    grid = _WHOLE.refined()
    if "log_lx" in relation.inputs:
        return grid
    edges = np.array(LAMBDA_EDGES)
    edges = divided(edges, np.where(np.diff(edges) < 1, 4, 1))
    return replace(
        grid, quantity="log_lambda", edges=edges, mass_edges=np.array(assumptions.mass_range)
    )


@dataclass(frozen=True, eq=False)
class _Likelihood:
    """The linear likelihood of a model's values on thousands of cells, a few for each source.

    It is integrated over the amplitudes that are ``free``, which are every survey's or none.
    """

    relation: Relation
    grid: Grid
    integrals: Any
    reach: Floats
    constant: float
    free: list[AmplitudeIntegral]
    threads: Executor

    @cached_property
    def _galaxy_terms(self) -> list[tuple[Integers, Floats]]:
        """For each free amplitude: the sources that could be galaxies, and their terms."""
        terms = self.integrals[:, self.grid.size :].tocsc()
        parts = map(slice, terms.indptr[: len(self.free)], terms.indptr[1:])
        return [(terms.indices[part], terms.data[part, None]) for part in parts]

    def parameters(self, points: Floats) -> Floats:
        low, high = self.relation.box().T
        return low + (high - low) * expit(points)

    def densities(self, parameters: Floats) -> Floats:
        """As [cell, point], then 1 for each galaxy term. Not a density where P exceeds 1."""
        grid, out = self.grid, np.ones((self.integrals.shape[1], len(parameters)))
        z = (grid.z_edges[1:] + grid.z_edges[:-1])[:, None, None] / 2
        centres = (grid.edges[:-1] + grid.widths / 2)[:, None]
        cells = out[: grid.size].reshape(len(z), len(centres), -1)
        cells[:] = self.relation.function(*parameters.T, **{grid.quantity: centres, "z": z})
        np.exp(np.log(10) * cells, out=cells)
        if grid.with_mass:
            cells[:, 0] = ((1 - grid.widths[1:] @ cells[:, 1:]) / grid.widths[0]).clip(min=0)
        return out

    def ln_posterior(self, points: Floats) -> Floats:
        """Over the logits of the parameters' places between their bounds."""
        ln_prior = -(np.logaddexp(0, points) + np.logaddexp(0, -points)).sum(axis=1)
        batches = np.array_split(self.parameters(points), -(-len(points) // _BATCH))
        return ln_prior + np.concatenate(list(self.threads.map(self._ln_likelihood, batches)))

    def _ln_likelihood(self, parameters: Floats) -> Floats:
        densities = self.densities(parameters)
        sums = self.integrals @ densities + 1e-300
        value = np.log(sums).sum(axis=0) - self.reach @ densities[: self.grid.size] + self.constant
        for integral, (rows, terms) in zip(self.free, self._galaxy_terms, strict=True):
            value += integral.ln_ratio(terms / sums[rows])
        return value

    def amplitudes(self, densities: Floats, rng: np.random.Generator) -> Floats:
        """As [point, survey]: a draw of each amplitude, given the `densities`."""
        sums, draws = self.integrals @ densities + 1e-300, densities[self.grid.size :].T.copy()
        for survey, (rows, terms) in enumerate(self._galaxy_terms):
            draws[:, survey] = self.free[survey].draws(terms / sums[rows], rng)
        return draws


def _scout(
    ln_posterior: LnDensity, relation: Relation, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Roughly the posterior's mean and covariance, from walkers that cool from a broad start.

    They move by differential evolution (ter Braak 2006).
    """
    low, high = relation.box().T
    start = logit(((np.array(relation.values) - low) / (high - low)).clip(0.05, 0.95))
    points = start + 0.5 * rng.standard_normal((_WALKERS, len(start)))
    values, kept = ln_posterior(points), []
    cooling = np.geomspace(300, 1, _GENERATIONS // 2)
    for generation in range(_GENERATIONS):
        temperature = cooling[min(generation, len(cooling) - 1)]
        jumps = points[rng.permutation(_WALKERS)] - points[rng.permutation(_WALKERS)]
        trials = points + jumps * rng.uniform(0.1, 0.7, (_WALKERS, 1))
        trial_values = ln_posterior(trials)
        moved = trial_values - values > temperature * np.log(rng.random(_WALKERS))
        points[moved], values[moved] = trials[moved], trial_values[moved]
        if generation <= len(cooling) and generation % 10 == 0:
            order = np.argsort(values)  # walkers left on a lesser peak join the better ones
            worst, best = order[: _WALKERS // 8], rng.choice(order[_WALKERS // 2 :], _WALKERS // 8)
            points[worst], values[worst] = points[best], values[best]
        if generation > 0.6 * _GENERATIONS:
            kept.append(points.copy())
    sample = np.concatenate(kept)
    return sample.mean(axis=0), np.atleast_2d(np.cov(sample.T))
