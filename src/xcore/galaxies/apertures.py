"""What the X-rays say of each galaxy, and the weights w_ij that follow (A17 eq. 21)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from xcore import _kernels
from xcore.arrays import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Apertures:
    """Counts in one aperture per galaxy. All fields are float64 arrays of one length.

    Attributes
    ----------
    counts
        Total counts N.
    background
        Expected background counts b. For a measured one, the posterior mean (C + ½) / r.
    background_ratio
        r, the background region's area × exposure over the aperture's; infinite where b is known.
    gain
        k, the expected source counts per unit luminosity (A17 eq. 12).
    """

    counts: Floats
    background: Floats
    background_ratio: Floats
    gain: Floats

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})

    def ln_weights(self, scales: ArrayLike, alpha: float = 3.0, depth: float = np.inf) -> Floats:
        """ln w_ij of A17 eq. 21: the probability of N_i under a Gamma component of scale L_j.

        A measured background is marginalised over with Jeffreys' prior. Weights more than
        ``depth`` below their row's largest may be underestimated, which is faster.
        """
        growth = 1 / (1 + self.background_ratio)
        first = self.background * (1 - growth)
        columns = (self.counts, first, growth, self.gain, scales)
        counts, first, growth, gain, grid = (np.ascontiguousarray(c, dtype=float) for c in columns)
        out = np.empty((len(self), len(grid)))
        _kernels.gamma_poisson(counts, first, growth, gain, grid, alpha, depth, out)
        return out
