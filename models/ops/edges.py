"""Batch norm's moments over the edges of a graph, without a tensor of the edges."""

import torch
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import precision
from minimarket.models.ops.norm import Moments


def edge_moments(as_neighbour: Tensor, as_point: Tensor, neighbours: Tensor) -> Moments:
    """Of `as_neighbour[neighbours] + as_point[:, None]`: the spread between the points plus that around each."""
    rows, level = neighbours.flatten(), as_neighbour.detach().mean(dim=0, dtype=torch.float32)
    uses = rows.new_zeros(len(as_neighbour)).index_add_(0, rows, torch.ones_like(rows))
    with precision.full(level.device):
        centred = as_neighbour - level
        around = functional.embedding_bag(neighbours, centred, mode="sum") / neighbours.shape[1]
        own = around + as_point
        own = own - (mean := own.mean(dim=0))
        within = (uses / len(rows)) @ (centred * centred) - (around * around).mean(dim=0)
        return Moments(mean + level, (own * own).mean(dim=0) + within.clamp(min=0), len(rows))
