from xcore.arrays import Floats, Integers

SHAPE: int
MARGIN: int

class Resolver:
    def __init__(
        self,
        *,
        scales: Floats,
        factors: Floats,
        shifts: Integers,
        uppers: Floats,
        shares: Floats,
        classes: Integers,
        host_nodes: Floats,
        levels: Floats,
        odds: Floats,
    ) -> None: ...
    def weights(
        self,
        data: Floats,
        hosts: Floats,
        keys: Integers,
        gain_shares: Floats,
        mass_shares: Floats,
        out: Floats,
    ) -> None: ...
