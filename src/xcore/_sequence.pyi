from xcore.arrays import Floats

BATCH: int

def ln_likelihoods(
    sharp: Floats,
    broad: Floats,
    covariates: Floats,
    profile: Floats,
    odds: Floats,
    trends: Floats,
    layout: tuple[float, int, float, float, float, float],
    values: Floats,
) -> None: ...
