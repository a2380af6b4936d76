"""What every posterior has: draws, diagnostics, assumptions, doubts and a file."""

from abc import abstractmethod
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from xcore.answers.estimate import Estimate
from xcore.answers.status import Doubt, near_bounds
from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.errors import InputError
from xcore.inference.model import Model
from xcore.inference.posterior import Diagnostics, to_arviz
from xcore.io.files import PathLike
from xcore.io.result import Result
from xcore.io.store import Stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import Dataset


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Result):
    """A posterior. Every fit returns one, and `read_result` reads one back.

    What follows from it is an `Estimate`, and so is a named parameter, as ``fit["a"]``.

    Attributes
    ----------
    draws
        Equally weighted, along the first axis.
    parameters
        The names of its parameters, if they have any.
    parameter_draws, prior_limited
        For a `Model` of your own, whose θ gives ``draws``: its parameters' draws, and the names of
        those that its prior sets.
    diagnostics
        How the draws were made.
    assumptions
        What the fit took as known.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(2000, z_range=(1, 1.5), mass_range=(10, 10.5))
    >>> fit = xcore.fit_distribution(table)
    >>> isinstance(fit, xcore.Fit), fit.usable, fit.problems
    (True, True, ())
    """

    #: The KIND keyword of its file.
    KIND: ClassVar[str]

    draws: Floats
    parameters: tuple[str, ...] = ()
    parameter_draws: Floats | None = None
    prior_limited: tuple[str, ...] = ()
    diagnostics: Diagnostics
    assumptions: Assumptions

    @property
    def converged(self) -> bool:
        """Whether the sampler met its targets."""
        return self.diagnostics.converged

    @property
    def ess(self) -> float:
        """The effective sample size: from HMC, the smallest over the parameters."""
        return self.diagnostics.ess

    @property
    def r_hat(self) -> float:
        """The largest split R-hat over the parameters. NaN unless the sampler was HMC."""
        return self.diagnostics.r_hat

    @property
    def ln_evidence(self) -> float:
        """ln Z, which compares models of the same data. NaN from HMC."""
        return self.diagnostics.ln_evidence

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """Those that hold for the whole fit."""
        return () if self.converged else (Doubt("not_converged", "the sampler did not converge"),)

    @property
    def problems(self) -> tuple[str, ...]:
        """The reasons of its `doubts`."""
        return tuple(doubt.reason for doubt in self.doubts)

    @property
    def usable(self) -> bool:
        """Whether it has no `problems`. Each of its numbers still has a status of its own."""
        return not self.doubts

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.parameters:
            raise InputError(f"There is no parameter {name!r}: the fit has {self.parameters}.")
        return self._parameter(self.parameters.index(name))

    def _parameter(self, index: int) -> Estimate:
        name = self.parameters[index]
        draws = self.draws if self.parameter_draws is None else self.parameter_draws
        limited = Doubt("unconstrained", "its prior sets it", name in self.prior_limited)
        return Estimate(name, None, (), draws[:, index].copy(), (*self.doubts, limited))

    @abstractmethod
    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw it, and return the axes."""

    def to_arviz(self) -> Dataset:
        """The draws for ArviZ, or for corner, which reads the same."""
        return to_arviz(self._named_draws(), self.diagnostics)

    def _named_draws(self) -> dict[str, Floats]:
        return {name: self[name].draws for name in self.parameters}

    def write(self, path: PathLike) -> None:
        """Save as FITS, for `xcore.read_result`."""
        self.to_stored().write(path)

    def to_stored(self, **replaced: Any) -> Stored:
        """Every field, except for those that are ``replaced``. What is None is left out."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        stored = Stored(self.KIND, {})
        for name, value in (
            values | {"assumptions": self.assumptions.to_settings()} | replaced
        ).items():
            if isinstance(value, Stored):
                stored = stored.including(name, value)
            elif isinstance(value, np.ndarray):
                stored.arrays[name] = value
            elif value is not None:
                stored.settings[name] = asdict(value) if is_dataclass(value) else value  # type: ignore[arg-type]
        return stored

    @classmethod
    def from_stored(cls, stored: Stored, **replaced: Any) -> Self:
        """The inverse of `to_stored`."""
        saved: dict[str, Any] = stored.settings | stored.arrays
        values = {field.name: saved[field.name] for field in fields(cls) if field.name in saved}
        values |= {name: tuple(saved.get(name, ())) for name in ("parameters", "prior_limited")}
        values["diagnostics"] = Diagnostics(**stored.settings["diagnostics"])
        values["assumptions"] = Assumptions.from_settings(stored.settings["assumptions"])
        return cls(**values | replaced)


def named_parameters(model: Model, draws: Floats) -> dict[str, Any]:
    """The fields of a `Fit` that hold a user's model's parameters.

    Its prior sets those that lean on a bound, or keep over half of the width of a normal term.
    """
    prior, (low, high) = model.prior, np.percentile(draws, [5, 95], axis=0)
    ends = np.where(prior.wall > 0, [prior.low, prior.high], [[-np.inf], [np.inf]]).T
    limited = (1.25 * low - 0.25 * high < ends[:, 0]) | (1.25 * high - 0.25 * low > ends[:, 1])
    boxed = np.isfinite(ends).all(axis=1)
    limited[boxed] |= near_bounds(draws[:, boxed], ends[boxed]).where
    ridge = np.diag(1e-6 / draws.var(axis=0).clip(min=1e-300))  # where the prior is flat
    limited |= draws.var(axis=0) > 0.25 * np.linalg.inv(prior.precision + ridge).diagonal()
    names = tuple(name for name, flag in zip(model.names, limited, strict=False) if flag)
    return {"parameters": tuple(model.names), "parameter_draws": draws, "prior_limited": names}
