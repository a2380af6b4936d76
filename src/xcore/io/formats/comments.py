"""The comment lines of a text table, where other codes keep their settings."""

from itertools import takewhile
from pathlib import Path

from astropy.utils.data import get_readable_fileobj

from xcore.io.files import PathLike


def leading_comments(path: PathLike) -> list[str]:
    """The lines that start with # above the first row. The file may be compressed."""
    with get_readable_fileobj(Path(path), encoding="utf-8-sig") as stream:
        lines = filter(None, map(str.strip, stream))
        return list(takewhile(lambda line: line.startswith("#"), lines))
