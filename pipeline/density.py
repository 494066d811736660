"""How closely a cloud's points lie, and making them lie more or less closely."""

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.voxels import sums_by, voxel_of_each

_NEIGHBOURS = 12


def thinned(cloud: Cloud, voxel: float) -> tuple[Cloud, np.ndarray]:
    """The mean of each occupied voxel of a coloured cloud, and which of them each point went into."""
    assert cloud.colors is not None
    owner = voxel_of_each(cloud.points, voxel)
    means = (sums_by(owner, (*cloud.points.T, *cloud.colors.T)) / np.bincount(owner)).T
    return Cloud(means[:, :3].astype(np.float32, "C"), np.rint(means[:, 3:]).astype(np.uint8, "C")), owner


def spacing(points: np.ndarray) -> float:
    """The side of the square of surface that a typical point stands for, or NaN if there are too few to tell."""
    from pykdtree.kdtree import KDTree

    if len(points) <= _NEIGHBOURS:
        return float("nan")
    points = np.ascontiguousarray(points, np.float32)
    distances, _ = KDTree(points).query(points[:: len(points) // 512 + 1].copy(), _NEIGHBOURS + 1)
    return float(np.median(distances[:, -1]) * np.sqrt(np.pi / _NEIGHBOURS))


def filled_in(cloud: Cloud, count: int) -> Cloud:
    """The cloud, then new points between near neighbours, `count` in all."""
    from pykdtree.kdtree import KDTree

    assert cloud.colors is not None
    rng = np.random.default_rng(0)
    starts = np.resize(rng.permutation(len(cloud)), count - len(cloud))
    distances, near = KDTree(cloud.points).query(cloud.points[starts], 7)
    rows, picks = np.arange(len(starts)), rng.integers(1, 7, len(starts))
    # A far neighbour is across an edge, and there is no surface between the two.
    ends = np.where(distances[rows, picks] < 3 * np.median(distances[:, 3]), near[rows, picks], starts)
    share = rng.uniform(0.3, 0.5, (len(starts), 1))
    points, colors = (
        np.concatenate([values, (values[starts] * (1 - share) + values[ends] * share).astype(values.dtype)])
        for values in (cloud.points, cloud.colors)
    )
    return Cloud(points, colors)
