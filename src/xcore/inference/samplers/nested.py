"""UltraNest, seeded and quiet. Every nested-sampling run goes through here."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.inference.posterior import LnDensity, Weighted

_ALONE = SimpleNamespace(Get_size=lambda: 1, Get_rank=lambda: 0)  # else it joins MPI's world
_SLICE_FROM = 6  # dimensions, from which slice sampling beats rejection sampling
_LOGISTIC_SCALE = 0.75  # over √½, so that a normal posterior over it has a single peak
_MOST_ITERATIONS = 500  # times the live points: 500 nats of information
_global_state = threading.Lock()


def nested_in_box(
    ln_likelihood: LnDensity,
    bounds: ArrayLike,
    rng: np.random.Generator,
    *,
    live_points: int = 400,
) -> Weighted:
    """Explore a uniform prior with ``bounds`` [parameter, (low, high)] from scratch."""
    low, high = np.asarray(bounds, dtype=float).T
    run = _run(lambda cube: ln_likelihood(low + cube * (high - low)), len(low), rng, live_points)
    return replace(run, points=low + run.points * (high - low))


def nested_near(
    ln_posterior: LnDensity,
    mean: Floats,
    covariance: Floats,
    rng: np.random.Generator,
    *,
    live_points: int = 400,
) -> Weighted:
    """Integrate ``ln_posterior`` (normalised prior × likelihood), given roughly where it lies.

    UltraNest gets a wider, heavier-tailed distribution about ``mean`` as its prior, and the
    posterior over that as its likelihood. Z is unchanged, but only a few nats are left to gain.
    A second mode far outside ``covariance`` would be missed.
    """
    root = _LOGISTIC_SCALE * np.linalg.cholesky(covariance)
    ln_volume = np.log(root.diagonal()).sum()

    def place(cube: Floats) -> tuple[Floats, Floats]:
        below, above = np.log(cube), np.log(1 - cube)
        return mean + (below - above) @ root.T, (below + above).sum(axis=1) - ln_volume

    def ln_ratio(cube: Floats) -> Floats:
        points, ln_reference = place(cube.clip(1e-15, 1 - 1e-15))
        return ln_posterior(points) - ln_reference

    run = _run(ln_ratio, len(mean), rng, live_points, whitened=True)
    return replace(run, points=place(run.points)[0])


def _run(
    ln_likelihood: LnDensity,
    dimension: int,
    rng: np.random.Generator,
    live_points: int,
    *,
    whitened: bool = False,
) -> Weighted:
    from ultranest import ReactiveNestedSampler, popstepsampler
    from ultranest.mlfriends import MLFriends, RobustEllipsoidRegion

    def finite(cube: Floats) -> Floats:
        # UltraNest refuses −inf and stalls on plateaus, so excluded points slope to the centre.
        values = ln_likelihood(cube)
        return np.where(values > -1e90, values, -1e100 * (1 + ((cube - 0.5) ** 2).sum(axis=1)))

    slices = dimension >= _SLICE_FROM
    with _seeded_and_quiet(rng):
        names = [f"u{i}" for i in range(dimension)]
        sampler = ReactiveNestedSampler(
            names, finite, vectorized=True, comm=_ALONE, num_bootstraps=5 if slices else 15
        )
        if slices:
            sampler.stepsampler = popstepsampler.PopulationSimpleSliceSampler(
                popsize=live_points // 2,
                nsteps=3 * dimension,
                # In 30 dimensions, steps between live points put ln Z 0.15 high. Only steps along
                # whitened axes leave the points as independent as their ESS says.
                generate_direction=popstepsampler.generate_cube_oriented_direction
                if whitened
                else popstepsampler.generate_region_oriented_direction,
            )
        result = sampler.run(
            min_num_live_points=live_points,
            max_num_improvement_loops=0,
            max_iters=_MOST_ITERATIONS * live_points,
            frac_remain=0.1,
            update_interval_volume_fraction=0.4 if slices else 0.8,
            region_class=RobustEllipsoidRegion if slices else MLFriends,
            log_interval=1,  # else the clock decides when it resizes its batches of proposals
            show_status=False,
            viz_callback=False,
        )
    samples = result["weighted_samples"]
    kept = samples["weights"] > 0
    return Weighted(
        sampler="ultranest",
        points=samples["upoints"][kept],
        ln_weights=np.log(samples["weights"][kept]) + result["logz"],
        # Its own "logzerr" takes the largest of the few bootstraps, which is mostly noise.
        ln_evidence_error=float(np.hypot(result["logzerr_single"], result["logzerr_tail"])),
        evaluations=int(result["ncall"]),
        # It ended by itself, and new points ranked evenly among the live ones.
        finished=bool(
            result["niter"] < _MOST_ITERATIONS * live_points
            and result["insertion_order_MWW_test"]["converged"]
        ),
    )


@contextmanager
def _seeded_and_quiet(rng: np.random.Generator) -> Iterator[None]:
    """UltraNest draws from NumPy's global state, and logs to stdout unless it finds a handler."""
    logger, handler = logging.getLogger("ultranest"), logging.NullHandler()
    with _global_state, np.errstate(all="ignore"):
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(rng.integers(2**32))  # noqa: NPY002
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            np.random.set_state(state)  # noqa: NPY002
