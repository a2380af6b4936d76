"""Posterior draws of a derived quantity, which know whether they may be quoted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from xcore.answers.status import Doubt, free_of
from xcore.arrays import Booleans, Floats
from xcore.io.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS: tuple[str, ...] = ("05", "50", "95")


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(NDArrayOperatorsMixin, Result):
    """Posterior draws of one number or of an array of them, each with a `status`.

    It also acts as the array of its ``draws``, so arithmetic, indexing and NumPy's functions work
    on it. What they return is a plain array.

    Attributes
    ----------
    name, unit
        The stem of its columns, and their unit as astropy writes it, if they have one.
    axes
        For each axis of the array, the columns that say what it runs over.
    draws : ndarray, shape (draws, ...)
    doubts
        The reasons not to quote some of the numbers, the gravest first.
    systematic
        A standard error that the draws leave out, and `band` includes.
    unconstrained_share : ndarray or None
        From a fit of cells, how much of each number comes from those that are not constrained.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(3000, z_range=(1, 1.5), mass_range=(10, 10.5))
    >>> above = xcore.fit_distribution(table).fraction_above([39, 42])
    >>> above.status.tolist()
    ['extrapolated', 'measured']
    >>> low, median, high = above.band
    >>> per_cent = 100 * above[:, 1]
    """

    name: str
    unit: str | None
    axes: tuple[Mapping[str, np.ndarray], ...]
    draws: Floats
    doubts: tuple[Doubt, ...] = ()
    systematic: float = 0.0
    unconstrained_share: Floats | None = None

    @cached_property
    def band(self) -> Floats:
        """The 5th, 50th and 95th percentiles, along a first axis."""
        # The tables of cells hold the nearest draws, and a stored result keeps its numbers.
        nearest = self.unconstrained_share is not None
        band = quantiles(self.draws, [0.05, 0.5, 0.95], nearest=nearest)
        if self.systematic:
            band = band[1] + np.sign(band - band[1]) * np.hypot(
                band - band[1], 1.645 * self.systematic
            )
        return band

    @property
    def median(self) -> Floats:
        """Of each number."""
        return self.band[1]

    @property
    def status(self) -> str | np.ndarray:
        """Of each number: ``"measured"`` if it may be quoted, and otherwise why not, in a word."""
        return self._first("measured", [doubt.status for doubt in self.doubts])

    @property
    def reason(self) -> str | np.ndarray:
        """Why each number may not be quoted; empty if it may."""
        return self._first("", [doubt.reason for doubt in self.doubts])

    @property
    def constrained(self) -> Booleans:
        """Whether each number's `status` is ``"measured"``."""
        return free_of(self.doubts, self.draws.shape[1:])[()]

    def _first(self, otherwise: str, words: list[str]) -> str | np.ndarray:
        holds = [np.broadcast_to(doubt.where, self.draws.shape[1:]) for doubt in self.doubts]
        first = np.argmax([*holds, np.ones(self.draws.shape[1:], bool)], axis=0)
        return np.array([*words, otherwise])[first] if first.ndim else [*words, otherwise][first]

    def to_table(self) -> Table:
        """A row per number: the axes' columns, the percentiles, ``constrained`` and ``status``."""
        table, size = Table(), self.median.size
        for rows, axis in zip(np.indices(self.median.shape), self.axes, strict=True):
            table.update({name: np.asarray(values)[rows.ravel()] for name, values in axis.items()})
        for level, values in zip(LEVELS, self.band.reshape(3, size), strict=True):
            table[f"{self.name}_{level}"] = values
            table[f"{self.name}_{level}"].unit = self.unit or None
        table["constrained"] = np.ravel(self.constrained)
        if self.unconstrained_share is not None:
            table["unconstrained_share"] = self.unconstrained_share.ravel().round(3)
        table["status"] = np.ravel(self.status)
        return table

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the medians and 90 % bands along the last axis, or one number's draws."""
        from xcore.plots import bands

        if self.axes:
            return bands.draw_bands(self, ax)
        return bands.draw_draws(self.draws, self.name, str(self.status), ax)

    def __repr__(self) -> str:
        if self.axes:
            values = " × ".join(map(str, self.median.shape))
            return (
                f"<Estimate of {self.name}: {values} values, {self.constrained.sum()} constrained>"
            )
        verdict = f"{self.status}, since {self.reason}" if self.reason else self.status
        low, median, high = self.band
        return f"<{self.name}: {median:.4g}, with 90 % from {low:.4g} to {high:.4g}; {verdict}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.draws, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, Estimate) for out in options.get("out", ())):
            del options["out"]  # so that `x *= 2` makes a new array, and leaves the fit alone
        plain = (each.draws if isinstance(each, Estimate) else each for each in inputs)
        return getattr(ufunc, method)(*plain, **options)

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, key: Any) -> Any:
        return self.draws[key]

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        self.draws[key] = values
        self.__dict__.pop("band", None)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.draws)

    # An array hands these three over to astropy's units, and a ufunc does not.
    def __mul__(self, other: Any) -> Any:
        return self.draws * other

    def __truediv__(self, other: Any) -> Any:
        return self.draws / other

    def __lshift__(self, other: Any) -> Any:
        return self.draws << other

    def to_numpy(self) -> Floats:
        """The ``draws``, by the name under which matplotlib asks for them."""
        return self.draws

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"An Estimate has no attribute {name!r}.")
        return getattr(self.draws, name)


def quantiles(draws: Floats, shares: ArrayLike, *, nearest: bool = False) -> Floats:
    """Along the first axis, as NumPy's, which partitions and takes four times as long as a sort."""
    (ordered := np.moveaxis(draws, 0, -1).copy()).sort()
    ranks = np.multiply(shares, len(draws) - 1)
    ranks = ranks.round() if nearest else ranks
    below, above = (ordered[..., rounded(ranks).astype(int)] for rounded in (np.floor, np.ceil))
    return np.moveaxis(below + (above - below) * (ranks % 1), -1, 0)


def bins_axis(name: str, edges: Floats) -> dict[str, Floats]:
    """The columns NAME_min and NAME_max."""
    return {f"{name}_min": edges[:-1], f"{name}_max": edges[1:]}
