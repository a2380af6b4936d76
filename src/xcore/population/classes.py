"""How the surface's classes of N_H stand to the prior's five."""

import numpy as np

from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.models.surface import CLASSES, Surface
from xcore.physics.gas import columns
from xcore.physics.gas.columns import THICK
from xcore.response.counts.absorber import AVERAGED, Classes


def classes_of(surface: Surface) -> Classes:
    return CLASSES if surface.tilting else AVERAGED


def typical_log_lx(surface: Surface, assumptions: Assumptions, log_mass: Floats) -> Floats:
    """Of each component, as [galaxy, component]."""
    grid = surface.grid
    return assumptions.accretion_rate.log_lx(grid.log_peaks - grid.skew, log_mass[:, None])


def prior_shares(
    surface: Surface, assumptions: Assumptions, log_mass: Floats, z: Floats
) -> tuple[Floats, Floats]:
    """The surface's ``ln_shares``, and how each of its classes divides among the five.

    The odds are those of Compton-thin AGN, so the first is the ln of shares that sum to over 1. The
    second is [galaxy, component, class of the five].
    """
    shares = np.zeros((len(z), len(surface.log_scales), THICK + 1))
    shares[..., 0] = 1.0
    if assumptions.absorption:
        log_lx = typical_log_lx(surface, assumptions, log_mass)
        shares = columns.by_class(assumptions.absorption.shares(log_lx, z[:, None]))
        shares[:, 0, THICK] = 0.0
    places = np.array(classes_of(surface))
    merged = shares @ (places[:, None] == np.arange(places.max() + 1)) + 1e-12
    return np.log(merged).reshape(len(z), -1), shares / merged[..., places]
