"""Whether stacks' limits and intervals hold, and the mean λ: `python calibration/stacks.py`."""

import itertools
import time

import numpy as np
from absorbed_sky import absorbed_galaxies, aird
from scipy import stats
from sky import with_interlopers

import xcore
from xcore.simulate.galaxies import observe


def sample(count, source_counts, scatter, seed, *, measured=False):
    """Objects of very uneven depth. Returns their table, and their two means of L_X."""
    rng = np.random.default_rng([seed, count])
    z, exposure = rng.uniform(1, 3, count), 10 ** rng.uniform(5, 6, count)
    gain = xcore.Spectrum().flux_per_luminosity(z, xcore.Cosmology()) * exposure * 0.7 / 6.5e-12
    lx = 10 ** rng.normal(0, scatter, count)
    lx *= source_counts / (gain @ lx)
    background = exposure * 1e-6 * 10 ** rng.uniform(-1, 0.5)
    table = {"z": z, "exposure": exposure, "counts": rng.poisson(background + gain * lx)}
    table |= {"ecf": np.full(count, 6.5e-12), "eef": np.full(count, 0.7)}
    if measured:
        table["background_counts"] = rng.poisson(20 * background)
        table["background_ratio"] = np.full(count, 20.0)
    else:
        table["background"] = background
    return table, source_counts / gain.sum(), lx.mean()


def textbook(counts, background):
    """The 95 % limit on the source counts of Kraft, Burrows & Nousek (1991), one-sided."""
    return stats.gamma.isf(0.05 * stats.gamma.sf(background, counts + 1), counts + 1) - background


def coverage(count, source_counts, scatter, repeats, **options):
    """The shares in which the limit holds, the interval covers, and the plain mean's does each."""
    held = []
    for seed in range(repeats):
        table, weighted, plain = sample(count, source_counts, scatter, seed, **options)
        row = xcore.stack(table, seed=seed).to_table()[0]
        low = row["lx_05"] if row["status"] == "measured" else 0
        plain_low = row["plain_lx_05"] if row["status"] == "measured" else 0
        limits = row["lx_limit"] > weighted, row["plain_lx_95"] > plain
        held.append(
            [limits[0], limits[0] & (low < weighted), limits[1], limits[1] & (plain_low < plain)]
        )
    return np.mean(held, axis=0)


def crowded(count, log_lx, repeats):
    """With interlopers and blanks: the shares of limits that hold, and of detections."""
    found = []
    for seed in range(repeats):
        table = xcore.simulate_galaxies(count, seed=seed, z_range=(1, 2), mass_range=(10, 11))
        table["counts"] = observe(table, np.full(count, log_lx), np.random.default_rng([seed, 2]))
        result = xcore.stack(with_interlopers([table], seed)[0])
        found.append([result["lx_limit"] > 10**log_lx, result["status"] == "measured"])
    return np.mean(found, axis=0)


def mean_rates(seed, count=500, *, absorbed=False, **options):
    """The 90 % band of the mean λ of some galaxies, over their true mean."""
    if absorbed:
        table = absorbed_galaxies(count, (0.5, 1), aird, seed)[1]
        truth = np.mean(10 ** table["log_lambda"] * (table["log_nh"] < 24))
        return xcore.fit_rates(table, **options).mean_rate().band / truth
    table = xcore.simulate_galaxies(count, seed=seed, z_range=(0.5, 1), mass_range=(10, 11))
    truth = np.mean(table["true_agn_lx"] / 10 ** xcore.AccretionRate().log_lx(0, table["log_mass"]))
    return xcore.fit_rates(table, absorption="none", **options).mean_rate().band / truth


def seconds(count):
    table = xcore.simulate_galaxies(count)
    times = []
    for _ in range(3 if count > 1000 else 30):
        start = time.process_time()
        xcore.stack(table)
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    print(f"100 objects: {1e3 * seconds(100):.1f} ms. A million: {seconds(1_000_000):.2f} s")
    print("Objects, source counts, dex: limit and interval hold; then those of the plain mean")
    for case in itertools.product((1, 20, 1000), (0.1, 10, 100), (0, 0.5)):
        print(case, coverage(*case, 200, measured=case[2] > 0).round(2), flush=True)
    for case in (20, 30.0), (20, 41.5), (2000, 30.0), (2000, 41.0):
        print(f"Crowded, {case}: limits that hold, and detections", crowded(*case, 60), flush=True)
    for absorbed in False, True:
        low, middle, high = np.transpose([mean_rates(s, absorbed=absorbed) for s in range(60)])
        print(
            f"Mean λ, {absorbed = }: {np.median(middle):.2f} of the truth; "
            f"{np.mean(np.abs(middle - 1) < 0.3):.0%} within 30 %; "
            f"{np.mean((low < 1) & (high > 1)):.0%} cover"
        )
    ratios = [
        mean_rates(s, grid=(-6, 2.4))[1] / mean_rates(s, grid=(-6, 0.4))[1] for s in range(10)
    ]
    print(
        f"With the grid 2 dex higher it moves by at most {np.abs(np.subtract(ratios, 1)).max():.1%}"
    )
