"""Moving features between points: gathering, pooling and interpolation. Channels are always last."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import device
from minimarket.models.ops.points import Groups, Points
from minimarket.models.ops.search import nearest


def gather(features: Tensor, rows: Tensor) -> Tensor:
    """The features at `rows`, which may have any shape."""
    if device.has_kernels(features) and features.dim() == 2:
        return _Mix.apply(features, rows.reshape(-1, 1), None).unflatten(0, rows.shape)
    return features.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def mix(features: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """For each row of an M×k table, the sum of its features under fixed M×k weights."""
    if device.has_kernels(features):
        return _Mix.apply(features, rows, weights)
    return functional.embedding_bag(rows, features, per_sample_weights=weights.to(features.dtype), mode="sum")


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


def group_mean(values: Tensor, groups: Groups) -> Tensor:
    """The mean in each group of `values`, which has a row for each member."""
    total = values.new_zeros((len(groups), values.shape[1]), dtype=torch.float32)
    return total.index_add(0, groups.owner, values.float()) / groups.counts[:, None]


def group_max(values: Tensor, groups: Groups) -> Tensor:
    """The maximum in each group of `values`, which has a row for each member."""
    if device.has_kernels(values):
        return values.gather(0, group_argmax(values, groups, values.new_ones(values.shape[1])))
    owner = groups.owner[:, None].expand_as(values)
    return values.new_full((len(groups), values.shape[1]), -torch.inf).scatter_reduce(0, owner, values, "amax")


def group_argmax(values: Tensor, groups: Groups, signs: Tensor) -> Tensor:
    """On the CPU, the row at which each channel, times its sign, peaks in each group."""
    rows = torch.empty((len(groups), values.shape[1]), dtype=torch.int64)
    _argmax(device.array(values), groups.counts.numpy(), device.array(signs), rows.numpy())
    return rows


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
        total = gradient.new_zeros(ctx.shape)
        weights = gradient.new_ones(ctx.rows.shape) if ctx.weights is None else ctx.weights
        _spread(device.array(gradient), device.array(ctx.rows), device.array(weights), total.numpy())
        return total, None, None


@njit(cache=True, nogil=True)
def _spread(gradient: np.ndarray, rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            row, weight = rows[i, j], weights[i, j]
            for channel in range(total.shape[1]):
                total[row, channel] += weight * gradient[i, channel]


@njit(cache=True, nogil=True)
def _argmax(values: np.ndarray, counts: np.ndarray, signs: np.ndarray, out: np.ndarray) -> None:
    peak, place = np.empty(len(signs), np.float32), np.empty(len(signs), np.int32)
    start = 0
    for group in range(len(counts)):
        peak[:], place[:] = -np.inf, 0
        for member in range(counts[group]):
            for channel in range(len(signs)):
                value, top = values[start + member, channel] * signs[channel], peak[channel]
                # Arithmetic in place of a branch, which would compile to masked stores: those are slow on AMD.
                place[channel] = max(place[channel], np.int32(np.int32(member) * np.int32(value > top)))
                peak[channel] = max(top, value)
        for channel in range(len(signs)):
            out[group, channel] = start + place[channel]
        start += counts[group]
