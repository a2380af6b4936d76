"""How X-ray luminosity and black-hole accretion are distributed across a galaxy population.

xcore does not reduce raw event data, fit X-ray spectra or estimate photometric redshifts.
"""

import importlib as _importlib
from typing import Any as _Any

from xcore._isa import select as _select

__version__ = "0.1.0"

#: The build of the kernels in use: "avx512", "avx2" or "portable".
instruction_set = _select(__path__)

# Each public name and its module, imported on first use so that `import xcore` stays instant.
_EXPORTS = {
    "InputError": "errors",
    "Cosmology": "physics.cosmology",
    "Spectrum": "physics.spectrum",
    "read_result": "results",
    # Galaxy samples
    "read_galaxies": "galaxies.sample",
    "fit_distribution": "galaxies.distribution",
    "select_galaxies": "galaxies.selection",
    "fit_rates": "galaxies.rates",
    "fit_bins": "galaxies.binned",
    "fit_relation": "galaxies.scaling",
    "fit_sequence": "galaxies.sequence",
    "analyse_survey": "galaxies.survey",
    "Relation": "physics.relations",
    "simulate_galaxies": "simulate.galaxies",
    # X-ray selected AGN
    "read_survey": "agn.survey",
    "read_surveys": "agn.config",
    "fit_accretion": "agn.accretion",
    "fit_xlf": "agn.luminosity",
    # Images
    "Field": "imaging.field",
    "extract": "imaging.extraction",
    "detect_sources": "imaging.detection",
    "match_sources": "imaging.matching",
    "count_conversion": "physics.response",
    # Host galaxies
    "read_photometry": "io.photometry",
    "SedModel": "sed.model",
    "fit_seds": "sed.fit",
    "join_hosts": "sed.join",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> _Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'xcore' has no attribute {name!r}")
    return getattr(_importlib.import_module(f"xcore.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "instruction_set"]
