from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import xcore
from xcore.agn import AccretionRate, Assumptions
from xcore.inference.model import joined
from xcore.inference.sampling import sample_posterior
from xcore.kernels import _accretion
from xcore.models.amplitudes import galaxy_amplitudes
from xcore.models.cells import STRETCH, free_cells
from xcore.physics.cells import CellGrid
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population
from xcore.response.sources.integrals import integrate

NONE = xcore.Assumptions(absorption="none")
CASES = [
    "spectroscopic",
    "photometric",
    "pdf",
    "map",
    "virial",
    "no mass",
    "no redshift",
    "galaxy",
    "measured background",
]
QUADRATURE_ERROR = 0.003  # of the sums in quadrature.py, and of the kernel's tables


# The sums over many redshifts are slow with every option on, and are left to the calibration.
SLOW = [(case, "options") for case in ("photometric", "pdf", "map", "no redshift")]
PAIRS = [pair for pair in product(CASES, ["default", "luminosity", "options"]) if pair not in SLOW]


@pytest.mark.parametrize(("case", "model"), PAIRS)
def test_integrals_match_quadrature_and_report_their_error(quadrature, case, model):
    truth, values, errors = quadrature["compare"](
        quadrature["cases"]()[case], *quadrature["MODELS"][model]
    )
    reported = np.sqrt((errors**2).mean(axis=0))
    allowed = 4.5 * reported / np.sqrt(len(values)) + QUADRATURE_ERROR * truth
    assert (np.abs(values.mean(axis=0) - truth) < allowed).all()
    noisy = reported > 1e-4 * truth  # below that it is float32's rounding
    np.testing.assert_allclose(values.std(axis=0)[noisy], reported[noisy], rtol=0.25)


def test_the_printed_galaxy_term_ignores_the_mass(quadrature):
    case, grid = quadrature["cases"]()["galaxy"], quadrature["ACCRETION"]
    printed, values, _ = quadrature["compare"](
        case, grid, Assumptions(absorption="none", normal_galaxies="paper")
    )
    assert values[:, -1].mean() == pytest.approx(printed[-1], rel=0.005)
    assert printed[-1] > 1.5 * quadrature["compare"](case, grid, NONE)[0][-1]


@pytest.mark.parametrize("joint", [False, True])
def test_samples_are_divided_by_their_prior(quadrature, joint):
    """Draws from likelihood × prior, with that prior given, stand for the likelihood."""
    rng, grid = np.random.default_rng(0), quadrature["ACCRETION"]
    masses = rng.normal(10.6 - 2 * 0.2**2, 0.2, 40_000)
    source = {"flux": 5e-15, "z": 0.7, "z_err": 0.05 * joint}
    samples = {"log_mass_samples": masses, "sample_prior": np.exp(-2 * (masses - 10))}
    if joint:
        samples["z_samples"] = rng.normal(0.7, 0.05, len(masses))
    rows = [
        quadrature["estimates"](source | columns, grid, NONE, 8, points=4096)[0].mean(0)
        for columns in (samples, {"log_mass": 10.6, "log_mass_err": 0.2})
    ]
    np.testing.assert_allclose(rows[0] / rows[0].sum(), rows[1] / rows[1].sum(), atol=0.015)


@given(st.floats(-15, -13), st.floats(0.05, 4), st.floats(9.5, 11.8))
def test_an_exact_source_falls_in_the_cell_of_equation_10(quadrature, log_flux, z, log_mass):
    grid = quadrature["ACCRETION"]
    log_lx = log_flux + quadrature["log_lx_per_flux"](z)
    log_lambda = np.log10(25 * 10**log_lx / (1.26e38 * 0.002 * 10**log_mass))
    if np.abs(log_lambda - grid.edges).min() < 1e-3 or log_lambda > 2:
        return
    source = {"flux": 10**log_flux, "z": z, "log_mass": log_mass}
    row = quadrature["estimates"](source, grid, NONE, 1)[0][0, :-1].reshape(7, 17)
    cell = (
        np.searchsorted(grid.z_edges, z, "right") - 1,
        np.searchsorted(grid.edges, log_lambda) - 1,
    )
    weight = NONE.psi(log_mass, z) * quadrature["UNIVERSE"].differential_comoving_volume(z).value
    assert row[cell] == pytest.approx(weight, rel=2e-3)
    assert np.count_nonzero(row) == 1


@pytest.mark.parametrize("model", ["default", "luminosity", "options"])
def test_expected_counts_match_quadrature(quadrature, model):
    """Eq. 9 is eq. 8 for a source of no known redshift or mass, with the area as likelihood."""
    grid, assumptions = quadrature["MODELS"][model]
    curve = {"flux": [1e-15, 3e-15, 1e-14, 1e-11], "area": [0.01, 0.02, 0.05, 0.05]}
    survey = xcore.read_survey({"flux": [2e-15], "z": [1.0]}, curve, band=(0.5, 2))
    reach, galaxies = Population(grid, assumptions).expected([survey])
    log_flux = np.arange(-15 + 0.01, -2, 0.02)
    area = np.interp(log_flux, np.log10(curve["flux"]), curve["area"]) * np.deg2rad(1) ** 2
    edges = np.concatenate([np.geomspace(1e-4, 0.2, 120)[:-1], np.arange(0.2, 6.01, 0.05)])
    redshifts = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    truth = quadrature["one_row"](
        grid, assumptions, redshifts, (log_flux, 0.02 * area), lambda z: np.ones(1250)
    )
    seen = truth[:-1] > 1e-2 * np.repeat(
        truth[:-1].reshape(-1, grid.shape[2]).max(1), grid.shape[2]
    )
    np.testing.assert_allclose(reach[0][seen], truth[:-1][seen], rtol=0.02)
    assert galaxies[0] == pytest.approx(truth[-1], rel=0.01)


@pytest.mark.slow
def test_the_error_in_widths_is_the_scatter_of_the_posterior_mean(surveys, fit):
    """By reweighting one set of draws to the likelihoods of other seeds."""
    population = Population(fit.grid, fit.assumptions)
    problems = [
        Detections.of(surveys, population, np.random.default_rng(seed)) for seed in range(16)
    ]
    # With fewer draws, their own noise would pass for a shift in the best-integrated cells.
    model, rng = (
        joined(galaxy_amplitudes(5), free_cells(fit.grid, "walk")),
        np.random.default_rng(0),
    )
    found = sample_posterior(
        problems[0].likelihood(), model, rng, ess=3000, stretch=STRETCH["walk"]
    )
    thetas = model.theta(found.draws[:: len(found.draws) // 5000])
    ln_l = np.array([p.likelihood()(thetas) for p in problems])
    ln_l -= ln_l.mean(axis=0)
    logs = np.log(thetas[:, 5:])
    logs = (logs - logs.mean(axis=0)) / logs.std(axis=0)
    shifts = (ln_l - ln_l.mean(axis=1, keepdims=True)) @ logs / len(logs)
    firm = fit.constrained.ravel()
    # One seed's estimate is noisy in a cell of few sources, and its inverse square has no mean.
    reported = np.sqrt(np.mean([p.error_in_widths(thetas[::4]) ** 2 for p in problems], 0))[firm]
    assert np.sqrt(np.mean(shifts.var(axis=0, ddof=1)[firm] / reported**2)) == pytest.approx(
        1, abs=0.2
    )


def test_threads_do_not_change_the_integrals(surveys):
    grid = CellGrid(quantity="log_lambda", edges=np.arange(-10.0, 3), z_edges=np.array([0.0, 1, 6]))
    population = Population(
        grid, Assumptions(absorption="none", accretion_rate=AccretionRate(scatter=0.2))
    )
    one, three = (integrate(surveys, population, np.random.default_rng(1), jobs=n) for n in (1, 3))
    np.testing.assert_array_equal(one.replicates, three.replicates)
    np.testing.assert_array_equal(np.sort(one.sources), np.arange(sum(map(len, surveys))))


def test_score_products_are_those_of_the_dense_matrices():
    rng = np.random.default_rng(0)
    rows, basis = (rng.normal(size=s) * (rng.random(s) < 0.1) for s in ((50, 30), (30, 20)))
    factors = rng.random(50)
    scores = factors[:, None] * rows @ basis
    products = _accretion.score_products(sparse.csr_array(rows), factors, sparse.csr_array(basis))
    np.testing.assert_allclose(products, scores.T @ scores, atol=1e-12)
