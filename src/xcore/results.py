"""Opening a saved result of any kind."""

from typing import get_args

from xcore.agn.derived import AccretionFit
from xcore.agn.luminosity import LuminosityFit
from xcore.agn.parametric import ParametricFit
from xcore.errors import InputError
from xcore.galaxies.distribution import DistributionFit
from xcore.galaxies.rates import RateFit
from xcore.galaxies.unbinned.sequence import SequenceFit
from xcore.io.files import PathLike
from xcore.io.store import Stored
from xcore.population.result import PopulationFit

AnyFit = (
    DistributionFit
    | RateFit
    | SequenceFit
    | PopulationFit
    | AccretionFit
    | LuminosityFit
    | ParametricFit
)


def read_result(path: PathLike) -> AnyFit:
    """Read back a `Fit` that its ``write`` method saved.

    Returns
    -------
    Fit
        Of the class that was saved, with the same numbers.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(500, z_range=(1, 1.5), mass_range=(10, 10.5))
    >>> xcore.fit_rates(table).write("rates.fits")
    >>> xcore.read_result("rates.fits").n_galaxies
    500
    """
    stored = Stored.read(path)
    kinds = {kind.KIND: kind for kind in get_args(AnyFit)}
    if stored.kind not in kinds:
        raise InputError(f"{path}: holds a {stored.kind!r} result; upgrade xcore to read it.")
    try:
        return kinds[stored.kind].from_stored(stored)
    except KeyError as error:
        raise InputError(f"{path}: lacks {error}, so it is older than 0.2.0; fit again.") from error
