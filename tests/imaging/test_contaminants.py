"""What extraction does about other sources when it is given no list of them."""

import numpy as np
import pytest
from astropy.table import Table

import xcore
from xcore.imaging.apertures import Flag
from xcore.io.xray.images import image_hdu
from xcore.simulate.images import Pointing


def observed(x, y, photons, radius=3.0, size=200, seed=0):
    pointing = Pointing(size=size, radius=(radius, radius), vignetting=0)
    flux = np.multiply(photons, pointing.ecf / pointing.exposure)
    return pointing, pointing.observe(
        *pointing.grid.to_sky(np.array(x), np.array(y)), flux, seed=seed
    )


def at(pointing, x, y):
    ra, dec = pointing.grid.to_sky(np.array(x, float), np.array(y, float))
    return {"ra": ra, "dec": dec}


@pytest.mark.parametrize("radius", [3.0, 7.0])
def test_a_neighbour_is_flagged(radius):
    pointing, mock = observed([70.0], [120.0], 400, radius)
    catalog = at(pointing, 70 + radius * np.array([0, 1.5, 5.5]), [120] * 3)
    table = xcore.extract(catalog, mock.field())
    ignored = xcore.extract(catalog, mock.field(), detections=None)
    assert list(table["flag"]) == [0, Flag.NEAR_SOURCE, 0]
    assert list(table["detected"]) == [True, False, False]
    assert np.array_equal(table["counts"], ignored["counts"])
    assert not ignored["flag"].any()


def test_a_neighbour_is_kept_out_of_annuli():
    measured, true = {"auto": 0, None: 0}, {"auto": 0, None: 0}
    for seed in range(30):
        pointing, mock = observed([40.0], [50.0], 400, size=100, seed=seed)
        for detections in measured:
            row = xcore.extract(at(pointing, [56.5], [50]), mock.field(), detections=detections)[0]
            pixels = row["background_ratio"] * np.pi * 9
            measured[detections] += row["background_counts"]
            true[detections] += pixels * mock.background.data[0, 0]
    # Wings under a tenth of the background are left, and the counts scatter by 2 %.
    assert measured["auto"] / true["auto"] == pytest.approx(1, abs=0.1)
    assert measured[None] / true[None] > 2


@pytest.mark.parametrize("size", [41, 200])
@pytest.mark.parametrize("width", [1.0, 3.0, 7.0])
@pytest.mark.parametrize("photons", [300, 1e6])
def test_a_source_is_not_flagged_for_its_own_light(size, width, photons):
    """Not when it is wider than the stated PSF, nor when its wings cover its annulus."""
    pointing, mock = observed([size / 2], [size / 2], photons, width, size)
    field = mock.field(psf_map=None, radius=3.0, eef=0.7)
    row = xcore.extract(at(pointing, [size / 2], [size / 2]), field)[0]
    assert (row["flag"], row["detected"]) == (0, True)


def test_a_detected_galaxy_is_flagged_only_by_a_brighter_one():
    pointing, mock = observed([100.0, 108.0], [100.0, 100.0], [1000, 300])
    table = xcore.extract(at(pointing, [100, 108], [100, 100]), mock.field())
    assert list(table["detected"]) == [True, True]
    assert list(table["flag"]) == [0, Flag.NEAR_SOURCE]


@pytest.mark.parametrize("size", [1, 3, 9, 1000])
@pytest.mark.parametrize("lit", [0, 1, 50])
@pytest.mark.parametrize(("radius", "background"), [(0.6, None), (4.5, None), (4.5, 0.0)])
def test_tiny_and_nearly_empty_images(size, lit, radius, background):
    pointing, counts = Pointing(size=size), np.zeros((size, size), np.int32)
    counts[size // 2, size // 2] = lit
    level = None if background is None else np.full(counts.shape, background)
    image = image_hdu(counts, pointing.grid, "count")
    field = xcore.Field(image, 1e4, background=level, radius=radius, eef=0.7, ecf=1e-11)
    table = xcore.extract(at(pointing, size // 2 + np.array([0, 6]), [size // 2] * 2), field)
    assert list(table["counts"]) == [lit, 0]
    assert not table["flag"][0] & Flag.NEAR_SOURCE
    assert lit == 50 or not table["flag"][1] & Flag.NEAR_SOURCE


def test_an_empty_list_of_detections(tmp_path):
    pointing, mock = observed([], [], [], size=64)
    xcore.detect_sources(mock.field()).write(tmp_path)
    assert len(Table.read(tmp_path / "sources.ecsv")) == 0
    table = xcore.extract(
        at(pointing, [30], [30]), mock.field(), detections=tmp_path / "sources.ecsv"
    )
    assert (table["flag"][0], table["detected"][0]) == (0, False)
