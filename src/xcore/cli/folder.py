"""From a command's options to the folder that its results go in."""

import inspect
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xcore.cli.console import say
from xcore.cli.options import PER_TABLE

if TYPE_CHECKING:
    from xcore.answers.fit import Fit
    from xcore.io.outputs.folder import OutputFolder

# Options that change no number.
_HOW = {"out", "jobs", "scheduler", "report", "pdf", "overwrite", "per_galaxy"}
# What leaving these out of a folder's record means.
_IMPLIED = {"h0": 70.0, "omega_m": 0.3, "absorption": "none"}
# Options that give either a name or a file.
_MAYBE_FILES = ("absorption", "arf")


class Given(dict[str, Any]):
    """A command's options by name, with its own as ``command``, and their ``defaults``."""

    defaults: dict[str, Any]


def with_given(command: Callable[..., None]) -> Callable[..., None]:
    """Hide a command's first parameter from Typer, and pass it all the others as a `Given`."""
    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())[1:]

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = Given({p.name: arguments[p.name] for p in parameters}, command=command.__name__)
        defaults = {p.name: _IMPLIED.get(p.name, p.default) for p in parameters}
        given.defaults = {"command": None} | defaults
        command(given, **arguments)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return run


@contextmanager
def claimed(
    given: Given, writes: Sequence[str], inputs: Sequence[Path] = ()
) -> Iterator[OutputFolder]:
    """The folder of ``--out``, for a run that is sure to write the names in ``writes``.

    Files among the options, and those in ``inputs``, count by their content.
    """
    from xcore.io.outputs.folder import Run, output_folder

    chosen = {name: value for name, value in given.items() if name not in _HOW}
    files = []
    for name, value in list(chosen.items()):
        values = value if isinstance(value, list) else [value]
        if any(isinstance(each, Path) for each in values):
            files += values
            del chosen[name]
        elif name in _MAYBE_FILES:
            files += [Path(each) for each in values if each and isfile(each)]  # noqa: PTH113
        elif name in PER_TABLE and len(values) == 1:
            chosen[name] = values[0]
    options = json.loads(json.dumps(chosen))
    run = Run(
        options=options,
        defaults={name: given.defaults[name] for name in options},
        inputs=[*inputs, *files],
        writes=[*writes, *["report.html"] * given["report"]],
        overwrite=given["overwrite"],
    )
    with output_folder(given["out"], run) as folder:
        yield folder
    say_spared(folder)


def say_spared(folder: OutputFolder) -> None:
    for name in folder.spared:
        say(f"Left {folder.out / name}: it is of the earlier results, but has been changed.")


def resumed[AnyFit: Fit](folder: OutputFolder, name: str, run: Callable[[], AnyFit]) -> AnyFit:
    """The fit that an unfinished run of this analysis kept under ``name``, or else a new one."""
    from xcore.io.cache import keep_result, kept_result
    from xcore.results import read_result

    path, mark = folder.pieces / f"{name}.fits", folder.pieces.name
    if kept_result(path, mark):
        return read_result(path)  # type: ignore[return-value]
    fit = run()
    keep_result(path, mark, fit.to_stored())
    return fit
