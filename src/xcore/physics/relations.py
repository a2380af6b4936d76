"""Scaling relations, each defined once, with the coefficients of Aird et al. (2017, A17)."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.errors import InputError

PIVOT_MASS = 10.2
_LN10 = np.log(10.0)
_PRIOR_REACH = 10.0  # sigmas, at which a normal prior is cut off


@dataclass(frozen=True, eq=False)
class Relation:
    """A function of galaxy columns, with values for its parameters. Call it with the columns.

    Parameters
    ----------
    name
        What tables and figures call it.
    function
        Takes the parameters by position and the columns by keyword only, and broadcasts:
        ``def line(a, b, *, log_mass): return a + b * (log_mass - 10)``. Any numeric column of the
        table will do.
    values
        The parameters' values, from which a fit starts.
    bounds
        ``{parameter: (low, high)}``: the uniform prior that Bayesian fits need.
    covariance
        Of the values, where it is known.
    priors
        ``{parameter: (mean, sigma)}``: normal priors, which every fit uses. Such a parameter needs
        no bounds.
    """

    name: str
    function: Callable[..., Any]
    values: tuple[float, ...]
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    covariance: Floats | None = None
    priors: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.values) != len(self.parameters) or not self.inputs:
            raise InputError(
                f"{self.name}: give one value for each of {self.parameters}, and take the columns "
                "as keyword-only arguments, as in `def line(a, b, *, log_mass)`."
            )
        for name, prior in self.priors.items():
            self._require(name)
            if not (np.shape(prior) == (2,) and np.isfinite(prior).all() and prior[1] > 0):
                raise InputError(f"{self.name}: give the prior on {name} as (mean, sigma > 0).")
            low, high = self._range(name)
            if not low < high:
                raise InputError(f"{self.name}: the prior on {name} lies outside its bounds.")

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._arguments(keyword_only=False)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that it depends on."""
        return self._arguments(keyword_only=True)

    @property
    def errors(self) -> Floats:
        """One standard deviation of each parameter; NaN if unknown."""
        if self.covariance is None:
            return np.full(len(self.values), np.nan)
        return np.sqrt(self.covariance.diagonal())

    def __call__(self, **columns: ArrayLike) -> Floats:
        missing = [name for name in self.inputs if name not in columns]
        if missing:
            raise InputError(f"{self.name} needs {', '.join(missing)}.")
        return self.function(*self.values, **{n: np.asarray(columns[n]) for n in self.inputs})

    def __getitem__(self, parameter: str) -> float:
        return dict(zip(self.parameters, self.values, strict=True))[parameter]

    def __repr__(self) -> str:
        terms = [
            f"{name} = {value:.3f}" + ("" if np.isnan(error) else f" ± {error:.3f}")
            for name, value, error in zip(self.parameters, self.values, self.errors, strict=True)
        ]
        return f"<{self.name}: {', '.join(terms)}>"

    def with_values(self, **values: float) -> Self:
        """The same form with some parameters changed, and no covariance."""
        self._require(*values)
        changed = tuple(values.get(name, self[name]) for name in self.parameters)
        return replace(self, values=changed, covariance=None)

    def with_priors(self, **priors: tuple[float, float]) -> Self:
        """The same form with normal priors on some parameters, each as (mean, sigma)."""
        return replace(self, priors={**self.priors, **priors})

    def box(self) -> Floats:
        """The range of each parameter's prior, as [parameter, (low, high)]."""
        box = np.array([self._range(name) for name in self.parameters], dtype=float)
        if missing := np.array(self.parameters)[~np.isfinite(box).all(axis=1)].tolist():
            raise InputError(
                f"{self.name}: a Bayesian fit needs bounds or priors for {', '.join(missing)}."
            )
        return box

    def normals(self) -> Floats:
        """The priors' means and sigmas, as two rows. A sigma is infinite where there is none."""
        return np.array([self.priors.get(name, (0.0, np.inf)) for name in self.parameters]).T

    def _range(self, name: str) -> tuple[float, float]:
        low, high = self.bounds.get(name, (-np.inf, np.inf))
        mean, sigma = self.priors.get(name, (0.0, np.inf))
        return max(low, mean - _PRIOR_REACH * sigma), min(high, mean + _PRIOR_REACH * sigma)

    def _require(self, *names: str) -> None:
        if unknown := set(names) - set(self.parameters):
            raise InputError(
                f"{self.name} has parameters {self.parameters}, not {sorted(unknown)}."
            )

    def _arguments(self, keyword_only: bool) -> tuple[str, ...]:
        arguments = inspect.signature(self.function).parameters.values()
        return tuple(a.name for a in arguments if (a.kind is a.KEYWORD_ONLY) == keyword_only)


def _line(a: Any, b: Any, *, log_mass: Any) -> Any:
    return a + b * (log_mass - PIVOT_MASS)


def _broken_line(a: Any, b_low: Any, b_high: Any, *, log_mass: Any) -> Any:
    offset = log_mass - PIVOT_MASS
    return a + b_low * np.minimum(offset, 0) + b_high * np.maximum(offset, 0)


def _main_sequence(a: Any, b: Any, c: Any, *, log_mass: Any, z: Any) -> Any:
    return _line(a, b, log_mass=log_mass) + c * np.log10((1 + z) / 2)


def _broken_sequence(a: Any, b_low: Any, b_high: Any, c: Any, *, log_mass: Any, z: Any) -> Any:
    return _broken_line(a, b_low, b_high, log_mass=log_mass) + c * np.log10((1 + z) / 2)


def _quiescent(a: Any, b: Any, *, log_mass: Any, z: Any) -> Any:
    return _main_sequence(a, 1.0, b, log_mass=log_mass, z=z)


def _model_1(A: Any, *, log_sfr: Any) -> Any:
    return A + log_sfr


def _model_2(A: Any, B: Any, *, log_sfr: Any) -> Any:
    return A + B * log_sfr


def _model_3(A: Any, C: Any, *, log_sfr: Any, z: Any) -> Any:
    return _model_4(A, 1.0, C, log_sfr=log_sfr, z=z)


def _model_4(A: Any, B: Any, C: Any, *, log_sfr: Any, z: Any) -> Any:
    return A + B * log_sfr + C * np.log10(1 + z)


def _model_5(
    log_alpha: Any,
    gamma: Any,
    log_beta: Any,
    delta: Any,
    theta: Any,
    *,
    log_mass: Any,
    log_sfr: Any,
    z: Any,
) -> Any:
    low_mass_binaries = log_alpha + gamma * np.log10(1 + z) + log_mass
    high_mass_binaries = _model_4(log_beta, theta, delta, log_sfr=log_sfr, z=z)
    ratio = np.exp(_LN10 * (high_mass_binaries - low_mass_binaries))
    return low_mass_binaries + np.log10(1 + ratio)


def _sfr_sequence(intercept: Any, slope: Any, evolution: Any, *, log_mass: Any, z: Any) -> Any:
    return intercept + slope * log_mass + evolution * np.log10(1 + z)


def _published(name: str, function: Callable[..., Any], **parameters: Any) -> Relation:
    """From each parameter's value, error and bounds. A17 gives no correlations."""
    values, errors, bounds = zip(*parameters.values(), strict=True)
    covariance = np.diag(np.square(errors))
    return Relation(name, function, values, dict(zip(parameters, bounds, strict=True)), covariance)


_LEVEL, _SLOPE, _EVOLUTION = (37.0, 44.0), (-1.0, 2.5), (-4.0, 10.0)
_A, _B, _C = (40.76, 0.02, _LEVEL), (0.63, 0.03, _SLOPE), (3.79, 0.12, _EVOLUTION)

#: Eq. 3: log L_X = a + b (log M − 10.2) + c log[(1 + z) / 2].
MAIN_SEQUENCE_A17 = _published("main sequence", _main_sequence, a=_A, b=_B, c=_C)
#: Eq. 3 with one slope on each side of log M = 10.2.
BROKEN_SEQUENCE = _published(
    "broken main sequence", _broken_sequence, a=_A, b_low=_B, b_high=_B, c=_C
)
#: Eq. 2, for one redshift bin, and its broken form. The values are eq. 3's at z = 1.
MASS_LINE = _published("line in mass", _line, a=_A, b=_B)
BROKEN_MASS_LINE = _published("broken line in mass", _broken_line, a=_A, b_low=_B, b_high=_B)
#: Eq. 24: log L_X = a + (log M − 10.2) + b log[(1 + z) / 2].
QUIESCENT_A17 = _published(
    "quiescent sequence", _quiescent, a=(40.19, 0.05, _LEVEL), b=(3.83, 0.33, _EVOLUTION)
)
#: Table 2: log L_X from the star-formation rate, by model number.
LX_SFR_A17 = {
    1: _published("Model 1", _model_1, A=(39.72, 0.02, _LEVEL)),
    2: _published("Model 2", _model_2, A=(39.62, 0.04, _LEVEL), B=(1.07, 0.03, _SLOPE)),
    3: _published("Model 3", _model_3, A=(39.46, 0.04, _LEVEL), C=(0.76, 0.12, _EVOLUTION)),
    4: _published(
        "Model 4",
        _model_4,
        A=(39.48, 0.05, _LEVEL),
        B=(0.83, 0.05, _SLOPE),
        C=(1.34, 0.20, _EVOLUTION),
    ),
    5: _published(
        "Model 5",
        _model_5,
        log_alpha=(28.81, 0.08, (26.0, 31.0)),
        gamma=(3.90, 0.36, _EVOLUTION),
        log_beta=(39.50, 0.06, _LEVEL),
        delta=(0.67, 0.31, _EVOLUTION),
        theta=(0.86, 0.05, (0.1, 2.5)),
    ),
}
#: Eq. 6: log SFR = intercept + slope log M + evolution log(1 + z).
SFR_SEQUENCE_A17 = _published(
    "star-forming main sequence",
    _sfr_sequence,
    intercept=(-7.6, np.nan, (-20.0, 5.0)),
    slope=(0.76, 0.06, _SLOPE),
    evolution=(2.95, 0.33, _EVOLUTION),
)

#: The relations for L_X that the command line knows by name.
BY_NAME = {
    "straight": MAIN_SEQUENCE_A17,
    "broken": BROKEN_SEQUENCE,
    "quiescent": QUIESCENT_A17,
    **{f"model{number}": relation for number, relation in LX_SFR_A17.items()},
}
