"""How X-ray luminosity and black-hole accretion are distributed across a galaxy population.

xcore does not reduce raw event data, fit X-ray spectra or estimate photometric redshifts.
"""

import lazy_loader as _lazy

from xcore import kernels as _builds

__version__ = "0.3.0"

#: The build of the kernels in use: "avx512", "avx2" or "portable".
instruction_set = _builds.BUILD
__path__[:0] = _builds.BUILD_PATH

# The public names are listed in __init__.pyi, where editors and type checkers see them. Each is
# imported on first use, so that `import xcore` stays instant.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
