"""Aperture sums against photutils, plain NumPy and numerical integrals."""

import tarfile

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st
from photutils.aperture import CircularAperture, aperture_photometry
from scipy.integrate import dblquad
from scipy.signal import convolve2d

import xcore
from xcore.imaging.apertures import disc_sums
from xcore.imaging.maps import read_counts
from xcore.imaging.psf import chandra_radius, xmm_radius
from xcore.kernels import _apertures
from xcore.simulate.images import Pointing

coordinates = st.floats(-12, 42)


@given(coordinates, coordinates, st.floats(0.1, 14), st.floats(0.01, 20))
def test_kernels_equal_boolean_masks(x, y, radius, width):
    rng = np.random.default_rng(1)
    counts = rng.poisson(3, (25, 31)).astype(np.int32)
    exposure = rng.integers(0, 9, counts.shape).astype(np.float32)
    status = rng.choice(np.uint8([0, 0, 0, 1, 2]), counts.shape)
    x, y = round(x, 3) + 1e-5 * np.pi, round(y, 3) + 1e-5 * np.e  # no centre exactly on an edge
    rows, columns = np.indices(counts.shape)
    distance = np.hypot(columns - x, rows - y)
    place = [np.array([v]) for v in (x, y, radius, radius + width)]
    used = (distance < radius) & (status != 1) & (exposure > 0)
    moved = [place[0] - 7, place[1] + 3, *place[2:]], np.int32([[[0, 0], [7, -3]]])
    sums = _apertures.circles(counts, exposure, 2 * exposure, status, *moved[0], 2, moved[1])[0, 1]
    assert list(sums[:3]) == [counts[used].sum(), 2 * exposure[used].sum(), exposure[used].sum()]
    assert sums[5] - sums[6] == np.sum(distance < radius)
    ring = (distance >= radius) & (distance < radius + width) & (status == 0) & (exposure > 0)
    sums = _apertures.annuli(counts, exposure, status, *place)[0]
    assert list(sums) == [counts[ring].sum(), exposure[ring].sum()]


def test_disc_sums_equal_a_convolution():
    rng = np.random.default_rng(2)
    values, reach = rng.poisson(2, (150, 40)), rng.choice(np.int32([0, 1, 8, 25]), (150, 40))
    reach[100:] = 8
    found, squares = disc_sums(values, reach), np.arange(-5, 6) ** 2
    for limit in np.unique(reach):
        expected = convolve2d(values, np.add.outer(squares, squares) <= limit, mode="same")
        assert np.array_equal(found[reach == limit], expected[reach == limit])


@pytest.mark.parametrize(("radius", "slope"), [(0.9, 2), (1.6, 1.5), (3.2, 2), (2.5, 8)])
def test_eef_is_the_integral_over_the_pixels_used(scene, radius, slope):
    core = radius / np.sqrt(0.3 ** (1 / (1 - slope)) - 1)

    def king(y, x):
        squared = (x - 50.2) ** 2 + (y - 50.3) ** 2
        return (slope - 1) / (np.pi * core**2) * (1 + squared / core**2) ** -slope

    mask = np.ones(scene.grid.shape)
    mask[51, 50] = 0
    scene.exposure[:, :50] = 4e3
    rows, columns = np.nonzero((scene.distance(50.2, 50.3) < radius) & (mask > 0))
    parts = [
        dblquad(king, i - 0.5, i + 0.5, j - 0.5, j + 0.5)[0]
        for j, i in zip(rows, columns, strict=True)
    ]
    row = scene.row(radius=radius, psf_slope=slope, mask=mask)
    assert row["eef"] == pytest.approx(sum(parts), rel=1e-3)
    weighted = np.average(scene.exposure[rows, columns], weights=parts)
    assert row["exposure"] == pytest.approx(weighted, rel=1e-3)


def test_simulated_sources_give_back_their_flux():
    pointing = Pointing(size=256, radius=(1.2, 4.0))
    x, y = np.mgrid[20:240:31, 20:240:31].reshape(2, -1) + np.random.default_rng(0).random((2, 64))
    ra, dec = pointing.grid.to_sky(x, y)
    mock = pointing.observe(ra, dec, 2e-13)
    table = xcore.extract({"ra": ra, "dec": dec}, mock.field(background=mock.background))
    expected = 2e-13 * table["exposure"] * table["eef"] / table["ecf"] + table["background"]
    assert np.std(table["eef"]) > 0.005
    assert table["counts"].sum() / expected.sum() == pytest.approx(1, abs=0.006)
    assert np.std((table["counts"] - expected) / np.sqrt(expected)) < 1.3


@pytest.mark.parametrize(
    ("axes", "equinox"),
    [
        (("RA---TAN", "DEC--TAN"), 2000),
        (("RA---TAN", "DEC--TAN"), 1950),
        (("GLON-SIN", "GLAT-SIN"), 2000),
        (("DEC--TAN", "RA---TAN"), 2000),
    ],
)
def test_a_lit_pixel_is_found_at_its_sky_position(axes, equinox):
    wcs = WCS(naxis=2)
    wcs.wcs.equinox = equinox
    wcs.wcs.ctype, wcs.wcs.crpix = axes, (20, 35)
    wcs.wcs.crval = (-71.0, 0.001) if axes[0].startswith("DEC") else (0.001, -71.0)
    wcs.wcs.cd = np.array([[-0.8, 0.6], [0.6, 0.8]]) * 2 / 3600
    counts = np.zeros((60, 45), np.int16)
    counts[41, 12] = 7
    sky = wcs.pixel_to_world([12, 13, 11, 12, 12], [41, 41, 41, 40, 42]).icrs
    field = xcore.Field(fits.PrimaryHDU(counts, wcs.to_header()), 1e3, radius=1, eef=0.5, ecf=1e-11)
    table = xcore.extract({"ra": sky.ra.deg, "dec": sky.dec.deg}, field)
    assert list(table["counts"]) == [7, 0, 0, 0, 0]


def test_off_axis_laws_pass_through_their_published_radii():
    assert chandra_radius(10.0, 0.9, 1.49) == pytest.approx(10.1)
    assert chandra_radius(10.0, 0.5) == pytest.approx(4.43)
    assert xmm_radius(10.0, 0.9) == pytest.approx(63.14)


def test_radius_from_a_law_a_map_or_a_column(scene):
    catalog = scene.catalog([50, 80], [50, 50]) | {"r": [2.0, 5.0]}

    def radii(**size):
        return xcore.extract(catalog, scene.field(radius=None, **size))["radius"].value

    assert radii(radius_column="r") == pytest.approx([2, 5])
    aim = SkyCoord(150, 2, unit="deg").directional_offset_by(0, np.radians(10 / 60))
    law = radii(psf_law="chandra", aim=(aim.ra.deg, aim.dec.deg), eef=0.9, psf_energy=1.49)
    assert law == pytest.approx([10.1, 10.1 + 9 * 0.05**2], rel=1e-4)
    coarse = Pointing(size=11, pixel=10.0).grid.wcs.to_header()
    coarse["BUNIT"] = "pixel"
    sizes = fits.PrimaryHDU(np.tile(np.arange(11) / 10, (11, 1)), coarse)
    assert radii(psf_map=sizes) == pytest.approx([5, 8])


def test_counts_equal_photutils_on_the_efeds_field(efeds):
    image, exposure, counts = efeds
    field = xcore.Field(image, exposure, radius_column="r", eef=0.6, ecf=1e-12)
    grid, rng = read_counts(field.image)[1], np.random.default_rng(3)
    (x, y), radius = rng.uniform(-8, 520, (2, 6000)), np.repeat([9.0, 20.0, 47.3], 2000)
    ra, dec = grid.wcs.all_pix2world(x, y, 0)
    table = xcore.extract({"ra": ra, "dec": dec, "r": radius}, field)
    for r in np.unique(radius):
        circles = CircularAperture(np.c_[x, y][radius == r], r / (0.0011111111276679 * 3600))
        expected = np.nan_to_num(
            aperture_photometry(counts, circles, method="center")["aperture_sum"]
        )
        assert np.array_equal(table["counts"][radius == r], expected)
    assert table["counts"][table["flag"] & 1 > 0].sum() > 100


@pytest.mark.slow
def test_cutouts_reproduce_the_dwarf_table(public_data, tmp_path):
    dwarfs = Table.read(public_data / "efeds-gama" / "dwarfs.csv")
    with tarfile.open(public_data / "efeds-gama" / "cutouts_0p5-2keV.tar.xz") as archive:
        files = {
            m.name.removeprefix("./"): archive.extractfile(m).read() for m in archive if m.isfile()
        }
    fields = []
    for number, name in enumerate(dwarfs["cutout"]):
        (path := tmp_path / f"{number}.fits").write_bytes(files[name])
        fields.append(xcore.Field(path, 1000, radius=20, eef=0.6, ecf=8.48e-13))
    table = xcore.extract(dwarfs, fields, annulus=(35, 58), detections=None)
    assert not table["flag"].any()
    assert np.array_equal(table["counts"], dwarfs["counts"])
    assert np.array_equal(table["background_counts"], dwarfs["background_counts"])
    assert table["background_ratio"].value == pytest.approx(
        dwarfs["background_ratio"].value, abs=1e-4
    )
