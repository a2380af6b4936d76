"""Fits on skies that are not Poisson about an exact background."""

from dataclasses import replace

import numpy as np
import pytest
import real_sky
from absorbed_sky import absorbed_galaxies, aird, truth
from crowded_sky import crowded_galaxies
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sky import limits, nearby, pulls, with_interlopers

import xcore
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.response.counts.conversion import luminosity_apertures
from xcore.response.counts.departures import Departures
from xcore.simulate.galaxies import observe


def without(table, *starts):
    return table[[name for name in table.colnames if not name.startswith(starts)]]


def covers(estimate, value):
    low, high = np.percentile(estimate, [0.5, 99.5])
    return low < value < high


@pytest.fixture(scope="module")
def crowded():
    table = xcore.simulate_galaxies(1500, z_range=(0.5, 1), mass_range=(10, 10.5))
    return with_interlopers([table], 0)[0]


def test_weights_with_interlopers_against_a_direct_convolution(crowded):
    data = luminosity_apertures(xcore.read_galaxies(crowded))
    data = data[np.argsort(data.counts)[[0, 700, 1200, 1400, 1450, 1480, 1495]]]
    scales, sky = np.arange(38, 45.1, 0.2), data.sky
    for row, ours in enumerate(np.exp(data.ln_weights(scales))):
        n = np.arange(data.counts[row] + 1)
        light = data.faintest[row] * sky.levels[:, None] + 1e-12
        others = sky.chances(data.crowding)[row] @ stats.nbinom.pmf(n, 4, 4 / (4 + light))
        empty = np.convolve(others, stats.poisson.pmf(n, data.background[row]))[: len(n)]
        own = stats.nbinom.pmf(n, 3, 1 / (1 + data.gain[row] * 10 ** scales[:, None]))
        assert_allclose(ours, exact := own @ empty[::-1], atol=0.06 * exact.max())


def test_a_departure_adds_no_probability(crowded):
    data = luminosity_apertures(xcore.read_galaxies(crowded))
    every = replace(data[np.zeros(3000, int)], counts=np.arange(3000.0))
    every = replace(every, faintest=every.faintest / 30)
    slopes = Departures.of(every, np.full(3000, 0.5)).slopes
    assert slopes.shape[1] > 1
    assert np.all(np.abs(slopes.sum(axis=0)) < 0.02 * np.abs(slopes).sum(axis=0))


@pytest.mark.slow
def test_the_scale_is_marginalised_as_a_grid_of_exact_fits_has_it():
    class Bump(xcore.Model):
        names, prior = ("centre",), xcore.Prior.uniform([39], [42])

        def theta(self, parameters):
            bump = np.exp(-12 * (self.grid.log_peaks - parameters) ** 2) + 1e-9
            return bump / bump.sum(axis=1, keepdims=True)

    table = xcore.simulate_galaxies(2000, z_range=(0.5, 0.7), mass_range=(10, 10.2))
    del table["field"]
    table["exposure"], table["background"] = 1e6, 30.0
    rng = np.random.default_rng(0)
    table["counts"] = observe(table, rng.normal(40.3, 0.3, 2000), rng)
    fit = xcore.fit_distribution(table, model=Bump, ess=2000)
    data, centres = luminosity_apertures(xcore.read_galaxies(table)), np.arange(39.5, 41, 0.005)
    theta, ln_posterior = Bump(fit.grid).theta(centres[:, None]), []
    for ln_scale in np.linspace(-0.08, 0.08, 81):
        weights = np.exp(data.with_backgrounds(np.exp([[ln_scale]])).ln_weights(fit.log_scales))
        ln_posterior.append(np.log(weights @ theta.T).sum(axis=0) - (ln_scale / 0.02) ** 2 / 2)
    exact = np.exp((logs := logsumexp(ln_posterior, axis=0)) - logsumexp(logs))
    mean, width = exact @ centres, np.sqrt(exact @ centres**2 - (exact @ centres) ** 2)
    assert fit["centre"].mean() == pytest.approx(mean, abs=0.25 * width)
    assert fit["centre"].std() == pytest.approx(width, rel=0.2)
    known = xcore.fit_distribution(xcore.read_galaxies(table, background_err=0), model=Bump)
    assert known["centre"].std() < 0.5 * width


@pytest.mark.slow
def test_a_map_that_is_off_leaves_the_sequence_right():
    table = nearby(0, 1.06, 100_000)
    wrong, right = (
        xcore.fit_sequence(xcore.read_galaxies(table, background_err=e), check=False)
        for e in (0, None)
    )
    assert np.abs(pulls(right.relation)).max() < 2.5 < np.abs(pulls(wrong.relation)).max()


def test_an_error_that_the_peaks_share_does_not_average_down():
    peaks = {
        "log_mass": np.tile(np.linspace(9.2, 11.2, 10), 4),
        "z": np.repeat([0.5, 0.8, 1.2, 2], 10),
    }
    peaks |= {
        "log_lx_mode": MAIN_SEQUENCE_A17(**peaks),
        "err_lo": [0.05] * 40,
        "err_hi": [0.05] * 40,
    }
    alone = xcore.fit_relation(peaks).relation.errors[0]
    shared = xcore.fit_relation(peaks | {"err_background": [0.04] * 40}).relation.errors[0]
    assert shared == pytest.approx(np.hypot(0.6 * alone, 0.04), rel=1e-3)


@pytest.mark.parametrize("background", ["true", "particles", "annulus"])
def test_from_a_crowded_image_to_the_duty_cycle(background):
    table = crowded_galaxies("erosita", 6000, 0, background=background)
    duty, fit = np.mean(table["true_log_lambda"] > -2), xcore.fit_rates(table, absorption="none")
    assert covers(fit.duty_cycle(), duty)
    assert fit.n_galaxies > np.sum(table["flag"] == 0)
    bare = xcore.fit_rates(without(table, "blank", "radius"), absorption="none")
    assert bare.duty_cycle().band[0] > 2 * duty
    if background == "true":
        assert covers(
            xcore.fit_rates(without(table, "blank"), absorption="none").duty_cycle(), duty
        )
        clear = xcore.fit_rates(table[table["flag"] == 0], absorption="none")
        assert covers(clear.duty_cycle(), duty)


def test_interlopers_with_the_colours_of_agn_are_not_taken_for_the_galaxies():
    tables = absorbed_galaxies(6000, (0.5, 1), aird, 0, active=0.02)
    duty = xcore.fit_rates(with_interlopers(tables, 0), ess=100).duty_cycle()
    assert duty.status == "upper_limit"
    assert duty.band[0] < truth(tables[0])[0] < duty.band[2]


def test_shifted_positions_serve_as_blanks(crowded):
    shifted = without(crowded, "blank")
    shifted["counts"] = crowded["blank1_counts"]
    one = without(crowded, "blank2", "blank3", "blank4")
    fits = xcore.fit_rates(without(crowded, "blank"), shifted=shifted), xcore.fit_rates(one)
    assert_allclose(*(fit.apertures.sky.rates for fit in fits), rtol=0.02)
    shifted["field"] = "elsewhere"
    with pytest.raises(xcore.InputError, match="needs a column 'field'"):
        xcore.fit_rates(without(crowded, "blank"), shifted=shifted)


def test_the_sky_is_stored(crowded, tmp_path):
    (fit := xcore.fit_distribution(crowded)).write(tmp_path / "fit.fits")
    copy = xcore.read_result(tmp_path / "fit.fits")
    assert_array_equal(copy.per_galaxy()["p_agn"], fit.per_galaxy()["p_agn"])
    assert copy.apertures.sky.blanks == 6000


@pytest.mark.parametrize("duty", [0, 0.01])
def test_limits_on_a_duty_cycle_hold(duty):
    limited, measured, limit = limits(300, duty, 15)
    assert limited.mean() > 0.8
    assert not measured.any()
    assert np.all((duty < limit) & (limit < 0.15))


@pytest.mark.parametrize("value", ["2", "-0.1", "some"])
def test_an_impossible_background_err(crowded, value):
    table = crowded.copy()
    table.meta["background_err"] = value
    with pytest.raises(xcore.InputError, match="Give a fraction"):
        xcore.read_galaxies(table)


@pytest.mark.parametrize("band", ["0600_1100", "1100_1600", "2200_3500"])
def test_random_positions_on_efeds_give_limits(public_data, band):
    table = real_sky.on_efeds(public_data, band, 5)
    assert xcore.fit_rates(table).duty_cycle().status == "upper_limit"
    assert xcore.stack(table)["status"] == "upper_limit"


def test_on_chandra_stamps_only_the_galaxies_are_detected(public_data, tmp_path):
    fields = real_sky.northern_fields(real_sky.unpacked(public_data, tmp_path))
    assert (
        xcore.fit_rates(real_sky.random_on_stamps(fields, 5)).duty_cycle().status == "upper_limit"
    )
    assert xcore.stack(real_sky.galaxies_on_stamps(public_data, fields))["sigmas"] > 4


@pytest.mark.parametrize("z", [0.001, 0.01])
def test_a_galaxy_far_fainter_than_its_stars_should_be_moves_nothing(z):
    table = xcore.simulate_galaxies(3000, z_range=(0.5, 1), mass_range=(10.5, 11))
    expected = xcore.fit_rates(table).duty_cycle().median
    table["z"][table["counts"].argmin()] = z
    fit = xcore.fit_rates(table)
    assert fit.converged
    assert fit.duty_cycle().median == pytest.approx(expected, rel=0.05)
