"""Work on threads, answered in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TypeVar

from minimarket.core.machine import cores
from minimarket.core.partial import flush

Job = TypeVar("Job")
Answer = TypeVar("Answer")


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


@contextmanager
def flushing(path: Path) -> Iterator[None]:
    """Keep the disk busy with a file that is being written, so that little is left to wait for at its end."""
    ended = Event()

    def keep_up() -> None:
        while not ended.wait(0.1):
            flush(path)

    with ThreadPoolExecutor(1) as pool:
        flushed = pool.submit(keep_up)
        try:
            yield
        finally:
            ended.set()
        flushed.result()  # The system tells of a failed write only once.
