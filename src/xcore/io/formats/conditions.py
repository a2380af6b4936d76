"""Conditions on a table's rows, such as ``DET_ML > 10 and not star``. They are never executed."""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from xcore.arrays import Booleans
from xcore.errors import InputError

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
}
_LONGEST = 500  # characters, which bounds the depth of the tree
_GRAMMAR = (
    "Compare columns with numbers or quoted text, and join the comparisons with and, or and not, "
    "as in \"DET_ML > 10 and class != 'star'\". Put `backquotes` around an odd name."
)
_WORDS = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`|\b(class|lambda|pass|from|global)\b""")

#: A column by name, as text if the flag is set and otherwise as numbers.
Lookup = Callable[[str, bool], np.ndarray]


def rows_where(condition: str, column: Lookup) -> Booleans:
    """The rows for which it holds. A blank fails every comparison except ``!=``."""
    names: dict[str, str] = {}

    def renamed(match: re.Match[str]) -> str:
        if not (name := match[1] or match[2]):
            return match[0]
        names[key := f"_{len(names)}_"] = name
        return f" {key} "

    def value(node: ast.expr, text: bool) -> Any:
        match node:
            case ast.Name(name):
                return column(names.get(name, name), text)
            case ast.Constant(str(word)) if text:
                return word
            case ast.Constant(int(number) | float(number)) if not text:
                return float(number)
            case ast.UnaryOp(ast.USub(), operand) if not text:
                return -value(operand, text)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC and not text:
                return _ARITHMETIC[type(op)](value(left, text), value(right, text))
        raise ValueError

    def truth(node: ast.expr) -> Any:
        match node:
            case ast.BoolOp(op, parts):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return reduce(join, map(truth, parts))
            case ast.UnaryOp(ast.Not(), operand):
                return np.logical_not(truth(operand))
            case ast.Compare(left, ops, rest) if all(type(op) in _COMPARISONS for op in ops):
                sides = [left, *rest]
                text = any(isinstance(s, ast.Constant) and isinstance(s.value, str) for s in sides)
                pairs = zip(ops, pairwise(value(side, text) for side in sides), strict=True)
                return reduce(np.logical_and, (_COMPARISONS[type(op)](*two) for op, two in pairs))
            case ast.Name():
                return np.nan_to_num(value(node, False)) != 0
        raise ValueError

    try:
        if len(condition) > _LONGEST:
            raise ValueError
        with np.errstate(all="ignore"):
            rows = truth(ast.parse(_WORDS.sub(renamed, condition).strip(), mode="eval").body)
        if np.ndim(rows) != 1:
            raise ValueError
    except InputError:
        raise
    except SyntaxError, ValueError, OverflowError, RecursionError:
        raise InputError(f"{condition[:80]!r} is not a condition on rows. {_GRAMMAR}") from None
    return rows
