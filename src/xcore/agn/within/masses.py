"""How P changes with stellar mass within a bin of mass, or across all masses.

ln P gains a cubic in log M, whose slope changes slowly with redshift and λ.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from xcore.agn.within.regression import DRAWS
from xcore.arrays import Floats, Integers
from xcore.data.assumptions import Assumptions
from xcore.physics.cells import CellGrid

#: The log M at which P is given, unless it is fitted in bins of mass.
PIVOT = 10.5
# Each term's powers of mass, redshift and λ, and its prior's width in dex.
_TERMS = np.array(
    [
        *([1, 0, 0, 0.5], [1, 1, 0, 0.2], [1, 0, 1, 0.15], [1, 2, 0, 0.06], [1, 0, 2, 0.06]),
        *([2, 0, 0, 0.12], [3, 0, 0, 0.04]),
    ]
)
#: Of the terms' coefficients.
TREND_WIDTHS = np.log(10) * _TERMS[:, 3]
_SLICES = np.array([8.75, 9.25, 9.75, 10.15, 10.5, 10.85, 11.2])  # P is a staircase on these
_HOST_SLOPE = 0.7  # detections rise about as this power of a galaxy's mass
_NODE_STEP = 0.34  # dex; a straight line between nodes is then within 1 % of the trend


def trend_terms(z: Floats, log_mass: Floats, log_lambda: Floats) -> Floats:
    """As [redshift, mass, λ, term]. They are held far beyond where hosts are seen."""
    axes = (
        (log_mass - PIVOT).clip(-2.5, 1.5),
        ((np.log1p(z) - 0.75) / 0.5).clip(max=1.7),
        ((log_lambda + 1.5) / 1.5).clip(-2, 1.7),
    )
    mass, by_z, rate = (x[:, None] ** powers for x, powers in zip(axes, _TERMS.T, strict=False))
    return by_z[:, None, None] * mass[:, None] * rate


def mass_function_errors(bins: int, rng: np.random.Generator) -> Floats:
    """Unit normals as [draw, redshift bin, kind of error]. Half of each variance is common."""
    units = rng.standard_normal((DRAWS // 2, bins + 1, 3))
    units = units[:, 1:] + units[:, :1]
    return np.concatenate([units, -units]) / np.sqrt((units**2).mean(axis=0))


def sliced(grid: CellGrid) -> CellGrid:
    """With its bins of mass divided, if it has masses."""
    if not grid.with_mass:
        return grid
    edges = grid.mass_edges
    clear = np.abs(_SLICES[:, None] - edges).min(axis=1) > 0.12
    return replace(grid, mass_edges=np.union1d(edges, _SLICES[clear].clip(edges[0], edges[-1])))


@dataclass(frozen=True, eq=False)
class Slices:
    """The `sliced` masses of a ``grid``: their ``edges``, ``bins`` and hosts' mean ``masses``."""

    grid: CellGrid
    assumptions: Assumptions
    edges: Floats
    bins: Integers
    masses: Floats

    @classmethod
    def of(cls, grid: CellGrid, assumptions: Assumptions) -> Self:
        edges = sliced(grid).mass_edges
        masses, hosts = _within(edges, assumptions, 1.0, _HOST_SLOPE)
        bins = np.searchsorted(grid.mass_edges, edges[:-1], side="right") - 1
        return cls(grid, assumptions, edges, bins, (masses * hosts).sum(axis=1))

    @cached_property
    def references(self) -> tuple[Floats, Floats]:
        """Masses as [bin, node], and as [redshift, bin, node] their weights in each cell's P."""
        grid = self.grid
        if grid.shape[1] == 1:
            return np.full((1, 1), PIVOT), np.ones((grid.shape[0], 1, 1))
        return _within(grid.mass_edges, self.assumptions, self.z[:, None, None], 0.0)

    @property
    def z(self) -> Floats:
        return (self.grid.z_edges[1:] + self.grid.z_edges[:-1]) / 2

    def terms(self, masses: Floats) -> Floats:
        """`trend_terms` in the grid's cells."""
        return trend_terms(self.z, masses, self.grid.centres)

    def reference(self, trend: Floats) -> tuple[Floats, Floats]:
        """A trend's ln mean as [redshift, bin, λ], and its slope in each coefficient."""
        masses, weights = self.references
        terms = self.terms(masses.ravel()).reshape(*weights.shape, self.grid.shape[2], -1)
        values = np.exp(terms @ trend) * weights[..., None]
        means = values.sum(axis=2)
        return np.log(means), np.einsum("zbnc,zbnct->zbct", values, terms) / means[..., None]

    def errors(self, units: Floats, masses: Floats) -> Floats:
        """Of ln ψ as [draw, redshift, mass], from `mass_function_errors`."""
        return np.einsum(
            "dzk,zmk->dzm", units, self.assumptions.psi.errors(masses, self.z[:, None])
        )

    def cell_errors(self, units: Floats) -> Floats:
        """Those that apply to each cell's P, as [draw, bin of redshift and mass]."""
        masses, weights = self.references
        errors = self.errors(units, masses.ravel()).reshape(-1, *weights.shape)
        return (errors * weights).sum(axis=3).reshape(len(units), -1)

    @cached_property
    def nodes(self) -> tuple[Floats, Integers]:
        """Masses between which a trend is interpolated, from edge to edge of each bin."""
        ends = pairwise(self.grid.mass_edges)
        parts = [np.linspace(a, b, 1 + int(np.ceil((b - a) / _NODE_STEP))) for a, b in ends]
        return np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))

    def around_nodes(self, within: float) -> Floats:
        """As [node, slice]: the share of each slice's hosts that lie this near to the node."""
        masses, hosts = _within(self.edges, self.assumptions, 1.0, _HOST_SLOPE, 40)
        return (hosts * (np.abs(masses - self.nodes[0][:, None, None]) < within)).sum(axis=2)


def _within(
    edges: Floats, assumptions: Assumptions, z: ArrayLike, slope: float, count: int = 16
) -> tuple[Floats, Floats]:
    """Masses as [bin, node], and their shares of the bin's galaxies, weighted by M^slope."""
    masses = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(count) + 0.5) / count
    weights = assumptions.psi(masses, z) * 10 ** (slope * (masses - PIVOT))
    return masses, weights / weights.sum(axis=-1, keepdims=True)
