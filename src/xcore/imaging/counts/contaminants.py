"""The sources that extraction finds by itself when it is given no list of them."""

from dataclasses import replace

import numpy as np

from xcore.arrays import Floats
from xcore.imaging.background import binned
from xcore.imaging.counts.neighbours import SourceList
from xcore.imaging.maps import Maps
from xcore.imaging.psf import PSF, Size
from xcore.imaging.sources.locating import locate_sources
from xcore.imaging.sources.peaks import peak_columns
from xcore.imaging.sources.search import Search
from xcore.io.sky import directions
from xcore.io.xray.pixels import PixelGrid
from xcore.physics.detection import DETECTION_THRESHOLD

_SAMPLED_RADIUS = 2.0  # pixels; finer ones cost time and memory, and find nothing more
_LEAST_RADIUS = 1.01  # pixels: a pixel and its four neighbours
_LEAST_COUNTS = 2.0  # on an empty image one or two photons would pass the threshold


def find_contaminants(maps: Maps, radii: Floats, jobs: int | None) -> SourceList:
    """The point sources on an image, however small or empty it is.

    ``radii`` are the apertures', in arcsec. Their median stands in where the PSF is not known.
    """
    peaks, block = [], 1
    if (radii > 0).any():
        typical = float(np.median(radii[radii > 0]))
        smallest = np.nanmin([typical, *maps.psf.radius(*_lattice(maps.grid))])
        block = max(int(smallest / maps.grid.scale / _SAMPLED_RADIUS), 1)
        coarse = _coarsened(maps, block, typical)
        layers = [layer for layer in (coarse.counts, coarse.background) if layer is not None]
        if all(layer.any(where=coarse.usable()) for layer in layers):
            peaks = locate_sources(Search.over(coarse, jobs), DETECTION_THRESHOLD)
    found = peak_columns([p for p in peaks if p.photons * maps.psf.profile.eef > _LEAST_COUNTS])
    ra, dec = maps.grid.to_sky(*((found[axis] + 0.5) * block - 0.5 for axis in "xy"))
    arcsec = block * maps.grid.scale
    return SourceList(
        ra,
        dec,
        directions(ra, dec),
        found["mask_radius"] * arcsec,
        photons=found["photons"],
        position_err=found["error"] * arcsec,
    )


def _lattice(grid: PixelGrid) -> Floats:
    """x and y of points spread over the image."""
    return np.reshape(np.meshgrid(*(np.linspace(0, n - 1, 33) for n in grid.shape[::-1])), (2, -1))


def _coarsened(maps: Maps, block: int, typical: float) -> Maps:
    """The usable pixels in squares of side ``block``, with a radius everywhere.

    The pixel scale is kept, so the radii shrink with the image and its WCS places nothing.
    """

    def shrunk(size: Size, default: float) -> Size:
        def radius(x: Floats, y: Floats) -> Floats:
            known = size((x + 0.5) * block - 0.5, (y + 0.5) * block - 0.5)
            arcsec = np.where(known > 0, known, default) / block
            return np.maximum(arcsec, _LEAST_RADIUS * maps.grid.scale)

        return radius

    psf = maps.psf
    sizes = shrunk(psf.radius, typical), shrunk(psf.radius_90, psf.profile.radius_90(typical))
    return replace(
        maps if block == 1 else _binned_maps(maps, block),
        psf=PSF(psf.profile, *sizes),
        min_exposure=0.0,
    )


def _binned_maps(maps: Maps, block: int) -> Maps:
    usable, background = maps.usable(), maps.background
    counts = binned(maps.counts, usable, block, np.int32)
    return replace(
        maps,
        counts=counts,
        exposure=binned(maps.exposure, usable, block, np.float32),
        background=None if background is None else binned(background, usable, block, np.float32),
        status=np.broadcast_to(np.uint8(0), counts.shape),
        grid=PixelGrid(maps.grid.wcs, counts.shape),
    )
