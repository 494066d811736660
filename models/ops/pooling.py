"""From the members of a group to one row: the mean, the maximum, and attention."""

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops import device
from minimarket.models.ops.device import array
from minimarket.models.ops.points import Groups


def group_mean(values: Tensor, groups: Groups) -> Tensor:
    """The mean in each group of `values`, which has a row for each member."""
    total = values.new_zeros((len(groups), values.shape[1]), dtype=torch.float32)
    return total.index_add(0, groups.owner, values.float()) / groups.counts[:, None]


def group_max(values: Tensor, groups: Groups) -> Tensor:
    """The maximum in each group of `values`, which has a row for each member."""
    return values.gather(0, group_argmax(values, groups))


def member_max(features: Tensor, groups: Groups, signs: Tensor | None = None) -> Tensor:
    """`group_max` of the gathered features, without gathering them. A channel of negative sign gives its minimum."""
    return features.gather(0, group_argmax(features, groups, signs, groups.members))


@torch.no_grad()
def group_argmax(values: Tensor, groups: Groups, signs: Tensor | None = None, rows: Tensor | None = None) -> Tensor:
    """The row at which each channel, times its sign, first peaks in each group. `rows` has each member's row."""
    width = values.shape[1]
    signs = values.new_ones(width, dtype=torch.float32) if signs is None else signs
    rows = torch.arange(len(values), device=values.device) if rows is None else rows
    if device.has_triton(values):
        from minimarket.models.ops import gpu

        return gpu.group_argmax(values, rows, groups.ends, signs)
    out = rows.new_empty((len(groups), width))
    if device.has_kernels(values):
        given, ends, found = (array(values), array(rows), array(signs)), groups.ends.numpy(), out.numpy()
        device.shared(
            lambda own: _argmax(*given, ends[own.start : own.stop + 1], found[own]),
            len(groups),
            len(rows) * width // len(groups),
        )
        return out
    signed, owner = values.index_select(0, rows) * signs, groups.owner[:, None].expand(-1, width)
    peaks = signed.new_empty(out.shape).scatter_reduce_(0, owner, signed, "amax", include_self=False)
    places = torch.where(signed < peaks[groups.owner], len(rows), torch.arange(len(rows), device=rows.device)[:, None])
    return rows[out.scatter_reduce_(0, owner, places, "amin", include_self=False)]


def attend(scores: Tensor, members: Tensor) -> Tensor:
    """M×k×C in, M×C out: each channel's sum over the members, under the softmax of their scores."""
    return (scores.softmax(dim=1) * members).sum(dim=1)


@device.kernel
def _argmax(values: np.ndarray, rows: np.ndarray, signs: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    peak, place = np.empty(len(signs), np.float32), np.empty(len(signs), np.int32)
    for group in range(len(out)):
        start = ends[group]
        peak[:], place[:] = -np.inf, 0
        for member in range(ends[group + 1] - start):
            row = rows[start + member]
            for channel in range(len(signs)):
                value, top = values[row, channel] * signs[channel], peak[channel]
                # Arithmetic in place of a branch, which would compile to masked stores: those are slow on AMD.
                place[channel] = max(place[channel], np.int32(np.int32(member) * np.int32(value > top)))
                peak[channel] = max(top, value)
        for channel in range(len(signs)):
            out[group, channel] = rows[start + place[channel]]
