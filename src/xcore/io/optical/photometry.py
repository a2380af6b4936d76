"""Multi-band photometry, from a FAST or EAZY catalogue or from any table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.table import Table

from xcore.arrays import Booleans, Floats, Integers, TableLike
from xcore.errors import InputError
from xcore.io.curves import Curve
from xcore.io.files import PathLike
from xcore.io.filters import FilterLibrary
from xcore.io.identifiers import find_ids, read_ids, row_of, unique_ids
from xcore.io.optical.band_columns import (
    Band,
    Translation,
    check_bands,
    named_bands,
    numbered_bands,
)
from xcore.io.optical.fluxes import read_fluxes, total_over_aperture
from xcore.io.optical.host_redshifts import REDSHIFT_COLUMNS, host_redshifts
from xcore.io.optical.magnitudes import magnitude_columns
from xcore.io.tables import Columns, read_table
from xcore.physics.light import AB_MICROJANSKY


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
    notes: dict[str, str | float | list[str]]

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Photometry: {len(self):,} galaxies in {len(self.filters)} bands>"

    def row_of(self, galaxy: int | str) -> int:
        """The row of the galaxy with this id."""
        return row_of(galaxy, self.ids, self.catalog.origin)

    def matched(self, source: TableLike | None, names: Sequence[str]) -> tuple[Columns, Integers]:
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
    catalog: TableLike,
    *,
    zeropoint: float | None = None,
    filters: PathLike | FilterLibrary | None = None,
    bands: Sequence[Band] | None = None,
    translate: PathLike | None = None,
    redshifts: TableLike | None = None,
    columns: Mapping[str, str] | None = None,
) -> Photometry:
    """Read fluxes, errors, filters and redshifts.

    Parameters
    ----------
    catalog : path, Table, DataFrame or dict
        Fluxes are f_ν. Blank cells, −99 and errors that are not positive mean "not observed";
        a negative flux is data. Without an ``id`` column the rows are numbered from 1.
        A band whose unit is ``mag``, or whose name has "mag" in it, holds AB magnitudes.
    zeropoint : float, optional
        The AB magnitude of a flux of 1: 23.9 for µJy, 16.4 for mJy, often 25 in FAST's catalogues.
        It is required unless every band is in magnitudes.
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
        Your names for ``id``, ``z``, ``f24`` and ``e24``.

    Returns
    -------
    Photometry
        ``flux`` and ``error`` in µJy, shape (galaxies, bands), with ``ids``, ``z`` and ``filters``.

    Examples
    --------
    >>> from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp
    >>> catalog = simulate_photometry(5, xcore.SedModel(ssp=toy_ssp()), toy_filters())
    >>> bands = [(f"F{n}", f"E{n}", curve) for n, curve in enumerate(toy_filters(), 1)]
    >>> xcore.read_photometry(catalog, zeropoint=23.9, bands=bands)
    <Photometry: 5 galaxies in 10 bands>
    """
    if zeropoint is not None and not -60 <= zeropoint <= 60:
        raise InputError(
            f"zeropoint is {zeropoint}: give the AB magnitude of unit flux, such as 25."
        )
    if unknown := set(columns or {}) - {"id", "z", "f24", "e24"}:
        raise InputError(f"No column is called {unknown.pop()!r}: rename id, z, f24 or e24.")
    library = filters if isinstance(filters, FilterLibrary) else FilterLibrary(filters)
    translate = translate or (None if bands else _beside(catalog, ".translate"))
    translation = Translation.read(translate) if translate else Translation()
    named = [name for band in bands or [] for name in band[:2]] + list(translation.names)
    table = read_table(
        catalog, columns=columns, expect={"id", *REDSHIFT_COLUMNS, *map(str.lower, named)}
    )
    names = translation.of(table)
    chosen = bands or (numbered_bands(table, names) if library.path else named_bands(names))
    check_bands(table, chosen)
    curves = tuple(library[band[2]] for band in chosen)
    magnitudes = magnitude_columns(table, chosen)
    if zeropoint is None:
        _require_magnitudes(table, chosen, magnitudes)
        zeropoint = AB_MICROJANSKY
    flux, error = read_fluxes(table, chosen, translation, zeropoint, magnitudes)
    scale = total_over_aperture(table, names, zeropoint, magnitudes)[:, None]
    scale *= 10 ** (0.4 * (AB_MICROJANSKY - zeropoint))
    others = _without(table, {name for band in chosen for name in band[:2]}, names)
    ids = (
        unique_ids(others)
        if "id" in others or "id" in others.aliases
        else np.arange(len(table)) + 1
    )
    z, spectroscopic, z_from = host_redshifts(others, redshifts, _beside(catalog, ".zout"))
    notes: dict[str, str | float | list[str]] = {
        "catalog": table.origin,
        "zeropoint": zeropoint,
        "bands": [
            f"{band[0]} = {curve.name}" + " (AB magnitudes)" * (band[0] in magnitudes)
            for band, curve in zip(chosen, curves, strict=True)
        ],
        "redshifts": z_from,
        **({"translate": os.fspath(translate)} if translate else {}),
    }
    return Photometry(
        ids, z, spectroscopic, flux * scale, error * scale, scale[:, 0], curves, others, notes
    )


def _require_magnitudes(table: Columns, bands: Sequence[Band], magnitudes: set[str]) -> None:
    if fluxes := [band[0] for band in bands if band[0] not in magnitudes]:
        raise InputError(
            f"{table.origin}: column {fluxes[0]!r} holds fluxes, so give --zeropoint (in Python, "
            "zeropoint=), the AB magnitude of a flux of 1: 23.9 for µJy."
        )


def _beside(catalog: TableLike, ending: str) -> Path | None:
    if not isinstance(catalog, str | os.PathLike) or not Path(catalog).name:
        return None
    path = Path(os.fspath(catalog).removesuffix(".gz")).with_suffix(ending)
    return path if path.is_file() else None


def _without(table: Columns, fluxes: set[str], names: dict[str, str]) -> Columns:
    """The other columns, so that a z-band flux is not taken for the redshift."""
    kept = [name for name in table.names if name not in fluxes]
    known = {"id", *REDSHIFT_COLUMNS}
    renamed = {names[old].lower(): old for old in kept if names[old] != old}
    aliases = {new: old for new, old in renamed.items() if new in known}
    rest = Table([table.table[n] for n in kept], meta=table.table.meta, copy=False)
    if not kept:
        rest["row"] = np.arange(len(table)) + 1
    return Columns(rest, table.origin, {**aliases, **table.aliases})
