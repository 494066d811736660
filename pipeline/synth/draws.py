"""Random draws that the synthesiser's parts share."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

T = TypeVar("T")


def blotches(rng: np.random.Generator, width: int, height: int, size: float, channels: int = 1) -> np.ndarray:
    """Smooth noise of about unit deviation, whose blotches are `size` pixels across."""
    size = max(size, 1)
    coarse = rng.standard_normal((int(height / size) + 2, int(width / size) + 2, channels), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def pick(rng: np.random.Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
