"""Units as catalogues spell them: in metadata, in a row of their own, or in a column's name."""

import re
import warnings

from astropy import units

#: Words that mean the same in any letter case. Ms and ms do not, nor MJy and mJy.
_SPELLINGS = {
    **{word.lower(): word for word in ("ks", "rad", "sr", "arcsec", "arcmin", "cm", "yr", "keV")},
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "s"),
    **dict.fromkeys(["ksec", "ksecs", "kiloseconds"], "ks"),
    **dict.fromkeys(["deg", "degree", "degrees"], "deg"),
    **dict.fromkeys(["count", "counts", "ct", "cts"], "ct"),
    **dict.fromkeys(["erg", "ergs"], "erg"),
    **dict.fromkeys(["msun", "msol", "m_sun", "solmass"], "solMass"),
}
_SQUARED = re.compile(r"\bsq(?:uare)?[. _]*(deg|arcmin|arcsec)[a-z]*", re.IGNORECASE)
_IN_NAME = re.compile(r"(.+?)(?:\s*\[(.+)\]|\s+\((.+)\))\s*")


def parse_unit(text: str) -> units.UnitBase:
    """The unit, or an `UnrecognizedUnit`. ``log(Msun)`` and ``log Msun`` are ``dex(Msun)``."""
    # From a HEASARC field, astropy leaves the index and the description on the unit.
    text = re.sub(r"(\s+\[[a-z]+\.\S+\])?(\s+\((index|key)\))?(\s+//.*)?$", "", text)
    text = re.sub(r"^\[(.*)\]$|^\((.*)\)$", r"\1\2", text.strip())
    text = re.sub(r"^log(?:10)?(?:\s*\((.+)\)|\s*\[(.+)\]|\s+(.+))$", r"dex(\1\2\3)", text)
    text = re.sub(r"^x(?=10)|[{}]", "", text)
    text = _SQUARED.sub(r"\g<1>2", text)
    text = re.sub(r"[A-Za-z_]+", lambda word: _SPELLINGS.get(word[0].lower(), word[0]), text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", units.UnitsWarning)
        return units.Unit(text, parse_strict="silent")


def understood(unit: units.UnitBase) -> units.UnitBase:
    """A unit that astropy read, parsed again if it failed or took ``S`` for siemens."""
    return (
        unit if is_known(unit) and not re.search(r"\bk?S\b", str(unit)) else parse_unit(str(unit))
    )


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
