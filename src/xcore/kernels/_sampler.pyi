from xcore.arrays import Floats
from xcore.kernels._density import Density
from xcore.kernels.layouts import Tiles

def run_chains(
    density: Density,
    starts: Floats,
    covariance: Tiles,
    momenta: Floats,
    uniforms: Floats,
    step: float,
    duration: float,
    target: float,
    draws: Floats,
) -> tuple[float, int]: ...
