"""A likelihood whose cost does not grow with the sample, and its way back to the exact one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.model import Model
from xcore.kernels._density import Density
from xcore.kernels.layouts import NO_ROWS, Listed, Tiles

_FEWEST_EXACT = 128
_FAINTEST = 1e-16  # of a centre's components; the squares of their inverses fit single precision
_PROBES = 48  # draws on which rows are ranked and the remainder is tried
_SPREAD = 0.15  # of the remainder: reweighting then costs about 2 % of the effective sample
_WORST_SPREAD = 0.4  # of the ln correction weights; beyond it more rows must be kept exact
_HEAVIEST = 12.0  # likewise for one draw's weight over the mean


@dataclass(frozen=True, eq=False)
class Compressed:
    """A posterior with ``exact_rows`` rows kept, and ln(1 + u) ≈ u − u²/2 for the rest.

    Here u_i = W_i·(θ − centre) / (o_i + W_i·centre). The normalised log posterior times Z is
    ``density`` + ``ln_constant`` + ``remainder``. The expansion is in θ, so it suits any model.
    """

    likelihood: LinearLikelihood
    model: Model
    density: Density
    centre: Floats
    factors: Floats
    exact_rows: int
    ln_constant: float

    @classmethod
    def keeping(
        cls, rows: Integers, likelihood: LinearLikelihood, model: Model, centre: Floats
    ) -> Self:
        """Expand about ``centre`` all but the given rows."""
        centre = (
            centre.clip(min=_FAINTEST).astype(np.float32).astype(float)
        )  # as the kernels see it
        rows, factors = np.sort(rows), likelihood.inverse_sums(centre)
        factors.ravel()[rows] = 1.0
        ln_sums = -np.log(np.abs(factors)).sum(dtype=float)
        factors.ravel()[rows] = factors.ravel()[likelihood.rows :] = 0.0
        slope, squares = likelihood.moments(factors)
        density = Density(
            model.prior,
            None if model.compiled else model,
            Listed.of(likelihood.take(rows)) if len(rows) else NO_ROWS,
            centre,
            slope,
            Tiles.summing(squares, likelihood.size),
            model.split,
        )
        constant = likelihood.ln_scale + ln_sums - centre @ likelihood.expected
        constant += model.prior.ln_normalisation
        return cls(likelihood, model, density, centre, factors, len(rows), float(constant))

    @property
    def is_exact(self) -> bool:
        return self.exact_rows == self.likelihood.rows

    def around(self, draws: Floats, *, more: bool = False) -> Self:
        """Compress afresh, keeping the rows that the expansion serves worst over some parameters.

        Their number doubles until the remainder varies little; with ``more``, from twice ours.
        """
        likelihood, model = self.likelihood, self.model
        if self.is_exact:
            return self
        thetas = model.theta(draws[:: 1 + len(draws) // (8 * _PROBES)])
        centre, wide = thetas.mean(axis=0).clip(min=_FAINTEST), likelihood.wide_rows
        steps = thetas[:: max(1, len(thetas) // _PROBES)] - centre
        count = max(2 * self.exact_rows * more, len(wide) + _FEWEST_EXACT)
        factors, errors = likelihood.inverse_sums(centre), None
        factors.ravel()[wide] = 0.0
        # With over half of the rows exact, the expansion would cost as much as it saves.
        while 2 * count < likelihood.rows:
            if errors is None:
                likelihood.remainders(factors, steps, sizes := np.zeros_like(factors))
                errors = sizes.ravel()[: likelihood.rows]
                errors[wide] = np.inf
            rows = np.argpartition(errors, -count)[-count:]
            factors.ravel()[rows] = 0.0
            if likelihood.remainders(factors, steps).std() <= _SPREAD:
                return self.keeping(rows, likelihood, model, centre)
            count = 2 * count - len(wide)
        return self.keeping(np.arange(likelihood.rows), likelihood, model, centre)

    def remainder(self, draws: Floats) -> Floats:
        """The exact ln L less the compressed one, at each row of parameters."""
        if self.is_exact:
            return np.zeros(len(draws))
        return self.likelihood.remainders(self.factors, self.model.theta(draws) - self.centre)


def is_mild(remainders: Floats) -> bool:
    """Whether a compression is close enough for reweighting its draws to undo it."""
    heaviest = 1 / np.exp(remainders - remainders.max()).mean()
    return bool(remainders.std() <= _WORST_SPREAD and heaviest <= _HEAVIEST)
