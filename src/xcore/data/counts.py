"""The aperture-photometry columns of a table, read and checked."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.data.areas import arf_curve
from xcore.errors import InputError
from xcore.io.formats.cells import BLANKS
from xcore.io.tables import Columns
from xcore.physics.spectrum import Spectrum

MAX_COUNTS = 10_000_000
#: What eSASS apetool calls our columns.
APETOOL = {"counts": "ape_cts", "background": "ape_bkg", "exposure": "ape_exp", "eef": "ape_eef"}
#: Names to hand to `read_table` as `expect`.
COUNT_COLUMNS: tuple[str, ...] = (
    *APETOOL,
    *APETOOL.values(),
    "background_counts",
    "background_ratio",
    "ecf",
)
#: The metadata that say what `ecf` was worked out for, and their FITS keywords.
SPECTRUM_KEYWORDS: dict[str, str] = {"band": "band", "photon_index": "phoindex"}
_ARF_KEYWORD = "arfcurve"

_ECF_RANGE = (1e-15, 1e-7)  # wider than from the largest planned telescope to the smallest flown
_ENERGY = r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_BAND = re.compile(rf"{_ENERGY}(?:\s*keV)?(?:[-–—−,;:\s]+|\s*to\s*){_ENERGY}\s*(k?eV)?\.?", re.I)
_MEANING = {
    "ecf": "the observed-band flux per count rate, in erg/cm² per count",
    "eef": "the fraction of a source's counts inside the aperture",
}


@dataclass(frozen=True, eq=False)
class Counts:
    """One entry per table row, NaN where the table has no value.

    Attributes
    ----------
    background, background_ratio
        The expected background counts. Where they were measured, C counts in a region r times
        as large, these are the posterior mean (C + ½) / r and r; otherwise r is infinite.
    counts_per_rate, counts_per_flux
        exposure × eef, and that over ecf.
    unusable
        Rows that cannot enter a fit, by reason.
    """

    counts: Floats
    background: Floats
    background_ratio: Floats
    counts_per_rate: Floats
    counts_per_flux: Floats
    unusable: dict[str, Booleans]


def read_counts(
    table: Columns,
    *,
    ecf: float | None = None,
    eef: float | None = None,
    skip: Booleans | None = None,
) -> Counts:
    """Read counts, background, exposure, ``ecf`` and ``eef``. Rows in ``skip`` are not checked.

    ``ecf`` and ``eef`` come from the arguments, else from columns, else from the metadata.
    """
    known = {ours: theirs for ours, theirs in APETOOL.items() if theirs in table}
    known = {ours: theirs for ours, theirs in known.items() if ours not in table}
    table = replace(table, aliases={**known, **table.aliases})
    counts = _whole_counts(table, "counts", skip)
    exposure = _amount(table, "exposure", skip, "s")
    unusable = {"blank counts": np.isnan(counts), "blank exposure": np.isnan(exposure)}
    unusable["zero exposure"] = exposure == 0
    skip = exposure == 0 if skip is None else skip | (exposure == 0)
    background, ratio = _background(table, skip)
    unusable["blank background"] = np.isnan(background)
    factors = {
        name: conversion_factor(table, name, given, skip)
        for name, given in [("ecf", ecf), ("eef", eef)]
    }
    for name, values in factors.items():
        unusable[f"blank or zero {name}"] = np.broadcast_to(np.isnan(values), len(table))
    _check_background_level(table, counts, background, ratio)
    exposure *= factors["eef"]
    return Counts(counts, background, ratio, exposure, exposure / factors["ecf"], unusable)


def recorded_spectrum(table: Columns, **given: Any) -> dict[str, Any]:
    """``band``, ``photon_index`` and ``arf``: as ``given``, else from the table, else left out."""
    found = {}
    for name, keyword in SPECTRUM_KEYWORDS.items():
        if given.get(name) is not None:
            found[name] = _setting(table, name, given[name])
            continue
        recorded = (table.meta(name), table.meta(keyword))
        values = {_setting(table, name, value) for value in recorded if value is not None}
        if (listed := column_setting(table, name, optional=bool(values))) is not None:
            values.add(listed)
        if len(values) > 1:
            raise InputError(
                f"{table.origin}: gives {name} as both {min(values)} and {max(values)}. Remove "
                f"one, or {_remedy(name)}."
            )
        if values:
            found[name] = values.pop()
    if (arf := given.get("arf")) is not None:
        found["arf"] = arf_curve(arf, Spectrum(**found).band)
    elif (arf := recorded_curve(table)) is not None:
        found["arf"] = arf
    return found


def recorded_curve(table: Columns) -> str | None:
    """The instrument's area that the metadata hold, as `Spectrum.arf` takes it."""
    return None if (arf := table.meta(_ARF_KEYWORD)) is None else str(arf).strip()


def column_setting(table: Columns, name: str, *, optional: bool = False) -> Any:
    """The one ``band`` or ``photon_index`` that a column of that name holds, or None.

    With ``optional``, a column with no such value, as one of optical bands, is passed over.
    """
    column = next((key for key in (name, SPECTRUM_KEYWORDS[name]) if key in table), None)
    if column is None:
        return None
    cells = table.text(column)
    if cells.ndim > 1:
        cells = np.array([",".join(row).strip(",") for row in cells])
    distinct, rows = np.unique(cells, return_inverse=True)
    values = [_parsed(name, f"{cell} {table.unit(column) or ''}") for cell in distinct.tolist()]
    filled, unread = ~np.isin(cells, [*BLANKS, "nan"]), np.array([v is None for v in values])[rows]
    if not filled.any() or (optional and unread.all()):
        return None
    remedy = (
        f"Give one {name} for the whole table: split it, rename the column, or {_remedy(name)}."
    )
    table.refuse(column, filled & unread, f"is not a {name}", remedy)
    first = values[rows[filled.argmax()]]
    table.refuse(column, filled & np.array([v != first for v in values])[rows], "varies", remedy)
    return first


def spectrum_keywords(spectrum: dict[str, Any]) -> dict[str, Any]:
    """Metadata that `recorded_spectrum` reads back, in a form that a FITS header can hold."""
    keywords = SPECTRUM_KEYWORDS | {"arf": _ARF_KEYWORD}
    return {
        keywords[name].upper(): ",".join(map(str, value)) if name == "band" else value
        for name, value in spectrum.items()
    }


def _setting(table: Columns, name: str, value: Any) -> Any:
    if (parsed := _parsed(name, value)) is None:
        raise InputError(
            f"{table.origin}: cannot use {name} = {value!r}; correct it, or {_remedy(name)}."
        )
    return parsed


def _remedy(name: str) -> str:
    example = "0.5,2" if name == "band" else "1.9"
    return f"give --{name.replace('_', '-')}, as {example} ({name} in Python or a survey's TOML)"


def _parsed(name: str, value: Any) -> Any:
    """A band as two energies in keV, or a photon index; None if ``value`` is not one."""
    try:
        if name != "band":
            return float(value) if np.isfinite(float(value)) else None
        if hasattr(value, "to_value"):
            value = value.to_value("keV")
        if not isinstance(value, str):
            low, high = map(float, value)
            return low, high
    except TypeError, ValueError:
        return None
    if not (match := _BAND.fullmatch(re.sub(r"[][()'\"]", " ", value).strip())):
        return None
    per_kev = 1000 if (match[3] or "").lower() == "ev" else 1
    return float(match[1]) / per_kev, float(match[2]) / per_kev


def _amount(table: Columns, name: str, skip: Booleans | None, unit: str | None = None) -> Floats:
    values = table.numbers(name, unit)
    if skip is not None:
        values[skip] = np.nan
    remedy = "Leave the cell blank, or write -99, where there is no value."
    if name == "counts":
        remedy = f"Give total counts, without subtracting the background. {remedy}"
    table.refuse(name, values < 0, "is negative", remedy)
    table.refuse(name, np.isinf(values), "is infinite", remedy)
    return values


def _whole_counts(table: Columns, name: str, skip: Booleans | None) -> Floats:
    values = _amount(table, name, skip)
    whole = np.rint(values)
    table.refuse(
        name,
        np.abs(values - whole) > 1e-6,
        "is not a whole number",
        "Counts must be Poisson: sum whole pixels of an image that was not resampled, smoothed "
        "or background-subtracted.",
    )
    remedy = "Leave such bright sources out."
    table.refuse(name, whole > MAX_COUNTS, f"is over the limit of {MAX_COUNTS:,}", remedy)
    return whole


def _background(table: Columns, skip: Booleans) -> tuple[Floats, Floats]:
    measured = "background_counts" in table or "background_ratio" in table
    if "background" in table.aliases or not measured:
        _refuse_density(table, "background")
        return _amount(table, "background", skip), np.full(len(table), np.inf)
    if "background" in table and not ("background_counts" in table and "background_ratio" in table):
        raise InputError(
            f"{table.origin}: has only one of 'background_counts' and 'background_ratio'. Add the "
            "other, or remove it so that 'background' is taken as known."
        )
    ratio = _amount(table, "background_ratio", skip)
    ratio[ratio == 0] = np.nan
    return (_whole_counts(table, "background_counts", skip) + 0.5) / ratio, ratio


def _refuse_density(table: Columns, name: str) -> None:
    unit = table.unit(name)
    if any(power < 0 for power in getattr(unit, "powers", ())):
        raise InputError(
            f"{table.origin}: column {table.find(name)!r} is in {unit}. Give the counts expected "
            "in the whole aperture over the whole exposure."
        )


def conversion_factor(table: Columns, name: str, given: float | None, skip: Booleans) -> Floats:
    """``ecf`` or ``eef``, for each row or as one value."""
    if given is None and (name in table or name in table.aliases):
        values = _amount(table, name, skip)
        values[values == 0] = np.nan
        table.refuse(name, *_implausible(name, values))
        return values
    given = table.meta(name) if given is None else given
    if given is None:
        raise InputError(
            f"{table.origin}: has no column {name!r}, {_MEANING[name]}. It has no default: add the "
            f"column or table metadata, or give --{name} (in Python, {name}=)."
        )
    try:
        value = np.array([float(given)])
    except TypeError, ValueError:
        value = np.array([np.nan])
    bad, problem, remedy = _implausible(name, value)
    if bad[0] or not value[0] > 0:
        raise InputError(f"{table.origin}: {name} = {given} {problem}. {remedy}")
    return value


def _implausible(name: str, values: Floats) -> tuple[Booleans, str, str]:
    if name == "eef":
        return values > 1, "is not between 0 and 1", "Give a fraction (0.7), not a percentage."
    remedy = f"Give {_MEANING[name]}, such as 6.5e-12."
    if np.any(values > 1e7):
        remedy += " This looks like counts per unit flux: take its reciprocal."
    return (values < _ECF_RANGE[0]) | (values > _ECF_RANGE[1]), "is implausible", remedy


def _check_background_level(
    table: Columns, counts: Floats, background: Floats, ratio: Floats
) -> None:
    """Sources only add counts, so far fewer counts than background means the latter is wrong."""
    rows = slice(None, None, 1 + len(counts) // 100_000)
    usable = np.isfinite(counts[rows] + background[rows])
    counts, background, ratio = (column[rows][usable] for column in (counts, background, ratio))
    expected = np.maximum(background - 0.5 / ratio, 0).sum()  # without the prior's half count
    variance = background * (1 + 1 / ratio)
    seen = np.minimum(counts, background + 5 * np.sqrt(variance) + 5).sum()  # bright sources aside
    if expected - seen > max(6 * np.sqrt(variance.sum()), 0.2 * expected):
        raise InputError(
            f"{table.origin}: the background predicts {expected:,.0f} counts where the apertures "
            f"hold {seen:,.0f}. 'counts' must include the background, 'background' must be for the "
            "aperture alone, and 'background_ratio' is the background region over the aperture."
        )
