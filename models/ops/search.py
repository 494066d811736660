"""Sampling and neighbour search. No search crosses from one sample to another, and all give rows of the pack."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops import device, tiled, tree
from minimarket.models.ops.points import Groups, Points

_QUERIES_A_JOB = 8192


def farthest(points: Points, count: int) -> tuple[Points, Tensor]:
    """Up to `count` points of each sample and their rows: its first, then always the farthest from those so far."""
    counts = [min(count, size) for size in points.sizes]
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
    return [order.to(points.xyz.device) for order in orders]


def nearest(points: Points, queries: Points, k: int) -> Tensor:
    """M×k rows of `points`, nearest first. A sample with fewer than k points goes round them again."""
    if not device.has_kernels(points.xyz):
        pairs = zip(points.split(points.xyz), queries.split(queries.xyz), points.starts, strict=True)
        return torch.cat([tiled.nearest(among, asked, k) + start for among, asked, start in pairs])
    table = torch.zeros((len(queries), k), dtype=torch.int64)
    _search([partial(tree.nearest, *own) for own in points.trees], queries, table)
    return table.add_(_first_rows(points, queries)[:, None])


def ball(points: Points, centres: Points, radius: float, k: int, seed: int = 0) -> Groups:
    """A random k of the points within `radius` of each centre, or all if there are fewer. Centres are among `points`.

    The first k by row would all lie on one side of the ball, because chunks are sorted by height.
    """
    ranks = [order.float() for order in shuffled(points, seed)]
    if device.has_kernels(points.xyz):
        table = torch.full((len(centres), k), -1)
        pairs = zip(points.trees, ranks, strict=True)
        _search([partial(tree.ball, *own, rank.numpy(), np.float32(radius**2)) for own, rank in pairs], centres, table)
    else:
        samples = zip(points.split(points.xyz), ranks, centres.split(centres.xyz), strict=True)
        table = torch.cat([tiled.ball(among, rank, radius**2, asked, k) for among, rank, asked in samples])
    return Groups.of_table(table.add_((table >= 0) * _first_rows(points, centres)[:, None]))


def _first_rows(points: Points, queries: Points) -> Tensor:
    return torch.tensor(points.starts, device=points.xyz.device).index_select(0, queries.sample)


def _search(searches: list[Callable[[np.ndarray, np.ndarray], None]], queries: Points, table: Tensor) -> None:
    """Fill the table with each sample's search, on torch's number of threads if there is enough to share."""
    xyz, out, jobs = device.array(queries.xyz), table.numpy(), []
    for search, start, size in zip(searches, queries.starts, queries.sizes, strict=True):
        for first in range(start, start + size, _QUERIES_A_JOB):
            rows = slice(first, min(first + _QUERIES_A_JOB, start + size))
            jobs.append(partial(search, xyz[rows], out[rows]))
    if len(queries) <= _QUERIES_A_JOB:
        for job in jobs:
            job()
    else:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(lambda job: job(), jobs))
