from xcore.arrays import Floats

BATCH: int

def population(
    covariates: Floats,
    odds: Floats,
    trends: Floats,
    layout: dict[str, float],
    sequence: Floats,
    shares: Floats,
    positions: Floats,
) -> None: ...
def ln_likelihoods(
    covariates: Floats,
    odds: Floats,
    trends: Floats,
    layout: dict[str, float],
    values: Floats,
    sharp: Floats,
    broad: Floats,
    variances: Floats,
    cost: float,
) -> None: ...
