"""The distribution of specific accretion rates in one sample of galaxies."""

from bisect import bisect
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, polygamma

from xcore.answers.estimate import Estimate
from xcore.answers.status import Doubt
from xcore.arrays import Floats
from xcore.data.absorption import AbsorptionLike
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import GalaxiesLike, as_galaxies
from xcore.errors import InputError
from xcore.galaxies.bins.trends import trend_factors
from xcore.galaxies.individuals import DRAWS, absorbed_posteriors
from xcore.galaxies.means.rates import mean_draws
from xcore.galaxies.mixture import Method, MixtureFit, summing_to_one
from xcore.galaxies.obscured import Obscuration, by_class, rescaled, sample_absorbed
from xcore.galaxies.peaks.median import MedianProfile, cautious
from xcore.galaxies.reflected import Reflection, unmeasured
from xcore.inference.executors import serial_blas
from xcore.inference.model import Model
from xcore.inference.moves import moved_parameters
from xcore.inference.posterior import Posterior
from xcore.inference.sampling import Sampler
from xcore.inference.seeds import stream
from xcore.io.store import Stored
from xcore.physics.accretion import DUTY_THRESHOLD, EDDINGTON_GROWTH
from xcore.physics.components import Grid
from xcore.physics.gas.columns import OBSCURED, THICK, TILT_WIDTHS
from xcore.physics.host_emission import HostEmission
from xcore.physics.quantities import checked
from xcore.response.counts.absorber import FITTED, SEPARATE
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.conversion import rate_apertures
from xcore.response.counts.grid import significance
from xcore.response.counts.resolved import ResolvedApertures


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RateFit(MixtureFit):
    """The posterior of p(log λ), for the AGN alone, with the λ of its `assumptions`.

    It is the average over the sample, within which the AGN may change with mass and redshift.
    Unless the assumptions have no absorption, λ is intrinsic and the AGN are the Compton-thin ones.

    Attributes
    ----------
    obscuration
        The shares of the classes of N_H in each draw, if there is absorption.
    reflection
        The strength of reflection in each draw, if that is uncertain.
    log_mass
        Of each galaxy.
    """

    KIND = "rates"
    QUANTITY = "log_lambda"
    DEFAULT_GRID = (-6.0, 0.4)

    obscuration: Obscuration | None = None
    reflection: Reflection | None = None
    log_mass: Floats | None = None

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
        shares = by_nh = reflection = None
        if not isinstance(apertures, ResolvedApertures) or apertures.z is None:
            posterior = (sample := method.marginal(apertures, grid, rng, threads))(model)
            weights = summing_to_one(model.theta(posterior.draws), model)
        else:
            prior = Obscuration.before(apertures, grid)
            uncertainty = apertures.assumptions.absorption.uncertainty
            classes = (FITTED if prior.fitted else None) if model.compiled else SEPARATE
            sample = method.marginal(apertures, grid, rng, threads, classes)
            if not model.compiled:
                posterior, shares = sample_absorbed(sample, model, prior, uncertainty, rng)
                weights = summing_to_one(model.theta(posterior.draws), model)
            elif prior.fitted:
                posterior = sample(split := prior.split(model, uncertainty))
                weights, shares = prior.after_split(split, posterior.draws, uncertainty, rng)
                by_nh = split.theta(posterior.draws).mean(axis=0).reshape(weights.shape[1], -1)
            else:
                posterior = sample(model)
                weights = model.theta(posterior.draws)
                weights, shares = prior.after_averaging(weights, apertures, grid, rng)
            if uncertainty:
                weights, shares, reflection = unmeasured(
                    weights, shares, apertures, grid, not model.compiled, rng
                )
                weights, shares = reflection.applied(weights, shares)
            if reflection and not model.compiled:
                seen = _detections(apertures, grid, weights)
                draws = moved_parameters(model, posterior.draws, reflection.changes, seen)
                posterior = replace(posterior, draws=draws)
                weights = summing_to_one(model.theta(draws), model)
        if places is not None:
            theta = weights.mean(axis=0)[:, None] if by_nh is None else by_nh
            with serial_blas():
                factors = trend_factors(sample, theta, places, grid, method.smoothness, rng)
            weights = rescaled(weights, factors[rng.integers(len(factors), size=len(weights))])
        absorbed = {"obscuration": shares, "reflection": reflection}
        return posterior, {"draws": weights, "apertures": sample.apertures, **absorbed}

    def __repr__(self) -> str:
        return f"<p(log λ) of {self.n_galaxies:,} galaxies: {self.diagnostics}>"

    def fraction_above(self, log_value: ArrayLike) -> Estimate:
        """The fraction of galaxies above each log λ. It may be an ``"upper_limit"``."""
        above = super().fraction_above(log_value)
        *whole, contaminated, extrapolated, few = above.doubts
        # So wide an interval is that of under four secure sources, or of none.
        zero = few.where | (above.band[0] < above.band[1] / 3)
        limit = Doubt("upper_limit", "the counts do not exclude 0", zero & (above.band[2] < 0.3))
        loose = Doubt("unconstrained", "the counts allow anything from 0 to a third", zero)
        return replace(above, doubts=(*whole, limit, contaminated, extrapolated, loose))

    def duty_limit(self, threshold: float = DUTY_THRESHOLD) -> float:
        """The 95 % upper limit on the `duty_cycle`: what to quote if it is an ``"upper_limit"``.

        It is the posterior's 95 % point, or the profile likelihood's if that is higher. So it holds
        for any distribution of λ, even one that the smoothness prior does not expect.
        """
        if np.isnan(least := float(self.duty_cycle(threshold).band[2])):
            return least
        # AGN just above the threshold look like a component of which half lies below it.
        log_lambda = np.log10(threshold) - np.sqrt(polygamma(1, self.grid.alpha)) / np.log(10)
        with serial_blas():
            profile = MedianProfile(cautious(self.apertures), self.grid, self.weights.mean(axis=0))
            return max(profile.share_limit(log_lambda, max(least, 1e-9)), least)

    def duty_cycle(
        self, threshold: float = DUTY_THRESHOLD, *, with_thick: bool = False
    ) -> Estimate:
        """The fraction of galaxies with λ above ``threshold``: λ itself, and not its log.

        Where its status is ``"upper_limit"``, quote `duty_limit`.
        ``with_thick`` adds the Compton-thick AGN, whose number is assumed and not measured.
        """
        log_lambda = np.log10(checked("lambda", threshold, "threshold"))
        above = self.fraction_above(log_lambda)
        confusion = np.vectorize(self.host_confusion)(threshold)
        *whole, contaminated, extrapolated, loose = above.doubts
        confused = contaminated.where | (confusion > (above.band[2] - above.band[0]) / 2)
        doubts = (*whole, contaminated._replace(where=confused), extrapolated, loose)
        if not with_thick:
            return replace(above, name="duty", doubts=doubts)
        thick = self._above(log_lambda, self._absorbed().shares()[..., THICK])
        return replace(above, name="duty_with_thick", draws=above.draws + thick, doubts=doubts)

    def obscured_fraction(self, threshold: float = DUTY_THRESHOLD) -> Estimate:
        """The share of the Compton-thin AGN above λ = ``threshold`` that have log N_H above 22.

        Two bands measure it. It is ``unconstrained`` where it is mostly the prior's.
        """
        duty, absorbed = self.duty_cycle(threshold), self._absorbed()
        obscured = absorbed.shares()[..., OBSCURED].sum(axis=2)
        draws = self._above(np.log10(threshold), obscured) / duty.draws.clip(min=1e-300)
        widths = self.assumptions.absorption.uncertainty * TILT_WIDTHS
        odds = np.log(draws.clip(1e-9)) - np.log((1 - draws).clip(1e-9))
        doubts = (
            Doubt("unconstrained", "one band cannot measure N_H", not absorbed.fitted),
            Doubt("unconstrained", "its prior sets it", odds.std(axis=0) > 0.8 * widths[0]),
        )
        return replace(duty, name="obscured", draws=draws, doubts=(*duty.doubts, *doubts))

    def _above(self, log_lambda: Floats, shares: Floats) -> Floats:
        """The fraction of galaxies above some log λ, with each component's weight scaled."""
        return np.tensordot((self.draws * shares)[:, 1:], self.grid.shares_above(log_lambda)[1:], 1)

    def _absorbed(self) -> Obscuration:
        if self.obscuration is None:
            raise InputError("This fit assumed no absorption. Fit again without absorption='none'.")
        return self.obscuration

    def _galaxy_posteriors(self, threshold: float) -> tuple[Floats, Floats, Floats, dict]:
        if self.obscuration is None or not isinstance(self.apertures, ResolvedApertures):
            return super()._galaxy_posteriors(threshold)
        some = slice(None, None, max(1, len(self.draws) // DRAWS))
        theta = by_class(self.draws[some], self.obscuration.shares(some))
        found = absorbed_posteriors(self.apertures, self.grid, theta, threshold)
        return found.pop("log_lambda"), found.pop("log_lambda_err"), found.pop("p_agn"), found

    def to_stored(self, **replaced: Any) -> Stored:
        part = None
        if self.obscuration:
            arrays = dict(vars(self.obscuration))
            part = Stored(self.KIND, {"fitted": arrays.pop("fitted")}, arrays)
        reflection = Stored(self.KIND, {}, vars(self.reflection)) if self.reflection else None
        return super().to_stored(obscuration=part, reflection=reflection, **replaced)

    @classmethod
    def from_stored(cls, stored: Stored, **replaced: Any) -> Self:
        part = stored.part("obscuration")
        shares = Obscuration(**part.arrays, fitted=part.settings["fitted"]) if part.arrays else None
        reflection = Reflection(**arrays) if (arrays := stored.part("reflection").arrays) else None
        return super().from_stored(stored, obscuration=shares, reflection=reflection, **replaced)

    def mean_rate(self) -> Estimate:
        """The mean λ of these very galaxies, which their counts measure."""
        return self._mean("mean_lambda", self._means[0], self._stars.mean())

    def growth_rate(self, efficiency: float = 0.1) -> Estimate:
        """Their mean black-hole accretion rate (BHAR), L_bol / (efficiency c²), in M☉/yr."""
        if self.log_mass is None:
            raise InputError("This result is older than the growth rate, and holds no masses.")
        if not 0 < efficiency < 1:
            raise InputError(f"efficiency is {efficiency}: give a fraction, such as 0.1.")
        draws = self._means[1] * EDDINGTON_GROWTH / efficiency
        stars = np.mean(self._stars * 10**self.log_mass) * EDDINGTON_GROWTH / efficiency
        return replace(self._mean("bhar", draws, stars), unit="solMass / yr")

    def population_mean_rate(self) -> Estimate:
        """The mean λ of the population, up to the λ above which this sample would hold no galaxy.

        Rarer AGN may add any amount. It is ``unconstrained`` if the prior's would add over a fifth.
        """
        parts = self.weights * 10**self.grid.log_peaks
        above = np.median(self.weights[:, ::-1].cumsum(axis=1), axis=0)[::-1] * self.n_galaxies
        mean = self._mean("population_mean_lambda", parts @ (above > 0.5), self._stars.mean())
        rare = Doubt(
            "unconstrained",
            "AGN too rare for the sample may dominate it",
            np.quantile(parts @ (above <= 0.5), 0.9) > mean.median / 5,
        )
        return replace(mean, doubts=(*mean.doubts, rare))

    @cached_property
    def _means(self) -> Floats:
        data: Any = self.apertures
        log_mass = np.zeros(len(data)) if self.log_mass is None else self.log_mass
        weights, shares, factors = self.draws, self.obscuration, np.ones(1)
        if self.reflection and shares:
            # The counts' likelihood is that at the assumed strength.
            weights, shares = self.reflection.undone(weights, shares)
            factors = np.exp(self.reflection.sigmas * self.reflection.mean_slope)
        with serial_blas():
            rng = stream(self.seed, "means")
            return factors * mean_draws(data, self.grid, weights, shares, 10**log_mass, rng)

    @cached_property
    def _stars(self) -> Floats:
        """The λ that each galaxy's own emission mimics."""
        data = self.apertures
        return np.zeros(1) if data.host is None else data.value_of(data.host)

    def _mean(self, name: str, draws: Floats, stars: float) -> Estimate:
        """Under the mean of the ``stars``, the error of their prediction could give all of it."""
        mean = Estimate(name, None, (), self._told(draws))
        limit = Doubt("upper_limit", "the counts do not exclude 0", mean.band[0] < mean.band[1] / 3)
        faint = Doubt("contaminated", "the galaxies' own emission exceeds it", mean.band[1] < stars)
        return replace(mean, doubts=(*self.doubts, limit, faint))

    @cached_property
    def contaminated_below(self) -> float:
        """log λ that the median galaxy's own emission mimics, at the top of its 95 % range.

        Below it, p(log λ) depends on how well that emission was predicted. NaN if it was not.
        """
        data = self.apertures
        if data.host is None or data.host_scatter is None:
            return np.nan
        return float(np.median(np.log10(data.value_of(data.host * 100**data.host_scatter))))

    def host_confusion(self, threshold: float = DUTY_THRESHOLD) -> float:
        """The duty cycle that hosts would mimic, were their scatter half as large again."""
        data = self.apertures
        if data.host is None or data.host_scatter is None:
            return np.nan
        sigmas = np.log10(data.host / data.signal(threshold)) / data.host_scatter.clip(min=1e-3)
        return float(np.mean(ndtr(sigmas / 1.5) - ndtr(sigmas)))

    @cached_property
    def sensitive_above(self) -> float:
        """log λ from which the sample would show, at 3σ, a tenth of its galaxies accreting.

        Below it, p(log λ) is the smoothness prior's extrapolation.
        """
        levels = self.grid.log_peaks
        seen = bisect(levels, 3.0, key=lambda x: 0.1 * significance(self.apertures, 10**x))
        return float(levels[min(seen, len(levels) - 1)])

    def _out_of_reach(self, log_values: Floats) -> tuple[Doubt, ...]:
        rate = f"λ = {10**log_values:.3g}" if np.ndim(log_values) == 0 else "that λ"
        below = log_values < self.contaminated_below, log_values < self.sensitive_above
        return (
            Doubt("contaminated", f"the galaxies' own emission reaches {rate}", below[0]),
            Doubt("extrapolated", f"the counts do not reach down to {rate}", below[1]),
        )

    def agn_threshold(self) -> float:
        return float(np.log10(DUTY_THRESHOLD))

    def draw_context(self, ax: Any, x: Floats) -> None:
        from xcore.plots.distributions import shade_below

        shade_below(ax, x[0], self.contaminated_below, "may be star formation")


def _detections(apertures: Apertures, grid: Grid, weights: Floats) -> Floats:
    """Roughly how many AGN of each component stand out from the background."""
    some = apertures[:: 1 + len(apertures) // 200]
    signals = np.array([some.signal(value) for value in 10**grid.log_peaks])
    shares = signals**2 / (signals**2 + 9 * (1 + some.background))
    return len(apertures) * weights.mean(axis=0) * shares.mean(axis=1)


def fit_rates(
    galaxies: GalaxiesLike,
    *,
    assumptions: Assumptions | None = None,
    model: type[Model] | None = None,
    seed: int = 0,
    host: HostEmission | None = None,
    absorption: AbsorptionLike | None = None,
    grid: tuple[float, float] | None = None,
    alpha: float = 3.0,
    smoothness: float = 0.3,
    sampler: Sampler = "hmc",
    ess: float = 400,
    shifted: GalaxiesLike | None = None,
    jobs: int | None = None,
) -> RateFit:
    """Fit p(log λ) to the counts of every galaxy in a sample.

    Parameters
    ----------
    galaxies
        From `read_galaxies`, or anything that it reads without options. A list is several bands
        or observations of the same galaxies.
    assumptions
        The definition of λ, the absorption, the galaxies' own emission and the cosmology.
    host, absorption
        Short for ``assumptions=Assumptions(host=host, absorption=absorption)``.
    model, grid, alpha, smoothness, sampler, ess, shifted
        As for `fit_distribution`, with ``grid`` in log λ.
    jobs
        Threads, for a sample of over 130,000 galaxies. By default one for each usable core.

    Returns
    -------
    RateFit
        The posterior, with its `duty_cycle`.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(2000, z_range=(0.5, 1), mass_range=(10, 10.5))
    >>> rate = xcore.AccretionRate(bolometric="marconi", scatter=0.38)
    >>> fit = xcore.fit_rates(table, assumptions=xcore.Assumptions(accretion_rate=rate))
    >>> low, median, high = np.percentile(fit.duty_cycle(), [5, 50, 95])
    >>> fit.assumptions["bolometric"]
    'marconi'
    """
    method = Method(grid=grid, alpha=alpha, smoothness=smoothness, sampler=sampler, ess=ess)
    short = Assumptions(host=host, absorption=absorption)
    galaxies = as_galaxies(galaxies, Assumptions.of(assumptions, short)).with_blanks(shifted)
    fields: dict[str, Any] = {
        "assumptions": galaxies.assumed("lambda"),
        "log_mass": galaxies["log_mass"],
    }
    fields["places"] = np.array([galaxies["z"], galaxies["log_mass"]])
    return RateFit.of(rate_apertures(galaxies), method, seed, jobs, model, **fields)
