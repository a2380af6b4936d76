"""How the interlopers' counts divide between a soft and a hard band, as the blanks show it.

A `Sky` scatters each band on its own, which gives a broad hump of colours. Real interlopers are
AGN, and mostly have one colour. A fit would find the galaxies' AGN the likelier for it, and take
some of their light. So each galaxy's chance of an interloper is scaled by how common its colour is.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit, gammaln

from xcore.arrays import Booleans, Floats, Integers
from xcore.response.counts.sky import Sky

_COLOURS = np.arange(-2.5, 4.6, 0.25)  # ln of hard over soft counts, about the interlopers' mean
_BLUR = 0.15  # about each of those
_PRIOR, _ROUNDS = 4.0, 40  # blanks that the broad hump is worth, and steps of EM
_BRIGHT = 25.0  # counts, from which interlopers have colours of their own
_CHUNK = 1 << 15


class Lit(NamedTuple):
    """Apertures as [aperture, observation], as `Sky.states` takes them, and their crowding."""

    counts: Floats
    mean: Floats
    excess: Floats
    faintest: Floats
    crowding: Floats


def colour_factors(sky: Sky, hard: Booleans, blanks: Lit, numbers: Floats, galaxies: Lit) -> Floats:
    """For each galaxy. ``hard`` marks the harder observations; ``numbers`` count the ``blanks``."""
    hump = np.exp(-0.5 * (_COLOURS / 1.5) ** 2)
    shares = np.tile(hump := hump / hump.sum(), (2, 1))
    rows, bright, rest, by_colour = _ratios(sky, hard, blanks)
    for group, own in enumerate((~bright, bright)):
        weights, others, ratios = numbers[rows[own]], rest[own], by_colour[own]
        for _ in range(_ROUNDS):
            found = shares[group] * (weights / (others + ratios @ shares[group]) @ ratios)
            found = np.convolve(found, [0.05, 0.9, 0.05], "same") + _PRIOR * hump
            shares[group] = found / found.sum()
    factors = np.ones(len(galaxies.crowding))
    rows, bright, _, by_colour = _ratios(sky, hard, galaxies)
    factors[rows] = np.vecdot(by_colour, shares[1 * bright]).clip(1e-3, 1e3)
    return factors


def clear_states(sky: Sky, counts: Floats, mean: Floats, faintest: Floats) -> Booleans:
    """As [aperture, state]: those that the factors act on, here and in the compiled weights."""
    net, faintest = counts - mean, faintest.clip(min=1e-30)
    least = np.maximum(0.5 * np.sqrt(mean + 0.3), 0.1 * net) / faintest
    return sky.levels >= np.maximum(least.min(axis=1), (net / faintest).max(axis=1) / 4)[:, None]


def _ratios(sky: Sky, hard: Booleans, lit: Lit) -> tuple[Integers, Booleans, Floats, Floats]:
    """The apertures that may hold a clear interloper, and which of them a bright one. Then, over
    the `Sky`'s chance that they do: that of their counts without it, and with each colour."""
    groups = np.column_stack([~hard, hard]).astype(float)
    counts, mean, excess, faintest = (each @ groups for each in lit[:4])
    spread = (lit.faintest**2 / sky.shapes) @ groups
    noise = np.sqrt(mean + excess + 0.3)
    rows = np.flatnonzero((faintest > 0).all(axis=1) & ((counts - mean) / noise > 0.7).any(axis=1))
    found = [(np.empty(0, bool), np.empty(0), np.empty((0, len(_COLOURS))))]
    for own in (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)):
        two = Lit(counts[own], mean[own], excess[own], faintest[own], lit.crowding[own])
        found.append(_of_two(sky, two, spread[own]))
    bright, rest, by_colour = map(np.concatenate, zip(*found, strict=True))
    return rows, bright, rest, by_colour


def _of_two(sky: Sky, lit: Lit, spread: Floats) -> tuple[Booleans, Floats, Floats]:
    """The summed counts are as the `Sky` has them, and only their division is replaced."""
    chances, clear = (
        sky.chances(lit.crowding),
        clear_states(sky, lit.counts, lit.mean, lit.faintest),
    )
    shapes = (lit.faintest**2 / spread)[:, None]
    apart = chances * np.exp(replace(sky, shapes=shapes).states(*lit[:4])[0].clip(min=-200))
    total, mean, excess, faintest = (each.sum(axis=1, keepdims=True) for each in lit[:4])
    shapes = faintest**2 / spread.sum(axis=1, keepdims=True)
    summed = replace(sky, shapes=shapes[:, None]).states(total, mean, excess, faintest)[0]
    summed = clear * chances * np.exp(summed.clip(min=-200)) + 1e-300
    light = faintest * sky.levels
    variance = light + light**2 / shapes
    own = light + (total - mean - light) * variance / (variance + mean + excess)
    own = ((summed * own).sum(axis=1) / summed.sum(axis=1)).clip(0, total[:, 0])[:, None]
    hardness = expit(_COLOURS + np.log(lit.faintest[:, 1:] / lit.faintest[:, :1]))
    share = own / total * hardness + (1 - own / total) * lit.mean[:, 1:] / mean.clip(min=1e-30)
    size = share * (1 - share) / (_BLUR * hardness * (1 - hardness) * own / total + 1e-4) ** 2
    soft, hard = np.split(lit.counts, 2, axis=1)
    first, second = size * share + 1e-9, size * (1 - share) + 1e-9
    ln_split = betaln(hard + first, soft + second) - betaln(first, second)
    ln_split += gammaln(total + 1) - gammaln(hard + 1) - gammaln(soft + 1)
    held = (apart * clear).sum(axis=1) + 1e-300
    by_colour = np.exp(ln_split.clip(min=-200)) * (summed.sum(axis=1) / held)[:, None]
    return own[:, 0] > _BRIGHT, (apart * ~clear).sum(axis=1) / held, by_colour
