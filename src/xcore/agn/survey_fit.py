"""What every fit to surveys has: its census, and the warnings that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.agn.census import census_notes, census_warnings
from xcore.agn.cuts import cut_warnings
from xcore.answers.estimate import Estimate
from xcore.answers.fit import Fit
from xcore.answers.status import Doubt
from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.physics.cells import CellGrid
from xcore.physics.gas.columns import OBSCURED, TILT_WIDTHS, by_class, tilt_design, tilted
from xcore.physics.quantities import checked

_FEWEST, _NEAR = 5, (0.15, 0.4)  # sources, within this much of ln(1 + z) and of log L_X


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SurveyFit(Fit):
    """A posterior from the detected sources of some surveys.

    Attributes
    ----------
    census
        For each survey: its sources of each kind, the number that the fit expects, the 90 %
        interval of its normal galaxies' amplitude, and the rows of its ``outliers``.
    tilts
        With absorption: how each draw's shares of N_H differ from the prior's, as [draw, tilt].
    reflections
        Each draw's reflection, in the standard deviations that `Absorption.reflection_at` takes.
    two_band_sources : ndarray, shape (2, sources), or None
        The z and observed log L_X of the sources whose second band measured the tilts.
    """

    census: list[dict[str, Any]]
    tilts: Floats | None = None
    reflections: Floats | None = None
    two_band_sources: Floats | None = None

    @property
    def tilts_fitted(self) -> bool:
        """Whether a second band measured the shares of N_H."""
        return self.two_band_sources is not None

    @property
    def statement(self) -> str:
        """What its numbers assume of absorption, for whoever quotes them."""
        count = 0 if self.two_band_sources is None else self.two_band_sources.shape[1]
        fitted = f" They were fitted to {count:,} sources that have two bands."
        return self.assumptions.absorption.statement() + fitted * self.tilts_fitted

    @property
    def notes(self) -> list[str]:
        """The sources that it set aside: under an area curve, in an overlap, or as outliers."""
        return census_notes(self.census)

    @property
    def outliers(self) -> Table:
        """The ``survey`` and ``row`` of each source that is more likely wrong than right."""
        rows = [(each["survey"], row) for each in self.census for row in each.get("outliers", ())]
        return Table(rows=rows or None, names=["survey", "row"], dtype=[str, int])

    def obscured_fraction(self, log_lx: ArrayLike, z: ArrayLike) -> Estimate:
        """The share of Compton-thin AGN that have log N_H above 22, as [redshift, luminosity].

        Two bands measure it. It is ``unconstrained`` where it is mostly the prior's, and
        ``extrapolated`` where few of their sources lie.
        """
        log_lx, z = np.atleast_1d(checked("log_lx", log_lx), checked("z", z))
        draws = self._shares(log_lx, z[:, None])[..., OBSCURED].sum(axis=-1)
        odds = np.log(draws.clip(1e-9)) - np.log((1 - draws).clip(1e-9))
        width = self.assumptions.absorption.uncertainty * TILT_WIDTHS[0]
        doubts = (
            *self.doubts,
            Doubt("unconstrained", "one band cannot measure N_H", not self.tilts_fitted),
            Doubt(
                "extrapolated",
                "few sources with two bands lie there",
                self._near(log_lx, z) < _FEWEST,
            ),
            Doubt("unconstrained", "its prior sets it", odds.std(axis=0) > 0.8 * width),
        )
        return Estimate("obscured", "", ({"z": z}, {"log_lx": log_lx}), draws, doubts)

    def _near(self, log_lx: Floats, z: Floats) -> Floats:
        """The number of sources with two bands about each point, as [redshift, luminosity]."""
        theirs = np.empty((2, 0)) if self.two_band_sources is None else self.two_band_sources
        by_z = np.abs(np.log1p(theirs[0]) - np.log1p(z)[:, None]) < _NEAR[0]
        return by_z.astype(float) @ (np.abs(theirs[1, :, None] - log_lx) < _NEAR[1])

    def _shares(self, log_lx: Floats, z: Floats, draws: slice = slice(None)) -> Floats:
        """Of the classes of N_H, as [draw, ..., class]. The Compton-thin ones sum to 1."""
        if self.tilts is None:
            raise InputError("This fit assumed no absorption. Fit again without absorption='none'.")
        prior = by_class(self.assumptions.absorption.shares(log_lx, z))
        return tilted(prior, tilt_design(log_lx, z), self.tilts[draws])

    def _absorption(self) -> dict[str, Any]:
        """As tables record it."""
        recorded = self.assumptions.absorption.recorded()
        if self.tilts is not None:
            recorded["arf"] = ", ".join(row["arf"] for row in self.census)
            recorded["n_h_shares"] = "fitted to two bands" if self.tilts_fitted else "the prior's"
        return recorded

    def _warnings(self, bins: CellGrid, unconverged: str) -> list[str]:
        found = census_warnings(self.census) + cut_warnings(self.census, bins, self.assumptions)
        if not self.converged:
            found.append(f"The sampler did not converge ({self.diagnostics}). {unconverged}")
        return found
