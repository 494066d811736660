"""Dropout of 0.5, which needs one random bit for each value where torch's draws a whole number."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops import device
from minimarket.models.ops.device import array
from minimarket.models.ops.halves import like, readable, stored, wide


def coin_flips(features: Tensor) -> Tensor:
    """A byte for each value, 0 or 2, from torch's generator."""
    words = torch.empty(-(-features.numel() // 8), dtype=torch.int64, device=features.device).random_()
    return words.view(torch.uint8)[: features.numel()].bitwise_and_(2).view(features.shape)


class DroppedLinear(torch.autograd.Function):
    """On the CPU, `(features * flips) @ weight.T` for a few outputs, which is too narrow a product for MKL."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, flips: Tensor, weight: Tensor) -> Tensor:
        features, out = readable(features), weight.new_empty((len(features), len(weight)))
        _forward(stored(features), *map(array, (flips, weight, out)))
        ctx.save_for_backward(features, flips, weight)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        features, flips, weight = ctx.saved_tensors
        for_features, for_weight = features.new_empty(features.shape), weight.new_zeros(weight.shape)
        _backward(*map(stored, (features, flips, weight, gradient, for_features, for_weight)))
        return for_features, None, for_weight


@device.summing_kernel
def _forward(features: np.ndarray, flips: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    kept = np.empty(features.shape[1], np.float32)
    for row in range(len(features)):
        for c in range(len(kept)):
            kept[c] = wide(features[row, c]) * np.float32(flips[row, c])
        for output in range(len(weight)):
            total = np.float32(0)
            for c in range(len(kept)):
                total += kept[c] * weight[output, c]
            out[row, output] = total


@device.kernel
def _backward(
    features: np.ndarray,
    flips: np.ndarray,
    weight: np.ndarray,
    gradient: np.ndarray,
    for_features: np.ndarray,
    for_weight: np.ndarray,
) -> None:
    kept, total = np.empty(features.shape[1], np.float32), np.empty(features.shape[1], np.float32)
    for row in range(len(features)):
        for c in range(len(kept)):
            kept[c], total[c] = wide(features[row, c]) * np.float32(flips[row, c]), 0
        for output in range(len(weight)):
            passed = gradient[row, output]
            for c in range(len(kept)):
                total[c] += passed * weight[output, c]
                for_weight[output, c] += passed * kept[c]
        for c in range(len(kept)):
            for_features[row, c] = like(for_features, total[c] * np.float32(flips[row, c]))
