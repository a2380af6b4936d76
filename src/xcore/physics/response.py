"""From an instrument's response to the flux that one count per second stands for."""

from dataclasses import dataclass

import numpy as np
from astropy.io import fits
from astropy.table import Table

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.tables import Columns
from xcore.physics.absorption import transmission
from xcore.physics.spectrum import Spectrum

ERG_PER_KEV = 1.602176634e-9
_STEPS = 16  # samples within each of the ARF's bins, to follow absorption edges and band limits


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """Flux in a band per count rate in that band.

    Attributes
    ----------
    ecf
        erg cm⁻² per count, Galactic absorption removed: the ``ecf`` of a galaxy table.
    absorbed_ecf
        The same for the flux that reaches the telescope, which missions often tabulate.
    effective_area
        The ARF at ``map_energy``, cm²; None if no energy was given.
    """

    ecf: float
    absorbed_ecf: float
    effective_area: float | None


def count_conversion(
    arf: PathLike,
    rmf: PathLike | None = None,
    *,
    n_h: float,
    band: tuple[float, float] = (0.5, 2.0),
    photon_index: float = 1.9,
    map_energy: float | None = None,
) -> Conversion:
    """Fold an absorbed power law through a response.

    Parameters
    ----------
    arf
        OGIP effective area of the place that the exposure map is scaled to, usually on axis,
        with no aperture correction: ``exposure`` and ``eef`` carry those losses.
    rmf
        OGIP redistribution matrix. Without it each photon is recorded at its true energy.
    n_h
        Galactic column density, cm⁻².
    band, photon_index
        The band in keV, for both flux and counts, and Γ.
    map_energy
        The energy in keV at which an exposure map in cm² s was made.
    """
    spectrum = Spectrum(band=band, photon_index=photon_index)
    if not (n_h == 0 or 1e17 <= n_h <= 1e24):
        raise InputError(f"n_h is {n_h:g}: give the column in cm⁻², such as 3e20, or 0.")
    low, high, area = _read_arf(arf)
    for energy in (*band, *([] if map_energy is None else [map_energy])):
        if not low[0] * 0.999 <= energy <= high[-1] * 1.001:
            raise InputError(
                f"{arf}: covers {low[0]:.3g} to {high[-1]:.3g} keV, which leaves out {energy:g} "
                "keV. Give energies in keV, inside that range."
            )
    edges = np.linspace(low, high, _STEPS + 1)
    middle = (edges[1:] + edges[:-1]) / 2
    photons = middle**-photon_index * np.diff(edges, axis=0) * transmission(middle, n_h)
    in_band = _overlap(edges[:-1], edges[1:], band)
    recorded = in_band if rmf is None else _recorded_in_band(rmf, low, high, band)
    rate = np.sum(photons * area * recorded)
    if not rate > 0:
        raise InputError(f"{arf}: gives no counts from {band[0]:g} to {band[1]:g} keV.")
    return Conversion(
        ecf=float(spectrum.energy_flux(band) * ERG_PER_KEV / rate),
        absorbed_ecf=float(np.sum(photons * middle * in_band) * ERG_PER_KEV / rate),
        effective_area=map_energy and float(np.interp(map_energy, (low + high) / 2, area)),
    )


def _overlap(low: Floats, high: Floats, band: tuple[float, float]) -> Floats:
    """The fraction of each interval that lies inside the band."""
    inside = np.clip(high, *band) - np.clip(low, *band)
    return inside / np.maximum(np.abs(high - low), 1e-12) * np.sign(high - low)


def _read_arf(path: PathLike) -> tuple[Floats, Floats, Floats]:
    try:
        with fits.open(path, memmap=False) as hdus:
            table = Columns(Table.read(hdus["SPECRESP"], unit_parse_strict="silent"), str(path))
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path}: cannot be read as an ARF: {error}") from error
    low, high = table.numbers("energ_lo", "keV"), table.numbers("energ_hi", "keV")
    area = table.numbers("specresp", "cm2")
    table.refuse("specresp", ~(area >= 0), "is blank or negative", "Make the ARF again.")
    table.refuse("energ_hi", ~(high > low), "is not above ENERG_LO", "Make the ARF again.")
    return low, high, area


def _recorded_in_band(
    path: PathLike, low: Floats, high: Floats, band: tuple[float, float]
) -> Floats:
    """For each of the ARF's bins, the probability that a photon lands in the band's channels."""
    try:
        with fits.open(path) as hdus:
            matrix = hdus["SPECRESP MATRIX" if "SPECRESP MATRIX" in hdus else "MATRIX"]
            bounds, rows = hdus["EBOUNDS"].data, matrix.data
            column = [name.upper() for name in rows.names].index("F_CHAN") + 1
            first = int(matrix.header.get(f"TLMIN{column}", bounds["CHANNEL"][0]))
            wanted = _overlap(bounds["E_MIN"].astype(float), bounds["E_MAX"].astype(float), band)
            energy = (rows["ENERG_LO"] + rows["ENERG_HI"]) / 2
            groups = zip(*(rows[n] for n in ("N_GRP", "F_CHAN", "N_CHAN", "MATRIX")), strict=True)
            inside, total = np.transpose([_fold_row(wanted, first, *row) for row in groups])
    except (OSError, KeyError, ValueError, IndexError, TypeError) as error:
        raise InputError(f"{path}: cannot be read as an RMF: {error}") from error
    if total.max() > 1.5:
        raise InputError(
            f"{path}: already includes the effective area, which the ARF would count again. "
            "Give the plain RMF, or none."
        )
    if energy[0] > band[0] * 1.05 or energy[-1] < band[1] * 0.95:
        raise InputError(f"{path}: does not cover the band; give the RMF that goes with the ARF.")
    return np.interp((low + high) / 2, energy, inside)


def _fold_row(
    wanted: Floats, first: int, count: int, starts: Floats, widths: Floats, values: Floats
) -> tuple[float, float]:
    """One compressed row of the matrix, summed over the wanted channels and over all."""
    groups = zip(np.atleast_1d(starts)[:count], np.atleast_1d(widths)[:count], strict=True)
    weights = np.concatenate([[], *(wanted[int(s) - first :][: int(w)] for s, w in groups)])
    values = np.atleast_1d(values)[: len(weights)]
    return float(values @ weights), float(values.sum())
