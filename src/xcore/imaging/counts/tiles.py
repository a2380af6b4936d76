"""Work on many fields, each of which gets only the galaxies and sources that are near it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.imaging.apertures import edge_distance
from xcore.imaging.counts.neighbours import SourceList
from xcore.imaging.counts.overlaps import Unread
from xcore.imaging.counts.photometry import Request, bounding_circle
from xcore.imaging.counts.reading import Failure, field_part, on_field
from xcore.imaging.field import Field
from xcore.imaging.maps import counts_grid
from xcore.imaging.psf import MAX_RADIUS
from xcore.inference.executors import Jobs, Progress, local_threads
from xcore.io.cache import Arrays, Pieces
from xcore.io.files import PathLike
from xcore.io.sky import SkyIndex
from xcore.waves import Part, is_local, run_waves

# An aperture that touches a corner is within √2 radii of it, in pixels that may be 10 % larger.
_CORNER = 1.6


def over_fields(
    measure: Callable[[Field, Request], Arrays],
    fields: Sequence[Field],
    request: Request,
    *,
    keep: PathLike | None,
    jobs: Jobs,
    progress: Progress | None = None,
) -> Iterator[Arrays | Unread]:
    """What ``measure`` gives for each field in turn: no arrays, or some that include ``rows``.

    Threads share one field at a time, which spares memory. A cluster takes whole fields.
    """
    threads, jobs = (local_threads(jobs), 1) if is_local(jobs) else (1, jobs)
    pieces, sky = Pieces.of(keep), _Sky(request)
    sent = deque[Integers | Failure | None]()

    def part(field: Field, footprint: Arrays | Failure | None) -> Part:
        if isinstance(footprint, Failure):
            sent.append(footprint)
            return Part(())
        rows, own = sky.near(field, footprint) if footprint else (None, request)
        sent.append(rows)
        if not len(own.ra):
            return Part(())
        job = field_part(measure, field, jobs, replace(own, jobs=threads), key=own)
        return job._replace(rows=len(own.ra))

    headers = (field_part(_footprint, field, jobs) for field in fields)
    footprints = [None]
    if len(fields) > 1:
        footprints = list(run_waves(on_field, headers, jobs=jobs, pieces=pieces))
    parts = map(part, fields, footprints, strict=True)
    outcomes = run_waves(
        on_field, parts, jobs=jobs, pieces=pieces, progress=progress, total=len(fields)
    )
    for outcome in outcomes:
        rows = sent.popleft()
        if isinstance(failure := rows, Failure) or isinstance(failure := outcome, Failure):
            yield Unread(failure.cause, sky.covered(failure))
        elif outcome and rows is not None:
            yield outcome | {"rows": rows[outcome["rows"]]}
        else:
            yield outcome or {}


def _footprint(field: Field) -> Arrays:
    grid = counts_grid(field.image)
    centre, radius = bounding_circle(grid)
    return {"centre": centre, "sizes": np.array([radius, grid.scale])}


class _Sky:
    """A request's galaxies and sources, looked up by place."""

    def __init__(self, request: Request) -> None:
        self.request, self.galaxies = request, SkyIndex(request.ra, request.dec)
        listed = request.sources if isinstance(request.sources, SourceList) else None
        self.sources = listed and SkyIndex(listed.ra, listed.dec)
        self.widest = {name: np.nanmax(r, initial=0) for name, r in request.radii.items()}

    def near(self, field: Field, footprint: Arrays) -> tuple[Integers, Request]:
        """The rows whose apertures may touch a field, and the request for those alone."""
        centre: Floats = footprint["centre"]
        radius, pixel = footprint["sizes"]
        furthest = MAX_RADIUS * pixel
        aperture = field.radius or self.widest.get(field.radius_column or "", furthest)
        rows = self.galaxies.within(centre, radius + min(_CORNER * (aperture + pixel), furthest))
        seen = self.sources and self.sources.within(centre, radius + furthest + pixel)
        return rows, self.request.among(rows, seen)

    def covered(self, failure: Failure) -> Integers | slice:
        """The rows on an unreadable field; or all, if nothing says where it lay."""
        with suppress(ValueError):
            if grid := failure.grid:
                centre, radius = bounding_circle(grid)
                rows = self.galaxies.within(centre, radius + _CORNER * grid.scale)
                x, y = grid.to_pixel(self.request.ra[rows], self.request.dec[rows])
                return rows[edge_distance(grid.shape, x, y) > 0]
        return slice(None)
