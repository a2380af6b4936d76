"""Joint probability maps of redshift and stellar mass, one per galaxy, and their FITS file."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from astropy.io import fits
from astropy.table import Table

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.io.files import CREATOR, PathLike, reading, replacing
from xcore.io.identifiers import row_of
from xcore.io.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EXTENSIONS = ("PROBABILITY", "Z", "LOG_MASS", "IDS")
_SUM_TOLERANCE = 1e-3  # far above the rounding of a float32 map


@dataclass(frozen=True, eq=False, repr=False)
class MassMaps(Result):
    """p(z, log M) for each of a list of galaxies, under a prior that is flat in log M.

    Attributes
    ----------
    ids : ndarray, shape (rows,)
        Integers or strings, each used once.
    z, log_mass : ndarray, shapes (nz,) and (nm,)
        Increasing cell centres. Masses are log10 of solar masses.
    probability : float32 ndarray, shape (rows, nz, nm)
        Probability per cell, not a density. Each galaxy's map sums to 1.
    settings : dict
        The inputs, the grid and the cosmology that made them, if xcore did.

    Examples
    --------
    >>> z, log_mass = np.array([0.5, 0.6]), np.array([10.0, 10.1])
    >>> xcore.MassMaps(np.arange(3), z, log_mass, np.full((3, 2, 2), 0.25))
    <MassMaps: 3 galaxies, 2 z × 2 masses>
    """

    ids: np.ndarray
    z: Floats
    log_mass: Floats
    probability: Floats
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        ids = np.asarray(self.ids)
        if ids.dtype.kind in "SUO":
            ids = np.char.strip(ids.astype(str))
        object.__setattr__(self, "ids", ids.astype(ids.dtype.newbyteorder("=")))
        for name in ("z", "log_mass"):
            centres = np.array(getattr(self, name), dtype=float)
            if centres.ndim != 1 or not np.isfinite(centres).all() or (np.diff(centres) <= 0).any():
                raise InputError(f"{name} must be a list of increasing cell centres.")
            object.__setattr__(self, name, centres)
        object.__setattr__(self, "probability", np.ascontiguousarray(self.probability, np.float32))
        self._check()

    def _check(self) -> None:
        shape = (self.ids.size, self.z.size, self.log_mass.size)
        if self.ids.ndim != 1 or self.probability.shape != shape or 0 in shape:
            raise InputError(
                f"probability has shape {self.probability.shape}, but the ids, z and log_mass "
                f"need {shape}, none of them empty. Order its axes as galaxy, redshift, mass."
            )
        names, times = np.unique(self.ids, return_counts=True)
        if (times > 1).any():
            raise InputError(f"id {names[times > 1][0]} has several maps; keep one.")
        totals = self.probability.sum(axis=(1, 2), dtype=float)
        good = (abs(totals - 1) < _SUM_TOLERANCE) & (self.probability.min(axis=(1, 2)) >= 0)
        if not good.all():
            row = np.argmin(good)
            raise InputError(
                f"the map of id {self.ids[row]} (row {row + 1}) sums to {totals[row]:.4g} or has "
                "negative cells. Give probabilities per cell that sum to 1."
            )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<MassMaps: {len(self):,} galaxies, {self.z.size} z × {self.log_mass.size} masses>"

    def to_table(self) -> Table:
        """Each map's mean and standard deviation: ``id z z_err log_mass log_mass_err``."""
        table = Table({"id": self.ids}, meta=self.settings)
        for name, centres, other_axis in (("z", self.z, 2), ("log_mass", self.log_mass, 1)):
            shares = self.probability.sum(axis=other_axis, dtype=float)
            shares /= shares.sum(axis=1, keepdims=True)
            table[name] = mean = shares @ centres
            table[f"{name}_err"] = np.sqrt((shares * (centres - mean[:, None]) ** 2).sum(axis=1))
        return table

    def plot(self, galaxy: int | str | None = None, ax: Axes | None = None) -> Axes:
        """Draw the sum of the maps, or the map of one id, and return the axes."""
        if galaxy is None:
            cells, label = self.probability.sum(axis=0), "galaxies per cell"
        else:
            cells = self.probability[row_of(galaxy, self.ids, "The mass maps")]
            label = f"probability per cell, galaxy {galaxy}"
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        shown = np.ma.masked_less(cells, 1e-3 * cells.max())
        mesh = ax.pcolormesh(self.z, self.log_mass, shown.T, cmap="Blues", vmin=0, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax).set_label(label, parse_math=False)
        # The range that the cells fill, and two more on each side.
        (left, right), (low, high) = ((max(i.min() - 2, 0), i.max() + 4) for i in shown.nonzero())
        corners = np.asarray(mesh.get_coordinates())[low:high, left:right]
        xlim, ylim = zip(corners[0, 0], corners[-1, -1], strict=True)
        ax.set(xlabel="$z$", ylabel=r"log $M_*$ [$M_\odot$]", xlim=xlim, ylim=ylim)
        return ax

    def write(self, path: PathLike) -> None:
        """Save as FITS: images PROBABILITY, Z and LOG_MASS, and a table IDS."""
        primary = fits.PrimaryHDU()
        primary.header["CREATOR"] = CREATOR
        primary.header["SETTINGS"] = json.dumps(self.settings, default=lambda value: value.tolist())
        # Copies, since astropy swaps an array's bytes in place while it writes.
        images = [
            fits.ImageHDU(getattr(self, name.lower()).copy(), name=name) for name in _EXTENSIONS[:3]
        ]
        ids = fits.BinTableHDU(Table({"id": self.ids}), name="IDS")
        with replacing(path) as scratch:
            fits.HDUList([primary, *images, ids]).writeto(scratch)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Read and check a file that `write`, or another program, saved in this layout."""
        with reading(path, "mass maps"), fits.open(path, memmap=False) as hdus:
            if missing := [name for name in _EXTENSIONS if name not in hdus]:
                raise ValueError(
                    f"it has no extension {missing[0]}; `xcore sed --maps` writes the layout"
                )
            probability, z, log_mass, ids = (hdus[name].data for name in _EXTENSIONS)
            settings = json.loads(hdus[0].header.get("SETTINGS", "{}"))
            try:
                return cls(np.asarray(ids["id"]), z, log_mass, probability, settings)
            except InputError as error:  # so that the message names the file
                raise ValueError(error) from error
