"""p(λ, N_H) as one smooth surface over mass, redshift and any other properties of galaxies.

A galaxy's ln odds of each component, against all the fainter ones, are a sum of terms. Each is a
coefficient, times a function of the galaxy, times a function of λ and N_H. The functions are the
eigenfunctions of a smoothing spline, and a coefficient's prior is narrower for a wigglier one.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.inference.model import Model
from xcore.inference.priors import Prior
from xcore.kernels._surface import Shares
from xcore.physics.components import Grid
from xcore.physics.gas.columns import TILT_WIDTHS

#: Dex between the components.
STEP = 0.4
#: Which of the five classes of N_H two bands tell apart: clear, obscured and heavily obscured.
CLASSES = (0, 0, 1, 2, 2)
#: Sets of terms whose size is learned, each with the middle of its prior.
GROUPS = {
    "mass": 0.25,
    "redshift": 0.25,
    "mass and redshift": 0.15,
    "shape by mass": 0.2,
    "shape by redshift": 0.2,
    "shape by both": 0.1,
    "shape of effects": 0.08,
}
_ORDERS = 5  # functions along one axis, from the constant
_NODES = np.linspace(-1, 1, 41)
_OBSCURED, _HEAVY = np.array([-0.6, 0.4, 0.4]), np.array([0.0, -0.5, 0.5])
#: The prior width of a class's ln odds.
CLASS_WIDTH = 0.8
_OF_SURVEYS = 0.2  # of the ln odds of their sources against the galaxies': ψ and cosmic variance


class Terms(NamedTuple):
    """``matrix`` is [parameter, function of the galaxy × component × class].

    A parameter's prior is normal about ``means``, with ``widths``. One that is in a group of
    `GROUPS`, and not in −1, has that group's size as a further factor.
    """

    matrix: Floats
    means: Floats
    widths: Floats
    groups: Integers


@dataclass(frozen=True, kw_only=True, eq=False)
class Surface:
    """The form of the model.

    Attributes
    ----------
    log_scales
        Of the components in λ. The first holds the galaxies with no AGN to see.
    mass_range, z_range
        Over which it may bend. It goes on straight for a little beyond them, and is then held.
    effects
        For each further function of a galaxy, whether it is a class or trend, and not a curvature.
    tilting
        Where two bands measure N_H, the factor on its prior's uncertainty; otherwise 0.
    """

    log_scales: Floats
    mass_range: tuple[float, float]
    z_range: tuple[float, float]
    effects: tuple[bool, ...] = ()
    tilting: float = 0.0

    @property
    def grid(self) -> Grid:
        return Grid(self.log_scales, 3.0)

    @property
    def shape(self) -> tuple[int, int]:
        """Components, and classes of N_H."""
        return len(self.log_scales), max(CLASSES) + 1 if self.tilting else 1

    def functions(
        self, log_mass: Floats, z: Floats, effects: Floats, surveyed: float = 0
    ) -> Floats:
        """Of each galaxy, as [galaxy, function]. ``effects`` is [galaxy, effect]."""
        by_mass = _along(log_mass, *self.mass_range)
        by_z = _along(np.log1p(z), *np.log1p(self.z_range))
        columns = [by_mass[a] * by_z[b] for a, b in _PAIRS]
        columns += [each * factor for each in effects.T for factor in (1, by_mass[1], by_z[1])]
        # The last three move N_H as the prior's tilts do.
        further = np.log1p(np.minimum(z, 3.0)) - np.log(2.0)
        columns += [np.full(len(z), surveyed), log_mass.clip(9, 12) - 10.5, further]
        return np.column_stack(columns)

    @cached_property
    def terms(self) -> Terms:
        (count, classes), peaks = self.shape, self.grid.log_peaks
        size, found = len(_PAIRS) + 3 * len(self.effects) + 3, []
        active = 1.0 * (np.arange(count) > 0)
        shapes = _along(peaks, peaks[1], peaks[-1]) * active

        def add(
            function: int, curve: Floats, width: float, group: str = "", mean: float = 0.0,
            by_class: Floats | float = 1.0,
        ) -> None:  # fmt: skip
            term = np.zeros((size, count, classes))
            term[function] = curve[:, None] * by_class
            found.append((term.ravel(), mean, width, [*GROUPS].index(group) if group else -1))

        # The mean curve has a level and a slope at λ = 0.01, and may bend at every component.
        pivot = int(np.abs(peaks + 2).argmin())
        add(0, active, 2.5, mean=-4.5)
        add(0, (peaks - peaks[pivot]) * active, 1.2, mean=-1.1)
        for knot in range(2, count - 1):
            beyond = (np.arange(count) - knot) * (1 if knot >= pivot else -1)
            add(0, beyond.clip(min=0) * active, 0.3 + 0.3 * (peaks[knot] > -0.5), mean=-0.05)
        for (index, (a, b)), k in product(enumerate(_PAIRS), range(_ORDERS)):
            if index and a + b + k <= _ORDERS:
                width = _SIZES[a] * _SIZES[b] * _SIZES[k]
                add(index, shapes[k], *((1.0,) if a + b + k == 1 else (width, _group(a, b, k))))
        for number, chief in enumerate(self.effects):
            first, shape = len(_PAIRS) + 3 * number, "shape of effects"
            add(first, active, *((CLASS_WIDTH,) if chief else (1.0, shape)))
            for function, k in [(0, 1), (0, 2), (1, 0), (2, 0)] * chief:
                add(first + function, shapes[k], _SIZES[k], shape)
            if self.tilting and chief:
                add(first, active, 0.4 * self.tilting, by_class=_OBSCURED)
        add(size - 3, active, _OF_SURVEYS * (1 + bool(self.effects)))
        if self.tilting:
            obscured, _, heavy, brighter, further, _ = self.tilting * TILT_WIDTHS
            add(0, active, obscured, by_class=_OBSCURED)
            add(0, active, heavy, by_class=_HEAVY)
            add(0, (peaks.clip(-2.5, 1) + 1) * active, brighter, by_class=_OBSCURED)
            add(size - 2, active, brighter, by_class=_OBSCURED)
            add(size - 1, active, further, by_class=_OBSCURED)
        return Terms._make(map(np.array, zip(*found, strict=True)))

    def tilts(self, parameters: Floats) -> Floats:
        """The `columns.TILTS` that each row of parameters roughly stands for."""
        tilts = np.zeros((len(parameters), len(TILT_WIDTHS)))
        if self.tilting:
            obscured, heavy, by_rate, by_mass, further = parameters[:, -5:].T
            tilts[:, [0, 2, 3, 4]] = np.transpose(
                [obscured, heavy, (by_rate + by_mass) / 2, further]
            )
        return tilts

    def prior(self, sizes: Floats) -> Prior:
        """With these sizes of the `GROUPS`."""
        terms = self.terms
        return Prior.normal(terms.means, terms.widths * np.append(sizes, 1.0)[terms.groups])

    def shares(self, functions: Floats, ln_shares: Floats) -> Shares:
        """What gives θ for some galaxies, from their ``functions`` and their classes' shares."""
        return Shares(self.terms.matrix, functions, ln_shares, self.shape[1])

    def theta(self, parameters: Floats, functions: Floats, ln_shares: Floats) -> Floats:
        """As [point, galaxy, component, class]."""
        theta = self.shares(functions, ln_shares).theta(parameters)
        return theta.reshape(len(parameters), len(functions), *self.shape)


class SurfaceModel(Model):
    """The surface at some cells, with θ flattened from [cell, component, class].

    One thread may use it at a time.
    """

    searches, fisher = 1, False

    def __init__(self, surface: Surface, functions: Floats, ln_shares: Floats) -> None:
        self.prior, self.start = surface.prior(np.array([*GROUPS.values()])), surface.terms.means
        self._shares, self._latest = surface.shares(functions, ln_shares), b""

    def theta(self, parameters: Floats) -> Floats:
        self._latest = parameters[-1].tobytes()
        return self._shares.theta(parameters)

    def pull_back(self, parameters: Floats, by_theta: Floats) -> Floats:
        if parameters.tobytes() != self._latest:
            self.theta(parameters[None])
        return self._shares.pull_back(by_theta)


_PAIRS = [(a, b) for a, b in product(range(_ORDERS), repeat=2) if a + b < _ORDERS]
# A spline's would fall faster. These leave room for a step, as at the end of the mass function.
_SIZES = (1.0, 1.0, 0.8, 0.45, 0.3)


def _group(mass: int, z: int, shape: int) -> str:
    if mass and z:
        return "shape by both" if shape else "mass and redshift"
    return "shape by " * bool(shape) + ("mass" if mass else "redshift")


def _along(values: Floats, low: float, high: float) -> Floats:
    """The functions of one axis as [order, value], each with an rms of 1 over the range."""
    x = (2 * (values - low) / (high - low) - 1).clip(-1.5, 1.5)
    inner = x.clip(-1, 1)
    ends = np.diff(_eigenfunctions())[:, [0, -1]] / (_NODES[1] - _NODES[0])
    inside = np.array([np.interp(inner, _NODES, each) for each in _eigenfunctions()])
    return inside + (x - inner) * ends[:, 1 * (x > 0)] * (np.arange(_ORDERS) < 3)[:, None]


@cache
def _eigenfunctions() -> Floats:
    bends = np.diff(np.eye(len(_NODES)), 2, axis=0)
    vectors = np.linalg.eigh(bends.T @ bends)[1][:, :_ORDERS].T.copy()
    vectors[0], vectors[1] = 1.0, _NODES
    return vectors / np.sqrt((vectors**2).mean(axis=1, keepdims=True)) * np.sign(vectors[:, -1:])
