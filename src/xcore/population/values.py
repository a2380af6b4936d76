"""The surface's posterior at any masses, redshifts and classes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xcore.answers.estimate import Estimate
from xcore.answers.fit import Fit
from xcore.answers.status import Doubt
from xcore.arrays import Booleans, Floats
from xcore.errors import InputError
from xcore.models.surface import Surface
from xcore.physics.gas import columns
from xcore.physics.gas.columns import THICK
from xcore.physics.quantities import checked
from xcore.population.cells import Census
from xcore.population.classes import classes_of, prior_shares, typical_log_lx
from xcore.population.effects import Effect, effect_functions

#: Values of the fit's further columns, by name.
By = Mapping[str, ArrayLike] | None

_DRAWS = 400
_FEWEST_GALAXIES, _FEWEST_SOURCES = 20, 3  # nearby, for the data to speak of a place
_WIDEST = 10.0  # of the ratio of a 90 % interval's ends
_CHUNK = 64


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SurfaceFit(Fit):
    """A posterior whose ``draws`` are a `Surface`'s parameters.

    Attributes
    ----------
    by
        The further columns that it depends on.
    census
        Where the data lie.
    tilts
        With absorption, those of each draw that the surface does not hold.
    """

    surface: Surface
    by: tuple[Effect, ...]
    census: Census
    tilts: Floats | None = None

    def by_class(self, log_mass: Floats, z: Floats, effects: Floats, draws: Any) -> Floats:
        """The shares of all the galaxies, as [draw, place, component, class of N_H]."""
        surface, assumed = self.surface, self.assumptions
        ln_shares, five = prior_shares(surface, assumed, log_mass, z)
        theta = surface.theta(self.draws[draws], surface.functions(log_mass, z, effects), ln_shares)
        theta = theta[..., classes_of(surface)] * five
        if self.tilts is None:
            return theta
        design = columns.tilt_design(typical_log_lx(surface, assumed, log_mass), z[:, None])
        thin = theta[..., :THICK].sum(axis=-1, keepdims=True)
        return thin * columns.tilted(theta / thin, design, self.tilts[draws])

    def thin(self, log_mass: Floats, z: Floats, effects: Floats, draws: Any) -> Floats:
        """Likewise of Compton-thin AGN, as [draw, place, component]."""
        surface = self.surface
        ln_shares, five = prior_shares(surface, self.assumptions, log_mass, z)
        theta = surface.theta(self.draws[draws], surface.functions(log_mass, z, effects), ln_shares)
        return theta.sum(axis=-1) - theta[..., -1] * five[..., THICK]

    @property
    def some_draws(self) -> np.ndarray:
        return np.linspace(0, len(self.draws) - 1, min(_DRAWS, len(self.draws))).astype(int)

    def summed(
        self,
        of: Callable[[Floats, Floats, Floats, slice], Floats],
        log_mass: Floats,
        z: Floats,
        by: Mapping[str, np.ndarray],
    ) -> tuple[Floats, Booleans]:
        """A quantity that adds up over galaxies, as [draw, place, ...], and where there are data.

        ``of`` takes some places' masses, redshifts and functions of the effects, and their slice.
        """
        total: Any = 0.0
        parts, covered = self._mixture(log_mass, z, by)
        for shares, functions in parts:
            chunks = [slice(start, start + _CHUNK) for start in range(0, len(z), _CHUNK)]
            values = np.concatenate(
                [of(log_mass[c], z[c], functions[c], c) for c in chunks], axis=1
            )
            total += values * shares.reshape(-1, *[1] * (values.ndim - 2))
        return total, covered

    def _mixture(
        self, log_mass: Floats, z: Floats, by: Mapping[str, np.ndarray]
    ) -> tuple[Iterator[tuple[Floats, Floats]], Booleans]:
        """A column that is not in ``by`` is as the galaxies nearby have it."""
        numbers, sources, values = self.census.local(self.by, log_mass, z)
        classed = [effect for effect in self.by if not effect.limits]
        kinds, shares = self.census.kinds, numbers + 1e-3 * self.census.overall[:, None]
        nearby, inside = numbers, np.ones(len(z), bool)
        for index, effect in enumerate(classed):
            if effect.column in by:
                nearby = nearby * (kinds[:, index, None] == effect.places(by[effect.column]))
        for effect in (effect for effect in self.by if effect.limits and effect.column in by):
            inside &= (effect.limits[0] <= by[effect.column]) & (
                by[effect.column] <= effect.limits[1]
            )
        covered = (nearby.sum(axis=0) >= _FEWEST_GALAXIES) | (
            (sources >= _FEWEST_SOURCES) & (not by)
        )
        free = [index for index, effect in enumerate(classed) if effect.column not in by]
        distinct, which = np.unique(kinds[:, free], axis=0, return_inverse=True)

        def parts() -> Iterator[tuple[Floats, Floats]]:
            for number, kind in enumerate(distinct):
                own = {
                    classed[i].column: np.full(len(z), classed[i].levels[k])
                    for i, k in zip(free, kind, strict=True)
                }
                given = values | own | dict(by)
                functions = effect_functions(self.by, [given[e.column] for e in self.by], len(z))
                yield shares[which == number].sum(axis=0) / shares.sum(axis=0), functions

        return parts(), covered & inside

    def places(
        self, by: By, **given: ArrayLike
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], tuple[int, ...]]:
        """``given`` and ``by``, checked, broadcast together and flattened; and their shape."""
        names = [effect.column for effect in self.by]
        for name in [name for name in by or () if name not in names]:
            raise InputError(
                f"The fit does not depend on {name!r}. Its further columns are {names}."
            )
        arrays = [checked(name, value) for name, value in given.items()]
        arrays = np.broadcast_arrays(*arrays, *map(np.asarray, (by or {}).values()))
        flat = [each.ravel() for each in arrays]
        own = dict(zip(given, flat, strict=False))
        return own, dict(zip(by or (), flat[len(given) :], strict=True)), arrays[0].shape

    def estimate(
        self,
        name: str,
        draws: Floats,
        covered: Booleans,
        coordinates: Mapping[str, np.ndarray],
        shape: tuple[int, ...],
        unit: str | None = None,
        doubts: tuple[Doubt, ...] = (),
    ) -> Estimate:
        """From [draw, place]. Each axis is labelled by the coordinates that vary along it alone."""
        axes = []
        for axis, length in enumerate(shape):
            lines = {
                n: np.moveaxis(c.reshape(shape), axis, 0).reshape(length, -1)
                for n, c in coordinates.items()
            }
            own = {
                n: c[:, 0]
                for n, c in lines.items()
                if (c == c[:, :1]).all() and (c != c[0, 0]).any()
            }
            axes.append(own or {"index": np.arange(length)})
        estimate = Estimate(name, unit, tuple(axes), draws.reshape(-1, *shape))
        wide = ~(estimate.band[2] < _WIDEST * estimate.band[0])
        own_doubts = (
            Doubt("extrapolated", "there are no data near it", ~covered.reshape(shape)),
            *doubts,
            Doubt("unconstrained", "its interval spans over a factor of 10", wide),
        )
        return Estimate(name, unit, estimate.axes, estimate.draws, (*self.doubts, *own_doubts))
