"""P(λ, z) and what follows from it (G17 Figs. 7 to 14 and 16 to 20)."""

from collections.abc import Callable, Sequence
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from xcore.agn.derived import AccretionFit
from xcore.agn.parametric import ParametricFit
from xcore.answers.estimate import Estimate, bins_axis
from xcore.arrays import Floats
from xcore.physics.cells import DOWNSIZING_EDGES, LUMINOSITY_CUTS
from xcore.physics.published.luminosity_functions import bongiorno16_shape
from xcore.physics.relations import SFR_SEQUENCE_A17
from xcore.plots import marks
from xcore.plots.bands import LOG_P, axis_labels, draw_band, value_label
from xcore.plots.layout.sheet import Sheet
from xcore.plots.style import BLUE, GREY, LOG_LAMBDA, LOG_LX, LOG_MASS, ORANGE, RED, ramp
from xcore.reports.agn.panels import RedshiftPanels

_MASSES = (8.5, 12.2)


def distribution(
    fit: AccretionFit, truth: Floats | None = None, parametric: ParametricFit | None = None
) -> Figure:
    panels, log_lambda = RedshiftPanels.of_cells(fit), np.linspace(-2, 1, 40)
    panels.bands(fit.density, "binned", BLUE)
    rows = [_published(fit, index, z, log_lambda) for index, z in enumerate(panels.mean_z)]
    panels.lines(log_lambda, np.array(rows), "Bongiorno+16, scaled", RED, 1)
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
    for index, ax in enumerate(panels.sheet.panels):
        both = density.constrained[0] & density.constrained[index]
        if index and both.any():
            shift = np.median(np.log10(density.median[index] / density.median[0])[both])
            draw_band(ax, density, 0, "first bin, shifted", ORANGE, offset=tilt + shift)
            marks.caption(ax, f"{shift:+.2f} dex", "left", "bottom")
    return panels.finished()


def mean_lambda(estimate: Estimate) -> Figure:
    sheet = Sheet(xlabel="redshift", ylabel=value_label(estimate))
    draw_band(ax := sheet.panels[0], estimate, (), "mean λ", BLUE)
    low, high = estimate.axes[0].values()
    z = np.linspace(low[0], high[-1], 50)
    specific = SFR_SEQUENCE_A17(log_mass=10.5, z=z) - 10.5 + 9 - 1.7
    marks.comparison(ax, z, specific, "specific SFR [1/Gyr], −1.7 dex")
    return sheet.finished()


def evolution(fit: AccretionFit, *, relative: bool = False) -> Figure:
    """P against redshift in the cells that are constrained most often."""
    density = fit.density
    cells = np.sort(np.argsort(-density.constrained.sum(axis=0), kind="stable")[:5])
    offsets = -np.log10(density.median[0, cells]) * relative
    y_label = "log P / P in the first bin" if relative else LOG_P
    shown = (np.log10(density.median[:, cells]) + offsets)[density.constrained[:, cells]]
    limits: dict[str, Any] = {"ylim": (shown.min() - 0.6, shown.max() + 0.6)} if shown.size else {}
    sheet, labels = Sheet(xlabel="redshift", ylabel=y_label, **limits), axis_labels(density.axes[1])
    for cell, offset, colour in zip(cells, offsets, ramp(len(cells)), strict=True):
        draw_band(
            sheet.panels[0], density, (slice(None), cell), labels[cell], colour, offset=offset
        )
    return sheet.finished()


def by_mass(fit: AccretionFit, truth: Floats | None = None) -> Figure:
    panels, labels = RedshiftPanels.of_cells(fit), axis_labels(fit.density.axes[1])
    for mass_bin, colour in enumerate(ramp(len(labels))):
        panels.bands(fit.density, labels[mass_bin], colour, mass_bin)
    panels.comparisons(truth)
    return panels.finished()


def host_masses(fit: AccretionFit, *, in_bins: bool = False) -> Figure:
    """Above each of `LUMINOSITY_CUTS`, or within the downsizing bins, under all galaxies."""
    limits: dict[str, Any] = {"xlim": _MASSES, "ylim": (-8.5, -0.8)}
    panels = _by_luminosity(fit, fit.host_mass_function, in_bins, LOG_MASS, **limits)
    log_mass = np.linspace(*fit.assumptions.mass_range, 100)
    psi = fit.population.mean_mass_function(log_mass)[fit.grid.slices(fit.bins)[0]]
    panels.lines(log_mass, np.log10(psi), "all galaxies")
    return panels.finished()


def duty_cycles(fit: AccretionFit) -> Figure:
    limits: dict[str, Any] = {"xlim": _MASSES, "ylim": (-5.0, 0.7)}
    return _by_luminosity(fit, fit.duty_cycle, False, LOG_MASS, **limits).finished()


def lambda_functions(fit: AccretionFit) -> Figure:
    limits: dict[str, Any] = {"xlim": (-3.5, 2.0), "ylim": (-9.0, -3.0)}
    return _by_luminosity(fit, fit.lambda_function, True, LOG_LAMBDA, **limits).finished()


def _by_luminosity(
    fit: AccretionFit,
    function: Callable[[float, float], Estimate],
    in_bins: bool,
    x_label: str,
    **limits: Any,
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
    limits: dict[str, Any] = {"xlim": (9, 12), "ylim": (-5.5, 1.5) if growth else (38.5, 45)}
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
    panels = RedshiftPanels.of(
        fit, LOG_MASS, LOG_LX, xlim=(9, 12), ylim=(41, 46), right=6.0, side="left"
    )
    edges = [np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]] for x in (log_mass, log_lx)]
    shades = {"cmap": "Blues", "norm": Normalize(-9.5, -2.5)}
    values = np.where(estimate.constrained, np.log10(estimate.median + 1e-99), np.nan)
    for ax, own in zip(panels.sheet.panels, values, strict=True):
        image = marks.cells(ax, edges[0], edges[1], own.T, "log φ", "measured", **shades)
    panels.sheet.colour_bar(ax, image, value_label(estimate))
    for kind, log_lambda in enumerate((0, -1, -2)):
        line = fit.assumptions.accretion_rate.log_lx(log_lambda, log_mass)
        rows = np.tile(line, (len(values), 1))
        panels.lines(log_mass, rows, f"λ = {10**log_lambda:g}", kind=kind)
    return panels.finished()
