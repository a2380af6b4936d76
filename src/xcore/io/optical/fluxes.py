"""Reading a catalogue's fluxes: their units, their missing values and their total."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from astropy import units

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.optical.band_columns import BAND_LABEL, Band, Translation, columns_called
from xcore.io.optical.host_redshifts import positive
from xcore.io.optical.magnitudes import (
    FAINTEST,
    TYPICAL_ROWS,
    exactly,
    label_of,
    magnitude_fluxes,
    relative_errors,
)
from xcore.io.tables import Columns
from xcore.physics.light import AB_MICROJANSKY

#: What to do about fluxes on the wrong scale.
UNIT_REMEDY = (
    "Give every band as f_ν in one unit, with its --zeropoint: 31.4 for nJy, 23.9 for µJy, 16.4 "
    "for mJy, 8.9 for Jy, or -48.6 for erg/s/cm²/Hz."
)
_MAGGY = units.zero_point_flux(10 ** (0.4 * AB_MICROJANSKY) * units.uJy)
_NOT_OBSERVED = -90.0  # EAZY's limit, which also takes in a −99 that was rescaled or is −99.999


def read_fluxes(
    table: Columns,
    bands: Sequence[Band],
    translation: Translation,
    zeropoint: float,
    magnitudes: Collection[str],
) -> tuple[Floats, Floats]:
    """Fluxes and errors as galaxy × band in the catalogue's units, both NaN where missing.

    The bands whose first column is among ``magnitudes`` are converted to those units.
    """
    flux, error = np.empty((2, len(table), len(bands)))
    for index, (name, error_name, _) in enumerate(bands):
        flux[:, index] = _column(table, name, zeropoint, name in magnitudes)
        if name in magnitudes:
            error[:, index] = flux[:, index] * relative_errors(table, error_name)
        else:
            error[:, index] = _column(table, error_name, zeropoint)
    missing = ~(np.isfinite(flux) & np.isfinite(error) & (error > 0))
    missing |= flux < np.minimum(_NOT_OBSERVED, -3 * error)
    flux[missing] = error[missing] = np.nan
    for index, band in enumerate(bands):
        error[:, index] = translation.error(band[1], flux[:, index], error[:, index])
    flux[error == 0] = error[error == 0] = np.nan
    for band, values, errors in zip(bands, flux.T, error.T, strict=True):
        _require_observable(table, band[0], values[values > 3 * errors], zeropoint)
    return flux, error


def _require_observable(table: Columns, name: str, detected: Floats, zeropoint: float) -> None:
    typical = zeropoint - 2.5 * np.log10(np.median(detected)) if detected.size else None
    if typical is not None and not 0 < typical < FAINTEST:
        raise InputError(
            f"{table.origin}: with a zero point of {zeropoint:g}, column {name!r} is typically at "
            f"AB magnitude {typical:.0f}, which would give absurd masses. {UNIT_REMEDY}"
        )


def total_over_aperture(
    table: Columns, names: Mapping[str, str], zeropoint: float, magnitudes: Collection[str]
) -> Floats:
    """The aperture correction of FAST and EAZY, TOT153 / F153; or 1 without such a column."""
    totals = {old: new[3:] for old, new in names.items() if re.fullmatch(f"TOT{BAND_LABEL}", new)}
    if not totals:
        return np.ones(len(table))
    (name, number), *others = totals.items()
    aperture = columns_called(names, f"F{number}")
    if others or len(aperture) != 1:
        raise InputError(
            f"{table.origin}: needs just one total flux TOT{number}, and one F{number}."
        )
    in_magnitudes, label = aperture[0] in magnitudes, label_of(table, name)
    total = positive(
        _column(table, name, zeropoint, label == "magnitude" if label else in_magnitudes)
    )
    ratio = total / positive(_column(table, aperture[0], zeropoint, in_magnitudes))
    known = np.isfinite(ratio)
    # Fluxes vary more than aperture corrections do. FAST++ reads this column as the correction.
    if known.sum() >= TYPICAL_ROWS and _spread(ratio[known]) > 2 * _spread(total[known]):
        raise InputError(
            f"{table.origin}: column {name!r} does not follow {aperture[0]!r}, so it looks like a "
            f"correction factor. Multiply it by {aperture[0]!r} to make it the total flux."
        )
    return ratio


def _spread(values: Floats) -> float:
    return float(np.ptp(np.percentile(np.log(values), [16, 84])))


def _column(table: Columns, name: str, zeropoint: float, magnitudes: bool = False) -> Floats:
    """A column in the catalogue's units, which must agree with any unit that it carries."""
    if magnitudes:
        return magnitude_fluxes(table, name, zeropoint)
    exact = exactly(table, name)
    if (unit := exact.unit(name)) and (problem := _unit_problem(unit, zeropoint)):
        raise InputError(f"{table.origin}: column {name!r} {problem}.")
    return exact.numbers(name)


def _unit_problem(unit: units.UnitBase, zeropoint: float) -> str | None:
    if isinstance(unit, units.MagUnit) or unit == units.mag:
        return "holds magnitudes, but its band is a flux; give both in one unit"
    if unit.physical_type == "spectral flux density wav":
        return "holds f_λ; convert it to f_ν"
    if unit.is_equivalent((units.Jy**-2, units.mgy**-2)):
        return "holds inverse variances; give errors, which are one over their square root"
    if unit.is_equivalent(units.Jy, _MAGGY):
        implied = AB_MICROJANSKY - 2.5 * np.log10(unit.to(units.uJy, equivalencies=_MAGGY))
        if abs(implied - zeropoint) > 0.01:
            return (
                f"is in {unit}, whose zero point is {implied:.2f}, not {zeropoint:g}. Give that, "
                "and put all the bands in one unit"
            )
    return None
