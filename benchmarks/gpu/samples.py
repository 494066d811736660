"""Made-up samples of the paper's sizes, and a clock that waits for the device."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch

from tests.models.clouds import jars, rounded

T = TypeVar("T")

CHUNK = 2048
STEP = 0.001
"""Positions are in whole millimetres, so many distances tie."""


def sample(chunk: int, objects: int, seed: int = 0) -> tuple[np.ndarray, ...]:
    return rounded(jars(chunk * objects, seed, count=objects), STEP)


def milliseconds(work: Callable[[T], object], jobs: Sequence[T], device: torch.device, rounds: int = 3) -> float:
    """For one job, in the best of a few rounds of them all."""
    best = np.inf
    for _ in range(rounds):
        _wait(device)
        began = time.perf_counter()
        for job in jobs:
            work(job)
        _wait(device)
        best = min(best, time.perf_counter() - began)
    return 1000 * best / len(jobs)


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
