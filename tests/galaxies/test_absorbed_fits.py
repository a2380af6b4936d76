"""Fits of galaxies whose AGN are absorbed as XSPEC has it, and tables in several bands."""

import numpy as np
import pytest
from absorbed_sky import absorbed_galaxies, aird, half, truth
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

import xcore


@pytest.fixture(scope="module")
def bands():
    return absorbed_galaxies(3000, (0.5, 1), aird, 0)


@pytest.mark.parametrize("z", [0.35, 1.0])
def test_either_band_gives_the_intrinsic_duty_cycle(z):
    tables = absorbed_galaxies(30_000, (0.9 * z, 1.1 * z), aird, 0, index_scatter=0.15)
    soft, hard = (np.log10(xcore.fit_rates(t).duty_cycle().band / truth(t)[0]) for t in tables)
    assert abs(soft[1]) < 0.1
    assert abs(hard[1]) < 0.1
    # Further away, reflection makes the hard band as unsure as the soft.
    assert np.ptp(soft) > 1.5 * np.ptp(hard) or z > 0.5
    assert (
        xcore.fit_rates(tables[0], absorption="none").duty_cycle().median
        < 0.6 * truth(tables[0])[0]
    )


@pytest.mark.parametrize("used", [slice(1, 2), slice(2)], ids=["hard", "both"])
def test_draws_move_with_their_reflection_as_a_fit_at_that_strength_does(used):
    tables = absorbed_galaxies(8000, (0.9, 1.1), aird, 0)[used]
    fit = xcore.fit_rates(tables, ess=100)
    weak, strong = (
        xcore.fit_rates(
            tables, absorption=xcore.Absorption(reflection=r, reflection_err=0), ess=100
        )
        for r in (0, 2)
    )
    for name in ("duty_cycle", "mean_rate"):
        refitted = np.log10(getattr(strong, name)().median / getattr(weak, name)().median)
        slope = np.polyfit(fit.reflection.sigmas, np.log10(getattr(fit, name)().draws), 1)[0]
        assert refitted < -0.1
        assert 3.29 * slope == pytest.approx(refitted, rel=0.4)


def test_two_bands_measure_a_share_that_is_not_the_priors():
    tables = absorbed_galaxies(40_000, (0.5, 1), half, 0, index_scatter=0.15)
    (duty, share), fit = truth(tables[0]), xcore.fit_rates(tables)
    assert abs(np.log10(fit.duty_cycle().median / duty)) < 0.06
    assert fit.obscured_fraction().median == pytest.approx(share, abs=0.08)
    assert fit.obscured_fraction().status == "measured"


def test_each_galaxy_has_its_intrinsic_luminosity_and_its_chance_of_obscuration(bands):
    found, true = xcore.fit_rates(bands).per_galaxy(), bands[0]
    sure = (found["p_agn"] > 0.8) & (true["log_nh"] < 24)
    assert sure.sum() > 15
    assert np.std(((found["log_lx"] - true["log_lx"]) / found["log_lx_err"])[sure]) < 1.5
    assert np.mean(((found["p_obscured"] > 0.5) == (true["log_nh"] > 22))[sure]) > 0.8


def test_one_band_does_not_measure_n_h_and_thick_agn_are_apart(bands):
    fit = xcore.fit_rates(bands[1])
    assert fit.obscured_fraction().status != "measured"
    assert 1.3 < fit.duty_cycle(with_thick=True).median / fit.duty_cycle().median < 2.2
    with pytest.raises(xcore.InputError, match="no absorption"):
        xcore.fit_rates(bands[1], absorption="none").duty_cycle(with_thick=True)


def test_a_result_reads_back_with_its_bands_and_absorption(bands, tmp_path):
    fit = xcore.fit_rates(bands, absorption=lambda log_nh, log_lx, z: 1.0 * (log_nh < 24))
    fit.write(tmp_path / "fit.fits")
    copy = xcore.read_result(tmp_path / "fit.fits")
    assert copy.assumptions == fit.assumptions
    for name in ("obscured_fraction", "mean_rate", "growth_rate"):
        assert_array_equal(getattr(copy, name)(), getattr(fit, name)())


def test_tables_join_by_field_and_id_in_any_order_and_with_gaps(bands):
    soft, hard = bands
    joined = xcore.read_galaxies([soft[:2000], hard[:999:-1]])
    order = np.argsort(joined["id"].astype(int))
    expected = soft["counts"] * (soft["id"] < 2000) + hard["counts"] * (hard["id"] >= 1000)
    assert_array_equal(joined["counts"][order], expected)
    assert_allclose(joined["z"][order], soft["z"])


def test_a_column_of_a_later_table_is_joined_and_its_numbers_may_be_classes(bands):
    soft, hard = bands[0][:40], bands[1][59:19:-1]
    hard["n"], hard["kind"] = hard["id"] % 2, np.where(hard["id"] < 50, "disc", "merger")
    found = xcore.stack([soft, hard], {"n": [0, 1], "kind": None})
    assert found.to_table()["n", "kind", "n_galaxies"].as_array().tolist() == [
        (n, kind, count) for n in "01" for kind, count in (("disc", 15), ("merger", 5))
    ]
    assert xcore.stack([soft, hard], {"n": [0, 1, 2]})["n_max"].tolist() == [1, 2]


def test_the_same_photons_are_refused(bands):
    full = bands[0].copy()
    full["counts"] += bands[1]["counts"]
    full.meta["band"] = "0.5,7"
    with pytest.raises(xcore.InputError, match="bands overlap"):
        xcore.read_galaxies([bands[0], full])
    with pytest.raises(xcore.InputError, match="same photons"):
        xcore.read_galaxies([bands[0], bands[0].copy()])


def test_a_users_model_is_of_the_intrinsic_rates():
    class Slope(xcore.Model):
        names, prior, searches = ("level",), xcore.Prior.uniform([-5], [-2]), 1

        def theta(self, parameters):
            x = self.grid.log_peaks
            shape = (x > -4.5) * 10 ** (-0.45 * (x + 2)) / (1 + 10 ** (1.6 * (x + 0.5)))
            weights = 10**parameters * shape + 1e-12
            weights[:, 0] = 1.0
            return weights / weights.sum(axis=1, keepdims=True)

    tables = absorbed_galaxies(4000, (0.5, 1), aird, 1)
    for given in (tables[1], tables):
        duty = xcore.fit_rates(given, model=Slope, sampler="importance", ess=100).duty_cycle()
        assert abs(np.log10(duty.median / truth(tables[0])[0])) < 0.15


def test_the_command_takes_two_bands(bands, tmp_path, xcore_command):
    paths = [tmp_path / f"{name}.fits" for name in ("soft", "hard")]
    for table, path in zip(bands, paths, strict=True):
        table.write(path)
    options = "--quantity", "lambda", "--z-bins", "0.5,1", "--mass-bins", "10,11", "--no-report"
    code, printed = xcore_command("fit", *paths, *options, "--per-galaxy", "--out", tmp_path / "o")
    assert code == 0
    assert "intrinsic" in printed
    row = (table := Table.read(tmp_path / "o/duty_cycles.ecsv"))[0]
    assert row["obscured_05"] < truth(bands[0])[1] < row["obscured_95"]
    assert table.meta["absorption"] == "ueda14"
    assert "p_obscured" in Table.read(tmp_path / "o/per_galaxy.ecsv").colnames
