"""How many normal galaxies each catalogue holds: the amplitude of its term in G17 eqs. 3 and 8.

Some catalogues list every one, and most lists of AGN have been cleaned of them. So each survey's
term is multiplied by an amplitude, which is 1 for the published luminosity function. Its prior is
Gamma(½) with a mean of 1, tapered below 0.03: a fifth of it is below 0.1, and a sixth above 2.
The amplitude of the outliers has the same prior.
"""

import numpy as np

from xcore.inference.model import LogWeights
from xcore.inference.priors import Prior

_SHAPE = 0.5
_LN_FLOOR = np.log(0.03)  # below it the prior falls as a unit normal: a long tail mixes slowly


def galaxy_amplitudes(count: int) -> LogWeights:
    """This many amplitudes: a response's ``free`` ones."""
    one = Prior.flat(1, linear=_SHAPE, rate=_SHAPE) + Prior.soft_bounds(_LN_FLOOR, np.inf)
    values = one.density().ln_density(np.arange(0.0, 15.0, 0.1)[:, None] - 10)
    one = one.normalised([-10.0], values[0] - np.log(0.1) - np.logaddexp.reduce(values))
    return LogWeights(Prior.joining(Prior.flat(0, ln_constant=0.0), *[one] * count))
