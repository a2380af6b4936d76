"""Run-time choice among the builds of the compiled modules."""

import os
from collections.abc import MutableSequence
from pathlib import Path

from xcore._cpu import instruction_sets

_HOME = Path(__file__).parent


def available() -> list[str]:
    """The builds that are installed and that this processor runs, best first."""
    return [name for name in instruction_sets() if (_HOME / f"_{name}").is_dir()] + ["portable"]


def select(package_path: MutableSequence[str]) -> str:
    """Put the best build's folder first on the package's path, and return its name.

    ``from xcore import _kernels`` then finds that build. XCORE_INSTRUCTION_SET overrides it.
    """
    choices = available()
    name = os.environ.get("XCORE_INSTRUCTION_SET") or choices[0]
    if name not in choices:
        raise ImportError(f"XCORE_INSTRUCTION_SET is {name!r}, but this machine runs {choices}")
    if name != "portable":
        package_path.insert(0, str(_HOME / f"_{name}"))
    return name
