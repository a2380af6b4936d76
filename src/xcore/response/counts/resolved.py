"""Apertures whose weights are built from narrow components in L_X, 0.1 dex apart.

That serves whatever depends on L_X itself: absorption, Marconi's correction, and several
observations of one source. It serves interlopers too. Each observation varies by about 0.07 dex
about the source's luminosity, as a spread of 0.2 in Γ makes two bands do.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, digamma, polygamma

from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.data.counts import MAX_COUNTS
from xcore.errors import InputError
from xcore.inference.likelihood import LinearLikelihood
from xcore.kernels import _resolved
from xcore.physics.accretion import AccretionRate
from xcore.response.counts.absorber import AVERAGED, FIRST_LOG_LX, Classes, absorber, slots
from xcore.response.counts.apertures import GAIN_STEP, HOST_NODES, Apertures, drawn_offsets

_LN10 = np.log(10.0)
#: Of the log L_X of a narrow component.
NARROW_VARIANCE = polygamma(1, _resolved.SHAPE) / _LN10**2
_ALPHAS = (1.0, 10.0)  # of the components that the narrow ones can build
_REACH = (-4.0, 1.8)  # dex about its scale that hold all but 10⁻⁴ of such a component
# A host's bright tail, over the noise of its aperture, from which it needs the next set of nodes.
_HOST_LEVELS = (0.6, 3.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class ResolvedApertures(Apertures):
    """Here ``gain`` is the counts per unit of L_X, and all is summed over the observations.

    Attributes
    ----------
    assumptions
        Those that the fit keeps. They are every galaxy's.
    observations
        As [galaxy, observation, 4]: its counts, the mean and rate of its background, and its share
        of the gain, which is 0 where the galaxy was not observed. None if there is only one.
    log_mass
        For a fit of λ, the stellar mass at which λ gives L_X.
    mass_shares, lowest_mass
        The probability that the black hole is that of the mass ``lowest_mass`` + 0.1 m. The
        lowest is the same for every galaxy.
    z, log_lx_offset
        For absorption: the redshift, and the true log L_X less that which ``log_mass`` gives.
    """

    assumptions: Assumptions
    observations: Floats | None = None
    log_mass: Floats | None = None
    mass_shares: Floats | None = None
    lowest_mass: Floats | None = None
    z: Floats | None = None
    log_lx_offset: Floats | None = None

    @property
    def rate(self) -> AccretionRate:
        return self.assumptions.accretion_rate

    def by_observation(self) -> Floats:
        return super().by_observation() if self.observations is None else self.observations

    def with_backgrounds(self, factors: Floats) -> Self:
        if self.observations is None:
            return super().with_backgrounds(factors)
        observations = self.observations * factors[..., None] ** np.array([0, 1, -1, 0])
        return replace(self, **summed(observations))

    def with_mass_shares(self, shares: Floats) -> Self:
        """Weighting each mass by these, which need not sum to 1."""
        return replace(self, mass_shares=shares)

    def signal(self, values: Floats | float) -> Floats:
        return self.gain * self._luminosities(values, self.log_mass)

    def value_of(self, signal: Floats) -> Floats:
        if self.log_mass is None:
            return signal / self.gain
        log_lx = np.log10(signal.clip(min=1e-300) / self.gain)
        return (signal > 0) * 10 ** self.rate.log_lambda(log_lx, self.log_mass)

    def ln_weights(
        self, log_scales: ArrayLike, alpha: float = 3.0, depth: float = np.inf
    ) -> Floats:
        nodes = np.asarray(log_scales) + digamma(alpha) / _LN10
        if abs(alpha / _resolved.SHAPE - 1) < 0.1 and np.allclose(np.diff(nodes), GAIN_STEP):
            return np.log(self.narrow_weights(nodes, AVERAGED)[:, 0])
        return self.ln_class_weights(log_scales, alpha, AVERAGED)

    def ln_class_weights(self, log_scales: ArrayLike, alpha: float, classes: Classes) -> Floats:
        """ln w for AGN of each class of N_H, flattened from [galaxy, component, class]."""
        scales = np.asarray(log_scales, dtype=float)
        if self._is_stretched:
            weights = self._stretched(scales, classes, partial(_composing, alpha=alpha))
        else:
            nodes, shares = narrow_shares(scales, alpha)
            narrow = self.narrow_weights(nodes, classes)
            weights = (narrow.reshape(-1, len(nodes)) @ shares).reshape(*narrow.shape[:2], -1)
        return np.log(weights, out=weights).swapaxes(1, 2).reshape(len(self), -1)

    def class_likelihood(
        self,
        log_scales: Floats,
        alpha: float,
        classes: Classes,
        threads: int | None = 1,
        slopes: Floats | None = None,
    ) -> LinearLikelihood:
        """Of θ as `ln_class_weights` has it."""
        return LinearLikelihood.from_ln_weights(
            lambda rows: self[rows].ln_class_weights(log_scales, alpha, classes),
            len(self),
            len(log_scales) * (max(classes) + 1),
            threads,
            slopes,
        )

    def narrow_weights(self, nodes: Floats, classes: Classes, power: int = 0) -> Floats:
        """The probability of the counts at each log value, as [galaxy, class, node].

        With a ``power``, it is weighted by that of log L_X, less any ``log_lx_offset``.
        """
        if self._is_stretched:
            return self._stretched(nodes, classes, _interpolating, power)
        first = nodes[0]
        if self.lowest_mass is not None:
            first = self.rate.log_lx(first, self.lowest_mass[0])
        return self._resolve(first, len(nodes), classes, self.mass_shares, power)

    @property
    def _is_stretched(self) -> bool:
        return self.log_mass is not None and self.rate.bolometric != "constant"

    def _stretched(
        self, values: Floats, classes: Classes, shares: Callable[..., Floats], power: int = 0
    ) -> Floats:
        """Where L_X is not proportional to λ. Each of the ``values`` is a sum of narrow components.

        Their ``shares`` come from their log λ at the lowest mass. Any other mass shifts the values.
        """
        assert self.mass_shares is not None
        assert self.lowest_mass is not None
        stride, masses = round((values[1] - values[0]) / GAIN_STEP), self.mass_shares.shape[1]
        shifted = values[0] + GAIN_STEP * np.arange(stride * (len(values) - 1) + masses)
        ends = self.rate.log_lx(shifted[[0, -1]] + _REACH, self.lowest_mass[0])
        log_lx = GAIN_STEP * np.arange(np.floor(ends[0] / GAIN_STEP), ends[1] / GAIN_STEP)
        narrow = self._resolve(log_lx[0], len(log_lx), classes, None, power)
        matrix = shares(self.rate.log_lambda(log_lx, self.lowest_mass[0]), shifted)
        sums = (narrow.reshape(-1, len(log_lx)) @ matrix).reshape(*narrow.shape[:2], -1)
        windows = np.lib.stride_tricks.sliding_window_view(sums, masses, axis=2)[:, :, ::stride]
        return np.einsum("gcvm,gm->gcv", windows, self.mass_shares)

    def _resolve(
        self, first: float, count: int, classes: Classes, masses: Floats | None, power: int
    ) -> Floats:
        """At ``count`` nodes of log L_X, each averaged over those above it by ``masses``."""
        sure = np.ones((len(self), 1), np.float32)
        gains, masses = (
            sure if shares is None else np.ascontiguousarray(shares, np.float32)
            for shares in (self.gain_shares, masses)
        )
        true, margin = count + masses.shape[1] - 1, _resolved.MARGIN
        log_lx = first + GAIN_STEP * np.arange(-margin, true + gains.shape[1] + margin)
        resolver = _resolved.Resolver(
            scales=10**log_lx / np.exp(digamma(_resolved.SHAPE)),
            factors=log_lx[margin : margin + true] ** power,
            host_nodes=HOST_NODES,
            **self._interlopers(),
            **absorber(self.assumptions, classes),
        )
        out = np.empty((len(self), 1 + max(classes), count))
        resolver.weights(*self._kernel_rows(first), gains, masses, out)
        return out

    def observing(self, values: Floats | float, rng: np.random.Generator) -> Self:
        """As `Apertures.observing`, of sources that are not absorbed."""
        if self.observations is None:
            return super().observing(values, rng)
        signal = self._drawn_signal(values, rng) + self._drawn_host(rng)
        _, level, rate, share = np.moveaxis(observations := self.observations.copy(), 2, 0)
        shape = np.where(known := np.isinf(rate), 1.0, level * np.nan_to_num(rate, posinf=0.0))
        mean = level * np.where(known, 1.0, rng.gamma(shape) / shape) + share * signal[:, None]
        mean += self._drawn_interlopers(rng)
        observations[..., 0] = rng.poisson(mean.clip(max=MAX_COUNTS))
        return replace(self, **summed(observations), colouring=None)

    def _interlopers(self) -> dict[str, Any]:
        if self.sky is None:
            return {"levels": np.zeros(1), "odds": np.ones(1)}
        return {"levels": self.sky.levels, "odds": np.append(1.0, self.sky.rates)}

    def _kernel_rows(self, first_log_lx: float) -> tuple[Floats, Floats, np.ndarray]:
        gain = self.gain if self.lowest_gain is None else self.lowest_gain
        parts = self.by_observation()
        share = parts[..., 3]
        faintest = 0 * share if self.faintest is None else self.faintest
        shapes = np.broadcast_to(self.sky.shapes if self.sky else 1.0, share.shape)
        data = np.dstack([parts[..., :3], share * gain[:, None], share, faintest, shapes])
        hosts, keys = np.zeros((len(self), 4)), np.zeros((len(self), 3), np.intc)
        hosts[:, 2] = 0.0 if self.crowding is None else self.crowding
        hosts[:, 3] = 1.0 if self.colouring is None else self.colouring
        if self.host is not None and self.host_scatter is not None:
            hosts[:, 0], hosts[:, 1] = self.host, (_LN10 * self.host_scatter) ** 2
            tail = self.host * (100**self.host_scatter - 1) * (1 + hosts[:, 1])
            noise = np.sqrt(1 + parts[..., 1])
            keys[:, 0] = np.searchsorted(_HOST_LEVELS, tail * (share / noise).sum(axis=1))
        if self.z is not None and self.log_lx_offset is not None:
            log_lx = first_log_lx + self.log_lx_offset + np.log10(gain / self.gain)
            keys[:, 1], keys[:, 2] = slots(self.z), np.rint((log_lx - FIRST_LOG_LX) / GAIN_STEP)
        return np.ascontiguousarray(data), hosts, keys

    def _drawn_signal(self, values: Floats | float, rng: np.random.Generator) -> Floats:
        log_mass = None
        if self.lowest_mass is not None and self.mass_shares is not None:
            log_mass = self.lowest_mass + drawn_offsets(self.mass_shares, rng)
        return super()._drawn_signal(self._luminosities(values, log_mass), rng)

    def _luminosities(self, values: Floats | float, log_mass: Floats | None) -> Floats | float:
        if log_mass is None:
            return values
        return 10 ** self.rate.log_lx(np.log10(np.maximum(values, 1e-300)), log_mass)


def summed(observations: Floats) -> dict[str, Any]:
    """The fields that follow from them. The background has the Gamma of its mean and variance."""
    counts, background, rate, _ = np.moveaxis(observations, 2, 0)
    mean, excess = background.sum(axis=1), (background / rate).sum(axis=1)
    ratio = np.divide(mean, excess, out=np.full_like(mean, np.inf), where=excess > 0)
    return {
        "counts": counts.sum(axis=1),
        "background": mean,
        "background_ratio": ratio,
        "observations": observations,
    }


def narrow_shares(log_scales: Floats, alpha: float) -> tuple[Floats, Floats]:
    """The mean logs of the narrow components, and their shares as [narrow, component]."""
    low, high = log_scales.min() - 4 / alpha, log_scales.max() + np.log10(_resolved.SHAPE)
    nodes = GAIN_STEP * np.arange(np.floor(low / GAIN_STEP), high / GAIN_STEP)
    return nodes, _composing(nodes, log_scales, alpha)


def _composing(nodes: Floats, log_scales: Floats, alpha: float) -> Floats:
    """A Gamma of shape α is exactly one of shape A whose scale is multiplied by a Beta(α, A − α).

    Where the ``nodes`` are stretched apart, each is wider, and so of a lower shape.
    """
    if not _ALPHAS[0] <= round(alpha, 1) <= _ALPHAS[1]:
        raise InputError(
            f"alpha is {alpha}: with absorption, Marconi's correction, interlopers, several tables "
            "or errors of mass, give 1 to 10."
        )
    stretch = np.gradient(nodes, GAIN_STEP)[:, None]
    shape = 0.5 + (_resolved.SHAPE - 0.5) / stretch**2
    ln_u = np.minimum(_LN10 * (nodes[:, None] - log_scales) - digamma(shape), -1e-12)
    ln_beta = alpha * ln_u + (shape - alpha - 1) * np.log(-np.expm1(ln_u))
    # The floor keeps every product a normal number.
    shares = stretch * np.exp((ln_beta - betaln(alpha, shape - alpha)).clip(min=-200))
    return shares / shares.sum(axis=0)


def _interpolating(nodes: Floats, values: Floats) -> Floats:
    places = np.interp(values, nodes, np.arange(len(nodes)))
    return (1 - np.abs(np.arange(len(nodes))[:, None] - places)).clip(min=0)
