"""Connecting a command to a Dask scheduler."""

import re
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from xcore import __version__
from xcore.cli.console import say
from xcore.errors import InputError


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Any]:
    """What to pass as ``jobs``: a client of the Dask scheduler if there is one, else threads."""
    if scheduler is None:
        yield jobs
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs Dask: install xcore with its 'dask' extra.") from None
    if not re.search(r":\d+$", scheduler):
        raise InputError(f"--scheduler is {scheduler!r}: give its address, as tcp://HOST:8786.")
    with Client(scheduler, timeout=10, set_as_default=False) as client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {scheduler}.")
            client.wait_for_workers(1)
        _check_versions(client)
        again = "Finished work is kept: run the command again."
        try:
            yield client
        except KilledWorker as error:
            raise OSError(
                f"One job keeps killing its worker; give each more memory. {again}"
            ) from error
        except CancelledError as error:
            raise OSError(f"The Dask scheduler was lost, or cancelled the jobs. {again}") from error


def _check_versions(client: Any) -> None:
    """The scheduler unpacks each job too, so it needs xcore as the workers do."""

    def version() -> str | None:  # local, so that it is sent whole and runs without xcore
        return import_module("xcore").__version__ if find_spec("xcore") else None

    found = {f"worker {address}": theirs for address, theirs in client.run(version).items()}
    for name, theirs in {"scheduler": client.run_on_scheduler(version), **found}.items():
        if theirs != __version__:
            raise InputError(
                f"Dask's {name} has {f'xcore {theirs}' if theirs else 'no xcore'}. "
                f"Install xcore {__version__} there, and start it again."
            )
