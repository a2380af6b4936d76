"""Arrays in the layouts that the compiled density reads."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from xcore.arrays import Floats, Integers

_TILE = 8
_ROWS = 32  # in a block of `Listed`

#: Some rows of a matrix, as the indices of their columns and a dense array.
Piece = tuple[Integers, Floats]


def aligned(shape: Sequence[int], dtype: DTypeLike) -> Floats:
    """Zeros that start on a cache line, so that no vector is loaded from two."""
    raw = np.zeros(8 * prod(shape) + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


class Tiles(NamedTuple):
    """A symmetric matrix as its 8 × 8 tiles that are not zero, and a spare one."""

    tiles: Floats
    columns: Integers
    starts: Integers

    @classmethod
    def summing(cls, squares: Sequence[Piece], size: int) -> Self:
        """The sum of dense symmetric matrices, each over its own rows and columns."""
        strips = -(-size // _TILE)
        used, places = np.zeros(strips**2, bool), []
        for indices, square in squares:
            strip, place = np.divmod(indices, _TILE)
            own = np.flatnonzero(np.bincount(strip))
            place += _TILE * own.searchsorted(strip)
            wide = np.zeros((len(own), _TILE) * 2)
            wide.reshape(_TILE * len(own), -1)[place[:, None], place] = square
            rows, columns = np.nonzero(wide.any(axis=(1, 3)))
            used[key := own[rows] * strips + own[columns]] = True
            places.append((key, wide[columns, :, rows]))
        kept = np.append(used.nonzero(), 0).astype(np.intc)
        out = aligned((len(kept), _TILE, _TILE), float)
        for key, tiles in places:
            out[kept[:-1].searchsorted(key)] += tiles
        starts = kept[:-1].searchsorted(strips * np.arange(strips + 1))
        return cls(out, kept % strips, starts.astype(np.intc))


class Listed(NamedTuple):
    """Rows of W and o in blocks that list the components they use, each with a spare entry."""

    weights: Floats
    offsets: Floats
    components: Integers
    starts: Integers

    @classmethod
    def of(cls, pieces: Iterable[tuple[Integers, Floats, Floats]]) -> Self:
        """From the components, W and o of each set of rows."""
        weights, offsets, components, lengths = [], [], [], [np.zeros(1, int)]
        for indices, rows, constants in pieces:
            blocks = np.zeros((-(-len(rows) // _ROWS), _ROWS, len(indices)), np.float32)
            blocks.reshape(-1, len(indices))[: len(rows)] = rows
            used = blocks.any(axis=1)
            weights.append(blocks.swapaxes(1, 2)[used])
            offsets += [constants, np.ones(-len(rows) % _ROWS)]
            components.append(indices[np.nonzero(used)[1]])
            lengths.append(used.sum(axis=1))
        starts = np.concatenate(lengths).cumsum().astype(np.intc)
        out = aligned((starts[-1] + 1, _ROWS), np.float32)
        np.concatenate([*weights, np.zeros((1, _ROWS))], out=out)
        spare = np.concatenate([*offsets, [1]], dtype=np.float32)
        return cls(out, spare, np.concatenate([*components, [0]], dtype=np.intc), starts)


NO_ROWS = Listed.of([])
