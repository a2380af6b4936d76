"""A figure's pixels. A report repeats most of its words, so each is laid out only once."""

from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D
from PIL import Image


def pixels(figure: Figure, dpi: float) -> Image.Image:
    """Unlike `savefig`, this draws once, and gives no channel of opacity to encode."""
    figure.set_dpi(dpi)
    width, height = FigureCanvasAgg(figure).get_width_height()
    figure.draw(renderer := _Outlines(width, height, dpi))
    return Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")


class _Outlines(RendererAgg):
    """Draws each text as one filled path, where Agg would lay out and render every letter."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        return _outline(s, prop, findfont(prop), ismath)[1] * self._scale(prop)

    def draw_text(  # type: ignore[override]
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, ismath: Any, mtext: Any
    ) -> None:
        place = Affine2D().scale(self._scale(prop)).rotate_deg(angle).translate(x, self.height - y)
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(gc, _outline(s, prop, findfont(prop), ismath)[0], place, gc.get_rgb())

    def _scale(self, prop: FontProperties) -> float:
        return float(self.points_to_pixels(prop.get_size_in_points()) / text_to_path.FONT_SCALE)


@lru_cache(2000)
def _outline(text: str, font: FontProperties, file: str, ismath: Any) -> tuple[Path, np.ndarray]:
    """Its path, and its width, height and descent. The font's ``file`` depends on the style."""
    vertices, codes = text_to_path.get_text_path(font, text, ismath)
    path = Path(np.reshape(vertices, (-1, 2)), codes)
    corners = np.vstack([[0, 0], path.vertices[path.codes != Path.CLOSEPOLY]])
    (_, bottom), (right, top) = corners.min(axis=0), corners.max(axis=0)
    return path, np.array([right, top - bottom, -bottom])
