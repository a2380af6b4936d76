"""From images and a catalogue to a galaxy table (Aird et al. 2017, §2.2)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree

from xcore import __version__, _apertures
from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.imaging.apertures import Flag, default_annulus, edge_distance, measure
from xcore.imaging.columns import joined
from xcore.imaging.contaminants import find_contaminants
from xcore.imaging.field import Field, field_labels
from xcore.imaging.maps import MASKED, SOURCE, Maps, load_maps, read_counts
from xcore.imaging.neighbours import SourceList, near_others
from xcore.imaging.psf import EXCLUSION, MAX_RADIUS
from xcore.inference.executors import Jobs, Progress, local_threads, run_jobs
from xcore.io.counts import recorded_spectrum, spectrum_keywords
from xcore.io.images import Grid
from xcore.io.sky import (
    POSITION_NAMES,
    directions,
    position_columns,
    read_positions,
    shift_positions,
)
from xcore.io.tables import Columns, read_table
from xcore.physics.spectrum import Spectrum

_BACKGROUNDS = ("background", "background_counts", "background_ratio")


@dataclass(frozen=True, kw_only=True)
class _Request:
    """What is the same for every field."""

    catalog: Columns
    ra: Floats
    dec: Floats
    direction: Floats
    sources: SourceList | Literal["auto"] | None
    annulus: tuple[float, float] | None
    shifted: bool
    jobs: int | None


def extract(
    catalog: Any,
    fields: Field | Sequence[Field],
    *,
    detections: Any = "auto",
    annulus: tuple[float, float] | None = None,
    shift: tuple[float, float] | None = None,
    seed: int = 0,
    band: tuple[float, float] | None = None,
    photon_index: float | None = None,
    columns: dict[str, str] | None = None,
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
    shift, seed
        Move each position by a random distance in this range, such as (30, 60) arcsec, to make
        the background-only table.
    band, photon_index
        The observed band (keV) and Γ that ``ecf`` is for; by default the catalogue's metadata.
        They are recorded, and `read_galaxies` then uses them.

    Returns
    -------
    Table
        Every row of the catalogue in order, with ``counts``, ``background`` (or
        ``background_counts`` and ``background_ratio``), ``exposure``, ``ecf``, ``eef``,
        ``radius``, ``field``, ``flag`` (see `Flag`) and, with detections, ``detected``.
        A column of the catalogue with such a name is kept as ``input_<name>``.
    """
    fields = [fields] if isinstance(fields, Field) else list(fields)
    _check_backgrounds(fields, annulus)
    table = read_table(catalog, columns=columns, expect=POSITION_NAMES)
    spectrum = recorded_spectrum(table, band=band, photon_index=photon_index)
    Spectrum(**spectrum)
    automatic = isinstance(detections, str) and detections == "auto"
    ra, dec = read_positions(table)
    if shift is not None:
        ra, dec = shift_positions(ra, dec, shift, seed)
    request = _Request(
        catalog=table,
        ra=ra,
        dec=dec,
        direction=directions(ra, dec),
        sources=detections if automatic or detections is None else SourceList.read(detections),
        annulus=annulus,
        shifted=shift is not None,
        jobs=local_threads(jobs),
    )
    # Threads share one field at a time, which spares memory. A cluster takes whole fields.
    measure = partial(_extract_field, request=request)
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
    result = joined(table.table, best, "input_", reserved=_BACKGROUNDS)
    result.meta = {"CREATOR": f"xcore {__version__}"} | notes | spectrum_keywords(spectrum)
    if shift is not None:
        result.meta |= {"SHIFTMIN": shift[0], "SHIFTMAX": shift[1], "SEED": seed}
    return result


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
    outcomes: Iterable[Any], count: int, request: _Request, progress: Progress | None
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Each row's columns from the field that ranks highest, with one field in memory at a time."""
    size = len(request.ra)
    notes: dict[str, Any] = {}
    best: dict[str, np.ndarray] = {}
    rank = np.full(size, -np.inf)
    for number, (rows, found, merit, remarks) in enumerate(outcomes):
        notes |= remarks
        if len(rows):
            best = best or {name: _blank(name, size, v.dtype) for name, v in found.items()}
            best.setdefault("field", np.full(size, -1))
            better = merit > rank[rows]
            take = slice(None) if better.all() else better
            rows = rows[take]
            for name, values in found.items():
                best[name][rows] = values[take]
            best["field"][rows], rank[rows] = number, merit[take]
        if progress:
            progress(number + 1, count)
    if not best or not (best["exposure"] > 0).any():
        raise InputError(
            f"{request.catalog.origin}: no position has a usable pixel in its aperture. Check that "
            "ra and dec are in degrees and on the image, the radius, and that the mask is 0 only "
            "where pixels are bad."
        )
    best["flag"][np.isnan(request.ra)] = Flag.NO_POSITION
    return best, notes


def _blank(name: str, size: int, dtype: np.dtype) -> np.ndarray:
    """A column as it reads for a position that no field covers."""
    unknown = dict.fromkeys(["ecf", "radius", "background_ratio"], np.nan)
    return np.full(size, (unknown | {"flag": Flag.OFF_IMAGE}).get(name, 0), dtype)


def _extract_field(
    field: Field, request: _Request
) -> tuple[Integers, dict[str, np.ndarray], Floats, dict[str, str]]:
    """The rows that a field touches, their columns and merit, and notes for the metadata."""
    counts = read_counts(field)
    rows, x, y = _place(counts[1], request.ra, request.dec, request.direction)
    if not len(rows):
        return rows, {}, x, {}
    maps = load_maps(field, counts)
    del counts
    radius, radius_90 = _radii(field, maps, request.catalog, rows, x, y)
    touching = edge_distance(maps.grid.shape, x, y) > -np.nan_to_num(radius) / maps.grid.scale
    if not touching.all():
        rows = rows[touching]
        x, y, radius, radius_90 = (v[touching] for v in (x, y, radius, radius_90))
    if not len(rows):
        return rows, {}, x, {}
    ecf = maps.scale.convert_ecf(_ecf(field, request.catalog, rows))
    sources = request.sources
    if isinstance(sources, str):
        sources = find_contaminants(maps, radius, request.jobs)
    near, own_zone = _mask_sources(maps, sources, request, rows, radius)
    annulus = None if maps.background is not None else _annulus(request, radius, radius_90)
    found = measure(maps, x, y, radius, annulus, jobs=request.jobs)
    if annulus is not None:
        _measure_engulfed(maps, found, x, y, annulus, own_zone)
    found["flag"][near] |= Flag.NEAR_SOURCE
    found["ecf"] = ecf
    if sources is not None:
        found["detected"] = own_zone > 0
    return rows, found, _merit(maps, found, x, y), maps.scale.notes()


def _place(
    grid: Grid, ra: Floats, dec: Floats, direction: Floats
) -> tuple[Integers, Floats, Floats]:
    """The rows on or near an image, and their pixel positions."""
    landmarks = directions(*grid.to_sky(*grid.landmarks()))
    centre = landmarks[4]
    reach = np.linalg.norm(landmarks - centre, axis=1).max() + MAX_RADIUS * grid.scale
    rows = np.flatnonzero(direction @ centre > centre @ centre - reach**2 / 2)
    x, y = grid.to_pixel(ra[rows], dec[rows])
    placed = np.isfinite(x + y)
    return (rows, x, y) if placed.all() else (rows[placed], x[placed], y[placed])


def _radii(
    field: Field, maps: Maps, catalog: Columns, rows: Integers, x: Floats, y: Floats
) -> tuple[Floats, Floats]:
    """The apertures' radii and the 90 % radii, arcsec."""
    if field.radius_column is None:
        return maps.psf.radius(x, y), maps.psf.radius_90(x, y)
    radius = catalog.numbers(field.radius_column, "arcsec")
    catalog.refuse(field.radius_column, radius < 0, "is negative", "Give radii in arcsec.")
    return radius[rows], maps.psf.profile.radius_90(radius[rows])


def _ecf(field: Field, catalog: Columns, rows: Integers) -> Floats:
    if field.ecf is not None:
        return np.full(len(rows), float(field.ecf))
    if "ecf" not in catalog:
        raise InputError("Give --ecf, or an ecf column. `xcore ecf` works it out from an ARF.")
    return catalog.numbers("ecf")[rows]


def _annulus(request: _Request, radius: Floats, radius_90: Floats) -> tuple[Floats, Floats]:
    if request.annulus is None:
        return default_annulus(radius, radius_90)
    if (radius > request.annulus[0]).any():
        raise InputError(
            f"annulus starts at {request.annulus[0]:g}″, inside an aperture of "
            f"{np.nanmax(radius):.3g}″. Start it further out, or leave it to the default."
        )
    return np.full(len(radius), request.annulus[0]), np.full(len(radius), request.annulus[1])


def _measure_engulfed(
    maps: Maps,
    found: dict[str, np.ndarray],
    x: Floats,
    y: Floats,
    annulus: tuple[Floats, Floats],
    own_zone: Floats,
) -> None:
    """Unmask the annuli that a galaxy's own source covers, or the brightest would all be lost.

    The source's light in the default annulus lowers its net counts by under 1 %.
    """
    rows = np.flatnonzero((found["flag"] & Flag.NO_BACKGROUND > 0) & (own_zone > annulus[0]))
    if len(rows):
        maps.status[...] &= MASKED
        ring = annulus[0][rows], annulus[1][rows]
        for name, values in measure(maps, x[rows], y[rows], found["radius"][rows], ring).items():
            found[name][rows] = values


def _mask_sources(
    maps: Maps, sources: SourceList | None, request: _Request, rows: Integers, radii: Floats
) -> tuple[Booleans, Floats]:
    """Mark detections in the status map.

    Returns which rows are near another's, and the radius masked around each row's own, or 0.
    """
    own_zone = np.zeros(len(rows))
    if sources is None or not len(sources.ra):
        return own_zone > 0, own_zone
    seen, x, y = _place(maps.grid, sources.ra, sources.dec, sources.direction)
    galaxies = KDTree(request.direction[rows], balanced_tree=False, compact_nodes=False)
    radius, radius_90 = maps.psf.radius(x, y), maps.psf.radius_90(x, y)
    unknown, sized = np.isnan(radius), np.flatnonzero(radii > 0)
    if unknown.any() and len(sized):
        # Radii come from a column, or the source is off the PSF map: take the nearest galaxy's.
        tree = galaxies if len(sized) == len(rows) else KDTree(galaxies.data[sized])
        radius[unknown] = radii[sized[tree.query(sources.direction[seen[unknown]])[1]]]
        radius_90[unknown] = maps.psf.profile.radius_90(radius[unknown])
    zone = np.fmax(EXCLUSION * radius_90, sources.mask_radius[seen])
    _apertures.paint(maps.status, x, y, np.minimum(zone / maps.grid.scale, 1e5), SOURCE)
    owners = np.full(len(seen), -1) if request.shifted else sources.owners(seen, galaxies, radius)
    np.maximum.at(own_zone, owners[owners >= 0], zone[owners >= 0])
    photons = None if sources.photons is None else sources.photons[seen]
    return near_others(galaxies, sources.direction[seen], zone, owners, photons), own_zone


def _merit(maps: Maps, found: dict[str, np.ndarray], x: Floats, y: Floats) -> Floats:
    """Usable before flagged, then deeper in steps of 5 %, then further from the edge.

    The counts play no part, or the choice among fields would favour upward fluctuations.
    """
    depth = np.round(np.log1p(found["exposure"] / found["ecf"]) / 0.05 + 0.25)
    margin = np.clip(edge_distance(maps.grid.shape, x, y), 0, 9e4)
    return 1e4 * (found["flag"] & ~np.int16(Flag.NEAR_SOURCE) == 0) + depth + margin / 1e5
