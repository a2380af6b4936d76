"""Stacks, and the mean λ."""

import numpy as np
import pytest
import real_sky
from absorbed_sky import observed
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from stacks import coverage, crowded, mean_rates, sample, textbook

import xcore
from xcore.simulate.images import Pointing

UNITS = {"ecf": 1e-11, "eef": 1.0}


def one(counts, background, **columns):
    return {"counts": [counts], "background": [background], "exposure": [1.0]} | columns


@given(st.integers(0, 3000), st.floats(0.3, 1.2))
def test_the_limit_is_the_textbook_one(counts, share):
    background = share * counts + 0.1
    found = xcore.stack(one(counts, background), background_err=0, **UNITS)
    assert found["rate_limit"] == pytest.approx(textbook(counts, background), rel=0.005)
    assert found["flux_limit"] == pytest.approx(1e-11 * found["rate_limit"])


def test_a_measured_background_against_direct_integration():
    table = {"counts": [9], "background_counts": [12], "background_ratio": [4.0], "exposure": [1.0]}
    signal, level = np.arange(0, 40, 0.01), np.arange(0.005, 12, 0.01)
    below = np.cumsum(
        stats.poisson.pmf(9, signal[:, None] + level) @ stats.gamma.pdf(4 * level, 12.5)
    )
    found = xcore.stack(table, **UNITS)
    ours = [found[f"rate_{each}"] for each in ("05", "50", "95")]
    assert_allclose(ours, np.interp([0.05, 0.5, 0.95], below / below[-1], signal), atol=0.05)


def test_an_uncertain_scale_widens_a_large_sum():
    found = xcore.stack(one(1_100_000, 1e6), **UNITS)
    assert found["rate_95"] - found["rate_05"] == pytest.approx(2 * 1.645 * 2e4, rel=0.05)
    assert found["sigmas"] == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize(("count", "counts"), [(1, 3), (20, 30), (300, 100)])
def test_limits_and_intervals_hold(count, counts):
    limit, interval, plain_limit, plain_interval = coverage(count, counts, 0.5, 100, measured=True)
    assert min(limit, plain_limit) > 0.88  # 95 % less three binomial errors
    assert min(interval, plain_interval) > 0.81


def test_interlopers_are_no_detection():
    held, detected = crowded(200, 30.0, 8)
    assert (held, detected) == (1, 0)


def test_one_deep_bright_object_is_named():
    table = Table(sample(10, 20, 0, 0)[0])
    table["id"] = list("abcdefghij")
    table["exposure"][3], table["counts"][3] = 3e7, 5000
    found = xcore.stack(table)
    assert (found["chief"], found["n_effective"] < 2) == ("d", True)
    assert "d dominates" in found["reason"]
    rest = xcore.stack(table[table["id"] != "d"])
    assert rest["lx_05"] < found["lx_without"] < rest["lx_95"]


def test_weights_are_used_by_a_stack_and_refused_by_a_fit():
    table = {"counts": [10_000, 40_000], "background": [0.0] * 2, "exposure": [1.0] * 2}
    assert xcore.stack(table | {"weight": [3, 1]}, **UNITS)["rate_50"] == pytest.approx(
        17_500, rel=1e-3
    )
    galaxies = xcore.simulate_galaxies(100)
    galaxies["weight"] = np.arange(100)
    with pytest.raises(xcore.InputError, match="only a stack"):
        xcore.fit_rates(galaxies)


def test_two_bands_give_the_column_and_an_assumed_one_the_intrinsic_luminosity():
    table = xcore.simulate_galaxies(200, z_range=(1, 1.2), mass_range=(10, 10.2))
    table = table["z", "log_mass", "exposure", "background", "eef"]
    rng, places = np.random.default_rng(0), (table["log_mass"].data, table["z"].data)
    tables = observed(
        table, np.full(200, -1.0), *places, lambda *_: (1 + 0 * places[1], 0, 1, 0), rng
    )
    tables = [each[np.abs(each["log_nh"] - 23.2) < 0.1] for each in tables]
    found = xcore.stack(tables, log_nh=23.2)
    assert found["log_nh_50"] == pytest.approx(23.2, abs=0.1)
    assert found["lx_50"] == pytest.approx(np.mean(10 ** tables[0]["log_lx"]), rel=0.2)
    assert found["log_nh_status"] == "measured"
    ends = [
        xcore.stack(tables[1], log_nh=23.2, assumptions=xcore.Assumptions(absorption=known))[
            "lx_50"
        ]
        for known in (xcore.Absorption(reflection=r, reflection_err=0) for r in (2, 0))
    ]
    hard = xcore.stack(tables[1], log_nh=23.2)
    assert [hard["lx_05"], hard["lx_95"]] == pytest.approx(ends, rel=0.04)
    soft, hard = found.band_table()["rate_50"]
    assert found["hardness_50"] == pytest.approx((hard - soft) / (hard + soft), abs=0.01)


def test_the_stars_account_for_galaxies_with_no_agn():
    table = xcore.simulate_galaxies(3000, z_range=(0.5, 1), agn=lambda mass, z, rng: 0 * z)
    del table["log_sfr"]
    found = xcore.stack(table)
    assert found["status"] == "measured"
    assert found["excess_05"] < 0 < found["excess_95"]
    assert found["lx_stars"] == pytest.approx(found["lx_50"], rel=0.25)


def test_bins_of_text(tmp_path, xcore_command):
    table = xcore.simulate_galaxies(600, z_range=(0.5, 1), mass_range=(10, 11))
    table["kind"] = np.resize(["disc", "<merger>", "disc"], 600)
    table.write(path := tmp_path / "galaxies.ecsv")
    assert xcore_command("stack", path, "--bins", "kind", "--out", tmp_path / "s")[0] == 0
    found = Table.read(tmp_path / "s/stack.ecsv")
    assert found["kind", "n_galaxies"].as_array().tolist() == [("<merger>", 200), ("disc", 400)]
    assert "<merger>" not in (tmp_path / "s/report.html").read_text()
    edges = "--z-bins", "0.5,1", "--mass-bins", "10,11", "--bins", "kind=disc", "--no-report"
    assert (
        xcore_command("fit", path, "--quantity", "lambda", *edges, "--out", tmp_path / "f")[0] == 0
    )
    assert Table.read(tmp_path / "f/duty_cycles.ecsv")["n_galaxies"].tolist() == [400]
    with pytest.raises(xcore.InputError, match="no usable row has kind = 'bulge'"):
        xcore.stack(table, {"kind": ["bulge"]})


def test_a_stacked_point_source_follows_the_psf():
    pointing = Pointing()
    ra, dec = pointing.random_positions(100)
    field = pointing.observe(ra, dec, np.full(100, 2e-15)).field()
    profile = xcore.stack_images({"ra": ra, "dec": dec}, field).profile
    assert profile["brightness"][0] > 5 * profile["level"][0]
    assert_allclose(profile["brightness"], profile["model"], rtol=0.2)


def test_the_little_red_dots_give_limits(public_data, tmp_path, xcore_command):
    outputs = real_sky.unpacked(public_data, tmp_path)
    soft, hard = xcore.stack(outputs / "master").band_table()
    assert (soft["n_galaxies"], soft["counts"], hard["counts"]) == (19, 78, 322)
    assert_allclose([soft["background"], hard["background"]], [83.8, 295.5], atol=0.3)
    assert soft["status"] == hard["status"] == "upper_limit"
    options = "--ecf", "6e-12", "--ecf", "2e-11", "--no-report", "--out", tmp_path / "out"
    assert xcore_command("stack", *outputs.glob("CEERS*"), *options)[0] == 0
    assert 1e42 < Table.read(tmp_path / "out/stack.ecsv")["lx_limit"][0] < 1e44
    assert (tmp_path / "out/image.fits").exists()


def test_the_mean_rate_is_the_samples_whatever_the_grid():
    low, middle, high = np.transpose([mean_rates(seed) for seed in range(20)])
    assert np.all(np.abs(middle - 1) < 0.3)
    assert np.mean((low < 1) & (high > 1)) > 0.69  # 90 % less three binomial errors
    assert mean_rates(0, grid=(-6, 2.4))[1] == pytest.approx(middle[0], rel=0.05)


@pytest.mark.parametrize("mass_error", [0.0, 0.3])
def test_the_growth_rate_follows_the_luminosities(mass_error):
    table = xcore.simulate_galaxies(3000, z_range=(0.5, 1), mass_range=(10, 11))
    table["log_mass_err"] = mass_error
    true = 25 * table["true_agn_lx"].mean() / (0.1 * 5.663e46)
    assert xcore.fit_rates(table, absorption="none").growth_rate().median == pytest.approx(
        true, rel=0.1
    )


def band_of(band, rate, exposure, z=0.3, seed=0):
    counts = np.random.default_rng(seed).poisson(2 + rate * exposure * np.ones(40))
    columns = {"id": np.arange(40), "counts": counts, "exposure": exposure * np.ones(40)}
    meta = {"band": band, "ecf": 1e-11, "eef": 1.0}
    return Table(columns | {"background": np.full(40, 2.0), "z": z * np.ones(40)}, meta=meta)


def test_an_empty_soft_band_does_not_dilute_a_hard_detection():
    hard = band_of("2,7", 2e-5, 1e5)
    both, alone = xcore.stack([band_of("0.5,2", 0, 1e6, seed=1), hard]), xcore.stack(hard)
    assert both["status"] == "measured"
    assert both["lx_50"] == pytest.approx(alone["lx_50"], rel=0.01)


def test_hardness_where_the_bands_depths_differ():
    rate, shallow = np.repeat([3e-3, 1e-4], 20), np.repeat([5e3, 1e5], 20)
    found = xcore.stack([band_of("0.5,2", rate, shallow), band_of("2,7", rate / 3, 1e5, seed=1)])
    assert found["hardness_50"] == pytest.approx(-0.5, abs=0.08)


def test_each_mean_has_the_status_of_its_own_counts():
    z = np.repeat([np.nan, 1.0], 20)
    found = xcore.stack(band_of("0.5,2", np.repeat([1e-3, 0], 20), 1e5, z))
    assert (found["status"], found["flux_status"]) == ("upper_limit", "measured")
    found = xcore.stack(band_of("0.5,2", np.repeat([1e-4, 0], 20), np.repeat([1e6, 1e2], 20)))
    assert (found["status"], found["plain_lx_status"]) == ("measured", "upper_limit")


def test_the_sampling_error_is_the_scatter_between_samples():
    rates = 10 ** np.random.default_rng(0).normal(-4, 0.3, (100, 40))
    stacks = [xcore.stack(band_of("0.5,2", each, 1e6, seed=n)) for n, each in enumerate(rates)]
    means, errors = np.transpose([(each["lx_50"], each["lx_sampling_err"]) for each in stacks])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(means.std(), rel=0.2)


def test_a_bin_for_each_of_a_thousand_values_is_refused():
    with pytest.raises(xcore.InputError, match="Give edges"):
        xcore.stack(xcore.simulate_galaxies(1000), {"z": None})
