"""What every sampler returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from xcore.arrays import Floats

if TYPE_CHECKING:
    from xarray import Dataset

#: Takes points as rows and returns one log density for each.
LnDensity = Callable[[Floats], Floats]


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    """How a posterior was sampled, and whether it can be trusted.

    Attributes
    ----------
    converged
        Whether the sampler met its targets. If not, no number from the draws should be quoted.
    ess, r_hat
        The smallest effective sample size and the largest split R-hat, of centres and of widths,
        over the parameters. The other samplers have Kish's ESS and no R-hat.
    chains
        The draws are this many chains of equal length, one after another.
    evaluations
        Gradients or likelihoods spent.
    exact_rows, correction_spread
        Rows kept out of the compression, and the standard deviation of the ln weights that
        corrected the draws for it.
    ln_evidence, ln_evidence_error
        ln Z and its error; NaN from HMC.
    """

    sampler: str
    converged: bool
    ess: float
    r_hat: float = np.nan
    chains: int = 1
    evaluations: int = 0
    exact_rows: int = 0
    correction_spread: float = 0.0
    ln_evidence: float = np.nan
    ln_evidence_error: float = np.nan

    def __str__(self) -> str:
        state = "converged" if self.converged else "NOT CONVERGED"
        if self.sampler != "hmc":
            return f"{state}, ln Z = {self.ln_evidence:.2f} ± {self.ln_evidence_error:.2f}"
        return f"{state}, ESS {self.ess:.0f}, R-hat {self.r_hat:.3f}"


@dataclass(frozen=True, eq=False)
class Posterior:
    """Equally weighted ``draws`` (draws × parameters) of an exact posterior."""

    draws: Floats
    diagnostics: Diagnostics


@dataclass(frozen=True, kw_only=True, eq=False)
class Weighted:
    """Points from a sampler that ``finished`` or not. ``ln_weights`` sum to Z in the exponent."""

    sampler: str
    points: Floats
    ln_weights: Floats
    ln_evidence_error: float
    evaluations: int
    finished: bool

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the covariance."""
        weights = np.exp(self.ln_weights - np.logaddexp.reduce(self.ln_weights))
        mean = weights @ self.points
        return mean, (self.points - mean).T * weights @ (self.points - mean)

    @property
    def ess(self) -> float:
        """Kish's effective sample size."""
        return float(1 / np.exp(2 * (self.ln_weights - np.logaddexp.reduce(self.ln_weights))).sum())

    def posterior(self, rng: np.random.Generator) -> Posterior:
        """Equally weighted draws, twice as many as the effective sample size."""
        chosen = rng.permutation(resample(self.ln_weights, max(round(2 * self.ess), 400), rng))
        diagnostics = Diagnostics(
            sampler=self.sampler,
            converged=self.finished and self.ess >= 100,
            ess=self.ess,
            evaluations=self.evaluations,
            ln_evidence=float(np.logaddexp.reduce(self.ln_weights)),
            ln_evidence_error=self.ln_evidence_error,
        )
        return Posterior(self.points[chosen], diagnostics)


def to_arviz(draws: Mapping[str, Floats], diagnostics: Diagnostics) -> Dataset:
    """Named draws, split back into their chains. It needs the ``notebook`` extra."""
    from arviz import convert_to_dataset

    shape = (diagnostics.chains, -1)
    return convert_to_dataset({str(n): d.reshape(*shape, *d.shape[1:]) for n, d in draws.items()})


def resample(ln_weights: Floats, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` indices, in order, by systematic resampling: nearly even weights change few."""
    cumulative = np.exp(ln_weights - ln_weights.max()).cumsum()
    positions = (rng.random() + np.arange(count)) * (cumulative[-1] / count)
    return np.searchsorted(cumulative, positions).clip(max=len(cumulative) - 1)
