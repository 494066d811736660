"""The differences between all members of a group: Dᵢⱼ = Fᵢ − Fⱼ and Dᵢᵢ = Fᵢ. None is stored at its full width."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops import device, precision
from minimarket.models.ops.device import array
from minimarket.models.ops.peaks import Moments

_TILE = 1 << 18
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
    """Σⱼ linear(pairsᵢⱼ) ⊙ Dᵢⱼ, with the map after the sum. The members are M×k×C, and the pairs M×k×k×H."""
    members, pairs = members.float(), pairs.float()
    with precision.full(members.device):  # The terms nearly cancel, which leaves too little of 16 bits.
        if device.has_kernels(members):
            all_and_own, from_all = _Sums.apply(members, pairs, weight)
        else:
            all_and_own = pairs.sum(dim=2) + pairs.diagonal(dim1=1, dim2=2).mT
            from_all = pairs.flatten(2) @ (members[:, :, None] * weight.T.contiguous()).flatten(1, 2)
        on_itself = precision.linear(all_and_own, weight, (members.shape[1] + 1) * bias)
    return on_itself * members - from_all - bias * members.sum(dim=1, keepdim=True)


class _Sums(torch.autograd.Function):
    """Those two sums, a few groups at a time, and channels first so that narrow members fill the vector lanes too."""

    @staticmethod
    def forward(ctx: Any, members: Tensor, pairs: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        given, sums = members.mT.contiguous(), pairs.diagonal(dim1=1, dim2=2).mT.clone()
        out = torch.empty_like(given)
        for own in _tiles(pairs, weight):
            torch.bmm(_weighted(given[own], weight), pairs[own].flatten(2).mT, out=out[own])
            sums[own] += pairs[own].sum(dim=2)
        ctx.save_for_backward(given, pairs, weight)
        return sums, out.mT

    @staticmethod
    def backward(ctx: Any, for_sums: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        given, pairs, weight = ctx.saved_tensors
        for_members, for_pairs = given.new_empty(given.shape), pairs.new_empty(pairs.shape)
        passed, for_weight = gradient.mT.contiguous(), weight.new_zeros(weight.shape)
        for own in _tiles(pairs, weight):
            torch.bmm(passed[own].mT, _weighted(given[own], weight), out=for_pairs[own].flatten(2))
            _add_to_pairs(array(for_sums[own]), for_pairs[own].numpy())
            for_weighted = (passed[own] @ pairs[own].flatten(2)).unflatten(2, pairs.shape[2:])
            _weigh_back(*map(array, (given[own], weight, for_weighted, for_members[own], for_weight)))
        return for_members.mT, for_pairs, for_weight


def _tiles(pairs: Tensor, weight: Tensor) -> list[slice]:
    count, k, _, hidden = pairs.shape
    step = max(_TILE * torch.get_num_threads() // (k * hidden * (k + len(weight))), 1)
    return [slice(first, first + step) for first in range(0, count, step)]


def _weighted(members: Tensor, weight: Tensor) -> Tensor:
    """M×C×kH, from M×C×k members and the C×H weight."""
    out = members.new_empty((*members.shape, weight.shape[1]))
    _weigh(array(members), array(weight), out.numpy())
    return out.flatten(2)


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


@device.kernel
def _weigh(members: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    for group in range(len(members)):
        for c in range(len(weight)):
            for j in range(members.shape[2]):
                value = members[group, c, j]
                for h in range(weight.shape[1]):
                    out[group, c, j, h] = value * weight[c, h]


@device.summing_kernel
def _weigh_back(
    members: np.ndarray, weight: np.ndarray, gradient: np.ndarray, for_members: np.ndarray, for_weight: np.ndarray
) -> None:
    for group in range(len(members)):
        for c in range(len(weight)):
            for j in range(members.shape[2]):
                value, total = members[group, c, j], _ZERO
                for h in range(weight.shape[1]):
                    total += gradient[group, c, j, h] * weight[c, h]
                    for_weight[c, h] += gradient[group, c, j, h] * value
                for_members[group, c, j] = total


@device.kernel
def _add_to_pairs(values: np.ndarray, pairs: np.ndarray) -> None:
    """Each member's row to all its pairs, and twice to its pair with itself."""
    for group in range(len(pairs)):
        for i in range(pairs.shape[1]):
            for j in range(pairs.shape[2]):
                times = np.float32(1 + (i == j))
                for h in range(pairs.shape[3]):
                    pairs[group, i, j, h] += times * values[group, i, h]
