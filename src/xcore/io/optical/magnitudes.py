"""Telling a catalogue's AB magnitudes from its fluxes, and converting them."""

import re
from collections.abc import Sequence

import numpy as np
from astropy import units

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.optical.band_columns import Band
from xcore.io.tables import Columns, read_table

#: Fewer rows say little about what a column holds.
TYPICAL_ROWS = 10
#: An AB magnitude far beyond any telescope's reach, and short of the placeholder 99.
FAINTEST = 50.0

_MAGNITUDE_NAME = re.compile("mag(?!g|e|nif)", re.IGNORECASE)  # not maggies, image or magnified
_FLUX_NAME = re.compile("flux|fnu|jy|magg", re.IGNORECASE)
_OTHER_SYSTEM = re.compile(r"vega|\bST\b|STmag|\bbol\b", re.IGNORECASE)
_LARGEST_ERROR = 9.0  # mag; catalogues write 9.99 or 99 for none


def exactly(table: Columns, name: str) -> Columns:
    """The table, in which ``name`` finds only the column with that letter case."""
    return read_table(table, columns={name: name})


def label_of(table: Columns, name: str) -> str | None:
    """What a column's unit, or else its name, says that it holds: "magnitude", "flux" or None."""
    unit = exactly(table, name).unit(name)
    if unit:
        said = isinstance(unit, units.MagUnit) or _MAGNITUDE_NAME.search(str(unit))
        return "magnitude" if said else "flux"
    if _FLUX_NAME.search(name):
        return "flux"
    return "magnitude" if _MAGNITUDE_NAME.search(name) else None


def magnitude_columns(table: Columns, bands: Sequence[Band]) -> set[str]:
    """The bands' first columns that hold magnitudes, by their units, names or values."""
    labels = {band[0]: label_of(table, band[0]) or label_of(table, band[1]) for band in bands}
    said = {name for name, label in labels.items() if label == "magnitude"}
    others = [band for band in bands if band[0] not in said]
    if not others:
        return said
    values, errors = (
        np.concatenate([exactly(table, name).numbers(name) for name in names])
        for names in ([band[0] for band in others], [band[1] for band in others])
    )
    measured = (values > -90) & (values != 0) & (abs(values - 99) > 1) & (errors > 0)
    # No survey's fluxes span so little.
    if not measured.any() or np.mean((values[measured] > 10) & (values[measured] < 35)) <= 0.98:
        return said
    unlabelled = not any(labels[band[0]] for band in others)
    many, precise = len(table) >= TYPICAL_ROWS, np.median(errors[measured]) < 0.5
    if many and unlabelled and precise and not said:
        return set(labels)
    if many or (unlabelled and precise):
        raise InputError(
            f"{table.origin}: nearly all its fluxes, as in {others[0][0]!r}, lie between 10 and "
            "35, so they look like magnitudes. Give AB magnitudes the unit mag or a name with "
            "'mag' in it, and fluxes a unit or a name with 'flux' in it."
        )
    return said


def magnitude_fluxes(table: Columns, name: str, zeropoint: float) -> Floats:
    """A column of AB magnitudes as f_ν, with NaN for the likes of 0, 99 and −99."""
    values = _magnitudes(table, name)
    negative = values[(values < 0) & (values > -FAINTEST)]
    # One value throughout is a placeholder, such as −1.
    if len(negative) > len(values) / 2 and np.ptp(negative) > 0:
        raise InputError(
            f"{table.origin}: column {name!r} is mostly negative, as absolute magnitudes are. "
            "Give apparent AB magnitudes."
        )
    return 10 ** (0.4 * (zeropoint - np.where((values > 0) & (values < FAINTEST), values, np.nan)))


def relative_errors(table: Columns, name: str) -> Floats:
    """A column of errors in magnitudes, as shares of the flux."""
    if exactly(table, name).unit(name) and label_of(table, name) == "flux":
        raise InputError(
            f"{table.origin}: column {name!r} is a flux, but its band is in magnitudes. Give the "
            "value and its error in one unit."
        )
    errors = _magnitudes(table, name)
    return 0.4 * np.log(10) * np.where(errors < _LARGEST_ERROR, errors, np.nan)


def _magnitudes(table: Columns, name: str) -> Floats:
    exact = exactly(table, name)
    unit = exact.unit(name)
    other_zero = isinstance(unit, units.MagUnit) and unit not in (units.ABmag, units.mag())
    if other_zero or _OTHER_SYSTEM.search(f"{name} {unit}"):
        raise InputError(
            f"{table.origin}: column {name!r} holds magnitudes that are not AB. Convert them to "
            "AB, or to f_ν."
        )
    return exact.numbers(name) * (1e-3 if unit == units.mmag else 1)
