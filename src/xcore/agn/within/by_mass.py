"""A fitted P at any mass, and where there were hosts to measure it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from xcore.agn.within.masses import Slices
from xcore.arrays import Booleans, Floats, Integers

#: What a number is per. One per ``"volume"`` is ψ times P, and so is free of the errors of ψ.
#: One of ``"cells"`` takes each cell's own P, whatever the mass.
Basis = Literal["volume", "galaxy", "cells"]

_NEAR = 0.3  # dex of mass, about a node
_FEWEST_HOSTS, _FEWEST_FAINTER = 3.0, 0.5  # detections there: of any λ, and up to the cell's


@dataclass(frozen=True, eq=False)
class ByMass:
    """Some ``draws`` of cells, with their ``trends`` and ``errors`` of ψ, at nodes of mass.

    ``seen`` has the detections as [redshift, slice, cell]. Without it each bin is one node.
    """

    slices: Slices
    draws: Floats
    mean: Floats
    trends: Floats | None
    errors: Floats | None
    seen: Floats | None
    _made: dict[Basis, tuple[Integers, Floats, Floats, Booleans]] = field(default_factory=dict)

    @property
    def _divided(self) -> bool:
        return self.seen is not None and self.slices.grid.with_mass

    def of_masses(self, masses: Floats) -> Floats:
        """Each node's weight in P at some masses, as [node, mass]."""
        own = np.searchsorted(self.slices.grid.mass_edges[1:-1], masses, side="right")
        if not self._divided:
            return 1.0 * (own == np.arange(self.slices.grid.shape[1])[:, None])
        nodes, bins = self.slices.nodes
        steps = np.diff(self.slices.grid.mass_edges) / (np.bincount(bins) - 1)
        hats = (1 - np.abs(masses - nodes[:, None]) / steps[own]).clip(min=0)
        return hats * (own == bins[:, None])

    @cached_property
    def of_slices(self) -> Floats:
        """The same for the hosts of each slice, or without a trend those of each bin."""
        if self.trends is not None:
            return self.of_masses(self.slices.masses)
        edges = self.slices.grid.mass_edges
        return self.of_masses(np.clip(10.5, edges[:-1], edges[1:] - 1e-6))

    def at_nodes(self, basis: Basis) -> tuple[Integers, Floats, Floats, Booleans]:
        """Each node's bin; the draws and their mean there; and which of them hosts bear out."""
        if basis not in self._made:
            self._made[basis] = self._at_nodes(basis)
        return self._made[basis]

    def _at_nodes(self, basis: Basis) -> tuple[Integers, Floats, Floats, Booleans]:
        slices, shape = self.slices, self.slices.grid.shape
        if self.seen is None or not self._divided or basis == "cells":
            return np.arange(shape[1]), self.draws, self.mean, np.ones(shape, bool)
        masses, bins = slices.nodes
        changes = np.zeros((len(self.draws), shape[0], len(bins), 1))
        if self.trends is not None:
            ln_means, slopes = slices.reference(centre := self.trends.mean(axis=0))
            changes = np.tensordot(self.trends, slices.terms(masses) - slopes[:, bins], (1, 3))
            changes += (slopes @ centre - ln_means)[:, bins]
        if self.errors is not None and (basis == "volume" or self.trends is not None):
            errors = slices.cell_errors(self.errors).reshape(-1, *shape[:2])[:, :, bins]
            errors -= slices.errors(self.errors, masses) if basis == "galaxy" else 0
            changes += errors[..., None]
        draws = self.draws[:, :, bins] * np.exp(changes)
        fainter = (slices.around_nodes(_NEAR) @ self.seen).cumsum(axis=2)
        within = (fainter >= _FEWEST_FAINTER) & (fainter[..., -1:] >= _FEWEST_HOSTS)
        # In the mean of a few draws, the prior's long tails would count for too little or too much.
        typical = self.mean[:, bins] * np.exp(changes.mean(axis=0))
        return bins, draws, typical, within
