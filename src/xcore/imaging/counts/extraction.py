"""From images and a catalogue to a galaxy table (Aird et al. 2017, §2.2)."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats, TableLike
from xcore.errors import InputError
from xcore.imaging.columns import joined
from xcore.imaging.counts.blanks import BLANKS, Blanks, is_blank_column
from xcore.imaging.counts.neighbours import SourceList
from xcore.imaging.counts.occasions import by_occasion, keywords, spectrum_of
from xcore.imaging.counts.overlaps import Unread, best_of
from xcore.imaging.counts.photometry import FieldRows, Request, measure_field, radius_columns
from xcore.imaging.counts.tiles import over_fields
from xcore.imaging.field import Field, field_labels
from xcore.inference.executors import Jobs, Progress
from xcore.io.cache import Arrays
from xcore.io.files import CREATOR, PathLike
from xcore.io.sky import (
    POSITION_NAMES,
    position_columns,
    read_positions,
    shift_positions,
)
from xcore.io.tables import read_table

_BACKGROUNDS = ("background", "background_counts", "background_ratio")


def extract(
    catalog: TableLike,
    fields: Field | Sequence[Field],
    *,
    detections: TableLike | None = "auto",
    annulus: tuple[float, float] | None = None,
    blanks: int = BLANKS,
    blank_distance: float | Floats = 0.0,
    shift: tuple[float, float] | None = None,
    seed: int = 0,
    band: tuple[float, float] | None = None,
    photon_index: float | None = None,
    arf: PathLike | None = None,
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
        Where several cover a position, the deepest in which it is usable is taken. They are of
        one band and observation; `extract_bands` takes several.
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
    blank_distance
        The least distance to them in arcsec, for all rows or for each. The PSF may need more.
    shift
        Move each position by a random distance in this range, such as (30, 60) arcsec, to make
        the background-only table. That has no blanks.
    seed
        For the directions of the blanks and of the shifts.
    band, photon_index
        The observed band (keV) and Γ that ``ecf`` is for; by default the catalogue's metadata.
        They are recorded, and `read_galaxies` then uses them.
    arf
        The instrument's area, which is recorded too: an ARF file, ``"chandra"``, ``"xmm"``,
        ``"erosita"`` or a `Conversion`'s ``spectrum.arf``. By default TELESCOP picks one.
    keep
        A folder in which each field's measurements are saved, and from which they are read back
        while its files and the request are the same. Maps in memory are always measured.
    jobs
        Threads, by default the usable cores; or an executor or Dask client, for whole fields.
        Its workers read the files, and each job carries only the rows that are near its field.
    progress
        Called with the number of fields that are done, and their total.

    Returns
    -------
    Table
        Every row of the catalogue in order, with ``counts``, ``background`` (or
        ``background_counts`` and ``background_ratio``), ``exposure`` (s), ``ecf``
        (erg cm⁻² per count), ``eef``, ``radius`` (arcsec), ``field``, ``flag`` (see `Flag`) and,
        with detections, ``detected``. Each blank adds its counts, background and exposure, as
        ``blank1_counts`` and so on; its exposure is 0 if it would be flagged, except that
        ``blank1_near`` marks one that is only near another source.
        A column of the catalogue with such a name is kept as ``input_<name>``.
        A field whose files cannot be used is left out, unless no other can: the metadata's
        ``UNREAD`` says why, and those of its rows that no other covers get bit 128 in ``flag``.
        ``OVERLAPS`` counts the usable measurements that gave way to another field's, and
        ``UNUSED`` names the fields of which half or more did.

    Examples
    --------
    >>> from xcore.simulate.images import Pointing
    >>> field = Pointing(size=128).observe().field()
    >>> table = xcore.extract({"ra": [150.0, 151.0], "dec": [2.0, 2.0]}, field, detections=None)
    >>> table["flag"].tolist()  # the second is off the image
    [0, 1]
    """
    fields = [fields] if isinstance(fields, Field) else list(fields)
    table = read_table(catalog, columns=columns, expect=POSITION_NAMES)
    occasion, *others = by_occasion(fields, table, band)
    if others:
        raise InputError(
            f"The fields are of {occasion.label} and {others[0].label}, and a table holds one band "
            "and observation. Use extract_bands."
        )
    _check_backgrounds(fields, annulus)
    given = {"band": band, "photon_index": photon_index, "arf": arf}
    spectrum, area_given = spectrum_of(occasion, fields, table, given)
    automatic = isinstance(detections, str) and detections == "auto"
    listed = None if automatic or detections is None else SourceList.read(detections, table)
    ra, dec = read_positions(table)
    if shift is not None:
        ra, dec = shift_positions(ra, dec, shift, seed)
    own_ecf = "ecf" in table and any(field.ecf is None for field in fields)
    request = Request(
        ra=ra,
        dec=dec,
        radii=radius_columns(table, fields),
        ecf=table.numbers("ecf") if own_ecf else None,
        sources="auto" if automatic else listed,
        annulus=annulus,
        shifted=shift is not None,
        blanks=Blanks.around(ra, dec, 0 if shift else blanks, seed, blank_distance),
    )
    outcomes = over_fields(_measure, fields, request, keep=keep, jobs=jobs, progress=progress)
    labels = field_labels(fields)
    best, notes = best_of(map(_unpacked, outcomes), labels, np.isnan(ra), table.origin)
    if len(fields) > 1 or "field" not in table:
        best["field"] = np.char.encode([*labels, ""], "utf-8")[best["field"]]
    else:
        del best["field"]
    if shift is not None or "ra" in table.aliases or position_columns(table) != ("ra", "dec"):
        best = {"ra": ra, "dec": dec} | best
    stale = filter(is_blank_column, (name.strip().lower() for name in table.table.colnames))
    result = joined(table.table, best, "input_", reserved=[*_BACKGROUNDS, *stale])
    telescope = None if area_given else notes.get("TELESCOP")
    result.meta = {"CREATOR": CREATOR} | notes | keywords(occasion, spectrum, telescope)
    if shift is not None:
        result.meta |= {"SHIFTMIN": shift[0], "SHIFTMAX": shift[1], "SEED": seed}
    elif blanks:
        result.meta |= {"BLANKS": blanks, "SEED": seed}
    return result


def _measure(field: Field, request: Request) -> Arrays:
    if (found := measure_field(field, request)) is None:
        return {}
    notes = np.array(json.dumps(found.notes))
    return {"rows": found.rows, "merit": found.merit, "notes": notes, **found.columns}


def _unpacked(outcome: Arrays | Unread) -> FieldRows | Unread | None:
    if isinstance(outcome, Unread):
        return outcome
    if not outcome:
        return None
    rows, merit, notes = (outcome.pop(name) for name in ("rows", "merit", "notes"))
    return FieldRows(rows, outcome, merit, json.loads(notes.item()))


def _check_backgrounds(fields: list[Field], annulus: tuple[float, float] | None) -> None:
    mapped = [field.background is not None for field in fields]
    if any(mapped) and not all(mapped):
        raise InputError("Give a background map for every field, or for none.")
    if annulus is not None and any(mapped):
        raise InputError("Give a background map or an annulus, not both.")
    if annulus is not None and not 0 < annulus[0] < annulus[1] <= 3600:
        raise InputError(f"annulus is {annulus}: give two rising radii in arcsec, as 35, 60.")
