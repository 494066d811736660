"""The operators on CUDA, through Triton. Distances stay in registers. Nothing imports this until a GPU asks for it."""

from typing import Any

import torch
import triton
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import gpu_kernels as kernels
from minimarket.models.ops.points import Points

HELD = 8192
"""The most points that sampling keeps in registers: 16 for each of 512 threads."""
QUERIES, BLOCK = 16, 128
FEATURE_QUERIES, FEATURE_BLOCK = 32, 32
WIDEST = 256
"""Wider features would not fit a tile in shared memory."""


def farthest(points: Points, counts: list[int]) -> list[Tensor]:
    """Each sample's picks, as its own rows."""
    out = points.xyz.new_empty((len(counts), max(counts)), dtype=torch.int64)
    gaps = points.xyz.new_full((len(points),), torch.inf)
    block = min(max(triton.next_power_of_2(max(points.sizes)), 512), HELD)
    arguments = *_packed(points), gaps, out, max(counts)
    _launch(kernels.farthest, (len(counts),), *arguments, BLOCK=block, num_warps=max(block // 512, 1))
    return [own[:count] for own, count in zip(out, counts, strict=True)]


def nearest(points: Points, queries: Points, k: int) -> Tensor:
    """M×k rows within each query's own sample, nearest first."""
    table = _search(points, queries, k, None, 0.0).clamp_(min=0)
    if min(points.sizes) >= k:
        return table
    return table.gather(1, torch.arange(k, device=table.device) % points.samples.counts[queries.sample, None])


def ball(points: Points, ranks: list[Tensor], centres: Points, reach: float, k: int) -> Tensor:
    """M×k rows within each centre's own sample, and -1 in empty places."""
    return _search(points, centres, k, torch.cat(ranks).float(), reach)


def nearest_features(features: Tensor, k: int) -> Tensor:
    """Among one sample's centred features, of which there are at least k."""
    size, width = len(features), max(triton.next_power_of_2(features.shape[1]), 16)
    features = functional.pad(features, (0, width - features.shape[1])).contiguous()
    keys = features.new_empty((size, k), dtype=torch.int64)
    _launch(
        kernels.search_features,
        (triton.cdiv(size, FEATURE_QUERIES),),
        *(features, features.square().sum(dim=1) / 2, size, keys, k),
        WIDTH=width,
        QUERIES=FEATURE_QUERIES,
        BLOCK=FEATURE_BLOCK,
        PLACES=triton.next_power_of_2(k),
        num_stages=1,
    )
    return _in_order(keys).clamp_(min=0)


def group_argmax(values: Tensor, rows: Tensor, ends: Tensor, signs: Tensor) -> Tensor:
    groups, width = len(ends) - 1, values.shape[1]
    out = rows.new_empty((groups, width))
    # A few long groups, as in a maximum over each sample, are spread over the GPU by their channels.
    members, channels = (256, 16) if len(rows) > 256 * groups else (16, 128)
    arguments = values.contiguous(), rows.contiguous(), ends, signs.contiguous(), out, width
    _launch(
        kernels.group_argmax, (groups, triton.cdiv(width, channels)), *arguments, MEMBERS=members, CHANNELS=channels
    )
    return out


def _search(points: Points, queries: Points, k: int, ranks: Tensor | None, reach: float) -> Tensor:
    keys = points.xyz.new_empty((len(queries), k), dtype=torch.int64)
    _launch(
        kernels.search,
        (triton.cdiv(max(queries.sizes), QUERIES), len(queries.sizes)),
        *(*_packed(points), *_packed(queries), points.xyz if ranks is None else ranks, float(reach), keys, k),
        BALL=ranks is not None,
        QUERIES=QUERIES,
        BLOCK=BLOCK,
        PLACES=triton.next_power_of_2(k),
    )
    return _in_order(keys)


def _packed(points: Points) -> tuple[Tensor, int, Tensor]:
    return points.xyz.detach().T.contiguous(), len(points), points.samples.ends


def _in_order(keys: Tensor) -> Tensor:
    """The rows in these keys, least first, and -1 in empty places."""
    keys = keys.sort(dim=1).values
    return torch.where(keys < kernels.EMPTY.value, keys & 0xFFFFFFFF, -1)


def _launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **settings: Any) -> None:
    with torch.cuda.device_of(first):  # Triton launches on the current GPU, wherever the tensors are.
        # A fused multiply-add rounds a distance otherwise than the CPU does, and so would reorder near ties.
        kernel[grid](first, *arguments, enable_fp_fusion=False, **settings)
