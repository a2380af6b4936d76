"""Runs the manual's examples, and refreshes the outputs and figures that its pages show.

    python docs/figures/tutorials.py [PAGE.md ...]

A `text` block that directly follows a `python` or `bash` block shows what that block prints.
An image such as ![...](figures/name.png "out/figure.png") is a copy of the file in its title.
The tests run the pages with `run_page` too.
"""

import io
import re
import shlex
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from matplotlib import pyplot
from PIL import Image

from xcore.cli import main

DOCS = Path(__file__).resolve().parents[1]
PAGES = [DOCS / f"{name}.md" for name in ("quickstart", "models", "stack", "figures")]
PAGES += [DOCS.parent / "README.md", *sorted(DOCS.glob("tutorial-*.md"))]
# This page needs other people's catalogues, which lie beside the checkout.
PUBLISHED = DOCS / "real-catalogues.md"
CATALOGUES = DOCS.parents[1] / "shared/data/xlf-5to10keV"

_LINES = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^(?P<block>```(?P<language>python|bash)\n(?P<code>{_LINES})```\n)"
    rf"(?P<shown>\n```text\n{_LINES}```\n)?",
    re.M,
)
FIGURE = re.compile(r'!\[[^]]*\]\((\S+) "([^"]+)"\)')
LARGEST = (900, 700)  # pixels, a little wider than the manual's column


def run_command(line: str) -> None:
    """Runs `xcore`, `head` and `cat`. Any other line, such as an install, is left to the reader."""
    ours = line.startswith("xcore ") and not line.startswith("xcore demo")
    if ours and not {"*", ">"} & set(line):
        run_here(line)
    elif ours or line.startswith(("head ", "cat ")):
        line = f"{shlex.quote(sys.executable)} -m {line}" if ours else line
        print(subprocess.check_output(line, shell=True, encoding="utf-8"), end="")


def run_here(line: str) -> None:
    """Runs an `xcore` command that needs no shell in this process, which saves its imports."""
    with patch.object(sys, "argv", shlex.split(line, comments=True)):
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"`{line}` exited with {stop.code}") from None


def run_example(example: re.Match[str], names: dict[str, Any]) -> str:
    """Runs one block, and returns it with its output, if the page shows that."""
    with redirect_stdout(io.StringIO()) as printed:
        if example["language"] == "python":
            exec(example["code"], names)
        else:
            for line in example["code"].replace("\\\n", " ").splitlines():
                run_command(line)
    if not example["shown"]:
        return example["block"]
    output = "\n".join(line.rstrip() for line in printed.getvalue().strip("\n").splitlines())
    assert output, f"This example prints nothing:\n{example['code']}"
    return f"{example['block']}\n```text\n{output}\n```\n"


def run_page(page: Path, folder: Path, names: dict[str, Any] | None = None) -> str:
    """Runs a page's examples in a folder, and returns its text with their fresh outputs.

    The Python blocks share one session, whose variables go in `names`.
    """
    names = {} if names is None else names
    names["__name__"] = "__main__"
    with chdir(folder):
        text, examples = EXAMPLE.subn(lambda found: run_example(found, names), page.read_text())
    pyplot.close("all")
    assert examples, f"{page.name} has no examples"
    for _, source in FIGURE.findall(text):
        assert (folder / source).is_file(), f"{page.name} shows {source}, but does not draw it"
    return text


def link_catalogues(folder: Path) -> None:
    """Puts the published catalogues in a folder, under the names that their authors gave them."""
    for path in CATALOGUES.iterdir():
        (folder / path.stem).symlink_to(path)


def copy_figure(source: Path, copy: Path) -> None:
    """Copies a figure at the width of a page and in 256 colours, which keeps the file small."""
    with Image.open(source) as image:
        small = image.convert("RGB")
    small.thumbnail(LARGEST, Image.Resampling.LANCZOS)
    small.quantize(method=Image.Quantize.MAXCOVERAGE).save(copy, optimize=True)


def refresh(page: Path) -> None:
    """Rewrites a page's outputs and figures."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        if page == PUBLISHED:
            link_catalogues(folder)
        text = run_page(page, folder)
        page.write_text(text)
        for copy, source in FIGURE.findall(text):
            copy_figure(folder / source, page.parent / copy)


if __name__ == "__main__":
    pyplot.switch_backend("Agg")
    everything = [*PAGES, PUBLISHED] if CATALOGUES.is_dir() else PAGES
    for chosen in [Path(name).resolve() for name in sys.argv[1:]] or everything:
        print(chosen.name)
        refresh(chosen)
