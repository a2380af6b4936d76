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
from xcore.plots import style
from xcore.response.counts.blanks import Positions
from xcore.response.counts.conversion import luminosity_apertures

_MOST_POINTS = 300_000


def _draw_sample(ax: Any, galaxies: Galaxies, x: str, y: str, extent: Any = None) -> None:
    galaxies = galaxies[:: 1 + len(galaxies) // _MOST_POINTS].having(x, y)
    numbers, x_edges, y_edges = np.histogram2d(galaxies[x], galaxies[y], 60, extent)
    norm = LogNorm(0.3, max(numbers.max(), 3))
    ax.pcolormesh(x_edges, y_edges, numbers.T, norm=norm, cmap="Greys", rasterized=True)
    if len(galaxies):
        sources = galaxies[detected(luminosity_apertures(galaxies))]
        ax.plot(
            sources[x], sources[y], ".", color=style.ORANGE, ms=2, label="detected", rasterized=True
        )


def colours(galaxies: Galaxies) -> Figure:
    """Fig. 1: rest-frame colours, and the cut between star-forming and quiescent galaxies."""
    figure, axes = style.panels(2, size=(3.8, 3.4))
    v_j, u_v = np.meshgrid(np.linspace(-0.5, 2.5, 400), np.linspace(0, 2.6, 400))
    for ax, side, label in zip(axes, (False, True), ("$z$ < 1", "$z$ ≥ 1"), strict=True):
        sample = galaxies[(galaxies["z"] >= 1) == side]
        _draw_sample(ax, sample, "v_j", "u_v", [(-0.5, 2.5), (0, 2.6)])
        ax.contour(
            v_j, u_v, is_quiescent(u_v, v_j, side), [0.5], colors=style.GREEN, linestyles="--"
        )
        ax.set(xlim=(-0.5, 2.5), ylim=(0, 2.6), xlabel="$V - J$", title=label)
    axes[0].set_ylabel("$U - V$")
    return figure


def masses_and_redshifts(binned: BinnedFits) -> Figure:
    """Fig. 2: the sample in mass and redshift, and its bins."""
    figure, (ax,) = style.panels(size=(6.0, 3.8))
    _draw_sample(ax, binned.galaxies, "z", "log_mass")
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="$z$", ylabel=style.LOG_MASS)
    for name, draw in [("z", ax.axvline), ("log_mass", ax.axhline)]:
        for edge in {edge for bin in binned.bins for edge in bin.edges[name]}:
            draw(edge, color=style.BLUE, linestyle=":", linewidth=0.6)
    ax.legend(loc="lower right", fontsize=8, markerscale=4)
    return figure


def excess_counts(galaxies: Positions, blanks: Positions, spectra: tuple[Spectrum, ...]) -> Figure:
    """In each table: the share of galaxies, of blanks and of Poisson apertures above an excess."""
    figure, axes = style.panels(min(len(spectra), 6), size=(4.2, 3.2))
    sigmas = np.sinh(np.linspace(-1.0, 4.2, 50))[:, None]
    for index, (ax, spectrum) in enumerate(zip(axes, spectra, strict=False)):
        for each, label, colour in (
            (galaxies, "galaxies", style.BLUE),
            (blanks, "blanks", style.ORANGE),
        ):
            rows = np.flatnonzero(each.per_flux[:, index] > 0)[:: 1 + len(each.field) // 100_000]
            counts, mean, rate, noise = (c[rows, index] for c in (*each[:3], each.noise))
            edges = np.floor(mean + sigmas * noise).clip(min=-1) + 1
            ax.plot(
                sigmas, (counts >= edges).sum(axis=1) / max(len(rows), 1), c=colour, label=label
            )
        some = slice(None, None, 1 + len(rows) // 2000)
        edges, mean, rate = edges[:, some].clip(min=1e-9), mean[some], rate[some].clip(max=1e30)
        known, measured = gammainc(edges, mean), betainc(edges, mean * rate, 1 / (1 + rate))
        poisson = np.where(rate > 1e9, known, measured).sum(axis=1) / max(len(mean), 1)
        ax.plot(sigmas, poisson, "--", color=style.GREY, label="Poisson")
        ax.set_xscale("asinh", linear_width=2)
        ax.set_xticks(ticks := [0, 1, 2, 3, 5, 10, 30], map(str, ticks))
        ax.set(yscale="log", ylim=(0.5 / len(galaxies.field), 1.2), xlabel="excess [σ]")
        style.corner_label(ax, "{:g}–{:g} keV".format(*spectrum.band))
    axes[0].set_ylabel("share of apertures above it")
    axes[0].legend(frameon=False, fontsize=8, loc="lower left")
    return figure
