"""The columns N_H as the compiled weights take them: tables over redshift and luminosity."""

from functools import lru_cache
from typing import Any

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.data.assumptions import Assumptions
from xcore.kernels import _resolved
from xcore.physics.gas.columns import CLASSES, EDGES
from xcore.physics.gas.obscuration import TABLE_LOG_LX, Absorption
from xcore.physics.spectrum import Spectrum
from xcore.response.counts.apertures import GAIN_STEP

#: For each of the five classes of `physics.gas.columns`, which set of weights it adds to.
Classes = tuple[int, ...]
AVERAGED, SEPARATE = (0, 0, 0, 0, 0), (0, 1, 2, 3, 4)
#: These bands say almost nothing of Compton-thick AGN, which so go with the heavily absorbed.
FITTED = (0, 1, 2, 3, 3)

FIRST_LOG_LX = 30.0
_LOG_LX = FIRST_LOG_LX + GAIN_STEP * np.arange(256)
_SLOT = 0.025  # of ln(1 + z); half of it changes a transmission as 0.015 dex of N_H does
_Z = np.expm1(_SLOT * np.arange(96))


def slots(z: Floats) -> Integers:
    """The tables' nearest redshifts."""
    return np.minimum(np.rint(np.log1p(z) / _SLOT), len(_Z) - 1).astype(np.intc)


def absorber(assumptions: Assumptions, classes: Classes) -> dict[str, Any]:
    """The arguments of `_resolved.Resolver` that absorption sets."""
    if "absorption" in assumptions.stated and assumptions.absorption:
        shifts = _shifts(assumptions.absorption, assumptions.spectra)
        return shifts | _shares(assumptions.absorption, classes)
    none = np.zeros((1, len(assumptions.spectra), 1), np.intc)
    shares = np.ones((1, 1, len(_LOG_LX)), np.float32)
    return {"shifts": none, "uppers": 0.0 * none, "shares": shares, "classes": none[0, 0]}


@lru_cache(maxsize=8)
def _shifts(absorption: Absorption, spectra: tuple[Spectrum, ...]) -> dict[str, Any]:
    """Each transmission as whole nodes, and the next node's share that keeps its mean."""
    logs = np.stack([absorption.log_transmissions(spectrum, _Z) for spectrum in spectra], axis=1)
    nodes = (logs / GAIN_STEP).clip(-_resolved.MARGIN, _resolved.MARGIN - 1)
    uppers = (10 ** (GAIN_STEP * (nodes % 1)) - 1) / (10**GAIN_STEP - 1)
    return {"shifts": np.floor(nodes).astype(np.intc), "uppers": uppers}


@lru_cache(maxsize=8)
def _shares(absorption: Absorption, classes: Classes) -> dict[str, Any]:
    """Each node's share of its set of weights, as [redshift, node, luminosity]."""
    varying = np.flatnonzero(
        np.abs(_LOG_LX - TABLE_LOG_LX.mean()) < np.ptp(TABLE_LOG_LX) / 2 + 0.05
    )
    sets = np.array(classes, np.intc)[CLASSES]
    # A class that the prior leaves empty is spread evenly.
    shares = absorption.shares(_LOG_LX[varying], _Z[:, None]) + 1e-12 * np.diff(EDGES)
    shares /= shares @ (sets[:, None] == sets)
    held = np.arange(len(_LOG_LX)).clip(varying[0], varying[-1]) - varying[0]
    table = shares.astype(np.float32).swapaxes(1, 2).take(held, axis=2)
    return {"shares": np.ascontiguousarray(table), "classes": sets}
