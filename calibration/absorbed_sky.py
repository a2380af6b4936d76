"""Galaxies whose AGN are absorbed as XSPEC has it, with N_H that is not the fits' prior."""

from functools import cache
from pathlib import Path

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from scipy.interpolate import RegularGridInterpolator

import xcore
from xcore.physics.relations import MAIN_SEQUENCE_A17

XSPEC = Table.read(Path(__file__).parents[1] / "tests/reference/absorbed_bands.csv")
# Each instrument's soft and hard band, and its name in xcore.
INSTRUMENTS = {
    "acis_cdfs": ((0.5, 2), (2, 7), "chandra"),
    "pn": ((0.5, 2), (2, 7), "xmm"),
    "erosita": ((0.2, 2.3), (2.3, 5), "erosita"),
}
UNREFLECTED = xcore.Absorption(reflection=0)
EDDINGTON = 1.26e38 * 0.002 / 25  # L_X per solar mass at λ = 1


def aird(log_lx, z):
    """The obscured share, the mild one of the rest, and the heavy and thick over the obscured."""
    return (
        np.clip(0.52 + 0.08 * np.minimum(z, 2) - 0.2 * (log_lx - 43.5), 0.25, 0.7),
        0.43,
        0.7,
        0.34,
    )


def buchner(log_lx, z):
    return np.clip(0.6 + 0.05 * z - 0.1 * (log_lx - 43.5), 0.4, 0.75), 0.35, 0.55, 1.0


def half(log_lx, z):
    """Half the obscured share of Ueda et al. (2014), and nothing Compton-thick."""
    level = 0.43 * (1 + np.minimum(z, 2)) ** 0.48 - 0.24 * (log_lx - 43.75)
    return 0.5 * np.clip(level, 0.2, 0.84), 0.4, 0.6, 0.0


def thin(log_lx, z):
    return 0.65 + 0 * log_lx, 0.5, 0.5, 0.0


SKIES = {sky.__name__: sky for sky in (aird, buchner, half, thin)}


@cache
def rates(reflection, column):
    """log count rate per L_X / 4πd², against Γ, log N_H and z."""
    rows = XSPEC[np.lexsort([XSPEC[name] for name in ("z", "lognh", "gamma")])]
    axes = [np.unique(rows[name]) for name in ("gamma", "lognh", "z")]
    none, one = (rows[column].data[rows["model"] == model] for model in ("scat", "refl"))
    logs = np.log10(none + reflection * (one - none))
    return RegularGridInterpolator(axes, logs.reshape(*map(len, axes)))


def drawn_log_nh(sky, log_lx, z, rng):
    obscured, mild, heavy, thick = np.broadcast_arrays(*sky(log_lx, z))
    clear = 1 - obscured
    shares = [clear * (1 - mild), clear * mild, obscured * (1 - heavy), obscured * heavy]
    cumulative = np.cumsum([*shares, obscured * thick], axis=0)
    return 20 + (cumulative < cumulative[-1] * rng.random(len(z))).sum(axis=0) + rng.random(len(z))


def absorbed_galaxies(
    count, z_range, sky, seed, *, reflection=1, instrument="acis_cdfs", mass_range=(10, 11),
    index_scatter=0.0, active=0.35,
):  # fmt: skip
    """The soft and the hard table. Both hold the true ``log_lambda``, ``log_lx`` and ``log_nh``."""
    rng = np.random.default_rng([seed, count])
    table = xcore.simulate_galaxies(count, seed=seed, z_range=z_range, mass_range=mass_range)
    table = table["field", "z", "log_mass", "exposure", "background", "eef"]
    z, log_mass = table["z"].data, table["log_mass"].data
    nodes = np.arange(-4.5, 1.0, 0.01)
    density = 10 ** (-0.45 * nodes) / (1 + 10 ** (1.6 * (nodes + 0.5)))
    log_lambda = rng.choice(nodes, count, p=density / density.sum()) + 0.01 * rng.random(count)
    log_lambda[rng.random(count) > active] = -12
    options = {"reflection": reflection, "instrument": instrument, "index_scatter": index_scatter}
    return observed(table, log_lambda, log_mass, z, sky, rng, **options)


def observed(
    table,
    log_lambda,
    log_mass,
    z,
    sky,
    rng,
    *,
    reflection=1,
    instrument="acis_cdfs",
    index_scatter=0.0,
):
    """The soft and the hard counts of galaxies that truly have these values."""
    count, log_lx = len(table), log_lambda + log_mass + np.log10(EDDINGTON)
    log_nh = drawn_log_nh(sky, log_lx, z, rng)
    index = rng.normal(1.9, index_scatter, count).clip(1.7, 2.1)
    host = 10 ** rng.normal(MAIN_SEQUENCE_A17(log_mass=log_mass, z=z), 0.3)
    sphere = 4 * np.pi * FlatLambdaCDM(70, 0.3).luminosity_distance(z).to_value("cm") ** 2
    table["id"], table["log_lambda"], table["log_lx"] = np.arange(count), log_lambda, log_lx
    table["log_nh"], tables = log_nh, []
    *bands, name = INSTRUMENTS[instrument]
    for band, label, background in zip(bands, ("soft", "hard"), (1.0, 2.5), strict=True):
        own = table.copy()
        own.meta = {"band": "{},{}".format(*band), "arfcurve": name}
        # XSPEC's clearest spectrum, less its 2 % of absorption and cut-off, is a bare power law.
        bare = 10 ** rates(0, f"{instrument}_{label}")([1.9, 20, 1.0])[0] / 2**0.1
        bare /= UNREFLECTED.transmission(xcore.Spectrum(band=band, arf=name), 20, 1.0)
        own["ecf"] = (band[1] ** 0.1 - band[0] ** 0.1) / (10**0.1 - 2**0.1) / bare
        agn = 10 ** (log_lx + rates(reflection, f"{instrument}_{label}")((index, log_nh, z)))
        signal = (agn + host * bare * (1 + z) ** 0.1) / sphere * own["exposure"] * own["eef"]
        own["background"] *= background
        own["counts"] = rng.poisson(signal + own["background"])
        tables.append(own)
    return tables


def truth(table, above=-2.0):
    """The duty cycle of Compton-thin AGN, and the obscured share of those."""
    active = (table["log_lambda"] > above) & (table["log_nh"] < 24)
    return active.mean(), (table["log_nh"][active] > 22).mean()


def report(count=40_000, repeats=3):
    """Each duty cycle's offset and 90 % width in dex, and how many of the intervals cover."""
    for z in 0.35, 1.0:
        for name, strength in [*((name, 1) for name in SKIES), ("aird", 0), ("aird", 2)]:
            found, shares = [], []
            for seed in range(10, 10 + repeats):
                tables = absorbed_galaxies(
                    count,
                    (0.9 * z, 1.1 * z),
                    SKIES[name],
                    seed,
                    index_scatter=0.15,
                    reflection=strength,
                )
                fits = [xcore.fit_rates(given, ess=100) for given in (*tables, tables)]
                duty, share = truth(tables[0])
                found.append([np.log10(fit.duty_cycle().band / duty) for fit in fits])
                shares.append(fits[2].obscured_fraction().median - share)
            cells = (
                f"{label} {middle.mean():+.2f} ({np.mean(high - low):.2f}, {sum(low * high < 0)})"
                for label, (low, middle, high) in zip(
                    ("soft", "hard", "both"), np.transpose(found, (1, 2, 0)), strict=True
                )
            )
            label = f"z = {z}, {name}, R = {strength}"
            print(f"{label}: {'; '.join(cells)}; share {np.round(shares, 2)}", flush=True)


if __name__ == "__main__":
    report()
