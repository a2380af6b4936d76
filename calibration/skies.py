"""Mock surveys for scaling relations, with truths, AGN tails and errors drawn at random."""

from functools import partial

import numpy as np

import xcore
from xcore.physics.relations import LX_SFR_A17, MAIN_SEQUENCE_A17
from xcore.simulate.galaxies import PowerLawAgn, observe

ROWS = ("plain", "sfr", "mass", "redshift", "all errors", "faint AGN")
SEEDS = range(1000, 1020)  # the model was developed on seeds under 100


def summarise(pulls, errors):
    """Print what the manual quotes, from differences over errors as [mock, quantity]."""
    print(
        "  quoted", np.isfinite(pulls).sum(axis=0), "mean", np.nanmean(pulls, 0).round(2), end=" "
    )
    print("rms", np.sqrt(np.nanmean(np.square(pulls), axis=0)).round(2), end=" ")
    print("worst", np.nanmax(np.abs(pulls), axis=0).round(1), "errors", np.round(errors, 3))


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


def wide_bin(seed, count):
    """A table whose duty cycle has trends, and the mean chance that a galaxy's λ is over 0.01."""
    u = np.random.default_rng([seed, 1]).uniform
    level, slope, evolution, by_mass = u(0.02, 0.06), u(-0.7, -0.3), u(1, 3), u(0.3, 0.5)
    tail = partial(schechter, level, slope, evolution, by_mass)
    if seed % 2:  # one distribution of L_X, in a share that grows with mass
        tail = partial(hump_with_trends, 2 * level, u(42.2, 43), evolution, by_mass)
    ranges = {"z_range": (0.1, u(0.7, 1.3)), "mass_range": (u(8.5, 9.3), 11.5)}
    table = xcore.simulate_galaxies(
        count, seed=seed, relation=LX_SFR_A17[5], scatter=0.3, agn=tail, **ranges
    )
    shallower = 10 ** u(-1, 0)
    table["exposure"] *= shallower
    table["background"] *= shallower
    table["counts"] = observe(table, table["true_log_lx"], np.random.default_rng([seed, 2]))
    log_mass, z = (np.tile(table[name].data, 50) for name in ("log_mass", "z"))
    threshold = 10 ** xcore.AccretionRate().log_lx(-2.0, log_mass)
    return table, np.mean(tail(log_mass, z, np.random.default_rng(seed)) > threshold)


def hump_with_trends(share, centre, evolution, by_mass, log_mass, z, rng):
    share = share * ((1 + z.clip(max=2)) / 2) ** evolution * 10 ** (by_mass * (log_mass - 10.5))
    return hump(share, centre, 0.7, 0.5, log_mass, z, rng)
