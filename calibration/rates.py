"""Long checks of fits in λ and with uncertain redshifts: `python calibration/rates.py [TABLE]`.

TABLE is pledd_all.dat of Aird, Coil & Georgakakis (2018), which is then the injected truth.
"""

import sys

import numpy as np
from astropy.table import Table
from scipy import stats

import xcore
from xcore.inference.seeds import stream
from xcore.physics.accretion import AccretionRate
from xcore.physics.relations import LX_SFR_A17
from xcore.simulate.galaxies import observe

Z_GRID = np.arange(0.02, 6.0, 0.02)


def published_agn(published):
    """Draws AGN from the reliable part of a table of p(log λ | M, z)."""

    def draw(log_mass, z, rng):
        luminosity = np.zeros(len(z))
        for rows in published.group_by(["z_lo", "mass_lo"]).groups:
            inside = (z >= rows["z_lo"][0]) & (z < rows["z_hi"][0])
            inside &= (log_mass >= rows["mass_lo"][0]) & (log_mass < rows["mass_hi"][0])
            chances = 0.08 * rows["p(median)"].data * ((rows["flag"] == 1) | (rows["logl"] > -2.5))
            levels = np.append(rows["logl"], -np.inf)
            log_rate = rng.choice(levels, inside.sum(), p=np.append(chances, 1 - chances.sum()))
            log_rate += rng.uniform(-0.04, 0.04, len(log_rate))
            luminosity[inside] = 10 ** AccretionRate().log_lx(log_rate, log_mass[inside])
        return luminosity

    return draw


def duty_cycles(agn, seed, count=100_000):
    """The fitted duty cycles, with each bin's own true fraction beside them."""
    table = xcore.simulate_galaxies(
        count, seed=seed, relation=LX_SFR_A17[5], scatter=0.3, agn=agn, quiescent=0.3
    )
    binned = xcore.fit_bins(table, quantity="lambda", seed=seed, absorption="none")
    active = table["true_agn_lx"] > 10 ** AccretionRate().log_lx(-2.0, table["log_mass"])
    result = binned.to_table()
    result["truth"] = [active[sample.rows].sum() / max(len(sample), 1) for sample in binned.samples]
    return result[np.isin(result["status"], ["measured", "upper_limit"]) & (result["truth"] > 0)]


def photometric_sample(seed, count=7000):
    """True redshifts are drawn from each PDF: 5 % errors in 1 + z, and 5 % at a second peak."""
    rng = stream(seed, "photometric")
    table = xcore.simulate_galaxies(count, seed=seed, z_range=(0.5, 1.0), mass_range=(10, 10.5))
    peaks = np.array([table["z"], rng.uniform(0.15, 3.5, count)])[..., None]
    main, outlier = stats.norm.pdf(Z_GRID, peaks, 0.05 * (1 + peaks))
    table["z_pdf"], table.meta["z_grid"] = 0.95 * main + 0.05 * outlier, Z_GRID.tolist()
    cumulative = np.cumsum(table["z_pdf"].data, axis=1)
    real = table.copy(copy_data=False)
    real["z"] = Z_GRID[(cumulative < cumulative[:, -1:] * rng.random((count, 1))).sum(axis=1)]
    table["true_log_lx"] = np.where(
        rng.random(count) < 0.1, rng.normal(42.3, 0.6, count), rng.normal(41.0, 0.3, count)
    )
    table["counts"] = observe(real, table["true_log_lx"].data, rng)
    return table


def fractions_covered(table, seed, levels=(41.0, 41.5, 42.0, 42.5, 43.0, 43.5)):
    """Whether the 90 % interval of the fraction above each level holds the true one."""
    truth = 0.1 * stats.norm.sf(levels, 42.3, 0.6) + 0.9 * stats.norm.sf(levels, 41.0, 0.3)
    low, high = np.percentile(
        xcore.fit_distribution(table, seed=seed).fraction_above(levels), [5, 95], axis=0
    )
    return (low < truth) & (truth < high)


def report_redshifts(repeats=30):
    samples = [photometric_sample(seed) for seed in range(repeats)]
    print("90 % intervals that hold the true fraction above 41, 41.5, … 43.5")
    print("  with the PDFs", np.mean([fractions_covered(t, 0) for t in samples], axis=0).round(2))
    for table in samples:
        del table["z_pdf"]
    print("  without      ", np.mean([fractions_covered(t, 0) for t in samples], axis=0).round(2))


def report_duty_cycles(path, repeats=5):
    agn = published_agn(Table.read(path, format="ascii.commented_header", header_start=-1))
    rows = np.concatenate([duty_cycles(agn, seed).as_array() for seed in range(repeats)])
    rows = rows[rows["truth"] > 0]
    covered = (rows["duty_05"] < rows["truth"]) & (rows["truth"] < rows["duty_95"])
    offset = np.median(np.log10(rows["duty_50"] / rows["truth"]))
    print(
        f"{len(rows)} duty cycles: {covered.mean():.0%} in their 90 % intervals, {offset:+.3f} dex"
    )


if __name__ == "__main__":
    report_redshifts()
    if sys.argv[1:]:
        report_duty_cycles(sys.argv[1])
