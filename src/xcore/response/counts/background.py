"""Priors on backgrounds that were measured, C counts in a region r times the aperture.

A prior's small bias in one aperture adds up over a sample, into a false population or a lost one.
"""

import numpy as np

from xcore.arrays import Floats
from xcore.data.galaxies import Galaxies
from xcore.inference.mode import climb

_MOST_ROWS = 100_000  # that the table's trend is fitted to
_MOST_FIELDS = 50


def vague_shape(background: Floats, ratio: Floats, gain: Floats) -> float:
    """The shape a of the prior b^(a − 1): Jeffreys' ½, rising to a flat 1.

    On blank sky, Jeffreys' prior gives each aperture a mean score of 1 / 2T for having a source,
    where T is the counts in both regions. The flat prior gives none, if T is several or more. So
    where the false signal would pass 1σ, a moves towards 1.
    """
    gain = gain / gain.max()
    usable = background > 0
    gain, background, ratio = gain[usable], background[usable], ratio[usable]
    false_score = (gain / (2 * np.maximum(background * (1 + ratio), 1.0))).sum()
    sigmas_squared = false_score**2 / (gain**2 / (background * (1 + 1 / ratio))).sum()
    return 1 - 0.5 / max(sigmas_squared, 1.0)


def typical_backgrounds(galaxies: Galaxies) -> Floats:
    """For each galaxy, the mean and the Gamma shape of b among apertures like its own.

    They come from a Poisson regression of C on exposure, r and field, over the whole table.
    """
    ratio = galaxies["background_ratio"]
    counts = np.rint(galaxies["background_counts"])
    logs = np.log([galaxies["counts_per_flux"], ratio])
    logs -= np.median(logs, axis=1, keepdims=True)
    columns = [np.ones(len(ratio)), *logs, logs[0].clip(-3, 3) ** 2]
    field = np.zeros(len(ratio), int)
    if "field" in galaxies:
        field = np.unique(galaxies["field"], return_inverse=True)[1]
        field *= field.max() < _MOST_FIELDS
    some = slice(None, None, 1 + len(ratio) // _MOST_ROWS)
    design = np.column_stack([*(c[some] for c in columns), np.eye(field.max() + 1)[field[some]]])
    # C is first expected to follow exposure × r; the coefficients are departures from that.
    baseline = logs.sum(axis=0)
    baseline += np.log((counts.sum() + 0.5) / np.exp(baseline).sum())
    coefficients, seen = np.zeros(design.shape[1]), counts[some]

    def ln_posterior(trials: Floats) -> Floats:
        logs = (baseline[some] + trials @ design.T).clip(max=50)
        return logs @ seen - np.exp(logs).sum(axis=1) - (trials**2).sum(axis=1) / 2

    def derivatives(point: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(baseline[some] + design @ point)
        return design.T @ (seen - mean) - point, design.T * mean @ design + np.eye(len(point))

    for _ in range(8):
        coefficients = climb(ln_posterior, derivatives, coefficients, close=1e-3).point
        mean = np.exp(baseline[some] + design @ coefficients)
        # More than this is a source in the region, and the next fit goes without it.
        seen = np.minimum(counts[some], 3 * mean + 5 * np.sqrt(mean) + 5)
    weights = 1 / (1 + mean) ** 2
    excess = (weights * ((seen - mean) ** 2 - seen)).sum() / (weights * mean**2).sum()
    trend = np.dot(coefficients[:4], columns) + coefficients[4:][field]
    return np.array(
        [np.exp(baseline + trend) / ratio, np.full(len(ratio), 1 / max(excess, 0.01))]
    ).T
