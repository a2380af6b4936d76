"""Each derived quantity against a population of galaxies drawn one by one."""

from dataclasses import replace

import numpy as np
import pytest

from xcore import InputError
from xcore.agn import AccretionRate, Assumptions
from xcore.physics.cells import CellGrid, divided

COUNT, Z = 1_500_000, 1.75  # the mass function does not change within this redshift bin
P = np.array([[0.1, 0.1, 0.2, 0.08, 0.02], [0.05, 0.2, 0.3, 0.15, 0.05]])  # of two mass bins
GRID = CellGrid(
    quantity="log_lambda",
    edges=np.array([-9.0, -3, -2, -1, 0, 1]),
    z_edges=np.array([1.5, 2.0]),
    mass_edges=np.array([8.0, 10.5, 13.0]),
)


@pytest.fixture(scope="module", params=[{}, {"bolometric": "marconi", "scatter": 0.38}])
def known(request, fit):
    """A fit whose every draw is a sloping P, and galaxies that follow it, with their weights."""
    assumptions = Assumptions(accretion_rate=AccretionRate(**request.param))
    draws, detections = np.tile(P, (8, 1, 1, 1)), np.full(GRID.shape, 100.0)
    edges, profile = divided(GRID.edges, np.full(5, 2)), np.tile([1.4, 0.6], (1, 2, 5))
    fields = {"draws": draws, "detections": detections, "fine_edges": edges, "profile": profile}
    fields |= dict.fromkeys(["fine_detections", "trends", "mass_function_errors"])
    exact = replace(fit, bins=GRID, grid=GRID, assumptions=assumptions, **fields)
    rng = np.random.default_rng(0)
    log_mass = rng.uniform(8, 12.3, COUNT)
    cumulative = (P.repeat(2, axis=1) * profile[0] * np.diff(edges)).cumsum(axis=1)
    cell = (rng.random((COUNT, 1)) > cumulative[(log_mass > 10.5).astype(int), :-1]).sum(axis=1)
    log_lambda = edges[cell] + np.diff(edges)[cell] * rng.random(COUNT)
    rate = assumptions.accretion_rate
    log_lx = rate.log_lx(log_lambda, rng.normal(log_mass, rate.scatter))
    return exact, log_mass, log_lambda, log_lx, assumptions.psi(log_mass, Z) * 4.3 / COUNT


def test_mean_lambda(known):
    fit, _, log_lambda, _, weights = known
    mean = np.average(10**log_lambda, weights=weights * (log_lambda > -2.5))
    assert fit.mean_lambda(-2.5).median[0] == pytest.approx(mean, rel=0.03)


@pytest.mark.parametrize("mass", [10.0, 11.0])
def test_quantities_at_one_mass(known, mass):
    fit, log_mass, _, log_lx, weights = known
    near = np.abs(log_mass - mass) < 0.1
    duty = (log_lx[near] > 42.5).mean()
    assert fit.duty_cycle(42.5, log_mass=mass).median[0, 0] == pytest.approx(duty, rel=0.03)
    hosts = weights[near & (log_lx > 42.5)].sum() / 0.2
    assert fit.host_mass_function(42.5, log_mass=mass).median[0, 0] == pytest.approx(
        hosts, rel=0.04
    )
    assert fit.mean_luminosity(mass).median[0, 0] == pytest.approx(
        (10 ** log_lx[near]).mean(), rel=0.08
    )
    growth = fit.assumptions.accretion_rate.growth_rate(log_lx[near]).mean()
    assert fit.mean_growth_rate(mass).median[0, 0] == pytest.approx(growth, rel=0.12)
    plane = weights[near & (np.abs(log_lx - (mass + 32.25)) < 0.1)].sum() / 0.04
    assert fit.mass_luminosity_density(mass, mass + 32.25).median[0, 0, 0] == pytest.approx(
        plane, rel=0.08
    )


def test_quantities_in_one_luminosity_bin(known):
    fit, log_mass, log_lambda, log_lx, weights = known
    inside, edges = weights * ((log_lx > 43) & (log_lx < 43.5)), [43, 43.5]
    assert fit.space_density(edges).median[0, 0] == pytest.approx(inside.sum(), rel=0.03)
    assert fit.luminosity_function(edges).median[0, 0] == pytest.approx(2 * inside.sum(), rel=0.03)
    assert fit.active_fraction(edges).median[0, 0] == pytest.approx(
        inside.sum() / weights.sum(), rel=0.03
    )
    near = inside[np.abs(log_lambda + 1.25) < 0.05].sum() / 0.1
    assert fit.lambda_function(*edges, -1.25).median[0, 0] == pytest.approx(near, rel=0.06)
    for method, values in ((fit.median_mass, log_mass), (fit.median_lambda, log_lambda)):
        median = np.quantile(values, 0.5, weights=inside, method="inverted_cdf")
        assert method(edges).median[0, 0] == pytest.approx(median, abs=0.03)


def test_numbers_that_rest_on_unconstrained_cells_say_so(fit):
    table = fit.duty_cycle(41.0, log_mass=[9.5, 11.5]).to_table()
    near, far = table[table["z_min"] == 0], table[table["z_min"] == 3]
    assert near["constrained"][0]
    assert not far["constrained"][1]  # that is λ > 10^-4.5, which no survey sees at z = 3
    assert far["unconstrained_share"][1] > 0.5


def test_bad_arguments(fit, xlf):
    for call in (
        lambda: fit.duty_cycle(1e42),
        lambda: fit.mean_luminosity([1e10]),
        lambda: fit.mean_lambda(3.0),
        lambda: xlf.space_density([43.2, 44.0]),
    ):
        with pytest.raises(InputError):
            call()
