"""The differences between all members of a group: Dᵢⱼ = Fᵢ − Fⱼ and Dᵢᵢ = Fᵢ. None is stored at its full width."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import device, precision
from minimarket.models.ops.device import array
from minimarket.models.ops.peaks import Moments

_TILE = 1 << 17
_ZERO: Any = np.float32(0)


def difference_moments(members: Tensor) -> Moments:
    """Of all the differences of M×k×C members. Those off the diagonal cancel in the mean."""
    (count, k, _), members = members.shape, members.float()
    mean = members.mean(dim=(0, 1)) / k
    within = (members - members.mean(dim=1, keepdim=True)).square().mean(dim=(0, 1))
    on_diagonal = (members - mean).square().mean(dim=(0, 1))
    return Moments(mean, 2 * within + (on_diagonal + (k - 1) * mean.square()) / k, count * k * k)


class RectifiedDifferences(torch.autograd.Function):
    """On the CPU, the M×k×k×C ReLU of Dᵢⱼ + shift."""

    @staticmethod
    def forward(ctx: Any, members: Tensor, shift: Tensor) -> Tensor:
        count, k, width = members.shape
        out = shift.new_empty((count, k, k, width))
        _rectify(array(members), array(shift), out.numpy())
        ctx.save_for_backward(members, shift)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        members, shift = ctx.saved_tensors
        as_first, as_second = shift.new_zeros((2, *members.shape))
        _rectify_back(*map(array, (members, shift, gradient, as_first, as_second)))
        return as_first - as_second, as_first.sum(dim=(0, 1))


def weighted_differences(members: Tensor, pairs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Σⱼ linear(pairsᵢⱼ) ⊙ Dᵢⱼ. The members F are M×k×C, and the pairs M×k×k×H."""
    if device.has_kernels(members):
        return _Differences.apply(members.float(), pairs.float(), weight, bias)
    # The map comes after the sum.
    all_and_own = pairs.sum(dim=2) + pairs.diagonal(dim1=1, dim2=2).mT
    on_itself = functional.linear(all_and_own, weight, (members.shape[1] + 1) * bias)
    from_all = pairs.flatten(2) @ (members[:, :, None] * weight.T.contiguous()).flatten(1, 2)
    return on_itself * members - from_all - bias * members.sum(dim=1, keepdim=True)


class _Differences(torch.autograd.Function):
    """Maps a few groups at a time, channels first so that narrow members fill the vector lanes too."""

    @staticmethod
    def forward(ctx: Any, members: Tensor, pairs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        given = members.permute(2, 0, 1).contiguous()
        out = torch.empty_like(given)
        with precision.full(members.device):
            for own in _tiles(members):
                mapped = weight @ pairs[own].flatten(0, 2).T
                _sum(mapped.numpy(), array(bias), array(given), own.start, out.numpy())
        ctx.save_for_backward(given, pairs, weight, bias)
        return out.permute(1, 2, 0)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        given, pairs, weight, bias = ctx.saved_tensors
        passed, for_pairs = array(gradient.permute(2, 0, 1)), pairs.new_empty(pairs.shape)
        for_members, for_weight, for_bias = map(torch.zeros_like, (given, weight, bias))
        for own in _tiles(gradient):
            flat = pairs[own].flatten(0, 2)
            mapped = weight @ flat.T
            _sum_back(mapped.numpy(), array(bias), array(given), own.start, passed, for_members.numpy())
            torch.mm(mapped.T, weight, out=for_pairs[own].flatten(0, 2))
            for_weight.addmm_(mapped, flat)
            for_bias += mapped.sum(dim=1)
        return for_members.permute(1, 2, 0), for_pairs, for_weight, for_bias


def _tiles(members: Tensor) -> list[slice]:
    count, k, width = members.shape
    step = max(_TILE * torch.get_num_threads() // (k * k * width), 1)
    return [slice(first, first + step) for first in range(0, count, step)]


@device.kernel
def _rectify(members: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    count, k, width = members.shape
    for group in range(count):
        for i in range(k):
            for j in range(k):
                other = np.float32(i != j)
                for c in range(width):
                    out[group, i, j, c] = max(members[group, i, c] - other * members[group, j, c] + shift[c], _ZERO)


@device.kernel
def _rectify_back(
    members: np.ndarray, shift: np.ndarray, gradient: np.ndarray, as_first: np.ndarray, as_second: np.ndarray
) -> None:
    count, k, width = members.shape
    for group in range(count):
        for i in range(k):
            for j in range(k):
                other = np.float32(i != j)
                for c in range(width):
                    alive = members[group, i, c] - other * members[group, j, c] + shift[c] > 0
                    passed = gradient[group, i, j, c] * np.float32(alive)
                    as_first[group, i, c] += passed
                    as_second[group, j, c] += other * passed


@device.summing_kernel
def _sum(mapped: np.ndarray, bias: np.ndarray, members: np.ndarray, first: int, out: np.ndarray) -> None:
    k = members.shape[2]
    weights = mapped.reshape(len(mapped), -1, k, k)
    for c in range(len(weights)):
        for group in range(weights.shape[1]):
            values, shift = members[c, first + group], bias[c]
            for i in range(k):
                own = values[i]
                total = (weights[c, group, i, i] + shift) * own
                for j in range(k):
                    total += (weights[c, group, i, j] + shift) * (own - values[j])
                out[c, first + group, i] = total


@device.summing_kernel
def _sum_back(
    mapped: np.ndarray, bias: np.ndarray, members: np.ndarray, first: int, gradient: np.ndarray, for_members: np.ndarray
) -> None:
    """Leaves the gradient of `mapped` in its place."""
    k = members.shape[2]
    weights = mapped.reshape(len(mapped), -1, k, k)
    for c in range(len(weights)):
        for group in range(weights.shape[1]):
            values, back, shift = members[c, first + group], for_members[c, first + group], bias[c]
            for i in range(k):
                own, passed, row = values[i], gradient[c, first + group, i], weights[c, group, i]
                total = (row[i] + shift) * passed
                for j in range(k):
                    share = (row[j] + shift) * passed
                    total += share
                    back[j] -= share
                for j in range(k):
                    row[j] = passed * (own - values[j])
                back[i] += total
                row[i] = passed * own
