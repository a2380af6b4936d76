"""Mock X-ray images, made photon by photon."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.data.surveys.number_counts import sources_per_dex
from xcore.errors import InputError
from xcore.imaging.field import Field
from xcore.imaging.psf import Profile
from xcore.imaging.sources.search import counts_needed
from xcore.io.files import PathLike
from xcore.io.xray.images import image_hdu, write_image
from xcore.io.xray.pixels import PixelGrid
from xcore.physics.detection import DETECTION_THRESHOLD

_MAX_PHOTONS = 1e8
_STEP = 0.01  # dex
_LOG_FLUX = np.arange(-16.0, -11.0, _STEP)  # of unrelated AGN; one brighter takes 300 deg²
_MARGIN = 5.0  # aperture radii around the image, from which their light still falls on it
_MAP_SCALES = {"true": 1.0, "high": 1.03, "low": 0.97}

BackgroundMap = Literal["true", "high", "low", "particles"]


@dataclass(frozen=True, kw_only=True, repr=False)
class MockImage:
    """A simulated counts ``image`` with its maps, as HDUs."""

    image: fits.PrimaryHDU
    exposure: fits.PrimaryHDU
    background: fits.PrimaryHDU
    psf_map: fits.PrimaryHDU
    ecf: float
    psf_slope: float

    def __repr__(self) -> str:
        rows, columns = self.image.shape
        return f"<MockImage: {self.image.data.sum():,} counts in {columns} × {rows} pixels>"

    def field(self, **changes: Any) -> Field:
        """The `Field` that describes it, without the true background unless that is passed."""
        settings: dict[str, Any] = {
            "psf_map": self.psf_map,
            "ecf": self.ecf,
            "psf_slope": self.psf_slope,
        }
        return Field(**{"image": self.image, "exposure": self.exposure} | settings | changes)

    def write(self, folder: PathLike) -> None:
        """Save image.fits, exposure.fits, background.fits and psf_map.fits in ``folder``."""
        for name in ("image", "exposure", "background", "psf_map"):
            write_image(getattr(self, name), Path(folder, f"{name}.fits"))


@dataclass(frozen=True, kw_only=True)
class Pointing:
    """A square observation. The defaults are like 400 ks of Chandra at 0.5–2 keV.

    Parameters
    ----------
    centre
        Right ascension and declination, degrees.
    size, pixel
        Pixels along a side, and their width in arcsec.
    exposure, vignetting
        Seconds on axis, and the fraction of that which is lost at the middle of a side.
    background
        Counts per arcsec² per second on axis. Half is vignetted; half is from particles.
    radius, eef, psf_slope
        The radius in arcsec that encloses ``eef``, on axis and at the middle of a side; and the
        King index.
    ecf
        Flux per count rate, erg cm⁻² per count.
    """

    centre: tuple[float, float] = (150.0, 2.0)
    size: int = 1024
    pixel: float = 1.0
    exposure: float = 4e5
    vignetting: float = 0.2
    background: float = 2.7e-7
    radius: tuple[float, float] = (1.5, 4.0)
    eef: float = 0.7
    psf_slope: float = 2.0
    ecf: float = 6.5e-12

    def __post_init__(self) -> None:
        positive = (self.size, self.pixel, self.exposure, self.ecf, *self.radius)
        if not (min(positive) > 0 and self.background >= 0 and 0 <= self.vignetting < 1):
            raise InputError(
                "size, pixel, exposure, radius and ecf must be positive, background not negative, "
                "and vignetting from 0 to below 1."
            )

    @cached_property
    def grid(self) -> PixelGrid:
        """The image's pixels on the sky: a tangent projection with north up."""
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], self.centre
        wcs.wcs.crpix = [(self.size + 1) / 2] * 2
        wcs.wcs.cdelt = [-self.pixel / 3600, self.pixel / 3600]
        return PixelGrid(wcs, (self.size, self.size))

    def random_positions(self, count: int, *, seed: int = 0) -> tuple[Floats, Floats]:
        """Right ascensions and declinations spread evenly over the image."""
        x, y = np.random.default_rng([seed, 1]).uniform(-0.5, self.size - 0.5, (2, count))
        return self.grid.to_sky(x, y)

    def unrelated_agn(self, *, seed: int = 0) -> tuple[Floats, Floats, Floats]:
        """Right ascensions, declinations and 0.5–2 keV fluxes on and around the image, from the
        number counts of Georgakakis et al. (2008) down to 10⁻¹⁶ erg cm⁻² s⁻¹."""
        rng, margin = np.random.default_rng([seed, 3]), _MARGIN * max(self.radius) / self.pixel
        area = ((self.size + 2 * margin) * self.pixel / 3600) ** 2
        numbers = rng.poisson(area * _STEP * sources_per_dex(_LOG_FLUX + _STEP / 2))
        log_flux = _LOG_FLUX.repeat(numbers) + _STEP * rng.random(numbers.sum())
        x, y = rng.uniform(-margin, self.size + margin, (2, len(log_flux))) - 0.5
        return *self.grid.to_sky(x, y), 10**log_flux

    def observe(
        self,
        ra: ArrayLike = (),
        dec: ArrayLike = (),
        flux: ArrayLike = (),
        *,
        seed: int = 0,
        crowded: bool = False,
        background_map: BackgroundMap = "true",
    ) -> MockImage:
        """An image of point sources with these positions (degrees) and fluxes (erg cm⁻² s⁻¹).

        A ``crowded`` sky also has the `unrelated_agn`, and its background map holds the mean light
        of all the sources that are too faint to detect. The ``background_map`` may be 3 %
        ``"high"`` or ``"low"``, or hold ``"particles"`` only. That changes no counts.
        """
        if background_map not in {*_MAP_SCALES, "particles"}:
            raise InputError(
                f"background_map is {background_map!r}: give true, high, low or particles."
            )
        rng, pixels = np.random.default_rng([seed, 2]), np.arange(self.size, dtype=np.float32)
        off_axis = self._off_axis(pixels, pixels[:, None])
        throughput = (1 - self.vignetting) ** off_axis
        particles = self.background * self.pixel**2 * self.exposure / 2
        background = particles * (1 + throughput)
        counts = rng.poisson(background).astype(np.int32)
        sources = np.array(np.broadcast_arrays(*np.atleast_1d(ra, dec, flux)), float)
        if crowded:
            sources = np.hstack([sources, self.unrelated_agn(seed=seed)])
        column, row = self._photons(rng, *sources)
        recorded = rng.random(len(row)) < throughput[row, column]
        np.add.at(counts, (row[recorded], column[recorded]), 1)
        if crowded:
            background += self._unresolved(*sources) * throughput
        if background_map == "particles":
            background[:] = particles
        else:
            background *= _MAP_SCALES[background_map]
        psf_map = self._hdu(self._radius(off_axis), "arcsec")
        psf_map.header["ECF"] = (self.eef, "enclosed counts fraction")
        return MockImage(
            image=self._hdu(counts, "count"),
            exposure=self._hdu(self.exposure * throughput, "s"),
            background=self._hdu(background, "count"),
            psf_map=psf_map,
            ecf=self.ecf,
            psf_slope=self.psf_slope,
        )

    def _hdu(self, data: np.ndarray, unit: str) -> fits.PrimaryHDU:
        hdu = image_hdu(data, self.grid, unit)
        hdu.header["CREATOR"] = "xcore.simulate"  # so that no command takes it for its own output
        return hdu

    def _off_axis(self, x: Floats, y: Floats) -> Floats:
        """The squared distance from the axis, which is 1 at the middle of a side."""
        middle = (self.size - 1) / 2
        return ((x - middle) ** 2 + (y - middle) ** 2) / (self.size / 2) ** 2

    def _radius(self, off_axis: Floats) -> Floats:
        return self.radius[0] * (self.radius[1] / self.radius[0]) ** off_axis**0.5

    def _unresolved(self, ra: Floats, dec: Floats, flux: Floats) -> float:
        """Photons per pixel, before vignetting, from sources whose mean counts are undetected."""
        x, y = self.grid.to_pixel(ra, dec)
        on = np.maximum(*np.abs(np.array([x, y]) - (self.size - 1) / 2)) < self.size / 2
        off_axis, photons = self._off_axis(x[on], y[on]), flux[on] * self.exposure / self.ecf
        throughput, area = (1 - self.vignetting) ** off_axis, np.pi * self._radius(off_axis) ** 2
        blank = self.background * area * self.exposure * (1 + throughput) / 2
        faint = blank + photons * throughput * self.eef < counts_needed(blank, DETECTION_THRESHOLD)
        return float(photons[faint].sum() / self.size**2)

    def _photons(
        self, rng: np.random.Generator, ra: Floats, dec: Floats, flux: Floats
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pixels that the sources' photons strike, before vignetting."""
        mean = flux * self.exposure / self.ecf
        if not (np.all(mean >= 0) and mean.sum() < _MAX_PHOTONS):
            raise InputError(
                f"flux must be in erg/cm²/s, not negative, and give under {_MAX_PHOTONS:g} photons."
            )
        x, y = np.repeat(self.grid.to_pixel(ra, dec), rng.poisson(mean), axis=1)
        profile = Profile(self.eef, self.psf_slope)
        core = profile.core(self._radius(np.minimum(self._off_axis(x, y), 2)) / self.pixel)
        distance = core * profile.cores_enclosing(rng.random(len(x)))
        angle = rng.uniform(0, 2 * np.pi, len(x))
        column, row = np.rint([x + distance * np.cos(angle), y + distance * np.sin(angle)])
        on = (column >= 0) & (column < self.size) & (row >= 0) & (row < self.size)
        return column[on].astype(int), row[on].astype(int)


#: Pointings like each telescope's at 0.5–2 keV: eFEDS, 50 ks of EPIC pn, and 400 ks of ACIS-I.
TELESCOPES = {
    "erosita": Pointing(pixel=4.0, exposure=2e3, background=7e-7, radius=(22.0, 22.0), ecf=9.3e-13),
    "xmm": Pointing(
        size=400,
        pixel=4.0,
        exposure=5e4,
        vignetting=0.6,
        background=1e-6,
        radius=(16.0, 20.0),
        psf_slope=1.5,
        ecf=1.6e-12,
    ),
    "chandra": Pointing(),
}
