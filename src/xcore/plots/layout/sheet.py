"""A figure of a journal's width, with panels that are placed by hand under one legend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from xcore.arrays import Floats
from xcore.plots import marks, style
from xcore.plots.layout.panel import Panel

_MOST_KEYS = 30
_LEAST_SPAN = 1.0  # of y, which is a logarithm, so that a small difference looks small


class Sheet:
    """``count`` panels, filled row by row. Those with the same label on an axis share its range.

    ``aspect`` is a panel's height over its width, or one for each row. Panels touch, unless they
    are ``apart`` to have their own axes of y. ``right`` and ``top`` are margins, in ems.
    """

    def __init__(
        self,
        count: int = 1,
        columns: int | None = None,
        *,
        aspect: float | Sequence[float] = 0.8,
        apart: bool = False,
        right: float = 1.0,
        top: float = 0.4,
        **axes: Any,
    ) -> None:
        self.columns = columns = columns or _columns_for(count)
        self.em = em = style.type_size() / 72
        width, rows = style.COLUMN if columns == 1 else style.PAGE, -(-count // columns)
        left, bottom, gap = 4.4 * em, 3.4 * em, 5.2 * em * apart
        across = (width - left - right * em - gap * (columns - 1)) / columns
        heights = across * np.broadcast_to(aspect, rows)
        floors = bottom + heights.sum() - heights.cumsum()
        self.figure = Figure(figsize=(width, bottom + heights.sum() + top * em))
        self.figure.set_layout_engine("none")
        self._keys: dict[str, dict[str, Any]] = {}
        self.panels: list[Any] = []
        for row, column in (divmod(index, columns) for index in range(count)):
            box = np.array([left + column * (across + gap), floors[row], across, heights[row]])
            self.panels.append(panel := Panel(self.figure, box, self._keys))
            panel.set(**axes)
        self._apart = apart
        self._bars: list[tuple[Panel, Any, str, bool]] = []

    def name(self, names: Sequence[str], side: str = "right", level: str = "top") -> None:
        """Write each panel's name in a corner."""
        for panel, name in zip(self.panels, names, strict=True):
            panel.set_label(name.replace("\n", ", "))
            marks.caption(panel, name, side, level)

    def head(self, columns: Sequence[str], rows: Sequence[str] = (), title: str = "") -> None:
        """Name the columns above, and the rows at the right under a ``title``."""
        size = style.small(self.panels[0])
        for panel, text in zip(self.panels, columns, strict=False):
            self._write(_at(panel, 0.5, 1), (0, 0.3), text, ha="center", va="bottom", size=size)
        turned = {"ha": "left", "va": "center", "rotation": 270}
        for panel, text in zip(self.panels[self.columns - 1 :: self.columns], rows, strict=False):
            self._write(_at(panel, 1, 0.5), (0.3, 0), text, size=size, **turned)
        if title:
            middle = (_at(self.panels[0], 0, 1)[1] + self.panels[-1].box[1]) / 2
            self._write((_at(self.panels[-1], 1, 0)[0], middle), (1.6, 0), title, **turned)

    def colour_bar(self, panel: Panel, shown: Any, label: str, *, above: bool = False) -> None:
        """A bar above one panel, or else at the right of the sheet."""
        self._bars.append((panel, shown, label, above))

    def finished(self) -> Figure:
        """The figure, with its axes and its legend."""
        for axis in (0, 1):
            for label in dict.fromkeys(panel.titles[axis] for panel in self.panels):
                alike = [panel for panel in self.panels if panel.titles[axis] == label]
                _share_range(alike, axis)
                self._label_axis(alike, axis, label)
        for index, panel in enumerate(self.panels):
            panel.frame()
            if index + self.columns >= len(self.panels):
                self._label_ticks(panel, 0)
            if self._apart or index % self.columns == 0:
                self._label_ticks(panel, 1)
        self._add_legend()
        for bar in self._bars:
            self._add_bar(*bar)
        return self.figure

    def _label_axis(self, panels: list[Panel], axis: int, label: str) -> None:
        low = np.min([_at(panel, 0, 0) for panel in panels], axis=0)
        middle = (low + np.max([_at(panel, 1, 1) for panel in panels], axis=0)) / 2
        look = {"color": rcParams["axes.labelcolor"], "rotation_mode": "anchor", "ha": "center"}
        if axis:
            self._write((low[0], middle[1]), (-3.1, 0), label, rotation=90, **look)
        else:
            self._write((middle[0], low[1]), (0, -2.7), label, **look)

    def _label_ticks(self, panel: Panel, axis: int) -> None:
        """Those that would run into a neighbour's are left out."""
        length, alone = panel.box[2 + axis] / self.em, self.columns == 1
        size = style.type_size() if panel.ticks[axis] is None else style.small(panel)
        for share, text in panel.labelled(axis).items():
            room = min(share, 1 - share) * length
            if axis and (room > 0.45 or len(self.panels) <= self.columns):
                self._write(_at(panel, 0, share), (-0.3, -0.35), text, ha="right", size=size)
            elif not axis and (room > 0.28 * len(text) or alone):
                self._write(_at(panel, share, 0), (0, -1.2), text, ha="center", size=size)

    def _write(self, place: Any, ems: tuple[float, float], text: str, **look: Any) -> None:
        x, y = np.add(place, np.multiply(ems, self.em))
        look.setdefault("size", style.type_size())
        self.figure.text(x, y, text, transform=self.figure.dpi_scale_trans, **look)

    def _add_legend(self) -> None:
        """Above the panels, in as many rows as its labels need."""
        if not 0 < len(self._keys) <= _MOST_KEYS:
            return
        entries = [(Line2D([], [], **look), label) for label, look in self._keys.items()]
        handles, labels = zip(*marks.in_order(entries), strict=True)
        size, (width, height) = style.small(self.panels[0]), self.figure.get_size_inches()
        ems = np.array([3.3 + 0.56 * len(label) for label in labels])
        for rows in range(1, len(labels) + 1):
            parts = np.array_split(ems, columns := -(-len(labels) // rows))
            if sum(part.max() for part in parts) < width * 72 / size:
                break
        self.figure.set_figheight(height + (0.8 + 1.36 * rows) * size / 72)
        place: dict[str, Any] = {"loc": "upper center", "borderaxespad": 0.2, "ncols": columns}
        self.figure.legend(handles, labels, fontsize=size, **place, **marks.LEGEND)

    def _add_bar(self, panel: Panel, shown: Any, label: str, above: bool) -> None:
        left, bottom, width, height = panel.box
        if above:
            box = (left + 0.05 * width, bottom + height + 0.5 * self.em, 0.9 * width, 0.8 * self.em)
        else:
            left, top = _at(self.panels[self.columns - 1], 1, 1)
            bottom = self.panels[-1].box[1]
            box = (left + 0.6 * self.em, bottom, 0.8 * self.em, top - bottom)
        bar = self.figure.add_axes(tuple(box / np.tile(self.figure.get_size_inches(), 2)))
        style.colour_bar(panel, shown, label, cax=bar, location="top" if above else "right")


def _columns_for(count: int) -> int:
    return count if count < 4 else 3 if count in (5, 6, 9) else 4 if count <= 16 else 6


def _at(panel: Panel, x: float, y: float) -> Floats:
    """A place in a panel, from shares of its sides to inches."""
    return np.asarray(panel.box[:2] + panel.box[2:] * (x, y))


def _share_range(panels: list[Panel], axis: int) -> None:
    """The range that one of them was given, or else one that holds all that they show."""
    ends = next((panel.ranges[axis] for panel in panels if panel.ranges[axis] is not None), None)
    if ends is None:
        values = np.concatenate([panel.extent(axis) for panel in panels])
        low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
        least = axis * (_LEAST_SPAN - (high - low)) / 2
        margin = max((0.05, 0.1)[axis] * (high - low), least) or 0.5
        ends = low - margin, high + margin
    for panel in panels:
        panel.ranges[axis] = ends
