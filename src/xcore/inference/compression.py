"""A likelihood whose cost does not grow with the sample, and its way back to the exact one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from xcore import _sampler
from xcore.arrays import Floats, Integers
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.priors import Prior

_FEWEST_EXACT = 128
_PROBES = 48  # draws on which rows are ranked and the remainder is tried
_SPREAD = 0.15  # of the remainder: reweighting then costs about 2 % of the effective sample


@dataclass(frozen=True, eq=False)
class Compressed:
    """A posterior with ``exact_rows`` rows kept, and ln(1 + u) ≈ u − u²/2 for the rest.

    Here u_i = W_i·(θ − centre) / (o_i + W_i·centre). The normalised log posterior times Z is
    ``density`` + ``ln_constant`` + ``remainder``.
    """

    likelihood: LinearLikelihood
    density: _sampler.Density
    centre: Floats
    factors: Floats
    exact_rows: int
    ln_constant: float

    @classmethod
    def keeping(
        cls, rows: Integers, likelihood: LinearLikelihood, prior: Prior, centre: Floats
    ) -> Self:
        """Expand about ``centre`` all but the given rows."""
        centre = centre.astype(np.float32).astype(float)  # what the kernels see of it
        factors = likelihood.inverse_sums(centre)
        factors.ravel()[rows] = 1.0
        ln_sums = -np.log(factors).sum(dtype=float)
        factors.ravel()[rows] = 0.0
        density = _sampler.Density(
            prior, likelihood.blocks.take(rows), centre, *likelihood.moments(factors)
        )
        constant = prior.ln_constant + likelihood.ln_scale + ln_sums - centre @ likelihood.expected
        return cls(likelihood, density, centre, factors, len(rows), float(constant))

    @classmethod
    def around(
        cls, thetas: Floats, likelihood: LinearLikelihood, prior: Prior, *, at_least: int = 0
    ) -> Self:
        """Keep the rows that the expansion serves worst over the draws ``thetas``.

        Their number starts from ``at_least`` and doubles until the remainder varies little.
        """
        centre = thetas.mean(axis=0)
        count = max(at_least, _FEWEST_EXACT)
        if 2 * count >= likelihood.rows:
            return cls.keeping(np.arange(likelihood.rows), likelihood, prior, centre)
        steps = thetas[:: max(1, len(thetas) // _PROBES)] - centre
        factors = likelihood.inverse_sums(centre)
        errors = likelihood.remainders(factors, steps)[1]
        while True:
            count = min(count, likelihood.rows)
            rows = np.sort(np.argpartition(errors, -count)[-count:])
            factors.ravel()[rows] = 0.0
            if likelihood.remainders(factors, steps)[0].std() <= _SPREAD or count == len(errors):
                return cls.keeping(rows, likelihood, prior, centre)
            count *= 2

    def remainder(self, thetas: Floats) -> Floats:
        """The exact ln L less the compressed one, at each row of ``thetas``."""
        if self.exact_rows == self.likelihood.rows:
            return np.zeros(len(thetas))
        return self.likelihood.remainders(self.factors, thetas - self.centre)[0]
