"""How many normal galaxies each catalogue holds: the amplitude of its term in G17 eqs. 3 and 8.

Some catalogues list every one, and most lists of AGN have been cleaned of them. So each survey's
term is multiplied by an amplitude, which is 1 for the published luminosity function. Its prior is
Gamma(½) with a mean of 1, tapered below 0.03: a fifth of it is below 0.1, and a sixth above 2.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from xcore.arrays import Floats
from xcore.inference.priors import Prior
from xcore.kernels import _accretion

_SHAPE = 0.5
_FLOOR = 0.03  # below it the prior falls as a unit normal in ln, since a long tail mixes slowly
_PADDING_SHAPE = 30.0  # so large that the logarithm is nearly normal, which samples best
_LARGEST = 16.0  # amplitude in a quadrature; the prior has 6e-5 beyond it


@dataclass(frozen=True, eq=False)
class AmplitudeGroups:
    """The amplitudes of some ``surveys``, as further groups of components before the ``cells``.

    A `Prior`'s groups are all alike, so these are filled up with components that no source
    depends on. Where groups sum to 1, each one's first component holds nearly all of that, and
    leaves the others free. A Gamma density is a power, times an exponential that joins m.
    Galaxies are nearby, so in this order each source's components stay close together.
    """

    cells: Prior
    surveys: int

    @property
    def unit(self) -> float:
        """θ for an amplitude of 1."""
        return 0.01 / self.cells.group_size

    @cached_property
    def _free(self) -> np.ndarray:
        """As [group, component]: those that hold an amplitude or padding."""
        size, first = self.cells.group_size, int(self.cells.simplex)
        return np.tile(np.arange(size) >= first, (-(-self.surveys // (size - first)), 1))

    @cached_property
    def columns(self) -> np.ndarray:
        """Each survey's component."""
        return np.flatnonzero(self._free)[::-1][: self.surveys]

    @cached_property
    def _shapes(self) -> Floats:
        shapes = np.where(self._free, _PADDING_SHAPE, 1.0)
        shapes.flat[self.columns] = _SHAPE
        return shapes

    @cached_property
    def prior(self) -> Prior:
        """Of the cells and the amplitudes together."""
        own = self.cells.terms.reshape(6, self.cells.groups, -1)
        link, drift, power, low, high, wall = np.pad(own, ((0, 0), (len(self._free), 0), (0, 0)))
        power[: len(self._free)] = self._shapes
        low.flat[self.columns], high.flat[self.columns] = np.log(_FLOOR * self.unit), np.inf
        wall.flat[self.columns] = 1.0
        terms = {"link": link[:, :-1], "drift": drift[:, :-1], "power": power}
        return replace(self.cells, groups=len(power), low=low, high=high, wall=wall, **terms)

    def expected(self, cells: Floats, galaxies: Floats) -> Floats:
        """m, from that of the cells and each survey's ``galaxies`` at an amplitude of 1."""
        expected = np.append(self._shapes * self._free / self.unit, cells)
        expected[self.columns] += galaxies / self.unit
        return expected

    def start(self, cells: Floats) -> Floats:
        """θ with every amplitude 1."""
        return np.append(np.where(self._free, self.unit, 1.0), cells)


@dataclass(frozen=True, eq=False)
class AmplitudeIntegral:
    """The likelihood's integral over the amplitude of one survey, which expects ``galaxies``.

    In the amplitude's square root the prior is a tapered normal, and the likelihood is no narrower
    than 1 / √(4 galaxies). Midpoints one such width apart are good to 1 %.
    """

    galaxies: float

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        """Amplitudes, and the ln of their weights."""
        step = 0.5 / np.sqrt(self.galaxies + 2 / _FLOOR)
        amplitudes = np.arange(step / 2, np.sqrt(_LARGEST), step) ** 2
        ln_prior = -_SHAPE * amplitudes - 0.5 * np.log(amplitudes / _FLOOR).clip(max=0) ** 2
        return amplitudes, ln_prior - logsumexp(ln_prior) - (amplitudes - 1) * self.galaxies

    def ln_ratio(self, shares: Floats) -> Floats:
        """ln of the integral over the likelihood at an amplitude of 1, for each point.

        ``shares`` [source, point] are the galaxy term's shares of each source's sum there.
        """
        terms = self._ln_terms(shares)
        largest = terms.max(axis=1)
        return largest + np.log(np.exp(terms - largest[:, None]).sum(axis=1))

    def draws(self, shares: Floats, rng: np.random.Generator) -> Floats:
        """An amplitude for each point, to within the spacing of the nodes."""
        below = softmax(self._ln_terms(shares), axis=1).cumsum(axis=1)
        nodes = (below[:, :-1] < rng.random((len(below), 1))).sum(axis=1)
        return self._nodes[0][0] * (2 * (nodes + rng.random(len(nodes)))) ** 2

    def _ln_terms(self, shares: Floats) -> Floats:
        amplitudes, ln_weights = self._nodes
        return _accretion.ln_products(shares, amplitudes - 1) + ln_weights
