"""From images and a catalogue to a galaxy table (Aird et al. 2017, §2.2)."""

import errno
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from xcore.arrays import Integers, TableLike
from xcore.data.counts import recorded_spectrum, spectrum_keywords
from xcore.errors import InputError
from xcore.imaging.apertures import Flag, edge_distance
from xcore.imaging.columns import joined
from xcore.imaging.counts.blanks import BLANKS, Blanks, is_blank_column
from xcore.imaging.counts.neighbours import SourceList
from xcore.imaging.counts.photometry import FieldRows, Request, measure_field
from xcore.imaging.field import MAPS, Field, field_labels
from xcore.inference.executors import Jobs, Progress, local_threads, run_jobs
from xcore.io.cache import Arrays, Pieces
from xcore.io.files import CREATOR, PathLike, quietly
from xcore.io.sky import (
    POSITION_NAMES,
    directions,
    position_columns,
    read_positions,
    shift_positions,
)
from xcore.io.tables import Columns, read_table
from xcore.io.xray.images import split_extension
from xcore.io.xray.pixels import PixelGrid
from xcore.physics.spectrum import Spectrum

_BETWEEN = " | "
_BACKGROUNDS = ("background", "background_counts", "background_ratio")


class _Unread(NamedTuple):
    """Why a field was left out, and the catalogue's rows that it may have covered."""

    cause: str
    rows: Integers | slice


def extract(
    catalog: TableLike,
    fields: Field | Sequence[Field],
    *,
    detections: TableLike | None = "auto",
    annulus: tuple[float, float] | None = None,
    blanks: int = BLANKS,
    shift: tuple[float, float] | None = None,
    seed: int = 0,
    band: tuple[float, float] | None = None,
    photon_index: float | None = None,
    columns: Mapping[str, str] | None = None,
    keep: PathLike | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> Table:
    """Counts, background and exposure at every position of a catalogue.

    Parameters
    ----------
    catalog
        A file or table with ``ra`` and ``dec`` in degrees; ``columns`` maps those to its names.
    fields
        Where several cover a position, the deepest in which it is usable is taken.
    detections
        X-ray sources are masked in annuli, and galaxies near one that is not theirs are flagged.
        ``"auto"`` finds them in each image. A table of them, best as `match_sources` leaves it,
        is used as it is. None ignores all sources.
    annulus
        Inner and outer radius in arcsec, for fields with no background map. By default it
        starts at 1.5 times the 90 % radius and has 30 times the aperture's area.
    blanks
        How many blank positions are measured around each galaxy, from 0 to 16. They show the
        fits what its aperture would hold if it emitted nothing.
    shift
        Move each position by a random distance in this range, such as (30, 60) arcsec, to make
        the background-only table. That has no blanks.
    seed
        For the directions of the blanks and of the shifts.
    band, photon_index
        The observed band (keV) and Γ that ``ecf`` is for; by default the catalogue's metadata.
        They are recorded, and `read_galaxies` then uses them.
    keep
        A folder in which each field's measurements are saved, and from which they are read back
        while its files and the request are the same. Maps in memory are always measured.
    jobs
        Threads, by default the usable cores; or an executor or Dask client, for whole fields.
    progress
        Called with the number of fields that are done, and their total.

    Returns
    -------
    Table
        Every row of the catalogue in order, with ``counts``, ``background`` (or
        ``background_counts`` and ``background_ratio``), ``exposure`` (s), ``ecf``
        (erg cm⁻² per count), ``eef``, ``radius`` (arcsec), ``field``, ``flag`` (see `Flag`) and,
        with detections, ``detected``. Each blank adds its counts, background and exposure, as
        ``blank1_counts`` and so on; its exposure is 0 if it would be flagged.
        A column of the catalogue with such a name is kept as ``input_<name>``.
        A field whose files cannot be used is left out, unless no other can: the metadata's
        ``UNREAD`` says why, and those of its rows that no other covers get bit 128 in ``flag``.

    Examples
    --------
    >>> from xcore.simulate.images import Pointing
    >>> field = Pointing(size=128).observe().field()
    >>> table = xcore.extract({"ra": [150.0, 151.0], "dec": [2.0, 2.0]}, field, detections=None)
    >>> table["flag"].tolist()  # the second is off the image
    [0, 1]
    """
    fields = [fields] if isinstance(fields, Field) else list(fields)
    _check_backgrounds(fields, annulus)
    table = read_table(catalog, columns=columns, expect=POSITION_NAMES)
    spectrum = recorded_spectrum(table, band=band, photon_index=photon_index)
    Spectrum(**spectrum)  # checks them
    automatic = isinstance(detections, str) and detections == "auto"
    listed = None if automatic or detections is None else SourceList.read(detections)
    ra, dec = read_positions(table)
    if shift is not None:
        ra, dec = shift_positions(ra, dec, shift, seed)
    request = Request(
        catalog=table,
        ra=ra,
        dec=dec,
        direction=directions(ra, dec),
        sources="auto" if automatic else listed,
        annulus=annulus,
        shifted=shift is not None,
        blanks=Blanks.around(ra, dec, 0 if shift else blanks, seed),
        jobs=local_threads(jobs),
    )
    # Threads share one field at a time, which spares memory. A cluster takes whole fields.
    asked = ra, dec, request.sources, annulus, request.shifted, request.blanks
    pieces = Pieces.of(keep, asked, keep and _columns_used(table, fields))
    measure = partial(_measure, request=request, pieces=pieces)
    here = jobs == local_threads(jobs)
    outcomes = map(measure, fields) if here else run_jobs(measure, fields, jobs=jobs)
    best, notes = _best_of(outcomes, len(fields), request, progress)
    if len(fields) > 1 or "field" not in table:
        labels = np.char.encode([*field_labels(fields), ""], "utf-8")
        best["field"] = labels[best["field"]]
    else:
        del best["field"]
    if shift is not None or "ra" in table.aliases or position_columns(table) != ("ra", "dec"):
        best = {"ra": ra, "dec": dec} | best
    stale = filter(is_blank_column, (name.strip().lower() for name in table.table.colnames))
    result = joined(table.table, best, "input_", reserved=[*_BACKGROUNDS, *stale])
    result.meta = {"CREATOR": CREATOR} | notes | spectrum_keywords(spectrum)
    if shift is not None:
        result.meta |= {"SHIFTMIN": shift[0], "SHIFTMAX": shift[1], "SEED": seed}
    elif blanks:
        result.meta |= {"BLANKS": blanks, "SEED": seed}
    return result


def unread(result: Table) -> list[str]:
    """What was wrong with each field that `extract` left out."""
    return str(result.meta["UNREAD"]).split(_BETWEEN) if "UNREAD" in result.meta else []


def _columns_used(table: Columns, fields: list[Field]) -> list[np.ndarray]:
    radii = sorted({field.radius_column for field in fields if field.radius_column})
    used = [table.numbers(name, "arcsec") for name in radii]
    if "ecf" in table and any(field.ecf is None for field in fields):
        used.append(table.numbers("ecf"))
    return used


def _measure(field: Field, request: Request, pieces: Pieces) -> FieldRows | _Unread | None:
    """A field's rows, or `_Unread` if the fault lies in one of the field's own files."""
    sources = [getattr(field, name) for name in MAPS]
    on_disk = all(isinstance(source, str | os.PathLike | Real | None) for source in sources)
    try:
        if pieces.folder is None or not on_disk or not all(map(os.path.isfile, field.files())):
            return measure_field(field, request)
        states = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, field.files())]
        kept = pieces.get(lambda one: _packed(measure_field(one, request)), field, (field, states))
    except InputError as error:
        files = (f"{os.fspath(s)}:" for s in sources if isinstance(s, str | os.PathLike))
        no_memory = getattr(error.__cause__, "errno", None) == errno.ENOMEM
        if str(error).startswith(tuple(files)) and not no_memory:
            return _Unread(" ".join(str(error).split()), _covered(field, request))
        raise
    if not kept:
        return None
    rows, merit, notes = (kept.pop(name) for name in ("rows", "merit", "notes"))
    return FieldRows(rows, kept, merit, json.loads(notes.item()))


def _covered(field: Field, request: Request) -> Integers | slice:
    """The rows on an unreadable field, by any header of its maps that survives; or else all."""
    for source in (field.image, field.exposure, field.background, field.mask):
        with suppress(Exception), quietly():  # a damaged header raises all kinds
            path, extension = split_extension(source)  # type: ignore[arg-type]
            with path.open("rb") as stream, fits.open(stream) as hdus:
                named = extension and [hdus[int(extension) if extension.isdigit() else extension]]
                hdu = next(hdu for hdu in named or hdus if hdu.is_image and len(hdu.shape) >= 2)
                grid = PixelGrid(WCS(hdu.header).celestial, hdu.shape[-2:])
            inside = edge_distance(grid.shape, *grid.to_pixel(request.ra, request.dec)) > 0
            return np.flatnonzero(inside)
    return slice(None)


def _packed(found: FieldRows | None) -> Arrays:
    if found is None:
        return {}
    notes = np.array(json.dumps(found.notes))
    return {"rows": found.rows, "merit": found.merit, "notes": notes, **found.columns}


def _check_backgrounds(fields: list[Field], annulus: tuple[float, float] | None) -> None:
    mapped = [field.background is not None for field in fields]
    if not fields:
        raise InputError("Give at least one field.")
    if any(mapped) and not all(mapped):
        raise InputError("Give a background map for every field, or for none.")
    if annulus is not None and any(mapped):
        raise InputError("Give a background map or an annulus, not both.")
    if annulus is not None and not 0 < annulus[0] < annulus[1] <= 3600:
        raise InputError(f"annulus is {annulus}: give two rising radii in arcsec, as 35, 60.")


def _best_of(
    outcomes: Iterable[FieldRows | _Unread | None],
    count: int,
    request: Request,
    progress: Progress | None,
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Each row's columns from the field that ranks highest, with one field in memory at a time."""
    size = len(request.ra)
    notes: dict[str, str] = {}
    best: dict[str, np.ndarray] = {}
    rank = np.full(size, -np.inf)
    errors = []
    for number, outcome in enumerate(outcomes):
        if isinstance(outcome, _Unread):
            errors.append(outcome)
        elif outcome is not None:
            rows, found, merit, remarks = outcome
            notes |= remarks
            best = best or {name: _uncovered(name, size, v.dtype) for name, v in found.items()}
            best.setdefault("field", np.full(size, -1))
            better = merit > rank[rows]
            take = slice(None) if better.all() else better
            rows = rows[take]
            for name, values in found.items():
                best[name][rows] = values[take]
            best["field"][rows], rank[rows] = number, merit[take]
        if progress:
            progress(number + 1, count)
    if errors and not best:
        raise InputError(errors[0].cause)
    if errors:
        notes["UNREAD"] = _BETWEEN.join(error.cause for error in errors)
        unusable = best["flag"] & Flag.OFF_IMAGE > 0
        for error in errors:
            best["flag"][error.rows] |= Flag.UNREADABLE.value * unusable[error.rows]
    if not best or not (best["exposure"] > 0).any():
        raise InputError(
            f"{request.catalog.origin}: no position has a usable pixel in its aperture. Check that "
            "ra and dec are in degrees and on the image, the radius, and that the mask is 0 only "
            "where pixels are bad."
        )
    best["flag"][np.isnan(request.ra)] = Flag.NO_POSITION
    return best, notes


def _uncovered(name: str, size: int, dtype: np.dtype) -> np.ndarray:
    """A column as it reads for a position that no field covers."""
    if name.endswith(("ecf", "radius", "background_ratio")):
        return np.full(size, np.nan, dtype)
    return np.full(size, Flag.OFF_IMAGE if name == "flag" else 0, dtype)
