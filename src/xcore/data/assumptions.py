"""What a fit takes as known."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike as OsPath
from typing import Any, Literal

import numpy as np

from xcore.arrays import TableLike
from xcore.data.absorption import AbsorptionLike, as_absorption
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.tables import read_table
from xcore.physics.accretion import AccretionRate
from xcore.physics.cells import MASS_RANGE
from xcore.physics.cosmology import Cosmology, CosmologyLike
from xcore.physics.gas.instruments import curve_label
from xcore.physics.gas.obscuration import Absorption
from xcore.physics.host_emission import HostEmission
from xcore.physics.published.mass_functions import PUBLISHED, MassFunction, published_mass_function
from xcore.physics.spectrum import Spectrum

NormalGalaxies = Literal["hosts", "paper", "none"]
Recorded = float | str | list[float]

# Each assumption's default, its kinds, and an example of one.
_KNOWN: dict[str, tuple[Any, Any, str]] = {
    "cosmology": (Cosmology(), Cosmology, "'Planck18'"),
    "photon_index": (None, int | float | np.number, "1.9"),
    "host": (HostEmission(), HostEmission, "xcore.HostEmission(scatter=0.3)"),
    "accretion_rate": (AccretionRate(), AccretionRate, "xcore.AccretionRate(bolometric='marconi')"),
    "absorption": (Absorption(), Absorption, "'none'"),
    "mass_function": ("ilbert13", MassFunction | str | OsPath, "'weaver23', or a file"),
    "normal_galaxies": ("hosts", str, "'hosts'"),
}
_OF_RATES = ("host", "accretion_rate", "absorption")
_DEFAULT_RELATION = "A17 Model 5, eq. 24 or eq. 3"


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Assumptions(Mapping[str, Recorded]):
    """What a fit takes as known. Every fit takes one as ``assumptions=``, and keeps one.

    What is left out is taken from the data if they were read with it, and otherwise has its
    default. To give one thing in two different ways is an error.

    It is also a mapping of the plain values that tables record, as ``fit.assumptions["h0"]``.
    That of a fit to galaxies has only what the fit used, and its ``band``.

    Parameters
    ----------
    cosmology
        A `Cosmology`, one of astropy's, or its name. By default flat, with H0 = 70 and Ωm = 0.3.
    photon_index
        Γ of the power law that turns luminosities into fluxes. By default each table's own.
    accretion_rate
        The definition of λ. By default L_bol = 25 L_X, with no scatter in black-hole mass.
    absorption
        For fits of AGN: an `Absorption`, ``"ueda14"`` (the default), ``"none"`` as in the papers,
        a table of shares, or a function ``density(log_nh, log_lx, z)``.
    host
        For fits of λ to galaxies, their own emission.
    mass_function
        For surveys: a `MassFunction`, a file for `read_mass_function`, or the name of a published
        one, which alone is rescaled to the cosmology. By default ``"ilbert13"``.
    normal_galaxies
        For surveys, the term for sources that are not AGN (G17 eqs. 8, 11 and 12). ``"hosts"``, the
        default, fits how many of them each catalogue holds, from none upwards, and gives them the
        masses that the X-ray main sequence implies. ``"paper"`` is eq. 8 as printed, with all of
        them, which biases P low near λ = 10⁻⁴. ``"none"`` takes every source to be an AGN.

    Examples
    --------
    >>> marconi = xcore.AccretionRate(bolometric="marconi", scatter=0.38)
    >>> assumptions = xcore.Assumptions(cosmology="Planck18", accretion_rate=marconi)
    >>> assumptions.cosmology.h0, assumptions["bolometric"]
    (67.66, 'marconi')
    """

    cosmology: Cosmology
    photon_index: float | None
    accretion_rate: AccretionRate
    absorption: Absorption
    host: HostEmission
    mass_function: MassFunction | PathLike
    normal_galaxies: NormalGalaxies
    #: The names of those that were given, and not left to their defaults.
    stated: tuple[str, ...] = field(init=False)
    #: Those of the tables of a fit to galaxies. They are a record, which no other fit takes over.
    spectra: tuple[Spectrum, ...] = field(init=False, default=())

    def __init__(
        self,
        *,
        cosmology: CosmologyLike | None = None,
        photon_index: float | None = None,
        accretion_rate: AccretionRate | None = None,
        absorption: AbsorptionLike | None = None,
        host: HostEmission | None = None,
        mass_function: MassFunction | PathLike | None = None,
        normal_galaxies: NormalGalaxies | None = None,
    ) -> None:
        given = {
            "cosmology": None if cosmology is None else Cosmology.of(cosmology),
            "photon_index": photon_index,
            "host": host,
            "accretion_rate": accretion_rate,
            "absorption": None if absorption is None else as_absorption(absorption),
            "mass_function": mass_function,
            "normal_galaxies": normal_galaxies,
        }
        given = {name: value for name, value in given.items() if value is not None}
        for name, (default, kinds, example) in _KNOWN.items():
            if name in given and not isinstance(given[name], kinds):
                raise InputError(f"{name} is {given[name]!r}: give one such as {example}.")
            object.__setattr__(self, name, given.get(name, default))
        object.__setattr__(self, "stated", tuple(given))
        if photon_index is not None:
            Spectrum(photon_index=photon_index)
        if self.normal_galaxies not in ("hosts", "paper", "none"):
            raise InputError(
                f"normal_galaxies is {self.normal_galaxies!r}: choose 'hosts', 'paper' or 'none'."
            )
        if mass_function is not None:
            low, high = self.mass_range
            if not (low <= 10 and high >= 11.5):
                raise InputError(
                    f"{self.psi.name}: covers log M = {low:g} to {high:g}, but must reach from 10 "
                    "or less to 11.5 or more."
                )

    @staticmethod
    def of(*given: Assumptions | None) -> Assumptions:
        """All that any of these states. They must agree."""
        stated: dict[str, Any] = {}
        for each in (each for each in given if each is not None):
            if not isinstance(each, Assumptions):
                raise InputError(
                    f"assumptions is a {type(each).__name__}: give an xcore.Assumptions, such as "
                    "xcore.Assumptions(cosmology=Planck18, accretion_rate=xcore.AccretionRate())."
                )
            for name in each.stated:
                if stated.setdefault(name, value := getattr(each, name)) != value:
                    raise InputError(
                        f"{name} is given both as {stated[name]!r} and as {value!r}. Give it once: "
                        "where the table is read, or to the fit."
                    )
        return Assumptions(**stated)

    @cached_property
    def psi(self) -> MassFunction:
        """The mass function itself."""
        given = self.mass_function
        if isinstance(given, MassFunction):
            return given
        if isinstance(given, str) and (given in PUBLISHED or "." not in given):
            return published_mass_function(given, self.cosmology)
        return read_mass_function(given)

    @property
    def band(self) -> tuple[float, float] | None:
        """The observed band of a fit to galaxies, or of its first table."""
        return self.spectra[0].band if self.spectra else None

    @property
    def fits_galaxies(self) -> bool:
        """Whether the amplitude of the normal galaxies is free."""
        return self.normal_galaxies == "hosts"

    @property
    def mass_range(self) -> tuple[float, float]:
        """The log masses of the population: 8 to 13, or as much as the mass function covers."""
        low, high = np.clip(self.psi.log_mass[[0, -1]], *MASS_RANGE)
        return float(low), float(high)

    def __getitem__(self, name: str) -> Recorded:
        return self._recorded()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._recorded())

    def __len__(self) -> int:
        return len(self._recorded())

    def __hash__(self) -> int:
        return hash((self.cosmology.h0, self.cosmology.omega_m))

    def __repr__(self) -> str:
        return f"<Assumptions: {', '.join(f'{name} = {value}' for name, value in self.items())}>"

    def _recorded(self) -> dict[str, Recorded]:
        parts: dict[str, Mapping[str, Any]] = {
            "photon_index": {
                "band": self.band and list(self.band),
                "photon_index": self.photon_index,
                "bands": self._of_each("{0.band[0]:g}-{0.band[1]:g}".format, several=True),
                "photon_indices": self._of_each("{0.photon_index:g}".format, several=True),
            },
            "cosmology": self.cosmology.recorded(),
            "host": {
                "host_relation": str(self.host.relation or _DEFAULT_RELATION),
                "host_scatter": self.host.scatter,
            },
            "accretion_rate": asdict(self.accretion_rate),
            "absorption": self.absorption.recorded()
            | {"arf": self._of_each(lambda s: curve_label(s.arf)) if self.absorption else None},
        }
        if self.band:
            parts = {name: part for name, part in parts.items() if name in self.stated}
            if "mass_function" in self.stated:
                parts["totals"] = {"mass_function": self.psi.name}
        else:
            parts["surveys"] = {
                "mass_function": self.psi.name,
                "normal_galaxies": self.normal_galaxies,
            }
        return {key: v for part in parts.values() for key, v in part.items() if v is not None}

    def _of_each(self, describe: Callable[[Spectrum], str], several: bool = False) -> str | None:
        return ", ".join(map(describe, self.spectra)) if len(self.spectra) > several else None

    def used_with(
        self, spectra: tuple[Spectrum, ...], quantity: Literal["lx", "lambda"], *also: str
    ) -> Assumptions:
        """What a fit of this quantity to galaxies keeps, and ``also`` the rest that it uses."""
        names = ["cosmology", *(_OF_RATES if quantity == "lambda" else ()), *also]
        used = Assumptions(
            photon_index=spectra[0].photon_index, **{n: getattr(self, n) for n in names}
        )
        object.__setattr__(used, "spectra", spectra)
        return used

    def to_settings(self) -> dict[str, Any]:
        """As a result file holds them. That of a fit to surveys has the whole mass function."""
        cosmology = {name: value for name, value in asdict(self.cosmology).items() if value}
        absorber = {"absorber": self.absorption.to_settings()}
        if self.band:
            whole = {**self, **cosmology, "spectra": [asdict(each) for each in self.spectra]}
            if "mass_function" in self.stated:
                whole["mass_function"] = asdict(self.psi)
            return whole | (absorber if "absorption" in self.stated else {})
        return {
            **absorber,
            "cosmology": cosmology,
            "photon_index": self.photon_index,
            "mass_function": asdict(self.psi),
            "accretion_rate": asdict(self.accretion_rate),
            "normal_galaxies": self.normal_galaxies,
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Assumptions:
        """The inverse of `to_settings`."""
        absorption = Absorption.from_settings(settings.get("absorber"))
        if "band" not in settings:
            return cls(
                absorption=absorption,
                cosmology=Cosmology(**settings["cosmology"]),
                photon_index=settings.get("photon_index"),
                mass_function=MassFunction(**settings["mass_function"]),
                accretion_rate=AccretionRate(**settings["accretion_rate"]),
                normal_galaxies=settings["normal_galaxies"],
            )

        def among(*names: str) -> dict[str, Any]:
            return {name: settings[name] for name in names if name in settings}

        spectra = settings.get("spectra", [among("band", "photon_index")])
        host = None
        if relation := settings.get("host_relation"):
            relation = None if relation == _DEFAULT_RELATION else relation
            host = HostEmission(relation=relation, scatter=settings["host_scatter"])
        psi = settings.get("mass_function")
        return cls(
            mass_function=psi and MassFunction(**psi),
            cosmology=Cosmology(**among("h0", "omega_m", "definition")),
            accretion_rate=AccretionRate(**among("bolometric", "scatter")),
            absorption=absorption,
            host=host,
        ).used_with(
            tuple(Spectrum(**each) for each in spectra),
            "lambda" if host else "lx",
            *among("mass_function"),
        )


def read_mass_function(source: TableLike) -> MassFunction:
    """Read rows of ``z_min``, ``z_max``, ``log_mass`` and ``phi`` (Mpc⁻³ dex⁻¹).

    The redshift bins must adjoin. The result covers the masses that every bin covers.
    """
    names = ("z_min", "z_max", "log_mass", "phi")
    table = read_table(source, expect=names)
    per_dex = " dex-1" if "phi" in table and "dex" in str(table.unit("phi")) else ""
    wanted = (None, None, "dex(Msun)", f"Mpc-3{per_dex}")
    z_min, z_max, log_mass, phi = values = list(map(table.numbers, names, wanted, strict=True))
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
