"""The absorbing columns N_H that AGN are averaged over, and how sure their shares are."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from xcore.arrays import Floats

#: log N_H between the classes: clear, mildly, moderately and heavily absorbed, and Compton-thick.
CLASS_EDGES = np.array([20.0, 21.0, 22.0, 23.0, 24.0, 26.0])
OBSCURED, THICK = slice(2, 4), 4
#: Between the nodes, which are closest where hardness changes fastest.
EDGES = np.r_[20:21:0.5, 21:22:0.25, np.linspace(22, 24, 13), 24.25, 24.6, 26.0]
LOG_NH = (EDGES[1:] + EDGES[:-1]) / 2
CLASSES = np.searchsorted(CLASS_EDGES, LOG_NH) - 1

#: Ways in which the true shares may differ from the prior's, as shifts of ln odds.
TILTS = ("obscured", "mild", "heavy", "luminosity", "redshift", "thick")
#: Their standard deviations, from the spread of Ueda+14, Aird+15 and Buchner+15. The fourth is per
#: dex of luminosity, and the fifth per unit of ln(1 + z).
TILT_WIDTHS = np.array([0.6, 0.6, 0.6, 0.3, 0.5, 0.7])
_ACTS_ON = np.array(
    [
        [0, 0, 1, 1, 1],
        [-0.5, 0.5, 0, 0, 0],
        [0, 0, -0.5, 0.5, 0],
        [0, 0, 1, 1, 1],
        [0, 0, 1, 1, 1],
        [0, 0, 0, 0, 1],
    ]
)


def ueda14(log_lx: ArrayLike, z: ArrayLike) -> Floats:
    """The shares of Ueda et al. (2014) as [..., node]. The Compton-thin ones sum to 1."""
    level = 0.43 * (1 + np.minimum(z, 2.0)) ** 0.48
    obscured = np.clip(level - 0.24 * np.subtract(log_lx, 43.75), 0.2, 0.84)
    moderate = obscured / 2.7
    # As many are mildly absorbed as moderately, until that would leave fewer that are clear.
    mild = np.where(obscured < 2.7 / 4.7, moderate, (1 - 1.7 * moderate) / 3)
    by_class = np.stack([1 - obscured - mild, mild, moderate, 1.7 * moderate, obscured], axis=-1)
    return by_class[..., CLASSES] * (np.diff(EDGES) / np.diff(CLASS_EDGES)[CLASSES])


def by_class(shares: Floats) -> Floats:
    """From [..., node] to [..., class]."""
    return shares @ (CLASSES[:, None] == np.arange(THICK + 1))


def tilt_design(log_lx: ArrayLike, z: ArrayLike) -> Floats:
    """What each of the `TILTS` adds to the ln share of each class, as [..., tilt, class]."""
    brighter = np.clip(log_lx, 42.0, 45.5) - 43.5
    further = np.log1p(np.minimum(z, 3.0)) - np.log(2.0)
    return np.stack(np.broadcast_arrays(1, 1, 1, brighter, further, 1), -1)[..., None] * _ACTS_ON


def tilted(shares: Floats, design: Floats, tilts: Floats) -> Floats:
    """The classes' ``shares`` under each row of ``tilts``, as [row, ..., class].

    The Compton-thin ones still sum to 1.
    """
    moved = shares * np.exp(np.tensordot(tilts, design, axes=(-1, -2)))
    return moved / moved[..., :THICK].sum(axis=-1, keepdims=True)


def drawn_tilts(count: int, rng: np.random.Generator) -> Floats:
    """An even ``count`` of rows, with exactly the prior's mean and covariance."""
    half = np.linalg.qr(rng.standard_normal((count // 2, len(TILTS))))[0]
    return np.vstack([half, -half]) * np.sqrt(len(half)) * TILT_WIDTHS


def even_normals(count: int, rng: np.random.Generator) -> Floats:
    """Evenly spaced quantiles of a unit normal, in a random order."""
    return rng.permutation(ndtri((np.arange(count) + 0.5) / count))
