"""Whether counts that are drawn from a fitted population look like the real ones."""

from collections.abc import Iterator

import numpy as np

from xcore.arrays import Floats
from xcore.data.galaxies import Galaxies
from xcore.galaxies.unbinned.predictive import PredictiveCheck, check_counts
from xcore.physics.gas.columns import EDGES
from xcore.population.result import PopulationFit
from xcore.response.counts.apertures import Apertures

_MOST = 12_000  # galaxies, evenly chosen


def checked_counts(
    fit: PopulationFit, galaxies: Galaxies, apertures: Apertures, jobs: int | None
) -> PredictiveCheck:
    """Each replica's AGN are dimmed by their N_H, in the sum of the galaxy's observations."""
    some = slice(None, None, 1 + len(galaxies) // _MOST)
    galaxies, apertures = galaxies[some], apertures[some]
    places = {name: galaxies[name] for name in ("log_mass", "z")}
    rate, absorption = fit.assumptions.accretion_rate, fit.assumptions.absorption
    passed = np.ones((len(galaxies), len(EDGES) - 1))
    if absorption:
        shares = apertures.by_observation()[..., 3].T[..., None]
        logs = np.array([absorption.log_transmissions(s, places["z"]) for s in galaxies.spectra])
        passed = (shares * 10**logs).sum(axis=0)
    drawing = fit.drawing(**places, by={e.column: e.values(galaxies) for e in fit.by})

    def rates(rng: np.random.Generator) -> Iterator[Floats]:
        for log_lambda, log_nh in drawing(rng):
            node = np.searchsorted(EDGES[1:-1], log_nh)
            log_lx = rate.log_lx(log_lambda, places["log_mass"])
            log_lx += np.log10(passed[np.arange(len(node)), node])
            yield 10 ** rate.log_lambda(log_lx, places["log_mass"])

    return check_counts(apertures, places, rates, fit.seed, jobs)
