"""Work on threads or processes, answered in order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

from minimarket.core.machine import cores

Job = TypeVar("Job")
Answer = TypeVar("Answer")

_work: Callable[..., Any]
"""In a worker process, what it does."""


def in_order(
    work: Callable[[Job], Answer], jobs: Iterable[Job], workers: int | None = None, ahead: int | None = None
) -> Iterator[Answer]:
    """`map`, with the next few answers, or `ahead` of them, being made while the caller uses this one."""
    # The caller keeps a core busy, and beyond four threads NumPy's short calls only queue for the interpreter.
    workers = workers or min(max(cores() - 1, 1), 4)
    begun: deque[Future[Answer]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for job in jobs:
            begun.append(pool.submit(work, job))
            if len(begun) > (ahead or workers + 1):
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()


def in_processes(work: Callable[..., Answer], jobs: Sequence[tuple[Any, ...]], workers: int) -> Iterator[Answer]:
    """`starmap`, for work on small arrays, where threads would only queue for the interpreter.

    Each process gets `work` once. One that is forked inherits it, along with any files that it has open.
    """
    with ProcessPoolExecutor(min(workers, len(jobs)), initializer=_begin, initargs=(work,)) as pool:
        yield from pool.map(_do, jobs)


def _do(job: tuple[Any, ...]) -> Any:
    return _work(*job)


def _begin(work: Callable[..., Any]) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    global _work
    _work = work

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
