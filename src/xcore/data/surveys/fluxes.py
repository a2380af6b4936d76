"""What a catalogue says of each source's flux: Poisson counts, or a value with an error."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.data.counts import APETOOL, Counts, read_counts
from xcore.data.surveys.area import FLUX_UNIT, log_fluxes
from xcore.errors import InputError
from xcore.io.tables import Columns

FLUX_COLUMNS: tuple[str, ...] = ("flux", "log_flux", "flux_err")
PLAUSIBLE_FLUX = (1e-20, 1e-7)  # Sco X-1 is near the upper end
_SMALLEST_ERROR = 1e-3  # of the flux; a smaller one is taken as none
#: In errors of a faint source's flux: about 0.6 for Chandra, and 2 for XMM.
TYPICAL_BACKGROUND = 1.5
_SMOOTHING = 0.05  # the least fractional error that a grid of trial fluxes resolves
_UNDETECTED = 'To skip the rows that this band did not detect, add where = "{}".'


@dataclass(frozen=True, kw_only=True, eq=False)
class Fluxes:
    """One entry per source. Fluxes are in the survey's band, erg/cm²/s.

    Attributes
    ----------
    flux, error
        The measured flux, and its standard deviation; zero for an exact one.
    counts, background, background_ratio, counts_per_flux
        As in `xcore.data.counts.Counts`, or None for catalogue fluxes.
    typical_background
        For catalogue fluxes, the background as a flux, where the whole catalogue has shown it.
    column
        The column that messages about a source's flux name.
    """

    flux: Floats
    error: Floats
    column: str
    counts: Floats | None = None
    background: Floats | None = None
    background_ratio: Floats | None = None
    counts_per_flux: Floats | None = None
    typical_background: float | None = None

    def __getitem__(self, rows: Integers) -> Fluxes:
        arrays: dict[str, Any] = {
            name: a[rows] for name, a in vars(self).items() if isinstance(a, np.ndarray)
        }
        return replace(self, **arrays)

    @property
    def background_flux(self) -> Floats:
        """The flux that would give each source as many counts as its background does."""
        if self.background is not None and self.counts_per_flux is not None:
            return self.background / self.counts_per_flux
        if self.typical_background is not None:
            return np.full(len(self.flux), self.typical_background)
        return TYPICAL_BACKGROUND * self.error - 2 * self.flux.clip(max=0)

    @property
    def kind(self) -> str:
        if self.counts is not None:
            return "counts"
        return "flux with error" if self.error.any() else "exact flux"

    def ln_likelihood(self, rows: slice | Integers, flux: Floats) -> Floats:
        """As [source, trial ``flux``], with a measured background taken at its mean."""
        if self.counts is None or self.background is None or self.counts_per_flux is None:
            error = np.maximum(self.error[rows], _SMOOTHING * self.flux[rows])
            return -0.5 * ((flux - self.flux[rows, None]) / error[:, None]) ** 2
        mean = self.background[rows, None] + self.counts_per_flux[rows, None] * flux
        return self.counts[rows, None] * np.log(mean) - mean

    def as_counts(self, sharpest: float = _SMOOTHING) -> Fluxes:
        """With counts that give each flux and its error, which is at least ``sharpest`` of it.

        A catalogue's error grows with its flux, so a normal one would put faint sources too low.
        """
        error, background = np.maximum(self.error, sharpest * self.flux), self.background_flux
        if self.counts_per_flux is None:
            gain = (self.flux + background) / error**2
        else:
            gain = self.counts_per_flux * ((self.error + 1e-99) / (error + 1e-99)) ** 2
        counts = (gain * (self.flux + background)).clip(min=0)
        return replace(self, counts=counts, background=gain * background, counts_per_flux=gain)


def read_fluxes(table: Columns, *, ecf: float | None = None, eef: float | None = None) -> Fluxes:
    """From counts where the table has them and their background, otherwise from its fluxes."""
    counts = next((name for name in ("counts", APETOOL["counts"]) if name in table), None)
    flux = next((name for name in FLUX_COLUMNS[:2] if name in table), None)
    backgrounds = ("background", "background_counts", APETOOL["background"])
    if counts and (not flux or any(name in table for name in backgrounds)):
        return _from_counts(table, counts, ecf, eef)
    return _from_catalogue(table, flux or "flux")


def _from_counts(table: Columns, column: str, ecf: float | None, eef: float | None) -> Fluxes:
    read = read_counts(table, ecf=ecf, eef=eef)
    remedy = (
        "Every detected source needs its flux, or the normalisation is wrong: fill in the value."
    )
    fluxes = counted_fluxes(table, read, column, remedy)
    table.refuse(
        column,
        read.counts <= read.background,
        "is no more than the background",
        f"Give total counts. {_UNDETECTED.format('counts > background')}",
    )
    return fluxes


def counted_fluxes(table: Columns, read: Counts, column: str, remedy: str) -> Fluxes:
    """Of counts that must all be usable."""
    for reason, rows in read.unusable.items():
        if rows.any():
            row = table.row_numbers[rows.argmax()]
            raise InputError(f"{table.origin}: row {row} has {reason}. {remedy}")
    variance = read.counts + read.background / read.background_ratio
    return Fluxes(
        flux=(read.counts - read.background) / read.counts_per_flux,
        error=np.sqrt(variance) / read.counts_per_flux,
        column=column,
        counts=read.counts,
        background=read.background,
        background_ratio=read.background_ratio,
        counts_per_flux=read.counts_per_flux,
    )


def _from_catalogue(table: Columns, column: str) -> Fluxes:
    if column == "log_flux":
        flux = 10 ** log_fluxes(table, column).clip(max=100)
    else:
        flux = table.numbers(column, FLUX_UNIT)
    table.refuse(
        column,
        ~((flux > PLAUSIBLE_FLUX[0]) & (flux < PLAUSIBLE_FLUX[1])),
        "is blank, or fainter or brighter than any X-ray source",
        "Give erg/cm²/s, or a factor such as scale = { flux = 1e-14 }. "
        + _UNDETECTED.format(f"{column} > {-30 if column == 'log_flux' else 0}"),
    )
    if "flux_err" not in table:
        return Fluxes(flux=flux, error=np.zeros_like(flux), column=column)
    error = np.nan_to_num(table.numbers("flux_err", FLUX_UNIT), posinf=np.inf)
    remedy = "Give one standard deviation in erg/cm²/s, or leave the cell blank."
    table.refuse("flux_err", (error < 0) | (error > 2 * flux), "is implausible", remedy)
    return Fluxes(flux=flux, error=error * (error > _SMALLEST_ERROR * flux), column=column)
