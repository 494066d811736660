"""Point operators shared by every network: numba on the CPU, plain torch on any other device."""

from minimarket.models.ops.grouping import gather, group_max, group_mean, interpolate, mix, offsets
from minimarket.models.ops.points import Groups, Points
from minimarket.models.ops.search import ball, farthest, nearest, nearest_features, shuffled

__all__ = [
    "Groups",
    "Points",
    "ball",
    "farthest",
    "gather",
    "group_max",
    "group_mean",
    "interpolate",
    "mix",
    "nearest",
    "nearest_features",
    "offsets",
    "shuffled",
]
