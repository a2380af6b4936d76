"""The posterior of the source counts in a sum of apertures.

The summed counts are Poisson about the sources' S and the sky's B, whatever each source gives. S
has a flat prior above 0, and B is averaged over.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammainc, gammaincc, ndtr, ndtri, xlogy

from xcore.arrays import Floats
from xcore.response.counts.sky import RANGES, Sky

_NODES, _POINTS = 120, 160  # of B, and of S
_MANY = 100  # objects, from which a sum of capped counts is near enough to normal
_SKIES = 3000  # that are drawn, where there are interlopers


class Photons(NamedTuple):
    """Apertures as [object, observation], with 0 where there was none.

    ``background`` is unbiased, and ``rate`` is infinite where it is known. The
    rest are as in `Apertures`.
    """

    counts: Floats
    background: Floats
    rate: Floats
    sky: Sky | None = None
    field: np.ndarray | None = None
    crowding: Floats | None = None
    faintest: Floats | None = None
    colouring: Floats | None = None


@dataclass(frozen=True, eq=False)
class Signal:
    """A weighted sum, as ``counts`` Poisson events of ``size`` each. Equal weights make it exact.

    Attributes
    ----------
    total
        The weighted sum of the counts itself.
    nodes, chances
        The values of B, in events, and their prior probabilities.
    floor
        The chance that one interloper alone gives the excess.
    capped
        With interlopers: the excess with each aperture's counts capped, and its error. S is at
        least that, so one bright source of doubtful origin cannot hide many faint ones.
    """

    total: float
    counts: float
    size: float
    nodes: Floats
    chances: Floats
    floor: float = 0.0
    capped: tuple[float, float] | None = None

    @classmethod
    def of(cls, photons: Photons, weights: Floats, rng: np.random.Generator) -> Self:
        """Of Σ ``weights`` × counts. The prior is worth one more event of a typical weight."""
        squares = weights**2
        total, typical = float(np.vdot(weights, photons.counts)), squares.sum() / weights.sum()
        expected = (photons.counts + photons.background) / 2
        size = (np.vdot(squares, expected) + typical**2) / (np.vdot(weights, expected) + typical)
        mean, variance = _background(photons, weights)
        if photons.crowding is None:
            nodes, chances, floor = *_gamma_nodes(mean, variance), 0.0
        else:
            light, floor = _interlopers(photons, weights, total - mean, rng)
            nodes = np.sort(rng.gamma(shape := mean**2 / variance, mean / shape, _SKIES) + light)
            chances = np.full(_SKIES, 1 / _SKIES)
        counts = max((total + typical) / size - 1, 0.0)
        many = photons.crowding is not None and np.count_nonzero(weights.any(axis=1)) >= _MANY
        capped = _capped_excess(photons, weights, variance, rng) if many else None
        return cls(total, counts, float(size), nodes / size, chances, floor, capped)

    @property
    def background(self) -> float:
        """The median of B, in the units of `total`."""
        return float(self.size * self.nodes[np.searchsorted(self.chances.cumsum(), 0.5)])

    @cached_property
    def sigmas(self) -> float:
        """How unlikely the sky alone is to give so many counts, as a normal's one-sided σ."""
        return max(self._sum_sigmas(), self.capped[0] / self.capped[1] if self.capped else 0.0)

    def _sum_sigmas(self) -> float:
        chance = self.chances @ gammainc(max(self.counts, 1e-12), self.nodes)
        if (chance := max(chance, self.floor)) > 1e-12:
            return float(-ndtri(min(chance, 0.5))) + 0.0
        # Beyond the nodes' reach, the likelihood ratio serves.
        mean = self.chances @ self.nodes
        spread = 1 + self.chances @ (self.nodes - mean) ** 2 / mean
        return max(
            float(
                np.sqrt(2 * (xlogy(self.counts, self.counts / mean) - self.counts + mean) / spread)
            ),
            7.0,
        )

    @cached_property
    def density(self) -> tuple[Floats, Floats]:
        """Evenly spaced S, in the units of `total`, and the posterior there up to a factor."""
        nodes, chances, counts = self.nodes, self.chances, self.counts
        if len(nodes) > _NODES:
            nodes, chances = nodes.reshape(_NODES, -1).mean(axis=1), np.full(_NODES, 1 / _NODES)
        noise = np.sqrt(counts + 1)
        likely = chances * gammaincc(counts + 1, nodes) + 1e-300 * (nodes == nodes[0])
        first, last = nodes[likely > 1e-5 * likely.max()][[0, -1]]
        high = max(counts - first, 0) + 6 * noise + 8
        values = np.linspace(max(counts - last - 6 * noise, 0), high, _POINTS)
        # Where the nodes lie further apart than the noise, each stands for the range about it.
        width = np.maximum((np.gradient(nodes) if len(nodes) > 1 else 0) / noise, 1.0) ** 2
        means = (values[:, None] + nodes).clip(min=1e-300)
        logs = (counts * np.log(means / max(counts, 1e-300)) + counts - means) / width
        values, density = values * self.size, np.exp(logs - logs.max()) @ (chances / np.sqrt(width))
        if self.capped and self.capped[0] > 3 * self.capped[1]:
            density *= ndtr((values - self.capped[0]) / self.capped[1] + 1) + 1e-30
        return values, density

    def quantiles(self, levels: Floats) -> Floats:
        """Of S, in the units of `total`."""
        values, density = self.density
        below = np.append(0, np.cumsum(density[1:] + density[:-1]))
        return np.interp(levels * below[-1], below, values)


def _background(photons: Photons, weights: Floats) -> tuple[float, float]:
    """The mean and variance of the weighted sum. Measured ones share half a count of prior."""
    light, per_count = weights * photons.background, weights / photons.rate
    prior = float((per_count**2).sum() / per_count.sum()) if per_count.any() else 0.0
    mean, variance = light.sum() + prior / 2, np.vdot(light, per_count) + prior**2 / 2
    if (sky := photons.sky) is not None and photons.field is not None:
        totals = np.array([np.bincount(photons.field, each, len(sky.offsets)) for each in light.T])
        size = totals.size
        variance += totals.T.ravel() @ np.linalg.solve(
            sky.precision[:size, :size], totals.T.ravel()
        )
    mean = max(float(mean), 1e-9 * weights.max())
    return mean, max(float(variance), 1e-12 * mean**2)


def _capped_excess(
    photons: Photons, weights: Floats, known: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Against simulated skies. ``known`` is the variance of the summed background."""
    sky, crowding, faintest = photons.sky, photons.crowding, photons.faintest
    assert sky is not None
    assert crowding is not None
    assert faintest is not None
    level, count = photons.background, len(weights)
    cap = np.ceil(level + 3 * np.sqrt(level) + 2)
    rows = np.tile(np.arange(count), 1 + 40_000 // count)
    drawn = rng.poisson(level[rows] + sky.drawn(crowding[rows], faintest[rows], rng).clip(max=1e6))
    sums = (weights[rows] * (np.minimum(drawn, cap[rows]) - level[rows])).sum(axis=1)
    seen = np.vdot(weights, np.minimum(photons.counts, cap) - level)
    variance = count * sums.var() * (1 + count / len(rows) + count / max(sky.blanks, count)) + known
    return float(seen - count * sums.mean()), float(np.sqrt(variance))


def _gamma_nodes(mean: float, variance: float) -> tuple[Floats, Floats]:
    """Even in the cube root, in which a Gamma is nearly normal."""
    shape = mean**2 / variance
    if variance < 1e-10 * mean**2:
        return np.array([mean]), np.ones(1)
    middle, width = 1 - 1 / (9 * shape), 1 / np.sqrt(9 * shape)
    edges = np.linspace(max(middle - 7.5 * width, 0), middle + 7.5 * width, _NODES + 1)
    chances = -np.diff(gammaincc(shape, shape * edges**3))
    return mean * ((edges[1:] + edges[:-1]) / 2) ** 3, chances / chances.sum()


def _interlopers(
    photons: Photons, weights: Floats, excess: float, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Draws of their summed light, and the chance that one gives the ``excess``.

    None is far brighter than the brightest aperture, since the sample would show it.
    """
    sky, crowding, faintest = photons.sky, photons.crowding, photons.faintest
    assert sky is not None
    assert crowding is not None
    assert faintest is not None
    some, levels = slice(None, None, step := 1 + len(crowding) // 5000), sky.levels[1:]
    net = (photons.counts - photons.background).sum(axis=1)
    brightest = 2 * max(net.max(), 0) + 3 * np.sqrt(photons.background[some].sum(axis=1) + 1)
    possible = np.outer(faintest[some].sum(axis=1), levels) < brightest[:, None]
    chances = sky.chances(crowding[some])[:, 1:] * possible
    light = (weights * faintest)[some].sum(axis=1)
    numbers = chances.sum(axis=0) + 1e-300
    mean = levels * (light @ chances) / numbers + 1e-300
    square = levels**2 * (light**2 @ chances) / numbers * (1 + 1 / sky.shapes.mean())
    shape = mean**2 / np.maximum(square - mean**2, 1e-300)
    numbers *= len(crowding) / len(light) if step > 1 else 1
    covariance = np.linalg.inv(sky.precision[-RANGES:, -RANGES:])
    # The blanks fix the sum of these and the background, whose error is counted with that.
    rates = np.exp(rng.multivariate_normal(np.zeros(RANGES), covariance, _SKIES))[:, sky.ranges]
    drawn = rng.poisson(numbers * rates)
    floor = numbers @ gammaincc(shape.clip(min=1e-9), shape * max(excess, 0) / mean)
    return rng.gamma(drawn * shape, mean / shape.clip(min=1e-300)).sum(axis=1), float(floor) / 2
