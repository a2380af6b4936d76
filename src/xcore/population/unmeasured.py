"""What the counts do not measure of the AGN's spectra, carried into the draws of a surface.

That is the strength of reflection and the share of Compton-thick AGN; with one band, every tilt of
N_H. As in a binned fit, a draw moves so that the distribution of absorbed values stays as it is.
"""

from collections.abc import Sequence

import numpy as np

from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.galaxies.reflected import Sightlines
from xcore.models.surface import CLASSES, Surface
from xcore.physics.gas import columns
from xcore.physics.gas.columns import THICK, TILT_WIDTHS
from xcore.physics.spectrum import Spectrum
from xcore.population.cells import Census
from xcore.population.classes import classes_of, prior_shares, typical_log_lx
from xcore.population.effects import Effect

_DRAWS = 200  # from which the spread of the fitted tilts is taken


def with_prior_uncertainty(
    draws: Floats,
    surface: Surface,
    assumptions: Assumptions,
    spectra: Sequence[Spectrum],
    gains: Floats | None,
    census: Census,
    effects: Sequence[Effect],
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The draws, each moved by values from their prior; and the tilts that the surface lacks.

    ``gains`` is each spectrum's share of the counts, where two bands measure N_H.
    """
    log_mass, z, numbers = census.places()
    functions = surface.functions(log_mass, z, census.mean_functions(effects, log_mass, z))
    ln_shares, five = prior_shares(surface, assumptions, log_mass, z)
    theta = surface.theta(draws.mean(axis=0)[None], functions, ln_shares)[0]
    thin = (theta[..., classes_of(surface)] * five)[..., :THICK].sum(axis=2)
    widths = assumptions.absorption.uncertainty * TILT_WIDTHS
    tilts = surface.tilts(draws[:: 1 + len(draws) // _DRAWS])
    log_lx, moves = typical_log_lx(surface, assumptions, log_mass), []
    for place, own in enumerate(thin):
        where = log_lx[place, None], z[place, None, None]
        sightlines = Sightlines(assumptions, spectra, surface.grid, *where, tilts)
        moves.append(
            _of_one_band(sightlines, own) if gains is None else _of_two(sightlines, own, gains)
        )
    # A component that the brighter ones far outnumber is hidden by those of them that are dimmed.
    visible = (3 * thin / thin[:, ::-1].cumsum(axis=1)[:, ::-1]).clip(max=1)
    weights = 100 * np.sqrt(numbers / numbers.sum())[:, None] * visible**2
    steps = _nearest(surface, functions, weights, np.array(moves).swapaxes(0, 1))
    units = rng.permutation(columns.drawn_tilts(len(draws) + len(draws) % 2, rng))[: len(draws)]
    units = np.column_stack([units / TILT_WIDTHS, columns.even_normals(len(draws), rng)])
    units[:, : -len(steps)] = 0.0
    return draws + units[:, -len(steps) :] @ steps, units[:, :-1] * widths


def _of_one_band(sightlines: Sightlines, thin: Floats) -> Floats:
    """The change of ln θ for each tilt and then for reflection, as [change, component, 1]."""
    steps = np.diag(sightlines.widths)
    return sightlines.slopes(thin, np.vstack([steps, 0 * steps[0]]))[..., None]


def _of_two(sightlines: Sightlines, thin: Floats, gains: Floats) -> Floats:
    """Likewise for thick AGN and for reflection, with the surface's classes on the last axis."""
    pulls = sightlines.pulls(gains, ("obscured", "heavy"))
    slopes = sightlines.slopes(thin, pulls)
    up, down = (
        columns.by_class(sightlines.shares(sightlines.tilts + sign * pulls)[:, 0])[..., :THICK]
        @ np.eye(max(CLASSES) + 1)[list(CLASSES[:THICK])]
        for sign in (1, -1)
    )
    return slopes[..., None] + np.log(up / down) / 2


def _nearest(surface: Surface, functions: Floats, weights: Floats, moves: Floats) -> Floats:
    """For moves of ln θ as [move, place, component, class], the nearest changes of the parameters
    that their prior allows."""
    terms, classes = surface.terms, surface.shape[1]
    design = functions @ terms.matrix.reshape(len(terms.means), functions.shape[1], -1)
    design = design[..., classes:]
    weighted = (design * weights[:, 1:].repeat(classes, axis=1)).reshape(len(design), -1)
    normal = weighted @ design.reshape(len(design), -1).T + np.diag((0.3 * terms.widths) ** -2.0)
    return np.linalg.solve(normal, weighted @ moves[:, :, 1:].reshape(len(moves), -1).T).T
