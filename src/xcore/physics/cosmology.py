"""Distances, volumes and ages in any of astropy's universes, tabulated for speed."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.errors import InputError

# Importing astropy's cosmology takes longer than most fits, so flat ΛCDM does without it.
if TYPE_CHECKING:
    from astropy.cosmology import FLRW

MAX_REDSHIFT = 20.0
CM_PER_MPC = 3.0856775814913674e24
_LIGHT_SPEED = 299792.458  # km/s
_HUBBLE_TIME = CM_PER_MPC / 1e5 / 3.15576e16  # Gyr, for 1 km/s/Mpc
_NODES = 2048  # linear interpolation in ln(1 + z) is then good to 2e-7
_STEP = np.log1p(MAX_REDSHIFT) / (_NODES - 1)

#: Ours, one of astropy's such as ``Planck18``, or the name of one that astropy has built in.
type CosmologyLike = Cosmology | FLRW | str


@dataclass(frozen=True, kw_only=True)
class Cosmology:
    """A universe, for 0 ≤ z ≤ 20. By default it is flat ΛCDM without radiation.

    Wherever xcore takes a ``cosmology``, one of astropy's or its name does as well.

    Attributes
    ----------
    h0, omega_m
        The Hubble constant in km/s/Mpc, and the density of matter today.
    definition
        The class and parameters of the astropy cosmology that `of` was given, as JSON.

    Examples
    --------
    >>> print(xcore.Cosmology(h0=70, omega_m=0.3).luminosity_distance(1.0).round())
    6608.0
    >>> xcore.Cosmology.of("Planck18").h0
    67.66
    """

    h0: float = 70.0
    omega_m: float = 0.3
    definition: str = ""

    def __post_init__(self) -> None:
        if not 20 <= self.h0 <= 200:
            raise InputError(f"h0 is {self.h0}: give H0 in km/s/Mpc, such as 70.")
        if not 0 < self.omega_m <= 1:
            raise InputError(f"omega_m is {self.omega_m}: give a fraction, such as 0.3.")

    def __repr__(self) -> str:
        return str(
            self.recorded().get("cosmology", f"Cosmology(h0={self.h0}, omega_m={self.omega_m})")
        )

    @staticmethod
    def of(
        cosmology: CosmologyLike | None = None,
        h0: float | None = None,
        omega_m: float | None = None,
    ) -> Cosmology:
        """From a cosmology of any kind or, without one, flat ΛCDM with these parameters."""
        if cosmology is None:
            return Cosmology(
                h0=70.0 if h0 is None else h0, omega_m=0.3 if omega_m is None else omega_m
            )
        if h0 is not None or omega_m is not None:
            raise InputError("Give either a cosmology, or H0 and the matter density, not both.")
        return cosmology if isinstance(cosmology, Cosmology) else _from_astropy(cosmology)

    def recorded(self) -> dict[str, float | str]:
        """What a result says of it: ``h0``, ``omega_m`` and, for astropy's, ``cosmology``."""
        values: dict[str, float | str] = {"h0": self.h0, "omega_m": self.omega_m}
        if self.definition:
            kind, parameters = json.loads(self.definition)
            terms = ", ".join(f"{k}={v!r}" for k, v in parameters.items() if v is not None)
            values["cosmology"] = f"{kind}({terms})"
        return values

    def to_astropy(self) -> FLRW:
        """The same universe as one of astropy's."""
        from astropy import cosmology

        if not self.definition:
            return cosmology.FlatLambdaCDM(H0=self.h0, Om0=self.omega_m)
        kind, parameters = json.loads(self.definition)
        return getattr(cosmology, kind)(**parameters)

    def comoving_distance(self, z: ArrayLike) -> Floats:
        """Transverse comoving distance, Mpc."""
        return self._look_up(z, "distance") * np.log1p(z)

    def luminosity_distance(self, z: ArrayLike) -> Floats:
        """Luminosity distance, Mpc."""
        return self.comoving_distance(z) * np.add(1.0, z)

    def volume_element(self, z: ArrayLike) -> Floats:
        """Comoving dV/dz, Mpc³ per steradian."""
        return _LIGHT_SPEED / self._look_up(z, "rate") * self.comoving_distance(z) ** 2

    def comoving_volume(self, z: ArrayLike) -> Floats:
        """Comoving volume out to ``z``, Mpc³ per steradian."""
        return self._look_up(z, "filling") * self.comoving_distance(z) ** 3 / 3

    def age(self, z: ArrayLike) -> Floats:
        """Age of the universe, Gyr."""
        return self._look_up(z, "age") * np.add(1.0, z) ** -1.5

    def _look_up(self, z: ArrayLike, name: str) -> Floats:
        position = np.log1p(np.asarray(z, dtype=float)) / _STEP
        if not np.all((position >= 0) & (position <= _NODES - 1)):
            raise InputError(f"Redshifts must lie between 0 and {MAX_REDSHIFT:g}.")
        (values, slopes), node = _tabulate(self)[name], position.astype(np.intp)
        return values[node] + slopes[node] * (position - node)


def _from_astropy(given: FLRW | str) -> Cosmology:
    from astropy import cosmology

    names = {name.lower(): name for name in cosmology.realizations.available}
    if isinstance(given, str) and given.lower() in names:
        given = getattr(cosmology, names[given.lower()])
    kind = type(given).__name__
    if not isinstance(given, cosmology.FLRW) or getattr(cosmology, kind, None) is not type(given):
        raise InputError(
            f"cosmology is {given!r}: give an instance of one of astropy's classes, or one of the "
            f"names {', '.join(names.values())}."
        )
    values = {n: np.asarray(getattr(v, "value", v)).tolist() for n, v in given.parameters.items()}
    if kind == "FlatLambdaCDM" and values["Tcmb0"] == 0:
        return Cosmology(h0=values["H0"], omega_m=values["Om0"])
    definition = json.dumps([kind, {"name": given.name, **values}])
    return Cosmology(h0=values["H0"], omega_m=values["Om0"], definition=definition)


@lru_cache(maxsize=16)
def _tabulate(cosmology: Cosmology) -> dict[str, tuple[Floats, Floats]]:
    """Functions that are smooth down to z = 0, each with its change from node to node."""
    nodes = _STEP * np.arange(_NODES + 1)
    points, weights = np.polynomial.legendre.leggauss(3)
    # 1 + z at each step's quadrature points, and then at the node that ends it.
    expansion = np.exp(nodes[:, None] + _STEP * np.append(points - 1, 0) / 2)
    if cosmology.definition:
        universe = cosmology.to_astropy()
        rate, curvature = cosmology.h0 * universe.efunc(expansion - 1), universe.Ok0
        youngest = universe.age(expansion[-1, -1] - 1).value
    else:
        matter = cosmology.omega_m * expansion**3
        rate, curvature = cosmology.h0 * np.sqrt(matter + 1 - cosmology.omega_m), 0.0
        ratio = np.sqrt(max(1 - cosmology.omega_m, 1e-300) / matter[-1, -1])
        youngest = _HUBBLE_TIME / cosmology.h0 / 1.5 * np.arcsinh(ratio) / ratio
        youngest /= np.sqrt(matter[-1, -1])

    def integral(values: Floats) -> Floats:
        return np.append(0, _STEP / 2 * np.cumsum(values[1:, :-1] @ weights))

    radial, lookback = integral(_LIGHT_SPEED * expansion / rate), integral(_HUBBLE_TIME / rate)
    bend = curvature * (radial * cosmology.h0 / _LIGHT_SPEED) ** 2
    across = np.sinc(np.sqrt(-bend + 0j) / np.pi).real  # sinh x / x, or sin x / x
    # The volume over that of a flat ball, in a form that holds as the curvature vanishes.
    fractions, shares = np.polynomial.legendre.leggauss(12)
    inner = (fractions + 1) / 2
    shells = (inner * np.sinc(np.outer(np.sqrt(-bend + 0j), inner) / np.pi).real) ** 2
    tables = {
        "distance": np.append(_LIGHT_SPEED / cosmology.h0, (radial * across)[1:] / nodes[1:]),
        "rate": rate[:, -1],
        "filling": 1.5 * shells @ shares / across**3,
        "age": (youngest + lookback[-1] - lookback) * expansion[:, -1] ** 1.5,
    }
    return {name: (values, np.diff(values)) for name, values in tables.items()}
