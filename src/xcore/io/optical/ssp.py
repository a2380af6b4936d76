"""Libraries of simple stellar populations, from .npz or EzGal FITS files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from astropy.io import fits

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.files import PathLike, reading, replacing
from xcore.physics.light import AREA_AT_10_PC, LIGHT_SPEED, SOLAR_LUMINOSITY

_KEYS = ("wave_aa", "age_yr", "l_lambda", "mass_frac")


@dataclass(frozen=True, eq=False, repr=False)
class SSP:
    """The spectrum of one solar mass of stars formed at once, as it ages.

    Attributes
    ----------
    wavelength, age : ndarray
        In Å and in years. They are sorted, and an age of zero is dropped.
    luminosity : ndarray, shape (ages, wavelengths)
        L_λ in L☉/Å per solar mass formed.
    surviving : ndarray, shape (ages,)
        The fraction of the mass formed that counts as stellar mass at each age.
    """

    wavelength: Floats
    age: Floats
    luminosity: Floats
    surviving: Floats
    name: str = "the SSP library"

    def __post_init__(self) -> None:
        wavelength, age, surviving = (
            np.asarray(a, dtype=float) for a in (self.wavelength, self.age, self.surviving)
        )
        luminosity = np.asarray(self.luminosity, dtype=float)
        self._require(
            luminosity.shape == age.shape + wavelength.shape and surviving.shape == age.shape,
            "needs one spectrum and one surviving fraction per age, as l_lambda[age, wavelength]",
        )
        self._require(
            all(np.isfinite(a).all() for a in (wavelength, age, luminosity, surviving)),
            "holds NaN or infinite values",
        )
        wavelength, columns = np.unique(wavelength, return_index=True)
        age, rows = np.unique(age, return_index=True)
        rows = rows[age > 0]
        object.__setattr__(self, "wavelength", wavelength)
        object.__setattr__(self, "age", age[age > 0])
        object.__setattr__(self, "luminosity", luminosity[rows].take(columns, axis=1))
        object.__setattr__(self, "surviving", surviving[rows])
        self._check_units()

    def _check_units(self) -> None:
        self._require(
            self.age.size > 1 and self.age[0] <= 1e7 and 1e9 <= self.age[-1] < 1e11,
            "needs ages in years, from 1e7 or less to 1e9 or more",
        )
        self._require(
            0 < self.wavelength[0] <= 1216 and self.wavelength[-1] >= 15000,
            "needs wavelengths in Å that cover 1216 to 15000",
        )
        self._require(
            0.05 < self.surviving.min() <= self.surviving.max() < 1.5,
            "needs surviving masses as fractions of the mass formed",
        )
        # Published libraries give about 3e-4 L☉/Å at 5500 Å and 1 Gyr.
        at_1_gyr = self.luminosity[np.searchsorted(self.age, 1e9)]
        self._require(
            1e-5 < np.interp(5500, self.wavelength, at_1_gyr) < 1e-2,
            "needs L_λ in solar luminosities per Å, per solar mass formed",
        )

    def _require(self, good: bool | np.bool_, problem: str) -> None:
        if not good:
            raise InputError(f"{self.name}: {problem}.")

    def __repr__(self) -> str:
        return f"<SSP {self.name!r}: {self.age.size} ages × {self.wavelength.size} wavelengths>"

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Read a ``.npz`` file in the layout of `write`, or else an EzGal FITS model."""
        is_npz = Path(path).suffix.lower() == ".npz"
        with reading(path, "an SSP library (.npz or EzGal FITS)"):
            wavelength, age, luminosity, surviving = (_read_npz if is_npz else _read_ezgal)(path)
            return cls(wavelength, age, luminosity, surviving, os.fspath(path))

    def write(self, path: PathLike) -> None:
        """Save as ``.npz``, with the keys wave_aa, age_yr, l_lambda and mass_frac."""
        with replacing(path) as scratch, scratch.open("wb") as stream:
            np.savez(
                stream,
                wave_aa=self.wavelength,
                age_yr=self.age,
                l_lambda=self.luminosity,
                mass_frac=self.surviving,
            )


def _read_npz(path: PathLike) -> list[Floats]:
    with Path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
        if missing := [key for key in _KEYS if key not in arrays]:
            raise ValueError(f"it has no array {missing[0]!r}; it needs {', '.join(_KEYS)}")
        return [arrays[key] for key in _KEYS]


def _read_ezgal(path: PathLike) -> list[Floats]:
    """EzGal holds f_ν at 10 pc as frequency × age, then tables of frequencies and of ages."""
    with fits.open(path, memmap=False) as hdus:
        if len(hdus) < 3 or hdus[0].data is None:
            raise ValueError("it lacks EzGal's spectra, frequencies and ages")
        if "masses" not in hdus[2].columns.names:
            raise ValueError("it has no surviving masses")
        if "sfh" in hdus[2].columns.names:
            raise ValueError("it has a star-formation history; give the SSP that it was made from")
        frequency, ages = hdus[1].data["vs"], hdus[2].data
        to_l_lambda = frequency**2 / LIGHT_SPEED * AREA_AT_10_PC / SOLAR_LUMINOSITY
        return [LIGHT_SPEED / frequency, ages["ages"], hdus[0].data.T * to_l_lambda, ages["masses"]]
