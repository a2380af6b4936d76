"""Point sources by Poisson false probability, in one band or several (Laird et al. 2009)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy.spatial import KDTree

from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.imaging.apertures import measure
from xcore.imaging.columns import UNITS
from xcore.imaging.field import Field
from xcore.imaging.maps import Maps
from xcore.imaging.sources.confusion import Confusion
from xcore.imaging.sources.locating import background_without, blank_sky
from xcore.imaging.sources.peaks import ImagePeak, find_peaks, peak_columns
from xcore.imaging.sources.search import Search
from xcore.imaging.sources.sensitivity import area_curve, flux_limits
from xcore.io.files import CREATOR, PathLike, write_table
from xcore.io.result import Result
from xcore.io.sky import directions
from xcore.io.xray.images import image_hdu, read_image, write_image
from xcore.physics.detection import DETECTION_THRESHOLD

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: What `Detection.write` puts in its folder.
FILES = ("sources.ecsv", "area.ecsv", "background.fits", "sensitivity.fits")


@dataclass(frozen=True, kw_only=True, repr=False)
class Detection(Result):
    """What one band's image shows.

    Attributes
    ----------
    sources
        ``ra``, ``dec``, ``position_err`` (arcsec, 1σ per axis), ``false_probability``,
        ``mask_radius`` (arcsec), ``flux`` and ``flux_err`` (erg cm⁻² s⁻¹), and a galaxy table's
        X-ray columns at each position.
    background
        An HDU on the image's grid: expected counts per pixel, with the sources removed.
    sensitivity
        Likewise the flux, erg cm⁻² s⁻¹, whose mean counts reach the threshold; NaN where not
        searched.
    area_curve
        ``flux``, and the ``area`` in deg² over which such a source is detected. ``area_fixed``
        is that of a single aperture at a known position.
    """

    sources: Table
    background: fits.PrimaryHDU
    sensitivity: fits.PrimaryHDU
    area_curve: Table

    def __repr__(self) -> str:
        area = self.area_curve["area"][-1]
        return f"<Detection: {len(self.sources):,} sources in {area:.3g} deg²>"

    def to_table(self) -> Table:
        """The ``sources``."""
        return self.sources

    def write(self, path: PathLike) -> None:
        """Save sources.ecsv, area.ecsv, background.fits and sensitivity.fits in a folder."""
        sources, area, background, sensitivity = (Path(path, name) for name in FILES)
        write_table(self.sources, sources)
        write_table(self.area_curve, area)
        write_image(self.background, background)
        write_image(self.sensitivity, sensitivity)

    @classmethod
    def read(cls, path: PathLike) -> Detection:
        """Open a folder that `write` made."""
        sources, area, background, sensitivity = (Path(path, name) for name in FILES)
        return cls(
            sources=Table.read(sources),
            area_curve=Table.read(area),
            background=fits.PrimaryHDU(*fits.getdata(background, header=True, memmap=False)),
            sensitivity=fits.PrimaryHDU(*fits.getdata(sensitivity, header=True, memmap=False)),
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the sources on the sensitivity map, in the image's pixels. Returns the axes."""
        from xcore.plots.sources import draw_sources

        limits = read_image(self.sensitivity, "sensitivity map")
        assert limits.grid is not None
        x, y = limits.grid.to_pixel(self.sources["ra"].value, self.sources["dec"].value)
        return draw_sources(ax, limits.data, x, y)

    def plot_area(self, ax: Axes | None = None) -> Axes:
        """Draw the area curve. Returns the axes."""
        from xcore.plots.sources import draw_area_curve

        return draw_area_curve(ax, self.area_curve)


def detect_sources(
    field: Field,
    *,
    threshold: float = DETECTION_THRESHOLD,
    background_scale: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Detection:
    """Find the point sources in a field, and its background, sensitivity and area curve.

    Parameters
    ----------
    field
        Its background map is used if it has one; otherwise one is made.
    threshold
        An aperture holds a source if the background alone would give as many counts with a
        probability below this.
    background_scale
        The Gaussian σ, arcsec, over which the background is smoothed. By default the kernel
        holds at least 100 apertures and 1,000 counts.
    seed
        For the area curve's Monte Carlo. The sources do not depend on it.
    jobs
        Threads; by default the usable cores. No result depends on them.

    Returns
    -------
    Detection
        The ``sources``, the ``background`` and ``sensitivity`` maps, and the ``area_curve``.

    Examples
    --------
    >>> from xcore.simulate.images import Pointing
    >>> image = Pointing(size=128).observe(ra=150.0, dec=2.0, flux=1e-14)
    >>> brightest = xcore.detect_sources(image.field()).sources[0]
    >>> print(f"{brightest['ra']:.3f} {brightest['dec']:.3f}")
    150.000 2.000
    """
    _check(field, threshold, background_scale)
    maps = field.load()
    ecf = float(maps.scale.convert_ecf(np.array([field.ecf], float))[0])
    search = Search.over(maps, jobs)
    sky = blank_sky(search, threshold, background_scale)
    scene, rng = sky.copy(), np.random.default_rng(seed)
    peaks, expected = find_peaks(search, scene, threshold), search.sums(sky)
    needed = search.needed(expected, threshold)
    scene -= sky
    confusion = Confusion.of(search, peaks, scene, expected, threshold, rng)
    del scene
    background = maps.background
    if background is None:
        if not maps.counts[search.usable].any():
            raise InputError(f"{maps.origin}: has no counts, so give a background map.")
        # Candidates that failed go back in, since their light reaches the galaxies' apertures.
        background = background_without(peaks, search, background_scale)
    maps = replace(maps, background=background)
    search = replace(search, maps=maps)
    notes = {"CREATOR": CREATOR, "THRESH": threshold} | maps.scale.notes()
    sources = _source_table(maps, peaks, ecf, jobs)
    curve = area_curve(search, sky, expected, needed, confusion, ecf, rng)
    sources.meta, curve.meta = notes, notes | {"SEED": seed}
    limits = flux_limits(search, expected, needed, ecf)
    return Detection(
        sources=sources,
        background=image_hdu(background, maps.grid, "count"),
        sensitivity=image_hdu(limits, maps.grid, "erg cm-2 s-1"),
        area_curve=curve,
    )


def _check(field: Field, threshold: float, background_scale: float | None) -> None:
    if not 1e-15 <= threshold <= 1e-3:
        raise InputError(f"threshold is {threshold:g}: give a probability from 1e-15 to 1e-3.")
    if background_scale is not None and not 0 < background_scale < np.inf:
        raise InputError(f"background_scale is {background_scale}: give a positive σ in arcsec.")
    if field.radius_column is not None:
        raise InputError("Detection needs a radius everywhere: --radius, --psf-map or --psf-law.")
    if field.ecf is None:
        raise InputError("Give --ecf. `xcore ecf` works it out from an ARF.")


def _source_table(maps: Maps, peaks: list[ImagePeak], ecf: float, jobs: int | None) -> Table:
    found = peak_columns(peaks)
    x, y = found["x"], found["y"]
    ra, dec = maps.grid.to_sky(x, y)
    measured = measure(maps, x, y, maps.psf.radius(x, y), jobs=jobs)
    depth = measured["exposure"] * measured["eef"]
    per_count = ecf / np.where(depth > 0, depth, np.nan)
    columns = {
        "ra": ra,
        "dec": dec,
        "position_err": found["error"] * maps.grid.scale,
        "false_probability": found["false_probability"],
        "flux": (measured["counts"] - measured["background"]) * per_count,
        "flux_err": np.sqrt(measured["counts"]) * per_count,
        "mask_radius": found["mask_radius"] * maps.grid.scale,
        "ecf": np.full(len(x), ecf),
    } | measured
    # The area curve counts sources at edges and holes too, so a fit must not leave them out.
    columns["aperture_flag"] = columns.pop("flag")
    return Table(columns, units={name: UNITS.get(name) for name in columns})


def merge_bands(bands: Mapping[str, Detection]) -> Table:
    """One row per source that any band shows.

    Two bands' detections are one source if each is the other's nearest and they lie within an
    aperture's radius. The position is that of the band which measures it best. Each band adds
    ``false_probability_<band>``, ``flux_<band>`` and ``flux_err_<band>``, NaN if undetected.

    Parameters
    ----------
    bands
        Each band's name, and what `detect_sources` found in it.

    Returns
    -------
    Table
        ``ra``, ``dec``, ``position_err``, ``radius`` and ``mask_radius``, then each band's columns.

    Examples
    --------
    >>> from xcore.simulate.images import Pointing
    >>> found = xcore.detect_sources(Pointing(size=128).observe(150.0, 2.0, 1e-14).field())
    >>> xcore.merge_bands({"soft": found}).colnames[5:]
    ['false_probability_soft', 'flux_soft', 'flux_err_soft']
    """
    shared = ("ra", "dec", "position_err", "radius", "mask_radius")
    merged: dict[str, Floats] = {name: np.empty(0) for name in shared}
    for band, detection in bands.items():
        new = {name: np.asarray(column) for name, column in detection.sources.columns.items()}
        rows = _same_source(merged, new)
        added = np.count_nonzero(rows < 0)
        rows[rows < 0] = len(merged["ra"]) + np.arange(added)
        merged = {name: np.r_[values, np.full(added, np.nan)] for name, values in merged.items()}
        sharper = ~(merged["position_err"][rows] <= new["position_err"])
        for name in shared[:4]:
            merged[name][rows[sharper]] = new[name][sharper]
        merged["mask_radius"][rows] = np.fmax(merged["mask_radius"][rows], new["mask_radius"])
        for name in ("false_probability", "flux", "flux_err"):
            merged[f"{name}_{band}"] = np.full(len(merged["ra"]), np.nan)
            merged[f"{name}_{band}"][rows] = new[name]
    units = {n: UNITS["flux"] if n.startswith("flux_") else UNITS.get(n) for n in merged}
    return Table(merged, units=units, meta={"CREATOR": CREATOR})


def _same_source(old: dict[str, Floats], new: dict[str, Floats]) -> Integers:
    """For each new source, its row among the old ones, or −1."""
    if not len(old["ra"]) or not len(new["ra"]):
        return np.full(len(new["ra"]), -1)
    before, after = (directions(sources["ra"], sources["dec"]) for sources in (old, new))
    distance, rows = KDTree(before).query(after)
    mutual = KDTree(after).query(before[rows])[1] == np.arange(len(after))
    return np.where(mutual & (distance < np.fmax(old["radius"][rows], new["radius"])), rows, -1)
