"""The compiled loops, which release the GIL, and the run-time choice among their builds."""

import os
from pathlib import Path

from xcore.kernels._cpu import instruction_sets

_HOME = Path(__file__).parent


def available() -> list[str]:
    """The builds that are installed and that this processor runs, best first."""
    return [name for name in instruction_sets() if (_HOME / f"_{name}").is_dir()] + ["portable"]


#: The build in use: the best one, unless XCORE_INSTRUCTION_SET names another.
BUILD = os.environ.get("XCORE_INSTRUCTION_SET") or available()[0]
if BUILD not in available():
    raise ImportError(f"XCORE_INSTRUCTION_SET is {BUILD!r}, but this machine runs {available()}")
#: Searched before a package's own folder, which holds the portable build.
BUILD_PATH = [] if BUILD == "portable" else [str(_HOME / f"_{BUILD}")]
__path__[:0] = BUILD_PATH
