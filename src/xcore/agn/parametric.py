"""Parametric luminosity functions and accretion-rate distributions, with their evidence."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.agn.accretion import with_masses
from xcore.agn.census import take_census
from xcore.agn.cuts import cut_warnings
from xcore.agn.fitting import allowing_for_absorption
from xcore.agn.obscured.tilts import Moves, Tilts
from xcore.agn.survey_fit import SurveyFit
from xcore.agn.within.masses import Slices, mass_function_errors
from xcore.agn.within.regression import DRAWS
from xcore.agn.within.smooth import Smooth
from xcore.answers.estimate import Estimate
from xcore.answers.status import Doubt, near_bounds
from xcore.arrays import Booleans, Floats
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.config import SurveysLike, as_surveys
from xcore.data.surveys.survey import Survey
from xcore.errors import InputError
from xcore.inference.executors import serial_blas
from xcore.inference.model import joined
from xcore.inference.moves import moved_parameters
from xcore.inference.sampling import Sampler, check_sampling, sample_posterior
from xcore.inference.seeds import stream
from xcore.models.amplitudes import galaxy_amplitudes
from xcore.models.laws import Law
from xcore.physics.cells import LAMBDA_EDGES, LX_RANGE, Z_EDGES, CellGrid, divided
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW, LADE, LDDE
from xcore.physics.quantities import checked
from xcore.physics.relations import Relation
from xcore.response.sources.expected import Population

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MODELS = {"lade": LADE, "ldde": LDDE, "broken": BROKEN_POWER_LAW}
MAX_SOURCES = 500_000  # about 3 kB each
_SLICES = 4  # of the fine redshifts, that are taken as one when draws move with their N_H
_WHOLE = CellGrid(quantity="log_lx", edges=np.array(LX_RANGE), z_edges=np.array(Z_EDGES))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ParametricFit(SurveyFit):
    """The posterior of the parameters of a model called ``name``.

    ``ln_evidence`` compares models of one ``quantity`` that were fitted to the same surveys.

    Attributes
    ----------
    quantity
        ``"log_lx"`` for a luminosity function, or ``"log_lambda"`` for P(λ, z).
    draws : ndarray, shape (draws, parameters)
    bounds : ndarray, shape (parameters, 2)
        Of the uniform prior.
    """

    KIND = "parametric"

    name: str
    quantity: str
    bounds: Floats
    seed: int

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        cut = cut_warnings(self.census, _WHOLE, self.assumptions)
        return super().doubts + (Doubt("incomplete", "a catalogue has been cut"),) * bool(cut)

    def _parameter(self, index: int) -> Estimate:
        doubt = near_bounds(self.draws[:, index], self.bounds[index])
        return replace(super()._parameter(index), doubts=(*self.doubts, doubt))

    @property
    def constrained(self) -> Booleans:
        """Parameters whose 90 % interval stays clear of the outer 5 % of their prior."""
        return np.array([self[name].constrained for name in self.parameters])

    @property
    def warnings(self) -> list[str]:
        """Reasons to distrust the fit, each with its remedy."""
        return self._warnings(_WHOLE, "Use more live points, or narrower bounds.")

    def log_density(self, x: ArrayLike, z: ArrayLike, model: Relation | None = None) -> Floats:
        """Draws of log φ (Mpc⁻³ dex⁻¹) or log P (dex⁻¹) at log L_X or log λ = ``x``.

        They have the shape (draws, ...) of ``x`` and ``z`` together. A ``model`` of your own must
        be passed again.
        """
        model = model or next((m for m in MODELS.values() if m.name == self.name), None)
        if model is None or model.parameters != self.parameters:
            raise InputError(f"Only the draws of {self.name!r} are kept: pass it as model=.")
        x, z = np.broadcast_arrays(checked(self.quantity, x, "x"), checked("z", z))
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
        table["status"] = [self[name].status for name in self.parameters]
        for name in columns:
            table[name].format = ".3f"
        table.meta.update(
            model=self.name, sampler=str(self.diagnostics), seed=self.seed, warnings=self.warnings
        )
        table.meta.update(self.assumptions.cosmology.recorded() | self._absorption())
        return table

    def plot(
        self,
        ax: Axes | None = None,
        *,
        z: ArrayLike = (0.25, 0.75, 1.5, 3.0),
        model: Relation | None = None,
    ) -> Axes:
        """Draw the median and 90 % band at each ``z``. ``model`` is as in `log_density`."""
        of_lambda, z = self.quantity == "log_lambda", np.array(z, float, ndmin=1)
        x = np.linspace(-4.0, 1.0, 80) if of_lambda else np.linspace(41.0, 46.0, 80)
        name, unit = ("p", "1 / dex") if of_lambda else ("phi", "1 / (dex Mpc3)")
        draws = 10 ** self.log_density(x, z[:, None], model)
        return Estimate(name, unit, ({"z": z}, {self.quantity: x}), draws, self.doubts).plot(ax)

    def __repr__(self) -> str:
        rows = [
            f"\n  {row['parameter']} = {row['value']:.3f} ± {row['error']:.3f}"
            + ("" if row["constrained"] else " (unconstrained)")
            for row in self.to_table()
        ]
        return f"<ParametricFit of {self.name}: {self.diagnostics}{''.join(rows)}>"


def fit_parametric(
    surveys: SurveysLike,
    model: Relation | str = "lade",
    *,
    assumptions: Assumptions | None = None,
    mass_trend: bool = True,
    cosmic_variance: bool = True,
    seed: int = 0,
    sampler: Sampler | None = None,
    ess: float = 1000,
    live_points: int | None = None,
    jobs: int | None = None,
) -> ParametricFit:
    """Fit a law to the unbinned sources, under uniform priors, and give its evidence.

    Parameters
    ----------
    model
        ``"lade"`` or ``"ldde"`` for the luminosity function, or ``"broken"`` for P(λ, z). Or a
        `Relation` with bounds that gives log φ from ``log_lx`` and ``z``, or log P from
        ``log_lambda`` and ``z``. What P leaves of 1 is put below λ = 10⁻⁶.
    sampler
        By default ``"importance"``, which hands over to UltraNest if it does not converge.
        ``"ultranest"`` is the default if ``live_points`` is given. ``"hmc"`` gives no evidence.
    ess, live_points
        The effective sample size to run to, and UltraNest's live points: 200 unless given.
    surveys, assumptions, mass_trend, cosmic_variance, seed, jobs
        As in `fit_accretion`. With a trend, a law of λ is that at log M = 10.5.

    Returns
    -------
    ParametricFit
        The draws of the parameters, and ``ln_evidence``.

    Examples
    --------
    >>> surveys = xcore.simulate_surveys(scale=0.4, absorption="ueda14").surveys()
    >>> fit = xcore.fit_parametric(surveys, "broken")
    >>> fit["gamma1"].status
    'measured'
    """
    sampler = sampler or ("importance" if live_points is None else "ultranest")
    live_points = 200 if live_points is None else live_points
    check_sampling(sampler, ess, live_points)
    relation, listed = _relation(model), as_surveys(surveys, assumptions)
    if sum(map(len, listed)) > MAX_SOURCES:
        raise InputError(f"Parametric fits take up to {MAX_SOURCES:,} sources; use the binned fit.")
    assumptions, rng = Assumptions.of(assumptions), stream(seed, relation.name)
    population = Population(_fine_grid(relation, assumptions), assumptions)
    law = Law(relation, population.grid)
    law.check(population.grid.size)
    if population.grid.with_mass:
        with_masses(listed)
    with serial_blas():
        listed, population, tilts = allowing_for_absorption(listed, population, seed, jobs)
        smooth = Smooth.fit(
            listed, population, rng, 1024, jobs, trend=mass_trend, clustered=cosmic_variance
        )
        sources = smooth.sources
        whole = joined(galaxy_amplitudes(sources.free), law)
        posterior = sample_posterior(
            sources.likelihood(jobs),
            whole,
            rng,
            sampler=sampler,
            ess=ess,
            live_points=live_points,
            threads=jobs,
        )
    theta = whole.theta(posterior.draws[:: len(posterior.draws) // 200])
    detections = sources.reach.sum(axis=0) * sources.split(theta)[0].mean(axis=0)
    draws = posterior.draws[:, sources.free :]
    draws, moves = _moved(law, draws, detections, smooth.gains, tilts, listed, population, rng)
    return ParametricFit(
        name=relation.name,
        quantity=population.grid.quantity,
        parameters=relation.parameters,
        bounds=relation.box(),
        draws=draws,
        **(moves.drawn if moves else {}),
        two_band_sources=tilts.sources if tilts else None,
        diagnostics=posterior.diagnostics,
        census=take_census(listed, population, sources, theta),
        assumptions=assumptions,
        seed=seed,
    )


def _moved(
    law: Law,
    draws: Floats,
    detections: Floats,
    gains: Floats,
    tilts: Tilts | None,
    surveys: list[Survey],
    population: Population,
    rng: np.random.Generator,
) -> tuple[Floats, Moves | None]:
    """The draws under `Smooth.gains`, tilts and errors of ψ of their own. A few redshifts serve."""
    grid = population.grid
    firsts = np.arange(0, grid.shape[0], _SLICES)
    law = Law(law.relation, replace(grid, z_edges=grid.z_edges[np.append(firsts, -1)]))
    density = law.theta(draws[:50]).mean(axis=0).reshape(law.grid.shape) / grid.widths
    by_cell = np.add.reduceat(detections.reshape(grid.shape), firsts).ravel()
    gained = np.add.reduceat((gains * detections).reshape(-1, *grid.shape), firsts, axis=1)
    # A mean of logarithms would be biased where few sources make the gains scatter widely.
    changes = 1 - (gained.reshape(DRAWS, -1) + 1e-200) / (by_cell + 1e-200)
    if grid.with_mass:
        units = mass_function_errors(len(firsts), rng)
        slices = Slices.of(law.grid, population.assumptions)
        changes -= slices.cell_errors(units).repeat(grid.shape[2], axis=1)
    changes, moves = changes[rng.integers(DRAWS, size=len(draws))], None
    with serial_blas():
        if tilts:
            coarse = replace(population, grid=law.grid)
            moves = Moves.of(tilts, surveys, coarse, density, len(draws), rng)
            changes += moves.terms @ moves.ln_factors
        return moved_parameters(law, draws, changes, by_cell), moves


def _relation(model: Relation | str) -> Relation:
    if not (isinstance(model, Relation) or model in list(MODELS)):
        raise InputError(f"model is {model!r}: give a Relation, or one of {', '.join(MODELS)}.")
    relation = MODELS[model] if isinstance(model, str) else model
    if set(relation.inputs) not in ({"log_lx", "z"}, {"log_lambda", "z"}):
        raise InputError(f"{relation.name} must take z and either log_lx or log_lambda.")
    return relation


def _fine_grid(relation: Relation, assumptions: Assumptions) -> CellGrid:
    """Cells in which the model's central value is within about 0.01 dex of its mean."""
    grid = _WHOLE.refined()
    if "log_lx" in relation.inputs:
        return grid
    edges = np.array(LAMBDA_EDGES)
    edges = divided(edges, np.where(np.diff(edges) < 1, 4, 1))
    return replace(
        grid, quantity="log_lambda", edges=edges, mass_edges=np.array(assumptions.mass_range)
    )
