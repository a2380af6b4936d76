"""The choices that define a fit."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from xcore.arrays import Booleans
from xcore.errors import InputError
from xcore.io.curves import Curve, CurveLike
from xcore.io.files import PathLike
from xcore.io.optical.photometry import Photometry
from xcore.io.optical.ssp import SSP
from xcore.physics.cosmology import Cosmology, CosmologyLike
from xcore.sed import bands
from xcore.sed.grid import TemplateGrid
from xcore.sed.histories import BURSTS
from xcore.sed.templates import Templates

_MOST_FITS = 5_000_000  # templates × AGN templates for one galaxy, at 28 bytes each


@dataclass(frozen=True, init=False, eq=False, repr=False)
class SedModel:
    """The stellar populations, and any AGN, that photometry is compared with.

    Attributes
    ----------
    ssp : SSP or path
        A ``.npz`` or EzGal FITS file.
    grid : TemplateGrid, "a17", "g17" or path
        A path is a FAST ``.fout``, whose header gives the grid.
    template_error : Curve, path or None
        Fractional error against rest-frame Å. By default FAST's, version 0.2.
    bursts : float
        The dex by which real SFRs wander about the grid's smooth histories. It widens the errors
        of mass and SFR, and leaves their values alone.
    agn : sequence of Curve or path
        Spectra as Å and f_λ. Each is fitted in turn beside every stellar template.
    agn_column : str, optional
        A column of the catalogue that is true or positive where an AGN is to be fitted. By
        default that is in every galaxy.
    rest_filters : three Curves
        U, V and J. By default outlines of the Johnson and 2MASS bands.
    cosmology : Cosmology, astropy cosmology or its name
        By default flat, with H0 = 70 km/s/Mpc and Ω_m = 0.3.

    Examples
    --------
    >>> from xcore.simulate.photometry import toy_ssp
    >>> xcore.SedModel(ssp=toy_ssp(), grid="g17", cosmology="Planck18")
    <SedModel: 1,980 templates from 'toy SSP', delayed history, calzetti dust>
    """

    ssp: SSP
    grid: TemplateGrid
    template_error: Curve | None
    bursts: float
    agn: tuple[Curve, ...]
    agn_column: str | None
    rest_filters: Sequence[Curve]
    cosmology: Cosmology

    def __init__(
        self,
        *,
        ssp: SSP | PathLike,
        grid: TemplateGrid | PathLike = "a17",
        template_error: CurveLike | None = bands.TEMPLATE_ERROR,
        bursts: float = BURSTS,
        agn: Sequence[CurveLike] | Curve | PathLike = (),
        agn_column: str | None = None,
        rest_filters: Sequence[Curve] = (bands.U, bands.V, bands.J),
        cosmology: CosmologyLike | None = None,
    ) -> None:
        spectra = [agn] if isinstance(agn, str | os.PathLike | Curve) else agn
        if template_error is not None:
            template_error = Curve.of(template_error, "a template error function")
        vars(self).update(
            grid=TemplateGrid.of(grid),
            ssp=ssp if isinstance(ssp, SSP) else SSP.read(ssp),
            template_error=template_error,
            bursts=float(bursts),
            agn=tuple(Curve.of(source, "an AGN template") for source in spectra),
            agn_column=agn_column,
            rest_filters=rest_filters,
            cosmology=Cosmology.of(cosmology),
        )
        self._check()

    def _check(self) -> None:
        if 10 ** self.grid.log_age[-1] > 1.001 * self.ssp.age[-1]:
            raise InputError(
                f"{self.ssp.name}: ends at log age {np.log10(self.ssp.age[-1]):.2f}, but the grid "
                f"goes on to {self.grid.log_age[-1]:g}. Shorten it with --log-age."
            )
        if self.template_error is not None and self.template_error.x[-1] < 5000:
            raise InputError(f"{self.template_error.name}: needs wavelengths in Å.")
        if len(self.grid) * len(self.agn) > _MOST_FITS:
            raise InputError(
                f"{len(self.grid):,} templates with {len(self.agn)} AGN templates make over "
                f"{_MOST_FITS:,} fits per galaxy. Use fewer of either."
            )
        if not 0 <= self.bursts <= 2:
            raise InputError(f"bursts is {self.bursts}: give 0 to 2 dex, such as {BURSTS}.")
        if self.agn_column and not self.agn:
            raise InputError("agn_column needs AGN templates: give them with --agn.")
        pivots = [curve.pivot for curve in self.rest_filters]
        if len(pivots) != 3 or not np.allclose(pivots, [3600, 5500, 12400], rtol=0.1):
            raise InputError("rest_filters must be a U, a V and a J filter, in that order.")

    def __repr__(self) -> str:
        grid, agn = self.grid, f" × {len(self.agn)} AGN" if self.agn else ""
        return (
            f"<SedModel: {len(grid):,} templates{agn} from {self.ssp.name!r}, "
            f"{grid.history} history, {grid.dust} dust>"
        )

    def templates(self, filters: Sequence[Curve]) -> Templates:
        """The grid's spectra, ready to be seen through ``filters``."""
        for curve in filters:
            if not 500 < curve.pivot < 1e8:
                raise InputError(f"Filter {curve.name} is centred on {curve.pivot:g}; give Å.")
        return Templates(
            self.ssp,
            self.grid,
            filters,
            template_error=self.template_error,
            agn=self.agn,
            rest_filters=self.rest_filters,
        )

    def agn_rows(self, photometry: Photometry) -> Booleans:
        """Which galaxies are fitted with an AGN."""
        if not self.agn_column:
            return np.full(len(photometry), bool(self.agn))
        words = np.char.lower(photometry.catalog.text(self.agn_column))
        if np.isin(words, ["true", "false", ""]).all():
            return words == "true"
        return photometry.catalog.numbers(self.agn_column) > 0

    def describe(self) -> dict[str, str | float]:
        """The settings, as plain values for a table's metadata."""
        grid = asdict(self.grid)
        grid["sfh"] = grid.pop("history")  # FITS reserves HISTORY
        for name in ("log_tau", "log_age", "a_v", "z"):
            values = grid.pop(name)
            grid[f"grid_{name}"] = (
                f"{len(values)} from {values[0]:g} to {values[-1]:g}" if values else "exact"
            )
        return {
            "ssp": self.ssp.name,
            **grid,
            "template_error": self.template_error.name if self.template_error else "none",
            "bursts": self.bursts,
            "agn": ", ".join(curve.name for curve in self.agn) or "none",
            **({"agn_column": self.agn_column} if self.agn_column else {}),
            "rest_filters": ", ".join(curve.name for curve in self.rest_filters),
            **self.cosmology.recorded(),
        }
