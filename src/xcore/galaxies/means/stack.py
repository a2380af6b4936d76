"""The mean X-ray brightness of a sample of any size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from astropy.units import Unit

from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies, GalaxiesLike, read_galaxies
from xcore.data.samples.observations import is_table_list, one_each
from xcore.errors import InputError
from xcore.galaxies.bins.edges import Bin, Edges, split
from xcore.galaxies.means.sample import Sample
from xcore.inference.seeds import stream
from xcore.io.files import PathLike
from xcore.io.result import Result
from xcore.io.tables import Columns, read_table
from xcore.io.xray.cstack import cstack_files, read_cstack
from xcore.physics.cosmology import CosmologyLike
from xcore.response.counts.observed import sky_settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ANY_ECF = 1e-11  # stands in where there is none; nothing that depends on it is then given
_UNITS = {
    "lx_per_mass": Unit("erg / (s solMass)"),
    "lx_per_sfr": Unit("erg yr / (s solMass)"),
    **dict.fromkeys(["lx", "excess"], Unit("erg / s")),
    "flux": Unit("erg / (s cm2)"),
    "rate": Unit("ct / s"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Stack(Result):
    """What `stack` found. ``result["lx_limit"]`` is a column of its table, or with no bins a value.

    Attributes
    ----------
    galaxies
        Those that lie in a bin; its ``left_out`` counts the rest.
    bins, samples
        Each bin, and its objects.
    """

    galaxies: Galaxies
    bins: list[Bin]
    samples: list[Galaxies]
    _rows: list[dict[str, Any]]
    _band_rows: list[dict[str, Any]]
    _settings: dict[str, Any]

    def __repr__(self) -> str:
        if len(self.bins) > 1:
            return f"<{len(self.bins)} stacks of {len(self.galaxies):,} objects>"
        mean = self.in_words(self._rows[0])
        return f"<Stack of {len(self.galaxies):,}: mean {self.quantity} {mean}>"

    def __getitem__(self, name: str) -> Any:
        if name not in self._table.colnames:
            raise InputError(f"There is no column {name!r}: a stack has {self._table.colnames}.")
        return self._table[name] if self.bins[0].names else self._table[name][0]

    @property
    def quantity(self) -> str:
        """The first of ``"lx"``, ``"flux"`` and ``"rate"`` that the table allows."""
        return next(
            q for q in ("lx", "flux", "rate") if any(f"plain_{q}_50" in r for r in self._rows)
        )

    def in_words(self, row: Any, name: str | None = None) -> str:
        """A row's mean with its 90 % interval, or its 95 % limit."""
        if row["status"] == "too_few" or np.isnan(row[f"{(name := name or self.quantity)}_50"]):
            return "–"
        low, middle, high = (row[f"{name}_{level}"] for level in ("05", "50", "95"))
        return (
            f"{middle:.3g} ({low:.3g} to {high:.3g})"
            if row[f"{name}_status"] == "measured"
            else f"< {high:.3g}"
        )

    def to_table(self) -> Table:
        """A row for each bin: ``stack.ecsv``."""
        return self._table.copy()

    def band_table(self) -> Table:
        """A row for each bin and band, with its counts, rate and flux."""
        return self._tabulated(self._band_rows)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each bin's mean or limit, beside the plain mean and the stars' emission."""
        from xcore.plots.stacks import draw_means

        return draw_means(self._table, self.quantity, ax)

    @cached_property
    def _table(self) -> Table:
        return self._tabulated(self._rows)

    def _tabulated(self, rows: list[dict[str, Any]]) -> Table:
        kinds = {
            name: value
            for row in sorted(rows, key=len, reverse=True)
            for name, value in row.items()
        }
        columns = {
            name: np.array(
                [row.get(name, "-" if isinstance(kind, str) else np.nan) for row in rows]
            )
            for name, kind in kinds.items()
        }
        table = Table(columns, meta=self._settings, copy=False)
        for name in columns.keys() - self.bins[0].columns.keys():
            stem = name.removeprefix("plain_")
            units = (unit for start, unit in _UNITS.items() if stem.startswith(start))
            table[name].unit = None if name.endswith("_status") else next(units, None)
        return table


def stack(
    objects: GalaxiesLike,
    bins: Edges | None = None,
    *,
    log_nh: float | None = None,
    shifted: GalaxiesLike | None = None,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
    ecf: float | Sequence[float | None] | None = None,
    eef: float | Sequence[float | None] | None = None,
    band: tuple[float, float] | Sequence[tuple[float, float] | None] | None = None,
    photon_index: float | Sequence[float | None] | None = None,
    arf: PathLike | Sequence[PathLike | None] | None = None,
    background_err: float | Sequence[float | None] | None = None,
    cosmology: CosmologyLike | None = None,
    assumptions: Assumptions | None = None,
    use_flag: bool = True,
) -> Stack:
    """The mean count rate, flux and luminosity of one or more objects, or the limits on them.

    The means are those of the summed counts, whose Poisson posterior is exact. So each object
    weighs as its depth does, times any column ``weight``. The plain mean is given beside them.

    Parameters
    ----------
    objects
        As for `read_galaxies`, but a mass is not needed, nor ``z`` for a flux, nor ``ecf`` for a
        rate. CSTACK's ``stat_cts`` files, and folders of them, are read as they are.
    bins
        Edges by column, as ``{"z": [4, 6, 8]}``; or labels, or None for all of them.
    log_nh
        Give the intrinsic L_X of AGN behind this column. By default L_X is as observed.
    shifted
        As for `fit_distribution`.
    columns, ecf, eef, band, photon_index, arf, background_err, cosmology, assumptions, use_flag
        As for `read_galaxies`.

    Returns
    -------
    Stack
        With a row for each bin.

    Examples
    --------
    >>> one = {"counts": [0], "background": [0.0], "exposure": [1e5], "z": [6.0]}
    >>> xcore.stack(one, ecf=1e-11, eef=0.9)
    <Stack of 1: mean lx < 1.47e+44>
    """
    if log_nh is not None and not 19 <= log_nh <= 25:
        raise InputError(f"log_nh is {log_nh}: give log10 of the column in cm⁻², from 19 to 25.")
    options: dict[str, Any] = {"columns": columns, "ecf": ecf, "eef": eef, "band": band, "arf": arf}
    options |= {"photon_index": photon_index, "background_err": background_err}
    options |= {"cosmology": cosmology, "assumptions": assumptions, "use_flag": use_flag}
    galaxies, has_ecf = _read(objects, options)
    if shifted is not None:
        galaxies = galaxies.with_blanks(_read(shifted, options)[0])
    if "weight" in galaxies:
        weights = galaxies.table.numbers("weight")
        bad = np.isin(np.arange(len(weights)), galaxies.rows) & ~(
            (weights >= 0) & (weights < np.inf)
        )
        galaxies.table.refuse("weight", bad, "is blank or negative", "Give weights of 0 or more.")
        galaxies = galaxies.without(galaxies["weight"] == 0, "zero weight")
    galaxies, members = split(galaxies, bins or {})
    galaxies.require_some()
    rows, band_rows = [], []
    for bin, sample in members:
        rows.append(first := bin.columns | {"n_galaxies": len(sample), "status": "too_few"})
        if len(sample):
            each = Sample(sample, log_nh, has_ecf, stream(seed, "stack", bin))
            for own in each.bands:
                ends = {"band_min": own[0], "band_max": own[1]}
                band_rows.append(first | ends | each.band_counts(own) | each.band_row(own))
            rows[-1] = first | each.row()
    settings = {**galaxies.assumed(), **sky_settings(galaxies), "log_nh": log_nh, "seed": seed}
    settings |= {"mean": "weighted by depth", "left_out": galaxies.left_out}
    bins_found, samples = map(list, zip(*members, strict=True))
    return Stack(galaxies, bins_found, samples, rows, band_rows, settings)


def _read(objects: Any, options: dict[str, Any]) -> tuple[Galaxies, bool]:
    """The objects, and whether their counts can be turned into fluxes."""
    if isinstance(objects, Galaxies):
        if any(options[name] is not None for name in ("columns", "ecf", "eef", "band", "arf")):
            raise InputError("These galaxies have been read already: give that the options.")
        return objects.assuming(
            Assumptions.of(options["assumptions"], Assumptions(cosmology=options["cosmology"]))
        ), True
    sources = list(objects) if is_table_list(objects) else [objects]
    found = [cstack_files(each) for each in sources]
    sources = [each for each, files in zip(sources, found, strict=True) if not files]
    if files := [path for each in found for path in each]:
        sources += [
            Columns(table, f"CSTACK's {table.meta['band']} keV") for table in read_cstack(files)
        ]
    tables = [each if isinstance(each, Galaxies) else _opened(each, options) for each in sources]
    given = one_each("ecf", options["ecf"], len(tables))
    lacking = [
        ecf is None
        and isinstance(t, Columns)
        and "ecf" not in {*t.aliases}
        and "ecf" not in t
        and t.meta("ecf") is None
        for t, ecf in zip(tables, given, strict=True)
    ]
    if len(tables) > 1 and np.ndim(options["ecf"]) == 0 and options["ecf"] is not None and files:
        raise InputError(
            "CSTACK's files are in several bands. Give an ecf for each, softest first."
        )
    options = options | ({"ecf": _ANY_ECF} if all(lacking) else {})
    return read_galaxies(tables, **options, to_stack=True), not all(lacking)


def _opened(source: Any, options: dict[str, Any]) -> Columns:
    """With blank columns for the redshift and mass, if it has neither in any form."""
    table = read_table(
        source, columns=options["columns"], expect=("counts", "ape_cts", "exposure", "z")
    )
    forms = {
        "z": ("z", "z_spec", "z_pdf", "z_samples"),
        "log_mass": ("log_mass", "log_mass_samples"),
    }
    missing = [
        name
        for name, own in forms.items()
        if not any(n in table or n in table.aliases for n in own)
    ]
    if not missing:
        return table
    whole = table.table.copy(copy_data=False)
    whole.add_columns([np.full(len(whole), np.nan)] * len(missing), names=missing, copy=False)
    return replace(table, table=whole)
