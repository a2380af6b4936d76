"""A million apertures of varying radius on an 8,000² image, against photutils."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from photutils.aperture import CircularAperture, aperture_photometry

import xcore
from xcore.io.xray.images import image_hdu, write_image
from xcore.simulate.images import Pointing


@pytest.fixture(scope="module", params=[(512, 1000), (8000, 1_000_000)], ids=["small", "large"])
def survey(request, tmp_path_factory):
    """A field on disk, a catalogue with radii of 2 to 8 pixels, and the maps in memory."""
    size, count = request.param
    pointing, rng = Pointing(size=size), np.random.default_rng(0)
    background = np.full((size, size), 0.1, np.float32)
    maps = {
        "image": rng.poisson(0.1, background.shape).astype(np.int32),
        "exposure": 1e6 * background,
        "background": background,
    }
    files = {name: tmp_path_factory.mktemp("maps") / f"{name}.fits" for name in maps}
    for name, data in maps.items():
        unit = "s" if name == "exposure" else "count"
        write_image(image_hdu(data, pointing.grid, unit), files[name])
    ra, dec = pointing.random_positions(count)
    # Only 61 different radii, which lets photutils take many positions in each call.
    catalog = {"ra": ra, "dec": dec, "r": rng.integers(20, 81, count) / 10}
    return files, catalog, maps, pointing.grid.wcs


def field_of(files):
    return xcore.Field(**files, radius_column="r", eef=0.7, ecf=1e-11)


apertures_only = partial(xcore.extract, detections=None, blanks=0)


def photutils_counts(catalog, counts, wcs):
    """Its fastest route, pixel apertures grouped by radius, on one map that is already read."""
    places = np.transpose(wcs.all_world2pix(catalog["ra"], catalog["dec"], 0))
    sums = np.empty(len(places))
    for radius in np.unique(catalog["r"]):
        rows = catalog["r"] == radius
        circles = CircularAperture(places[rows], radius)
        sums[rows] = aperture_photometry(counts, circles, method="center")["aperture_sum"]
    return sums


def test_extract(benchmark, versus, report, stopwatch, survey):
    """xcore reads three maps and measures them all; photutils sums the counts alone."""
    files, catalog, maps, wcs = survey
    table = benchmark.pedantic(apertures_only, (catalog, field_of(files)), rounds=3)
    theirs = []
    seconds = stopwatch(lambda: theirs.append(photutils_counts(catalog, maps["image"], wcs)))
    assert np.array_equal(table["counts"], theirs[0])
    versus("photutils", seconds)
    alone = stopwatch(lambda: apertures_only(catalog, field_of(files), jobs=1), 2)
    report("speed-up on one thread", seconds / alone, "x")
    annuli = field_of(files | {"background": None})
    report("xcore with annuli", stopwatch(lambda: apertures_only(catalog, annuli)), "s")
    default = stopwatch(lambda: xcore.extract(catalog, field_of(files)), 2)
    report("xcore with detection and blanks", default, "s")
    report("speed-up with detection and blanks", seconds / default, "x")
    bare = stopwatch(lambda: xcore.extract(catalog, field_of(files), blanks=0), 2)
    report("time with blanks over that without", default / bare, "x")
    report("the default with annuli", stopwatch(lambda: xcore.extract(catalog, annuli)), "s")
    for name, extract in {"": apertures_only, ", by default": xcore.extract}.items():
        tracemalloc.start()
        extract(catalog, field_of(files))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        report(
            f"peak memory over the maps'{name}", peak / sum(m.nbytes for m in maps.values()), "x"
        )
