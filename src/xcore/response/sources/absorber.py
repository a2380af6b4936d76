"""The columns N_H as the compiled integrals take them: tables over redshift and luminosity."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.kernels import _accretion
from xcore.physics.gas import columns
from xcore.physics.gas.obscuration import TABLE_LOG_LX, Absorption
from xcore.physics.spectrum import Spectrum

_SLOT = 0.02  # of ln(1 + z); half of it moves the obscured share by under 0.005
_Z = np.expm1(_SLOT * np.arange(99))  # to z = 6, beyond which every prior is held
_LOG_LX = np.linspace(TABLE_LOG_LX[0], TABLE_LOG_LX[-1], 57)
_LN_Z = np.linspace(np.log(0.003), np.log(13.0), 200)
_FAVOUR = 0.6  # nodes are drawn by this power of their transmission, as detected AGN roughly are


@dataclass(frozen=True, eq=False)
class Absorber:
    """The prior on N_H, moved by some `columns.TILTS`; and the reflection, by some ``sigmas``."""

    absorption: Absorption
    tilts: Floats
    sigmas: float = 0.0

    def shares(self, log_lx: ArrayLike, z: ArrayLike) -> Floats:
        """As `Absorption.shares` gives them."""
        shares = self.absorption.shares(log_lx, z)
        if not self.tilts.any():
            return shares
        prior = columns.by_class(shares).clip(min=1e-30)
        moved = columns.tilted(prior, columns.tilt_design(log_lx, z), self.tilts)
        return shares * (moved / prior)[..., columns.CLASSES]

    def compiled(self, spectrum: Spectrum) -> _accretion.Absorber:
        """As a survey with this spectrum sees it."""
        z = np.exp(_LN_Z)
        logs = self.absorption.log_transmissions(spectrum, z, self.sigmas)
        slots = (np.log1p(z) / _SLOT + 0.5).clip(max=len(_Z) - 0.5)
        typical = self._table.mean(axis=(0, 2))
        chances = (typical + 1e-6) * 10 ** (_FAVOUR * logs[np.searchsorted(z, 1.0)])
        return _accretion.Absorber(
            chances / chances.sum(),
            _accretion.Lookup(_LN_Z, np.vstack([logs.T, slots])),
            _accretion.Lookup(_LOG_LX, self._table.reshape(-1, len(_LOG_LX))),
        )

    @cached_property
    def _table(self) -> Floats:
        """The shares as [redshift, node, luminosity]."""
        return np.ascontiguousarray(self.shares(_LOG_LX, _Z[:, None]).swapaxes(1, 2))
