"""A distribution as a mixture of Gamma components, fitted to counts (A17 Appendix B)."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.arrays import Booleans, Floats
from xcore.data.assumptions import Assumptions
from xcore.errors import InputError
from xcore.galaxies.grid import Grid
from xcore.galaxies.individuals import galaxy_posteriors
from xcore.inference.executors import serial_blas
from xcore.inference.posterior import Diagnostics, Posterior, Sampled, to_arviz
from xcore.inference.sampling import Sampler, check_sampling, sample_posterior
from xcore.inference.seeds import stream
from xcore.io.files import PathLike
from xcore.io.result import Result
from xcore.io.store import Stored
from xcore.models.mixture import smooth_mixture
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.bolometric import MarconiApertures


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
        ``"hmc"``, or ``"ultranest"``, which is slower and also gives the evidence.
    ess
        The effective sample size that HMC runs to.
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
            return Grid.suiting(apertures, default, self.alpha)
        grid = Grid.spanning(*self.grid, self.alpha)
        grid.check_holds(apertures)
        return grid

    def sample(
        self,
        apertures: Apertures,
        grid: Grid,
        rng: np.random.Generator,
        start: Floats | None = None,
        threads: int | None = 1,
    ) -> Posterior:
        likelihood = apertures.likelihood(grid.log_scales, grid.alpha, threads)
        model = smooth_mixture(likelihood.size, self.smoothness, start)
        posterior = sample_posterior(likelihood, model, rng, sampler=self.sampler, ess=self.ess)
        return Posterior(model.theta(posterior.draws), posterior.diagnostics)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixtureFit(Sampled, Result):
    """The posterior of a distribution.

    Attributes
    ----------
    weights
        Equally weighted draws × components: the A_j of A17 eq. 19.
    log_scales
        log L_j of the components.
    assumptions
        Those that turned the fitted quantity into counts.
    apertures
        The data that were fitted.
    """

    KIND: ClassVar[str]
    QUANTITY: ClassVar[str]
    DEFAULT_GRID: ClassVar[tuple[float, float]]

    weights: Floats
    log_scales: Floats
    diagnostics: Diagnostics
    method: Method
    seed: int
    assumptions: Assumptions
    apertures: Apertures

    @classmethod
    def of(
        cls, apertures: Apertures, method: Method, seed: int, threads: int | None = 1, **fields: Any
    ) -> Self:
        """Fit ``apertures``."""
        grid = method.grid_for(apertures, cls.DEFAULT_GRID)
        posterior = method.sample(apertures, grid, stream(seed, "fit"), None, threads)
        return cls(
            weights=posterior.draws,
            log_scales=grid.log_scales,
            diagnostics=posterior.diagnostics,
            method=method,
            seed=seed,
            apertures=apertures,
            **fields,
        )

    @property
    def grid(self) -> Grid:
        return Grid(self.log_scales, self.method.alpha)

    @property
    def n_galaxies(self) -> int:
        return len(self.apertures)

    def density(self, log_values: ArrayLike) -> Floats:
        """The probability per dex (A17 eq. 16): one row per draw."""
        return np.tensordot(self.weights, self.grid.densities(log_values), axes=1)

    def band(self, log_values: ArrayLike, level: float = 0.9) -> Floats:
        """The lower edge, median and upper edge of the density's central interval."""
        return np.quantile(
            self.density(log_values), [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0
        )

    def fraction_above(self, log_value: ArrayLike) -> Floats:
        """The fraction of galaxies above a value: one number per draw."""
        return np.tensordot(self.weights, self.grid.shares_above(log_value), axes=1)

    @abstractmethod
    def informed(self, log_values: Floats) -> Booleans:
        """Which values are bright enough for the counts, not the prior, to set the density."""

    @abstractmethod
    def agn_threshold(self) -> float:
        """The log value above which `per_galaxy` counts a component as AGN."""

    @property
    def usable(self) -> bool:
        """Whether the fit describes its sample, so that its numbers may be quoted."""
        return self.converged

    def to_table(self) -> Table:
        """The distribution in steps of 0.2 dex, with its 5, 50 and 95 % points.

        ``p_05`` and so on are the probability per dex, and ``above_05`` the fraction of galaxies
        above the value. Quote only rows that are ``constrained``: `informed`, with three or
        more galaxies above them.
        """
        values = self.log_scales[self.log_scales > self.grid.sink_edge]
        above = np.percentile(self.fraction_above(values), [5, 50, 95], axis=0)
        columns: dict[str, Any] = {self.QUANTITY: values}
        for name, levels in [("p", self.band(values)), ("above", above)]:
            columns |= dict(zip((f"{name}_05", f"{name}_50", f"{name}_95"), levels, strict=True))
        reached = self.informed(values) & (above[1] * self.n_galaxies >= 3)
        columns["constrained"] = reached & self.usable
        meta = {"n_galaxies": self.n_galaxies, "seed": self.seed, **self.assumptions}
        return Table(columns, meta=meta)

    def per_galaxy(self, agn_above: float | None = None) -> Table:
        """Each galaxy's posterior under the fitted population, in the order they were fitted.

        The columns are the mean and standard deviation of its log value, and ``p_agn``: the chance
        that it belongs to a component that peaks above ``agn_above``, by default `agn_threshold`.
        """
        threshold = self.agn_threshold() if agn_above is None else agn_above
        with serial_blas():
            columns = galaxy_posteriors(self.apertures, self.grid, self.weights, threshold)
        names = [self.QUANTITY, f"{self.QUANTITY}_err", "p_agn", "agn_above"]
        return Table([*columns, np.full(self.n_galaxies, threshold)], names=names)

    def to_arviz(self) -> Any:
        """The draws of ``weights`` for ArviZ, or for corner, which reads the same."""
        return to_arviz({"weights": self.weights}, self.diagnostics)

    def write(self, path: PathLike) -> None:
        """Save as FITS, for `xcore.read_result`."""
        self.to_stored().write(path)

    def to_stored(self) -> Stored:
        settings = {
            "diagnostics": asdict(self.diagnostics),
            "method": asdict(self.method),
            "seed": self.seed,
            "assumptions": self.assumptions.to_settings(),
        }
        arrays = {"weights": self.weights, "log_scales": self.log_scales}
        data = Stored(self.KIND, {}, self.apertures.columns())
        return Stored(self.KIND, settings, arrays).including("data", data)

    @classmethod
    def from_stored(cls, stored: Stored, **fields: Any) -> Self:
        data = stored.part("data").arrays
        return cls(
            weights=stored.arrays["weights"],
            log_scales=stored.arrays["log_scales"],
            diagnostics=Diagnostics(**stored.settings["diagnostics"]),
            method=Method(**stored.settings["method"]),
            seed=stored.settings["seed"],
            assumptions=Assumptions.from_settings(stored.settings["assumptions"]),
            apertures=(MarconiApertures if "log_mass" in data else Apertures)(**data),
            **fields,
        )
