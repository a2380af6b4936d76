"""The general samplers that xcore is measured against, on the same models."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

LOW_RANK = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 1.5}  # nutpie's best metric
_STEP = 0.3 * np.log(10)  # A17 eq. 22


def run_numpyro(model, *arguments, seed=0, warm_up=500, draws=500, **options):
    """NUTS with a dense metric and two parallel chains. Returns seconds, draws by chain.

    The time includes JAX's compilation, which every new sample size pays, but not its import.
    """
    import jax
    from numpyro.infer import MCMC, NUTS

    jax.clear_caches()
    start = time.perf_counter()
    run = MCMC(
        NUTS(model, **{"dense_mass": True, **options}),
        num_warmup=warm_up,
        num_samples=draws,
        num_chains=2,
        chain_method="parallel",
        progress_bar=False,
    )
    run.run(jax.random.PRNGKey(seed), *arguments)
    samples = jax.block_until_ready(run.get_samples(group_by_chain=True))
    return time.perf_counter() - start, {name: np.asarray(v) for name, v in samples.items()}


def smallest_ess(chains):
    """By NumPyro's own estimator, over [chain, draw, quantity]."""
    from numpyro.diagnostics import effective_sample_size

    return float(effective_sample_size(chains).min())


def scaled_weights(ln_weights):
    """W with each row's largest entry 1, and with no denormals to slow the peer down."""
    below = ln_weights - ln_weights.max(axis=1, keepdims=True)
    return np.where(below > -34.5, np.exp(below), 0.0)


def distribution_model(weights):
    """A17 eqs. 20, 22 and 23, for NumPyro."""
    import jax.numpy as jnp
    import numpyro
    from jax.nn import softmax
    from numpyro import distributions

    first = numpyro.sample("first", distributions.Uniform())
    steps = numpyro.sample("steps", distributions.Normal().expand([weights.shape[1] - 2]))
    walk = jnp.concatenate([jnp.zeros(1), _STEP * jnp.cumsum(steps)])
    theta = numpyro.deterministic("theta", jnp.append(first, (1 - first) * softmax(walk)))
    numpyro.factor("counts", jnp.log(weights @ theta).sum())


def stick_breaking_model(weights):
    """The same posterior in xcore's own coordinates, which suit it better."""
    import jax.numpy as jnp
    import numpyro
    from jax.nn import softplus
    from numpyro.distributions import ImproperUniform, constraints

    logits = numpyro.sample(
        "logits", ImproperUniform(constraints.real, (), (weights.shape[1] - 1,))
    )
    left = -jnp.cumsum(softplus(logits)[::-1])[::-1]
    ln_theta = jnp.concatenate([left[:1], logits + left])
    theta = numpyro.deterministic("theta", jnp.exp(ln_theta))
    walk = -0.5 * (jnp.diff(ln_theta[1:]) ** 2).sum() / _STEP**2
    numpyro.factor("prior", walk + left[0] + jnp.log(theta[1:].sum()))
    numpyro.factor("counts", jnp.log(weights @ theta).sum())


def stick_breaking(x):
    """ln θ from xcore's coordinates, along the last axis, and their softplus."""
    soft, ln_theta = np.logaddexp(0, x), np.empty((*x.shape[:-1], x.shape[-1] + 1))
    np.negative(soft[..., ::-1].cumsum(axis=-1)[..., ::-1], out=ln_theta[..., 1:])
    ln_theta[..., 0] = ln_theta[..., 1]
    ln_theta[..., 1:] += x
    return ln_theta, soft


def run_nutpie(density, start, seed=0, **options):
    """Two chains on one core, since a second would wait for the GIL. Returns seconds, draws."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    def first(seed):
        return start + np.random.default_rng(seed).normal(0, 0.2, len(start))

    began, drawn = time.perf_counter(), ([np.dtype(float)], [start.shape], ["x"])
    makers = lambda: density, lambda *_: lambda x: {"x": x.copy()}
    model = from_pyfunc(len(start), *makers, *drawn, make_initial_point_fn=first)
    quiet = {"progress_bar": False, "save_warmup": False}
    with threadpool_limits(1), np.errstate(all="ignore"):
        trace = nutpie.sample(model, chains=2, cores=1, seed=seed + 1, **quiet, **options)
    return time.perf_counter() - began, trace.posterior["x"].values


def nutpie_on(fit, seed=0, **options):
    """nutpie's seconds and draws of ln θ, with a gradient written by hand in single precision.

    It is given our weights, coordinates and posterior mean to start from.
    """
    weights = scaled_weights(fit.apertures.ln_weights(fit.log_scales)).astype(np.float32, order="F")
    mean = fit.weights.mean(axis=0)
    differences = np.diff(np.eye(len(mean))[1:], axis=0) / _STEP
    precision, start = differences.T @ differences, np.log(mean[1:] / mean.cumsum()[:-1])

    def density(x):
        ln_theta, soft = stick_breaking(x)
        theta, pull = np.exp(ln_theta), precision @ ln_theta
        sums, rest = weights @ (theta + 1e-20).astype(np.float32), theta[1:].sum() + 1e-300
        value = np.log(sums).sum(dtype=float) - pull @ ln_theta / 2 + ln_theta[0] + np.log(rest)
        by_ln = theta * (np.reciprocal(sums) @ weights + 1 / rest) - pull
        by_ln[0] += 1 - theta[0] / rest
        return value, by_ln[1:] - np.exp(x - soft) * by_ln.cumsum()[1:]

    seconds, draws = run_nutpie(density, start, seed, **options)
    return seconds, stick_breaking(draws)[0]


def run_numpy_ultranest(weights, seed=0):
    """UltraNest on the same model, with a vectorised NumPy likelihood. Returns seconds, result."""
    from scipy.special import ndtri, softmax
    from ultranest import ReactiveNestedSampler, popstepsampler
    from ultranest.mlfriends import RobustEllipsoidRegion

    def ln_likelihood(cube):
        walk = np.pad(_STEP * ndtri(cube[:, 1:]).cumsum(axis=1), ((0, 0), (1, 0)))
        theta = np.hstack([cube[:, :1], (1 - cube[:, :1]) * softmax(walk, axis=1)])
        return np.log(theta @ weights.T).sum(axis=1)

    np.random.seed(seed)  # noqa: NPY002
    start = time.perf_counter()
    names = [f"u{i}" for i in range(weights.shape[1] - 1)]
    sampler = ReactiveNestedSampler(names, ln_likelihood, vectorized=True)
    sampler.stepsampler = popstepsampler.PopulationSimpleSliceSampler(
        popsize=200,
        nsteps=2 * len(names),
        generate_direction=popstepsampler.generate_mixture_random_direction,
    )
    result = sampler.run(
        min_num_live_points=400,
        max_num_improvement_loops=0,
        frac_remain=0.1,
        region_class=RobustEllipsoidRegion,
        show_status=False,
        viz_callback=False,
    )
    return time.perf_counter() - start, result


def numpyro_on(fit, seed=0, model=distribution_model, **options):
    """NumPyro's seconds and smallest ESS on the weights of one of our fits, which it gets free."""
    import jax.numpy as jnp

    weights = jnp.asarray(scaled_weights(fit.apertures.ln_weights(fit.log_scales)))
    seconds, draws = run_numpyro(model, weights, seed=seed, **options)
    return seconds, smallest_ess(np.log(draws["theta"]))


def numpyro_on_population(fit, galaxies, seed=0, warm_up=500, draws=500):
    """NumPyro's seconds and draws of one band's surface, given our weights, cells and smoothness.

    The rows are laid out by cell, so that the likelihood is one batched matrix product.
    """
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions

    from xcore.population.cells import Cells
    from xcore.response.counts.conversion import rate_apertures

    surface, cells = fit.surface, Cells.of(galaxies, fit.by, 200)
    weights = scaled_weights(rate_apertures(galaxies).ln_weights(surface.log_scales))
    blocks = [
        (cell, rows[i : i + 64])
        for cell, rows in enumerate(cells.members)
        for i in range(0, len(rows), 64)
    ]
    packed = np.ones((len(blocks), 64, weights.shape[1]), np.float32)
    for block, (_, rows) in zip(packed, blocks, strict=True):
        block[: len(rows)] = weights[rows]
    owner, terms = np.array([cell for cell, _ in blocks]), surface.terms
    functions = jnp.asarray(surface.functions(cells.log_mass, cells.z, cells.effects))
    widths = surface.prior(fit.sizes).precision.diagonal() ** -0.5

    def model(packed):
        parameters = numpyro.sample("parameters", distributions.Normal(terms.means, widths))
        logits = (functions @ (parameters @ terms.matrix).reshape(functions.shape[1], -1))[:, 1:]
        ln_left = -jax.lax.cumsum(jax.nn.softplus(logits), axis=1, reverse=True)
        theta = jnp.exp(jnp.hstack([ln_left[:, :1], logits + ln_left]))
        numpyro.factor("counts", jnp.log((packed * theta[owner, None]).sum(axis=2)).sum())

    start = numpyro.infer.init_to_value(values={"parameters": fit.draws.mean(axis=0)})
    options = {"seed": seed, "warm_up": warm_up, "draws": draws, "init_strategy": start}
    seconds, found = run_numpyro(model, jnp.asarray(packed), **options)
    return seconds, found["parameters"]
