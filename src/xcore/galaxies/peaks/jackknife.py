"""The parts of a survey that the jack-knife leaves out in turn (A17 §4)."""

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.data.galaxies import Galaxies

MOST_PARTS = 24


def jackknife_parts(galaxies: Galaxies) -> Integers | None:
    """A part number for each galaxy, or None if there is only one field.

    Each ``field`` is a part. If the table has ``ra`` and ``dec``, a large field is split by
    position into parts about the size of the typical one. Over 24 parts are merged into 24.
    """
    if "field" not in galaxies:
        return None
    _, field, sizes = np.unique(galaxies["field"], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    parts = field.copy()
    if "ra" in galaxies and "dec" in galaxies:
        typical = max(float(np.sort(sizes)[(len(sizes) - 1) // 2]), len(galaxies) / MOST_PARTS)
        ra, dec = np.radians(np.nan_to_num([galaxies["ra"], galaxies["dec"]]))
        for index in np.flatnonzero(sizes >= 1.5 * typical):
            rows = field == index
            vectors = np.cos(dec[rows]) * np.array([np.cos(ra[rows]), np.sin(ra[rows])])
            vectors = np.vstack([vectors, np.sin(dec[rows])]).T
            parts[rows] = parts.max() + 1 + _tiles(vectors, round(sizes[index] / typical))
    parts = np.unique(parts, return_inverse=True)[1]
    return parts * MOST_PARTS // (parts.max() + 1) if parts.max() >= MOST_PARTS else parts


def _tiles(vectors: Floats, count: int) -> Integers:
    """``count`` compact parts of equal size, by cutting across the longest axis again and again."""
    labels = np.zeros(len(vectors), int)
    if count > 1 and len(vectors) >= count:
        longest = np.linalg.eigh(np.cov(vectors.T))[1][:, -1]
        order = np.argsort(vectors @ longest, kind="stable")
        near, far = np.split(order, [len(order) * (count // 2) // count])
        labels[near] = _tiles(vectors[near], count // 2)
        labels[far] = count // 2 + _tiles(vectors[far], count - count // 2)
    return labels
