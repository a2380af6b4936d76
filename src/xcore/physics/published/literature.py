"""Published main sequences and L_X–SFR relations, to compare with (A17 Fig. 8 and §6.1).

Main sequences give log SFR from log M and z, and NaN outside the redshifts that they cover. Only
Schreiber's, published for a Salpeter IMF, is converted: Kroupa and Chabrier differ by 0.04 dex.
"""

from typing import Any

import numpy as np

from xcore.physics.cosmology import Cosmology

_SALPETER = np.log10(1.73)


def _by_redshift(z: Any, edges: list[float], rows: list[Any]) -> Any:
    """The coefficients of each redshift's bin, one array for each."""
    blank = (np.nan,) * len(rows[0])
    return np.moveaxis(np.array([blank, *rows, blank])[np.digitize(z, edges)], -1, 0)


def _turnover(log_mass: Any, level: Any, log_turn: Any, slope: Any) -> Any:
    return level - np.log10(1 + 10 ** (-slope * (log_mass - log_turn)))


def speagle14(log_mass: Any, z: Any) -> Any:
    """Speagle et al. (2014)."""
    age = Cosmology().age(z)
    return (0.84 - 0.026 * age) * log_mass - (6.51 - 0.11 * age)


def schreiber15(log_mass: Any, z: Any) -> Any:
    """Schreiber et al. (2015)."""
    mass, growth = log_mass + _SALPETER - 9, np.log10(1 + z)
    return (
        mass - 0.5 + 1.5 * growth - 0.3 * np.maximum(0, mass - 0.36 - 2.5 * growth) ** 2 - _SALPETER
    )


def whitaker14(log_mass: Any, z: Any) -> Any:
    """The broken power law of Whitaker et al. (2014), at 0.5 < z < 2.5."""
    rows = [(0.94, 0.14, 1.11), (0.99, 0.51, 1.31), (1.04, 0.62, 1.49), (0.91, 0.67, 1.62)]
    low, high, level = _by_redshift(z, [0.5, 1.0, 1.5, 2.0, 2.5], rows)
    return level + np.where(log_mass < 10.2, low, high) * (log_mass - 10.2)


def lee15(log_mass: Any, z: Any) -> Any:
    """Lee et al. (2015), at 0.25 < z < 1.3."""
    rows = [(0.80, 10.03, 0.92), (0.99, 9.82, 1.13), (1.23, 9.93, 1.11)]
    rows += [(1.35, 9.96, 1.28), (1.53, 10.10, 1.26), (1.72, 10.31, 1.07)]
    return _turnover(log_mass, *_by_redshift(z, [0.25, 0.46, 0.63, 0.78, 0.93, 1.11, 1.30], rows))


def tomczak16(log_mass: Any, z: Any) -> Any:
    """The star-forming galaxies of Tomczak et al. (2016), at 0.5 < z < 4."""
    z = np.where((z >= 0.5) & (z <= 4), z, np.nan)
    level, log_turn = 0.448 + 1.220 * z - 0.174 * z**2, 9.458 + 0.865 * z - 0.132 * z**2
    return _turnover(log_mass, level, log_turn, 1.091)


def shivaei15(log_mass: Any, z: Any) -> Any:
    """Shivaei et al. (2015), from Hα at 2.09 < z < 2.61 and log M > 9.5."""
    return np.where((z >= 2.09) & (z <= 2.61) & (log_mass > 9.5), 0.58 * log_mass - 4.65, np.nan)


def lehmer10(log_sfr: Any, log_mass: Any, z: Any) -> Any:
    """log L_X of local galaxies (Lehmer et al. 2010)."""
    return np.log10(9.05e28 * 10**log_mass + 1.62e39 * 10**log_sfr)


def lehmer16(log_sfr: Any, log_mass: Any, z: Any) -> Any:
    """log L_X from stacks in the Chandra Deep Field South (Lehmer et al. 2016)."""
    return np.log10(
        10 ** (29.37 + log_mass) * (1 + z) ** 2.03 + 10 ** (39.28 + log_sfr) * (1 + z) ** 1.31
    )


def mineo14(log_sfr: Any, log_mass: Any, z: Any) -> Any:
    """log L_X of Mineo et al. (2014), as A17 §6.1 quote it for their band and IMF."""
    return np.log10(4.0e39) + log_sfr


MAIN_SEQUENCES = {
    "Speagle+14": speagle14,
    "Whitaker+14": whitaker14,
    "Schreiber+15": schreiber15,
    "Lee+15": lee15,
    "Tomczak+16": tomczak16,
    "Shivaei+15": shivaei15,
}
LX_SFR_RELATIONS = {"Lehmer+10": lehmer10, "Mineo+14": mineo14, "Lehmer+16": lehmer16}
