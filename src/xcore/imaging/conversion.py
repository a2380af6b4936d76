"""From an instrument's response to the flux that one count per second stands for."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.result import Result
from xcore.io.xray.responses import Redistribution, read_response
from xcore.physics.absorption import transmission
from xcore.physics.spectrum import Spectrum

ERG_PER_KEV = 1.602176634e-9
_STEPS = 16  # samples within each of the ARF's bins, to follow absorption edges and band limits


@dataclass(frozen=True, kw_only=True, repr=False)
class Conversion(Result):
    """Flux in a band per count rate in that band.

    Attributes
    ----------
    ecf
        erg cm⁻² per count, Galactic absorption removed: the ``ecf`` of a galaxy table.
    absorbed_ecf
        The same for the flux that reaches the telescope, which missions often tabulate.
    effective_area
        The ARF at ``map_energy``, cm²; None if no energy was given.
    vignetting
        The factor by which the ARF says that it is vignetted, or 1. An exposure map that is
        vignetted too needs ``ecf * vignetting``.
    spectrum, n_h
        The band and Γ, and the column density in cm⁻², that these are for.
    """

    ecf: float
    absorbed_ecf: float
    effective_area: float | None
    vignetting: float
    spectrum: Spectrum
    n_h: float

    def __repr__(self) -> str:
        low, high = self.spectrum.band
        return (
            f"<Conversion: ecf {self.ecf:.4e} erg/cm² per count at {low:g}–{high:g} keV, "
            f"Γ {self.spectrum.photon_index:g}, N_H {self.n_h:g} cm⁻²>"
        )

    def to_table(self) -> Table:
        """The attributes as one row, with NaN for no ``effective_area``."""
        row = {
            "ecf": self.ecf,
            "absorbed_ecf": self.absorbed_ecf,
            "effective_area": np.nan if self.effective_area is None else self.effective_area,
            "vignetting": self.vignetting,
            "band_min": self.spectrum.band[0],
            "band_max": self.spectrum.band[1],
            "photon_index": self.spectrum.photon_index,
            "n_h": self.n_h,
        }
        units = ["erg / cm2", "erg / cm2", "cm2", None, "keV", "keV", None, "1 / cm2"]
        return Table([row], units=units)


def count_conversion(
    arf: PathLike,
    rmf: PathLike | None = None,
    *,
    n_h: float,
    band: tuple[float, float] = (0.5, 2.0),
    photon_index: float = 1.9,
    map_energy: float | None = None,
    arf_eef: float | None = None,
) -> Conversion:
    """Fold an absorbed power law through a response.

    Parameters
    ----------
    arf
        OGIP effective area of the place that the exposure map is scaled to, usually on axis,
        with no aperture loss: ``exposure`` and ``eef`` carry those. A loss that the file records,
        as CORRPSF or PSF_FRAC, is taken out. A response matrix that includes the area may stand
        here, with no ``rmf``.
    rmf
        OGIP redistribution matrix. Without it each photon is recorded at its true energy. It is
        required where it holds the detector's efficiency, as Swift's does.
    n_h
        Galactic column density, cm⁻².
    band, photon_index
        The band in keV, for both flux and counts, and Γ.
    map_energy
        The energy in keV at which an exposure map in cm² s was made.
    arf_eef
        The share of a source inside the region that the ARF was made for, which is taken out.
        It is required if the header shows SAS's ``modelee=yes`` or HEASoft's ``psfflag=yes``.

    Returns
    -------
    Conversion
        Its ``ecf`` is the unabsorbed flux per count rate, erg cm⁻² per count.

    Examples
    --------
    >>> from astropy.io import fits
    >>> from astropy.table import Table
    >>> arf = Table({"ENERG_LO": [0.3, 1.0], "ENERG_HI": [1.0, 3.0], "SPECRESP": [300.0, 500.0]})
    >>> fits.BinTableHDU(arf, name="SPECRESP").writeto("axis.arf")
    >>> xcore.count_conversion("axis.arf", n_h=2e20)
    <Conversion: ecf 4.3721e-12 erg/cm² per count at 0.5–2 keV, Γ 1.9, N_H 2e+20 cm⁻²>
    """
    spectrum = Spectrum(band=band, photon_index=photon_index)
    if not (n_h == 0 or 1e17 <= n_h <= 1e24):
        raise InputError(f"n_h is {n_h:g}: give the column in cm⁻², such as 3e20, or 0.")
    if arf_eef is not None and not 0.05 <= arf_eef <= 1:
        raise InputError(f"arf_eef is {arf_eef:g}: give a fraction from 0.05 to 1, such as 0.85.")
    response = read_response(arf, rmf, arf_eef)
    low, high, area, vignetting, _ = response.arf
    _require_cover(arf, low[0], high[-1], [*band, *([] if map_energy is None else [map_energy])])
    edges = np.linspace(low, high, _STEPS + 1)
    middle = (edges[1:] + edges[:-1]) / 2
    photons = middle**-photon_index * np.diff(edges, axis=0) * transmission(middle, n_h)
    recorded = in_band = _overlap(edges[:-1], edges[1:], band)
    if parts := response.matrices:
        covered = min(part.low[0] for part in parts), max(part.high[-1] for part in parts)
        _require_cover(rmf or arf, *covered, [*band])
        recorded = np.sum([_recorded_in_band(part, edges, band) for part in parts], axis=0)
    counts = photons * area * recorded
    rate = counts.sum()
    if not rate > 0:
        raise InputError(f"{arf}: gives no counts from {band[0]:g} to {band[1]:g} keV.")
    return Conversion(
        ecf=float(spectrum.energy_flux(band) * ERG_PER_KEV / rate),
        absorbed_ecf=float(np.sum(photons * middle * in_band) * ERG_PER_KEV / rate),
        effective_area=map_energy and response.area_at(map_energy),
        vignetting=float(rate / np.sum(counts / vignetting)),
        spectrum=spectrum,
        n_h=n_h,
    )


def _require_cover(path: PathLike, low: float, high: float, energies: list[float]) -> None:
    for energy in energies:
        # Room for edges that were rounded to single precision.
        if not low * 0.999 <= energy <= high * 1.001:
            raise InputError(
                f"{path}: covers {low:.3g} to {high:.3g} keV, which leaves out {energy:g} keV. "
                "Give energies in keV, inside that range."
            )


def _overlap(one: Floats, other: Floats, band: tuple[float, float]) -> Floats:
    """The fraction of each interval that lies inside the band, whichever end comes first."""
    inside = np.clip(other, *band) - np.clip(one, *band)
    return np.abs(inside) / np.maximum(np.abs(other - one), 1e-12)


def _recorded_in_band(matrix: Redistribution, edges: Floats, band: tuple[float, float]) -> Floats:
    """The chance that a photon between ``edges`` (along axis 0) lands in the band's channels.

    It is constant within each of the matrix's own bins, and 0 outside them.
    """
    wanted = _overlap(matrix.channel_low, matrix.channel_high, band)
    chance = np.bincount(matrix.row, matrix.chance * wanted[matrix.channel], len(matrix.low))
    integral = np.r_[0, np.cumsum(chance * (matrix.high - matrix.low))]
    below = np.interp(edges, np.r_[matrix.low[0], matrix.high], integral)
    return np.diff(below, axis=0) / np.diff(edges, axis=0)
