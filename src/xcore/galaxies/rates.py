"""The distribution of specific accretion rates in one sample of galaxies."""

from bisect import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from xcore.arrays import Booleans, Floats
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import GalaxiesLike, as_galaxies
from xcore.galaxies.grid import significance
from xcore.galaxies.mixture import Method, MixtureFit
from xcore.inference.sampling import Sampler
from xcore.physics.accretion import DUTY_THRESHOLD
from xcore.physics.host_emission import HostEmission
from xcore.response.counts.conversion import rate_apertures


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RateFit(MixtureFit):
    """The posterior of p(log λ), for the AGN alone, with the λ of its `assumptions`."""

    KIND = "rates"
    QUANTITY = "log_lambda"
    DEFAULT_GRID = (-6.0, 0.4)

    def __repr__(self) -> str:
        return f"<p(log λ) of {self.n_galaxies:,} galaxies: {self.diagnostics}>"

    def duty_cycle(self, threshold: float = DUTY_THRESHOLD) -> Floats:
        """The fraction of galaxies with λ above ``threshold``: one number per draw."""
        return self.fraction_above(np.log10(threshold))

    def mean_rate(self) -> Floats:
        """The mean λ of all the galaxies: one number per draw."""
        return self.weights @ 10**self.grid.log_peaks

    @property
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

    @property
    def sensitive_above(self) -> float:
        """log λ from which the sample would show, at 3σ, a tenth of its galaxies accreting.

        Below it, p(log λ) is the smoothness prior's extrapolation.
        """
        levels = self.grid.log_peaks
        seen = bisect(levels, 3.0, key=lambda x: 0.1 * significance(self.apertures, 10**x))
        return float(levels[min(seen, len(levels) - 1)])

    def informed(self, log_values: Floats) -> Booleans:
        """Above `contaminated_below` and `sensitive_above`."""
        return log_values >= np.fmax(self.contaminated_below, self.sensitive_above)

    def agn_threshold(self) -> float:
        return float(np.log10(DUTY_THRESHOLD))

    def plot(self, ax: Any = None) -> Any:
        """Draw the density with its 90 % band, and shade the contaminated range."""
        from xcore.reports.galaxies.distributions import draw_rates

        return draw_rates(self, ax)


def fit_rates(
    galaxies: GalaxiesLike,
    *,
    assumptions: Assumptions | None = None,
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
    grid, alpha, smoothness, sampler, ess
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
        rate_apertures(galaxies), method, seed, jobs, assumptions=galaxies.assumed("lambda")
    )
