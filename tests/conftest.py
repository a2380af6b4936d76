import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

from xcore.cli import main

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """Other people's data, which lie beside the checkout and are never committed."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def reference():
    return Path(__file__).parent / "reference"


@pytest.fixture
def xcore_command(monkeypatch, capsys):
    """Runs the command line; returns its exit code and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["xcore", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return stop.value.code or 0, printed.out + printed.err

    return run
