"""Galaxy tables that are extracted from crowded images, and a check of their blank positions.

python calibration/crowded_sky.py
"""

from dataclasses import replace

import numpy as np
from astropy.table import vstack

import xcore
from xcore.simulate.images import TELESCOPES

# Each telescope's galaxies per deg², and their redshifts.
SAMPLES = {
    "erosita": (1000, (0.1, 0.3)),
    "xmm": (2500, (0.2, 0.6)),
    "chandra": (25_000, (0.5, 1.0)),
}


def crowded_galaxies(
    telescope, count, seed=0, *, background="true", crowded=True, silent=0.0, sources="auto",
    density=None, pointing=None, blanks=4, **population,
):  # fmt: skip
    """What `extract` makes of ``count`` galaxies, on as many images as their ``density`` takes.

    ``background`` is a mock's map (true, high, low or particles), that of ``"detect"``, or an
    ``"annulus"``. ``sources`` are found (``"auto"``), ``"matched"`` or ignored (None). A share of
    the galaxies may be ``silent``. ``population`` goes to `simulate_galaxies`.

    The truth is in ``true_log_lx`` (stars and AGN), ``true_agn_lx``, ``true_log_lambda`` (of the
    AGN alone) and ``true_flux``. Nothing is absorbed.
    """
    pointing, (usual, z_range) = pointing or TELESCOPES[telescope], SAMPLES[telescope]
    population = {"z_range": z_range, "mass_range": (9.5, 11.5)} | population
    galaxies = xcore.simulate_galaxies(count, seed=seed, **population)
    galaxies = galaxies["z", "log_mass", "log_sfr", "true_log_lx", "true_agn_lx"]
    rng = np.random.default_rng([seed, count])
    galaxies = galaxies[rng.permutation(count)]
    galaxies["id"], galaxies["field"] = np.arange(count), telescope
    dark = rng.random(count) < silent
    galaxies["true_log_lx"][dark], galaxies["true_agn_lx"][dark] = -np.inf, 0
    with np.errstate(divide="ignore"):
        log_agn = np.log10(galaxies["true_agn_lx"].value)
    galaxies["true_log_lambda"] = xcore.AccretionRate().log_lambda(log_agn, galaxies["log_mass"])
    per_lx = xcore.Spectrum().flux_per_luminosity(galaxies["z"].value, xcore.Cosmology())
    galaxies["true_flux"] = 10 ** galaxies["true_log_lx"].value * per_lx
    each = (density or usual) * (pointing.size * pointing.pixel / 3600) ** 2
    tables = []
    for number, rows in enumerate(np.array_split(np.arange(count), max(round(count / each), 1))):
        tile = replace(pointing, centre=(2.0 * (number % 180) + 1, 2.0 * (number // 180)))
        settings = int(rng.integers(2**31)), background, crowded, sources, blanks
        tables.append(_extracted(tile, galaxies[rows], *settings))
    return vstack(tables, metadata_conflicts="silent")


def _extracted(pointing, galaxies, seed, background, crowded, sources, blanks):
    galaxies["ra"], galaxies["dec"] = pointing.random_positions(len(galaxies), seed=seed)
    given = background not in {"detect", "annulus"}
    mock = pointing.observe(
        *(galaxies[name].value for name in ("ra", "dec", "true_flux")),
        seed=seed,
        crowded=crowded,
        background_map=background if given else "true",
    )
    field = mock.field(background=mock.background if given else None)
    if background == "detect" or sources == "matched":
        found = xcore.detect_sources(field)
        if background == "detect":
            field = mock.field(background=found.background)
        if sources == "matched":
            sources = xcore.match_sources(found.sources, galaxies, magnitude="log_mass").table
    return xcore.extract(galaxies, field, detections=sources, blanks=blanks)


def apertures(table, prefix=""):
    """Counts, background and exposure of a table's usable galaxies, or of one set of blanks."""
    table = table[table[f"{prefix}exposure"] > 0 if prefix else np.isin(table["flag"], (0, 8))]
    if "background" in table.colnames:
        level = table[f"{prefix}background"]
    else:
        level = table[f"{prefix}background_counts"] / table[f"{prefix}background_ratio"]
    return np.array([table[f"{prefix}counts"], level, table[f"{prefix}exposure"]])


def compare(table):
    """Print the shares of galaxies and of their blanks that lie 2, 4 and 8 σ above the background.

    Blanks thin out towards an image's edges, so they are weighted to the galaxies' exposures.
    """
    own, blanks = apertures(table), np.hstack([apertures(table, f"blank{k}_") for k in range(1, 5)])
    edges = np.quantile(own[2], np.arange(1, 10) / 10)
    for name, (counts, level, exposure) in {"galaxies": own, "blanks": blanks}.items():
        depth = np.searchsorted(edges, exposure)
        weight, excess = 0.1 / np.bincount(depth)[depth], (counts - level) / np.sqrt(level + 1)
        tails = [weight[excess > sigma] for sigma in (2, 4, 8)]
        shares = ", ".join(f"{t.sum():.2%} ± {np.linalg.norm(t):.2%}" for t in tails)
        print(f"  {len(counts):7,} {name:8} {shares}", flush=True)


if __name__ == "__main__":
    for telescope in TELESCOPES:
        for background, sources in ("annulus", "auto"), ("true", "matched"):
            table = crowded_galaxies(
                telescope, 80_000, 1, background=background, sources=sources, silent=0.5
            )
            print(f"{telescope}, {background} background, {sources} sources")
            compare(table[table["true_flux"] == 0])
