"""A figure with a panel for each redshift bin, and the curves that are drawn across them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure

from xcore.agn.cells import CellFit
from xcore.agn.parametric import ParametricFit
from xcore.answers.estimate import Estimate, bins_axis
from xcore.arrays import Floats
from xcore.plots import marks
from xcore.plots.bands import axis_labels, draw_band, firm_range, value_label
from xcore.plots.layout.sheet import Sheet
from xcore.plots.style import LOG_LAMBDA, LOG_LX, ORANGE


@dataclass(frozen=True, eq=False)
class RedshiftPanels:
    """A labelled panel for each bin of a ``fit``."""

    fit: CellFit
    sheet: Sheet

    @classmethod
    def of(
        cls, fit: CellFit, x_label: str, y_label: str, side: str = "right", **options: Any
    ) -> Self:
        sheet = Sheet(fit.bins.shape[0], aspect=0.9, xlabel=x_label, ylabel=y_label, **options)
        sheet.name(axis_labels(bins_axis("z", fit.bins.z_edges)), side)
        return cls(fit, sheet)

    @classmethod
    def of_cells(cls, fit: CellFit) -> Self:
        """With the labels and limits of the fit's own density."""
        x_label, density = LOG_LAMBDA if fit.grid.with_mass else LOG_LX, fit.density
        limits: dict[str, Any] = {"xlim": fit.drawn_range, "ylim": firm_range(density)}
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
        for index, ax in enumerate(self.sheet.panels):
            draw_band(ax, estimate, (index, *within), label, colour, offset=offset)

    def lines(self, x: Floats, rows: Floats, label: str, colour: Any = None, kind: int = 0) -> None:
        """One of the ``rows`` in each panel, for comparison."""
        for ax, row in zip(self.sheet.panels, rows, strict=True):
            marks.comparison(ax, x, row, label, colour, kind)

    def curves(
        self, log_density: Callable[[Floats, Floats], Floats], label: str, colour: Any, kind: int
    ) -> None:
        """A function of the cells' quantity and of redshift, averaged over each bin's volume."""
        x = np.linspace(*self.fit.drawn_range, 60)
        means = [
            shares @ 10 ** log_density(x, z[:, None]).clip(min=-30)
            for z, shares in zip(*self.nodes, strict=True)
        ]
        self.lines(x, np.log10(means), label, colour, kind)

    def comparisons(self, truth: Floats | None, parametric: ParametricFit | None = None) -> None:
        """A parametric fit's median and the cells' injected values, where there are any."""
        if parametric:
            some = replace(parametric, draws=parametric.draws[:200])
            self.curves(
                lambda x, z: np.median(some.log_density(x, z), axis=0),
                f"fitted {some.name}",
                ORANGE,
                2,
            )
        if truth is not None:
            edges = np.array([self.fit.bins.edges[:-1], self.fit.bins.edges[1:]])
            self.lines(edges, np.log10(truth.clip(min=1e-99)), "injected")

    def finished(self) -> Figure:
        return self.sheet.finished()
