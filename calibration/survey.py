"""Long checks of the binned analysis: `python calibration/survey.py`."""

import numpy as np
from sequence import TAILS

import xcore
from xcore.physics.relations import LX_SFR_A17, MAIN_SEQUENCE_A17

TRUTHS = [(40.76, 0.63, 3.79), (40.6, 0.8, 3.2), (40.95, 0.5, 4.2)]
MODEL_5 = LX_SFR_A17[5].with_values(log_alpha=29.1, gamma=3.0, log_beta=39.4, delta=1.2, theta=0.95)


def binned_offsets(truth, agn, seed, jackknife=True):
    """a, b and c from the peaks of 100,000 galaxies, less the true ones."""
    relation = MAIN_SEQUENCE_A17.with_values(**dict(zip("abc", truth, strict=True)))
    table = xcore.simulate_galaxies(100_000, seed=seed, relation=relation, agn=agn)
    peaks = xcore.fit_bins(table, seed=seed, jackknife=jackknife).to_table()
    return np.subtract(xcore.fit_relation(peaks).relation.values, truth)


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
    for index, truth in enumerate(TRUTHS):
        for name in ("power law in L", "shallow, from λ = 0.01", "power law in L/M"):
            print(
                truth, name, "fitted less true:", binned_offsets(truth, TAILS[name], index).round(3)
            )
    print("true", MODEL_5)
    for seed in range(3):
        print("fitted", model_5(seed))
    margins = np.concatenate([limit_margins(seed) for seed in range(10)])
    print(
        f"{len(margins)} limits: {np.mean(margins > 0):.0%} hold, the least by {margins.min():.2f}"
    )
