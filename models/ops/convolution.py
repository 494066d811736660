"""A sparse convolution on the CPU that multiplies only the occupied cells, about a third of those around a surface."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops.device import array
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


def _add(values: Tensor, rows: Tensor, total: Tensor) -> None:
    spread(array(values), rows.numpy().reshape(-1, 1), np.ones((len(rows), 1), np.float32), total.numpy())
