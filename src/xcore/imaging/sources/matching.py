"""From a list of X-ray sources and a galaxy catalogue to a table of counterparts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from astropy.table import MaskedColumn, Table, represent_mixins_as_columns
from scipy.spatial import KDTree

from xcore.arrays import Floats, Integers, TableLike
from xcore.errors import InputError
from xcore.imaging.columns import joined
from xcore.imaging.sources.chance import read_magnitudes, weight_keywords
from xcore.imaging.sources.footprint import find_footprint
from xcore.imaging.sources.likelihood_ratio import (
    best_threshold,
    candidates,
    fit_ratios,
)
from xcore.io.files import CREATOR
from xcore.io.result import Result
from xcore.io.sky import (
    POSITION_NAMES,
    directions,
    offsets_between,
    read_positions,
    read_source_positions,
)
from xcore.io.tables import Columns, read_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ERROR = 120.0  # arcsec


@dataclass(frozen=True, kw_only=True, repr=False)
class Matches(Result):
    """X-ray sources and their counterparts.

    Attributes
    ----------
    table
        Every source in input order, with ``matched``; its best candidate's ``separation``,
        ``likelihood_ratio`` and ``reliability``; and, blank unless matched, ``counterpart_row``
        (from 0), ``counterpart_ra``, ``counterpart_dec`` and the galaxy's own columns.
        ``match_err`` is the position's error with the systematic one, arcsec.
        ``covered`` is false for a source outside the galaxy catalogue's footprint.
    threshold
        The smallest likelihood ratio that is accepted.
    reliability
        The expected fraction of accepted matches that are right.
    completeness
        The expected fraction of the counterparts in the catalogue that are accepted.
    counterpart_fraction
        Q, the fraction of covered sources whose counterpart is in the catalogue.
    offsets
        (sources, 2): arcsec east and north from each source to its best candidate; NaN if none.
    """

    table: Table
    threshold: float
    reliability: float
    completeness: float
    counterpart_fraction: float
    offsets: Floats

    def __repr__(self) -> str:
        return (
            f"<Matches: {self.table['matched'].sum():,} of {len(self.table):,} sources, "
            f"reliability {self.reliability:.3f}, completeness {self.completeness:.3f}>"
        )

    def to_table(self) -> Table:
        """The ``table``."""
        return self.table

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the ``offsets``, which show whether the catalogues are aligned. Returns the axes."""
        from xcore.plots.sources import draw_offsets

        return draw_offsets(ax, self.offsets, np.asarray(self.table["matched"]))


def match_sources(
    sources: TableLike,
    galaxies: TableLike,
    *,
    magnitude: str | None = None,
    position_err: float | None = None,
    systematic: float = 0.1,
    threshold: float | None = None,
    source_columns: Mapping[str, str] | None = None,
    galaxy_columns: Mapping[str, str] | None = None,
) -> Matches:
    """Find each X-ray source's galaxy.

    LR = q(m) f(r) / n(m), with f a circular Gaussian. The counterparts' magnitudes q(m), and
    their fraction Q, are fitted to all the candidates by expectation–maximisation. A candidate's
    reliability is its LR over (Σ LR + 1 − Q).

    Parameters
    ----------
    sources
        A file or table with ``ra`` and ``dec`` in degrees, and ``position_err``: 1σ along each
        axis, arcsec.
    galaxies
        ``ra`` and ``dec``. The whole catalogue is best. One that was cut in cones around the
        sources is recognised, and their typical radius in arcsec is the table's ``CONE``.
    magnitude
        The galaxies' column of magnitudes, or of any logarithmic brightness such as
        ``log_mass``. Without it only positions count.
    position_err
        One error for all sources, arcsec, in place of the column.
    systematic
        Added in quadrature, arcsec: the galaxies' errors and any astrometric scatter.
    threshold
        On LR. By default, that which maximises completeness plus reliability (Luo et al. 2010).
    source_columns, galaxy_columns
        Map our column names to each table's.

    Returns
    -------
    Matches
        Its ``table`` has every source, with its counterpart if one was accepted.

    Examples
    --------
    >>> from xcore.simulate.images import Pointing
    >>> ra, dec = Pointing().random_positions(2000)
    >>> sources = {"ra": ra[:50], "dec": dec[:50]}
    >>> matches = xcore.match_sources(sources, {"ra": ra, "dec": dec}, position_err=0.5)
    >>> matches.table["counterpart_row"][:3].tolist()
    [0, 1, 2]
    """
    xray = read_table(sources, columns=source_columns, expect={*POSITION_NAMES, "position_err"})
    catalog = read_table(galaxies, columns=galaxy_columns, expect=POSITION_NAMES)
    sigma, position = _errors(xray, position_err, systematic), read_source_positions(xray)
    at, (ra, dec) = directions(*position), read_positions(catalog)
    placed = np.flatnonzero(np.isfinite(ra))
    tree = KDTree(directions(ra[placed], dec[placed]), balanced_tree=False)
    footprint = find_footprint(tree, at, sigma, catalog.origin)
    pairs = candidates(tree, at, sigma, footprint.covered)
    magnitudes = read_magnitudes(catalog, magnitude)[placed]
    ratio, reliability, fraction, *weights = fit_ratios(pairs, magnitudes, sigma, footprint)
    # Sorted by source and then by ratio, each source's last pair is its best.
    order = np.lexsort((ratio, pairs.source))
    best = order[np.diff(pairs.source[order], append=-1) != 0]
    if threshold is None:
        threshold = best_threshold(ratio[best], reliability[best], reliability.sum())
    accepted = best[ratio[best] >= threshold]
    rows = _scattered(placed[pairs.galaxy], pairs.source, accepted, len(xray), -1)
    columns: dict[str, np.ndarray] = {
        "matched": rows >= 0,
        "covered": footprint.covered,
        "match_err": sigma,
        "separation": _scattered(pairs.separation, pairs.source, best, len(xray), np.nan),
        "likelihood_ratio": _scattered(ratio, pairs.source, best, len(xray), 0.0),
        "reliability": _scattered(reliability, pairs.source, best, len(xray), 0.0),
        "counterpart_row": rows,
        "counterpart_ra": np.where(rows >= 0, ra[rows], np.nan),
        "counterpart_dec": np.where(rows >= 0, dec[rows], np.nan),
    }
    table = _with_hosts(joined(xray.table, columns, "input_"), catalog, rows)
    table.meta = {"CREATOR": CREATOR, "LRTHRESH": threshold, "QFRAC": fraction}
    table.meta |= weight_keywords(magnitude, *weights)
    if footprint.is_cut:
        table.meta["CONE"] = float(np.median(footprint.radius))
    nearby = (
        _scattered(v[placed[pairs.galaxy]], pairs.source, best, len(xray), np.nan)
        for v in (ra, dec)
    )
    right = float(reliability[accepted].sum())
    return Matches(
        table=table,
        threshold=threshold,
        reliability=right / len(accepted) if len(accepted) else np.nan,
        completeness=right / float(reliability.sum()) if right else 0.0,
        counterpart_fraction=fraction,
        offsets=offsets_between(*position, *nearby),
    )


def _errors(xray: Columns, given: float | None, systematic: float) -> Floats:
    remedy = f"Give 1σ along each axis in arcsec, above 0 and up to {_MAX_ERROR:g}."
    if not 0 <= systematic <= _MAX_ERROR:
        raise InputError(f"systematic is {systematic}. {remedy}")
    if given is not None:
        if not 0 < given <= _MAX_ERROR:
            raise InputError(f"position_err is {given}. {remedy}")
        return np.full(len(xray), np.hypot(given, systematic))
    if "position_err" not in xray:
        raise InputError(
            f"{xray.origin}: has no column 'position_err'. Its columns are "
            f"{', '.join(xray.names[:40])}. Name yours with --source-column position_err=NAME, "
            f"or give one value with --position-err. {remedy}"
        )
    error = xray.numbers("position_err", "arcsec")
    xray.refuse("position_err", ~((error > 0) & (error <= _MAX_ERROR)), "is not usable", remedy)
    return np.hypot(error, systematic)


def _scattered(
    values: np.ndarray, source: Integers, chosen: Integers, size: int, blank: float
) -> np.ndarray:
    """The chosen pairs' values, each in its source's row."""
    column = np.full(size, blank)
    column[source[chosen]] = values[chosen]
    return column


def _with_hosts(table: Table, catalog: Columns, rows: Integers) -> Table:
    """Add the galaxies' columns, blank where unmatched. A name in use gets ``galaxy_``."""
    # A SkyCoord or Time cannot be blanked as it is, so it becomes plain columns.
    hosts = Table(represent_mixins_as_columns(catalog.table[np.maximum(rows, 0)]), masked=True)
    for name, column in hosts.columns.items():
        # A galaxy's own flag says nothing about the source, and a fit would heed it.
        while name.lower() in {"flag", *map(str.lower, table.colnames)}:
            name = f"galaxy_{name}"
        table[name] = MaskedColumn(column, mask=(np.ma.getmaskarray(column).T | (rows < 0)).T)
    return table
