"""Mock surveys for scaling relations, with truths, AGN tails and errors drawn at random."""

from functools import partial

import numpy as np

import xcore
from xcore.physics.relations import LX_SFR_A17, MAIN_SEQUENCE_A17
from xcore.simulate.galaxies import PowerLawAgn


def hump(share, centre, width, by_mass, log_mass, z, rng):
    """A log-normal whose centre moves with mass, in a share of the galaxies."""
    luminosity = 10 ** rng.normal(centre + by_mass * (log_mass - 10), width)
    return luminosity * (rng.random(len(z)) < share)


def schechter(level, slope, evolution, by_mass, log_mass, z, rng):
    """A power law in L/M that runs on down until every galaxy has an AGN; ``level`` is at 10³²."""
    above = level * ((1 + z.clip(max=2)) / 2) ** evolution * 10 ** (by_mass * (log_mass - 10.5))
    specific = 32 + np.log10(rng.random(len(z)) / above) / slope
    return 10 ** (np.minimum(specific, 34 + np.log10(rng.exponential(size=len(z)))) + log_mass)


def power_law_in_luminosity(tail, log_mass, z, rng):
    return tail(0 * z, z, rng)


def some_tail(kind, rng):
    """One of five kinds, from a separate hump to a tail that has no end."""
    u = rng.uniform
    if kind == 0:
        return partial(hump, u(0.02, 0.1), u(42.3, 43.2), u(0.4, 0.8), u(0, 1))
    if kind == 1:
        ends = (u(40.3, 42), 45)
        tail = PowerLawAgn(fraction=u(0.04, 0.2), evolution=0, slope=u(-0.7, -0.3), log_range=ends)
        return partial(power_law_in_luminosity, tail)
    if kind == 4:
        return partial(schechter, u(0.01, 0.04), u(-0.6, -0.3), u(1, 3), u(0, 0.4))
    low = u(31, 32) if kind == 2 else u(29.8, 31)
    slope = u(-0.6, -0.3)
    share = u(0.02, 0.05) * 10 ** (slope * (low - 32))
    return PowerLawAgn(fraction=share, evolution=u(1, 3), slope=slope, log_range=(low, 34.2))


def faint_tail(kind, rng):
    """An AGN in most galaxies, about as bright as their stars."""
    u = rng.uniform
    if kind % 2:
        return partial(hump, u(0.7, 1), u(39.5, 40.3), u(0.5, 1), 1.0)
    ends = (u(29.2, 30), 34)
    return PowerLawAgn(fraction=u(0.7, 1), evolution=0, slope=u(-0.8, -0.5), log_range=ends)


def survey(row, seed, count):
    """A table for one row of the manual's, with its true relation and scatter."""
    rng = np.random.default_rng([seed, *row.encode()])
    u = rng.uniform
    truth = MAIN_SEQUENCE_A17.with_values(a=u(40.55, 41), b=u(0.45, 0.9), c=u(3, 4.4))
    if row in ("sfr", "all errors"):
        truth = LX_SFR_A17[4].with_values(A=u(39.4, 39.9), B=u(0.8, 1.1), C=u(0, 1.3))
    scatter = u(0.18, 0.35)
    tail = faint_tail(seed, rng) if row == "faint AGN" else some_tail(seed % 5, rng)
    table = xcore.simulate_galaxies(count, seed=seed, relation=truth, scatter=scatter, agn=tail)
    errors = {"sfr": {"log_sfr": 0.25}, "mass": {"log_mass": 0.2}}.get(row, {})
    if row in ("redshift", "all errors"):
        errors = {"z": 0.04 * (1 + table["z"].data)}
    if row == "all errors":
        errors |= {"log_sfr": u(0.1, 0.4, count), "log_mass": u(0.1, 0.25, count)}
    for name, error in errors.items():
        table[f"{name}_err"] = error
        table[name] += error * rng.normal(size=count)
    return table, truth, scatter
