"""One X-ray survey: its detected sources, its band and its area curve."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from xcore.arrays import Booleans, Floats, Integers, TableLike
from xcore.data.areas import arf_curve
from xcore.data.assumptions import Assumptions
from xcore.data.counts import COUNT_COLUMNS, column_setting, recorded_curve
from xcore.data.host_columns import HOST_COLUMNS, read_hosts
from xcore.data.hosts import Hosts
from xcore.data.surveys.area import WHOLE_SKY, AreaCurve, read_area_curve
from xcore.data.surveys.catalogues.editing import blanked, filtered, scaled
from xcore.data.surveys.catalogues.plausibility import check_fluxes, check_number, within_curve
from xcore.data.surveys.catalogues.positions import optional_positions
from xcore.data.surveys.catalogues.repeats import refuse_repeats
from xcore.data.surveys.fluxes import FLUX_COLUMNS, Fluxes, read_fluxes
from xcore.data.surveys.number_counts import plausible_numbers
from xcore.data.surveys.second_band import SECOND_COLUMNS, SecondBand, read_second_band
from xcore.data.surveys.sensitivity import (
    euclidean_area_curve,
    flux_agreement,
    is_euclidean,
    selection_curve,
    with_typical_background,
)
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.mass_maps import MassMaps
from xcore.io.tables import read_table
from xcore.physics.cosmology import Cosmology
from xcore.physics.gas.instruments import GENERIC, INSTRUMENTS, is_curve
from xcore.physics.spectrum import Spectrum

COLUMNS = (*COUNT_COLUMNS, *FLUX_COLUMNS, *HOST_COLUMNS, *SECOND_COLUMNS, "ra", "dec", "magnitude")
_FAINTEST_MAGNITUDE = 50  # catalogues write 99 for a host that was not seen
MAX_SOURCES = 2_000_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Survey:
    """A checked survey, from `read_survey` or `read_surveys`.

    Attributes
    ----------
    rows, positions, magnitudes
        Each source's row in its file, its (ra, dec), and its host's magnitude. NaN is none.
    area_curve
        As it was given, less any overlap with a deeper survey.
    against_measured
        Whether ``area_curve`` is against measured flux.
    assumptions
        Those that it was read with: its photon index, if one was given.
    second
        A second band that was measured at each source, if any.
    least_log_lx
        The observed luminosity below which the catalogue was found to be cut.
    under_curve
        The sources that were left out because the area curve is zero at their flux.
    covers
        For each survey that gave way to this one: its name, the sources lost, and its total.
    """

    name: str
    origin: str
    spectrum: Spectrum
    fluxes: Fluxes
    hosts: Hosts
    rows: Integers
    positions: Floats
    magnitudes: Floats
    area_curve: AreaCurve
    against_measured: bool
    assumptions: Assumptions
    second: SecondBand | None = None
    least_log_lx: float = -np.inf
    under_curve: int = 0
    covers: tuple[tuple[str, int, int], ...] = ()

    def __len__(self) -> int:
        return len(self.fluxes.flux)

    def __repr__(self) -> str:
        return f"<Survey {self.name}: {len(self):,} sources, {self.area_curve.area[-1]:.4g} deg²>"

    def among(self, kept: Booleans) -> Self:
        """With only some of its sources."""
        if kept.all():
            return self
        names = ("fluxes", "hosts", "rows", "positions", "magnitudes", "second")
        parts = {name: part for name in names if (part := getattr(self, name)) is not None}
        return replace(self, **{name: part[np.flatnonzero(kept)] for name, part in parts.items()})

    def brighter_than(self, log_flux: float) -> Self:
        """As if it detected nothing of a lower true flux. Only its expected counts are of use."""
        limited = replace(self)
        vars(limited)["selection"] = self.selection.above(log_flux)
        return limited

    def assuming(self, assumptions: Assumptions) -> Self:
        """With the assumed photon index, which must agree with one that it was read with."""
        try:
            index = Assumptions.of(self.assumptions, assumptions).photon_index
        except InputError as error:
            raise InputError(f"survey {self.name!r}: {error}") from None
        if index is None or index == self.spectrum.photon_index:
            return self
        return replace(self, spectrum=replace(self.spectrum, photon_index=float(index)))

    @cached_property
    def selection(self) -> AreaCurve:
        """The area against true flux that the fits use.

        Its first node is the faintest true flux that any source may have.
        """
        return selection_curve(self.area_curve, self.fluxes, self.spectrum, self.against_measured)

    @cached_property
    def agreement(self) -> tuple[Floats, Floats] | None:
        """The `flux_agreement` that catalogue errors need with a curve of true flux."""
        if self.against_measured or self.fluxes.typical_background is None:
            return None
        return flux_agreement(self.selection, self.fluxes)

    @cached_property
    def sky_numbers(self) -> tuple[float, float]:
        """The least and most sources that published number counts would put in the catalogue."""
        places = self.hosts.z.value, self.log_lx(Cosmology())
        return plausible_numbers(self.selection, self.spectrum, *places)

    def log_lx(self, cosmology: Cosmology) -> Floats:
        """From each source's measured flux and central redshift; NaN where it has no redshift."""
        z = self.hosts.z.value
        per_luminosity = self.spectrum.flux_per_luminosity(np.nan_to_num(z, nan=1.0), cosmology)
        return np.where(np.isnan(z), np.nan, np.log10(self.fluxes.flux / per_luminosity))


def read_survey(
    sources: TableLike,
    area_curve: TableLike | None = None,
    *,
    band: tuple[float, float],
    name: str = "survey",
    photon_index: float | None = None,
    ecf: float | None = None,
    eef: float | None = None,
    columns: Mapping[str, str] | None = None,
    where: str | None = None,
    blank: Mapping[str, str] | None = None,
    scale: Mapping[str, float] | None = None,
    area_columns: Mapping[str, str] | None = None,
    area_scale: Mapping[str, float] | None = None,
    mass_maps: MassMaps | PathLike | None = None,
    area_flux: Literal["true", "measured"] | None = None,
    total_area: float | None = None,
    complete_above: float | None = None,
    arf: PathLike | None = None,
    second_band: tuple[float, float] | None = None,
    second_ecf: float | None = None,
    second_arf: PathLike | None = None,
    second_photon_index: float | None = None,
) -> Survey:
    """Read and check one survey.

    Parameters
    ----------
    sources
        A file or table of every detected AGN, with or without a redshift or mass. Normal galaxies
        may be among them.
    area_curve
        A file or table of flux (erg/cm²/s in ``band``) and area (deg²).
    band, photon_index
        The observed band of the fluxes, keV, and the power law that converts them. Unless it or
        the fit's `Assumptions` give another, Γ is 1.9.
    ecf, eef
        For counts: the flux per count rate, and the aperture's share of a source's counts.
    columns
        Our column names, and the table's for them.
    where
        The rows to keep, as ``"DET_ML > 10 and flux > 0"``. It is parsed, and never executed.
    blank, scale
        By column: the rows in which it has no value, as ``{"z": "z_flag < 0"}``, and a factor on
        it, as ``{"flux": 1e-14}``.
    area_columns, area_scale
        The same as ``columns`` and ``scale``, for the curve's ``flux`` and ``area``.
    mass_maps
        Joint maps of redshift and mass, matched by the column ``id``.
    area_flux
        Which flux the area curve is against. By default ``"true"`` for counts, as in Georgakakis
        et al. (2008), and ``"measured"`` for catalogue fluxes, as from a sensitivity map.
    total_area, complete_above
        In place of ``area_curve``, for a shallow survey: the deg² within which it detects every
        source above a flux (erg/cm²/s). The curve then follows from Euclidean counts. A deeper
        survey keeps only the sources above that flux.
    arf
        The instrument's area, for absorbed AGN: an ARF file, ``"chandra"``, ``"xmm"``,
        ``"erosita"``, or the curve that `xcore ecf` prints. By default what the table records,
        else a generic curve.
    second_band, second_ecf, second_arf, second_photon_index
        Another band that was measured at every source, in the columns ``second_counts`` and
        ``second_background``, or ``second_flux``. The shares of N_H are then fitted. Its
        instrument and photon index are the first band's unless given.

    Returns
    -------
    Survey
        For `fit_accretion`, `fit_xlf` and `fit_parametric`.

    Raises
    ------
    InputError
        Also if the sources are implausibly many or few for the area, or are listed twice.

    Examples
    --------
    >>> sources = {"flux": np.geomspace(3e-15, 3e-14, 30), "z": np.linspace(0.3, 2.5, 30)}
    >>> curve = {"flux": [1e-15, 1e-14, 1e-11], "area": [0, 0.05, 0.05]}
    >>> xcore.read_survey(sources, curve, band=(0.5, 2), name="deep")
    <Survey deep: 30 sources, 0.05 deg²>
    """
    if unknown := sorted(set(columns or ()) - set(COLUMNS)):
        raise InputError(
            f"columns: {unknown[0]!r} is not one of {', '.join(sorted(set(COLUMNS)))}."
        )
    if area_flux not in (None, "true", "measured"):
        raise InputError(f"area_flux is {area_flux!r}: choose 'true' or 'measured'.")
    spectrum, stated = Spectrum(band=band), Assumptions(photon_index=photon_index)
    table = filtered(read_table(sources, columns=columns, expect=COLUMNS), where)
    if len(table) > MAX_SOURCES:
        raise InputError(f"{table.origin}: has over {MAX_SOURCES:,} sources, which is the limit.")
    for ours in table.aliases:
        table.column(ours)
    table = scaled(blanked(table, blank or {}), scale or {})
    if column_setting(table, "band", optional=True) not in (None, tuple(spectrum.band)):
        raise InputError(f"{table.origin}: column 'band' is not {band} keV. Correct one of them.")
    if photon_index is None:
        stated = Assumptions(photon_index=column_setting(table, "photon_index"))
    arf = recorded_curve(table) or GENERIC if arf is None else arf
    spectrum, second = replace(spectrum, arf=arf_curve(arf, spectrum.band)), None
    fluxes = read_fluxes(table, ecf=ecf, eef=eef)
    if second_band is not None:
        other = _second_spectrum(second_band, second_arf, arf)
        second = read_second_band(table, spectrum, other, second_photon_index, second_ecf, eef)
    elif second_ecf or second_arf or second_photon_index or table.aliases.keys() & SECOND_COLUMNS:
        raise InputError(f"survey {name!r}: give second_band too, as two energies in keV.")
    if area_curve is not None and total_area is None and complete_above is None:
        if area_columns:
            area_curve = read_table(area_curve, columns=area_columns)
        curve = read_area_curve(area_curve, area_scale)
        check_fluxes(table, fluxes, curve)
    elif total_area is not None and area_curve is None:
        curve, area_flux = _curve_from_area(fluxes, spectrum, total_area, complete_above)
    else:
        raise InputError(
            f"survey {name!r}: give either area_curve, or total_area (and complete_above) for a "
            "curve from Euclidean counts."
        )
    magnitudes = np.broadcast_to(np.nan, len(table))
    if "magnitude" in table:
        magnitudes = table.numbers("magnitude")
        magnitudes[~((magnitudes > 0) & (magnitudes < _FAINTEST_MAGNITUDE))] = np.nan
    whole = Survey(
        name=name,
        origin=table.origin,
        spectrum=spectrum,
        fluxes=fluxes,
        hosts=read_hosts(table, mass_maps),
        rows=table.row_numbers,
        positions=optional_positions(table),
        magnitudes=magnitudes,
        area_curve=curve,
        against_measured=area_flux == "measured" or (area_flux is None and fluxes.counts is None),
        assumptions=stated,
        second=second,
    ).assuming(stated)
    refuse_repeats(table, fluxes, whole.hosts, whole.positions)
    survey = whole.among(within_curve(fluxes, curve))
    fluxes = with_typical_background(survey.fluxes, curve)
    survey = replace(survey, fluxes=fluxes, under_curve=len(whole) - len(survey))
    check_number(table, len(survey), curve, survey.sky_numbers)
    return survey


def _curve_from_area(
    fluxes: Fluxes, spectrum: Spectrum, total_area: float, complete_above: float | None
) -> tuple[AreaCurve, Literal["true", "measured"]]:
    """From Euclidean counts, or for a deeper survey flat above the flux at which it is complete."""
    if not 0 < total_area <= WHOLE_SKY:
        raise InputError(f"total_area is {total_area}: give the survey's solid angle in deg².")
    if is_euclidean(fluxes, spectrum):
        return euclidean_area_curve(fluxes, total_area, complete_above), "true"
    if complete_above is None or not 0 < complete_above <= fluxes.flux.max():
        raise InputError(
            "total_area needs Euclidean number counts, and these sources are too faint for that. "
            "Give an area_curve. Or give complete_above, the flux above which the whole area is "
            "sensitive, and only the brighter sources will be used."
        )
    return AreaCurve(np.log10(complete_above) + np.arange(2), np.full(2, total_area)), "measured"


def _second_spectrum(band: tuple[float, float], arf: PathLike | None, first: PathLike) -> Spectrum:
    """An instrument or a file serves both bands, but a curve is of one."""
    spectrum = Spectrum(band=band)
    if arf is None and isinstance(first, str) and is_curve(first) and first not in INSTRUMENTS:
        raise InputError(
            "The arf curve is of the first band alone. Give second_arf: a file, an instrument, or "
            "the curve that `xcore ecf` prints for the second band."
        )
    return replace(spectrum, arf=arf_curve(arf or first, spectrum.band))
