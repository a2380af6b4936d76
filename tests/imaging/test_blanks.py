"""Blank positions, against galaxies that are put in their places and galaxies that emit nothing."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import xcore
from xcore.imaging.counts.blanks import Blanks, Places, ring_radius
from xcore.imaging.maps import read_counts
from xcore.imaging.psf import Profile
from xcore.io.xray.pixels import PixelGrid
from xcore.simulate.images import TELESCOPES, Pointing

POINTING = replace(TELESCOPES["erosita"], size=256, exposure=1e4)


def blank_places(grid, catalog, radius=22.0, copy=1):
    """Right ascension and declination of one of each galaxy's blanks."""
    x, y = grid.to_pixel(catalog["ra"], catalog["dec"])
    radius, rows = np.full(len(x), radius), np.arange(len(x))
    distance = ring_radius(radius, Profile(0.7).radius_90(radius), None, grid.scale)
    shifts = Blanks.around(catalog["ra"], catalog["dec"], 4, 0).shifts(grid, rows, x, y, distance)
    return grid.to_sky(*Places(x, y, shifts).at(rows, np.full(len(x), copy)))


def catalog_of(count, pointing=POINTING):
    return dict(zip(("ra", "dec"), pointing.random_positions(count), strict=True))


def pooled(table, name):
    """A column of all the blanks that would have no flag."""
    clear = [(table[f"blank{k}_exposure"] > 0) & ~table[f"blank{k}_near"] for k in range(1, 5)]
    return np.hstack([table[f"blank{k}_{name}"][rows] for k, rows in enumerate(clear, 1)])


@pytest.mark.parametrize("mapped", [True, False])
def test_a_blank_is_what_one_more_galaxy_would_be(mapped):
    mock, catalog = POINTING.observe(crowded=True), catalog_of(600)
    field = mock.field(background=mock.background if mapped else None)
    sources = xcore.detect_sources(field).sources
    table = xcore.extract(catalog, field, detections=sources)
    ra, dec = blank_places(POINTING.grid, catalog)
    names = ["counts", "exposure", *["background"] * mapped]
    names += ["background_counts", "background_ratio"] * (not mapped)
    excess = table["blank1_counts"] - np.median(table["blank1_counts"])
    seen = set()
    for row in [*np.argsort(-excess)[:12], *np.flatnonzero(table["flag"] == 0)[:25]]:
        more = {"ra": np.r_[catalog["ra"], ra[row]], "dec": np.r_[catalog["dec"], dec[row]]}
        galaxy = xcore.extract(more, field, detections=sources, blanks=0)[-1]
        seen.add((int(galaxy["flag"]), bool(galaxy["detected"])))
        assert table["blank1_near"][row] == (galaxy["flag"] == 8)
        if galaxy["flag"] not in (0, 8):
            assert table["blank1_exposure"][row] == 0
        else:
            blank = [table[f"blank1_{name}"][row] for name in names]
            assert blank == pytest.approx([galaxy[name] for name in names], rel=1e-6)
    assert seen >= {(0, False), (0, True), (8, False), (1, False)}


@pytest.mark.parametrize("ending", ["fits", "ecsv"])
def test_a_blank_is_matched_by_chance_as_often_as_a_galaxy_of_its_magnitude(tmp_path, ending):
    """Every source's true host is bright, or not in the catalogue."""
    pointing, rng = Pointing(size=1000, radius=(3.0, 3.0), vignetting=0), np.random.default_rng(0)
    catalog = catalog_of(20_000, pointing) | {"m": rng.uniform(18, 24, 20_000)}
    hosts = np.flatnonzero(catalog["m"] < 20)[:500]
    x, y = rng.normal(pointing.grid.to_pixel(catalog["ra"][hosts], catalog["dec"][hosts]), 1.0)
    ra, dec = np.hstack([pointing.grid.to_sky(x, y), pointing.random_positions(500, seed=1)])
    matches = xcore.match_sources({"ra": ra, "dec": dec}, catalog, magnitude="m", position_err=1)
    matches.write(path := tmp_path / f"matched.{ending}")
    # An aperture holds the photon on a source's pixel only if it is usable by owning that.
    mock = replace(pointing, background=0).observe()
    column, row = np.rint(pointing.grid.to_pixel(ra, dec)).astype(int).clip(0, 999)
    mock.image.data[row, column] = 1
    field = mock.field(background=np.ones((1000, 1000)))
    table = xcore.extract(catalog, field, detections=path)
    table.remove_rows(hosts)
    bright, faint = (table[rows] for rows in (table["m"] < 20, table["m"] > 22))
    lucky = np.sum(bright["counts"][bright["flag"] == 0])
    assert lucky > 30
    assert pooled(bright, "counts").sum() / 4 == pytest.approx(lucky, abs=3 * np.sqrt(1.25 * lucky))
    assert pooled(faint, "counts").sum() / 4 < 0.1 * lucky


def assert_alike(table):
    """The shares of galaxies and of blanks that lie 1, 2 and 4 σ above their background."""
    own = table[table["flag"] == 0]
    names = "counts", "background_counts", "background_ratio"
    excess = [
        (counts - around / ratio) / np.sqrt(around / ratio)
        for counts, around, ratio in ([own[n] for n in names], [pooled(table, n) for n in names])
    ]
    for sigma in (1, 2, 4):
        galaxies, blanks = (np.mean(each > sigma) for each in excess)
        assert abs(galaxies - blanks) < 3 * np.sqrt(1.25 * blanks / len(own))
    assert blanks > 0.005  # Poisson's is under 0.001


def test_silent_galaxies_and_their_blanks_hold_the_same_counts():
    pointing = replace(TELESCOPES["erosita"], size=1500, vignetting=0)
    catalog = catalog_of(8000, pointing)
    flux = np.where(np.arange(8000) < 500, 1e-14, 0)
    mock = pointing.observe(catalog["ra"], catalog["dec"], flux, crowded=True)
    assert_alike(xcore.extract(catalog, mock.field())[500:])


def test_random_positions_on_efeds_and_their_blanks_hold_the_same_counts(efeds):
    field = xcore.Field(*efeds[:2], radius=20, eef=0.6, ecf=1e-12)
    x, y = np.random.default_rng(0).uniform(0, 511, (2, 2000))
    ra, dec = read_counts(field.image)[1].to_sky(x, y)
    assert_alike(xcore.extract({"ra": ra, "dec": dec}, field))


@pytest.mark.parametrize("photons", [30, 1000, 1e5])
def test_a_galaxys_own_light_stays_out_of_its_blanks(photons):
    """The image is the mean of many, so that a hundredth of the background shows."""
    pointing = Pointing(size=128, radius=(3.0, 3.0), vignetting=0, background=2.7e-4)
    flux = photons * 10 * pointing.ecf / pointing.exposure
    mock = pointing.observe(150.0, 2.0, flux)
    field = mock.field(background=mock.background)
    table = xcore.extract({"ra": [150.0], "dec": [2.0]}, field, detections=None)
    counts, background = pooled(table, "counts"), pooled(table, "background")
    assert len(counts) == (4 if photons < 1e5 else 0)
    assert abs(counts.sum() - background.sum()) <= 3 * np.sqrt(background.sum())


def test_blanks_depend_on_the_seed_and_not_on_the_rest_of_the_catalogue():
    field, catalog = POINTING.observe().field(), Table(catalog_of(50))
    whole, other = (xcore.extract(catalog, field, seed=seed) for seed in (0, 1))
    part = xcore.extract(catalog[::-2], field)
    assert np.array_equal(part["blank3_exposure"], whole["blank3_exposure"][::-2])
    assert not np.array_equal(other["blank3_exposure"], whole["blank3_exposure"])
    again = xcore.extract(whole, field, blanks=1)
    assert "blank2_counts" not in again.colnames
    assert "blank1_counts" not in xcore.extract(catalog, field, blanks=0).colnames
    with pytest.raises(xcore.InputError, match="blanks is -1"):
        xcore.extract(catalog, field, blanks=-1)


@pytest.mark.parametrize("matrix", [[[1, 0], [0, 1]], [[0.6, 0.8], [0.8, -0.6]], [[0, 1], [-1, 0]]])
def test_blanks_lie_at_the_same_places_on_any_grid(matrix):
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150, "CRVAL2": 2})
    wcs = WCS(header)
    wcs.wcs.cd = np.array(matrix) / 3600
    catalog = catalog_of(20)
    places = [blank_places(g, catalog, copy=2) for g in (POINTING.grid, PixelGrid(wcs, (99, 99)))]
    assert np.abs(np.subtract(*places)).max() * 3600 < 2.8  # half a pixel of each grid


def test_a_crowded_mock_has_the_number_counts_and_its_maps_differ_as_stated():
    pointing = replace(TELESCOPES["erosita"], size=900)
    flux = pointing.unrelated_agn()[2]
    area = (1 + 10 * 22 / 3600) ** 2
    # Georgakakis et al. (2008), integrated from their break at 10^-14.04.
    assert np.sum(flux > 10**-14.04) / area == pytest.approx(106, abs=30)
    assert len(flux) / area == pytest.approx(3600, rel=0.05)
    true, high, particles = (
        POINTING.observe(crowded=True, background_map=kind)
        for kind in ("true", "high", "particles")
    )
    assert np.array_equal(true.image.data, particles.image.data)
    assert np.allclose(high.background.data, 1.03 * true.background.data)
    assert np.ptp(particles.background.data) == 0
    table = xcore.extract(catalog_of(3000), true.field(background=true.background))
    empty = table[(table["flag"] == 0) & ~table["detected"]]
    assert empty["counts"].sum() / empty["background"].sum() == pytest.approx(1, abs=0.03)
