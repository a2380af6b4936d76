"""Likelihood-ratio matching where the hosts are known."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.spatial import KDTree

import xcore
from xcore.imaging.sources.likelihood_ratio import best_threshold
from xcore.simulate.images import Pointing

SKY = Pointing(size=2500, centre=(0.0, -60.0))


def catalogs(fraction, error=1.2, count=3000):
    rng = np.random.default_rng(5)
    ra, dec = SKY.random_positions(50_000)
    magnitude = 25 - rng.exponential(1.3, len(ra))
    weight = 10 ** (-0.3 * magnitude)
    hosts = rng.choice(len(ra), count, replace=False, p=weight / weight.sum())
    hosts[rng.random(count) > fraction] = -1
    true = np.where(hosts >= 0, [ra[hosts], dec[hosts]], SKY.random_positions(count, seed=1))
    at = SKY.grid.to_sky(*rng.normal(SKY.grid.to_pixel(*true), error))
    magnitude[::20] = -99
    sources = {"ra": at[0], "dec": at[1], "position_err": np.full(count, error)}
    return sources, {"ra": ra, "dec": dec, "m": magnitude, "flag": np.ones(len(ra), int)}, hosts


@pytest.mark.parametrize("magnitude", ["m", None])
def test_stated_reliability_is_the_true_one(magnitude):
    sources, galaxies, hosts = catalogs(0.7)
    matches = xcore.match_sources(sources, galaxies, magnitude=magnitude)
    table = matches.table
    right = table["matched"] & (table["counterpart_row"] == hosts)
    assert matches.counterpart_fraction == pytest.approx(0.7, abs=0.03)
    assert matches.reliability == pytest.approx(right.sum() / table["matched"].sum(), abs=0.02)
    assert matches.completeness == pytest.approx(right.sum() / np.sum(hosts >= 0), abs=0.02)
    assert np.array_equal(table["m"].mask, ~table["matched"])
    assert np.array_equal(table["m"][right], galaxies["m"][hosts[right]])
    assert "flag" not in table.colnames
    assert "CONE" not in table.meta


@pytest.mark.parametrize("cut", ["cones", "cones that follow the errors", "squares", "nearest"])
def test_a_catalogue_that_was_cut_around_the_sources_is_not_taken_for_a_full_one(cut):
    """Taken for full, these claim 0.1 to 0.3 more reliability than they have."""
    error = np.random.default_rng(0).uniform(1, 3, 1500)
    sources, galaxies, hosts = catalogs(0.6, error, 1500)
    at, places = (np.transpose(SKY.grid.to_pixel(t["ra"], t["dec"])) for t in (sources, galaxies))
    radius = 3 * error if "errors" in cut else 7
    near = KDTree(places).query_ball_point(at, radius, p=np.inf if cut == "squares" else 2)
    kept = np.unique(KDTree(places).query(at)[1] if cut == "nearest" else np.concatenate(near))
    kept = kept.astype(int)
    matches = xcore.match_sources(sources, Table(galaxies)[kept], magnitude="m")
    table = matches.table[matches.table["matched"]]
    right = kept[table["counterpart_row"]] == hosts[matches.table["matched"]]
    assert matches.reliability == pytest.approx(right.mean(), abs=0.04)
    assert matches.counterpart_fraction == pytest.approx(np.isin(hosts, kept).mean(), abs=0.05)
    assert "CONE" in table.meta


def test_unrelated_catalogues_give_no_matches():
    matches = xcore.match_sources(*catalogs(0.0)[:2], magnitude="m")
    assert matches.counterpart_fraction < 0.03
    assert matches.table["matched"].mean() < 0.01


def test_sources_outside_the_catalogue_do_not_lower_the_fraction():
    sources, galaxies, _ = catalogs(0.9)
    north = galaxies["dec"] > -59.9
    matches = xcore.match_sources(sources, {name: v[north] for name, v in galaxies.items()})
    assert matches.counterpart_fraction == pytest.approx(0.9, abs=0.04)
    assert not matches.table["covered"][sources["dec"] < -59.91].any()


@given(st.lists(st.floats(0.51, 0.999), min_size=1, max_size=30, unique=True))
def test_the_threshold_beats_every_other_cut(values):
    reliability = np.array(values)

    def score(cut):
        kept = reliability[reliability >= cut]
        return kept.sum() / reliability.sum() + kept.mean()

    chosen = best_threshold(reliability, reliability, reliability.sum())
    assert score(chosen) == pytest.approx(max(map(score, values)))


def test_the_picture_shows_a_misalignment():
    sources, galaxies, _ = catalogs(0.9, error=0.5, count=500)
    sources["dec"] -= 0.4 / 3600
    matches = xcore.match_sources(sources, galaxies)
    table = matches.to_table()[matches.table["matched"]]
    one, other = (
        SkyCoord(table[f"{p}ra"], table[f"{p}dec"], unit="deg") for p in ("", "counterpart_")
    )
    expected = np.transpose([part.arcsec for part in one.spherical_offsets_to(other)])
    ax = matches.plot(Figure().subplots())
    assert ax.collections[1].get_offsets().data == pytest.approx(expected, abs=1e-4)
    assert ax.lines[0].get_xydata()[0] == pytest.approx([0, 0.4], abs=0.1)
    assert "likelihood_ratio" in matches._repr_html_()


def test_a_skycoord_among_the_galaxies_columns_can_be_saved(tmp_path):
    sources, galaxies, _ = catalogs(0.9, count=50)
    galaxies["place"] = SkyCoord(galaxies["ra"], galaxies["dec"], unit="deg")
    xcore.match_sources(sources, galaxies).write(tmp_path / "matched.fits")
    table = Table.read(tmp_path / "matched.fits")
    matched = table[table["matched"]]
    assert len(matched) > 30
    assert np.array_equal(matched["place.dec"], matched["counterpart_dec"])


def test_refusals():
    sources, galaxies, _ = catalogs(0.7, count=50)
    with pytest.raises(xcore.InputError, match="whole catalogue"):
        xcore.match_sources(sources, {name: v[:10] for name, v in galaxies.items()})
    with pytest.raises(xcore.InputError, match="covers none"):
        xcore.match_sources(sources | {"dec": -sources["dec"]}, galaxies)
    blank = {"RAJ2000": [1.0, np.nan], "DEJ2000": [1.0, 1.0]}
    with pytest.raises(xcore.InputError, match=r"RAJ2000.*blank in row 2"):
        xcore.match_sources(blank, galaxies, position_err=1)
    sources["position_err"][3] = 0
    with pytest.raises(xcore.InputError, match="row 4"):
        xcore.match_sources(sources, galaxies)
