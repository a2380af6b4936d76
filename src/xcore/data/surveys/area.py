"""Area curves: the solid angle within which a survey detects a source of each flux."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from astropy import units
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.arrays import Floats, TableLike
from xcore.data.surveys.catalogues.editing import scaled
from xcore.errors import InputError
from xcore.io.result import Result
from xcore.io.tables import Columns, read_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WHOLE_SKY = 41_253.0  # deg²
FLUX_UNIT = "erg / (cm2 s)"
_PLAUSIBLE_LOG_FLUX = (-22.0, -5.0)  # tables often run far past any real source
_FLUX_NAMES = ("flux", "log_flux", "logflux")


@dataclass(frozen=True, eq=False, repr=False)
class AreaCurve(Result):
    """``area`` (deg²) against rising ``log_flux`` (erg/cm²/s). Call it with log fluxes.

    It is linear in log flux between nodes, zero below the first and held beyond the last.
    ``unit_given`` is false if its table did not say that the areas are in deg². A curve
    that was inferred from its own sources has the standard ``errors`` of ln area.
    """

    log_flux: Floats
    area: Floats
    unit_given: bool = True
    errors: Floats | None = None

    def __call__(self, log_flux: ArrayLike) -> Floats:
        return np.interp(np.asarray(log_flux), self.log_flux, self.area, left=0.0)

    @property
    def faintest(self) -> float:
        """The log flux below which the area is zero."""
        return float(self.log_flux[max(int(np.argmax(self.area > 0)) - 1, 0)])

    def above(self, log_flux: float) -> AreaCurve:
        """The same curve, cut to zero below ``log_flux``."""
        kept = self.log_flux > log_flux
        return AreaCurve(
            np.append(log_flux, self.log_flux[kept]), np.append(self(log_flux), self.area[kept])
        )

    def step_means(self, log_flux: Floats) -> Floats:
        """The mean area within half a step of evenly spaced fluxes, which places a sharp limit."""
        step = log_flux[1] - log_flux[0]
        edges = np.append(log_flux - step / 2, log_flux[-1] + step / 2)
        nodes = np.union1d(edges, self.log_flux)
        pieces = self((nodes[1:] + nodes[:-1]) / 2) * np.diff(nodes)
        return np.diff(np.interp(edges, nodes, np.append(0, pieces.cumsum()))) / step

    def to_table(self) -> Table:
        """Columns ``flux`` and ``area``, as `read_area_curve` reads them."""
        columns = {"flux": 10**self.log_flux, "area": self.area}
        return Table(columns, units={"flux": FLUX_UNIT, "area": "deg2"})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw log area against log flux."""
        from xcore.plots import style

        (ax := style.axes_or_new(ax)).plot(*self.traced(self.log_flux[-1]))
        ax.set(xlabel=f"log {style.FLUX}", ylabel=style.LOG_AREA)
        return ax

    def traced(self, brightest: float) -> tuple[Floats, Floats]:
        """Log flux and log area, where that is over a thousandth of the whole."""
        log_flux = np.linspace(self.faintest, brightest, 400)
        area = self(log_flux)
        shown = area > 1e-3 * area.max()
        return log_flux[shown], np.log10(area[shown])

    def __repr__(self) -> str:
        return (
            f"<AreaCurve: up to {self.area.max():.4g} deg² above {10**self.faintest:.3g} erg/cm²/s>"
        )


def read_area_curve(source: TableLike, scale: Mapping[str, float] | None = None) -> AreaCurve:
    """Read and check a table of ``flux`` or ``log_flux`` (erg/cm²/s) and ``area`` (deg²).

    A table of two columns with other names, or with no header, is read in that order. Negative
    fluxes are logarithms. ``scale`` has factors on ``flux`` and ``area``.
    """
    if isinstance(source, AreaCurve):
        source = Table({"log_flux": source.log_flux, "area": source.area}, units={"area": "deg2"})
    table = _with_our_names(
        read_table(source, expect=(*_FLUX_NAMES, "area"), names=("flux", "area"))
    )
    table = scaled(table, scale or {})
    log_flux, area = _log_fluxes(table), table.numbers("area", "deg2")
    name, unit = str(table.find("area")).lower(), table.unit("area")
    if "arcmin" in name and not unit:
        area /= 3600
    table.refuse("area", ~(area >= 0), "is blank or negative", "Give the area itself, in deg².")
    table.refuse("area", area > WHOLE_SKY, "is more than the whole sky", "Give it in deg².")
    if len(area) < 2 or not area.max() > 0:
        raise InputError(f"{table.origin}: needs two or more rows, and some area above zero.")
    unsorted = np.append(False, np.diff(log_flux) < 0)
    table.refuse("flux", unsorted, "is out of order", "Sort the rows by rising flux.")
    table.refuse(
        "area",
        area < np.maximum.accumulate(area) - 0.2 * area.max(),  # simulated curves are noisy
        "falls as the flux rises",
        "Give the whole area that is sensitive to each flux, in the same order as the fluxes.",
    )
    return AreaCurve(log_flux, area, bool(unit) or "deg" in name or "arcmin" in name)


def _with_our_names(table: Columns) -> Columns:
    flux = next((table.find(name) for name in _FLUX_NAMES if name in table), None)
    names = table.table.colnames
    aliases = {"flux": flux} if flux else {}
    if table.aliases:
        aliases |= table.aliases
    elif len(names) == 2:
        aliases["flux"] = flux or names[0]
        aliases["area"] = names[1 - names.index(aliases["flux"])]
    elif not (flux and "area" in table):
        raise InputError(
            f"{table.origin}: an area curve needs columns 'flux' (or 'log_flux') and 'area'. Its "
            f"columns are {', '.join(names[:40])}. Name two of them with area_columns = "
            '{ flux = "NAME", area = "NAME" }.'
        )
    return Columns(table.table, table.origin, aliases)


def log_fluxes(table: Columns, name: str) -> Floats:
    """A column of logarithms, in erg/cm²/s. Its unit may be the flux's or the logarithm's."""
    unit = table.unit(name)
    unit = getattr(unit, "physical_unit", unit) or units.one
    return table.numbers(name) + np.log10(
        unit.to(FLUX_UNIT) if unit.is_equivalent(FLUX_UNIT) else 1
    )


def _log_fluxes(table: Columns) -> Floats:
    values = log_fluxes(table, "flux")
    if not (table.numbers("flux") < 0).all():
        values = table.numbers("flux", FLUX_UNIT)
        with np.errstate(all="ignore"):
            values = np.where(values == 0, _PLAUSIBLE_LOG_FLUX[0], np.log10(values))
    table.refuse(
        "flux",
        ~((values >= _PLAUSIBLE_LOG_FLUX[0]) & (values <= _PLAUSIBLE_LOG_FLUX[1])),
        "is not a flux",
        "Give fluxes in erg/cm²/s, or their log10, in the first column and areas in the second.",
    )
    return values
