"""Opening a saved result of any kind."""

import pkgutil
from typing import Any

from xcore.errors import InputError
from xcore.io.files import PathLike
from xcore.io.store import Stored

# The KIND keyword of a result file, and the class whose `from_stored` rebuilds it.
_KINDS = {
    # Galaxy samples
    "distribution": "xcore.galaxies.distribution:DistributionFit",
    "rates": "xcore.galaxies.rates:RateFit",
    "sequence": "xcore.galaxies.unbinned.sequence:SequenceFit",
    # X-ray selected AGN
    "accretion": "xcore.agn.derived:AccretionFit",
    "xlf": "xcore.agn.luminosity:LuminosityFit",
    "parametric": "xcore.agn.parametric:ParametricFit",
}


def read_result(path: PathLike) -> Any:
    """Read back a result that its ``write`` method saved."""
    stored = Stored.read(path)
    if stored.kind not in _KINDS:
        raise InputError(f"{path}: holds a {stored.kind!r} result; upgrade xcore to read it.")
    return pkgutil.resolve_name(_KINDS[stored.kind]).from_stored(stored)
