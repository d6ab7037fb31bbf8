"""Runs jobs in other processes, holding only a few of them in memory at once."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from otel_cache.errors import OtelCacheError

T = TypeVar("T")

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run_jobs(jobs: Iterable[Callable[[], T]], most_workers: int) -> Iterator[T]:
    """The results, in order. With one worker or one core, this process does the work."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (workers := min(cores, most_workers)) <= 1:
        yield from (job() for job in jobs)
    else:
        yield from _run_in_pool(jobs, workers)


def run_apart(job: Callable[[], T]) -> T:
    """For a job that loads DuckDB, which in this process would keep later jobs from forking."""
    if not _can_fork():
        return job()
    [result] = _run_in_pool([job], workers=1)
    return result


def collect_seldom() -> None:
    """An import's calls all live until they are written, so frequent collections would find nothing."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _can_fork() -> bool:
    """A fork saves each worker its imports, but is safe only without threads. DuckDB has some of its own."""
    return sys.platform == "linux" and threading.active_count() == 1 and "duckdb" not in sys.modules


def _run_in_pool(jobs: Iterable[Callable[[], T]], workers: int) -> Iterator[T]:
    context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
    running: deque[Future[T]] = deque()
    try:
        with ProcessPoolExecutor(workers, context, initializer=_start_worker) as pool:
            for job in jobs:
                running.append(pool.submit(job))
                if len(running) > workers + 1:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
    except BrokenProcessPool:
        raise OtelCacheError(
            "A worker died during the import, perhaps for lack of memory. "
            "Importing again is safe, and adds only what is missing."
        ) from None


def _start_worker() -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive a parent that was killed."""

    def exit_with(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    collect_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with, args=[multiprocessing.parent_process()], daemon=True).start()
