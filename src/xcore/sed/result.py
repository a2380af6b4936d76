"""The result of fitting a catalogue's photometry."""

import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.files import CREATOR
from xcore.io.optical.fluxes import UNIT_REMEDY
from xcore.io.optical.photometry import Photometry
from xcore.io.result import Result
from xcore.sed.solver import node_of, usable_bands
from xcore.sed.templates import Templates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The median log mass of any sample of galaxies lies between star clusters' and the largest known.
_PLAUSIBLE_MASS = (5.0, 12.5)


class SedFlag(enum.IntFlag):
    """The bits of the ``flag`` column, which is 0 where nothing is amiss."""

    NO_REDSHIFT = 1  #: or one beyond the grid's own redshifts; not fitted
    TOO_FEW_BANDS = 2  #: under three; not fitted
    NO_TEMPLATE = 4  #: every age of the grid is ruled out at this redshift; not fitted
    UNDETECTED = 8  #: under 3σ in all the bands together, or no stars beside the AGN; NaN
    POOR_FIT = 16  #: χ² is over 10 per band
    AGN_DOMINATED = 32  #: the AGN gives over half the light at rest-frame 5000 Å
    NO_OPTICAL = 64  #: no band from 0.4 to 3 µm in the rest frame, so the mass rests on the prior


@dataclass(frozen=True)
class BestFit:
    """One galaxy's photometry and its template of least χ². Observed-frame Å and µJy."""

    pivot: Floats
    flux: Floats
    error: Floats
    sigma: Floats  # with the template error, as the fit weighed each band
    model: Floats
    wavelength: Floats
    stars: Floats
    agn: Floats
    row: dict[str, np.number | np.str_]


@dataclass(frozen=True, eq=False, repr=False)
class SedFit(Result):
    """Masses, SFRs and colours, one row per galaxy: ``fit["log_mass"]``, ``fit.to_table()``.

    Attributes
    ----------
    columns : dict of ndarray, each of shape (galaxies,)
        ``log_mass`` (log10 M☉), ``log_sfr`` (log10 M☉/yr), ``u_v`` and ``v_j`` (AB), ``flag``
        (see `SedFlag`), and the others of the manual's table of results.
    settings : dict
        The inputs, the grid and the cosmology that made them.
    pairs : int
        The number of galaxy–template fits.
    photometry : Photometry
    """

    columns: dict[str, np.ndarray]
    settings: dict[str, Any]
    pairs: int
    photometry: Photometry
    _templates: Templates
    _best: dict[str, np.ndarray]

    def __post_init__(self) -> None:
        masses = self["log_mass"][np.isfinite(self["log_mass"])]
        if masses.size and not _PLAUSIBLE_MASS[0] < np.median(masses) < _PLAUSIBLE_MASS[1]:
            raise InputError(
                f"{self.photometry.catalog.origin}: its median stellar mass comes out as "
                f"10^{np.median(masses):.1f} M☉, which is absurd. {UNIT_REMEDY} Check the "
                "redshifts too, and fit quasars with --agn."
            )

    def __len__(self) -> int:
        return len(self.photometry)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __repr__(self) -> str:
        flagged = "".join(f", {count:,} {name}" for name, count in self.flag_counts().items())
        return f"<SedFit: {len(self):,} galaxies{flagged}>"

    def flag_counts(self) -> dict[str, int]:
        """How many galaxies carry each flag that occurs."""
        counts = {str(f.name).lower(): np.count_nonzero(self["flag"] & f.value) for f in SedFlag}
        return {name: int(count) for name, count in counts.items() if count}

    def to_table(self) -> Table:
        """The columns, with the settings as metadata."""
        return Table(self.columns, meta={"creator": CREATOR, **self.settings})

    def best_fit(self, galaxy: int | str) -> BestFit:
        """The data and the best template of the galaxy with this id, in the bands fitted."""
        row = self.photometry.row_of(galaxy)
        if np.isnan(self._best["best"][row]):
            raise InputError(
                f"Galaxy {galaxy} was not fitted: {SedFlag(int(self['flag'][row])).name}."
            )
        templates, z = self._templates, self["z"][[row]]
        node, index = int(node_of(z)[0]), int(self._best["best"][row])
        age, within = divmod(index, templates.per_age)
        fluxes, agn_fluxes = templates.observe(node, age, age + 1)
        scale, igm = self._best["best_scale"][row], templates.transmission(node)
        agn_scales = np.arange(len(templates.agn)) == self._best["best_agn"][row]
        agn_scales = agn_scales * self._best["best_agn_scale"][row]
        used = usable_bands(templates, z, self.photometry.error[[row]])[0]
        flux, error = self.photometry.flux[row, used], self.photometry.error[row, used]
        return BestFit(
            pivot=templates.pivots[used],
            flux=flux,
            error=error,
            sigma=np.hypot(error, templates.errors[node, used] * flux),
            model=(scale * fluxes[:, within] + agn_scales @ agn_fluxes)[used],
            wavelength=templates.wavelength * (1 + z),
            stars=scale * templates.spectrum(index) * igm,
            agn=agn_scales @ templates.agn * igm,
            row={name: values[row] for name, values in self.columns.items()},
        )

    def plot(self, galaxy: int | str | None = None, ax: Axes | None = None) -> Axes:
        """Draw SFR against mass, or `best_fit` for one id, and return the axes."""
        from xcore.plots.sed import draw_fit, draw_population

        if galaxy is None:
            good = self["flag"] == 0
            return draw_population(ax, self["z"], self["log_mass"], self["log_sfr"], good)
        best = self.best_fit(galaxy)
        flags = "".join(f", {str(flag.name).lower()}" for flag in SedFlag(int(best.row["flag"])))
        return draw_fit(ax, vars(best), best.row, flags)
