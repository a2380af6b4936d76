"""A distribution as a mixture of Gamma components, fitted to counts (A17 Appendix B)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.answers.estimate import LEVELS, Estimate, quantiles
from xcore.answers.fit import named_parameters
from xcore.answers.guarded import GuardedFit
from xcore.answers.status import Doubt, free_of
from xcore.arrays import Booleans, Floats
from xcore.data.assumptions import Assumptions
from xcore.errors import InputError
from xcore.galaxies.individuals import galaxy_posteriors
from xcore.galaxies.marginal import Marginal
from xcore.galaxies.peaks.peak import FEWEST_GALAXIES
from xcore.inference.executors import serial_blas
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.model import Model, build
from xcore.inference.posterior import Posterior
from xcore.inference.sampling import Sampler, check_sampling, sample_posterior
from xcore.inference.seeds import stream
from xcore.io.store import Stored
from xcore.models.mixture import smooth_mixture
from xcore.physics.components import Grid
from xcore.physics.quantities import checked
from xcore.response.counts.absorber import Classes
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.grid import check_holds, suitable_grid
from xcore.response.counts.resolved import ResolvedApertures
from xcore.response.counts.sky import Sky

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True)
class Method:
    """The options of a mixture fit.

    Attributes
    ----------
    grid
        log L_j of the first and last component. By default A17's 38 to 45, extended up to the
        brightest source and down to what the data can see. An explicit one is kept as it is.
    alpha
        The components' Gamma shape. At 3, each is 0.27 dex wide.
    smoothness
        σ of A17 eq. 22: the typical step, in dex, between neighbouring weights.
    sampler
        ``"hmc"``, or ``"ultranest"``, which is slower and also gives the evidence. So does
        ``"importance"``, which suits a model of a few parameters.
    ess
        The effective sample size that HMC runs to. From 400 up, R-hat must be under 1.01; that
        limit rises to 1.04 at 100.
    """

    grid: tuple[float, float] | None = None
    alpha: float = 3.0
    smoothness: float = 0.3
    sampler: Sampler = "hmc"
    ess: float = 400

    def __post_init__(self) -> None:
        if not 0.01 <= self.smoothness <= 3:
            raise InputError(f"smoothness is {self.smoothness}: give 0.01 to 3 dex; A17 use 0.3.")
        check_sampling(self.sampler, self.ess)
        if self.grid is not None:
            if np.shape(self.grid) != (2,):
                raise InputError(f"grid is {self.grid}: give its two ends, as (38, 45).")
            Grid.spanning(*self.grid, self.alpha)
            object.__setattr__(self, "grid", (float(self.grid[0]), float(self.grid[1])))

    def grid_for(self, apertures: Apertures, default: tuple[float, float]) -> Grid:
        if self.grid is None:
            return suitable_grid(apertures, default, self.alpha)
        grid = Grid.spanning(*self.grid, self.alpha)
        check_holds(grid, apertures)
        return grid

    def marginal(
        self,
        apertures: Apertures,
        grid: Grid,
        rng: np.random.Generator,
        threads: int | None = 1,
        classes: Classes | None = None,
    ) -> Marginal:
        """What samples a model of these counts, whose θ may be divided into ``classes`` of N_H."""

        def likelihood(data: Any, slopes: Floats | None) -> LinearLikelihood:
            if classes:
                return data.class_likelihood(grid.log_scales, grid.alpha, classes, threads, slopes)
            return data.likelihood(grid.log_scales, grid.alpha, threads, slopes)

        sample = partial(
            sample_posterior, rng=rng, sampler=self.sampler, ess=self.ess, threads=threads
        )
        return Marginal(apertures, likelihood, sample)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixtureFit(GuardedFit):
    """The posterior of a distribution, whose ``draws`` are the components' `weights`.

    Attributes
    ----------
    log_scales
        log L_j of the components.
    apertures
        The data that were fitted, with their backgrounds at the scales that the fit found.
    places
        Each galaxy's z and log M, as two rows, for the trends within the sample.
    """

    QUANTITY: ClassVar[str]
    DEFAULT_GRID: ClassVar[tuple[float, float]]

    log_scales: Floats
    method: Method
    seed: int
    apertures: Apertures
    places: Floats | None = None

    @classmethod
    def of(
        cls,
        apertures: Apertures,
        method: Method,
        seed: int,
        threads: int | None = 1,
        model: type[Model] | None = None,
        **fields: Any,
    ) -> Self:
        """Fit ``apertures``, by default with A17's smooth mixture."""
        grid = method.grid_for(apertures, cls.DEFAULT_GRID)
        size = len(grid.log_scales)
        built = smooth_mixture(size, method.smoothness) if model is None else build(model, grid)
        if model is not None:
            summing_to_one(built.check(size)[None], built)
        rng, places = stream(seed, "fit"), fields.get("places") if model is None else None
        posterior, own = cls._sample(apertures, grid, method, built, rng, threads, places)
        if model is not None:
            fields |= named_parameters(built, posterior.draws)
        return cls(
            log_scales=grid.log_scales,
            diagnostics=posterior.diagnostics,
            method=method,
            seed=seed,
            **fields | own,
        )

    @classmethod
    def _sample(
        cls,
        apertures: Apertures,
        grid: Grid,
        method: Method,
        model: Model,
        rng: np.random.Generator,
        threads: int | None,
        places: Floats | None,
    ) -> tuple[Posterior, dict[str, Any]]:
        """The posterior of the model's parameters, and the fields that follow from it."""
        posterior = (sample := method.marginal(apertures, grid, rng, threads))(model)
        draws = summing_to_one(model.theta(posterior.draws), model)
        return posterior, {"draws": draws, "apertures": sample.apertures}

    @property
    def weights(self) -> Floats:
        """Equally weighted draws × components: the A_j of A17 eq. 19."""
        return self.draws

    @property
    def grid(self) -> Grid:
        return Grid(self.log_scales, self.method.alpha)

    @property
    def n_galaxies(self) -> int:
        return len(self.apertures)

    def density(self, log_values: ArrayLike) -> Estimate:
        """The probability per dex (A17 eq. 16) at each log L_X, or each log λ."""
        return self._estimate("p", self.grid.densities, log_values)

    def fraction_above(self, log_value: ArrayLike) -> Estimate:
        """The fraction of galaxies above each log L_X, or each log λ."""
        return self._estimate("above", self.grid.shares_above, log_value)

    def band(self, log_values: ArrayLike, level: float = 0.9) -> Floats:
        """The lower edge, median and upper edge of the density's central interval."""
        densities = self._told(self._sum(self.grid.densities(checked(self.QUANTITY, log_values))))
        return quantiles(densities, [(1 - level) / 2, 0.5, (1 + level) / 2])

    def _sum(self, by_component: Floats) -> Floats:
        return np.tensordot(self.draws, by_component, axes=1)

    def _estimate(
        self, name: str, by_component: Callable[[Floats], Floats], given: ArrayLike
    ) -> Estimate:
        x = checked(self.QUANTITY, given)
        above = quantiles(self._sum(self.grid.shares_above(x)), [0.5])[0] * self.n_galaxies
        few = Doubt("unconstrained", "under three galaxies lie above it", above < 3)
        axes: tuple[dict[str, np.ndarray], ...] = tuple(
            {"index": np.arange(length)} for length in x.shape
        )
        axes = ({self.QUANTITY: x},) if x.ndim == 1 else axes
        doubts = (*self.doubts, *self._out_of_reach(x), few)
        return Estimate(name, None, axes, self._told(self._sum(by_component(x))), doubts)

    @abstractmethod
    def _out_of_reach(self, log_values: Floats) -> tuple[Doubt, ...]:
        """Why values are too faint for the counts, and not the prior, to set the density."""

    def informed(self, log_values: ArrayLike) -> Booleans:
        """Which values are bright enough for the counts, not the prior, to set the density."""
        x = checked(self.QUANTITY, log_values)
        return free_of(self._out_of_reach(x), x.shape)

    @abstractmethod
    def agn_threshold(self) -> float:
        """The log value above which `per_galaxy` counts a component as AGN."""

    def _parameter(self, index: int) -> Estimate:
        estimate, fewest = super()._parameter(index), FEWEST_GALAXIES
        few = Doubt("too_few", f"under {fewest} galaxies", self.n_galaxies < fewest)
        return replace(estimate, draws=self._told(estimate.draws), doubts=(few, *estimate.doubts))

    def _named_draws(self) -> dict[str, Floats]:
        return super()._named_draws() or {"weights": self.draws}

    def to_table(self) -> Table:
        """The distribution in steps of 0.2 dex, with its 5, 50 and 95 % points.

        ``p_05`` and so on are the `density`, and ``above_05`` the `fraction_above`. Quote only the
        rows that are ``constrained``; ``status`` says why the others are not.
        """
        values = self.log_scales[self.log_scales > self.grid.sink_edge]
        density, table = self.density(values).to_table(), self.fraction_above(values).to_table()
        names = [f"p_{level}" for level in LEVELS]
        table.add_columns([density[name] for name in names], [1] * 3, names)
        table.meta = {"n_galaxies": self.n_galaxies, "seed": self.seed, **self.assumptions}
        return table

    def per_galaxy(self, agn_above: float | None = None) -> Table:
        """Each galaxy's posterior under the fitted population, in the order they were fitted.

        The columns are the mean and standard deviation of its log value, and ``p_agn``: the chance
        that it belongs to a component that peaks above ``agn_above``, by default `agn_threshold`.
        """
        given = self.agn_threshold() if agn_above is None else agn_above
        threshold = float(checked(self.QUANTITY, given, "agn_above"))
        with serial_blas():
            mean, error, chance, more = self._galaxy_posteriors(threshold)
        columns = {self.QUANTITY: mean, f"{self.QUANTITY}_err": error, "p_agn": chance}
        return Table(columns | {"agn_above": np.full(self.n_galaxies, threshold)} | more)

    def _galaxy_posteriors(self, threshold: float) -> tuple[Floats, Floats, Floats, dict]:
        mean, error, chance = galaxy_posteriors(self.apertures, self.grid, self.draws, threshold)
        return mean, error, chance, {}

    def drawn_values(self, step: float = 0.1) -> Floats:
        """Where a figure evaluates the density.

        The lowest component holds all that is too faint to see, and would look like a peak. So
        they start where it gives less than a fifth of the density.
        """
        x = np.arange(self.grid.sink_edge - 0.2, self.grid.log_peaks[-1] + 0.3, step).round(3)
        parts = np.median(self.draws[:200], axis=0)[:, None] * self.grid.densities(x)
        return x[np.argmax(parts[0] < 0.2 * parts.sum(axis=0)) :]

    @property
    def drawn_range(self) -> tuple[float, float]:
        """The ends of a figure's axis."""
        return self.grid.sink_edge - 0.5, float(self.grid.log_peaks[-1]) + 0.2

    def draw(self, ax: Any, x: Floats, label: str, colour: Any) -> None:
        """The density alone: solid where it is measured, and otherwise dotted."""
        from xcore.plots import distributions, marks

        density = self.unchecked().density(x)
        band = distributions.log(density.band.clip(min=1e-30))
        marks.band(ax, x, band, density.status, label, colour)
        marks.stamp(ax, [doubt.status for doubt in self.doubts])

    @abstractmethod
    def draw_context(self, ax: Any, x: Floats) -> None:
        """What a figure shows beside the density."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the density with its 90 % band, dotted where the counts do not set it."""
        from xcore.plots import distributions, marks, style

        ax, x = style.axes_or_new(ax), self.drawn_values()
        self.draw(ax, x, "fit, with 90 % band", style.next_colour(ax))
        self.draw_context(ax, x)
        ax.set(xlim=self.drawn_range, ylim=distributions.RANGE)
        ax.set(xlabel=style.LABELS[self.QUANTITY], ylabel=style.DENSITY)
        marks.legend(ax, loc="upper right")
        return ax

    def to_stored(self, **replaced: Any) -> Stored:
        sky = {"sky": asdict(self.apertures.sky)} if self.apertures.sky else {}
        data = Stored(self.KIND, sky, self.apertures.columns())
        own = {"draws": None, "weights": self.draws, "apertures": None, "data": data}
        own["places"] = None
        return super().to_stored(**own | replaced)

    @classmethod
    def from_stored(cls, stored: Stored, **replaced: Any) -> Self:
        data: dict[str, Any] = stored.part("data").arrays
        if sky := stored.part("data").settings.get("sky"):
            data["sky"] = Sky(**sky)
        if resolved := data.keys() & {"log_mass", "observations", "crowding"}:
            data["assumptions"] = Assumptions.from_settings(stored.settings["assumptions"])
        return super().from_stored(
            stored,
            draws=stored.arrays["weights"],
            method=Method(**stored.settings["method"]),
            apertures=(ResolvedApertures if resolved else Apertures)(**data),
            **replaced,
        )


def summing_to_one(weights: Floats, model: Model) -> Floats:
    if not np.abs(weights.sum(axis=1) - 1).max() < 1e-5:
        raise InputError(
            f"{type(model).__name__}.theta must give each component's share of the galaxies, so "
            "divide each row by its sum. The first component holds those that are too faint to see."
        )
    return weights
