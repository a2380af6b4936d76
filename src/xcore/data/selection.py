"""Choosing a complete sample of star-forming or quiescent galaxies (A17 §2.4)."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Booleans, Floats
from xcore.data.galaxies import Galaxies, GalaxiesLike, as_galaxies
from xcore.errors import InputError
from xcore.physics.published.completeness import ultravista_mass_limit

Population = Literal["star-forming", "quiescent", "all"]
#: An offset in dex from UltraVISTA's limit, or a function of redshift that gives log M.
MassLimit = float | Callable[[Floats], Floats]

_EXCLUSIONS = {"star": "flagged as a star", "agn_dominated": "light dominated by the AGN"}


def is_quiescent(u_v: ArrayLike, v_j: ArrayLike, z: ArrayLike) -> Booleans:
    """The UVJ cut of A17 eq. 1, from rest-frame AB colours."""
    u_v, v_j = np.asarray(u_v), np.asarray(v_j)
    return (u_v > 1.3) & (v_j < 1.5) & (u_v > 0.88 * v_j + np.where(np.less(z, 1), 0.69, 0.59))


def has_colours(galaxies: Galaxies) -> bool:
    return "u_v" in galaxies and "v_j" in galaxies


def default_population(galaxies: Galaxies) -> Population:
    """A17's star-forming galaxies, where the colours are there to choose them."""
    return "star-forming" if has_colours(galaxies) else "all"


def select_galaxies(
    galaxies: GalaxiesLike,
    population: Population = "star-forming",
    *,
    mass_limits: MassLimit | Mapping[str, MassLimit] | None = None,
    keep_agn_dominated: bool = False,
) -> Galaxies:
    """Apply A17's cuts. What each one removes is counted in ``left_out``.

    Rows with a non-zero ``star`` or ``agn_dominated`` column go, and so do those under a
    ``log_mass_limit`` column, where the table has them.

    Parameters
    ----------
    population
        Other than ``"all"``, this needs the rest-frame colours ``u_v`` and ``v_j``.
    mass_limits
        One completeness limit, or one for each ``field`` (``"*"`` for the rest). A17 use
        ``{"UltraVISTA": 0, "*": -1}``.
    keep_agn_dominated
        Keep AGN-dominated hosts, as a count of AGN must.

    Returns
    -------
    Galaxies
        Those that pass.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(100)
    >>> table["star"] = np.arange(100) < 3
    >>> xcore.select_galaxies(table, "all").left_out
    {'flagged as a star': 3}
    """
    if population not in ("star-forming", "quiescent", "all"):
        raise InputError(f"population is {population!r}: choose star-forming, quiescent or all.")
    galaxies = as_galaxies(galaxies)
    for name, reason in _EXCLUSIONS.items():
        if name in galaxies and not (keep_agn_dominated and name == "agn_dominated"):
            galaxies = galaxies.without(galaxies[name] > 0, reason)
    incomplete = "under the mass completeness limit"
    if "log_mass_limit" in galaxies:
        galaxies = galaxies.without(galaxies["log_mass"] < galaxies["log_mass_limit"], incomplete)
    if mass_limits is not None:
        galaxies = galaxies.without(
            galaxies["log_mass"] < _limits(galaxies, mass_limits), incomplete
        )
    if population != "all":
        galaxies = galaxies.having("u_v", "v_j")
        quiescent = is_quiescent(galaxies["u_v"], galaxies["v_j"], galaxies["z"])
        galaxies = galaxies.without(quiescent != (population == "quiescent"), f"not {population}")
    return galaxies


def _limits(galaxies: Galaxies, limits: MassLimit | Mapping[str, MassLimit]) -> Floats:
    z = galaxies["z"]
    if callable(limits):
        return limits(z)
    if not isinstance(limits, Mapping):
        if not abs(limits) <= 5:
            raise InputError(f"A mass limit of {limits} is no offset in dex from UltraVISTA's.")
        return ultravista_mass_limit(z) + limits
    fields = galaxies["field"] if limits.keys() != {"*"} else np.full(len(z), "*")
    names = np.unique(fields).tolist()
    unknown, unset = limits.keys() - {*names, "*"}, set(names) - limits.keys()
    if unknown or (unset and "*" not in limits):
        raise InputError(
            f"{galaxies.table.origin}: mass limits are given for {sorted(limits)}, but the fields "
            f"are {names[:30]}. Name each field, or use '*' for the rest."
        )
    out = np.empty(len(z))
    for name in names:
        rows = fields == name
        out[rows] = _limits(galaxies[rows], limits[name if name in limits else "*"])
    return out
