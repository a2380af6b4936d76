"""What is assumed of the gas around AGN: how much of it there is, and what gets through."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.physics.gas.absorption import agn_photons, reflected_photons
from xcore.physics.gas.columns import CLASSES, EDGES, LOG_NH, THICK, ueda14
from xcore.physics.gas.instruments import band_weights
from xcore.physics.spectrum import LUMINOSITY_BAND, Spectrum

#: AGN per dex of N_H, given arrays of log N_H, log L_X and z.
ColumnDensity = Callable[[Floats, Floats, Floats], ArrayLike]
#: What the fits of galaxies' L_X say of it.
UNCORRECTED = "L_X is as observed: it is not corrected for absorption in the galaxies."
#: Where a prior of your own is tabulated. It is held beyond these.
TABLE_LOG_LX = np.arange(40.0, 47.1, 0.25)
TABLE_Z = np.array([0, 0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 6])
#: Standard deviations, either way, at which the effect of a tilt or of reflection is worked out.
PROBE = 1.5
_WITHIN = (np.arange(20) + 0.5) / 20  # of a node's range, where such a function is sampled
_LN_EXPANSION = np.linspace(0.0, np.log(21.0), 123)  # ln(1 + z), where transmissions are computed


@dataclass(frozen=True, kw_only=True)
class Absorption:
    """The distribution of AGN in N_H, and their spectrum. Fits of AGN average over it.

    Attributes
    ----------
    name
        ``"ueda14"``, ``"none"``, or a label for one from `from_function`.
    photon_index
        Γ of the AGN before absorption. A table's own photon index only says how its counts were
        turned into fluxes.
    scattered
        The share of the light that is scattered around the absorber.
    reflection
        The AGN's typical strength R of cold reflection. L_X does not include the reflected light.
    reflection_err
        The standard deviation of √R. The default puts R from 0 to 2, with 90 % probability.
    uncertainty
        Multiplies the uncertainty of the shares and of R. At 0 both are taken as known.

    Examples
    --------
    >>> soft = xcore.Spectrum(band=(0.5, 2), arf="chandra")
    >>> print(xcore.Absorption().transmission(soft, log_nh=[21, 23], z=1.0).round(2))
    [0.98 0.15]
    """

    name: str = "ueda14"
    photon_index: float = 1.9
    scattered: float = 0.02
    reflection: float = 0.5
    reflection_err: float = 0.43
    uncertainty: float = 1.0
    #: The bytes of a float32 array [`TABLE_Z`, `TABLE_LOG_LX`, node], for a prior of your own.
    table: bytes = field(default=b"", repr=False)

    def __post_init__(self) -> None:
        if not self.table and self.name not in ("ueda14", "none"):
            raise InputError(
                f"absorption is {self.name!r}: choose 'ueda14' or 'none', or give a table's file."
            )
        ranges = {
            "photon_index": (1, 3),
            "scattered": (0.001, 0.5),
            "reflection": (0, 3),
            "reflection_err": (0, 0.6),
            "uncertainty": (0, 3),
        }
        for name, (low, high) in ranges.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"The absorption's {name} is {value}: give {low} to {high}.")

    def __bool__(self) -> bool:
        return bool(self.table) or self.name != "none"

    @classmethod
    def from_function(cls, density: ColumnDensity, name: str | None = None, **others: Any) -> Self:
        """From the AGN per dex of N_H, as ``density(log_nh, log_lx, z)`` for 20 < log N_H < 26.

        Its scale does not matter. ``others`` are the remaining attributes.
        """
        log_nh = EDGES[:-1, None] + np.diff(EDGES)[:, None] * _WITHIN
        z, log_lx, log_nh = np.broadcast_arrays(
            TABLE_Z[:, None, None, None], TABLE_LOG_LX[:, None, None], log_nh
        )
        values = np.broadcast_to(np.asarray(density(log_nh, log_lx, z), float), z.shape)
        label = name or getattr(density, "__name__", "function")
        return replace(cls.from_shares(values.mean(axis=-1) * np.diff(EDGES), label), **others)

    @classmethod
    def from_shares(cls, shares: Floats, name: str) -> Self:
        """From the AGN in each node, as [`TABLE_Z`, `TABLE_LOG_LX`, node]."""
        thin = shares[..., CLASSES < THICK].sum(axis=-1, keepdims=True)
        if not (np.isfinite(shares).all() and (shares >= 0).all() and (thin > 0).all()):
            raise InputError(
                f"The absorption {name!r} must be finite and not negative, with some AGN under "
                "log N_H = 24, at every log L_X from 40 to 47 and z from 0 to 6."
            )
        return cls(name=name, table=(shares / thin).astype("<f4").tobytes())

    def shares(self, log_lx: ArrayLike, z: ArrayLike) -> Floats:
        """The share of AGN in each node of `columns.LOG_NH`, as [..., node].

        The Compton-thin ones sum to 1, and the Compton-thick ones come on top.
        """
        if not self.table:
            return ueda14(log_lx, z)
        from scipy.interpolate import interpn

        axes = TABLE_Z, TABLE_LOG_LX
        table = np.frombuffer(self.table, "<f4").reshape(*map(len, axes), -1).astype(float)
        held = (np.clip(x, axis[0], axis[-1]) for x, axis in zip((z, log_lx), axes, strict=True))
        points = np.stack(np.broadcast_arrays(*held), axis=-1)
        return interpn(axes, table, points).reshape(*points.shape[:-1], -1)

    def reflection_at(self, sigmas: float) -> float:
        """R, this many standard deviations above its assumed value."""
        step = sigmas * self.uncertainty * self.reflection_err
        return max(self.reflection**0.5 + step, 0.0) ** 2

    def transmission(
        self, spectrum: Spectrum, log_nh: ArrayLike, z: ArrayLike, sigmas: float = 0.0
    ) -> Floats:
        """An AGN's count rate over that of ``spectrum``'s bare power law of the same L_X.

        ``log_nh`` and ``z`` broadcast together. ``sigmas`` is as for `reflection_at`.
        """
        direct, reflected = _passing(self.photon_index, self.scattered, spectrum, log_nh, z)
        return direct + self.reflection_at(sigmas) * reflected

    def log_transmissions(self, spectrum: Spectrum, z: ArrayLike, sigmas: float = 0.0) -> Floats:
        """log `transmission` at each node of `columns.LOG_NH`, as [..., node], from a table."""
        direct, reflected = _passing_at_nodes(self.photon_index, self.scattered, spectrum)
        return _at_redshifts(np.log10(direct + self.reflection_at(sigmas) * reflected), z)

    def reflected_shares(self, spectrum: Spectrum, z: ArrayLike) -> Floats:
        """Likewise, the share by which each further unit of R would raise the count rate."""
        direct, reflected = _passing_at_nodes(self.photon_index, self.scattered, spectrum)
        return _at_redshifts(reflected / (direct + self.reflection * reflected), z)

    def recorded(self) -> dict[str, Any]:
        """As tables record it. A prior of your own has a digest after its name."""
        if not self:
            return {"absorption": "none"}
        digest = f" ({hashlib.sha256(self.table).hexdigest()[:8]})" if self.table else ""
        return {
            "absorption": self.name + digest,
            "intrinsic_index": self.photon_index,
            "scattered": self.scattered,
            "reflection": self.reflection,
            "reflection_err": self.reflection_err,
            "absorption_uncertainty": self.uncertainty,
        }

    def statement(self) -> str:
        """What a fit's numbers mean, for whoever quotes them."""
        if not self:
            return "No AGN is taken to be absorbed, so obscured ones come out too faint."
        return (
            "The values are intrinsic, and of Compton-thin AGN. They average over the N_H of "
            f"{self.name}, with reflection of strength {self.reflection:g}, and the intervals "
            "include what is uncertain in those."
        )

    def to_settings(self) -> dict[str, Any]:
        """As a result file holds it, whole."""
        return vars(self) | {"table": self.table.hex()}

    @classmethod
    def from_settings(cls, settings: dict[str, Any] | None) -> Self:
        """The inverse of `to_settings`. A result that records none assumed none."""
        if settings is None:
            return cls(name="none")
        values: dict[str, Any] = {"reflection_err": 0.0} | settings
        values["table"] = bytes.fromhex(settings["table"])
        return cls(**values)


def _at_redshifts(table: Floats, z: ArrayLike) -> Floats:
    position = np.interp(np.log1p(z), _LN_EXPANSION, np.arange(len(table)))
    node = np.minimum(position.astype(int), len(table) - 2)
    return table[node] + np.diff(table, axis=0)[node] * (position - node)[..., None]


def _passing(
    photon_index: float, scattered: float, spectrum: Spectrum, log_nh: ArrayLike, z: ArrayLike
) -> tuple[Floats, Floats]:
    """The transmission with no reflection, and what each unit of R adds to it."""
    energies, weights = band_weights(spectrum.arf, spectrum.band)
    energies, log_nh = np.multiply.outer(np.add(1.0, z), energies), np.asarray(log_nh)[..., None]
    rest = np.geomspace(*LUMINOSITY_BAND, 200)
    emitted = np.trapezoid(rest * agn_photons(rest, -np.inf, photon_index, scattered), rest)
    bare = energies**-spectrum.photon_index @ weights
    bare *= emitted / spectrum.energy_flux(LUMINOSITY_BAND)
    direct = agn_photons(energies, log_nh, photon_index, scattered) @ weights
    return direct / bare, reflected_photons(energies, photon_index) @ weights / bare


@lru_cache(maxsize=64)
def _passing_at_nodes(
    photon_index: float, scattered: float, spectrum: Spectrum
) -> tuple[Floats, Floats]:
    return _passing(photon_index, scattered, spectrum, LOG_NH, np.expm1(_LN_EXPANSION)[:, None])
