"""Units as catalogues spell them: in metadata, in a row of their own, or in a column's name."""

import re
import warnings

from astropy import units

_SPELLINGS = {
    **dict.fromkeys(["sec", "secs", "second", "seconds", "Seconds"], units.s),
    **dict.fromkeys(["ksec"], units.ks),
    **dict.fromkeys(["degree", "degrees", "DEG", "Degrees"], units.deg),
    **dict.fromkeys(["counts", "cts"], units.count),
    **dict.fromkeys(["ergs"], units.erg),
    **dict.fromkeys(["msun", "Msol", "MSUN", "M_Sun"], units.Msun),
}
_IN_NAME = re.compile(r"(.+?)(?:\s*\[(.+)\]|\s+\((.+)\))\s*")


def parse_unit(text: str) -> units.UnitBase:
    """The unit, or an `UnrecognizedUnit`. ``log(Msun)`` and ``log Msun`` are ``dex(Msun)``."""
    text = re.sub(r"^\[(.*)\]$|^\((.*)\)$", r"\1\2", text.strip())
    text = re.sub(r"^log(?:10)?(?:\s*\((.+)\)|\s*\[(.+)\]|\s+(.+))$", r"dex(\1\2\3)", text)
    with units.set_enabled_aliases(_SPELLINGS), warnings.catch_warnings():
        warnings.simplefilter("ignore", units.UnitsWarning)
        return units.Unit(text, parse_strict="silent")


def is_known(unit: units.UnitBase) -> bool:
    """Whether astropy understood it."""
    return not isinstance(unit, units.UnrecognizedUnit)


def split_name(name: str) -> tuple[str, str]:
    """``"exposure (ks)"`` as ``("exposure", "ks")``; the second is empty if there is no bracket."""
    match = _IN_NAME.fullmatch(name)
    return (match[1], match[2] or match[3]) if match else (name, "")


def plain_name(name: str) -> str:
    """A heading such as ``"Log Mass (Msun)"`` as ``"log_mass"``."""
    stem, unit = split_name(name)
    return "_".join((stem if unit and is_known(parse_unit(unit)) else name).lower().split())
