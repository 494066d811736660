"""Point operators shared by every network: numba on the CPU, plain torch on any other device."""

from minimarket.models.ops.features import nearest_features
from minimarket.models.ops.grouping import gather, group_max, group_mean, interpolate, mix, offsets
from minimarket.models.ops.points import Groups, Points
from minimarket.models.ops.search import ball, farthest, nearest, shuffled
from minimarket.models.ops.voxels import Voxels, voxelise

__all__ = [
    "Groups",
    "Points",
    "Voxels",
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
    "voxelise",
]
