from xcore.arrays import Floats

SUMMARY: tuple[str, ...]

class Weigher:
    summary: Floats
    mean_fluxes: Floats
    mean_agn: Floats
    draws: Floats
    stride: int
    def __init__(
        self,
        mass: Floats,
        ssfr: Floats,
        fluxes: Floats,
        deviates: Floats,
        rows: int,
        agn_count: int,
    ) -> None: ...
    def add(self, cross: Floats, norm: Floats, total: Floats) -> None: ...
    def add_with_agn(
        self,
        cross: Floats,
        norm: Floats,
        total: float,
        mixed: Floats,
        agn_cross: Floats,
        agn_norm: Floats,
    ) -> None: ...
