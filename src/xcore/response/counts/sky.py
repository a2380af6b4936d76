"""What an aperture holds when its galaxy gives nothing: background, and perhaps an interloper.

An interloper is the light of unrelated sources. An aperture is in one of several states: it has
none, or one whose counts are Gamma-distributed about a level, and the levels are evenly spaced in
log flux. Every band sees the same state.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import digamma, gammaln

from xcore.arrays import Floats, Integers

#: The interlopers' rates are uncertain in this many ranges of flux: faint, marginal and bright.
RANGES = 3
#: The precision of a scale that is taken as known.
KNOWN = 1e12


@dataclass(frozen=True, kw_only=True, eq=False)
class Sky:
    """The part of that model which all of a table's apertures share.

    Attributes
    ----------
    source, blanks
        Where the interlopers come from, and the number of blank positions.
    rates, ranges
        The odds of each level against no interloper, at a crowding of 1, and its range.
    step, shapes
        Dex between the levels, and the Gamma shape about them in each observation.
    precision
        The inverse covariance of the ln scale of each background, flattened from [field,
        observation], and then of the ln rate in each range.
    offsets
        The ln scales, as [field, observation], that a fit has since applied.
    spread
        After a fit, the standard deviation that is left in its galaxies' mean scale.
    """

    source: Literal["blanks", "number counts", "none"] = "none"
    blanks: int = 0
    rates: Floats = field(default_factory=lambda: np.empty(0))
    ranges: Integers = field(default_factory=lambda: np.empty(0, int))
    step: float = 0.4
    shapes: Floats = field(default_factory=lambda: np.ones(1))
    precision: Floats
    offsets: Floats
    spread: float | None = None

    def __post_init__(self) -> None:
        for name in ("rates", "ranges", "shapes", "precision", "offsets"):
            kind = int if name == "ranges" else None  # an empty list, as a file holds it, has none
            object.__setattr__(self, name, np.asarray(getattr(self, name), kind))

    @property
    def levels(self) -> Floats:
        """Each state's flux over the faintest interloper's, from the state with none."""
        return np.append(0.0, 10 ** (self.step * np.arange(len(self.rates))))

    def chances(self, crowding: Floats) -> Floats:
        """Of each state, as [aperture, state]."""
        odds = np.column_stack([np.ones(len(crowding)), np.outer(crowding, self.rates)])
        return odds / odds.sum(axis=1, keepdims=True)

    def drawn(self, crowding: Floats, faintest: Floats, rng: np.random.Generator) -> Floats:
        """The interlopers' expected counts in one sky, as [aperture, observation]."""
        odds = rng.random(len(crowding)) * (1 / crowding + self.rates.sum()) - 1 / crowding
        state = np.searchsorted(np.append(0, self.rates.cumsum()[:-1]), odds)
        return rng.gamma(self.shapes, self.levels[state, None] * faintest / self.shapes)

    def states(
        self, counts: Floats, mean: Floats, excess: Floats, faintest: Floats
    ) -> tuple[Floats, Iterator[Floats]]:
        """The ln probability of the counts as [aperture, state], and its derivatives in turn.

        The arguments are [aperture, observation]: the counts, the mean of all but the interloper
        and its variance beyond Poisson's, and the faintest interloper's counts. The derivatives,
        each [aperture, state, observation], are in that mean, the ln of the last, and ln `shapes`.
        """
        added = faintest[:, None] * self.levels[:, None]
        counts, mean = counts[:, None], (mean[:, None] + added).clip(min=1e-9)
        excess = np.maximum(excess[:, None] + (own := added**2 / self.shapes), 1e-7 * mean**2)
        shape = mean**2 / excess
        growth = mean / (mean + shape)
        ln_chances = gammaln(counts + shape) - gammaln(shape) - gammaln(counts + 1)
        ln_chances += counts * np.log(growth) + shape * np.log1p(-growth)

        def derivatives() -> Iterator[Floats]:
            yield counts / (np.maximum(counts - 1, 0) + shape) / growth - 1
            pull = (counts - mean) / (mean + shape)
            by_shape = digamma(counts + shape) - digamma(shape) + np.log1p(-growth) - pull
            yield added * shape / mean * (pull + 2 * by_shape) - 2 * by_shape * shape * own / excess
            yield by_shape * shape * own / excess

        return ln_chances.sum(axis=2), derivatives()
