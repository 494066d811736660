"""Work on threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")


def in_order(work: Callable[[Job], Answer], jobs: Iterable[Job], workers: int | None = None) -> Iterator[Answer]:
    """`map`, with the next few answers being made while the caller uses this one."""
    # The caller keeps a core busy, and beyond four threads NumPy's short calls only queue for the interpreter.
    workers = workers or min(max((os.cpu_count() or 1) - 1, 1), 4)
    ahead: deque[Future[Answer]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for job in jobs:
            ahead.append(pool.submit(work, job))
            if len(ahead) > workers + 1:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
