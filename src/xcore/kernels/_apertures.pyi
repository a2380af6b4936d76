from xcore.arrays import Floats, Integers

def circles(
    counts: Integers,
    exposure: Floats,
    background: Floats | None,
    status: Integers,
    x: Floats,
    y: Floats,
    radius: Floats,
    core: Floats,
    slope: float,
    shifts: Integers,
) -> Floats: ...
def annuli(
    counts: Integers,
    exposure: Floats,
    status: Integers,
    x: Floats,
    y: Floats,
    inner: Floats,
    outer: Floats,
) -> Floats: ...
def paint(status: Integers, x: Floats, y: Floats, radius: Floats, bit: int) -> None: ...
def discs(running: Floats, reach: Integers, margin: int) -> Floats: ...
def photons_to_detect(
    deficit: Integers,
    reach: Integers,
    exposure: Floats,
    x: Floats,
    y: Floats,
    radius: Floats,
    core: Floats,
    peak: Floats,
    seeds: Integers,
    most: Floats,
    slope: float,
) -> Floats: ...
