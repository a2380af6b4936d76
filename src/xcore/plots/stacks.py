"""Stacked means, and a stacked image with its profile."""

from typing import TYPE_CHECKING

import numpy as np
from astropy.table import Table
from matplotlib.patches import Circle

from xcore.arrays import Floats
from xcore.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {
    "lx": r"mean $L_\mathrm{X}$ [erg s$^{-1}$]",
    "flux": f"mean {style.FLUX}",
    "rate": r"mean rate [counts s$^{-1}$]",
}


def draw_means(table: Table, labels: list[str], name: str, ax: Axes | None = None) -> Axes:
    """Each bin's mean with its 90 % interval, or its limit as a triangle."""
    ax, x = style.axes_or_new(ax), np.arange(len(table))
    for stem, shift, colour, label in (
        (name, 0.0, style.BLUE, "weighted by depth"),
        (f"plain_{name}", 0.15, style.GREY, "plain mean"),
    ):
        sure, limited = (table[f"{stem}_status"] == each for each in ("measured", "upper_limit"))
        low, middle, high = (table[f"{stem}_{level}"].value for level in ("05", "50", "95"))
        errors = np.array([middle - low, high - middle])[:, sure]
        ax.errorbar(x[sure] + shift, middle[sure], errors, fmt="o", color=colour)
        ax.plot(x[limited] + shift, high[limited], "v", color=colour)
        ax.plot([], [], "o" if sure.any() else "v", color=colour, label=label)
    if "lx_stars" in table.colnames:
        ax.plot(x, table["lx_stars"].value, "*", color=style.ORANGE, ms=9, label="the stars")
    ax.set_xticks(
        x,
        map(style.plain, labels),
        rotation=30 * (len(x) > 2),
        ha="right" if len(x) > 2 else "center",
    )
    ax.set(xlim=(-0.6, len(x) - 0.4), yscale="log", ylabel=_LABELS[name])
    ax.legend(frameon=False, fontsize=8)
    return ax


def draw_image(
    counts: Floats, exposure: Floats, scale: float, radius: float, ax: Axes | None = None
) -> Axes:
    """The counts, evened out to the mean exposure, with the aperture as a circle."""
    ax, half = style.axes_or_new(ax), scale * len(counts) / 2
    even = counts * exposure.mean() / np.where(exposure > 0, exposure, np.nan)
    shown = ax.imshow(even, origin="lower", extent=(-half, half, -half, half), cmap="cividis")
    ax.add_patch(Circle((0, 0), radius, fill=False, color="white", linewidth=0.8))
    ax.set(xlabel="offset [arcsec]", ylabel="offset [arcsec]")
    ax.figure.colorbar(shown, ax=ax, label="counts per pixel")
    return ax


def draw_profile(profile: Table, ax: Axes | None = None) -> Axes:
    """The brightness in rings, under a point source that has the same counts in the aperture."""
    ax, edges = style.axes_or_new(ax), np.append(0, profile["r_max"])
    middle = (edges[1:] + edges[:-1]) / 2
    ax.stairs(profile["model"], edges, baseline=None, color=style.ORANGE, label="PSF")
    ax.axhline(profile["level"][0], color=style.GREY, linestyle="--", lw=0.8, label="background")
    ax.errorbar(
        middle, profile["brightness"], profile["error"], fmt="o", ms=4, c=style.BLUE, label="stack"
    )
    ax.set(xlabel="radius [arcsec]", ylabel=r"counts s$^{-1}$ arcsec$^{-2}$", xlim=(0, edges[-1]))
    ax.legend(frameon=False, fontsize=8)
    return ax
