"""Several bands or observations of one catalogue, as tables that the fits can join."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats, TableLike
from xcore.errors import InputError
from xcore.imaging.columns import joined
from xcore.imaging.counts.blanks import Blanks
from xcore.imaging.counts.extraction import extract
from xcore.imaging.counts.occasions import Occasion, by_occasion, spectrum_of
from xcore.imaging.counts.overlaps import Unread
from xcore.imaging.counts.photometry import Request, radius_columns, ring_radii
from xcore.imaging.counts.tiles import over_fields
from xcore.imaging.field import Field
from xcore.io.sky import POSITION_NAMES, read_positions
from xcore.io.tables import Columns, read_table


def extract_bands(catalog: TableLike, fields: Sequence[Field], **given: object) -> dict[str, Table]:
    """`extract` for each band and observation, with the same blank positions in all.

    Parameters
    ----------
    catalog
        As for `extract`.
    fields
        Each has its ``band`` and its ``ecf``, and may have an ``arf`` and an ``observation``.
        Those of one band and observation are tiles of one table.
    **given
        The options of `extract`.

    Returns
    -------
    dict
        The tables in the fields' order, under names such as ``"0.5-2keV"`` and
        ``"2019_0.5-2keV"``. `read_galaxies` takes the list of them. A galaxy has the same ``field``
        in each, and the same ``id``, which is its row from 0 if the catalogue has none.

    Examples
    --------
    >>> from xcore.simulate.images import Pointing
    >>> soft = Pointing(size=128).observe(seed=1).field(band=(0.5, 2))
    >>> hard = Pointing(size=128, ecf=2e-11).observe(seed=2).field(band=(2, 7))
    >>> list(xcore.extract_bands({"ra": [150.0], "dec": [2.0]}, [soft, hard]))
    ['0.5-2keV', '2-7keV']
    """
    options: dict[str, Any] = given
    table = read_table(catalog, columns=options.pop("columns", None), expect=POSITION_NAMES)
    groups = by_occasion(fields, table, options.get("band"))
    if len(groups) == 1:
        return {next(iter(groups)).label: extract(table, fields, **options)}
    _check(groups, table, options)
    table = _joinable(table, tiled=len(fields) > len(groups))
    if options.get("blanks") != 0 and options.get("shift") is None:
        options["blank_distance"] = _widest_rings(table, fields, options)
    progress, done, tables = options.pop("progress", None), 0, {}
    for occasion, own in groups.items():
        step = progress and (lambda count, _, done=done: progress(done + count, len(fields)))
        tables[occasion.label] = extract(table, own, progress=step, **options)
        done += len(own)
    if "field" not in table:
        _share_fields(list(tables.values()))
    return tables


def _check(groups: dict[Occasion, list[Field]], catalog: Columns, options: dict[str, Any]) -> None:
    """Refuse, before any work, what can be right for only one of the tables."""
    given = {name: options.get(name) for name in ("band", "photon_index", "arf")}
    for occasion, fields in groups.items():
        if occasion.band is None:
            raise InputError("Give --band, which the fits need in order to join observations.")
        spectrum_of(occasion, fields, catalog, given)
    for one, other in combinations(groups, 2):
        for name in ["image", "background", *["ecf"] * (one.band != other.band)]:
            ours, theirs = ({_identity(f, name) for f in groups[each]} for each in (one, other))
            if (ours & theirs) - ({None} if name == "background" else set()):
                raise InputError(
                    f"{one.label} and {other.label} have the same {name}. Give each its own "
                    f"--{name}, in the order of the images."
                )


def _identity(field: Field, name: str) -> Any:
    value = getattr(field, name)
    if isinstance(value, str | os.PathLike):
        return os.path.realpath(value)
    return value if value is None or name == "ecf" else id(value)


def _joinable(catalog: Columns, *, tiled: bool) -> Columns:
    """With an ``id``; and without its own ``field`` if the tiles are to give that."""
    ids = {} if "id" in catalog else {"id": np.arange(len(catalog))}
    table = joined(catalog.table, ids, "input_", reserved=["field"] * tiled)
    table.meta = catalog.table.meta
    aliases = {ours: own for ours, own in catalog.aliases.items() if not tiled or ours != "field"}
    return replace(catalog, table=table, aliases=aliases)


def _widest_rings(catalog: Columns, fields: Sequence[Field], options: dict[str, Any]) -> Floats:
    """For each galaxy, the distance to its blanks that suits every field."""
    ra, dec = read_positions(catalog)
    radii, none = radius_columns(catalog, fields), Blanks.around(ra, dec, 0, 0)
    request = Request(ra=ra, dec=dec, radii=radii, annulus=options.get("annulus"), blanks=none)
    widest = np.full(len(ra), options.get("blank_distance", 0), float)
    how = {name: options.get(name) for name in ("keep", "jobs")}
    for found in over_fields(ring_radii, fields, request, **how):
        if found and not isinstance(found, Unread):  # which `extract` reports
            widest[found["rows"]] = np.fmax(widest[found["rows"]], found["distance"])
    return widest


def _share_fields(tables: list[Table]) -> None:
    """Give a galaxy one ``field``: that of the most finely tiled table that covers it."""
    labels = sorted((table["field"].value for table in tables), key=lambda v: -len(set(v) - {b""}))
    shared = labels[0]
    for others in labels[1:]:
        shared = np.where(shared == b"", others, shared)
    for table in tables:
        table["field"] = shared
