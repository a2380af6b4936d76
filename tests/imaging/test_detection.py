"""Detection, backgrounds and area curves against injected truth."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.stats import poisson

import xcore
from xcore.imaging.apertures import edge_distance
from xcore.imaging.detection import merge_bands
from xcore.imaging.sources.search import Search, counts_needed
from xcore.io.sky import directions
from xcore.simulate.images import TELESCOPES, Pointing


def offsets(sources, ra, dec):
    """From each position to the nearest source: arcsec, and its row."""
    return KDTree(directions(sources["ra"].value, sources["dec"].value)).query(directions(ra, dec))


@given(st.floats(-4, 5), st.floats(-15, -3))
def test_the_counts_needed_are_the_fewest_under_the_threshold(log_background, log_threshold):
    background, threshold = 10**log_background, 10**log_threshold
    needed = counts_needed(np.array([background]), threshold)[0]
    assert poisson.sf(needed - 1, background) < threshold * (1 + 1e-9)
    assert poisson.sf(needed - 2, background) > threshold * (1 - 1e-9)


def test_blank_apertures_pass_at_the_poisson_rate():
    mock = Pointing(size=2000, exposure=4e6, radius=(1.5, 3.0)).observe()
    search = Search.over(mock.field().load(), None)
    expected = search.sums(mock.background.data)
    needed = search.needed(expected, 1e-3)
    exact = poisson.sf(needed[::9, ::9] - 1, expected[::9, ::9]).mean()
    assert 5e-4 < exact < 1e-3
    assert np.mean(search.counts >= needed) == pytest.approx(exact, rel=0.12)


def test_area_curve_matches_injection_and_recovery():
    pointing = Pointing(size=2400, radius=(2.0, 3.0), vignetting=0.4)
    x, y = np.mgrid[:60, :60].reshape(2, -1) * 40 + np.random.default_rng(0).uniform(
        10, 30, (2, 3600)
    )
    ra, dec = pointing.grid.to_sky(x, y)
    found = xcore.detect_sources(pointing.observe(ra, dec, 3.5e-16).field())
    curve = found.area_curve
    assert curve["area"][-1] == pytest.approx((2400 / 3600) ** 2, rel=1e-3)
    share, fixed = (
        np.interp(3.5e-16, curve["flux"], curve[c]) / (2 / 3) ** 2 for c in curve.colnames[1:]
    )
    distance, rows = offsets(found.sources, ra, dec)
    hit = distance < 4
    assert 0.3 < share < 0.8
    assert hit.mean() == pytest.approx(share, abs=0.03)
    assert hit.mean() > fixed + 0.05
    pulls = distance[hit] / found.sources["position_err"][rows[hit]]
    assert np.median(pulls) == pytest.approx(np.sqrt(2 * np.log(2)), rel=0.15)


def test_area_curve_allows_for_sources_lost_in_the_light_of_others():
    """A detection counts for the source that gives it most light. With no allowance the curve is
    9 % too high for the fainter sources here, and 4 % for the brighter."""
    pointing = replace(TELESCOPES["erosita"], size=1000, pixel=10.0, vignetting=0)
    ra, dec, flux = pointing.unrelated_agn()
    found = xcore.detect_sources(pointing.observe(crowded=True).field())
    at = directions(found.sources["ra"].value, found.sources["dec"].value)
    distance, near = KDTree(directions(ra, dec)).query(at, 8)
    light = flux[near] * (distance < 33) / (1 + (distance / 22) ** 2) ** 2
    hit = np.isin(np.arange(len(flux)), near[np.arange(len(at)), light.argmax(axis=1)])
    on = edge_distance(pointing.grid.shape, *pointing.grid.to_pixel(ra, dec)) > 0
    curve = found.area_curve
    chance = np.interp(flux, curve["flux"], curve["area"], left=0) / (1000 / 360) ** 2
    for rows in on & (chance > 0.1) & (chance < 0.8), on & (chance > 0.8):
        error = np.sqrt(np.sum(chance[rows] * (1 - chance[rows])))
        assert hit[rows].sum() == pytest.approx(chance[rows].sum(), abs=3 * error)


def test_bright_sources_are_found_once_and_leave_the_background():
    pointing = Pointing(size=512, radius=(3.0, 3.0))
    ra, dec = pointing.grid.to_sky(
        np.array([100.3, 300, 316, 400.5]), np.array([100, 300.4, 300, 90])
    )
    flux = np.array([2e-12, 5e-14, 1e-14, 3e-15])
    mock = pointing.observe(ra, dec, flux)
    found = xcore.detect_sources(mock.field(), threshold=1e-8)
    distance, rows = offsets(found.sources, ra, dec)
    assert len(found.sources) == 4
    assert np.all(distance < 4 * found.sources["position_err"][rows] + 0.02)
    assert np.all(abs(found.sources["flux"][rows] - flux) < 4 * found.sources["flux_err"][rows])
    ratio = found.background.data / mock.background.data
    assert ratio.mean() == pytest.approx(1, abs=0.03)
    assert ratio[300, 300] == pytest.approx(1, abs=0.12)


def test_sensitivity_on_a_flat_field(scene):
    background, mask = np.full(scene.grid.shape, 1 / 21), np.ones(scene.grid.shape)
    mask[:, :20], scene.counts[:] = 0, 0
    found = xcore.detect_sources(scene.field(radius=2.5, background=background, mask=mask))
    # 21 pixels hold a background of 1, over which 9 counts are needed.
    assert found.sensitivity.data[50, 50] * 1e15 == pytest.approx(8 / 0.7, rel=1e-5)
    assert np.isnan(found.sensitivity.data[:, :20]).all()
    assert found.area_curve["area"][-1] * 3600**2 == pytest.approx(81 * 101, rel=1e-3)
    assert len(found.sources) == len(merge_bands({"empty": found})) == 0


def test_a_detection_draws_its_sources_where_they_are():
    pointing = Pointing(size=100)
    found = xcore.detect_sources(pointing.observe(*pointing.grid.to_sky(30, 70), 1e-14).field())
    rings = found.plot(Figure().subplots()).collections[0].get_offsets()
    assert rings[0].data == pytest.approx([31, 71], abs=0.2)
    curve = found.plot_area(Figure().subplots()).lines[0].get_ydata()
    assert curve[-1] == pytest.approx((100 / 3600) ** 2, rel=1e-3)
    assert "false_probability" in found._repr_html_()


def test_bands_merge_into_one_row_per_source():
    pointing = Pointing(size=200)
    ra, dec = pointing.grid.to_sky(np.array([40.0, 100, 160]), np.array([50.0, 100, 150]))
    fluxes = {"soft": [5e-15, 5e-15, 0], "hard": [0, 5e-14, 5e-15]}
    bands = {
        name: xcore.detect_sources(
            pointing.observe(ra, dec, flux, seed=seed).field(), threshold=1e-9
        )
        for seed, (name, flux) in enumerate(fluxes.items())
    }
    merged = merge_bands(bands)
    assert len(merged) == 3
    merged = merged[offsets(merged, ra, dec)[1]]
    assert list(np.isnan(merged["flux_soft"])) == [False, False, True]
    assert list(np.isnan(merged["flux_hard"])) == [True, False, False]
    assert merged["ra"][1] == bands["hard"].sources["ra"][0]
