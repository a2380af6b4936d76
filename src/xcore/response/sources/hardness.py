"""What a second band says of each source's N_H: its likelihood, given the first band."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xcore.arrays import Floats, Integers
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.number_counts import band_shift, sources_per_dex
from xcore.data.surveys.second_band import SecondBand
from xcore.data.surveys.survey import Survey

#: The scatter of AGN's photon indices is a mixture of two normals, in proportions that are fitted.
INDEX_SCATTERS = (0.05, 0.3)
_STEP = 0.04  # dex
_OFFSETS = _STEP * np.arange(-15, 16)  # of the first band's true flux from the measured one
_MARGIN = 0.8  # dex of flux ratio, beyond those of the nodes
_STRAYS, _STRAY_WIDTH = 0.01, 0.6  # the share of spectra that are unlike the model, and by what dex


@dataclass(frozen=True, eq=False)
class Hardness:
    """Some sources of one survey.

    Attributes
    ----------
    z, log_lx
        The redshift, and as [source, node] the intrinsic luminosity behind each node of N_H.
    offsets, weights
        Three dex by which those may be off, and their likelihoods, as [offset, source, 1].
    table, places
        The likelihood of the ratio of the two fluxes as [scatter, source, step], and where each
        node's ratio falls among the steps.
    lever
        The dex by which a ratio moves for each unit of photon index.
    reflected
        `Absorption.reflected_shares` of the two bands, as [band, source, node].
    """

    z: Floats
    log_lx: Floats
    offsets: Floats
    weights: Floats
    table: Floats
    places: Floats
    lever: float
    reflected: Floats

    @classmethod
    def of(
        cls, survey: Survey, second: SecondBand, rows: Integers, assumptions: Assumptions
    ) -> Self:
        z, spectra = survey.hosts.z.value[rows], (survey.spectrum, second.spectrum(survey.spectrum))
        first, other = (assumptions.absorption.log_transmissions(each, z) for each in spectra)
        bare = [each.flux_per_luminosity(z, assumptions.cosmology) for each in spectra]
        ratios = other - first + np.log10(bare[1] / bare[0])[:, None]
        steps = np.arange(ratios.min() - _MARGIN, ratios.max() + _MARGIN, _STEP)
        measured = survey.fluxes.flux[rows, None]
        soft = np.log10(measured) - band_shift(survey.spectrum, (0.5, 2.0))
        # The number counts make the fainter fluxes likelier.
        chances = _scaled(survey.fluxes.as_counts().ln_likelihood(rows, measured * 10**_OFFSETS))
        chances *= sources_per_dex(soft + _OFFSETS)
        chances /= chances.sum(axis=1, keepdims=True)
        trials = steps[0] + _OFFSETS[0] + _STEP * np.arange(len(steps) + len(_OFFSETS) - 1)
        by_flux = _scaled(second.ln_likelihood(rows, measured * 10**trials))
        windows = sliding_window_view(by_flux, len(_OFFSETS), axis=1)
        by_ratio = np.einsum("iro,io->ir", windows, chances)
        lever = np.log10(np.prod(spectra[0].band) / np.prod(spectra[1].band)) / 2
        blurs = [
            (1 - _STRAYS) * _blur(steps, lever * scatter) + _STRAYS * _blur(steps, _STRAY_WIDTH)
            for scatter in INDEX_SCATTERS
        ]
        centre = (chances @ _OFFSETS)[:, None]
        nodes, weights = np.polynomial.hermite_e.hermegauss(3)
        spread = np.sqrt((chances * (_OFFSETS - centre) ** 2).sum(axis=1, keepdims=True))
        offsets = np.multiply.outer(nodes, spread)
        counts = sources_per_dex(soft + centre + offsets)
        log_lx = survey.log_lx(assumptions.cosmology)[rows, None] + centre - first
        table, places = by_ratio @ np.array(blurs) + 1e-12, (ratios - steps[0]) / _STEP
        reflected = np.array([assumptions.absorption.reflected_shares(s, z) for s in spectra])
        weights = weights[:, None, None] / counts
        return cls(z, log_lx, offsets, weights, table, places, lever, reflected)

    def brightening(self, more: float) -> tuple[Floats, Floats]:
        """The dex that this much ``more`` of R adds to each band, and their slopes with R."""
        factors = 1 + more * self.reflected
        return np.log10(factors), self.reflected / (np.log(10) * factors)

    def given(self, densities: Floats) -> tuple[Self, Floats]:
        """This under the AGN's ``densities`` at the offsets, and the chance of each node.

        Absorbed AGN are luminous and rare, so more of them have scattered up from fainter fluxes.
        """
        weighted = self.weights * densities
        chances = weighted.sum(axis=0)
        shifts = (weighted * self.offsets).sum(axis=0) / chances
        return replace(self, places=self.places + shifts / _STEP), chances

    def likelihoods(self, shifts: Floats) -> tuple[Floats, Floats]:
        """As [scatter, source, node], if the ratios are higher by these dex; and their slopes."""
        count, steps = self.table.shape[1:]
        places = (self.places + shifts / _STEP).clip(0, steps - 1.001)
        index, flat = places.astype(int), self.table.reshape(len(self.table), -1)
        part = places - index
        index += steps * np.arange(count)[:, None]
        below = flat.take(index, axis=1)
        rise = flat.take(index + 1, axis=1) - below
        return below + part * rise, rise / _STEP


def _scaled(ln_values: Floats) -> Floats:
    return np.exp((ln_values - ln_values.max(axis=1, keepdims=True)).clip(min=-60))


def _blur(steps: Floats, width: float) -> Floats:
    weights = np.exp(-0.5 * np.minimum(((steps[:, None] - steps) / width) ** 2, 120))
    return weights / weights.sum(axis=0)
