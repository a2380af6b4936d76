"""The binned X-ray luminosity function of AGN (G17 section 3.3)."""

from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.agn.cells import CellFit
from xcore.agn.fitting import Options, WithinCells, default_redshifts, fit_cells, fitted_redshifts
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.config import SurveysLike, as_surveys
from xcore.inference.model import Model
from xcore.models.cells import CellPrior
from xcore.physics.cells import (
    LX_EDGES,
    LX_RANGE,
    MAX_Z,
    CellGrid,
    checked_edges,
    extended,
)
from xcore.response.sources.expected import Population


class LuminosityFit(CellFit):
    """φ(L_X, z) in Mpc⁻³ dex⁻¹, for rest-frame 2–10 keV.

    Unless absorption was ``"none"``, L_X is intrinsic and the AGN are the Compton-thin ones.
    """

    KIND, symbol, unit = "xlf", "phi", "1 / (dex Mpc3)"

    def to_table(self) -> Table:
        """As `CellFit.to_table`. With two bands, also `obscured_fraction` amid each cell."""
        table = super().to_table()
        if self.tilts_fitted:
            obscured = self.obscured_fraction(self.bins.centres, self.mean_z).to_table()
            obscured.rename_column("status", "obscured_status")
            table.update({n: obscured[n] for n in obscured.colnames if n.startswith("obscured")})
        return table


def fit_xlf(
    surveys: SurveysLike,
    *,
    z_bins: ArrayLike | None = None,
    lx_bins: ArrayLike = LX_EDGES,
    within_cells: WithinCells = "smooth",
    cosmic_variance: bool = True,
    assumptions: Assumptions | None = None,
    prior: CellPrior | type[Model] = "walk",
    seed: int = 0,
    ess: float = 400,
    jobs: int | None = None,
) -> LuminosityFit:
    """Fit the mean of φ in each cell of redshift and log L_X (G17 eq. 3).

    Masses are not used. The other parameters are those of `fit_accretion`.

    Parameters
    ----------
    z_bins, lx_bins
        Edges of redshift and of log L_X (rest-frame 2–10 keV, erg/s); the paper's by default.
    within_cells
        ``"constant"`` is the paper's form, which puts wide, steep cells up to 0.5 dex below their
        mean.

    Returns
    -------
    LuminosityFit
        Its ``density`` is φ in Mpc⁻³ dex⁻¹, as [redshift, luminosity].

    Examples
    --------
    >>> surveys = xcore.simulate_surveys(scale=0.4, absorption="ueda14").surveys()
    >>> xcore.fit_xlf(surveys, z_bins=[0.5, 1, 2], lx_bins=[43, 44, 45]).density
    <Estimate of phi: 2 × 2 values, 4 constrained>
    """
    listed, assumptions = as_surveys(surveys, assumptions), Assumptions.of(assumptions)
    z_bins = default_redshifts(listed) if z_bins is None else z_bins
    z_edges = checked_edges("z_bins", z_bins, 0, MAX_Z)
    edges = checked_edges("lx_bins", lx_bins, *LX_RANGE)
    bins = CellGrid(quantity="log_lx", edges=edges, z_edges=z_edges)
    grid = CellGrid(
        quantity="log_lx",
        edges=extended(edges, (*LX_EDGES, LX_RANGE[1])),
        z_edges=fitted_redshifts(z_edges, listed),
    )
    options = Options(within_cells, False, cosmic_variance, seed, ess)
    return fit_cells(
        LuminosityFit, listed, bins, Population(grid, assumptions), prior, options, jobs
    )
