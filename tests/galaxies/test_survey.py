import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sequence import TAILS
from skies import survey, wide_bin
from survey import MODEL_5, model_5

import xcore
from xcore.data.selection import is_quiescent
from xcore.galaxies.bins.edges import split
from xcore.galaxies.peaks.jackknife import jackknife_parts
from xcore.physics.published.completeness import ultravista_mass_limit
from xcore.simulate.galaxies import observe
from xcore.simulate.recovery import LOG_LX, SHAPES, recover_peaks, recover_shapes

ONE_BIN = {"z": [1, 1.5], "log_mass": [10, 10.5]}


@pytest.fixture(scope="module")
def table():
    return xcore.simulate_galaxies(30_000, seed=3, quiescent=0.3)


def test_the_colour_cut():
    u_v, v_j, z = np.array(
        [(1.9, 1.1, 0.5), (1.25, 0.5, 0.5), (2.3, 1.6, 2), (1.6, 1.1, 0.5), (1.6, 1.1, 2)]
    ).T
    assert is_quiescent(u_v, v_j, z).tolist() == [True, False, False, False, True]


def test_selection_accounts_for_every_row(table):
    flagged = table.copy()
    flagged["star"], flagged["agn_dominated"] = np.arange(30_000) < 7, np.arange(30_000) < 12
    flagged["u_v"][20:25] = -99
    limits = {"UltraVISTA": 0.3, "AEGIS": lambda z: 0 * z + 10, "*": -2}
    kept = xcore.select_galaxies(flagged, mass_limits=limits)
    assert len(kept) + sum(kept.left_out.values()) == 30_000
    assert (kept.left_out["flagged as a star"], kept.left_out["light dominated by the AGN"]) == (
        7,
        5,
    )
    wide = kept[kept["field"] == "UltraVISTA"]
    assert (wide["log_mass"] - ultravista_mass_limit(wide["z"])).min() == pytest.approx(
        0.3, abs=0.01
    )
    assert kept[kept["field"] == "AEGIS"]["log_mass"].min() == pytest.approx(10, abs=0.01)
    assert ultravista_mass_limit(1.0) == pytest.approx(9.466 - 0.04, abs=1e-3)
    with pytest.raises(xcore.InputError, match="UltraVista"):
        xcore.select_galaxies(table, mass_limits={"UltraVista": 0, "*": -1})


@given(
    st.lists(st.integers(1, 40), min_size=2, max_size=6, unique=True), st.sampled_from(["f4", "f8"])
)
def test_bins_are_a_histogram(table, tenths, precision):
    rounded = table[:2000].copy()
    exact = rounded["z"].data.round(1)
    rounded["z"] = exact.astype(precision)
    edges = {"z": np.sort(tenths) / 10, "log_sfr": [-9, 0, 1]}
    inside, members = split(xcore.read_galaxies(rounded), edges)
    expected = np.histogram2d(exact, rounded["log_sfr"], list(edges.values()))[0]
    assert [len(sample) for _, sample in members] == expected.ravel().tolist()
    assert len(inside) + sum(inside.left_out.values()) == 2000


def test_the_wide_field_is_split_into_compact_parts_of_similar_size(table):
    wrapped = table.copy()
    wrapped["ra"] = (wrapped["ra"] - 150.1) % 360
    galaxies = xcore.read_galaxies(wrapped)
    parts = jackknife_parts(galaxies)
    sizes = np.bincount(parts)
    assert len(sizes) == 12
    assert sizes.max() < 1.2 * sizes.min()
    for part in range(12):
        rows = table[parts == part]
        assert len(set(rows["field"])) == 1
        assert np.ptp(rows["ra"]) * np.ptp(rows["dec"]) < 0.45


@pytest.mark.parametrize("peak", ["centre", "a17"])
def test_the_jackknife_widens_the_errors_when_a_field_is_odd(peak):
    table = xcore.simulate_galaxies(
        6000, z_range=(1, 1.5), mass_range=(10, 10.5), agn=TAILS["none"]
    )
    table["field"] = np.arange(6000) % 3
    table["counts"] = observe(
        table, table["true_log_lx"] + 0.8 + 0.4 * (table["field"] == 0), np.random.default_rng(0)
    )
    plain, pooled = (
        xcore.fit_bins(table, ONE_BIN, peak=peak, jackknife=j).to_table()[0] for j in (False, True)
    )
    assert (plain["n_jackknife"], pooled["n_jackknife"]) == (0, 3)
    assert pooled["err_lo"] + pooled["err_hi"] > 2 * (plain["err_lo"] + plain["err_hi"])


def test_the_peaks_and_their_relation_hold_in_another_universe(tmp_path):
    table, truth, _ = survey("mass", 101, 40_000)
    edges = {"z": [0.1, 0.5, 1, 2, 4], "log_mass": [9, 9.5, 10, 10.5, 11.5]}
    peaks = xcore.fit_bins(table, edges, keep=tmp_path).to_table()
    peaks = peaks[peaks["status"] == "measured"]
    true = truth(z=peaks["z_effective"], log_mass=peaks["log_mass_effective"])
    assert np.all(np.abs(peaks["log_lx_mode"] - true) < 3.5 * peaks["err_hi"])
    assert np.median(peaks["err_hi"]) < 0.05
    fitted = xcore.fit_relation(peaks).relation
    assert np.all(np.abs(np.subtract(fitted.values, truth.values)) < 3 * fitted.errors)
    kept = {xcore.read_result(path).peak().log_lx for path in tmp_path.glob("*.fits")}
    assert kept >= set(peaks["log_lx_mode"])


def test_a_wide_bin_gives_the_duty_cycle_of_all_its_galaxies():
    """With no trends within the bin, such mocks come out up to 4σ high."""
    pulls = []
    for seed in (101, 102, 103):
        table, truth = wide_bin(seed, 30_000)
        duty = xcore.fit_rates(table, absorption="none").duty_cycle()
        pulls.append((duty.mean() - truth) / duty.std())
    assert np.abs(pulls).max() < 3.5
    assert abs(np.mean(pulls)) < 3 / np.sqrt(3)


@pytest.mark.slow
def test_model_5_from_bins_of_sfr():
    fitted = model_5(0, 40_000)
    assert np.all(np.abs(np.subtract(fitted.values, MODEL_5.values)) < 3 * fitted.errors)


def test_the_whole_analysis_names_what_it_could_not_do(table):
    analysis = xcore.analyse_survey(
        table, {"z": [0.5, 1], "log_mass": [9.5, 10, 10.5, 11]}, jackknife=False
    )
    assert analysis.main_sequence is None
    assert "two or more z bins" in analysis.notes[0]
    assert {"peaks", "lines_by_redshift"} <= analysis.tables().keys()


def test_injected_peaks_come_back_down_to_a_limit(table, tmp_path):
    _, binned = (xcore.fit_bins(table, ONE_BIN, jackknife=False, keep=tmp_path) for _ in range(2))
    assert binned.reused  # as when a run is resumed
    found = recover_peaks(binned, [39.0, 41.5, 42.0])
    assert_array_equal(found["recovered"], [True, True, False])
    assert found["log_lx_faintest"][0] == 41.5
    assert found["log_lx_limit"][2] > 39
    for name, (fit,) in recover_shapes(binned.fits[0], sizes=(2000,)).items():
        truth = np.trapezoid(SHAPES[name] * (LOG_LX > 42), LOG_LX)
        assert_allclose(np.median(fit.fraction_above(42)), truth, atol=0.025)
