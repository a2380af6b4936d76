"""Built-in curves, and the average of a spectrum over a filter."""

import numpy as np

from xcore.arrays import Floats
from xcore.io.curves import Curve
from xcore.physics.cosmology import MAX_REDSHIFT

#: The pixel size in ln λ, and so the step in ln(1 + z) between sets of templates: 600 km/s.
STEP = 0.002
#: The number of those steps from z = 0 to the highest redshift, both included.
NODES = round(np.log1p(MAX_REDSHIFT) / STEP) + 1


def _polygon(name: str, *vertices: tuple[float, float]) -> Curve:
    return Curve(name, *np.array(vertices).T)


# Outlines of the standard passbands, in Å.
U: Curve = _polygon("U", (3050, 0), (3160, 0.48), (3510, 0.53), (3710, 1), (3820, 0.96), (4070, 0))
V: Curve = _polygon("V", (4820, 0), (5130, 0.95), (5370, 1), (6100, 0.2), (6650, 0))
J: Curve = _polygon("J", (10800, 0), (11800, 0.8), (13250, 0.8), (13750, 0))
UV_2800 = _polygon("2800", (2699, 0), (2701, 1), (2899, 1), (2901, 0))
AT_5000 = _polygon("5000", (4949, 0), (4951, 1), (5049, 1), (5051, 0))
MIPS_24: Curve = _polygon(
    "MIPS 24",
    *[(20.4e4, 0), (21.1e4, 1), (22e4, 1), (23.4e4, 0.72), (24.7e4, 0.82), (26e4, 0.45)],
    *[(28e4, 0.1), (31e4, 0)],
)


def _template_error() -> Curve:
    """Power laws through samples of FAST's function (Kriek et al. 2009), version 0.2."""
    micron, error = np.transpose(
        [
            *[(0.05, 0.11), (0.1, 0.093), (0.15, 0.078), (0.2, 0.066), (0.3, 0.052), (0.4, 0.05)],
            *[(0.7, 0.05), (1, 0.054), (1.5, 0.098), (2, 0.191), (3, 0.523), (5, 1.77), (8, 5.11)],
            (12, 10),
        ]
    )
    nodes = np.union1d(np.geomspace(0.05, 12, 200), micron)
    values = np.exp(np.interp(np.log(nodes), np.log(micron), np.log(error)))
    return Curve("FAST v0.2", 1e4 * nodes, values)


#: The fractional error of the templates against rest-frame wavelength in Å.
TEMPLATE_ERROR: Curve = _template_error()


def pixel_of(wavelength: float) -> int:
    """The number of the pixel that holds a wavelength; pixel n is centred on exp(n × STEP) Å."""
    return round(np.log(wavelength) / STEP)


def pixel_means(wavelength: Floats, values: Floats, first: int, stop: int) -> Floats:
    """Means over ln λ in pixels ``first`` to ``stop``, along the last axis; zero off the ends.

    Exact for ``values`` that are linear in ln λ between their nodes, so lines keep their flux.
    """
    nodes = np.log(wavelength)
    edges = (np.arange(first, stop + 1) - 0.5) * STEP
    points = np.union1d(edges, nodes[(nodes > edges[0]) & (nodes < edges[-1])])
    middles = (points[1:] + points[:-1]) / 2
    position = np.interp(middles, nodes, np.arange(nodes.size))
    left = np.minimum(position.astype(int), nodes.size - 2)
    share = np.diff(points) / STEP * ((middles > nodes[0]) & (middles < nodes[-1]))
    right_share = share * (position - left)
    starts = np.searchsorted(points, edges[:-1])
    # One spectrum at a time, which stays in the processor's cache.
    means = [
        np.add.reduceat(row[left] * (share - right_share) + row[left + 1] * right_share, starts)
        for row in np.atleast_2d(values)
    ]
    return np.reshape(means, (*values.shape[:-1], -1))


def filter_weights(curve: Curve) -> tuple[int, Floats]:
    """A filter's first pixel, and the weights that give its mean f_ν: ∫ f T dlnλ / ∫ T dlnλ."""
    first = pixel_of(curve.x[0])
    weights = pixel_means(curve.x, curve.y, first, pixel_of(curve.x[-1]) + 1)
    # Wings this faint change no flux, and would make the products below denormal.
    weights[weights < 1e-7 * weights.max()] = 0
    used = np.flatnonzero(weights)
    return first + int(used[0]), weights[used[0] : used[-1] + 1] / weights.sum()
