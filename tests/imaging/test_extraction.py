"""Flags, backgrounds, several fields, and the fit of what comes out."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

import xcore
from xcore.imaging.apertures import Flag
from xcore.imaging.maps import read_counts
from xcore.simulate.images import Pointing


def test_each_flag_and_no_row_dropped(scene):
    scene.exposure[:, 80:90], scene.exposure[20, 20] = 500, 0
    counts, background = scene.counts.astype(float), np.full(scene.grid.shape, 0.5)
    counts[40, 20], background[65:75, 15:25] = np.nan, 0
    places = {
        (50.2, 50.3): 0,
        (1, 50): Flag.OFF_IMAGE,
        (-900, 50): Flag.OFF_IMAGE,
        (85, 50): Flag.LOW_EXPOSURE,
        (21, 20): Flag.LOW_EXPOSURE,
        (21, 40): Flag.MASKED,
        (20, 70): Flag.NO_BACKGROUND,
        (60, 84): Flag.NEAR_SOURCE,
        (40, 20): Flag.NO_APERTURE,
        (41, 41): Flag.NO_POSITION,
        (42, 42): Flag.OFF_IMAGE,
    }
    catalog = scene.catalog(*np.transpose(list(places))) | {"r": np.full(len(places), 3.0)}
    catalog["r"][-3], catalog["ra"][-2] = np.nan, np.nan
    catalog["ra"][-1], catalog["dec"][-1] = 330, -2  # the far side of the sky
    field = scene.field(
        image=scene.hdu(counts), background=background, radius=None, radius_column="r"
    )
    table = xcore.extract(catalog, field, detections=scene.catalog(60, 90))
    assert list(table["flag"]) == list(places.values())
    assert np.array_equal(table["ra"], catalog["ra"], equal_nan=True)
    assert table["background"][0] == 0.5 * np.sum(scene.distance(50.2, 50.3) < 3)


def test_a_detection_spares_only_its_own_galaxy(scene):
    zone = 1.5 * 3 * 3 / np.sqrt(7 / 3)  # for King index 2, r90 = 3 cores and r70 = √(7/3)
    catalog = scene.catalog([50.5, 52, 50 + zone - 0.05, 50 + zone + 0.05], [50] * 4)
    source = scene.catalog(50, 50)
    nearest = xcore.extract(catalog, scene.field(), detections=source)
    assert list(nearest["flag"]) == [0, 8, 8, 0]
    source |= {"counterpart_ra": catalog["ra"][1:2], "counterpart_dec": catalog["dec"][1:2]}
    matched = xcore.extract(catalog, scene.field(), detections=source)
    assert list(matched["flag"]) == [8, 0, 8, 0]
    assert list(matched["detected"]) == [False, True, False, False]
    source |= {"counterpart_ra": [np.nan], "mask_radius": [20.0]}
    assert np.all(xcore.extract(catalog, scene.field(), detections=source)["flag"] & 8)


def test_annulus_masks_sources_and_weighs_exposure(scene):
    scene.exposure[:, 55:] = 3e3
    source = scene.catalog(70.1, 50.2) | {"mask_radius": [9.5]}
    row = xcore.extract(
        scene.catalog(50.2, 50.3), scene.field(), detections=source, annulus=(10, 25)
    )[0]
    distance = scene.distance(50.2, 50.3)
    ring = (distance > 10) & (distance < 25) & (scene.distance(70.1, 50.2) > 9.5)
    assert row["background_counts"] == scene.counts[ring].sum()
    ratio = scene.exposure[ring].sum() / scene.exposure[distance < 3].sum()
    assert row["background_ratio"] == pytest.approx(ratio)


def test_the_deepest_usable_field_is_taken(scene):
    mask = np.ones(scene.grid.shape)
    mask[30, 30] = 0
    shallow = scene.field(name="shallow", image=scene.hdu(scene.counts + 50))
    deep = scene.field(name="deep", exposure=5e4, mask=mask)
    away = Pointing(centre=(10.0, -40.0), size=64).observe().field(name="away")
    catalog = Table(scene.catalog([60, 30], [60, 30]))
    catalog.add_row((10.0, -40.0))
    for fields in ([shallow, deep, away], [away, deep, shallow]):
        table = xcore.extract(catalog, fields)
        assert list(table["field"]) == ["deep", "shallow", "away"]
        assert not table["flag"].any()


def test_the_catalogues_columns_survive_and_its_arrays_are_untouched(scene):
    catalog = Table(scene.catalog([50], [50]) | {"Flag": [7], "background": [1.0], "id": ["a"]})
    before = catalog.colnames
    table = xcore.extract(catalog, scene.field())
    assert (table["input_Flag"][0], table["flag"][0], table["id"][0]) == (7, 0, "a")
    assert "background" not in table.colnames
    assert catalog.colnames == before


def test_shifts_are_30_to_60_arcsec_and_own_no_source():
    pointing = Pointing(size=300, centre=(359.99, 80.0))
    ra, dec = pointing.random_positions(2000)
    catalog, field = {"RA": ra, "DEC": dec}, pointing.observe().field()
    sources = {"ra": ra[:50], "dec": dec[:50]}
    table = xcore.extract(catalog, field, shift=(30, 60), detections=sources)
    moved = SkyCoord(table["ra"], table["dec"]).separation(SkyCoord(ra, dec, unit="deg")).arcsec
    assert 30 <= moved.min() < 30.2
    assert 59.8 < moved.max() <= 60
    assert not table["detected"].any()
    assert np.array_equal(table["input_RA"], ra)


def test_results_do_not_depend_on_threads():
    pointing = Pointing(size=300)
    catalog = dict(zip(["ra", "dec"], pointing.random_positions(40_000), strict=True))
    one, three = (xcore.extract(catalog, pointing.observe().field(), jobs=n) for n in (1, 3))
    assert one.as_array().tobytes() == three.as_array().tobytes()


def test_images_to_table_to_fit_recovers_the_injected_peak():
    pointing, rng = Pointing(exposure=2e6), np.random.default_rng(0)
    ra, dec = pointing.random_positions(3000)
    z = rng.uniform(0.4, 0.6, 3000)
    per_lx = xcore.Spectrum().flux_per_luminosity(z, xcore.Cosmology())
    mock = pointing.observe(ra, dec, 10 ** rng.normal(40.6, 0.27, 3000) * per_lx)
    galaxies = {"ra": ra, "dec": dec, "z": z, "log_mass": np.full(3000, 10.0)}
    # The map that detection makes holds the unresolved neighbours too, as a background must.
    found = xcore.detect_sources(mock.field())
    field = mock.field(background=found.background)
    peak = xcore.fit_distribution(xcore.extract(galaxies, field, detections=found.sources)).peak()
    assert peak.status == "measured"
    assert peak.log_lx == pytest.approx(40.6, abs=0.1)


def test_blank_efeds_sky_gives_no_peak_and_no_population(efeds):
    image, exposure, _ = efeds
    mask = fits.getdata(image.with_name("mask.fits.gz"))
    y, x = np.indices(mask.shape)
    mask[(np.hypot(x - 256, y - 256) < 110) | (np.hypot(x - 55, y - 65) < 40)] = 0
    field = xcore.Field(image, exposure, mask=mask, radius=20, eef=0.6, ecf=1e-12)
    ra, dec = read_counts(field.image)[1].to_sky(
        *np.random.default_rng(0).uniform(0, 511, (2, 2500))
    )
    table = xcore.extract({"ra": ra, "dec": dec}, field)
    table["z"], table["log_mass"] = 0.05, 9.0
    fit = xcore.fit_distribution(table)
    assert fit.peak().status == "upper_limit"
    assert np.median(fit.fraction_above(40)) < 0.01
