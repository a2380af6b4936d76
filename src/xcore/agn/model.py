"""The cells of a fit, and what it assumes of the population."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.tables import read_table
from xcore.physics.accretion import AccretionRate
from xcore.physics.cosmology import Cosmology
from xcore.physics.mass_functions import PUBLISHED, MassFunction, published_mass_function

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

NormalGalaxies = Literal["hosts", "paper", "none"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Grid:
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
    def with_mass(self) -> bool:
        return self.quantity == "log_lambda"

    def refined(self) -> "Grid":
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

    def slices(self, inner: "Grid") -> tuple[slice, ...]:
        """Where the cells of ``inner``, which this grid extends, lie in it."""
        return tuple(
            slice(*np.searchsorted(getattr(self, name), getattr(inner, name)[[0, -1]]))
            for name in ("z_edges", "mass_edges", "edges")
        )


def divided(edges: Floats, parts: Floats) -> Floats:
    """With each bin cut into at least its number of equal ``parts``."""
    counts = np.ceil(parts - 1e-6).astype(int)
    pieces = map(partial(np.linspace, endpoint=False), edges[:-1], edges[1:], counts)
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


@dataclass(frozen=True, kw_only=True, eq=False)
class Assumptions:
    """What a fit takes as known.

    Parameters
    ----------
    mass_function
        A `MassFunction`, the name of a published one, or a file for `read_mass_function`.
    accretion_rate
        The definition of λ.
    normal_galaxies
        The term for sources that are not AGN (G17 eqs. 8, 11 and 12). ``"hosts"`` fits how many of
        them each catalogue holds, from none upwards, and gives them the masses that the X-ray main
        sequence implies. ``"paper"`` is eq. 8 as printed, with all of them, which biases P low
        near λ = 10⁻⁴. ``"none"`` takes every source to be an AGN.
    """

    cosmology: Cosmology = field(default_factory=Cosmology)
    mass_function: MassFunction | PathLike = "ilbert13"
    accretion_rate: AccretionRate = field(default_factory=AccretionRate)
    normal_galaxies: NormalGalaxies = "hosts"

    def __post_init__(self) -> None:
        if self.normal_galaxies not in ("hosts", "paper", "none"):
            raise InputError(
                f"normal_galaxies is {self.normal_galaxies!r}: choose 'hosts', 'paper' or 'none'."
            )
        low, high = self.mass_range
        if not (low <= 10 and high >= 11.5):
            raise InputError(
                f"{self.psi.name}: covers log M = {low:g} to {high:g}, but must reach from 10 or "
                "less to 11.5 or more."
            )

    @cached_property
    def psi(self) -> MassFunction:
        """The mass function itself."""
        given = self.mass_function
        if isinstance(given, MassFunction):
            return given
        if isinstance(given, str) and (given in PUBLISHED or "." not in given):
            return published_mass_function(given)
        return read_mass_function(given)

    @property
    def fits_galaxies(self) -> bool:
        """Whether the amplitude of the normal galaxies is free."""
        return self.normal_galaxies == "hosts"

    @property
    def mass_range(self) -> tuple[float, float]:
        """The log masses of the population: 8 to 13, or as much as the mass function covers."""
        low, high = np.clip(self.psi.log_mass[[0, -1]], *MASS_RANGE)
        return float(low), float(high)

    def to_settings(self) -> dict[str, Any]:
        return {
            "cosmology": asdict(self.cosmology),
            "mass_function": asdict(self.psi),
            "accretion_rate": asdict(self.accretion_rate),
            "normal_galaxies": self.normal_galaxies,
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(
            cosmology=Cosmology(**settings["cosmology"]),
            mass_function=MassFunction(**settings["mass_function"]),
            accretion_rate=AccretionRate(**settings["accretion_rate"]),
            normal_galaxies=settings["normal_galaxies"],
        )


def read_mass_function(source: Any) -> MassFunction:
    """Read rows of ``z_min``, ``z_max``, ``log_mass`` and ``phi`` (Mpc⁻³ dex⁻¹).

    The redshift bins must adjoin. The result covers the masses that every bin covers.
    """
    names = ("z_min", "z_max", "log_mass", "phi")
    table = read_table(source, expect=names)
    z_min, z_max, log_mass, phi = values = [table.numbers(name) for name in names]
    for name, column in zip(names, values, strict=True):
        table.refuse(name, ~np.isfinite(column), "is blank", "Fill in the value.")
    table.refuse("phi", phi <= 0, "is not positive", "Give Mpc⁻³ dex⁻¹, not its logarithm.")
    edges = np.append(np.unique(z_min), z_max.max())
    apart = ~np.isclose(z_max, edges[np.searchsorted(edges[:-1], z_min) + 1])
    table.refuse("z_max", apart, "is not the next bin's z_min", "Give bins that adjoin.")
    bins = [np.flatnonzero(z_min == edge) for edge in edges[:-1]]
    bins = [rows[np.argsort(log_mass[rows])] for rows in bins]
    low, high = max(log_mass[rows[0]] for rows in bins), min(log_mass[rows[-1]] for rows in bins)
    nodes = np.unique(log_mass.clip(low, high))
    density = [np.interp(nodes, log_mass[rows], np.log10(phi[rows])) for rows in bins]
    return MassFunction(table.origin, edges, nodes, np.array(density))
