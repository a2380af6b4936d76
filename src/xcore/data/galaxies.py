"""A galaxy table, read and checked."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from xcore.arrays import Booleans, Floats, Integers
from xcore.data.counts import COUNT_COLUMNS, read_counts, recorded_spectrum
from xcore.data.redshifts import RedshiftPdfs, read_redshift_pdfs
from xcore.errors import InputError
from xcore.io.tables import SENTINELS, Columns, read_table
from xcore.physics.cosmology import MAX_REDSHIFT, Cosmology
from xcore.physics.relations import SFR_SEQUENCE_A17
from xcore.physics.spectrum import Spectrum

MAX_GALAXIES = 50_000_000

_EXPECTED = (*COUNT_COLUMNS, "z", "log_mass")
_LEAST_TYPICAL_LOG_MASS = 5.0  # masses in units of 1e10 M☉ have a median below it
_UNITS = {"log_mass": "dex(Msun)", "log_sfr": "dex(Msun / yr)", "ra": "deg", "dec": "deg"}
_SENTINELS = (*SENTINELS, 99.0, 99.9, 99.99, 999.0, 9999.0)
_NEVER_99 = {"z", "z_err", "log_mass", "log_mass_err", "log_sfr", "u_v", "v_j"}
# Column: the largest plausible value, and the remedy for a larger one.
_CEILINGS = {
    "z": (MAX_REDSHIFT, "Give redshifts, not velocities or distances."),
    "log_mass": (14.0, "Give log10 of the mass in solar masses, not the mass."),
    "log_sfr": (6.0, "Give log10 of the rate in solar masses per year, not the rate."),
    "log_mass_err": (3.0, "Give the error in dex."),
}


@dataclass(frozen=True, eq=False)
class Galaxies:
    """The usable rows of a galaxy table. Make one with `read_galaxies`.

    ``galaxies["z"]`` is a column, NaN where blank. ``galaxies[mask]`` is a subsample, in the
    table's order.

    Attributes
    ----------
    rows
        Where each galaxy is in the table, counted from 0.
    left_out
        How many rows were left out, by reason.
    """

    table: Columns
    rows: Integers
    spectrum: Spectrum
    cosmology: Cosmology
    left_out: dict[str, int]
    _whole_columns: dict[str, Any]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self._whole_columns or name in self.table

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

    def redshift_pdfs(self) -> RedshiftPdfs | None:
        """The whole table's tabulated redshift probabilities, if it has any."""
        if "z_pdf" in self.table and "z_pdf" not in self._whole_columns:
            # An error of zero marks a spectroscopic redshift, which goes before any PDF.
            exact = self.table.numbers("z_err") == 0 if "z_err" in self.table else None
            pdfs = read_redshift_pdfs(self.table, skip=exact, as_likelihood=False)
            self._whole_columns["z_pdf"] = pdfs
        return self._whole_columns.get("z_pdf")

    def counts_per_luminosity(self) -> Floats:
        """k of A17 eq. 12: expected counts per erg/s of rest-frame 2–10 keV luminosity."""
        return self["counts_per_flux"] * self.spectrum.flux_per_luminosity(
            self["z"], self.cosmology
        )

    def assumptions(self) -> dict[str, Any]:
        """What a result records of how luminosities became counts."""
        return {
            **vars(self.spectrum),
            **self.cosmology.recorded(),
            "band": list(self.spectrum.band),
        }


def read_galaxies(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    ecf: float | None = None,
    eef: float | None = None,
    band: tuple[float, float] | None = None,
    photon_index: float | None = None,
    h0: float = 70.0,
    omega_m: float = 0.3,
    use_flag: bool = True,
) -> Galaxies:
    """Read a table with one row per galaxy, detected or not.

    Parameters
    ----------
    source
        A file, ``Table``, DataFrame or dict with ``counts``, ``background`` (or
        ``background_counts`` and ``background_ratio``), ``exposure``, ``z`` and ``log_mass``.
    columns
        Your names for our columns, as ``{"counts": "CTS_SOFT"}``.
    ecf, eef
        Flux per count rate (erg/cm² per count) and the aperture's enclosed fraction. They have no
        default: these arguments, else columns, else the table's metadata give them.
    band, photon_index
        The observed band (keV) and the assumed Γ. By default the table's metadata, else 0.5–2 keV
        and 1.9.
    h0, omega_m
        The flat cosmology.
    use_flag
        Leave out rows whose ``flag`` column is not 0, as `xcore extract` marks them.

    Raises
    ------
    InputError
        For a missing column or an impossible value. Rows that merely lack a value are left out,
        and counted in ``left_out``.
    """
    table = read_table(source, columns=columns, expect=_EXPECTED, lazy=True)
    if len(table) > MAX_GALAXIES:
        raise InputError(f"{table.origin}: has over {MAX_GALAXIES:,} rows; split it.")
    for name in table.aliases:
        table.column(name)
    flagged = table.numbers("flag") != 0 if use_flag and "flag" in table else None
    counts = read_counts(table, ecf=ecf, eef=eef, skip=flagged)
    whole = {name: column for name, column in vars(counts).items() if name != "unusable"}
    whole |= {name: _numbers(table, name) for name in ("z", "log_mass")}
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
    spectrum = Spectrum(**recorded_spectrum(table, band=band, photon_index=photon_index))
    cosmology = Cosmology(h0=h0, omega_m=omega_m)
    rows = whole["usable rows"] = np.flatnonzero(~dropped)
    return Galaxies(table, rows, spectrum, cosmology, left_out, whole).require_some()


def as_galaxies(source: Any, like: Galaxies | None = None) -> Galaxies:
    """``source`` if it is already read, else `read_galaxies` of it.

    One that will be compared with ``like`` takes its cosmology and, unless the table records
    another, its spectrum. They must agree.
    """
    if not isinstance(source, Galaxies):
        source = read_galaxies(source)
        if like:
            spectrum = replace(like.spectrum, **recorded_spectrum(source.table))
            source = replace(source, spectrum=spectrum, cosmology=like.cosmology)
    if like and source.assumptions() != like.assumptions():
        raise InputError(
            f"{source.table.origin}: assumes {source.assumptions()}, but {like.table.origin} "
            f"assumes {like.assumptions()}. Read both with the same band and cosmology."
        )
    return source.require_some()


def _numbers(table: Columns, name: str) -> Floats:
    sentinels = _SENTINELS if name in _NEVER_99 else SENTINELS
    values = table.numbers(name, _UNITS.get(name), sentinels=sentinels)
    if name in _CEILINGS:
        ceiling, remedy = _CEILINGS[name]
        table.refuse(name, values > ceiling, f"is above {ceiling:g}", remedy)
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


def _refuse_scaled_masses(table: Columns, log_mass: Floats) -> None:
    low = (log_mass > 0) & (log_mass < _LEAST_TYPICAL_LOG_MASS)
    if 2 * np.count_nonzero(low) > np.count_nonzero(log_mass > 0):
        remedy = "Give log10 of the mass in solar masses, not the mass in larger units."
        table.refuse("log_mass", low, f"is below {_LEAST_TYPICAL_LOG_MASS:g}", remedy)


def _refuse_respelled_fields(table: Columns) -> None:
    """Two spellings of one field would be jackknifed, and given mass limits, as two fields."""
    if "field" not in table or table.column("field").dtype.kind not in "SU":
        return
    labels = np.asarray(np.ma.getdata(table.column("field")))
    used = ~np.ma.getmaskarray(table.column("field")) & np.r_[True, labels[1:] != labels[:-1]]
    spellings: dict[str, str] = {}
    for label in sorted(set(labels[used].tolist())):
        name = (label.decode(errors="replace") if isinstance(label, bytes) else label).strip()
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, name)) != name:
            raise InputError(
                f"{table.origin}: column {table.find('field')!r} has both {other!a} and {name!a}. "
                "Spell each field in one way."
            )
