"""What a fit takes as known of the population."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.tables import read_table
from xcore.physics.accretion import AccretionRate
from xcore.physics.cells import MASS_RANGE
from xcore.physics.cosmology import Cosmology
from xcore.physics.published.mass_functions import PUBLISHED, MassFunction, published_mass_function

NormalGalaxies = Literal["hosts", "paper", "none"]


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
