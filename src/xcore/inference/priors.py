"""Priors on θ, as the few kinds of term that the compiled density knows."""

from dataclasses import dataclass
from functools import cached_property
from math import log, pi

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.inference.likelihood import Blocks
from xcore.kernels._density import Density

LN10 = log(10.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Prior:
    """A density over ℓ = ln θ, for ``groups`` independent groups of ``group_size`` components.

    Its logarithm is ``ln_constant`` plus, within each group,

        − ½ Σ link_j (ℓ_(j+1) − ℓ_j − drift_j)²           a random walk
        − ½ Σ wall_j (distance of ℓ_j from [low_j, high_j])²   soft bounds, or a normal
        + Σ power_j ℓ_j + sink × ln(1 − θ_1)               Dirichlet and beta factors

    With ``simplex``, each group sums to 1 and the density is over its log ratios, where a flat
    Dirichlet has every power 1. Each term broadcasts to (groups, group_size); ``link`` and
    ``drift`` to one column fewer. A new prior is a function that returns one of these.
    """

    group_size: int
    groups: int = 1
    simplex: bool = True
    link: ArrayLike = 0.0
    drift: ArrayLike = 0.0
    power: ArrayLike = 0.0
    low: ArrayLike = 0.0
    high: ArrayLike = 0.0
    wall: ArrayLike = 0.0
    sink: float = 0.0
    ln_constant: float = float("nan")  # NaN where the normalisation, and so ln Z, is unknown

    @property
    def size(self) -> int:
        return self.groups * self.group_size

    @property
    def dimension(self) -> int:
        return self.size - self.groups * self.simplex

    @cached_property
    def terms(self) -> Floats:
        """link, drift, power, low, high and wall, each with one entry per component."""
        terms = np.zeros((6, self.groups, self.group_size))
        terms[0, :, :-1], terms[1, :, :-1] = self.link, self.drift
        terms[2], terms[3], terms[4], terms[5] = self.power, self.low, self.high, self.wall
        return terms.reshape(6, -1)

    def coordinates(self, theta: Floats) -> Floats:
        """The sampler's coordinates of one positive θ."""
        if not self.simplex:
            return np.log(theta)
        grouped = theta.reshape(self.groups, self.group_size)
        return np.log(grouped[:, 1:] / grouped.cumsum(axis=1)[:, :-1]).ravel()

    def thetas(self, points: Floats) -> Floats:
        """θ at each of the sampler's ``points`` [..., coordinate]."""
        thetas = self.density().evaluate(points.reshape(-1, self.dimension))[2]
        return thetas.reshape(*points.shape[:-1], self.size)

    def density(
        self,
        centre: Floats | float = 0.0,
        slope: Floats | float = 0.0,
        curvature: Floats | float = 0.0,
    ) -> Density:
        """The compiled prior, times a likelihood whose logarithm is quadratic about ``centre``."""
        zeros = np.zeros((self.size, self.size))
        quadratic = (zeros[0] + centre, zeros[0] + slope, zeros + curvature)
        return Density(self, Blocks.empty(0, self.size), *quadratic)


def smoothness_prior(size: int, sigma: float = 0.3) -> Prior:
    """A17 eqs. 22 and 23: A₁ is uniform, and the others walk in steps of ``sigma`` dex."""
    link = np.full(size - 1, (sigma * LN10) ** -2)
    link[0] = 0.0
    return Prior(
        group_size=size,
        link=link,
        power=np.arange(size) == 0,
        sink=1.0,
        ln_constant=0.5 * (size - 2) * log(link[-1] / (2 * pi)),
    )
