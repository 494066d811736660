"""Two affine maps that shrink features, and squeeze out of them what viewpoint, light and sensor change."""

from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np

from minimarket.pipeline.spotter.surface import unit
from minimarket.pipeline.tensors import read_tensors

PROJECTION = "projection.safetensors"
_EMBEDDING = 128
_DESCRIPTOR = 64
_HISTOGRAM = 133
"""The last entries of a summary."""
_HISTOGRAM_WEIGHT = 12.0
"""It brings a unit histogram to about the length of a token."""
_RIDGE = 1.0
"""Real images differ from renderings in ways that no augmentation shows, so the whitening is held back."""


@dataclass(frozen=True)
class Projection:
    """The last row of each map is its offset."""

    summaries: np.ndarray
    tokens: np.ndarray
    distractors: np.ndarray
    """The embeddings of made-up products."""

    def embedding(self, summaries: np.ndarray) -> np.ndarray:
        return _mapped(summaries, self.summaries)

    def descriptors(self, tokens: np.ndarray) -> np.ndarray:
        return _mapped(tokens, self.tokens)


def _mapped(rows: np.ndarray, affine: np.ndarray) -> np.ndarray:
    mapped = _product(np.ascontiguousarray(rows.reshape(-1, rows.shape[-1]), np.float32), affine[:-1]) + affine[-1]
    return unit(mapped).reshape(*rows.shape[:-1], -1)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows @ matrix` on one thread. BLAS would wake threads that then spin on the cores of the other proposals."""
    out = np.zeros((len(rows), matrix.shape[1]), np.float32)
    for row in range(len(rows)):
        own = out[row]
        for inner in range(len(matrix)):
            factor, line = rows[row, inner], matrix[inner]
            for column in range(len(own)):
                own[column] += factor * line[column]
    return out


@numba.njit(cache=True, nogil=True, fastmath=True)
def cosines(known: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """`known @ embedding`, likewise."""
    out = np.empty(len(known), np.float32)
    for row in range(len(known)):
        total = np.float32(0)
        for column in range(len(embedding)):
            total += known[row, column] * embedding[column]
        out[row] = total
    return out


def read_projection(path: Path) -> Projection:
    return Projection(**{name: array.astype(np.float32) for name, array in read_tensors(path)[0].items()})


def fit_summaries(pairs: np.ndarray) -> np.ndarray:
    """`pairs` is 2×N×C: two summaries of each of N things."""
    weights = np.ones(pairs.shape[2])
    weights[-_HISTOGRAM:] = _HISTOGRAM_WEIGHT
    return _whitening(pairs, weights, _EMBEDDING)


def fit_tokens(pairs: np.ndarray) -> np.ndarray:
    return _whitening(pairs, np.ones(pairs.shape[2]), _DESCRIPTOR)


def _whitening(pairs: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """Whiten by the differences within pairs, then keep the directions in which the things differ most."""
    mean = pairs.mean(axis=(0, 1))
    first, second = (pairs - mean) * weights
    within = (first - second).T @ (first - second) / len(first)
    within += _RIDGE * within.diagonal().mean() * np.eye(len(within))
    whiten = np.linalg.inv(np.linalg.cholesky(within)).T
    both = (first + second) @ whiten
    linear = weights[:, None] * whiten @ np.linalg.eigh(both.T @ both)[1][:, -width:]
    return np.vstack([linear, -mean @ linear]).astype(np.float32, "C")
