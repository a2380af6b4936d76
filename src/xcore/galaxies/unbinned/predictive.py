"""A posterior predictive check: do counts drawn from the fit look like the real ones?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats, Integers
from xcore.inference.executors import run_jobs
from xcore.inference.seeds import stream
from xcore.io.result import Result
from xcore.response.counts.apertures import Apertures

_DRAWS, _EACH = 7, 7  # posterior draws, and replicas from each
_EDGES = np.array([-np.inf, -1, 0, 1, 2, 3, 5, 10, 30, 100, np.inf])


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Result):
    """Numbers of galaxies by their excess counts, (N − b) / √(var b + ½), between ``edges``.

    ``observed`` is [group, class] and ``replicated`` [replica, group, class]. The six groups are
    the lower and upper half in mass within each third in redshift.
    """

    edges: Floats
    observed: Integers
    replicated: Integers

    def __repr__(self) -> str:
        return f"<counts against {len(self.replicated)} replicas: p = {self.p_value:.2f}>"

    @property
    def p_value(self) -> float:
        """How often a replica strays from the mean, in χ², as far as the data do. At least 0.02."""
        samples = np.concatenate([self.observed[None], self.replicated])
        mean = samples.mean(axis=0)
        chi_squared = ((samples - mean) ** 2 / (mean + 1)).sum(axis=(1, 2))
        return float(np.mean(chi_squared >= chi_squared[0]))

    def to_table(self) -> Table:
        """The whole sample: each class, its number, and the replicas' 5, 50 and 95 % points."""
        low, middle, high = np.percentile(self.replicated.sum(axis=1), [5, 50, 95], axis=0)
        columns: dict[str, np.ndarray] = {
            "excess_min": self.edges[:-1],
            "excess_max": self.edges[1:],
        }
        columns |= {"observed": self.observed.sum(axis=0), "model_05": low, "model_50": middle}
        return Table({**columns, "model_95": high}, meta={"p_value": self.p_value})


def check_counts(
    apertures: Apertures,
    columns: dict[str, Floats],
    luminosities: Callable[[np.random.Generator], Iterator[Floats]],
    seed: int,
    jobs: int | None,
) -> PredictiveCheck:
    """Compare the counts with replicas, for which ``luminosities`` draws from the posterior."""
    z, log_mass = columns["z"], columns["log_mass"]
    group = 2 * np.digitize(z, np.quantile(z, [1 / 3, 2 / 3]))
    for third in np.unique(group):
        inside = group == third
        group[inside] += log_mass[inside] > np.median(log_mass[inside])
    classes = len(_EDGES) - 1

    def tally(seen: Apertures) -> Integers:
        excess = (seen.counts - seen.background) / np.sqrt(seen.background_variance + 0.5)
        cell = group * classes + np.digitize(excess, _EDGES[1:-1])
        return np.bincount(cell, minlength=6 * classes).reshape(6, classes)

    def replicas(index: int) -> list[Integers]:
        rng = stream(seed, "replica", index)
        return [tally(apertures.observing(each, rng)) for each in islice(luminosities(rng), _EACH)]

    replicated = np.concatenate(run_jobs(replicas, range(_DRAWS), jobs=jobs))
    return PredictiveCheck(_EDGES, tally(apertures), replicated)
