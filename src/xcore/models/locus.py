"""Where a sequence puts each galaxy, given what is known of its true mass, redshift and so on."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.inference.priors import Prior
from xcore.physics.relations import Relation

type Columns = dict[str, np.ndarray]
type Rows = slice | Integers
_NUDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Variables:
    """Each galaxy's expected true values, by column.

    Attributes
    ----------
    spreads
        Independent steps of one standard deviation about them, each of which moves some columns.
    """

    means: Columns
    spreads: tuple[Columns, ...] = ()

    def __len__(self) -> int:
        return len(self.means["z"])

    def __getitem__(self, rows: Rows) -> Variables:
        means, *spreads = (
            {name: column[rows] for name, column in each.items()}
            for each in (self.means, *self.spreads)
        )
        return Variables(means, tuple(spreads))

    def stepped(self, spread: Columns, sign: float) -> Columns:
        return self.means | {name: self.means[name] + sign * step for name, step in spread.items()}


class Locus(ABC):
    """log L_X as a function of some parameters, which have a ``prior`` and a ``start``."""

    name: str
    prior: Prior
    start: Floats
    variables: Variables

    @abstractmethod
    def value(self, parameters: Floats, columns: Columns) -> Floats:
        """As [galaxy, point], for ``parameters`` [parameter, point]."""

    def __call__(self, parameters: Floats, rows: Rows = slice(None)) -> tuple[Floats, Floats]:
        """Its mean and variance over each galaxy's true values. One row of zeros if exact."""
        known, variance = self.variables[rows], np.zeros((1, parameters.shape[1]))
        mean = middle = self.value(parameters, known.means)
        for spread in known.spreads:
            low, high = (self.value(parameters, known.stepped(spread, sign)) for sign in (-1, 1))
            mean, variance = mean + ((low + high) / 2 - middle), variance + (high - low) ** 2 / 4
        return mean, variance

    def slopes(self, values: Floats, rows: Rows) -> tuple[Floats, Floats]:
        """The derivatives of both at the parameters ``values``, as [galaxy, parameter]."""
        with np.errstate(all="ignore"):
            both = self(values[:, None] + _NUDGE * np.eye(len(values), len(values) + 1, 1), rows)
        if not np.isfinite(both[0]).all():
            raise InputError(f"{self.name} is not finite for every galaxy at {values}.")
        by_mean, by_variance = ((each[:, 1:] - each[:, :1]) / _NUDGE for each in both)
        return by_mean, by_variance

    def among(self, rows: Rows) -> Self:
        some = copy(self)
        some.variables = self.variables[rows]
        return some


class RelationLocus(Locus):
    """That of a `Relation`."""

    def __init__(self, relation: Relation, variables: Variables) -> None:
        self.name, self.variables = relation.name, variables
        self.prior, (mean, sigma) = relation_prior(relation), relation.normals()
        self.start = np.clip(relation.values, mean - 2 * sigma, mean + 2 * sigma)
        self._function, self._inputs = relation.function, relation.inputs

    def value(self, parameters: Floats, columns: Columns) -> Floats:
        return self._function(*parameters, **{n: columns[n][:, None] for n in self._inputs})


def relation_prior(relation: Relation) -> Prior:
    """Uniform between its bounds or, where it has a normal prior, that cut off at them."""
    (low, high), (mean, sigma) = relation.box().T, relation.normals()
    normal, has = Prior.normal(mean, sigma), np.isfinite(sigma)
    inside = ndtr((high - mean) / sigma) - ndtr((low - mean) / sigma)
    constant = normal.ln_constant + np.log((high - low)[has] / inside[has]).sum()
    return replace(Prior.uniform(low, high) + normal, ln_constant=float(constant))
