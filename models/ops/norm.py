"""Batch normalisation, on the CPU fused with what follows it, so that a large tensor is seldom re-read."""

from math import gcd
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from minimarket.models.ops.device import array, kernel, shared
from minimarket.models.ops.halves import like, readable, stored, wide

STILL = 1e-6
"""A channel whose variance is under this share of ε counts as constant.

Any spread gives it the same output, but √ε at every layer would overflow its gradient, so it gets a spread of 1.
"""
_ONE: Any = np.float32(1)
_LONG = 8192
_BLOCK = 64
"""Rows summed in single precision before the sum moves to double."""


def normalise(values: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d, slope: float, rows: Tensor | None) -> Tensor:
    """In training, leaky ReLU of `norm(values + bias)`: all of it, or for each channel only the given M×C `rows`."""
    return _Normalise.apply(readable(values), bias, norm.weight, norm.bias, norm, np.float32(slope), rows)


def evaluate(values: Tensor, bias: Tensor | None, norm: Any, slope: float, in_place: bool = False) -> Tensor:
    """Leaky ReLU of `norm(values + bias)` by the running moments, with no gradient."""
    mean = norm.running_mean.numpy() if bias is None else norm.running_mean.numpy() - array(bias)
    of_channels = [mean, array(norm.weight) / np.sqrt(norm.running_var.numpy() + norm.eps), array(norm.bias)]
    values = readable(values)
    if not in_place:
        return _activated(values, of_channels, np.float32(slope))
    values = values.contiguous()
    _sweep(_activate_in_place, [stored(values).reshape(-1, len(mean))], of_channels, np.float32(slope))
    return values


def _activated(values: Tensor, of_channels: list[np.ndarray], slope: Any) -> Tensor:
    out = values.new_empty(values.shape)
    _sweep(_activate, [stored(values), stored(out)], of_channels, slope)
    return out


def _sweep(work: Any, tables: list[np.ndarray], of_channels: list[np.ndarray], *more: Any) -> Any:
    """Run a kernel over the rows of some N×C tables, and add up the 2×C sums that it gives, if any.

    Long tables of narrow rows are read several rows at a time, which fills the vector lanes.
    """
    count, width = tables[0].shape
    fold = gcd(count, 64 // width) if width < 32 and count >= _LONG else 1
    if fold > 1:
        tables = [table.reshape(-1, fold * width) for table in tables]
        of_channels = [np.tile(values, fold) for values in of_channels]
    parts = shared(lambda own: work(*(table[own] for table in tables), *of_channels, *more), *tables[0].shape)
    if parts[0] is None or len(parts) == fold == 1:
        return parts[0]
    return np.reshape(parts, (-1, 2, fold, width)).sum(axis=(0, 2))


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
        # Measured from the first row, so that a large mean costs no accuracy.
        first = array(values[0])
        sums = _sweep(_sums, [stored(values)], [first])
        # The mean cancels a bias, so it is never added: it only moves the running mean, and its gradient is zero.
        origin = first if bias is None else first + array(bias)
        running = norm.running_mean.numpy(), norm.running_var.numpy(), norm.momentum
        ctx.mean, ctx.spread, ctx.scale = _fit(sums, len(values), first, origin, array(gain), norm.eps, *running)
        ctx.shift, ctx.slope, ctx.biased = array(shift), slope, bias is not None
        kept = values if rows is None else values.gather(0, rows)
        ctx.save_for_backward(values, kept, rows)
        return _activated(kept, [ctx.mean, ctx.scale, ctx.shift], slope)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, kept, rows = ctx.saved_tensors
        tables, of_channels = [stored(gradient), stored(kept)], [ctx.mean, ctx.scale, ctx.shift]
        sums = _sweep(_passed_sums, tables, of_channels, ctx.slope)
        level, tilt, *for_weights = _unfit(sums, len(values), ctx.scale, ctx.spread)
        out, through_moments = kept.new_empty(kept.shape), [level, tilt] if rows is None else [0 * level] * 2
        _sweep(_pass_back, [*tables, stored(out)], of_channels + through_moments, ctx.slope)
        if rows is not None:
            everywhere = torch.addcmul(torch.from_numpy(level - tilt * ctx.mean), values, torch.from_numpy(tilt))
            out = everywhere.scatter_add_(0, rows, out.float())
        for_bias, for_gain, for_shift = map(torch.from_numpy, for_weights)
        return out, for_bias if ctx.biased else None, for_gain, for_shift, None, None, None


@kernel
def _fit(
    sums: np.ndarray,
    count: int,
    first: np.ndarray,
    biased_first: np.ndarray,
    gain: np.ndarray,
    eps: float,
    running_mean: np.ndarray,
    running_variance: np.ndarray,
    momentum: float,
) -> np.ndarray:
    """Each channel's mean, spread and scale. It also moves the running moments."""
    out = np.empty((3, len(gain)), np.float32)
    for c in range(len(gain)):
        drift = sums[0, c] / count
        variance = max(sums[1, c] / count - drift * drift, 0.0)
        running_mean[c] += momentum * (biased_first[c] + drift - running_mean[c])
        running_variance[c] += momentum * (variance * count / (count - 1) - running_variance[c])
        spread = np.sqrt(variance + eps) if variance > STILL * eps else 1.0
        out[0, c], out[1, c], out[2, c] = first[c] + drift, spread, gain[c] / spread
    return out


@kernel
def _unfit(sums: np.ndarray, count: int, scale: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The level and tilt of the gradient through the moments, then the gradients of bias, gain and shift."""
    out = np.zeros((5, len(scale)), np.float32)
    for c in range(len(scale)):
        out[0, c], out[1, c] = -scale[c] * sums[0, c] / count, -scale[c] * sums[1, c] / (count * spread[c] ** 2)
        out[3, c], out[4, c] = sums[1, c] / spread[c], sums[0, c]
    return out


@kernel
def _sums(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Of each channel's distance from `origin`, and of its square."""
    count, width = values.shape
    sums, part = np.zeros((2, width)), np.zeros((2, width), np.float32)
    for row in range(count):
        for c in range(width):
            value = wide(values[row, c]) - origin[c]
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


@njit(cache=True, inline="always")
def _leaky(value: float, sign: float, slope: float) -> float:
    return value * (_ONE if sign > 0 else slope)


@kernel
def _activate(
    values: np.ndarray, out: np.ndarray, mean: np.ndarray, scale: np.ndarray, shift: np.ndarray, slope: float
) -> None:
    for row in range(len(values)):
        for c in range(len(mean)):
            value = (wide(values[row, c]) - mean[c]) * scale[c] + shift[c]
            out[row, c] = like(out, _leaky(value, value, slope))


@kernel
def _activate_in_place(
    values: np.ndarray, mean: np.ndarray, scale: np.ndarray, shift: np.ndarray, slope: float
) -> None:
    """Given one array twice, `_activate` would see that they overlap, and use no vector instructions."""
    for row in range(len(values)):
        for c in range(len(mean)):
            value = (wide(values[row, c]) - mean[c]) * scale[c] + shift[c]
            values[row, c] = like(values, _leaky(value, value, slope))


@kernel
def _passed_sums(
    gradient: np.ndarray, values: np.ndarray, mean: np.ndarray, scale: np.ndarray, shift: np.ndarray, slope: float
) -> np.ndarray:
    """Of the gradient that passes the ReLU, and of its product with the centred values."""
    count, width = values.shape
    sums, part = np.zeros((2, width)), np.zeros((2, width), np.float32)
    for row in range(count):
        for c in range(width):
            centred = wide(values[row, c]) - mean[c]
            passed = _leaky(wide(gradient[row, c]), centred * scale[c] + shift[c], slope)
            part[0, c] += passed
            part[1, c] += passed * centred
        _carry(part, sums, row, count)
    return sums


@kernel
def _pass_back(
    gradient: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    level: np.ndarray,
    tilt: np.ndarray,
    slope: float,
) -> None:
    for row in range(len(values)):
        for c in range(len(mean)):
            centred = wide(values[row, c]) - mean[c]
            passed = _leaky(wide(gradient[row, c]), centred * scale[c] + shift[c], slope)
            out[row, c] = like(out, passed * scale[c] + level[c] + tilt[c] * centred)
