"""P(λ, z) from four mock surveys, against NumPyro on the same matrix, and its growth with size."""

import runpy
import time
import tracemalloc
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from peers import LOW_RANK, run_numpyro, run_nutpie, smallest_ess, stick_breaking

import xcore
from xcore.agn.fitting import CellResponse, Options
from xcore.agn.parametric import MODELS
from xcore.inference.model import joined
from xcore.inference.sampling import sample_posterior
from xcore.models.amplitudes import galaxy_amplitudes
from xcore.models.cells import STRETCH, free_cells, rough_weights
from xcore.response.sources.expected import Population
from xcore.simulate.agn import FIELDS, MockField, simulate_surveys

NONE = xcore.Assumptions(absorption="none")


@pytest.fixture(scope="module")
def surveys():
    return simulate_surveys(seed=1).surveys()


@pytest.fixture(scope="module")
def problem(surveys):
    population = Population(xcore.fit_accretion(surveys, assumptions=NONE).grid, NONE)
    return CellResponse.of(surveys, population, np.random.default_rng(0), Options()).sources


def add_sources(ln_theta, weights, galaxy_terms, expected, galaxies):
    """G17 eq. 8, with an amplitude on each survey's normal galaxies."""
    import jax.numpy as jnp
    import numpyro
    from numpyro.distributions import Gamma

    theta = jnp.exp(numpyro.deterministic("ln_theta", ln_theta.ravel()))
    amplitudes = numpyro.sample("amplitudes", Gamma(0.5, 0.5).expand(galaxies.shape))
    numpyro.factor("taper", -0.5 * (jnp.minimum(jnp.log(amplitudes / 0.03), 0) ** 2).sum())
    sums = galaxy_terms @ amplitudes + weights @ theta
    numpyro.factor("sources", jnp.log(sums).sum() - expected @ theta - galaxies @ amplitudes)


def our_coordinates(link, drift, *data):
    """The walk prior in the stick-breaking coordinates that suit it."""
    import jax.numpy as jnp
    import numpyro
    from jax.nn import softplus
    from numpyro.distributions import ImproperUniform, constraints

    logits = numpyro.sample("logits", ImproperUniform(constraints.real, (), (7, 16)))
    left = -jnp.cumsum(softplus(logits)[:, ::-1], axis=1)[:, ::-1]
    ln_theta = jnp.concatenate([left[:, :1], logits + left], axis=1)
    numpyro.factor("walk", -0.5 * (link * (jnp.diff(ln_theta, axis=1) - drift) ** 2).sum())
    add_sources(ln_theta, *data)


def softmax_of_steps(link, drift, *data):
    """The same posterior as a user would write it: the softmax of a random walk."""
    import jax.numpy as jnp
    import numpyro
    from jax.nn import log_softmax
    from numpyro.distributions import Normal

    steps = numpyro.sample("steps", Normal(drift, link**-0.5).expand([7, 16]))
    add_sources(log_softmax(jnp.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))), *data)


def softmax_of_levels(link, drift, *data):
    """Likewise, but sampled in the walk's levels."""
    import jax.numpy as jnp
    import numpyro
    from jax.nn import log_softmax
    from numpyro.distributions import ImproperUniform, Normal, constraints

    levels = numpyro.sample("levels", ImproperUniform(constraints.real, (), (7, 16)))
    walk = jnp.pad(levels, ((0, 0), (1, 0)))
    numpyro.factor("walk", Normal(drift, link**-0.5).log_prob(jnp.diff(walk)).sum())
    add_sources(log_softmax(walk), *data)


# NumPyro's defaults with either metric, and the fastest that a search over depth and warm-up found.
SETTINGS = {
    "dense": {},
    "diagonal": {"dense_mass": False, "draws": 1000},
    "tuned": {"dense_mass": False, "max_tree_depth": 6, "warm_up": 200, "draws": 2000},
    "softmax of steps": {
        "model": softmax_of_steps,
        "dense_mass": False,
        "max_tree_depth": 7,
        "warm_up": 200,
        "draws": 700,
    },
    "softmax of levels": {
        "model": softmax_of_levels,
        "dense_mass": False,
        "warm_up": 200,
        "draws": 300,
    },
}

NUTPIE = {"tune": 300, "draws": 1500, "maxdepth": 4, **LOW_RANK}


def run_peer(problem, model=our_coordinates, **options):
    """Seconds and draws of ln θ. NumPyro is handed the finished matrix and our starting point."""
    from numpyro.infer import init_to_value

    values, prior = problem.values.toarray(), free_cells(problem.grid, "walk").prior
    theta = rough_weights(problem.grid)
    steps = np.diff(np.log(theta).reshape(7, 17))
    logits = prior.coordinates(np.log(theta)).reshape(7, 16)
    start = {"logits": logits, "steps": steps, "levels": steps.cumsum(axis=1)}
    start["amplitudes"] = np.ones(len(problem.further))
    options["init_strategy"] = init_to_value(values=start)
    weights = (values[:, :119] / problem.widths).astype(np.float32)
    data = weights, values[:, 119:], problem.reach.sum(axis=0) / problem.widths, problem.further
    link = 0.5 / np.diff(problem.grid.centres) / (0.7 * np.log(10)) ** 2
    seconds, draws = run_numpyro(
        model, link, np.diff(np.log(problem.grid.widths)), *data, **options
    )
    return seconds, draws["ln_theta"]


def nutpie_peer(problem, **options):
    """The same, with a sparse gradient written by hand."""
    values, prior = problem.values.astype(np.float32), free_cells(problem.grid, "walk").prior
    across, count = values.T.tocsr(), len(problem.further)
    scales = np.append(1 / problem.widths, np.ones(count))
    expected = np.append(problem.reach.sum(axis=0), problem.further)

    def density(x):
        logits, ln_amplitudes = x[:-count].reshape(7, 16), x[-count:]
        ln_theta, soft = stick_breaking(logits)
        ln_theta, under = ln_theta.ravel(), np.minimum(ln_amplitudes - np.log(0.03), 0)
        theta = np.exp(np.concatenate([ln_theta, ln_amplitudes])) * scales
        sums, pull = values @ theta.astype(np.float32), prior.precision @ ln_theta
        value = np.log(sums).sum(dtype=float) - expected @ theta - under @ under / 2
        value += (prior.linear - pull / 2) @ ln_theta + (ln_amplitudes - theta[119:]).sum() / 2
        by_ln = theta * (across @ np.reciprocal(sums) - expected)
        own = (by_ln[:119] + prior.linear - pull).reshape(7, 17)
        by_logits = own[:, 1:] - np.exp(logits - soft) * own.cumsum(axis=1)[:, 1:]
        return value, np.append(by_logits, by_ln[119:] + (1 - theta[119:]) / 2 - under)

    start = np.append(prior.coordinates(np.log(rough_weights(problem.grid))), np.zeros(count))
    seconds, draws = run_nutpie(density, start, **options)
    return seconds, stick_breaking(draws[..., :-count].reshape(2, -1, 7, 16))[0].reshape(2, -1, 119)


@pytest.fixture(scope="module")
def peer_rates(problem):
    runs = {f"NumPyro, {name}": run_peer(problem, **options) for name, options in SETTINGS.items()}
    runs["nutpie"] = nutpie_peer(problem, **NUTPIE)
    return {name: smallest_ess(draws) / seconds for name, (seconds, draws) in runs.items()}


@pytest.mark.parametrize("options", [{}, {"jobs": 1}, {"ess": 4000, "jobs": 1}], ids=str)
def test_effective_draws_per_second(benchmark, report, surveys, peer_rates, options):
    """Ours includes the integrals. Both are scored by NumPyro's estimator."""
    fits = []

    def run():
        fits.append(xcore.fit_accretion(surveys, seed=len(fits), assumptions=NONE, **options))

    benchmark.pedantic(run, rounds=8)
    ess = np.mean([smallest_ess(np.log(f.draws).reshape(4, -1, 119)) for f in fits])
    rate = ess / benchmark.stats.stats.mean
    report("xcore", benchmark.stats.stats.mean, "s")
    report("xcore's ESS per second", rate)
    for name, theirs in peer_rates.items():
        report(name, theirs)
        report(f"speed-up over {name}", rate / theirs, "x")


@pytest.fixture(scope="module", params=["soft", "hard", "soft and hard", "hard and soft"])
def absorbed(request):
    """Three mocks of about 4,000 sources, selected in the first band, and their budget."""
    sky = runpy.run_path(str(Path(__file__).parents[1] / "tests/agn/xspec_sky.py"))
    first, *second = request.param.split(" and ")
    options = {"second": bool(second), "scale": 1.4}
    mocks = [sky["simulated"](seed, sky["SKIES"]["aird"], first, **options) for seed in range(3)]
    return [mock.surveys() for mock in mocks], 3.0 if second else 1.5


@pytest.mark.parametrize("name", ["accretion", "xlf", "lade", "broken"])
def test_the_cost_of_absorption(benchmark, report, absorbed, name):
    """In processor time on one thread, against the same sources with none."""
    (mocks, most), seconds = absorbed, []
    fit = getattr(xcore, f"fit_{name}", None) or partial(xcore.fit_parametric, model=name)

    def run():
        for surveys, seed in product(mocks, range(1 if name in MODELS else 4)):
            for assumptions in (NONE, None):
                start = time.process_time()
                fit(surveys, assumptions=assumptions, seed=seed, jobs=1)
                seconds.append(time.process_time() - start)

    benchmark.pedantic(run)
    without, with_ = np.reshape(seconds, (-1, 2)).mean(axis=0)
    report("xcore", with_, "s")
    report(f"over absorption none (at most {most})", with_ / without, "x")


def test_absorbed_draws_per_second(benchmark, report, absorbed):
    """NumPyro is handed the matrix at our tilts, so it pays nothing for N_H but its wider rows."""
    surveys, fits = absorbed[0][0], []
    benchmark.pedantic(lambda: fits.append(xcore.fit_accretion(surveys, seed=len(fits))), rounds=5)
    ess = np.mean([smallest_ess(np.log(f.draws).reshape(4, -1, 119)) for f in fits])
    population = Population(fits[0].grid, fits[0].assumptions, fits[0].tilts.mean(axis=0))
    problem = CellResponse.of(surveys, population, np.random.default_rng(0), Options(), 384).sources
    seconds, draws = run_peer(problem, **SETTINGS["tuned"])
    report("xcore's ESS per second", rate := ess / benchmark.stats.stats.mean)
    report("NumPyro's, tuned", theirs := smallest_ess(draws) / seconds)
    report("speed-up over NumPyro, tuned", rate / theirs, "x")


def test_the_posterior_is_numpyros(benchmark, report, problem):
    theirs = run_peer(problem, dense_mass=False, draws=4000)[1]
    model = joined(galaxy_amplitudes(5), free_cells(problem.grid, "walk"))
    arguments = problem.likelihood(), model, np.random.default_rng(0)
    options = {"ess": 10_000, "stretch": STRETCH["walk"]}
    posterior = benchmark.pedantic(sample_posterior, arguments, options)
    ours, flat = posterior.draws[:, 5:], theirs.reshape(-1, 119)
    shifts = np.abs(ours.mean(axis=0) - flat.mean(axis=0)) / flat.std(axis=0)
    widths = np.abs(ours.std(axis=0) / flat.std(axis=0) - 1)
    report("largest shift of a mean", shifts.max(), "sigma")
    report("largest difference in width", 100 * widths.max(), "%")
    assert shifts.max() < 4 * np.sqrt(1 / smallest_ess(theirs) + 1e-4)
    assert widths.max() < 0.1


@pytest.mark.parametrize("scale", [1, 12, 120])
def test_growth_with_the_number_of_sources(benchmark, report, scale):
    fields = [*FIELDS[:3], MockField("slew", 400, 22, 0.1, (0.2, 2), ecf=2.2e-12, photometric=0.02)]
    surveys = simulate_surveys(seed=1, fields=fields, scale=scale).surveys()
    fit = benchmark.pedantic(
        xcore.fit_accretion, (surveys,), {"assumptions": NONE}, rounds=1 + 4 // scale
    )
    tracemalloc.start()
    xcore.fit_accretion(surveys, assumptions=NONE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    report("sources", sum(map(len, surveys)) / 1000, "thousand")
    report("xcore", benchmark.stats.stats.median, "s")
    report("peak memory of the fit", peak / 1e6, "MB")
    assert fit.diagnostics.converged


@pytest.mark.parametrize(
    "line", [("xlf", "lade"), ("xlf", "ldde"), ("accretion", "broken")], ids=str
)
def test_a_law_with_its_evidence(command, report, numpyro_seconds, tmp_path, line):
    """The whole command on 5,000 sources: the binned fit, the law and the report."""
    path = simulate_surveys(seed=1, scale=2.1, absorption="ueda14").write(tmp_path)
    seconds = command(line[0], path, "--model", line[1], "--out", "out")
    report("over NumPyro's 7,000-galaxy bin", seconds / numpyro_seconds, "x")
