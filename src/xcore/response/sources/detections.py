"""W, o and m of the detected sources of some surveys, on a grid of cells."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import block_array, csr_array, eye_array

from xcore.arrays import Floats, Integers
from xcore.data.surveys.survey import Survey
from xcore.inference.likelihood import LinearLikelihood
from xcore.physics.cells import CellGrid
from xcore.response.sources.expected import Population
from xcore.response.sources.integrals import integrate
from xcore.response.sources.outliers import OUTLIER_SHARE, outlier_terms

_REMOTE = 0.05  # chance of being an outlier
_AUDITED = 2048  # sources, evenly chosen, on which the integrals' error is measured


@dataclass(frozen=True, eq=False)
class Detections:
    """The response of the sources to the density in each cell, and to what is no AGN.

    After the cells come a column for the outliers, and one for each survey's normal galaxies.

    Attributes
    ----------
    values, noise, ln_scales
        The `Integrals`' sparse means and noise, and the ln of their rows' scales.
    reach, galaxies
        Detections per unit density as [survey, cell], and normal galaxies by survey.
    free
        How many amplitudes θ starts with: the outliers', then all the surveys' galaxies' or none.
    sources, kinds
        Each row's place in the catalogues, counted through one after another; and twice its
        survey's index, plus 1 if it has no redshift.
    """

    grid: CellGrid
    values: csr_array
    noise: csr_array
    ln_scales: Floats
    reach: Floats
    galaxies: Floats
    free: int
    sources: Integers
    kinds: Integers
    outlier_share: float = OUTLIER_SHARE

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
        grid, size = population.grid, population.grid.size
        outliers = np.concatenate([outlier_terms(survey, grid) for survey in surveys])[rows.sources]
        scales = np.maximum(rows.scales, outliers)
        factors = np.repeat((rows.scales / scales).astype(np.float32), np.diff(rows.starts))
        firsts, shape = rows.starts[:-1], (len(scales), rows.shape[1] + 1)
        columns = np.insert(rows.columns + (rows.columns >= size), firsts, size)
        starts = rows.starts + np.arange(len(scales) + 1, dtype=np.intc)
        values, noise = (
            csr_array(
                (np.insert(matrix.data * factors, firsts, own), columns.copy(), starts), shape
            )
            for matrix, own in ((rows.means(), outliers / scales), (rows.noise(), 0))
        )
        kinds = np.concatenate([2 * i + np.isnan(s.hosts.z.value) for i, s in enumerate(surveys)])
        return cls(
            grid,
            values,
            noise,
            np.log(scales),
            *population.expected(surveys),
            1 + len(surveys) * population.assumptions.fits_galaxies,
            rows.sources,
            kinds[rows.sources],
        )

    @property
    def further(self) -> Floats:
        """The outliers and each survey's galaxies that are expected at an amplitude of 1."""
        return np.append(self.outlier_share * len(self.sources), self.galaxies)

    def redshift_factors(self, chances: Floats) -> Floats:
        """As [kind, column], from the ``chances`` [survey, *grid.shape] of lacking a redshift.

        Normal galaxies are near and bright, and so have the least chance.
        """
        count = len(self.galaxies)
        cells = np.broadcast_to(chances, (count, *self.grid.shape)).reshape(count, -1)
        rows = np.bincount(self.kinds, minlength=2 * count).reshape(-1, 2)
        overall = rows[:, 1:] / rows.sum(axis=1, keepdims=True).clip(min=1)
        lacking = np.hstack([cells, overall, cells.min(axis=1, keepdims=True).repeat(count, 1)])
        return np.stack([1 - lacking, lacking], axis=1).reshape(2 * count, -1)

    def with_redshifts(self, chances: Floats) -> Self:
        """Of the sources that have redshifts, in the surveys whose ``chances`` are not all alike.

        Cells that are free would otherwise gather the rest wherever no redshift can be had.
        """
        factors = self.redshift_factors(chances)[::2]
        factors[(at_random := np.ptp(chances, axis=(1, 2, 3)) == 0)] = 1
        kept = np.flatnonzero(at_random[self.kinds // 2] | (self.kinds % 2 == 0))
        values, noise = self.values[kept], self.noise[kept]
        for matrix in (values, noise):
            owners = np.repeat(self.kinds[kept] // 2, np.diff(matrix.indptr))
            matrix.data *= factors[owners, matrix.indices].astype(np.float32)
        return replace(
            self,
            values=values,
            noise=noise,
            ln_scales=self.ln_scales[kept],
            reach=self.reach * factors[:, : self.grid.size],
            galaxies=self.galaxies * factors[:, -1],
            sources=self.sources[kept],
            kinds=self.kinds[kept],
        )

    def without_remote_outliers(self, columns: Floats) -> Self:
        """With no outlier term in the rows that these factors on the ``columns`` explain well.

        A cell of one source would otherwise have a long, thin tail, which HMC visits too seldom.
        """
        values, own = self.values.copy(), self.values.indices == self.grid.size
        rows = np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))[own]
        chances = values.data[own] * columns[self.grid.size] / (values @ columns)[rows]
        kept = (chances > _REMOTE) | (values.data[own] >= 1)
        values.data[own] *= kept
        share = max(float(chances @ kept / chances.sum()), _REMOTE)
        return replace(self, values=values, outlier_share=self.outlier_share * share)

    def outlying(self, theta: Floats) -> Floats:
        """Each row's probability of being an outlier, over some draws of θ."""
        draws = self.by_column(theta[:: 1 + len(theta) // 16]).T
        own = self.values[:, [self.grid.size]].toarray() * draws[self.grid.size]
        return (own / (self.values @ draws)).mean(axis=1)

    @property
    def widths(self) -> Floats:
        return np.resize(self.grid.widths, self.grid.size)

    def merged(self, grid: CellGrid, parents: np.ndarray, relative: Floats) -> Self:
        """On a coarser ``grid``: our cells have ``relative`` times their ``parents``' density."""
        columns = np.append(parents, grid.size + np.arange(len(self.further))).astype(np.intc)
        values = np.append(relative, np.ones(len(self.further))).astype(np.float32)
        merger = csr_array((values, columns, np.arange(len(columns) + 1, dtype=np.intc)))
        reach = self.reach @ merger[: self.grid.size, : grid.size]
        return replace(
            self, grid=grid, values=self.values @ merger, noise=self.noise @ merger, reach=reach
        )

    def likelihood(
        self, threads: int | None = 1, mapping: csr_array | None = None
    ) -> LinearLikelihood:
        """Of θ: the free amplitudes, and then each cell's density times its width.

        Galaxies are nearby, so in this order each source's components stay close together. With a
        ``mapping`` to those products from other components, θ is those, and then the amplitudes.
        """
        cells, free = self.grid.size, self.free
        factors = np.append(1 / self.widths, np.ones(free)).astype(np.float32)
        places = np.arange(cells + free), np.roll(np.arange(cells + free), -free)
        placing = csr_array((factors, places), (self.values.shape[1], cells + free))
        fixed = self.values[:, cells + free :].sum(axis=1)
        expected = np.append(self.further[:free], self.reach.sum(axis=0) / self.widths)
        if mapping is not None:
            onto = block_array([[None, eye_array(free)], [mapping, None]], format="csr")
            placing, expected = placing @ onto, expected @ onto
        whole = LinearLikelihood.from_weights(self.values @ placing, fixed, expected, threads)
        ln_scale = whole.ln_scale + float(self.ln_scales.sum() - self.further[free:].sum())
        return replace(whole, ln_scale=ln_scale)

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Draws of θ as the cells' densities and every survey's amplitude."""
        columns = self.by_column(theta)
        return columns[:, : self.grid.size], columns[:, self.grid.size + 1 :]

    def by_column(self, theta: Floats) -> Floats:
        """Draws of θ as the factors on the columns of ``values``."""
        amplitudes = np.ones((len(theta), len(self.further)))
        amplitudes[:, : self.free] = theta[:, : self.free]
        return np.hstack([theta[:, self.free :] / self.widths, amplitudes])

    def error_in_widths(self, theta: Floats) -> Floats:
        """How far the Monte Carlo error moves each ln density, in posterior standard deviations.

        An error δ in the score moves the mean by Cov δ, and the sources' errors are independent.
        """
        draws = self.by_column(theta)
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
