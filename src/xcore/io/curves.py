"""Tabulated functions: filter curves, template spectra and conversion tables."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xcore.arrays import Floats, TableLike
from xcore.errors import InputError
from xcore.io.files import reading, text_lines
from xcore.io.tables import read_table

_TABLES = (".csv", ".tsv", ".ecsv", ".fits", ".vot")
_ABSCISSAE = ("wavelength", "wave", "lambda", "z", "redshift")


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """A non-negative function y(x), linear between its nodes. For light, x is a wavelength."""

    name: str
    x: Floats
    y: Floats

    def __post_init__(self) -> None:
        x, y = np.asarray(self.x, dtype=float), np.asarray(self.y, dtype=float)
        if x.ndim != 1 or x.shape != y.shape or x.size < 2 or not np.isfinite([x, y]).all():
            raise InputError(
                f"{self.name}: needs two columns of finite numbers, in two rows or more."
            )
        if x.min() <= 0 or x.min() == x.max() or y.max() <= 0:
            raise InputError(f"{self.name}: needs a range of positive values in both columns.")
        order = np.argsort(x, kind="stable")
        object.__setattr__(self, "x", x[order])
        # Measured filter curves dip below zero in their wings.
        object.__setattr__(self, "y", np.maximum(y[order], 0))

    def __repr__(self) -> str:
        return f"<Curve {self.name!r}: {self.x[0]:g} to {self.x[-1]:g}>"

    @property
    def pivot(self) -> float:
        """The pivot wavelength of a photon-counting filter."""
        x, y = self.x, self.y
        return float(np.sqrt(np.trapezoid(y * x, x) / np.trapezoid(y / x, x)))

    @classmethod
    def of(cls, source: CurveLike, what: str) -> Curve:
        """``source`` itself if it is a Curve, or else its first two columns.

        Templates are published as bare numbers with comments anywhere. A file with the ending of a
        table format is read as any other table.
        """
        if isinstance(source, Curve):
            return source
        if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() not in _TABLES:
            with reading(source, f"{what} (columns of numbers, with # before any heading)"):
                rows = [line for line in text_lines(source) if not line.lstrip().startswith("#")]
                if not rows:
                    raise ValueError("it has no rows")
                x, y = np.loadtxt(rows, usecols=(0, 1), ndmin=2, unpack=True)
            return cls(os.fspath(source), x, y)
        table = read_table(source, names=("x", "y"))
        if len(table.names) < 2:
            raise InputError(f"{table.origin}: has one column, where {what} needs two.")
        if table.names[1].lower() in _ABSCISSAE and table.names[0].lower() not in _ABSCISSAE:
            raise InputError(f"{table.origin}: put column {table.names[1]!r} first.")
        table = replace(table, aliases=dict(zip("xy", table.names, strict=False)))
        return cls(table.origin, table.numbers("x"), table.numbers("y"))


#: A curve, or a file or table whose first two columns are one.
type CurveLike = Curve | TableLike
