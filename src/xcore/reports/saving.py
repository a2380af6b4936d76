"""The files of one figure: its picture, and its numbers."""

import json
from pathlib import Path

import numpy as np
from astropy.table import Table
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL.PngImagePlugin import PngInfo

from xcore.io.files import MARK, replacing
from xcore.plots import style
from xcore.plots.numbers import numbers_of
from xcore.reports.raster import pixels


def save_figure(figure: Figure, path: Path, *, pdf: bool = False) -> None:
    """Write the PNG at ``path``, and beside it the numbers as ECSV and, with ``pdf``, a PDF."""
    _write_png(figure, path)
    if numbers := numbers_of(figure):
        _write_numbers(numbers, path.with_suffix(".ecsv"))
    if pdf:
        fonts = style.setting("pdf.fonttype", 42)  # some journals refuse Type 3
        with replacing(path.with_suffix(".pdf")) as scratch, rc_context({"pdf.fonttype": fonts}):
            figure.savefig(scratch, dpi=300, metadata={"Creator": MARK})


def _write_png(figure: Figure, path: Path) -> None:
    dpi = style.setting("savefig.dpi", 150 if figure.get_figwidth() > style.COLUMN else 200)
    (about := PngInfo()).add_text("Software", MARK)
    image = pixels(figure, dpi)
    with replacing(path) as scratch:
        image.save(scratch, pnginfo=about, dpi=(dpi, dpi), compress_level=2)


def _write_numbers(table: Table, path: Path) -> None:
    """ECSV whose header is JSON, which is YAML too. Astropy takes longer than the drawing did."""
    kinds, columns = [], []
    for name in table.colnames:
        words = (values := np.asarray(table[name])).dtype.kind == "U"
        kinds.append({"name": name, "datatype": "string" if words else "float64"})
        columns.append((np.char.replace(values, '"', '""') if words else values).tolist())
    form = " ".join('"%s"' if kind["datatype"] == "string" else "%.6g" for kind in kinds) + "\n"
    header = {"datatype": kinds, "meta": {**table.meta, "mark": MARK}}
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as stream:
        stream.write("# %ECSV 1.0\n# ---\n")
        stream.writelines(f"# {name}: {json.dumps(part)}\n" for name, part in header.items())
        stream.write(" ".join(table.colnames) + "\n")
        stream.writelines(form % row for row in zip(*columns, strict=True))
