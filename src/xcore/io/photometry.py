"""Multi-band photometry, from a FAST or EAZY catalogue or from any table."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.table import Table

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.io.curves import Curve, reading, text_lines
from xcore.io.files import PathLike
from xcore.io.filters import FilterLibrary
from xcore.io.host_redshifts import REDSHIFT_COLUMNS, host_redshifts, positive
from xcore.io.identifiers import find_ids, read_ids, unique_ids
from xcore.io.tables import Columns, read_table
from xcore.physics.light import AB_MICROJANSKY

MIN_BANDS, MAX_BANDS = 3, 128
#: A flux column, its error column, and a filter's number, sedpy name or curve.
Band = tuple[str, str, int | str | Curve]

_NOT_BANDS = re.compile("|".join([*REDSHIFT_COLUMNS, "ra", "dec", "f24", "log_.*"]), re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class Photometry:
    """What `read_photometry` found in a catalogue.

    Attributes
    ----------
    ids, z, spectroscopic : ndarray, shape (galaxies,)
        ``z`` is NaN where unknown.
    flux, error : ndarray, shape (galaxies, bands)
        f_ν in µJy, both NaN where a band is missing.
    scale : ndarray, shape (galaxies,)
        µJy per unit of the catalogue, with any correction to total flux.
    filters : tuple of Curve
    catalog : Columns
        The table as it was read.
    notes : dict
        Where the bands, the redshifts and the flux scale came from.
    """

    ids: np.ndarray
    z: Floats
    spectroscopic: Booleans
    flux: Floats
    error: Floats
    scale: Floats
    filters: tuple[Curve, ...]
    catalog: Columns
    notes: dict[str, Any]

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Photometry: {len(self):,} galaxies in {len(self.filters)} bands>"

    def row_of(self, galaxy: int | str) -> int:
        """The row of the galaxy with this id."""
        row = int(find_ids(np.array([galaxy]), self.ids)[0])
        if row < 0:
            raise InputError(f"{self.catalog.origin}: no galaxy has the id {galaxy}.")
        return row

    def matched(self, source: Any, names: Sequence[str]) -> tuple[Columns, Integers]:
        """A table with the columns ``names``, and each galaxy's row in it by id, or −1.

        A ``source`` of None stands for the catalogue itself.
        """
        if source is None:
            return self.catalog, np.arange(len(self))
        aliases = {ours: yours for ours, yours in self.catalog.aliases.items() if ours in names}
        table = read_table(source, columns=aliases, expect=("id", *names))
        rows = find_ids(read_ids(self.catalog), unique_ids(table))
        if (rows < 0).all():
            raise InputError(f"{table.origin}: shares no id with {self.catalog.origin}.")
        return table, rows


def read_photometry(
    catalog: Any,
    *,
    zeropoint: float,
    filters: PathLike | FilterLibrary | None = None,
    bands: Sequence[Band] | None = None,
    translate: PathLike | None = None,
    redshifts: Any = None,
    columns: Mapping[str, str] | None = None,
) -> Photometry:
    """Read fluxes, errors, filters and redshifts.

    Parameters
    ----------
    catalog : path, Table, DataFrame or dict
        Fluxes are f_ν. Blank cells, −99 and errors that are not positive mean "not observed";
        a negative flux is data. Without an ``id`` column the rows are numbered from 1.
    zeropoint : float
        The AB magnitude of a flux of 1: 23.9 for µJy, 16.4 for mJy, often 25 in FAST's catalogues.
    filters : path, optional
        An EAZY filter file, for filters given by number. Names are looked up in sedpy.
    bands : sequence of (flux column, error column, filter), optional
        By default the pairs ``F153 E153``, or without a filter file ``sdss_r0 sdss_r0_err``.
    translate : path, optional
        FAST's or EAZY's file of new column names. By default the ``.translate`` beside the
        catalogue, if there is one.
    redshifts : path or table, optional
        Matched by id, for rows without a spectroscopic redshift. By default the catalogue's own
        redshifts, and then the ``.zout`` beside it, if there is one.
    columns : mapping, optional
        Your names for ``id`` and ``z``.
    """
    if not -60 <= zeropoint <= 60:
        raise InputError(
            f"zeropoint is {zeropoint}: give the AB magnitude of unit flux, such as 25."
        )
    if unknown := set(columns or {}) - {"id", "z", "f24", "e24"}:
        raise InputError(f"No column is called {unknown.pop()!r}: rename id, z, f24 or e24.")
    library = filters if isinstance(filters, FilterLibrary) else FilterLibrary(filters)
    translate = translate or (None if bands else _beside(catalog, ".translate"))
    renamed, factors = _read_translate(translate) if translate else ({}, {})
    named = [name for band in bands or [] for name in band[:2]] + list(renamed)
    table = read_table(
        catalog, columns=columns, expect={"id", *REDSHIFT_COLUMNS, *map(str.lower, named)}
    )
    names = {name: renamed.get(name, name) for name in table.table.colnames}
    chosen = list(bands or (_numbered(table, names) if library.path else _named(table, names)))
    _check_bands(table, chosen)
    curves = tuple(library[band[2]] for band in chosen)
    flux, error = _read_fluxes(table, chosen, zeropoint)
    scale = _to_total(table, names, zeropoint)[:, None] * 10 ** (0.4 * (AB_MICROJANSKY - zeropoint))
    error *= [factors.get(band[1], 1.0) for band in chosen]
    others = _without(table, {name for band in chosen for name in band[:2]}, names)
    ids = (
        unique_ids(others)
        if "id" in others or "id" in others.aliases
        else np.arange(len(table)) + 1
    )
    z, spectroscopic, z_from = host_redshifts(others, redshifts, _beside(catalog, ".zout"))
    notes = {
        "catalog": table.origin,
        "zeropoint": zeropoint,
        "bands": [f"{band[0]} = {curve.name}" for band, curve in zip(chosen, curves, strict=True)],
        "redshifts": z_from,
    }
    return Photometry(
        ids, z, spectroscopic, flux * scale, error * scale, scale[:, 0], curves, others, notes
    )


def _beside(catalog: Any, ending: str) -> Path | None:
    if not isinstance(catalog, str | os.PathLike) or not Path(catalog).name:
        return None
    path = Path(os.fspath(catalog).removesuffix(".gz")).with_suffix(ending)
    return path if path.is_file() else None


def _read_translate(path: PathLike) -> tuple[dict[str, str], dict[str, float]]:
    """Each column's new name, and EAZY's optional factor on an error column."""
    with reading(path, "a translate file"):
        rows = [words for line in text_lines(path) if (words := line.partition("#")[0].split())]
        for words in rows:
            if len(words) not in (2, 3) or not all(float(word) > 0 for word in words[2:]):
                raise ValueError(f"{' '.join(words)!r} is not a column's name and its new name")
        return {w[0]: w[1] for w in rows}, {w[0]: float(w[2]) for w in rows if w[2:]}


def _columns_called(names: dict[str, str], new_name: str) -> list[str]:
    return [old for old, new in names.items() if new == new_name]


def _numbered(table: Columns, names: dict[str, str]) -> list[Band]:
    """The pairs F153 E153, after translation. Several may share a filter."""
    capitals = any(re.fullmatch(r"F\d+", new) for new in names.values())
    mips = {table.aliases.get(name, name) for name in ("f24", "e24")}
    names = {old: new if capitals else new.upper() for old, new in names.items() if old not in mips}
    bands: list[Band] = []
    for number in dict.fromkeys(n[1:] for n in names.values() if re.fullmatch(r"[FE]\d+", n)):
        fluxes, errors = _columns_called(names, f"F{number}"), _columns_called(names, f"E{number}")
        if len(fluxes) != len(errors):
            raise InputError(
                f"{table.origin}: F{number} and E{number} must come as a pair, but it has only "
                f"{', '.join(fluxes + errors)}. Add the other, or correct the translate file."
            )
        bands += [(flux, error, int(number)) for flux, error in zip(fluxes, errors, strict=True)]
    return bands


def _named(table: Columns, names: dict[str, str]) -> list[Band]:
    """The pairs sdss_r0 sdss_r0_err."""
    return [
        (old, errors[0], new)
        for old, new in names.items()
        if (errors := _columns_called(names, f"{new}_err") + _columns_called(names, f"{new}_ERR"))
        and not _NOT_BANDS.fullmatch(new)
    ]


def _check_bands(table: Columns, bands: list[Band]) -> None:
    used = [name for band in bands for name in band[:2]]
    for name in used:
        if name not in table.table.colnames:
            known = ", ".join(table.table.colnames[:60])
            raise InputError(f"{table.origin}: has no column {name!r}. Its columns are {known}.")
        if used.count(name) > 1:
            raise InputError(f"{table.origin}: column {name!r} is given twice; use it once.")
    if not MIN_BANDS <= len(bands) <= MAX_BANDS:
        raise InputError(
            f"{table.origin}: has {len(bands)} bands, and a fit needs {MIN_BANDS} to {MAX_BANDS}. "
            "With an EAZY filter file (--filters), name the columns F153 and E153 or give "
            "--translate; with sedpy, name them sdss_r0 and sdss_r0_err; or list them with "
            "--band FLUX,ERROR,FILTER."
        )


def _fluxes(table: Columns, name: str, zeropoint: float) -> Floats:
    """A column in the catalogue's units, which must agree with any unit that it carries."""
    exact = Columns(table.table, table.origin, {name: name})
    unit = exact.unit(name)
    if exact.column(name).ndim > 1:
        raise InputError(f"{table.origin}: column {name!r} has several values a row; keep one.")
    if isinstance(unit, units.MagUnit) or unit == units.mag:
        raise InputError(f"{table.origin}: column {name!r} holds magnitudes; convert them to f_ν.")
    if unit is not None and unit.physical_type == "spectral flux density wav":
        raise InputError(f"{table.origin}: column {name!r} holds f_λ; convert it to f_ν.")
    if unit is not None and unit.is_equivalent(units.Jy):
        implied = AB_MICROJANSKY - 2.5 * np.log10(unit.to(units.uJy))
        if abs(implied - zeropoint) > 0.01:
            raise InputError(
                f"{table.origin}: column {name!r} is in {unit}, whose zero point is {implied:.2f}, "
                f"not {zeropoint:g}. Give that, and put all the bands in one unit."
            )
    return exact.numbers(name)


def _read_fluxes(table: Columns, bands: list[Band], zeropoint: float) -> tuple[Floats, Floats]:
    flux, error = (
        np.column_stack([_fluxes(table, name, zeropoint) for name in names])
        for names in ([band[0] for band in bands], [band[1] for band in bands])
    )
    missing = ~(np.isfinite(flux) & np.isfinite(error) & (error > 0))
    flux[missing] = error[missing] = np.nan
    measured = flux[~missing]
    # No survey's fluxes span so little; 99 is the usual magnitude of a non-detection.
    if len(flux) >= 10 and measured.size:
        like_magnitudes = ((measured > 10) & (measured < 35)) | (abs(measured - 99) < 1)
        if like_magnitudes.mean() > 0.98:
            raise InputError(
                f"{table.origin}: nearly all its fluxes lie between 10 and 35, so they look like "
                "magnitudes. Convert them to f_ν = 10^(0.4 (zeropoint − m))."
            )
    return flux, error


def _to_total(table: Columns, names: dict[str, str], zeropoint: float) -> Floats:
    """FAST's aperture correction: every band is scaled by TOT153 / F153."""
    totals = {old: new[3:] for old, new in names.items() if re.fullmatch(r"TOT\d+", new)}
    if not totals:
        return np.ones(len(table))
    (total, number), *others = totals.items()
    aperture = _columns_called(names, f"F{number}")
    if others or len(aperture) != 1:
        raise InputError(
            f"{table.origin}: needs just one total flux TOT{number}, and one F{number}."
        )
    inside = positive(_fluxes(table, aperture[0], zeropoint))
    return positive(_fluxes(table, total, zeropoint)) / inside


def _without(table: Columns, fluxes: set[str], names: dict[str, str]) -> Columns:
    """The other columns, so that a z-band flux is not taken for the redshift."""
    kept = [name for name in table.table.colnames if name not in fluxes]
    known = {"id", *REDSHIFT_COLUMNS}
    aliases = {names[old]: old for old in kept if names[old] != old and names[old] in known}
    rest = Table([table.table[n] for n in kept], meta=table.table.meta, copy=False)
    if not kept:
        rest["row"] = np.arange(len(table)) + 1
    return Columns(rest, table.origin, {**aliases, **table.aliases})
