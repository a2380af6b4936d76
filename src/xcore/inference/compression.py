"""A likelihood whose cost does not grow with the sample, and its way back to the exact one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.inference.likelihood import LANES, LinearLikelihood
from xcore.inference.priors import Prior
from xcore.kernels._density import Density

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
    density: Density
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
        moments: tuple[Floats, Floats] = -likelihood.expected, np.zeros((prior.size, prior.size))
        if len(rows) < likelihood.rows:
            moments = likelihood.moments(factors)
        if prior.groups > 1:
            rows = _alike_together(rows, likelihood, prior.group_size)
        density = Density(prior, likelihood.blocks.take(rows), centre, *moments)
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
        # Fewer rows would save little, since the expansion itself costs about as much as these.
        count = max(at_least, _FEWEST_EXACT, prior.size * (prior.size - prior.group_size) // 4)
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


def _alike_together(rows: Integers, likelihood: LinearLikelihood, group_size: int) -> Integers:
    """Ordered by the groups that they touch, then by where in them, so that blocks stay narrow."""
    block, lane = np.divmod(rows, LANES)
    used = (likelihood.blocks.weights > 0)[block, :, lane].astype(np.float32)
    group, place = np.divmod(np.arange(likelihood.size), group_size)
    counts = used.sum(axis=1).clip(min=1)
    touched = (used @ (group[:, None] == np.arange(group[-1] + 1)).astype(np.float32)) > 0
    wide = counts > 0.5 * group_size * touched.sum(axis=1)
    return rows[np.lexsort((used @ place / counts, wide, *touched.T))]
