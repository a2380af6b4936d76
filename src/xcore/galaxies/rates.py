"""The distribution of specific accretion rates in one sample of galaxies."""

from bisect import bisect
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from xcore.answers.estimate import Estimate
from xcore.answers.status import Doubt
from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import GalaxiesLike, as_galaxies
from xcore.galaxies.mixture import Method, MixtureFit
from xcore.inference.model import Model
from xcore.inference.sampling import Sampler
from xcore.physics.accretion import DUTY_THRESHOLD
from xcore.physics.host_emission import HostEmission
from xcore.physics.quantities import checked
from xcore.response.counts.conversion import rate_apertures
from xcore.response.counts.grid import significance

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RateFit(MixtureFit):
    """The posterior of p(log λ), for the AGN alone, with the λ of its `assumptions`."""

    KIND = "rates"
    QUANTITY = "log_lambda"
    DEFAULT_GRID = (-6.0, 0.4)

    def __repr__(self) -> str:
        return f"<p(log λ) of {self.n_galaxies:,} galaxies: {self.diagnostics}>"

    def duty_cycle(self, threshold: float = DUTY_THRESHOLD) -> Estimate:
        """The fraction of galaxies with λ above ``threshold``: λ itself, and not its log."""
        log_lambda = np.log10(checked("lambda", threshold, "threshold"))
        above = self.fraction_above(log_lambda)
        confusion = np.vectorize(self.host_confusion)(threshold)
        *whole, contaminated, extrapolated, few = above.doubts
        confused = contaminated.where | (confusion > (above.band[2] - above.band[0]) / 2)
        doubts = (*whole, contaminated._replace(where=confused), extrapolated, few)
        return replace(above, name="duty", doubts=doubts)

    def mean_rate(self) -> Estimate:
        """The mean λ of all the galaxies. It has the status of their duty cycle."""
        draws = self.weights @ 10**self.grid.log_peaks
        return replace(self.duty_cycle(), name="mean_lambda", draws=draws)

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

    def draw(self, ax: "Axes") -> None:
        from xcore.plots import distributions

        super().draw(ax)
        distributions.shade_below(ax, self.contaminated_below, "may be star formation")
        distributions.mark(ax, self.sensitive_above, "the counts reach down to here")


def fit_rates(
    galaxies: GalaxiesLike,
    *,
    assumptions: Assumptions | None = None,
    model: type[Model] | None = None,
    seed: int = 0,
    host: HostEmission | None = None,
    grid: tuple[float, float] | None = None,
    alpha: float = 3.0,
    smoothness: float = 0.3,
    sampler: Sampler = "hmc",
    ess: float = 400,
    jobs: int | None = None,
) -> RateFit:
    """Fit p(log λ) to the counts of every galaxy in a sample.

    Parameters
    ----------
    galaxies
        From `read_galaxies`, or anything that it reads without options.
    assumptions
        The definition of λ, the galaxies' own emission, the cosmology and the photon index.
    host
        Short for ``assumptions=Assumptions(host=host)``.
    model, grid, alpha, smoothness, sampler, ess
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
    galaxies = as_galaxies(galaxies, Assumptions.of(assumptions, Assumptions(host=host)))
    return RateFit.of(
        rate_apertures(galaxies), method, seed, jobs, model, assumptions=galaxies.assumed("lambda")
    )
