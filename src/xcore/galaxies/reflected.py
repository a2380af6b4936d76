"""How a fitted distribution of λ depends on the strength of reflection, which is not fitted.

A fit is made at the assumed strength. Each draw then takes a strength of its own, and moves so that
the counts stay as they are. Two bands cannot count Compton-thick AGN either, whose light is mostly
reflected, so the draws of such a fit follow that tilt in the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.galaxies.obscured import Obscuration, dimming, rescaled, same_when_dimmed, typical
from xcore.physics.components import Grid
from xcore.physics.gas import columns
from xcore.physics.gas.columns import OBSCURED, TILT_WIDTHS, TILTS
from xcore.physics.gas.obscuration import PROBE
from xcore.physics.spectrum import Spectrum
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.resolved import ResolvedApertures

# Typical log λ: of the AGN whose hardness is measured, and of those that make up the mean λ.
_MEASURED, _GROWING = -1.5, -0.5
_FAVOUR = 0.4  # they are seen in proportion to this power of their counts
# Of arcsin √(hard share), whose error for 25 counts is 0.1 whatever the hardness.
_ANGLES, _ANGLE_ERROR = np.linspace(-0.2, 1.8, 30), 0.1
_SOURCES = 300  # with such a hardness, against which the tilts' prior weighs
# A component that the dimmed brighter ones outnumber would need any change. Its prior resists that.
_STEEPEST = 0.7
_SIGNS = np.array([0, PROBE, -PROBE])


@dataclass(frozen=True, eq=False)
class Sightlines:
    """A few galaxies that stand for a sample, as `obscured.typical` gives them.

    ``draws`` are those of the tilts of their N_H.
    """

    assumed: Assumptions
    spectra: Sequence[Spectrum]
    grid: Grid
    log_lx: Floats
    z: Floats
    draws: Floats

    @classmethod
    def of(cls, apertures: ResolvedApertures, grid: Grid, shares: Obscuration) -> Self:
        log_lx, z = (each[5::10] for each in typical(apertures, grid))
        assumed = apertures.assumptions
        return cls(assumed, assumed.spectra, grid, log_lx, z, shares.tilts)

    def slopes(self, thin: Floats, steps: Floats) -> Floats:
        """The change of ln ``thin`` weights for each of some ``steps`` of the tilts.

        The last step comes with a standard deviation more of reflection.
        """
        probes = self.tilts + PROBE * np.vstack([0 * steps[0], steps, -steps])
        shares = columns.by_class(self.shares(probes).mean(axis=1))
        logs = [self._logs[sigmas].mean(axis=0) for sigmas in _SIGNS]
        chances = np.array([dimming(self.assumed, self.grid, self.log_lx, self.z, x) for x in logs])
        which = np.zeros(len(probes), int)
        which[[len(steps), -1]] = 1, 2
        up, down = np.split(np.log(same_when_dimmed(thin, shares, chances[which]))[1:, 1:], 2)
        # What brightens the clearest AGN slides the whole distribution.
        gain = self._in_rate((logs[1] - logs[2])[..., 0])[1:]
        up[-1] += gain * np.gradient(np.log(thin[1:]), self.grid.log_scales[1:])
        return np.pad((up - down) / (2 * PROBE), ((0, 0), (1, 0))).clip(-_STEEPEST, _STEEPEST)

    def mean_slope(self, step: Floats) -> float:
        """That of the ln mean λ, for this step and one of reflection. The counts stay the same."""
        up, down = (
            np.vecdot(
                self.shares(self.tilts[None] + sign * step)[0], 10 ** self._logs[sign].mean(axis=0)
            )
            for sign in _SIGNS[1:]
        )
        return float(
            np.log(10) * self._in_rate(np.log10(down / up))[self._at(_GROWING)] / (2 * PROBE)
        )

    def pulls(self, gains: Floats, free: Sequence[str]) -> Floats:
        """Steps of the tilts, for a standard deviation more of thick AGN and then of reflection.

        The ``free`` tilts move so that the AGN's hardness stays as it is. ``gains`` is each
        spectrum's share of the counts.
        """
        axes = np.diag(self.widths)[[TILTS.index(name) for name in (*free, "thick")]]
        axes = np.vstack([axes, 0 * axes[0]])
        tilts = self.tilts + PROBE * np.vstack([0 * axes[0], axes, -axes])
        sigmas = np.zeros(len(tilts))
        sigmas[[len(axes), -1]] = PROBE, -PROBE
        found = self._hardness(tilts, sigmas, gains).reshape(len(tilts), -1)
        scores = np.subtract(*np.split(found[1:], 2)) / (2 * PROBE)
        fisher = _SOURCES * scores / found[0] @ scores.T / len(self.z)
        moves = np.linalg.solve(fisher[:-2, :-2] + np.eye(len(free)), fisher[:-2, -2:])
        return axes[-2:] - self._measured * moves.T @ axes[:-2]

    @property
    def widths(self) -> Floats:
        """Of the tilts' prior."""
        return self.assumed.absorption.uncertainty * TILT_WIDTHS

    @cached_property
    def tilts(self) -> Floats:
        return self.draws.mean(axis=0)

    @property
    def _measured(self) -> float:
        """How far the counts, and not the prior, set the odds of obscuration."""
        design = columns.tilt_design(self.log_lx[:, self._at(_MEASURED)], self.z[:, 0])
        odds = (design[..., OBSCURED].mean(axis=2) - design[..., :2].mean(axis=2)).mean(axis=0)
        prior = np.sum((self.widths * odds) ** 2)
        return float(max(1 - (self.draws @ odds).var() / prior, 0.0))

    def _at(self, log_lambda: float) -> int:
        return int(np.abs(self.grid.log_peaks - log_lambda).argmin())

    @cached_property
    def _logs(self) -> dict[float, Floats]:
        """log transmissions as [spectrum, galaxy, 1, node], at each probe of reflection."""
        logs = self.assumed.absorption.log_transmissions
        return {x: np.array([logs(s, self.z, x) for s in self.spectra]) for x in _SIGNS}

    def _in_rate(self, dex: Floats) -> Floats:
        """A change of log L_X as one of log λ, for each component."""
        log_bolometric = self.assumed.accretion_rate.log_bolometric
        return (log_bolometric(self.log_lx + dex) - log_bolometric(self.log_lx)).mean(axis=0)

    def shares(self, tilts: Floats, components: slice | list[int] = slice(None)) -> Floats:
        """As [row of tilts, galaxy, component, node]."""
        log_lx = self.log_lx[:, components]
        shares = self.assumed.absorption.shares(log_lx, self.z) + 1e-12
        prior = columns.by_class(shares)
        moved = columns.tilted(prior, columns.tilt_design(log_lx, self.z), tilts)
        return shares * (moved / prior)[..., columns.CLASSES]

    def _hardness(self, tilts: Floats, sigmas: Floats, gains: Floats) -> Floats:
        """The distribution of the measured hardness, as [row of tilts, galaxy, angle]."""
        lows = np.array([spectrum.band[0] for spectrum in self.spectra])
        counts = 10 ** np.stack([self._logs[each][:, :, 0] for each in sigmas], axis=-1)
        total, hard = (counts.T @ each for each in (gains, gains * (lows == lows.max())))
        angles = np.arcsin(np.sqrt(hard / total)).mT
        shares = self.shares(tilts, [self._at(_MEASURED)])[:, :, 0]
        blur = np.exp(-0.5 * ((angles[..., None] - _ANGLES) / _ANGLE_ERROR) ** 2) + 1e-3
        found = np.vecmat(shares * total.mT**_FAVOUR, blur)
        return found / found.sum(axis=2, keepdims=True)


@dataclass(frozen=True, eq=False)
class Reflection:
    """Each draw's ``sigmas`` of reflection, and what one of them does.

    It adds ``slopes`` to the ln weights, a ``pull`` to the tilts, and ``mean_slope`` to ln mean λ.
    """

    sigmas: Floats
    slopes: Floats
    pull: Floats
    mean_slope: Floats

    @property
    def changes(self) -> Floats:
        """Of each draw's ln weights."""
        return np.outer(self.sigmas, self.slopes)

    def applied(self, weights: Floats, shares: Obscuration) -> tuple[Floats, Obscuration]:
        """The draws of the weights and of the tilts, each at its own strength."""
        tilts = shares.tilts + np.outer(self.sigmas, self.pull)
        return rescaled(weights, np.exp(self.changes)), replace(shares, tilts=tilts)

    def undone(self, weights: Floats, shares: Obscuration) -> tuple[Floats, Obscuration]:
        """The inverse of `applied`."""
        return replace(self, sigmas=-self.sigmas).applied(weights, shares)


def band_gains(apertures: Apertures) -> Floats:
    """Each spectrum's share of a typical galaxy's counts."""
    return apertures.by_observation()[:: 1 + len(apertures) // 2000, :, 3].mean(axis=0)


def unmeasured(
    weights: Floats,
    shares: Obscuration,
    apertures: ResolvedApertures,
    grid: Grid,
    thick_is_fitted: bool,
    rng: np.random.Generator,
) -> tuple[Floats, Obscuration, Reflection]:
    """The draws after following their thick tilts, unless they do already; and their reflection."""
    sightlines, pulls = Sightlines.of(apertures, grid, shares), np.zeros((2, len(TILTS)))
    if shares.fitted:
        pulls = sightlines.pulls(band_gains(apertures), ("obscured", "mild", "heavy"))
    slopes = sightlines.slopes(weights.mean(axis=0).clip(min=1e-30), pulls)
    if shares.fitted and not thick_is_fitted:
        units = shares.tilts[:, -1:] / sightlines.widths[-1]
        weights = rescaled(weights, np.exp(units * slopes[0]))
        shares = replace(shares, tilts=shares.tilts + units * np.append(pulls[0, :-1], 0))
    sigmas, mean_slope = columns.even_normals(len(weights), rng), sightlines.mean_slope(pulls[1])
    return weights, shares, Reflection(sigmas, slopes[1], pulls[1], np.array([mean_slope]))
