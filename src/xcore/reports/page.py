"""One self-contained HTML page of text, figures and tables."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from xcore import __version__
from xcore.io.files import PathLike, replacing
from xcore.reports.saving import save_figure


@dataclass
class Report:
    """A page under construction in ``folder``. Everything given to it is shown as text.

    Each figure is also saved as ``figures/NAME.png`` and, with ``pdf``, as a PDF.
    """

    folder: PathLike
    title: str
    pdf: bool = False
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def heading(self, text: str) -> None:
        self.blocks.append({"kind": "heading", "text": text})

    def paragraph(self, text: str) -> None:
        self.blocks.append({"kind": "paragraph", "text": text})

    def warning(self, text: str) -> None:
        self.blocks.append({"kind": "warning", "text": text})

    def facts(self, facts: dict[str, Any]) -> None:
        """A list of named values, such as the assumptions."""
        self.blocks.append({"kind": "facts", "facts": facts})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        path = Path(self.folder, "figures", f"{name}.png")
        save_figure(figure, path, pdf=self.pdf)
        image = base64.b64encode(path.read_bytes()).decode()
        width = round(figure.get_figwidth() * 100)
        self.blocks.append({"kind": "figure", "image": image, "width": width, "text": caption})

    def table(self, table: Table, caption: str) -> None:
        """A table, in its columns' own formats; NaN is shown as a dash."""
        rows = [[_cell(row[name], table[name].format) for name in table.colnames] for row in table]
        self.blocks.append(
            {"kind": "table", "names": table.colnames, "rows": rows, "text": caption}
        )

    def write(self) -> Path:
        """Write ``report.html`` and return its path."""
        pages = Environment(loader=PackageLoader("xcore.reports", "."), autoescape=True)
        page = pages.get_template("page.html").render(
            title=self.title, blocks=self.blocks, version=__version__
        )
        path = Path(self.folder, "report.html")
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8")
        return path


def _cell(value: Any, spec: str | None) -> str:
    if isinstance(value, float | np.floating):
        return "–" if np.isnan(value) else format(value, spec or ".4g")
    return str(value)
