"""The compiled density points into arrays, so it must keep them alive."""

import weakref

from xcore.inference.priors import Prior


def test_a_density_outlives_its_priors_cache():
    """Two threads may each fill that cache, and the later replaces the earlier's arrays."""
    prior = Prior.walk(20, 0.5)
    density = prior.density()
    columns = weakref.ref(prior.compiled[2].columns)
    del vars(prior)["compiled"]
    assert columns() is not None
    del density
    assert columns() is None
