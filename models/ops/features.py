"""Nearest neighbours among wide features, where a tree is no help: every pair is ranked, a tile at a time."""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from minimarket.models.ops import device, tiled
from minimarket.models.ops.points import Points

_SIDE = 1024
"""Rows and columns of a tile on the CPU, so that it is still in the cache when it is scanned."""
_RUN = 64


@torch.no_grad()
def nearest_features(features: Tensor, points: Points, k: int) -> Tensor:
    """As `nearest`, for each of `points`, but by the distance between their features."""
    with torch.autocast(features.device.type, enabled=False):
        pairs = zip(points.split(features.float()), points.starts, strict=True)
        return torch.cat([_in_sample(own, k) + start for own, start in pairs])


def _in_sample(features: Tensor, k: int) -> Tensor:
    # |b|² − 2ab orders the b as their distance from a does, and is accurate once the features are centred.
    features = features - features.mean(dim=0)
    lengths, found = features.square().sum(dim=1), min(k, len(features))
    out = features.new_zeros((len(features), found), dtype=torch.int64)
    if device.has_kernels(features):
        halves, best = (lengths / 2).numpy(), torch.full(out.shape, torch.inf)
        for queries, gaps, rows in zip(features.split(_SIDE), best.split(_SIDE), out.split(_SIDE), strict=True):
            for first in range(0, len(features), _SIDE):
                products = queries @ features[first : first + _SIDE].T
                _keep_nearest(products.numpy(), halves[first : first + _SIDE], first, gaps.numpy(), rows.numpy())
    else:
        for tile in tiled.tiles(features, features):
            out[tile] = torch.addmm(lengths, features[tile], features.T, alpha=-2).topk(found, largest=False).indices
    return out[:, torch.arange(k, device=out.device) % found]


@njit(cache=True, nogil=True)
def _keep_nearest(products: np.ndarray, halves: np.ndarray, first: int, gaps: np.ndarray, rows: np.ndarray) -> None:
    """Merge a tile into each query's sorted best. Most runs hold nothing better, which one vector pass shows."""
    last = gaps.shape[1] - 1
    for query in range(len(products)):
        for start in range(0, len(halves), _RUN):
            run, worst = range(np.uint64(start), np.uint64(min(start + _RUN, len(halves)))), gaps[query, last]
            better = False
            for i in run:
                better |= halves[i] - products[query, i] < worst
            if better:
                for i in run:
                    gap = halves[i] - products[query, i]
                    if gap < gaps[query, last]:
                        place = last
                        while place and gaps[query, place - 1] > gap:
                            gaps[query, place], rows[query, place] = gaps[query, place - 1], rows[query, place - 1]
                            place -= 1
                        gaps[query, place], rows[query, place] = gap, first + np.int64(i)
