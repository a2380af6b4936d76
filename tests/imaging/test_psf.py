"""The PSF's size from other tools: Chandra's ray trace and apetool's cubes."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits

import xcore
from xcore.imaging.psf import chandra_radius
from xcore.simulate.images import Pointing


@pytest.mark.parametrize("energy", [1.5, 2.3])
def test_the_chandra_law_agrees_with_a_ray_trace(public_data, energy):
    light, header = fits.getdata(public_data / "psf/acisf08478_r0043b_psf3.fits.gz", header=True)
    source, aim = (SkyCoord(header[f"RA{k}"], header[f"DEC{k}"], unit="deg") for k in ("", "_PNT"))
    y, x = np.indices(light.shape)
    distance = np.hypot(*(v - np.average(v, weights=light) for v in (x, y))).ravel() * 0.492
    order = np.argsort(distance)
    growth = np.cumsum(light.ravel()[order]) / light.sum()
    for fraction in (0.3, 0.5, 0.7, 0.8, 0.9, 0.95):
        radius = chandra_radius(source.separation(aim).arcmin, fraction, energy)
        assert radius == pytest.approx(np.interp(fraction, growth, distance[order]), rel=0.15)
        assert np.interp(radius, distance[order], growth) == pytest.approx(fraction, rel=0.07)


def cube():
    """Radii of 2 to 7.5 pixels in the first of 21 columns, and a tenth more in each next one."""
    return np.zeros((12, 21, 21)) + np.arange(2, 8, 0.5)[:, None, None] + np.arange(21) / 10


@pytest.mark.parametrize(
    "wcs", [None, Pointing(size=21, pixel=4 * 101 / 21), Pointing(size=101, pixel=4.0)]
)
@pytest.mark.parametrize(("eef", "pixels"), [(None, 5), (0.4, 2), (0.625, 4.25), (0.95, 7.5)])
def test_an_apetool_cube_gives_radii_in_the_images_pixels(scene, tmp_path, wcs, eef, pixels):
    scene.grid = Pointing(size=101, pixel=4.0).grid
    fits.writeto(tmp_path / "psf.fits", cube(), wcs and wcs.grid.wcs.to_header())
    field = scene.field(radius=None, psf_map=tmp_path / "psf.fits", eef=eef)
    psf, x, y = field.load().psf, np.array([0.0, 50, 100]), np.array([90.0, 50, 3])
    assert psf.radius(x, y) == pytest.approx(4 * (pixels + np.arange(3)))
    assert psf.radius_90(x, y) == pytest.approx([28, 32, 36])
    row = xcore.extract(scene.catalog(50.2, 50.3), field)[0]
    assert row["eef"] == pytest.approx(eef or 0.7, abs=0.03)


def test_other_cubes_are_refused(scene):
    for changes, cause in [
        ({"psf_map": cube()[:5]}, "not apetool's 12"),
        ({"psf_map": cube()[::-1]}, "rising radii"),
        ({"psf_map": cube(), "eef": 0.3}, "0.4 to 0.95"),
    ]:
        with pytest.raises(xcore.InputError, match=cause):
            scene.row(radius=None, **changes)
