"""A map of every member of a group, batch norm, and the group's maximum, without holding the mapped members.

Norm and ReLU are monotonic, so only each group's peak need go through them. The other members count only towards
the norm's moments, and those follow from the map's input.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import device, precision
from minimarket.models.ops.device import array
from minimarket.models.ops.halves import stored, wide
from minimarket.models.ops.points import Groups

_TILE = 1 << 18
"""Mapped values at a time, so that they are still in the cache when they are scanned."""


class Moments(NamedTuple):
    mean: Tensor
    variance: Tensor
    rows: int


def edge_moments(as_member: Tensor, as_centre: Tensor, groups: Groups) -> Moments:
    """Of each member's row plus its centre's: the spread between the groups plus the spread within them."""
    count, level = len(groups.members), as_member.detach().mean(dim=0, dtype=torch.float32)
    uses = groups.members.new_zeros(len(as_member)).index_add_(0, groups.members, torch.ones_like(groups.members))
    with precision.full(level.device):
        centred, shares = as_member - level, groups.counts / count
        around = _MemberSum.apply(centred, groups, uses) / groups.counts[:, None]
        own = around + as_centre
        own = own - (mean := shares @ own)
        within = (uses / count) @ (centred * centred) - shares @ (around * around)
        return Moments(mean + level, shares @ (own * own) + within.clamp(min=0), count)


class _MemberSum(torch.autograd.Function):
    """Its gradient is the same sum with the edges reversed, which needs no atomic additions on a GPU."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, groups: Groups, uses: Tensor) -> Tensor:
        ctx.groups, ctx.uses = groups, uses
        return functional.embedding_bag(groups.members, features.detach(), groups.ends[:-1], mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        owners, starts = ctx.groups.owner[ctx.groups.members.argsort(stable=True)], ctx.uses.cumsum(dim=0) - ctx.uses
        return functional.embedding_bag(owners, gradient.contiguous(), starts, mode="sum"), None, None


def linear_peaks(
    features: Tensor, weight: Tensor, groups: Groups, signs: Tensor, learning: bool
) -> tuple[Tensor, Moments | None]:
    """On the CPU, each group's peak of `features @ weight.T`, and if `learning` the moments of all its rows."""
    peaks, mean, covariance = _LinearPeaks.apply(features.float(), weight, groups, signs, learning)
    if not learning:
        return peaks, None
    with precision.full(weight.device):
        return peaks, Moments(weight @ mean, (weight @ covariance * weight).sum(dim=1).clamp(min=0), len(features))


class _LinearPeaks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, groups: Groups, signs: Tensor, learning: bool
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        signs = torch.where(signs < 0, -1.0, 1.0)
        peaks = features.new_full((len(groups), len(weight)), -torch.inf)
        rows, signed = np.zeros(peaks.shape, np.int32), weight * signs[:, None]
        owner, step = groups.owner.numpy(), max(_TILE * torch.get_num_threads() // len(weight), 256)
        mean, scatter = features.mean(dim=0) if learning else None, weight.new_zeros([weight.shape[1]] * 2)
        for first in range(0, len(features), step):
            tile = features[first : first + step]
            _raise_peaks(
                stored(precision.linear(tile, signed)), owner[first : first + step], first, peaks.numpy(), rows
            )
            if mean is not None:
                centred = tile - mean
                scatter.addmm_(centred.T, centred)
        ctx.rows = rows
        ctx.save_for_backward(features, weight, mean)
        return peaks.mul_(signs), mean, scatter / len(features) if learning else None

    @staticmethod
    def backward(ctx: Any, for_peaks: Tensor, for_mean: Tensor, for_covariance: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, mean = ctx.saved_tensors
        if mean is None:
            for_features = features.new_zeros(features.shape)
        else:
            tilt = (for_covariance + for_covariance.T) / len(features)
            for_features = torch.addmm(for_mean / len(features) - mean @ tilt, features, tilt)
        for_weight = weight.new_zeros(weight.shape)
        _route(array(for_peaks), ctx.rows, array(features), array(weight), for_features.numpy(), for_weight.numpy())
        return for_features, for_weight, None, None, None


@device.kernel
def _raise_peaks(mapped: np.ndarray, owner: np.ndarray, first: int, peaks: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(mapped)):
        group, row = owner[i], np.int32(first + i)
        for c in range(mapped.shape[1]):
            value, top = wide(mapped[i, c]), peaks[group, c]
            rows[group, c] = max(rows[group, c], np.int32(row * np.int32(value > top)))
            peaks[group, c] = max(top, value)


@device.kernel
def _route(
    gradient: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    weight: np.ndarray,
    for_features: np.ndarray,
    for_weight: np.ndarray,
) -> None:
    """The map's backward pass for the one row that each peak came from."""
    for group in range(len(rows)):
        for c in range(len(weight)):
            row, passed = rows[group, c], gradient[group, c]
            if passed != 0:
                for i in range(weight.shape[1]):
                    for_features[row, i] += passed * weight[c, i]
                for i in range(weight.shape[1]):
                    for_weight[c, i] += passed * features[row, i]
