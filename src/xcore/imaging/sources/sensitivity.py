"""The flux that each place can detect, and the area over which each flux is found."""

import math
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
from astropy.table import Table
from scipy.ndimage import maximum_filter
from scipy.special import gammainc

from xcore.arrays import Floats, Integers
from xcore.imaging.apertures import measure
from xcore.imaging.sources.confusion import Confusion
from xcore.imaging.sources.search import NEVER, Search
from xcore.inference.executors import run_jobs
from xcore.kernels import _apertures

_SITES = 20_000  # puts the Monte Carlo error of the area near 0.5 % where half is detected
_MAX_SKIES = 16
# Sites within one aperture of one sky share their noise, so large apertures take fewer.
_SITES_PER_APERTURE, _LEAST_SITES = 4, 2000
# Photons are followed on pixels binned until the radius is between this many and twice as many.
_SAMPLED_RADIUS = 16
_SITES_PER_JOB = 1000
_STEP = 0.025  # dex
# A source is found by apertures centred up to this many radii away. Those past one radius add 1 %
# to the area where a fifth is detected, and 4 % where a fiftieth is; further ones add nothing.
_REACH = 1.5
_CERTAIN = 4.0  # a mean whose root is so far above the counts' misses them once in 10¹¹
_BLIND = 1e7  # a site that so many photons do not reveal is never seen


class _Sites(NamedTuple):
    """Where sources are tried, in pixels; the ``peak`` exposure around each, the ``seed`` of its
    photons, and the ``most`` of them that are drawn."""

    x: Floats
    y: Floats
    radius: Floats
    peak: Floats
    seed: Integers
    most: Floats

    def at(self, index: slice | np.ndarray) -> Self:
        return type(self)(*map(itemgetter(index), self))


def flux_limits(search: Search, expected: Floats, needed: Integers, ecf: float) -> Floats:
    """The flux whose mean counts reach the threshold at each pixel; NaN where not searched.

    This is the sensitivity map of Georgakakis et al. (2008). About half of such sources are found.
    """
    depth = search.sums(search.maps.exposure)
    depth *= search.maps.psf.profile.eef / ecf
    # The mean over the whole aperture, in which a masked or missing pixel has no exposure.
    edge = math.isqrt(int(search.reach.max())) + 1
    offsets = np.arange(-edge, edge + 1) ** 2
    depth /= np.cumsum(np.bincount(np.add.outer(offsets, offsets).ravel()))[search.reach]
    limits = np.full(depth.shape, np.nan, np.float32)
    return np.divide(needed - expected, depth, out=limits, where=needed < NEVER)


def area_curve(
    search: Search,
    background: Floats,
    expected: Floats,
    needed: Integers,
    confusion: Confusion,
    ecf: float,
    rng: np.random.Generator,
) -> Table:
    """Solid angle × probability of detection, summed over the searched pixels, against flux.

    The search keeps the best of the apertures near a source, so it finds more than one aperture
    would. ``area`` allows for that: at sites spread evenly over the field, photons are added to
    a simulated blank sky until the search would succeed. If that takes k of them, a source
    with a mean of μ is found with probability P(k, μ). ``area_fixed`` is P(L, B + S) for the one
    aperture on the source (Georgakakis et al. 2008).

    Near a source that was found, a new one must also stand out from that one's light, or else
    outshine it. A blend counts for its brighter part.
    """
    maps = search.maps
    pixels = np.flatnonzero(needed < NEVER)
    apertures = _MAX_SKIES * len(pixels) / (np.pi * search.typical_radius**2)
    count = int(np.clip(_SITES_PER_APERTURE * apertures, _LEAST_SITES, _SITES))
    chosen = pixels[((np.arange(count) + rng.random(count)) * len(pixels) / count).astype(int)]
    row, column = np.unravel_index(chosen, needed.shape)
    weight = maps.grid.pixel_area(column + 0.0, row + 0.0) * len(pixels) / count
    radius = search.radius(row, column)
    skies = int(np.clip(count * np.pi * np.mean(radius**2) / len(pixels), 1, _MAX_SKIES))
    del pixels
    peak = _peak_exposure(maps.exposure, row, column, radius)
    x, y = np.array([column, row]) + rng.random((2, count)) - 0.5
    seeds = rng.integers(2**63, size=count, dtype=np.uint64)
    sites = _Sites(x, y, radius, peak, seeds, np.full(count, _BLIND))
    rivals = np.array(confusion.rivals(search, x, y))
    outshining, least = np.ceil(rivals * peak / maps.exposure[row, column])
    photons = np.empty(count)
    for sky in range(skies):
        deficit = needed - search.drawn_sums(background, rng).astype(np.int32)
        own = np.arange(sky, count, skies)
        photons[own] = np.maximum(least[own], _photons_to_detect(search, deficit, sites.at(own)))
        if len(own := own[outshining[own] > photons[own]]):
            deficit += confusion.handicap
            beside = sites.at(own)._replace(most=np.minimum(outshining[own], _BLIND))
            photons[own] = np.maximum(photons[own], _photons_to_detect(search, deficit, beside))
    fixed = measure(maps, column + 0.0, row + 0.0, radius * maps.grid.scale, jobs=search.jobs)
    depth = fixed["exposure"] * fixed["eef"] / ecf
    limit, blank = needed[row, column], expected[row, column]
    flux = _flux_grid(photons * ecf / peak)
    curves = run_jobs(
        lambda f: (
            weight @ _at_least(photons, f * peak / ecf),
            weight @ _at_least(limit, blank + f * depth),
        ),
        list(flux),
        jobs=search.jobs,
    )
    names, units = ["flux", "area", "area_fixed"], ["erg / (cm2 s)", "deg2", "deg2"]
    return Table([flux, *np.transpose(curves)], names=names, units=units)


def _at_least(counts: np.ndarray, mean: Floats) -> Floats:
    """The Poisson chance of so many counts. Most are certain, and cost nothing."""
    apart = np.sqrt(mean) - np.sqrt(counts)
    chance, open_ = (apart > 0).astype(float), (apart < _CERTAIN) & (apart > -2 * _CERTAIN)
    chance[open_] = gammainc(counts[open_], mean[open_])
    return chance


def _peak_exposure(exposure: Floats, row: Integers, column: Integers, radius: Floats) -> Floats:
    """At least the largest exposure that a photon counted at each site can meet."""
    block = int(3 * radius.max()) + 3
    coarse = _pooled(np.maximum, exposure, block)
    return maximum_filter(coarse, 3)[row // block, column // block].astype(float)


def _pooled(combine: np.ufunc, values: np.ndarray, block: int) -> np.ndarray:
    """The values combined over squares of side ``block``."""
    for axis in (1, 0) if block > 1 else ():
        values = combine.reduceat(values, np.arange(0, values.shape[axis], block), axis)
    return values


def _photons_to_detect(search: Search, deficit: Integers, sites: _Sites) -> Floats:
    """A photon costs as much as its aperture has pixels, so large ones are binned."""
    blocks = 2 ** np.log2(np.maximum(sites.radius / _SAMPLED_RADIUS, 1)).astype(int)
    exposure, photons = search.maps.exposure * search.usable, np.empty(len(blocks))
    for block in np.unique(blocks).tolist():
        # Each square stands for the best of the apertures that are centred in it.
        layers = (
            _pooled(np.minimum, deficit, block),
            _pooled(np.maximum, search.reach, block).astype(np.int32) // block**2,
            _pooled(np.add, exposure, block) / block**2,
        )
        own = sites.at(blocks == block)
        x, y = ((centre + 0.5) / block - 0.5 for centre in (own.x, own.y))
        binned = own._replace(x=x, y=y, radius=own.radius / block)
        photons[blocks == block] = _follow_photons(search, layers, binned)
    return photons


def _follow_photons(
    search: Search, layers: tuple[Integers, Integers, Floats], sites: _Sites
) -> Floats:
    profile = search.maps.psf.profile

    def run(start: int) -> Floats:
        x, y, radius, peak, seeds, most = sites.at(slice(start, start + _SITES_PER_JOB))
        place = x, y, _REACH * np.maximum(radius, 1.0), profile.core(radius)
        return _apertures.photons_to_detect(*layers, *place, peak, seeds, most, profile.slope)

    return np.concatenate(run_jobs(run, range(0, len(sites.x), _SITES_PER_JOB), jobs=search.jobs))


def _flux_grid(limits: Floats) -> Floats:
    """From far below the faintest of the sites' limits to where all of them are passed."""
    low, high = np.log10(np.quantile(limits, [0.01, 0.999])) + np.array([-1.3, 1.0])
    return 10 ** (_STEP * np.arange(np.floor(low / _STEP), np.ceil(high / _STEP) + 1))
