"""The scripts and the manual's examples run, and imports point one way."""

import ast
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import xcore

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/quickstart.md", *sorted(ROOT.glob("docs/tutorial-*.md"))]
LAYERS = [
    {"cli", "__main__"},
    {"plots", "simulate", "results"},
    {"galaxies", "agn", "imaging", "sed"},
    {"inference", "physics", "io"},
]


def run(arguments, folder):
    environment = {**os.environ, "MPLBACKEND": "Agg"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("script", sorted(ROOT.glob("python/*.py")), ids=lambda path: path.name)
def test_scripts_run(script, tmp_path):
    assert run([script], tmp_path).strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_examples_run(page, tmp_path):
    """Python blocks share one session, and `xcore` lines of shell blocks run between them."""
    program = []
    for language, block in re.findall(
        r"^```(python|bash)\n(.*?)^```", page.read_text(), re.M | re.S
    ):
        if language == "python":
            program.append(block)
            continue
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("xcore ") and not line.startswith("xcore demo"):
                command = [sys.executable, "-m", *shlex.split(line, comments=True)]
                program.append(f"__import__('subprocess').run({command!r}, check=True)")
    assert program
    run(["-c", "\n".join(program)], tmp_path)


def layer(part):
    return next((index for index, names in enumerate(LAYERS) if part in names), len(LAYERS))


def test_imports_point_one_way():
    """Within a function a result may reach up to `plots`, to draw itself."""
    package = Path(xcore.__file__).parent
    wrong = []
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        tree = ast.parse(path.read_text())
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("xcore."):
                other = node.module.split(".")[1]
                sideways = layer(other) == layer(own) == 2 and other != own
                if (layer(other) < layer(own) or sideways) and (
                    other != "plots" or node in tree.body
                ):
                    wrong.append(f"{path.name} imports {node.module}")
    assert not wrong


def test_every_public_name_has_a_docstring():
    assert all(getattr(xcore, name).__doc__ for name in xcore.__all__)
