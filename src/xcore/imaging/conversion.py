"""From an instrument's response to the flux that one count per second stands for."""

from dataclasses import dataclass, replace

import numpy as np
from astropy.table import Table

from xcore.data.areas import band_curve, folded, overlap, require_cover
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.result import Result
from xcore.io.xray.responses import read_response
from xcore.physics.gas.absorption import transmission
from xcore.physics.spectrum import Spectrum

ERG_PER_KEV = 1.602176634e-9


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
        The band and Γ, and the column density in cm⁻², that these are for. ``spectrum.arf`` is
        the band's area curve, for `extract` or the fits.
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
            "arf": self.spectrum.arf,
        }
        units = ["erg / cm2", "erg / cm2", "cm2", None, "keV", "keV", None, "1 / cm2", None]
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
    edges, areas = folded(response, band, arf, rmf)
    require_cover(arf, edges[0, 0], edges[-1, -1], [] if map_energy is None else [map_energy])
    middle, in_band = (edges[1:] + edges[:-1]) / 2, overlap(edges[:-1], edges[1:], band)
    photons = middle**-photon_index * np.diff(edges, axis=0) * transmission(middle, n_h)
    counts = photons * areas
    rate = counts.sum()
    return Conversion(
        ecf=float(spectrum.energy_flux(band) * ERG_PER_KEV / rate),
        absorbed_ecf=float(np.sum(photons * middle * in_band) * ERG_PER_KEV / rate),
        effective_area=map_energy and response.area_at(map_energy),
        vignetting=float(rate / np.sum(counts / response.arf.vignetting)),
        spectrum=replace(spectrum, arf=band_curve(response, band, n_h, arf, rmf)),
        n_h=n_h,
    )
