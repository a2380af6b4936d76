"""A sequence with a free level in each bin, and one trend within them all."""

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.inference.priors import Prior
from xcore.models.locus import Columns, Locus, Rows, Variables
from xcore.physics.relations import LX_SFR_A17, MAIN_SEQUENCE_A17

# How far the slopes within a bin may be from A17's: the counts decide them in a wide bin, and they
# do not matter in a narrow one.
_SLOPE_WIDTHS = {"log_mass": 0.5, "z": 2.0, "log_sfr": 0.5}
_LEVEL_WIDTH = 2.0  # dex about the first guess


class Levels(Locus):
    """The parameters are log L_X at each bin's ``pivots``, then changes to the slopes of the trend.

    That is A17's Model 5 if the ``variables`` have an SFR, and else its eq. 3.
    """

    name = "the trend within the bins"

    def __init__(self, variables: Variables, bins: Integers, guesses: Floats) -> None:
        self.bins = bins
        self._trend = LX_SFR_A17[5] if "log_sfr" in variables.means else MAIN_SEQUENCE_A17
        self.pivots: Columns = {
            name: np.array([np.median(column[bins == index]) for index in range(len(guesses))])
            for name, column in variables.means.items()
        }
        self.variables = Variables(variables.means | {"bin": bins}, variables.spreads)
        widths = [_SLOPE_WIDTHS[name] for name in self._trend.inputs]
        self.start = np.pad(guesses, (0, len(widths)))
        self.prior = Prior.normal(self.start, [_LEVEL_WIDTH] * len(guesses) + widths)

    def value(self, parameters: Floats, columns: Columns) -> Floats:
        bins, offsets = columns["bin"], self._offsets(columns)
        trend = self._trend(**columns) - self._trend(**self.pivots)[bins]
        return parameters[bins] + trend[:, None] + offsets @ parameters[-offsets.shape[1] :]

    def slopes(self, values: Floats, rows: Rows) -> tuple[Floats, Floats]:
        if self.variables.spreads:
            return super().slopes(values, rows)
        columns = self.variables[rows].means
        levels = columns["bin"][:, None] == np.arange(len(self.pivots["z"]))
        return np.hstack([levels, self._offsets(columns)]), np.zeros((1, len(values)))

    def _offsets(self, columns: Columns) -> Floats:
        pivots = {name: pivot[columns["bin"]] for name, pivot in self.pivots.items()}
        offsets = {name: columns[name] - pivot for name, pivot in pivots.items()}
        offsets["z"] = np.log10((1 + columns["z"]) / (1 + pivots["z"]))
        return np.column_stack([offsets[name] for name in self._trend.inputs])
