"""The likelihood ratio of a galaxy near an X-ray source (Sutherland & Saunders 1992)."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from xcore.arrays import Booleans, Floats, Integers
from xcore.imaging.sources.footprint import SEARCH, Footprint

_BINS = 100
_STRIDE = 4  # bins between the weights that are recorded
_ITERATIONS = 300


class Pairs(NamedTuple):
    """Every galaxy within reach of every source. ``closeness`` is f(r), per arcsec²."""

    source: Integers
    galaxy: Integers
    separation: Floats
    closeness: Floats


def candidates(tree: KDTree, at: Floats, sigma: Floats, covered: Booleans) -> Pairs:
    """The galaxies around the sources that lie ``at`` these directions, with errors ``sigma``."""
    near = tree.query_ball_point(at, np.where(covered, SEARCH * sigma, 0.0))
    source = np.repeat(np.arange(len(at)), [len(found) for found in near])
    galaxy = np.fromiter((index for found in near for index in found), int, len(source))
    separation = np.linalg.norm(tree.data[galaxy] - at[source], axis=1)
    variance = sigma[source] ** 2
    closeness = np.exp(-0.5 * separation**2 / variance) / (2 * np.pi * variance)
    return Pairs(source, galaxy, separation, closeness)


class Ratios(NamedTuple):
    """Each pair's likelihood ``ratio`` and ``reliability``; the ``fraction`` of sources with a
    counterpart; and the ``weights`` Q q(m) / n(m) at the magnitudes ``nodes``, and for none."""

    ratio: Floats
    reliability: Floats
    fraction: float
    nodes: Floats
    weights: Floats


def fit_ratios(pairs: Pairs, magnitudes: Floats, sigma: Floats, footprint: Footprint) -> Ratios:
    """Fit q(m) and Q by expectation–maximisation.

    A catalogue of cones may have cut a counterpart off, and it holds more than the sky's share of
    them. They are taken out of its density and its magnitudes.
    """
    (brightness, edges), covered = _binned(magnitudes), footprint.covered
    bins, sources = brightness[pairs.galaxy], np.count_nonzero(covered)
    everyone = np.bincount(brightness, footprint.inside, _BINS + 1).astype(float)
    area, cut_off = (
        everyone.sum() / footprint.density,
        np.exp(-0.5 * (footprint.radius / sigma) ** 2),
    )
    hosts: np.ndarray = np.zeros(_BINS + 1)
    fraction, width = 0.5, 1.0
    for _ in range(_ITERATIONS):
        unrelated = everyone
        if footprint.is_cut:  # one more galaxy keeps n(m) above zero
            unrelated = (everyone - hosts).clip(0) + (everyone + 1e-3) / everyone.sum()
        density = _smoothed(unrelated, width) / area
        q = _smoothed(hosts, width) + 2 * density / density.sum()  # likewise two hosts, for q(m)
        weights = fraction * q / q.sum() / np.where(density > 0, density, np.inf)
        ratio = weights[bins] * pairs.closeness
        total = np.bincount(pairs.source, ratio, len(covered)) + 1 - fraction * (1 - cut_off)
        reliability = ratio / total[pairs.source]
        before, hosts = hosts, np.bincount(bins, reliability, _BINS + 1)
        lost = fraction * np.sum(cut_off / total, where=covered)
        fraction = float(hosts.sum() + lost + 0.5) / (sources + 1)
        width = _bandwidth(hosts[:_BINS])
        if np.abs(hosts - before).sum() < 1e-5 * sources:
            break
    nodes, kept = (edges[:-1] + edges[1:])[::_STRIDE] / 2, weights[1 : len(edges) : _STRIDE]
    present = float(hosts.sum() + 0.5) / (sources + 1)
    return Ratios(ratio, reliability, present, nodes, np.r_[kept, weights[_BINS]])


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


def _binned(magnitudes: Floats) -> tuple[Integers, Floats]:
    """Each galaxy's bin of magnitude, and the edges. The last bin is for those that have none."""
    known = np.isfinite(magnitudes)
    if not known.any():
        return np.full(len(known), _BINS), np.empty(0)
    low, high = np.quantile(magnitudes[known], [0.001, 0.999])
    edges = np.linspace(low, high, _BINS - 1)
    return np.where(known, np.searchsorted(edges, magnitudes), _BINS), edges
