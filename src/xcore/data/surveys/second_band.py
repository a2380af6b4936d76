"""A second band, measured at each of a survey's sources whether or not it detects them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr

from xcore.arrays import Floats, Integers
from xcore.data.counts import COUNT_COLUMNS, read_counts
from xcore.data.surveys.area import FLUX_UNIT
from xcore.data.surveys.fluxes import PLAUSIBLE_FLUX, Fluxes, counted_fluxes
from xcore.errors import InputError
from xcore.io.tables import Columns
from xcore.physics.spectrum import Spectrum

_COUNTS = ("counts", "background", "background_counts", "background_ratio", "ecf")
_SHARED = ("exposure", "eef")  # the first band's serve if the second has none
SECOND_COLUMNS: tuple[str, ...] = tuple(
    f"second_{n}" for n in (*_COUNTS, *_SHARED, "flux", "flux_err", "flux_limit")
)
_LIMIT_SIGMAS = 3.0
_MOST_BLANK = 0.01  # of the sources; so few cannot move the obscured share by more
_WHY = "Faint ones left blank would bias N_H"


@dataclass(frozen=True, eq=False)
class SecondBand:
    """Its ``fluxes``. Where ``limits`` is not NaN, the measured flux was only under that."""

    stated: Spectrum
    own_index: bool
    fluxes: Fluxes
    limits: Floats

    def __getitem__(self, rows: Integers) -> SecondBand:
        return replace(self, fluxes=self.fluxes[rows], limits=self.limits[rows])

    def spectrum(self, first: Spectrum) -> Spectrum:
        """With the ``first`` band's photon index, unless it was given its own."""
        return (
            self.stated if self.own_index else replace(self.stated, photon_index=first.photon_index)
        )

    def ln_likelihood(self, rows: Integers, flux: Floats) -> Floats:
        """Of some sources, at each ``flux`` [source, trial]."""
        values, limits = self.fluxes.as_counts().ln_likelihood(rows, flux), self.limits[rows]
        under = np.isfinite(limits)
        values[under] = log_ndtr(_LIMIT_SIGMAS * (1 - flux[under] / limits[under, None]))
        return values


def read_second_band(
    table: Columns,
    first: Spectrum,
    spectrum: Spectrum,
    photon_index: float | None,
    ecf: float | None,
    eef: float | None,
) -> SecondBand:
    """From the columns ``second_counts`` and so on, or else ``second_flux``."""
    if max(first.band[0], spectrum.band[0]) < min(first.band[1], spectrum.band[1]):
        raise InputError(
            f"second_band is {list(spectrum.band)}, which overlaps {list(first.band)} keV and so "
            "shares its photons. Give a band that is wholly softer or harder."
        )
    if own_index := photon_index is not None:
        spectrum = replace(spectrum, photon_index=photon_index)
    if "second_counts" in table:
        fluxes = _from_counts(table, ecf, eef)
        return SecondBand(spectrum, own_index, fluxes, np.full(len(table), np.nan))
    if "second_flux" not in table:
        raise InputError(
            f"{table.origin}: second_band needs a column 'second_counts' or 'second_flux'. Add it, "
            'or name yours with columns = { second_flux = "NAME" }.'
        )
    return SecondBand(spectrum, own_index, *_from_catalogue(table))


def _from_counts(table: Columns, ecf: float | None, eef: float | None) -> Fluxes:
    if ecf is None and "second_ecf" not in table:
        raise InputError(
            f"{table.origin}: 'second_counts' needs that band's own flux per count rate. Give "
            "second_ecf, as a column or beside second_band."
        )
    # The first band's columns must not stand in for those that the second lacks.
    names = {name: table.find(f"second_{name}") or f"second_{name}" for name in COUNT_COLUMNS}
    for name in (name for name in _SHARED if f"second_{name}" not in table):
        names[name] = table.find(name) or table.find(f"ape_{name[:3]}") or name
    kept = table.table[list({found for found in names.values() if found in table.names})]
    aliases = {ours: theirs for ours, theirs in names.items() if theirs in kept.colnames}
    if not aliases.keys() & {"background", "background_counts"}:
        table.column("second_background")
    read = read_counts(
        replace(table, table=kept, aliases=aliases),
        ecf=ecf,
        eef=None if "second_eef" in table else eef,
    )
    remedy = f"{_WHY}: measure the second band at every source"
    return counted_fluxes(table, read, "second_counts", f"{remedy}.")


def _from_catalogue(table: Columns) -> tuple[Fluxes, Floats]:
    flux, error, limits = (
        table.numbers(name, FLUX_UNIT) if name in table else np.full(len(table), np.nan)
        for name in SECOND_COLUMNS[-3:]
    )
    measured, faintest, brightest = np.isfinite(flux), *PLAUSIBLE_FLUX
    blank = ~measured & ~((limits > faintest) & (limits < brightest))
    limits[blank] = brightest  # which says nothing
    table.refuse(
        "second_flux",
        blank & (blank.mean() > _MOST_BLANK),
        "is blank",
        f"{_WHY}: give the flux with its error, or a 3σ 'second_flux_limit' in erg/cm²/s.",
    )
    flux, error = np.where(measured, flux, limits), np.nan_to_num(error * measured, posinf=np.inf)
    table.refuse(
        "second_flux",
        (flux > brightest) | (flux + 5 * error < faintest),
        "is fainter or brighter than any X-ray source",
        "Give erg/cm²/s. A flux of zero or less needs its 'second_flux_err'.",
    )
    remedy = "Give one standard deviation in erg/cm²/s."
    table.refuse("second_flux_err", (error < 0) | (error > brightest), "is implausible", remedy)
    return Fluxes(flux=flux, error=error, column="second_flux"), np.where(measured, np.nan, limits)
