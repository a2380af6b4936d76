"""Making sure that an exposure map's unit and the count conversion belong together."""

import re
from dataclasses import dataclass

import numpy as np
from astropy import units

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.xray.images import Image

# A photon of 0.2 keV carries 3.2e-10 erg, and no imaging telescope needs that much per cm² for
# a count. So the size of an ecf tells which kind it is.
_ERG_PER_PHOTON = (3e-10, 1e-6)
_ERG_PER_CM2_PER_COUNT = (1e-14, 3e-10)
# A map with no unit that peaks in this range is in seconds. In cm² s it would stand for a few
# minutes of observing; below it lie maps scaled to 1.
_PLAINLY_SECONDS = (100.0, 1e5)
# Splits cm² s into an area and a time when the header has no duration. It cancels in any flux.
_NOMINAL_AREA = 400.0
_ASK = "Say it with --exposure-unit s or --exposure-unit 'cm2 s' (in Python, exposure_unit=)."


@dataclass(frozen=True)
class ExposureScale:
    """How a map and its ecf become seconds and erg cm⁻² per count.

    ``area`` (cm²) is None for a map of time. ``assumed`` is true if no unit was stated.
    """

    seconds_per_unit: float
    area: float | None = None
    per_photon: bool = False
    assumed: bool = False
    origin: str = ""

    def notes(self) -> dict[str, str]:
        """Table metadata that records a unit which was not stated."""
        return {"EXPUNIT": "s, inferred"} if self.assumed else {}

    def convert_ecf(self, ecf: Floats) -> Floats:
        """``ecf`` in erg cm⁻² per count; an error if it is not of the kind that the map needs."""
        low, high = _ERG_PER_PHOTON if self.per_photon else _ERG_PER_CM2_PER_COUNT
        wrong = ecf[~((ecf >= low) & (ecf < high))]
        if wrong.size:
            raise InputError(f"ecf is {wrong[0]:g}, {self._diagnose(wrong[0])}")
        return ecf / self.area if self.per_photon and self.area else ecf

    def _diagnose(self, ecf: float) -> str:
        if self.per_photon and _ERG_PER_CM2_PER_COUNT[0] <= ecf < _ERG_PER_CM2_PER_COUNT[1]:
            return (
                f"which is per count rate, but {self.origin} is in cm² s. Add --effective-area, "
                "the cm² at the map's energy that `xcore ecf --map-energy` prints, or give the "
                "ecf in erg per photon."
            )
        if _ERG_PER_PHOTON[0] <= ecf < _ERG_PER_PHOTON[1]:
            return (
                f"which looks like erg per photon, but {self.origin} is read as a time. Give "
                "erg/cm² per count; or, for a map in cm² s, --exposure-unit 'cm2 s' and no "
                "--effective-area."
            )
        hint = " This looks like its reciprocal." if ecf > 1e9 else ""
        return f"but must be flux per count rate in erg/cm² per count, such as 1e-11.{hint}"


def exposure_scale(
    image: Image, peak: float, duration: float | None, unit: str | None, area: float | None
) -> ExposureScale:
    """Work out a map's scale from its stated ``unit`` or its BUNIT.

    ``peak`` is its largest value, ``duration`` the observation's length in seconds if a header
    gives it, and ``area`` the user's effective area in cm².
    """
    if area is not None and not 1 <= area <= 1e5:
        raise InputError(f"effective_area is {area:g}: give it in cm², such as 400.")
    text = unit or image.unit
    if not text and area is None:
        _require_plain_seconds(image, peak, duration)
        return ExposureScale(1.0, assumed=True, origin=image.origin)
    parsed = _parse(text)
    if parsed.is_equivalent("s"):
        if area is not None:
            raise InputError(f"{image.origin}: is in {text}, so leave out --effective-area.")
        seconds = parsed.to("s")
        # No field has been observed for 3e7 s, though maps in cm² s often pass that number.
        if not unit and peak * seconds > (30 * duration if duration else 3e7):
            raise InputError(
                f"{image.origin}: says that it is in {text}, but peaks at {peak:.3g}, which is "
                f"too long for this observation. What is its unit? {_ASK}"
            )
        return ExposureScale(seconds, origin=image.origin)
    if not parsed.is_equivalent("cm2 s"):
        raise InputError(
            f"{image.origin}: its unit is {text or 'not stated'}, but an exposure map must be in "
            f"s or cm² s. If it is one of those: {_ASK}"
        )
    factor = parsed.to("cm2 s")
    split = area or (peak * factor / duration if duration else _NOMINAL_AREA)
    return ExposureScale(factor / split, split, per_photon=area is None, origin=image.origin)


def _parse(text: str) -> units.UnitBase:
    """A unit as missions spell it, such as ``cm**2 sec count/photon``."""
    text = re.sub(r"(?!Ms)[A-Z]", lambda capital: capital[0].lower(), text.replace("²", "2"))
    text = re.sub(r"/?\s*\b(counts?|cts?|photons?|ph)\b((\*\*|\^)?\(?-1\)?)?", " ", text)
    text = re.sub(r"sec(ond)?s?\b", "s", text).strip(" *.[]")
    return units.Unit(text, parse_strict="silent")


def _require_plain_seconds(image: Image, peak: float, duration: float | None) -> None:
    if duration:
        # Three cameras summed reach three times the duration; cm² s reach a hundred times.
        plain, why = 0.2 * duration <= peak <= 3 * duration, f" in {duration:.3g} s of observing"
    else:
        plain, why = _PLAINLY_SECONDS[0] <= peak <= _PLAINLY_SECONDS[1], ""
    if not plain:
        raise InputError(
            f"{image.origin}: has no BUNIT, and its peak of {peak:.3g}{why} does not show that "
            f"it is in seconds. What is its unit? {_ASK}"
        )


def typical_exposure(exposure: Floats) -> float:
    """The median over the exposed pixels, from a sample of them in a large map."""
    stride = max(1, int(np.sqrt(exposure.size / 250_000)))
    sample = exposure[::stride, ::stride]
    return float(np.median(sample[sample > 0] if (sample > 0).any() else exposure[exposure > 0]))
