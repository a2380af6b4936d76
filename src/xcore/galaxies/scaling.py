"""Fitting scaling relations to measured peaks, and comparing them (A17 §4 and §5)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from astropy.table import Table
from scipy.optimize import least_squares
from scipy.special import fdtrc

from xcore.arrays import Floats, TableLike
from xcore.errors import InputError
from xcore.galaxies.bins.summaries import at_effective
from xcore.inference.posterior import Posterior, to_arviz
from xcore.inference.samplers.nested import nested_in_box
from xcore.inference.seeds import stream
from xcore.io.result import Result
from xcore.io.tables import read_table
from xcore.physics.relations import MAIN_SEQUENCE_A17, Relation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import Dataset

_SHARED = "err_background"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RelationFit(Result):
    """A relation fitted to peaks. ``relation`` holds the values and their covariance.

    ``chi_squared`` is at the best fit. ``posterior`` is there if the fit was by UltraNest.
    ``log_lx``, ``errors`` and ``columns`` are the peaks that were fitted.
    """

    relation: Relation
    chi_squared: float
    log_lx: Floats
    errors: Floats
    columns: dict[str, Floats]
    posterior: Posterior | None = None

    def __repr__(self) -> str:
        return f"{repr(self.relation)[:-1]}; χ² = {self.chi_squared:.1f} for ν = {self.dof}>"

    @property
    def n_peaks(self) -> int:
        return len(self.log_lx)

    @property
    def dof(self) -> int:
        return self.n_peaks - len(self.relation.values)

    @property
    def ln_evidence(self) -> float:
        """ln Z under the relation's bounds; NaN for a χ² fit."""
        return self.posterior.diagnostics.ln_evidence if self.posterior else np.nan

    def to_table(self) -> Table:
        """``parameter``, ``value`` and ``error``."""
        table = parameter_table(self.relation)
        table.meta |= {"method": "binned", "chi_squared": self.chi_squared, "dof": self.dof}
        return table

    def to_arviz(self) -> Dataset:
        """The draws of each parameter for ArviZ, or for corner, which reads the same."""
        if self.posterior is None:
            raise InputError("A χ² fit has no draws; fit with method='ultranest'.")
        draws = dict(zip(self.relation.parameters, self.posterior.draws.T, strict=True))
        return to_arviz(draws, self.posterior.diagnostics)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each peak against what the relation gives for it."""
        from xcore.plots.relations import draw_against

        predicted = self.relation(**self.columns)
        return draw_against(self.relation.name, predicted, self.log_lx, self.errors, ax)


def parameter_table(relation: Relation) -> Table:
    """A relation's ``parameter``, ``value`` and ``error``, with its covariance as metadata."""
    columns = {"parameter": relation.parameters, "value": relation.values, "error": relation.errors}
    covariance = None if relation.covariance is None else relation.covariance.tolist()
    return Table(columns, meta={"relation": relation.name, "covariance": covariance})


def fit_relation(
    peaks: TableLike,
    relation: Relation = MAIN_SEQUENCE_A17,
    *,
    method: Literal["chi2", "ultranest"] = "chi2",
    seed: int = 0,
) -> RelationFit:
    """Fit a relation to the measured rows of a table of peaks. Limits are never used.

    Parameters
    ----------
    peaks
        As in ``peaks.ecsv``: ``log_lx_mode``, ``err_lo``, ``err_hi`` and the relation's columns.
        ``log_lx_centre`` and ``z_effective``, say, go before those where they are there; with
        neither ``z``, the middle of ``z_min`` and ``z_max`` is taken. Each peak's error is the
        mean of its two. ``err_background``, if it is there, is the part that all the peaks share.
    method
        Least squares, or nested sampling within the relation's bounds, which gives the evidence.

    Returns
    -------
    RelationFit
        The relation with its fitted values and covariance, and χ².

    Examples
    --------
    >>> peaks = {"log_mass": [9.2, 10.2, 11.2, 10.2], "z": [1, 1, 1, 3], "err_lo": [0.1] * 4}
    >>> peaks |= {"err_hi": [0.1] * 4, "log_lx_mode": [39.8, 40.5, 41.2, 41.6]}
    >>> round(xcore.fit_relation(peaks).relation["b"], 2)
    0.7
    """
    if method not in ("chi2", "ultranest"):
        raise InputError(f"method is {method!r}: choose 'chi2' or 'ultranest'.")
    modes, errors, columns = measured_peaks(peaks, (*relation.inputs, _SHARED))
    shared = columns.pop(_SHARED)
    root = np.linalg.cholesky(np.diag(errors**2 - shared**2) + np.outer(shared, shared))
    whitening = np.linalg.inv(root).T
    if len(modes) <= len(relation.values):
        raise InputError(
            f"{relation.name} needs over {len(relation.values)} measured peaks, not {len(modes)}."
        )

    def residuals(values: Any) -> Floats:
        return (modes - relation.function(*values, **columns)) @ whitening

    best = least_squares(residuals, relation.values, x_scale="jac", jac="3-point")
    singular = np.linalg.svd(best.jac, compute_uv=False)
    if not best.success or singular[-1] < 1e-7 * singular[0]:
        raise InputError(f"The measured peaks do not determine every parameter of {relation.name}.")
    values, covariance, posterior = best.x, np.linalg.inv(best.jac.T @ best.jac), None
    if method == "ultranest":
        constant = -np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()
        rng = stream(seed, "relation")
        posterior = nested_in_box(
            lambda points: constant - 0.5 * (residuals(points.T[..., None]) ** 2).sum(axis=1),
            relation.box(),
            rng,
        ).posterior(rng)
        values, covariance = posterior.draws.mean(axis=0), np.atleast_2d(np.cov(posterior.draws.T))
    return RelationFit(
        relation=replace(relation, values=tuple(values.tolist()), covariance=covariance),
        chi_squared=float(2 * best.cost),
        log_lx=modes,
        errors=errors,
        columns=columns,
        posterior=posterior,
    )


def measured_peaks(
    peaks: TableLike, names: tuple[str, ...]
) -> tuple[Floats, Floats, dict[str, Floats]]:
    """The modes, their errors and the named columns, of the rows that have them all."""
    table = read_table(peaks, expect=("log_lx_mode", "err_lo", "err_hi"))
    table = replace(table, table=at_effective(table.table))
    columns = {
        name: (table.numbers(f"{name}_min") + table.numbers(f"{name}_max")) / 2
        if name not in table and f"{name}_min" in table
        else table.numbers(name)
        for name in names
        if name != _SHARED or name in table
    }
    if _SHARED in names:
        columns[_SHARED] = np.nan_to_num(columns.get(_SHARED, np.zeros(len(table))))
    modes = table.numbers("log_lx_centre" if "log_lx_centre" in table else "log_lx_mode")
    errors = (np.abs(table.numbers("err_lo")) + np.abs(table.numbers("err_hi"))) / 2
    usable = np.isfinite([modes, errors, *columns.values()]).all(axis=0)
    if "status" in table:
        usable &= table.text("status") == "measured"
    table.refuse("err_lo", usable & (errors == 0), "is zero", "Give each peak its error in dex.")
    if _SHARED in columns:
        too_large = usable & ~(np.abs(columns[_SHARED]) < errors)
        table.refuse(_SHARED, too_large, "is not under the peak's whole error", "Correct it.")
    return modes[usable], errors[usable], {name: c[usable] for name, c in columns.items()}


def f_test(simpler: RelationFit, richer: RelationFit) -> float:
    """The chance that extra parameters improve χ² this much when the simpler relation is true.

    Returns
    -------
    float
        The p-value of the F test.

    Examples
    --------
    >>> from xcore.physics.relations import LX_SFR_A17
    >>> peaks = {"log_sfr": [0, 1, 2, 3], "log_lx_mode": [39.5, 40.2, 41.1, 41.8]}
    >>> peaks |= {"err_lo": [0.05] * 4, "err_hi": [0.05] * 4}
    >>> round(xcore.f_test(*(xcore.fit_relation(peaks, LX_SFR_A17[n]) for n in (1, 2))), 3)
    0.016
    """
    extra = simpler.dof - richer.dof
    if extra < 1 or simpler.n_peaks != richer.n_peaks:
        raise InputError(
            "An F test needs nested relations fitted to the same peaks, simpler first."
        )
    gain = max(simpler.chi_squared - richer.chi_squared, 0.0) / extra
    return float(fdtrc(extra, richer.dof, gain * richer.dof / max(richer.chi_squared, 1e-300)))
