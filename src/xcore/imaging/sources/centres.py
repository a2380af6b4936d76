"""The positions of several point sources, each by maximum likelihood in its own square."""

from typing import NamedTuple, Self

import numpy as np

from xcore.arrays import Booleans, Floats, Integers
from xcore.imaging.psf import Profile
from xcore.imaging.sources.search import Search

#: In aperture radii: half the side of the square, and the furthest that a source may move.
FIT_RADIUS, FURTHEST = 1.5, 1.5
_STEPS = 30


class _Pixels(NamedTuple):
    """The usable ones of each source's square in turn: their offsets, their counts, the light of
    everything else, and their exposure over the middle's. ``sizes`` are their numbers."""

    dx: Floats
    dy: Floats
    counts: Floats
    others: Floats
    time: Floats
    sizes: Integers

    @classmethod
    def around(
        cls, search: Search, scene: Floats, column: Integers, row: Integers, half: Floats
    ) -> Self:
        middle = np.array([row, column])
        start = np.maximum((middle - half).astype(int), 0)
        height, width = (
            np.minimum((middle + half).astype(int) + 2, np.array(scene.shape)[:, None]) - start
        )
        sizes = height * width
        own = np.repeat(np.arange(len(row)), sizes)
        y, x = np.divmod(np.arange(len(own)) - (sizes.cumsum() - sizes)[own], width[own])
        y, x = y + start[0][own], x + start[1][own]
        usable, exposure = search.usable[y, x], search.maps.exposure
        y, x, own = y[usable], x[usable], own[usable]
        time = exposure[y, x] / exposure[row, column][own]
        layers = x - column[own], y - row[own], search.maps.counts[y, x], scene[y, x] + 1e-30, time
        dx, dy, counts, others, time = np.array(layers, float)
        return cls(dx, dy, counts, others, time, np.bincount(own))

    def of(self, sources: Booleans) -> Self:
        kept = sources.repeat(self.sizes)
        dx, dy, counts, others, time = (layer[kept] for layer in self[:-1])
        return type(self)(dx, dy, counts, others, time, self.sizes[sources])

    def sums(self, *layers: Floats) -> list[Floats]:
        starts = self.sizes.cumsum() - self.sizes
        return [np.add.reduceat(layer, starts) for layer in layers]

    def lit(self, profile: Profile, x: Floats, y: Floats, core: Floats) -> tuple[Floats, ...]:
        """For sources at these offsets: each pixel's own from it, its share of the light, and
        1 / (core² + r²)."""
        dx, dy = self.dx - x.repeat(self.sizes), self.dy - y.repeat(self.sizes)
        squared, cores = dx**2 + dy**2, core.repeat(self.sizes)
        return dx, dy, self.time * profile.brightness(squared, cores), 1 / (cores**2 + squared)


def centres(
    search: Search,
    scene: Floats,
    column: Integers,
    row: Integers,
    radius: Floats,
    photons: Floats,
    total: Floats,
) -> tuple[Floats, Floats, Floats]:
    """x, y and their error, over the ``scene`` of everything else.

    ``total`` is the counts in the aperture on each pixel.
    """
    profile = search.maps.psf.profile
    pixels = _Pixels.around(search, scene, column, row, FIT_RADIUS * radius + 1)
    # A pixel's own width blurs the profile.
    core = np.sqrt(profile.core(radius) ** 2 + profile.slope / 6)
    offsets, before = _climb(pixels, profile, core, photons)
    offsets[:, np.hypot(*offsets) > FURTHEST * radius] = 0  # drawn away by a neighbour
    # The background helps to make a faint peak, so 1.5σ of it does not count towards precision.
    noise = 1.5 * np.sqrt(np.maximum(total - photons * profile.eef, 0)) / profile.eef
    dx, dy, shape, pull = pixels.lit(profile, before[0], before[1], core)
    light = np.maximum(photons - noise, photons / 2).repeat(pixels.sizes) * shape
    (sums,) = pixels.sums((light * pull) ** 2 * (dx**2 + dy**2) / (light + pixels.others))
    error = np.minimum(np.maximum(2 * profile.slope**2 * sums, 1e-30) ** -0.5, radius)
    return column + offsets[0], row + offsets[1], error


def _climb(
    pixels: _Pixels, profile: Profile, core: Floats, photons: Floats
) -> tuple[Floats, Floats]:
    """The offsets as [axis, source] once each has settled, and a step before."""
    offsets, before = np.zeros((2, 2, len(core)))
    moving, amplitude, small = np.arange(len(core)), photons, 0.02 * core / np.sqrt(photons)
    for _ in range(_STEPS):
        before[:, moving] = x, y = offsets[:, moving]
        dx, dy, shape, pull = pixels.lit(profile, x, y, core[moving])
        own = pixels.counts * shape / (shape + pixels.others / amplitude.repeat(pixels.sizes))
        found, expected, weight = pixels.sums(own, shape, own * pull)
        amplitude = found / expected
        # Subtracting the model keeps an edge or a hole from pushing the source away.
        excess = (own - amplitude.repeat(pixels.sizes) * shape) * pull
        step = np.array(pixels.sums(excess * dx, excess * dy)) / weight
        offsets[:, moving] += step
        if not (far := np.hypot(*step) >= small[moving]).all():
            if not far.any():
                break
            pixels, moving, amplitude = pixels.of(far), moving[far], amplitude[far]
    return offsets, before
