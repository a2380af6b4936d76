"""Running independent jobs side by side, with results that do not depend on how."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from xcore.errors import InputError

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

#: A number of threads, None for one per usable core, or any ``concurrent.futures`` executor.
Jobs = int | Executor | None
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


def run_jobs(
    function: Callable[[Job], Outcome],
    inputs: Sequence[Job],
    *,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> list[Outcome]:
    """``function`` of each input, in order. The first exception cancels the rest and is raised.

    So that any executor can run them, pass a picklable function and seed each job in its input.
    """
    if isinstance(jobs, int) and jobs < 1:
        raise InputError(f"jobs is {jobs}: give 1 or more.")
    with serial_blas(), ExitStack() as stack:
        if not isinstance(jobs, Executor):
            jobs = stack.enter_context(ThreadPoolExecutor(jobs or usable_cores()))
        futures = [jobs.submit(function, item) for item in inputs]
        try:
            for finished, future in enumerate(as_completed(futures), 1):
                future.result()
                if progress:
                    progress(finished, len(futures))
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]
