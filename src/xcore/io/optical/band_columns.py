"""Finding which columns of a catalogue hold each band's flux and error."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.curves import Curve
from xcore.io.files import PathLike, reading, text_lines
from xcore.io.optical.host_redshifts import REDSHIFT_COLUMNS
from xcore.io.tables import Columns

MIN_BANDS, MAX_BANDS = 3, 128
#: A flux column, its error column, and a filter's number, sedpy name or curve.
Band = tuple[str, str, int | str | Curve]

_NOT_BANDS = re.compile("|".join([*REDSHIFT_COLUMNS, "ra", "dec", "f24", "log_.*"]), re.IGNORECASE)
_MIPS = ("f24", "e24")
_NUMBERED = re.compile(r"(F|E|TOT)\d+", re.IGNORECASE)
# eazy-py tells apart the bands that share a filter by a letter after its number.
_LETTERED = re.compile(r"((?:F|E|TOT)\d+)([^\d].*)|((?:f|e|tot)\d+)([a-z])")
#: What follows F, E or TOT in a translated name: a filter's number, and perhaps a band's letter.
BAND_LABEL = r"\d+(?::.+)?"


@dataclass(frozen=True)
class Translation:
    """A translate file of FAST or EAZY: columns' new names, and EAZY's factors on errors."""

    names: Mapping[str, str] = field(default_factory=dict)
    factors: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Two or three values a line, between spaces or commas."""
        with reading(path, "a translate file"):
            lines = (line.partition("#")[0].replace(",", " ").split() for line in text_lines(path))
            rows = [words for words in lines if words and words[:2] != ["column", "trans"]]
            for words in rows:
                if len(words) not in (2, 3):
                    raise ValueError(f"{' '.join(words)!r} is not a column's name and its new name")
            return cls({w[0]: w[1] for w in rows}, {w[0]: float(w[2]) for w in rows if w[2:]})

    def of(self, table: Columns) -> dict[str, str]:
        """Each column's new name, with F153, E153 and TOT153 in capitals.

        Lower case counts only in a catalogue that has no such capitals, since beside them a name
        like f814 is a filter's and not a number. For the same reason F28a, which becomes F28:a,
        counts only in the translate file.
        """
        names = {name: self.names.get(name, name) for name in table.names}
        capitals = any(re.fullmatch(r"F\d+", new) for new in names.values())
        for old, new in names.items():
            if _NUMBERED.fullmatch(new) and new not in _MIPS and (old != new or not capitals):
                names[old] = new.upper()
            elif old in self.names and (lettered := _LETTERED.fullmatch(new)):
                number, letter = filter(None, lettered.groups())
                names[old] = f"{number.upper()}:{letter.lower()}"
        return names

    def error(self, name: str, flux: Floats, error: Floats) -> Floats:
        """A column of errors times its factor. A negative one is magnitudes, in quadrature."""
        factor = self.factors.get(name, 1.0)
        return error * factor if factor >= 0 else np.hypot(error, 0.4 * np.log(10) * factor * flux)


def columns_called(names: Mapping[str, str], new_name: str) -> list[str]:
    """The columns that ``names`` translates to ``new_name``."""
    return [old for old, new in names.items() if new == new_name]


def numbered_bands(table: Columns, names: Mapping[str, str]) -> list[Band]:
    """The pairs F153 E153. Several may share a filter."""
    mips = {table.aliases[name] for name in _MIPS if name in table.aliases}
    names = {old: new for old, new in names.items() if old not in mips}
    bands: list[Band] = []
    labels = (new[1:] for new in names.values() if re.fullmatch(f"[FE]{BAND_LABEL}", new))
    for label in dict.fromkeys(labels):
        fluxes, errors = columns_called(names, f"F{label}"), columns_called(names, f"E{label}")
        number, _, letter = label.partition(":")
        if len(fluxes) != len(errors):
            raise InputError(
                f"{table.origin}: F{number}{letter} and E{number}{letter} must come as a pair, but "
                f"it has only {', '.join(fluxes + errors)}. Add the other, or correct the "
                "translate file."
            )
        bands += [(flux, error, int(number)) for flux, error in zip(fluxes, errors, strict=True)]
    return bands


def named_bands(names: Mapping[str, str]) -> list[Band]:
    """The pairs sdss_r0 sdss_r0_err, or sdss_r0_mag sdss_r0_mag_err."""
    return [
        (old, errors[0], re.sub("(?i)^mag_|_mag$", "", new))
        for old, new in names.items()
        if (errors := columns_called(names, f"{new}_err") + columns_called(names, f"{new}_ERR"))
        and not _NOT_BANDS.fullmatch(new)
    ]


def check_bands(table: Columns, bands: Sequence[Band]) -> None:
    """Refuse bands that are too few or too many, or whose columns are missing or shared."""
    used = [name for band in bands for name in band[:2]]
    for name in used:
        if name not in table.names:
            known = ", ".join(table.names[:60])
            raise InputError(f"{table.origin}: has no column {name!r}. Its columns are {known}.")
        if used.count(name) > 1:
            raise InputError(f"{table.origin}: column {name!r} is given twice; use it once.")
    if not MIN_BANDS <= len(bands) <= MAX_BANDS:
        raise InputError(
            f"{table.origin}: has {len(bands)} bands, and a fit needs {MIN_BANDS} to {MAX_BANDS}. "
            "With an EAZY filter file (--filters), name the columns F153 and E153 or give "
            "--translate; with sedpy, name them sdss_r0 and sdss_r0_err; or list them with "
            "--band FLUX,ERROR,FILTER."
        )
