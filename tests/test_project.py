"""The scripts and the manual's examples run, and imports point one way."""

import ast
import doctest
import inspect
import os
import pkgutil
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from tutorials import PAGES, run_page

import xcore

ROOT = Path(__file__).parents[1]
PACKAGE = Path(xcore.__file__).parent
# Imports point down this list, and the packages on one line do not import each other.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"reports"},
    {"simulate", "results"},
    {"population"},
    {"galaxies", "agn", "imaging", "sed"},
    {"response", "models", "answers"},
    {"data", "waves"},
    {"inference", "io", "plots"},
    {"physics"},
    {"kernels", "_kernels"},
    {"arrays", "errors", ""},
]


def run(arguments, folder):
    environment = {**os.environ, "MPLBACKEND": "Agg"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("script", sorted(ROOT.glob("python/*.py")), ids=lambda path: path.name)
@pytest.mark.slow
def test_scripts_run(script, tmp_path):
    assert run([script], tmp_path).strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_examples_run(page, tmp_path):
    run_page(page, tmp_path)


def module_imports():
    """Every module of ours that each one imports, anywhere in its source."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("_[!_]*.pyi")]
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{name} has a relative import"
                whole = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {each if each in paths else node.module for each in whole}
    # The top level only chooses the kernels' build; its other names are loaded when asked for.
    return {name: found & paths.keys() for name, found in graph.items()} | {"xcore": set()}


def test_imports_point_down_the_layers():
    layers = {name: index for index, names in enumerate(LAYERS) for name in names}
    wrong = []
    for module, imported in module_imports().items():
        for other in imported:
            ours, theirs = ([*name.split("."), ""][1] for name in (module, other))
            if ours != theirs and layers[theirs] <= layers[ours]:
                wrong.append(f"{module} imports {other}")
    assert not wrong


def test_no_modules_form_a_circle():
    TopologicalSorter(module_imports()).prepare()


def test_no_folder_holds_over_a_dozen_modules():
    folders = Counter(path.parent for path in PACKAGE.rglob("*.py") if path.stem != "__init__")
    assert max(folders.values()) <= 12


PUBLIC = [name for name in xcore.__all__ if name != "agn"]


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented_and_typed(name, tmp_path, monkeypatch):
    public = getattr(xcore, name)
    assert f"::: xcore.{name}\n" in (ROOT / "docs/api.md").read_text()
    assert public.__doc__
    if inspect.isfunction(public):
        assert "Returns\n" in public.__doc__
        assert "Examples\n" in public.__doc__
        assert Any not in public.__annotations__.values()
        assert len(public.__annotations__) == len(inspect.signature(public).parameters) + 1
    monkeypatch.chdir(tmp_path)
    for example in doctest.DocTestFinder().find(public, globs={"xcore": xcore, "np": np}):
        assert not doctest.DocTestRunner().run(example).failed


@pytest.mark.parametrize(
    "name",
    [
        *(f"agn:{name}" for name in ("AccretionRate", "Assumptions", "MassFunction")),
        *("agn:fit_parametric", "galaxies.scaling:f_test", "galaxies.sfr:with_sfr"),
        *("physics.relations:LX_SFR_A17", "io.filters:write_filters", "io.mass_maps:MassMaps"),
        *("io.host_results:read_hosts", "sed.maps:mass_maps", "sed.grid:TemplateGrid"),
        *("simulate.agn:Truth", "simulate.images:Pointing", "simulate.photometry:toy_ssp"),
        *("imaging.detection:merge_bands", "plots.field:plot_field"),
    ],
)
def test_what_a_released_manual_tells_users_to_import_is_still_there(name):
    assert pkgutil.resolve_name(f"xcore.{name}")
