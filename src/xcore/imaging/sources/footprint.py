"""The sky that a galaxy catalogue covers around the sources: all of it, or cones around each."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import xlogy

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError

SEARCH = 5.0  # σ: leaves out 4e-6 of true counterparts
_NEIGHBOURS = 20  # galaxies from which each local density is measured
_EMPTY = 10.0  # a circle empty of this many expected galaxies lies outside the catalogue
_MOST_SOURCES = 3000  # that show the shape of the footprint
_RINGS = 60  # of equal numbers of galaxies, between which an edge is sought
_PROBES = 20_000  # random places that measure areas where cones overlap
_RIVALS = 4  # nearest sources, one of which has the cone that a place is deepest in
_WIDTHS = (1.0, 2.0, 4.0)  # times the errors, so that their tails make no edge
_EDGE = 12.0  # the gain in ln L that shows an edge; chance gives up to about 6
_THINNING = 3.0  # clustering and the borders of a field thin galaxies out by less
_ALL = 0.99  # of the galaxies, with room for a few sources that were dropped after the cut
_STEPS = 200


class Footprint(NamedTuple):
    """Which sources are ``covered``, and the ``density`` of galaxies around them, per arcsec².

    A catalogue of cones reaches ``radius`` arcsec from each source, which is otherwise infinite.
    Its density includes the sources' own galaxies, and counts each so many times as ``inside``.
    """

    covered: Booleans
    density: float
    radius: Floats
    inside: Integers

    @property
    def is_cut(self) -> bool:
        return bool(np.isfinite(self.radius).all())


def find_footprint(galaxies: KDTree, at: Floats, sigma: Floats, origin: str) -> Footprint:
    """For sources that lie ``at`` these directions, with errors ``sigma``."""
    if galaxies.n <= 2 * _NEIGHBOURS:
        raise InputError(
            f"{origin}: has {galaxies.n} positions, too few to measure the density of "
            "unrelated galaxies. Give the whole catalogue."
        )
    reach, sample = SEARCH * sigma, galaxies.data[:: 1 + galaxies.n // 2000]
    typical = _density(galaxies, sample, np.full(len(sample), 1e-3))
    distance, nearest = galaxies.query(at)
    covered = distance < np.maximum(np.sqrt(_EMPTY / (np.pi * typical)), reach)
    if not covered.any():
        raise InputError(f"{origin}: covers none of the sources. Check ra and dec in both.")
    if len(np.unique(nearest)) >= _ALL * galaxies.n:
        # Only each source's nearest galaxy was kept, so the sky is known to be empty up to that.
        limit = np.quantile(KDTree(at).query(galaxies.data)[0], _ALL)
        radius = distance.clip(1e-3, max(limit, 1e-3))
        inside = np.bincount(nearest[covered & (distance <= limit)], minlength=galaxies.n)
        return Footprint(
            covered, inside.sum() / np.sum(np.pi * radius[covered] ** 2), radius, inside
        )
    density = _density(galaxies, at[covered], reach[covered])
    span = np.sqrt(np.median(reach) ** 2 + 2 * _NEIGHBOURS / (np.pi * density))
    sources, errors = KDTree(at[covered]), sigma[covered]
    # Cones have one radius, or one that follows the errors.
    scales = [np.ones(len(at)), *[sigma / np.median(errors)] * bool(np.ptp(errors))]
    edges = [_edge(galaxies, sources, errors, scale[covered], span) for scale in scales]
    best = int(np.argmax([edge.sharpness for edge in edges]))
    if edges[best].sharpness < _THINNING:
        return Footprint(covered, density, np.full(len(at), np.inf), np.ones(galaxies.n, int))
    # Squares and cones of mixed sizes end gradually, and are whole only further in.
    edge = edges[best]
    while (
        inner := _edge(galaxies, sources, errors, scales[best][covered], edge.distance, (1.0,))
    ).sharpness > 1:
        edge = inner
    radius = edge.distance * scales[best]
    depth = _depth(sources, radius[covered], galaxies.data, radius.max() * 1.001)[0]
    inside = (depth <= 1 + 1e-9).astype(int)
    area = _areas(sources, radius[covered], np.arange(sources.n), np.ones(1))[0]
    return Footprint(covered, inside.sum() / area, radius, inside)


def _density(galaxies: KDTree, places: Floats, inner: Floats) -> float:
    """From the nearest galaxies that lie further than ``inner`` from each place."""
    within = galaxies.query_ball_point(places, inner, return_length=True)
    rank = np.minimum(within + _NEIGHBOURS, galaxies.n)
    outer = np.empty(len(places))
    for k in np.unique(rank):
        outer[rank == k] = galaxies.query(places[rank == k], [k])[0][:, 0]
    # The median of a gamma variate of shape k is k − ⅓.
    return float((_NEIGHBOURS - 1 / 3) / np.median(np.pi * np.abs(outer**2 - inner**2)))


class _Edge(NamedTuple):
    """The scaled ``distance`` at which galaxies stop, and the factor by which they thin out there,
    or 0 if they do not."""

    distance: float
    sharpness: float


def _edge(
    galaxies: KDTree,
    sources: KDTree,
    sigma: Floats,
    scale: Floats,
    span: float,
    widths: tuple[float, ...] = _WIDTHS,
) -> _Edge:
    """Compare an even density of galaxies, plus counterparts, with one that drops at some ring."""
    chosen = np.arange(0, sources.n, 1 + sources.n // _MOST_SOURCES)
    near = galaxies.query_ball_point(sources.data[chosen], span * scale[chosen])
    places = galaxies.data[np.unique(np.concatenate(near)).astype(int)]
    depth, owner = _depth(sources, scale, places)
    depth = np.sort(depth[np.isin(owner, chosen) & (depth < span) & (depth > 0)])
    if len(depth) < _NEIGHBOURS:
        return _Edge(np.inf, 0.0)
    ranks = np.linspace(0, len(depth) - 1, min(_RINGS, len(depth) // 3) + 1)[1:].astype(int)
    outer = np.unique(np.r_[depth[ranks], span])
    counts = np.diff(np.searchsorted(depth, outer, side="right"), prepend=0)
    area = np.diff(_areas(sources, scale, chosen, outer), prepend=0).clip(1e-9)
    errors = outer[:, None, None] * (scale / sigma)[chosen] / np.c_[list(widths)]
    hosts = np.diff(-np.expm1(-0.5 * errors**2).mean(axis=2), axis=0, prepend=0)
    within = np.tri(len(outer))  # [last ring inside, ring]
    shapes = np.c_[area, hosts] * within[..., None]
    shapes /= shapes.sum(axis=1, keepdims=True).clip(1e-300)
    numbers = np.ones((len(outer), shapes.shape[2]))
    for _ in range(_STEPS):
        expected = np.einsum("erc,ec->er", shapes, numbers) + 1e-300
        numbers = numbers * np.einsum("erc,er->ec", shapes, within * counts / expected)
    beyond = (1 - within) @ counts / ((1 - within) @ area + 1e-300)
    expected = np.einsum("erc,ec->er", shapes, numbers) + (1 - within) * np.outer(beyond, area)
    score = xlogy(counts, expected).sum(axis=1)
    last = int(score.argmax())
    if score[last] - score[-1] < _EDGE:
        return _Edge(np.inf, 0.0)
    thinning = expected[last, last] / area[last] / (beyond[last] + 1 / area[last + 1 :].sum())
    return _Edge(outer[last], thinning)


def _depth(
    sources: KDTree, scale: Floats, places: Floats, limit: float = np.inf
) -> tuple[Floats, Integers]:
    """Each place's least distance from a source, in units of that one's ``scale``; and which."""
    ranks = np.arange(min(_RIVALS if np.ptp(scale) else 1, sources.n)) + 1
    distance, near = sources.query(places, ranks, distance_upper_bound=limit)
    distance /= np.r_[scale, 1][near]
    best = np.arange(len(places)), distance.argmin(axis=1)
    return distance[best], near[best]


def _areas(sources: KDTree, scale: Floats, chosen: Integers, radii: Floats) -> Floats:
    """Arcsec² that belong to the ``chosen`` sources by `_depth`, up to each of these rising
    depths."""
    rng, each = np.random.default_rng(0), _PROBES // len(radii)
    squares = np.r_[0, radii**2]
    owner = rng.choice(
        chosen, (len(radii), each), p=scale[chosen] ** 2 / np.sum(scale[chosen] ** 2)
    )
    length = np.sqrt(rng.uniform(squares[:-1], squares[1:], (each, len(radii))).T) * scale[owner]
    centre = sources.data[owner.ravel()]
    step = np.cross(centre, rng.normal(size=centre.shape))
    step *= (length.ravel() / np.linalg.norm(step, axis=1))[:, None]
    own = _depth(sources, scale, centre + step)[1].reshape(owner.shape) == owner
    return np.cumsum(own.mean(axis=1) * np.diff(squares)) * np.pi * np.sum(scale[chosen] ** 2)
