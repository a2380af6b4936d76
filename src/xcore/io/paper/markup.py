"""Our own headings and notes, written once and set as LaTeX, HTML or plain text.

Mathematics stands between dollar signs, in Unicode. There ``_`` lowers a word, and ``^`` raises
one, or what is in braces. Only a `Markup` is read in that way: any other string stays text.
"""

import html
import re
import unicodedata

from xcore.io.paper.numbers import Number


class Markup(str):
    """Text that may hold mathematics."""

    __slots__ = ()


type Cell = Number | str | None

_MATHS = re.compile(r"\$(.+?)\$")
_LOWERED = re.compile(r"_([^\W_]+|☉)")
_RAISED = re.compile(r"\^(?:\{(.*?)\}|(−?\w+))")
_WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{2,}")
_GREEK = {
    letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {letter.upper(): "\\" + _GREEK[letter][1:].title() for letter in "γδθλξπσφψω"}
_SYMBOLS = _GREEK | {"−": "-", "☉": r"\odot", "⟨": r"\langle", "⟩": r"\rangle", "≥": r"\geq"}
_IN_MATHS = str.maketrans({symbol: f"{{{name}}}" for symbol, name in _SYMBOLS.items()})
_IN_TEXT = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {symbol: f"${name}$" for symbol, name in _SYMBOLS.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "*": "{*}"}  # at the start of a row, the \\ before it would take these
    | {"–": "--", "…": r"\ldots{}", "\n": " ", "\r": " "}
)


def as_latex(cell: Cell) -> str:
    if isinstance(cell, Number):
        errors = rf"\pm{cell.above}" * bool(cell.above)
        if cell.above != cell.below:
            errors = f"^{{+{cell.above}}}_{{-{cell.below}}}"
        return f"${cell.bound}{cell.value}{errors}$".replace("−", "-")
    parts = _parts(cell)
    parts[::2] = [text.translate(_IN_TEXT) for text in parts[::2]]
    parts[1::2] = map(_latex_maths, parts[1::2])
    return "".join(parts)


def as_html(cell: Cell) -> str:
    if isinstance(cell, Number) and cell.above != cell.below:
        errors = f"<span>+{cell.above}</span><span>−{cell.below}</span>"
        return f'{cell.value}<span class="errors">{errors}</span>'
    parts = [html.escape(part) for part in _parts(cell)]
    parts[1::2] = (
        _LOWERED.sub(r"<sub>\1</sub>", _RAISED.sub(r"<sup>\1\2</sup>", maths))
        for maths in parts[1::2]
    )
    return "".join(parts)


def as_text(cell: Cell) -> str:
    return "".join(_parts(cell))


def _parts(cell: Cell) -> list[str]:
    """Text and mathematics in turn."""
    if isinstance(cell, Markup):
        return _MATHS.split(cell)
    return ["…" if cell is None else str(cell)]


def _latex_maths(maths: str) -> str:
    maths = _LOWERED.sub(_subscript, _RAISED.sub(r"^{\1\2}", maths))
    maths = _WORD.sub(_upright, maths)
    return f"${maths.translate(_IN_MATHS)}$"


def _subscript(match: re.Match[str]) -> str:
    return rf"_{{\mathrm{{{match[1]}}}}}" if len(match[1]) == 1 else f"_{{{match[1]}}}"


def _upright(match: re.Match[str]) -> str:
    return f"\\{match[0]}" if match[0] in ("log", "ln") else rf"\mathrm{{{match[0]}}}"
