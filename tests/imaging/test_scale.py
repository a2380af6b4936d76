"""Large apertures and large images: the same answers, in bounded time and memory."""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import xcore
from xcore.imaging.counts import extraction
from xcore.imaging.sources import sensitivity
from xcore.imaging.sources.locating import locate_sources
from xcore.imaging.sources.search import Search
from xcore.io.xray.images import image_hdu, write_image
from xcore.simulate.images import Pointing


def blank_field(size, rate, radius):
    grid = Pointing(size=size, pixel=1.0).grid
    counts = np.random.default_rng(0).poisson(rate, grid.shape).astype(np.int32)
    return xcore.Field(image_hdu(counts, grid, "count"), 1e5, radius=radius, eef=0.7, ecf=1e-11)


def half_area_flux(field):
    curve = xcore.detect_sources(field).area_curve
    return np.interp(0.5, curve["area"] / curve["area"][-1], curve["flux"])


@pytest.mark.parametrize("rate", [0.003, 30])
def test_strips_find_every_aperture_that_passes(rate):
    search = Search.over(blank_field(200, rate, 3.0).load(), None)
    background = np.full((200, 200), rate, np.float32)
    passes = search.counts >= search.needed(search.sums(background), 1e-3)
    found = search.significant(background, 1e-3)
    assert passes.any()
    np.testing.assert_array_equal([found.row, found.column], np.nonzero(passes))


def test_sources_that_are_fitted_together_are_those_of_one_at_a_time(monkeypatch):
    crowded = Pointing(size=200, pixel=4.0, exposure=1e6, radius=(8.0, 16.0)).observe(crowded=True)
    search = Search.over(crowded.field().load(), 1)
    together = locate_sources(search, 4e-6)
    monkeypatch.setattr("xcore.imaging.sources.peaks._AHEAD", 1)
    assert len(together) > 50
    np.testing.assert_allclose(together, locate_sources(search, 4e-6), rtol=1e-4)


def test_binning_a_large_aperture_keeps_the_area_curve(monkeypatch):
    field = blank_field(400, 0.01, 40.0)
    binned = half_area_flux(field)
    monkeypatch.setattr(sensitivity, "_SAMPLED_RADIUS", 1000)
    assert binned / half_area_flux(field) == pytest.approx(1, abs=0.02)


def test_a_radius_of_150_pixels_takes_seconds():
    start = time.process_time()
    half_area_flux(blank_field(500, 0.1, 150.0))
    assert time.process_time() - start < 30


@pytest.mark.parametrize("names", [("image", "exposure"), ("image", "exposure", "background")])
def test_extraction_needs_about_twice_its_maps(tmp_path, names):
    pointing, shape = Pointing(size=1500, pixel=1.0), (1500, 1500)
    maps = {
        "image": (np.random.default_rng(0).poisson(0.1, shape).astype(np.int32), "count"),
        "exposure": (np.full(shape, 1e5, np.float32), "s"),
        "background": (np.full(shape, 0.1, np.float32), "count"),
    }
    files = {name: tmp_path / f"{name}.fits" for name in names}
    for name, path in files.items():
        write_image(image_hdu(maps[name][0], pointing.grid, maps[name][1]), path)
    field, extract = xcore.Field(**files, radius=2.5, eef=0.7, ecf=1e-11), xcore.extract
    tracemalloc.start()
    try:
        extract({"ra": [150.0], "dec": [2.0]}, field, jobs=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.3 * sum(maps[name][0].nbytes for name in names)


def test_each_tile_gets_only_its_galaxies_and_measures_them_as_it_would_alone(monkeypatch):
    """At a pole, across ra = 0 and elsewhere, with apertures that hang over the edges."""
    tiles = [Pointing(size=64, centre=centre) for centre in [(0, 90), (0, 0), (150, -40)]]
    around = [replace(tile, size=90).random_positions(400) for tile in tiles]
    ra, dec = np.hstack([*around, [[np.nan], [np.nan]]])
    catalog = {"ra": ra, "dec": dec, "r": np.linspace(2, 9, len(ra)), "ecf": 1e-13 * (50 + ra)}
    sources = {"ra": ra[:-1:50], "dec": dec[:-1:50] - 1e-4, "position_err": np.full(24, 0.5)}
    matched = xcore.match_sources(sources, catalog, magnitude="r").table
    fields = [t.observe().field(psf_map=None, ecf=None, radius_column="r", eef=0.7) for t in tiles]
    alone = [xcore.extract(catalog, field, detections=matched) for field in fields]
    measure, sizes = extraction.measure_field, []
    monkeypatch.setattr(
        extraction, "measure_field", lambda f, own: sizes.append(len(own.ra)) or measure(f, own)
    )
    monkeypatch.setattr("xcore.waves._ROWS", 500)
    together = xcore.extract(catalog, fields, detections=matched)
    assert len(sizes) == 3
    assert max(sizes) <= 400
    assert together["detected"].any()
    for number, table in enumerate(alone):
        rows = slice(400 * number, 400 * number + 400)
        for name in set(table.colnames) - {"field"}:
            np.testing.assert_array_equal(together[name][rows], table[name][rows])
