"""What a catalogue says of each object's redshift and stellar mass."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from xcore.arrays import Booleans, Floats, Integers


@dataclass(frozen=True, eq=False)
class Measured:
    """Values with errors below and above: NaN where there is none, and no error where exact.

    The errors are the widths of the two sides of a split normal. For an object whose
    probabilities are tabulated, the value and errors are their mean and standard deviation.
    """

    value: Floats
    below: Floats
    above: Floats

    def __getitem__(self, rows: Integers) -> Measured:
        return Measured(*(_take(column, rows) for column in vars(self).values()))

    def having(
        self, rows: Integers | Booleans, value: Floats | float, error: Floats | float
    ) -> Measured:
        """A copy in which some rows have another value and error."""
        new = Measured(*map(np.array, vars(self).values()))
        new.value[rows], new.below[rows], new.above[rows] = value, error, error
        return new


@dataclass(frozen=True, eq=False)
class Cells:
    """Probabilities as [object, the redshift cell that they depend on, cell].

    ``low``, the cells' lower edges, has the same shape. Samples are cells of no ``width``. Cells
    that all objects share lie around ``nodes``.
    """

    probability: Floats
    low: Floats
    width: Floats
    nodes: Floats | None = None

    @classmethod
    def on_grid(cls, probability: Floats, nodes: Floats, edges: Floats) -> Self:
        """A ``probability`` of two axes depends on no redshift."""
        probability = _three_axes(probability).astype(np.float32, order="C", copy=False)
        return cls(
            probability, np.broadcast_to(edges[:-1], probability.shape), np.diff(edges), nodes
        )

    @classmethod
    def of_samples(cls, weights: Floats, samples: Floats) -> Self:
        """Two arrays of one shape, whose axes are as for `on_grid`."""
        weights = _three_axes(weights).astype(np.float32, order="C")
        return cls(weights, _three_axes(samples), np.zeros(weights.shape[2]))

    def __getitem__(self, rows: Integers) -> Self:
        return replace(self, probability=_take(self.probability, rows), low=_take(self.low, rows))

    def moments(self, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Each object's mean and standard deviation, given the ``weights`` of its redshifts."""
        sums = np.empty((3, len(self.probability)))
        for start in range(0, sums.shape[1], 512):
            part = slice(start, start + 512)
            p = self.probability[part]
            p = p if weights is None else p * weights[part, :, None]
            if self.nodes is None:
                x = self.low[part]
                sums[:, part] = [term.sum(axis=(1, 2)) for term in (p, p * x, p * x * x)]
            else:
                powers = np.vander(self.low[0, 0] + self.width / 2, 3, increasing=True)
                sums[:, part] = (p.sum(axis=1, dtype=float) @ powers).T
        mean = sums[1] / sums[0]
        return mean, np.sqrt(np.maximum(sums[2] / sums[0] - mean**2, 0))


@dataclass(frozen=True, eq=False)
class Group:
    """Rising rows whose redshifts and masses are tabulated alike. None is for `Measured` values."""

    rows: Integers
    redshifts: Cells | None = None
    masses: Cells | None = None

    @property
    def joint(self) -> bool:
        """Whether the masses depend on the redshift."""
        return bool(self.masses and self.masses.probability.shape[1] > 1)

    def among(self, rows: Integers) -> Group:
        """The group in a catalogue that holds only these rows."""
        members = np.searchsorted(self.rows, rows)
        found = np.flatnonzero(members < np.searchsorted(self.rows, rows, side="right"))
        return Group(found, *(c and c[members[found]] for c in (self.redshifts, self.masses)))


@dataclass(frozen=True, eq=False, repr=False)
class Hosts:
    """The redshifts and stellar masses of a catalogue: ``galaxies.hosts`` or ``survey.hosts``.

    Attributes
    ----------
    z, log_mass
        Each object's ``value``, with its errors ``below`` and ``above``.
    groups
        The rows that have PDFs, samples or maps, with those. A survey's other rows are a group too.
    adopted_z, adopted_log_mass
        The values that put an object in a bin: those of the table's columns, with ``z_spec`` before
        ``z``, and otherwise the mean of what is tabulated.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(3)
    >>> table["z"], table["z_err"], table["z_spec"] = 1.0, 0.1, [0.9, -1, 1.2]
    >>> z = xcore.read_galaxies(table).hosts.z
    >>> print(z.value, z.above)
    [0.9 1.  1.2] [0.  0.1 0. ]
    """

    z: Measured
    log_mass: Measured
    groups: list[Group]
    adopted_z: Floats
    adopted_log_mass: Floats

    @classmethod
    def of(cls, z: Measured, log_mass: Measured, groups: list[Group]) -> Self:
        """From the columns' values, and the groups whose probabilities go before them."""
        listed = z.value, log_mass.value
        for group in groups:
            weights = group.redshifts.probability[:, 0] if group.redshifts and group.joint else None
            if group.redshifts:
                z = z.having(group.rows, *group.redshifts.moments())
            if group.masses:
                log_mass = log_mass.having(group.rows, *group.masses.moments(weights))
        adopted = (
            column if column is mean else np.where(np.isnan(column), mean, column)
            for column, mean in zip(listed, (z.value, log_mass.value), strict=True)
        )
        return cls(z, log_mass, groups, *adopted)

    def __len__(self) -> int:
        return len(self.adopted_z)

    def __repr__(self) -> str:
        tabulated = sum(len(g.rows) for g in self.groups if g.redshifts or g.masses)
        return f"<Hosts: {len(self):,} objects, {tabulated:,} with PDFs, samples or maps>"

    def __getitem__(self, rows: Integers) -> Hosts:
        adopted = (_take(column, rows) for column in (self.adopted_z, self.adopted_log_mass))
        groups = [group.among(rows) for group in self.groups]
        return Hosts(self.z[rows], self.log_mass[rows], groups, *adopted)


def _three_axes(array: Floats) -> Floats:
    return array[:, None] if array.ndim == 2 else array


def _take(array: Floats, rows: Integers) -> Floats:
    """``array[rows]``, without a copy if its rows are all one, or are all taken."""
    if len(array) and array.strides[0] == 0:
        return np.broadcast_to(array[0], (len(rows), *array.shape[1:]))
    if len(rows) == len(array) and np.all(rows[1:] > rows[:-1]):
        return np.broadcast_to(array, array.shape)
    return array[rows]
