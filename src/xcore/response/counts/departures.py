"""How the true sky may depart from the fitted `Sky`, as further columns of a likelihood.

A factor t on a background, or on some interlopers' rates, adds (t − 1) D_i to the probability of a
galaxy's counts. D_i is the derivative for a galaxy of the sample's typical brightness. It sums to 0
over all possible counts, so the model stays a probability, and is unbiased at t = 1.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from xcore.arrays import Floats
from xcore.inference.priors import Prior
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.colours import clear_states
from xcore.response.counts.sky import RANGES, Sky

_MOST_FIELDS = 6  # with a scale each; the rest of a sample's move as one
_NEGLIGIBLE = 0.04  # of the counts' own variance
_NONLINEAR = 0.3  # in ln L, that the terms of second order in t may reach
_CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Departures:
    """Those that matter to a sample.

    Attributes
    ----------
    members
        Which quantities of `Sky.precision` each one moves, as [quantity, departure].
    prior
        Of their ln t.
    slopes
        D, as [galaxy, departure].
    """

    members: Floats
    prior: Prior
    slopes: Floats

    @classmethod
    def of(cls, apertures: Apertures, typical: Floats | None = None) -> Self | None:
        """None if the sky is as good as known. ``typical`` is each galaxy's expected signal."""
        if (sky := apertures.sky) is None:
            return None
        totals, bands = _backgrounds(apertures, sky), sky.offsets.shape[1]
        rank = np.argsort(np.argsort(-totals.sum(axis=1), kind="stable"))
        groups = np.eye(_MOST_FIELDS + 1)[rank.clip(max=_MOST_FIELDS)] * (
            totals.sum(1)[:, None] > 0
        )
        members = np.zeros((len(sky.precision), (_MOST_FIELDS + 1) * bands + RANGES))
        members[:-RANGES, :-RANGES] = np.kron(groups, np.eye(bands))
        members[-RANGES:, -RANGES:] = np.eye(RANGES)
        # The information that the galaxies' counts could hold on each.
        expected = np.bincount(sky.ranges, sky.rates, RANGES)
        if apertures.crowding is not None:
            expected *= (1 / (1 / apertures.crowding + sky.rates.sum())).sum() * np.array(
                [0.2, 1, 1]
            )
        information = np.append(totals, expected) @ members
        members = members[:, information > _NEGLIGIBLE * (sky.precision @ members * members).sum(0)]
        if not members.size:
            return None
        precision = members.T @ sky.precision @ members
        pull = members.T @ sky.precision @ np.append(sky.offsets, np.zeros(RANGES))
        typical = _typical_signal(apertures, sky) if typical is None else typical
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(apertures), _CHUNK))
        slopes = [_slopes(apertures[rows], sky, typical[rows], members) for rows in chunks]
        prior = Prior.gaussian(np.linalg.solve(precision, -pull), precision)
        return cls(members, prior, np.vstack(slopes))

    def applied[A: Apertures](self, apertures: A, ln_factors: Floats) -> tuple[A, bool]:
        """With the backgrounds at the mean of these draws, and whether that is too far for D."""
        sky = apertures.sky
        assert sky is not None
        by_field = self.members[:-RANGES]
        moves = (by_field @ ln_factors.mean(axis=0)).reshape(sky.offsets.shape)
        totals = _backgrounds(apertures, sky).ravel()
        spread = float((ln_factors @ (totals @ by_field) / totals.sum()).std())
        moved = apertures.with_backgrounds(np.exp(moves[apertures.field]))
        moved = replace(moved, sky=replace(sky, offsets=sky.offsets + moves, spread=spread or None))
        sigmas_squared = (moved.background - apertures.background) ** 2
        sigmas_squared /= apertures.background_variance + 1e-9
        return moved, bool((sigmas_squared**2).sum() / 4 > _NONLINEAR)


def scale_errors(apertures: Apertures) -> tuple[float, float]:
    """The error of these galaxies' mean scale of the background, before their fit and after it."""
    if (sky := apertures.sky) is None:
        return 0.0, 0.0
    totals = _backgrounds(apertures, sky).ravel()
    shares, size = totals / totals.sum(), len(totals)
    before = float(np.sqrt(shares @ np.linalg.solve(sky.precision[:size, :size], shares)))
    return before, min(sky.spread or before, before)


def _backgrounds(apertures: Apertures, sky: Sky) -> Floats:
    """Their sums as [field, observation]."""
    means, field = apertures.by_observation()[..., 1].T, np.asarray(apertures.field)
    return np.array([np.bincount(field, each, len(sky.offsets)) for each in means], float).T


def _states(apertures: Apertures, sky: Sky, signal: Floats) -> tuple[Floats, Floats, Floats]:
    """The probability of each state with the counts, its derivatives in the ln scales, and the
    signal with the host's."""
    counts, background, rate, share = np.moveaxis(apertures.by_observation(), 2, 0)
    variance = signal**2 / 3
    if apertures.host is not None and apertures.host_scatter is not None:
        spread = np.exp((np.log(10) * apertures.host_scatter) ** 2)
        host = apertures.host * np.sqrt(spread)
        signal, variance = signal + host, variance + host**2 * (spread - 1)
    mean, excess = background + share * signal[:, None], share**2 * variance[:, None]
    faintest = 0 * share if apertures.faintest is None else apertures.faintest
    ln_chances, derivatives = sky.states(counts, mean, excess + background / rate, faintest)
    chances = np.exp(ln_chances.clip(min=-70))
    if apertures.crowding is not None:
        chances *= sky.chances(apertures.crowding)
    if apertures.crowding is not None and apertures.colouring is not None:
        chances *= apertures.colouring[:, None] ** clear_states(sky, counts, background, faintest)
    return chances, next(derivatives) * background[:, None], signal


def _slopes(apertures: Apertures, sky: Sky, signal: Floats, members: Floats) -> Floats:
    chances, by_scale, signal = _states(apertures, sky, signal)
    by_field = members[:-RANGES].reshape(*sky.offsets.shape, -1)[apertures.field]
    slopes = np.einsum("io,iom->im", np.einsum("ik,iko->io", chances, by_scale), by_field)
    if apertures.crowding is not None:
        by_rate = chances - sky.chances(apertures.crowding) * chances.sum(axis=1, keepdims=True)
        slopes += by_rate[:, 1:] @ members[-RANGES:][sky.ranges]
    # A galaxy that should outshine the sky says nothing of it, and may be unlike the typical one.
    # Its D must fall faster than its weights do, if it has far fewer counts than it should.
    excess = (signal**2 / (6 * (apertures.background_variance + 0.3))) ** 2
    fading = np.where(excess < 800, np.exp(-excess.clip(max=800) / 16) / (1 + excess), 0)
    return (slopes * fading[:, None]).astype(np.float32)


def _typical_signal(apertures: Apertures, sky: Sky) -> Floats:
    """That of the one value of the fitted quantity which suits most of the galaxies best."""
    some = apertures[:: 1 + len(apertures) // 300]
    reach = np.median(some.value_of(np.sqrt(some.background_variance + 0.3)))
    values = reach * 10 ** np.append([-4, -3, -2], np.arange(-1.5, 1.3, 0.15))
    repeated = some[np.tile(np.arange(len(some)), len(values))]
    alone = replace(sky, rates=sky.rates[:0])
    signals = repeated.signal(np.repeat(values, len(some)))
    chances = _states(replace(repeated, crowding=None), alone, signals)[0].reshape(len(values), -1)
    best = np.log(chances + 0.05 * chances.max(axis=0)).sum(axis=1).argmax()
    return apertures.signal(values[best])
