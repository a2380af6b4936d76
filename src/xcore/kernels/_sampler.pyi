from xcore.arrays import Floats
from xcore.kernels._density import Density

def run_chains(
    density: Density,
    starts: Floats,
    covariance: Floats,
    momenta: Floats,
    uniforms: Floats,
    step: float,
    duration: float,
    target: float,
    draws: Floats,
) -> tuple[float, int]: ...
