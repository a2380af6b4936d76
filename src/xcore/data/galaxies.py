"""A galaxy table, read and checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, Self, overload

import numpy as np

from xcore.arrays import Booleans, Floats, Integers, TableLike
from xcore.data.assumptions import Assumptions
from xcore.data.counts import COUNT_COLUMNS, read_counts, recorded_spectrum
from xcore.data.host_columns import GALAXY_SENTINELS, read_hosts
from xcore.data.hosts import Hosts
from xcore.data.samples.blanks import background_error, flagged_rows, sky_columns
from xcore.data.samples.checks import (
    refuse_repeats,
    refuse_respelled_fields,
    refuse_scaled_masses,
    refuse_shared_galaxies,
)
from xcore.data.samples.observations import MAX_TABLES, Observation, is_table_list, joined, one_each
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.mass_maps import MassMaps
from xcore.io.tables import SENTINELS, Columns, read_table
from xcore.physics.cosmology import Cosmology, CosmologyLike
from xcore.physics.relations import SFR_SEQUENCE_A17
from xcore.physics.spectrum import Spectrum

MAX_GALAXIES = 50_000_000

_EXPECTED = (*COUNT_COLUMNS, "z", "log_mass")
_COUNTS = ("counts", "background", "background_ratio", "counts_per_flux", "counts_per_rate")
_SKY = ("blank positions", "aperture size")
_LARGEST_LOG_SFR = 6.0
_UNITS = {"log_sfr": "dex(Msun / yr)", "ra": "deg", "dec": "deg"}
_NEVER_99 = {"z_err", "log_mass_err", "log_sfr", "u_v", "v_j"}


@dataclass(frozen=True, eq=False)
class Galaxies:
    """The usable rows of a galaxy table. Make one with `read_galaxies`.

    ``galaxies["z"]`` is a column, NaN where blank. ``galaxies[mask]`` is a subsample, in the
    table's order. ``"z"`` and ``"log_mass"`` are the values that `hosts` adopts. Of several
    tables, ``"counts"`` and ``"background"`` are the sums over the `observations`.

    Attributes
    ----------
    rows
        Where each galaxy is in the table, counted from 0.
    spectra
        The band, Γ and area of each table.
    assumptions
        Those that they were read with, which every fit to them takes over.
    left_out
        How many rows were left out, by reason.
    background_errors
        The fractional error of each table's background, in each field; None if it was measured.
    shifted
        Blank positions from other tables, which then stand for the sky in place of their own.
    """

    table: Columns
    rows: Integers
    spectra: tuple[Spectrum, ...]
    assumptions: Assumptions
    left_out: dict[str, int]
    _whole_hosts: Hosts
    _whole_columns: dict[str, Any]
    _whole_parts: list[dict[str, Any]]
    _mass_maps: MassMaps | PathLike | None
    background_errors: tuple[float | None, ...]
    shifted: Galaxies | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self._whole_columns or name in self.table

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: int | slice | list[int] | Integers | Booleans) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return replace(self, rows=np.sort(np.atleast_1d(self.rows[key]), kind="stable"))
        if key == "sfr_offset" and key not in self.table:
            return self["log_sfr"] - SFR_SEQUENCE_A17(log_mass=self["log_mass"], z=self["z"])
        if key not in self._whole_columns:
            text = key in ("field", "id")
            self._whole_columns[key] = self.table.text(key) if text else _numbers(self.table, key)
        whole = self._whole_columns[key]
        if len(self.rows) == len(whole) and np.all(self.rows[1:] > self.rows[:-1]):
            return np.broadcast_to(whole, whole.shape)  # a read-only view, not a large copy
        return whole[self.rows]

    def __repr__(self) -> str:
        left_out = "".join(f"; left out {n:,}: {reason}" for reason, n in self.left_out.items())
        return f"<{len(self):,} galaxies from {self.table.origin}{left_out}>"

    @property
    def hosts(self) -> Hosts:
        """Their redshifts and masses, with the errors, PDFs, samples or maps."""
        return self._whole_hosts[self.rows]

    @property
    def spectrum(self) -> Spectrum:
        """That of the first table."""
        return self.spectra[0]

    @property
    def observations(self) -> list[Self]:
        """For each table that was joined, those of the galaxies that have usable counts in it."""
        return [
            replace(
                self,
                rows=self.rows[np.isin(self.rows, part["usable rows"], kind="table")],
                spectra=self.spectra[index : index + 1],
                background_errors=self.background_errors[index : index + 1],
                _whole_columns=part,
                _whole_parts=[],
            )
            for index, part in enumerate(self._whole_parts)
        ] or [self]

    @property
    def cosmology(self) -> Cosmology:
        return self.assumptions.cosmology

    def text(self, name: str) -> np.ndarray:
        """A column as strings, empty where blank."""
        return self.table.text(name)[self.rows]

    def assuming(self, assumptions: Assumptions | None) -> Self:
        """With further assumptions, which must agree with any that they were read with."""
        both, spectra = Assumptions.of(self.assumptions, assumptions), self.spectra
        if both.photon_index is not None:
            spectra = tuple(replace(s, photon_index=float(both.photon_index)) for s in spectra)
        return replace(self, assumptions=both, spectra=spectra)

    def without(self, unwanted: Booleans, reason: str) -> Self:
        """Leave some galaxies out, and count them under ``reason``."""
        count = int(np.count_nonzero(unwanted))
        if count == 0:
            return self
        left_out = {**self.left_out, reason: self.left_out.get(reason, 0) + count}
        return replace(self, rows=self.rows[~unwanted], left_out=left_out)

    def having(self, *names: str) -> Self:
        """Leave out galaxies that have no value in one of these columns."""
        galaxies = self
        for name in names:
            galaxies = galaxies.without(~np.isfinite(galaxies[name]), f"blank {name}")
        return galaxies

    def require_some(self) -> Self:
        """Raise an InputError that gives the reasons if no galaxy is left."""
        if len(self) == 0:
            reasons = "; ".join(f"{n:,}: {reason}" for reason, n in self.left_out.items())
            raise InputError(f"{self.table.origin}: no galaxy is left to fit. {reasons}")
        return self

    def derived(self, name: str, compute: Callable[[Galaxies], Floats]) -> Floats:
        """These galaxies' rows of an array that is computed once, from all that were read."""
        values, places = self.once(name, compute)
        return values[places]

    def once[Value](
        self, name: str, compute: Callable[[Galaxies], Value]
    ) -> tuple[Value, Integers]:
        """What is computed once, from all that were read, and where these are among those."""
        usable = self._whole_columns["usable rows"]
        if name not in self._whole_columns:
            self._whole_columns[name] = compute(replace(self, rows=usable))
        every = len(usable) == len(self.table)
        return self._whole_columns[name], self.rows if every else np.searchsorted(usable, self.rows)

    def with_blanks(self, shifted: GalaxiesLike | None) -> Self:
        """With the counts at shifted positions as the sky under them, in every fit."""
        if shifted is None or shifted is self.shifted:
            return self
        columns = {name: each for name, each in self._whole_columns.items() if name != "the sky"}
        return replace(self, shifted=as_galaxies(shifted, like=self), _whole_columns=columns)

    def log_flux_per_luminosity(self, z: Floats) -> Floats:
        return np.log10(self.spectrum.flux_per_luminosity(z, self.cosmology))

    def counts_per_luminosity(self) -> Floats:
        """k of A17 eq. 12: expected counts per erg/s of rest-frame 2–10 keV luminosity."""
        if not self._whole_parts:
            flux = self.spectrum.flux_per_luminosity(self["z"], self.cosmology)
            return self["counts_per_flux"] * flux
        total = np.zeros(len(self))
        for part in filter(len, self.observations):
            total[np.searchsorted(self.rows, part.rows)] += part.counts_per_luminosity()
        return total

    def assumed(self, quantity: Literal["lx", "lambda"] = "lx") -> Assumptions:
        """What a fit of this quantity keeps, of how it became counts."""
        return self.assumptions.used_with(self.spectra, quantity)

    def _without_index(self) -> Assumptions:
        """The assumptions that hold for other tables too."""
        names = set(self.assumptions.stated) - {"photon_index"}
        return Assumptions(**{name: getattr(self.assumptions, name) for name in names})

    def _as_observation(self, *options: Any) -> Observation:
        *options_of_counts, index = options
        if self._whole_parts or any(option is not None for option in options_of_counts):
            raise InputError(
                f"{self.table.origin}: has been read already. Give its own options where it is "
                "read, and join all the tables in one list."
            )
        usable, kept = np.zeros((2, len(self.table)), bool)
        usable[self._whole_columns["usable rows"]] = kept[self.rows] = True
        return Observation(
            read_table(self.table),
            self.assuming(Assumptions(photon_index=index)).spectrum,
            {name: each for name, each in self._whole_columns.items() if name in (*_COUNTS, *_SKY)},
            {"left out when it was read": ~usable},
            self.background_errors[0],
            usable & ~kept,
        )


#: Galaxies that are read, a table that `read_galaxies` reads without options, or a list of either.
GalaxiesLike = Galaxies | TableLike | Sequence[Galaxies | TableLike]


def read_galaxies(
    source: GalaxiesLike,
    *,
    columns: Mapping[str, str] | None = None,
    ecf: float | Sequence[float | None] | None = None,
    eef: float | Sequence[float | None] | None = None,
    band: tuple[float, float] | Sequence[tuple[float, float] | None] | None = None,
    photon_index: float | Sequence[float | None] | None = None,
    arf: PathLike | Sequence[PathLike | None] | None = None,
    background_err: float | Sequence[float | None] | None = None,
    cosmology: CosmologyLike | None = None,
    h0: float | None = None,
    omega_m: float | None = None,
    assumptions: Assumptions | None = None,
    mass_maps: MassMaps | PathLike | None = None,
    use_flag: bool = True,
    to_stack: bool = False,
) -> Galaxies:
    """Read a table with one row per galaxy, detected or not.

    Parameters
    ----------
    source
        A file, ``Table``, DataFrame or dict with ``counts``, ``background`` (or
        ``background_counts`` and ``background_ratio``), ``exposure``, and a redshift and stellar
        mass in any form, such as ``z`` and ``log_mass``.
        A list of them is bands or observations of the same galaxies, which are joined by ``field``
        and ``id``. Each must have its ``band``, and the next six options may then be lists.
    columns
        Your names for our columns, as ``{"counts": "CTS_SOFT"}``.
    ecf, eef
        Flux per count rate (erg/cm² per count) and the aperture's enclosed fraction. They have no
        default: these arguments, else columns, else the table's metadata give them.
    band, photon_index
        The observed band (keV) and the assumed Γ. By default the table's metadata, else 0.5–2 keV
        and 1.9.
    arf
        The instrument's area, for absorbed AGN: an ARF file, ``"chandra"``, ``"xmm"`` or
        ``"erosita"``. By default what the table records, else a generic curve.
    background_err
        The fractional error of a ``background`` column's scale, in each field. By default the
        table's metadata, else 0.02. At 0 it is exact; otherwise blank positions calibrate it.
    cosmology, h0, omega_m
        A cosmology of any kind, or else the parameters of a flat one. By default 70 and 0.3.
    assumptions
        For every fit to these galaxies.
    mass_maps
        Joint maps of redshift and mass, matched by the column ``id``.
    use_flag
        Leave out rows whose ``flag`` column is not 0, as `xcore extract` marks them. Those that
        are only near another source stay, if blank positions show what such sources add.
    to_stack
        For `stack`: keep rows with no redshift or mass, and leave out those near another source.

    Returns
    -------
    Galaxies
        The usable rows.

    Raises
    ------
    InputError
        For a missing column or an impossible value. Rows that merely lack a value are left out,
        and counted in ``left_out``.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(100)
    >>> table["z"][0] = -99
    >>> xcore.read_galaxies(table, cosmology="Planck18")
    <99 galaxies from the table; left out 1: blank z>
    """
    if any(hasattr(s, "area_curve") for s in (source if isinstance(source, list) else [source])):
        raise InputError(
            "A Survey holds detected sources, for fit_accretion or fit_xlf. Give this a table of "
            "galaxies, detected or not, or what read_galaxies returns."
        )
    if h0 is not None or omega_m is not None:
        cosmology = Cosmology.of(cosmology, h0, omega_m)
    index: Any = None if isinstance(photon_index, list | tuple) else photon_index
    stated = Assumptions.of(Assumptions(cosmology=cosmology, photon_index=index), assumptions)
    sources: Any = source if is_table_list(source) else [source]
    if len(sources) > MAX_TABLES:
        raise InputError(f"Give up to {MAX_TABLES} tables: add up those of one band and telescope.")
    read = [each for each in sources if isinstance(each, Galaxies)]
    stated = Assumptions.of(stated, *(each._without_index() for each in read))
    mass_maps = mass_maps or next((each._mass_maps for each in read if each._mass_maps), None)
    options = {"ecf": ecf, "eef": eef, "band": band, "arf": arf, "background_err": background_err}
    options["photon_index"] = photon_index if stated.photon_index is None else stated.photon_index
    by_table = zip(*(one_each(n, v, len(sources)) for n, v in options.items()), strict=True)
    observations = [
        each._as_observation(*given)
        if isinstance(each, Galaxies)
        else _observation(each, columns, use_flag, to_stack, len(sources) > 1, *given)
        for each, given in zip(sources, by_table, strict=True)
    ]
    if len(observations) == 1:
        return _galaxies(observations[0].table, observations, stated, mass_maps, to_stack)
    if band is not None and len(set(map(str, one_each("band", band, len(sources))))) == 1:
        for each in observations:
            if recorded_spectrum(each.table).get("band", each.spectrum.band) != each.spectrum.band:
                raise InputError(
                    f"{each.table.origin}: records another band than the one given for all the "
                    "tables. Give one band for each table, or none."
                )
    return _galaxies(*joined(observations), stated, mass_maps, to_stack)


def _observation(
    source: TableLike,
    columns: Mapping[str, str] | None,
    use_flag: bool,
    to_stack: bool,
    one_of_several: bool,
    *given: Any,
) -> Observation:
    ecf, eef, band, arf, error, photon_index = given
    table = read_table(source, columns=columns, expect=_EXPECTED, lazy=not one_of_several)
    if len(table) > MAX_GALAXIES:
        raise InputError(f"{table.origin}: has over {MAX_GALAXIES:,} rows; split it.")
    for name in table.aliases:
        table.column(name)
    flagged, with_near = flagged_rows(table, with_near=not to_stack) if use_flag else (None, True)
    read = read_counts(table, ecf=ecf, eef=eef, skip=flagged)
    counts: dict[str, Any] = vars(read) | sky_columns(table, read, flagged, with_near, ecf, eef)
    error = background_error(table, error, measured=bool(np.isfinite(read.background_ratio).any()))
    unusable = ({} if flagged is None else {"flag is not 0": flagged}) | counts.pop("unusable")
    refuse_repeats(table)
    spectrum = recorded_spectrum(table, band=band, photon_index=photon_index, arf=arf)
    if one_of_several and "band" not in spectrum:
        raise InputError(
            f"{table.origin}: does not say which band it is in. With several tables, record each "
            "one's 'band', or give --band once for each (in Python, band=[(0.5, 2), (2, 7)])."
        )
    return Observation(table, Spectrum(**spectrum), counts, unusable, error)


def _galaxies(
    table: Columns,
    observations: list[Observation],
    stated: Assumptions,
    mass_maps: MassMaps | PathLike | None,
    to_stack: bool,
) -> Galaxies:
    hosts = read_hosts(table, mass_maps, of="galaxies")
    known = {"z": hosts.adopted_z, "log_mass": hosts.adopted_log_mass}
    whole, unusable = observations[0].columns | known, observations[0].unusable
    if len(observations) > 1:
        usable = np.array([each.usable for each in observations])
        unusable = {"no table has usable counts": ~usable.any(axis=0)}
        for name in ("counts", "background", "counts_per_flux"):
            whole[name] = np.sum([each.columns[name] for each in observations], 0, where=usable)
        del whole["background_ratio"]
    if unwanted := [each.unwanted for each in observations if each.unwanted is not None]:
        unusable = {"not selected": reduce(np.logical_or, unwanted)} | unusable
    if not to_stack:
        unusable = unusable | {
            "blank z": np.isnan(known["z"]),
            "z is not above 0": known["z"] <= 0,
            "blank log_mass": ~(known["log_mass"] > 0),  # FAST writes −1 for a failed fit
        }
    dropped, left_out = np.zeros(len(table), bool), {}
    for reason, bad in unusable.items():
        if count := int(np.count_nonzero(bad & ~dropped)):
            left_out[reason] = count
            dropped |= bad
    refuse_scaled_masses(table, known["log_mass"])
    refuse_respelled_fields(table)
    rows = whole["usable rows"] = np.flatnonzero(~dropped)
    refuse_shared_galaxies(table, whole, rows)
    parts = [
        each.columns | known | {"usable rows": np.flatnonzero(each.usable & ~dropped)}
        for each in (observations if len(observations) > 1 else ())
    ]
    spectra = tuple(each.spectrum for each in observations)
    errors = tuple(each.background_err for each in observations)
    return Galaxies(
        table, rows, spectra, stated, left_out, hosts, whole, parts, mass_maps, errors
    ).require_some()


def as_galaxies(
    source: GalaxiesLike, assumptions: Assumptions | None = None, *, like: Galaxies | None = None
) -> Galaxies:
    """``source``, read if need be, under ``assumptions``.

    A table that will be compared with ``like`` takes its assumptions and, unless it records
    another, its spectrum. They must agree.
    """
    if not isinstance(source, Galaxies):
        source = read_galaxies(source)
        if like and len(source.spectra) == 1:
            recorded: dict[str, Any] = {"arf": like.spectrum.arf} | recorded_spectrum(source.table)
            source = replace(source, spectra=(replace(like.spectrum, **recorded),))
        if like:
            source = replace(source, assumptions=like.assumptions)
    source = source.assuming(assumptions)
    if like and source.assumed() != like.assumed():
        raise InputError(
            f"{source.table.origin}: assumes {dict(source.assumed())}, but {like.table.origin} "
            f"assumes {dict(like.assumed())}. Read both with the same band and cosmology."
        )
    return source.require_some()


def _numbers(table: Columns, name: str) -> Floats:
    sentinels = GALAXY_SENTINELS if name in _NEVER_99 else SENTINELS
    values = table.numbers(name, _UNITS.get(name), sentinels=sentinels)
    if name == "log_sfr":
        remedy = "Give log10 of the rate in solar masses per year, not the rate."
        table.refuse(name, values > _LARGEST_LOG_SFR, f"is above {_LARGEST_LOG_SFR:g}", remedy)
    return values
