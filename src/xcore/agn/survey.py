"""One X-ray survey: its detected sources, its band and its area curve."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from xcore.agn.area import AreaCurve, read_area_curve
from xcore.agn.fluxes import FLUX_COLUMNS, Fluxes, read_fluxes
from xcore.agn.hosts import HOST_COLUMNS, Hosts, read_hosts
from xcore.agn.sensitivity import against_true_flux, euclidean_area_curve
from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.counts import COUNT_COLUMNS
from xcore.io.files import PathLike
from xcore.io.mass_maps import MassMaps
from xcore.io.tables import Columns, read_table
from xcore.physics.cosmology import Cosmology
from xcore.physics.spectrum import Spectrum

COLUMNS = (*COUNT_COLUMNS, "background_counts", *FLUX_COLUMNS, *HOST_COLUMNS)
MAX_SOURCES = 2_000_000
_SHALLOWEST = 50.0  # times the flux at half the area; a curve in W/m² is 1,000 times too deep
_WRONG_UNITS = 600  # times too many or too few sources: arcmin² or sr for deg² is over 3,000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Survey:
    """A checked survey, from `read_survey` or `read_surveys`.

    Attributes
    ----------
    area_curve
        As it was given.
    selection
        The area against true flux that the fits use. Its first node is the faintest true flux
        that any source may have.
    """

    name: str
    origin: str
    spectrum: Spectrum
    fluxes: Fluxes
    hosts: Hosts
    area_curve: AreaCurve
    selection: AreaCurve

    def __len__(self) -> int:
        return len(self.fluxes.flux)

    def __repr__(self) -> str:
        return f"<Survey {self.name}: {len(self):,} sources, {self.area_curve.area[-1]:.4g} deg²>"

    def log_lx(self, cosmology: Cosmology) -> Floats:
        """From each source's measured flux and central redshift; NaN where it has no redshift."""
        z = self.hosts.z.value
        per_luminosity = self.spectrum.flux_per_luminosity(np.nan_to_num(z, nan=1.0), cosmology)
        return np.where(np.isnan(z), np.nan, np.log10(self.fluxes.flux / per_luminosity))


def read_survey(
    sources: Any,
    area_curve: Any = None,
    *,
    band: tuple[float, float],
    name: str = "survey",
    photon_index: float = 1.9,
    ecf: float | None = None,
    eef: float | None = None,
    columns: Mapping[str, str] | None = None,
    mass_maps: MassMaps | PathLike | None = None,
    area_flux: Literal["true", "measured"] | None = None,
    total_area: float | None = None,
    complete_above: float | None = None,
) -> Survey:
    """Read and check one survey.

    Parameters
    ----------
    sources
        A file or table of every detected extragalactic source, with or without a redshift or mass.
    area_curve
        A file or table of flux (erg/cm²/s in ``band``) and area (deg²).
    band, photon_index
        The observed band of the fluxes, keV, and the power law that converts them.
    ecf, eef
        For counts: the flux per count rate, and the aperture's share of a source's counts.
    columns
        Our column names, and the table's for them.
    mass_maps
        Joint maps of redshift and mass, matched by the column ``id``.
    area_flux
        Which flux the area curve is against. By default ``"true"`` for counts, as in Georgakakis
        et al. (2008), and ``"measured"`` for catalogue fluxes, as from a sensitivity map.
    total_area, complete_above
        In place of ``area_curve``, for a shallow survey: see `euclidean_area_curve`.
    """
    if unknown := sorted(set(columns or ()) - set(COLUMNS)):
        raise InputError(
            f"columns: {unknown[0]!r} is not one of {', '.join(sorted(set(COLUMNS)))}."
        )
    if area_flux not in (None, "true", "measured"):
        raise InputError(f"area_flux is {area_flux!r}: choose 'true' or 'measured'.")
    spectrum = Spectrum(band=band, photon_index=photon_index)
    table = read_table(sources, columns=columns, expect=COLUMNS)
    if len(table) > MAX_SOURCES:
        raise InputError(f"{table.origin}: has over {MAX_SOURCES:,} sources, which is the limit.")
    for ours in table.aliases:
        table.column(ours)
    fluxes = read_fluxes(table, ecf=ecf, eef=eef)
    if total_area is not None and area_curve is None:
        curve, area_flux = euclidean_area_curve(fluxes, total_area, complete_above), "true"
    elif area_curve is not None and total_area is None and complete_above is None:
        curve = read_area_curve(area_curve)
    else:
        raise InputError(
            f"survey {name!r}: give either area_curve, or total_area (and complete_above) for a "
            "curve from Euclidean counts."
        )
    measured = area_flux == "measured" or (area_flux is None and fluxes.counts is None)
    _check_fluxes(table, fluxes, curve, measured)
    _check_number(table, curve, spectrum)
    if not (mass_maps is None or isinstance(mass_maps, MassMaps)):
        mass_maps = MassMaps.read(mass_maps)
    return Survey(
        name=name,
        origin=table.origin,
        spectrum=spectrum,
        fluxes=fluxes,
        hosts=read_hosts(table, mass_maps),
        area_curve=curve,
        selection=_selection(curve, fluxes, spectrum, measured),
    )


def _selection(curve: AreaCurve, fluxes: Fluxes, spectrum: Spectrum, measured: bool) -> AreaCurve:
    """Far below the faintest source lie only spurious detections, which are not modelled."""
    faintest = float(np.log10(fluxes.flux.min()))
    # The catalogue's own limit is about as far below its faintest source as the next ones above.
    limit = 2 * faintest - np.log10(np.sort(fluxes.flux)[:3].max()) - 1e-3
    if measured and limit > curve.faintest:
        # A curve that runs on below it would have its empty tail read as a
        # lack of faint AGN. Ending it there costs information at worst, and no accuracy.
        cut = curve.above(limit)
        if (
            len(fluxes.flux) * (_sky_sources(curve, spectrum) / _sky_sources(cut, spectrum) - 1)
            > 10
        ):
            curve = cut
    if measured and fluxes.error.any():
        return against_true_flux(curve, fluxes, faintest - 0.5)
    return curve.above(max(curve.faintest, faintest - 1.0))


def _check_fluxes(table: Columns, fluxes: Fluxes, curve: AreaCurve, measured: bool) -> None:
    slack = 1e-3 * fluxes.flux if measured else np.maximum(3 * fluxes.error, 1e-3 * fluxes.flux)
    remedy = "Check that the fluxes and the area curve are in erg/cm²/s in the same band."
    table.refuse(
        fluxes.column,
        curve(np.log10(fluxes.flux + slack)) == 0,
        f"is fainter than the survey can detect (no area below {10**curve.faintest:.3g})",
        f"{remedy} Leave out sources that were not detected in this band.",
    )
    half = curve.log_flux[np.argmax(curve.area >= curve.area.max() / 2)]
    reached = len(table) >= 20  # so many sources reach down to a survey's limit
    if reached and half > curve.log_flux[0] and fluxes.flux.min() > _SHALLOWEST * 10**half:
        raise InputError(
            f"{table.origin}: its faintest source has a flux of {fluxes.flux.min():.3g}, but the "
            f"area curve has half its area at {10**half:.3g}. {remedy} If the catalogue has a "
            "flux limit, start the curve there."
        )
    # A curve that has levelled off can be held for a while; one that is still rising cannot.
    end = curve.log_flux[-1]
    level = curve(max(end - 0.1, curve.log_flux[0])) >= 0.97 * curve.area[-1]
    table.refuse(
        fluxes.column,
        np.log10(fluxes.flux) > end + (2.0 if level else 0.01),
        f"is brighter than the area curve reaches ({10**end:.3g})",
        f"{remedy} If they are, extend the curve to brighter fluxes.",
    )


def _sky_sources(curve: AreaCurve, spectrum: Spectrum) -> float:
    """What the 0.5–2 keV number counts of Georgakakis et al. (2008) put within a curve."""
    log_flux = np.arange(-18.0, -6.0, 0.02)
    above_break = log_flux + 14.04
    per_dex = 367 * 10 ** np.minimum(-0.58 * above_break, -1.5 * above_break)
    to_band = np.log10(spectrum.energy_flux(spectrum.band) / spectrum.energy_flux((0.5, 2.0)))
    return float(0.02 * per_dex @ curve(log_flux + to_band))


def _check_number(table: Columns, curve: AreaCurve, spectrum: Spectrum) -> None:
    expected = _sky_sources(curve, spectrum)
    if not expected / _WRONG_UNITS < len(table) < (expected + 0.01) * _WRONG_UNITS:
        raise InputError(
            f"{table.origin}: has {len(table):,} sources, but the X-ray sky has about "
            f"{expected:,.3g} within this area curve. Give areas in deg² and fluxes in erg/cm²/s, "
            "and list every detected source."
        )
