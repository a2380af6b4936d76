"""Figures of detected sources and their counterparts."""

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from xcore.arrays import Booleans, Floats
from xcore.plots import marks, style

_MAX_SIDE = 1200  # a larger map is sampled


def draw_sources(ax: Axes | None, limits: Floats, x: Floats, y: Floats) -> Axes:
    """A sensitivity map, blank where it was not searched, with a ring on each source's pixel."""
    ax, (rows, columns) = style.axes_or_new(ax), limits.shape
    step = -(-max(rows, columns) // _MAX_SIDE)
    shown = limits[::step, ::step]
    low, high = np.nanquantile(shown, [0.01, 0.99])
    # FITS counts pixels from 1, and so do the image viewers that these axes are compared with.
    extent = (0.5, 0.5 + step * shown.shape[1], 0.5, 0.5 + step * shown.shape[0])
    image = ax.imshow(shown, "Blues", LogNorm(low / 1.1, high * 1.3), origin="lower", extent=extent)
    style.colour_bar(ax, image, f"limiting {style.FLUX}")
    ax.scatter(x + 1, y + 1, s=14, facecolors="none", edgecolors=style.RED, linewidths=0.8)
    ax.set(xlim=extent[:2], ylim=extent[2:], xlabel="x [pixel]", ylabel="y [pixel]")
    ax.set_title(f"sources: {len(x):,}", size=style.small(ax))
    return ax


def draw_area_curve(ax: Axes | None, curve: Table) -> Axes:
    """The area over which each flux is found, by the search and by one fixed aperture."""
    ax = style.axes_or_new(ax)
    marks.trace(ax, curve["flux"], curve["area"], "search", style.next_colour(ax))
    marks.comparison(ax, curve["flux"], curve["area_fixed"], "fixed aperture")
    ax.set(xscale="log", yscale="log", xlabel=style.FLUX, ylabel="area [deg$^2$]")
    least, most = np.array([1e-3, 1.5]) * curve["area"][-1]
    ax.set_ylim(least, most)
    ax.set_xlim(left=np.interp(least, curve["area"], curve["flux"]) / 1.5)
    marks.legend(ax, loc="lower right")
    return ax


def draw_offsets(ax: Axes | None, offsets: Floats, matched: Booleans) -> Axes:
    """Each source's best candidate, east to the left, with the matches' median offset."""
    ax, rejected = style.axes_or_new(ax), ~matched & np.isfinite(offsets[:, 0])
    kinds = (rejected, "rejected", style.ORANGE), (matched, "matched", style.BLUE)
    for rows, name, colour in kinds:
        east, north = offsets[rows].T
        ax.scatter(east, north, s=6, lw=0, c=colour, label=f"{name} ({rows.sum():,})")
    if matched.any():
        east, north = np.median(offsets[matched], axis=0)
        ax.plot(
            east, north, "+", c=style.ink(), ms=12, label=f"median: {east:+.2f}″, {north:+.2f}″"
        )
    reach = 1.05 * np.nanmax(np.abs(offsets), initial=0.1)
    ax.set(xlim=(reach, -reach), ylim=(-reach, reach), aspect="equal")
    ax.set(xlabel="galaxy − source, east [arcsec]", ylabel="galaxy − source, north [arcsec]")
    marks.legend(ax, loc="upper right", frameon=True)
    return ax
