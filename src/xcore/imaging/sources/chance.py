"""What a table of matches records, so that one more galaxy can be matched as the others were."""

import re
from typing import NamedTuple, Self

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.imaging.sources.footprint import SEARCH
from xcore.io.tables import Columns, read_table

_NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"
_WEIGHTS = re.compile(rf"(?:{_NUMBER}:{_NUMBER},)*{_NUMBER}")


def read_magnitudes(catalog: Columns, magnitude: str | None) -> Floats:
    """Each galaxy's magnitude, NaN for those that have none."""
    if magnitude is None:
        return np.full(len(catalog), np.nan)
    catalog = read_table(catalog, columns={magnitude: magnitude})  # so that m_I is not M_I
    values = catalog.numbers(magnitude)
    known = np.isfinite(values) & ~((values >= 99) & (values < 100))  # 99 means undetected
    if not known.any():
        catalog.refuse(magnitude, ~known, "is blank", "Name a column that holds magnitudes.")
    return np.where(known, values, np.nan)


def weight_keywords(magnitude: str | None, nodes: Floats, weights: Floats) -> dict[str, str]:
    """Metadata for Q q(m) / n(m) at these magnitudes, and last for a galaxy that has none."""
    steps = "".join(f"{m:.5g}:{weight:.3g}," for m, weight in zip(nodes, weights, strict=False))
    return {"LRWEIGHT": f"{steps}{weights[-1]:.3g}"} | ({"LRMAG": magnitude} if magnitude else {})


class ChanceMatch(NamedTuple):
    """Each source's error ``sigma``, and the likelihood ratio that a new counterpart must
    ``beat``; and each galaxy's ``weight``, which is its ratio over f(r)."""

    sigma: Floats
    beat: Floats
    weight: Floats

    @classmethod
    def read(cls, matches: Columns, catalog: Columns) -> Self | None:
        """None unless `match_sources` made the table, with magnitudes that the catalogue has."""
        text, magnitude = str(matches.meta("lrweight")), matches.meta("lrmag")
        recorded = _WEIGHTS.fullmatch(text) and matches.meta("lrthresh") is not None
        if not (recorded and "match_err" in matches and "likelihood_ratio" in matches):
            return None
        if magnitude and not (str(magnitude) in catalog.names or str(magnitude) in catalog):
            return None
        numbers = np.array(re.split("[:,]", text), float)
        values = read_magnitudes(catalog, magnitude and str(magnitude))
        weight = np.full(len(catalog), numbers[-1])
        if len(numbers) > 1:
            known = np.isfinite(values)
            weight[known] = np.interp(values[known], numbers[:-1:2], numbers[1::2])
        beat = np.fmax(matches.numbers("likelihood_ratio"), float(matches.meta("lrthresh")))
        return cls(matches.numbers("match_err", "arcsec"), beat, weight)

    def reach(self, sources: Integers, weight: Floats | float) -> Floats:
        """Arcsec within which a galaxy of this ``weight`` would become the counterpart."""
        sigma = self.sigma[sources]
        margin = weight / (2 * np.pi * sigma**2 * np.maximum(self.beat[sources], 1e-300))
        return sigma * np.minimum(np.sqrt(2 * np.log(np.fmax(margin, 1))), SEARCH)
