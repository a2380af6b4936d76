"""A figure with a panel for each redshift bin, and the curves that are drawn across them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from xcore.agn.cells import CellFit
from xcore.agn.parametric import ParametricFit
from xcore.answers.estimate import Estimate, bins_axis
from xcore.arrays import Floats
from xcore.plots.bands import axis_labels, draw_band, firm_range, value_label
from xcore.plots.style import LOG_LAMBDA, LOG_LX, ORANGE, corner_label, sheet

#: A legend's label, colour and line style.
Entry = tuple[str, Any, str]


def plain_panels(count: int, x_label: str, y_label: str, **limits: Any) -> tuple[Figure, list[Any]]:
    """A `sheet` whose panels all have these ``limits``."""
    figure, axes = sheet(count, x_label, y_label)
    for ax in axes:
        ax.set(**limits)
        ax.locator_params(nbins=7, steps=[1, 2, 5, 10], prune="both" if count > 1 else None)
    return figure, axes


def with_legend(figure: Figure, entries: Sequence[Entry]) -> Figure:
    """The figure, with a row of entries above its panels."""
    handles = [Line2D([], [], color=c, ls=style, lw=1.5, label=text) for text, c, style in entries]
    figure.legend(
        handles=handles,
        loc="upper center",
        ncols=min(len(handles), int(figure.get_figwidth() / 1.6)),
        frameon=False,
        fontsize=9,
        borderaxespad=0.1,
        columnspacing=1.0,
        handlelength=1.5,
    )
    return figure


@dataclass(frozen=True, eq=False)
class RedshiftPanels:
    """A labelled panel for each bin of a ``fit``. What is drawn joins the legend's ``entries``."""

    fit: CellFit
    figure: Figure
    axes: list[Any]
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def of(cls, fit: CellFit, x_label: str, y_label: str, **limits: Any) -> Self:
        figure, axes = plain_panels(fit.bins.shape[0], x_label, y_label, **limits)
        for ax, label in zip(axes, axis_labels(bins_axis("z", fit.bins.z_edges)), strict=True):
            corner_label(ax, label)
        return cls(fit, figure, axes)

    @classmethod
    def of_cells(cls, fit: CellFit) -> Self:
        """With the labels and limits of the fit's own density."""
        x_label, density = LOG_LAMBDA if fit.grid.with_mass else LOG_LX, fit.density
        limits = {"xlim": fit.drawn_range, "ylim": firm_range(density)}
        return cls.of(fit, x_label, value_label(density), **limits)

    @property
    def nodes(self) -> tuple[Floats, Floats]:
        """Some redshifts in each bin, and their shares of its volume."""
        edges = self.fit.bins.z_edges
        z = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(8) + 0.5) / 8
        volumes = self.fit.assumptions.cosmology.volume_element(z)
        return z, volumes / volumes.sum(axis=1, keepdims=True)

    @property
    def mean_z(self) -> Floats:
        """Of each bin, by volume."""
        return np.multiply(*self.nodes).sum(axis=1)

    def bands(
        self, estimate: Estimate, label: str, colour: Any, *within: int, offset: Floats | float = 0
    ) -> None:
        """An estimate whose first axis is redshift, at the indices ``within`` of the next ones."""
        for index, ax in enumerate(self.axes):
            draw_band(ax, estimate, (index, *within), colour, offset=offset)
        self.entries.append((label, colour, "-"))

    def lines(self, x: Floats, rows: Floats, label: str, colour: Any, style: str = "-") -> None:
        """One of the ``rows`` in each panel."""
        for ax, row in zip(self.axes, rows, strict=True):
            ax.plot(x, row, style, color=colour, lw=1)
        self.entries.append((label, colour, style))

    def curves(
        self,
        log_density: Callable[[Floats, Floats], Floats],
        label: str,
        colour: Any,
        style: str = "-",
    ) -> None:
        """A function of the cells' quantity and of redshift, averaged over each bin's volume."""
        x = np.linspace(*self.fit.drawn_range, 100)
        means = [
            shares @ 10 ** log_density(x, z[:, None]).clip(min=-30)
            for z, shares in zip(*self.nodes, strict=True)
        ]
        self.lines(x, np.log10(means), label, colour, style)

    def comparisons(self, truth: Floats | None, parametric: ParametricFit | None = None) -> None:
        """A parametric fit's median and the cells' injected values, where there are any."""
        if parametric:
            some = replace(parametric, draws=parametric.draws[:200])
            self.curves(
                lambda x, z: np.median(some.log_density(x, z), axis=0),
                f"fitted {some.name}",
                ORANGE,
            )
        if truth is not None:
            steps = np.log10(truth.clip(min=1e-99)).repeat(2, axis=1)
            self.lines(self.fit.bins.edges.repeat(2)[1:-1], steps, "injected", "black")

    def finished(self) -> Figure:
        return with_legend(self.figure, self.entries)
