"""Reading a catalogue's fluxes: their units, their missing values and their total."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from astropy import units

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.optical.band_columns import Band, Translation, columns_called
from xcore.io.optical.host_redshifts import positive
from xcore.io.tables import Columns, read_table
from xcore.physics.light import AB_MICROJANSKY

_MAGGY = units.zero_point_flux(10 ** (0.4 * AB_MICROJANSKY) * units.uJy)
_NOT_OBSERVED = -90.0  # EAZY's limit, which also takes in a −99 that was rescaled or is −99.999
_TYPICAL_ROWS = 10  # fewer say nothing about what a column holds


def read_fluxes(
    table: Columns, bands: Sequence[Band], translation: Translation, zeropoint: float
) -> tuple[Floats, Floats]:
    """Fluxes and errors as galaxy × band in the catalogue's units, both NaN where missing."""
    flux, error = (
        np.column_stack([_column(table, name, zeropoint) for name in names])
        for names in ([band[0] for band in bands], [band[1] for band in bands])
    )
    missing = ~(np.isfinite(flux) & np.isfinite(error) & (error > 0))
    missing |= flux < np.minimum(_NOT_OBSERVED, -3 * error)
    flux[missing] = error[missing] = np.nan
    for index, band in enumerate(bands):
        error[:, index] = translation.error(band[1], flux[:, index], error[:, index])
    flux[error == 0] = error[error == 0] = np.nan
    measured = flux[~missing]
    # No survey's fluxes span so little; 99 is the usual magnitude of a non-detection.
    if len(flux) >= _TYPICAL_ROWS and measured.size:
        like_magnitudes = ((measured > 10) & (measured < 35)) | (abs(measured - 99) < 1)
        if like_magnitudes.mean() > 0.98:
            raise InputError(
                f"{table.origin}: nearly all its fluxes lie between 10 and 35, so they look like "
                "magnitudes. Convert them to f_ν = 10^(0.4 (zeropoint − m))."
            )
    return flux, error


def total_over_aperture(table: Columns, names: Mapping[str, str], zeropoint: float) -> Floats:
    """The aperture correction of FAST and EAZY, TOT153 / F153; or 1 without such a column."""
    totals = {old: new[3:] for old, new in names.items() if re.fullmatch(r"TOT\d+", new)}
    if not totals:
        return np.ones(len(table))
    (name, number), *others = totals.items()
    aperture = columns_called(names, f"F{number}")
    if others or len(aperture) != 1:
        raise InputError(
            f"{table.origin}: needs just one total flux TOT{number}, and one F{number}."
        )
    total = positive(_column(table, name, zeropoint))
    ratio = total / positive(_column(table, aperture[0], zeropoint))
    known = np.isfinite(ratio)
    # Fluxes vary more than aperture corrections do. FAST++ reads this column as the correction.
    if known.sum() >= _TYPICAL_ROWS and _spread(ratio[known]) > 2 * _spread(total[known]):
        raise InputError(
            f"{table.origin}: column {name!r} does not follow {aperture[0]!r}, so it looks like a "
            f"correction factor. Multiply it by {aperture[0]!r} to make it the total flux."
        )
    return ratio


def _spread(values: Floats) -> float:
    return float(np.ptp(np.percentile(np.log(values), [16, 84])))


def _column(table: Columns, name: str, zeropoint: float) -> Floats:
    """A column in the catalogue's units, which must agree with any unit that it carries."""
    exact = read_table(table, columns={name: name})
    if (unit := exact.unit(name)) and (problem := _unit_problem(unit, zeropoint)):
        raise InputError(f"{table.origin}: column {name!r} {problem}.")
    return exact.numbers(name)


def _unit_problem(unit: units.UnitBase, zeropoint: float) -> str | None:
    if isinstance(unit, units.MagUnit) or unit == units.mag:
        return "holds magnitudes; convert them to f_ν"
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
