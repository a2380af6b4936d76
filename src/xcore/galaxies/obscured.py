"""How a sample's AGN are shared among the classes of N_H, and how that is fitted or allowed for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.inference.model import Model, Split
from xcore.inference.posterior import Posterior
from xcore.inference.priors import Prior
from xcore.physics.components import Grid
from xcore.physics.gas import columns
from xcore.physics.gas.columns import THICK, TILT_WIDTHS
from xcore.response.counts.resolved import ResolvedApertures

_GALAXIES = 200  # evenly chosen by redshift and mass, over which the prior is averaged
_TILTS = 256
_ROUNDS = 12  # that match the observed distribution; more change a duty cycle by under 0.002 dex


@dataclass(frozen=True, eq=False)
class Obscuration:
    """The classes of `physics.gas.columns`, for each component of a mixture.

    Attributes
    ----------
    prior, design
        The prior's shares as [component, class], and `columns.tilt_design`, over the sample.
    tilts
        For each draw of the mixture. They are the prior's unless they were ``fitted``.
    """

    prior: Floats
    design: Floats
    tilts: Floats
    fitted: bool

    @classmethod
    def before(cls, apertures: ResolvedApertures, grid: Grid) -> Self:
        """With no draws yet. The tilts will be fitted if some galaxies have two separate bands."""
        absorption, (log_lx, z) = apertures.assumptions.absorption, typical(apertures, grid)
        prior = columns.by_class(absorption.shares(log_lx, z).mean(axis=0)).clip(min=1e-9)
        design = columns.tilt_design(log_lx, z).mean(axis=0)
        fitted = absorption.uncertainty > 0 and has_two_bands(apertures)
        return cls(prior, design, np.empty((0, len(TILT_WIDTHS))), fitted)

    def shares(self, draws: slice | np.ndarray = slice(None)) -> Floats:
        """As [draw, component, class]. The Compton-thin ones sum to 1."""
        return columns.tilted(self.prior, self.design, self.tilts[draws])

    def split(self, whole: Model, uncertainty: float) -> Split:
        """A model of all the AGN, divided into the `FITTED` classes."""
        shares = self.prior[:, :THICK].copy()
        shares[:, -1] += self.prior[:, THICK]
        design = uncertainty * TILT_WIDTHS[:-1, None, None] * self.design.swapaxes(0, 1)[:-1]
        return Split(whole, np.log(shares), design[..., :THICK])

    def after_split(
        self, model: Split, draws: Floats, uncertainty: float, rng: np.random.Generator
    ) -> tuple[Floats, Self]:
        """The weights of Compton-thin AGN, and this with its tilts, from draws of a `split`."""
        theta = model.theta(draws).reshape(len(draws), -1, THICK)
        theta[..., -1] /= 1 + self.prior[:, THICK] / self.prior[:, THICK - 1]
        unit = np.column_stack([draws[:, model.whole.prior.size :], rng.normal(size=len(draws))])
        return _with_sink(theta.sum(axis=2)), replace(self, tilts=uncertainty * TILT_WIDTHS * unit)

    def after_averaging(
        self, theta: Floats, apertures: ResolvedApertures, grid: Grid, rng: np.random.Generator
    ) -> tuple[Floats, Self]:
        """Likewise, from draws of all the AGN under the prior's own shares.

        One band measures the distribution of absorbed values, and says nothing of N_H. So each
        draw takes tilts from their prior, and moves so that this distribution stays as it is.
        """
        tilts = apertures.assumptions.absorption.uncertainty * columns.drawn_tilts(_TILTS, rng)
        shares = columns.tilted(self.prior, self.design, np.vstack([0 * tilts[:1], tilts]))
        shares /= shares.sum(axis=2, keepdims=True)
        assumed, mean = apertures.assumptions, theta.mean(axis=0).clip(min=1e-30)
        log_lx, z = (each[::10] for each in typical(apertures, grid))
        logs = np.mean([assumed.absorption.log_transmissions(s, z) for s in assumed.spectra], 0)
        moved = same_when_dimmed(mean, shares, dimming(assumed, grid, log_lx, z, logs))
        chosen = rng.permutation(np.arange(len(theta)) % _TILTS)
        theta = rescaled(theta, (moved[1:] / mean)[chosen]) * (1 - shares[1:, :, THICK])[chosen]
        return _with_sink(theta), replace(self, tilts=tilts[chosen])


class Absorbed(Model):
    """A user's model of the Compton-thin AGN, with θ flattened from [component, class].

    Unless the ``tilts`` are given, they are further parameters with these ``widths``.
    """

    def __init__(
        self, thin: Model, shares: Obscuration, widths: Floats, tilts: Floats | None = None
    ) -> None:
        self.thin, self.shares, self.widths, self.tilts = thin, shares, widths, tilts
        self.prior, self.start, self.searches = thin.prior, thin.start, thin.searches
        if tilts is None:
            self.prior = Prior.joining(thin.prior, Prior.normal(0 * widths, 1.0))
            self.start = self.prior.parameters(np.append(thin.first_point(), 0 * widths))

    def divided(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The user's parameters, and the tilts."""
        own, unit = np.split(parameters, [self.thin.prior.size], axis=1)
        return own, self.widths * unit if self.tilts is None else np.tile(self.tilts, (len(own), 1))

    def theta(self, parameters: Floats) -> Floats:
        own, tilts = self.divided(parameters)
        shares = replace(self.shares, tilts=tilts).shares()
        return by_class(self.thin.theta(own), shares).reshape(len(own), -1)


def by_class(thin: Floats, shares: Floats) -> Floats:
    """The weights of all AGN as [draw, component, class]. The thick ones leave the lowest."""
    theta = thin[..., None] * shares
    rest = (thin[:, 0] - theta[:, 1:, THICK].sum(axis=1)).clip(min=1e-12)
    theta[:, 0] = shares[:, 0] * (rest / shares[:, 0].sum(axis=1))[:, None]
    return theta / theta.sum(axis=(1, 2), keepdims=True)


def sample_absorbed(
    sample: Callable[[Model], Posterior],
    thin: Model,
    prior: Obscuration,
    uncertainty: float,
    rng: np.random.Generator,
) -> tuple[Posterior, Obscuration]:
    """A user's model, and the tilts of its draws.

    With one band its form would seem to measure N_H. So fits at a few fixed tilts, which have
    their prior's mean and covariance, are pooled instead.
    """
    fixed: list[Floats | None] = [None]
    if not prior.fitted:
        fixed = list(uncertainty * columns.drawn_tilts(2 * len(TILT_WIDTHS), rng))
    models = [Absorbed(thin, prior, uncertainty * TILT_WIDTHS, each) for each in fixed]
    runs = [sample(model) for model in models[: None if uncertainty else 1]]
    kept = min(len(run.draws) for run in runs)
    parts = [model.divided(run.draws[:kept]) for model, run in zip(models, runs, strict=False)]
    draws, tilts = map(np.vstack, zip(*parts, strict=True))
    worst = min((run.diagnostics for run in runs), key=lambda each: (each.converged, each.ess))
    if len(runs) > 1:
        ln_evidence = float(np.mean([run.diagnostics.ln_evidence for run in runs]))
        worst = replace(worst, ln_evidence=ln_evidence, chains=1)
        rows = rng.permutation(len(draws))[: 4 * kept]
        draws, tilts = draws[rows], tilts[rows]
    return Posterior(draws, worst), replace(prior, tilts=tilts)


def rescaled(theta: Floats, factors: Floats) -> Floats:
    """Draws of the weights times these, and still summing to 1.

    The fainter half of the galaxies, which the counts do not place, make up the difference.
    """
    mean, theta = theta.mean(axis=0), theta * factors
    faint = theta * (mean.cumsum() - mean < 0.5)
    scale = (1 - theta.sum(axis=1, keepdims=True)) / faint.sum(axis=1, keepdims=True)
    theta += faint * scale.clip(min=-0.99)
    return theta / theta.sum(axis=1, keepdims=True)


def _with_sink(thin: Floats) -> Floats:
    """The lowest component, which holds the galaxies with no AGN to see, takes the thick ones."""
    thin[:, 0] = 1 - thin[:, 1:].sum(axis=1)
    return thin.clip(min=0)


def has_two_bands(apertures: ResolvedApertures) -> bool:
    """Whether some galaxy was observed in two that do not overlap."""
    if apertures.observations is None:
        return False
    low, high = np.array([spectrum.band for spectrum in apertures.assumptions.spectra]).T
    seen = apertures.observations[..., 3] > 0
    return bool((np.where(seen, low, 0).max(axis=1) >= np.where(seen, high, 1e3).min(axis=1)).any())


def typical(apertures: ResolvedApertures, grid: Grid) -> tuple[Floats, Floats]:
    """log L_X as [galaxy, component] and z as [galaxy, 1], of a few that stand for them all."""
    z, log_mass = np.asarray(apertures.z), np.asarray(apertures.log_mass)
    stride = 1 + len(z) // (50 * _GALAXIES)
    order = stride * np.lexsort((z[::stride], log_mass[::stride]))
    rows = order[((np.arange(_GALAXIES) + 0.5) * len(order) / _GALAXIES).astype(int)]
    log_mass = log_mass[rows, None] + np.asarray(apertures.log_lx_offset)[rows, None]
    return apertures.rate.log_lx(grid.log_peaks - grid.skew, log_mass), z[rows, None]


def same_when_dimmed(theta: Floats, shares: Floats, chances: Floats) -> Floats:
    """For each row of ``shares``, the weights that look as ``theta`` does under the first row.

    ``chances`` is a `dimming`, or one for each row.
    """
    moved = np.tile(theta, (len(shares), 1))
    for _ in range(_ROUNDS):
        seen = (moved[..., None] * shares).reshape(*chances.shape[:-2], -1, chances.shape[-2])
        seen = (seen @ chances).reshape(moved.shape)
        moved *= seen[0] / seen
    return moved


def dimming(assumed: Assumptions, grid: Grid, log_lx: Floats, z: Floats, logs: Floats) -> Floats:
    """The chance that an AGN of each component and class looks like each component.

    It is the mean over some galaxies, as `typical` gives them, with these log transmissions. Those
    are taken relative to the clearest AGN's.
    """
    size, rate = len(grid.log_scales), assumed.accretion_rate
    logs = logs - logs[..., :1]
    steps = rate.log_bolometric(log_lx[..., None] + logs)
    steps -= rate.log_bolometric(log_lx)[..., None]
    place = np.interp(grid.log_scales[:, None] + steps, grid.log_scales, np.arange(size))
    place = place.clip(max=size - 1 - 1e-9)
    shares = assumed.absorption.shares(log_lx, z) + 1e-12
    rows = np.arange(size)[:, None] * (THICK + 1) + columns.CLASSES
    cells, cell_count = (rows * size + place.astype(int)).ravel(), size * size * (THICK + 1)
    chances = np.bincount(cells, (shares * (1 - place % 1)).ravel(), cell_count)
    chances += np.bincount(cells + 1, (shares * (place % 1)).ravel(), cell_count)
    chances = chances.reshape(-1, size)
    return chances / chances.sum(axis=1, keepdims=True)
