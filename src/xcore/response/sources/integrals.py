"""Each source's integrals over the cells (G17 eqs. 3 and 8), by randomised quasi-Monte Carlo."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from xcore.arrays import Booleans, Floats, Integers
from xcore.data.hosts import Cells, Group
from xcore.data.surveys.survey import Survey
from xcore.errors import InputError
from xcore.inference.executors import run_jobs
from xcore.kernels import _accretion
from xcore.response.sources.expected import Population
from xcore.response.sources.kernel_inputs import kernel_models, lattice, source_rows

REPLICATES = _accretion.REPLICATES
_WITHOUT_REDSHIFT = 8  # times the points, for sources that spread over the whole grid
_POINTS_PER_JOB = 1 << 17  # a few milliseconds


@dataclass(frozen=True, eq=False)
class Integrals:
    """W and o of the likelihood, as a sparse matrix with one row per source inside the grid.

    Its columns are the cells, per unit density, and then each survey's normal-galaxy term.

    Attributes
    ----------
    starts, columns
        Where each row's entries start, and each entry's column.
    replicates : float32 ndarray, shape (entries, REPLICATES)
        Independent estimates of each entry, over its row's ``scales``.
    sources
        Each row's place in the surveys' catalogues, counted through one after another.
    """

    shape: tuple[int, int]
    starts: Integers
    columns: Integers
    replicates: Floats
    scales: Floats
    sources: Integers

    def matrix(self, values: Floats) -> Any:
        """The sparse matrix with these ``values`` for its entries."""
        return csr_array((values, self.columns, self.starts), shape=self.shape)

    def means(self) -> Any:
        """The estimate. A row's largest entry is 1."""
        return self.matrix(self.replicates @ np.full(REPLICATES, 1 / REPLICATES, np.float32))

    def noise(self) -> Any:
        """Half the difference of the two halves: it varies as the error of the `means` does."""
        signs = np.resize(np.array([1, -1], np.float32), REPLICATES)
        return self.matrix(self.replicates @ (signs / REPLICATES))


def within_grid(survey: Survey, population: Population) -> Booleans:
    """Sources that belong to the modelled population, by redshift and by mass."""
    grid, z, mass = population.grid, survey.hosts.z, survey.hosts.log_mass
    outside = z.value > grid.z_edges[-1]
    if grid.with_mass:
        outside |= mass.value + 2 * mass.above < grid.mass_edges[0]
        outside |= mass.value - 2 * mass.below > grid.mass_edges[-1]
    return ~outside


def integrate(
    surveys: list[Survey],
    population: Population,
    rng: np.random.Generator,
    *,
    points: int = 256,
    jobs: int | None = None,
) -> Integrals:
    """Integrate every source that is `within_grid`, with ``points`` points (a multiple of 128)."""
    if points < 1 or points % (REPLICATES * _accretion.BATCH):
        raise InputError(f"points is {points}: give a multiple of {REPLICATES * _accretion.BATCH}.")
    tasks = _tasks(surveys, population, rng, points)
    pieces = run_jobs(_Batch.run, tasks, jobs=jobs)
    lengths, columns, replicates, scales, sources = map(np.concatenate, zip(*pieces, strict=True))
    starts = np.append(0, lengths.cumsum()).astype(np.intc)
    shape = (len(lengths), population.grid.size + len(surveys))
    return Integrals(shape, starts, columns, replicates, scales, sources)


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some ``members`` of a group, in a survey whose first source is the ``first`` of all.

    The survey's galaxy term goes in ``column``.
    """

    survey: Survey
    first: int
    column: int
    model: _accretion.Model
    sources: Floats
    group: Group
    members: Integers
    nodes: Floats
    rng: np.random.Generator

    def run(self) -> tuple[np.ndarray, ...]:
        rows = self.group.rows[self.members]
        shifts = self.rng.random((len(rows), REPLICATES, _accretion.DIMENSIONS))
        tables = self._tabulated(self.group.redshifts), self._tabulated(self.group.masses)
        entries = _accretion.integrate(
            self.model, self.sources[rows], *tables, self.nodes, shifts, self.column + 1
        )
        return *entries, self.first + rows

    def _tabulated(self, cells: Cells | None) -> _accretion.Tabulated | None:
        if cells is None:
            return None
        shared = cells.low.strides[0] == 0
        low = cells.low[: len(self.members)] if shared else cells.low[self.members]
        return _accretion.Tabulated(cells.probability[self.members], low, cells.width)


def _tasks(
    surveys: list[Survey], population: Population, rng: np.random.Generator, points: int
) -> list[_Batch]:
    tasks, first = [], 0
    models = kernel_models(surveys, population)
    for column, (survey, model) in enumerate(
        zip(surveys, models, strict=True), population.grid.size
    ):
        inside, sources = within_grid(survey, population), source_rows(survey, population)
        for group, members, count in _batches(survey, inside, points):
            nodes = lattice(count // REPLICATES, population.absorber is not None)
            tasks.append(
                _Batch(
                    survey, first, column, model, sources, group, members, nodes, rng.spawn(1)[0]
                )
            )
        first += len(survey)
    if not tasks:
        raise InputError("No source lies within the grid. Check the redshifts and masses.")
    return tasks


def _batches(
    survey: Survey, inside: Booleans, points: int
) -> Iterator[tuple[Group, Integers, int]]:
    """Members of one group that make a job, and the points for each of them."""
    unknown = np.isnan(survey.hosts.z.value)
    for group in survey.hosts.groups:
        for chosen, count in ((~unknown, points), (unknown, _WITHOUT_REDSHIFT * points)):
            members = np.flatnonzero((inside & chosen)[group.rows])
            size = max(1, _POINTS_PER_JOB // count)
            for start in range(0, len(members), size):
                yield group, members[start : start + size], count
