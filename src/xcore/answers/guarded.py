"""A fit that keeps its numbers to itself when it is no measurement."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from xcore.answers.fit import Fit
from xcore.arrays import Floats
from xcore.io.store import Stored


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GuardedFit(Fit):
    """Unless it is `usable`, its estimates and tables are NaN, and keep their status."""

    _checked: bool = True

    @property
    def withheld(self) -> bool:
        """Whether it gives NaN in place of numbers."""
        return self._checked and not self.usable

    def unchecked(self) -> Self:
        """The same fit, which gives its numbers whatever its `problems`. Do not quote them."""
        return replace(self, _checked=False)

    def _told(self, values: Floats) -> Floats:
        return np.full_like(values, np.nan) if self.withheld else values

    def to_stored(self, **replaced: Any) -> Stored:
        return super().to_stored(**{"_checked": None} | replaced)
