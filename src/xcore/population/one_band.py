"""The uncertainty of the prior on N_H, where no second band measures it."""

from collections.abc import Sequence

import numpy as np

from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.galaxies.obscured import dimming, same_when_dimmed
from xcore.models.surface import Surface
from xcore.physics.gas import columns
from xcore.physics.gas.columns import THICK, TILT_WIDTHS
from xcore.physics.spectrum import Spectrum
from xcore.population.cells import Census
from xcore.population.classes import prior_shares, typical_log_lx
from xcore.population.effects import Effect


def with_prior_uncertainty(
    draws: Floats,
    surface: Surface,
    assumptions: Assumptions,
    spectra: Sequence[Spectrum],
    census: Census,
    effects: Sequence[Effect],
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The draws, each moved by tilts from their prior; and those tilts.

    As in a binned fit, a draw moves so that the distribution of absorbed values stays as it is.
    """
    log_mass, z, numbers = census.places()
    functions = surface.functions(log_mass, z, census.mean_functions(effects, log_mass, z))
    ln_shares, five = prior_shares(surface, assumptions, log_mass, z)
    theta = surface.theta(draws.mean(axis=0)[None], functions, ln_shares)[0, ..., 0]
    widths = assumptions.absorption.uncertainty * TILT_WIDTHS
    steps = np.vstack([0 * widths, np.diag(widths), -np.diag(widths)])
    log_lx, moves = typical_log_lx(surface, assumptions, log_mass), []
    for place, redshift in enumerate(z):
        shares = columns.tilted(five[place], columns.tilt_design(log_lx[place], redshift), steps)
        shares /= shares.sum(axis=2, keepdims=True)
        chances = dimming(
            assumptions, spectra, surface.grid, log_lx[place, None], z[place, None, None]
        )
        thin = np.log(same_when_dimmed(theta[place], shares, chances) * (1 - shares[..., THICK]))
        moves.append(np.subtract(*np.split(thin[1:], 2)) / 2)
    # Each tilt's moves, as the nearest change of the parameters that their prior allows.
    terms = surface.terms
    design = (functions @ terms.matrix.reshape(len(terms.means), functions.shape[1], -1))[..., 1:]
    weights = 100 * np.sqrt(numbers / numbers.sum())[:, None, None] * np.ones(design.shape[2])
    weighted = (design * weights[:, 0]).reshape(len(design), -1)
    normal = weighted @ design.reshape(len(design), -1).T + np.diag((0.3 * terms.widths) ** -2.0)
    targets = np.array(moves)[..., 1:].swapaxes(0, 1).reshape(len(widths), -1)
    units = rng.permutation(columns.drawn_tilts(len(draws) + len(draws) % 2, rng))[: len(draws)]
    units /= TILT_WIDTHS
    return draws + units @ np.linalg.solve(normal, weighted @ targets.T).T, units * widths
