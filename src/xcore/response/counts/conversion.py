"""From a galaxy table to apertures, whose gain turns the fitted quantity into counts."""

from typing import Any

import numpy as np

from xcore.arrays import Floats
from xcore.data.galaxies import Galaxies
from xcore.data.hosts import Hosts
from xcore.data.selection import has_colours, is_quiescent
from xcore.errors import InputError
from xcore.physics.accretion import DUTY_THRESHOLD
from xcore.physics.relations import LX_SFR_A17, MAIN_SEQUENCE_A17, QUIESCENT_A17
from xcore.response.counts.apertures import GAIN_STEP, Apertures
from xcore.response.counts.observed import by_observation, has_interlopers, observed, on_the_sky
from xcore.response.counts.resolved import ResolvedApertures, summed
from xcore.response.counts.uncertain import Spread, is_exact, redshift_spread, with_mass_errors

_LARGEST_MASS_ERROR = 3.0  # dex
_LARGEST_HOST_ERROR = 0.5  # dex; no galaxy strays further than the spread of all their SFRs


def sequence_luminosities(galaxies: Galaxies) -> Floats:
    """Each galaxy's log L_X by A17 eq. 3."""
    return MAIN_SEQUENCE_A17(log_mass=galaxies["log_mass"], z=galaxies["z"])


def host_luminosities(galaxies: Galaxies) -> Floats:
    """The median log L_X of each galaxy's own emission, by its assumed `HostEmission`."""
    relation = galaxies.assumptions.host.relation
    if isinstance(relation, str):
        raise InputError(
            f"The host relation is the text {relation!r}, which is all that a stored fit keeps of "
            "one. Give the xcore.Relation itself."
        )
    if relation:
        values = relation(**{name: galaxies[name] for name in relation.inputs})
        if not np.isfinite(values).all():
            raise InputError(
                f"{relation.name} has no value for some galaxies. Leave them out with "
                f"galaxies.having{relation.inputs}."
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


def host_scatters(galaxies: Galaxies, hosts: Hosts) -> Floats:
    """In dex: the relation's own, and what the errors of its SFR, or else its mass, add."""
    errors = MAIN_SEQUENCE_A17["b"] * (hosts.log_mass.below + hosts.log_mass.above) / 2
    if "log_sfr" in galaxies and "log_sfr_err" in galaxies:
        known = np.isfinite(galaxies["log_sfr"]) & (galaxies["log_sfr_err"] >= 0)
        errors = np.where(known, LX_SFR_A17[4]["B"] * galaxies["log_sfr_err"], errors)
    return np.hypot(galaxies.assumptions.host.scatter, errors.clip(max=_LARGEST_HOST_ERROR))


def luminosity_apertures(galaxies: Galaxies, spread: Spread | None = None) -> Apertures:
    """For fits in L_X. The ``spread`` of the log flux per luminosity is by default the hosts'."""
    hosts = galaxies.hosts
    if spread is None and not is_exact(hosts, with_mass=False):
        spread = redshift_spread(hosts, galaxies.log_flux_per_luminosity, np.zeros(1))
    columns = _columns(galaxies, galaxies.counts_per_luminosity(), spread)
    if "observations" in columns or has_interlopers(galaxies):
        return on_the_sky(ResolvedApertures(assumptions=galaxies.assumed(), **columns), galaxies)
    return on_the_sky(Apertures(**columns), galaxies)


def rate_apertures(galaxies: Galaxies) -> Apertures:
    """For fits in λ. The scatter of black-hole masses acts as a further error of each mass."""
    assumed, hosts, log_mass = galaxies.assumed("lambda"), galaxies.hosts, galaxies["log_mass"]
    _refuse_linear_errors(galaxies, hosts)
    rate, per_luminosity, spread = assumed.accretion_rate, galaxies.counts_per_luminosity(), None
    own: dict[str, Any] = {
        "host": per_luminosity * 10 ** host_luminosities(galaxies),
        "host_scatter": host_scatters(galaxies, hosts),
    }
    resolved = assumed.absorption or len(assumed.spectra) > 1 or has_interlopers(galaxies)
    resolved = resolved or rate.scatter > 0 or not is_exact(hosts, with_mass=True)
    if rate.bolometric == "constant" and not resolved:
        gain = per_luminosity * 10 ** rate.log_lx(0.0, log_mass)
        return on_the_sky(Apertures(**_columns(galaxies, gain, spread), **own), galaxies)
    # Two small shifts of mass go into the gain, by the slope of log L_X at the duty cycle's λ, or
    # the source's if that is higher: that to the nearest node, and an error tied to the redshift's.
    seen = (galaxies["counts"] - galaxies["background"]).clip(min=1e-9) / per_luminosity
    near = np.maximum(np.log10(DUTY_THRESHOLD), rate.log_lambda(np.log10(seen), log_mass))
    slope = rate.log_lx(near + 0.5, log_mass) - rate.log_lx(near - 0.5, log_mass)
    node = GAIN_STEP * np.rint(log_mass / GAIN_STEP)
    if not is_exact(hosts, with_mass=False):
        spread = redshift_spread(hosts, galaxies.log_flux_per_luminosity, slope)
    offset = slope * (log_mass - node)
    masses = with_mass_errors(Spread.at(node), hosts, rate.scatter).trimmed()
    if assumed.absorption:
        own |= {"z": galaxies["z"], "log_lx_offset": offset}
    apertures = ResolvedApertures(
        **_columns(galaxies, per_luminosity * 10**offset, spread),
        **own,
        assumptions=assumed,
        log_mass=node,
        mass_shares=masses.shares,
        lowest_mass=np.full(len(hosts), GAIN_STEP * masses.first),
    )
    return on_the_sky(apertures, galaxies)


def _refuse_linear_errors(galaxies: Galaxies, hosts: Hosts) -> None:
    large = np.maximum(hosts.log_mass.below, hosts.log_mass.above) > _LARGEST_MASS_ERROR
    if large.any():
        raise InputError(
            f"{galaxies.table.origin}: log_mass_err is above {_LARGEST_MASS_ERROR:g} in row "
            f"{galaxies.rows[large.argmax()] + 1}. Give the error in dex."
        )


def _columns(galaxies: Galaxies, gain: Floats, spread: Spread | None) -> dict[str, Any]:
    """``spread`` is of the log flux per luminosity, whose adopted value is in ``gain``."""
    if "weight" in galaxies and np.ptp(np.nan_to_num(galaxies["weight"])) > 0:
        raise InputError(
            f"{galaxies.table.origin}: has a column 'weight', which only a stack can use. A fit "
            "counts each galaxy once, so rename or remove it."
        )
    if len(galaxies.spectra) > 1:
        columns = summed(by_observation(galaxies, Galaxies.counts_per_luminosity))
        columns["observations"][..., 3] /= columns["observations"][..., 3].sum(axis=1)[:, None]
    else:
        columns = observed(galaxies, gain)
    if spread:
        columns["gain_shares"], first = spread.trimmed()
        shift = GAIN_STEP * first - galaxies.log_flux_per_luminosity(galaxies["z"])
        columns["lowest_gain"] = gain * 10**shift
    return columns | {"gain": gain}
