"""Likelihood-ratio matching of X-ray sources to galaxies (Sutherland & Saunders 1992)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from astropy.table import MaskedColumn, Table
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from xcore import __version__
from xcore.arrays import Booleans, Floats, Integers
from xcore.errors import InputError
from xcore.imaging.columns import joined
from xcore.io.files import PathLike, write_table
from xcore.io.sky import POSITION_NAMES, directions, read_positions
from xcore.io.tables import Columns, read_table

_SEARCH = 5.0  # σ: leaves out 4e-6 of true counterparts
_NEIGHBOURS = 20  # galaxies from which each local density is measured
_EMPTY = 10.0  # a circle empty of this many expected galaxies lies outside the catalogue
_BINS = 100
_ITERATIONS = 300
_MAX_ERROR = 120.0  # arcsec


@dataclass(frozen=True, kw_only=True, repr=False)
class Matches:
    """X-ray sources and their counterparts.

    Attributes
    ----------
    table
        Every source in input order, with ``matched``; its best candidate's ``separation``,
        ``likelihood_ratio`` and ``reliability``; and, blank unless matched, ``counterpart_row``
        (from 0), ``counterpart_ra``, ``counterpart_dec`` and the galaxy's own columns.
        ``covered`` is false for a source outside the galaxy catalogue's footprint.
    threshold
        The smallest likelihood ratio that is accepted.
    reliability
        The expected fraction of accepted matches that are right.
    completeness
        The expected fraction of the counterparts in the catalogue that are accepted.
    counterpart_fraction
        Q, the fraction of covered sources whose counterpart is in the catalogue.
    """

    table: Table
    threshold: float
    reliability: float
    completeness: float
    counterpart_fraction: float

    def __repr__(self) -> str:
        return (
            f"<Matches: {self.table['matched'].sum():,} of {len(self.table):,} sources, "
            f"reliability {self.reliability:.3f}, completeness {self.completeness:.3f}>"
        )

    def write(self, path: PathLike) -> None:
        """Save ``table`` in the format that the file's ending names."""
        write_table(self.table, path)


class _Pairs(NamedTuple):
    """Every galaxy within reach of every source. ``closeness`` is f(r), per arcsec²."""

    source: Integers
    galaxy: Integers
    separation: Floats
    closeness: Floats


def match_sources(
    sources: Any,
    galaxies: Any,
    *,
    magnitude: str | None = None,
    position_err: float | None = None,
    systematic: float = 0.1,
    threshold: float | None = None,
    source_columns: dict[str, str] | None = None,
    galaxy_columns: dict[str, str] | None = None,
) -> Matches:
    """Find each X-ray source's galaxy.

    LR = q(m) f(r) / n(m), with f a circular Gaussian. The counterparts' magnitudes q(m), and
    their fraction Q, are fitted to all the candidates by expectation–maximisation. A candidate's
    reliability is its LR over (Σ LR + 1 − Q).

    Parameters
    ----------
    sources
        ``ra``, ``dec`` and ``position_err``: 1σ along each axis, arcsec.
    galaxies
        ``ra`` and ``dec``. Give the whole catalogue, not only the galaxies near sources.
    magnitude
        The galaxies' column of magnitudes, or of any logarithmic brightness such as
        ``log_mass``. Without it only positions count.
    position_err
        One error for all sources, in place of the column.
    systematic
        Added in quadrature, arcsec: the galaxies' errors and any astrometric scatter.
    threshold
        On LR. By default, that which maximises completeness plus reliability (Luo et al. 2010).
    source_columns, galaxy_columns
        Map our column names to each table's.
    """
    xray = read_table(sources, columns=source_columns, expect={*POSITION_NAMES, "position_err"})
    catalog = read_table(galaxies, columns=galaxy_columns, expect=POSITION_NAMES)
    sigma, at = _errors(xray, position_err, systematic), directions(*read_positions(xray))
    xray.refuse("ra", np.isnan(at[:, 0]), "or dec is blank", "Every source needs a position.")
    ra, dec = read_positions(catalog)
    placed = np.flatnonzero(np.isfinite(ra))
    tree = KDTree(directions(ra[placed], dec[placed]), balanced_tree=False)
    density, covered = _density(catalog, tree, at, _SEARCH * sigma)
    pairs = _candidates(tree, at, sigma, covered)
    brightness = _brightness(catalog, magnitude)[placed]
    ratio, reliability, fraction = _fit(pairs, brightness, density, covered)
    # Sorted by source and then by ratio, each source's last pair is its best.
    order = np.lexsort((ratio, pairs.source))
    best = order[np.diff(pairs.source[order], append=-1) != 0]
    if threshold is None:
        threshold = best_threshold(ratio[best], reliability[best], reliability.sum())
    accepted = best[ratio[best] >= threshold]
    rows = _scattered(placed[pairs.galaxy], pairs.source, accepted, len(xray), -1)
    columns: dict[str, np.ndarray] = {
        "matched": rows >= 0,
        "covered": covered,
        "separation": _scattered(pairs.separation, pairs.source, best, len(xray), np.nan),
        "likelihood_ratio": _scattered(ratio, pairs.source, best, len(xray), 0.0),
        "reliability": _scattered(reliability, pairs.source, best, len(xray), 0.0),
        "counterpart_row": rows,
        "counterpart_ra": np.where(rows >= 0, ra[rows], np.nan),
        "counterpart_dec": np.where(rows >= 0, dec[rows], np.nan),
    }
    table = _with_hosts(joined(xray.table, columns, "input_"), catalog, rows)
    table.meta = {"CREATOR": f"xcore {__version__}", "LRTHRESH": threshold, "QFRAC": fraction}
    right = float(reliability[accepted].sum())
    return Matches(
        table=table,
        threshold=threshold,
        reliability=right / len(accepted) if len(accepted) else np.nan,
        completeness=right / float(reliability.sum()) if right else 0.0,
        counterpart_fraction=fraction,
    )


def best_threshold(ratio: Floats, reliability: Floats, counterparts: float) -> float:
    """The cut on ``ratio`` that maximises completeness plus mean reliability.

    If the matches at that cut would more often be wrong than right, it is above them all.
    """
    order = np.argsort(-ratio)
    right = np.cumsum(reliability[order])
    mean = right / np.arange(1, len(right) + 1)
    score = np.where(mean > 0.5, right / max(counterparts, 1e-300) + mean, 0.0)
    return float(ratio[order[score.argmax()]] if score.any() else 2 * ratio.max(initial=0.5))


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
            f"{xray.origin}: has no column 'position_err'. Name yours with --source-column "
            f"position_err=NAME, or give one value with --position-err. {remedy}"
        )
    error = xray.numbers("position_err", "arcsec")
    xray.refuse("position_err", ~((error > 0) & (error <= _MAX_ERROR)), "is not usable", remedy)
    return np.hypot(error, systematic)


def _density(catalog: Columns, tree: KDTree, at: Floats, reach: Floats) -> tuple[float, Booleans]:
    """Galaxies per arcsec² around the sources, and which sources the catalogue covers."""
    if tree.n <= 2 * _NEIGHBOURS:
        raise InputError(
            f"{catalog.origin}: has {tree.n} positions, too few to measure the density of "
            "unrelated galaxies. Give the whole catalogue."
        )

    def around(places: Floats, inner: Floats) -> float:
        within = tree.query_ball_point(places, inner, return_length=True)
        rank = np.minimum(within + _NEIGHBOURS, tree.n)
        outer = np.empty(len(places))
        for k in np.unique(rank):
            outer[rank == k] = tree.query(places[rank == k], [k])[0][:, 0]
        # The median of a gamma variate of shape k is k − ⅓.
        return float((_NEIGHBOURS - 1 / 3) / np.median(np.pi * (outer**2 - inner**2)))

    sample = tree.data[:: 1 + tree.n // 2000]
    typical = around(sample, np.full(len(sample), 1e-3))
    covered = tree.query(at)[0] < np.maximum(np.sqrt(_EMPTY / (np.pi * typical)), reach)
    if not covered.any():
        raise InputError(f"{catalog.origin}: covers none of the sources. Check ra and dec in both.")
    return around(at[covered], reach[covered]), covered


def _candidates(tree: KDTree, at: Floats, sigma: Floats, covered: Booleans) -> _Pairs:
    near = tree.query_ball_point(at, np.where(covered, _SEARCH * sigma, 0.0))
    source = np.repeat(np.arange(len(at)), [len(found) for found in near])
    galaxy = np.fromiter((index for found in near for index in found), int, len(source))
    separation = np.linalg.norm(tree.data[galaxy] - at[source], axis=1)
    variance = sigma[source] ** 2
    closeness = np.exp(-0.5 * separation**2 / variance) / (2 * np.pi * variance)
    return _Pairs(source, galaxy, separation, closeness)


def _brightness(catalog: Columns, magnitude: str | None) -> Integers:
    """Each galaxy's bin of magnitude. The last bin is for those that have none."""
    if magnitude is None:
        return np.full(len(catalog), _BINS)
    catalog = read_table(catalog, columns={magnitude: magnitude})  # so that m_I is not M_I
    values = catalog.numbers(magnitude)
    known = np.isfinite(values) & ~((values >= 99) & (values < 100))  # 99 means undetected
    if not known.any():
        catalog.refuse(magnitude, ~known, "is blank", "Name a column that holds magnitudes.")
    low, high = np.quantile(values[known], [0.001, 0.999])
    edges = np.linspace(low, high, _BINS - 1)
    return np.where(known, np.searchsorted(edges, values), _BINS)


def _fit(
    pairs: _Pairs, brightness: Integers, density: float, covered: Booleans
) -> tuple[Floats, Floats, float]:
    """Each pair's likelihood ratio and reliability, and Q."""
    bins, sources = brightness[pairs.galaxy], np.count_nonzero(covered)
    everyone = np.bincount(brightness, minlength=_BINS + 1).astype(float)
    hosts: np.ndarray = np.zeros(_BINS + 1)
    fraction, width = 0.5, 1.0
    for _ in range(_ITERATIONS):
        share = _smoothed(everyone, width) / len(brightness)
        q = _smoothed(hosts, width) + 2 * share  # two more hosts keep q(m) above zero
        ratio = fraction * q[bins] / q.sum() * pairs.closeness / (density * share[bins])
        total = np.bincount(pairs.source, ratio, len(covered))
        reliability = ratio / (total[pairs.source] + 1 - fraction)
        before, hosts = hosts, np.bincount(bins, reliability, _BINS + 1)
        fraction, width = float(hosts.sum() + 0.5) / (sources + 1), _bandwidth(hosts[:_BINS])
        if np.abs(hosts - before).sum() < 1e-5 * sources:
            break
    return ratio, reliability, fraction


def _smoothed(histogram: Floats, width: float) -> Floats:
    return np.r_[gaussian_filter1d(histogram[:_BINS].astype(float), width), histogram[_BINS]]


def _bandwidth(histogram: np.ndarray) -> float:
    """Silverman's rule, in bins, with two more hosts spread evenly."""
    weight, place = histogram + 2 / _BINS, np.arange(_BINS)
    variance = np.average((place - np.average(place, weights=weight)) ** 2, weights=weight)
    return float(1.06 * np.sqrt(variance) * weight.sum() ** -0.2)


def _scattered(
    values: np.ndarray, source: Integers, chosen: Integers, size: int, blank: float
) -> np.ndarray:
    """The chosen pairs' values, each in its source's row."""
    column = np.full(size, blank)
    column[source[chosen]] = values[chosen]
    return column


def _with_hosts(table: Table, catalog: Columns, rows: Integers) -> Table:
    """Add the galaxies' columns, blank where unmatched. A name in use gets ``galaxy_``."""
    hosts = Table(catalog.table[np.maximum(rows, 0)], masked=True)
    for name, column in hosts.columns.items():
        # A galaxy's own flag says nothing about the source, and a fit would heed it.
        while name.lower() in {"flag", *map(str.lower, table.colnames)}:
            name = f"galaxy_{name}"
        table[name] = MaskedColumn(column, mask=(np.ma.getmaskarray(column).T | (rows < 0)).T)
    return table
