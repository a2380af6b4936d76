"""The ``xcore`` command. Each command imports the library only once it runs."""

import os
import sys
from typing import Annotated

import typer

from xcore import __version__, instruction_set
from xcore.cli.commands import agn, demo, ecf, fit, images, join, population, sed, sequence, stack
from xcore.cli.failures import explained, out_of_memory
from xcore.errors import InputError

_INTERRUPTED = 130

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"xcore {__version__} ({instruction_set} kernels)")
        raise typer.Exit


@app.callback()
def _xcore(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """X-ray luminosity and accretion-rate distributions of galaxy populations."""


# Galaxy samples
app.command()(demo.demo)
app.command()(fit.fit)
app.command()(sequence.sequence)
app.command()(stack.stack)
app.command()(population.population)

# X-ray selected AGN
app.command()(agn.surveys)
app.command()(agn.accretion)
app.command()(agn.xlf)

# Images
app.command()(images.extract)
app.command()(images.detect)
app.command()(images.match)
app.command()(ecf.ecf)

# Host galaxies
app.command()(sed.sed)
app.command()(join.join)


def main() -> None:
    """Run the command line. Bad input exits with 2, a failure of the system with 1."""
    try:
        app(prog_name="xcore")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            # Files are written by rename, so there is no need to wait for the threads' kernels.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    except (InputError, OSError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not out_of_memory(error):
            raise
        typer.echo(f"Error: {explained(error)}", err=True)
        sys.exit(2 if isinstance(error, InputError) and not out_of_memory(error) else 1)
