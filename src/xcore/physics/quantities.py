"""Telling a luminosity from an accretion rate, a mass or a redshift, and a value from its log."""

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.errors import InputError

# The range that no value of another kind falls in, and what to give.
_KINDS = {
    "log_lx": (20.0, 60.0, "log10 of a luminosity in erg/s, such as 42"),
    "log_lambda": (-30.0, 8.0, "log10 of an accretion rate λ, such as -2"),
    "lambda": (1e-30, 20.0, "an accretion rate λ itself, such as 0.01"),
    "log_mass": (5.0, 14.0, "log10 of a stellar mass in solar masses, such as 10.5"),
    "z": (0.0, 20.0, "a redshift, such as 1"),
}


def checked(kind: str, values: ArrayLike, name: str | None = None) -> Floats:
    """``values`` of an argument, unless they cannot be of this kind. A log may be infinite."""
    low, high, wanted = _KINDS[kind]
    try:
        if not str(getattr(values, "unit", None) or "dex").startswith("dex"):
            raise TypeError
        numbers = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{name or kind} is {values!r}: give {wanted}, as a number.") from None
    wrong = ~((numbers >= low) & (numbers <= high) | np.isinf(numbers) & kind.startswith("log"))
    if wrong.any():
        raise InputError(f"{name or kind} is {numbers[wrong].flat[0]:g}: give {wanted}.")
    return numbers
