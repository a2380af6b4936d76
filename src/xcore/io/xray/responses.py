"""Reading ARF and RMF files (OGIP memo CAL/GEN/92-002)."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.table import Table

from xcore.arrays import Floats, Integers
from xcore.errors import InputError
from xcore.io.files import PathLike, reading
from xcore.io.tables import Columns

_SPELLINGS = {**dict.fromkeys(["KEV", "KeV", "kev"], units.keV), "CM": units.cm}
# Where eSASS and CIAO record the aperture loss that they have multiplied into SPECRESP.
_APERTURE_LOSSES = ("corrpsf", "psf_frac")
_MAX_PROBABILITY = 1.5  # a row of a plain RMF sums to about 1, and one in cm² to far more


class EffectiveArea(NamedTuple):
    """Rising bins from ``low`` to ``high`` (keV), and each one's ``area`` (cm²) for a whole source.

    ``vignetting`` is the factor that the file says is in ``area``, or 1.
    """

    low: Floats
    high: Floats
    area: Floats
    vignetting: Floats
    telescope: str


class Redistribution(NamedTuple):
    """One matrix: its rising bins (keV), and its elements as ``row``, ``channel`` and ``chance``.

    ``channel`` indexes ``channel_low`` and ``channel_high`` (keV), which may come in any order.
    """

    low: Floats
    high: Floats
    channel_low: Floats
    channel_high: Floats
    row: Integers
    channel: Integers
    chance: Floats
    telescope: str


def read_arf(path: PathLike) -> EffectiveArea:
    """An ARF, with any aperture loss that it records taken out again."""
    with _opened(path, "ARF") as hdus:
        found = _extensions(hdus, "SPECRESP", "SPECRESP")
        table = _columns(found[0], path)
    if len(found) > 1 or table.column("specresp").ndim > 1:
        raise InputError(f"{path}: holds several ARFs; save the one you mean as its own file.")
    area = table.numbers("specresp", "cm2")
    table.refuse("specresp", ~(area >= 0), "is blank or negative", "Make the ARF again.")
    for name in _APERTURE_LOSSES:
        area /= _factor(table, name)
    low, high = _bins(table)
    order = np.argsort(low)
    vignetting = _factor(table, "corrvign")[order]
    return EffectiveArea(low[order], high[order], area[order], vignetting, _telescope(table))


def read_rmf(path: PathLike) -> list[Redistribution]:
    """The matrices of an RMF. Where there are several, the response is their sum."""
    with _opened(path, "RMF") as hdus:
        matrices = _extensions(hdus, "RSP_MATRIX", "MATRIX", "SPECRESP MATRIX")
        bounds = _columns(_extensions(hdus, "EBOUNDS", "EBOUNDS")[0], path)
        parts = [_redistribution(hdu, bounds, path) for hdu in matrices]
    if any(np.bincount(part.row, part.chance).max(initial=0) > _MAX_PROBABILITY for part in parts):
        raise InputError(
            f"{path}: already includes the effective area, which the ARF would count again. "
            "Give the plain RMF, or none."
        )
    return parts


@contextmanager
def _opened(path: PathLike, kind: str) -> Iterator[fits.HDUList]:
    with (
        reading(path, f"an {kind}"),
        fits.open(path, memmap=False) as hdus,
        units.set_enabled_aliases(_SPELLINGS),
    ):
        yield hdus


def _extensions(hdus: fits.HDUList, kind: str, *names: str) -> list[Any]:
    """The tables whose HDUCLAS2 is ``kind``, or that have one of the names."""
    tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]
    found = [t for t in tables if t.name.upper() in names or t.header.get("HDUCLAS2") == kind]
    if not found:
        raise ValueError(f"it has no {names[0]} extension")
    return found


def _columns(hdu: fits.BinTableHDU, path: PathLike) -> Columns:
    return Columns(Table.read(hdu, unit_parse_strict="silent"), os.fspath(path))


def _telescope(table: Columns) -> str:
    name = str(table.meta("telescop") or "").upper()
    return "" if name in {"NONE", "UNKNOWN"} else name


def _factor(table: Columns, name: str) -> Floats:
    """A column of corrections; 1 where it is absent or leaves nothing to restore."""
    values = table.numbers(name) if name in table else np.ones(len(table))
    return np.where(values > 0, values, 1.0)


def _bins(table: Columns) -> tuple[Floats, Floats]:
    low, high = table.numbers("energ_lo", "keV"), table.numbers("energ_hi", "keV")
    table.refuse("energ_hi", ~(high > low), "is not above ENERG_LO", "Make the file again.")
    return low, high


def _redistribution(hdu: fits.BinTableHDU, bounds: Columns, path: PathLike) -> Redistribution:
    table, numbers = _columns(hdu, path), bounds.numbers("channel")
    low, high = _bins(table)
    rising, by_number = np.argsort(low), np.argsort(numbers)
    groups = (table.column(name)[rising] for name in ("n_grp", "f_chan", "n_chan", "matrix"))
    channels, chances = zip(*map(_unpacked, *groups), strict=True)
    # TLMIN of F_CHAN is the number that the matrix gives to the first channel.
    keyword = f"TLMIN{table.names.index(str(table.find('f_chan'))) + 1}"
    channel = np.concatenate(channels) - int(hdu.header.get(keyword, numbers.min()))
    # Some published matrices run one channel past an end.
    if np.any((channel < -1) | (channel > len(numbers))):
        raise ValueError("its matrix names channels that EBOUNDS does not have")
    row = np.repeat(np.arange(len(low)), [len(part) for part in channels])
    chance, real = np.concatenate(chances), (channel >= 0) & (channel < len(numbers))
    return Redistribution(
        low=low[rising],
        high=high[rising],
        channel_low=bounds.numbers("e_min", "keV")[by_number],
        channel_high=bounds.numbers("e_max", "keV")[by_number],
        row=row[real],
        channel=channel[real],
        chance=chance[real],
        telescope=_telescope(table),
    )


def _unpacked(count: int, starts: Any, widths: Any, values: Any) -> tuple[Integers, Floats]:
    """A row's channels and values. Its cells are scalars, or arrays that may be padded."""
    starts, widths = (np.atleast_1d(cell)[:count].astype(np.int32) for cell in (starts, widths))
    size = widths.sum()
    values = np.atleast_1d(values)[:size]
    if len(values) < size:
        raise ValueError("a row of its matrix is shorter than N_CHAN says")
    before = np.cumsum(widths, dtype=np.int32) - widths
    return np.repeat(starts - before, widths) + np.arange(size, dtype=np.int32), values
