"""The cells of a fit: the paper's edges, and the checks and extensions of a user's."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats, Integers
from xcore.errors import InputError

#: The grids of G17 sections 3.1 and 3.3.
Z_EDGES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
LAMBDA_EDGES = (-10.0, *(0.5 * step for step in range(-12, 5)))
LX_EDGES = (38.0, 39.0, 40.0, 41.0, 42.0, 43.0, 43.5, 44.0, 44.5, 45.0, 46.0)
#: The luminosity cuts of G17 Figs. 13 and 14.
LUMINOSITY_CUTS = (41.0, 42.0, 43.0, 44.0)
#: The luminosity bins of G17 Figs. 15 to 17.
DOWNSIZING_EDGES = (43.0, 43.5, 44.0, 44.5, 45.0)
LX_RANGE = (38.0, 48.0)
MASS_RANGE = (8.0, 13.0)
MAX_Z = 12.0
_FINE = {"log_lambda": 0.17, "log_lx": 0.125}  # dex; the bias of a step falls as its width squared


@dataclass(frozen=True, kw_only=True, eq=False)
class CellGrid:
    """Cells as [redshift, mass, ``quantity``], flattened in that order in the likelihood."""

    quantity: Literal["log_lambda", "log_lx"]
    edges: Floats
    z_edges: Floats
    mass_edges: Floats = field(default_factory=lambda: np.array(MASS_RANGE))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.z_edges) - 1, len(self.mass_edges) - 1, len(self.edges) - 1

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def widths(self) -> Floats:
        return np.diff(self.edges)

    @property
    def centres(self) -> Floats:
        return self.edges[:-1] + self.widths / 2

    @property
    def with_mass(self) -> bool:
        return self.quantity == "log_lambda"

    def refined(self) -> CellGrid:
        """Divided so finely that a density is nearly constant in a cell.

        The first cell of λ, which holds the galaxies that are too faint to see, stays whole.
        """
        parts = self.widths / _FINE[self.quantity]
        edges = divided(self.edges, np.append(1, parts[1:]) if self.with_mass else parts)
        z_edges = divided(self.z_edges, np.diff(np.log1p(self.z_edges)) / 0.05)
        return replace(self, edges=edges, z_edges=z_edges)

    def cells_of(self, finer: Floats) -> Integers:
        """The cell that each interval between ``finer`` edges lies in."""
        return np.searchsorted(self.edges, finer[:-1], side="right") - 1

    def slices(self, inner: CellGrid) -> tuple[slice, ...]:
        """Where the cells of ``inner``, which this grid extends, lie in it."""
        return tuple(
            slice(*np.searchsorted(getattr(self, name), getattr(inner, name)[[0, -1]]))
            for name in ("z_edges", "mass_edges", "edges")
        )


def divided(edges: Floats, parts: Floats) -> Floats:
    """With each bin cut into at least its number of equal ``parts``."""
    counts = np.ceil(parts - 1e-6).astype(int)
    pieces = map(partial(np.linspace, endpoint=False), edges[:-1], edges[1:], counts, strict=True)
    return np.concatenate([*pieces, edges[-1:]])


def checked_edges(name: str, edges: ArrayLike, low: float, high: float) -> Floats:
    """A user's bin edges, which must rise between ``low`` and ``high``."""
    values = np.array(edges, dtype=float)
    if values.ndim != 1 or len(values) < 2 or not (np.diff(values) >= 0.01 - 1e-9).all():
        raise InputError(
            f"{name} is {values.tolist()}: give two or more rising edges, 0.01 or more apart."
        )
    if values[0] < low or values[-1] > high:
        raise InputError(f"{name} is {values.tolist()}: give edges between {low:g} and {high:g}.")
    return values


def extended(edges: Floats, whole: ArrayLike, gap: float = 0.2) -> Floats:
    """``edges``, continued to both ends of ``whole`` by its edges at least ``gap`` away.

    Sources scatter into the user's bins from beyond them, and P sums to 1 over all λ.
    """
    outer = np.asarray(whole, dtype=float)
    clear = (outer < edges[0] - gap) | (outer > edges[-1] + gap)
    clear[[0, -1]] = outer[0] < edges[0] - 1e-3, outer[-1] > edges[-1] + 1e-3
    return np.union1d(edges, outer[clear])
