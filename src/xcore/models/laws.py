"""A parametric luminosity function or accretion-rate distribution, on a fine grid of cells."""

import numpy as np

from xcore.arrays import Floats
from xcore.inference.model import Model
from xcore.inference.priors import Prior
from xcore.physics.cells import CellGrid
from xcore.physics.relations import Relation


class Law(Model):
    """θ is a relation's density at each cell's centre, times the cell's width.

    The prior is uniform within the relation's bounds. What P leaves of 1 lies in its first cell.
    """

    def __init__(self, relation: Relation, grid: CellGrid) -> None:
        self.relation, self.grid, self.names = relation, grid, relation.parameters
        self.prior, self.start = Prior.uniform(*relation.box().T), np.array(relation.values)
        z = (grid.z_edges[1:] + grid.z_edges[:-1])[:, None] / 2
        self.centres = {grid.quantity: grid.centres, "z": z}

    def theta(self, parameters: Floats) -> Floats:
        theta = np.empty((len(parameters), self.grid.shape[0], self.grid.shape[2]))
        log_density = self.relation.function(*parameters.T[..., None, None], **self.centres)
        np.multiply(log_density, np.log(10), out=theta)
        np.exp(theta, out=theta)
        theta *= self.grid.widths
        if self.grid.with_mass:
            theta[..., 0] = (1 - theta[..., 1:].sum(axis=2)).clip(min=0)
        return theta.reshape(len(theta), -1)
