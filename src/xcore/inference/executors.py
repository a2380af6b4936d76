"""Running independent jobs side by side, with results that do not depend on how."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from xcore.errors import InputError


class Cluster(Protocol):
    """A ``dask.distributed.Client``."""

    def get_executor(self, **options: Any) -> Executor: ...


#: A number of threads, None for one per usable core, any executor, or a Dask client.
Jobs = int | Executor | Cluster | None
#: Called with the number of jobs finished and their total.
Progress = Callable[[int, int], None]

_blas_lock = threading.Lock()
_blas_users = 0
_blas_limit = ExitStack()


def usable_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread until the last thread that asked for it is done."""
    global _blas_users
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.close()


def local_threads(jobs: Jobs) -> int | None:
    """The threads for work that stays in this process, whatever runs the jobs."""
    return jobs if isinstance(jobs, int) else None


def run_jobs[Job, Outcome](
    function: Callable[[Job], Outcome],
    inputs: Sequence[Job],
    *,
    jobs: Jobs = None,
    progress: Progress | None = None,
    finished: Callable[[int, Outcome], None] | None = None,
) -> list[Outcome]:
    """``function`` of each input, in order. The first exception cancels the rest and is raised.

    So that any executor can run them, pass a picklable function and seed each job in its input.
    ``finished`` is called here, with each input's position and outcome, as they come in.
    """
    jobs = int(jobs) if isinstance(jobs, np.integer) else jobs
    if isinstance(jobs, int) and jobs < 1:
        raise InputError(f"jobs is {jobs}: give 1 or more.")

    def told(index: int, outcome: Outcome, count: int) -> Outcome:
        if finished:
            finished(index, outcome)
        if progress:
            progress(count, len(inputs))
        return outcome

    with serial_blas(), ExitStack() as stack:
        if jobs == 1:
            return [told(index, function(item), index + 1) for index, item in enumerate(inputs)]
        if jobs is None or isinstance(jobs, int):
            executor: Executor = ThreadPoolExecutor(jobs or usable_cores())
            stack.callback(executor.shutdown, wait=False)  # Ctrl-C must not wait for a long job
        else:
            executor = jobs if isinstance(jobs, Executor) else jobs.get_executor(pure=False)
        futures = {executor.submit(function, item): index for index, item in enumerate(inputs)}
        try:
            for count, future in enumerate(as_completed(futures), 1):
                told(futures[future], future.result(), count)
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]
