"""A fitted P(λ, z), and what follows from it and the mass function (G17 sections 4 and 5)."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from xcore.agn.cells import THICK_STEP, CellFit, derived
from xcore.answers.estimate import Estimate
from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.physics.cells import DOWNSIZING_EDGES
from xcore.physics.gas.obscuration import TABLE_LOG_LX
from xcore.physics.quantities import checked
from xcore.response.sources.expected import Population, bolometric_slope

_PER_DEX = "1 / (dex Mpc3)"
_STEP = 0.02  # dex, of the sums over luminosity, mass and λ


class AccretionFit(CellFit):
    """P(λ, z) per dex of λ, in ``density``. Every method returns an `Estimate`.

    An estimate's first axis is the redshift bin, within which ψ is averaged by volume.
    Luminosities are rest-frame 2–10 keV, in erg/s. ``log_mass`` defaults to steps of 0.1 dex.
    """

    KIND, symbol, unit = "accretion", "p", "1 / dex"

    def mean_lambda(self, log_lambda_min: float = -3.0, log_lambda_max: float = np.inf) -> Estimate:
        """The mean λ of the galaxies between two limits (eq. 13, Fig. 10).

        With a trend and no bins of mass, it is that at log M = 10.5.
        """
        checked("log_lambda", [log_lambda_min, log_lambda_max], "A limit")
        if not max(log_lambda_min, self.fine_edges[0]) < min(log_lambda_max, self.fine_edges[-1]):
            raise InputError("mean_lambda needs rising limits of log λ that overlap the grid.")
        edges = self.fine_edges.clip(log_lambda_min, log_lambda_max)
        galaxies = Population(self.grid, self.assumptions).galaxies
        number, total = (
            self._integral("", "", (galaxies * weights)[..., None], of="cells")
            for weights in (np.diff(edges), np.diff(10**edges) / np.log(10))
        )
        share = np.array([number.unconstrained_share, total.unconstrained_share]).max(axis=0)[:, 0]
        return derived("mean_lambda", "", number.axes, (total.draws / number.draws)[..., 0], share)

    def duty_cycle(
        self,
        log_lx_min: float | None = None,
        log_lx_max: float = np.inf,
        log_mass: ArrayLike | None = None,
        *,
        threshold: float | None = None,
        with_thick: bool = False,
    ) -> Estimate:
        """The fraction of galaxies that are active, as [redshift, mass] (Fig. 14).

        They lie between two log luminosities, by default above 42, or else have λ above
        ``threshold``, as in `RateFit.duty_cycle`. ``with_thick`` is as in `space_density`.
        """
        masses = self._masses(log_mass)
        if threshold is None:
            weights = self._between(42.0 if log_lx_min is None else log_lx_min, log_lx_max, masses)
        elif log_lx_min is None and log_lx_max == np.inf:
            edges = self.fine_edges.clip(min=np.log10(checked("lambda", threshold, "threshold")))
            weights = self._in_mass_bins(np.diff(edges)[:, None], masses)
        else:
            raise InputError("Give either limits of luminosity or a threshold in λ, not both.")
        thin = self._integral("duty", "", weights, axis := {"log_mass": masses}, of="galaxy")
        if not with_thick:
            return self._as_fraction(thin)
        log_lx = self.assumptions.accretion_rate.log_lx(
            self.population.grid.centres[:, None], masses
        )
        nearest = THICK_STEP * np.rint(log_lx.clip(*TABLE_LOG_LX[[0, -1]]) / THICK_STEP)
        parts = [(value, weights * (nearest == value)) for value in np.unique(nearest)]
        return self._as_fraction(self._with_thick(thin, parts, axis, "galaxy"))

    def _as_fraction(self, duty: Estimate) -> Estimate:
        """A trend could carry it past 1, far from where it is measured."""
        return duty if self.trends is None else replace(duty, draws=duty.draws.clip(max=1))

    def host_mass_function(
        self,
        log_lx_min: float = 42.0,
        log_lx_max: float = np.inf,
        log_mass: ArrayLike | None = None,
    ) -> Estimate:
        """AGN per Mpc³ and dex of mass, as [redshift, mass] (eq. 14, Figs. 13 and 16)."""
        masses = self._masses(log_mass)
        psi = self.population.mean_mass_function(masses)
        weights = psi[:, None, None] * self._between(log_lx_min, log_lx_max, masses)
        return self._integral("phi", _PER_DEX, weights, {"log_mass": masses})

    def lambda_function(
        self, log_lx_min: float, log_lx_max: float = np.inf, log_lambda: ArrayLike | None = None
    ) -> Estimate:
        """AGN per Mpc³ and dex of λ between two luminosities, as [redshift, λ] (Fig. 16)."""
        _check_luminosities(log_lx_min, log_lx_max)
        edges, rate = self.fine_edges, self.assumptions.accretion_rate
        if log_lambda is None:
            log_lambda = (edges[2:] + edges[1:-1]) / 2
        log_lambda = np.atleast_1d(checked("log_lambda", log_lambda))
        limits = rate.log_lambda(np.array([[log_lx_min], [log_lx_max]]), log_lambda)
        hosts = self._over_hosts(np.diff(self.population.galaxies_below(limits), axis=2))
        inside = (edges[:-1, None] <= log_lambda) & (log_lambda < edges[1:, None])
        return self._integral("phi", _PER_DEX, hosts * inside, {"log_lambda": log_lambda})

    def active_fraction(self, lx_bins: ArrayLike = DOWNSIZING_EDGES) -> Estimate:
        """`space_density` over that of all galaxies in the fitted mass range (Fig. 17)."""
        density = self.space_density(lx_bins)
        galaxies = self.population.galaxies.sum(axis=1)
        fraction = density.draws / galaxies[self.grid.slices(self.bins)[0]]
        if (units := self.mass_function_errors) is not None:
            # Most galaxies lie near the least mass.
            errors = self._by_mass.slices.errors(
                units[self._thinned], self.grid.mass_edges[:1] + 0.7
            )
            fraction *= np.exp(-errors[:, self.grid.slices(self.bins)[0]])
        return replace(density, name="duty", unit="", draws=fraction)

    def median_mass(self, lx_bins: ArrayLike = DOWNSIZING_EDGES) -> Estimate:
        """The median log M of AGN between edges of log L_X, as [redshift, luminosity] (Fig. 17)."""
        masses = np.arange(self.grid.mass_edges[0] + 0.025, self.grid.mass_edges[-1], 0.05)
        density = self.space_density(lx_bins)
        limits = zip(*density.axes[1].values(), strict=True)
        medians = [_median(self.host_mass_function(low, high, masses)) for low, high in limits]
        return replace(density, name="log_mass", unit="", draws=np.stack(medians, axis=2))

    def median_lambda(self, lx_bins: ArrayLike = DOWNSIZING_EDGES) -> Estimate:
        """The median log λ of AGN between edges of log L_X, as [redshift, luminosity] (Fig. 17)."""
        density = self.space_density(lx_bins)
        limits = zip(*density.axes[1].values(), strict=True)
        nodes = np.arange(max(self.fine_edges[0], -7) + _STEP / 2, self.fine_edges[-1], _STEP)
        medians = [_median(self.lambda_function(low, high, nodes)) for low, high in limits]
        return replace(density, name="log_lambda", unit="", draws=np.stack(medians, axis=2))

    def mean_luminosity(self, log_mass: ArrayLike | None = None) -> Estimate:
        """The mean L_X of the AGN in all galaxies, as [redshift, mass] (Fig. 18)."""
        masses = self._masses(log_mass)
        weights = self._in_mass_bins(self._cell_integrals(masses, growth=False), masses)
        return self._integral("mean_lx", "erg / s", weights, {"log_mass": masses}, of="galaxy")

    def mean_growth_rate(self, log_mass: ArrayLike | None = None) -> Estimate:
        """The mean L_bol / (0.1 c²) of all galaxies, as [redshift, mass] (Fig. 19)."""
        masses = self._masses(log_mass)
        weights = self._in_mass_bins(self._cell_integrals(masses, growth=True), masses)
        return self._integral(
            "growth_rate", "solMass / yr", weights, {"log_mass": masses}, of="galaxy"
        )

    def mass_luminosity_density(
        self, log_mass: ArrayLike | None = None, log_lx: ArrayLike | None = None
    ) -> Estimate:
        """AGN per Mpc³ and dex of both M and L_X, as [redshift, mass, luminosity] (Fig. 20)."""
        masses = self._masses(log_mass)
        luminosities = np.arange(41.0, 46.01, 0.25) if log_lx is None else log_lx
        luminosities = np.atleast_1d(checked("log_lx", luminosities))
        log_lambda = self.assumptions.accretion_rate.log_lambda(luminosities[:, None], masses)
        inside = self._overlap(log_lambda - 1e-4, log_lambda + 1e-4) / 2e-4
        inside *= bolometric_slope(self.assumptions, luminosities)[:, None]
        psi = self.population.mean_mass_function(masses)
        weights = psi[:, None, None, None] * self._in_mass_bins(inside, masses)
        axes = {"log_mass": masses}, {"log_lx": luminosities}
        return self._integral("phi", "1 / (dex2 Mpc3)", weights.swapaxes(3, 4), *axes)

    def _masses(self, log_mass: ArrayLike | None) -> Floats:
        if log_mass is None:
            low, high = self.bins.mass_edges[[0, -1]]
            return np.arange(low + 0.05, min(high, 12.5), 0.1).round(6)
        masses, (low, high) = np.array(log_mass, float, ndmin=1), self.grid.mass_edges[[0, -1]]
        if masses.ndim != 1 or not ((masses >= low) & (masses <= high)).all():
            raise InputError(f"log_mass must be a list of values between {low:g} and {high:g}.")
        return masses

    def _in_mass_bins(self, weights: Floats, masses: Floats) -> Floats:
        """[cell, ..., mass] as [node of mass, cell, ..., mass]."""
        return np.array([weights * shares for shares in self._by_mass.of_masses(masses)])

    def _between(self, log_lx_min: float, log_lx_max: float, masses: Floats) -> Floats:
        _check_luminosities(log_lx_min, log_lx_max)
        rate = self.assumptions.accretion_rate
        low, high = (rate.log_lambda(np.clip(x, 20, 60), masses) for x in (log_lx_min, log_lx_max))
        return self._in_mass_bins(self._overlap(low, high), masses)

    def _overlap(self, low: Floats, high: Floats) -> Floats:
        """As [cell, ...]: the dex of each cell whose λ, for a median black hole, is in a range."""
        edges = self.fine_edges.reshape(-1, *[1] * low.ndim)
        scatter = self.assumptions.accretion_rate.scatter
        below = _ramp(edges - low, scatter) - _ramp(edges - high, scatter)
        return np.diff(below, axis=0).clip(min=0)

    def _cell_integrals(self, masses: Floats, growth: bool) -> Floats:
        """∫ L_X d log λ over each cell, or the same of the growth rate, as [cell, mass]."""
        rate, grid = self.assumptions.accretion_rate, self.population.grid
        nodes, weights = np.polynomial.legendre.leggauss(8)
        offsets, chances = np.polynomial.hermite_e.hermegauss(11 if rate.scatter else 1)
        log_lambda = grid.edges[:-1, None] + grid.widths[:, None] * (nodes + 1) / 2
        log_lx = rate.log_lx(log_lambda[..., None, None], masses + rate.scatter * offsets[:, None])
        values = rate.growth_rate(log_lx) if growth else 10**log_lx
        return np.einsum(
            "cnom,n,o,c->cm", values, weights, chances / chances.sum(), grid.widths / 2
        )


def _check_luminosities(low: float, high: float) -> None:
    if not np.less(*checked("log_lx", [low, high], "A limit")):
        raise InputError(f"The limits {low:g} and {high:g} must rise.")


def _ramp(x: Floats, scatter: float) -> Floats:
    """The mean of max(x + ε, 0) over a normal ε."""
    if not scatter:
        return np.maximum(x, 0)
    from scipy.special import ndtr

    t = (x / scatter).clip(-30, 30)
    return x * ndtr(t) + scatter * np.exp(-0.5 * t**2) / np.sqrt(2 * np.pi)


def _median(function: Estimate) -> Floats:
    """Of a density on evenly spaced nodes along its last axis, for each draw."""
    (nodes,) = function.axes[-1].values()
    cumulative = function.draws.cumsum(axis=-1)
    half = cumulative[..., -1:] / 2
    index = (cumulative < half).sum(axis=-1, keepdims=True)
    above, height = (np.take_along_axis(a, index, -1) for a in (cumulative, function.draws))
    with np.errstate(invalid="ignore"):
        return (nodes[index] + (nodes[1] - nodes[0]) * (0.5 - (above - half) / height))[..., 0]
