"""How an instrument weighs the photons of a band. Only the shape of its area matters."""

import re
import zlib

import numpy as np
from scipy.special import ndtr

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.physics.gas.absorption import transmission

GENERIC = "generic"
#: The Galactic column, cm⁻², where none is known. It is typical of survey fields.
GALACTIC = 2e20
_ENERGIES = (0.2, 0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 2.3, 4.0, 5.0, 6.0, 7.0, 10.0)
# cm² at those keV, from the responses of ACIS-I over its first decade, EPIC pn and eROSITA.
_AREAS = {
    "chandra": (0.1, 0.5, 24, 66, 240, 410, 265, 205, 285, 235, 145, 69, 6),
    "xmm": (100, 150, 380, 800, 1050, 1140, 1120, 810, 795, 790, 735, 590, 190),
    "erosita": (99, 225, 1090, 1620, 2190, 2400, 1950, 700, 590, 430, 295, 205, 55),
}
_LN_AREAS = {name: np.log(areas) for name, areas in _AREAS.items()}
_LN_AREAS[GENERIC] = (_LN_AREAS["chandra"] + _LN_AREAS["xmm"]) / 2
INSTRUMENTS = tuple(_LN_AREAS)
_SAMPLES = 256
_NUMBER = r"\d+\.?\d*(?:e[-+]?\d+)?"
_CURVE = re.compile(rf"(?:{_NUMBER}:{_NUMBER},)+{_NUMBER}")


def curve_text(edges: Floats, areas: Floats) -> str:
    """Areas between rising energies as ``keV:area,keV:area,…,keV``, for a header or a command."""
    steps = (f"{edge:.4g}:{area:.3g}," for edge, area in zip(edges, areas, strict=False))
    return f"{''.join(steps)}{edges[-1]:.4g}"


def is_curve(text: str) -> bool:
    """Whether it names a built-in instrument, or has the form of `curve_text`."""
    return text in INSTRUMENTS or bool(_CURVE.fullmatch(text))


def curve_label(arf: str) -> str:
    """An instrument's name, or a short mark of a curve."""
    return arf if arf in INSTRUMENTS else f"own curve ({zlib.crc32(arf.encode()):08x})"


def recorded_share(energies: Floats, band: tuple[float, float]) -> Floats:
    """The share of photons that a typical CCD records in a band.

    Its resolution is 30 to 70 eV, and a few per cent of photons leave only part of their charge.
    """
    resolution = np.sqrt(0.03**2 + 6e-4 * energies)
    whole = ndtr((band[1] - energies) / resolution) - ndtr((band[0] - energies) / resolution)
    partial = 0.04 / np.maximum(energies / 2.5, 1) ** 2
    return whole + partial * ((energies.clip(*band) - band[0]) / energies - whole)


def band_weights(arf: str, band: tuple[float, float]) -> tuple[Floats, Floats]:
    """Observed energies, and the area × keV with which each counts towards the ``band``.

    ``arf`` is one of `INSTRUMENTS`, or the `curve_text` of the area whose photons are recorded in
    this band, with the Galaxy's absorption in it.
    """
    if not is_curve(arf):
        raise InputError(
            f"arf is {arf[:99]!r}: give an ARF file that exists, one of {', '.join(INSTRUMENTS)}, "
            "or the curve that `xcore ecf` prints."
        )
    if arf in INSTRUMENTS:
        energies, widths = _sampled(np.multiply(band, (0.7, 2.0)))
        widths *= recorded_share(energies, band)
        # A band that reaches far past 10 keV is another kind of telescope's, taken as flat.
        shape = np.interp(np.log(energies), np.log(_ENERGIES), _LN_AREAS[arf]) * (band[1] <= 12)
        return energies, widths * np.exp(shape) * transmission(energies, GALACTIC)
    numbers = np.array(re.split("[:,]", arf), float)
    edges, areas = numbers[::2], numbers[1::2]
    if not (edges[0] > 0 and (np.diff(edges) > 0).all() and areas.any()):
        raise InputError(f"arf is {arf[:60]!r}: its energies must rise, and some area be above 0.")
    energies, widths = _sampled(edges)
    weights = widths * np.repeat(areas, len(widths) // len(areas))
    inside = (weights / energies**2 * ((energies > band[0]) & (energies < band[1]))).sum()
    if inside < 0.5 * (weights / energies**2).sum() or edges[0] > 1.5 * band[0]:
        raise InputError(
            f"The arf curve, from {edges[0]:g} to {edges[-1]:g} keV, is not that of the band "
            f"{band[0]:g}–{band[1]:g} keV. Give the one that `xcore ecf` prints for this band."
        )
    return energies, weights


def _sampled(edges: Floats) -> tuple[Floats, Floats]:
    fine = np.geomspace(edges[:-1], edges[1:], 1 + -(-_SAMPLES // (len(edges) - 1)), axis=1)
    return np.sqrt(fine[:, 1:] * fine[:, :-1]).ravel(), np.diff(fine).ravel()
