"""The same searches in plain torch, for any device. Distances are taken a tile at a time, never N×N."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from minimarket.models.ops.points import squared_lengths

TILE = {"cpu": 1 << 21}
"""Distances in a tile. The CPU's tile fits its cache; any other device gets `LARGE_TILE`."""
LARGE_TILE = 1 << 26


def farthest(samples: tuple[Tensor, ...], counts: list[int]) -> list[Tensor]:
    """All samples advance together, since each step costs a GPU little more than its launch."""
    xyz = pad_sequence(list(samples), batch_first=True)
    gaps = pad_sequence([sample.new_full((len(sample),), torch.inf) for sample in samples], True, -1)
    picks = [xyz.new_zeros((len(xyz), 1), dtype=torch.int64)]
    for _ in range(max(counts) - 1):
        last = xyz.take_along_dim(picks[-1][:, :, None], dim=1)
        gaps = torch.minimum(gaps, squared_lengths(xyz - last)).scatter_(1, picks[-1], -1)
        picks.append(gaps.argmax(dim=1, keepdim=True))
    return [own[:count] for own, count in zip(torch.cat(picks, dim=1), counts, strict=True)]


def nearest(among: Tensor, queries: Tensor, k: int) -> Tensor:
    found = min(k, len(among))
    out = queries.new_empty((len(queries), found), dtype=torch.int64)
    columns = torch.arange(len(among), device=among.device)
    for rows, gaps in _gaps(among, queries):
        keys = gaps.float().view(torch.int32).long().bitwise_left_shift_(32).bitwise_or_(columns)  # Ties go by row.
        out[rows] = keys.topk(found, largest=False).indices
    return out[:, torch.arange(k, device=out.device) % found]


def ball(among: Tensor, ranks: Tensor, reach: float, queries: Tensor, k: int) -> Tensor:
    found = min(k, len(among))
    out = queries.new_full((len(queries), k), -1, dtype=torch.int64)
    for rows, gaps in _gaps(among, queries):
        lowest = torch.where(gaps <= reach, ranks, torch.inf).topk(found, largest=False)
        out[rows, :found] = lowest.indices.masked_fill_(lowest.values.isinf(), -1)
    return out


def tiles(among: Tensor, queries: Tensor) -> list[slice]:
    step = max(32, TILE.get(among.device.type, LARGE_TILE) // len(among))
    return [slice(start, start + step) for start in range(0, len(queries), step)]


def _gaps(among: Tensor, queries: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Squared distances from differences, which stay exact far from the origin."""
    axes = among.T.contiguous()
    for rows in tiles(among, queries):
        gaps = (queries[rows, :1] - axes[0]).square_()
        for axis in range(1, len(axes)):
            gaps += (queries[rows, axis, None] - axes[axis]).square_()
        yield rows, gaps
