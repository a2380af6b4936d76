from typing import Any

from xcore.arrays import Floats, Integers

BATCH: int
DIMENSIONS: int
REPLICATES: int

class Lookup:
    def __init__(self, nodes: Floats, values: Any) -> None: ...

class Tabulated:
    def __init__(self, probability: Floats, low: Floats, width: Floats) -> None: ...

class Absorber:
    def __init__(self, chances: Floats, by_z: Lookup, shares: Lookup) -> None: ...
    def averaged(self, volumes: Floats, ln_z: Floats, log_lx: Floats, cut: float) -> Floats: ...

class Model:
    def __init__(self, **fields: Any) -> None: ...

def integrate(
    model: Model,
    sources: Floats,
    redshifts: Tabulated | None,
    masses: Tabulated | None,
    lattice: Floats,
    shifts: Floats,
    columns: int,
) -> tuple[Integers, Integers, Floats, Floats]: ...
def score_products(rows: Any, factors: Floats, basis: Any) -> Floats: ...
