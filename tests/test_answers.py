"""One Fit, one Estimate and one status, whichever analysis they come from."""

import pickle

import numpy as np
import pandas
import pytest
from astropy import units
from astropy.table import Table
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import xcore
from xcore import Estimate, InputError, Model, Prior
from xcore.answers.status import Doubt

KINDS = [
    "distribution",
    "distribution-mixed",
    "rates",
    "sequence",
    "accretion",
    "xlf",
    "parametric",
]


@pytest.fixture(scope="module")
def fits(reference):
    return {kind: xcore.read_result(reference / "format-1" / f"{kind}.fits") for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_every_posterior_is_a_fit_whose_table_has_one_status(fits, kind):
    fit = pickle.loads(pickle.dumps(fits[kind]))
    assert isinstance(fit, xcore.Fit)
    assert isinstance(fit.assumptions, xcore.Assumptions)
    assert fit.usable == (not fit.problems) == (kind != "distribution-mixed")
    table = fit.to_table()
    flags = table["reliable" if kind == "sequence" else "constrained"]
    assert_array_equal(flags, table["status"] == "measured")
    assert flags.any() == fit.usable


def test_derived_numbers_say_why_they_may_not_be_quoted(fits):
    assert fits["distribution"].fraction_above([39, 41, 46]).status.tolist() == [
        "extrapolated",
        "measured",
        "unconstrained",
    ]
    mixed = fits["distribution-mixed"].fraction_above(42)
    assert (mixed.status, mixed.constrained) == ("mixed", False)
    assert "split it by redshift and mass" in repr(mixed)
    assert [fits["rates"].duty_cycle(x).status for x in (1e-5, 0.01)] == [
        "contaminated",
        "measured",
    ]
    assert set(fits["xlf"].density.status.ravel()) == {"measured", "too_few", "unconstrained"}


def test_the_first_doubt_gives_the_status():
    doubts = Doubt("mixed", "a", np.array([1, 0, 0], bool)), Doubt("too_few", "b", np.arange(3) < 2)
    estimate = Estimate("x", "", ({"z": np.arange(3.0)},), np.ones((9, 3)), doubts)
    assert estimate.status.tolist() == ["mixed", "too_few", "measured"]
    assert estimate.reason.tolist() == ["a", "b", ""]
    assert estimate.constrained.tolist() == [False, False, True]


def test_an_estimate_acts_as_the_array_of_its_draws(fits):
    fit = fits["rates"]
    duty = fit.duty_cycle()
    draws = duty.draws.copy()
    assert_allclose(duty.band, np.percentile(duty, [5, 50, 95]))
    for ours, theirs in [
        (1 - duty / fit.mean_rate(), 1 - draws / fit.mean_rate().draws),
        (np.log10(duty), np.log10(draws)),
        (duty[duty > duty.mean()], draws[draws > draws.mean()]),
        (np.column_stack([duty, duty])[:, 1], draws),
        (Table({"duty": duty})["duty"].value, draws),
        (pandas.Series(duty).to_numpy(), draws),
        (pandas.DataFrame({"duty": duty})["duty"].to_numpy(), draws),
        ((duty * units.s / units.m).to_value("s / m"), draws),
        (units.Quantity(duty, units.percent).value, draws),
        (pickle.loads(pickle.dumps(duty)).draws, draws),
    ]:
        assert type(ours) is np.ndarray
        assert_array_equal(ours, theirs)
    assert len(Figure().subplots().hist(fit.fraction_above([-2, -1]))[0]) == 2
    scaled = duty
    scaled *= 100
    assert_array_equal([duty, scaled], [draws, 100 * draws])
    assert len(duty.to_table()) == 1
    assert duty.plot(Figure().subplots()).get_xlabel() == "duty (measured)"
    assert fit.density([-3, -2, -1]).plot(Figure().subplots()).lines


def test_a_parameters_band_has_its_systematic_error(fits):
    fit = fits["sequence"]
    low, _, high = fit["a"].band
    statistical = np.ptp(np.percentile(fit["a"], [5, 95]))
    assert high - low == pytest.approx(np.hypot(statistical, 3.29 * fit.systematic[0]), rel=0.02)


def test_a_duty_cycle_in_lambda_means_the_same_in_both_routes(fits):
    fit = fits["accretion"]
    duty = fit.duty_cycle(threshold=0.01, log_mass=[10, 11])
    above = fit.bins.edges[:-1] >= -2
    assert_allclose(duty.draws, fit.density.draws[..., above] @ fit.bins.widths[above], rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "method", "arguments"),
    [
        *(("rates", "duty_cycle", [x]) for x in (42, 1e42, -2, 0, np.nan, "high")),
        *(("accretion", "duty_cycle", [x]) for x in (0.01, -2, 1e42, 1e42 * units.erg / units.s)),
        ("accretion", "mean_lambda", [-3, 42]),
        ("accretion", "lambda_function", [42, 44, 43]),
        ("accretion", "mass_luminosity_density", [10, -2]),
        *(("distribution", name, [-2]) for name in ("fraction_above", "band", "per_galaxy")),
        *(("rates", name, [42]) for name in ("fraction_above", "density", "informed")),
        ("distribution", "density", [1e42]),
        ("parametric", "log_density", [-2, 1]),
        ("parametric", "log_density", [44, 43]),
    ],
)
def test_an_argument_of_the_wrong_kind_is_an_error(fits, kind, method, arguments):
    with pytest.raises(InputError, match="give"):
        getattr(fits[kind], method)(*arguments)


class Bump(Model):
    """A normal distribution of the components' weights, over a floor."""

    names, prior = ("centre", "width"), Prior.uniform([39, 0.1], [43, 1.5])

    def theta(self, parameters):
        centre, width = parameters.T[..., None]
        bump = np.exp(-0.5 * ((self.grid.log_peaks - centre) / width) ** 2) + 1e-6
        return bump / bump.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def sample():
    table = xcore.simulate_galaxies(3000, seed=1, z_range=(0.5, 1), mass_range=(10, 10.5))
    rng, gain = np.random.default_rng(0), xcore.read_galaxies(table).counts_per_luminosity()
    luminosities = 10 ** rng.normal(41.2, 0.5, 3000) * rng.gamma(3, 1 / 3, 3000)
    table["counts"] = rng.poisson(table["background"] + gain * luminosities)
    return table


def test_a_users_model_recovers_its_truth_and_is_stored(sample, tmp_path):
    fit = xcore.fit_distribution(sample, model=Bump)
    for name, truth in [("centre", 41.2), ("width", 0.5)]:
        assert fit[name].status == "measured"
        assert abs(fit[name].median - truth) < 3 * fit[name].std() < 0.1
    fit.write(tmp_path / "fit.fits")
    again = xcore.read_result(tmp_path / "fit.fits")
    assert_array_equal(again["width"], fit["width"])
    assert (again.to_table() == fit.to_table()).all()


def test_parameters_that_their_prior_sets_are_not_measured(sample):
    class Led(Bump):
        names = ("centre", "width", "unused")
        prior = Prior.joining(Prior.soft_bounds(41.6, 42, 0.01), Prior.normal([0.5, 0], [0.15, 1]))
        start = np.array([41.7, 0.5, 0.0])

        def theta(self, parameters):
            return super().theta(parameters[:, :2])

    fit = xcore.fit_distribution(sample, model=Led, ess=100)
    assert [fit[name].status for name in Led.names] == [
        "unconstrained",
        "measured",
        "unconstrained",
    ]
    assert xcore.fit_distribution(sample[:3], model=Bump, ess=50)["centre"].status == "too_few"


def test_one_number_has_one_status(fits):
    assert fits["rates"].duty_cycle(1).status == fits["rates"].fraction_above(0).status
    assert fits["rates"].duty_cycle(1).status == "upper_limit"


def test_a_model_that_cannot_be_right_is_refused(sample):
    class Unnormalised(Bump):
        def theta(self, parameters):
            return 2 * super().theta(parameters)

    class Short(Bump):
        def theta(self, parameters):
            return super().theta(parameters)[:, 1:]

    class FirstRow(Bump):
        def theta(self, parameters):
            return super().theta(parameters[:1].repeat(len(parameters), axis=0))

    refused = {"its sum": Unnormalised, "finite": Short, "mixes": FirstRow, "subclass": Bump(None)}
    for message, model in refused.items():
        with pytest.raises(InputError, match=message):
            xcore.fit_distribution(sample, model=model)


def test_a_users_model_of_cells_plugs_in():
    class Level(Model):
        names, prior = ("offset",), Prior.uniform([-2], [2])

        def theta(self, parameters):
            return 10**parameters * truth

    mock = xcore.simulate_surveys(scale=0.5)
    grid = xcore.fit_xlf(mock.surveys(), ess=10).grid
    truth = (mock.truth.luminosity_function(grid) * grid.widths).ravel() + 1e-15
    fit = xcore.fit_xlf(
        mock.surveys(),
        prior=Level,
        ess=100,
        assumptions=mock.truth.assumptions,
        cosmic_variance=False,
    )
    offsets = np.log10(fit.draws[:, 2, 0, 6] / truth.reshape(grid.shape)[2, 0, 6] * grid.widths[6])
    assert abs(offsets.mean()) < 3 * offsets.std() < 0.15
    assert abs(fit["offset"].median) < 3 * fit["offset"].std() < 0.05
