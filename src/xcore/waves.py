"""Jobs too many to hold at once: made, run and kept a wave at a time, here or on a cluster.

Each job carries its own rows and is saved by this process, so workers need no shared disk.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from xcore.inference.executors import (
    Jobs,
    Progress,
    local_threads,
    run_jobs,
    serial_blas,
    usable_cores,
)
from xcore.io.cache import Pieces

# A wave holds this many rows, or else so many jobs for each thread that few idle at its end.
_ROWS, _JOBS_PER_THREAD = 500_000, 8
_NOWHERE = Pieces.of(None)


class Part(NamedTuple):
    """A job's ``arguments`` and number of ``rows``. With a ``key``, its outcome can be kept.

    One with no arguments is not run, and its outcome is None.
    """

    arguments: tuple[Any, ...]
    rows: int = 1
    key: Any = None


def is_local(jobs: Jobs) -> bool:
    """Whether the jobs run on this process's own threads."""
    return jobs == local_threads(jobs)


def sent_once(value: Any, jobs: Jobs) -> Any:
    """What to put among many jobs' arguments for a large ``value``, to send it to Dask only once.

    It goes as a task, which the scheduler runs again if the workers that hold it are lost.
    """
    client: Any = jobs
    if not hasattr(client, "get_executor"):
        return value
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_same, value), pure=False)


def run_waves(
    function: Callable[..., Any],
    parts: Iterable[Part],
    *,
    jobs: Jobs,
    pieces: Pieces = _NOWHERE,
    progress: Progress | None = None,
    total: int = 0,
) -> Iterator[Any]:
    """``function`` of each part's arguments, in order. ``progress`` is told of ``total`` parts.

    An outcome that is a dict of arrays is kept in ``pieces`` as it comes in, and read back.
    """
    finished = count(1)
    step = (lambda: progress(next(finished), total)) if progress else (lambda: None)
    for wave in _waves(parts, jobs):
        yield from _run(function, wave, jobs, pieces, step)


def _run(
    function: Callable[..., Any],
    wave: list[Part],
    jobs: Jobs,
    pieces: Pieces,
    step: Callable[[], None],
) -> list[Any]:
    paths = [None if part.key is None else pieces.path(part.key) for part in wave]
    outcomes = [path and pieces.read(path) for path in paths]
    missing = [
        index for index, part in enumerate(wave) if part.arguments and outcomes[index] is None
    ]
    for _ in range(len(wave) - len(missing)):
        step()

    def keep(place: int, outcome: Any) -> None:
        outcomes[index := missing[place]] = outcome
        if (path := paths[index]) and isinstance(outcome, dict):
            pieces.write(path, outcome)
        step()

    inputs = [wave[index].arguments for index in missing]
    run_jobs(partial(_call, function), inputs, jobs=jobs, finished=keep)
    return outcomes


def _waves(parts: Iterable[Part], jobs: Jobs) -> Iterator[list[Part]]:
    wave, rows, least = list[Part](), 0, 0
    for part in parts:
        least = least if wave else _least_jobs(jobs)  # workers come and go
        wave.append(part)
        rows += part.rows
        if rows >= _ROWS and len(wave) >= least:
            yield wave
            wave, rows = [], 0
    if wave:
        yield wave


def _least_jobs(jobs: Jobs) -> int:
    if hasattr(jobs, "nthreads"):
        return _JOBS_PER_THREAD * sum(jobs.nthreads().values())  # type: ignore[union-attr]
    return 1 if jobs == 1 else _JOBS_PER_THREAD * (local_threads(jobs) or usable_cores())


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with serial_blas():  # on a worker too, whose sums must be rounded as they are here
        return function(*arguments)


def _same(value: Any) -> Any:
    return value
