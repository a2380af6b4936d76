"""Names for the array and table types in signatures."""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from astropy.table import Table

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Booleans = NDArray[np.bool_]


class DataFrame(Protocol):
    """One of pandas', which xcore does not import."""

    def to_records(self) -> np.ndarray: ...


#: A table: a path, an astropy ``Table``, a DataFrame, a structured array or a dict of columns.
type TableLike = (
    str | PathLike[str] | Table | DataFrame | NDArray[np.void] | Mapping[str, ArrayLike]
)
