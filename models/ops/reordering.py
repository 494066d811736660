"""PointCNN's two products, which are too small, group by group, for a CPU's matrix library."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops import device
from minimarket.models.ops.device import array


def reordered_convolution(matrices: Tensor, members: Tensor, kernel: Tensor) -> Tensor:
    """M×C×D: the M×k×C members times their group's k×k matrix, then convolved depthwise with a C×k×D kernel."""
    if device.has_kernels(members):
        return _Reordered.apply(matrices, members, kernel.permute(2, 1, 0).contiguous()).mT
    return ((members.mT @ matrices.mT).transpose(0, 1) @ kernel).transpose(0, 1)


class _Reordered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor, members: Tensor, kernel: Tensor) -> Tensor:
        ordered, out = members.new_zeros(members.shape), members.new_zeros((len(members), len(kernel), kernel.shape[2]))
        _forward(*map(array, (matrices, members, kernel, ordered, out)))
        ctx.save_for_backward(matrices, members, kernel, ordered)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        given = ctx.saved_tensors
        results = tuple(tensor.new_zeros(tensor.shape) for tensor in given[:3])
        _backward(*map(array, (*given, gradient, *results)))
        return results


@device.kernel
def _forward(
    matrices: np.ndarray, members: np.ndarray, kernel: np.ndarray, ordered: np.ndarray, out: np.ndarray
) -> None:
    count, k, width = members.shape
    for group in range(count):
        for i in range(k):
            for j in range(k):
                weight = matrices[group, i, j]
                for c in range(width):
                    ordered[group, i, c] += weight * members[group, j, c]
            for d in range(len(kernel)):
                for c in range(width):
                    out[group, d, c] += kernel[d, i, c] * ordered[group, i, c]


@device.summing_kernel
def _backward(
    matrices: np.ndarray,
    members: np.ndarray,
    kernel: np.ndarray,
    ordered: np.ndarray,
    gradient: np.ndarray,
    for_matrices: np.ndarray,
    for_members: np.ndarray,
    for_kernel: np.ndarray,
) -> None:
    count, k, width = members.shape
    passed = np.empty(width, np.float32)
    for group in range(count):
        for i in range(k):
            passed[:] = 0
            for d in range(len(kernel)):
                for c in range(width):
                    passed[c] += kernel[d, i, c] * gradient[group, d, c]
                for c in range(width):
                    for_kernel[d, i, c] += ordered[group, i, c] * gradient[group, d, c]
            for j in range(k):
                weight, total = matrices[group, i, j], np.float32(0)
                for c in range(width):
                    total += passed[c] * members[group, j, c]
                    for_members[group, j, c] += weight * passed[c]
                for_matrices[group, i, j] = total
