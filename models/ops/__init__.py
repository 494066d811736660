"""Point operators shared by every network: numba on the CPU, Triton and torch on a GPU."""

from minimarket.models.ops.features import nearest_features
from minimarket.models.ops.grouping import gather, interpolate, offsets
from minimarket.models.ops.points import Groups, Points, squared_lengths
from minimarket.models.ops.pooling import attend, group_max, group_mean, member_max
from minimarket.models.ops.search import ball, farthest, nearest, shuffled
from minimarket.models.ops.voxels import Voxels, voxelise

__all__ = [
    "Groups",
    "Points",
    "Voxels",
    "attend",
    "ball",
    "farthest",
    "gather",
    "group_max",
    "group_mean",
    "interpolate",
    "member_max",
    "nearest",
    "nearest_features",
    "offsets",
    "shuffled",
    "squared_lengths",
    "voxelise",
]
