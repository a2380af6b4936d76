from xcore.arrays import Floats
from xcore.inference.likelihood import Blocks
from xcore.inference.priors import Prior

class Density:
    dimension: int
    size: int
    def __init__(
        self, prior: Prior, blocks: Blocks, centre: Floats, slope: Floats, curvature: Floats
    ) -> None: ...
    def twin(self) -> Density: ...
    def evaluate(self, points: Floats) -> tuple[Floats, Floats, Floats]: ...
