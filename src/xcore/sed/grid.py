"""The grid of stellar populations that a fit searches."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.optical.fast import read_fast_grid
from xcore.physics.attenuation import DUST_LAWS, R_V
from xcore.physics.cosmology import MAX_REDSHIFT, Cosmology
from xcore.sed.histories import HISTORIES

MAX_TEMPLATES = 500_000
MAX_HISTORIES = 5_000  # pairs of age and τ, each of which needs a spectrum
_RANGES = {"log_tau": (6, 12), "log_age": (6, 10.4), "a_v": (0, 10), "z": (1e-6, MAX_REDSHIFT)}


def steps(low: float, high: float, step: float) -> tuple[float, ...]:
    """Evenly spaced values from ``low`` up to and including ``high``."""
    if not (step > 0 and 0 <= (high - low) / step < MAX_TEMPLATES):
        raise InputError(
            f"{low:g} to {high:g} in steps of {step:g} is not a usable range: give the lower end "
            f"first, and a positive step that makes under {MAX_TEMPLATES:,} values."
        )
    count = int((high - low) / step + 1e-6) + 1
    return tuple(np.round(low + step * np.arange(count), 10).tolist())


@dataclass(frozen=True, kw_only=True)
class TemplateGrid:
    """Every combination of τ, age and dust. The defaults are those of Aird et al. (2017).

    Attributes
    ----------
    history : {"delayed", "exponential"}
        SFR ∝ t exp(−t/τ), or exp(−t/τ).
    log_tau, log_age : sequence of float
        log10 of years. The age counts from the onset of star formation.
    dust : {"kriek-conroy", "calzetti"}
    a_v : sequence of float
        V-band attenuation, in magnitudes.
    old_dust_ratio : float
        The share of ``a_v`` that stars older than 10 Myr suffer.
    minimum_age : bool
        Leave out ages below log(t / Myr) = 2.2 − 0.4 z (their eq. 9).
    igm : bool
        Apply intergalactic absorption.
    like_fast : bool
        Follow two approximations of FAST, to reproduce its results: an IGM of two steps, and
        f_ν taken at a filter's mean wavelength, which is up to a few per cent too bright.
    z : sequence of float
        If not empty, each galaxy is moved to the nearest of these redshifts, as FAST does.

    Examples
    --------
    >>> len(xcore.TemplateGrid(dust="calzetti", a_v=[0, 0.5, 1]))  # 11 τ × 32 ages × 3
    1056
    """

    history: str = "delayed"
    log_tau: Sequence[float] = field(default=steps(8, 10, 0.2), repr=False)
    log_age: Sequence[float] = field(default=steps(7, 10.1, 0.1), repr=False)
    dust: str = "kriek-conroy"
    a_v: Sequence[float] = field(default=steps(0, 4, 0.1), repr=False)
    old_dust_ratio: float = 1.0
    minimum_age: bool = True
    igm: bool = True
    like_fast: bool = False
    z: Sequence[float] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        for name, choices in (("history", HISTORIES), ("dust", DUST_LAWS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}: give {' or '.join(choices)}.")
        for name, (low, high) in _RANGES.items():
            values = np.unique(np.asarray(getattr(self, name), dtype=float))
            if not ((values >= low) & (values <= high)).all() or not (values.size or name == "z"):
                raise InputError(f"{name} needs one or more values from {low:g} to {high:g}.")
            object.__setattr__(self, name, tuple(values.tolist()))
        if not 0 <= self.old_dust_ratio <= 1:
            raise InputError(f"old_dust_ratio is {self.old_dust_ratio}: give 0 to 1.")
        if len(self) > MAX_TEMPLATES or len(self) // len(self.a_v) > MAX_HISTORIES:
            raise InputError(
                f"The grid has {len(self):,} templates; the limit is {MAX_TEMPLATES:,}, with "
                f"{MAX_HISTORIES:,} pairs of age and τ. Use larger steps."
            )

    def __len__(self) -> int:
        return len(self.log_age) * len(self.log_tau) * len(self.a_v)

    @classmethod
    def of(cls, source: TemplateGrid | PathLike) -> TemplateGrid:
        """A grid itself, the preset "a17" or "g17", or the grid in a FAST ``.fout`` header."""
        if isinstance(source, TemplateGrid):
            return source
        name = os.fspath(source).lower()
        if name in ("a17", "g17"):
            return cls() if name == "a17" else cls._georgakakis()
        return cls(**read_fast_grid(source), like_fast=True, minimum_age=False)

    @classmethod
    def _georgakakis(cls) -> Self:
        """The stellar part of Table 2 of Georgakakis et al. (2017)."""
        tau = [0.1, 0.3, 0.6, 1, 1.5, 2, 3, 4, 5, 7, 9, 13]
        age = [0.3, 0.5, 0.7, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 12]
        reddening = [0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.2]
        return cls(
            log_tau=(9 + np.log10(tau)).tolist(),
            log_age=(9 + np.log10(age)).tolist(),
            dust="calzetti",
            a_v=[R_V * value for value in reddening],
            old_dust_ratio=0.44,
            minimum_age=False,
        )

    def snap(self, z: Floats) -> Floats:
        """The redshifts that are fitted: ``z``, or its nearest nodes, and NaN beyond them."""
        if not self.z:
            return z
        nodes = np.array(self.z)
        nearest = nodes[np.searchsorted((nodes[1:] + nodes[:-1]) / 2, z)]
        return np.where(abs(nearest - z) <= np.diff(nodes).max(initial=1e-3), nearest, np.nan)

    def allowed_ages(self, z: Floats, cosmology: Cosmology) -> tuple[Integers, Integers]:
        """For each redshift, the start and the end of the slice of ``log_age`` that it allows."""
        stop = np.searchsorted(self.log_age, 9 + np.log10(cosmology.age(z)), side="right")
        if not self.minimum_age:
            return np.zeros_like(stop), stop
        return np.searchsorted(self.log_age, 8.2 - 0.4 * z - 1e-9), stop
