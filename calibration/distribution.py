"""Long checks of the luminosity-distribution fit: `python calibration/distribution.py`."""

import itertools

import numpy as np
from scipy import stats
from scipy.special import softmax

import xcore
from xcore.inference.executors import run_jobs
from xcore.inference.seeds import stream
from xcore.simulate.galaxies import PowerLawAgn, observe


def one_bin(count, seed, z_range=(1.0, 1.5)):
    return xcore.simulate_galaxies(count, seed=seed, z_range=z_range, mass_range=(10.0, 10.5))


def prior_ranks(seed, count=3000):
    """Draws a truth from the prior, and ranks it among 99 thinned draws of its posterior."""
    rng = stream(seed, "truth")
    first = rng.random()
    truth = np.append(first, (1 - first) * softmax(np.log(10) * rng.normal(0, 0.3, 35).cumsum()))
    table = one_bin(count, seed)
    log_lx = 38 + 0.2 * rng.choice(36, count, p=truth) + np.log10(rng.gamma(3.0, size=count))
    table["counts"] = observe(table, log_lx, rng)
    fit = xcore.fit_distribution(table, seed=seed, grid=(38, 45))
    draws = fit.weights[np.linspace(0, len(fit.weights) - 1, 99).astype(int)]
    summaries = np.hstack([np.eye(36), fit.grid.shares_above([40, 41, 42, 43])])
    return (draws @ summaries < truth @ summaries).sum(axis=0), fit.diagnostics


def rank_uniformity(ranks):
    """The χ² p-value of each quantity's ranks, in ten classes."""
    classes = np.array([np.bincount(column // 10, minlength=10) for column in ranks.T])
    return stats.chisquare(classes, axis=1).pvalue


def injected_peak(job):
    """A17's mode, or the limit, for log-normal galaxies with AGN added."""
    truth, count, scatter, agn_fraction, seed = job
    rng = stream(seed, "truth")
    table = one_bin(count, seed)
    agn = PowerLawAgn(fraction=agn_fraction)(table["log_mass"].data, table["z"].data, rng)
    table["counts"] = observe(table, np.log10(10 ** rng.normal(truth, scatter, count) + agn), rng)
    fit = xcore.fit_distribution(table, seed=seed)
    return fit.mode(), fit.converged


def blank_sky(seed, count=20_000):
    """Blank positions with about 11 counts in each background region."""
    rng = stream(seed, "truth")
    mean, ratio = 2.1, 5.2
    table = {
        "counts": rng.poisson(mean, count),
        "background_counts": rng.poisson(mean * ratio, count),
        "background_ratio": np.full(count, ratio),
        "exposure": np.full(count, 1000.0),
        "z": rng.uniform(0.03, 0.15, count),
        "log_mass": np.full(count, 9.0),
    }
    return xcore.fit_distribution(xcore.read_galaxies(table, ecf=8.5e-13, eef=0.6), seed=seed)


def wide_sample(z_range, mass_range, count, seed, shuffled=False):
    """A fit, and how far its median lies under the truth. ``shuffled`` takes every trend away."""
    table = xcore.simulate_galaxies(count, seed=seed, z_range=z_range, mass_range=mass_range)
    if shuffled:
        rng = stream(seed, "truth")
        table["counts"] = observe(table, rng.permutation(table["true_log_lx"]), rng)
    fit, levels = xcore.fit_distribution(table, seed=seed), np.arange(37, 44, 0.01)
    median = levels[np.abs(fit.unchecked().fraction_above(levels).mean(axis=0) - 0.5).argmin()]
    return fit, np.median(table["true_log_lx"]) - median


def report_wide_samples(fits=20, count=3000):
    print("z, log M: the median's deficit in dex; how many are mixed, and how many with no trend")
    for ranges in [
        ((1, 1.5), (10, 10.25)),
        ((0.1, 0.5), (10, 10.25)),
        ((0.1, 0.5), (8.5, 8.75)),
        ((0.1, 1), (10, 10.5)),
        ((0.2, 1.5), (9.5, 11.3)),
        ((0.1, 4), (8.5, 11.5)),
    ]:
        real, flat = (
            [wide_sample(*ranges, count, s, each) for s in range(fits)] for each in (0, 1)
        )
        mixed = [sum(fit.mode().status == "mixed" for fit, _ in runs) for runs in (real, flat)]
        print(*ranges, f"{np.mean([deficit for _, deficit in real]):.2f}", *mixed, f"of {fits}")


def report_ranks(fits=1000):
    ranks, diagnostics = zip(*run_jobs(prior_ranks, range(fits)), strict=True)
    p_values = rank_uniformity(np.array(ranks))
    print(f"{fits} truths from the prior, 3,000 galaxies each:")
    print(f"  converged {sum(d.converged for d in diagnostics)}", end=", ")
    print(f"compressed {sum(d.exact_rows < 3000 for d in diagnostics)}")
    print(f"  uniform ranks: smallest of {len(p_values)} p-values {p_values.min():.3f}", end=", ")
    print(f"median {np.median(p_values):.2f}")


def report_peaks(repeats=5):
    truths = np.arange(38.5, 43.1, 0.25)
    print("galaxies  measured (right)  limits (right)  median margin  unconverged")
    for count in (100, 300, 1000, 3000, 10_000):
        cases = itertools.product(truths, [count], (0.2, 0.4), (0.03, 0.15), range(repeats))
        jobs = [(*case[:4], 1000 * count + seed) for seed, case in enumerate(cases)]
        peaks, converged = zip(*run_jobs(injected_peak, jobs), strict=True)
        truth = np.array([job[0] for job in jobs])
        right = np.array([peak.allows(true) for peak, true in zip(peaks, truth, strict=True)])
        measured = np.array([peak.status == "measured" for peak in peaks])
        margin = np.nanmedian([peak.limit for peak in peaks] - truth)
        print(
            f"{count:8d}  {measured.sum():8d} ({right[measured].mean():.1%})"
            f"  {(~measured).sum():6d} ({right[~measured].mean():.1%})"
            f"  {margin:9.2f} dex  {len(jobs) - sum(converged):8d}"
        )


def report_blank_sky(fits=20):
    results = run_jobs(blank_sky, range(fits))
    fractions = [np.median(fit.fraction_above(40)) for fit in results]
    peaks = sum(fit.peak().status == "measured" for fit in results)
    print(f"{fits} blank skies: {peaks} peaks; above 1e40 erg/s,", end=" ")
    print(f"median {np.median(fractions):.3%} and at most {max(fractions):.3%}")


if __name__ == "__main__":
    report_ranks()
    report_peaks()
    report_blank_sky()
    report_wide_samples()
