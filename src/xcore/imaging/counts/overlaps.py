"""Taking each row from the best of the fields that cover it, and recording what that leaves out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from xcore.arrays import Booleans, Integers
from xcore.errors import InputError
from xcore.imaging.apertures import Flag
from xcore.imaging.counts.photometry import FieldRows

_BETWEEN = " | "


class Unread(NamedTuple):
    """Why a field was left out, and the catalogue's rows that it may have covered."""

    cause: str
    rows: Integers | slice


def listed(result: Table, keyword: str) -> list[str]:
    """The entries of ``UNREAD``, what was wrong with each field that `extract` left out; or of
    ``UNUSED``, the fields that lost most of their usable rows to others."""
    return str(result.meta[keyword]).split(_BETWEEN) if keyword in result.meta else []


def best_of(
    outcomes: Iterable[FieldRows | Unread | None],
    labels: list[str],
    unplaced: Booleans,
    origin: str,
) -> tuple[dict[str, np.ndarray], dict[str, str | int]]:
    """Each row's columns from the field that ranks highest, with one field in memory at a time;
    and the table's metadata. The column ``field`` is its index, or −1. The ``unplaced`` rows
    have no position, and ``origin`` names the catalogue."""
    size = len(unplaced)
    notes: dict[str, str | int] = {}
    best: dict[str, np.ndarray] = {}
    rank, offered = np.full(size, -np.inf), np.zeros(len(labels), int)
    errors, telescopes = [], set()
    for number, outcome in enumerate(outcomes):
        if isinstance(outcome, Unread):
            errors.append(outcome)
        elif outcome is not None:
            rows, found, merit, remarks = outcome
            notes |= remarks
            telescopes.add(remarks.get("TELESCOP"))
            offered[number] = np.count_nonzero(found["flag"] == 0)
            if not best and len(rows) == size:
                best, rank = found | {"field": np.full(size, number)}, merit
            else:
                best = best or {n: _uncovered(n, size, v.dtype) for n, v in found.items()}
                best.setdefault("field", np.full(size, -1))
                better = merit > rank[rows]
                take = slice(None) if better.all() else better
                rows = rows[take]
                for name, values in found.items():
                    best[name][rows] = values[take]
                best["field"][rows], rank[rows] = number, merit[take]
    if errors and not best:
        raise InputError(errors[0].cause)
    if errors:
        notes["UNREAD"] = _BETWEEN.join(error.cause for error in errors)
        lost = np.zeros(size, bool)
        for error in errors:
            lost[error.rows] = True
        best["flag"][lost & (best["flag"] & Flag.OFF_IMAGE > 0)] |= Flag.UNREADABLE.value
    if not best or not (best["exposure"] > 0).any():
        raise InputError(
            f"{origin}: no position has a usable pixel in its aperture. Check that "
            "ra and dec are in degrees and on the image, the radius, and that the mask is 0 only "
            "where pixels are bad."
        )
    if len(telescopes) > 1:
        del notes["TELESCOP"]
    best["flag"][unplaced] = Flag.NO_POSITION
    return best, notes | _passed_over(best, offered, labels)


def _passed_over(
    best: dict[str, np.ndarray], offered: Integers, labels: list[str]
) -> dict[str, str | int]:
    """``OVERLAPS`` counts the usable measurements that gave way to another field's."""
    lost = offered - np.bincount(best["field"][best["flag"] == 0], minlength=len(labels))
    notes: dict[str, str | int] = {"OVERLAPS": int(lost.sum())} if lost.any() else {}
    if unused := np.flatnonzero((lost > 0) & (2 * lost >= offered)).tolist():
        notes["UNUSED"] = _BETWEEN.join(labels[number] for number in unused)
    return notes


def _uncovered(name: str, size: int, dtype: np.dtype) -> np.ndarray:
    """A column as it reads for a position that no field covers."""
    if name.endswith(("ecf", "radius", "background_ratio")):
        return np.full(size, np.nan, dtype)
    return np.full(size, Flag.OFF_IMAGE if name == "flag" else 0, dtype)
