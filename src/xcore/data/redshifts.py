"""Tabulated redshift probability densities: the vector column ``z_pdf`` and its ``z_grid``."""

from dataclasses import dataclass

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.errors import InputError
from xcore.io.tables import Columns


@dataclass(frozen=True, eq=False)
class RedshiftPdfs:
    """One density per table row, taken as constant in a cell around each node.

    Attributes
    ----------
    z, edges : ndarray, shapes (nz,) and (nz + 1,)
        The nodes, and the edges of their cells.
    probability : float32 ndarray, shape (rows, nz)
        Per cell. A row sums to 1, or is all zero where it is not ``given``.
    """

    z: Floats
    edges: Floats
    probability: Floats
    given: Booleans


def cell_edges(centres: Floats) -> Floats:
    """Edges halfway between rising ``centres``, and as far again beyond the first and last."""
    if len(centres) == 1:
        return np.repeat(centres, 2)
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def read_redshift_pdfs(
    table: Columns, *, skip: Booleans | None = None, as_likelihood: bool = True
) -> RedshiftPdfs:
    """Read ``z_pdf``, in any normalisation. Blank rows and those in ``skip`` have no PDF.

    With ``as_likelihood``, a vector column ``z_prior``, the prior under which each PDF was made,
    is divided out.
    """
    z, density = _nodes(table), table.vectors("z_pdf")
    if density.shape != (len(table), len(z)):
        raise InputError(
            f"{table.origin}: column 'z_pdf' has shape {density.shape}, but z_grid has {len(z)} "
            "nodes. Give each row one density for each node."
        )
    given = np.asarray(~np.isnan(density).all(axis=1))
    if skip is not None:
        given &= ~skip
    density[~given] = 0.0
    bad = ~((density >= 0) & (density < np.inf)).all(axis=1)
    refuse_rows(table, "z_pdf", bad, "has negative or blank values", "Give densities, not logs.")
    if as_likelihood and "z_prior" in table:
        density = divide_by_prior(table, "z_prior", density)
    edges = cell_edges(z).clip(min=0)
    density *= np.diff(edges)
    totals = density.sum(axis=1)
    remedy = (
        "Fill the row with NaN if it has no PDF, or set z_err = 0 for a spectroscopic redshift."
    )
    refuse_rows(table, "z_pdf", given & (totals == 0), "sums to zero", remedy)
    density /= np.where(given, totals, 1.0)[:, None]
    return RedshiftPdfs(z, edges, density.astype(np.float32), given)


def divide_by_prior(table: Columns, name: str, values: Floats) -> Floats:
    """``values`` over the vector column ``name``, which must be positive wherever they are."""
    prior = table.vectors(name)
    if prior.shape != values.shape:
        raise InputError(f"{table.origin}: column {name!r} must have shape {values.shape}.")
    bad = ((values > 0) & ~(prior > 0)).any(axis=1)
    refuse_rows(table, name, bad, "is not positive", "Give the prior's density, not its log.")
    return np.divide(values, prior, out=np.zeros_like(values), where=values > 0)


def refuse_rows(
    table: Columns, name: str, bad: Booleans | np.bool_, problem: str, remedy: str
) -> None:
    """`Columns.refuse` for a vector column, whose cells are too long to show."""
    if bad.any():
        more = f" and {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
        row = table.row_numbers[bad.argmax()]
        raise InputError(
            f"{table.origin}: column {table.find(name)!r} {problem} in row {row}{more}. {remedy}"
        )


def _nodes(table: Columns) -> Floats:
    if "z_grid" in table:
        grids = table.vectors("z_grid")
        differs = (grids != grids[0]).any(axis=1)
        refuse_rows(table, "z_grid", differs, "changes", "Put every PDF on one grid.")
        z = grids[0]
    elif table.meta("z_grid") is not None:
        z = np.array(table.meta("z_grid"), dtype=float, ndmin=1)
    else:
        raise InputError(
            f"{table.origin}: has 'z_pdf' but no 'z_grid'. Give the redshifts of its nodes as a "
            "vector column or as table metadata."
        )
    if z.ndim != 1 or len(z) < 2 or not z[0] >= 0 or not (np.diff(z) > 0).all():
        raise InputError(
            f"{table.origin}: z_grid must hold two or more rising redshifts from 0 up."
        )
    return z
