"""Batch normalisation, on the CPU fused with what follows it, so that a large tensor is seldom re-read."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from minimarket.models.ops.device import array, kernel, shared

STILL = 1e-6
"""A channel whose variance is under this share of ε counts as constant.

Any spread gives it the same output, but √ε at every layer would overflow its gradient, so it gets a spread of 1.
"""
_BLOCK = 64
"""Rows summed in single precision before the sum moves to double."""


def normalise(values: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d, slope: float, rows: Tensor | None) -> Tensor:
    """In training, leaky ReLU of `norm(values + bias)`: all of it, or for each channel only the given M×C `rows`."""
    return _Normalise.apply(values.float(), bias, norm.weight, norm.bias, norm, np.float32(slope), rows)


def activated(values: Tensor, mean: np.ndarray, scale: np.ndarray, shift: np.ndarray, slope: float) -> Tensor:
    """Leaky ReLU of `(values - mean) * scale + shift`, with no gradient."""
    given, out = array(values), values.new_empty(values.shape, dtype=torch.float32)
    result = out.numpy()
    shared(lambda own: _activate(given[own], mean, scale, shift, np.float32(slope), result[own]), *given.shape)
    return out


class TorchNormalise(torch.autograd.Function):
    """Torch's own kernels for batch norm in training, on any device, with `STILL` applied to the gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bias: Tensor | None, gain: Tensor, shift: Tensor, norm: Any) -> Tensor:
        running = norm.running_mean, norm.running_var
        out, mean, inverse = torch.native_batch_norm(values, gain, shift, *running, True, norm.momentum, norm.eps)
        if bias is not None:
            norm.running_mean.add_(bias, alpha=norm.momentum)
        ctx.eps, ctx.biased = norm.eps, bias is not None
        ctx.save_for_backward(values, gain, mean, inverse.masked_fill(inverse > (norm.eps * (1 + STILL)) ** -0.5, 1))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, gain, mean, inverse = ctx.saved_tensors
        for_values, for_gain, for_shift = torch.ops.aten.native_batch_norm_backward(
            gradient.contiguous(), values, gain, None, None, mean, inverse, True, ctx.eps, [True] * 3
        )
        return for_values, torch.zeros_like(gain) if ctx.biased else None, for_gain, for_shift, None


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
        count, given = len(values), array(values)
        # Measured from the first row, so that a large mean costs no accuracy.
        drift, square = sum(shared(lambda own: _sums(given[own], given[0]), *given.shape)) / count
        mean, variance = (given[0] + drift).astype(np.float32), np.maximum(square - drift**2, 0).astype(np.float32)
        # The mean cancels a bias, so it is never added: it only moves the running mean, and its gradient is zero.
        for running, seen in (
            (norm.running_mean.numpy(), mean if bias is None else mean + array(bias)),
            (norm.running_var.numpy(), variance * (count / (count - 1))),
        ):
            running[:] = (1 - norm.momentum) * running + norm.momentum * seen
        ctx.spread = np.where(variance > STILL * norm.eps, np.sqrt(variance + np.float32(norm.eps)), np.float32(1))
        ctx.mean, ctx.scale, ctx.slope, ctx.biased = mean, array(gain) / ctx.spread, slope, bias is not None
        kept = values if rows is None else values.gather(0, rows)
        ctx.save_for_backward(values, kept, shift, rows)
        return activated(kept, mean, ctx.scale, array(shift), slope)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, kept, shift, rows = ctx.saved_tensors
        direct, form = kept.new_empty(kept.shape), (ctx.mean, ctx.scale, array(shift), ctx.slope)
        passed, given, result = array(gradient), array(kept), direct.numpy()
        sums = sum(shared(lambda own: _direct(passed[own], given[own], *form, result[own]), *given.shape))
        total, moment = np.asarray(sums, np.float32)
        level = -ctx.scale * total / len(values)
        tilt = -ctx.scale * moment / (len(values) * ctx.spread**2)
        if rows is None:
            out = direct
            shared(lambda own: _add_through_moments(given[own], ctx.mean, level, tilt, result[own]), *given.shape)
        else:
            out = torch.addcmul(torch.from_numpy(level - tilt * ctx.mean), values, torch.from_numpy(tilt))
            out.scatter_add_(0, rows, direct)
        for_bias = torch.zeros_like(shift) if ctx.biased else None
        return out, for_bias, torch.from_numpy(moment / ctx.spread), torch.from_numpy(total), None, None, None


@kernel
def _sums(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Of each channel's distance from `origin`, and of its square."""
    count, width = values.shape
    sums, part = np.zeros((2, width)), np.zeros((2, width), np.float32)
    for row in range(count):
        for c in range(width):
            value = values[row, c] - origin[c]
            part[0, c] += value
            part[1, c] += value * value
        _carry(part, sums, row, count)
    return sums


@njit(cache=True, inline="always")
def _carry(part: np.ndarray, sums: np.ndarray, row: int, count: int) -> None:
    if row % _BLOCK == _BLOCK - 1 or row == count - 1:
        for which in range(2):
            for c in range(part.shape[1]):
                sums[which, c] += part[which, c]
                part[which, c] = 0


@kernel
def _activate(
    values: np.ndarray, mean: np.ndarray, scale: np.ndarray, shift: np.ndarray, slope: float, out: np.ndarray
) -> None:
    for row in range(len(values)):
        for c in range(len(mean)):
            value = (values[row, c] - mean[c]) * scale[c] + shift[c]
            out[row, c] = value if value > 0 else value * slope


@kernel
def _direct(
    gradient: np.ndarray,
    values: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    slope: float,
    out: np.ndarray,
) -> np.ndarray:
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
    return sums


@kernel
def _add_through_moments(
    values: np.ndarray, mean: np.ndarray, level: np.ndarray, tilt: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(values)):
        for c in range(len(mean)):
            out[row, c] += level[c] + tilt[c] * (values[row, c] - mean[c])
