from xcore.arrays import Floats, Integers

_Blocks = tuple[Floats, Floats, Integers, *tuple[object, ...]]

BLOCK_ROWS: int
GROUP_STEPS: int
LN_WEIGHT_DEPTH: float

def gamma_poisson(
    counts: Floats,
    first: Floats,
    growth: Floats,
    gain: Floats,
    scales: Floats,
    alpha: float,
    depth: float,
    out: Floats,
) -> None: ...
def pack(
    ln_w: Floats, ln_offsets: Floats, weights: Floats, offsets: Floats, spans: Integers
) -> float: ...
def mixture(blocks: _Blocks, thetas: Floats, values: Floats, gradients: Floats | None) -> None: ...
def row_sums(blocks: _Blocks, theta: Floats, out: Floats) -> None: ...
def moments(blocks: _Blocks, factors: Floats, out: Floats) -> None: ...
def remainders(
    blocks: _Blocks,
    factors: Floats,
    steps: Floats,
    reach: Floats,
    by_step: Floats,
    by_row: Floats | None,
) -> None: ...
def blur(ln_w: Floats, shares: Floats, out: Floats) -> None: ...
