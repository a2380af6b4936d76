"""W, o and m of the detected sources of some surveys, on a grid of cells."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from xcore.arrays import Floats
from xcore.data.surveys.survey import Survey
from xcore.inference.likelihood import LinearLikelihood
from xcore.physics.cells import CellGrid
from xcore.response.sources.expected import Population
from xcore.response.sources.integrals import integrate

_AUDITED = 2048  # sources, evenly chosen, on which the integrals' error is measured


@dataclass(frozen=True, eq=False)
class Detections:
    """The response of the sources to the density in each cell, and to each survey's galaxies.

    Attributes
    ----------
    values, noise, ln_scale
        The `Integrals`' sparse means and noise, and the sum of the ln of their rows' scales.
    reach, galaxies
        Detections per unit density as [survey, cell], and normal galaxies by survey.
    free
        How many surveys' galaxies have an amplitude in θ: all or none.
    """

    grid: CellGrid
    values: csr_array
    noise: csr_array
    ln_scale: float
    reach: Floats
    galaxies: Floats
    free: int

    @classmethod
    def of(
        cls,
        surveys: list[Survey],
        population: Population,
        rng: np.random.Generator,
        points: int = 256,
        jobs: int | None = None,
    ) -> Self:
        """Do all the integrals, with this many ``points`` for each source."""
        rows = integrate(surveys, population, rng, points=points, jobs=jobs)
        matrices = rows.means(), rows.noise(), float(np.log(rows.scales).sum())
        free = len(surveys) * population.assumptions.fits_galaxies
        return cls(population.grid, *matrices, *population.expected(surveys), free)

    @property
    def widths(self) -> Floats:
        return np.resize(self.grid.widths, self.grid.size)

    def merged(self, grid: CellGrid, parents: np.ndarray, relative: Floats) -> Self:
        """On a coarser ``grid``: our cells have ``relative`` times their ``parents``' density."""
        columns = np.append(parents, grid.size + np.arange(len(self.galaxies))).astype(np.intc)
        values = np.append(relative, np.ones(len(self.galaxies))).astype(np.float32)
        merger = csr_array((values, columns, np.arange(len(columns) + 1, dtype=np.intc)))
        reach = self.reach @ merger[: self.grid.size, : grid.size]
        return replace(
            self, grid=grid, values=self.values @ merger, noise=self.noise @ merger, reach=reach
        )

    def likelihood(self, threads: int | None = 1) -> LinearLikelihood:
        """Of θ: the free amplitudes, and then each cell's density times its width.

        Galaxies are nearby, so in this order each source's components stay close together.
        """
        cells, free = self.grid.size, self.free
        factors = np.append(1 / self.widths, np.ones(free)).astype(np.float32)
        places = np.arange(cells + free), np.roll(np.arange(cells + free), -free)
        placing = csr_array((factors, places), (self.values.shape[1], cells + free))
        fixed = self.values[:, cells + free :].sum(axis=1)
        expected = np.append(self.galaxies[:free], self.reach.sum(axis=0) / self.widths)
        whole = LinearLikelihood.from_weights(self.values @ placing, fixed, expected, threads)
        ln_scale = whole.ln_scale + self.ln_scale - float(self.galaxies[free:].sum())
        return replace(whole, ln_scale=ln_scale)

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Draws of θ as the cells' densities and every survey's amplitude."""
        amplitudes = np.ones((len(theta), len(self.galaxies)))
        amplitudes[:, : self.free] = theta[:, : self.free]
        return theta[:, self.free :] / self.widths, amplitudes

    def error_in_widths(self, theta: Floats) -> Floats:
        """How far the Monte Carlo error moves each ln density, in posterior standard deviations.

        An error δ in the score moves the mean by Cov δ, and the sources' errors are independent.
        """
        draws = np.hstack(self.split(theta))
        centre = draws.mean(axis=0)
        rows = slice(None, None, 1 + self.values.shape[0] // _AUDITED)
        terms, noise = (matrix[rows].toarray() * centre for matrix in (self.values, self.noise))
        totals = terms.sum(axis=1, keepdims=True)
        scores = (noise - terms * (noise.sum(axis=1, keepdims=True) / totals)) / totals
        variance = scores.T @ scores * (self.values.shape[0] / len(scores))
        logs = np.log(draws[:, : self.grid.size])
        logs = (logs - logs.mean(axis=0)) / logs.std(axis=0)
        response = logs.T @ (draws / centre - 1) / len(draws)
        return np.sqrt(((response @ variance) * response).sum(axis=1).clip(min=0))
