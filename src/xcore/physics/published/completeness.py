"""Stellar-mass completeness."""

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats


def ultravista_mass_limit(z: ArrayLike) -> Floats:
    """log M above which UltraVISTA is 95 % complete (Muzzin et al. 2013), for a Chabrier IMF.

    A fit to the survey's table, which covers 0.2 ≤ z ≤ 4. A17 lower it by 1 dex for CANDELS.
    """
    z = np.minimum(z, 3.5433)
    return 8.030692 + 1.670927 * z - 0.2357855 * z**2 - 0.04
