"""Long checks of the binned analysis: `python calibration/survey.py`."""

import numpy as np
from skies import SEEDS, summarise, survey, wide_bin

import xcore
from xcore.galaxies.bins.summaries import at_effective
from xcore.physics.relations import LX_SFR_A17

MODEL_5 = LX_SFR_A17[5].with_values(log_alpha=29.1, gamma=3.0, log_beta=39.4, delta=1.2, theta=0.95)


def peak_pulls(peaks, truth):
    """Each measured peak less the truth, over its error on that side."""
    peaks = peaks[peaks["status"] == "measured"]
    offsets = peaks["log_lx_mode"].data - truth(**at_effective(peaks).columns)
    return offsets, offsets / np.where(offsets > 0, peaks["err_lo"], peaks["err_hi"])


def report_binned(row, count=40_000):
    print(f"{row}: the peaks in A17's bins, and eq. 3 from them")
    offsets, pulls, fitted, errors = [], [], [], []
    for seed in SEEDS:
        table, truth, _ = survey(row, seed, count)
        peaks = xcore.fit_bins(table, seed=seed, jobs=1).to_table()
        if (peaks["status"] == "measured").any():
            relation, own = xcore.fit_relation(peaks).relation, peak_pulls(peaks, truth)
            fitted.append(np.subtract(relation.values, truth.values) / relation.errors)
            offsets, pulls = [*offsets, *own[0]], [*pulls, *own[1]]
            errors.append(relation.errors)
            print(f"  {seed} {fitted[-1].round(1)} {own[1].mean():.1f} {abs(own[1]).max():.1f}")
    summarise(np.array(fitted), np.median(errors, axis=0))
    summarise(np.array(pulls)[:, None], np.nan)
    print(
        f"  mean {np.mean(offsets):+.3f} dex; {np.mean(np.abs(pulls) < 1):.0%} within 1σ,", end=" "
    )
    print(f"{np.sum(np.abs(pulls) > 3.5)} over 3.5σ")


def report_single_samples():
    print("One sample at a time: the peak, and A17's mode")
    pulls, errors = [], []
    for seed in SEEDS:
        table, truth, _ = survey("plain", seed, 60_000)
        galaxies = xcore.read_galaxies(table)
        for z, mass in [(0.1, 9.5), (0.5, 10.0), (1.5, 10.5)]:
            one = galaxies[
                (abs(table["z"] - z - 0.25) < 0.25) & (abs(table["log_mass"] - mass) < 0.25)
            ]
            fit = xcore.fit_distribution(one, seed=seed, jobs=1)
            true = truth(z=np.median(one["z"]), log_mass=np.median(one["log_mass"]))
            both = fit.peak(), fit.mode()
            errors.append([p.err_lo if p.log_lx > true else p.err_hi for p in both])
            pulls.append([(p.log_lx - true) / e for p, e in zip(both, errors[-1], strict=True)])
    summarise(np.array(pulls), np.nanmedian(errors, axis=0))


def report_wide_bins(count=60_000):
    print("Duty cycles in one wide bin: all, and those that are measured")
    pulls, errors = [], []
    for seed in SEEDS:
        table, truth = wide_bin(seed, count)
        duty = xcore.fit_rates(table, absorption="none", seed=seed, jobs=1).duty_cycle()
        pull = (duty.mean() - truth) / duty.std()
        pulls.append([pull, pull if duty.constrained else np.nan])
        errors.append(duty.std() / truth)
        print(f"  {seed} {pull:.1f} {duty.mean() / truth:.3f}")
    summarise(np.array(pulls), np.median(errors))


def model_5(seed, count=100_000):
    """Model 5 fitted to peaks in bins of SFR, mass and redshift."""
    table = xcore.simulate_galaxies(
        count, seed=seed, relation=MODEL_5, quiescent=0.4, z_range=(0.1, 2)
    )
    bins = {"z": [0.1, 0.5, 1, 1.5, 2], "log_mass": np.arange(8.5, 11.6, 0.5)}
    bins["log_sfr"] = [-np.inf, *np.arange(-1, 2.6, 0.5)]
    peaks = xcore.fit_bins(table, bins, seed=seed, jackknife=False).to_table()
    return xcore.fit_relation(peaks, LX_SFR_A17[5]).relation


def limit_margins(seed, count=100_000):
    """How far each of a mock's upper limits lies above its bin's true median."""
    binned = xcore.fit_bins(xcore.simulate_galaxies(count, seed=seed), jackknife=False, seed=seed)
    return [
        row["log_lx_limit"] - np.median(sample["true_log_lx"])
        for row, sample in zip(binned.to_table(), binned.samples, strict=True)
        if row["status"] == "upper_limit"
    ]


if __name__ == "__main__":
    report_binned("plain")
    report_single_samples()
    report_wide_bins()
    print("true", MODEL_5)
    for seed in range(3):
        print("fitted", model_5(seed))
    margins = np.concatenate([limit_margins(seed) for seed in range(10)])
    print(
        f"{len(margins)} limits: {np.mean(margins > 0):.0%} hold, the least by {margins.min():.2f}"
    )
