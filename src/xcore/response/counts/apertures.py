"""What the X-rays say of each galaxy, and the weights w_ij that follow (A17 eq. 21)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from xcore import _kernels
from xcore.arrays import Booleans, Floats, Integers
from xcore.data.counts import MAX_COUNTS
from xcore.inference.executors import run_jobs
from xcore.inference.likelihood import LN_WEIGHT_DEPTH, LinearLikelihood
from xcore.physics.components import Grid
from xcore.response.counts.sky import KNOWN, Sky

#: Dex between the values that an uncertain gain can take.
GAIN_STEP = 0.1
_FEW_COUNTS = 5.0


def _host_nodes(places: Floats, kept: float) -> Floats:
    shares = np.exp(-(places**2) / 2)
    nodes = np.broadcast_arrays(shares / shares.sum(), places * np.sqrt(1 - kept), kept)
    return np.pad(np.column_stack(nodes), [(0, 11 - len(places)), (0, 0)])


#: Three ever finer ways to split the host's log-normal into narrower ones. Each of those has a
#: share, a centre in standard deviations, and the part of the variance that it keeps.
HOST_NODES = np.array(
    [
        _host_nodes(np.zeros(1), 1.0),
        _host_nodes(np.array([-1.5, 0.0, 1.5, 3.0]), 0.45),
        _host_nodes(np.linspace(-3.25, 3.25, 11), 0.125),
    ]
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Apertures:
    """Counts in one aperture per galaxy. Every field has one entry, or row, per galaxy.

    Attributes
    ----------
    counts
        Total counts N.
    background
        Expected background counts: b if it is known, else C / r.
    background_ratio
        r, the background region's area × exposure over the aperture's; infinite where b is known.
    background_prior
        Where b was measured, three columns: the shape a of a vague prior b^(a − 1), and the mean
        and Gamma shape of b among like apertures.
    gain
        k, the expected source counts per unit of the fitted quantity (A17 eq. 12).
    gain_shares, lowest_gain
        For an uncertain gain, the probability that it is ``lowest_gain`` × 10^(0.1 m).
    host, host_scatter
        Median counts from the galaxy's own emission, when that is not being fitted, and their
        log-normal scatter in dex.
    sky, field
        What all share of the sky under them, unless it is exactly the background, and which of
        its fields each lies in.
    crowding, faintest
        Where there are interlopers: the factor on their rates, and the counts that the faintest
        gives in each observation.
    colouring
        With two bands, how much likelier an interloper of these counts is for their colour.
    """

    counts: Floats
    background: Floats
    background_ratio: Floats
    gain: Floats
    background_prior: Floats | None = None
    gain_shares: Floats | None = None
    lowest_gain: Floats | None = None
    host: Floats | None = None
    host_scatter: Floats | None = None
    sky: Sky | None = None
    field: Integers | None = None
    crowding: Floats | None = None
    faintest: Floats | None = None
    colouring: Floats | None = None

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: slice | Integers | Booleans) -> Self:
        chosen: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        return replace(self, **chosen)

    def columns(self) -> dict[str, Floats]:
        return {
            name: column for name, column in vars(self).items() if isinstance(column, np.ndarray)
        }

    def scaled(self, factors: Floats) -> Self:
        """For a fit of each galaxy's value over its factor."""
        lowest = None if self.lowest_gain is None else self.lowest_gain * factors
        return replace(self, gain=self.gain * factors, lowest_gain=lowest)

    def by_observation(self) -> Floats:
        """As [galaxy, observation, (counts, mean and rate of the background, share of gain)]."""
        parts = np.broadcast_arrays(self.counts, *self.background_posterior(), 1.0)
        return np.column_stack(parts)[:, None]

    def with_backgrounds(self, factors: Floats) -> Self:
        """With each multiplied by its factor, as [galaxy, observation]."""
        prior = self.background_prior
        return replace(
            self,
            background=self.background * factors[:, 0],
            background_ratio=self.background_ratio / factors[:, 0],
            background_prior=None if prior is None else prior * factors ** np.array([0, 1, 0]),
        )

    def interloper_mean(self) -> Floats | float:
        """The counts that interlopers add, on average."""
        if self.sky is None or self.crowding is None or self.faintest is None:
            return 0.0
        light = self.sky.rates @ self.sky.levels[1:]
        return self.faintest.sum(axis=1) * light / (1 / self.crowding + self.sky.rates.sum())

    def with_known_sky(self) -> Self:
        """As if its backgrounds and interlopers' rates were exact."""
        if self.sky is None:
            return self
        return replace(
            self, sky=replace(self.sky, precision=KNOWN * np.eye(len(self.sky.precision)))
        )

    def signal(self, values: Floats | float) -> Floats:
        """The counts expected of sources whose fitted quantity is ``values``, errors aside."""
        return self.gain * values

    def value_of(self, signal: Floats) -> Floats:
        """The inverse of `signal`. It is not positive where that is not."""
        return signal / self.gain

    @property
    def background_variance(self) -> Floats:
        """Of the background counts in the aperture, the error of a measured one included."""
        mean, rate = self.background_posterior()
        return mean * (1 + 1 / rate)

    def background_posterior(self, pooled_below: float = _FEW_COUNTS) -> tuple[Floats, Floats]:
        """The mean of b, and the rate of its Gamma distribution: infinite where b is known.

        Where fewer than ``pooled_below`` background counts are expected, any vague prior would
        outweigh them, and the prior is that of like apertures instead.
        """
        if self.background_prior is None:
            return self.background, self.background_ratio
        vague, typical, shape = self.background_prior.T
        pooled = typical * self.background_ratio < pooled_below
        rate = self.background_ratio + pooled * shape / typical
        return (
            self.background * self.background_ratio + np.where(pooled, shape, vague)
        ) / rate, rate

    def likelihood(
        self,
        log_scales: Floats,
        alpha: float,
        threads: int | None = 1,
        slopes: Floats | None = None,
    ) -> LinearLikelihood:
        """A17 eq. 20 over Gamma components at ``log_scales``, and any departures' ``slopes``."""
        return LinearLikelihood.from_ln_weights(
            lambda rows: self[rows].ln_weights(log_scales, alpha, LN_WEIGHT_DEPTH),
            len(self),
            len(log_scales),
            threads,
            slopes,
        )

    def scaled_weights(self, grid: Grid, threads: int | None = 1) -> tuple[Floats, Floats]:
        """W as a plain array, each row scaled to a largest entry of 1, and the ln scales."""
        out = np.empty((len(self), len(grid.log_scales)), np.float32)

        def fill(rows: slice) -> Floats:
            ln_weights = self[rows].ln_weights(grid.log_scales, grid.alpha, LN_WEIGHT_DEPTH)
            ln_weights -= (largest := ln_weights.max(axis=1, keepdims=True))
            out[rows] = np.exp(ln_weights.clip(min=-LN_WEIGHT_DEPTH).astype(np.float32))
            return largest[:, 0]

        chunks = [slice(start, start + 4096) for start in range(0, len(self), 4096)]
        return out, np.concatenate(run_jobs(fill, chunks, jobs=threads))

    def ln_weights(
        self, log_scales: ArrayLike, alpha: float = 3.0, depth: float = np.inf
    ) -> Floats:
        """ln w_ij of A17 eq. 21: the probability of N_i under a Gamma component of scale L_j.

        A measured background, the host's emission and an uncertain gain are marginalised over.
        The last needs ``log_scales`` in even steps of a multiple of 0.1. Weights more than
        ``depth`` below their row's largest may be underestimated, which is faster.
        """
        log_scales = np.asarray(log_scales, dtype=float)
        if self.gain_shares is None or self.lowest_gain is None:
            return self._with_host(self.gain, log_scales, alpha, depth)
        weights = partial(self._with_host, self.lowest_gain, alpha=alpha, depth=depth)
        return averaged(weights, log_scales, self.gain_shares)

    def observing(self, values: Floats | float, rng: np.random.Generator) -> Self:
        """The same apertures with new counts, from sources whose fitted quantity is ``values``.

        Measured backgrounds are drawn afresh too, about a draw of their true level.
        """
        signal = self._drawn_signal(values, rng)
        level = background = self.background
        if self.background_prior is not None:
            level, rate = self.background_posterior(pooled_below=np.inf)
            level = rng.gamma(level * rate) / rate
            background = rng.poisson(level * self.background_ratio) / self.background_ratio
        mean = level + signal + self._drawn_host(rng) + self._drawn_interlopers(rng)[:, 0]
        counts = rng.poisson(mean.clip(max=MAX_COUNTS)).astype(float)
        return replace(self, counts=counts, background=background)

    def _drawn_interlopers(self, rng: np.random.Generator) -> Floats:
        if self.sky is None or self.crowding is None or self.faintest is None:
            return np.zeros((1, 1))
        return self.sky.drawn(self.crowding, self.faintest, rng)

    def _drawn_host(self, rng: np.random.Generator) -> Floats | float:
        if self.host is None or self.host_scatter is None:
            return 0.0
        return self.host * 10 ** rng.normal(0.0, self.host_scatter)

    def _drawn_signal(self, values: Floats | float, rng: np.random.Generator) -> Floats:
        if self.gain_shares is None or self.lowest_gain is None:
            return self.gain * values
        return self.lowest_gain * 10 ** drawn_offsets(self.gain_shares, rng) * values

    def _with_host(self, gain: Floats, log_scales: Floats, alpha: float, depth: float) -> Floats:
        """The host's log-normal is a sum of narrower ones, each of which joins the background.

        Background and host together are given the Gamma distribution of their mean and variance.
        """
        arguments = (gain, 10**log_scales, alpha, depth)
        background, rate = self.background_posterior()
        if self.host is None or self.host_scatter is None:
            return _integrate(self.counts, background, rate, *arguments)
        variance = (np.log(10) * self.host_scatter) ** 2
        terms = []
        for share, place, kept in HOST_NODES[-1]:
            narrow = kept * variance
            host = self.host * np.exp(place * np.sqrt(variance) + narrow / 2)
            mean = background + host
            excess = background / rate + host**2 * np.expm1(narrow)
            ratio = np.divide(mean, excess, out=np.full(len(self), np.inf), where=excess > 0)
            terms.append(np.log(share) + _integrate(self.counts, mean, ratio, *arguments))
        largest = reduce(np.maximum, terms)
        return largest + np.log(sum(np.exp(np.maximum(term - largest, -99)) for term in terms))


def averaged(ln_weights: Callable[[Floats], Floats], log_scales: Floats, shares: Floats) -> Floats:
    """ln w at ``log_scales``, averaged over factors of 10^(0.1 m) that have these ``shares``.

    w depends only on the product of factor and scale, so one longer grid serves every factor.
    """
    step = log_scales[1] - log_scales[0]
    stride = round(step / GAIN_STEP)
    width = len(log_scales) + (shares.shape[1] - 1) // stride
    nodes = log_scales[0] + GAIN_STEP * np.arange(stride)[:, None] + step * np.arange(width)
    sharp = ln_weights(nodes.ravel()).reshape(len(shares), stride, width)
    out = np.empty((len(shares), len(log_scales)))
    _kernels.blur(sharp, np.ascontiguousarray(shares, dtype=np.float32), out)
    return out


def drawn_offsets(shares: Floats, rng: np.random.Generator) -> Floats:
    """One draw of 0.1 m for each row of ``shares``."""
    return GAIN_STEP * (shares.cumsum(axis=1) < rng.random((len(shares), 1))).sum(axis=1)


def _integrate(
    counts: Floats,
    background: Floats,
    ratio: Floats,
    gain: Floats,
    scales: Floats,
    alpha: float,
    depth: float,
) -> Floats:
    growth = 1 / (1 + ratio)
    counts, first, gain = (
        np.ascontiguousarray(column, dtype=float)
        for column in (counts, background * (1 - growth), gain)
    )
    out = np.empty((len(counts), len(scales)))
    _kernels.gamma_poisson(counts, first, growth, gain, scales, alpha, depth, out)
    return out
