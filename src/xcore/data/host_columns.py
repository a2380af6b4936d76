"""Reading every form of redshift and mass that a catalogue may give."""

import numpy as np

from xcore.arrays import Booleans, Floats, Integers
from xcore.data.hosts import Cells, Group, Hosts, Measured
from xcore.data.redshifts import cell_edges, divide_by_prior, read_redshift_pdfs, refuse_rows
from xcore.errors import InputError
from xcore.io.identifiers import find_ids, optional_ids
from xcore.io.mass_maps import MassMaps
from xcore.io.tables import Columns
from xcore.physics.accretion import MASS_RATIO
from xcore.physics.cosmology import MAX_REDSHIFT

HOST_COLUMNS: tuple[str, ...] = (
    *(f"{name}{end}" for name in ("z", "log_mass") for end in ("", "_err", "_err_lo", "_err_hi")),
    *("z_spec", "z_pdf", "z_grid", "z_prior", "z_samples", "log_mass_samples", "sample_prior"),
    *("log_bh_mass", "id"),
)
VIRIAL_SCATTER = 0.5  # dex (G17 section 2.4)
_PLAUSIBLE_MASS = (3.0, 14.0)
_BLANK = "Leave the cell blank, or write -99, where there is no value."


def read_hosts(table: Columns, maps: MassMaps | None = None) -> Hosts:
    """Read every kind of redshift and mass. The fullest description of a source wins.

    A spectroscopic redshift, marked by ``z_spec`` or by ``z_err`` = 0, outranks any other, and a
    virial black-hole mass outranks any stellar mass.
    """
    if not (maps or any(name in table for name in ("z_spec", "z_pdf", "z_samples"))):
        table.column("z")
    z, spectroscopic = _redshifts(table)
    log_mass, virial = _masses(table)
    hosts = Hosts(z, log_mass)
    if maps:
        _add_maps(hosts, table, maps, spectroscopic, virial)
    samples, weights = _mass_samples(table)
    sampled = weights.any(axis=1) & ~virial
    if "z_samples" in table:
        _add_joint_samples(hosts, table, samples, weights, ~spectroscopic, virial)
    pdfs = None
    if "z_pdf" in table:
        pdfs = read_redshift_pdfs(table, skip=spectroscopic | ~hosts.ungrouped())
    tabulated = pdfs.given if pdfs else np.zeros(len(table), bool)
    # A mass means nothing without the redshift at which it was fitted.
    unknown = np.isnan(z.value) & ~tabulated
    log_mass.set(unknown, np.nan, 0.0)
    sampled &= ~unknown
    free = hosts.ungrouped()
    for with_pdf in (False, True):
        for with_samples in (False, True):
            rows = np.flatnonzero(free & (tabulated == with_pdf) & (sampled == with_samples))
            redshifts = masses = None
            if pdfs and with_pdf:
                redshifts = Cells.of(pdfs.probability[rows], pdfs.edges[:-1], np.diff(pdfs.edges))
            if with_samples:
                masses = Cells.of(weights[rows], samples[rows])
            hosts.add(Group(rows, redshifts, masses))
    return hosts


def _optional(table: Columns, name: str, unit: str | None = None) -> Floats:
    if name not in table and name not in table.aliases:
        return np.full(len(table), np.nan)
    return table.numbers(name, unit)


def _errors(table: Columns, name: str) -> tuple[Floats, Floats]:
    """The errors below and above, NaN where blank."""
    both, below, above = (f"{name}_err{end}" for end in ("", "_lo", "_hi"))
    if (below in table) != (above in table):
        raise InputError(f"{table.origin}: has only one of {below!r} and {above!r}; add the other.")
    errors = {column: _optional(table, column) for column in (both, below, above)}
    for column, values in errors.items():
        remedy = f"Give a positive distance from {name}, not a bound. {_BLANK}"
        table.refuse(column, (values < 0) | (values > 6), "is not an error", remedy)
    split = np.isfinite(errors[below] + errors[above])
    return np.where(split, errors[below], errors[both]), np.where(
        split, errors[above], errors[both]
    )


def _redshifts(table: Columns) -> tuple[Measured, Booleans]:
    value, exact = _optional(table, "z"), _optional(table, "z_spec")
    exact[exact == -1] = np.nan  # as EAZY and FAST catalogues write it
    for name, values in (("z", value), ("z_spec", exact)):
        remedy = f"Leave stars out of the table. {_BLANK}"
        table.refuse(name, (values <= 0) | (values > MAX_REDSHIFT), "is not a redshift", remedy)
    below, above = _errors(table, "z")
    spectroscopic = (below == 0) & (above == 0) & np.isfinite(value) | np.isfinite(exact)
    z = Measured(value, np.nan_to_num(below), np.nan_to_num(above))
    z.set(np.isfinite(exact), exact[np.isfinite(exact)], 0.0)
    return z, spectroscopic


def _masses(table: Columns) -> tuple[Measured, Booleans]:
    value, black_hole = (_optional(table, n, "dex(Msun)") for n in ("log_mass", "log_bh_mass"))
    for name, values in (("log_mass", value), ("log_bh_mass", black_hole)):
        bad = (values < _PLAUSIBLE_MASS[0]) | (values > _PLAUSIBLE_MASS[1])
        table.refuse(name, bad, "is not a log mass", f"Give log10 of solar masses. {_BLANK}")
    log_mass = Measured(value, *map(np.nan_to_num, _errors(table, "log_mass")))
    virial = np.isfinite(black_hole)
    log_mass.set(virial, black_hole[virial] - np.log10(MASS_RATIO), VIRIAL_SCATTER)
    return log_mass, virial


def _mass_samples(table: Columns) -> tuple[Floats, Floats]:
    """The samples, and their weights: the inverse of their prior, and zero for blanks."""
    if "log_mass_samples" not in table and "z_samples" not in table:
        return np.empty((len(table), 0)), np.empty((len(table), 0))
    samples = table.vectors("log_mass_samples", "dex(Msun)")
    bad = ((samples < _PLAUSIBLE_MASS[0]) | (samples > _PLAUSIBLE_MASS[1])).any(axis=1)
    refuse_rows(table, "log_mass_samples", bad, "is not log masses", "Give log10 of solar masses.")
    weights = np.isfinite(samples).astype(float)
    if "sample_prior" in table:
        weights = divide_by_prior(table, "sample_prior", weights)
    return np.nan_to_num(samples), weights / weights.sum(axis=1, keepdims=True).clip(min=1e-300)


def _add_joint_samples(
    hosts: Hosts,
    table: Columns,
    masses: Floats,
    weights: Floats,
    wanted: Booleans,
    virial: Booleans,
) -> None:
    z = table.vectors("z_samples")
    if z.shape != masses.shape:
        raise InputError(f"{table.origin}: 'z_samples' and 'log_mass_samples' differ in length.")
    bad = ((z < 0) | (z > MAX_REDSHIFT)).any(axis=1)
    refuse_rows(table, "z_samples", bad, "is not redshifts", _BLANK)
    weights, z = weights * np.isfinite(z), np.nan_to_num(z)
    usable = weights.any(axis=1) & wanted & hosts.ungrouped()
    rows = np.flatnonzero(usable & ~virial)
    paired = Cells.of(np.ones((len(rows), z.shape[1], 1)), masses[rows, :, None])
    hosts.add(Group(rows, Cells.of(weights[rows], z[rows]), paired))
    rows = np.flatnonzero(usable & virial)
    hosts.add(Group(rows, Cells.of(weights[rows], z[rows])))


def _add_maps(
    hosts: Hosts, table: Columns, maps: MassMaps, spectroscopic: Booleans, virial: Booleans
) -> None:
    index = _match(table, maps)
    z_edges, mass_edges = cell_edges(maps.z).clip(min=0), cell_edges(maps.log_mass)
    z_cells, mass_cells = ((edges[:-1], np.diff(edges)) for edges in (z_edges, mass_edges))
    by_z = maps.probability.sum(axis=2)[index]
    # A map that fills one redshift cell was made at a fixed redshift, which the table has exactly.
    fixed = spectroscopic | ((by_z > 0).sum(axis=1) == 1) & np.isfinite(hosts.z.value)
    rows = np.flatnonzero((index >= 0) & ~fixed & ~virial)
    given_z = maps.probability[index[rows]] / by_z[rows, :, None].clip(min=1e-37)
    hosts.add(Group(rows, Cells.of(by_z[rows], *z_cells), Cells.of(given_z, *mass_cells)))
    rows = np.flatnonzero((index >= 0) & ~fixed & virial)
    hosts.add(Group(rows, Cells.of(by_z[rows], *z_cells)))
    rows = np.flatnonzero((index >= 0) & fixed & ~virial)
    position = np.interp(hosts.z.value[rows], maps.z, np.arange(len(maps.z)))
    below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
    share = (position - below)[:, None]
    masses = (1 - share) * maps.probability[index[rows], below]
    masses += share * maps.probability[index[rows], above]
    totals = masses.sum(axis=1, keepdims=True)
    empty = np.isin(np.arange(len(table)), rows[totals[:, 0] < 1e-30])
    remedy = "Make the map at that redshift."
    table.refuse("id", empty, "has a mass map that is empty at the source's redshift", remedy)
    hosts.add(Group(rows, None, Cells.of(masses / totals, *mass_cells)))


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
