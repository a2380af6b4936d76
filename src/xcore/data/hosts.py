"""What a catalogue says of each source's redshift and stellar mass."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from xcore.arrays import Booleans, Floats, Integers


@dataclass(frozen=True, eq=False)
class Measured:
    """Values with errors below and above: NaN where there is none, and no error where exact.

    For a source whose probabilities are tabulated, these are their mean and standard deviation.
    """

    value: Floats
    below: Floats
    above: Floats

    def set(self, rows: Any, value: Any, error: Any) -> None:
        self.value[rows], self.below[rows], self.above[rows] = value, error, error


@dataclass(frozen=True, eq=False)
class Cells:
    """Probabilities as [source, the redshift cell that they depend on, cell].

    ``low``, the cells' lower edges, has the same shape. Samples are cells of no ``width``.
    """

    probability: Floats
    low: Floats
    width: Floats

    @classmethod
    def of(cls, probability: Floats, low: Floats, width: Floats | float = 0.0) -> Self:
        """From arrays that broadcast; a ``probability`` of two axes depends on no redshift."""
        if probability.ndim == 2:
            probability, low = probability[:, None], low[..., None, :]
        return cls(
            np.ascontiguousarray(probability, np.float32),
            np.broadcast_to(low, probability.shape),
            np.full(probability.shape[2], width, dtype=float),
        )

    def moments(self, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Each source's mean and standard deviation, given the ``weights`` of its redshifts."""
        sums = np.empty((3, len(self.probability)))
        for start in range(0, sums.shape[1], 512):
            part = slice(start, start + 512)
            p, x = self.probability[part], self.low[part] + self.width / 2
            p = p if weights is None else p * weights[part, :, None]
            sums[:, part] = [term.sum(axis=(1, 2)) for term in (p, p * x, p * x * x)]
        mean = sums[1] / sums[0]
        return mean, np.sqrt(np.maximum(sums[2] / sums[0] - mean**2, 0))


@dataclass(frozen=True, eq=False)
class Group:
    """Rows whose redshifts and masses are tabulated alike. None stands for `Measured` values."""

    rows: Integers
    redshifts: Cells | None = None
    masses: Cells | None = None


@dataclass(frozen=True, eq=False)
class Hosts:
    """Redshifts and log stellar masses of one catalogue. Each row is in one of the ``groups``."""

    z: Measured
    log_mass: Measured
    groups: list[Group] = field(default_factory=list)

    def add(self, group: Group) -> None:
        if not len(group.rows):
            return
        self.groups.append(group)
        if group.redshifts:
            self.z.set(group.rows, *group.redshifts.moments())
        if group.masses:
            joint = group.redshifts and group.masses.probability.shape[1] > 1
            weights = group.redshifts.probability[:, 0] if group.redshifts and joint else None
            self.log_mass.set(group.rows, *group.masses.moments(weights))

    def ungrouped(self) -> Booleans:
        free = np.ones(len(self.z.value), bool)
        for group in self.groups:
            free[group.rows] = False
        return free
