"""From a galaxy table to apertures, whose gain turns the fitted quantity into counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xcore.arrays import Floats
from xcore.data.galaxies import Galaxies
from xcore.data.selection import has_colours, is_quiescent
from xcore.errors import InputError
from xcore.physics.accretion import AccretionRate
from xcore.physics.relations import LX_SFR_A17, MAIN_SEQUENCE_A17, QUIESCENT_A17, Relation
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.background import typical_backgrounds, vague_shape
from xcore.response.counts.uncertain import gain_distribution


@dataclass(frozen=True, kw_only=True)
class HostEmission:
    """A galaxy's own L_X, which a fit in λ must not take for accretion.

    Attributes
    ----------
    relation
        For its median log L_X. By default A17's Model 5 where the galaxy has a ``log_sfr``;
        else eq. 24 if its colours are quiescent; else the main sequence, eq. 3.
    scatter
        About that, in dex.
    """

    relation: Relation | None = None
    scatter: float = 0.3

    def __post_init__(self) -> None:
        if not 0 <= self.scatter <= 1:
            raise InputError(f"The host scatter is {self.scatter}: give 0 to 1 dex.")

    def log_lx(self, galaxies: Galaxies) -> Floats:
        if self.relation:
            values = self.relation(**{name: galaxies[name] for name in self.relation.inputs})
            if not np.isfinite(values).all():
                raise InputError(
                    f"{self.relation.name} has no value for some galaxies. Leave them out with "
                    f"galaxies.having{self.relation.inputs}."
                )
            return values
        known = {name: galaxies[name] for name in ("log_mass", "z")}
        values = sequence_luminosities(galaxies)
        if has_colours(galaxies):
            quiescent = is_quiescent(galaxies["u_v"], galaxies["v_j"], known["z"])
            values = np.where(quiescent, QUIESCENT_A17(**known), values)
        if "log_sfr" in galaxies:
            from_sfr = LX_SFR_A17[5](log_sfr=galaxies["log_sfr"], **known)
            values = np.where(np.isnan(from_sfr), values, from_sfr)
        return values

    def assumptions(self) -> dict[str, Any]:
        relation = repr(self.relation) if self.relation else "A17 Model 5, eq. 24 or eq. 3"
        return {"host_relation": relation, "host_scatter": self.scatter}


def sequence_luminosities(galaxies: Galaxies) -> Floats:
    """Each galaxy's log L_X by A17 eq. 3."""
    return MAIN_SEQUENCE_A17(log_mass=galaxies["log_mass"], z=galaxies["z"])


def luminosity_apertures(galaxies: Galaxies) -> Apertures:
    """For fits in L_X."""
    return _apertures(galaxies, galaxies.counts_per_luminosity(), with_mass=False)


def rate_apertures(galaxies: Galaxies, host: HostEmission) -> Apertures:
    """For fits in λ."""
    per_luminosity = galaxies.counts_per_luminosity()
    gain = per_luminosity * 10 ** AccretionRate().log_lx(0.0, galaxies["log_mass"])
    return replace(
        _apertures(galaxies, gain, with_mass=True),
        host=per_luminosity * 10 ** host.log_lx(galaxies),
        host_scatter=np.full(len(galaxies), float(host.scatter)),
    )


def _apertures(galaxies: Galaxies, gain: Floats, *, with_mass: bool) -> Apertures:
    background, ratio = galaxies["background"], galaxies["background_ratio"]
    spread = gain_distribution(galaxies, with_mass=with_mass)
    prior = None
    if np.isfinite(ratio).any():
        vague = np.full(len(galaxies), vague_shape(background, ratio, gain))
        prior = np.column_stack([vague, galaxies.derived("typical b", typical_backgrounds)])
        background = np.rint(galaxies["background_counts"]) / ratio
    return Apertures(
        counts=galaxies["counts"],
        background=background,
        background_ratio=ratio,
        background_prior=prior,
        gain=gain,
        gain_shares=spread[0] if spread else None,
        lowest_gain=gain * spread[1] if spread else None,
    )
