"""Galaxy stellar mass functions ψ(M, z), for a Chabrier IMF."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.physics.cosmology import Cosmology

_AS_PUBLISHED = Cosmology(h0=70.0, omega_m=0.3)
_LN10 = np.log(10.0)
_LOG_MASS = np.linspace(6.0, 13.5, 751)


@dataclass(frozen=True, eq=False, repr=False)
class MassFunction:
    """ψ in Mpc⁻³ dex⁻¹, constant within each redshift bin. Call it with ``log_mass`` and ``z``.

    The first and last bins are held beyond ``z_edges``. log ψ is interpolated linearly in log M.

    Attributes
    ----------
    z_edges, log_mass : ndarray, shapes (bins + 1,) and (nodes,)
    log_density : ndarray, shape (bins, nodes)
    uncertainty
        A factor on its `errors`. 0 takes it as exact.

    Examples
    --------
    >>> psi = xcore.MassFunction.from_schechter("mine", [0, 4], [[10.8, 1e-3, -1.2, 0, 0]])
    >>> print(f"{psi(10.8, 1.0):.2e}")
    8.47e-04
    """

    name: str
    z_edges: Floats
    log_mass: Floats
    log_density: Floats
    uncertainty: float = 1.0

    def __post_init__(self) -> None:
        for field in ("z_edges", "log_mass", "log_density"):
            object.__setattr__(self, field, np.array(getattr(self, field), dtype=float))
        rising = all(a.ndim == 1 and (np.diff(a) > 0).all() for a in (self.z_edges, self.log_mass))
        if not rising or self.log_density.shape != (self.z_edges.size - 1, self.log_mass.size):
            raise InputError(
                f"{self.name}: give rising z_edges and log_mass, and one row of log_density for "
                "each redshift bin."
            )
        if not np.isfinite(self.log_density).all() or not -8 < self.log_density.max() < 2:
            raise InputError(f"{self.name}: the density must be positive, in Mpc⁻³ dex⁻¹.")

    @classmethod
    def from_schechter(cls, name: str, z_edges: ArrayLike, parameters: ArrayLike) -> Self:
        """From one row (log M*, φ₁, α₁, φ₂, α₂) per redshift bin, with φ in Mpc⁻³.

        ψ = ln 10 e^(−x) (φ₁ x^(α₁ + 1) + φ₂ x^(α₂ + 1)), for x = M / M*.
        """
        rows = np.asarray(parameters, dtype=float)
        if rows.ndim != 2 or rows.shape[1] != 5:
            raise InputError(f"{name}: give rows of (log M*, phi1, alpha1, phi2, alpha2).")
        knee, phi1, alpha1, phi2, alpha2 = rows.T[..., None]
        x = 10 ** (_LOG_MASS - knee)
        log_density = np.log10(_LN10 * x * (phi1 * x**alpha1 + phi2 * x**alpha2)) - x / _LN10
        # The floor is far below one galaxy in the observable universe, and keeps ψ a normal float.
        return cls(name, np.asarray(z_edges), _LOG_MASS, log_density.clip(min=-30))

    def __call__(self, log_mass: ArrayLike, z: ArrayLike) -> Floats:
        row = np.searchsorted(self.z_edges[1:-1], z, side="right")
        nodes = np.arange(len(self.log_mass))
        position = np.interp(np.asarray(log_mass), self.log_mass, nodes)
        node = np.minimum(position.astype(int), nodes[-2])
        below, above = self.log_density[row, node], self.log_density[row, node + 1]
        return np.exp(_LN10 * (below + (above - below) * (position - node)))

    def errors(self, log_mass: ArrayLike, z: ArrayLike) -> Floats:
        """Standard errors of ln ψ along a last axis: of its level, low-mass slope and mass scale.

        They are about as large as the published functions' differences. The level's grows fast
        beyond the last redshift.
        """
        log_mass, z = np.broadcast_arrays(np.asarray(log_mass, float), np.asarray(z, float))
        level = 0.05 + 0.015 * z + 0.3 * (z - self.z_edges[-1]).clip(min=0)
        slope = (0.04 + 0.03 * z) * (log_mass - 10.5).clip(max=0)
        fall = np.log10(self(log_mass - 0.05, z) / self(log_mass + 0.05, z)).clip(max=0.6) / 0.1
        return self.uncertainty * _LN10 * np.stack([level, slope, (0.04 + 0.01 * z) * fall], -1)

    def __repr__(self) -> str:
        return f"<MassFunction {self.name}: z = {self.z_edges[0]:g} to {self.z_edges[-1]:g}>"


# Redshift edges, then rows of (log M*, φ₁, α₁, φ₂, α₂), for all galaxies.
_PUBLISHED = {
    "ilbert13": (  # Ilbert et al. (2013), Table 2
        (0.2, 0.5, 0.8, 1.1, 1.5, 2.0, 2.5, 3.0, 4.0),
        (10.88, 1.68e-3, -0.69, 0.77e-3, -1.42),
        (11.03, 1.22e-3, -1.00, 0.16e-3, -1.64),
        (10.87, 2.03e-3, -0.52, 0.29e-3, -1.62),
        (10.71, 1.35e-3, -0.08, 0.67e-3, -1.46),
        (10.74, 0.88e-3, -0.24, 0.33e-3, -1.6),
        (10.74, 0.62e-3, -0.22, 0.15e-3, -1.6),
        (10.76, 0.26e-3, -0.15, 0.14e-3, -1.6),
        (10.74, 0.03e-3, 0.95, 0.09e-3, -1.6),
    ),
    "muzzin13": (  # Muzzin et al. (2013), Table 1, less 0.04 dex in mass from Kroupa to Chabrier
        (0.2, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0),
        (10.97 - 0.04, 16.27e-4, -0.53, 9.47e-4, -1.37),
        (11.04 - 0.04, 14.48e-4, -1.2, 0, 0),
        (10.99 - 0.04, 9.30e-4, -1.2, 0, 0),
        (10.96 - 0.04, 6.33e-4, -1.2, 0, 0),
        (11.00 - 0.04, 2.94e-4, -1.2, 0, 0),
        (11.09 - 0.04, 1.66e-4, -1.2, 0, 0),
        (11.40 - 0.04, 0.13e-4, -1.2, 0, 0),
    ),
    "weaver23": (  # Weaver et al. (2023)
        (0.2, 0.5, 0.8, 1.1, 1.5, 2.0, 2.5, 3.0, 3.5, 4.5, 5.5, 6.5, 7.5),
        (10.89, 0.73e-3, -1.42, 1.09e-3, -0.46),
        (10.96, 0.66e-3, -1.39, 0.83e-3, -0.61),
        (11.02, 0.84e-3, -1.32, 0.66e-3, -0.63),
        (11.00, 0.72e-3, -1.33, 0.34e-3, -0.51),
        (10.86, 0.29e-3, -1.48, 0.64e-3, -0.43),
        (10.78, 0.27e-3, -1.46, 0.27e-3, 0.07),
        (10.97, 0.24e-3, -1.46, 0, 0),
        (10.83, 0.21e-3, -1.46, 0, 0),
        (10.46, 0.20e-3, -1.46, 0, 0),
        (10.30, 0.14e-3, -1.46, 0, 0),
        (10.14, 0.06e-3, -1.46, 0, 0),
        (10.18, 0.03e-3, -1.46, 0, 0),
    ),
}
PUBLISHED = tuple(_PUBLISHED)
_MUZZIN_LIMITS = np.array([8.37, 8.92, 9.48, 10.03, 10.54, 10.76, 10.94]) - 0.04


@lru_cache(maxsize=16)
def published_mass_function(
    name: str = "ilbert13", cosmology: Cosmology = _AS_PUBLISHED
) -> MassFunction:
    """``"ilbert13"``, ``"muzzin13"`` or ``"weaver23"``, for all galaxies.

    They were measured for H0 = 70 and Ωm = 0.3. In another cosmology, each redshift bin's masses
    scale as D_L² at its middle, and its densities inversely as its volume.

    Muzzin's is the fit with a slope of −1.2. Below its completeness limits it has Weaver's shape.
    """
    if name not in _PUBLISHED:
        raise InputError(f"mass_function is {name!r}: choose one of {', '.join(PUBLISHED)}.")
    edges, rows = np.array(_PUBLISHED[name][0]), np.array(_PUBLISHED[name][1:])
    middles, both = (edges[1:] + edges[:-1]) / 2, (cosmology, _AS_PUBLISHED)
    shifts = 2 * np.log10(np.divide(*(c.luminosity_distance(middles) for c in both)))
    rows[:, 0] += shifts
    rows[:, [1, 3]] /= np.divide(*(np.diff(c.comoving_volume(edges)) for c in both))[:, None]
    function = MassFunction.from_schechter(name, edges, rows)
    if name != "muzzin13":
        return function
    own, z = _LOG_MASS - shifts[:, None], middles[:, None]
    held, deeper = np.maximum(own, _MUZZIN_LIMITS[:, None]), published_mass_function("weaver23")
    density = function(held + shifts[:, None], z) * (deeper(own, z) / deeper(held, z))
    return replace(function, log_density=np.log10(density))
