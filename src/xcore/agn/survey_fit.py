"""What every fit to surveys has: its sampler's record, its census and its assumptions."""

from dataclasses import asdict, dataclass
from typing import Any

from xcore.agn.census import census_warnings
from xcore.agn.cuts import cut_warnings
from xcore.arrays import Floats
from xcore.data.assumptions import Assumptions
from xcore.inference.posterior import Diagnostics, Sampled
from xcore.io.result import Result
from xcore.io.store import Stored
from xcore.physics.cells import CellGrid


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SurveyFit(Sampled, Result):
    """Equally weighted ``draws`` of a posterior, along their first axis.

    Attributes
    ----------
    census
        For each survey: its sources of each kind, the number that the fit expects, and the 90 %
        interval of its normal galaxies' amplitude.
    """

    draws: Floats
    diagnostics: Diagnostics
    census: list[dict[str, Any]]
    assumptions: Assumptions

    def _warnings(self, bins: CellGrid, unconverged: str) -> list[str]:
        found = census_warnings(self.census) + cut_warnings(self.census, bins, self.assumptions)
        if not self.converged:
            found.append(f"The sampler did not converge ({self.diagnostics}). {unconverged}")
        return found

    def _stored(self, kind: str, settings: dict[str, Any], *arrays: str) -> Stored:
        """With a subclass's own ``settings``, and its fields that are ``arrays``."""
        shared = {
            "diagnostics": asdict(self.diagnostics),
            "census": self.census,
            "assumptions": self.assumptions.to_settings(),
        }
        return Stored(kind, settings | shared, {n: getattr(self, n) for n in ("draws", *arrays)})

    @staticmethod
    def _fields(stored: Stored) -> dict[str, Any]:
        fields: dict[str, Any] = {**stored.settings, **stored.arrays}
        fields["diagnostics"] = Diagnostics(**fields["diagnostics"])
        fields["assumptions"] = Assumptions.from_settings(fields["assumptions"])
        return fields
