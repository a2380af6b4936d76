"""What the commands print: messages, tables and progress."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def _console(*, stderr: bool = False) -> Any:
    from rich.console import Console

    # No markup, so that a user's "[bold]" stays text.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    """Print one line of the results."""
    _console().print(message, soft_wrap=True)


def show_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print rows of ready-formatted cells."""
    from rich import box
    from rich.table import Table

    table = Table(*headings, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console = _console()
    console.width = 10_000  # so that no number is cut short to fit
    console.print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal's standard error, and the ``progress`` callback that moves it."""
    from rich.progress import Progress

    console = _console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda finished, total: bar.update(task, completed=finished, total=total)
