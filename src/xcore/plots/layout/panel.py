"""A pair of linear axes that costs a twentieth of matplotlib's, for figures that have dozens."""

from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, BboxTransform, BboxTransformTo, TransformedBbox

from xcore.arrays import Floats
from xcore.plots import style
from xcore.plots.numbers import noted

_TICK = 0.04  # inches


class Panel(Artist):
    """What `marks` can draw on, at a ``box`` of left, bottom, width and height in inches.

    ``titles``, ``ranges`` and ``ticks`` are those of x and y. The last two are None until they are
    set or the sheet finds them. ``keys`` are the entries of the sheet's legend.
    """

    def __init__(self, figure: Figure, box: Floats, keys: dict[str, Any]) -> None:
        super().__init__()
        self.box, self.keys, self._view = box, keys, Bbox.unit()
        self.titles = ["", ""]
        self.ranges: list[Any] = [None, None]
        self.ticks: list[dict[float, str] | None] = [None, None]
        self._artists: list[Artist] = []
        self._clip = TransformedBbox(Bbox.from_bounds(*box), figure.dpi_scale_trans)
        self.transAxes = BboxTransformTo(self._clip)
        self._data = BboxTransform(self._view, self._clip)
        figure.add_artist(self)

    def set_xlabel(self, text: str) -> None:
        self.titles[0] = text

    def set_ylabel(self, text: str) -> None:
        self.titles[1] = text

    def get_xlabel(self) -> str:
        return self.titles[0]

    def get_ylabel(self) -> str:
        return self.titles[1]

    def set_xlim(self, ends: Any) -> None:
        self.ranges[0] = ends

    def set_ylim(self, ends: Any) -> None:
        self.ranges[1] = ends

    def add_artist(self, artist: Artist) -> None:
        artist.set_figure(self.figure)
        artist.set_clip_box(self._clip)
        if not artist.is_transform_set():
            artist.set_transform(self._data)
        self._artists.append(artist)

    add_line = add_collection = add_artist

    def get_children(self) -> list[Artist]:
        return self._artists

    def draw(self, renderer: Any) -> None:
        for artist in sorted(self._artists, key=Artist.get_zorder):
            artist.draw(renderer)

    def extent(self, axis: int) -> Floats:
        """The finite values that were drawn along x or y."""
        columns = (pair for series in noted(self) for pair in series.columns.items())
        values = np.concatenate([[], *(each for name, each in columns if name[0] == "xy"[axis])])
        return values[np.isfinite(values)]

    def frame(self) -> None:
        """Once the ``ranges`` are known, draw the background, the frame and the ticks."""
        self._view.set_points(np.array(self.ranges, float).T)
        if rcParams["axes.facecolor"] != rcParams["figure.facecolor"]:
            ground = {"color": rcParams["axes.facecolor"], "lw": 0, "zorder": 0}
            self.add_artist(Rectangle((0, 0), 1, 1, transform=self.transAxes, **ground))
        strokes = [np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0], [np.nan] * 2])]
        strokes += [self._strokes(0), self._strokes(1)[:, ::-1]]
        look = {
            "color": rcParams["axes.edgecolor"],
            "linewidth": style.setting("axes.linewidth", 0.6),
        }
        line = Line2D(*np.vstack(strokes).T, linestyle="-", marker="", zorder=2.8, **look)
        line.set_transform(self.transAxes)
        self.add_artist(line)
        line.set_clip_on(False)

    def labelled(self, axis: int) -> dict[float, str]:
        """The ticks' labels, by their share of the way along the axis."""
        (low, high), ticks = self.ranges[axis], self.ticks[axis]
        if ticks is None:
            ticks = {x: f"{round(x, 9) + 0:g}".replace("-", "−") for x in self._round_values(axis)}
        return {(x - low) / (high - low): text for x, text in ticks.items() if low <= x <= high}

    def _round_values(self, axis: int) -> Floats:
        room = self.box[2 + axis] * 72 / (2.4 * style.type_size())
        most = min(8, 10 * np.ptp(self.ranges[1])) if axis else 8  # y has room for one decimal
        locator = MaxNLocator(int(np.clip(np.ceil(room), 3, max(most, 3))), steps=[1, 2, 5, 10])
        return np.asarray(locator.tick_values(*self.ranges[axis]))

    def _strokes(self, axis: int) -> Floats:
        """The ticks on two opposite sides, as rows of the place along the axis and across it."""
        major, minor = np.array(list(self.labelled(axis))), np.zeros(0)
        if self.ticks[axis] is None:
            values, (low, high) = self._round_values(axis), self.ranges[axis]
            minor = (values + (values[1] - values[0]) / 2 - low) / (high - low)
            minor = minor[(minor > 0) & (minor < 1)]
        lengths = np.repeat([1.0, 0.55], [len(major), len(minor)]) * _TICK / self.box[3 - axis]
        across = np.outer(lengths, [0, 1, np.nan, 0, -1, np.nan]) + np.repeat([0, 1], 3)
        return np.column_stack([np.append(major, minor).repeat(6), across.ravel()])
