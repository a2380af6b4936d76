"""The posterior of a density on a grid of cells: all that P(λ, z) and φ(L, z) share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.agn.cuts import incomplete
from xcore.agn.survey_fit import SurveyFit
from xcore.agn.within.by_mass import Basis, ByMass
from xcore.agn.within.masses import PIVOT, Slices, sliced
from xcore.answers.estimate import Estimate, bins_axis
from xcore.answers.status import Doubt, free_of
from xcore.arrays import Booleans, Floats
from xcore.errors import InputError
from xcore.inference.samplers.diagnostics import convergence
from xcore.io.store import Stored
from xcore.physics.cells import (
    DOWNSIZING_EDGES,
    LX_EDGES,
    LX_RANGE,
    CellGrid,
    checked_edges,
    divided,
)
from xcore.physics.gas.columns import THICK
from xcore.response.sources.expected import Population

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The Monte Carlo error of the integrals, in posterior widths, above which they are redone.
#: Added in quadrature, it would widen an interval by 3 %.
TOLERATED_ERROR = 0.25
#: The dex of L_X over which the Compton-thick share is taken as constant.
THICK_STEP = 0.25
_MOST_DERIVED = 1200  # draws, evenly thinned, behind a derived quantity
_TOLERATED_SHARE = 0.1  # of a derived number, that may come from cells that are not constrained
_NEAR_EDGE = 0.25  # of a cell's volume
_FEWEST_SOURCES, _WIDEST = 3.0, 1.0  # of a constrained cell: detections, and dex of its 90 % band


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CellFit(SurveyFit):
    """The posterior of a density per dex on a grid.

    Attributes
    ----------
    bins, grid
        The bins that were asked for, and the wider grid that was fitted.
    draws : ndarray, shape (draws, *grid.shape)
    fine_edges, profile : ndarray
        Edges that divide the cells of λ or L_X, and the density between them over its cell's
        mean, as [redshift, mass, fine cell]. Derived quantities follow this shape.
    detections : ndarray, shape grid.shape
        The sources that each cell supplies to all the surveys, on average.
    fine_density, fine_detections, without_redshift : ndarray
        On finer redshifts and slices of mass: the mean density in fine cells, the detections in
        each cell, and for each survey the chance of lacking a redshift.
    trends, mass_function_errors : ndarray
        For each draw of P: the coefficients of its trend with mass, and the errors of ψ.
    integral_error
        The most that the integrals' Monte Carlo error moves any cell, in standard deviations.
    settings
        The fit's options, and the points per source of its integrals.
    """

    bins: CellGrid
    grid: CellGrid
    fine_edges: Floats
    profile: Floats
    detections: Floats
    integral_error: float
    settings: dict[str, Any]
    fine_density: Floats | None = None
    fine_detections: Floats | None = None
    without_redshift: Floats | None = None
    trends: Floats | None = None
    mass_function_errors: Floats | None = None

    symbol: ClassVar[str]
    unit: ClassVar[str]

    @cached_property
    def population(self) -> Population:
        """On the ``fine_edges``, and in slices of mass if P has a trend."""
        grid = self.grid if self.trends is None else sliced(self.grid)
        return Population(replace(grid, edges=self.fine_edges), self.assumptions)

    @cached_property
    def _by_mass(self) -> ByMass:
        errors, seen = self.mass_function_errors, self.fine_detections
        return ByMass(
            Slices.of(self.grid, self.assumptions),
            self.draws[self._thinned],
            self.draws.mean(axis=0),
            None if self.trends is None else self.trends[self._thinned],
            None if errors is None else errors[self._thinned],
            None if seen is None else np.tensordot(self._z_shares(0.0), seen, 1),
        )

    def _z_shares(self, beyond: float) -> Floats:
        """As [bin, fine redshift]: how much of each lies ``beyond`` a share of the bin's volume."""
        volume = self.assumptions.cosmology.comoving_volume
        edges, fine = volume(self.grid.z_edges)[:, None], volume(self.grid.refined().z_edges)
        nearest = edges[:-1] + beyond * np.diff(edges, axis=0)
        return np.diff(fine.clip(nearest, edges[1:])) / np.diff(fine)

    @property
    def _near_edge(self) -> Booleans:
        """Cells whose mean would rest on the evolution beyond where they are seen."""
        if self.fine_detections is None:
            return np.zeros(self.grid.shape, bool)
        far = np.tensordot(self._z_shares(_NEAR_EDGE), self.fine_detections, 1)
        firsts = np.searchsorted(sliced(self.grid).mass_edges, self.grid.mass_edges[:-1])
        return np.add.reduceat(far, firsts, axis=1) < np.minimum(1, self.detections / 4)

    @property
    def mean_z(self) -> Floats:
        """Of each redshift bin that was asked for, by volume."""
        return self.population.mean_z[self.grid.slices(self.bins)[0]]

    @cached_property
    def _cell_doubts(self) -> tuple[Doubt, ...]:
        low, high = np.percentile(self.draws, [5, 95], axis=0)
        unmixed = np.zeros(self.grid.size, bool)
        if not self.converged:
            chains = np.log(self.draws).reshape(self.diagnostics.chains, -1, self.grid.size)
            sizes, r_hats = convergence(chains)
            unmixed = (sizes < 100) | (r_hats >= 1.02)
        cut = incomplete(self.census, self.grid, self.assumptions)
        return (
            Doubt("not_converged", "its chains did not mix", unmixed.reshape(cut.shape)),
            Doubt("incomplete", "a catalogue is cut short of it", cut),
            Doubt("too_few", "it holds under three sources", self.detections < _FEWEST_SOURCES),
            Doubt("extrapolated", "only its near edge is seen", self._near_edge),
            Doubt("unconstrained", "its 90 % interval is over 1 dex", high >= low * 10**_WIDEST),
        )

    @property
    def constrained(self) -> Booleans:
        """Complete cells of ``grid`` with three detections and a 90 % interval under 1 dex."""
        return free_of(self._cell_doubts, self.grid.shape)

    @cached_property
    def density(self) -> Estimate:
        """The density per dex in ``bins``, as [redshift, cell] or [redshift, mass, cell]."""
        cells, axes = self._shown
        doubts = tuple(d._replace(where=np.asarray(d.where)[cells]) for d in self._cell_doubts)
        share = 1.0 - self.constrained[cells]
        return Estimate(self.symbol, self.unit, axes, self.draws[:, *cells], doubts, 0.0, share)

    def space_density(
        self, lx_bins: ArrayLike = DOWNSIZING_EDGES, *, with_thick: bool = False
    ) -> Estimate:
        """AGN per Mpc³ between edges of log L_X, as [redshift, luminosity] (G17 Fig. 15).

        ``with_thick`` adds the Compton-thick AGN, whose number is assumed and not measured.
        """
        edges = checked_edges("lx_bins", lx_bins, *LX_RANGE)
        if not (self.grid.with_mass or np.isin(edges.round(6), self.grid.edges.round(6)).all()):
            raise InputError(f"lx_bins must be among the fitted edges, {self.grid.edges.tolist()}.")
        responses = [self.population.mean_response(*pair) for pair in pairwise(edges)]
        weights = self._over_hosts(np.stack(responses, axis=3)) * np.diff(edges)
        axis = bins_axis("log_lx", edges)
        thin = self._integral("density", "1 / Mpc3", weights, axis)
        if not with_thick:
            return thin
        parts = [
            (log_lx, self._over_hosts(response)[..., None] * inside)
            for inside, (low, high) in zip(np.eye(len(edges) - 1), pairwise(edges), strict=True)
            for log_lx, response in self._slices(low, high)
        ]
        return self._with_thick(thin, parts, axis)

    def _over_hosts(self, weights: Floats) -> Floats:
        """From [slab, mass bin of `population`, ...] to [redshift bin, node of mass, ...]."""
        by_bin = np.tensordot(self._by_mass.of_slices, self.population.by_bin(weights), (1, 1))
        return by_bin.swapaxes(0, 1)

    def _slices(self, low: float, high: float) -> Iterator[tuple[float, Floats]]:
        """The middle of each slice of a range of log L_X, and its AGN per unit density."""
        ends = np.array([low, high])
        for below, above in pairwise(divided(ends, np.diff(ends) / THICK_STEP)):
            yield (below + above) / 2, self.population.mean_response(below, above) * (above - below)

    def _with_thick(
        self,
        thin: Estimate,
        parts: Iterable[tuple[float, Floats]],
        axis: dict[str, Floats],
        of: Basis = "volume",
    ) -> Estimate:
        """An integral with its Compton-thick AGN, from its weights in slices of log L_X."""
        draws = thin.draws.copy()
        for log_lx, weights in parts:
            thick = self._shares(np.array(log_lx), self.mean_z, self._thinned)[..., THICK, None]
            draws += thick * self._integral("", "", weights, axis, of=of).draws
        return replace(thin, name=f"{thin.name}_with_thick", draws=draws)

    @property
    def _thinned(self) -> slice:
        return slice(None, None, 1 + len(self.draws) // _MOST_DERIVED)

    def luminosity_function(
        self, lx_bins: ArrayLike = LX_EDGES, *, with_thick: bool = False
    ) -> Estimate:
        """The mean φ between edges of log L_X, as [redshift, luminosity]; from P, G17 eq. 6."""
        density = self.space_density(lx_bins, with_thick=with_thick)
        per_dex = density.draws / np.diff(np.asarray(lx_bins))
        name = density.name.replace("density", "phi")
        return replace(density, name=name, unit="1 / (dex Mpc3)", draws=per_dex)

    def _integral(
        self, name: str, unit: str, weights: Floats, *axes: dict[str, Floats], of: Basis = "volume"
    ) -> Estimate:
        """Σ density × ``weights`` over the cells of each redshift bin.

        ``weights`` broadcasts to [redshift, node of mass, fine cell, ...], with a last axis for
        each of ``axes``, or one.
        """
        extra, z = weights.shape[-max(len(axes), 1) :], self.grid.slices(self.bins)[0]
        bins, draws, mean, within = self._by_mass.at_nodes(of)
        profile, cells = self.profile[:, bins], len(bins) * self.grid.shape[2]
        fine = np.broadcast_to(weights, profile.shape + extra)[z]
        owned = self.grid.cells_of(self.fine_edges) == np.arange(self.grid.shape[2])[:, None]
        matrix = (owned * profile[z, :, None]) @ fine.reshape(*fine.shape[:3], -1)
        matrix = matrix.reshape(len(matrix), cells, -1)
        draws, mean = draws[:, z].reshape(-1, len(matrix), cells), mean[z].reshape(-1, 1, cells)
        firm = (self.constrained[:, bins] & within)[z].reshape(mean.shape)
        total, firm = mean @ matrix, (mean * firm) @ matrix
        share = 1 - np.divide(firm, total, out=np.zeros_like(total), where=total > 0)
        values = (draws.swapaxes(0, 1) @ matrix).swapaxes(0, 1).reshape(*draws.shape[:2], *extra)
        axes = (bins_axis("z", self.bins.z_edges), *axes)
        return derived(name, unit, axes, values, share.reshape(values.shape[1:]).clip(0, 1))

    @property
    def _shown(self) -> tuple[tuple[Any, ...], tuple[dict[str, Floats], ...]]:
        z, mass, cells = self.grid.slices(self.bins)
        by_z = bins_axis("z", self.bins.z_edges)
        by_cell = bins_axis(self.bins.quantity, self.bins.edges)
        if self.grid.shape[1] == 1:
            return (z, 0, cells), (by_z, by_cell)
        return (z, mass, cells), (by_z, bins_axis("log_mass", self.bins.mass_edges), by_cell)

    @property
    def statement(self) -> str:
        """What its numbers assume of absorption and of mass, for whoever quotes them."""
        return super().statement + f" P is that at log M = {PIVOT}." * self._at_pivot

    @property
    def _at_pivot(self) -> bool:
        return self.trends is not None and self.grid.shape[1] == 1

    @property
    def warnings(self) -> list[str]:
        """Reasons to distrust the fit, each with its remedy."""
        found = self._warnings(
            self.bins,
            "Cells that mixed badly are not constrained. Use the 'walk' prior, or fewer bins.",
        )
        if self.converged and self.integral_error > TOLERATED_ERROR:
            found.append(
                f"The integrals' Monte Carlo error is {self.integral_error:.2f} of the posterior's "
                "width. Compare the results of two seeds."
            )
        return found

    def to_table(self) -> Table:
        """One row per cell: its edges, percentiles, ``constrained``, detections and ``status``."""
        table = self.density.to_table()
        del table["unconstrained_share"]
        table.add_column(self.detections[self._shown[0]].ravel().round(2), -1, "n_sources")
        table.meta.update(self.summary())
        return table

    def summary(self) -> dict[str, Any]:
        """The assumptions, settings and checks, as plain values."""
        assumed = self.assumptions
        of_lambda = {"mass_function": assumed.psi.name, **asdict(assumed.accretion_rate)}
        return {
            **assumed.cosmology.recorded(),
            **(of_lambda if self.grid.with_mass else {}),
            "normal_galaxies": assumed.normal_galaxies,
            **self._absorption(),
            **self.settings,
            **({"log_mass": PIVOT} if self._at_pivot else {}),
            "sampler": str(self.diagnostics),
            "integral_error": round(self.integral_error, 4),
            "warnings": self.warnings,
            **({"notes": self.notes} if self.notes else {}),
        }

    @property
    def drawn_range(self) -> tuple[float, float]:
        """The bins' range, without most of what lies below any survey's reach."""
        low, high = self.bins.edges[[0, -1]]
        return float(min(max(low, -5.0 if self.grid.with_mass else 40.0), high - 0.5)), float(high)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each redshift bin's median and 90 % band, faint where unconstrained."""
        (ax := self.density.plot(ax)).set_xlim(self.drawn_range)
        return ax

    def _named_draws(self) -> dict[str, Floats]:
        return {self.symbol: self.density.draws}

    @classmethod
    def from_stored(cls, stored: Stored, **replaced: Any) -> Self:
        for name in ("bins", "grid"):
            saved = stored.settings[name]
            edges = {key: np.array(values) for key, values in saved.items() if key != "quantity"}
            replaced[name] = CellGrid(quantity=saved["quantity"], **edges)
        return super().from_stored(stored, **replaced)

    def __repr__(self) -> str:
        sources = sum(survey["fitted"] for survey in self.census)
        constrained = self.density.constrained
        return (
            f"<{type(self).__name__}: {sources:,} sources, {constrained.sum()} of "
            f"{constrained.size} cells constrained, {self.diagnostics}>"
        )


def derived(
    name: str, unit: str, axes: tuple[Mapping[str, Floats], ...], draws: Floats, share: Floats
) -> Estimate:
    """Numbers of which this ``share`` comes from cells that are not constrained."""
    reason = "over a tenth of it comes from cells, or masses, that are not constrained"
    doubt = Doubt("extrapolated", reason, share > _TOLERATED_SHARE)
    return Estimate(name, unit, axes, draws, (doubt,), unconstrained_share=share)
