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
        return _Mix.apply(features, rows.reshape(-1, 1), None).unflatten(0, rows.shape)
    return features.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def mix(features: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """For each row of an M×k table, the float32 sum of its features under fixed M×k weights."""
    return _Mix.apply(features.float(), rows, weights)


def offsets(points: Points, centres: Points, groups: Groups | Tensor) -> Tensor:
    """Each member's position minus its centre's: a row for each member, or M×k×3 for an M×k table."""
    if isinstance(groups, Tensor):
        return gather(points.xyz, groups) - centres.xyz[:, None]
    return gather(points.xyz, groups.members) - gather(centres.xyz, groups.owner)


def interpolate(features: Tensor, coarse: Points, fine: Points) -> Tensor:
    """Features at the fine points, from the 3 nearest coarse ones by inverse squared distance."""
    rows = nearest(coarse, fine, 3)
    weights = 1 / (offsets(coarse, fine, rows).square_().sum(dim=2) + 1e-10)
    return mix(features, rows, weights / weights.sum(dim=1, keepdim=True))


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
def spread(values: np.ndarray, rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """Add each row of `values`, under each of its weights, to those rows of `total`."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            row, weight = rows[i, j], weights[i, j]
            for channel in range(total.shape[1]):
                total[row, channel] += weight * values[i, channel]
