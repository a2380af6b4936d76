"""One self-contained HTML page of text, figures and tables."""

import base64
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from xcore import __version__
from xcore.io.files import PathLike, replacing
from xcore.io.paper.layouts import for_paper
from xcore.io.paper.markup import as_html
from xcore.reports.saving import save_figure
from xcore.reports.words import references, terms
from xcore.reports.words.summary import Summary

_SYMBOL = re.compile(r"(?<!\w)(L(?=_X|_bol)|N(?=_H)|Ω(?=_m))_(X|bol|H|m)\b")
_MOST_ROWS = 200  # of a table's full form, which its file holds anyway


@dataclass
class Report:
    """A page under construction in ``folder``. Everything given to it is shown as text.

    Each figure is also saved as ``figures/NAME.png`` and, with ``pdf``, as a PDF. The page opens
    with its ``preface``, its ``links`` to other pages by their titles, its warnings and its
    ``summary``, whose methods and references also close it.
    """

    folder: PathLike
    title: str
    pdf: bool = False
    preface: str = ""
    links: dict[str, str] = field(default_factory=dict)
    summary: Summary | None = None
    warnings: list[str] = field(default_factory=list)
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def heading(self, text: str) -> None:
        self.blocks.append({"kind": "heading", "text": text})

    def paragraph(self, text: str) -> None:
        self.blocks.append({"kind": "paragraph", "text": text})

    def warning(self, text: str) -> None:
        self.warnings.append(text)

    def facts(self, facts: dict[str, Any]) -> None:
        """A list of named values, such as the assumptions."""
        self.blocks.append({"kind": "facts", "facts": facts})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        path = Path(self.folder, "figures", f"{name}.png")
        save_figure(figure, path, pdf=self.pdf)
        image = base64.b64encode(path.read_bytes()).decode()
        width = round(figure.get_figwidth() * 130)
        self.blocks.append({"kind": "figure", "image": image, "width": width, "text": caption})

    def table(self, table: Table, caption: str) -> None:
        """A table, in its columns' own formats; NaN is shown as a dash."""
        self.blocks.append({"kind": "table", "text": caption, **_whole(table)})

    def results(self, table: Table, caption: str = "") -> None:
        """A table of results as a paper prints it, with all its columns folded away beneath."""
        self.blocks.append({"kind": "results", "text": caption, **_printed(table)})

    def write(self) -> Path:
        """Write ``report.html`` and return its path."""
        pages = Environment(loader=PackageLoader("xcore.reports", "."), autoescape=True)
        pages.filters["symbols"] = _with_subscripts
        summary = self.summary
        texts = [str(block.get("text") or block.get("facts", "")) for block in self.blocks]
        texts += [*summary.answer, summary.methods] if summary else []
        page = pages.get_template("page.html").render(
            **vars(self),
            answer=summary and summary.table and _printed(summary.table),
            terms=terms.used_in(" ".join(texts)),
            references=summary and references.cited_in(summary.methods),
            version=__version__,
        )
        path = Path(self.folder, "report.html")
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8")
        return path


def _printed(table: Table) -> dict[str, Any]:
    paper = for_paper(table)
    return {
        "headings": [Markup(as_html(column.heading)) for column in paper.columns],
        "units": [Markup(as_html(column.unit)) for column in paper.columns],
        "cells": [[Markup(as_html(cell)) for cell in row] for row in paper.rows],
        "note": Markup(as_html(paper.note)),
        **(_whole(table) if len(table) <= _MOST_ROWS else {}),
    }


def _whole(table: Table) -> dict[str, Any]:
    rows = [[_cell(row[name], table[name].format) for name in table.colnames] for row in table]
    return {"names": table.colnames, "rows": rows}


def _with_subscripts(text: str) -> Markup:
    unbroken = re.sub(r" ([=±]) ", "\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", text)
    return Markup(_SYMBOL.sub(r"\1<sub>\2</sub>", str(escape(unbroken))))


def _cell(value: Any, spec: str | None) -> str:
    if isinstance(value, float | np.floating):
        return "–" if np.isnan(value) else format(value, spec or ".4g")
    return str(value)
