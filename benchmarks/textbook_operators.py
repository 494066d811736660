"""The operators as a tutorial writes them, for one sample: a sampling loop, dense distances, and torch's own layers.

Inside `textbook()` our networks run on these. They keep their own savings, such as mapping before a gather, and the
voxel networks keep our hash table.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import torch
from torch import Tensor, nn

from minimarket.models import layers, ops
from minimarket.models.ops import Groups, Points, device, grouping, voxels


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    return torch.addmm(b.square().sum(dim=1), a, b.T, alpha=-2).add_(a.square().sum(dim=1, keepdim=True))


def least(values: Tensor, k: int, by_sorting: bool) -> tuple[Tensor, Tensor]:
    best, columns = values.sort() if by_sorting else values.topk(min(k, values.shape[1]), largest=False)
    return best[:, :k], columns[:, :k]


def farthest(points: Points, count: int) -> tuple[Points, Tensor]:
    axes, gaps = points.xyz.T.contiguous(), points.xyz.new_full((len(points),), torch.inf)
    picks = [gaps.argmax(dim=0, keepdim=True)]
    while len(picks) < min(count, len(points)):
        gaps = torch.minimum(gaps, (axes - axes[:, picks[-1]]).square().sum(dim=0))
        picks.append(gaps.argmax(dim=0, keepdim=True))
    return points.select([torch.cat(picks)])


def nearest(points: Points, queries: Points, k: int, by_sorting: bool) -> Tensor:
    rows = least(squared_distances(queries.xyz, points.xyz), k, by_sorting)[1]
    return rows[:, torch.arange(k, device=rows.device) % rows.shape[1]]


@torch.no_grad()
def nearest_features(features: Tensor, points: Points, k: int) -> Tensor:
    return least(squared_distances(features, features), k, by_sorting=False)[1]


def ball(points: Points, centres: Points, radius: float, k: int, seed: int, by_sorting: bool) -> Groups:
    inside = squared_distances(centres.xyz, points.xyz) <= radius**2
    ranks, rows = least(torch.where(inside, ops.shuffled(points, seed)[0].float(), torch.inf), k, by_sorting)
    return Groups.of_table(torch.where(ranks.isinf(), rows[:, :1], rows))


def group_max(values: Tensor, groups: Groups) -> Tensor:
    return values.view(len(groups), -1, values.shape[-1]).max(dim=1).values


def voxel_max(features: Tensor, groups: Groups) -> Tensor:
    members, owner = features[groups.members], groups.owner[:, None].expand(-1, features.shape[1])
    return members.new_empty(len(groups), features.shape[1]).scatter_reduce(
        0, owner, members, "amax", include_self=False
    )


def norm(self: layers.Norm, values: Tensor, bias: Tensor | None = None, pool: Groups | None = None) -> Tensor:
    flat = (values if bias is None else values + bias).flatten(0, -2)
    out = self.activate(nn.BatchNorm1d.forward(self, flat))
    return out.view(values.shape) if pool is None else group_max(out, pool)


def dense(self: layers.Dense, features: Tensor, pool: Groups | None = None) -> Tensor:
    return self.norm(self.linear(features), None, pool)


def edges(self: layers.Dense, features: Tensor, neighbours: Tensor) -> Tensor:
    as_neighbour = self.map(features)
    as_point = self.map(features, first=features.shape[1]) - as_neighbour
    return self.finish(ops.gather(as_neighbour, neighbours) + as_point[:, None], Groups.of_table(neighbours))


@contextmanager
def textbook(by_sorting: bool = False) -> Iterator[None]:
    """Neighbours come from `topk`, or `by_sorting` each row of distances."""
    swaps = [
        (device, "has_kernels", lambda tensor: False),
        (device, "has_triton", lambda tensor: False),
        (ops, "farthest", farthest),
        (ops, "nearest", partial(nearest, by_sorting=by_sorting)),
        (grouping, "nearest", partial(nearest, by_sorting=by_sorting)),
        (ops, "nearest_features", nearest_features),
        (ops, "ball", partial(ball, by_sorting=by_sorting)),
        (ops, "group_max", group_max),
        (voxels, "member_max", voxel_max),
        (layers.Norm, "forward", norm),
        (layers.Dense, "forward", dense),
        (layers.Dense, "max_over_edges", edges),
    ]
    with ExitStack() as stack:
        for swap in swaps:
            stack.enter_context(patch.object(*swap))
        yield
