"""Moving features between points: gathering and interpolation. Channels are always last."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import device
from minimarket.models.ops.points import Groups, Points
from minimarket.models.ops.search import nearest


def gather(features: Tensor, rows: Tensor) -> Tensor:
    """The features at `rows`, which may have any shape."""
    if features.requires_grad and device.has_kernels(features) and features.dim() == 2:
        flat = _Mix.apply(features, rows.reshape(-1, 1), None)
    else:
        flat = features.index_select(0, rows.flatten())
    return flat if rows.dim() == 1 else flat.unflatten(0, rows.shape)  # Changing a view in place costs autograd a copy.


def mix(features: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """For each row of an M×k table, the float32 sum of its features under fixed M×k weights."""
    return _Mix.apply(features.float(), rows, weights)


def offsets(points: Points, centres: Points, groups: Groups | Tensor) -> Tensor:
    """Each member's position minus its centre's: a row for each member, or M×k×3 for an M×k table."""
    if device.has_kernels(points.xyz) and not (points.xyz.requires_grad or centres.xyz.requires_grad):
        if isinstance(groups, Tensor):
            return offsets(points, centres, Groups.of_table(groups)).unflatten(0, groups.shape)
        out = points.xyz.new_empty((len(groups.members), 3))
        _offsets(*map(device.array, (points.xyz, centres.xyz, groups.members, groups.counts, out)))
        return out
    if isinstance(groups, Tensor):
        return gather(points.xyz, groups) - centres.xyz[:, None]
    return gather(points.xyz, groups.members) - gather(centres.xyz, groups.owner)


def interpolate(features: Tensor, coarse: Points, fine: Points) -> Tensor:
    """Features at the fine points, from the 3 nearest coarse ones by inverse squared distance."""
    rows = nearest(coarse, fine, 3)
    x, y, z = offsets(coarse, fine, rows).square_().unbind(2)  # Torch is slow to sum along an axis of three.
    weights = 1 / (x + y + z + 1e-10)
    return mix(features, rows, weights / (weights[:, :1] + weights[:, 1:2] + weights[:, 2:]))


class _Mix(torch.autograd.Function):
    """Torch's own backward pass for a gather sorts the rows or adds them one call at a time."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, rows: Tensor, weights: Tensor | None) -> Tensor:
        ctx.rows, ctx.weights, ctx.shape = rows, weights, features.shape
        if weights is None:
            return features.index_select(0, rows[:, 0])
        return functional.embedding_bag(rows, features.detach(), per_sample_weights=weights, mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        total = gradient.new_zeros(ctx.shape, dtype=torch.float32)
        weights = total.new_ones(ctx.rows.shape) if ctx.weights is None else ctx.weights
        if device.has_kernels(gradient):
            spread(device.array(gradient), device.array(ctx.rows), device.array(weights), total.numpy())
        else:
            for rows, own in zip(ctx.rows.T, weights.T, strict=True):
                total.index_add_(0, rows, gradient * own[:, None])
        return total, None, None


@device.kernel
def _offsets(xyz: np.ndarray, centres: np.ndarray, members: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    start = 0
    for group, count in enumerate(counts):
        for i in range(start, start + count):
            for axis in range(3):
                out[i, axis] = xyz[members[i], axis] - centres[group, axis]
        start += count


@device.kernel
def spread(values: np.ndarray, rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """Add each row of `values`, under each of its weights, to those rows of `total`."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            row, weight = rows[i, j], weights[i, j]
            for channel in range(total.shape[1]):
                total[row, channel] += weight * values[i, channel]
