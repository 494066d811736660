"""Sums over the cube around each voxel, on the CPU. They skip its empty cells: two in three, around a surface."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops.device import array, summing_kernel
from minimarket.models.ops.grouping import spread

Links = list[tuple[Tensor, Tensor]]
"""For each direction, the voxels that have a neighbour there, and those neighbours."""


class SparseConvolution(torch.autograd.Function):
    """The weight is outputs × directions × inputs."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, links: Links) -> Tensor:
        out = features.new_zeros((len(features), len(weight)))
        for direction, (voxels, neighbours) in enumerate(links):
            _add(features.index_select(0, neighbours) @ weight[:, direction].T, voxels, out)
        ctx.links = links
        ctx.save_for_backward(features, weight)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = ctx.saved_tensors
        for_features, for_weight = features.new_zeros(features.shape), weight.new_empty(weight.shape)
        for direction, (voxels, neighbours) in enumerate(ctx.links):
            passed = gradient.index_select(0, voxels)
            torch.mm(passed.T, features.index_select(0, neighbours), out=for_weight[:, direction])
            _add(passed @ weight[:, direction], neighbours, for_features)
        return for_features, for_weight, None


class DirectionalAttention(torch.autograd.Function):
    """Queries and values are V×H×C, directions D×H×C, and the V×D table has V for an empty cell."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, directions: Tensor, values: Tensor, table: Tensor) -> Tensor:
        out = values.new_zeros(values.shape)
        _attend(array(queries), array(directions), array(values), table.numpy(), out.numpy())
        ctx.save_for_backward(queries, directions, values, table)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        given = ctx.saved_tensors
        results = [tensor.new_zeros(tensor.shape) for tensor in given[:3]]
        _attend_back(*map(array, (*given, gradient, *results)))
        return *results, None


@summing_kernel
def _attend(
    queries: np.ndarray, directions: np.ndarray, values: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    count, heads, width = values.shape
    for voxel in range(count):
        for way in range(len(directions)):
            other = table[voxel, way]
            if other < count:
                for h in range(heads):
                    weight = np.float32(0)
                    for c in range(width):
                        weight += queries[voxel, h, c] * directions[way, h, c]
                    for c in range(width):
                        out[voxel, h, c] += weight * values[other, h, c]


@summing_kernel
def _attend_back(
    queries: np.ndarray,
    directions: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    gradient: np.ndarray,
    for_queries: np.ndarray,
    for_directions: np.ndarray,
    for_values: np.ndarray,
) -> None:
    count, heads, width = values.shape
    for voxel in range(count):
        for way in range(len(directions)):
            other = table[voxel, way]
            if other < count:
                for h in range(heads):
                    weight = for_weight = np.float32(0)
                    for c in range(width):
                        weight += queries[voxel, h, c] * directions[way, h, c]
                        for_weight += gradient[voxel, h, c] * values[other, h, c]
                    for c in range(width):
                        for_values[other, h, c] += weight * gradient[voxel, h, c]
                    for c in range(width):
                        for_queries[voxel, h, c] += for_weight * directions[way, h, c]
                    for c in range(width):
                        for_directions[way, h, c] += for_weight * queries[voxel, h, c]


def _add(values: Tensor, rows: Tensor, total: Tensor) -> None:
    spread(array(values), rows.numpy().reshape(-1, 1), np.ones((len(rows), 1), np.float32), total.numpy())
