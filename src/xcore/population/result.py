"""What follows from a fitted population."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.answers.estimate import Estimate
from xcore.answers.status import Doubt
from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import GalaxiesLike, as_galaxies
from xcore.errors import InputError
from xcore.galaxies.unbinned.predictive import PredictiveCheck
from xcore.inference.seeds import stream
from xcore.io.files import PathLike
from xcore.io.store import Stored
from xcore.models.surface import GROUPS, Surface
from xcore.physics.accretion import DUTY_THRESHOLD, AccretionRate
from xcore.physics.gas.columns import OBSCURED, THICK
from xcore.physics.published.mass_functions import MassFunction
from xcore.physics.quantities import checked
from xcore.physics.relations import SFR_SEQUENCE_A17
from xcore.population import members, tables
from xcore.population.cells import Census
from xcore.population.effects import Effect
from xcore.population.values import By, SurfaceFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Bolometric = Literal["constant", "marconi"] | None
_MASS_STEP = 0.125


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PopulationFit(SurfaceFit):
    """The posterior of p(log λ, N_H | mass, z, further columns), from `fit_population`.

    The methods' arguments broadcast together. ``by`` gives values of the further columns, as
    ``{"kind": "merger"}``; one that is left out is as the galaxies have it at that mass and
    redshift. Rates and luminosities are intrinsic, and of Compton-thin AGN.

    Attributes
    ----------
    sizes
        How much the surface was found to bend; see `smoothness`.
    check
        The counts against replicas from the fit, unless that was turned off.
    """

    KIND = "population"

    sizes: Floats
    seed: int
    left_out: dict[str, int]
    check: PredictiveCheck | None = None

    def __repr__(self) -> str:
        counts = {"galaxies": self.n_galaxies, "sources with hosts": self.census.sources.sum()}
        data = " and ".join(f"{count:,.0f} {name}" for name, count in counts.items() if count)
        return f"<population of {data}: {self.diagnostics}>"

    @property
    def n_galaxies(self) -> int:
        return int(self.census.galaxies.sum())

    @property
    def smoothness(self) -> dict[str, float]:
        """The typical size, in ln odds, of each kind of bend."""
        return dict(zip(GROUPS, self.sizes.tolist(), strict=True))

    def density(
        self, log_lambda: ArrayLike, log_mass: ArrayLike, z: ArrayLike, by: By = None
    ) -> Estimate:
        """p(log λ), per dex."""
        at, by, shape = self.places(by, log_lambda=log_lambda, log_mass=log_mass, z=z)
        parts = self.surface.grid.densities(at["log_lambda"]).T
        return self._linear("p", parts, at, by, shape, faintest=at["log_lambda"])

    def duty_cycle(
        self,
        log_mass: ArrayLike,
        z: ArrayLike,
        by: By = None,
        *,
        threshold: float = DUTY_THRESHOLD,
        log_lx: float | None = None,
        with_thick: bool = False,
    ) -> Estimate:
        """The fraction of galaxies with λ above ``threshold``, or with L_X above ``log_lx``.

        ``with_thick`` adds the Compton-thick AGN, whose number is assumed and not measured.
        """
        at, by, shape = self.places(by, log_mass=log_mass, z=z)
        edge = self._edge(at["log_mass"], threshold, log_lx)
        parts = self.surface.grid.shares_above(edge).T
        if not with_thick:
            return self._linear("duty", parts, at, by, shape, faintest=edge)
        draws, covered = self._by_class(parts, at, by)
        doubts = self._too_faint(edge, at, shape) + self._without_agn(by, shape)
        return self.estimate(
            "duty_with_thick", draws.sum(axis=2), covered, at | by, shape, doubts=doubts
        )

    def obscured_fraction(
        self, log_mass: ArrayLike, z: ArrayLike, by: By = None, *, threshold: float = DUTY_THRESHOLD
    ) -> Estimate:
        """The share of the Compton-thin AGN above λ = ``threshold`` that have log N_H above 22."""
        at, by, shape = self.places(by, log_mass=log_mass, z=z)
        parts = self.surface.grid.shares_above(self._edge(at["log_mass"], threshold, None)).T
        draws, covered = self._by_class(parts, at, by)
        share = draws[..., OBSCURED].sum(axis=2) / draws[..., :THICK].sum(axis=2)
        assumed = Doubt("unconstrained", "only two bands can measure N_H", not self.surface.tilting)
        doubts = (assumed, *self._without_agn(by, shape))
        return self.estimate("obscured", share, covered, at | by, shape, doubts=doubts)

    def mean_rate(self, log_mass: ArrayLike, z: ArrayLike, by: By = None) -> Estimate:
        """The mean λ of all the galaxies."""
        at, by, shape = self.places(by, log_mass=log_mass, z=z)
        parts = np.tile(10**self.surface.grid.log_peaks, (len(at["z"]), 1))
        return self._linear("mean_lambda", parts, at, by, shape)

    def growth_rate(
        self,
        log_mass: ArrayLike,
        z: ArrayLike,
        by: By = None,
        *,
        efficiency: float = 0.1,
        bolometric: Bolometric = None,
    ) -> Estimate:
        """The mean black-hole accretion rate (BHAR), L_bol / (efficiency c²), in M☉/yr.

        ``bolometric`` names another correction than that by which the fit defined λ.
        """
        at, by, shape = self.places(by, log_mass=log_mass, z=z)
        parts = self._growth(at["log_mass"], efficiency, bolometric)
        return replace(self._linear("bhar", parts, at, by, shape), unit="solMass / yr")

    def growth_over_sfr(
        self,
        log_mass: ArrayLike,
        z: ArrayLike,
        by: By = None,
        *,
        log_sfr: ArrayLike | None = None,
        **options: Any,
    ) -> Estimate:
        """`growth_rate`, with its ``options``, over the SFR.

        That is ``log_sfr``, or else that of ``by``, or else the main sequence of A17 eq. 6 plus any
        ``sfr_offset`` of ``by``.
        """
        given: Any = by or {}
        if log_sfr is None:
            sequence = SFR_SEQUENCE_A17(log_mass=np.asarray(log_mass), z=np.asarray(z))
            log_sfr = given.get("log_sfr", sequence + np.asarray(given.get("sfr_offset", 0.0)))
        growth = self.growth_rate(log_mass, z, by, **options)
        ratio = growth.draws / 10 ** np.broadcast_to(
            np.asarray(log_sfr, float), growth.median.shape
        )
        return replace(growth, name="bhar_over_sfr", unit=None, draws=ratio)

    def luminosity_function(
        self, log_lx: ArrayLike, z: ArrayLike, mass_function: MassFunction | PathLike | None = None
    ) -> Estimate:
        """φ in Mpc⁻³ dex⁻¹, from the galaxies of a mass function: by default `Assumptions`'."""
        at, _, shape = self.places(None, log_lx=log_lx, z=z)
        rate, nudge = self.assumptions.accretion_rate, 0.01

        def parts(place: int, log_mass: Floats) -> Floats:
            ends = (rate.log_lambda(at["log_lx"][place] + d, log_mass) for d in (-nudge, nudge))
            return np.subtract(*(self._blurred_above(end) for end in ends)) / (2 * nudge)

        return self._over_masses("phi", parts, at, shape, mass_function, "1 / (dex Mpc3)")

    def accretion_history(
        self,
        z: ArrayLike,
        mass_function: MassFunction | PathLike | None = None,
        *,
        efficiency: float = 0.1,
        bolometric: Bolometric = None,
    ) -> Estimate:
        """The black holes' accretion in M☉/yr/Mpc³, summed over a mass function."""
        at, _, shape = self.places(None, z=z)

        def parts(_: int, log_mass: Floats) -> Floats:
            return self._growth(log_mass, efficiency, bolometric)

        return self._over_masses(
            "bhar_density", parts, at, shape, mass_function, "solMass / (yr Mpc3)"
        )

    def draw(self, log_mass: ArrayLike, z: ArrayLike, by: By = None, *, seed: int = 0) -> Table:
        """An AGN for each of your galaxies, from one draw of the posterior.

        The columns are ``log_lambda``, ``log_lx`` and ``log_nh``. Some are Compton-thick. A galaxy
        with no AGN above λ = 10⁻⁵ has −∞ in the first two.
        """
        at, by, _ = self.places(by, log_mass=log_mass, z=z)
        rng, rate = stream(seed, "mock AGN"), self.assumptions.accretion_rate
        log_lambda, log_nh = next(self.drawing(**at, by=by)(rng))
        log_lx = rate.log_lx(log_lambda, rng.normal(at["log_mass"], rate.scatter))
        dark = np.where(log_lambda > members.FAINTEST, 0.0, -np.inf)
        return Table({"log_lambda": log_lambda + dark, "log_lx": log_lx + dark, "log_nh": log_nh})

    def drawing(
        self, log_mass: Floats, z: Floats, by: Any
    ) -> Callable[[np.random.Generator], Iterator[tuple[Floats, Floats]]]:
        """What gives endless draws of these galaxies' log λ and log N_H."""
        return members.drawing(self, log_mass, z, by)

    def per_galaxy(self, galaxies: GalaxiesLike, agn_above: float = -2.0) -> Table:
        """Each galaxy's posterior under this population, by its ``row`` in the table, from 1.

        The columns are those of `RateFit.per_galaxy`.
        """
        assumed = self.assumptions
        stated = Assumptions(
            cosmology=assumed.cosmology,
            accretion_rate=assumed.accretion_rate,
            absorption=assumed.absorption,
        )
        sample = as_galaxies(galaxies, stated)
        sample = (
            sample
            if "host" in sample.assumptions.stated
            else sample.assuming(Assumptions(host=assumed.host))
        )
        return members.posteriors(
            self, sample, float(checked("log_lambda", agn_above, "agn_above"))
        )

    def effects(self) -> Table:
        """Each class's duty cycle over the commonest's at the same mass and redshift.

        For a column of numbers, the levels are its median and its 16th and 84th percentiles.
        """
        return tables.effects(self)

    def to_table(self) -> Table:
        """The chief quantities on a grid of mass, redshift and the further columns."""
        return tables.on_a_grid(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the duty cycle against redshift, at several masses."""
        masses = np.arange(*np.ceil(np.multiply(self.surface.mass_range, 2)) / 2, 0.5)
        z = np.expm1(np.linspace(*np.log1p(self.surface.z_range), 30)).clip(min=0.001)
        return self.duty_cycle(masses[:, None], z).plot(ax)

    def _edge(self, log_mass: Floats, threshold: float, log_lx: float | None) -> Floats:
        if log_lx is None:
            return np.log10(checked("lambda", threshold, "threshold")) + 0 * log_mass
        return self.assumptions.accretion_rate.log_lambda(checked("log_lx", log_lx), log_mass)

    def _too_faint(self, log_lambda: Floats, at: Any, shape: tuple[int, ...]) -> tuple[Doubt, ...]:
        """Under the stars' own emission, the surface depends on how well that was predicted."""
        stars = members.stars_log_lambda(self.assumptions, at["log_mass"], at["z"])
        faint = log_lambda < np.maximum(stars, members.FAINTEST + 1)
        return (
            Doubt(
                "contaminated", "the galaxies' own emission reaches that λ", faint.reshape(shape)
            ),
        )

    def _under_the_stars(
        self, means: Floats, parts: Floats, at: Any, shape: tuple[int, ...]
    ) -> tuple[Doubt, ...]:
        """A mean under what the stars mimic could be all the error of their prediction."""
        stars = members.stars_log_lambda(self.assumptions, at["log_mass"], at["z"], sigmas=0)
        peaks = self.surface.grid.log_peaks
        own = np.array([np.interp(x, peaks, row) for x, row in zip(stars, parts, strict=True)])
        faint = (means < own).reshape(shape)
        return (Doubt("contaminated", "the galaxies' own emission exceeds it", faint),)

    @cached_property
    def _inactive(self) -> list[tuple[str, str]]:
        return sorted(tables.classes_without_agn(self))

    def _without_agn(self, by: Any, shape: tuple[int, ...]) -> tuple[Doubt, ...]:
        """The surface is in the logarithm, so its prior gives AGN even to a class that has none."""
        if not any(effect.column in by and not effect.limits for effect in self.by):
            return ()
        return tuple(
            Doubt(
                "unconstrained",
                f"galaxies with {column} = {level} may have no AGN at all",
                (by[column].astype(str) == level).reshape(shape),
            )
            for column, level in self._inactive
            if column in by
        )

    def _sum(self, parts: Floats, log_mass: Floats, z: Floats, by: Any) -> Any:
        def of(log_mass: Floats, z: Floats, effects: Floats, own: slice) -> Floats:
            return np.vecdot(
                self.thin(log_mass, z, effects, self.some_draws)[..., 1:], parts[own, 1:]
            )

        return self.summed(of, log_mass, z, by)

    def _linear(
        self,
        name: str,
        parts: Floats,
        at: Any,
        by: Any,
        shape: tuple[int, ...],
        faintest: Floats | None = None,
    ) -> Estimate:
        """Of a sum over the components, each with its ``parts`` as [place, component]."""
        draws, covered = self._sum(parts, at["log_mass"], at["z"], by)
        doubts = self._without_agn(by, shape)
        if faintest is None:
            doubts += self._under_the_stars(np.median(draws, axis=0), parts, at, shape)
        else:
            doubts = self._too_faint(faintest, at, shape) + doubts
        return self.estimate(name, draws, covered, at | by, shape, doubts=doubts)

    def _by_class(self, parts: Floats, at: Any, by: Any) -> Any:
        if not self.assumptions.absorption:
            raise InputError("This fit assumed no absorption. Fit again without absorption='none'.")

        def of(log_mass: Floats, z: Floats, effects: Floats, own: slice) -> Floats:
            shares = self.by_class(log_mass, z, effects, self.some_draws)
            return np.einsum("dpjc,pj->dpc", shares[:, :, 1:], parts[own, 1:])

        return self.summed(of, at["log_mass"], at["z"], by)

    def _scatter_nodes(self) -> tuple[Floats, Floats]:
        nodes, chances = np.polynomial.hermite_e.hermegauss(
            7 if self.assumptions.accretion_rate.scatter else 1
        )
        return self.assumptions.accretion_rate.scatter * nodes, chances / chances.sum()

    def _blurred_above(self, log_lambda: Floats) -> Floats:
        shifts, chances = self._scatter_nodes()
        return (self.surface.grid.shares_above(log_lambda[:, None] - shifts) @ chances).T

    def _growth(self, log_mass: Floats, efficiency: float, bolometric: Bolometric) -> Floats:
        if not 0 < efficiency < 1:
            raise InputError(f"efficiency is {efficiency}: give a fraction, such as 0.1.")
        own, grid = self.assumptions.accretion_rate, self.surface.grid
        other = AccretionRate(bolometric=bolometric or own.bolometric)
        log_lambda, (shifts, chances) = (
            np.arange(-9, grid.log_peaks[-1] + 1.5, 0.1),
            self._scatter_nodes(),
        )
        log_lx = own.log_lx(log_lambda[:, None], log_mass[:, None, None] + shifts)
        return (
            0.1 * (other.growth_rate(log_lx, efficiency) @ chances) @ grid.densities(log_lambda).T
        )

    def _over_masses(
        self,
        name: str,
        parts: Callable[..., Floats],
        at: Any,
        shape: tuple[int, ...],
        mass_function: Any,
        unit: str,
    ) -> Estimate:
        """It is extrapolated if over a quarter of it comes from masses where there are no data."""
        stated = Assumptions(cosmology=self.assumptions.cosmology, mass_function=mass_function)
        assumed = self.assumptions if mass_function is None else stated
        masses = np.arange(
            assumed.mass_range[0] + _MASS_STEP / 2, assumed.mass_range[1], _MASS_STEP
        )
        redshifts, which = np.unique(at["z"], return_inverse=True)
        draws = np.empty((len(self.some_draws), len(which), len(masses)))
        covered = np.empty(draws.shape[1:], bool)

        def of(log_mass: Floats, z: Floats, effects: Floats, _: slice) -> Floats:
            return self.thin(log_mass, z, effects, self.some_draws)[..., 1:]

        for index, z in enumerate(redshifts):
            shares, covered[which == index] = self.summed(of, masses, z + 0 * masses, {})
            shares *= _MASS_STEP * assumed.psi(masses, z)[:, None]
            for place in np.flatnonzero(which == index):
                draws[:, place] = np.vecdot(shares, parts(place, masses)[:, 1:])
        typical = np.median(draws, axis=0)
        known = (typical * covered).sum(axis=1) > 0.75 * typical.sum(axis=1)
        return self.estimate(name, draws.sum(axis=2), known, at, shape, unit)

    def _named_draws(self) -> dict[str, Floats]:
        return {"coefficients": self.draws}

    def to_stored(self, **replaced: Any) -> Stored:
        return super().to_stored(
            by=[asdict(effect) for effect in self.by],
            census=Stored(self.KIND, {}, {n: a for n, a in vars(self.census).items() if a.size}),
            check=self.check and Stored(self.KIND, {}, vars(self.check)),
        )

    @classmethod
    def from_stored(cls, stored: Stored, **replaced: Any) -> Self:
        form, check = dict(stored.settings["surface"]), stored.part("check").arrays
        form = {name: tuple(v) if isinstance(v, list) else v for name, v in form.items()}
        census = stored.part("census").arrays
        empty = {"kinds": np.zeros((1, 0), int), "sums": np.zeros((0, *census["sources"].shape))}
        return super().from_stored(
            stored,
            surface=Surface(**form | {"log_scales": np.array(form["log_scales"])}),
            by=tuple(
                Effect(
                    e["column"], tuple(e["levels"]), tuple(e["limits"]), tuple(e.get("spread", ()))
                )
                for e in stored.settings["by"]
            ),
            census=Census(**empty | census),
            check=PredictiveCheck(**check) if check else None,
        )
