"""What an unbinned fit keeps of its galaxies, to be drawn without them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from xcore.arrays import Floats
from xcore.galaxies.stacking import detected, detected_luminosities
from xcore.io.store import Stored
from xcore.physics.relations import Relation
from xcore.response.counts.apertures import Apertures

_MOST_POINTS = 8000


@dataclass(frozen=True, eq=False)
class Overview:
    """Rows of ``abscissa``, z and log L_X: the relation at some galaxies, and some detections.

    ``held`` has the median of each of the relation's other columns.
    """

    abscissa: str
    fitted: Floats
    detections: Floats
    held: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, apertures: Apertures, columns: dict[str, Floats], relation: Relation) -> Self:
        names = (name for name in relation.inputs if name not in ("log_mass", "z"))
        name = "log_sfr" if "log_sfr" in relation.inputs else next(names, "log_mass")
        place = np.array([columns[name], columns["z"]])
        fitted = np.vstack([place, relation(**columns)])
        sources = np.vstack([place[:, detected(apertures)], detected_luminosities(apertures)])
        others = (each for each in relation.inputs if each not in (name, "z"))
        held = {each: round(float(np.median(columns[each])), 2) for each in others}
        return cls(name, _some(fitted), _some(sources), held)

    def to_stored(self) -> Stored:
        points = np.hstack([self.fitted, self.detections])
        settings = {"abscissa": self.abscissa, "fitted": self.fitted.shape[1], "held": self.held}
        return Stored("overview", settings, {"points": points})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        fitted, detections = np.hsplit(stored.arrays["points"], [stored.settings["fitted"]])
        return cls(stored.settings["abscissa"], fitted, detections, stored.settings.get("held", {}))


def _some(points: Floats) -> Floats:
    return points[:, :: 1 + points.shape[1] // _MOST_POINTS].astype(np.float32)
