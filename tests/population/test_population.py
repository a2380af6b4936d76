"""One surface across mass, redshift and class."""

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from populations import humped, scores, sky

import xcore
from xcore.inference.likelihood import LinearLikelihood
from xcore.models.surface import Surface, SurfaceModel
from xcore.population.effects import Effect
from xcore.simulate.agn import Truth


@pytest.fixture(scope="module")
def tables():
    return sky(humped, 30_000, 7, crowded=False)


@pytest.fixture(scope="module")
def fit(tables):
    return xcore.fit_population(tables, by=["kind", "group"], ess=100)


@given(st.integers(0, 1000), st.sampled_from([0.0, 1.0]))
def test_the_kernel_against_numpy(seed, tilting):
    rng, ranges = np.random.default_rng(seed), {"mass_range": (9, 11.5), "z_range": (0.2, 3)}
    surface = Surface(
        log_scales=np.arange(-5, 1, 0.4), effects=(True, False), tilting=tilting, **ranges
    )
    functions = surface.functions(rng.uniform(8, 12, 5), rng.uniform(0, 4, 5), rng.random((5, 2)))
    model = SurfaceModel(
        surface, functions, ln_shares := rng.normal(size=(5, np.prod(surface.shape)))
    )
    point = model.start + 0.1 * rng.normal(size=len(model.start))
    logs = functions @ (point @ surface.terms.matrix).reshape(functions.shape[1], -1) + ln_shares
    odds, left = np.exp(logs).reshape(5, *surface.shape), np.ones((5, 1))
    for component in reversed(range(odds.shape[1])):
        total = (component > 0) + odds[:, component].sum(axis=1, keepdims=True)
        odds[:, component] *= (left := left / total)
    assert_allclose(model.theta(point[None])[0], odds.ravel(), rtol=1e-9)
    assert_allclose(odds.sum(axis=(1, 2)), 1)
    pull = rng.normal(size=odds.size)
    assert_allclose(model.pull_back(point, pull), model.jacobian(point) @ pull, atol=1e-4)


def test_groups_of_rows_with_slopes_and_other_rows():
    rng = np.random.default_rng(0)
    weights, slopes = rng.random((150, 3)) + 0.1, 0.05 * rng.normal(size=(150, 2))
    groups, other = np.split(rng.permutation(150), [20]), rng.random((9, 4))
    others = LinearLikelihood.from_weights(other, 0.5, 2.0)
    parts = [
        LinearLikelihood.from_ln_weights(np.log(weights[g]).__getitem__, len(g), 3, 1, slopes[g])
        for g in groups
    ]
    places = [np.array([0, 1, 2, 10, 11]), np.array([3, 4, 5, 10, 11]), np.arange(6, 10)]
    whole = LinearLikelihood.stacked([*parts, others], places, 12)
    theta = rng.random(12) + 0.5
    sums = [
        weights[g] @ theta[3 * i : 3 * i + 3] + slopes[g] @ (theta[10:] - 1)
        for i, g in enumerate(groups)
    ]
    sums.append(other @ theta[6:10] + 0.5)
    assert whole(theta) == pytest.approx(
        np.log(np.hstack(sums)).sum() - 2 * theta[6:10].sum(), abs=1e-4
    )


def test_a_truth_that_the_model_does_not_contain(fit):
    assert fit.usable
    for low, middle, high in scores(fit, humped):
        assert len(low) > 25
        assert np.mean((low < 0) & (high > 0)) > 0.8
        assert abs(middle.mean()) < 0.12  # the sample's own noise is 0.04 dex


def test_a_confounded_class_and_one_with_no_effect(fit):
    _, merger, _, grouped = fit.effects()
    assert (merger["level"], grouped["level"]) == ("merger", "in")
    for row, true in (merger, 1.8), (grouped, 1.0):
        error = np.log(row["ratio_95"] / row["ratio_05"]) / 3.29
        assert abs(np.log(row["ratio_50"] / true)) < 3 * error < 0.4


def test_a_class_with_no_agn_gives_a_limit_and_errors_do_not_dilute_a_trend():
    rng, count = np.random.default_rng(0), 12_000
    density, kind = rng.normal(size=count), rng.choice(["a", "a", "a", "dead", "half"], count)
    chance = 0.12 * np.exp(0.5 * density) * np.select([kind == "a", kind == "half"], [1, 0.5])

    def agn(log_mass, z, rng):
        return (rng.random(count) < chance) * 10 ** (log_mass + rng.normal(32.6, 0.4, count))

    table = xcore.simulate_galaxies(count, z_range=(0.5, 1), mass_range=(10, 11), agn=agn)
    table["kind"], table["x"] = kind, rng.normal(density, 1)
    table["x_err_lo"], table["x_err_hi"] = 0.9, 1.1
    fit = xcore.fit_population(table, by=["kind", "x"], absorption="none", ess=100, check=False)
    rows = {row["level"]: row for row in fit.effects()}
    assert (rows["dead"]["status"], rows["half"]["status"]) == ("upper_limit", "measured")
    for quantity in (fit.duty_cycle, fit.growth_rate):
        statuses = quantity(10.5, 0.75, {"kind": ["dead", "half"]}).status
        assert statuses.tolist() == ["unconstrained", "measured"]
    low, high = fit.duty_cycle(10.5, 0.75, {"kind": "a", "x": [-0.7, 0.7]}).median
    assert np.log(high / low) / 1.4 == pytest.approx(0.5, abs=0.12)  # the errors would halve it


@pytest.mark.parametrize("chance", [0, 0.3])
def test_no_ratio_is_measured_against_a_class_with_no_agn(chance):
    kind = np.resize(["dead", "dead", "other"], 2400)

    def agn(log_mass, z, rng):
        active = (rng.random(len(kind)) < chance) & (kind == "other")
        return active * 10 ** (log_mass + rng.normal(32.6, 0.4, len(kind)))

    table = xcore.simulate_galaxies(len(kind), z_range=(0.5, 1), mass_range=(10, 11), agn=agn)
    table["kind"] = kind
    fit = xcore.fit_population(table, by=["kind"], absorption="none", ess=100, check=False)
    assert fit.effects()["status"][1] == "unconstrained"
    assert not fit.duty_cycle(10.5, 0.75, {"kind": "dead"}).constrained
    assert bool(fit.growth_rate(10.5, 0.75).constrained) == (chance > 0)


def test_the_surface_does_not_swing_within_a_narrow_range_of_redshift():
    def agn(log_mass, z, rng):
        active = rng.random(len(z)) < 0.13
        return active * 10 ** (log_mass + 34 + rng.uniform(-3, -1, len(z)))

    table = xcore.simulate_galaxies(6000, z_range=(0.8, 1.2), mass_range=(10, 11), agn=agn)
    fit = xcore.fit_population(table, absorption="none", ess=100, check=False)
    near, middle, far = np.log10(fit.duty_cycle(10.5, [0.85, 1, 1.15]).draws.T)
    assert np.sqrt(np.mean((middle - (near + far) / 2) ** 2)) < 0.12


def test_nothing_is_constrained_where_there_are_no_data(fit):
    assert fit.duty_cycle([10.5, 8, 10.5], [1, 1, 6]).constrained.tolist() == [True, False, False]
    with pytest.raises(xcore.InputError, match="kind must be one of"):
        fit.duty_cycle(10.5, 1, {"kind": "bulge"})
    with pytest.raises(xcore.InputError, match="stellar mass"):
        fit.duty_cycle(1, 10.5)


def test_mock_agn_follow_the_fit(fit):
    count, by = 8000, {"kind": "merger", "group": "in"}
    shares = []
    for seed in range(25):
        mock = fit.draw(np.full(count, 10.5), 1.0, by, seed=seed)
        active = (mock["log_lambda"] > -2) & (mock["log_nh"] < 24)
        shares.append([active.mean(), np.mean(mock["log_nh"][active] > 22)])
    expected = fit.duty_cycle(10.5, 1, by).median, fit.obscured_fraction(10.5, 1, by).median
    assert_allclose(np.mean(shares, axis=0), expected, rtol=0.2)


def test_the_luminosity_function_and_the_history_hold_the_same_light(fit):
    log_lx = np.arange(37.0, 47.5, 0.25)
    light = 0.25 * fit.luminosity_function(log_lx, 1.0).draws @ 10**log_lx
    assert_allclose(25 * light / (0.1 * 5.663e46), fit.accretion_history(1.0).draws, rtol=0.03)


def test_each_galaxys_posterior(fit, tables):
    found = fit.per_galaxy([table[:3000] for table in tables])
    sure = (found["p_agn"] > 0.9) & (tables[0]["log_nh"][:3000] < 24)
    assert sure.sum() > 10
    assert (
        np.std(((found["log_lx"] - tables[0]["log_lx"][:3000]) / found["log_lx_err"])[sure]) < 1.5
    )


def test_it_reads_back_whole(fit, tmp_path):
    fit.write(tmp_path / "fit.fits")
    copy = xcore.read_result(tmp_path / "fit.fits")
    assert_array_equal(copy.effects(), fit.effects())
    assert_array_equal(copy.obscured_fraction(10.5, 1), fit.obscured_fraction(10.5, 1))
    assert (copy.check.p_value, copy.assumptions) == (fit.check.p_value, fit.assumptions)


def test_surveys_alone(tmp_path):
    mock = xcore.simulate_surveys(3, truth=Truth(mass_slope=0.3), absorption="ueda14", scale=0.5)
    fit = xcore.fit_population(surveys=mock.surveys(), ess=100)
    x, log_mass, z = np.ix_([-2.0, -1, 0], [10.5, 11], [0.5, 1, 2])
    true = mock.truth.relation(log_lambda=x, z=z) + 0.3 * (log_mass - 10.5)
    low, middle, high = np.log10(fit.density(x, log_mass, z).band) - true
    assert np.mean((low < 0) & (high > 0)) > 0.8
    assert abs(middle.mean()) < 0.1
    fit.write(tmp_path / "fit.fits")
    assert_array_equal(xcore.read_result(tmp_path / "fit.fits").to_table(), fit.to_table())


def test_galaxies_within_a_survey_are_left_out():
    rng, galaxies = np.random.default_rng(0), xcore.simulate_galaxies(3000, mass_range=(10, 11))
    sources = {"flux": np.geomspace(3e-15, 6e-14, 60), "z": rng.uniform(0.3, 2.5, 60)}
    sources |= {"log_mass": rng.normal(10.8, 0.2, 60), "ra": rng.uniform(52.98, 53.26, 60)}
    sources |= {"dec": rng.uniform(-27.93, -27.69, 60)}
    curve = {"flux": [1e-15, 1e-14, 1e-11], "area": [0, 0.06, 0.06]}
    survey = xcore.read_survey(sources, curve, band=(0.5, 2))
    fit = xcore.fit_population(galaxies, survey, ess=50, check=False)
    assert fit.left_out["within one of the surveys"] == np.sum(galaxies["field"] == "GOODS-S")


def test_the_command_with_a_numeric_column(tmp_path, xcore_command):
    def agn(log_mass, z, rng):
        return (rng.random(len(z)) < 0.1 * np.exp(0.5 * size)) * 10 ** (
            log_mass + rng.normal(32.5, 0.5, len(z))
        )

    size = np.random.default_rng(0).normal(size=4000)
    table = xcore.simulate_galaxies(4000, z_range=(0.5, 1.5), mass_range=(10, 11), agn=agn)
    table["size"] = size
    table.write(path := tmp_path / "galaxies.fits")
    options = "--by", "size", "--absorption", "none", "--ess", 100, "--per-galaxy"
    options += "--mass-function", "weaver23"
    assert xcore_command("population", path, *options, "--out", tmp_path / "out")[0] == 0
    assert Table.read(tmp_path / "out/xlf.ecsv").meta["mass_function"] == "weaver23"
    _, small, large = Table.read(tmp_path / "out/effects.ecsv")
    assert (small["ratio_50"], large["ratio_50"]) == pytest.approx(np.exp([-0.5, 0.5]), rel=0.2)
    grid = Table.read(tmp_path / "out/population.ecsv")
    assert {"log_mass", "z", "size", "bhar_95", "obscured_05", "constrained"} <= set(grid.colnames)
    assert len(Table.read(tmp_path / "out/per_galaxy.ecsv")) == 4000
    assert (tmp_path / "out/figures/maps.png").exists()


@given(st.floats(0.05, 2), st.sampled_from([-1, 1]))
def test_a_log_normal_column_acts_as_its_logarithm(width, sign):
    scores = np.array([0, -1, 1, -2.576, 2.576])
    middle, *ends = sign * np.exp(sign * width * scores)
    effect = Effect("density", (middle, *ends[:2]), tuple(ends[2:]))
    wanted = np.linspace(-2, 2, 9)
    assert_allclose(effect.scaled(sign * np.exp(sign * width * wanted)), wanted, atol=1e-6)


def test_a_cluster_is_tabulated_at_its_own_redshift():
    table = xcore.simulate_galaxies(1500, z_range=(0.829, 0.831), mass_range=(10, 11))
    grid = xcore.fit_population(table, absorption="none", ess=100, check=False).to_table()
    assert grid["constrained"][grid["z"] == 0.83].any()


def test_totals_use_the_mass_function_that_was_assumed(tmp_path):
    table = xcore.simulate_galaxies(3000, z_range=(0.5, 2), mass_range=(9.5, 11.5))
    assumed = xcore.Assumptions(mass_function="weaver23", absorption="none")
    fit = xcore.fit_population(table, assumptions=assumed, ess=50, check=False)
    fit.write(tmp_path / "fit.fits")
    weaver, ilbert = (fit.accretion_history(1.0, name).draws for name in ("weaver23", "ilbert13"))
    assert not np.allclose(weaver, ilbert, atol=0)
    for each in (fit, xcore.read_result(tmp_path / "fit.fits")):
        assert_allclose(each.accretion_history(1.0).draws, weaver)
