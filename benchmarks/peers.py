"""The general samplers that xcore is measured against, on the same models."""

import time

import numpy as np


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
    walk = jnp.concatenate([jnp.zeros(1), 0.3 * np.log(10) * jnp.cumsum(steps)])
    theta = numpyro.deterministic("theta", jnp.append(first, (1 - first) * softmax(walk)))
    numpyro.factor("counts", jnp.log(weights @ theta).sum())


def run_numpy_ultranest(weights, seed=0):
    """UltraNest on the same model, with a vectorised NumPy likelihood. Returns seconds, result."""
    from scipy.special import ndtri, softmax
    from ultranest import ReactiveNestedSampler, popstepsampler
    from ultranest.mlfriends import RobustEllipsoidRegion

    def ln_likelihood(cube):
        walk = np.pad(0.3 * np.log(10) * ndtri(cube[:, 1:]).cumsum(axis=1), ((0, 0), (1, 0)))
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


def numpyro_on(fit, seed=0):
    """NumPyro's seconds and smallest ESS on the weights of one of our fits, which it gets free."""
    import jax.numpy as jnp

    weights = jnp.asarray(scaled_weights(fit.apertures.ln_weights(fit.log_scales)))
    seconds, draws = run_numpyro(distribution_model, weights, seed=seed)
    return seconds, smallest_ess(np.log(draws["theta"]))
