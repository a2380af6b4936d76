"""P(λ, z) and what follows from it (G17 Figs. 7 to 14 and 16 to 20)."""

from collections.abc import Callable, Sequence
from itertools import pairwise, starmap

import numpy as np
from matplotlib.figure import Figure

from xcore.agn.derived import AccretionFit
from xcore.agn.parametric import ParametricFit
from xcore.answers.estimate import Estimate, bins_axis
from xcore.arrays import Floats
from xcore.physics.cells import DOWNSIZING_EDGES, LUMINOSITY_CUTS
from xcore.physics.published.luminosity_functions import bongiorno16_shape
from xcore.physics.relations import SFR_SEQUENCE_A17
from xcore.plots.bands import LOG_P, axis_labels, draw_band, value_label
from xcore.plots.style import BLUE, GREY, LOG_LAMBDA, LOG_LX, LOG_MASS, ORANGE, PURPLE, RED, ramp
from xcore.reports.agn.panels import RedshiftPanels, plain_panels, with_legend

_MASSES = (8.5, 12.2)


def distribution(
    fit: AccretionFit, truth: Floats | None = None, parametric: ParametricFit | None = None
) -> Figure:
    panels, log_lambda = RedshiftPanels.of_cells(fit), np.linspace(-2, 1, 40)
    panels.bands(fit.density, "binned", BLUE)
    rows = [_published(fit, index, z, log_lambda) for index, z in enumerate(panels.mean_z)]
    panels.lines(log_lambda, np.array(rows), "Bongiorno+16, scaled", PURPLE, "--")
    panels.comparisons(truth, parametric)
    return panels.finished()


def _published(fit: AccretionFit, index: int, z: float, log_lambda: Floats) -> Floats:
    """Bongiorno et al. (2016) give no P, so their shape is scaled to the constrained cells."""
    firm = fit.density.constrained[index] & (fit.bins.centres > -2)
    if z >= 2.5 or not firm.any():  # their sample ends at λ = 0.01 and z = 2.5
        return log_lambda * np.nan
    offsets = np.log10(fit.density.median[index]) - bongiorno16_shape(fit.bins.centres, z)
    return bongiorno16_shape(log_lambda, z) + np.median(offsets[firm])


def against_first_bin(fit: AccretionFit, *, times_lambda: bool = False) -> Figure:
    """With the first redshift bin shifted by the median offset of the cells that both constrain."""
    density, tilt = fit.density, fit.bins.centres * times_lambda
    tilted = (np.log10(density.median) + tilt)[density.constrained]
    y_limits = (tilted.min() - 0.8, tilted.max() + 1.3) if tilted.size else (-8, 0)
    y_label = r"log $\lambda P(\lambda, z)$" if times_lambda else LOG_P
    panels = RedshiftPanels.of(fit, LOG_LAMBDA, y_label, xlim=fit.drawn_range, ylim=y_limits)
    panels.bands(density, "this bin", BLUE, offset=tilt)
    for index, ax in enumerate(panels.axes):
        both = density.constrained[0] & density.constrained[index]
        if index and both.any():
            shift = np.median(np.log10(density.median[index] / density.median[0])[both])
            draw_band(ax, density, 0, RED, offset=tilt + shift)
            ax.text(0.04, 0.06, f"{shift:+.2f} dex", transform=ax.transAxes, color=RED, size=8)
    panels.entries.append(("first bin, shifted", RED, "-"))
    return panels.finished()


def mean_lambda(estimate: Estimate) -> Figure:
    figure, (ax,) = plain_panels(1, "redshift", value_label(estimate))
    draw_band(ax, estimate, (), BLUE)
    low, high = estimate.axes[0].values()
    z = np.linspace(low[0], high[-1], 50)
    ax.plot(z, SFR_SEQUENCE_A17(log_mass=10.5, z=z) - 10.5 + 9 - 1.7, color=RED, lw=1)
    entries = [("mean λ", BLUE, "-"), ("specific SFR [1/Gyr], −1.7 dex", RED, "-")]
    return with_legend(figure, entries)


def evolution(fit: AccretionFit, *, relative: bool = False) -> Figure:
    """P against redshift in the cells that are constrained most often."""
    density = fit.density
    cells = np.sort(np.argsort(-density.constrained.sum(axis=0), kind="stable")[:5])
    offsets = -np.log10(density.median[0, cells]) * relative
    y_label = "log P / P in the first bin" if relative else LOG_P
    shown = (np.log10(density.median[:, cells]) + offsets)[density.constrained[:, cells]]
    limits = {"ylim": (shown.min() - 0.6, shown.max() + 0.6)} if shown.size else {}
    figure, (ax,) = plain_panels(1, "redshift", y_label, **limits)
    labels, entries = axis_labels(density.axes[1]), []
    for cell, offset, colour in zip(cells, offsets, ramp(len(cells)), strict=True):
        draw_band(ax, density, (slice(None), cell), colour, offset=offset)
        entries.append((labels[cell], colour, "-"))
    return with_legend(figure, entries)


def by_mass(fit: AccretionFit, truth: Floats | None = None) -> Figure:
    panels, labels = RedshiftPanels.of_cells(fit), axis_labels(fit.density.axes[1])
    for mass_bin, colour in enumerate(ramp(len(labels))):
        panels.bands(fit.density, labels[mass_bin], colour, mass_bin)
    panels.comparisons(truth)
    return panels.finished()


def host_masses(fit: AccretionFit, *, in_bins: bool = False) -> Figure:
    """Above each of `LUMINOSITY_CUTS`, or within the downsizing bins, under all galaxies."""
    limits = {"xlim": _MASSES, "ylim": (-8.5, -0.8)}
    panels = _by_luminosity(fit, fit.host_mass_function, in_bins, LOG_MASS, **limits)
    log_mass = np.linspace(*fit.assumptions.mass_range, 100)
    psi = fit.population.mean_mass_function(log_mass)[fit.grid.slices(fit.bins)[0]]
    panels.lines(log_mass, np.log10(psi), "all galaxies", "black", "--")
    return panels.finished()


def duty_cycles(fit: AccretionFit) -> Figure:
    limits = {"xlim": _MASSES, "ylim": (-5.0, 0.7)}
    return _by_luminosity(fit, fit.duty_cycle, False, LOG_MASS, **limits).finished()


def lambda_functions(fit: AccretionFit) -> Figure:
    limits = {"xlim": (-3.5, 2.0), "ylim": (-9.0, -3.0)}
    return _by_luminosity(fit, fit.lambda_function, True, LOG_LAMBDA, **limits).finished()


def _by_luminosity(
    fit: AccretionFit,
    function: Callable[[float, float], Estimate],
    in_bins: bool,
    x_label: str,
    **limits: tuple[float, float],
) -> RedshiftPanels:
    if in_bins:
        labels = axis_labels(bins_axis("log_lx", np.array(DOWNSIZING_EDGES)))
        estimates = dict(zip(labels, starmap(function, pairwise(DOWNSIZING_EDGES)), strict=True))
    else:
        estimates = {f"log L > {cut:g}": function(cut, np.inf) for cut in LUMINOSITY_CUTS}
    panels = RedshiftPanels.of(fit, x_label, value_label(next(iter(estimates.values()))), **limits)
    for (label, estimate), colour in zip(estimates.items(), ramp(len(estimates)), strict=True):
        panels.bands(estimate, label, colour)
    return panels


def against_mass(fits: Sequence[AccretionFit], *, growth: bool = False) -> Figure:
    """Mean luminosity or growth rate, without bins of mass and then with them."""
    estimates = [fit.mean_growth_rate() if growth else fit.mean_luminosity() for fit in fits]
    limits = {"xlim": (9, 12), "ylim": (-5.5, 1.5) if growth else (38.5, 45)}
    panels = RedshiftPanels.of(fits[0], LOG_MASS, value_label(estimates[0]), **limits)
    styles = ("no bins of mass", BLUE), ("P in mass bins", ORANGE)
    for estimate, style in zip(estimates, styles, strict=False):
        panels.bands(estimate, *style)
    if growth:
        log_mass = np.array([9.0, 12.0])
        sequence = SFR_SEQUENCE_A17(log_mass=log_mass, z=panels.mean_z[:, None])
        panels.lines(log_mass, sequence - 3.5, "main-sequence SFR, −3.5 dex", GREY)
    return panels.finished()


def mass_luminosity_plane(fit: AccretionFit) -> Figure:
    log_mass = np.unique(np.linspace(9.0, 12.0, 25).clip(*fit.assumptions.mass_range))
    log_lx = np.linspace(41.0, 46.0, 33)
    estimate = fit.mass_luminosity_density(log_mass, log_lx)
    panels = RedshiftPanels.of(fit, LOG_MASS, LOG_LX, xlim=(9, 12), ylim=(41, 46))
    width = panels.figure.get_figwidth()
    for index, ax in enumerate(panels.axes):
        log_density = np.log10(estimate.median[index].T + 1e-99)
        shades = np.ma.masked_where(~estimate.constrained[index].T, log_density)
        image = ax.pcolormesh(log_mass, log_lx, shades, cmap="Blues", vmin=-8, vmax=-2.5)
        ax.set_facecolor("#f1eee8")
        ax.set_position(ax.get_position().bounds * np.array([1 - 0.8 / width, 1] * 2))
    for log_lambda, style in ((0, "-"), (-1, "--"), (-2, "-.")):
        line = fit.assumptions.accretion_rate.log_lx(log_lambda, log_mass)
        rows = np.tile(line, (len(panels.axes), 1))
        panels.lines(log_mass, rows, f"λ = {10**log_lambda:g}", RED, style)
    bar = panels.figure.add_axes((1 - 0.8 / width, 0.2, 0.12 / width, 0.65))
    panels.figure.colorbar(image, bar, label=value_label(estimate))
    return panels.finished()
