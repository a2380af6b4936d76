"""Each kernel against plain NumPy, and against what one core can do."""

import numpy as np
import pytest
from peers import scaled_weights
from scipy import stats

import xcore
from xcore.inference.executors import serial_blas
from xcore.inference.likelihood import LN_WEIGHT_DEPTH
from xcore.response.counts.conversion import luminosity_apertures

LOG_SCALES = np.linspace(38, 45, 36)
THETA = np.full(36, 1 / 36)


@pytest.fixture(autouse=True)
def one_core():
    with serial_blas():
        yield


@pytest.fixture(scope="module")
def limits(stopwatch):
    """Single-precision flop/s of BLAS's matrix product, and bytes/s of a read from memory."""
    square, long = np.ones((1500, 1500), np.float32), np.ones(50_000_000, np.float32)
    with serial_blas():
        return 2 * 1500**3 / stopwatch(lambda: square @ square, 3), long.nbytes / stopwatch(
            lambda: long @ long, 3
        )


def apertures(count):
    table = xcore.simulate_galaxies(count, seed=11, z_range=(1, 1.5), mass_range=(10, 10.5))
    return luminosity_apertures(xcore.read_galaxies(table))


def numpy_weights(data):
    """Eq. 21 for all the galaxies of each N at once, over the terms that matter."""
    out = np.empty((len(data), 36))
    for counts in np.unique(data.counts):
        rows, source = data.counts == counts, np.arange(max(counts - 120, 0), counts + 1)
        x = np.outer(data.gain[rows], 10**LOG_SCALES)
        terms = (
            stats.poisson.pmf(counts - source, data.background[rows, None])
            * (source + 1)
            * (source + 2)
            / 2
        )
        total = np.polynomial.polynomial.polyval(x / (1 + x), terms.T[..., None], tensor=False)
        out[rows] = np.log(total) - source[0] * np.log1p(1 / x) - 3 * np.log1p(x)
    return out


def test_gamma_poisson(benchmark, versus, report, stopwatch, limits):
    data = apertures(7000)
    ours = benchmark(data.ln_weights, LOG_SCALES, 3.0, LN_WEIGHT_DEPTH)
    np.testing.assert_allclose(scaled_weights(ours), scaled_weights(numpy_weights(data)), atol=1e-9)
    versus("NumPy", stopwatch(lambda: numpy_weights(data), 3))
    # Two logarithms of about 28 operations and a Horner step per term, all in double precision.
    flops = 36 * (60 + 2 * data.counts.clip(max=60)).sum()
    report("of BLAS's arithmetic rate", 200 * flops / benchmark.stats.stats.median / limits[0], "%")


@pytest.mark.parametrize("count", [7000, 2_000_000])
def test_likelihood_and_gradient(benchmark, versus, report, stopwatch, limits, count):
    data = apertures(count)
    likelihood = data.likelihood(LOG_SCALES, 3.0)
    weights = scaled_weights(data.ln_weights(LOG_SCALES, 3.0, LN_WEIGHT_DEPTH))
    thetas = np.tile(THETA, (50 if count == 7000 else 1, 1))
    benchmark(likelihood.value_and_gradient, thetas)

    def numpy():
        for theta in thetas:
            sums = weights @ theta
            np.log(sums).sum(), (1 / sums) @ weights

    versus("NumPy", stopwatch(numpy, 5))
    each = benchmark.stats.stats.median / len(thetas)
    report("one gradient", 1e6 * each, "µs")
    report("of BLAS's arithmetic rate", 100 * 4 * weights.size / each / limits[0], "%")
    report("of the memory's read rate", 100 * 4 * weights.size / each / limits[1], "%")


def test_correction(benchmark, versus, report, stopwatch, limits):
    data = apertures(7000)
    likelihood = data.likelihood(LOG_SCALES, 3.0)
    steps = np.random.default_rng(0).normal(0, 1e-3, (1000, 36))
    benchmark(likelihood.remainders, likelihood.inverse_sums(THETA), steps)
    weights = scaled_weights(data.ln_weights(LOG_SCALES))
    ratios = weights / (weights @ THETA)[:, None]

    def numpy():
        u = steps @ ratios.T
        return (np.log1p(u) - u + u * u / 2).sum(axis=1)

    versus("NumPy", stopwatch(numpy, 3))
    flops = 1000 * 7000 * (2 * 36 + 20)
    report("of BLAS's arithmetic rate", 100 * flops / benchmark.stats.stats.median / limits[0], "%")
