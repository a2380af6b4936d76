"""Single galaxies under a fitted population: mock AGN for them, and their own posteriors."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from astropy.table import Table, vstack

from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies
from xcore.galaxies.individuals import absorbed_posteriors, galaxy_posteriors, without_neighbours
from xcore.inference.executors import serial_blas
from xcore.models.surface import STEP
from xcore.physics.components import Grid
from xcore.physics.gas.columns import CLASSES, EDGES, THICK
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.population.cells import Cells
from xcore.population.effects import effect_functions
from xcore.population.values import SurfaceFit
from xcore.response.counts.conversion import rate_apertures
from xcore.response.counts.resolved import ResolvedApertures

#: The log λ under which the surface says only that a galaxy has no AGN to see.
FAINTEST = -5.0
_DRAWS, _CELLS, _CHUNK = 48, 400, 20_000


def stars_log_lambda(
    assumptions: Assumptions, log_mass: Floats, z: Floats, sigmas: float = 2
) -> Floats:
    """That which a main-sequence galaxy's own emission mimics, so far above its median."""
    log_lx = MAIN_SEQUENCE_A17(log_mass=log_mass, z=z) + sigmas * assumptions.host.scatter
    return assumptions.accretion_rate.log_lambda(log_lx, log_mass)


def drawing(
    fit: SurfaceFit, log_mass: Floats, z: Floats, by: Mapping[str, np.ndarray]
) -> Callable[[np.random.Generator], Iterator[tuple[Floats, Floats]]]:
    """Each generator takes one draw of the posterior, and gives endless log λ and log N_H."""
    numbers, _, typical = fit.census.local(fit.by, log_mass, z)
    odds = (numbers + 1e-3 * fit.census.overall[:, None]).T
    classed, absorption = [e for e in fit.by if not e.limits], fit.assumptions.absorption
    grid, edges = fit.surface.grid, np.searchsorted(CLASSES, np.arange(THICK + 2))

    def draws(rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        kinds = fit.census.kinds[_chosen(odds.cumsum(axis=1), rng)].T
        values = (
            typical
            | {e.column: np.take(e.levels, k) for e, k in zip(classed, kinds, strict=True)}
            | dict(by)
        )
        effects = effect_functions(fit.by, [values[e.column] for e in fit.by], len(z))
        which = rng.integers(len(fit.draws), size=1)
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(z), _CHUNK))
        shares = np.vstack([fit.by_class(log_mass[c], z[c], effects[c], which)[0] for c in chunks])
        cumulative = shares.reshape(len(z), -1).cumsum(axis=1)
        while True:
            component, kind = np.divmod(_chosen(cumulative, rng), THICK + 1)
            log_lambda = grid.log_scales[component] + np.log10(rng.gamma(grid.alpha, size=len(z)))
            log_nh = rng.uniform(EDGES[edges[kind]], EDGES[edges[kind + 1]])
            yield log_lambda, log_nh if absorption else np.full(len(z), EDGES[0])

    return draws


def _chosen(cumulative: Floats, rng: np.random.Generator) -> np.ndarray:
    return (cumulative[:, :-1] < cumulative[:, -1:] * rng.random((len(cumulative), 1))).sum(axis=1)


def posteriors(fit: SurfaceFit, galaxies: Galaxies, threshold: float) -> Table:
    """In the table's order."""
    for effect in fit.by:
        blank = (
            effect.values(galaxies) == ""
            if not effect.limits
            else np.isnan(effect.values(galaxies))
        )
        galaxies = galaxies.without(blank, f"blank {effect.column}")
    galaxies = without_neighbours(galaxies)
    apertures, cells = rate_apertures(galaxies), Cells.of(galaxies, fit.by, _CELLS)
    scales = fit.surface.log_scales
    kept = np.rint((scales - scales[0]) / STEP).astype(int)
    grid, some = (
        Grid(scales[0] + STEP * np.arange(kept[-1] + 1), 3.0),
        fit.some_draws[:: 1 + len(fit.some_draws) // _DRAWS],
    )
    theta = np.zeros((len(some), len(cells.z), kept[-1] + 1, THICK + 1))
    theta[:, :, kept] = fit.by_class(cells.log_mass, cells.z, cells.effects, some)
    parts = []
    with serial_blas():
        for cell, rows in enumerate(cells.members):
            own = apertures[rows]
            if isinstance(own, ResolvedApertures) and own.z is not None:
                found = absorbed_posteriors(own, grid, theta[:, cell], threshold)
            else:
                values = galaxy_posteriors(own, grid, theta[:, cell, :, 0], threshold)
                found = dict(zip(("log_lambda", "log_lambda_err", "p_agn"), values, strict=True))
            parts.append(Table({"row": galaxies.rows[rows] + 1} | found))
    table = vstack(parts)
    table.sort("row")
    if "id" in galaxies:
        table.add_column(galaxies.table.column("id")[galaxies.rows], name="id", index=1)
    return table
