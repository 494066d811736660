"""Batch normalisation in training on the CPU, fused with what follows it, so that a large tensor is seldom re-read."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from minimarket.models.ops.device import array

_kernel = njit(cache=True, nogil=True, fastmath={"contract", "nsz"}, error_model="numpy")
_BLOCK = 64
"""Rows summed in single precision before the sum moves to double."""


def normalise(values: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d, slope: float, rows: Tensor | None) -> Tensor:
    """Leaky ReLU of `norm(values + bias)`: all of it, or for each channel only the given M×C `rows`."""
    return _Normalise.apply(values, bias, norm.weight, norm.bias, norm, np.float32(slope), rows)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        bias: Tensor | None,
        gain: Tensor,
        shift: Tensor,
        norm: Any,
        slope: float,
        rows: Tensor | None,
    ) -> Tensor:
        count = len(values)
        mean, variance = _moments(array(values))
        # The mean cancels a bias, so it is never added: it only moves the running mean, and its gradient is zero.
        for running, seen in (
            (norm.running_mean.numpy(), mean if bias is None else mean + array(bias)),
            (norm.running_var.numpy(), variance * (count / (count - 1))),
        ):
            running[:] = (1 - norm.momentum) * running + norm.momentum * seen
        # Any spread gives a constant channel the same output, but √ε at every layer would overflow its gradient.
        ctx.spread = np.where(variance > 0, np.sqrt(variance + np.float32(norm.eps)), np.float32(1))
        ctx.mean, ctx.scale, ctx.slope, ctx.biased = mean, array(gain) / ctx.spread, slope, bias is not None
        kept = values if rows is None else values.gather(0, rows)
        out = kept.new_empty(kept.shape)
        _activate(array(kept), mean, ctx.scale, array(shift), slope, out.numpy())
        ctx.save_for_backward(values, kept, shift, rows)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, kept, shift, rows = ctx.saved_tensors
        direct = kept.new_empty(kept.shape)
        total, moment = _direct(
            array(gradient), array(kept), ctx.mean, ctx.scale, array(shift), ctx.slope, direct.numpy()
        )
        level = -ctx.scale * total / len(values)
        tilt = -ctx.scale * moment / (len(values) * ctx.spread**2)
        if rows is None:
            out = direct
            _add_through_moments(array(values), ctx.mean, level, tilt, out.numpy())
        else:
            out = torch.addcmul(torch.from_numpy(level - tilt * ctx.mean), values, torch.from_numpy(tilt))
            out.scatter_add_(0, rows, direct)
        for_bias = torch.zeros_like(shift) if ctx.biased else None
        return out, for_bias, torch.from_numpy(moment / ctx.spread), torch.from_numpy(total), None, None, None


@_kernel
def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each channel, measured from the first row so that a large mean costs no accuracy."""
    count, width = values.shape
    sums, part = np.zeros((2, width)), np.zeros((2, width), np.float32)
    for row in range(count):
        for c in range(width):
            value = values[row, c] - values[0, c]
            part[0, c] += value
            part[1, c] += value * value
        _carry(part, sums, row, count)
    for c in range(width):
        mean = sums[0, c] / count
        part[0, c], part[1, c] = values[0, c] + mean, max(sums[1, c] / count - mean * mean, 0.0)
    return part[0], part[1]


@njit(cache=True, inline="always")
def _carry(part: np.ndarray, sums: np.ndarray, row: int, count: int) -> None:
    if row % _BLOCK == _BLOCK - 1 or row == count - 1:
        for which in range(2):
            for c in range(part.shape[1]):
                sums[which, c] += part[which, c]
                part[which, c] = 0


@_kernel
def _activate(
    values: np.ndarray, mean: np.ndarray, scale: np.ndarray, shift: np.ndarray, slope: float, out: np.ndarray
) -> None:
    for row in range(len(values)):
        for c in range(len(mean)):
            value = (values[row, c] - mean[c]) * scale[c] + shift[c]
            out[row, c] = value if value > 0 else value * slope


@_kernel
def _direct(
    gradient: np.ndarray,
    values: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    slope: float,
    out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient as it would be with fixed moments, and the two sums that give the rest."""
    count, width = values.shape
    sums, part = np.zeros((2, width)), np.zeros((2, width), np.float32)
    for row in range(count):
        for c in range(width):
            passed = gradient[row, c]
            out[row, c] = passed if (values[row, c] - mean[c]) * scale[c] + shift[c] > 0 else passed * slope
        for c in range(width):
            passed = out[row, c]
            part[0, c] += passed
            part[1, c] += passed * (values[row, c] - mean[c])
            out[row, c] = passed * scale[c]
        _carry(part, sums, row, count)
    for c in range(width):
        part[0, c], part[1, c] = sums[0, c], sums[1, c]
    return part[0], part[1]


@_kernel
def _add_through_moments(
    values: np.ndarray, mean: np.ndarray, level: np.ndarray, tilt: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(values)):
        for c in range(len(mean)):
            out[row, c] += level[c] + tilt[c] * (values[row, c] - mean[c])
