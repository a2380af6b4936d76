"""An instrument's response, reduced to the area whose photons are recorded in one band."""

from os.path import exists

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.xray.responses import Redistribution, Response, read_response
from xcore.physics.gas.absorption import transmission
from xcore.physics.gas.instruments import GALACTIC, curve_text, is_curve, recorded_share

_STEPS = 16  # samples within each of the ARF's bins, to follow absorption edges and band limits
_INSIDE = 14  # steps of a curve within its band
_MARGINS = np.array([1.1, 1.4, 3.0])  # times the band's ends: photons from there leak in


def arf_curve(arf: PathLike, band: tuple[float, float]) -> str:
    """What `Spectrum.arf` holds, from a response's file. A name or a curve stays as it is."""
    if isinstance(arf, str) and (is_curve(text := arf.strip().lower()) or not exists(arf)):  # noqa: PTH110
        return text
    return band_curve(read_response(arf, None, 1.0), band, GALACTIC, arf, None)


def band_curve(
    response: Response, band: tuple[float, float], n_h: float, arf: PathLike, rmf: PathLike | None
) -> str:
    """The `curve_text` of a response behind a Galactic column. With no matrix it is a CCD's."""
    edges, areas = folded(response, band, arf, rmf)
    if not response.matrices:
        areas = response.arf.area * recorded_share((edges[1:] + edges[:-1]) / 2, band)
    return folded_curve(edges, areas, band, n_h)


def folded(
    response: Response, band: tuple[float, float], arf: PathLike, rmf: PathLike | None
) -> tuple[Floats, Floats]:
    """Energies as [edge, bin of the ARF], and between them the cm² that count in the ``band``."""
    low, high, area, *_ = response.arf
    require_cover(arf, low[0], high[-1], [*band])
    edges = np.linspace(low, high, _STEPS + 1)
    recorded = overlap(edges[:-1], edges[1:], band)
    if parts := response.matrices:
        covered = min(part.low[0] for part in parts), max(part.high[-1] for part in parts)
        require_cover(rmf or arf, *covered, [*band])
        recorded = np.sum([_recorded_in_band(part, edges, band) for part in parts], axis=0)
    if not (area * recorded).sum() > 0:
        raise InputError(f"{arf}: gives no counts from {band[0]:g} to {band[1]:g} keV.")
    return edges, area * recorded


def folded_curve(edges: Floats, areas: Floats, band: tuple[float, float], n_h: float) -> str:
    """The `curve_text` of the areas between some energies, as `folded` gives them."""
    middle = (edges[1:] + edges[:-1]) / 2
    steps = np.r_[band[0] / _MARGINS[::-1], np.geomspace(*band, _INSIDE + 1), band[1] * _MARGINS]
    # Means over a typical spectrum keep its count rate.
    photons = (areas * transmission(middle, n_h) * np.diff(edges, axis=0) / middle**2).T.ravel()
    below = np.interp(steps, np.r_[edges[0, 0], edges[1:].T.ravel()], np.r_[0, photons.cumsum()])
    means = np.diff(below) / -np.diff(1 / steps)
    used = np.flatnonzero(means > 1e-4 * means.max())
    first, last = min(used[0], len(_MARGINS)), used[-1] + 1
    return curve_text(steps[first : last + 1], np.maximum(means[first:last], 0.0))


def require_cover(path: PathLike, low: float, high: float, energies: list[float]) -> None:
    for energy in energies:
        # Room for edges that were rounded to single precision.
        if not low * 0.999 <= energy <= high * 1.001:
            raise InputError(
                f"{path}: covers {low:.3g} to {high:.3g} keV, which leaves out {energy:g} keV. "
                "Give energies in keV, inside that range."
            )


def overlap(one: Floats, other: Floats, band: tuple[float, float]) -> Floats:
    """The fraction of each interval that lies inside the band, whichever end comes first."""
    inside = np.clip(other, *band) - np.clip(one, *band)
    return np.abs(inside) / np.maximum(np.abs(other - one), 1e-12)


def _recorded_in_band(matrix: Redistribution, edges: Floats, band: tuple[float, float]) -> Floats:
    """The chance that a photon between ``edges`` (along axis 0) lands in the band's channels.

    It is constant within each of the matrix's own bins, and 0 outside them.
    """
    wanted = overlap(matrix.channel_low, matrix.channel_high, band)
    chance = np.bincount(matrix.row, matrix.chance * wanted[matrix.channel], len(matrix.low))
    integral = np.r_[0, np.cumsum(chance * (matrix.high - matrix.low))]
    below = np.interp(edges, np.r_[matrix.low[0], matrix.high], integral)
    return np.diff(below, axis=0) / np.diff(edges, axis=0)
