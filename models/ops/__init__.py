"""Point operators shared by every network: numba on the CPU, Triton and torch on a GPU."""

from minimarket.models.ops.features import nearest_features
from minimarket.models.ops.grouping import gather, interpolate, mix, offsets
from minimarket.models.ops.pairs import weighted_differences
from minimarket.models.ops.points import Groups, Points
from minimarket.models.ops.pooling import attend, group_max, group_mean, member_max
from minimarket.models.ops.reordering import reordered_convolution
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
    "mix",
    "nearest",
    "nearest_features",
    "offsets",
    "reordered_convolution",
    "shuffled",
    "voxelise",
    "weighted_differences",
]
