from xcore.arrays import Floats
from xcore.kernels.layouts import Listed, Tiles

class Density:
    dimension: int
    def __init__(
        self,
        prior: object,
        model: object | None,
        rows: Listed,
        centre: Floats,
        slope: Floats,
        curvature: Tiles,
        split: tuple[Floats, Floats] | None = None,
    ) -> None: ...
    def twin(self, model: object | None = None) -> Density: ...
    def parameters(self, points: Floats) -> Floats: ...
    def ln_density(self, points: Floats) -> Floats: ...
    def evaluate(self, points: Floats) -> tuple[Floats, Floats]: ...
