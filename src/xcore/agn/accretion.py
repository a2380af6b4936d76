"""The specific accretion-rate distribution P(λ, z) of X-ray selected AGN (G17 section 3.1)."""

import numpy as np
from numpy.typing import ArrayLike

from xcore.agn.derived import AccretionFit
from xcore.agn.fitting import Options, WithinCells, default_redshifts, fit_cells, fitted_redshifts
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.config import SurveysLike, as_surveys
from xcore.data.surveys.survey import Survey
from xcore.errors import InputError
from xcore.inference.model import Model
from xcore.models.cells import CellPrior
from xcore.physics.cells import LAMBDA_EDGES, MAX_Z, CellGrid, checked_edges, extended
from xcore.response.sources.expected import Population


def fit_accretion(
    surveys: SurveysLike,
    *,
    z_bins: ArrayLike | None = None,
    lambda_bins: ArrayLike = LAMBDA_EDGES,
    mass_bins: ArrayLike | None = None,
    within_cells: WithinCells = "smooth",
    mass_trend: bool | None = None,
    cosmic_variance: bool = True,
    assumptions: Assumptions | None = None,
    prior: CellPrior | type[Model] = "walk",
    seed: int = 0,
    ess: float = 400,
    jobs: int | None = None,
) -> AccretionFit:
    """Fit the probability, per dex of λ, that a galaxy at redshift z accretes at λ (G17 eq. 8).

    Parameters
    ----------
    surveys
        A `Survey`, a list of them, or their TOML file.
    z_bins, lambda_bins
        Edges of redshift and log λ; the paper's by default, with finer redshifts for a local
        sample. What lies beyond them is fitted too, because sources scatter across.
    mass_bins
        Edges of log M, for a separate P in each bin, which is the mean over its galaxies. By
        default P is that at log M = 10.5.
    within_cells
        ``"smooth"`` lets P slope in λ and redshift within each cell, and gives its mean over log λ
        and volume. ``"constant"`` is the paper's staircase, about 0.1 dex below a smooth P.
    mass_trend
        Whether P changes smoothly with mass, as it does unless the cells are constant. Without
        that, one P holds for all the masses of a bin, as in the paper.
    cosmic_variance
        Whether the intervals include each field's.
    assumptions
        The cosmology, the mass function, the definition of λ, the normal galaxies and the
        absorption. By default λ is intrinsic, and P is that of Compton-thin AGN.
    prior
        ``"walk"`` in log P along λ, or ``"independent"`` log-uniform cells, which mix slowly.
        Or a `Model` of your own, whose θ is each cell's density times its width.
    ess
        The effective sample size that every cell is sampled to.
    seed, jobs
        The result depends on ``seed`` alone, and not on the number of threads, ``jobs``.

    Returns
    -------
    AccretionFit
        Its ``density`` is P in dex⁻¹, as [redshift, λ] or [redshift, mass, λ].

    Examples
    --------
    >>> surveys = xcore.simulate_surveys(scale=0.4, absorption="ueda14").surveys()
    >>> fit = xcore.fit_accretion(surveys, z_bins=[0.5, 1, 2])
    >>> fit.duty_cycle(log_lx_min=43, log_mass=[10.5, 11]).band.shape
    (3, 2, 2)
    """
    assumptions = Assumptions.of(assumptions)
    masses, listed = assumptions.mass_range, with_masses(as_surveys(surveys, assumptions))
    z_bins = default_redshifts(listed) if z_bins is None else z_bins
    bins = CellGrid(
        quantity="log_lambda",
        edges=checked_edges("lambda_bins", lambda_bins, -12, 5),
        z_edges=checked_edges("z_bins", z_bins, 0, MAX_Z),
        mass_edges=checked_edges("mass_bins", masses if mass_bins is None else mass_bins, *masses),
    )
    grid = CellGrid(
        quantity="log_lambda",
        edges=extended(bins.edges, LAMBDA_EDGES),
        z_edges=fitted_redshifts(bins.z_edges, listed),
        mass_edges=extended(bins.mass_edges, masses),
    )
    if grid.shape[2] < 2:
        raise InputError("lambda_bins makes one cell, in which P is fixed. Give more edges.")
    trend = within_cells == "smooth" if mass_trend is None else mass_trend
    options = Options(within_cells, trend, cosmic_variance, seed, ess)
    return fit_cells(
        AccretionFit, listed, bins, Population(grid, assumptions), prior, options, jobs
    )


def with_masses(surveys: list[Survey]) -> list[Survey]:
    """The surveys, unless no source has a mass, which a misnamed column would cause."""
    if all(np.isnan(survey.hosts.log_mass.value).all() for survey in surveys):
        raise InputError(
            "No source has both a redshift and a mass, so λ is not measured. Add a column "
            "'log_mass', or name yours with columns = { log_mass = \"NAME\" }. The luminosity "
            "function (xcore xlf) needs no masses."
        )
    return surveys
