"""Measuring a catalogue's positions on one field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.imaging.apertures import Flag, default_annulus, edge_distance, measure, measure_copies
from xcore.imaging.counts.blanks import Blanks, Places, blank_columns, ring_radius
from xcore.imaging.counts.contaminants import find_contaminants
from xcore.imaging.counts.neighbours import Pairs, SourceList, crowding
from xcore.imaging.field import Field
from xcore.imaging.maps import MASKED, SOURCE, Maps, read_counts
from xcore.imaging.psf import EXCLUSION, MAX_RADIUS, PSF
from xcore.io.sky import directions
from xcore.io.tables import Columns
from xcore.io.xray.pixels import PixelGrid
from xcore.kernels import _apertures


@dataclass(frozen=True, kw_only=True)
class Request:
    """The positions to measure, and how. ``radii`` and ``ecf`` are the catalogue's columns that
    any field uses."""

    ra: Floats
    dec: Floats
    radii: dict[str, Floats]
    ecf: Floats | None = None
    sources: SourceList | Literal["auto"] | None = None
    annulus: tuple[float, float] | None
    shifted: bool = False
    blanks: Blanks
    jobs: int | None = None

    def among(self, rows: Integers, seen: Integers | None) -> Self:
        """For some of the galaxies, and of a list of sources those that are ``seen``."""
        sources = self.sources
        if isinstance(sources, SourceList) and seen is not None:
            sources = sources.among(seen, rows)
        return replace(
            self,
            ra=self.ra[rows],
            dec=self.dec[rows],
            radii={name: radii[rows] for name, radii in self.radii.items()},
            ecf=None if self.ecf is None else self.ecf[rows],
            sources=sources,
            blanks=self.blanks.among(rows),
        )


def radius_columns(catalog: Columns, fields: Sequence[Field]) -> dict[str, Floats]:
    """Those that the fields name, in arcsec."""
    names = sorted({field.radius_column for field in fields if field.radius_column})
    columns = {name: catalog.numbers(name, "arcsec") for name in names}
    for name, radius in columns.items():
        catalog.refuse(name, radius < 0, "is negative", "Give radii in arcsec.")
    return columns


class FieldRows(NamedTuple):
    """The catalogue's ``rows`` that a field touches, their ``columns``, the ``merit`` by which
    fields compete for each, and ``notes`` for the table's metadata."""

    rows: Integers
    columns: dict[str, np.ndarray]
    merit: Floats
    notes: dict[str, str]


def measure_field(field: Field, request: Request) -> FieldRows | None:
    """What one field shows at the requested positions; None if it touches none of them."""
    counts, direction = read_counts(field.image), directions(request.ra, request.dec)
    rows, x, y = _place(counts[1], request.ra, request.dec, direction)
    if not len(rows):
        return None
    maps, telescope = field.load(counts), counts[0].text("TELESCOP").upper()
    del counts  # the maps hold a converted copy
    radius, radius_90 = _radii(field, maps.psf, request, rows, x, y)
    touching = edge_distance(maps.grid.shape, x, y) > -np.nan_to_num(radius) / maps.grid.scale
    if not touching.any():
        return None
    if not touching.all():
        rows = rows[touching]
        x, y, radius, radius_90 = (v[touching] for v in (x, y, radius, radius_90))
    ecf = maps.scale.convert_ecf(_ecf(field, request, rows))
    sources = request.sources
    if isinstance(sources, str):
        sources = find_contaminants(maps, radius, request.jobs)
    annulus = None if maps.background is not None else _annulus(request, radius, radius_90)
    distance = ring_radius(radius, radius_90, request.annulus, maps.grid.scale)
    distance = np.maximum(distance, request.blanks.least[rows])
    shifts = request.blanks.shifts(maps.grid, rows, x, y, distance)
    places = Places(x, y, shifts)
    near, own_zone = _mask_sources(maps, sources, request, rows, direction[rows], radius, places)
    found = measure_copies(maps, x, y, radius, annulus, shifts, request.jobs)
    if annulus is not None:
        _measure_engulfed(maps, found, places, annulus, own_zone, request.jobs)
    found["flag"] |= near * np.int16(Flag.NEAR_SOURCE)
    columns = {name: values[:, 0].copy() for name, values in found.items()} | {"ecf": ecf}
    if sources is not None:
        columns["detected"] = own_zone[:, 0] > 0
    columns |= blank_columns(found, distance, maps.psf.profile)
    notes = maps.scale.notes() | ({"TELESCOP": telescope} if telescope else {})
    return FieldRows(rows, columns, _merit(maps, columns, x, y), notes)


def ring_radii(field: Field, request: Request) -> dict[str, np.ndarray]:
    """The ``rows`` on a field, and as ``distance`` their `ring_radius`."""
    image, grid = read_counts(field.image)
    rows, x, y = _place(grid, request.ra, request.dec, directions(request.ra, request.dec))
    on = edge_distance(grid.shape, x, y) > 0
    radii = _radii(field, field.psf(image, grid), request, rows[on], x[on], y[on])
    return {"rows": rows[on], "distance": ring_radius(*radii, request.annulus, grid.scale)}


def bounding_circle(grid: PixelGrid) -> tuple[Floats, float]:
    """The direction of an image's centre, and the arcsec from there to its furthest pixel."""
    landmarks = directions(*grid.to_sky(*grid.landmarks()))
    return landmarks[4], float(np.linalg.norm(landmarks - landmarks[4], axis=1).max())


def _place(
    grid: PixelGrid, ra: Floats, dec: Floats, direction: Floats
) -> tuple[Integers, Floats, Floats]:
    """The rows on or near an image, and their pixel positions."""
    centre, radius = bounding_circle(grid)
    reach = radius + MAX_RADIUS * grid.scale
    rows = np.flatnonzero(direction @ centre > centre @ centre - reach**2 / 2)
    x, y = grid.to_pixel(ra[rows], dec[rows])
    placed = np.isfinite(x + y)
    return (rows, x, y) if placed.all() else (rows[placed], x[placed], y[placed])


def _radii(
    field: Field, psf: PSF, request: Request, rows: Integers, x: Floats, y: Floats
) -> tuple[Floats, Floats]:
    """The apertures' radii and the 90 % radii, arcsec."""
    if field.radius_column is None:
        return psf.radius(x, y), psf.radius_90(x, y)
    radius = request.radii[field.radius_column][rows]
    return radius, psf.profile.radius_90(radius)


def _ecf(field: Field, request: Request, rows: Integers) -> Floats:
    if field.ecf is not None:
        return np.full(len(rows), float(field.ecf))
    if request.ecf is None:
        raise InputError("Give --ecf, or an ecf column. `xcore ecf` works it out from an ARF.")
    return request.ecf[rows]


def _annulus(request: Request, radius: Floats, radius_90: Floats) -> tuple[Floats, Floats]:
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
    places: Places,
    annulus: tuple[Floats, Floats],
    own_zone: Floats,
    jobs: int | None,
) -> None:
    """Unmask the annuli that a galaxy's own source covers, or the brightest would all be lost.

    The source's light in the default annulus lowers its net counts by under 1 %.
    """
    engulfed = (found["flag"] & Flag.NO_BACKGROUND > 0) & (own_zone > annulus[0][:, None])
    rows, copies = np.nonzero(engulfed)
    if len(rows):
        maps.status[...] &= MASKED
        ring = annulus[0][rows], annulus[1][rows]
        again = measure(maps, *places.at(rows, copies), found["radius"][rows, 0], ring, jobs=jobs)
        for name in ("background_counts", "background_ratio", "flag"):
            found[name][rows, copies] = again[name]


def _mask_sources(
    maps: Maps,
    sources: SourceList | None,
    request: Request,
    rows: Integers,
    direction: Floats,
    radii: Floats,
    places: Places,
) -> tuple[Booleans, Floats]:
    """Mark detections in the status map.

    Returns which places are near another's, and the radius masked around each one's own, or 0.
    A blank is one more galaxy, which takes nothing from the others or from other blanks.
    """
    shape = places.shifts.shape[:2]
    if sources is None or not len(sources.ra):
        return np.zeros(shape, bool), np.broadcast_to(0.0, shape)
    seen, x, y = _place(maps.grid, sources.ra, sources.dec, sources.direction)
    at = sources.direction[seen]
    galaxies = KDTree(direction, balanced_tree=False, compact_nodes=False)
    radius, radius_90 = maps.psf.radius(x, y), maps.psf.radius_90(x, y)
    unknown, sized = np.isnan(radius), np.flatnonzero(radii > 0)
    if unknown.any() and len(sized):
        # Radii come from a column, or the source is off the PSF map: take the nearest galaxy's.
        tree = galaxies if len(sized) == len(rows) else KDTree(galaxies.data[sized])
        radius[unknown] = radii[sized[tree.query(at[unknown])[1]]]
        radius_90[unknown] = maps.psf.profile.radius_90(radius[unknown])
    zone = np.fmax(EXCLUSION * radius_90, sources.mask_radius[seen])
    _apertures.paint(maps.status, x, y, np.minimum(zone / maps.grid.scale, 1e5), SOURCE)
    owners, reach = sources.owners(seen, galaxies, radius)
    if request.shifted:
        owners[:] = -1
    close = Pairs.within(galaxies, at, zone)
    others = close.where(close.place != owners[close.source])
    owned = Pairs(owners, np.arange(len(seen))).where(owners >= 0)
    blanks, separation = places.blanks_within(maps.grid, x, y, at, np.fmax(zone, reach))
    if (chance := sources.chance) is None:
        taken = separation < reach[blanks.source]
    else:  # a blank has its galaxy's magnitude
        weight = chance.weight[rows[blanks.place // shape[1]]]
        taken = separation < chance.reach(seen[blanks.source], weight)

    def with_blanks(pairs: Pairs, chosen: Booleans) -> Pairs:
        return Pairs(*np.hstack([(pairs.place * shape[1], pairs.source), blanks.where(chosen)]))

    owned = with_blanks(owned, taken)
    others = with_blanks(others, ~taken & (separation <= zone[blanks.source]))
    photons = None if sources.photons is None else sources.photons[seen]
    near, own_zone = crowding(shape[0] * shape[1], owned, others, zone, photons)
    return near.reshape(shape), own_zone.reshape(shape)


def _merit(maps: Maps, found: dict[str, np.ndarray], x: Floats, y: Floats) -> Floats:
    """Usable before flagged, then deeper in steps of 5 %, then further from the edge.

    The counts play no part, or the choice among fields would favour upward fluctuations.
    """
    depth = np.round(np.log1p(found["exposure"] / found["ecf"]) / 0.05 + 0.25)
    margin = np.clip(edge_distance(maps.grid.shape, x, y), 0, 9e4)
    return 1e4 * (found["flag"] & ~np.int16(Flag.NEAR_SOURCE) == 0) + depth + margin / 1e5
