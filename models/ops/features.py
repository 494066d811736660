"""Exact nearest neighbours among wide features.

Learned features vary along few directions. So the CPU turns them to their principal axes, cuts them into cells, and
multiplies a cell only with the points that its box, on the leading axes, does not already rule out.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops import device, precision, tiled
from minimarket.models.ops.points import Points

CELL = 256
_AXES = 16
_QUERIES = 1024
"""In one product, so that it is still in the cache when it is scanned."""
_HALF: Any = np.float32(0.5)


@torch.no_grad()
def nearest_features(features: Tensor, points: Points, k: int) -> Tensor:
    """As `nearest`, for each of `points`, but by the distance between their features."""
    with precision.full(features.device):
        pairs = zip(points.split(features.float()), points.starts, strict=True)
        return torch.cat([_in_sample(own, k) + start for own, start in pairs])


def _in_sample(features: Tensor, k: int) -> Tensor:
    # |b|² − 2ab orders the b as their distance from a does, and is accurate once the features are centred.
    features = (features - features.mean(dim=0)).nan_to_num_(0, 0, 0)
    found = min(k, len(features))
    return _search(features, found)[:, torch.arange(k, device=features.device) % found]


def _search(features: Tensor, k: int) -> Tensor:
    if device.has_kernels(features) and len(features) > CELL:
        return _by_cells(features, k)
    if device.has_triton(features):
        from minimarket.models.ops import gpu

        if features.shape[1] <= gpu.WIDEST:
            return gpu.nearest_features(features, k)
    lengths, out = features.square().sum(dim=1), features.new_empty((len(features), k), dtype=torch.int64)
    for tile in tiled.tiles(features, features):
        out[tile] = torch.addmm(lengths, features[tile], features.T, alpha=-2).topk(k, largest=False).indices
    return out


def _by_cells(features: Tensor, k: int) -> Tensor:
    sparse = features[:: len(features) // 4096 + 1].double()
    turned = features @ torch.linalg.eigh(sparse.T @ sparse).eigenvectors.flip(1).float()
    cells = _cells(turned[:, :_AXES].contiguous().numpy(), np.arange(len(turned)))
    order, ends = torch.from_numpy(np.concatenate(cells)), np.cumsum([0, *map(len, cells)])
    turned = turned.index_select(0, order)
    leading, halves = turned[:, :_AXES].T.contiguous().numpy(), (turned.square().sum(dim=1) / 2).numpy()
    gaps, rows = np.full((len(turned), k), np.inf, np.float32), np.zeros((len(turned), k), np.int32)
    reach = np.full(len(turned), np.inf, np.float32)

    def compare(queries: np.ndarray, cell: int) -> None:
        start, stop = ends[cell : cell + 2]
        for first in range(0, len(queries), _QUERIES):
            some = queries[first : first + _QUERIES]
            products = turned.index_select(0, torch.from_numpy(some)) @ turned[start:stop].T
            _keep_nearest(products.numpy(), some, halves, start, gaps, rows, reach)

    def pair(cell: int) -> tuple[int, int]:
        return ends[cell & ~1], ends[(cell | 1) + 1]

    # A point's own cell and the one beside it come first: they bring its reach close to the final one.
    for flip in (0, 1):
        for cell in range(len(cells)):
            compare(np.arange(ends[cell], ends[cell + 1]), cell ^ flip)
    for cell in range(len(cells)):
        box = leading[:, ends[cell] : ends[cell + 1]]
        compare(_within_reach(leading, box.min(axis=1), box.max(axis=1), reach, *pair(cell)), cell)
    return torch.empty(rows.shape, dtype=torch.int64).index_copy_(0, order, order[torch.from_numpy(rows)])


def _cells(leading: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The rows, halved again and again along the axis of most spread."""
    cells = [rows]
    while len(cells[-1]) > CELL:
        halves = []
        for cell in cells:
            axis = leading[cell[:: len(cell) // 256 + 1]].var(axis=0).argmax()
            halves += np.split(cell[leading[cell, axis].argpartition(len(cell) // 2)], [len(cell) // 2])
        cells = halves
    return cells


@device.kernel
def _within_reach(
    leading: np.ndarray, low: np.ndarray, high: np.ndarray, reach: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """The points, other than those from `start` to `stop`, whose k-th best so far is farther than this box."""
    out, gaps, count = np.empty(len(reach), np.int64), np.empty(256, np.float32), 0
    for first in range(0, len(reach), len(gaps)):
        size = min(len(gaps), len(reach) - first)
        gaps[:] = 0
        for axis in range(len(leading)):
            values, bottom, top = leading[axis, first : first + size], low[axis], high[axis]
            for i in range(size):
                step = min(max(values[i], bottom), top) - values[i]
                gaps[i] += step * step
        for i in range(size):
            out[count] = first + i
            count += (gaps[i] * _HALF < reach[first + i]) & ((first + i < start) | (first + i >= stop))
    return out[:count]


@device.kernel
def _keep_nearest(
    products: np.ndarray,
    queries: np.ndarray,
    halves: np.ndarray,
    first: int,
    gaps: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
) -> None:
    """Merge a cell into each query's sorted best. Most cells hold nothing better, which one vector pass shows."""
    last, size = gaps.shape[1] - 1, products.shape[1]
    own = halves[first : first + size]
    for at, query in enumerate(queries):
        worst, better = gaps[query, last], 0
        for i in range(size):
            better += own[i] - products[at, i] < worst
        if not better:
            continue
        for i in range(size):
            gap = own[i] - products[at, i]
            if gap < worst:
                place = last
                while place and gaps[query, place - 1] > gap:
                    gaps[query, place], rows[query, place] = gaps[query, place - 1], rows[query, place - 1]
                    place -= 1
                gaps[query, place], rows[query, place] = gap, first + i
                worst = gaps[query, last]
        reach[query] = worst + halves[query]
