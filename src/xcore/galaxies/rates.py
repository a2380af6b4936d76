"""The distribution of specific accretion rates in one sample of galaxies."""

from bisect import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from xcore.arrays import Booleans, Floats
from xcore.data.galaxies import as_galaxies
from xcore.galaxies.grid import significance
from xcore.galaxies.mixture import Method, MixtureFit
from xcore.response.counts.conversion import HostEmission, rate_apertures

DUTY_THRESHOLD = 0.01


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RateFit(MixtureFit):
    """The posterior of p(log λ), with λ = 25 L_X / (1.26e38 × 0.002 M) for the AGN alone."""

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
        return float(np.median(np.log10(data.host / data.gain) + 2 * data.host_scatter))

    def host_confusion(self, threshold: float = DUTY_THRESHOLD) -> float:
        """The duty cycle that hosts would mimic, were their scatter half as large again."""
        data = self.apertures
        if data.host is None or data.host_scatter is None:
            return np.nan
        sigmas = np.log10(data.host / data.gain / threshold) / data.host_scatter.clip(min=1e-3)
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
    galaxies: Any,
    *,
    seed: int = 0,
    host: HostEmission | None = None,
    jobs: int | None = None,
    **method: Any,
) -> RateFit:
    """Fit p(log λ) to the counts of every galaxy in a sample.

    Parameters
    ----------
    host
        How each galaxy's own emission is predicted. By default `HostEmission()`.
    jobs
        Threads, for a sample of over 130,000 galaxies. By default one for each usable core.
    **method
        ``grid`` (in log λ), ``alpha``, ``smoothness``, ``sampler`` and ``ess``, as for
        `fit_distribution`.
    """
    galaxies, host = as_galaxies(galaxies), host or HostEmission()
    assumptions = galaxies.assumptions() | host.assumptions()
    return RateFit.of(
        rate_apertures(galaxies, host), Method(**method), seed, jobs, assumptions=assumptions
    )
