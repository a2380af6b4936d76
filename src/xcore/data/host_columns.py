"""Reading every form of redshift and mass that a catalogue may give."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xcore.arrays import Booleans, Floats, Integers
from xcore.data.hosts import Cells, Group, Hosts, Measured
from xcore.data.redshifts import cell_edges, divide_by_prior, read_redshift_pdfs, refuse_rows
from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.identifiers import find_ids, optional_ids
from xcore.io.mass_maps import MassMaps
from xcore.io.tables import SENTINELS, Columns
from xcore.physics.accretion import MASS_RATIO
from xcore.physics.cosmology import MAX_REDSHIFT

HOST_COLUMNS: tuple[str, ...] = (
    *(
        f"{name}{end}"
        for name in ("z", "z_phot", "log_mass")
        for end in ("", "_err", "_err_lo", "_err_hi")
    ),
    *("z_spec", "z_pdf", "z_grid", "z_prior", "z_samples", "log_mass_samples", "sample_prior"),
    *("log_bh_mass", "id"),
)
#: What galaxy catalogues write for "no value" in a column that cannot reach 99.
GALAXY_SENTINELS = (*SENTINELS, 99.0, 99.9, 99.99, 999.0, 9999.0)
VIRIAL_SCATTER = 0.5  # dex (G17 section 2.4)
_PLAUSIBLE_MASS = (3.0, 14.0)
_BLANK = "Leave the cell blank, or write -99, where there is no value."


def read_hosts(
    table: Columns,
    maps: MassMaps | PathLike | None = None,
    *,
    of: Literal["sources", "galaxies"] = "sources",
) -> Hosts:
    """Read every kind of redshift and mass. The fullest description of an object wins.

    A spectroscopic redshift, marked by ``z_spec`` or by ``z_err`` = 0, outranks any other.

    ``of`` X-ray sources, the probabilities are likelihoods, with any prior divided out, and a
    virial black-hole mass outranks any stellar mass. Of galaxies they are posteriors, masses are
    always stellar, and a catalogue's placeholders are let through for the caller to leave out.
    """
    if not (maps is None or isinstance(maps, MassMaps)):
        maps = MassMaps.read(maps)
    reader = _Reader(table, galaxies=of == "galaxies")
    if not (maps or reader.has("z_spec", "z_phot", "z_pdf", "z_samples")):
        table.column("z")
    if reader.galaxies and not (maps or reader.has("log_mass_samples")):
        table.column("log_mass")
    z, spectroscopic = reader.redshifts()
    log_mass, virial = reader.masses()
    if reader.galaxies and not (maps or reader.has("z_pdf", "z_samples", "log_mass_samples")):
        return Hosts.of(z, log_mass, [])
    groups: list[Group] = []
    free = ~(z.value <= 0)

    def add(found: Iterator[Group]) -> None:
        for group in found:
            groups.append(group)
            free[group.rows] = False

    if maps:
        index = np.where(free, _match(table, maps), -1)
        add(_map_groups(table, maps, index, z.value, spectroscopic, virial))
    samples = reader.mass_samples()
    if samples and reader.has("z_samples"):
        add(reader.joint_groups(samples, free & ~spectroscopic, virial))
    # A mass means nothing without the redshift at which it was fitted.
    unknown = free & np.isnan(z.value)
    pdfs = None
    if reader.has("z_pdf"):
        # In a galaxy catalogue, a blank z marks a photometric redshift that failed.
        skip = spectroscopic | ~free | unknown & (reader.galaxies and reader.has("z"))
        pdfs = read_redshift_pdfs(table, skip=skip, as_likelihood=not reader.galaxies)
        unknown &= ~pdfs.given
    if not reader.galaxies:
        log_mass = log_mass.having(unknown, np.nan, 0.0)
    tabulated = pdfs.given if pdfs else False
    sampled = samples.probability.any(axis=(1, 2)) & ~virial & ~unknown if samples else False
    for pdf in dict.fromkeys([None, pdfs]):
        for masses in dict.fromkeys([None, samples]):
            if pdf or masses or not reader.galaxies:
                rows = np.flatnonzero(free & (tabulated == bool(pdf)) & (sampled == bool(masses)))
                redshifts = Cells.on_grid(pdf.probability, pdf.z, pdf.edges)[rows] if pdf else None
                groups.append(Group(rows, redshifts, masses and masses[rows]))
    return Hosts.of(z, log_mass, groups)


@dataclass(frozen=True)
class _Reader:
    """The columns of a table of ``galaxies``, or else of X-ray sources."""

    table: Columns
    galaxies: bool

    def has(self, *names: str) -> bool:
        return any(name in self.table or name in self.table.aliases for name in names)

    @property
    def sentinels(self) -> tuple[float, ...]:
        return GALAXY_SENTINELS if self.galaxies else SENTINELS

    def numbers(self, name: str, unit: str | None = None) -> Floats:
        """All blank, at no cost in memory, if there is no such column."""
        if not self.has(name):
            return np.broadcast_to(np.nan, len(self.table))
        return self.table.numbers(name, unit, sentinels=self.sentinels)

    def redshift(self, name: str) -> Floats:
        values = self.numbers(name)
        if name != "z":  # EAZY and FAST catalogues write −1
            values = np.where(values <= 0 if self.galaxies else values == -1, np.nan, values)
        remedy = "Give redshifts, not velocities or distances."
        self.table.refuse(name, values > MAX_REDSHIFT, f"is above {MAX_REDSHIFT:g}", remedy)
        if not self.galaxies:
            remedy = f"Leave stars out of the table. {_BLANK}"
            self.table.refuse(name, values <= 0, "is not a redshift", remedy)
        return values

    def mass(self, name: str) -> Floats:
        values = self.numbers(name, "dex(Msun)")
        low, high = _PLAUSIBLE_MASS
        remedy = f"That is not a log mass: give log10 of solar masses. {_BLANK}"
        self.table.refuse(name, values > high, f"is above {high:g}", remedy)
        if not self.galaxies:
            self.table.refuse(name, values < low, f"is below {low:g}", remedy)
        return values

    def error(self, name: str) -> Floats:
        values = self.numbers(name)
        if self.galaxies:
            return np.where(values < 0, np.nan, values)
        remedy = f"Give a positive distance from {name.split('_err')[0]}, not a bound. {_BLANK}"
        self.table.refuse(name, (values < 0) | (values > 6), "is not an error", remedy)
        return values

    def refuse_non_distances(self, low: str, high: str, value: Floats) -> None:
        """Catalogues also give an interval by its ends, or by signed errors."""
        below, above = self.numbers(low), self.numbers(high)
        ends, signed = (below <= value) & (value <= above) & (below > 0), (below < 0) & (above > 0)
        for rows, problem in [(ends, "is the end of an interval"), (signed, "is negative")]:
            if np.count_nonzero(rows) > max(4, 0.8 * np.count_nonzero(above > 0)):
                remedy = f"Give positive distances from the value, here and in {high!r}."
                self.table.refuse(low, rows, problem, remedy)

    def measured(self, name: str, value: Floats) -> tuple[Measured, Booleans]:
        """The values with their errors, and which of them an error of zero marks as exact."""
        both, low, high = (f"{name}_err{end}" for end in ("", "_lo", "_hi"))
        if not self.has(both, low, high):
            none = np.broadcast_to(0.0, len(value))
            return Measured(value, none, none), np.broadcast_to(False, len(value))
        if self.has(low) != self.has(high):
            raise InputError(
                f"{self.table.origin}: has only one of {low!r} and {high!r}; add the other."
            )
        below = above = self.error(both)
        if self.has(low):
            self.refuse_non_distances(low, high, value)
            sides = np.array([self.error(low), self.error(high)])
            below, above = np.where(np.isfinite(sides).all(axis=0), sides, below)
        exact = (below == 0) & (above == 0) & np.isfinite(value)
        for side in (below, above):
            side[np.isnan(side)] = 0.0
        return Measured(value, below, above), exact

    def redshifts(self) -> tuple[Measured, Booleans]:
        """The redshifts, and which are spectroscopic."""
        z, spectroscopic = self.measured("z", self.redshift("z"))
        if self.has("z_phot") and not (self.galaxies and self.has("z")):
            errors = "z_phot" if self.has("z_phot_err", "z_phot_err_lo") else "z"
            other = self.measured(errors, self.redshift("z_phot"))[0]
            pairs = zip(vars(other).values(), vars(z).values(), strict=True)
            z = Measured(*(np.where(np.isnan(z.value), *pair) for pair in pairs))
        if not self.has("z_spec"):
            return z, spectroscopic
        exact = self.redshift("z_spec")
        given = np.isfinite(exact)
        return z.having(given, exact[given], 0.0), spectroscopic | given

    def masses(self) -> tuple[Measured, Booleans]:
        """The log masses, and which stand for a virial black-hole mass."""
        log_mass = self.measured("log_mass", self.mass("log_mass"))[0]
        if self.galaxies:
            return log_mass, np.broadcast_to(False, len(self.table))
        implied = self.mass("log_bh_mass") - np.log10(MASS_RATIO)
        virial = np.isfinite(implied)
        return log_mass.having(virial, implied[virial], VIRIAL_SCATTER), virial

    def mass_samples(self) -> Cells | None:
        """Blanks have no weight."""
        table, name = self.table, "log_mass_samples"
        if not self.has(name, "z_samples"):
            return None
        samples = table.vectors(name, "dex(Msun)", sentinels=self.sentinels)
        if self.galaxies:
            samples[samples <= 0] = np.nan
        bad = ((samples < _PLAUSIBLE_MASS[0]) | (samples > _PLAUSIBLE_MASS[1])).any(axis=1)
        refuse_rows(table, name, bad, "is not log masses", "Give log10 of solar masses.")
        weights = np.isfinite(samples).astype(float)
        if self.has("sample_prior") and not self.galaxies:
            weights = divide_by_prior(table, "sample_prior", weights)
        weights /= weights.sum(axis=1, keepdims=True).clip(min=1e-300)
        return Cells.of_samples(weights, np.nan_to_num(samples))

    def joint_groups(self, samples: Cells, wanted: Booleans, virial: Booleans) -> Iterator[Group]:
        table, masses = self.table, samples.low[:, 0]
        z = table.vectors("z_samples", sentinels=self.sentinels)
        if z.shape != masses.shape:
            raise InputError(
                f"{table.origin}: 'z_samples' and 'log_mass_samples' differ in length."
            )
        if self.galaxies:
            z[z < 0] = np.nan
        bad = ((z < 0) | (z > MAX_REDSHIFT)).any(axis=1)
        refuse_rows(table, "z_samples", bad, "is not redshifts", _BLANK)
        redshifts = Cells.of_samples(samples.probability[:, 0] * np.isfinite(z), np.nan_to_num(z))
        usable = redshifts.probability.any(axis=(1, 2)) & wanted
        rows = np.flatnonzero(usable & ~virial)
        paired = Cells.of_samples(np.ones((len(rows), z.shape[1], 1)), masses[rows, :, None])
        yield Group(rows, redshifts[rows], paired)
        rows = np.flatnonzero(usable & virial)
        yield Group(rows, redshifts[rows])


def _map_groups(
    table: Columns,
    maps: MassMaps,
    index: Integers,
    z: Floats,
    spectroscopic: Booleans,
    virial: Booleans,
) -> Iterator[Group]:
    z_grid = maps.z, cell_edges(maps.z).clip(min=0)
    mass_grid = maps.log_mass, cell_edges(maps.log_mass)
    by_z = maps.probability.sum(axis=2)[index]
    # A map that fills one redshift cell was made at a fixed redshift, which the table has exactly.
    fixed = spectroscopic | ((by_z > 0).sum(axis=1) == 1) & np.isfinite(z)
    rows = np.flatnonzero((index >= 0) & ~fixed & ~virial)
    given_z = maps.probability[index[rows]] / by_z[rows, :, None].clip(min=1e-37)
    yield Group(rows, Cells.on_grid(by_z[rows], *z_grid), Cells.on_grid(given_z, *mass_grid))
    rows = np.flatnonzero((index >= 0) & ~fixed & virial)
    yield Group(rows, Cells.on_grid(by_z[rows], *z_grid))
    rows = np.flatnonzero((index >= 0) & fixed & ~virial)
    position = np.interp(z[rows], maps.z, np.arange(len(maps.z)))
    below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
    share = (position - below)[:, None]
    masses = (1 - share) * maps.probability[index[rows], below]
    masses += share * maps.probability[index[rows], above]
    totals = masses.sum(axis=1, keepdims=True)
    empty = np.isin(np.arange(len(table)), rows[totals[:, 0] < 1e-30])
    remedy = "Make the map at that redshift."
    table.refuse("id", empty, "has a mass map that is empty at the source's redshift", remedy)
    yield Group(rows, None, Cells.on_grid(masses / totals, *mass_grid))


def _match(table: Columns, maps: MassMaps) -> Integers:
    """Each row's map, or −1."""
    ids, known = optional_ids(table)
    index = np.where(known, find_ids(ids, maps.ids), -1)
    if (index < 0).all():
        raise InputError(
            f"{table.origin}: no value of column {table.find('id')!r} is among the mass maps' ids, "
            f"such as {maps.ids[0]}. Give the ids of the catalogue that the maps were made from."
        )
    return index
