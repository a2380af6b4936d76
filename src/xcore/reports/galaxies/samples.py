"""Figures of a galaxy sample: counterparts of A17's Figs. 1 and 2."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.special import betainc, gammainc

from xcore.data.galaxies import Galaxies
from xcore.data.selection import is_quiescent
from xcore.galaxies.bins.binned import BinnedFits
from xcore.galaxies.stacking import detected
from xcore.physics.spectrum import Spectrum
from xcore.plots import marks, style
from xcore.plots.distributions import log
from xcore.plots.layout.sheet import Sheet
from xcore.plots.style import BLUE, ORANGE
from xcore.response.counts.blanks import Positions
from xcore.response.counts.conversion import luminosity_apertures

_MOST_POINTS = 300_000
_DETECTED = "#8A3500"  # darker than any cell, so that the dots show in grey


def _draw_sample(ax: Any, galaxies: Galaxies, x: str, y: str, extent: Any = None) -> None:
    galaxies = galaxies[:: 1 + len(galaxies) // _MOST_POINTS].having(x, y)
    numbers, x_edges, y_edges = np.histogram2d(galaxies[x], galaxies[y], 50, extent)
    shades = {"cmap": "Greys", "norm": LogNorm(0.3, 100 * max(numbers.max(), 3))}
    filled = np.where(numbers > 0, numbers, np.nan).T
    marks.cells(ax, x_edges, y_edges, filled, "galaxies", "data", **shades)
    marks.key(ax, "all galaxies", c=style.PALE, ls="", marker="s")
    ax.set(xlim=x_edges[[0, -1]], ylim=y_edges[[0, -1]])
    if len(galaxies):
        sources = galaxies[detected(luminosity_apertures(galaxies))]
        marks.dots(ax, sources[x], sources[y], "detected", _DETECTED)


def colours(galaxies: Galaxies) -> Figure:
    """Fig. 1: rest-frame colours, and the cut between star-forming and quiescent galaxies."""
    sheet = Sheet(2, xlabel="$V - J$", ylabel="$U - V$")
    sheet.name(["z < 1", "z ≥ 1"], "left")
    v_j, u_v = np.meshgrid(np.linspace(-0.5, 2.5, 300), np.linspace(0, 2.6, 300))
    for ax, side in zip(sheet.panels, (False, True), strict=True):
        sample = galaxies[(galaxies["z"] >= 1) == side]
        _draw_sample(ax, sample, "v_j", "u_v", [(-0.5, 2.5), (0, 2.6)])
        inside = is_quiescent(u_v, v_j, side)
        columns = inside.any(axis=0)
        x, y = v_j[0, columns], u_v[inside.argmax(axis=0), 0][columns]
        marks.comparison(ax, np.append(x, x[-1]), np.append(y, 2.6), "edge of the quiescent")
    return sheet.finished()


def masses_and_redshifts(binned: BinnedFits) -> Figure:
    """Fig. 2: the sample in mass and redshift, and its bins."""
    sheet = Sheet(xlabel="redshift", ylabel=style.LOG_MASS)
    _draw_sample(ax := sheet.panels[0], binned.galaxies, "z", "log_mass")
    for axis, name in enumerate(("z", "log_mass")):
        for edge in {edge for bin in binned.bins for edge in bin.edges[name]}:
            marks.rule(ax, *([edge] * 2, ax.ranges[1 - axis])[:: 1 - 2 * axis], c=style.SKY)
    marks.key(ax, "edges of the bins", c=style.SKY, lw=0.6)
    return sheet.finished()


def excess_counts(galaxies: Positions, blanks: Positions, spectra: tuple[Spectrum, ...]) -> Figure:
    """In each table: the share of galaxies, of blanks and of Poisson apertures above an excess."""
    spectra, sigmas = spectra[:6], np.linspace(-1.0, 12.0, 53)[:, None]
    axes: dict[str, Any] = {
        "xlabel": "excess counts [σ]",
        "ylabel": "log share of apertures above it",
    }
    sheet = Sheet(len(spectra), ylim=(np.log10(0.5 / len(galaxies.field)), 0.2), **axes)
    sheet.name(["{:g}–{:g} keV".format(*spectrum.band) for spectrum in spectra])
    for index, ax in enumerate(sheet.panels):
        for each, label, colour in ((galaxies, "galaxies", BLUE), (blanks, "blanks", ORANGE)):
            rows = np.flatnonzero(each.per_flux[:, index] > 0)[:: 1 + len(each.field) // 100_000]
            counts, mean, rate, noise = (c[rows, index] for c in (*each[:3], each.noise))
            edges = np.floor(mean + sigmas * noise).clip(min=-1) + 1
            shares = (counts >= edges).sum(axis=1) / max(len(rows), 1)
            marks.trace(ax, sigmas[:, 0], log(shares), label, colour)
        some = slice(None, None, 1 + len(rows) // 2000)
        edges, mean, rate = edges[:, some].clip(min=1e-9), mean[some], rate[some].clip(max=1e30)
        known, measured = gammainc(edges, mean), betainc(edges, mean * rate, 1 / (1 + rate))
        poisson = np.where(rate > 1e9, known, measured).sum(axis=1) / max(len(mean), 1)
        marks.comparison(ax, sigmas[:, 0], log(poisson), "Poisson")
    return sheet.finished()
