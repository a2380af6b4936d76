"""Independent random streams from one seed, by name, so that no result depends on job order."""

import zlib

import numpy as np

from xcore.errors import InputError


def stream(seed: int, *labels: object) -> np.random.Generator:
    """The generator for the part of a run that ``labels`` name."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed is {seed!r}: give a whole number, 0 or more.")
    return np.random.default_rng([int(seed), *(zlib.crc32(str(x).encode()) for x in labels)])


def derived_seed(seed: int, *labels: object) -> int:
    """A seed for the part of a run that ``labels`` name."""
    return int(stream(seed, *labels).integers(2**31))
