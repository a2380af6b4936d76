"""What every fit to surveys has: its census, and the warnings that follow from it."""

from dataclasses import dataclass
from typing import Any

from xcore.agn.census import census_warnings
from xcore.agn.cuts import cut_warnings
from xcore.answers.fit import Fit
from xcore.physics.cells import CellGrid


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SurveyFit(Fit):
    """A posterior from the detected sources of some surveys.

    Attributes
    ----------
    census
        For each survey: its sources of each kind, the number that the fit expects, and the 90 %
        interval of its normal galaxies' amplitude.
    """

    census: list[dict[str, Any]]

    def _warnings(self, bins: CellGrid, unconverged: str) -> list[str]:
        found = census_warnings(self.census) + cut_warnings(self.census, bins, self.assumptions)
        if not self.converged:
            found.append(f"The sampler did not converge ({self.diagnostics}). {unconverged}")
        return found
