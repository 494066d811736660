"""Moving features between points: gathering and interpolation. Channels are always last."""

from torch import Tensor
from torch.nn import functional

from minimarket.models.ops.points import Groups, Points, squared_lengths
from minimarket.models.ops.search import nearest


def gather(features: Tensor, rows: Tensor) -> Tensor:
    """The features at `rows`, which may have any shape."""
    flat = features.index_select(0, rows.flatten())
    return flat if rows.dim() == 1 else flat.unflatten(0, rows.shape)  # Changing a view in place costs autograd a copy.


def offsets(points: Points, centres: Points, groups: Groups | Tensor) -> Tensor:
    """Each member's position minus its centre's: a row for each member, or M×k×3 for an M×k table."""
    if isinstance(groups, Tensor):
        return gather(points.xyz, groups) - centres.xyz[:, None]
    return gather(points.xyz, groups.members) - gather(centres.xyz, groups.owner)


def interpolate(features: Tensor, coarse: Points, fine: Points) -> Tensor:
    """Features at the fine points, in float32, from the 3 nearest coarse ones by inverse squared distance."""
    rows = nearest(coarse, fine, 3)
    weights = 1 / (squared_lengths(offsets(coarse, fine, rows)) + 1e-10)
    weights = weights / (weights[:, :1] + weights[:, 1:2] + weights[:, 2:])
    return functional.embedding_bag(rows, features.float(), per_sample_weights=weights, mode="sum")
