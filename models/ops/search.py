"""Sampling and neighbour search. No search crosses from one sample to another, and all give rows of the pack."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops import device, tiled, tree
from minimarket.models.ops.points import Groups, Points, sent

_QUERY_COST = 256
"""A search takes as long, for each row that it finds, as reading this many values."""


def farthest(points: Points, count: int) -> tuple[Points, Tensor]:
    """Up to `count` points of each sample and their rows: its first, then always the farthest from those so far."""
    counts = [min(count, size) for size in points.sizes]
    if device.has_triton(points.xyz):
        from minimarket.models.ops import gpu

        return points.select(gpu.farthest(points, counts))
    if not device.has_kernels(points.xyz):
        return points.select(tiled.farthest(points.split(points.xyz), counts))
    picks = [torch.empty(count, dtype=torch.int64) for count in counts]
    for own, out in zip(points.trees, picks, strict=True):
        tree.farthest(*own, out.numpy())
    return points.select(picks)


def shuffled(points: Points, seed: int) -> list[Tensor]:
    """A random order of each sample's own rows, which does not depend on the other samples."""
    generator = torch.Generator()
    orders = [torch.randperm(size, generator=generator.manual_seed(seed), device="cpu") for size in points.sizes]
    return [order.to(points.xyz.device, non_blocking=True) for order in orders]


def nearest(points: Points, queries: Points, k: int) -> Tensor:
    """M×k rows of `points`, nearest first and ties by row. A sample with fewer than k goes round them again."""
    if device.has_triton(points.xyz):
        from minimarket.models.ops import gpu

        return gpu.nearest(points, queries, k).add_(_first_rows(points, queries)[:, None])
    if not device.has_kernels(points.xyz):
        pairs = zip(points.split(points.xyz), queries.split(queries.xyz), points.starts, strict=True)
        return torch.cat([tiled.nearest(among, asked, k) + start for among, asked, start in pairs])
    table = torch.empty((len(queries), k), dtype=torch.int64)
    _search([partial(tree.nearest, *own) for own in points.trees], queries, table)
    return table.add_(_first_rows(points, queries)[:, None])


def ball(points: Points, centres: Points, radius: float, k: int, seed: int = 0) -> Groups:
    """A random k of the points within `radius` of each centre, or all if there are fewer. Centres are among `points`.

    They come in the order of `shuffled`. The first k by row would all lie on one side of the ball, because chunks
    are sorted by height.
    """
    orders = shuffled(points, seed)
    if device.has_triton(points.xyz):
        from minimarket.models.ops import gpu

        table = gpu.ball(points, orders, centres, radius**2, k)
    elif device.has_kernels(points.xyz):
        table = torch.full((len(centres), k), -1)
        pairs = zip(points.trees, (order.float().numpy() for order in orders), strict=True)
        _search([partial(tree.ball, *own, rank, np.float32(radius**2)) for own, rank in pairs], centres, table)
    else:
        samples = zip(points.split(points.xyz), orders, centres.split(centres.xyz), strict=True)
        table = torch.cat([tiled.ball(among, rank.float(), radius**2, asked, k) for among, rank, asked in samples])
    filled = table >= 0
    return Groups(table.add_(_first_rows(points, centres)[:, None]).masked_select(filled), filled.sum(dim=1))


def _first_rows(points: Points, queries: Points) -> Tensor:
    return sent(points.starts, points.xyz.device).index_select(0, queries.sample)


def _search(searches: list[Callable[[np.ndarray, np.ndarray], None]], queries: Points, table: Tensor) -> None:
    """Fill the table with each sample's search."""
    xyz, out = device.array(queries.xyz), table.numpy()

    def fill(share: slice) -> None:
        for search, start, size in zip(searches, queries.starts, queries.sizes, strict=True):
            if (first := max(start, share.start)) < (stop := min(start + size, share.stop)):
                search(xyz[first:stop], out[first:stop])

    device.shared(fill, len(queries), _QUERY_COST * table.shape[1])
