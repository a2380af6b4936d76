"""Fitting scaling relations to measured peaks, and comparing them (A17 §4 and §5)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from astropy.table import Table
from scipy.optimize import least_squares
from scipy.special import fdtrc

from xcore.arrays import Floats, TableLike
from xcore.errors import InputError
from xcore.galaxies.bins.summaries import SHARED_ERRORS, at_effective
from xcore.inference.posterior import LnDensity, Posterior, to_arviz
from xcore.inference.samplers.nested import nested_in_box, nested_near
from xcore.inference.seeds import stream
from xcore.io.result import Result
from xcore.io.tables import read_table
from xcore.models.locus import relation_prior
from xcore.physics.relations import MAIN_SEQUENCE_A17, Relation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import Dataset

_NEARLY_NORMAL = 0.1  # in ln posterior, out to about 4σ; a relation that is linear meets it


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
        return self.n_peaks + len(self.relation.priors) - len(self.relation.values)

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
        mean of its two. ``err_background`` and ``err_shared_1`` and so on are the parts of it that
        the peaks share.
    relation
        Each of its normal priors counts as one more measurement.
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
    modes, errors, shared, columns = measured_peaks(peaks, relation.inputs)
    if len(modes) <= (free := len(relation.values) - len(relation.priors)):
        raise InputError(f"{relation.name} needs over {free} measured peaks, not {len(modes)}.")
    own, (means, sigmas) = np.sqrt(errors**2 - (shared**2).sum(axis=0)), relation.normals()

    def differences(values: Any) -> Floats:
        return modes - relation.function(*values, **columns)

    def fitted(whitening: Floats) -> Any:
        def residuals(values: Floats) -> Floats:
            return np.append(differences(values) @ whitening, (values - means) / sigmas)

        return least_squares(residuals, relation.values, x_scale="jac", jac="3-point")

    # A shared error moves the relation, and also bends it. The bend is not asked to tell how far
    # the relation moved, since true relations bend too. That changes neither χ² nor ln Z.
    slopes = fitted(np.diag(1 / own)).jac[: len(modes)]
    along = own[:, None] * slopes @ np.linalg.lstsq(slopes, (shared / own).T)[0]
    across = shared.T - along
    root = np.linalg.cholesky(np.diag(own**2) + along @ along.T + across @ across.T)
    best = fitted(whitening := np.linalg.inv(root).T)
    singular = np.linalg.svd(best.jac, compute_uv=False)
    if not best.success or singular[-1] < 1e-7 * singular[0]:
        raise InputError(f"The measured peaks do not determine every parameter of {relation.name}.")
    values, covariance, posterior = best.x, np.linalg.inv(best.jac.T @ best.jac), None
    if method == "ultranest":
        constant = -np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()

        def ln_likelihood(points: Floats) -> Floats:
            return constant - ((differences(points.T[..., None]) @ whitening) ** 2).sum(axis=1) / 2

        posterior = _nested(ln_likelihood, relation, values, covariance, stream(seed, "relation"))
        values, covariance = posterior.draws.mean(axis=0), np.atleast_2d(np.cov(posterior.draws.T))
    return RelationFit(
        relation=replace(relation, values=tuple(values.tolist()), covariance=covariance),
        chi_squared=float(2 * best.cost),
        log_lx=modes,
        errors=errors,
        columns=columns,
        posterior=posterior,
    )


def _nested(
    ln_likelihood: LnDensity,
    relation: Relation,
    best: Floats,
    covariance: Floats,
    rng: np.random.Generator,
) -> Posterior:
    """UltraNest about the least-squares fit if the posterior is normal there, and else anywhere."""
    prior, (low, high) = relation_prior(relation), relation.box().T

    def with_normals(points: Floats) -> Floats:
        squares = (points @ prior.precision * points).sum(axis=1)
        return ln_likelihood(points) + prior.ln_constant + points @ prior.linear - squares / 2

    def ln_posterior(points: Floats) -> Floats:
        inside = ((points > low) & (points < high)).all(axis=1)
        values = with_normals(points.clip(low, high)) - np.log(high - low).sum()
        return np.where(inside, values, -np.inf)

    steps = 1.2 * rng.standard_normal((200, len(best)))
    ratios = ln_posterior(best + steps @ np.linalg.cholesky(covariance).T) + (steps**2).sum(1) / 2
    if ratios.min() > ratios.max() - _NEARLY_NORMAL:
        return nested_near(ln_posterior, best, covariance, rng).posterior(rng)
    return nested_in_box(with_normals, relation.box(), rng).posterior(rng)


def measured_peaks(
    peaks: TableLike, names: tuple[str, ...]
) -> tuple[Floats, Floats, Floats, dict[str, Floats]]:
    """The peaks, their errors, the shared ones and some columns, where a row has them all."""
    table = read_table(peaks, expect=("log_lx_mode", "err_lo", "err_hi"))
    table = replace(table, table=at_effective(table.table))
    columns = {
        name: (table.numbers(f"{name}_min") + table.numbers(f"{name}_max")) / 2
        if name not in table and f"{name}_min" in table
        else table.numbers(name)
        for name in names
    }
    given = [name for name in SHARED_ERRORS if name in table]
    shared = np.nan_to_num([table.numbers(name) for name in given]).reshape(len(given), len(table))
    modes = table.numbers("log_lx_centre" if "log_lx_centre" in table else "log_lx_mode")
    errors = (np.abs(table.numbers("err_lo")) + np.abs(table.numbers("err_hi"))) / 2
    usable = np.isfinite(np.array([modes, errors, *columns.values()])).all(axis=0)
    if "status" in table:
        usable &= table.text("status") == "measured"
    table.refuse("err_lo", usable & (errors == 0), "is zero", "Give each peak its error in dex.")
    too_large = usable & ~((shared**2).sum(axis=0) < errors**2)
    table.refuse("err_lo", too_large, "is not above the errors that it shares", "Correct them.")
    kept = {name: column[usable] for name, column in columns.items()}
    return modes[usable], errors[usable], shared[:, usable], kept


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
