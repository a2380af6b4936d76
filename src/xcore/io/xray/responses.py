"""Reading ARF and RMF files (OGIP memo CAL/GEN/92-002)."""

import os
import re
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

_AREA, _MATRIX = ("SPECRESP", "SPECRESP"), ("RSP_MATRIX", "MATRIX", "SPECRESP MATRIX")
_SPELLINGS = {**dict.fromkeys(["KEV", "KeV", "kev"], units.keV), "CM": units.cm}
# Where eSASS and CIAO record the aperture loss that they have multiplied into SPECRESP.
_APERTURE_LOSSES = ("corrpsf", "psf_frac")
_MAX_PROBABILITY = 1.5  # a row of a plain RMF sums to about 1, and one in cm² to far more
# These missions keep the detector's efficiency in the RMF, so an ARF alone has too much area.
_EFFICIENCY_IN_RMF = re.compile("SWIFT|SUZAKU|ASTRO-?E|ASCA|NUSTAR|ASTROSAT|SAX")
# The parameter by which a tool puts an aperture loss into SPECRESP without recording its size,
# and the one that overrides it for an extended source: arfgen's, then xrtmkarf's and numkarf's.
_UNRECORDED_LOSSES = {"modelee": "extendedsource", "psfflag": "extended"}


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

    def totals(self) -> Floats:
        """Each row's sum: a probability, or cm² if the matrix includes the area."""
        return np.bincount(self.row, self.chance, len(self.low)).astype(float)


class Response(NamedTuple):
    """An ``arf``, to be multiplied by the sum of the ``matrices`` if there are any.

    Where the matrices ``include_area``, that of ``arf`` is only a factor.
    """

    arf: EffectiveArea
    matrices: list[Redistribution]
    include_area: bool

    def area_at(self, energy: float) -> float:
        """The effective area in cm² at an energy in keV."""

        def value(bins: EffectiveArea | Redistribution, values: Floats) -> float:
            return float(np.interp(energy, (bins.low + bins.high) / 2, values))

        area = value(self.arf, self.arf.area)
        if not self.include_area:
            return area
        covering = [part for part in self.matrices if part.low[0] <= energy <= part.high[-1]]
        return area * sum(value(part, part.totals()) for part in covering)


def read_response(path: PathLike, rmf: PathLike | None, arf_eef: float | None) -> Response:
    """An ARF with its RMF, or one matrix that includes the area, for a whole source.

    ``arf_eef`` is the aperture's share of a source, where the file holds it without saying so.
    """
    with _opened(path, "ARF") as hdus:
        only_matrix = _tables(hdus, *_MATRIX) and not _tables(hdus, *_AREA)
        arf = None if only_matrix else _effective_area(hdus, path, arf_eef)
        if arf_eef is None:
            _require_whole_source(hdus, path)
    response = _matrix_alone(path, rmf) if arf is None else _paired(arf, path, rmf)
    return response._replace(arf=response.arf._replace(area=response.arf.area / (arf_eef or 1)))


def _paired(arf: EffectiveArea, path: PathLike, rmf: PathLike | None) -> Response:
    if rmf is None:
        if _EFFICIENCY_IN_RMF.search(arf.telescope):
            raise InputError(
                f"{path}: is for {arf.telescope}, whose RMF holds the detector's efficiency, so "
                "the ARF alone gives too low a flux. Give the RMF with --rmf (in Python, rmf=)."
            )
        return Response(arf, [], False)
    parts = _read_matrices(rmf)
    if _include_area(parts) and arf.area.max() > _MAX_PROBABILITY:
        raise InputError(
            f"{rmf}: already includes the effective area, which the ARF would count again. "
            "Give it alone, in the ARF's place, or give the plain RMF."
        )
    # One telescope has several names, so a name alone is not enough to go by.
    other = parts[0].telescope
    if arf.telescope and other not in {"", arf.telescope} and len(parts[0].low) != len(arf.low):
        raise InputError(
            f"{rmf}: is for {other}, but the ARF is for {arf.telescope} and has other energies. "
            "Give the RMF that goes with it."
        )
    return Response(arf, parts, _include_area(parts))


def _matrix_alone(path: PathLike, rmf: PathLike | None) -> Response:
    parts = _read_matrices(path)
    if not _include_area(parts):
        raise InputError(
            f"{path}: is an RMF, with no effective area. Give the ARF first, and this file with "
            "--rmf (in Python, rmf=)."
        )
    if rmf is not None and os.path.realpath(rmf) != os.path.realpath(path):
        raise InputError(f"{path}: holds both the area and the matrix, so leave out {rmf}.")
    edges = np.unique(np.concatenate([np.r_[part.low, part.high[-1]] for part in parts]))
    ones = np.ones(len(edges) - 1)
    return Response(EffectiveArea(edges[:-1], edges[1:], ones, ones, ""), parts, True)


def _include_area(parts: list[Redistribution]) -> bool:
    return any(part.totals().max() > _MAX_PROBABILITY for part in parts)


def _require_whole_source(hdus: fits.HDUList, path: PathLike) -> None:
    """SAS records its parameters in XPROC keywords, and HEASoft in HISTORY, across cards."""
    cards = (card for hdu in hdus for card in hdu.header.cards)
    record = "".join(str(c.value) for c in cards if c.keyword.startswith(("XPROC", "HISTORY")))

    def is_on(parameter: str) -> bool:
        return bool(re.search(rf"{parameter}\s*=\s*['\"]?[yt]", record, re.IGNORECASE))

    for parameter, extended in _UNRECORDED_LOSSES.items():
        if is_on(parameter) and not is_on(extended):
            raise InputError(
                f"{path}: was made with {parameter}=yes, so it holds an aperture's loss, which "
                f"eef would apply again. Make it with {parameter}=no, or give the share of a "
                "source that its region encloses with --arf-eef (in Python, arf_eef=)."
            )


def _effective_area(hdus: fits.HDUList, path: PathLike, arf_eef: float | None) -> EffectiveArea:
    """An ARF, with any aperture loss that it records taken out again."""
    found = _extensions(hdus, *_AREA)
    table = _columns(found[0], path)
    if len(found) > 1 or table.column("specresp").ndim > 1:
        raise InputError(f"{path}: holds several ARFs; save the one you mean as its own file.")
    area = table.numbers("specresp", "cm2")
    table.refuse("specresp", ~(area >= 0), "is blank or negative", "Make the ARF again.")
    loss = np.prod([_factor(table, name) for name in _APERTURE_LOSSES], axis=0)
    if arf_eef not in {None, 1} and (loss != 1).any():
        raise InputError(f"{path}: records its own aperture loss, so leave out --arf-eef.")
    low, high = _bins(table)
    order = np.argsort(low)
    area, vignetting = (area / loss)[order], _factor(table, "corrvign")[order]
    telescope = _telescope(found[0].header) or _telescope(hdus[0].header)
    return EffectiveArea(low[order], high[order], area, vignetting, telescope)


def _read_matrices(path: PathLike) -> list[Redistribution]:
    with _opened(path, "RMF") as hdus:
        matrices = _extensions(hdus, *_MATRIX)
        bounds = _columns(_extensions(hdus, "EBOUNDS", "EBOUNDS")[0], path)
        return [_redistribution(hdu, bounds, path) for hdu in matrices]


@contextmanager
def _opened(path: PathLike, kind: str) -> Iterator[fits.HDUList]:
    with (
        reading(path, f"an {kind}"),
        fits.open(path, memmap=False) as hdus,
        units.set_enabled_aliases(_SPELLINGS),
    ):
        yield hdus


def _tables(hdus: fits.HDUList, kind: str, *names: str) -> list[Any]:
    """The tables whose HDUCLAS2 is ``kind``, or that have one of the names."""
    tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]
    return [t for t in tables if t.name.upper() in names or t.header.get("HDUCLAS2") == kind]


def _extensions(hdus: fits.HDUList, kind: str, *names: str) -> list[Any]:
    """`_tables`, of which there must be one."""
    if not (found := _tables(hdus, kind, *names)):
        raise ValueError(f"it has no {names[0]} extension")
    return found


def _columns(hdu: fits.BinTableHDU, path: PathLike) -> Columns:
    return Columns(Table.read(hdu, unit_parse_strict="silent"), os.fspath(path))


def _telescope(header: fits.Header) -> str:
    name = str(header.get("TELESCOP") or "").upper()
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
    """The rows of EBOUNDS are the channels in order, whatever its CHANNEL column holds."""
    table = _columns(hdu, path)
    low, high = _bins(table)
    rising = np.argsort(low)
    groups = (table.column(name)[rising] for name in ("n_grp", "f_chan", "n_chan", "matrix"))
    channels, chances = zip(*map(_unpacked, *groups, strict=False), strict=True)
    channel = np.concatenate(channels)
    # TLMIN of F_CHAN is the number that the matrix gives to the first channel.
    first = hdu.header.get(f"TLMIN{table.names.index(str(table.find('f_chan'))) + 1}")
    channel -= _first_channel(bounds, channel) if first is None else int(first)
    # Some published matrices run one channel past an end.
    if np.any((channel < -1) | (channel > len(bounds))):
        raise ValueError("its matrix names channels that EBOUNDS does not have")
    row = np.repeat(np.arange(len(low)), [len(part) for part in channels])
    chance, real = np.concatenate(chances), (channel >= 0) & (channel < len(bounds))
    return Redistribution(
        low=low[rising],
        high=high[rising],
        channel_low=bounds.numbers("e_min", "keV"),
        channel_high=bounds.numbers("e_max", "keV"),
        row=row[real],
        channel=channel[real],
        chance=chance[real],
        telescope=_telescope(hdu.header),
    )


def _first_channel(bounds: Columns, used: Integers) -> int:
    """Where CHANNEL starts if it counts up; else OGIP's default of 1, unless 0 is in use."""
    if "channel" in bounds and (np.diff(numbers := bounds.numbers("channel")) == 1).all():
        return int(numbers[0])
    return int(used.min(initial=1) > 0)


def _unpacked(count: int, starts: Any, widths: Any, values: Any) -> tuple[Integers, Floats]:
    """A row's channels and values. Its cells are scalars, or arrays that may be padded."""
    starts, widths = (np.atleast_1d(cell)[:count].astype(np.int32) for cell in (starts, widths))
    size = widths.sum()
    values = np.atleast_1d(values)[:size]
    if len(values) < size:
        raise ValueError("a row of its matrix is shorter than N_CHAN says")
    before = np.cumsum(widths, dtype=np.int32) - widths
    return np.repeat(starts - before, widths) + np.arange(size, dtype=np.int32), values
