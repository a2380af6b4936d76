"""The likelihood ratio of a galaxy near an X-ray source (Sutherland & Saunders 1992)."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError

_SEARCH = 5.0  # σ: leaves out 4e-6 of true counterparts
_NEIGHBOURS = 20  # galaxies from which each local density is measured
_EMPTY = 10.0  # a circle empty of this many expected galaxies lies outside the catalogue
_BINS = 100
_ITERATIONS = 300


class Pairs(NamedTuple):
    """Every galaxy within reach of every source. ``closeness`` is f(r), per arcsec²."""

    source: Integers
    galaxy: Integers
    separation: Floats
    closeness: Floats


def galaxy_density(tree: KDTree, at: Floats, sigma: Floats, origin: str) -> tuple[float, Booleans]:
    """Galaxies per arcsec² around the sources, and which sources the catalogue covers."""
    if tree.n <= 2 * _NEIGHBOURS:
        raise InputError(
            f"{origin}: has {tree.n} positions, too few to measure the density of "
            "unrelated galaxies. Give the whole catalogue."
        )

    def around(places: Floats, inner: Floats) -> float:
        within = tree.query_ball_point(places, inner, return_length=True)
        rank = np.minimum(within + _NEIGHBOURS, tree.n)
        outer = np.empty(len(places))
        for k in np.unique(rank):
            outer[rank == k] = tree.query(places[rank == k], [k])[0][:, 0]
        # The median of a gamma variate of shape k is k − ⅓.
        return float((_NEIGHBOURS - 1 / 3) / np.median(np.pi * (outer**2 - inner**2)))

    reach = _SEARCH * sigma
    sample = tree.data[:: 1 + tree.n // 2000]
    typical = around(sample, np.full(len(sample), 1e-3))
    covered = tree.query(at)[0] < np.maximum(np.sqrt(_EMPTY / (np.pi * typical)), reach)
    if not covered.any():
        raise InputError(f"{origin}: covers none of the sources. Check ra and dec in both.")
    return around(at[covered], reach[covered]), covered


def candidates(tree: KDTree, at: Floats, sigma: Floats, covered: Booleans) -> Pairs:
    """The galaxies around the sources that lie ``at`` these directions, with errors ``sigma``."""
    near = tree.query_ball_point(at, np.where(covered, _SEARCH * sigma, 0.0))
    source = np.repeat(np.arange(len(at)), [len(found) for found in near])
    galaxy = np.fromiter((index for found in near for index in found), int, len(source))
    separation = np.linalg.norm(tree.data[galaxy] - at[source], axis=1)
    variance = sigma[source] ** 2
    closeness = np.exp(-0.5 * separation**2 / variance) / (2 * np.pi * variance)
    return Pairs(source, galaxy, separation, closeness)


def fit_ratios(
    pairs: Pairs, magnitudes: Floats, density: float, covered: Booleans
) -> tuple[Floats, Floats, float]:
    """Each pair's likelihood ratio and reliability, and Q."""
    brightness = _binned(magnitudes)
    bins, sources = brightness[pairs.galaxy], np.count_nonzero(covered)
    everyone = np.bincount(brightness, minlength=_BINS + 1).astype(float)
    hosts: np.ndarray = np.zeros(_BINS + 1)
    fraction, width = 0.5, 1.0
    for _ in range(_ITERATIONS):
        share = _smoothed(everyone, width) / len(brightness)
        q = _smoothed(hosts, width) + 2 * share  # two more hosts keep q(m) above zero
        ratio = fraction * q[bins] / q.sum() * pairs.closeness / (density * share[bins])
        total = np.bincount(pairs.source, ratio, len(covered))
        reliability = ratio / (total[pairs.source] + 1 - fraction)
        before, hosts = hosts, np.bincount(bins, reliability, _BINS + 1)
        fraction, width = float(hosts.sum() + 0.5) / (sources + 1), _bandwidth(hosts[:_BINS])
        if np.abs(hosts - before).sum() < 1e-5 * sources:
            break
    return ratio, reliability, fraction


def _smoothed(histogram: Floats, width: float) -> Floats:
    return np.r_[gaussian_filter1d(histogram[:_BINS].astype(float), width), histogram[_BINS]]


def _bandwidth(histogram: np.ndarray) -> float:
    """Silverman's rule, in bins, with two more hosts spread evenly."""
    weight, place = histogram + 2 / _BINS, np.arange(_BINS)
    variance = np.average((place - np.average(place, weights=weight)) ** 2, weights=weight)
    return float(1.06 * np.sqrt(variance) * weight.sum() ** -0.2)


def best_threshold(ratio: Floats, reliability: Floats, counterparts: float) -> float:
    """The cut on ``ratio`` that maximises completeness plus mean reliability.

    If the matches at that cut would more often be wrong than right, it is above them all.
    """
    order = np.argsort(-ratio)
    right = np.cumsum(reliability[order])
    mean = right / np.arange(1, len(right) + 1)
    score = np.where(mean > 0.5, right / max(counterparts, 1e-300) + mean, 0.0)
    return float(ratio[order[score.argmax()]] if score.any() else 2 * ratio.max(initial=0.5))


def _binned(magnitudes: Floats) -> Integers:
    """Each galaxy's bin of magnitude. The last bin is for those that have none."""
    known = np.isfinite(magnitudes)
    if not known.any():
        return np.full(len(known), _BINS)
    low, high = np.quantile(magnitudes[known], [0.001, 0.999])
    return np.where(known, np.searchsorted(np.linspace(low, high, _BINS - 1), magnitudes), _BINS)
