"""The numbers behind what a figure shows, noted as each series is drawn."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from astropy.table import Table
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from xcore.arrays import Floats

#: ``x_min`` and ``x_max`` are a bin's edges, the next two an interval, and ``value`` a colour.
COLUMNS = ("x", "x_min", "x_max", "y", "y_low", "y_high", "x_low", "x_high", "value")


class Series(NamedTuple):
    """Some rows of a figure's table. ``name`` and ``status`` are of all of them, or of each."""

    name: Any
    status: Any
    columns: dict[str, Floats]


_NOTED: WeakKeyDictionary[Artist, Series] = WeakKeyDictionary()


def note(artist: Artist, name: Any, status: Any, **columns: Any) -> None:
    """Keep, for as long as the ``artist`` lasts, the `COLUMNS` that it shows."""
    arrays = np.broadcast_arrays(*(np.array(each, float, ndmin=1) for each in columns.values()))
    _NOTED[artist] = Series(name, status, dict(zip(columns, arrays, strict=True)))


def noted(ax: Any) -> list[Series]:
    """What was drawn on a pair of axes, or on a panel."""
    return [_NOTED[artist] for artist in ax.get_children() if artist in _NOTED]


def numbers_of(figure: Figure) -> Table:
    """A row for each point that xcore drew on a figure. The axes' labels are in its ``meta``."""
    axes: list[Any] = [ax for ax in (*figure.axes, *figure.artists) if noted(ax)]
    drawn = [
        (ax.get_label() or str(index), each)
        for index, ax in enumerate(axes, 1)
        for each in noted(ax)
    ]
    if not drawn:
        return Table()
    sizes = [len(each.columns["x"]) for _, each in drawn]

    def joined(parts: Any) -> np.ndarray:
        return np.concatenate([np.broadcast_to(*each) for each in zip(parts, sizes, strict=True)])

    columns = {
        "panel": joined(_as_text(panel) for panel, _ in drawn),
        "series": joined(_as_text(each.name) for _, each in drawn),
        "status": joined(each.status for _, each in drawn),
    }
    for name in COLUMNS:
        if any(name in each.columns for _, each in drawn):
            columns[name] = joined(each.columns.get(name, np.nan) for _, each in drawn)
    labels = {"x": [ax.get_xlabel() for ax in axes], "y": [ax.get_ylabel() for ax in axes]}
    meta = {name: list(dict.fromkeys(each)) for name, each in labels.items()}
    return Table(columns, meta=meta, copy=False)[~np.isnan(columns["x"] + columns["y"])]


def _as_text(label: Any) -> Any:
    """Without the marks that keep it out of a legend, and from being read as mathematics."""
    if isinstance(label, str):
        return label.removeprefix("_").replace(r"\$", "$")
    return np.array([_as_text(each) for each in label], str)
