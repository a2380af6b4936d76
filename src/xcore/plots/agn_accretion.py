"""P(λ, z) and what follows from it (G17 Figs. 7 to 14 and 16 to 20)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from xcore.agn.derived import AccretionFit
from xcore.agn.estimates import Estimate
from xcore.agn.model import DOWNSIZING_EDGES, LUMINOSITY_CUTS
from xcore.agn.parametric import ParametricFit
from xcore.arrays import Floats
from xcore.physics.luminosity_functions import bongiorno16_shape
from xcore.physics.relations import SFR_SEQUENCE_A17
from xcore.plots.agn_bands import (
    LOG_LAMBDA,
    LOG_P,
    LOG_PHI,
    REDSHIFT,
    bin_labels,
    cell_limits,
    draw_band,
    firm_range,
    legend,
    plain_panels,
    redshift_panels,
)
from xcore.plots.agn_sample import draw_truth, redshift_nodes, truth_entry
from xcore.plots.style import BLUE, GREY, LOG_LX, LOG_MASS, ORANGE, PURPLE, RED, ramp

_MASSES = (8.5, 12.2)


def distribution(
    fit: AccretionFit, truth: Floats | None = None, parametric: ParametricFit | None = None
) -> Figure:
    limits = {"xlim": cell_limits(fit), "ylim": firm_range([fit.density])}
    figure, axes = redshift_panels(fit, LOG_LAMBDA, LOG_P, **limits)
    log_lambda, (z, shares) = np.linspace(*cell_limits(fit), 80), redshift_nodes(fit)
    for index, ax in enumerate(axes):
        draw_band(ax, fit.density, index, BLUE)
        if truth is not None:
            draw_truth(ax, fit.bins.edges, truth[index])
        _draw_published(ax, fit, index, z[index] @ shares[index])
        if parametric:
            model = np.median(parametric.log_density(log_lambda, z[index, :, None])[:200], axis=0)
            ax.plot(log_lambda, np.log10(shares[index] @ 10**model), color=ORANGE, lw=1)
    fitted = [(parametric.name, ORANGE, "-")] if parametric else []
    published = ("Bongiorno+16, scaled", PURPLE, "--")
    legend(figure, [("binned", BLUE, "-"), published, *fitted, *truth_entry(truth)])
    return figure


def _draw_published(ax: Any, fit: AccretionFit, index: int, z: float) -> None:
    """Bongiorno et al. (2016) give no P, so their shape is scaled to the constrained cells."""
    centres = fit.bins.edges[:-1] + fit.bins.widths / 2
    firm = fit.density.constrained[index] & (centres > -2)
    if z < 2.5 and firm.any():  # their sample ends at λ = 0.01 and z = 2.5
        offsets = np.log10(fit.density.median[index]) - bongiorno16_shape(centres, z)
        log_lambda = np.linspace(-2, 1, 40)
        curve = bongiorno16_shape(log_lambda, z) + np.median(offsets[firm])
        ax.plot(log_lambda, curve, "--", color=PURPLE, lw=1)


def against_first_bin(fit: AccretionFit, *, times_lambda: bool = False) -> Figure:
    """With the first redshift bin shifted by the median offset of the cells that both constrain."""
    density, edges = fit.density, fit.bins.edges
    tilt = (edges[1:] + edges[:-1]) / 2 * times_lambda
    tilted = (np.log10(density.median) + tilt)[density.constrained]
    y_limits = (tilted.min() - 0.8, tilted.max() + 1.3) if tilted.size else (-8, 0)
    y_label = r"log $\lambda P(\lambda, z)$" if times_lambda else LOG_P
    figure, axes = redshift_panels(fit, LOG_LAMBDA, y_label, xlim=cell_limits(fit), ylim=y_limits)
    for index, ax in enumerate(axes):
        draw_band(ax, density, index, BLUE, offset=tilt)
        both = density.constrained[0] & density.constrained[index]
        if index and both.any():
            shift = np.median(np.log10(density.median[index] / density.median[0])[both])
            draw_band(ax, density, 0, RED, offset=tilt + shift)
            ax.text(0.04, 0.9, f"{shift:+.2f} dex", transform=ax.transAxes, color=RED, size=8)
    legend(figure, [("this bin", BLUE, "-"), ("first bin, shifted", RED, "-")])
    return figure


def mean_lambda(estimate: Estimate) -> Figure:
    figure, (ax,) = plain_panels(1, REDSHIFT, r"log $\langle\lambda\rangle$")
    draw_band(ax, estimate, (), BLUE)
    low, high = estimate.axes[0].values()
    z = np.linspace(low[0], high[-1], 50)
    ax.plot(z, SFR_SEQUENCE_A17(log_mass=10.5, z=z) - 10.5 + 9 - 1.7, color=RED, lw=1)
    legend(figure, [("mean λ", BLUE, "-"), ("specific SFR [1/Gyr], −1.7 dex", RED, "-")])
    return figure


def evolution(fit: AccretionFit, *, relative: bool = False) -> Figure:
    """P against redshift in the cells that are constrained most often."""
    density = fit.density
    cells = np.sort(np.argsort(-density.constrained.sum(axis=0), kind="stable")[:5])
    offsets = -np.log10(density.median[0, cells]) * relative
    y_label = "log P / P in the first bin" if relative else LOG_P
    shown = (np.log10(density.median[:, cells]) + offsets)[density.constrained[:, cells]]
    limits = {"ylim": (shown.min() - 0.6, shown.max() + 0.6)} if shown.size else {}
    figure, (ax,) = plain_panels(1, REDSHIFT, y_label, **limits)
    labels, colours = bin_labels("log λ", fit.bins.edges), ramp(len(cells))
    for cell, offset, colour in zip(cells, offsets, colours, strict=True):
        draw_band(ax, density, (slice(None), cell), colour, offset=offset)
    legend(
        figure, [(labels[cell], colour, "-") for cell, colour in zip(cells, colours, strict=True)]
    )
    return figure


def by_mass(fit: AccretionFit, truth: Floats | None = None) -> Figure:
    limits = {"xlim": cell_limits(fit), "ylim": firm_range([fit.density])}
    figure, axes = redshift_panels(fit, LOG_LAMBDA, LOG_P, **limits)
    labels, colours = bin_labels("log M", fit.bins.mass_edges), ramp(fit.bins.shape[1])
    for index, ax in enumerate(axes):
        for mass_bin, colour in enumerate(colours):
            draw_band(ax, fit.density, (index, mass_bin), colour)
        if truth is not None:
            draw_truth(ax, fit.bins.edges, truth[index])
    legend(figure, [*zip(labels, colours, "-" * len(labels), strict=True), *truth_entry(truth)])
    return figure


def host_masses(fit: AccretionFit, *, in_bins: bool = False) -> Figure:
    """Above each of `LUMINOSITY_CUTS`, or within the downsizing bins, under all galaxies."""
    figure = _by_luminosity(
        fit, fit.host_mass_function, in_bins, LOG_MASS, LOG_PHI, xlim=_MASSES, ylim=(-8.5, -0.8)
    )
    log_mass = np.linspace(*fit.assumptions.mass_range, 100)
    psi = fit.population.by_bin(fit.population.mass_function(log_mass))
    for ax, values in zip(figure.axes, psi[fit.grid.slices(fit.bins)[0]], strict=True):
        ax.plot(log_mass, np.log10(values), "--", color="black", lw=1)
    return figure


def duty_cycles(fit: AccretionFit) -> Figure:
    return _by_luminosity(
        fit, fit.duty_cycle, False, LOG_MASS, "log duty cycle", xlim=_MASSES, ylim=(-5, 0.7)
    )


def lambda_functions(fit: AccretionFit) -> Figure:
    return _by_luminosity(
        fit, fit.lambda_function, True, LOG_LAMBDA, LOG_PHI, xlim=(-3.5, 2), ylim=(-9, -3)
    )


def _by_luminosity(
    fit: AccretionFit,
    function: Callable[[float, float], Estimate],
    in_bins: bool,
    x_label: str,
    y_label: str,
    **limits: tuple[float, float],
) -> Figure:
    ranges = (
        list(pairwise(DOWNSIZING_EDGES)) if in_bins else [(cut, np.inf) for cut in LUMINOSITY_CUTS]
    )
    labels = (
        bin_labels("log L", DOWNSIZING_EDGES)
        if in_bins
        else [f"log L > {c:g}" for c in LUMINOSITY_CUTS]
    )
    figure, axes = redshift_panels(fit, x_label, y_label, **limits)
    colours = ramp(len(ranges))
    for pair, colour in zip(ranges, colours, strict=True):
        estimate = function(*pair)
        for index, ax in enumerate(axes):
            draw_band(ax, estimate, index, colour)
    legend(figure, list(zip(labels, colours, "-" * len(labels), strict=True)))
    return figure


def against_mass(fits: Sequence[AccretionFit], *, growth: bool = False) -> Figure:
    """Mean luminosity or growth rate, for one P at all masses and then for P in mass bins."""
    estimates = [fit.mean_growth_rate() if growth else fit.mean_luminosity() for fit in fits]
    y_label = r"log $\langle dm/dt\rangle$ [$M_\odot$ yr$^{-1}$]"
    y_label = y_label if growth else r"log $\langle L_\mathrm{X}\rangle$ [erg s$^{-1}$]"
    limits = {"xlim": (9, 12), "ylim": (-5.5, 1.5) if growth else (38.5, 45)}
    figure, axes = redshift_panels(fits[0], LOG_MASS, y_label, **limits)
    entries = [("one P for all masses", BLUE, "-"), ("P in mass bins", ORANGE, "-")][: len(fits)]
    log_mass, (z, shares) = np.array([9.0, 12.0]), redshift_nodes(fits[0])
    for index, ax in enumerate(axes):
        for estimate, (_, colour, _) in zip(estimates, entries, strict=True):
            draw_band(ax, estimate, index, colour)
        if growth:
            sequence = SFR_SEQUENCE_A17(log_mass=log_mass, z=z[index] @ shares[index])
            ax.plot(log_mass, sequence - 3.5, color=GREY, lw=1)
    legend(figure, entries + [("main-sequence SFR, −3.5 dex", GREY, "-")] * growth)
    return figure


def mass_luminosity_plane(fit: AccretionFit) -> Figure:
    log_mass = np.unique(np.linspace(9.0, 12.0, 25).clip(*fit.assumptions.mass_range))
    log_lx = np.linspace(41.0, 46.0, 33)
    estimate = fit.mass_luminosity_density(log_mass, log_lx)
    figure, axes = redshift_panels(fit, LOG_MASS, LOG_LX, xlim=(9, 12), ylim=(41, 46))
    for index, ax in enumerate(axes):
        log_density = np.log10(estimate.median[index].T + 1e-99)
        shades = np.ma.masked_where(~estimate.constrained[index].T, log_density)
        image = ax.pcolormesh(log_mass, log_lx, shades, cmap="Blues", vmin=-8, vmax=-2.5)
        ax.set_facecolor("#f1eee8")
        for log_lambda, style in ((0, "-"), (-1, "--"), (-2, "-.")):
            line = fit.assumptions.accretion_rate.log_lx(log_lambda, log_mass)
            ax.plot(log_mass, line, style, color=RED, lw=0.8)
    width = figure.get_figwidth()
    for ax in axes:
        ax.set_position(ax.get_position().bounds * np.array([1 - 0.8 / width, 1] * 2))
    bar = figure.add_axes((1 - 0.8 / width, 0.2, 0.12 / width, 0.65))
    figure.colorbar(image, bar, label=r"log $\phi$ [Mpc$^{-3}$ dex$^{-2}$]")
    legend(figure, [("λ = 1", RED, "-"), ("λ = 0.1", RED, "--"), ("λ = 0.01", RED, "-.")])
    return figure
