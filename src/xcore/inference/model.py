"""A model: θ as a function of some parameters, and their prior."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.inference.priors import Prior

_NUDGE = 1e-7  # of a parameter's size; near the square root of the rounding error


class Model(ABC):
    """A population, as the weights θ ≥ 0 of a grid's components. Subclass it, and write `theta`.

    A fit calls the class with its grid: a `Grid` of Gamma components, or a `CellGrid`.

    Attributes
    ----------
    prior
        On the parameters.
    names
        Of the parameters, if they have any.
    start
        The parameters from which the mode is sought. By default the middle of their bounds, and
        else 0.
    blocks
        The numbers of the sampler's coordinates in consecutive sets that the data barely couple.
        HMC learns no correlation between them. By default there is one set.
    searches
        From how many points, scattered about ``start``, the mode is sought.

    Examples
    --------
    >>> class Bump(xcore.Model):
    ...     names, prior = ("centre",), xcore.Prior.uniform([39], [43])
    ...
    ...     def theta(self, parameters):
    ...         bump = np.exp(-8 * (self.grid.log_peaks - parameters) ** 2) + 1e-3
    ...         return bump / bump.sum(axis=1, keepdims=True)
    >>> table = xcore.simulate_galaxies(500, z_range=(1, 1.5), mass_range=(10, 10.5))
    >>> xcore.fit_distribution(table, model=Bump)["centre"].status
    'measured'
    """

    prior: Prior
    names: tuple[str, ...] = ()
    start: Floats | None = None
    blocks: tuple[int, ...] = ()
    searches = 5
    compiled = False
    #: How far the searches start from ``start``, in each coordinate.
    reach: Floats | float = 1.0
    #: Whether the mode is sought by Fisher's curvature, which takes the whole `jacobian`.
    fisher = True
    #: For compiled code: the tables of a `Split`.
    split: tuple[Floats, Floats] | None = None

    def __init__(self, grid: Any) -> None:
        self.grid = grid

    @abstractmethod
    def theta(self, parameters: Floats) -> Floats:
        """θ as [point, component], for ``parameters`` [point, parameter]."""

    def jacobian(self, parameters: Floats) -> Floats:
        """dθ/dp at one point, as [parameter, component]. By default from finite differences."""
        nudges = _NUDGE * np.minimum(1 + np.abs(parameters), np.ptp(self.prior.hard_bounds, axis=1))
        nudges *= np.where(parameters + nudges < self.prior.high, 1, -1)
        thetas = self.theta(np.vstack([parameters, parameters + np.diag(nudges)]))
        return (thetas[1:] - thetas[0]) / nudges[:, None]

    def pull_back(self, parameters: Floats, by_theta: Floats) -> Floats:
        """A gradient in θ as one in the parameters, at one point."""
        return self.jacobian(parameters) @ by_theta

    def first_point(self) -> Floats:
        """`start`, in the sampler's coordinates."""
        if self.start is None:
            return np.zeros(self.prior.dimension)
        return self.prior.coordinates(self.start)

    def block_slices(self) -> list[slice]:
        ends = np.cumsum([0, *(self.blocks or [self.prior.dimension])]).tolist()
        return [slice(first, last) for first, last in pairwise(ends) if last > first]

    def check(self, size: int) -> Floats:
        """θ at the start, once it is known to suit a response of ``size`` components."""
        name = type(self).__name__
        if not isinstance(getattr(self, "prior", None), Prior):
            raise InputError(f"{name} needs a `prior`, such as Prior.uniform(low, high).")
        if len(self.names) not in (0, self.prior.size) or len(set(self.names)) < len(self.names):
            raise InputError(f"{name} needs one name of its own for each parameter of its prior.")
        points = self.prior.parameters(self.first_point() + np.array([[0.0], [0.01]]))
        theta = np.asarray(self.theta(points))
        if theta.shape != (2, size) or not ((theta >= 0) & (theta < np.inf)).all():
            raise InputError(
                f"{name}.theta must give each point a row of {size} finite values, none negative; "
                f"for two points at its start it gave shape {theta.shape}, down to {theta.min():g}."
            )
        if not np.allclose(self.theta(points[::-1].copy())[::-1], theta, rtol=1e-9, atol=0):
            raise InputError(f"{name}.theta mixes up its points: make each row from its own alone.")
        return theta[0]


@dataclass(eq=False)
class LogWeights(Model):
    """The model whose parameters are ln θ itself. It runs in compiled code alone."""

    prior: Prior
    start: Floats | None = None
    blocks: tuple[int, ...] = ()
    searches, compiled = 1, True

    def theta(self, parameters: Floats) -> Floats:
        return np.exp(parameters)

    def jacobian(self, parameters: Floats) -> Floats:
        return np.diag(np.exp(parameters))


class Split(Model):
    """Another model, each of whose components is divided among some classes.

    θ is flattened from [component, class]. The classes' shares are in proportion to
    exp(``ln_shares`` + t·``design``), for further parameters t that are unit normals. It runs in
    compiled code if the other model does.
    """

    def __init__(self, whole: Model, ln_shares: Floats, design: Floats) -> None:
        self.whole, self.ln_shares, self.design = whole, ln_shares, design
        self.searches, self.compiled = whole.searches, whole.compiled
        self.split = (ln_shares, design) if whole.compiled else None
        self.prior = Prior.joining(whole.prior, Prior.normal(np.zeros(len(design)), 1.0))
        self.start = self.prior.parameters(np.append(whole.first_point(), np.zeros(len(design))))

    def theta(self, parameters: Floats) -> Floats:
        own, tilts = np.split(parameters, [self.whole.prior.size], axis=1)
        shares = np.exp(self.ln_shares + np.tensordot(tilts, self.design, axes=1))
        shares *= (self.whole.theta(own) / (shares @ np.ones(shares.shape[2])))[..., None]
        return shares.reshape(len(shares), -1)


class Extended(Model):
    """Another model, and further components whose parameters are their ln θ."""

    def __init__(self, own: Model, further: Prior) -> None:
        self.own, self.prior = own, Prior.joining(own.prior, further)
        self.searches, self.compiled, self.split = own.searches, own.compiled, own.split
        self.fisher = own.fisher
        self.start = self.prior.parameters(np.append(own.first_point(), np.zeros(further.size)))
        self.reach = 1.0 * (np.arange(self.prior.dimension) < own.prior.dimension)

    def theta(self, parameters: Floats) -> Floats:
        size = self.own.prior.size
        return np.concatenate(
            [self.own.theta(parameters[:, :size]), _held(parameters[:, size:])], 1
        )

    def pull_back(self, parameters: Floats, by_theta: Floats) -> Floats:
        end = self.own.prior.size - len(parameters)
        by_own = self.own.pull_back(parameters[:end], by_theta[:end])
        return np.concatenate([by_own, by_theta[end:] * _held(parameters[end:])])


def _held(logs: Floats) -> Floats:
    return np.exp(np.minimum(logs, 50.0))  # a trajectory that diverges must not overflow


class Tangent(Model):
    """A model's linear approximation at some parameters, whose curvature is Fisher's."""

    def __init__(self, model: Model, parameters: Floats) -> None:
        self.prior, self.point = model.prior, parameters
        self.value, self.slopes = model.theta(parameters[None]), model.jacobian(parameters)

    def theta(self, parameters: Floats) -> Floats:
        return self.value + (parameters - self.point) @ self.slopes

    def jacobian(self, parameters: Floats) -> Floats:
        return self.slopes


def build(model: type[Model], grid: object) -> Model:
    """A user's model on a fit's grid."""
    if not (isinstance(model, type) and issubclass(model, Model)):
        raise InputError(f"model is {model!r}: give a subclass of xcore.Model, not an instance.")
    return model(grid)


def joined(*models: Model) -> Model:
    """Independent models, each of the components after those of the one before."""
    whole = _Joined(models)
    if all(model.compiled for model in models):
        return LogWeights(whole.prior, whole.start, whole.blocks)
    whole.blocks = ()
    return whole


class _Joined(Model):
    def __init__(self, models: Sequence[Model]) -> None:
        self.models = [model for model in models if model.prior.size]
        self.prior = Prior.joining(*(model.prior for model in self.models))
        self.start = self.prior.parameters(np.hstack([m.first_point() for m in self.models]))
        self.blocks = tuple(n for m in self.models for n in m.blocks or [m.prior.dimension])
        self.ends = np.cumsum([model.prior.size for model in self.models])[:-1]

    def theta(self, parameters: Floats) -> Floats:
        parts = zip(self.models, np.split(parameters, self.ends, axis=1), strict=True)
        return np.hstack([model.theta(own) for model, own in parts])

    def jacobian(self, parameters: Floats) -> Floats:
        from scipy.linalg import block_diag

        parts = zip(self.models, np.split(parameters, self.ends), strict=True)
        return block_diag(*(model.jacobian(own) for model, own in parts))
