"""Work on several processes, answered in order."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import Any, TypeVar

Answer = TypeVar("Answer")

_work: Callable[..., Any]
"""In a worker process, what it does."""


def in_processes(
    work: Callable[..., Answer],
    jobs: Sequence[tuple[Any, ...]],
    workers: int,
    ahead: int | None = None,
    fresh: bool = False,
) -> Iterator[Answer]:
    """`starmap`, for work on small arrays, where threads would only queue for the interpreter.

    Each process gets `work` once. One that is forked inherits it, along with any files that it has open.
    One worker, or one job, needs no other process. `ahead` limits the answers that wait for the caller.
    `fresh` processes are never forked, for libraries whose own threads would be missed in a fork.
    """
    if (workers := min(workers, len(jobs))) < 2:
        yield from starmap(work, jobs)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool, begun = ProcessPoolExecutor(workers, get_context("spawn" if fresh else None), _begin, (work,)), deque[Any]()
    try:
        for job in jobs:
            begun.append(pool.submit(_do, job))
            if ahead and len(begun) > ahead:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _do(job: tuple[Any, ...]) -> Any:
    return _work(*job)


def _begin(work: Callable[..., Any]) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    import multiprocessing

    global _work
    _work = work

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
