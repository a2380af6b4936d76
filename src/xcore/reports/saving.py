"""The files of one figure."""

from pathlib import Path

from matplotlib.figure import Figure

from xcore.io.files import MARK, replacing

_DPI = 150


def save_figure(figure: Figure, path: Path, *, pdf: bool = False) -> None:
    """Write the PNG at ``path`` and, with ``pdf``, a PDF beside it."""
    with replacing(path) as scratch:
        figure.savefig(
            scratch, dpi=_DPI, metadata={"Software": MARK}, pil_kwargs={"compress_level": 3}
        )
    if pdf:
        with replacing(path.with_suffix(".pdf")) as scratch:
            figure.savefig(scratch, dpi=2 * _DPI, metadata={"Creator": MARK})
