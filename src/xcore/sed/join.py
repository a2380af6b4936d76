"""Adding other codes' host properties to a table of galaxies or X-ray sources."""

from collections.abc import Mapping, Sequence

import numpy as np
from astropy.table import MaskedColumn, Table

from xcore.arrays import Floats, Integers, TableLike
from xcore.errors import InputError
from xcore.io.files import origin_of
from xcore.io.host_results import read_hosts
from xcore.io.identifiers import find_ids, optional_ids, take, unique_ids
from xcore.io.optical.host_redshifts import SPECTROSCOPIC_Z, first_redshift
from xcore.io.result import Result
from xcore.io.sky import POSITION_NAMES, directions, read_positions
from xcore.io.tables import Columns, read_table

MAX_RADIUS = 60.0  # arcsec; beyond it the nearest galaxy is a matter of chance
_SAME_Z = 0.03  # in z / (1 + z): FAST's redshift steps, and rounding, stay within it
_FITTED_AT_Z = ("log_mass", "rest_u", "rest_v", "rest_j")
_ERRORS = ("_err", "_16", "_50", "_84")


def join_hosts(
    table: TableLike,
    results: TableLike | Result | Sequence[TableLike | Result],
    *,
    positions: TableLike | None = None,
    radius: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> Table:
    """A copy of ``table`` with the columns of FAST, EAZY, CIGALE or xcore results added.

    Parameters
    ----------
    table : path or table
        Its rows and columns are kept, in order. Rows without a match get NaN.
    results : path, table or SedFit, or a sequence of them
        See `read_hosts`. A column whose name is taken gets the code's name, as in ``z_fast``.
    positions : path or table, optional
        The catalogue that was fitted, with ``id``, ``ra`` and ``dec`` in degrees. With it, each
        row takes the nearest galaxy. Without it, rows are matched by ``id``.
    radius : float, optional
        How far that galaxy may be, up to 60 arcsec. It goes with ``positions``.
    columns : mapping, optional
        ``table``'s names for ``id``, ``ra``, ``dec`` and ``z``.

    Returns
    -------
    Table
        ``meta["joined"]`` says what matched, and which models gave it. ``z_differs`` marks the
        rows where a mass or colour is for another redshift than ``z_spec``, or else ``z``.

    Examples
    --------
    >>> hosts = {"id": [1, 2], "log_mass": [9.5, 10.5]}
    >>> xcore.join_hosts({"id": [2, 3]}, hosts)["log_mass"].tolist()
    [10.5, nan]
    """
    if (positions is None) != (radius is None):
        raise InputError("To match by position, give both --positions and --radius.")
    target = read_table(table, columns=columns, expect={"id", "z", *POSITION_NAMES})
    joined, notes = target.table.copy(), []
    if positions is None or radius is None:
        ids, known = optional_ids(target)
    else:
        ids, known = _nearest_ids(target, joined, positions, radius)
    rest_fluxes = []
    if isinstance(results, str) or not isinstance(results, Sequence):
        results = [results]
    for source in results:
        hosts, origin = read_hosts(source), origin_of(source, "the results")
        rows = np.where(known, find_ids(ids, np.asarray(hosts["id"])), -1)
        if (rows < 0).all():
            raise InputError(
                f"{origin}: has none of the ids wanted, such as {ids[known][0]}; its own are like "
                f"{hosts['id'][0]}. Name the column with --column id=NAME, or use --positions."
            )
        names = _add_columns(joined, hosts, rows)
        origin += f" ({hosts.meta['models']})" if hosts.meta.get("models") else ""
        notes.append(f"{origin}: {(rows >= 0).sum():,} of {len(rows):,} rows, {', '.join(names)}")
        theirs = read_table(hosts)
        fitted = "z_rest" if "z_rest" in theirs else "z"
        if fitted in theirs and any(name in theirs for name in _FITTED_AT_Z):
            _mark_other_redshifts(joined, target, take(theirs.numbers(fitted), rows))
        if hosts.meta["code"] == "eazy":
            bands = [band for band in "uvj" if f"rest_{band}" in theirs]
            rest_fluxes.append({b: take(theirs.numbers(f"rest_{b}"), rows) for b in bands})
    if colours := _add_colours(joined, rest_fluxes):
        notes.append(f"From the rest-frame fluxes: {', '.join(colours)}")
    joined.meta["joined"] = notes
    return joined


def _nearest_ids(
    target: Columns, joined: Table, positions: TableLike, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The id of each row's nearest galaxy. Adds it, its distance and its rivals to ``joined``."""
    from scipy.spatial import KDTree  # slow to import, and matching by id does without it

    if not 0 < radius <= MAX_RADIUS:
        raise InputError(f"radius is {radius:g}: give up to {MAX_RADIUS:g} arcsec.")
    catalog = read_table(positions, expect={"id", *POSITION_NAMES})
    galaxies, sources = (directions(*read_positions(table)) for table in (catalog, target))
    placed, located = np.isfinite(galaxies[:, 0]), np.isfinite(sources[:, 0])
    # Rows without a position go to the centre of the sphere, which is near nothing.
    tree, sources = KDTree(galaxies[placed]), np.where(located[:, None], sources, 0)
    distance, nearest = tree.query(sources, distance_upper_bound=radius)
    known = np.isfinite(distance)
    if not known.any():
        raise InputError(f"{catalog.origin}: has no galaxy within {radius:g} arcsec of any row.")
    ids = unique_ids(catalog)[placed][np.where(known, nearest, 0)]
    added = {
        "host_id": MaskedColumn(ids, mask=~known),
        "host_separation": np.where(known, distance, np.nan),
        "host_candidates": tree.query_ball_point(sources, radius, return_length=True),
    }
    for name, values in added.items():
        joined[name + _free_suffix(joined, [name], "new")] = values
    return ids, known


def _free_suffix(joined: Table, names: list[str], code: str) -> str:
    """The first of "", "_code", "_code2", ... that makes all the names new."""
    taken = {name.lower() for name in joined.colnames}
    suffixes = ["", f"_{code}", *(f"_{code}{n}" for n in range(2, len(taken) + 3))]
    return next(s for s in suffixes if not any((name + s).lower() in taken for name in names))


def _add_columns(joined: Table, hosts: Table, rows: Integers) -> list[str]:
    """A value and its errors are renamed together, so that no error sits by another's value."""
    families: dict[str, list[str]] = {}
    for name in hosts.colnames[1:]:
        ending = next((ending for ending in _ERRORS if name.endswith(ending)), "")
        families.setdefault(name.removesuffix(ending), []).append(name)
    added = []
    for stem, names in families.items():
        with_grid = stem == "z_pdf" and "z_grid" in hosts.meta
        suffix = _free_suffix(joined, [stem, *names, *["z_grid"] * with_grid], hosts.meta["code"])
        for name in names:
            column = MaskedColumn(hosts[name][rows])
            column[rows < 0] = np.ma.masked
            joined[name + suffix] = column.filled(np.nan) if column.dtype.kind == "f" else column
            added.append(name + suffix)
        if with_grid:
            joined.meta[f"z_grid{suffix}"] = hosts.meta["z_grid"]
    return added


def _mark_other_redshifts(joined: Table, target: Columns, fitted: Floats) -> None:
    z, _ = first_redshift(target, SPECTROSCOPIC_Z)
    if "z" in (listed := target if "z" in target else read_table(joined)):
        z = np.where(z > 0, z, listed.numbers("z"))
    differs = (z > 0) & (abs(fitted - z) > _SAME_Z * (1 + z))
    if "z_differs" in joined.colnames:
        differs |= np.asarray(joined["z_differs"]).astype(str) == "True"
    joined["z_differs"] = differs


def _add_colours(joined: Table, files: list[dict[str, Floats]]) -> list[str]:
    """From each file's rest-frame fluxes. EAZY fits them in pairs, so one file's pair is best."""
    first_of_each = {band: flux for fluxes in reversed(files) for band, flux in fluxes.items()}
    added = []
    for blue, red in ("uv", "vj"):
        if pair := next((f for f in [*files, first_of_each] if blue in f and red in f), None):
            name = f"{blue}_{red}"
            added.append(name + _free_suffix(joined, [name], "eazy"))
            joined[added[-1]] = -2.5 * np.log10(pair[blue] / pair[red])
    return added
