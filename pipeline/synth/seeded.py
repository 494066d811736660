"""Make numbered examples on every core, each from its own seed, so that the number of cores changes nothing."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2
import numpy as np

from minimarket.core.machine import cores

T = TypeVar("T")


def make(
    one: Callable[[np.random.Generator, int], T],
    count: int,
    seed: tuple[int, ...],
    deadline: float = np.inf,
    at_least: int = 1,
    done: Callable[[float], None] = lambda share: None,
) -> list[T]:
    """`count` examples, or as many as there is time for. `done` is told the share that is finished."""
    made: list[T] = []
    start, threads = time.monotonic(), cv2.getNumThreads()

    def in_time(index: int) -> list[T]:
        late = index >= at_least and time.monotonic() > deadline
        return [] if late else [one(np.random.default_rng([*seed, index]), index)]

    pool = ThreadPoolExecutor(cores())
    cv2.setNumThreads(1)
    try:
        for example in pool.map(in_time, range(count)):
            if not example:
                break
            made += example
            done(min(1, max(len(made) / count, (time.monotonic() - start) / max(deadline - start, 1e-9))))
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(threads)
    done(1)
    return made
