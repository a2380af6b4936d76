"""A galaxy table, read and checked."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, overload

import numpy as np

from xcore.arrays import Booleans, Floats, Integers, TableLike
from xcore.data.assumptions import Assumptions
from xcore.data.counts import COUNT_COLUMNS, read_counts, recorded_spectrum
from xcore.data.host_columns import GALAXY_SENTINELS, read_hosts
from xcore.data.hosts import Hosts
from xcore.data.repeats import beyond_chance, blank, labels, may_repeat
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.identifiers import repeats
from xcore.io.mass_maps import MassMaps
from xcore.io.tables import SENTINELS, Columns, read_table
from xcore.physics.cosmology import Cosmology, CosmologyLike
from xcore.physics.relations import SFR_SEQUENCE_A17
from xcore.physics.spectrum import Spectrum

MAX_GALAXIES = 50_000_000

_EXPECTED = (*COUNT_COLUMNS, "z", "log_mass")
_LEAST_TYPICAL_LOG_MASS = 5.0  # masses in units of 1e10 M☉ have a median below it
_LARGEST_LOG_SFR = 6.0
_UNITS = {"log_sfr": "dex(Msun / yr)", "ra": "deg", "dec": "deg"}
_NEVER_99 = {"z_err", "log_mass_err", "log_sfr", "u_v", "v_j"}


@dataclass(frozen=True, eq=False)
class Galaxies:
    """The usable rows of a galaxy table. Make one with `read_galaxies`.

    ``galaxies["z"]`` is a column, NaN where blank. ``galaxies[mask]`` is a subsample, in the
    table's order. ``"z"`` and ``"log_mass"`` are the values that `hosts` adopts.

    Attributes
    ----------
    rows
        Where each galaxy is in the table, counted from 0.
    assumptions
        Those that they were read with, which every fit to them takes over.
    left_out
        How many rows were left out, by reason.
    """

    table: Columns
    rows: Integers
    spectrum: Spectrum
    assumptions: Assumptions
    left_out: dict[str, int]
    _whole_hosts: Hosts
    _whole_columns: dict[str, Any]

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
    def cosmology(self) -> Cosmology:
        return self.assumptions.cosmology

    def assuming(self, assumptions: Assumptions | None) -> Self:
        """With further assumptions, which must agree with any that they were read with."""
        joined, spectrum = Assumptions.of(self.assumptions, assumptions), self.spectrum
        if joined.photon_index is not None:
            spectrum = replace(spectrum, photon_index=float(joined.photon_index))
        return replace(self, assumptions=joined, spectrum=spectrum)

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

    def derived(self, name: str, compute: Callable[["Galaxies"], Floats]) -> Floats:
        """These galaxies' rows of an array that is computed once, from all that were read."""
        if name not in self._whole_columns:
            usable = self._whole_columns["usable rows"]
            values = compute(replace(self, rows=usable))
            self._whole_columns[name] = np.zeros((len(self.table), *values.shape[1:]))
            self._whole_columns[name][usable] = values
        return self._whole_columns[name][self.rows]

    def log_flux_per_luminosity(self, z: Floats) -> Floats:
        return np.log10(self.spectrum.flux_per_luminosity(z, self.cosmology))

    def counts_per_luminosity(self) -> Floats:
        """k of A17 eq. 12: expected counts per erg/s of rest-frame 2–10 keV luminosity."""
        return self["counts_per_flux"] * self.spectrum.flux_per_luminosity(
            self["z"], self.cosmology
        )

    def assumed(self, quantity: Literal["lx", "lambda"] = "lx") -> Assumptions:
        """What a fit of this quantity keeps, of how it became counts."""
        return self.assumptions.used_with(self.spectrum, quantity)


#: Galaxies that are read, or a table that `read_galaxies` reads without options.
GalaxiesLike = Galaxies | TableLike


def read_galaxies(
    source: TableLike,
    *,
    columns: Mapping[str, str] | None = None,
    ecf: float | None = None,
    eef: float | None = None,
    band: tuple[float, float] | None = None,
    photon_index: float | None = None,
    cosmology: CosmologyLike | None = None,
    h0: float | None = None,
    omega_m: float | None = None,
    assumptions: Assumptions | None = None,
    mass_maps: MassMaps | PathLike | None = None,
    use_flag: bool = True,
) -> Galaxies:
    """Read a table with one row per galaxy, detected or not.

    Parameters
    ----------
    source
        A file, ``Table``, DataFrame or dict with ``counts``, ``background`` (or
        ``background_counts`` and ``background_ratio``), ``exposure``, and a redshift and stellar
        mass in any form, such as ``z`` and ``log_mass``.
    columns
        Your names for our columns, as ``{"counts": "CTS_SOFT"}``.
    ecf, eef
        Flux per count rate (erg/cm² per count) and the aperture's enclosed fraction. They have no
        default: these arguments, else columns, else the table's metadata give them.
    band, photon_index
        The observed band (keV) and the assumed Γ. By default the table's metadata, else 0.5–2 keV
        and 1.9.
    cosmology, h0, omega_m
        A cosmology of any kind, or else the parameters of a flat one. By default 70 and 0.3.
    assumptions
        For every fit to these galaxies.
    mass_maps
        Joint maps of redshift and mass, matched by the column ``id``.
    use_flag
        Leave out rows whose ``flag`` column is not 0, as `xcore extract` marks them.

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
    stated = Assumptions.of(
        Assumptions(cosmology=cosmology, photon_index=photon_index), assumptions
    )
    table = read_table(source, columns=columns, expect=_EXPECTED, lazy=True)
    if len(table) > MAX_GALAXIES:
        raise InputError(f"{table.origin}: has over {MAX_GALAXIES:,} rows; split it.")
    for name in table.aliases:
        table.column(name)
    flagged = table.numbers("flag") != 0 if use_flag and "flag" in table else None
    counts = read_counts(table, ecf=ecf, eef=eef, skip=flagged)
    whole = {name: column for name, column in vars(counts).items() if name != "unusable"}
    hosts = read_hosts(table, mass_maps, of="galaxies")
    whole |= {"z": hosts.adopted_z, "log_mass": hosts.adopted_log_mass}
    unusable = {
        "flag is not 0": flagged,
        **counts.unusable,
        "blank z": np.isnan(whole["z"]),
        "z is not above 0": whole["z"] <= 0,
        "blank log_mass": ~(whole["log_mass"] > 0),  # FAST writes −1 for a failed fit
    }
    dropped, left_out = np.zeros(len(table), bool), {}
    for reason, rows in unusable.items():
        if rows is not None and (count := int(np.count_nonzero(rows & ~dropped))):
            left_out[reason] = count
            dropped |= rows
    _refuse_repeats(table)
    _refuse_scaled_masses(table, whole["log_mass"])
    _refuse_respelled_fields(table)
    spectrum = Spectrum(**recorded_spectrum(table, band=band, photon_index=stated.photon_index))
    rows = whole["usable rows"] = np.flatnonzero(~dropped)
    _refuse_shared_galaxies(table, whole, rows)
    return Galaxies(table, rows, spectrum, stated, left_out, hosts, whole).require_some()


def as_galaxies(
    source: GalaxiesLike, assumptions: Assumptions | None = None, *, like: Galaxies | None = None
) -> Galaxies:
    """``source``, read if need be, under ``assumptions``.

    A table that will be compared with ``like`` takes its assumptions and, unless it records
    another, its spectrum. They must agree.
    """
    if not isinstance(source, Galaxies):
        source = read_galaxies(source)
        if like:
            spectrum = replace(like.spectrum, **recorded_spectrum(source.table))
            source = replace(source, spectrum=spectrum, assumptions=like.assumptions)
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


def _refuse_repeats(table: Columns) -> None:
    """A galaxy that is listed twice would count twice. Ids may start afresh in each field."""
    if "id" not in table:
        return
    column = table.column("id")
    ids = np.asarray(np.ma.getdata(column))
    if np.all(ids[1:] > ids[:-1]):
        return
    keys = [ids, *([np.asarray(table.column("field"))] if "field" in table else [])]
    order = np.lexsort(keys)
    repeated = np.zeros(len(table), bool)
    repeated[order[1:]] = np.all([key[order[1:]] == key[order[:-1]] for key in keys], axis=0)
    table.refuse(
        "id",
        repeated & ~np.ma.getmaskarray(column),
        "repeats an earlier id",
        "List each galaxy once. If ids start afresh in each field, add a 'field' column.",
    )


def _refuse_shared_galaxies(table: Columns, whole: dict[str, Any], rows: Integers) -> None:
    """Fields that overlap list some galaxies twice, at one redshift and mass."""
    if "field" not in table or len(rows) < 2:
        return
    fields = np.asarray(table.column("field"))
    if not may_repeat([whole["z"], whole["log_mass"]]) or np.all(fields[1:] == fields[0]):
        return
    identities = {"id": ["id"], "position": ["ra", "dec"]}
    keys = {
        what: [table.column(name) for name in names]
        for what, names in identities.items()
        if all(name in table for name in names)
    } or {"counts": [whole[name] for name in ("counts", "background", "counts_per_flux")]}
    for what, columns in keys.items():
        arrays = [np.asarray(column) for column in (whole["z"], whole["log_mass"], *columns)]
        if np.all(arrays[2][1:] > arrays[2][:-1]) or not may_repeat(arrays):
            continue
        used = rows[~np.any([blank(column) for column in columns], axis=0)[rows]]
        if not used.size:
            continue
        host, identity = (labels(*(a[used] for a in part)) for part in (arrays[:2], arrays[2:]))
        repeated = np.zeros(len(table), bool)
        repeated[used] = beyond_chance(host, identity) & ~repeats(
            labels(host, identity, fields[used])
        )
        table.refuse(
            "field",
            repeated,
            f"lists a galaxy of another field again, with the same {what}, redshift and mass,",
            "It would count twice. Keep its deepest row, or give the others a 'flag' of 1.",
        )


def _refuse_scaled_masses(table: Columns, log_mass: Floats) -> None:
    low = (log_mass > 0) & (log_mass < _LEAST_TYPICAL_LOG_MASS)
    if "log_mass" in table and 2 * np.count_nonzero(low) > np.count_nonzero(log_mass > 0):
        remedy = "Give log10 of the mass in solar masses, not the mass in larger units."
        table.refuse("log_mass", low, f"is below {_LEAST_TYPICAL_LOG_MASS:g}", remedy)


def _refuse_respelled_fields(table: Columns) -> None:
    """Two spellings of one field would be jackknifed, and given mass limits, as two fields."""
    if "field" not in table or table.column("field").dtype.kind not in "SU":
        return
    fields = np.asarray(np.ma.getdata(table.column("field")))
    used = ~np.ma.getmaskarray(table.column("field")) & np.r_[True, fields[1:] != fields[:-1]]
    fields = fields[used]
    if fields.dtype.kind == "S" and fields.itemsize <= 8:  # as integers they sort far faster
        fields = np.unique(fields.astype("S8").view("u8")).view("S8")
    spellings: dict[str, str] = {}
    for label in sorted(set(fields.tolist())):
        name = (label.decode(errors="replace") if isinstance(label, bytes) else label).strip()
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, name)) != name:
            raise InputError(
                f"{table.origin}: column {table.find('field')!r} has both {other!a} and {name!a}. "
                "Spell each field in one way."
            )
