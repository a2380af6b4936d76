"""Star-formation rates from ultraviolet and 24 µm light (Aird et al. 2017, eq. 7)."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from astropy import units
from numpy.typing import ArrayLike

from xcore.arrays import Floats, TableLike
from xcore.errors import InputError
from xcore.io.curves import Curve, CurveLike
from xcore.io.files import origin_of
from xcore.io.identifiers import take
from xcore.io.optical.photometry import Photometry
from xcore.physics.cosmology import Cosmology, CosmologyLike
from xcore.physics.light import LIGHT_SPEED, luminosity_per_flux
from xcore.sed import bands

DETECTION = 3.0  # σ
# MIPS quotes the flux at this wavelength, in Å, of the hot black body that gives the same signal.
_MIPS_REFERENCE = 23.68e4


def uv_ir_sfr(l_ir: ArrayLike, l_2800: ArrayLike) -> Floats:
    """SFR = 1.09e-10 (L_IR + 2.2 L_UV) in M☉/yr, with L_UV = 1.5 νL_ν(2800 Å), both in L☉."""
    return 1.09e-10 * np.add(l_ir, np.multiply(2.2 * 1.5, l_2800))


@dataclass(frozen=True)
class InfraredTemplate:
    """What turns a 24 µm flux into L_IR (8 to 1000 µm): a spectrum, or a ready-made table.

    Examples
    --------
    >>> template = xcore.InfraredTemplate.from_table({"z": [0.5, 2.0], "l_ir": [5e11, 2e13]})
    >>> print(f"{template.luminosity(f24=0.1, z=2.0):.1e}")
    2.0e+12
    """

    curve: Curve
    is_spectrum: bool

    @classmethod
    def from_spectrum(cls, source: CurveLike) -> Self:
        """From a Curve or text file of wavelength in µm and f_ν in any unit."""
        curve = Curve.of(source, "an infrared template")
        peak = curve.x[np.argmax(curve.y)]
        if not (curve.x[0] <= 8 and curve.x[-1] >= 1000 and 30 < peak < 300):
            raise InputError(
                f"{curve.name}: covers {curve.x[0]:g} to {curve.x[-1]:g} and peaks at {peak:g}. An "
                "infrared template is f_ν from 8 to 1000 µm or beyond, with its peak near 100 µm."
            )
        return cls(curve, is_spectrum=True)

    @classmethod
    def from_table(cls, source: CurveLike) -> Self:
        """From a Curve or text file of z and L_IR in L☉ per mJy, as Wuyts et al. (2008) give."""
        curve = Curve.of(source, "a table of 24 µm conversion factors")
        if curve.x[-1] > 20 or curve.y.min() < 1e3:
            raise InputError(f"{curve.name}: needs redshifts, then L_IR in L☉ per mJy.")
        return cls(curve, is_spectrum=False)

    def luminosity(
        self, f24: ArrayLike, z: ArrayLike, cosmology: CosmologyLike | None = None
    ) -> Floats:
        """L_IR in L☉ from the MIPS flux in mJy; NaN at redshifts that the template does not reach.

        A table keeps the cosmology that it was made for.
        """
        f24, z = np.asarray(f24, dtype=float), np.asarray(z, dtype=float)
        if not self.is_spectrum:
            ln_z, ln_factor = np.log(self.curve.x), np.log(self.curve.y)
            return np.exp(np.interp(np.log(z), ln_z, ln_factor, np.nan, np.nan)) * f24
        wavelength, f_nu = 1e4 * self.curve.x, self.curve.y
        first, weights = bands.filter_weights(bands.MIPS_24)
        observed = np.exp(bands.STEP * (first + np.arange(weights.size)))
        blue = min(bands.pixel_of(wavelength[0]) + 1, first)
        pixels = bands.pixel_means(wavelength, f_nu, blue, first + weights.size)
        in_band = np.correlate(pixels, weights)[::-1] / (
            weights @ (_MIPS_REFERENCE / observed) ** 2
        )
        total = np.geomspace(8e4, 1e7, 4000)
        l_ir = np.trapezoid(np.interp(total, wavelength, f_nu) * LIGHT_SPEED / total, np.log(total))
        seen = np.interp(np.log1p(z) / bands.STEP, np.arange(in_band.size), in_band, right=np.nan)
        return luminosity_per_flux(z, Cosmology.of(cosmology)) * 1e3 * f24 * l_ir / seen


@dataclass(frozen=True, kw_only=True)
class Ladder:
    """Where the SFR ladder finds its 24 µm fluxes, and how it converts them.

    Attributes
    ----------
    template : InfraredTemplate
    table : path or table, optional
        Has ``id``, ``f24`` and its error ``e24``. By default they are in the catalogue.
    unit : str, optional
        Such as "mJy" or "uJy", or "catalog" to treat them as the other bands are, with any
        correction to total flux. It is needed unless the columns carry a unit.

    Examples
    --------
    >>> template = xcore.InfraredTemplate.from_table({"z": [0.5, 2.0], "l_ir": [5e11, 2e13]})
    >>> xcore.Ladder(template=template, unit="mJy").describe()
    {'ir_template': 'the table', 'f24_unit': 'mJy'}
    """

    template: InfraredTemplate
    table: TableLike | None = field(default=None, repr=False)
    unit: str | None = None

    def describe(self) -> dict[str, str]:
        """The settings, as plain values for a table's metadata."""
        settings = {
            "ir_template": self.template.curve.name,
            "f24_unit": str(self.unit or "its own"),
        }
        if path := origin_of(self.table, ""):
            settings["f24_table"] = path
        return settings

    def fluxes(self, photometry: Photometry) -> tuple[Floats, Floats]:
        """Each galaxy's 24 µm flux and error in mJy, or NaN."""
        table, rows = photometry.matched(self.table, ("f24", "e24"))
        flux, error = (
            take(table.numbers(name, "mJy"), rows)
            * (1 if table.unit(name) else self._millijansky(photometry))
            for name in ("f24", "e24")
        )
        return flux, np.where(error > 0, error, np.nan)

    def _millijansky(self, photometry: Photometry) -> float | Floats:
        if self.unit == "catalog":
            return 1e-3 * photometry.scale
        try:
            return float(units.Unit(self.unit).to(units.mJy))
        except TypeError, ValueError:
            raise InputError(
                f"The unit of the 24 µm fluxes is {self.unit!r}: give --f24-unit (in Python, unit) "
                "as mJy, uJy, Jy, or catalog for that of the other bands."
            ) from None

    def climb(
        self,
        columns: dict[str, np.ndarray],
        f24: Floats,
        e24: Floats,
        agn_f24: Floats,
        cosmology: Cosmology,
    ) -> dict[str, np.ndarray]:
        """The columns that change where 24 µm is detected; fluxes are in mJy.

        A fitted AGN's flux is taken off first. If that is over half, the SED's SFR stands.
        """
        host, l_2800 = f24 - agn_f24, 10 ** columns["log_l2800"]
        rows = np.flatnonzero((host > DETECTION * e24) & (host > agn_f24) & np.isfinite(l_2800))
        l_ir = np.full(len(host), np.nan)
        l_ir[rows] = self.template.luminosity(host[rows], columns["z"][rows], cosmology)
        detected = np.isfinite(l_ir)
        sfr, error = uv_ir_sfr(l_ir, l_2800), uv_ir_sfr(l_ir * e24 / host, 0)
        ladder = {
            "log_sfr": np.log10(sfr),
            "log_sfr_err": np.log10((sfr + error) / (sfr - error)) / 2,
            "log_sfr_16": np.log10(sfr - error),
            "log_sfr_50": np.log10(sfr),
            "log_sfr_84": np.log10(sfr + error),
        }
        return {
            **{name: np.where(detected, value, columns[name]) for name, value in ladder.items()},
            "sfr_from": np.where(detected, "uv+ir", np.where(np.isnan(l_2800), "none", "sed")),
            "log_sfr_sed": columns["log_sfr"],
            "log_l_ir": np.log10(l_ir),
        }
