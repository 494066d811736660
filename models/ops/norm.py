"""What batch norm needs beyond torch's own layer."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

STILL = 1e-6
"""A channel whose variance is under this share of ε counts as constant.

Any spread gives it the same output, but √ε at every layer would overflow its gradient, so it gets a spread of 1.
"""


class Moments(NamedTuple):
    """Of each channel of a batch whose rows need not be held."""

    mean: Tensor
    variance: Tensor
    rows: int


class BatchNorm(torch.autograd.Function):
    """Torch's own kernels for batch norm in training, with `STILL` applied to the gradient."""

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
