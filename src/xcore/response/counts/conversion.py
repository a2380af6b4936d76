"""From a galaxy table to apertures, whose gain turns the fitted quantity into counts."""

from dataclasses import replace

import numpy as np

from xcore.arrays import Floats
from xcore.data.galaxies import Galaxies
from xcore.data.hosts import Hosts
from xcore.data.selection import has_colours, is_quiescent
from xcore.errors import InputError
from xcore.physics.accretion import DUTY_THRESHOLD
from xcore.physics.relations import LX_SFR_A17, MAIN_SEQUENCE_A17, QUIESCENT_A17
from xcore.response.counts.apertures import GAIN_STEP, Apertures
from xcore.response.counts.background import typical_backgrounds, vague_shape
from xcore.response.counts.bolometric import MarconiApertures
from xcore.response.counts.uncertain import Spread, is_exact, redshift_spread, with_mass_errors

_LARGEST_MASS_ERROR = 3.0  # dex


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


def luminosity_apertures(galaxies: Galaxies) -> Apertures:
    """For fits in L_X."""
    hosts, spread = galaxies.hosts, None
    if not is_exact(hosts, with_mass=False):
        spread = redshift_spread(hosts, galaxies.log_flux_per_luminosity, np.zeros(1))
    return _apertures(galaxies, galaxies.counts_per_luminosity(), spread)


def rate_apertures(galaxies: Galaxies) -> Apertures:
    """For fits in λ. The scatter of black-hole masses acts as a further error of each mass."""
    rate, hosts, log_mass = (
        galaxies.assumptions.accretion_rate,
        galaxies.hosts,
        galaxies["log_mass"],
    )
    _refuse_linear_errors(galaxies, hosts)
    per_luminosity, spread = galaxies.counts_per_luminosity(), None
    if rate.bolometric == "constant":
        if rate.scatter or not is_exact(hosts, with_mass=True):
            spread = redshift_spread(hosts, galaxies.log_flux_per_luminosity, np.ones(len(hosts)))
            spread = with_mass_errors(spread, hosts, rate.scatter)
        apertures = _apertures(galaxies, per_luminosity * 10 ** rate.log_lx(0.0, log_mass), spread)
    else:
        # Two small shifts of mass go into the gain, by the slope of log L_X at the duty cycle's λ:
        # that to the nearest node, and an error that is tied to the redshift's.
        near = np.log10(DUTY_THRESHOLD)
        slope = rate.log_lx(near + 0.5, log_mass) - rate.log_lx(near - 0.5, log_mass)
        node = GAIN_STEP * np.rint(log_mass / GAIN_STEP)
        if not is_exact(hosts, with_mass=False):
            spread = redshift_spread(hosts, galaxies.log_flux_per_luminosity, slope)
        gain = per_luminosity * 10 ** (slope * (log_mass - node))
        masses = with_mass_errors(Spread.at(node), hosts, rate.scatter).trimmed()
        apertures = MarconiApertures(
            **_apertures(galaxies, gain, spread).columns(),
            log_mass=node,
            mass_shares=masses.shares,
            lowest_mass=np.full(len(hosts), GAIN_STEP * masses.first),
        )
    return replace(
        apertures,
        host=per_luminosity * 10 ** host_luminosities(galaxies),
        host_scatter=np.full(len(hosts), float(galaxies.assumptions.host.scatter)),
    )


def _refuse_linear_errors(galaxies: Galaxies, hosts: Hosts) -> None:
    large = np.maximum(hosts.log_mass.below, hosts.log_mass.above) > _LARGEST_MASS_ERROR
    if large.any():
        raise InputError(
            f"{galaxies.table.origin}: log_mass_err is above {_LARGEST_MASS_ERROR:g} in row "
            f"{galaxies.rows[large.argmax()] + 1}. Give the error in dex."
        )


def _apertures(galaxies: Galaxies, gain: Floats, spread: Spread | None) -> Apertures:
    """``spread`` is of the log flux per luminosity, whose adopted value is in ``gain``."""
    background, ratio = galaxies["background"], galaxies["background_ratio"]
    prior = shares = lowest = None
    if np.isfinite(ratio).any():
        vague = np.full(len(galaxies), vague_shape(background, ratio, gain))
        prior = np.column_stack([vague, galaxies.derived("typical b", typical_backgrounds)])
        background = np.rint(galaxies["background_counts"]) / ratio
    if spread:
        shares, first = spread.trimmed()
        lowest = gain * 10 ** (GAIN_STEP * first - galaxies.log_flux_per_luminosity(galaxies["z"]))
    return Apertures(
        counts=galaxies["counts"],
        background=background,
        background_ratio=ratio,
        background_prior=prior,
        gain=gain,
        gain_shares=shares,
        lowest_gain=lowest,
    )
